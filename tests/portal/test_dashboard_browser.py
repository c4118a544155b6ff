"""The dashboard's main tasks in a real browser, on the demo."""

import json
import re

from playwright.sync_api import expect

from tests.portal import samples


def downloaded(page, link):
    with page.expect_download() as download:
        page.get_by_role("link", name=link).click()
    return download.value.path().read_text()


def test_from_the_overview_to_the_nodes_that_stop_a_pod(page, demo):
    page.get_by_role("link", name="demo", exact=True).click()
    expect(page.locator(".fleet a")).to_have_count(31)
    page.get_by_label("Group by").select_option("topology.kubernetes.io/zone")
    expect(page.locator(".fleet h3")).to_have_count(3)
    page.get_by_label("Colour by").select_option(label="What stops training/fine-tune")
    page.get_by_role("radio", name="Node is cordoned").check()
    expect(page.locator(".fleet a")).to_have_count(1)
    page.get_by_label("Class to chart").select_option("gpu.amd.com")
    expect(page.locator(".chart rect.held")).to_have_count(3)

    page.reload()
    expect(page.get_by_label("Class to chart")).to_have_value("gpu.amd.com")
    page.locator(".fleet a").click()
    expect(page).to_have_url(re.compile("name=fine-tune&node=a100-12"))
    page.go_back()
    page.get_by_role("link", name="A constraint is not met").click()
    expect(page.locator("#results tbody tr")).to_have_count(3)


def test_a_large_map_is_one_tab_stop_and_is_walked_with_the_arrow_keys(page, portal):
    portal.upload("many", samples.dump(samples.cluster(799)))
    snapshot = portal.upload("many", samples.dump(samples.cluster(800)))
    page.goto(f"/snapshots/{snapshot['id']}/")
    expect(page.locator('.fleet a[tabindex="-1"]')).to_have_count(799)
    page.get_by_role("radio", name="All nodes").focus()
    for key in ("Tab", "ArrowDown", "ArrowRight", "ArrowUp"):
        page.keyboard.press(key)
    expect(page.locator("#pointed")).to_have_text("node-1: 2 of 2 free")
    page.keyboard.press("End")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text("Node node-799")

    page.get_by_role("link", name="Changes").click()
    expect(page.locator("#results tbody tr")).to_have_count(3)
    page.get_by_label("What", exact=True).select_option("nodes")
    expect(page.locator("#results tbody tr")).to_have_count(1)


def test_regroup_a_node_download_it_and_follow_a_device_to_its_pod(page, demo):
    page.goto(f"/snapshots/{demo[0]}/nodes/h200-1/")
    expect(page.locator(".topology")).to_contain_text("NUMA node 1")
    page.get_by_label("Group by").select_option("resource.kubernetes.io/pcieRoot")
    expect(page.locator(".topology")).to_contain_text("Grouped by resource.kubernetes.io/pcieRoot")
    assert "Grouped by resource.kubernetes.io/pcieRoot" in downloaded(page, "Download as SVG")
    page.locator('[data-device="gpu.nvidia.com/h200-1/gpu-2"]').click()
    page.get_by_role("link", name="serving/reranker-devices").click()
    page.get_by_role("link", name="reranker", exact=True).click()
    expect(page).to_have_title(re.compile("serving/reranker"))


def test_search_sort_page_and_export_the_inventory(page, demo):
    page.goto(f"/snapshots/{demo[0]}/inventory/")
    rows, lists = page.locator("#results tbody tr"), page.get_by_role("navigation", name="Inventory")
    lists.get_by_role("link", name="Pools").click()
    page.get_by_label("State").select_option("incomplete")
    expect(rows).to_have_count(1)
    rows.get_by_role("link").first.click()
    expect(rows).to_have_count(4)

    lists.get_by_role("link", name="Classes").click()
    page.get_by_role("link", name="gpu.nvidia.com", exact=True).click()
    for _ in range(2):
        page.get_by_role("columnheader", name="Node").get_by_role("link").click()
    page.get_by_label("Search").fill("a100-")
    expect(page.locator(".pager")).to_contain_text("1 to 50 of 96")
    expect(rows.first).to_contain_text("a100-12")
    page.get_by_role("link", name="Next").click()
    expect(rows.last.get_by_role("link", name="a100-1", exact=True)).to_be_visible()
    lines = downloaded(page, "Export 96 rows as CSV").splitlines()
    assert (len(lines), json.loads(lines[1].split(",")[1])) == (97, "a100-12")


def test_see_what_changed_since_an_earlier_snapshot(page, demo):
    page.goto(f"/snapshots/{demo[0]}/changes/")
    expect(page.get_by_role("row", name="research/jax-port unstuck")).to_contain_text("It is running.")
    page.get_by_label("Snapshot to compare with").select_option(str(demo[-1]))
    page.get_by_role("button", name="Compare").click()
    page.get_by_role("link", name="5 added").click()
    page.get_by_label("Search").fill("gb200-8")
    expect(page.locator("#results tbody tr")).to_have_count(1)
    page.get_by_role("link", name="gb200-8").click()
    expect(page.locator(".topology")).to_contain_text("gpu.clique")
