"""What-ifs on the cluster itself."""

import pytest

import allocator
from tests.engine import builders as k
from tests.engine.builders import GPU

CLUSTER = [
    *k.gpu_node("node-1"),
    *k.gpu_node("node-2"),
    *k.owned(k.running("big", "node-1", GPU, "gpu-0", "gpu-1", "gpu-2")),
    *k.owned(k.running("small", "node-1", GPU, "gpu-3")),
    *k.owned(k.running("other", "node-2", GPU, "gpu-0", "gpu-1")),
]
FOUR = k.claim("four", k.request("gpus", GPU, 4))


def changed(*changes, workload=(), cluster=CLUSTER, **options):
    return k.report(cluster, *workload, changes=list(changes), **options)


def fates(report):
    return [(each["name"], each["evicted"], each["to"]) for each in report["displaced"]]


def outcomes(report):
    return {each["name"]: each["outcome"] for each in report["displaced"]}


def counts(report):
    return tuple(report["displacedCounts"][key] for key in ("checked", "evicted", "notPlaced"))


@pytest.mark.parametrize("op", ["drainNode", "removeNode"])
def test_evicted_pods_are_placed_again_and_those_that_cannot_be_come_first(op):
    report = changed({"op": op, "node": "node-1"})
    assert fates(report) == [("big", True, None), ("small", True, "node-2")]
    assert (report["verdict"], counts(report)) == ("unschedulable", (2, 2, 1))
    assert outcomes(report) == {"big": "stranded", "small": "moved"}
    assert "cordon" not in report["displaced"][0]["summary"]
    assert report["displaced"][0]["cause"]["code"] == "DevicesInUse"
    assert "2 running pods: 1 is stranded and 1 is placed again." in allocator.render(report)
    assert "PodsDisplaced" in k.codes(report["caveats"])


def test_the_workload_comes_after_the_evicted_pods():
    two = k.claim("two", k.request("gpus", GPU, 2))
    assert changed(workload=[two])["verdict"] == "schedulable"
    assert changed({"op": "drainNode", "node": "node-1"}, workload=[two])["workloads"][0]["verdict"] == "unschedulable"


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
    assert (report["verdict"], counts(report)) == ("unschedulable", (3, 0, 1))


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
        ({"op": "drainNode"}, "changes[0]", "exactly one of `node` and `selector`"),
        ({"op": "drainNode", "selector": "zone=a"}, "changes[0].selector", "no node matches `zone=a`"),
        ({"op": "drainNode", "selector": "zone in (a"}, "changes[0].selector", "zone in (a"),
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


DRAIN = {"op": "drainNode", "node": "node-1"}
NODES = [*k.gpu_node("node-1", labels={"zone": "a"}), *k.gpu_node("node-2", labels={"zone": "b"})]
ONE = k.running("one", "node-1", GPU, "gpu-0")


def budget(name="serve", status=None, **spec):
    spec = {"selector": {"matchLabels": {"app": "serve"}}, **spec}
    return k.kube("PodDisruptionBudget", name, "policy/v1", spec=spec, status=status or {})


def job(failed=0, **spec):
    return [
        *k.owned(ONE, "Job", "train", "batch/v1"),
        k.kube("Job", "train", "batch/v1", spec=spec, status={"failed": failed}),
    ]


def on_disruption(action):
    return {"rules": [{"action": action, "onPodConditions": [{"type": "DisruptionTarget"}]}]}


