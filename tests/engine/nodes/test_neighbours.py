"""Topology spread, pod affinity and anti-affinity."""

import pytest

from tests.engine.builders import answer, deployment, kube, node, pod
from tests.engine.nodes.support import apart, feasible, hosts_of, message, near, resident, term

WEB = {"app": "web"}
ZONES = [node("a", {"zone": "x"}), node("b", {"zone": "x"}), node("c", {"zone": "y"})]
SKEWED = "node(s) didn't match pod topology spread constraints"


def spread(**fields):
    return [term("web", "zone", maxSkew=1, whenUnsatisfiable="DoNotSchedule") | fields]


def spreading(labels=WEB, **fields):
    return pod("p", labels=labels, topologySpreadConstraints=spread(**fields))


@pytest.mark.parametrize(
    ("workload", "nodes"),
    [
        (spreading(), "c"),
        (spreading(maxSkew=2), "abc"),
        (spreading(whenUnsatisfiable="ScheduleAnyway"), "abc"),
        (spreading({"app": "other"}), "abc"),
        (spreading(labelSelector={}), "abc"),
        (spreading(WEB | {"rev": "1"}, matchLabelKeys=["rev"]), "c"),
        (spreading(WEB | {"rev": "2"}, matchLabelKeys=["rev"]), "abc"),
    ],
)
def test_spread(workload, nodes):
    assert feasible([*ZONES, resident("r", "a", WEB | {"rev": "1"})], workload) == list(nodes)


@pytest.mark.parametrize("metadata", [{"namespace": "other"}, {"deletionTimestamp": "2026-01-01T00:00:00Z"}])
def test_pods_that_spread_does_not_count(metadata):
    assert feasible([*ZONES, resident("r", "a", WEB, metadata)], spreading()) == ["a", "b", "c"]


def test_with_too_few_domains_the_emptiest_counts_as_empty():
    objects = [*ZONES, node("d"), resident("r", "a", WEB), resident("s", "c", WEB)]
    assert feasible(objects, spreading(minDomains=2)) == ["a", "b", "c"]
    assert message(objects, spreading(minDomains=3)) == f"1 {SKEWED} (missing required label), 3 {SKEWED}"


def test_a_tainted_domain_counts_unless_taints_are_honoured():
    closed = node("c", {"zone": "y"}, taints=[{"key": "closed", "effect": "NoSchedule"}])
    objects = [ZONES[0], closed, resident("r", "a", WEB)]
    assert feasible(objects, spreading()) == []
    assert feasible(objects, spreading(nodeTaintsPolicy="Honor")) == ["a"]


@pytest.mark.parametrize(("policy", "nodes"), [({}, ["a", "b"]), ({"nodeAffinityPolicy": "Ignore"}, [])])
def test_a_domain_outside_the_node_selector_counts_only_if_that_is_ignored(policy, nodes):
    workload = pod("p", labels=WEB, nodeSelector={"zone": "x"}, topologySpreadConstraints=spread(**policy))
    assert feasible([*ZONES, resident("r", "a", WEB)], workload) == nodes


@pytest.mark.parametrize(
    ("rules", "hosts"),
    [
        ({"topologySpreadConstraints": spread()}, "acac"),
        ({"affinity": apart(term("web", "zone"))}, "ac"),
        ({"affinity": near(term("web", "zone")), "requests": {"cpu": "64"}}, "ab"),
    ],
)
def test_each_replica_sees_those_before(rules, hosts):
    assert hosts_of(answer(ZONES, deployment("web", 4, **rules))) == list(hosts)


def test_only_a_pod_that_matches_its_own_affinity_may_be_the_first():
    affinity = near(term("web", "zone"))
    assert feasible([*ZONES, node("d")], pod("p", labels=WEB, affinity=affinity)) == ["a", "b", "c"]
    assert message(ZONES, pod("p", affinity=affinity)) == "3 node(s) didn't match pod affinity rules"


def test_one_pod_must_match_every_affinity_term():
    objects = [*ZONES, resident("r", "a", WEB), resident("s", "a", {"app": "db"})]
    assert feasible(objects, pod("p", affinity=near(term("web"), term("web", "zone")))) == ["a"]
    assert feasible(objects, pod("p", affinity=near(term("web"), term("db")))) == []


@pytest.mark.parametrize(
    ("fields", "nodes"),
    [
        ({}, "a"),
        ({"namespaces": ["shop"]}, "b"),
        ({"namespaceSelector": {}}, "abc"),
        ({"namespaceSelector": {"matchLabels": {"team": "sales"}}}, "b"),
        ({"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "ops"}}, "namespaces": ["ml"]}, "ac"),
        ({"namespaceSelector": {}, "matchLabelKeys": ["rev"]}, "b"),
        ({"namespaceSelector": {}, "mismatchLabelKeys": ["rev"]}, "ac"),
    ],
)
def test_the_pods_that_a_term_means(fields, nodes):
    shop = kube("Namespace", "shop", "v1", {"labels": {"team": "sales"}})
    homes = {"a": "ml", "b": "shop", "c": "ops"}
    pods = [resident("r", host, WEB | {"rev": host}, {"namespace": home}) for host, home in homes.items()]
    workload = pod("p", labels={"rev": "b"}, affinity=near(term("web", **fields)))
    assert feasible([*ZONES, shop, *pods], workload) == list(nodes)


def test_anti_affinity_works_both_ways():
    objects = [*ZONES, resident("r", "a", {"app": "db"}), resident("s", "c", affinity=apart(term("web")))]
    assert message(objects, pod("p", labels=WEB, affinity=apart(term("db", "zone")))) == (
        "1 node(s) didn't satisfy existing pods anti-affinity rules, 2 node(s) didn't match pod anti-affinity rules"
    )
