"""Sorting and exporting a snapshot's lists."""

import csv
import html
import io
import re

import pytest

from dra_portal.demo.workloads import demo_objects
from dra_portal.snapshots import listings
from tests.portal import samples


def exported(response):
    return list(csv.DictReader(io.StringIO(b"".join(response.streaming_content).decode(), newline="")))


def test_lists_sort_by_number_and_by_name_across_pages(cast):
    base = f"snapshots/{cast.snapshot(samples.cluster(1, *samples.node('node-10', 11), *samples.node('node-9', 9))).pk}"

    def names(query):
        return [row["name"] for row in cast.api.get(f"{base}/{query}").json()["results"]]

    assert names("nodes/?sort=name") == ["node-0", "node-9", "node-10"]
    assert names("nodes/?sort=-devices.free&page_size=2") == ["node-10", "node-9"]
    assert names("nodes/?sort=-devices.free&page_size=2&page=2") == ["node-0"]
    assert names("pools/?sort=devices&q=node-1") == ["node-10"]
    assert names("devices/?sort=-name&node=node-10")[:2] == ["gpu-10", "gpu-9"]
    assert names("classes/?driver=gpu.example.com") == ["gpu"]
    assert cast.api.get(f"{base}/nodes/?sort=colour").json()["errors"][0]["path"] == "sort"


def test_every_list_sorts_by_and_exports_each_of_its_columns(cast):
    cast.snapshot(samples.cluster(1))
    orphan = samples.claim("orphan", deviceClassName="absent")
    base = f"snapshots/{cast.snapshot(samples.cluster(2, orphan)).pk}"
    lists = {f"{each.name}/?": each for each in (*listings.TOP_LEVEL, listings.CHANGES)}
    lists |= {f"inventory/?by={by}&": each for by, each in listings.INVENTORY.items()}
    for path, listing in lists.items():
        count = cast.api.get(f"{base}/{path}").json()["count"]
        for column in listing.columns:
            rows = exported(cast.api.get(f"{base}/{path}sort=-{column}&format=csv"))
            assert (len(rows), tuple(rows[0])) == (count, listing.columns)


def test_a_page_exports_every_row_that_its_filters_leave(cast):
    snapshot = cast.snapshot(samples.cluster(600))
    response = cast.browser(cast.viewer).get(
        f"/snapshots/{snapshot.pk}/devices/?state=free&sort=-node&page=2&format=csv"
    )
    assert response["Content-Disposition"] == f'attachment; filename="prod-{snapshot.pk}-devices.csv"'
    rows = exported(response)
    assert len(rows) == 1199
    assert (rows[0]["node"], rows[0]["attributes"]) == ("node-599", "productName=Example, index=0")


@pytest.mark.parametrize("product", ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\t=1", "\r=1", "\uff1d1"])
def test_a_cell_that_looks_like_a_formula_stays_text(cast, product):
    snapshot = cast.snapshot(samples.cluster(1, product=product))
    rows = exported(cast.api.get(f"snapshots/{snapshot.pk}/devices/?format=csv"))
    assert [(row["name"], row["product"]) for row in rows] == [("gpu-0", f"'{product}"), ("gpu-1", f"'{product}")]


def test_what_names_a_pod_or_a_node_that_the_dump_lacks_leads_nowhere_wrong(cast):
    objects = [each for each in samples.cluster() if (each["kind"], each["metadata"]["name"]) != ("Pod", "running")]
    base, browser = f"/snapshots/{cast.snapshot([*objects, samples.node('gone')[1]]).pk}", cast.browser(cast.viewer)
    claims = browser.get(f"{base}/claims/").text
    assert "running<small>Not running or pending" in claims and ">stuck</a>" in claims
    assert f'href="{base}/nodes/gone/"' in browser.get(f"{base}/devices/").text
    assert "Node gone is not in this snapshot" in browser.get(f"{base}/nodes/gone/").text


def test_health_links_to_the_objects_that_have_a_page(cast):
    snapshot, browser = cast.snapshot(demo_objects()).pk, cast.browser(cast.viewer)
    notes = "".join(re.findall(r'<p class="note">.*', browser.get(f"/snapshots/{snapshot}/findings/").text))
    links = re.findall(r'<a href="([^"]+)">(\w+) ([^<]+)</a>', notes)
    assert {"Node", "ResourceClaim"} <= {kind for _, kind, _ in links} and "ResourceSlice" in notes
    for url, _, name in links:
        assert name.rpartition("/")[2] in browser.get(html.unescape(url)).text.partition("<main")[2], url


def test_totals_say_how_many_free_rows_the_list_of_devices_has(cast):
    base = f"snapshots/{cast.snapshot(demo_objects()).pk}"
    rows = cast.api.get(f"{base}/inventory/?by=product").json()["results"]
    assert any(row["freeInList"] > row["free"] for row in rows)
    page = cast.browser(cast.viewer).get(f"/{base}/inventory/?by=product").text
    for row in (each for each in rows if each["partitioned"]):
        assert cast.api.get(f"{base}/devices/?state=free&product={row['name']}").json()["count"] == row["freeInList"]
        assert row["freeInList"] in (0, row["free"]) or f">{row['freeInList']} with partitions</a>" in page
