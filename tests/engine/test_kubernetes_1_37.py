"""The worked cases of Kubernetes 1.37, by their numbers, and what is said about its features."""

import pytest

import allocator
from tests.engine import builders as k
from tests.engine.builders import GPU, NIC

DERIVED, GROUPS, NODE_RESOURCES = "DRADerivedAttributes", "DRADeviceCompatibilityGroups", "DRANodeAllocatableResources"
FRACTIONS, OPERATIONS, GROUP_CLAIMS = (
    "DRAFractionalCapacityRange",
    "DRAOptionalNodeOperations",
    "DRAWorkloadResourceClaims",
)
OWN = "device.attributes[device.driver]"
N = "derived/n"


def cluster(*devices, counters=None, room=None):
    named = [each | {"name": f"d{index}"} for index, each in enumerate(devices)]
    return [k.node("node-1", room=room), *k.pool("node-1", GPU, named, counters)]


def having(fields=None, **attributes):
    device = k.device("d", fields or {})
    return device | {"attributes": {name: attribute(value) for name, value in attributes.items()}}


def attribute(value):
    return {{int: "int", str: "string", list: "ints"}[type(value)]: value}


def deriving(expression, name=N):
    return {"derivedAttributes": [{"name": name, "expression": expression}]}


def matched(count, expression, name=N):
    return k.claim("c", k.request("r", GPU, count, **deriving(expression, name)), constraints=[k.match(name)])


def answer(objects, *workload, version="1.37", **gates):
    return k.answer(objects, *workload, kubernetes=version, gates=gates)


def told(workload):
    """The devices, or else the verdict with its cause."""
    return k.devices_of(workload) if workload["verdict"] == "schedulable" else k.outcome(workload)[:2]


def stored(objects, claim, **gates):
    (workload,) = allocator.diagnose(k.load([*objects, claim, k.pod("app", claim)], "1.37", gates)).to_dict()[
        "workloads"
    ]
    return workload


NUMAS = cluster(having(numa=0), having(numa=1), having(numa=1))


def test_1_a_constraint_compares_a_derived_attribute():
    assert told(answer(NUMAS, matched(2, f"{OWN}.numa"), **{DERIVED: True})) == ["d1", "d2"]


def test_2_with_the_gate_off_it_is_dropped_from_a_new_claim_and_an_error_in_a_stored_one():
    new = k.report(NUMAS, matched(2, f"{OWN}.numa"), kubernetes="1.37")
    assert told(new["workloads"][0]) == ("unschedulable", "AttributeMissing")
    assert "FieldDropped" in k.codes(new["caveats"])
    old = stored(NUMAS, matched(2, f"{OWN}.numa"), **{DERIVED: False})
    assert told(old) == ("error", "FeatureDisabled")
    assert old["schedulerMessage"].endswith("cannot handle request with derived attributes, the feature is disabled")
    assert old["fixes"][0]["summary"] == f"Turn on the feature gate {DERIVED}."


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        (f"int({OWN}.topo.substring(1))", ["d0", "d2"]),
        (f"{OWN}.topo.substring(1)", ("unschedulable", "ConstraintUnsatisfied")),
    ],
)
def test_3_each_request_computes_the_name_in_its_own_way(expression, expected):
    nics = [having(topo="n0") | {"name": "d1"}, having(topo="n1") | {"name": "d2"}]
    requests = k.request("gpu", GPU, **deriving(f"{OWN}.numa")), k.request("nic", NIC, **deriving(expression))
    claim = k.claim("c", *requests, constraints=[k.match(N)])
    assert told(answer([*cluster(having(numa=1)), *k.pool("node-1", NIC, nics)], claim, **{DERIVED: True})) == expected


