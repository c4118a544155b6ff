"""Pods that have a node and do not start, and drivers that publish nothing."""

import pytest

import allocator
from tests.engine import builders as k
from tests.engine.builders import GPU

NODES = [*k.gpu_node("node-1"), *k.gpu_node("node-2")]
CLAIM = k.running("app", "node-1", GPU, "gpu-0")[0]
BOUND = k.changed(k.pod("app", CLAIM, nodeName="node-1"), {"creationTimestamp": k.AT}, phase="Pending")
PREPARE = "FailedPrepareDynamicResources"


def waiting(reason, message=""):
    return k.changed(
        BOUND, containerStatuses=[{"name": "main", "state": {"waiting": {"reason": reason, "message": message}}}]
    )


def attaching():
    claim = k.running("app", "node-1", GPU, "gpu-0", bindingConditions=["Attached"], bindingFailureConditions=["No"])[0]
    return [claim, k.pod("app", claim)]


def at(time):
    return k.record(collectedAt=f"2026-06-01T{time}Z")


REJECTED = k.changed(BOUND, phase="Failed", reason="UnexpectedAdmissionError", message="Pod was rejected: no NUMA node")
STUCK = [
    ("PrepareFailed", "MIG is off", [CLAIM, BOUND, k.event(PREPARE, "error preparing devices: MIG is off")]),
    ("PrepareFailed", "not registered with the kubelet", [CLAIM, BOUND, k.event(PREPARE, "driver is not registered")]),
    ("ClaimNotAllocated", "ml/app-claim", [CLAIM | {"status": {}}, BOUND, k.event(PREPARE, "is not registered")]),
    ("ClaimNotReserved", "not reserved", [k.changed(CLAIM, reservedFor=[]), BOUND]),
    ("ClaimUnavailableOnNode", "on node-2", [k.running("app", "node-2", GPU, "gpu-0")[0], BOUND]),
    ("BindingPending", "Attached", attaching()),
    ("KubeletRejected", "no NUMA node", [CLAIM, REJECTED]),
    ("ContainersWaiting", "manifest unknown", [CLAIM, waiting("ErrImagePull", "manifest unknown")]),
    ("ContainersWaiting", "Multi-Attach", [CLAIM, BOUND, k.event("FailedAttachVolume", "Multi-Attach error")]),
    ("ContainersWaiting", "2 hours", [CLAIM, waiting("ContainerCreating"), at("12:00:00")]),
]


@pytest.mark.parametrize(("code", "words", "objects"), STUCK)
def test_the_cause_and_the_node_s_own_words_outlast_redaction(code, words, objects):
    answer = k.diagnosed([*NODES, *objects])["app"]
    assert (answer["verdict"], answer["cause"]["code"], words in answer["summary"]) == ("notStarted", code, True)
    assert answer["nextSteps"]
    assert k.diagnosed([*NODES, *objects], pod="ml/app") == {"app": answer}
    assert words in allocator.render_workload(answer)


def test_a_pod_that_was_bound_a_moment_ago_is_not_stuck():
    assert k.diagnosed([*NODES, CLAIM, waiting("ContainerCreating"), at("10:00:40")]) == {}


def test_a_failure_that_a_running_pod_has_overcome_is_not_listed():
    assert k.diagnosed([*NODES, CLAIM, k.changed(BOUND, phase="Running"), k.event(PREPARE, "busy")]) == {}


def test_what_a_container_printed_is_not_kept():
    answer = k.diagnosed([*NODES, CLAIM, waiting("CrashLoopBackOff", "token=s3cr3t")])["app"]
    assert "s3cr3t" not in str(answer)


def test_of_the_pods_that_a_kubelet_rejects_in_turn_only_the_newest_is_listed():
    times = ({"name": f"app-{n}", "creationTimestamp": f"2026-06-01T10:0{n}:00Z"} for n in range(3))
    found = k.diagnosed([*NODES, CLAIM, *k.owned([k.changed(REJECTED, each) for each in times])])
    assert [(name, each["since"]) for name, each in found.items()] == [("app-2", k.AT)]


