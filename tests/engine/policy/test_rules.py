"""Each rule beyond the worked cases: true, false and unknown."""

import pytest

import allocator
from benchmarks import objects as k
from tests.engine.policy.support import (
    PREFERRED,
    REQUIRED,
    avoiding,
    deny,
    expression,
    granting,
    judged,
    pod,
    priority_class,
    requiring,
    world,
)

YES, NO, UNKNOWN = "matched", "notMatched", "unknown"
BRIEFLY = {"key": "a", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 5}
ZONES = requiring(("zone", "In", "a", "b"))
TWO = k.claim("two", k.request("r", "gpu", 2))
TOLERANT = k.claim("t", k.request("r", "gpu", tolerations=[{"key": "hot", "operator": "Exists"}]))
MIXED = k.claim("m", k.first_available("r", a=k.ask("gpu", 1), b=k.ask("tpu", 9)))
TWICE = [{"name": name, "resourceClaimName": "two"} for name in "ab"]
LOST = [{"name": "lost", "resourceClaimName": "lost"}]
BY_NAME = {
    "nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [{"matchFields": [expression("metadata.name", "In", "us1")]}]}}
}
STARTER = {"name": "init", "image": "i", "resources": {"limits": {"example.com/gpu": "3"}}}


def outcome(rules, workload, **options):
    return judged([deny(rules, "priv")], workload, **options)["trace"][0]["outcome"]


@pytest.mark.parametrize(
    ("rules", "workload", "expected"),
    [
        ("namespaceSelector: {team: ml}", pod(namespace="new"), UNKNOWN),
        ("namespaceSelector: {matchNames: [new]}", pod(namespace="new"), YES),
        ("namespaceSelector: {matchNames: [ml], matchLabels: {team: ml}}", pod(namespace="new"), NO),
        ("{namespaceSelector: {team: ml}, schedulerNames: [other]}", pod(namespace="new"), NO),
        ("podSelector: [{key: a, operator: NotIn, values: [b]}]", pod(), YES),
        ("podSelector: {a: b}", pod(labels={"a": "c"}), NO),
        ("priorityClassNames: ['']", pod(), YES),
        ("priorityClassNames: ['']", pod(priorityClassName="low"), NO),
        ("tolerations: ['']", pod(), YES),
        ("tolerations: ['']", pod(tolerations=[BRIEFLY]), NO),
        ("tolerations: [{key: a, operator: Exists}]", pod(tolerations=[BRIEFLY]), NO),
        ("tolerations: [{key: a, operator: Exists, effect: NoExecute}]", pod(tolerations=[BRIEFLY]), YES),
        (
            "tolerations: [{key: a, operator: Exists, effect: NoExecute, tolerationSeconds: 6}]",
            pod(tolerations=[BRIEFLY]),
            NO,
        ),
        ("nodeSelectors: ['']", pod(), YES),
        ("nodeSelectors: ['']", pod(nodeSelector={"a": "b"}), NO),
        ("nodeSelectors: [{}]", pod(nodeSelector={"a": "b"}), YES),
        ("nodeAffinities: ['']", pod(affinity=BY_NAME), NO),
        ("nodeAffinities: [{key: zone, operator: In, values: [b]}]", pod(affinity=ZONES), YES),
        ("nodeAffinities: [{key: zone, operator: In, values: [b, c]}]", pod(affinity=ZONES), NO),
        (f"nodeAffinities: {{{PREFERRED}: [{{key: zone, operator: In}}]}}", pod(affinity=ZONES), NO),
        (f"nodeAffinities: {{{PREFERRED}: ['']}}", pod(affinity=ZONES), YES),
        (
            "podAntiAffinities: [{matchExpressions: [{key: app, operator: In, values: [a]}]}]",
            pod(affinity=avoiding()),
            YES,
        ),
        ("podAntiAffinities: [{topologyKey: zone}]", pod(affinity=avoiding(REQUIRED)), NO),
        ("podAffinities: [{}]", pod(affinity=avoiding()), NO),
        ("crossNamespaceAffinity: false", pod(), YES),
        ("crossNamespaceAffinity: true", pod(affinity=avoiding(REQUIRED, namespaces=["web", "ml"])), YES),
        ("subjects: [{kind: Group, name: 'system:serviceaccounts:web'}]", pod(), YES),
        ("subjects: [{kind: User, name: 'system:serviceaccount:web:default'}]", pod(), YES),
        ("subjects: [{kind: User, name: ann}]", pod(), NO),
        ("rbacUse: true", pod(), UNKNOWN),
        ("rbacUse: true", granting("") + pod(), YES),
        ("rbacUse: true", granting(verbs=["*"], apiGroups=["*"], resources=["*"], resourceNames=[]) + pod(), YES),
        ("rbacUse: true", granting(verbs=["get"]) + pod(), NO),
        ("rbacUse: true", granting(resourceNames=["other"]) + pod(), NO),
        ("rbacUse: true", granting()[1:] + pod(), UNKNOWN),
        ("reachableNodes: {region: eu-1}", pod(affinity=BY_NAME), NO),
        ("reachableNodes: {region: eu-1}", pod(nodeName="us1"), NO),
        ("reachableNodes: {region: eu-1}", pod(nodeName="gone"), UNKNOWN),
        ("reachableNodes: {region: eu-2}", pod(tolerations=[{"key": "gpu"}]), YES),
        ("devices: {classNames: ['']}", pod(), YES),
        ("devices: {classNames: ['']}", pod(requests={"example.com/gpu": "1"}), NO),
        ("devices: {classNames: ['']}", pod(resourceClaims=LOST), UNKNOWN),
        ("devices: {minCount: 3}", pod(TWO, resourceClaims=TWICE), NO),
        ("devices: {minCount: 2}", pod(TWO, resourceClaims=TWICE + LOST), YES),
        ("devices: {minCount: 3}", pod(TWO, resourceClaims=TWICE + LOST), UNKNOWN),
        ("devices: {classNames: [gpu], minCount: 2}", pod(MIXED), NO),
        ("devices: {minCount: 9}", pod(MIXED), YES),
        ("devices: {allocationMode: All}", pod(TWO), NO),
        ("devices: {adminAccess: false, allocationMode: ExactCount}", pod(TWO), YES),
        ("devices: {toleratesTaintKeys: ['*']}", pod(TWO), NO),
        ("devices: {toleratesTaintKeys: ['*']}", pod(TOLERANT), YES),
        ("devices: {toleratesTaintKeys: [cold]}", pod(TOLERANT), NO),
        (
            "devices: {classNames: [gpu], minCount: 4}",
            pod(TWO, requests={"deviceclass.resource.kubernetes.io/gpu": "2"}),
            YES,
        ),
        ("devices: {minCount: 1}", pod(requests={"example.com/plugin": "2"}), NO),
        ("devices: {minCount: 3}", pod(requests={"example.com/gpu": "2"}, initContainers=[STARTER]), YES),
        ("devices: {minCount: 4}", pod(requests={"example.com/gpu": "2"}, initContainers=[STARTER]), NO),
        (
            "devices: {minCount: 5}",
            pod(requests={"example.com/gpu": "2"}, initContainers=[STARTER | {"restartPolicy": "Always"}]),
            YES,
        ),
        ("condition: namespaceObject.metadata.labels.team == 'web'", pod(), YES),
        ("condition: namespaceObject.metadata.name == 'new'", pod(namespace="new"), UNKNOWN),
        ("condition: claims[0].name == 'two' && claims[0].spec.devices.requests[0].exactly.count == 2", pod(TWO), YES),
        ("condition: size(claims) > 0", pod(resourceClaims=LOST), UNKNOWN),
        ("condition: request.userInfo.username == '' && request.userInfo.groups == []", pod(), YES),
        ("condition: object.spec.serviceAccountName == 'default'", pod(), YES),
        ("condition: object.metadata.name", pod(), UNKNOWN),
    ],
    ids=lambda value: value[:50] if isinstance(value, str) else "",
)
def test_rule(rules, workload, expected):
    assert outcome(rules, workload) == expected


