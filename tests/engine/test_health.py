"""Each finding in full, kept in findings.txt."""

import pytest

import allocator
from allocator.codes import FINDINGS
from allocator.health.occurrence import ABSENT_KIND
from tests.engine import builders as k
from tests.engine.builders import GPU, NIC
from tests.engine.expected import Expected
from tests.engine.kueue import support as q

EXPECTED = Expected("findings.txt")
NICS = k.pool("node-1", NIC, [k.device("nic-0", k.shareable(bandwidth="100G"))])
HEALTHY = [*k.gpu_node("node-1"), *NICS, *k.running("train", "node-1", GPU, "gpu-0")]
OVERLAPPING = [k.device(name, k.consuming("card", {"memory": "30Gi"})) for name in ("part-a", "part-b")]
DELETING = {"deletionTimestamp": "2026-01-05T10:00:00Z", "finalizers": ["resource.kubernetes.io/delete-protection"]}


def other(*devices, **pool):
    return [k.node("other"), *k.pool("other", GPU, devices, **pool)]


def share(name):
    return k.running(name, "node-1", NIC, "nic-0", shareID=name, consumedCapacity={"bandwidth": "60G"})


TROUBLE = {
    "PoolEmpty": other(),
    "PoolIncomplete": other(k.device("gpu-0"), resourceSliceCount=3),
    "PoolStale": k.pool("node-1", GPU, [k.device("gpu-0")], generation=0),
    "PoolInvalid": other(k.device("gpu-0", k.consuming("card", {"memory": 1}))),
    "SliceForUnknownNode": k.pool("gone", GPU, [k.device("gpu-0")]),
    "NodeWithoutSlices": [*k.gpu_node("node-2"), k.node("cpu-1")],
    "NodeNotReady": k.gpu_node("other", taints=[{"key": "node.kubernetes.io/unreachable", "effect": "NoSchedule"}]),
    "SnapshotIncomplete": [k.record(forbidden="DeviceTaintRule")],
    "DevicePluginOverlap": k.gpu_node("other", room={"example.com/gpu": "4"}),
    "DeviceUnhealthy": other(k.device("gpu-0", {"taints": [{"key": "example.com/xid", "effect": "NoSchedule"}]})),
    "DevicesMissing": [*k.gpu_node("dgx-1", 8), *k.gpu_node("dgx-2", 8), *k.gpu_node("dgx-3", 7)],
    "TemplateCannotFit": [k.template("five", k.request("gpus", GPU, 5))],
    "DeviceAllocatedTwice": k.running("eval", "node-1", GPU, "gpu-0"),
    "CountersOverdrawn": other(*OVERLAPPING, counters={"card": {"memory": "40Gi"}})
    + k.running("a", "other", GPU, "part-a")
    + k.running("b", "other", GPU, "part-b"),
    "CapacityOverdrawn": share("a") + share("b"),
    "DeviceNotPublished": k.running("eval", "node-1", GPU, "gpu-7"),
    "ClaimUnused": k.running("gone", "node-1", GPU, "gpu-1")[:1] + k.running("also", "node-1", GPU, "gpu-2")[:1],
    "ClaimStuckDeleting": [k.kube("ResourceClaim", "old", metadata=DELETING, spec={})],
    "TemplateMissing": [k.pod("eval", k.template("one-gpu"))],
    "ClassMissing": [k.template("one-gpu", k.request("gpu", "example.com-gpu"))],
    "ClassMatchesNothing": [k.device_class("fpga.example.com")],
    "ClassSelectorError": [k.device_class("fast", k.where("model", '== "H100"'))],
    "ClassWithoutQuota": [q.queue(), q.configuration()],
    "KueueConfigurationUnknown": [q.queue()],
    "AttributeTypeConflict": other(k.device("gpu-0", index="0")),
    "AttributeNamedTwice": other(k.device("gpu-0", **{"model": "L4", f"{GPU}/model": "L40"})),
    "AttributeUnreadable": other({"name": "gpu-0", "attributes": {"driver": {"version": "570.86"}}}),
    "ObjectSkipped": [k.kube("ResourceSlice", "broken", spec={"devices": "none"})],
}


def test_a_healthy_cluster_has_no_findings():
    assert allocator.findings(k.load(HEALTHY)) == []


def test_every_code_is_covered():
    assert TROUBLE.keys() == FINDINGS.keys()


@pytest.mark.parametrize("code", TROUBLE)
def test_whole_finding(code):
    found = allocator.findings(k.load(HEALTHY + TROUBLE[code]))
    assert k.codes(found) == [code]
    EXPECTED.check(code, allocator.render_findings(found))


def test_like_cases_are_one_finding_with_a_few_objects():
    empty = [each for n in range(300) for each in (k.node(f"bare-{n}"), *k.pool(f"bare-{n}", GPU, []))]
    (finding,) = allocator.findings(k.load(HEALTHY + empty))
    assert (finding["count"], len(finding["objects"])) == (300, 20)
    assert "See, among others, " in allocator.render_findings([finding])


def test_a_diagnosis_carries_the_findings_worst_first():
    report = allocator.diagnose(k.load(HEALTHY + TROUBLE["PoolStale"] + TROUBLE["DeviceAllocatedTwice"])).to_dict()
    assert k.codes(report["findings"]) == ["DeviceAllocatedTwice", "PoolStale"]


@pytest.mark.parametrize(("driver", "found"), [(NIC, []), (GPU, ["AttributeTypeConflict"])])
def test_a_list_beside_a_scalar_is_a_conflict_only_within_one_driver(driver, found):
    listing = [k.node("other"), *k.pool("other", driver, [k.device("wide", root=["pci-0", "pci-1"])])]
    assert k.codes(allocator.findings(k.load(HEALTHY + listing))) == found


@pytest.mark.parametrize(("name", "found"), [("gpu", []), ("accelerator", ["ClassWithoutQuota"])])
def test_a_class_needs_a_mapping_to_a_resource_that_some_queue_covers(name, found):
    settings = {"deviceClassMappings": [q.COUNTED | {"name": name}]}
    assert k.codes(allocator.findings(k.load([*HEALTHY, q.queue()]), settings)) == found


@pytest.mark.parametrize(("code", "kind"), ABSENT_KIND.items())
def test_an_object_is_not_called_absent_if_its_kind_was_not_collected(code, kind):
    assert code not in k.codes(allocator.findings(k.load([*HEALTHY, *TROUBLE[code], k.record(forbidden=kind)])))


@pytest.mark.parametrize("ready", ["False", "Unknown"])
def test_the_devices_of_a_node_that_is_not_ready_are_not_free(ready):
    node, *slices = k.gpu_node("down")
    node["status"]["conditions"] = [{"type": "Ready", "status": ready}]
    cluster = k.load([node, *slices, *k.gpu_node("up")])
    by_node = {row["name"]: (row["free"], row["unusable"]) for row in allocator.inventory(cluster)["byNode"]}
    assert by_node == {"down": (0, 4), "up": (4, 0)}
    assert {row["reason"] for row in allocator.list_devices(cluster)} == {"its node is not ready", ""}
    assert [(cell["free"], cell["ready"]) for cell in allocator.fleet_map(cluster)["groups"][0]["nodes"]] == [
        (0, False),
        (4, True),
    ]
    assert {each["state"] for each in allocator.topology(cluster, "down")["devices"]} == {"unusable"}
    assert "NodeNotReady" in k.codes(allocator.findings(cluster))