ONE = k.template("one", k.request("gpu"))
TAINT = {"key": "dedicated", "effect": "NoSchedule"}


def driver(**spec):
    own = k.deployment("gpu-dra-kubelet-plugin", 1, **spec) | {"kind": "DaemonSet"}
    del own["spec"]["replicas"]
    return own


def driver_pod():
    status = [{"name": "main", "state": {"waiting": {"reason": "CrashLoopBackOff"}}}]
    pod = k.changed(k.pod("plugin-x", nodeName="node-1"), phase="Running", containerStatuses=status)
    return k.owned([pod], "DaemonSet", "gpu-dra-kubelet-plugin")


@pytest.mark.parametrize(
    ("words", "objects"),
    [
        ("lacks the label gpu=true", [k.node("node-1"), driver(nodeSelector={"gpu": "true"})]),
        ("does not tolerate the taint dedicated", [k.node("node-1", taints=[TAINT]), driver()]),
        ("container main is in CrashLoopBackOff", [k.node("node-1"), driver(), *driver_pod()]),
    ],
)
def test_a_node_without_devices_names_the_driver_s_daemon_set_and_what_stops_it(words, objects):
    answer = k.answer(objects, ONE, k.pod("app", ONE, tolerations=[{"operator": "Exists"}]))
    assert answer["cause"]["code"] == "NoDevices"
    assert [step for step in answer["nextSteps"] if "DaemonSet ml/gpu-dra-kubelet-plugin" in step and words in step]


def test_a_resource_that_is_offered_the_other_way_is_named():
    by_dra = k.answer(NODES, k.pod("app", requests={"example.com/gpu": "1"}), kubernetes="1.34")
    by_plugin = k.answer([k.node("node-1", room={"example.com/gpu": "4"})], ONE, k.pod("app", ONE))
    assert "offers such devices through DRA" in by_dra["nextSteps"][0]
    assert "A device plugin offers example.com/gpu" in by_plugin["nextSteps"][0]


@pytest.mark.parametrize(("model", "steps"), [("H100", 1), ("L4", 0)])
def test_a_finding_is_a_next_step_only_if_its_node_could_serve_the_pod(model, steps):
    """The pod wants the one H100 that is in use, and a node of another sort has lost its slices."""
    others = [*k.gpu_node("other-1", 1, model, unschedulable=True), k.node("other-2")]
    wanted = k.template("h100", k.request("gpu", GPU, 1, k.where("model", '== "H100"')))
    objects = [*k.gpu_node("node-1", 1), *k.running("train", "node-1", GPU, "gpu-0"), *others]
    answer = k.answer(objects, wanted, k.pod("app", wanted))
    assert sum("other-2 has no ResourceSlice" in each for each in answer["nextSteps"]) == steps


def test_a_claim_that_no_container_uses_is_pointed_out():
    pod = k.pod("app", ONE)
    del pod["spec"]["containers"][0]["resources"]["claims"]
    assert "ClaimUnusedByContainers" in k.codes(k.answer(NODES, ONE, pod)["caveats"])


def test_another_maker_s_daemon_set_is_not_taken_for_the_driver_s():
    other = k.changed(driver(containers=[{"name": "main", "image": "amd/gpu-dra-driver"}]), {"namespace": "amd"})
    objects = [k.node("node-1"), *k.pool("node-1", "gpu.amd.com", [k.device("gpu-0")]), other]
    assert k.answer(objects, ONE, k.pod("app", ONE))["nextSteps"] == [
        "No DaemonSet in the snapshot looks like that of driver gpu.example.com. Check that it is installed."
    ]


def test_the_path_of_a_running_pod_ends_at_the_kubelet():
    cluster = k.load([*k.gpu_node("node-1"), *k.running("train", "node-1", k.GPU, "gpu-0")])
    report = allocator.diagnose(cluster, pod="ml/train").to_dict()
    passed = [each["stage"] for each in allocator.stages(report, report["workloads"][0]) if each["state"] != "skipped"]
    assert passed == ["read", "validate", "nodeFilters", "devices", "binding", "kubelet"]
