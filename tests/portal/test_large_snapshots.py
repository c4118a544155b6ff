"""What a large cluster needs: answers before the import ends, helpers, and storage that grows with change."""

import itertools
import json
import random

import pytest
from django.core.management import call_command
from django.db.models import Sum
from django.db.models.functions import Length
from playwright.sync_api import expect

import allocator
from benchmarks.portal import eventually
from dra_portal.jobs import services as jobs
from dra_portal.jobs import shares
from dra_portal.jobs.models import Job, Share
from dra_portal.policies import impact
from dra_portal.policies import tasks as policy_tasks
from dra_portal.snapshots import parts, services
from dra_portal.snapshots.models import Part, Snapshot
from tests.portal import samples
from tests.portal.browsing import sign_in
from tests.portal.cast import Api, work_off

MORE_STUCK = [each for n in range(4) for each in (samples.claim(f"more-{n}", 3 + n), samples.pod(f"more-{n}"))]


@pytest.fixture
def between_shares(monkeypatch):
    """Give it a function. It is called with the number of each share that a job's holder is about to do."""

    def install(visit):
        solve = shares.solve
        monkeypatch.setattr(
            shares, "solve", lambda lease, solver, text: solve(lease, lambda n: (visit(n), solver(n))[1], text)
        )

    return install


def test_the_inventory_and_the_stuck_list_can_be_read_early_and_what_is_opened_is_explained_next(cast, between_shares):
    snapshot, browser, order = cast.queued_snapshot(samples.cluster(2, *MORE_STUCK)), cast.browser(cast.editor), []
    api, pages = f"snapshots/{snapshot.pk}/", f"/snapshots/{snapshot.pk}/"
    last = f"{pages}explanation/?kind=Pod&namespace=ml&name=more-3"
    assert cast.api.get(f"{api}devices/").status_code == 409

    def visit(number):
        order.append(number)
        if len(order) == 1:
            assert cast.api.get(f"{api}devices/").json()["count"] == 4
            assert [each["name"] for each in cast.api.get(f"{api}pending/").json()["results"]][-1] == "more-3"
            for partial in ("diagnosis/", "findings/", "overview/"):
                assert cast.api.get(api + partial).status_code == 409
            assert cast.api.get(api).json()["counts"] is None
            assert browser.get(f"{pages}stuck/?format=csv").status_code == 302
            assert browser.get(f"{pages}stuck/").text.count("Not explained yet") == 5
            assert "gpu-1" in browser.get(f"{pages}nodes/node-0/").text
            assert "explains this workload next" in browser.get(last).text
        if len(order) == 3:
            assert "TooFewDevices" in browser.get(last).text and "Try this fix" not in browser.get(last).text
            assert browser.get(f"{pages}stuck/").text.count("Not explained yet") == 3
            assert cast.api.get(f"{api}pods/ml/more-3/").json()["verdict"] == "unschedulable"
            assert cast.api.get(f"{api}pods/ml/more-2/").status_code == 409

    between_shares(visit)
    work_off()
    assert order == [0, 4, 1, 3, 2] and not Share.objects.exists()
    assert cast.api.get(api).json()["counts"]["diagnosis"] == 5 == cast.api.get(f"{api}pending/").json()["count"]


def test_an_import_that_is_cancelled_half_way_keeps_nothing(cast, between_shares):
    snapshot = cast.queued_snapshot(samples.cluster(2, *MORE_STUCK))
    between_shares(lambda number: number == 2 and jobs.cancel(cast.editor, snapshot.job))
    work_off()
    assert not Part.objects.exists() and not Share.objects.exists()
    assert cast.api.get(f"snapshots/{snapshot.pk}/devices/").status_code == 409


def _help():
    job = Job.objects.get(state="running")
    shares.help_with(job.pk, job.attempt)


def test_a_helper_does_the_other_shares_and_the_diagnosis_is_the_library_s(cast, between_shares):
    objects, own = samples.cluster(2, *MORE_STUCK), []
    between_shares(lambda number: (own.append(number), _help()))
    stored = cast.api.get(f"snapshots/{cast.snapshot(objects).pk}/diagnosis/").json()["results"]
    assert own == [0]
    assert stored == allocator.diagnose(allocator.load_cluster(objects)).to_dict()["workloads"]


def test_the_shares_of_a_helper_that_died_are_done_by_the_holder(cast, between_shares):
    between_shares(lambda _: Share.objects.update(taken=True))
    assert cast.snapshot(samples.cluster(2, *MORE_STUCK)).summary["stuck"] == 5


def test_a_helper_leaves_its_process_to_a_job_that_waits(cast, between_shares):
    own = []
    cast.queued_snapshot(samples.cluster(2, *MORE_STUCK))
    cast.queued_snapshot()
    between_shares(lambda number: (own.append(number), _help()))
    work_off()
    assert own == [0, 1, 2, 3, 4, 0]


