"""ResourceQuota and LimitRange, and the controllers that lack pods. The recorded suite has the API server's rules."""

import gzip
import json

import pytest

import allocator
from tests import needs
from tests.engine import builders as k
from tests.engine.builders import GPU

NODE = k.gpu_node("node-1", 8)
TWO = k.template("two", k.request("gpus", GPU, 2))
DEVICES = f"{GPU}.deviceclass.resource.k8s.io/devices"
LATER = k.record(collectedAt="2026-06-01T11:00:00Z", read="Pod Deployment ReplicaSet ResourceQuota LimitRange")


def test_the_message_is_the_recorded_one_of_the_api_server():
    with gzip.open(needs.shared("conformance/scheduling/quota.jsonl.gz")) as lines:
        cases = list(map(json.loads, lines))
    ours, theirs = [], []
    for case in cases:
        cluster = allocator.load_cluster(case["cluster"], case["kubernetes"], case["featureGates"])
        workloads = allocator.simulate(cluster, case["workload"], explain=False).to_dict()["workloads"]
        by_name = {"{kind} {namespace}/{name}".format(**each): each for each in workloads}
        for refused in (each for each in case["expected"]["objects"] if each.get("status") == 403 and workloads):
            ours.append(by_name[refused["object"]]["cause"]["facts"]["message"])
            theirs.append(refused["message"])
    assert len(theirs) > 50
    assert ours == theirs


@pytest.mark.parametrize(("hard", "used", "admitted", "waiting_helps"), [("6", "3", 1, True), ("5", "0", 2, False)])
def test_how_many_replicas_get_in(hard, used, admitted, waiting_helps):
    answer = k.answer([*NODE, k.quota("gpus", {DEVICES: hard}, {DEVICES: used})], TWO, k.deployment("app", 3, TWO))
    assert k.outcome(answer) == ("denied", "QuotaExceeded", waiting_helps)
    assert (answer["decidedBy"], answer["replicas"]) == ("quota", {"wanted": 3, "placed": admitted})


def test_workloads_share_a_quota_and_another_namespace_is_free_of_it():
    elsewhere = k.changed(k.pod("c"), {"namespace": "web"})
    report = k.report([*NODE, k.quota("pods", {"pods": "1"})], k.pod("a"), k.pod("b"), elsewhere)
    assert [each["verdict"] for each in report["workloads"]] == ["schedulable", "denied", "schedulable"]


def test_a_claim_that_is_refused_is_listed_under_its_own_name():
    claim = k.claim("train", k.request("gpus", GPU, 4))
    report = k.report([*NODE, k.quota("gpus", {DEVICES: "2"})], claim, k.pod("app", claim))
    assert ("ResourceClaim", "train", "denied") in [
        (it["kind"], it["name"], it["verdict"]) for it in report["workloads"]
    ]
    assert report["verdict"] == "denied"


def test_waiting_for_quota_does_not_help_a_pod_that_no_node_holds():
    nine = k.template("nine", k.request("gpus", GPU, 9))
    answer = k.answer([*NODE, k.quota("pods", {"pods": "1"}, {"pods": "1"})], nine, k.pod("app", nine))
    assert k.outcome(answer) == ("denied", "QuotaExceeded", False)
    assert "StuckAfterQuota" in k.codes(answer["caveats"])


def test_the_defaults_of_a_limit_range_take_room_on_the_node():
    answer = k.answer([*NODE, k.limit_range("defaults", defaultRequest={"cpu": "40"})], k.deployment("app", 2))
    assert (answer["cause"]["code"], answer["replicas"]["placed"]) == ("InsufficientResources", 1)
    assert answer["quota"]["defaults"] == ["main: requests.cpu=40"]


def test_a_default_limit_below_the_request_is_invalid_and_the_limit_range_is_named():
    report = k.report([*NODE, k.limit_range("bounds", max={"cpu": "2"})], k.pod("app", requests={"cpu": "4"}))
    assert (report["verdict"], "LimitRange" in report["errors"][0]["message"]) == ("invalid", True)


def test_a_dump_of_an_older_collector_says_that_quotas_were_not_read():
    report = k.report([*NODE, k.record(read="Pod Node")], k.pod("app"))
    assert (report["verdict"], "NoQuotas" in k.codes(report["caveats"])) == ("schedulable", True)
    assert k.report([*NODE, k.record(forbidden="ResourceQuota")], k.pod("app"))["verdict"] == "unknown"


def deployment_without_pods(**spec):
    deployment = k.changed(k.deployment("app", 2, **spec), {"creationTimestamp": k.AT})
    owner = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "app", "controller": True}
    replica_set = k.changed(deployment | {"kind": "ReplicaSet"}, {"name": "app-5d9c", "ownerReferences": [owner]})
    return [deployment, replica_set]


def test_a_controller_that_a_quota_stops_is_listed_under_its_top_owner_with_a_fix():
    objects = [*NODE, LATER, *deployment_without_pods(), k.quota("pods", {"pods": "1"}, {"pods": "1"})]
    (answer,) = k.diagnosed(objects).values()
    assert (answer["kind"], answer["name"], answer["since"]) == ("Deployment", "app", k.AT)
    assert k.outcome(answer) == ("denied", "QuotaExceeded", False)
    assert [(fix["object"], fix["verdict"]) for fix in answer["fixes"]] == [("ResourceQuota ml/pods", "schedulable")]


def test_a_reason_that_only_the_controller_knows_is_quoted():
    event = k.event("FailedCreate", 'admission webhook "images.example.com" denied it', "ReplicaSet", "app-5d9c")
    answer = k.diagnosed([*NODE, LATER, *deployment_without_pods(), event])["app"]
    assert k.outcome(answer) == ("denied", "PodsNotCreated", None)
    assert "images.example.com" in answer["summary"]


@pytest.mark.parametrize(("collected", "verdicts"), [("10:00:30", []), ("11:00:00", ["unknown"])])
def test_a_controller_that_gives_no_reason_is_listed_once_it_is_overdue(collected, verdicts):
    record = k.record(collectedAt=f"2026-06-01T{collected}Z", read="Pod")
    assert [each["verdict"] for each in k.diagnosed([*NODE, record, *deployment_without_pods()]).values()] == verdicts


def test_a_suspended_job_lacks_no_pods():
    job = k.changed(k.job("app", 2), {"creationTimestamp": k.AT})
    job["spec"]["suspend"] = True
    assert k.diagnosed([*NODE, LATER, job]) == {}


def test_pending_pods_stand_together_under_their_top_owner():
    first, second = k.owned([k.pod(name, requests={"cpu": "99"}) for name in ("a", "z")], name="app-5d9c")
    found = k.diagnosed([*NODE, *deployment_without_pods(), first, k.pod("m", requests={"cpu": "99"}), second])
    assert [(name, each["owner"]) for name, each in found.items()] == [
        ("a", "Deployment ml/app"),
        ("z", "Deployment ml/app"),
        ("m", None),
    ]
