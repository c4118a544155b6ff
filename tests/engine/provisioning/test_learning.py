"""Catalogues learned from nodes."""

import json
import re

import pytest

import allocator
from allocator.inspection.catalogue import learn_catalogue, read_catalogue
from benchmarks.provisioning import ZONE, node_pool, requirement, run
from tests.engine import builders as k
from tests.engine.provisioning import world as w
from tests.needs import shared

TYPE, KIND = "node.kubernetes.io/instance-type", "karpenter.sh/capacity-type"


def typed(name, count=2, zone="a", **labels):
    return k.gpu_node(name, count, labels={TYPE: "g.big", ZONE: zone, **labels}, unschedulable=True)


def markets(entry):
    return [(*(each["values"][0] for each in one["Requirements"]), one["Price"]) for one in entry["offerings"]]


def test_what_belongs_to_the_type_is_kept():
    pool = node_pool("p", requirement("team", "Exists"), requirement("karpenter.k8s.aws/instance-family", "Exists"))
    own = {"model": "h100", "karpenter.k8s.aws/instance-family": "g"}
    others = {"team": "ml", "karpenter.sh/nodepool": "p", "nvidia.com/gpu.clique": "7", "topology.k8s.aws/zone-id": "z"}
    first = typed("n1", shelf="1", **own, **others)
    first[0]["status"] = {
        "capacity": {"cpu": "8", "memory": "32Gi", "pods": "58", "hugepages-2Mi": "1Gi", "hugepages-1Gi": "0"},
        "allocatable": {"cpu": "7910m", "memory": "30Gi", "pods": "58", "hugepages-2Mi": "1Gi"},
    }
    second = typed("n2", zone="b", shelf="2", **own, **others, **{KIND: "spot"})
    (entry,) = learn_catalogue(k.load([pool, *first, *second, k.node("untyped")]))
    assert entry["labels"] == own
    assert entry["resources"] == {"cpu": "8", "hugepages-2Mi": "1Gi", "memory": "32Gi", "pods": "58"}
    assert entry["overhead"] == {"cpu": "90m", "memory": "1Gi"}
    assert markets(entry) == [("on-demand", "a", None), ("spot", "b", None)]
    assert read_catalogue([entry]) == {"types": [entry], "warnings": []}


def test_identities_and_taints_are_left_behind():
    taint = {"taints": [{"key": "broken", "effect": "NoSchedule"}]}
    parts = [k.device(f"mig-{i}", taint, uuid=f"MIG-secret{i}", parentUUID=f"GPU-secret{i % 2}") for i in range(4)]
    learned = learn_catalogue(k.load([k.node("n", {TYPE: "t"}), *k.pool("n", k.GPU, parts)]))
    assert "secret" not in json.dumps(learned)
    result = w.ask([w.POOL], *w.claiming(2, constraints=[k.match(f"{k.GPU}/parentUUID")]), catalogue=learned)
    assert w.devices(w.only(result)) == [["mig-0", "mig-2"]]


def test_a_typical_node_with_complete_pools_stands_for_the_type():
    starting = [k.node("n0", {TYPE: "g.big"}), *k.pool("n0", k.GPU, [k.device("half")], resourceSliceCount=2)]
    assert "dynamicResources" not in learn_catalogue(k.load(starting))[0]
    (entry,) = learn_catalogue(k.load([*starting, *typed("n1", 7), *typed("n2", 8)]))
    assert len(entry["dynamicResources"]["resourceSliceTemplates"][0]["devices"]) == 8


def test_what_was_known_outlives_the_nodes():
    known = learn_catalogue(k.load(typed("n1")))
    assert learn_catalogue(k.load([w.POOL]), known) == known
    (entry,) = learn_catalogue(k.load([k.node("booting", {TYPE: "g.big", ZONE: "b"})]), known)
    assert markets(entry) == [("on-demand", "a", None), ("on-demand", "b", None)]
    result = w.ask([w.POOL], *w.claiming(2), catalogue=[entry])
    assert (w.launch_of(w.only(result)), result["hourlyPrice"]) == (("g.big", "on-demand", "a", None), None)
    assert "CatalogueLearned" in k.codes(result["notes"])


TAINTED = node_pool("default")
TAINTED["spec"]["template"]["spec"]["taints"] = [{"key": "k", "effect": "NoSchedule"}]


@pytest.mark.parametrize(
    ("pool", "workload", "settings", "noted"),
    [
        (w.POOL, w.claiming(), {"dra": "refuse"}, False),
        (w.POOL, [w.pod(nodeSelector={"kubernetes.io/hostname": "n9"})], {}, False),
        (TAINTED, [w.pod()], {}, False),
        (node_pool("default", requirement(ZONE, "In", "a")), [w.pod(**w.in_zone("b"))], {}, False),
        (w.POOL, [w.pod(**w.in_zone("b"))], {}, True),
        (w.POOL, [w.pod(nodeSelector={"model": "h100"})], {}, True),
        (w.POOL, [w.pod(cpu=9999)], {}, True),
    ],
)
def test_a_refusal_is_doubted_only_if_it_rests_on_learned_types(pool, workload, settings, noted):
    result = w.ask([pool, *typed("n1")], *workload, catalogue=None, **settings)
    doubted = "Karpenter may have others" in result["summary"]
    assert (result["outcome"], "CatalogueLearned" in k.codes(result["notes"]), doubted) == ("failed", noted, noted)


