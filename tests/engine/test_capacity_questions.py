"""Inventory, and how many more of a workload fit."""

import allocator
from benchmarks.cases import mig_pool
from tests.engine import builders as k
from tests.engine.builders import GPU, NIC

COUNTS = ("total", "held", "tainted", "unusable", "free")
WORN = {"taints": [{"key": "worn", "effect": "NoSchedule"}]}


def row(inventory, section, name):
    (found,) = [each for each in inventory[section] if each["name"] == name]
    return found


def counts(*where):
    return [row(*where)[count] for count in COUNTS]


def test_each_device_is_in_one_state():
    objects = [
        k.node("node-1"),
        *k.pool(
            "node-1",
            GPU,
            [k.device("gpu-0", model="L4"), k.device("gpu-1", WORN, model="L4"), k.device("gpu-2", model="L4")],
        ),
        *k.pool("node-1", NIC, [k.device("nic-0")], resourceSliceCount=2),
        *k.gpu_node("node-2", 2, unschedulable=True),
        *k.running("train", "node-1", GPU, "gpu-0"),
    ]
    cluster = k.load(objects)
    inventory = allocator.inventory(cluster)
    assert counts(inventory, "byNode", "node-1") == [4, 1, 1, 1, 1]
    assert counts(inventory, "byClass", GPU) == [5, 1, 1, 2, 1]
    assert counts(inventory, "byProduct", "L4") == [3, 1, 1, 0, 1]
    assert row(inventory, "byClass", GPU)["holders"] == ["ml/train-claim"]
    assert row(inventory, "byNamespace", "ml")["held"] == 1
    reasons = {(each["pool"], each["name"]): each["reason"] for each in allocator.list_devices(cluster)}
    assert reasons["node-1", "nic-0"] == "its pool is incomplete"
    assert reasons["node-2", "gpu-0"] == "its node is cordoned"
    assert allocator.list_nodes(cluster)[0]["devices"] == dict(zip(COUNTS, [4, 1, 1, 1, 1], strict=True))
    (claim,) = allocator.list_claims(cluster)
    assert (claim["node"], claim["pods"], claim["devices"]) == ("node-1", ["ml/train"], [f"{GPU}/node-1/gpu-0"])


def test_overlapping_partitions_count_as_their_cards():
    cluster = k.load([k.node("node-1"), *mig_pool("node-1", 2), *k.running("a", "node-1", GPU, "gpu-0-1g5gb-5")])
    inventory = allocator.inventory(cluster)
    assert len(allocator.list_devices(cluster)) == 36
    assert counts(inventory, "byNode", "node-1") == [2, 1, 0, 0, 1]
    room = {each["kind"]: (each["held"], each["free"]) for each in row(inventory, "byNode", "node-1")["partitions"]}
    assert (room["1g.5gb"], room["3g.20gb"], room["7g.40gb"]) == ((1, 13), (0, 3), (0, 1))
    assert "13 of 1g.5gb or " in allocator.render_inventory(inventory)


def test_devices_that_share_a_counter_but_all_fit_count_singly():
    devices = [k.device(f"gpu-{i}", k.consuming("power", {"watts": 300})) for i in range(3)]
    cluster = k.load([k.node("node-1"), *k.pool("node-1", GPU, devices, {"power": {"watts": 900}})])
    assert counts(allocator.inventory(cluster), "byNode", "node-1") == [3, 0, 0, 0, 3]


def test_overlapping_classes_are_not_added_up():
    inventory = allocator.inventory(k.load([*k.gpu_node("node-1"), k.device_class("any", "true")]))
    assert [row(inventory, "byClass", name)["total"] for name in ("any", GPU, NIC)] == [4, 4, 0]
    assert row(inventory, "byNode", "node-1")["total"] == 4
    assert inventory["notes"] == ["Some devices are in several classes, so the classes do not add up."]


def test_more_pods_each_get_a_claim_of_their_own():
    claim = k.claim("three", k.request("gpus", GPU, 3))
    room = k.answer(k.gpu_node("node-1", 8) + k.gpu_node("node-2"), claim, k.pod("job", claim), headroom=True)[
        "headroom"
    ]
    assert (room["more"], room["exact"], room["cause"]["code"]) == (2, True, "DevicesInUse")
    assert room["summary"] == (
        "2 more pods fit. For the next, request gpus needs 3 devices on one node; "
        "3 that match are free, but at most 2 on any node (node-1)."
    )


def test_what_stops_the_next_replica_need_not_be_devices():
    template = k.template("one", k.request("gpu"))
    job = k.deployment("job", 2, template, requests={"cpu": "20"})
    room = k.answer(k.gpu_node("node-1", 8), template, job, headroom=True)["headroom"]
    assert (room["more"], room["unit"], room["cause"]["code"]) == (1, "replica", "InsufficientResources")
