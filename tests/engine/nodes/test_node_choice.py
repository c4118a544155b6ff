"""Cordons, taints, node selectors and node affinity."""

import pytest

from tests.engine.builders import kube, node, pod
from tests.engine.nodes.support import feasible, message, named, node_affinity, requirement

NODES = [node("a", {"size": "007"}), node("b", {"size": "10"}), node("c", {"size": "big"}), node("d")]


def tainted(key="team", effect="NoSchedule"):
    return [node("a", taints=[{"key": key, "value": "ml", "effect": effect}])]


def test_a_cordon_can_be_tolerated():
    cordoned = [node("a", unschedulable=True)]
    toleration = {"key": "node.kubernetes.io/unschedulable", "operator": "Exists"}
    assert message(cordoned, pod("p")) == "1 node(s) were unschedulable"
    assert feasible(cordoned, pod("p", tolerations=[toleration])) == ["a"]


@pytest.mark.parametrize(
    ("toleration", "fits"),
    [
        ({"operator": "Exists"}, True),
        ({"operator": "Exists", "effect": "NoExecute"}, False),
        ({"key": "team", "operator": "Exists"}, True),
        ({"key": "team", "value": "ml"}, True),
        ({"key": "team", "value": "web"}, False),
        ({"key": "team"}, False),
    ],
)
def test_toleration_forms(toleration, fits):
    assert bool(feasible(tainted(), pod("p", tolerations=[toleration]))) == fits


def test_only_hard_taints_keep_a_pod_off():
    assert message(tainted(effect="NoExecute"), pod("p")) == "1 node(s) had untolerated taint(s)"
    assert feasible(tainted(effect="PreferNoSchedule"), pod("p")) == ["a"]


def test_a_new_pod_tolerates_a_node_that_is_not_ready_unless_it_names_that_taint():
    key = "node.kubernetes.io/not-ready"
    assert feasible(tainted(key, "NoExecute"), pod("p")) == ["a"]
    assert feasible(tainted(key, "NoExecute"), pod("p", tolerations=[{"key": key, "value": "other"}])) == []


@pytest.mark.parametrize(
    ("test", "nodes"),
    [
        (("In", "10", "big"), "bc"),
        (("NotIn", "10"), "acd"),
        (("Exists",), "abc"),
        (("DoesNotExist",), "d"),
        (("Gt", "7"), "b"),
        (("Lt", "10"), "a"),
        (("Gt", "big"), ""),
        (("Lt", str(2**63)), ""),
    ],
)
def test_operators(test, nodes):
    affinity = node_affinity({"matchExpressions": [requirement("size", *test)]})
    assert feasible(NODES, pod("p", affinity=affinity)) == list(nodes)


def test_a_label_beyond_64_bits_is_not_a_number():
    nodes = [node("a", {"size": str(2**63 - 1)}), node("b", {"size": str(2**63)})]
    affinity = node_affinity({"matchExpressions": [requirement("size", "Gt", "1")]})
    assert feasible(nodes, pod("p", affinity=affinity)) == ["a"]


def test_terms_are_alternatives_and_the_node_selector_holds_for_all():
    affinity = node_affinity(named("a"), {}, named("b"))
    assert feasible(NODES, pod("p", affinity=affinity)) == ["a", "b"]
    assert feasible(NODES, pod("p", affinity=affinity, nodeSelector={"size": "10"})) == ["b"]


def test_nodes_that_no_term_names_are_not_looked_at():
    big = pod("p", affinity=node_affinity(named("a"), named("gone")), requests={"cpu": "100"})
    assert message(NODES, big) == "1 Insufficient cpu, 3 node(s) didn't satisfy plugin(s) [NodeAffinity]"


def test_excluding_by_name_is_an_ordinary_mismatch():
    elsewhere = pod("p", affinity=node_affinity(named("a", operator="NotIn")))
    assert message(NODES[:1], elsewhere) == "1 node(s) didn't match Pod's node affinity/selector"


def test_a_term_with_two_names_conflicts():
    assert message(NODES, pod("p", affinity=node_affinity(named("a", "b")))) == "pod affinity terms conflict"


def test_a_runtime_class_adds_its_selector_and_tolerations():
    scheduling = {"nodeSelector": {"kubernetes.io/hostname": "a"}, "tolerations": [{"operator": "Exists"}]}
    runtime = kube("RuntimeClass", "vm", "node.k8s.io/v1", handler="vm", scheduling=scheduling)
    assert feasible([*tainted(), node("b"), runtime], pod("p", runtimeClassName="vm")) == ["a"]
