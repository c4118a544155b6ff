"""The worked cases of the provisioning spec, by their numbers."""

import pytest

from benchmarks.provisioning import FAMILY, ZONE, node_pool, requirement
from tests.engine import builders as k
from tests.engine.provisioning import world as w
from tests.engine.provisioning.world import ALL, BEST, BIG, MV3, POOL, ask, launch_of, only, pod, reason, relaxed

either_policy = pytest.mark.parametrize("policy", [{}, BEST], ids=["Strict", "BestEffort"])
FLEXIBLE = node_pool("default", MV3)


def shortfall(result):
    found = reason(result)
    assert (found["code"], found["facts"]["key"]) == ("MinValuesNotMet", FAMILY)
    return found["facts"]["found"], found["facts"]["wanted"], found["facts"]["moment"]


def flexibility(claim):
    return claim["instanceTypes"], w.written(claim, FAMILY)["minValues"], relaxed(claim)


def test_01_every_type_in_price_order():
    claim = only(ask([POOL]))
    assert (claim["instanceTypes"], launch_of(claim), relaxed(claim)) == (ALL, ("c.small", "spot", "a", 0.03), "false")


@pytest.mark.parametrize(("daemons", "cpu"), [([], 2), ([w.daemon_set("agent")], 1)])
def test_02_overhead_drops_the_smallest(daemons, cpu):
    claim = only(ask([POOL, *daemons], pod(cpu=cpu)))
    assert (claim["instanceTypes"], launch_of(claim)) == (ALL[1:], ("c.large", "spot", "b", 0.12))
    assert claim["manifest"]["spec"]["resources"]["requests"] == {"cpu": "2", "pods": str(1 + len(daemons))}


def assert_in_zone_b(claim):
    assert claim["instanceTypes"] == ["c.small", "c.large", "m.large", "p.4xlarge"]
    assert launch_of(claim) == ("c.small", "on-demand", "b", 0.1)


def test_03_zone():
    assert_in_zone_b(only(ask([POOL], pod(**w.in_zone("b")))))


def test_04_bound():
    key = "karpenter.kwok.sh/instance-cpu"
    claim = only(ask([node_pool("default", requirement(key, "Gt", "8"))]))
    assert (claim["instanceTypes"], w.written(claim, key)) == (BIG, requirement(key, "Gte", "9"))


def test_05_custom_label():
    found = reason(ask([POOL], pod(nodeSelector={"team": "x"})))
    assert (found["code"], found["facts"]["key"]) == ("IncompatibleRequirements", "team")
    assert only(ask([POOL], pod(**w.requiring(requirement("team", "NotIn", "x")))))["instanceTypes"] == ALL


def test_06_names_descend():
    assert only(ask([node_pool("alpha"), node_pool("beta")]))["pool"] == "beta"


def test_07_prefer_no_schedule():
    high = node_pool("hi", taints=[{"key": "soft", "effect": "PreferNoSchedule"}], weight=50)
    claim = only(ask([high, node_pool("lo")]))
    assert (claim["pool"], claim["relaxations"]) == ("lo", [])
    claim = only(ask([high]))
    assert (claim["pool"], claim["relaxations"]) == ("hi", ["tolerated PreferNoSchedule taints"])


def test_08_second_term():
    claim = only(ask([POOL], pod(**w.requiring(requirement(ZONE, "In", "z"), requirement(ZONE, "In", "b")))))
    assert_in_zone_b(claim)
    assert claim["relaxations"] == [f"dropped the required node affinity term {ZONE}=z"]


def test_09_limits_less_existing_nodes():
    objects = [node_pool("default", limits={"cpu": 20}), w.full_node("old", 16)]
    assert only(ask(objects))["instanceTypes"] == ["c.small"]
    found = reason(ask(objects, pod(cpu=4)))
    assert (found["code"], found["facts"]["removedByLimits"]) == ("NoInstanceType", 4)
    assert found["message"].endswith("The pool's limits rule out 4 types that would fit (left: cpu 4).")


def test_10_greedy_packing():
    result = ask([POOL], w.replicas(2, cpu=7))
    assert (only(result)["instanceTypes"], only(result)["podCount"], result["hourlyPrice"]) == (BIG, 2, 1.5)


def test_11_limits_are_charged():
    result = ask([node_pool("default", limits={"cpu": "40"})], w.replicas(2, cpu=20))
    assert [each["instanceTypes"] for each in result["nodeClaims"]] == [["p.4xlarge"]]
    found = reason(result, "partial")
    assert found["code"] == "NoInstanceType"
    assert "left: cpu 8" in found["message"]


def test_12_min_values():
    assert shortfall(ask([FLEXIBLE], pod(cpu=10))) == (2, 3, "pod")
    assert flexibility(only(ask([FLEXIBLE], pod(cpu=10), **BEST))) == (BIG, 2, "true")