def test_learned_types_beside_uploaded_ones_are_noted_where_they_count():
    both = [*w.CATALOGUE, *learn_catalogue(k.load(typed("n1")))]
    uploaded = node_pool("default", requirement(TYPE, "In", *w.ALL))
    for pool, workload, noted in (
        (w.POOL, w.claiming(2), True),
        (w.POOL, w.claiming(4), False),
        (w.POOL, w.claiming(8), True),
        (uploaded, w.claiming(8), False),
    ):
        result = w.ask([pool, *typed("n1")], *workload, catalogue=both)
        assert ("CatalogueLearned" in k.codes(result["notes"])) == noted, result["summary"]


def test_with_no_catalogue_the_snapshots_own_nodes_serve():
    result = w.ask([w.POOL, *typed("n1")], *w.claiming(2, pods=2), catalogue=None)
    assert (result["outcome"], result["nodeClaimCount"]) == ("provisioned", 2)
    assert result["notes"][0]["message"].startswith("No catalogue is set, so 1 instance type was learned")


def same_answers(node, slices, classes, claims, kubernetes):
    """Each claim gets the same devices, or none, on the idle node and on a new one of its type. Gives how many fit."""
    real = allocator.load_cluster([k.node(node, {TYPE: "t"}), *slices, *classes], kubernetes)
    settings = {"catalogue": learn_catalogue(real), "dra": "simulate"}
    assert read_catalogue(json.dumps(settings["catalogue"]).encode())["warnings"] == []
    empty, fitting = allocator.load_cluster([w.POOL, *classes], kubernetes), 0
    for spec in claims:
        template = k.template("t") | {"spec": {"spec": spec}}
        workload = [template, k.pod("app", template)]
        (there,) = allocator.simulate(real, workload, explain=False).to_dict()["workloads"]
        pinned = ".uuid ==" in json.dumps(spec)  # No new node has the very device that such a claim names.
        is_refused = pinned or any(each in json.dumps(spec) for each in ("firstAvailable", "distinctAttribute"))
        expected = [[k.devices_of(there)]] if there["placements"] and not is_refused else []
        assert [w.devices(each) for each in run(empty, workload, settings)["nodeClaims"]] == expected
        fitting += bool(expected)
    return fitting


def test_the_incident_clusters_nodes():
    items = allocator.read_snapshot(shared("clusters/incident/dump.json")).objects
    of_kind = {kind: [each for each in items if each["kind"] == kind] for kind in {each["kind"] for each in items}}
    classes, names = of_kind["DeviceClass"], {each["metadata"]["name"] for each in of_kind["DeviceClass"]}
    specs = {re.sub("GPU-[-0-9a-f]+", "", json.dumps(c["spec"])): c["spec"] for c in of_kind["ResourceClaim"]}.values()
    claims = [spec for spec in specs if any(f'"{name}"' in json.dumps(spec) for name in names)]
    fitting = 0
    one_of_each = {each["metadata"]["name"].rpartition("-")[0]: each["metadata"]["name"] for each in of_kind["Node"]}
    for node in one_of_each.values():
        slices = [each for each in of_kind["ResourceSlice"] if each["spec"].get("nodeName") == node]
        for device in (device for each in slices for device in each["spec"].get("devices") or ()):
            device.pop("taints", None)
        fitting += same_answers(node, slices, classes, claims, "1.35")
    assert fitting > 10


@pytest.mark.parametrize(
    "folder", ["aws_eks_examples/gpu-efa", "azure_aks_examples/gb300", "oci_oke_examples/BM.GPU.GB200-v3.4"]
)
def test_real_dumps(folder):
    files = sorted(shared(f"public/kubernetes-sigs-dranet/examples/{folder}").glob("resourceslice-*.yaml"))
    slices = allocator.read_snapshot(files).objects
    node, gpu, net = slices[0]["spec"]["nodeName"], "gpu.nvidia.com", "dra.net"
    rdma = k.request("nic", net, 1, f'device.attributes["{net}"].?rdma.orValue(false)')
    claims = [
        *(k.claim("c", k.request("gpu", gpu, count)) for count in (1, 4, 8, 9, None)),
        *(k.claim("c", k.request("gpu", gpu, n), rdma, constraints=[k.match(k.ROOT)]) for n in (1, 2, 3)),
        k.claim("c", k.request("gpu", gpu, 2), constraints=[k.match(f"{gpu}/uuid", kind="distinctAttribute")]),
        k.claim("c", k.request("nic", net, 2), constraints=[k.match(f"{net}/numaNode")]),
    ]
    own = [each for each in slices if each["spec"]["nodeName"] == node]
    classes = [k.device_class(gpu), k.device_class(net)]
    assert same_answers(node, own, classes, [each["spec"] for each in claims], "1.36") >= 4
