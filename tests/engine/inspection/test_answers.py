import json

import pytest

import allocator
from tests import needs
from tests.engine.builders import (
    GPU,
    NIC,
    ROOT,
    claim,
    deployment,
    device,
    gpu_node,
    load,
    match,
    node,
    pod,
    pool,
    request,
    running,
    template,
    where,
)  # fmt: skip


def marks(answer):
    devices = answer["topology"]["devices"]
    return {each["name"]: (each["answer"]["outcome"], each["answer"]["label"]) for each in devices if each["answer"]}


def test_each_rejected_device_has_its_reason_and_the_cause_speaks_of_this_node_only():
    objects = [*gpu_node("a"), *gpu_node("b", 8), *running("x", "a", GPU, "gpu-1"), *pool("a", NIC, [device("nic")])]
    wanted = claim("c", request("gpus", GPU, 3, where("index", "> 0")))
    answer = allocator.node_answer(load(objects), "a", workload=[wanted])
    assert (answer["verdict"], answer["workload"]["verdict"]) == ("unschedulable", "schedulable")
    assert (
        answer["summary"] == "Request gpus needs 3 devices on one node, but only 2 of the 3 that match on a are free."
    )
    assert marks(answer) == {
        "gpu-0": ("rejected", "fails `index > 0`"),
        "gpu-1": ("rejected", "in use"),
        "gpu-2": ("candidate", "gpus"),
        "gpu-3": ("candidate", "gpus"),
        "nic": ("ignored", f"not in class {GPU}"),
    }
    assert answer["funnels"][0]["steps"][-1]["count"] == 2


def test_a_later_workload_meets_the_devices_of_the_earlier_ones():
    workload = [claim("first", request("r", GPU, 3)), claim("second", request("r"))]
    answer = allocator.node_answer(load(gpu_node("a")), "a", workload=workload, index=1)
    assert answer["summary"] == "It fits on a with gpu-3."
    assert [each["state"] for each in answer["topology"]["devices"]] == ["held", "held", "held", "free"]
    assert marks(answer)["gpu-3"] == ("chosen", "r")


@pytest.mark.parametrize(
    ("replicas", "summary"),
    [
        (1, "It would fit on b with gpu-0; this answer puts it on a."),
        (3, "It fits on b with gpu-0."),
        (4, "2 replicas fit on b with gpu-0 and gpu-1."),
        (5, "It takes 2 replicas, but not web-4. Request r needs 1 device, but none of the 2 that match on b is free."),
    ],
)
def test_replicas(replicas, summary):
    one = template("t", request("r"))
    cluster = load([*gpu_node("a", 2), *gpu_node("b", 2)])
    assert allocator.node_answer(cluster, "b", workload=[one, deployment("web", replicas, one)])["summary"] == summary


def test_a_node_that_would_do_says_that_another_one_aborts_the_attempt():
    cluster = load([*gpu_node("a"), node("b"), *pool("b", GPU, [device("bare")])])
    workload = [claim("c", request("r", GPU, 1, where("index", "== 0")))]
    assert "an error on another node" in allocator.node_answer(cluster, "a", workload=workload)["summary"]
    assert marks(allocator.node_answer(cluster, "b", workload=workload)) == {
        "bare": ("rejected", "selector error: no such key: index")
    }
    assert allocator.node_causes(cluster, workload=workload)["nodes"] == {"a": "Fits", "b": "SelectorError"}


def test_a_constraint_lists_what_each_value_lacks():
    objects = [*gpu_node("a", 2), *pool("a", NIC, [device("nic", root="pci-9")])]
    wanted = claim("c", request("gpu"), request("nic", NIC), constraints=[match(ROOT)])
    (constraint,) = allocator.node_answer(load(objects), "a", workload=[wanted])["constraints"]
    short = {g["value"]: [side["request"] for side in g["sides"] if side["short"]] for g in constraint["groups"]}
    assert short == {"pci-0": ["nic"], "pci-9": ["gpu"]}


def test_a_running_pod_shows_its_devices_and_is_tried_anew_elsewhere():
    cluster = load([*gpu_node("a"), *gpu_node("b", unschedulable=True), *running("x", "a", GPU, "gpu-2")])
    home = allocator.node_answer(cluster, "a", pod="ml/x")
    assert (home["verdict"], marks(home)) == ("running", {"gpu-2": ("chosen", "r")})
    assert allocator.node_answer(cluster, "b", pod="ml/x")["cause"]["code"] == "NodeUnschedulable"
    assert allocator.list_devices(cluster)[2]["state"] == "held"


def test_a_pending_claim_and_a_pod_bound_by_name():
    cluster = load([*gpu_node("a"), *gpu_node("b"), claim("c", request("r", GPU, 5))])
    assert allocator.node_answer(cluster, "a", claim="ml/c")["cause"]["code"] == "TooFewDevices"
    bound = [pod("p", nodeName="b")]
    assert allocator.node_answer(cluster, "a", workload=bound)["cause"]["code"] == "NodeAffinity"
    assert allocator.node_causes(cluster, workload=bound)["nodes"] == {"a": "NodeAffinity", "b": "Fits"}


def test_no_time_gives_no_verdict():
    options = {"workload": [claim("c", request("r"))], "control": allocator.Control(seconds=-1)}
    cluster = load(gpu_node("a"))
    assert allocator.node_answer(cluster, "a", **options)["verdict"] == "unknown"
    assert allocator.node_causes(cluster, **options)["nodes"] == {"a": "SearchIncomplete"}


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"pod": "ml/none"},
        {"workload": [pod("p")], "index": 1},
        {"workload": b"kind: ["},
        {"pod": "a", "claim": "b"},
    ],
)
def test_bad_questions_are_refused(options):
    with pytest.raises(allocator.InputError):
        allocator.node_answer(load(gpu_node("a")), "a", **options)


def test_every_node_of_the_incident_agrees_with_the_diagnosis():
    cluster = allocator.load_cluster(needs.shared("clusters/incident/dump.json"))
    for workload in allocator.diagnose(cluster).to_dict()["workloads"]:
        name = f"{workload['namespace']}/{workload['name']}"
        codes = allocator.node_causes(cluster, pod=name)["nodes"]
        for host, code in codes.items():
            answer = allocator.node_answer(cluster, host, pod=name)
            assert answer["cause"]["code"] == code
            assert json.loads(json.dumps(answer)) == answer
        for group in workload["nodeGroups"] if workload["verdict"] == "unschedulable" else ():
            assert {codes[host] for host in group["nodes"]} == {group["reasons"][0]["code"]}