@pytest.mark.parametrize(("policy", "expected"), [({}, ("lo", "false")), (BEST, ("hi", "true"))])
def test_13_lowering_comes_before_other_pools(policy, expected):
    claim = only(ask([node_pool("hi", MV3, weight=50), node_pool("lo")], pod(cpu=10), **policy))
    assert (claim["pool"], relaxed(claim)) == expected


def test_14_lowering_comes_before_preferences():
    choosy = pod(**w.preferring((1, requirement(FAMILY, "In", "m"))))
    claim = only(ask([FLEXIBLE], choosy))
    assert (flexibility(claim), len(claim["relaxations"])) == ((ALL, 3, "false"), 1)
    assert flexibility(only(ask([FLEXIBLE], choosy, **BEST))) == (["m.large"], 1, "true")


@either_policy
def test_15_joining_never_lowers(policy):
    result = ask([FLEXIBLE], w.replicas(2, cpu=5), **policy)
    assert (result["outcome"], result["nodeClaimCount"], result["hourlyPrice"]) == ("provisioned", 2, 0.24)


def test_16_truncation():
    assert shortfall(ask([FLEXIBLE], maxInstanceTypes=2)) == (1, 3, "truncation")
    assert flexibility(only(ask([FLEXIBLE], maxInstanceTypes=2, **BEST))) == (ALL[:2], 3, "false")


@either_policy
def test_17_a_pod_makes_the_claim_invalid(policy):
    pool = node_pool("default", requirement(ZONE, "In", "a", "b", minValues=2))
    found = reason(ask([pool], pod(**w.in_zone("a")), **policy))
    assert (found["code"], found["facts"]) == ("NodeClaimInvalid", {"key": ZONE, "minValues": 2, "values": 1})


@either_policy
def test_18_invalid_pool(policy):
    found = reason(ask([node_pool("default", requirement(ZONE, "In", "a", "b", minValues=3))], **policy))
    assert found["code"] == "PoolInvalid"
    assert "spec.template.spec.requirements[0].minValues" in found["message"]


def test_19_one_gpu():
    result = ask([POOL], *w.claiming(1))
    claim = only(result)
    assert (claim["instanceTypes"], launch_of(claim)) == (BIG, ("g.xlarge", "on-demand", "a", 1.5))
    assert claim["devices"] == {
        "ml/app-0": [
            {"claim": "devices", "request": "gpu", "driver": k.GPU, "pool": "default-1/gpus", "device": "gpu-0"}
        ]
    }
    assert claim["manifest"]["metadata"]["annotations"]["karpenter.sh/requested-dra-drivers"] == k.GPU
    assert "DRASimulated" in k.codes(result["notes"])
    assert reason(ask([POOL], *w.claiming(1), dra="refuse"))["code"] == "DRANotSupported"


@pytest.mark.parametrize("wish", [(2,), (1, f'device.capacity["{k.GPU}"].memory.compareTo(quantity("40Gi")) >= 0')])
def test_20_more_or_larger_gpus(wish):
    claim = only(ask([POOL], *w.claiming(*wish)))
    assert (claim["instanceTypes"], launch_of(claim)) == (["p.4xlarge"], ("p.4xlarge", "on-demand", "b", 12))


@pytest.mark.parametrize(
    ("workload", "text"),
    [
        (w.claiming(8), "On p.4xlarge: Request gpu needs 8 devices; 4 match."),
        (w.claiming(2, **w.in_zone("a")), "On g.xlarge: Request gpu needs 2 devices; 1 matches."),
    ],
)
def test_21_no_devices(workload, text):
    found = reason(ask([POOL], *workload))
    assert (found["code"], found["message"]) == ("NoDevices", f"No suitable instance type has the devices. {text}")
    assert found["facts"]["types"][-1]["instanceTypes"] == ALL[:3]


def test_22_five_pods():
    result = ask([POOL], *w.claiming(1, pods=5))
    found = [(each["launch"]["instanceType"], w.devices(each)) for each in result["nodeClaims"]]
    assert found == [("p.4xlarge", [[f"gpu-{i}"] for i in range(4)]), ("g.xlarge", [["gpu-0"]])]
    assert result["hourlyPrice"] == 13.5


def test_23_devices_show_only_at_truncation():
    assert shortfall(ask([FLEXIBLE], *w.claiming(1))) == (2, 3, "truncation")
    assert flexibility(only(ask([FLEXIBLE], *w.claiming(1), **BEST))) == (BIG, 3, "false")


def test_24_attribute_bindings():
    assert w.devices(only(ask([POOL], *w.claiming(2, constraints=[k.match(k.ROOT)])))) == [["gpu-0", "gpu-1"]]
    found = reason(ask([POOL], *w.claiming(3, constraints=[k.match(k.ROOT)])))
    assert found["code"] == "NoDevices"
    assert found["message"].endswith(f"Too few devices for request gpu have {k.ROOT}.")