DRAINED = {
    "a bare pod": (ONE, "lost", "no controller"),
    "a replica": (k.owned(ONE), "moved", "node-2"),
    "a Job with retries": (job(), "moved", "node-2"),
    "a Job with none": (job(backoffLimit=0), "lost", "backoffLimit of 0"),
    "a Job that has used them up": (job(2, backoffLimit=2), "lost", "3 failures"),
    "a Job that ignores disruptions": (
        job(backoffLimit=0, podFailurePolicy=on_disruption("Ignore")),
        "moved",
        "node-2",
    ),
    "a Job that fails on them": (job(podFailurePolicy=on_disruption("FailJob")), "lost", "podFailurePolicy"),
    "an index with no retries": (job(backoffLimitPerIndex=0), "lost", "backoffLimitPerIndex"),
    "a Job that is not in the dump": (job()[:-1], "unknown", "Job ml/train is not in the snapshot"),
    "another controller": (k.owned(ONE, "RayCluster", "ray", "ray.io/v1"), "unknown", "RayCluster ml/ray"),
    "a budget of none": ([*k.owned(ONE), budget(maxUnavailable=0)], "blocked", "ml/serve"),
    "a budget for all": ([*k.owned(ONE), budget(minAvailable="100%")], "blocked", "ml/serve"),
    "a budget of one": ([*k.owned(ONE), budget(maxUnavailable=1)], "moved", "node-2"),
    "a budget that is used up": (
        [*k.owned(ONE), budget(maxUnavailable=1, status={"disruptionsAllowed": 0})],
        "blocked",
        "ml/serve",
    ),
    "two budgets": (
        [*k.owned(ONE), budget(maxUnavailable=1), budget("also", maxUnavailable=1)],
        "blocked",
        "more than one",
    ),
    "budgets that were not collected": (
        [*k.owned(ONE), k.record(forbidden="PodDisruptionBudget")],
        "unknown",
        "forbidden",
    ),
}


@pytest.mark.parametrize("name", DRAINED)
def test_the_outcome_of_a_drain(name):
    objects, outcome, words = DRAINED[name]
    report = changed(DRAIN, cluster=[*NODES, *objects])
    (pod,) = report["displaced"]
    assert (pod["outcome"], words in pod["summary"]) == (outcome, True), pod["summary"]
    assert report["verdict"] == {"moved": "schedulable", "unknown": "unknown"}.get(outcome, "unschedulable")
    assert outcome in allocator.render(report)


def test_a_pod_that_does_not_start_again_uses_up_its_budget():
    pods = k.owned([*k.running("a", "node-1", GPU, "gpu-0", "gpu-1"), *k.running("b", "node-1", GPU, "gpu-2", "gpu-3")])
    guarded = [*NODES, *pods, budget(maxUnavailable=1)]
    assert outcomes(changed(DRAIN, cluster=guarded)) == {"a": "moved", "b": "moved"}
    full = [*guarded, *k.running("full", "node-2", GPU, "gpu-0", "gpu-1", "gpu-2")]
    assert outcomes(changed(DRAIN, cluster=full)) == {"a": "stranded", "b": "blocked"}


def test_removing_a_node_asks_no_budget():
    report = changed({"op": "removeNode", "node": "node-1"}, cluster=[*NODES, *k.owned(ONE), budget(maxUnavailable=0)])
    assert (outcomes(report), "BudgetBypassed" in k.codes(report["caveats"])) == ({"one": "moved"}, True)


@pytest.mark.parametrize("selector", ["zone", "zone in (a, b)", "zone!=c"])
def test_a_drain_of_every_node_strands_every_pod(selector):
    report = changed({"op": "drainNode", "selector": selector}, cluster=[*NODES, *k.owned(ONE)])
    assert (report["verdict"], outcomes(report)) == ("unschedulable", {"one": "stranded"})
    assert report["displaced"][0]["summary"] == "No node remains that it could go to."


@pytest.mark.parametrize("selector", ["zone=a", {"zone": "a"}])
def test_a_selector_stands_for_the_nodes_that_it_matches(selector):
    cluster = [*NODES, *k.owned(ONE)]
    assert changed({"op": "drainNode", "selector": selector}, cluster=cluster) == changed(DRAIN, cluster=cluster)


def test_a_release_lists_the_pods_that_it_stops_and_frees_their_other_claims():
    first, second = k.allocated("x", "node-1", GPU, "gpu-0"), k.allocated("y", "node-1", GPU, "gpu-1")
    for each in (first, second):
        each["status"]["reservedFor"] = [{"resource": "pods", "name": "old", "uid": "old"}]
    cluster = [*k.gpu_node("node-1"), first, second, k.pod("old", first, second, nodeName="node-1")]
    report = changed({"op": "releaseClaims", "claims": ["ml/x"]}, workload=[FOUR], cluster=cluster)
    assert (report["verdict"], outcomes(report)) == ("schedulable", {"old": "stopped"})
    assert "1 running pod: 1 is stopped." in allocator.render(report)


