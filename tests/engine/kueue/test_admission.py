"""Preemption, topology, partial admission and admission checks, from the objects to the report."""

import gzip
import json

import pytest

import allocator
from allocator.kueue.api import TopologyAssignment
from allocator.kueue.schema import typed
from tests.engine import builders as k
from tests.engine.kueue import support as q
from tests.needs import shared

ONE = q.gpus()
RACK, HOST = "example.com/rack", "kubernetes.io/hostname"
BASE = [q.flavor(), q.local(), q.configuration(q.COUNTED), ONE]
PREEMPTS = {"withinClusterQueue": "LowerPriority"}
HIGH = q.kueue("WorkloadPriorityClass", "high", value=100)


def holding(name, gpus, priority=0, conditions=("QuotaReserved", "Admitted"), **status):
    assignment = {"name": "set-0", "count": gpus, "flavors": {"gpu": "f1"}, "resourceUsage": {"gpu": str(gpus)}}
    status |= {
        "admission": {"clusterQueue": "a", "podSetAssignments": [assignment]},
        "conditions": [{"type": each, "status": "True"} for each in conditions],
    }
    return q.workload(name, (gpus, ONE), status=status, priority=priority)


def marked(job, side, key, value):
    metadata = job["metadata"]
    return job | {"metadata": metadata | {side: metadata.get(side, {}) | {f"kueue.x-k8s.io/{key}": value}}}


def urgent(pods):
    return marked(q.job(pods, ONE), "labels", "priority-class", "high")


def test_the_victims_are_named_and_their_pods_make_room():
    held = k.allocated("scratch", "node-1", k.GPU, "gpu-0", "gpu-1", "gpu-2", "gpu-3")
    pod = k.changed(k.pod("scratch", held, nodeName="node-1"), {"annotations": {"kueue.x-k8s.io/workload": "low"}})
    held["status"]["reservedFor"] = [{"resource": "pods", "name": "scratch", "uid": "1"}]
    queue = q.queue(nominal=6, uses=6, preemption=PREEMPTS)
    objects = [*k.gpu_node("node-1"), *BASE, HIGH, queue, holding("low", 4), holding("equal", 2, 100), held, pod]
    report = allocator.simulate(k.load(objects), [urgent(2)])
    (workload,) = report.to_dict()["workloads"]
    assert (workload["verdict"], workload["decidedBy"]) == ("preempting", "kueue")
    assert workload["kueue"]["preemption"]["details"] == [
        {"workload": "ml/low", "clusterQueue": "a", "priority": 0, "reason": "InClusterQueue"}
    ]
    assert "| ml/low | a | 0 | It is in the same queue |" in allocator.render(report, "markdown")


def test_nothing_is_preempted_if_that_would_not_be_enough():
    objects = [HIGH, q.queue(nominal=6, uses=6, preemption=PREEMPTS), holding("low", 1), holding("equal", 5, 100)]
    result = q.judge(objects, [ONE, urgent(2)])
    assert (q.outcome(result), result["preemption"]) == (("waiting", "WaitingForQuota"), None)


def racks(*sizes):
    """One node in each rack, with so many processors."""
    topology = q.kueue("Topology", "racks", spec={"levels": [{"nodeLabel": RACK}, {"nodeLabel": HOST}]})
    nodes = [
        each
        for index, cpu in enumerate(sizes)
        for each in k.gpu_node(
            f"node-{index}", labels={RACK: f"r{index}", HOST: f"node-{index}", "pool": "a"}, room={"cpu": str(cpu)}
        )
    ]
    queue = q.queue(groups=[q.group({"f1": {"gpu": 64, "cpu": 64}})])
    return [*nodes, *BASE[1:], q.flavor(topologyName="racks", nodeLabels={"pool": "a"}), topology, queue]


def in_one_rack(pods):
    job = q.job(pods, ONE, requests={"cpu": "1"})
    job["spec"]["template"]["metadata"] = {"annotations": {"kueue.x-k8s.io/podset-required-topology": RACK}}
    return job


