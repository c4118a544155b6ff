"""Pools, device taints and results under the rules of 1.34."""

import pytest

from tests.engine import builders as k
from tests.engine.builders import GPU, answer, devices_of, gpu_node
from tests.engine.nodes.support import ON_1_34, feasible, message, requirement

NODES = [k.node("a", {"rack": "r1"}), k.node("b", {"rack": "r2"})]
RACK = {"nodeSelectorTerms": [{"matchExpressions": [requirement("rack", "In", "r2")]}]}


def wanting(count=1, **fields):
    return k.claim("c", k.request("r", GPU, count, **fields))


def published(name, *devices, slices=1, pool="p", **spec):
    head = {"name": pool, "generation": 1, "resourceSliceCount": slices}
    return k.kube("ResourceSlice", name, spec={"driver": GPU, "pool": head, "devices": list(devices), **spec})


def allocation(objects, wanted):
    return answer(objects, wanted, **ON_1_34)["placements"][0]["claims"][0]["allocation"]


def test_an_incomplete_pool_is_used_but_not_for_all():
    objects = [*NODES, published("s", k.device("d"), slices=2, nodeName="a")]
    assert feasible(objects, wanting(), **ON_1_34) == ["a"]
    assert feasible(objects, wanting(), kubernetes="1.35") == []
    assert message(objects, wanting(None), **ON_1_34).endswith(f"pool {GPU}/p is currently being updated")


def test_a_pool_split_between_nodes_looks_incomplete():
    objects = [*NODES, *(published(host, k.device(f"on-{host}"), slices=2, nodeName=host) for host in "ab")]
    assert answer(objects, wanting(None), **ON_1_34)["verdict"] == "error"
    assert feasible(objects, wanting(None), kubernetes="1.35") == ["a", "b"]


def test_an_invalid_pool_aborts_the_attempt():
    objects = [*gpu_node("b"), NODES[0], *(published(name, k.device("d"), slices=2, nodeName="a") for name in "st")]
    assert message(objects, wanting(), **ON_1_34) == "pool p is invalid: duplicate device name d"
    assert feasible(objects, wanting(), kubernetes="1.35") == ["b"]


def test_each_slice_has_counters_of_its_own():
    sets = [{"name": "card", "counters": k.amounts({"memory": 1})}]
    halves = {name: [k.device(f"{name}{i}", k.consuming("card", {"memory": 1})) for i in (0, 1)] for name in "st"}
    slices = [published(name, *own, slices=2, nodeName="a", sharedCounters=sets) for name, own in halves.items()]
    assert devices_of(answer([*NODES, *slices], wanting(2), **ON_1_34)) == ["s0", "t0"]
    assert feasible([*NODES, *slices], wanting(3), **ON_1_34) == []


def test_devices_may_select_their_own_nodes():
    devices = k.device("racked", {"nodeSelector": RACK}), k.device("anywhere", {"allNodes": True})
    objects = [*NODES, published("s", *devices, perDeviceNodeSelection=True)]
    assert feasible(objects, wanting(2), **ON_1_34) == ["b"]
    assert allocation(objects, wanting(2))["nodeSelector"] == RACK
    assert "nodeSelector" not in allocation(objects, wanting(1))


def test_a_pool_with_binding_conditions_comes_last():
    slow = k.device("slow", {"bindingConditions": ["Attached"], "bindingFailureConditions": ["Broken"]})
    objects = [*NODES, published("s", slow, allNodes=True), published("t", k.device("quick"), pool="q", allNodes=True)]
    results = allocation(objects, wanting(2))["devices"]["results"]
    assert [(r["device"], r.get("bindingConditions")) for r in results] == [("quick", None), ("slow", ["Attached"])]


@pytest.mark.parametrize(
    ("selector", "left"),
    [
        ({}, 0),
        ({"pool": "a", "device": "gpu-0"}, 3),
        ({"deviceClassName": GPU}, 0),
        ({"deviceClassName": "gone"}, 4),
        ({"selectors": [{"cel": {"expression": k.where("index", "< 2")}}]}, 2),
        ({"selectors": [{"cel": {"expression": k.where("absent", "< 2")}}]}, 4),
    ],
)
def test_the_devices_that_a_rule_taints(selector, left):
    spec = {"deviceSelector": selector, "taint": {"key": "repair", "effect": "NoSchedule"}}
    objects = [*gpu_node("a"), k.kube("DeviceTaintRule", "rule", "resource.k8s.io/v1alpha3", spec=spec)]
    each = k.template("t", k.request("r"))
    assert answer(objects, each, k.deployment("d", 4, each), explain=False, **ON_1_34)["replicas"]["placed"] == left
    assert feasible(objects, wanting(4, tolerations=[{"key": "repair", "operator": "Exists"}]), **ON_1_34) == ["a"]


def test_config_comes_from_the_class_then_from_the_claim_for_the_chosen_alternative():
    opaque = {"opaque": {"driver": GPU, "parameters": {"mode": "shared"}}}
    tuned = k.device_class("tuned", "true", config=[opaque])
    wanted = k.claim("c", k.first_available("r", many=k.ask("tuned", 9), one=k.ask("tuned")))
    wanted["spec"]["devices"]["config"] = [opaque | {"requests": [name]} for name in ("r/many", "r")]
    config = allocation([tuned, *gpu_node("a")], wanted)["devices"]["config"]
    assert [(each["source"], each["requests"]) for each in config] == [("FromClass", ["r/one"]), ("FromClaim", ["r"])]
