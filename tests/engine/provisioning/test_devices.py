"""Claims on nodes that do not exist yet."""

from benchmarks.provisioning import ZONE, instance_type, requirement
from tests.engine import builders as k
from tests.engine.provisioning import world as w
from tests.engine.provisioning.world import POOL, ask, claiming, only, reason, replicas


def selector(zone):
    return {"nodeSelectorTerms": [{"matchExpressions": [requirement(ZONE, "In", zone)]}]}


def fabric(name, count, zone=None, driver=k.NIC, fields=None):
    """A pool that every node reaches, or every node of a zone."""
    (published,) = k.pool(name, driver, [k.device(f"{name}-{i}", fields) for i in range(count)])
    del published["spec"]["nodeName"]
    published["spec"] |= {"nodeSelector": selector(zone)} if zone else {"allNodes": True}
    return published


def placed(result):
    return [(each["launch"]["zone"], w.devices(each)) for each in result["nodeClaims"]]


def test_the_snapshots_devices_come_first_and_are_taken_once():
    result = ask([POOL, fabric("zz", 2, driver=k.GPU)], *claiming(1, pods=3, cpu=20))
    assert placed(result) == [("b", [["zz-0"]]), ("b", [["zz-1"]]), ("b", [["gpu-0"]])]


def test_devices_that_are_held_or_on_a_node_are_not_offered():
    objects = [POOL, fabric("net", 2), k.allocated("old", "net", k.NIC, "net-0"), w.full_node("n", 1)]
    result = ask([*objects, *k.pool("n", k.NIC, [k.device("local")])], *claiming(1, pods=2, driver=k.NIC))
    assert placed(result) == [("a", [["net-1"]])]
    assert reason(result, "partial")["facts"]["types"][0]["code"] == "DevicesInUse"


def test_a_device_ties_the_claim_to_its_zone():
    objects = [POOL, fabric("east", 1, "a"), fabric("west", 2, "b")]
    result = ask(objects, *claiming(1, pods=3, driver=k.NIC))
    assert placed(result) == [("a", [["east-0"]]), ("b", [["west-0"], ["west-1"]])]
    assert w.written(result["nodeClaims"][1], ZONE) == requirement(ZONE, "In", "b")
    assert "g.xlarge" not in result["nodeClaims"][1]["instanceTypes"]


def test_devices_of_two_zones_never_serve_one_pod():
    objects = [POOL, fabric("east", 1, "a"), fabric("west", 2, "b")]
    assert placed(ask(objects, *claiming(2, driver=k.NIC))) == [("b", [["west-0", "west-1"]])]
    assert reason(ask(objects, *claiming(3, driver=k.NIC)))["facts"]["types"][0]["code"] == "ClaimUnavailableOnNode"
    assert placed(ask(objects, *claiming(1, driver=k.NIC, cpu=20))) == [("b", [["west-0"]])]


def test_shares_of_a_snapshot_device_are_counted_once_for_all_types():
    template = k.template("t", k.request("nic", k.NIC, capacity={"requests": {"bandwidth": "3"}}))
    result = ask([POOL, fabric("net", 1, fields=k.shareable(bandwidth=10))], template, replicas(4, template, cpu=12))
    assert [each["podCount"] for each in result["nodeClaims"]] == [2, 1]
    assert reason(result, "partial")["facts"]["types"][0]["code"] == "CapacityExhausted"


def test_a_shared_claim_on_a_template_ties_its_pods_to_one_node():
    claim = k.claim("one", k.request("gpu"))
    result = ask([POOL], claim, replicas(4, claim, cpu=10))
    assert placed(result) == [("b", [["gpu-0"]] * 3)]
    assert reason(result, "partial")["message"].startswith("Claim ml/one is allocated already")


def test_a_shared_claim_on_the_network_lets_its_pods_spread_within_the_zone():
    claim = k.claim("one", k.request("nic", k.NIC))
    result = ask([POOL, fabric("east", 2, "a")], claim, replicas(2, claim, cpu=10))
    assert placed(result) == [("a", [["east-0"]])] * 2


def test_a_claim_has_at_most_256_pods():
    claim = k.claim("one", k.request("nic", k.NIC))
    result = ask([POOL, fabric("net", 1)], claim, replicas(300, claim))
    assert (result["provisioned"], reason(result, "partial")["facts"]["claim"]) == (256, "ml/one")


def test_an_allocated_claim_stays_where_it_is():
    held = k.allocated("held", "n", k.GPU, "gpu-0")
    objects = [POOL, *k.gpu_node("n", unschedulable=True)]
    assert reason(ask([*objects, held], w.pod("app", held)))["code"] == "NoDevices"
    held["status"]["allocation"]["nodeSelector"] = selector("b")
    assert placed(ask([*objects, held], w.pod("app", held))) == [("b", [["gpu-0"]])]


def test_selectors_cannot_see_a_binding():
    found = reason(ask([POOL], *claiming(1, k.where("pcieRoot", '!= ""', "resource.kubernetes.io"))))
    assert found["facts"]["types"][0]["code"] == "SelectorError"
    assert "new-node-0" not in found["message"]


def test_bindings_are_transitive():
    def binding(*names):
        return w.BOUND | {"devices": [{"driver": k.GPU, "pool": "gpus", "device": f"gpu-{i}"} for i in names]}

    hardware = w.gpus(6, 80) | {"attributeBindings": [binding(0, 5), binding(1, 2), binding(3, 4), binding(2, 3)]}
    catalogue = [instance_type("t", 8, 8, ("spot", "a", 1), dynamicResources=hardware)]
    result = ask([POOL], *claiming(4, constraints=[k.match(k.ROOT)]), catalogue=catalogue)
    assert w.devices(only(result)) == [["gpu-1", "gpu-2", "gpu-3", "gpu-4"]]


def test_counters_work_where_no_node_has_shown_the_gate():
    sets = {"driver": k.GPU, "sharedCounters": [{"name": "card", "counters": k.amounts({"memory": 2})}]}
    parts = {"driver": k.GPU, "devices": [{"name": "part-{i}", "repeat": 4, **k.consuming("card", {"memory": 1})}]}
    catalogue = [instance_type("t", 8, 8, ("spot", "a", 1), dynamicResources={"resourceSliceTemplates": [sets, parts]})]
    for version in ("1.34", "1.35", "1.36"):
        result = ask([POOL], *claiming(1, pods=3), catalogue=catalogue, kubernetes=version)
        assert [each["podCount"] for each in result["nodeClaims"]] == [2, 1]
        assert ("GateAssumed" in k.codes(result["notes"])) == (version != "1.36")


def test_karpenter_fails_a_pod_with_alternatives():
    template = k.template("t", k.first_available("gpu", two=k.ask(count=2), one=k.ask()))
    assert reason(ask([POOL], template, replicas(1, template)))["facts"]["feature"] == "firstAvailable"


def test_an_extended_resource_is_met_only_from_resources():
    served = k.device_class("served", f'device.driver == "{k.GPU}"', extendedResourceName="example.com/gpu")
    result = ask([POOL, served], k.pod("app", requests={"example.com/gpu": "1"}))
    assert "needs 1 of example.com/gpu" in reason(result)["message"]
    assert k.codes(result["notes"]) == ["ExtendedResource"]
