"""A cluster's settings and its instance catalogue, on the pages and in the API."""

import json

import pytest
import yaml
from django.core.files.uploadedfile import SimpleUploadedFile

from dra_portal.accounts.models import AuditEntry
from dra_portal.snapshots.services import delete_snapshot
from tests.portal import samples
from tests.portal import stage_samples as staged
from tests.portal.cast import Api


@pytest.fixture
def admin(cast):
    return Api(cast.admin)


def types(cast):
    return {each["name"]: each for each in cast.api.get(f"clusters/{cast.cluster.pk}/catalogue/").json()["results"]}


def test_settings_change_all_or_nothing_and_null_restores_a_default(cast, admin):
    path = f"clusters/{cast.cluster.pk}/settings/"
    assert admin.send("PATCH", path, {"settings": {"kueueProfile": "v0.15.2", "dra": "simulate"}}).status_code == 200
    refused = admin.send("PATCH", path, {"settings": {"dra": None, "maxInstanceTypes": 0}})
    assert [each["path"] for each in refused.json()["errors"]] == ["settings.maxInstanceTypes"]
    assert admin.send("PATCH", path, {"settings": {"catalogue": staged.CATALOGUE}}).status_code == 400
    assert cast.api.get(path).json()["settings"] == {"kueueProfile": "v0.15.2", "dra": "simulate"}
    assert admin.send("PATCH", path, {"settings": {"dra": None}}).json()["settings"] == {"kueueProfile": "v0.15.2"}
    assert AuditEntry.objects.filter(action="settings.changed").count() == 2


def test_the_defaults_that_are_shown_are_the_engines(cast):
    defaults = cast.api.get(f"clusters/{cast.cluster.pk}/settings/").json()["defaults"]
    snapshot = cast.snapshot(staged.cluster())
    assert cast.run(snapshot, staged.job(4), settings=defaults).report == cast.run(snapshot, staged.job(4)).report


def test_the_form_keeps_bad_text_and_the_old_settings_and_only_the_configuration_of_a_release(cast, admin):
    browser, page = cast.browser(cast.admin), f"/clusters/{cast.cluster.pk}/stages/"
    api = f"clusters/{cast.cluster.pk}/settings/"
    admin.send("PATCH", api, {"settings": {"noMatchAction": "deny", "dra": "simulate"}})
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "key"}, "stringData": {"key": samples.SECRET}}
    release = f"{yaml.safe_dump(secret)}---\n{staged.CONFIGURATION}"
    assert browser.post(page, {"kueueConfiguration": release.replace("\n", "\r\n")}).status_code == 302
    saved = {"noMatchAction": "deny", "kueueConfiguration": staged.CONFIGURATION}
    assert cast.api.get(api).json()["settings"] == saved

    text = browser.post(page, {"kueueConfiguration": staged.CONFIGURATION.replace("Names", "Name") + "# <mine>"}).text
    assert "deviceClassMappings[0].deviceClassName: line 6" in text and "# &lt;mine&gt;" in text
    assert cast.api.get(api).json()["settings"] == saved
    read_only = cast.browser(cast.viewer).get(page).text
    assert "deviceClassNames: [gpu]" in read_only and "Save the settings" not in read_only


def test_a_bad_catalogue_is_refused_with_entry_field_and_line_and_the_old_one_stays(cast, admin):
    path, good = f"clusters/{cast.cluster.pk}/catalogue/", yaml.safe_dump(staged.CATALOGUE)
    assert admin.send("PUT", path, good, "application/yaml").json() == {"types": 2, "warnings": []}
    bad = good.replace("cpu: '32'", "cpu: many")
    (error,) = admin.send("PUT", path, bad).json()["errors"]
    line = bad.splitlines().index("    cpu: many") + 1
    assert (error["object"], error["path"], error["line"]) == ("Instance type large", "resources[cpu]", line)
    for body in ("", "[]", "/etc/hostname", b"\xff\x00"):
        assert admin.send("PUT", path, body).status_code == 400, body
    browser = cast.browser(cast.admin)
    for typed in ({"text": bad}, {"file": SimpleUploadedFile("types.yaml", bad.encode())}):
        page = browser.post(f"/{path}", typed).text
        assert f"line {line}" in page and "cpu: many" in page
    assert list(types(cast)) == ["small", "large"]


def test_a_learned_type_outlives_its_nodes_and_its_snapshot_until_it_is_forgotten(cast, admin):
    cluster, settings = f"clusters/{cast.cluster.pk}/", {"dra": "simulate", "kueueConfiguration": staged.CONFIGURATION}
    delete_snapshot(cast.admin, cast.snapshot(staged.cluster(node_type="large")))
    snapshot = cast.snapshot(staged.cluster(node_type=None, min_values=1))
    large = types(cast)["large"]
    assert (large["origin"], large["devices"][0]["count"], large["prices"][0]["lowest"]) == ("learned", 2, None)
    assert "unknown" in cast.browser(cast.viewer).get(f"/{cluster}catalogue/").text

    def launch():
        return cast.run(snapshot, staged.job(2, parallelism=2), settings=settings).report["provisioning"]

    assert (launch()["outcome"], launch()["hourlyPrice"]) == ("provisioned", None)
    entries = json.loads(cast.api.get(f"{cluster}catalogue/file/").content)
    entries[0]["offerings"][0]["Price"] = 3.5
    admin.send("PUT", f"{cluster}catalogue/", entries)
    assert (types(cast)["large"]["origin"], launch()["hourlyPrice"]) == ("uploaded", 3.5)
    admin.send("DELETE", f"{cluster}catalogue/")
    assert types(cast) == {"large": large}
    assert admin.send("DELETE", f"{cluster}catalogue/learned/?name=other").status_code == 404
    admin.send("DELETE", f"{cluster}catalogue/learned/?name=large")
    assert (types(cast), launch()["missing"]) == ({}, "catalogue")
