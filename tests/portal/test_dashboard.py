"""The overview, the map, a node and the changes: what they say, on pages and in the API."""

import html
import re
from xml.etree import ElementTree

import pytest

from dra_portal.demo.workloads import demo_objects
from dra_portal.diagnoses import fleet, views
from tests.portal import samples
from tests.portal.cast import work_off

HTMX = {"HX-Request": "true"}


def cells(page):
    """Each node's address and tooltip."""
    found = re.findall(r'<a href="([^"]*)" title="([^"]*)"[^>]* class="(?:tile|cell)', page)
    return {html.unescape(title): html.unescape(address) for address, title in found}


def test_a_pending_pod_that_fits_is_not_counted_as_stuck(cast):
    first = cast.snapshot(samples.cluster(1))
    snapshot = cast.snapshot(samples.cluster(2, samples.claim("fits"), samples.pod("fits")))
    cast.snapshot(samples.cluster(3))
    overview = cast.api.get(f"snapshots/{snapshot.pk}/overview/").json()
    assert overview["stuck"] == 1
    assert [(each["cause"], each["count"], each["waitingHelps"]) for each in overview["causes"]] == [
        ("TooFewDevices", 1, 0)
    ]
    assert [(each["snapshot"], each["classes"][0]["free"]) for each in overview["history"]] == [
        (first.pk, 1),
        (snapshot.pk, 3),
    ]
    assert "1 pending that fits" in cast.browser(cast.viewer).get(f"/snapshots/{snapshot.pk}/").text


def test_the_map_counts_one_class_so_that_free_nics_do_not_pass_for_gpus(cast):
    snapshot, browser = cast.snapshot(demo_objects()), cast.browser(cast.viewer)

    def titles(**query):
        return list(cells(browser.get(f"/snapshots/{snapshot.pk}/", query).text))

    assert {
        "a100-1: 0 of 8 free, 8 held",
        "a100-12: 0 of 8 free, 8 unusable, cordoned",
        "h100-1: 4 of 8 free, 3 held, 1 tainted",
        "h100-2: 8 of 8 free, node is tainted",
        "cpu-1: No such devices",
    } <= set(titles())
    assert "a100-1: 4 of 12 free, 8 held" in titles(colour="all")
    assert titles(colour="class:mig.nvidia.com", only="some") == [
        "mig-1: 13 of 26 placements free, 13 held or overlapped"
    ]
    assert "No released Kubernetes accepts" in browser.get(f"/snapshots/{snapshot.pk}/?colour=pod:research/ring").text
    query = "class=gpu.nvidia.com&groupBy=topology.kubernetes.io/zone"
    groups = cast.api.get(f"snapshots/{snapshot.pk}/map/?{query}").json()["groups"]
    assert [group["value"] for group in groups] == ["zone-a", "zone-b", "zone-c"]
    assert [cell["name"] for cell in groups[0]["nodes"]] == [f"a100-{number}" for number in range(1, 13)]
    totals = snapshot.summary["classes"][0]
    assert all(sum(group[count] for group in groups) == totals[count] for count in ("total", "held", "free"))


def test_the_map_gives_each_nodes_cause_and_does_not_keep_one_that_ran_out_of_time(cast, monkeypatch):
    snapshot = cast.snapshot(samples.cluster(2, samples.claim("pair", 2)))

    def causes():
        (group,) = cast.api.get(f"snapshots/{snapshot.pk}/map/?claim=ml/pair").json()["groups"]
        return [cell["cause"] for cell in group["nodes"]]

    with monkeypatch.context() as patch:
        patch.setattr(fleet, "CAUSES_SECONDS", 0)
        assert "SearchIncomplete" in causes()
    assert causes() == ["DevicesInUse", "Fits"]
    page = cast.browser(cast.viewer).get(f"/snapshots/{snapshot.pk}/?colour=claim:ml/pair").text
    assert list(cells(page)) == ["node-0: Devices are in use", "node-1: Fits"]


def test_a_question_that_the_map_or_a_node_cannot_answer_is_not_passed_over(cast):
    base, browser = f"snapshots/{cast.snapshot().pk}", cast.browser(cast.viewer)
    for path in ("map/?pod=", "map/?class=", "map/?groupBy=", "map/?colour=", "nodes/node-0/?groupBy="):
        assert cast.api.get(f"{base}/{path}absent").json()["errors"][0]["path"] == path[:-1].partition("?")[2]
    for path in ("?colour=pod:absent", "?groupBy=absent", "nodes/node-0/?groupBy=absent"):
        assert re.search("instead: there is no .*<code>absent</code>", browser.get(f"/{base}/{path}").text)


def test_a_large_clusters_page_comes_first_and_then_its_map_or_changes(cast, monkeypatch):
    monkeypatch.setattr(views, "MAX_AT_ONCE", 0)
    cast.snapshot(samples.cluster(1))
    snapshot, browser = cast.snapshot(), cast.browser(cast.viewer)
    for page, target in (("", "map"), ("changes/", "comparison")):
        path = f"/snapshots/{snapshot.pk}/{page}"
        assert "node-1" not in browser.get(path).text
        assert "node-1" in browser.get(path, headers=HTMX | {"HX-Target": target}).text
        assert "node-1" in browser.get(f"{path}?whole=1").text


def test_a_node_lists_its_pods_and_the_claims_on_its_devices(cast):
    plain = samples.pod("plain", nodeName="node-0")
    del plain["spec"]["resourceClaims"]
    base = f"snapshots/{cast.snapshot(samples.cluster(2, plain)).pk}/nodes"
    node = cast.api.get(f"{base}/node-0/").json()
    assert node["residents"] == ["ml/plain", "ml/running"]
    assert [(each["claim"], each["pods"], each["devices"][0]["name"]) for each in node["claims"]] == [
        ("ml/running", ["ml/running"], "gpu-0")
    ]
    assert "No claim in this snapshot holds" in cast.browser(cast.viewer).get(f"/{base}/node-1/").text