def test_trying_a_release_of_a_diagnosis_lists_the_pods_that_it_stops():
    cluster = k.load([*k.gpu_node("node-1"), *ONE, FOUR])
    (stuck,) = allocator.diagnose(cluster).to_dict()["workloads"]
    release = next(fix for fix in stuck["fixes"] if fix["kind"] == "release")
    report = allocator.try_fix(cluster, stuck, release).to_dict()
    assert (report["verdict"], outcomes(report)) == ("schedulable", {"one": "stopped"})


def test_new_slices_or_classes_in_a_what_if_check_the_running_pods_again():
    held, pod = k.owned(ONE)
    held["spec"]["devices"]["requests"] = [k.request("gpus", GPU, 1, k.where("model", '== "H100"'))]
    held["status"]["allocation"]["devices"]["results"][0]["request"] = "gpus"
    cluster = [*k.gpu_node("node-1"), held, pod]
    renamed = k.gpu_node("node-1", model="NVIDIA H100")[1:]
    for applied in (renamed, [k.device_class(GPU, "false")]):
        report = k.report(cluster, *applied)
        assert (report["verdict"], outcomes(report)) == ("unschedulable", {"one": "stranded"})
    same = k.report(cluster, *k.gpu_node("node-1")[1:])
    assert (same["verdict"], same["displaced"]) == ("schedulable", [])


def test_a_drain_is_unknown_if_the_pods_were_not_collected():
    report = changed(DRAIN, cluster=[*NODES, k.record(forbidden="Pod")])
    assert (report["verdict"], report["cause"]["code"]) == ("unknown", "SnapshotIncomplete")
    assert allocator.render(report).startswith("The snapshot is incomplete")


def test_added_nodes_go_to_the_stuck_pods_in_the_order_of_the_queue():
    whole, nine, one = (k.template(f"t{count}", k.request("gpus", GPU, count)) for count in (4, 9, 1))
    waiting = [k.pod("low", whole), k.pod("never", nine), k.pod("high", whole, priority=5, preemptionPolicy="Never")]
    cluster = [*CLUSTER, whole, nine, one, *waiting, k.pod("fits-already", one)]
    report = changed({"op": "addNodes", "like": "node-1", "count": 1}, cluster=cluster, workload=[FOUR])
    ((name, nodes, uncertainty),) = [
        (it["name"], it["nodes"], it["uncertainty"]) for it in report["backlog"]["unstuck"]
    ]
    assert (name, nodes, uncertainty) == ("high", [report["workloads"][0]["placements"][0]["node"]], None)
    assert [report["backlog"][key] for key in ("unstuckCount", "stillStuck", "notTried")] == [1, 2, 0]
    assert "1 stuck workload would fit, and 2 would not." in allocator.render(report)
    assert "backlog" not in changed({"op": "drainNode", "node": "node-1"}, cluster=cluster)


def test_a_stuck_pod_whose_reason_is_not_reproduced_may_still_not_start_on_a_new_node():
    whole = k.template("whole", k.request("gpus", GPU, 4))
    said = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
    said["message"] = "0/2 nodes are available: 2 node(s) were refused by a plugin of our own."
    cluster = [*CLUSTER, whole, k.changed(k.pod("odd", whole), conditions=[said])]
    report = changed({"op": "addNodes", "like": "node-1", "count": 1}, cluster=cluster)
    assert "a plugin of our own" in report["backlog"]["unstuck"][0]["uncertainty"]
    assert "It may still not start." in allocator.render(report, "markdown")


@pytest.mark.parametrize(
    ("key", "verdict"), [("example.com/xid", "schedulable"), ("example.com/lent", "unschedulable")]
)
def test_a_copy_of_a_node_keeps_the_taints_of_its_devices_unless_they_report_a_fault(key, verdict):
    gpu = k.device("gpu-0") | {"taints": [{"key": key, "effect": "NoSchedule"}]}
    cluster, one = [k.node("node-1"), *k.pool("node-1", GPU, [gpu])], k.claim("one", k.request("gpu", GPU))
    assert (
        changed({"op": "addNodes", "like": "node-1", "count": 1}, cluster=cluster, workload=[one])["verdict"] == verdict
    )
