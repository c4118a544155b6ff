"""The algebra against sets that are written out, and the reading of pools."""

import random

import pytest

from allocator.kube import load_objects
from allocator.kube.core import Pod
from allocator.kube.decoding import decode
from allocator.kube.meta import LabelSelector, LabelSelectorRequirement
from allocator.kube.paths import render
from allocator.nodes.node_pools import read_pools
from allocator.nodes.requirements import REGION, Requirement, incompatible_key, requirements_of
from allocator.provisioning import faults
from benchmarks.provisioning import ZONE, node_pool, requirement
from tests.engine.provisioning import world as w

NAMED = ["0", "2", "3", "5", "x", "y"]
# Each number has a spelling that no requirement names, as it has among real labels.
UNIVERSE = {*NAMED, "other", *(f"{number:03d}" for number in range(-3, 10))}
COMPARE = {"Gt": int.__gt__, "Gte": int.__ge__, "Lt": int.__lt__, "Lte": int.__le__}


def meets(value, operator, values):
    if operator in COMPARE:
        return value.lstrip("-").isdigit() and COMPARE[operator](int(value), int(values[0]))
    return {"In": value in values, "NotIn": value not in values, "Exists": True, "DoesNotExist": False}[operator]


def drawn(chance):
    """A requirement made of a few expressions, and the values that meet them all."""
    found, allowed, least = Requirement.of("Exists"), set(UNIVERSE), [None]
    for _ in range(chance.randint(1, 3)):
        operator = chance.choice(["In", "NotIn", "NotIn", "Exists", "DoesNotExist", *COMPARE])
        values = [str(chance.randint(0, 6))] if operator in COMPARE else chance.sample(NAMED, chance.randint(1, 4))
        least.append(chance.choice([None, 1, 2, 3]))
        found &= Requirement.of(operator, values, least[-1])
        allowed = {value for value in allowed if meets(value, operator, values)}
    assert found.min_values == max(filter(None, least), default=None)
    return found, allowed


def allowed_by(found):
    return set(filter(found.allows, UNIVERSE))


def is_negative(allowed):
    """Empty, or open-ended and without some value that its bounds let through."""
    unnamed = allowed - set(NAMED)
    within = {v for v in NAMED if (f"{int(v):03d}" if v.isdigit() else "other") in unnamed}
    return not allowed or bool(within - allowed)


@pytest.mark.parametrize("seed", range(4))
def test_the_algebra_agrees_with_brute_force(seed):
    chance = random.Random(seed)
    for _ in range(1500):
        (one, ones), (other, others) = drawn(chance), drawn(chance)
        assert (allowed_by(one), one.empty, one.negative) == (ones, not ones, is_negative(ones))
        assert one & other == other & one
        assert allowed_by(one & other) == ones & others
        overlap = bool(ones & others) or (is_negative(ones) and is_negative(others))
        assert one.overlaps(other) == overlap
        assert (incompatible_key({"k": one}, {"k": other}) is None) == overlap
        assert (incompatible_key({}, {"k": other}) is None) == is_negative(others)
        assert incompatible_key({}, {"k": other, ZONE: one}, ["k"]) is None
        entries = [(each["operator"], each.get("values", [])) for each in one.expressions("k")]
        assert {value for value in UNIVERSE if all(meets(value, *each) for each in entries)} == ones


def test_old_keys_are_renamed():
    old = LabelSelectorRequirement(key="failure-domain.beta.kubernetes.io/zone", operator="In", values=("a", "b"))
    assert requirements_of({ZONE: "a"}, [old]) == {ZONE: Requirement(frozenset("a"))}


def read(raw):
    (found,) = read_pools(load_objects([raw]))
    return found


@pytest.mark.parametrize(
    ("pool", "code", "text"),
    [
        (node_pool("p", requirement("a", "In")), "PoolInvalid", "requirements[0].values: `In` needs a value"),
        (node_pool("p", requirement("a", "Gt", "-1")), "PoolInvalid", "not negative"),
        (node_pool("p", requirement("a", "Lte", "1", "2")), "PoolInvalid", "one whole number"),
        (node_pool("p", requirement("a", "Equals", "1")), "PoolInvalid", "requirements[0].operator"),
        (node_pool("p", requirement("a", "Exists", minValues=51)), "PoolInvalid", "between 1 and 50"),
        (node_pool("p", requirement("kubernetes.io/hostname", "Exists")), "PoolInvalid", "Karpenter reserves"),
        (node_pool("p", requirement("karpenter.sh/mine", "Exists")), "PoolInvalid", "Karpenter reserves"),
        (node_pool("p", *[requirement("a", "Exists")] * 101), "PoolInvalid", "at most 100"),
        (node_pool("p", weight=0), "PoolInvalid", "spec.weight"),
        (node_pool("p", limits={"cpu": "lots"}), "PoolInvalid", "spec.limits[cpu]"),
        (node_pool("p") | {"spec": None}, "PoolInvalid", "spec.template: is required"),
        (node_pool("p", replicas=0), "PoolStatic", "spec.replicas"),
        (node_pool("p") | {"metadata": {"name": "p", "deletionTimestamp": "2026-01-01T00:00:00Z"}}, "PoolDeleting", ""),
        (node_pool("p") | {"status": {"conditions": [{"type": "Ready", "status": "False"}]}}, "PoolNotReady", "False"),
        (node_pool("p") | {"status": {"conditions": [{"type": "Ready", "status": "True"}]}}, "", ""),
    ],
)
def test_a_skipped_pool_says_why(pool, code, text):
    assert read(pool).code == code
    assert text in read(pool).reason


def test_a_what_if_is_refused_only_for_what_cannot_be_decoded():
    assert faults(node_pool("p", weight=0)) == []
    found = faults(node_pool("p", {"key": "a", "operator": "Gt", "values": [2]}, weight="1"))
    assert [render(path) for path, _ in found] == ["spec.template.spec.requirements[0].values[0]", "spec.weight"]


GPU_TAINT = {"key": "gpu", "effect": "NoSchedule"}
EITHER = w.requiring(requirement(REGION, "In", "eu"), requirement(REGION, "In", "us"))


@pytest.mark.parametrize(
    ("pool", "spec", "labels", "expected"),
    [
        (node_pool("p"), {}, {REGION: "us"}, True),
        (node_pool("p"), {"nodeSelector": {REGION: "eu"}}, {REGION: "us"}, False),
        (node_pool("p"), EITHER, {REGION: "us"}, True),
        (node_pool("p", requirement(REGION, "In", "eu")), EITHER, {REGION: "us"}, False),
        (node_pool("p"), w.requiring(requirement("team", "NotIn", "x")), {"team": "y"}, False),
        (node_pool("p", requirement("team", "Exists")), {}, {"team": "y"}, True),
        (node_pool("p"), {"nodeSelector": {"kubernetes.io/hostname": "old"}}, {}, False),
        (node_pool("p", taints=[GPU_TAINT]), {}, {}, False),
        (node_pool("p", taints=[GPU_TAINT]), {"tolerations": [{"key": "gpu", "operator": "Exists"}]}, {}, True),
        (node_pool("p", taints=[GPU_TAINT | {"effect": "PreferNoSchedule"}]), {}, {}, True),
        (node_pool("p", replicas=2), {}, {}, True),
        (node_pool("p", weight=0), {}, {}, False),
    ],
)
def test_could_host(pool, spec, labels, expected):
    assert read(pool).could_host(decode(w.pod(**spec), Pod).spec, LabelSelector(match_labels=labels)) == expected
