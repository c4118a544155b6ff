"""The enforcement pages in a real browser."""

import json
import re

from playwright.sync_api import expect

from benchmarks.portal import eventually
from tests.engine.enforcement.reviews import pod, review
from tests.engine.policy.support import policy
from tests.portal.axe import assert_accessible
from tests.portal.browsing import sign_in
from tests.portal.live_cluster import serving_as, tls_proxy


def test_an_admin_makes_a_secret_reads_the_log_downloads_the_export_and_revokes(browser, own_portal):
    portal = own_portal
    with (
        tls_proxy(portal) as (url, _),
        serving_as(portal, url, "--no-worker"),
        browser.new_context(base_url=url, ignore_https_errors=True) as context,
    ):
        cluster = portal.api("POST", "clusters/", {"name": "prod"}).expecting(201).json["id"]
        for name in ("sys", "soft", "no-crit", "pin-us", "only-gpu"):
            portal.api("POST", "policies/", {"cluster": "prod", "policy": policy(name)}).expecting(201)
        page, home = context.new_page(), f"/clusters/{cluster}/enforcement/"
        page.on("dialog", lambda dialog: dialog.accept())
        page.goto(f"/clusters/{cluster}/policies/")
        sign_in(page, portal)
        page.get_by_role("link", name="Enforce", exact=True).click()
        page.get_by_role("button", name="Make a secret").click()
        address = re.search(r"(/admission/[\w-]+)/mutate", page.locator(".configuration code").last.inner_text())[1]

        def ask(mode, **spec):
            return portal.request("POST", f"{address}/{mode}", json.dumps(review(pod(**spec))))

        ask("mutate")
        for name in ("low", "critical"):
            ask("validate", priorityClassName=name, nodeSelector={"region": "us-1"})
        eventually(lambda: len(portal.everything("decisions/")) == 3)
        page.get_by_role("link", name="Decisions").click()
        page.get_by_label("Decision", exact=True).select_option("deny")
        expect(page.locator("tbody tr")).to_contain_text(["Policy no-crit denies the pod"])
        expect(page.locator("tbody tr")).to_have_count(1)
        page.get_by_role("link", name="Export").click()
        with page.expect_download() as download:
            page.get_by_role("link", name="Download YAML").click()
        assert "name: dra-portal-no-crit" in download.value.path().read_text()

        assert_accessible(page, [home + name for name in ("decisions/", "export/", "")])
        assert address not in page.content()
        page.get_by_role("button", name="Revoke").click()
        expect(page.get_by_text("The secret is revoked.")).to_be_visible()
        assert ask("validate").status == 404
