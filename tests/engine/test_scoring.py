"""The node that is named is one that the scheduler would pick. The recorded suite has its scores."""

import pytest

from tests.engine import builders as k

BUSY = [k.node("a"), k.node("b"), k.pod("web", nodeName="a", requests={"cpu": "32", "memory": "256Gi"})]
SHAPE = {"shape": [{"utilization": 0, "score": 0}, {"utilization": 100, "score": 10}]}


def nodes_of(objects, workload, **options):
    return [each["node"] for each in k.answer(objects, workload, **options)["placements"]]


@pytest.mark.parametrize(
    ("strategy", "node"),
    [
        (None, "b"),
        ("MostAllocated", "a"),
        ({"type": "MostAllocated", "resources": [{"name": "cpu", "weight": 1}]}, "a"),
        ({"type": "RequestedToCapacityRatio", "requestedToCapacityRatio": SHAPE}, "a"),
    ],
)
def test_the_strategy_spreads_or_packs(strategy, node):
    settings = {"scoringStrategy": strategy} if strategy else None
    assert nodes_of(BUSY, k.pod("app", requests={"cpu": "1", "memory": "8Gi"}), settings=settings) == [node]


@pytest.mark.parametrize("strategy", ["Packed", 3, {"type": "RequestedToCapacityRatio"}])
def test_a_bad_strategy_is_invalid_and_named(strategy):
    report = k.report(BUSY, k.pod("app"), settings={"scoringStrategy": strategy})
    assert (report["verdict"], "scoringStrategy" in report["errors"][0]["path"]) == ("invalid", True)


def test_a_deployment_is_spread_over_zones_even_where_a_job_is_packed():
    nodes = [k.node(name, {k.ZONE: name[0]}) for name in ("a1", "a2", "b1")]
    options = {"settings": {"scoringStrategy": {"type": "MostAllocated"}}}
    assert nodes_of(nodes, k.deployment("app", 2, requests={"cpu": "4"}), **options) == ["a1", "b1"]
    assert nodes_of(nodes, k.job("app", 2, requests={"cpu": "4"}), **options) == ["a1", "a1"]
