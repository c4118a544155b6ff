"""The main tasks in a real browser, against a real server and worker."""

import pytest
from playwright.sync_api import expect

from tests.needs import shared
from tests.portal import samples
from tests.portal.browsing import sign_in, type_manifests


def test_upload_a_dump_wait_for_the_worker_and_read_why_a_pod_is_stuck(page):
    page.get_by_role("link", name="Upload", exact=True).click()
    expect(page.locator("#dump-command")).to_contain_text("kubectl api-resources")
    page.get_by_label("Cluster").fill("from-the-browser")
    page.get_by_label("Dump").set_input_files(shared("clusters/incident/dump.yaml"))
    page.get_by_role("button", name="Upload and diagnose").click()
    page.get_by_role("link", name="All pending workloads").click()
    expect(page.locator("#results tbody tr")).to_have_count(16)

    page.get_by_label("Cause").select_option("CountersExhausted")
    expect(page.locator("#results tbody tr")).to_have_count(1)
    page.reload()
    expect(page.locator("#results tbody tr")).to_have_count(1)
    page.get_by_role("link", name="inference").click()
    expect(page.locator(".report")).to_contain_text("memory-slice-5")
    with page.expect_download() as download:
        page.get_by_role("link", name="Export as Markdown").click()
    assert "memory-slice-5" in download.value.path().read_text()

    for tab in ("Health", "Inventory", "Changes"):
        page.get_by_role("navigation", name="Snapshot").get_by_role("link", name=tab).click()
        expect(page.get_by_role("heading", level=1)).to_have_text(tab)


def test_a_what_if_with_a_change_to_the_cluster(page, portal):
    snapshot = portal.upload("small", samples.dump(samples.cluster(1)))
    page.goto(f"/snapshots/{snapshot['id']}/what-if/")
    type_manifests(page, samples.text(samples.claim(count=2)))
    page.keyboard.press("Control+Enter")
    expect(page.locator(".verdict-unschedulable").first).to_be_visible()

    page.get_by_text("Changes to the cluster").click()
    page.get_by_role("button", name="Add change").click()
    page.get_by_role("button", name="Remove").click()
    page.get_by_label("Kind of change").select_option("releaseClaims")
    page.get_by_role("button", name="Add change").click()
    page.get_by_label("Claims, as namespace/name").fill("ml/running")
    page.get_by_role("button", name="Run again").click()
    expect(page.locator(".verdict-schedulable").first).to_be_visible()

    page.get_by_role("link", name="What-ifs").click()
    page.get_by_label("Search").fill("small")
    expect(page.locator("#results tbody tr")).to_have_count(2)


def test_the_text_of_a_what_if_outlives_being_signed_out(page, portal):
    snapshot = portal.upload("drafts", samples.dump(samples.cluster()))
    page.goto(f"/snapshots/{snapshot['id']}/what-if/")
    type_manifests(page, "# an hour of work")
    page.context.clear_cookies(name="dra_session")
    page.get_by_role("button", name="Run what-if").click()
    sign_in(page, portal)
    expect(page.locator("[name=manifests]")).to_have_value("# an hour of work")


def test_a_long_what_if_shows_progress_and_can_be_cancelled(page, portal):
    snapshot = portal.upload("long", samples.dump(samples.cluster(1, gpus=32)))
    page.goto(f"/snapshots/{snapshot['id']}/what-if/")
    type_manifests(page, samples.slow_workload())
    page.get_by_role("button", name="Run what-if").click()
    expect(page.get_by_role("progressbar")).to_be_visible()
    page.get_by_role("button", name="Cancel").click()
    expect(page.get_by_text("The what-if was cancelled")).to_be_visible()


@pytest.mark.once
def test_the_api_reference_works_offline(page):
    page.goto("/api/v1/docs/")
    page.get_by_text("/api/v1/runs/", exact=True).last.click()
    expect(page.get_by_text("Starts a what-if.")).to_be_visible()
