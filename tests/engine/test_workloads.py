"""Placing workloads and their replicas."""

import copy
import random

import allocator
from tests.engine import builders as k
from tests.engine.builders import GPU, NIC
from tests.engine.generate import GATES, NAMESPACE, Generator

TWO_NODES = k.gpu_node("node-1") + k.gpu_node("node-2")
THREE = k.template("three", k.request("gpus", GPU, 3))


def nodes_of(workload):
    return [each["node"] for each in workload["placements"]]


def test_workloads_are_placed_in_order_each_on_top_of_those_before():
    report = k.report(TWO_NODES, THREE, k.pod("a", THREE), k.pod("b", THREE), k.pod("c", THREE))
    assert [nodes_of(each) for each in report["workloads"]] == [["node-1"], ["node-2"], []]
    assert report["verdict"] == "unschedulable"


def test_a_partial_fit_says_how_many_and_that_the_scheduler_may_differ():
    answer = k.answer(TWO_NODES, THREE, k.deployment("job", 8, THREE), explain=False)
    assert (answer["summary"], answer["replicas"]) == ("2 of 8 replicas fit.", {"wanted": 8, "placed": 2})
    assert (answer["cause"], answer["fixes"], k.codes(answer["caveats"])) == (None, [], ["PartialFit"])


def test_replicas_share_a_named_claim_and_follow_it():
    shared = k.claim("shared", k.request("gpus", GPU, 3))
    answer = k.answer(TWO_NODES, shared, k.deployment("job", 5, shared, requests={"cpu": "16"}))
    assert nodes_of(answer) == ["node-1"] * 4
    assert {tuple(k.devices_of(answer, replica)) for replica in range(4)} == {("gpu-0", "gpu-1", "gpu-2")}
    assert answer["schedulerMessage"] == (
        "0/2 nodes are available: 1 Insufficient cpu, 1 resourceclaim not available on the node."
    )


def test_the_best_alternative_outranks_the_name_of_the_node():
    either = k.template("either", k.first_available("gpus", four=k.ask(GPU, 4), one=k.ask()))
    answer = k.answer(k.gpu_node("node-1", 1) + k.gpu_node("node-2", 5), either, k.deployment("job", 3, either))
    assert [(node, len(k.devices_of(answer, i))) for i, node in enumerate(nodes_of(answer))] == [
        ("node-2", 4),
        ("node-1", 1),
        ("node-2", 1),
    ]


def test_a_device_that_all_nodes_see_is_taken_from_all_of_them():
    (fabric,) = k.pool("fabric", NIC, [k.device("link-0"), k.device("link-1")])
    fabric["spec"] |= {"nodeName": None, "allNodes": True}
    link = k.template("link", k.request("link", NIC))
    answer = k.answer([*TWO_NODES, fabric], link, k.deployment("job", 3, link, requests={"cpu": "40"}))
    assert (nodes_of(answer), k.devices_of(answer, 1)) == (["node-1", "node-2"], ["link-1"])