def test_an_impact_in_shares_is_the_whole_impact(cast, between_shares, monkeypatch):
    pods = [samples.pod(f"pod-{n}") for n in range(230)]
    objects = samples.cluster(2) + [
        pod | {"spec": {"containers": [{"name": "c"}], "nodeName": "node-1"}} for pod in pods
    ]
    policy = {"apiVersion": "policy.k8s.io/v1alpha1", "kind": "SchedulingPolicy", "metadata": {"name": "nowhere"}}
    policy["spec"] = {"default": {"nodeSelector": {"pool": "none"}}}
    snapshot, own = cast.snapshot(objects), []
    monkeypatch.setattr(policy_tasks, "PODS_A_SHARE", 50)
    between_shares(lambda number: (own.append(number), _help()))
    asked = impact.preview(cast.admin, snapshot, json.dumps(policy), team=None)
    work_off()
    asked.refresh_from_db()
    assert own == [0] and asked.result["groupsLeftOut"]["changed"] == 32
    assert asked.result == allocator.policy_impact(allocator.load_cluster(objects), objects, [policy], before=[])


def test_a_real_worker_helps_and_a_browser_gets_an_answer_while_the_import_runs(own_portal, browser):
    slow = [json.loads(samples.slow_workload().split("\n---\n")[0]) for _ in range(200)]  # far longer than the test
    for index, each in enumerate(slow):  # unlike each other, so that each takes the whole time for a search
        each["metadata"]["name"] = f"slow-{index}"
        each["spec"]["devices"]["requests"][0]["name"] = f"gpus-{index}"
    objects = samples.cluster(1, gpus=32)
    own_portal.env["DRA_PORTAL_SEARCH_SECONDS"] = "1"
    with own_portal.serving(), browser.new_context(base_url=own_portal.url) as context:
        page = context.new_page()
        page.goto("/")
        sign_in(page, own_portal)
        snapshot = own_portal.api("POST", "snapshots/?cluster=c", samples.dump([*objects, *slow])).json["id"]
        page.goto(f"/snapshots/{snapshot}/")
        page.get_by_role("link", name="stuck workloads", exact=True).click()
        expect(page.get_by_role("link", name="slow-9", exact=True)).to_be_visible()
        page.goto(f"/snapshots/{snapshot}/explanation/?kind=ResourceClaim&namespace=default&name=slow-199")
        expect(page.locator(".explanation h2").first).to_contain_text("slow-199")
        assert own_portal.api("GET", f"snapshots/{snapshot}/").json["state"] == "running"
        # The holder has only one share open at a time.
        eventually(lambda: len(own_portal.sql("SELECT id FROM jobs_share WHERE taken AND result IS NULL")) > 1)
        own_portal.api("POST", f"snapshots/{snapshot}/cancel/").expecting(200)
        eventually(lambda: "a helper did" in own_portal.log.read_text())


def _pushes(cast, count):
    """Snapshots of 500 pods, of which 2% are new each time."""
    chance = random.Random(1)

    def pod():
        metadata = {
            "name": f"web-{chance.getrandbits(40):x}",
            "namespace": "web",
            "uid": f"{chance.getrandbits(128):x}",
        }
        return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"nodeName": "node-1"}}

    pods = [pod() for _ in range(500)]
    for _ in range(count):
        for index in chance.sample(range(500), 10):
            pods[index] = pod()
        yield cast.snapshot(samples.cluster(2, *pods))


def _stored_bytes():
    return Part.objects.aggregate(size=Sum(Length("data")))["size"]


def _texts():
    return {key: parts.read(*key) for key in Part.objects.values_list("snapshot", "name")}


def test_a_push_with_few_changes_adds_at_most_a_tenth(cast):
    sizes = [_stored_bytes() for _ in _pushes(cast, 4)]
    assert all(0 < after - before <= sizes[0] / 10 for before, after in itertools.pairwise(sizes))


def test_chains_are_short_and_deleting_any_snapshot_leaves_the_others_whole(cast, monkeypatch):
    monkeypatch.setattr(parts, "MAX_DEPTH", 3)
    texts = {}
    for _ in _pushes(cast, 7):
        texts = _texts() | texts
    objects = Part.objects.filter(name=Part.OBJECTS).order_by("snapshot_id")
    assert [each.reference is None for each in objects] == [False, False, False, True, False, False, True]
    snapshots = list(Snapshot.objects.order_by("pk"))
    for index in (2, 3, 6, 0, 4):
        services.delete_snapshot(cast.admin, snapshots[index])
        assert _texts().items() <= texts.items()
    assert Api(cast.viewer).get(f"snapshots/{snapshots[1].pk}/nodes/node-1/").status_code == 200
    services.delete_cluster(cast.admin, cast.cluster)
    assert not Part.objects.exists()


def test_redacting_a_reference_leaves_the_parts_that_depend_on_it_whole(cast):
    first, second = _pushes(cast, 2)
    texts, newest = _texts(), second.parts.get(name=Part.OBJECTS)
    secret = json.loads(texts[second.pk, Part.OBJECTS])
    secret["items"][0]["metadata"]["annotations"] = {"password": samples.SECRET}
    parts.rewrite(newest, json.dumps(secret).encode())
    call_command("redact")
    assert samples.SECRET.encode() not in b"".join(_texts().values())
    assert parts.read(first.pk, Part.OBJECTS) == texts[first.pk, Part.OBJECTS]