def test_the_global_default_class_and_an_unset_field_are_one_value():
    extra = [priority_class("usual", 5, globalDefault=True)]
    assert outcome("priorityClassNames: [usual]", pod(), extra=extra) == YES
    assert outcome("priorityClassNames: ['']", pod(priorityClassName="usual"), extra=extra) == YES


@pytest.mark.parametrize("requester", ["ann", {"user": "ann"}, {"name": "bob", "groups": ["ops"]}])
def test_the_requester_is_a_second_identity(requester):
    assert outcome("subjects: [{kind: User, name: ann}, {kind: Group, name: ops}]", pod(), requester=requester) == YES
    extra = granting(subject={"kind": "Group", "name": "ops"})
    assert (outcome("rbacUse: true", pod(), extra=extra, requester=requester) == YES) == ("groups" in requester)


@pytest.mark.parametrize("requester", [7, ["ann"], {"username": 7}, {"group": []}, {"user": "a", "groups": "ops"}])
def test_a_bad_requester_is_refused(requester):
    with pytest.raises(allocator.InputError, match="requester"):
        judged("", requester=requester)


def test_cordons_and_passing_taints_do_not_put_a_node_out_of_reach():
    taints = [
        {"key": "node.kubernetes.io/unreachable", "effect": "NoSchedule"},
        {"key": "a", "effect": "PreferNoSchedule"},
    ]
    extra = [k.node(f"ap{n}", {"region": "ap"}, unschedulable=True, taints=taints) for n in range(7)]
    (rule,) = judged([deny("reachableNodes: {region: ap}")], extra=extra)["trace"][0]["rules"]
    assert rule["witnesses"] == [f"ap{n}" for n in range(5)]
    assert "and 2 more" in rule["detail"]


def test_a_node_pool_reaches_any_value_of_a_well_known_key_that_it_leaves_open():
    def pool(**spec):
        return [k.kube("NodePool", "spare", "karpenter.sh/v1", spec={"template": {"spec": spec}})]

    rule, zone = "reachableNodes: {topology.kubernetes.io/zone: mars}", "topology.kubernetes.io/zone"
    assert outcome(rule, pod(), extra=pool()) == YES
    assert outcome(rule, pod(nodeSelector={zone: "venus"}), extra=pool()) == NO
    assert outcome(rule, pod(), extra=pool(requirements=[expression(zone, "In", "venus")])) == NO
    assert outcome(rule, pod(), extra=pool(taints=[{"key": "a", "effect": "NoSchedule"}])) == NO
    assert outcome(rule, pod(nodeName="us1"), extra=pool()) == NO


@pytest.mark.parametrize("extra", [[], k.pool("inferred", k.GPU, [k.device("d")])])
def test_reach_is_unknown_without_nodes(extra):
    objects = [each for each in world() if each["kind"] != "Node"]
    assert outcome("reachableNodes: {region: eu-1}", pod(), objects=objects, extra=extra) == UNKNOWN
