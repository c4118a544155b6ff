"""From a name to the answer: the search, a workload's lasting address, and the order of the stuck list."""

import re

from playwright.sync_api import expect

from tests.portal import samples
from tests.portal.cast import Api
from tests.portal.test_daily_work import OBJECTS, owned

SWEEP = "Sweep", "sweep"


def test_the_search_finds_each_kind_in_the_clusters_that_one_may_see(cast):
    cast.snapshot(OBJECTS)

    def found(text, user=cast.viewer):
        return [(each["kind"], each["name"]) for each in Api(user).get(f"search/?q={text}").json()["results"]]

    assert found("ml/sweep") == [("Sweep", "ml/sweep"), ("Pod", "ml/sweep-0"), ("Pod", "ml/sweep-1")]
    assert found("RUNNING") == [("Pod", "ml/running"), ("Claim", "ml/running")]
    assert found("node-1") == [("Node", "node-1")]
    assert found("node-1 gpu-0") == [("Device", "node-1/gpu-0")]
    assert found("sweep", cast.outsider) == [] == found("")
    assert cast.browser(cast.viewer).get("/search/?find=node-1")["Location"].endswith("/nodes/node-1/")


def test_a_workloads_timeline_has_each_cause_and_its_start(cast):
    template, pod = owned("sweep-0", 2, SWEEP)
    running = pod | {"spec": {"nodeName": "node-0"}, "status": {"phase": "Running"}}
    steps = [[], owned("sweep-0", 3, SWEEP), owned("sweep-1", 3, SWEEP), [template, pod], [running]]
    ids = [cast.snapshot(samples.cluster(1, *each)).pk for each in steps]
    path = f"clusters/{cast.cluster.pk}/workload/?kind=Sweep&namespace=ml&name="
    found = cast.api.get(f"{path}sweep").json()
    periods = [([s["cause"] for s in p["states"]], p["firstSnapshot"], p["lastSnapshot"]) for p in found["periods"]]
    assert periods == [
        ([], ids[4], ids[4]),
        (["DevicesInUse"], ids[3], ids[3]),
        (["TooFewDevices"], *ids[1:3]),
        ([], ids[0], ids[0]),
    ]
    assert "1 on a node" in found["answers"][0]["summary"]
    cast.snapshot()
    page = cast.browser(cast.viewer).get(f"/clusters/{cast.cluster.pk}/workloads/Sweep/ml/sweep/").text
    assert "not in the latest snapshot" in page and f"/snapshots/{ids[3]}/changes/?with={ids[2]}" in page
    assert cast.api.get(f"{path}other").status_code == 404


def test_the_stuck_list_groups_by_owner_and_starts_with_what_waiting_cannot_help(cast):
    waiting = [samples.claim("a-busy", 2), samples.pod("a-busy")]
    others = [each for name in "xyz" for each in owned(f"{name}-0", 3, ("Job", name))]
    snapshot = cast.snapshot(samples.cluster(1, *waiting, *owned("s-0", 3, SWEEP), *owned("s-1", 3, SWEEP), *others))
    page = cast.browser(cast.viewer).get(f"/snapshots/{snapshot.pk}/stuck/").text
    assert re.findall(r'<td class="name"><a [^>]*>([^<]*)', page) == ["s-0", "x-0", "y-0", "z-0", "stuck", "a-busy"]
    assert ">2 pods</a>" in page and "Waiting for " in page and "5 workloads</a> have the same cause" in page


def test_from_a_name_to_a_command_in_the_browser(page, demo):
    page.get_by_role("searchbox", name="Find a workload").fill("fine-tune")
    page.keyboard.press("Enter")
    page.get_by_role("link", name=re.compile("fine-tune$")).first.click()
    expect(page.get_by_role("heading", name="Timeline")).to_be_visible()
    page.locator("#fixes").get_by_role("button", name="Copy").first.click()
    assert page.evaluate("getSelection().toString()").startswith("kubectl ")