def test_4_it_fails_only_on_a_device_that_the_search_reaches():
    claim, taints = matched(2, f"{OWN}.numa"), {"taints": [{"key": "example.com/worn", "effect": "NoSchedule"}]}
    failing = answer(cluster(having(numa=0), having(), having(numa=0)), claim, **{DERIVED: True})
    assert told(failing) == ("error", "SelectorError")
    assert failing["summary"].startswith("Derived attribute derived/n of request r fails on d1 of node-1: no such key")
    assert f"evaluate derived attribute {N} on device {GPU}/node-1/d1 failed" in failing["schedulerMessage"]
    assert [each["summary"] for each in failing["fixes"]] == [f"Drop the matchAttribute constraint on {N}."]
    assert told(answer(cluster(having(numa=0), having(taints), having(numa=0)), claim, **{DERIVED: True})) == [
        "d0",
        "d2",
    ]


def test_5_it_hides_a_published_attribute():
    objects = cluster(*(having(**{"x.io/id": index}) for index in range(3)))
    assert told(answer(objects, matched(2, 'device.attributes["x.io"].id % 2', "x.io/id"), **{DERIVED: True})) == [
        "d0",
        "d2",
    ]


def refusal(*workload, **gates):
    (error,) = k.report(NUMAS, *workload, kubernetes="1.37", gates=gates)["errors"]
    return error["message"]


def test_6_a_constraint_that_covers_the_request_must_name_it():
    claim = k.claim("c", k.request("a", GPU, **deriving("1")), k.request("b"), constraints=[k.match(N, "b")])
    assert "no constraint that covers this request names this attribute" in refusal(claim, **{DERIVED: True})


@pytest.mark.parametrize("expression", ["1.5", "quantity('1')", "[1, 2]"])
def test_a_derived_attribute_has_the_type_of_a_published_one(expression):
    assert "a derived attribute is a bool, an int" in refusal(matched(1, expression), **{DERIVED: True})


def test_a_value_of_another_type_at_run_time_is_an_error():
    assert told(answer(NUMAS, matched(1, "dyn(1.5)"), **{DERIVED: True})) == ("error", "SelectorError")


def test_a_derived_attribute_is_offered_where_two_drivers_name_one_thing_differently():
    objects = [*cluster(having(numaNode=1)), *k.pool("node-1", NIC, [having(numaNode=1) | {"name": "n"}])]
    claim = k.claim("c", k.request("gpu"), k.request("nic", NIC), constraints=[k.match(f"{GPU}/numaNode")])
    fix = answer(objects, claim, **{DERIVED: True})["fixes"][0]
    assert fix["summary"] == f"Derive {GPU}/numaNode from {NIC}/numaNode in request nic."
    assert fix["patch"][0]["value"] == [
        {"name": f"{GPU}/numaNode", "expression": f'device.attributes["{NIC}"].numaNode'}
    ]
    assert not any("Derive" in each["summary"] for each in answer(objects, claim)["fixes"])


def partitions(*groups):
    def device(names):
        fields = k.consuming("card", {"memory": 1})
        fields["consumesCounters"][0] |= {"compatibilityGroups": names.split()} if names else {}
        return having(fields)

    return cluster(*map(device, groups), counters={"card": {"memory": 100}})


def asking(count):
    return k.claim("c", k.request("r", GPU, count))


def test_7_a_device_needs_a_group_of_those_that_are_allocated():
    objects = [*partitions("mig", "vgpu", "mig vgpu"), *k.running("holder", "node-1", GPU, "d0")]
    assert told(answer(objects, asking(1))) == ["d2"]
    off = answer(objects, asking(1), **{GROUPS: False})
    assert (told(off), f"feature gate {GROUPS} is off" in off["summary"]) == (("unschedulable", "PoolIncomplete"), True)
    short = answer(objects, asking(2))
    assert (told(short), short["waitingHelps"]) == (("unschedulable", "DevicesIncompatible"), True)
    assert short["cause"]["message"].startswith(
        "Request r needs a device of counter set card on node-1, but ml/holder uses that set as mig. "
        "Of the free devices, d1 has vgpu."
    )
    assert "release" in [each["kind"] for each in short["fixes"]]


def test_the_inventory_and_the_drawing_know_the_groups():
    busy = k.load([*partitions("mig", "vgpu", "mig vgpu"), *k.running("holder", "node-1", GPU, "d0")], "1.37")
    assert [each["state"] for each in allocator.list_devices(busy)] == ["held", "blocked", "free"]
    assert "Compatibility groups on card: mig, vgpu" in allocator.draw_topology(allocator.topology(busy, "node-1"))


