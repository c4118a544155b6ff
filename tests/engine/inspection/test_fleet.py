import json

import pytest

import allocator
from tests.engine.builders import GPU, NIC, claim, device, gpu_node, load, node, pod, pool, record, request, running
from tests.engine.inspection import machines


@pytest.fixture(scope="module")
def fleet():
    nodes = [*gpu_node("a", labels={"rack": "1"}), *gpu_node("b", 2, labels={"rack": "1"}), node("c")]
    return load([*nodes, *running("x", "a", GPU, "gpu-0")])


def test_the_map_groups_nodes_by_label_with_their_use_and_cause(fleet):
    causes = allocator.node_causes(fleet, workload=[claim("c", request("r", GPU, 3))])
    found = allocator.fleet_map(fleet, "rack", causes)
    assert [(g["value"], [(n["name"], n["used"], n["cause"]) for n in g["nodes"]]) for g in found["groups"]] == [
        ("1", [("a", 0.25, "Fits"), ("b", 0, "TooFewDevices")]),
        (None, [("c", None, "NoDevices")]),
    ]
    assert found["labels"] == [{"name": "rack", "values": 1, "nodes": 2}]
    assert allocator.fleet_map(fleet)["groups"][0]["nodes"][0]["cause"] is None
    with pytest.raises(allocator.InputError, match="did you mean `rack`"):
        allocator.fleet_map(fleet, "rak")


def test_classes_count_their_devices(fleet):
    rows = allocator.list_classes(fleet)
    assert [(each["name"], each["devices"], each["allocated"]) for each in rows] == [(GPU, 6, 1), (NIC, 0, 0)]


def test_pools_tell_their_state_and_their_nodes():
    stale, current = pool("a", GPU, [device("g")]), pool("a", GPU, [device("g")], generation=2, resourceSliceCount=2)
    rows = allocator.list_pools(load([node("a"), node("b"), *stale, *current, *machines.network_pool()]))
    assert [(each["node"], each["nodes"], each["state"], each["staleSlices"], each["devices"]) for each in rows] == [
        (None, ["a", "b"], "ready", 0, 3),
        ("a", ["a"], "incomplete", 1, 1),
    ]


def test_a_diff_of_devices_nodes_and_allocations():
    held = [*running("moves", "a", GPU, "gpu-0"), *running("ends", "a", GPU, "gpu-1")]
    old = load([*gpu_node("a", 2), *gpu_node("b", 1), *held])
    tainted = {"taints": [{"key": "xid", "effect": "NoSchedule"}]}
    gpus = [
        device("gpu-0", tainted, model="H200", index=0, root="pci-0"),
        device("gpu-1", model="H100", index=1, root="pci-0"),
    ]
    held = [*running("moves", "a", GPU, "gpu-1"), *running("starts", "c", GPU, "gpu-0")]
    found = allocator.diff(old, load([node("a"), *pool("a", GPU, gpus), *gpu_node("c", 1), *held]))
    assert json.loads(json.dumps(found)) == found
    assert found["nodes"] == {"added": [{"name": "c"}], "removed": [{"name": "b"}], "changed": []}
    assert {key: [row["node"] for row in rows] for key, rows in found["devices"].items()} == {
        "appeared": ["c"], "vanished": ["b"], "changed": ["a"],
    }  # fmt: skip
    assert found["devices"]["changed"][0]["fields"] == [
        {"field": "attributes.model", "old": "H100", "new": "H200"},
        {"field": "taints", "old": [], "new": ["xid:NoSchedule"]},
    ]
    assert {key: [row["pods"] for row in rows] for key, rows in found["allocations"].items()} == {
        "made": [["ml/starts"]], "released": [["ml/ends"]], "moved": [["ml/moves"]],
    }  # fmt: skip
    assert all(row["node"] for rows in found["allocations"].values() for row in rows)
    assert allocator.diff(old, old)["total"] == 0


def test_a_diff_tells_what_became_of_stuck_workloads():
    def reported(name, code):
        verdict = "unschedulable" if code else "schedulable"
        return {"kind": "Pod", "namespace": "ml", "name": name, "verdict": verdict, "cause": code and {"code": code}}

    new = load([*gpu_node("a"), *running("runs", "a", GPU, "gpu-0"), *map(pod, ("fits", "other", "same", "untold"))])
    before = [reported(name, "DevicesInUse") for name in ("runs", "gone", "fits", "other", "same", "untold")]
    after = [
        reported("fits", None),
        reported("other", "DeviceTainted"),
        reported("same", "DevicesInUse"),
        reported("new", "NoDevices"),
    ]
    found = allocator.diff(new, new, before, after)["workloads"]
    assert {row["name"]: row["outcome"] for row in found["unstuck"]} == {
        "fits": "fits",
        "gone": "gone",
        "runs": "running",
    }
    assert [[row["name"] for row in found[key]] for key in ("stuck", "changed")] == [["new"], ["other"]]
    with pytest.raises(allocator.InputError):
        allocator.diff(new, new, ["x"])


def edited(objects, kind, edit):
    objects = json.loads(json.dumps(objects))
    edit(next(each for each in objects if each["kind"] == kind))
    return objects


BEFORE = [*gpu_node("a"), *running("train", "a", GPU, "gpu-0"), claim("spare", request("gpu", GPU))]
PLAIN = pod("web", nodeName="a") | {"status": {"phase": "Running"}}
NOT_READY = [{"type": "Ready", "status": "False"}]
DIFFERENCES = {
    "a pod is added": (BEFORE, [*BEFORE, PLAIN], "pods", "added", None),
    "a pod is deleted": ([*BEFORE, PLAIN], BEFORE, "pods", "removed", None),
    "a pod fails": ([*BEFORE, PLAIN], [*BEFORE, PLAIN | {"status": {"phase": "Failed"}}], "pods", "changed", "phase"),
    "a claim is added": (BEFORE[:-1], BEFORE, "claims", "added", None),
    "a claim is edited": (
        BEFORE,
        [*BEFORE[:-1], claim("spare", request("gpu", GPU, 2))],
        "claims",
        "changed",
        "requests.gpu",
    ),
    "a claim is being deleted": (
        BEFORE,
        edited(BEFORE, "ResourceClaim", lambda each: each["metadata"].update(deletionTimestamp="2026-06-01T10:00:00Z")),
        "claims",
        "changed",
        "deletionTimestamp",
    ),
    "a node is not ready": (
        BEFORE,
        edited(BEFORE, "Node", lambda each: each["status"].update(conditions=NOT_READY)),
        "nodes",
        "changed",
        "conditions.Ready",
    ),
}


@pytest.mark.parametrize("name", DIFFERENCES)
def test_a_diff_has_a_row_for_each_pod_claim_and_node_condition(name):
    old, new, part, change, field = DIFFERENCES[name]
    found = allocator.diff(load(old), load(new))
    (row,) = found[part][change]
    assert (found["total"], [each["field"] for each in row.get("fields", ())]) == (1, [field] if field else [])


def test_a_kind_that_was_not_collected_is_not_shown_as_removed():
    found = allocator.diff(load(BEFORE), load([*gpu_node("a"), record(forbidden="Pod ResourceClaim")]))
    assert found["total"] == 0
    assert "forbidden to read Pod and ResourceClaim" in found["notes"][0]
