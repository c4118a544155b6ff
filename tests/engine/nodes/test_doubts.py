"""Where a real scheduler may answer otherwise, the answer says so."""

import pytest

from tests.engine import builders as k
from tests.engine.builders import GPU, answer, codes, gpu_node, node, pod
from tests.engine.nodes.support import ON_1_34, apart, container, requirement, resident, term

RESOURCE, DEFECT = "example.com/gpu", "KnownSchedulerDefect"
HUGE = {"cpu": "1", "hugepages-2Mi": "2Mi"}


def caveats(objects, *workload, **options):
    return codes(answer(objects, *workload, explain=False, **options)["caveats"])


def serving(name):
    return k.device_class(name, "true", extendedResourceName=RESOURCE)


def avoiding(namespace_selector):
    return pod("p", affinity=apart(term("web", namespaceSelector=namespace_selector)))


@pytest.mark.parametrize(
    ("room", "needs", "found"),
    [({}, HUGE, [DEFECT]), ({"hugepages-2Mi": "0"}, HUGE, []), ({}, HUGE | {RESOURCE: "1"}, [])],
)
def test_1_34_overlooks_a_native_resource_that_a_node_does_not_list(room, needs, found):
    workload = pod("p", containers=[container("a", needs)])
    assert caveats([node("a", room=room)], workload, **ON_1_34) == found
    assert caveats([node("a", room=room)], workload) == []


def test_1_34_picks_any_class_of_a_shared_name():
    objects, workload = [serving("one"), *gpu_node("a")], pod("p", requests={RESOURCE: "1"})
    assert caveats(objects, workload, **ON_1_34) == []
    assert caveats([*objects, serving("other")], workload, **ON_1_34) == [DEFECT]


def test_1_34_serves_a_resource_twice_for_a_pod_with_a_claim():
    objects, wanted = [serving("one"), *gpu_node("a", room={RESOURCE: "1"})], k.claim("c", k.request("r", GPU))
    assert caveats(objects, pod("p", requests={RESOURCE: "1"}), **ON_1_34) == ["DevicePluginOverlap"]
    assert DEFECT in caveats(objects, wanted, pod("p", wanted, requests={RESOURCE: "1"}), **ON_1_34)


def test_a_negative_namespace_selector_matches_too_much_in_the_scheduler():
    objects = [node("a"), k.kube("Namespace", "ml", "v1")]
    assert caveats(objects, avoiding({"matchExpressions": [requirement("team", "NotIn", "ml")]})) == [DEFECT]
    assert caveats(objects, avoiding({"matchExpressions": [requirement("team", "In", "ml")]})) == []
    assert caveats(objects, avoiding({})) == []


def test_labels_of_namespaces_are_unknown_without_them():
    guard = resident("r", "a", affinity=avoiding({"matchLabels": {"team": "ml"}})["spec"]["affinity"])
    assert caveats([node("a"), guard], pod("p")) == ["NoNamespaces"]
    assert caveats([node("a")], avoiding({"matchLabels": {"kubernetes.io/metadata.name": "ml"}})) == []


def test_before_1_36_an_error_may_depend_on_the_order_of_pools():
    objects = [*gpu_node("a"), *k.pool("a", GPU, [k.device("bare")], name="0-first", generation=2)]
    wanted = k.claim("c", k.request("r", GPU, 1, k.where("index", "== 0")))
    assert answer(objects, wanted, **ON_1_34)["verdict"] == "error"
    assert caveats(objects, wanted, **ON_1_34) == ["DeviceOrder"]
    assert caveats(objects, wanted) == []
