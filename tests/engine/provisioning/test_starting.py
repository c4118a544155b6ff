"""The snapshot's NodeClaims: one on its way is capacity, and one that does not start is the cause."""

import pytest

import allocator
from benchmarks.provisioning import node_pool
from tests.engine import builders as k
from tests.engine.provisioning import world as w
from tests.engine.provisioning.world import POOL, ask, replicas

LABELS = {"karpenter.sh/nodepool": "default", "node.kubernetes.io/instance-type": "g.xlarge"}
ROOM = {"cpu": "8", "memory": "16Gi", "pods": "110", "example.com/fpga": "1"}
CREATED = "2026-09-01T04:00:00Z"
SETTINGS = {"catalogue": w.CATALOGUE}


def node_claim(*conditions, spec=None, **status):
    status = {"capacity": ROOM, "allocatable": ROOM, "conditions": list(conditions)} | status
    metadata = {"labels": LABELS, "creationTimestamp": CREATED}
    return k.kube("NodeClaim", "new", "karpenter.sh/v1", metadata, spec=spec or {}, status=status)


def condition(type_, status="True", **more):
    return {"type": type_, "status": status, **more}


def taken_at(time):
    return k.record(collectedAt=f"2026-09-01T{time}:00Z")


LAUNCHED = condition("Launched")
NO_FPGA = condition("Initialized", "Unknown", reason="ResourceNotRegistered", message="no example.com/fpga yet")
REGISTERED = [
    node_claim(LAUNCHED, condition("Registered"), NO_FPGA, nodeName="node-new"),
    k.node("node-new", LABELS, {"cpu": "8", "memory": "16Gi", "pods": "110"}),
]
NEEDS_FPGA = k.pod("app", requests={"example.com/fpga": "1"})


def test_a_node_on_its_way_takes_pods_before_any_is_launched():
    result = ask([POOL, node_claim(LAUNCHED), w.daemon_set("agent", cpu=2)], replicas(4, cpu=2))
    assert ([each["podCount"] for each in result["starting"]], w.only(result)["pods"]) == ([3], ["ml/app-3"])
    assert result["summary"].startswith("Karpenter has asked for 1 node already, with room for 3 pods.")


def test_it_needs_no_catalogue():
    workload = k.answer([POOL, node_claim(LAUNCHED)], w.pod())
    assert (workload["verdict"], workload["provisioning"]["nodeClaimCount"]) == ("provisionable", 0)


def test_startup_taints_pass_and_others_stay():
    taint = {"key": "example.com/setup", "effect": "NoSchedule"}
    assert ask([POOL, node_claim(LAUNCHED, spec={"startupTaints": [taint]})])["nodeClaimCount"] == 0
    assert ask([POOL, node_claim(LAUNCHED, spec={"taints": [taint]})])["nodeClaimCount"] == 1


def test_it_is_expected_to_have_the_devices_of_its_type():
    result = ask([POOL, node_claim(LAUNCHED)], *w.claiming(pods=2))
    assert (result["starting"][0]["pods"], w.only(result)["pods"]) == (["ml/app-0"], ["ml/app-1"])


def test_it_counts_toward_the_limits():
    pool = node_pool("default")
    pool["spec"]["limits"] = {"cpu": "9"}
    assert w.reason(ask([pool, node_claim(LAUNCHED)], replicas(2, cpu=6)), "partial")["code"] == "LimitsExceeded"


def test_a_node_that_has_just_registered_is_waited_for():
    workload = k.answer([POOL, *REGISTERED, taken_at("04:03")], NEEDS_FPGA, settings=SETTINGS)
    assert workload["verdict"] == "provisionable"


@pytest.mark.parametrize("is_redacted", [False, True])
def test_a_node_that_never_initialized_is_the_cause(is_redacted):
    objects = [POOL, *REGISTERED, taken_at("10:00"), NEEDS_FPGA]
    objects = allocator.read_snapshot(objects).objects if is_redacted else objects
    (workload,) = allocator.diagnose(k.load(objects), settings=SETTINGS).to_dict()["workloads"]
    assert (workload["verdict"], workload["cause"]["code"]) == ("unschedulable", "NodeNotInitialized")
    assert workload["cause"]["message"] == (
        'NodeClaim new (node node-new) is not initialized, 6 hours after it was created. Karpenter said: "no '
        'example.com/fpga yet".'
    )
    assert "device plugin" in workload["nextSteps"][0]


def test_a_launch_that_fails_is_the_cause_at_once():
    failed = condition("Launched", "Unknown", reason="Unauthorized", message="not allowed to run instances")
    claim = node_claim(failed, spec={"resources": {"requests": ROOM}}, capacity=None, allocatable=None)
    cause = k.answer([POOL, claim], w.pod(), settings=SETTINGS)["cause"]
    assert (cause["facts"]["condition"], "not allowed to run instances" in cause["message"]) == ("Launched", True)


def test_one_that_is_being_deleted_is_not_counted():
    deleted = k.changed(node_claim(LAUNCHED), {"deletionTimestamp": CREATED})
    assert ask([POOL, deleted])["starting"] == []
