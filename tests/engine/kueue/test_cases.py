"""The worked cases, by their numbers."""

import pytest

from allocator.kueue import PROFILES
from tests.engine import builders as k
from tests.engine.builders import GPU, NIC
from tests.engine.kueue import support as q
from tests.engine.kueue.support import queue, shape

ADMITTED, WAITS, EXCEEDS = ("admitted",), ("waiting", "WaitingForQuota"), ("inadmissible", "ExceedsMaxQuota")
BOTH = {"deviceClassMappings": [q.COUNTED, q.METERED]}


def pair(a=0, b=0, a_limits=None, b_limits=None):
    return [queue(uses=a, cohort="c", limits=a_limits), queue("b", uses=b, cohort="c", limits=b_limits)]


def two_flavors(size, used=0, **second):
    groups = [q.group({"f1": {"gpu": size}, "f2": {"gpu": size}})]
    return [queue(groups=groups, uses=used), q.flavor("f2", **second)]


L4 = {"nodeLabels": {"model": "l4"}}
BORROWS_2, LENDS_2, LENDS_3 = {"borrowingLimit": 2}, {"lendingLimit": 2}, {"lendingLimit": 3}
GRANDPARENT = [queue(nominal=0, cohort="c"), q.cohort("c", "top"), q.cohort("top", nominal=4)]
CHECKING = {"flavorsReservation": q.usage({"f1": {"gpu": 6}}), "flavorsUsage": q.usage({"f1": {"gpu": 2}})}
QUOTA = {
    "1": ([queue(uses=2)], shape(3, 2), ADMITTED, {"charge": 6, "available": 6, "borrowed": 0}),
    "2": ([queue(uses=4)], shape(3, 2), WAITS, {"shortBy": 2}),
    "3": ([queue()], shape(5, 2), EXCEEDS, {"ceiling": 8, "overBy": 2}),
    "4": (pair(6, 2), shape(3, 2), ADMITTED, {"available": 8, "borrowed": 4}),
    "5": (pair(6, 2, BORROWS_2), shape(3, 2), WAITS, {"shortBy": 2, "ceiling": 10}),
    "6": (pair(6, 2, BORROWS_2), shape(6, 2), EXCEEDS, {"overBy": 2}),
    "7": (pair(6, 2, None, LENDS_3), shape(3, 2), WAITS, {"shortBy": 1, "ceiling": 11}),
    "8": (pair(0, 14), shape(2, 2), WAITS, {"shortBy": 2}),
    "9a": (pair(0, 10, LENDS_2), shape(3, 2), ADMITTED, {"available": 6}),
    "9b": (pair(0, 10, LENDS_2), shape(7, 1), WAITS, {"shortBy": 1}),
    "10": (GRANDPARENT, shape(2, 2), ADMITTED, {"borrowed": 4}),
    "11": ([queue(uses=10)], shape(1, 1), WAITS, {"shortBy": 1}),
    "12": ([queue(status=CHECKING)], shape(2, 2), WAITS, {"shortBy": 2}),
    "14": (two_flavors(4), shape(3, 2), EXCEEDS, {"ceiling": 4}),
    "15": (two_flavors(8, 7, **L4), shape(1, 2), ADMITTED, {"flavor": "f2"}),
    "16": (
        [queue(), q.flavor(**L4)],
        shape(1, 1, nodeSelector={"model": "h100"}),
        ("inadmissible", "NoMatchingFlavor"),
        {"flavor": None},
    ),
    "17": ([queue(), q.flavor(**L4)], shape(1, 1, nodeSelector={"zone": "a"}), ADMITTED, {"flavor": "f1"}),
    "18": ([queue(namespaceSelector=None)], shape(1, 1), ("inadmissible", "NamespaceMismatch"), {"available": None}),
    "19": ([queue()], shape(8, 2, job={"completions": 3}), ADMITTED, {"charge": 6}),
}


@pytest.mark.parametrize("case", QUOTA)
def test_quota(case):
    objects, manifests, expected, figures = QUOTA[case]
    result = q.judge(objects, manifests, **BOTH)
    assert (q.outcome(result), result["certain"]) == (expected, True)
    assert {name: q.line(result)[name] for name in figures} == figures


def test_11_says_that_the_queue_is_over_its_quota():
    assert q.judge(*QUOTA["11"][:2])["notes"] == [
        "ClusterQueue a is 2 gpu over its quota in flavor f1, which must be freed too."
    ]


def test_13_later_pod_sets_see_the_earlier_ones():
    result = q.judge([queue(uses=1)], [q.gpus(2), q.workload("two", (1, q.gpus()), (3, q.gpus()))])
    assert q.outcome(result) == WAITS
    assert [q.line(result, pod_set=index)["shortBy"] for index in (0, 1)] == [0, 1]
    assert result["summary"] == (
        "It waits in Kueue. Pod set set-1 needs 6 gpu (8 with the pod sets before it), "
        "and flavor f1 of ClusterQueue a has 7 available: short by 1 gpu."
    )