def test_the_builder_joins_attributes_of_different_names():
    objects = [*cluster(having(numa=1)), *k.pool("node-1", NIC, [having(socket=1) | {"name": "n"}])]
    requests = [
        {"class": driver, "derived": [{"name": N, "attribute": f"{driver}/{name}"}]}
        for driver, name in ((GPU, "numa"), (NIC, "socket"))
    ]
    form = {"kind": "ResourceClaim", "name": "c", "requests": requests, "constraints": [{"attribute": N}]}
    loaded = k.load(objects, "1.37", {DERIVED: True})
    (workload,) = allocator.simulate(loaded, allocator.build_claim(loaded, form)["yaml"]).to_dict()["workloads"]
    assert told(workload) == ["d0", "n"]


def test_8_one_group_must_be_common_to_all():
    objects = partitions("a b", "b c", "a c")
    assert told(answer(objects, asking(2))) == ["d0", "d1"]
    refused = answer(objects, asking(3))
    assert (told(refused), refused["waitingHelps"]) == (("unschedulable", "DevicesIncompatible"), False)
    assert "d0 has a and b, d1 has b and c and d2 has a and c" in refused["cause"]["message"]


def test_9_devices_without_groups_go_only_with_each_other():
    objects = partitions("", "a", "")
    assert told(answer(objects, asking(2))) == ["d0", "d2"]
    assert told(answer(objects, asking(None))) == ("unschedulable", "DevicesIncompatible")


def taking(resource="cpu", fields=None, **how):
    return having({"nodeAllocatableResources": {resource: how}} | (fields or {}))


def test_10_the_first_solution_is_priced_and_no_cheaper_one_is_tried():
    objects = cluster(*(taking(mapping={"deviceMultiplier": each}) for each in "82"), room={"cpu": "8", "pods": "9"})
    refused = answer(objects, asking(1), k.pod("app", asking(1), requests={"cpu": "1"}))
    assert told(refused) == ("unschedulable", "InsufficientResources")
    assert refused["schedulerMessage"] == "0/1 nodes are available: 1 Insufficient cpu."
    assert "Its devices take 8 cpu of that" in refused["cause"]["message"]


@pytest.mark.parametrize(
    ("memory", "expected"), [("512Mi", ["d0"]), ("600Mi", ("unschedulable", "InsufficientResources"))]
)
def test_11_overhead_counts_for_the_pod_and_for_each_container(memory, expected):
    device = taking("memory", overhead={"perPod": "1Gi", "perContainer": "1Gi"})
    pod = k.pod("app", asking(1), requests={"memory": memory})
    pod["spec"]["containers"].append(pod["spec"]["containers"][0] | {"name": "second"})
    assert told(answer(cluster(device, room={"memory": "4Gi", "pods": "9"}), asking(1), pod)) == expected


@pytest.mark.parametrize(
    ("how", "expected"),
    [
        ({"mapping": {"deviceMultiplier": "1"}}, ("unschedulable", "ClaimNotShareable")),
        ({"overhead": {"perPod": "1"}}, ["d0"]),
    ],
)
def test_12_a_claim_with_a_mapping_serves_one_pod(how, expected):
    running = k.running("holder", "node-1", GPU, "d0")
    claim = next(each for each in running if each["kind"] == "ResourceClaim")
    assert told(answer([*cluster(taking(**how)), *running], k.pod("second", claim))) == expected


def test_replicas_and_running_pods_pay_for_their_devices():
    devices = [taking(mapping={"deviceMultiplier": "3"})] * 4
    status = [{"resourceClaimName": "x", "mapping": [{"name": "cpu", "quantity": "3"}]}]
    running = k.changed(k.pod("old", nodeName="node-1"), nodeAllocatableResourceClaimStatuses=status)
    objects = allocator.read_snapshot([*cluster(*devices, room={"cpu": "10", "pods": "9"}), running]).objects
    template = k.template("t", k.request("r"))
    assert answer(objects, template, k.deployment("web", 3, template))["replicas"] == {"wanted": 3, "placed": 2}