@pytest.mark.parametrize("name", ['"><img src=x onerror=alert(1)>', "a/../b?c#d%2F", "..", "two\nlines", "ünï"])
def test_a_node_of_any_name_is_reached_from_the_map_and_stays_text(cast, name):
    cast.snapshot()
    node, resource_slice = samples.node(name, product=name)
    node["metadata"]["labels"] = {f"rack{name}": name}
    node["spec"] = {"taints": [{"key": name, "effect": "NoSchedule"}]}
    resource_slice["spec"]["devices"][0]["name"] = name
    device_class = {"apiVersion": samples.API, "kind": "DeviceClass", "metadata": {"name": name}, "spec": {}}
    snapshot = cast.snapshot(samples.cluster(2, node, resource_slice, device_class, samples.claim(name, 9)))
    browser, base = cast.browser(cast.viewer), f"/snapshots/{snapshot.pk}/"
    (address,) = [to for title, to in cells(browser.get(base).text).items() if title.startswith(f"{name}:")]
    assert f'href="{address}"' in browser.get(f"{base}nodes/").text
    lists = ("devices/", "nodes/", "pools/", "classes/", "claims/", "stuck/", "changes/", "inventory/?by=node")
    for path in (address, base, *(base + each for each in lists)):
        page = browser.get(path).text
        assert html.escape(name) in page and "<img src=x" not in page, path
    by_cause = browser.get(base, {"colour": f"claim:ml/{name}", "groupBy": f"rack{name}"}).text
    assert "<img src=x" not in by_cause and "instead" not in by_cause
    for path in (address, f"/api/v1{address}"):
        drawing = ElementTree.fromstring(browser.get(f"{path}?format=svg").content)
        assert name in "".join(drawing.itertext())


def test_changes_run_from_the_older_snapshot_to_the_newer_whichever_is_asked(cast):
    old = cast.snapshot(samples.cluster(2, samples.claim("triple", 3)))
    new = cast.snapshot(samples.cluster(1, *samples.node("big", 3), product="Renamed"))
    forwards = cast.api.get(f"snapshots/{new.pk}/changes/").json()
    assert forwards == cast.api.get(f"snapshots/{old.pk}/changes/?with={new.pk}").json()
    assert (forwards["old"], forwards["new"], forwards["counts"]["devices"]["appeared"]) == (old.pk, new.pk, 3)
    assert {
        ("unstuck", "ml/stuck", "It is still pending, but fits."),
        ("unstuck", "ml/triple", "It is gone: deleted, or replaced under another name."),
        ("added", "big", ""),
        ("removed", "node-1", ""),
        ("changed", "gpu-0", 'attributes.productName: "Example" → "Renamed"'),
    } <= {(row["change"], row["name"], row["detail"]) for row in forwards["results"]}
    browser = cast.browser(cast.viewer)
    links = re.findall(r'<td class="name">\s*<a href="(.+?)"', browser.get(f"/snapshots/{new.pk}/changes/").text)
    assert len(links) == forwards["count"]
    for link in links:
        response = browser.get(html.unescape(link))
        assert response.status_code == 200 and "Nothing matches" not in response.text, link


def test_changes_include_edits_of_nodes_and_classes(cast):
    objects = samples.cluster()
    cast.snapshot(objects)
    objects[0]["spec"] = {"selectors": [{"cel": {"expression": "true"}}]}
    objects[3] |= {"spec": {"unschedulable": True}, "metadata": {"name": "node-1", "labels": {"rack": "2"}}}
    snapshot = cast.snapshot([*objects, objects[0] | {"metadata": {"name": "other"}}])
    rows = cast.api.get(f"snapshots/{snapshot.pk}/changes/").json()["results"]
    assert [(row["part"], row["change"], row["name"], row["detail"]) for row in rows] == [
        ("nodes", "changed", "node-1", 'labels.rack: none → "2", unschedulable: false → true'),
        ("classes", "added", "other", ""),
        ("classes", "changed", "gpu", 'selectors: none → ["true"]'),
    ]


def test_changes_need_another_imported_snapshot_of_the_same_cluster(cast):
    snapshot, browser = cast.snapshot(), cast.browser(cast.editor)
    assert cast.api.get(f"snapshots/{snapshot.pk}/changes/").status_code == 409
    assert "Nothing to compare with yet" in browser.get(f"/snapshots/{snapshot.pk}/changes/").text
    elsewhere = cast.api.done("snapshots/?cluster=lab", samples.dump(samples.cluster()))["id"]
    queued = cast.queued_snapshot().pk
    for other in (snapshot.pk, elsewhere, queued):
        assert cast.api.get(f"snapshots/{snapshot.pk}/changes/?with={other}").status_code == 400
        assert browser.get(f"/snapshots/{snapshot.pk}/changes/?with={other}").status_code == 404
    for route in ("overview", "map", "changes", "nodes/node-0"):
        assert cast.api.get(f"snapshots/{queued}/{route}/").status_code == 409
    work_off()
    assert "No changes" in browser.get(f"/snapshots/{queued}/changes/").text


def test_a_dump_with_no_hardware_says_what_to_do(cast):
    cast.snapshot([samples.claim()])
    snapshot, browser = cast.snapshot([samples.claim()]), cast.browser(cast.viewer)
    assert "Take it again with" in browser.get(f"/snapshots/{snapshot.pk}/").text
    for name in ("devices", "nodes", "pools", "classes"):
        assert f"<h2>No {name}</h2>" in browser.get(f"/snapshots/{snapshot.pk}/{name}/").text