def test_replicas_land_where_the_same_pods_would_one_at_a_time():
    """A controller's replicas look again only at what changed; separate pods look at everything."""
    term = {"labelSelector": {"matchLabels": {"app": "job"}}, "topologyKey": "kubernetes.io/hostname"}
    rules = [
        {},
        {"topologySpreadConstraints": [term | {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}]},
        {"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}},
        {"affinity": {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}},
    ]
    several = 0
    for seed in range(150):
        generator, spec = Generator(f"replicas-{seed}"), random.Random(seed).choice(rules)
        cluster = k.load(
            [NAMESPACE, *(each for n in range(4) for each in generator.node(f"node-{n}", 0.1))], gates=GATES
        )
        template = k.kube("ResourceClaimTemplate", "t", spec={"spec": generator.claims()[0]["spec"]})
        pods = [k.pod(f"job-{n}", template, labels={"app": "job"}, **spec) for n in range(6)]
        together, apart = (
            allocator.simulate(cluster, [template, *workload], explain=False).to_dict()
            for workload in ([k.job("job", 6, template, labels={"app": "job"}, **spec)], pods)
        )
        placements = together["workloads"][0]["placements"]
        assert placements == [each for workload in apart["workloads"] for each in workload["placements"]], seed
        assert together["verdict"] == apart["verdict"], seed
        several += len(placements) > 1
    assert several > 30


def test_a_what_if_may_bring_its_own_class_and_node():
    own = [k.device_class("any", "true"), *k.gpu_node("new")]
    assert k.answer([k.node("old")], *own, k.claim("one", k.request("gpu", "any")))["feasibleNodes"] == ["new"]


def test_no_call_changes_the_cluster_or_its_input():
    objects = [*k.CLASSES, *TWO_NODES, *k.running("a", "node-1", GPU, "gpu-0", "gpu-1")]
    workload = [THREE, k.deployment("job", 3, THREE)]
    before = copy.deepcopy([objects, workload])
    cluster = allocator.load_cluster(objects)
    first = allocator.simulate(cluster, workload).to_dict()
    allocator.simulate(cluster, workload, changes=[{"op": "drainNode", "node": "node-1"}], headroom=True)
    assert allocator.simulate(cluster, workload).to_dict() == first
    assert [objects, workload] == before


def test_an_unknown_node_is_invalid():
    report = k.report(TWO_NODES, THREE, node="node-01")
    assert (report["verdict"], report["errors"][0]["path"]) == ("invalid", "node")


def test_what_is_not_modelled_is_named():
    volume = {"name": "data", "persistentVolumeClaim": {"claimName": "data"}}
    report = k.report(TWO_NODES, k.pod("job", volumes=[volume], schedulerName="volcano"))
    text = " ".join(each["message"] for each in report["caveats"])
    assert all(word in text for word in ("PersistentVolumeClaim", "volcano", "no Pods", "no ResourceClaims"))


def test_match_expression_finds_consecutive_ids_and_a_block_of_a_grid():
    grid = [k.device(f"tpu-{n}", id=n, row=n // 4, col=n % 4) for n in range(16)]
    objects = [k.node("node-1"), *k.pool("node-1", GPU, grid), *k.running("a", "node-1", GPU, "tpu-2", "tpu-4")]
    ids = f'devices.map(d, d.attributes["{GPU}"].id)'
    a, b = f'a.attributes["{GPU}"]', f'b.attributes["{GPU}"]'
    near = f"({a}.row - {b}.row) * ({a}.row - {b}.row) + ({a}.col - {b}.col) * ({a}.col - {b}.col) == 1"
    for expression, wanted in {
        f"{ids}.max() - {ids}.min() == 3": [5, 6, 7, 8],
        f"devices.all(a, devices.filter(b, {near}).size() >= 2)": [5, 6, 9, 10],
    }.items():
        rule = k.match(expression, kind="matchExpression")
        answer = k.answer(objects, k.claim("four", k.request("tpus", GPU, 4), constraints=[rule]))
        assert k.devices_of(answer) == [f"tpu-{n}" for n in wanted]
        assert k.codes(answer["caveats"]) == ["UnreleasedFeature"]


def test_a_workload_that_runs_already_is_placed_once_more_and_says_so():
    claim, pod = k.running("job-5d9c-x7k2p", "node-1", GPU, "gpu-0", "gpu-1")
    pod["metadata"]["ownerReferences"] = [{"kind": "ReplicaSet", "name": "job-5d9c"}]
    answer = k.answer([*k.gpu_node("node-1"), claim, pod], THREE, k.deployment("job", 1, THREE))
    assert (answer["verdict"], k.codes(answer["caveats"])) == ("unschedulable", ["AlreadyRunning"])


def test_an_answer_about_one_node_claims_nothing_about_the_others():
    answer = k.answer(k.gpu_node("node-1", 2) + k.gpu_node("node-2"), THREE, node="node-1")
    assert answer["summary"] == (
        "Request gpus needs 3 devices on one node, but node-1 has only 2 that match, even counting those in use."
    )