def test_the_pods_go_to_the_smallest_domain_that_holds_them():
    cluster = k.load(racks(8, 3, 2))
    report = allocator.simulate(cluster, [in_one_rack(3)])
    (workload,) = report.to_dict()["workloads"]
    assert workload["kueue"]["podSets"][0]["topology"]["domains"] == [{"values": ["r1", "node-1"], "count": 3}]
    assert [each["node"] for each in workload["placements"]] == ["node-1"] * 3
    assert "| r1 | node-1 | 3 |" in allocator.render(report, "markdown")
    assert allocator.list_queues(cluster)[0]["topologies"] == [
        {"flavor": "f1", "name": "racks", "levels": [{"label": RACK, "domains": 3}, {"label": HOST, "domains": 3}]}
    ]


def test_no_domain_holds_all_the_pods():
    workload = k.answer(racks(3, 3), in_one_rack(4))
    assert workload["cause"]["code"] == "TopologyPlacementFailed"
    assert workload["waitingHelps"] is False


def test_a_domain_with_too_few_devices_is_assigned_all_the_same():
    workload = k.answer(racks(6, 16), in_one_rack(6))
    assert (workload["kueue"]["verdict"], workload["verdict"]) == ("admitted", "unschedulable")
    assert "without counting DRA devices" in json.dumps(workload)


def test_partial_admission_places_the_pods_that_are_admitted():
    job = marked(q.job(6, ONE), "annotations", "job-min-parallelism", "2")
    workload = k.answer([*k.gpu_node("node-1"), *BASE, q.queue(nominal=3)], job)
    assert (workload["verdict"], len(workload["placements"])) == ("schedulable", 3)
    assert "it starts with 3 of its 6 pods" in workload["summary"]


def check(state, message):
    return {"admissionChecks": [{"name": "capacity", "state": state, "message": message}]}


@pytest.mark.parametrize(
    ("stored", "code", "words"),
    [
        (
            holding("train", 1, conditions=["QuotaReserved"], **check("Pending", "Waiting for nodes")),
            "AdmissionCheckPending",
            'It holds quota, and waits for admission check capacity, whose state is Pending: "Waiting for nodes".',
        ),
        (
            q.workload("train", (1, ONE), status=check("Retry", "Out of stock")),
            "AdmissionCheckFailed",
            'It lost its quota to admission check capacity, whose state is Retry: "Out of stock".',
        ),
        (
            q.workload("train", (1, ONE), status=check("Rejected", "No such type"), active=False),
            "AdmissionCheckFailed",
            'admission check capacity, whose state is Rejected: "No such type".',
        ),
    ],
)
def test_a_workload_that_an_admission_check_stops_is_listed(stored, code, words):
    (workload,) = allocator.diagnose(k.load([*k.gpu_node("node-1"), *BASE, q.queue(), stored])).to_dict()["workloads"]
    assert (workload["name"], workload["cause"]["code"]) == ("train", code)
    assert words in workload["summary"]


def test_the_domains_and_the_reasons_for_preemption_are_those_of_the_real_kueue():
    """`conform-controllers` compares neither."""
    with gzip.open(shared("conformance/controllers/kueue-main.jsonl.gz"), "rt") as lines:
        cases = [json.loads(line) for line in lines if "topologyAssignment" in line or '"victims"' in line]
    compared = 0
    for case in cases:
        cluster = allocator.load_cluster(case["cluster"], case["kubernetes"], case["featureGates"])
        report = allocator.simulate(cluster, case["workload"], settings=case["settings"], explain=False)
        ours, real = report.to_dict()["kueue"], case["expected"] | case["expected"].get("afterPreemption", {})
        if victims := real.get("victims"):
            reasons = {each["workload"]: each["reason"] for each in ours["preemption"]["details"]}
            assert reasons == {f"{each['namespace']}/{each['name']}": each["reason"] for each in victims}, case["name"]
            compared += 1
        for assigned in (each.get("topologyAssignment") for each in real.get("podSetAssignments") or ()):
            if assigned:
                depth, domains = len(assigned["levels"]), ours["podSets"][0]["topology"]["domains"]
                counts = {tuple(each["values"][-depth:]): each["count"] for each in domains}
                assert counts == dict(typed(assigned, TopologyAssignment).counts()), case["name"]
                compared += 1
    assert compared > 30