def test_a_capacity_key_counts_the_share_and_needs_one():
    by_share = {"capacityKey": "cores", "capacityMultiplier": "2"}
    claim = k.claim("c", k.request("r", GPU, capacity={"requests": {"cores": "3"}}))
    shared, room = k.shareable(cores=8), {"cpu": "5", "pods": "9"}
    assert "needs 6 cpu" in answer(cluster(taking(fields=shared, mapping=by_share), room=room), claim)["summary"]
    whole = taking(fields=shared | {"allowMultipleAllocations": False}, mapping=by_share)
    assert told(answer(cluster(whole), claim)) == ("error", "UnsupportedRequest")


@pytest.mark.parametrize(
    ("resources", "expected"),
    [
        ({"requests": {"cpu": "3"}}, ["d0"]),
        ({"requests": {"cpu": "2"}}, ("unschedulable", "PodLevelResources")),
        ({"requests": {"cpu": "3"}, "limits": {"cpu": "3"}}, ("unschedulable", "PodLevelResources")),
    ],
)
def test_pod_level_resources_must_cover_the_devices(resources, expected):
    pod = k.pod("app", asking(1), requests={"cpu": "1"}, resources=resources)
    pod["spec"]["containers"][0]["resources"]["limits"] = {"cpu": "2"}
    objects = cluster(taking(mapping={"deviceMultiplier": "2"}), room={"cpu": "3", "pods": "9"})
    assert told(answer(objects, asking(1), pod)) == expected


def in_steps():
    fields = k.shareable(size=1)
    fields["capacity"]["size"]["requestPolicy"] = {"default": "100m", "validRange": {"min": "100m", "step": "100m"}}
    return cluster(having(fields))


def shares(*amounts):
    return k.claim("c", *(k.request(f"r{i}", capacity={"requests": {"size": each}}) for i, each in enumerate(amounts)))


def test_13_steps_are_whole_numbers_unless_the_gate_is_on():
    (placement,) = answer(in_steps(), shares("250m", "250m"), **{FRACTIONS: True})["placements"]
    results = placement["claims"][0]["allocation"]["devices"]["results"]
    assert [each["consumedCapacity"] for each in results] == [{"size": "300m"}] * 2
    assert answer(in_steps(), shares("250m", "250m"))["verdict"] == "unschedulable"


def test_the_minimum_compatibility_version_turns_fractions_on():
    for oldest, expected in (("v1.36", False), ("v1.37", True)):
        record = k.record(serverVersion="v1.37.1", minCompatibilityVersion=oldest)
        assert k.load([*in_steps(), record]).feature_gates[FRACTIONS] is expected


def test_an_amount_that_cannot_be_counted_is_an_error():
    workload = answer(in_steps(), shares("250001u"), **{FRACTIONS: True})
    assert "request r0: checking capacity for device" in workload["schedulerMessage"]


def test_14_all_includes_a_device_that_is_full():
    full = k.running("holder", "node-1", GPU, "d0", shareID="s", consumedCapacity={"size": "1"})
    objects = [*cluster(*[having(k.shareable(size=1))] * 2), *full]
    claim = k.claim("c", k.request("r", GPU, None, capacity={"requests": {"size": "1"}}))
    assert told(answer(objects, claim)) == ("unschedulable", "CapacityExhausted")
    assert told(answer(objects, claim, version="1.36.3")) == ["d1"]


def test_15_lists_work_in_constraints():
    objects = cluster(*(having(numa=each) for each in ([1, 2], [1], [2], [2])))
    report = k.report(
        objects, k.claim("c", k.request("r", GPU, 3), constraints=[k.match(f"{GPU}/numa")]), kubernetes="1.37"
    )
    assert told(report["workloads"][0]) == ["d0", "d2", "d3"]
    assert "KnownSchedulerDefect" not in k.codes(report["caveats"])


def test_a_stored_selector_reads_lists_with_the_gate_off():
    claim = k.claim("c", k.request("r", GPU, 1, f"{OWN}.numa.includes(2)"))
    assert told(stored(cluster(having(numa=[1]), having(numa=[2])), claim, DRAListTypeAttributes=False)) == ["d1"]


