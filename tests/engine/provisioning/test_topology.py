"""Spread and pod affinity on new nodes."""

import pytest

from benchmarks.provisioning import ZONE, node_pool, requirement
from tests.engine import builders as k
from tests.engine.provisioning import world as w
from tests.engine.provisioning.world import POOL, ask, replicas

HOSTNAME = "kubernetes.io/hostname"


def term(key, app="app"):
    return {"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}}


def rule(side, key, app="app"):
    return {"affinity": {side: {"requiredDuringSchedulingIgnoredDuringExecution": [term(key, app)]}}}


def spread(key=ZONE, when="DoNotSchedule", **more):
    return {"topologySpreadConstraints": [term(key) | {"maxSkew": 1, "whenUnsatisfiable": when, **more}]}


def running(name, zone, app="app", **spec):
    node = k.node(f"node-{name}", {ZONE: zone}, {"cpu": "1"})
    return [node, k.changed(w.pod(name, nodeName=f"node-{name}", **spec), {"labels": {"app": app}})]


def zones(result):
    return sorted((each["launch"]["zone"], each["podCount"]) for each in result["nodeClaims"])


def test_a_spread_ties_each_claim_to_a_zone():
    assert zones(ask([POOL], replicas(4, **spread()))) == [("a", 2), ("b", 2)]


def test_running_pods_count_toward_a_spread():
    objects = [POOL, *running("one", "a"), *running("two", "a")]
    assert zones(ask(objects, replicas(2, **spread()))) == [("b", 2)]


def test_a_zone_that_no_pool_offers_stops_a_spread():
    result = ask([POOL, *running("other", "c", app="other")], replicas(4, **spread()))
    found = w.reason(result, "partial")
    assert (result["provisioned"], found["code"]) == (2, "NoInstanceType")
    assert found["message"].startswith(f"Topology spread or pod affinity allows only {ZONE} In c.")


def test_a_soft_spread_is_given_up():
    result = ask([POOL, *running("other", "c", app="other")], replicas(4, **spread(when="ScheduleAnyway")))
    assert result["outcome"] == "provisioned"
    assert f"dropped the ScheduleAnyway spread over {ZONE}" in result["nodeClaims"][0]["relaxations"]


def test_a_spread_leaves_one_zone_where_min_values_asks_for_two():
    pool = node_pool("default", requirement(ZONE, "In", "a", "b", minValues=2))
    assert ask([pool], replicas(2))["outcome"] == "provisioned"
    assert w.reason(ask([pool], replicas(2, **spread())))["code"] == "NodeClaimInvalid"


@pytest.mark.parametrize("apart", [rule("podAntiAffinity", HOSTNAME), spread(HOSTNAME)])
def test_pods_that_keep_apart_get_a_node_each(apart):
    assert ask([POOL], replicas(3, **apart))["nodeClaimCount"] == 3


def test_a_claim_that_may_land_in_two_zones_blocks_both():
    result = ask([POOL], replicas(2, **rule("podAntiAffinity", ZONE)))
    found = w.reason(result, "partial")
    assert (found["code"], found["facts"]["counts"]) == ("TopologyUnsatisfiable", {"a": 1, "b": 1})


def test_the_anti_affinity_of_a_running_pod_closes_its_zone():
    objects = [POOL, *running("guard", "b", app="guard", **rule("podAntiAffinity", ZONE))]
    assert w.written(w.only(ask(objects, replicas(1))), ZONE)["values"] == ["a"]


def test_affinity_follows_a_running_pod_to_its_zone_but_not_to_its_node():
    objects = [POOL, *running("cache", "b", app="cache")]
    assert zones(ask(objects, replicas(1, **rule("podAffinity", ZONE, "cache")))) == [("b", 1)]
    refused = w.reason(ask(objects, replicas(1, **rule("podAffinity", HOSTNAME, "cache"))))
    assert "none of the pods that it selects would be on the new node" in refused["message"]


def test_a_pod_is_tried_again_once_the_one_that_it_follows_has_a_node():
    follower = replicas(1, cpu=2, **rule("podAffinity", HOSTNAME, "cache"))
    assert w.only(ask([POOL], follower, replicas(1, name="cache")))["pods"] == ["ml/cache-0", "ml/app-0"]


def test_many_replicas_that_spread_and_keep_apart_end_within_the_time_limit():
    result = ask([POOL], replicas(3000, **spread(), **rule("podAntiAffinity", HOSTNAME)))
    assert [each["count"] for each in result["launches"]] == [1500, 1500]
