"""What-ifs on the cluster itself."""

import pytest

import allocator
from tests.engine import builders as k
from tests.engine.builders import GPU

CLUSTER = [
    *k.gpu_node("node-1"),
    *k.gpu_node("node-2"),
    *k.running("big", "node-1", GPU, "gpu-0", "gpu-1", "gpu-2"),
    *k.running("small", "node-1", GPU, "gpu-3"),
    *k.running("other", "node-2", GPU, "gpu-0", "gpu-1"),
]
FOUR = k.claim("four", k.request("gpus", GPU, 4))


def changed(*changes, workload=(), cluster=CLUSTER, **options):
    return k.report(cluster, *workload, changes=list(changes), **options)


def fates(report):
    return [(each["name"], each["evicted"], each["to"]) for each in report["displaced"]]


@pytest.mark.parametrize("op", ["drainNode", "removeNode"])
def test_evicted_pods_are_placed_again_and_those_that_cannot_be_come_first(op):
    report = changed({"op": op, "node": "node-1"})
    assert fates(report) == [("big", True, None), ("small", True, "node-2")]
    assert report["displacedCounts"] == {"checked": 2, "evicted": 2, "notPlaced": 1}
    assert report["displaced"][0]["cause"]["code"] == "DevicesInUse"
    assert "1 could not be placed again" in allocator.render(report)
    assert "PodsDisplaced" in k.codes(report["caveats"])


def test_the_workload_comes_after_the_evicted_pods():
    two = k.claim("two", k.request("gpus", GPU, 2))
    assert changed(workload=[two])["verdict"] == "schedulable"
    assert changed({"op": "drainNode", "node": "node-1"}, workload=[two])["verdict"] == "unschedulable"


def test_a_drain_leaves_daemonset_pods_alone():
    daemon = k.pod("agent", nodeName="node-2")
    daemon["metadata"]["ownerReferences"] = [{"kind": "DaemonSet", "name": "agent"}]
    assert [name for name, *_ in fates(changed({"op": "drainNode", "node": "node-2"}, cluster=[*CLUSTER, daemon]))] == [
        "other"
    ]


def test_added_nodes_are_empty_copies():
    template = k.template("four", k.request("gpus", GPU, 4))
    report = changed(
        {"op": "addNodes", "like": "node-1", "count": 2}, workload=[template, k.deployment("job", 3, template)]
    )
    assert [each["node"] for each in report["workloads"][0]["placements"]] == ["node-1-copy-1", "node-1-copy-2"]


def test_releasing_claims_frees_their_devices_and_leaves_the_cluster_as_it_was():
    cluster = k.load(CLUSTER)
    release = [{"op": "releaseClaims", "claims": ["ml/other-claim"]}]
    assert allocator.simulate(cluster, [FOUR], changes=release).to_dict()["workloads"][0]["feasibleNodes"] == ["node-2"]
    assert allocator.simulate(cluster, [FOUR]).verdict == "unschedulable"


@pytest.mark.parametrize(("effect", "evicted"), [("NoExecute", True), ("NoSchedule", False)])
def test_a_taint_evicts_or_only_bars_a_restart(effect, evicted):
    taint = {"op": "taintDevices", "pool": "node-1", "device": "gpu-0", "taint": {"key": "worn", "effect": effect}}
    assert fates(changed(taint)) == [("big", evicted, None)]


def test_a_narrower_class_reports_the_pods_that_could_not_restart():
    report = changed({"op": "setClass", "name": GPU, "selectors": [k.where("index", ">= 2")]})
    assert fates(report) == [("big", False, None)]
    assert report["displacedCounts"] == {"checked": 3, "evicted": 0, "notPlaced": 1}


def test_version_and_gate_changes_reach_validation():
    alternatives = k.claim("either", k.first_available("gpus", two=k.ask(GPU, 2)))
    assert changed({"op": "setVersion", "kubernetes": "1.34"}, workload=[alternatives])["kubernetes"] == "1.34"
    off = {"op": "setGate", "gate": "DRAPrioritizedList", "enabled": False}
    assert changed(off, workload=[alternatives])["verdict"] == "invalid"


@pytest.mark.parametrize(
    ("change", "path", "words"),
    [
        ({"op": "drainNod", "node": "node-1"}, "changes[0].op", "did you mean `drainNode`?"),
        ({"op": "drainNode", "node": "node1"}, "changes[0].node", "did you mean `node-1`?"),
        ({"op": "drainNode", "nodes": "node-1"}, "changes[0].nodes", "did you mean `node`?"),
        ({"op": "drainNode"}, "changes[0]", "missing required field `node`"),
        ({"op": "addNodes", "like": "node-1", "count": 0}, "changes[0].count", ">= 1"),
        ({"op": "releaseClaims", "claims": ["big-claim"]}, "changes[0].claims[0]", "did you mean `ml/big-claim`?"),
        ({"op": "setClass", "name": GPU, "selectors": ["device.driver ="]}, "changes[0].selectors[0]", "=="),
        ({"op": "setGate", "gate": "DRATaints", "enabled": True}, "changes[0].gate", "unknown feature gate"),
        ({"op": "untaintDevices", "key": "worn", "pool": "node-9"}, "changes[0]", "no device"),
        ("drain", "changes[0].op", "needs an `op`"),
    ],
)
def test_a_bad_change_is_invalid_and_named(change, path, words):
    report = changed(change, workload=[FOUR])
    (error,) = report["errors"]
    assert (report["verdict"], error["path"]) == ("invalid", path)
    assert words in error["message"]