@pytest.mark.parametrize(("version", "has_defect"), [("1.37.0", True), ("1.37.1", False)])
def test_16_a_rule_without_a_selector_is_a_defect_of_the_first_release(version, has_defect):
    rule = k.kube("DeviceTaintRule", "all", spec={"taint": {"key": "example.com/x", "effect": "NoSchedule"}})
    report = k.report([*cluster(having()), rule], asking(1), kubernetes=version)
    assert told(report["workloads"][0]) == ["d0"]
    assert ("KnownSchedulerDefect" in k.codes(report["caveats"])) is has_defect


def test_17_the_node_must_declare_optional_operations():
    node, published = cluster(having())
    published["spec"]["skipNodeOperations"] = ["*"]
    refused = answer([node, published], asking(1))
    assert told(refused) == ("unschedulable", "FeatureDisabled")
    assert f"the node does not declare {OPERATIONS}" in refused["summary"]
    (placement,) = answer([k.changed(node, declaredFeatures=[OPERATIONS]), published], asking(1))["placements"]
    assert placement["claims"][0]["allocation"]["devices"]["results"][0]["skipNodeOperations"] == ["*"]


TEMPLATE = k.template("t", k.request("r"))
MEMBER = {"schedulingGroup": {"podGroupName": "team"}}
POD_GROUP = k.kube(
    "PodGroup",
    "team",
    "scheduling.k8s.io/v1beta1",
    spec={"schedulingPolicy": {"basic": {}}, "resourceClaims": k.pod_spec(TEMPLATE)["resourceClaims"]},
)


def test_18_the_members_of_a_group_share_its_claim():
    owner = {"apiVersion": "scheduling.k8s.io/v1beta1", "kind": "PodGroup", "name": "team", "controller": True}
    claim = k.changed(k.claim("team-t-x", k.request("r")), {"ownerReferences": [owner]})
    statuses = [{"name": POD_GROUP["spec"]["resourceClaims"][0]["name"], "resourceClaimName": "team-t-x"}]
    pods = [k.changed(k.pod(name, TEMPLATE, **MEMBER), resourceClaimStatuses=statuses) for name in "ab"]
    objects = [*cluster(having()), TEMPLATE, POD_GROUP, claim, *pods]
    for gates, expected in (({}, ["d0"]), ({GROUP_CLAIMS: False}, ("unschedulable", "ClaimNotFound"))):
        workloads = allocator.diagnose(k.load(objects, "1.37", gates)).to_dict()["workloads"]
        assert [told(each) for each in workloads if each["kind"] == "Pod"] == [expected] * 2


def test_a_group_has_one_claim_and_one_reservation_however_large_it_is():
    quota = k.quota("claims", {"count/resourceclaims.resource.k8s.io": "1"})
    objects = [*cluster(having(), room={"pods": "400"}), TEMPLATE, POD_GROUP, quota]
    workload = answer(objects, k.deployment("web", 300, TEMPLATE, **MEMBER))
    assert (workload["verdict"], k.devices_of(workload, 99)) == ("schedulable", ["d0"])


def test_new_fields_are_accepted_and_a_job_can_be_a_gang():
    spec = k.pod_spec(TEMPLATE, restartPolicy="Never", volumes=[{"name": "v", "emptyDir": {"mode": 448}}])
    scheduling = {"schedulingPolicy": {"gang": {}}}
    job = k.kube("Job", "j", "batch/v1", spec={"parallelism": 2, "scheduling": scheduling, "template": {"spec": spec}})
    assert answer(cluster(having()), TEMPLATE, job)["gang"]["minCount"] == 2


def test_a_newer_cluster_is_unknown_only_where_it_has_fields_that_are_not_known():
    known = k.report(cluster(having()), asking(1), kubernetes="1.39")
    assert (known["verdict"], "NearestProfile" in k.codes(known["caveats"])) == ("schedulable", True)
    assert answer(cluster(having({"leaseSeconds": 5})), asking(1), version="1.39")["verdict"] == "unknown"