def test_15_the_pod_gains_the_label():
    (replicas,) = q.stage_result(*QUOTA["15"][:2]).workload.sets
    assert replicas.pod.spec.node_selector == replicas.document()["spec"]["nodeSelector"] == {"model": "l4"}


@pytest.mark.parametrize("profile", PROFILES)
def test_20_a_direct_claim(profile):
    claim = k.claim("mine", k.request("gpu"))
    (finding,) = q.judge([queue()], [claim, q.job(1, claim)], kueueProfile=profile)["findings"]
    path = "spec.podSets[0].template.spec.resourceClaims[0].resourceClaimName"
    assert (finding["code"], finding["path"], finding["acceptedSince"]) == ("DirectClaim", path, None)


def asking(*requests, pods=1, **more):
    template = k.template("gpus", *requests, **more)
    return [template, q.job(pods, template)]


@pytest.mark.parametrize(
    ("profile", "expected"),
    [
        ("0.15", ("inadmissible", "Constraints", "CELSelectors")),
        ("0.18", ("inadmissible", "Constraints")),
        ("0.19", ADMITTED),
    ],
)
def test_21_a_constraint_and_a_selector(profile, expected):
    manifests = asking(k.request("gpu", GPU, 2, k.where("index", "< 2")), constraints=[k.match(k.ROOT)])
    assert q.outcome(q.judge([queue()], manifests, kueueProfile=profile, **BOTH)) == expected


def test_22_the_check_of_selectors_ignores_the_pod_count():
    only_one = k.where("index", "== 0")
    result = q.judge([queue()], shape(1, 2, only_one))
    assert (q.outcome(result), result["findings"][0]["retryable"]) == (("inadmissible", "TooFewDevices"), True)
    assert "no autoscaler" in result["summary"]
    assert q.outcome(q.judge([queue()], shape(4, 1, only_one))) == ADMITTED


def test_23_first_available():
    manifests = asking(k.first_available("gpu", two=k.ask(GPU, 2), one=k.ask()))
    old = q.judge([queue()], manifests, kueueProfile="0.14")
    assert (q.outcome(old), q.charges(old)) == (ADMITTED, {})
    assert "firstAvailable, for which Kueue 0.14 charges 0" in old["notes"][0]
    assert q.outcome(q.judge([queue()], manifests)) == ("inadmissible", "FirstAvailable")


def test_24_admin_access_to_all():
    manifests = asking(k.request("gpu", NIC, None, adminAccess=True))
    mapped = [{"name": "gpu", "deviceClassNames": [NIC]}]
    result = q.judge([queue()], manifests, deviceClassMappings=mapped)
    assert q.outcome(result) == ("inadmissible", "AdminAccess", "AllocationModeAll")
    assert [each["acceptedSince"] for each in result["findings"]] == ["main", "main"]
    newest = q.judge([queue()], manifests, kueueProfile="main")
    assert (q.outcome(newest), q.charges(newest)) == (ADMITTED, {})


def test_25_a_class_that_is_not_mapped():
    (finding,) = q.judge([queue()], asking(k.request("nic", NIC)))["findings"]
    path = "spec.podSets[0].template.spec.resourceClaims[0].resourceClaimTemplateName"
    assert (finding["code"], finding["path"]) == ("ClassNotMapped", path)


def test_26_a_resource_that_is_not_covered():
    result = q.judge([queue(), *q.partitions()], asking(k.request("part", q.MIG)), **BOTH)
    assert q.outcome(result) == ("inadmissible", "ResourceNotCovered")


def test_27_a_counter_is_charged_at_its_largest():
    objects = [queue(groups=[q.group({"f1": {"gpu-memory": "40Gi"}})]), *q.partitions()]
    loose = q.judge(objects, asking(k.request("part", q.MIG), pods=3), **BOTH)
    text = q.line(loose, "gpu-memory")["text"]
    assert (q.outcome(loose), text["charge"], text["overBy"]) == (EXCEEDS, "60Gi", "20Gi")
    small = q.judge(objects, asking(k.request("part", q.MIG, 1, k.where("size", '== "5Gi"')), pods=3), **BOTH)
    assert (q.outcome(small), q.charges(small)) == (ADMITTED, {"gpu-memory": "15Gi"})


def test_28_an_extended_resource_shares_the_quota_of_its_class():
    objects = [queue(), k.device_class(GPU, extendedResourceName="example.com/gpu")]
    result = q.judge(objects, shape(2, 1, requests={"example.com/gpu": "1"}), **BOTH)
    assert (q.outcome(result), q.charges(result)) == (ADMITTED, {"gpu": "4"})
