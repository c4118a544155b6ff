import json
import random

import pytest
import yaml

import allocator
from allocator.policy import faults
from benchmarks import objects as k
from tests.engine.policy.support import REQUIRED, SPECS, deny, judged, mutated, pod, policy, world

TEAMS = "namespaces: [{key: team, operator: Exists}], podSelector: {}"


def upstream(spec, name="mySchedulingPolicy", version="policy/v1alpha1"):
    return policy(name, spec) | {"apiVersion": version}


def read(source, **options):
    (only,) = allocator.read_policies(source, **options)
    return only


def codes(source, **options):
    return {lint["code"] for lint in read(source, **options)["lints"]}


def errors(source):
    with pytest.raises(allocator.InputError) as caught:
        allocator.read_policies(source)
    return caught.value.errors


FINAL_TEXT = {
    "schedulerNames: {match: [green, mine]}": {"schedulerNames": {"match": ["green", "mine"]}},
    "schedulerNames: {match: []}": {},
    "tolerations: {match: [{key: a, operator: Equal, value: b, effects: NoSchedule}]}": {
        "tolerations": {"match": [{"key": "a", "operator": "Equal", "value": "b", "effect": "NoSchedule"}]}
    },
    "priorityClasseNames: {match: urgent}": {"priorityClassNames": {"match": ["urgent"]}},
    f"nodeAffinities: {{{REQUIRED}: {{match: [{{key: pci, operator: Exists, values: []}}]}}}}": {
        "nodeAffinities": {REQUIRED: {"match": [{"key": "pci", "operator": "Exists"}]}}
    },
}


@pytest.mark.parametrize(("rule", "canonical"), FINAL_TEXT.items())
def test_the_final_texts_examples_load(rule, canonical):
    found = read(upstream(f"{{action: allow, rules: {{{TEAMS}, {rule}}}}}"))
    scope = {"namespaceSelector": {"matchExpressions": [{"key": "team", "operator": "Exists"}]}}
    assert found["policy"]["spec"]["rules"] == scope | canonical
    assert found["policy"]["apiVersion"] == "policy.k8s.io/v1alpha1"
    assert "NameNotDNS" in {lint["code"] for lint in found["lints"]}


def test_they_share_a_name_so_they_do_not_load_together():
    found = errors([upstream(f"{{action: allow, rules: {{{rule}}}}}") for rule in FINAL_TEXT])
    assert [each["path"] for each in found] == ["metadata.name"] * 4


@pytest.mark.parametrize(
    "rules",
    [
        "nodeSelectors: {match: [{failure-domain.beta.kubernetes.io/region: ''}, {disk: ssd}, {disk: premium}]}",
        "tolerations: {match: [{key: project, operator: Nin, value: [a, b], effect: NoSchedule}]}",
        "tolerations: [{key: project, value: [a, b]}]",
        "tolerations: [{}]",
        "nodeAffinities: [{key: zone, operator: Nin, values: [a]}]",
        "namespaceSelector: {matchLabels: {a: b}, matchExpressions: [{key: a, operator: DoesNotExist}]}",
    ],
)
def test_never_matches(rules):
    assert "NeverMatches" in codes(deny(rules))


def test_the_pod_beside_the_reviews_policy_is_invalid():
    workload = pod(tolerations=[{"key": "project", "operator": "In", "value": ["a", "b"]}])
    trial = allocator.try_pod(allocator.load_cluster(world()), None, workload)
    assert {each["path"] for each in trial["errors"]} == {"spec.tolerations[0].operator", "spec.tolerations[0].value"}
    assert trial["workloads"] == []


@pytest.mark.parametrize(
    ("written", "canonical"),
    [
        ("nodeSelectors: [{match: [{disk: ssd}]}]", "nodeSelectors: {match: [{disk: ssd}]}"),
        ("priorityClassNames: [{match: urgent}]", "priorityClassNames: {match: [urgent]}"),
        ("priorityClasseName: [urgent]", "priorityClassNames: {match: [urgent]}"),
        (
            f"nodeAffinities: {{{REQUIRED}: [{{match: [{{key: a, operator: Exists}}]}}]}}",
            f"nodeAffinities: {{{REQUIRED}: {{match: [{{key: a, operator: Exists}}]}}}}",
        ),
        ("podSelector: {a: b}", "podSelector: {matchLabels: {a: b}}"),
        (
            "namespaces: {matchNames: [a]}",
            "namespaceSelector: {matchExpressions: [{key: kubernetes.io/metadata.name, operator: In, values: [a]}]}",
        ),
        ("tolerations: [{key: a, value: [b]}]", "tolerations: {match: [{key: a, value: b}]}"),
        ("podAffinities: [{}]", "podAffinities: {match: [{}]}"),
        ("devices: {classNames: []}", "devices: {minCount: 1}"),
        ("crossNamespaceAffinity: false", "crossNamespaceAffinity: false"),
        ("{rbacUse: false, devices: {}, tolerations: [], podSelector: {matchLabels: {}}, subjects: null}", "null"),
    ],
)
def test_spellings(written, canonical):
    found = read(deny(written))
    assert found["policy"]["spec"].get("rules") == yaml.safe_load(canonical)
    assert read(found["yaml"].encode())["policy"] == found["policy"]


def test_the_reviews_constraint_loads_as_a_legacy_draft():
    spec = "nodeSelectors: {required: {arch: [amd64, arm]}, default: {os: linux}, allowed: {region: []}}"
    draft = upstream(spec, "draft", "extensions/valpha1")
    assert (read(draft)["type"], codes(draft)) == ("constraint", {"LegacyDraft"})
    result = judged([draft], pod(nodeSelector={"arch": "arm", "region": "x"}, priorityClassName="low"))
    assert (result["decision"], result["patch"][0]["path"]) == ("allow", "/spec/nodeSelector/os")
    assert "constraint policies only" in errors(upstream("action: deny", version="extensions/valpha1"))[0]["message"]


@pytest.mark.parametrize(
    ("spec", "path", "words"),
    [
        ("{priority: '<exception,cluster,default>', action: deny}", "spec.priority", "placeholder"),
        ("{action: '<allow,deny>'}", "spec.action", "placeholder"),
        ("{allowedSchedulerNames: [a]}", "spec.allowedSchedulerNames", "withdrew"),
        ("{action: deny, priority: user}", "spec.priority", "gone from its final text"),
        ("{action: required}", "spec.action", "gone from its final text"),
        ("{action: deny, bindingMode: all}", "spec.bindingMode", "gone from its final text"),
        ("{action: deny, rules: {tolerations: [{keys: [a]}]}}", "spec.rules.tolerations[0].keys", "gone"),
        (
            "{action: deny, rules: {tolerations: [{operators: [Exists]}]}}",
            "spec.rules.tolerations[0].operators",
            "gone",
        ),
        ("{action: deny, rules: {affinities: {}}}", "spec.rules.affinities", "gone"),
        ("{action: deny, rules: {toleration: []}}", "spec.rules.toleration", "did you mean `tolerations`?"),
        ("{action: deny, rules: {schedulerNames: {matches: [a]}}}", "spec.rules.schedulerNames.matches", "`match`?"),
        (
            "{action: deny, rules: {podSelector: {matchLabel: a}}}",
            "spec.rules.podSelector.matchLabel",
            "`matchLabels`?",
        ),
        ("{action: deny, rules: {devices: {minCont: 2}}}", "spec.rules.devices.minCont", "`minCount`?"),
        ("{action: deny, podSelector: {a: b}}", "spec.podSelector", "under `spec.rules`"),
        ("{acton: deny}", "spec.acton", "`action`?"),
        ("{action: Deny}", "spec.action", "`deny`?"),
        (
            "{action: deny, rules: {namespaces: {a: b}, namespaceSelector: {a: b}}}",
            "spec.rules.namespaceSelector",
            "two",
        ),
        ("{action: deny, allowed: {schedulerNames: [a]}}", "spec.action", "not both"),
        ("{rules: {podSelector: {a: b}}}", "spec", "needs an `action`"),
        ("{default: {schedulerName: a}, rules: {schedulerNames: ['']}}", "spec.rules.schedulerNames", "only the rules"),
        ("{default: {tolerations: [{value: a}]}}", "spec.default.tolerations[0]", "operator: Exists"),
        ("{action: deny, rules: {podSelector: {a: 1}}}", "spec.rules.podSelector[a]", "quotes"),
        ("{action: deny, rules: {schedulerNames: [null]}}", "spec.rules.schedulerNames[0]", "not null"),
        ("{action: deny, rules: {tolerations: ['', {key: a}]}}", "spec.rules.tolerations[0]", "only entry"),
        ("{action: deny, rules: {devices: {classNames: ['', a]}}}", "spec.rules.devices.classNames", "nothing else"),
        ("{action: deny, rules: {devices: {minCount: 0}}}", "spec.rules.devices.minCount", "at least 1"),
        (
            "{action: deny, rules: {subjects: [{kind: ServiceAccount, name: a}]}}",
            "spec.rules.subjects[0].namespace",
            "req",
        ),
        ("{action: deny, rules: {condition: 'objekt.spec'}}", "spec.rules.condition", "does not compile"),
        ("{action: deny, rules: {condition: ' '}}", "spec.rules.condition", "blank"),
        (f"{{action: deny, rules: {{condition: 'true{' ' * 4093}'}}}}", "spec.rules.condition", "4,096"),
    ],
    ids=lambda value: value[:40],
)
def test_errors(spec, path, words):
    (error,) = errors(policy("p", spec))
    assert (error["object"], error["path"]) == ("SchedulingPolicy p", path)
    assert words in error["message"]


def test_all_errors_come_at_once_with_their_lines():
    head = "apiVersion: policy/v1alpha1\nkind: SchedulingPolicy\nmetadata: {name: %s}\nspec:\n  action: deny\n"
    text = head % "good" + "---\n" + head % "bad" + "  rules:\n    tolerashuns: []\n  priority: top\n"
    found = errors((text + "---\n" + yaml.safe_dump(k.node("n"), default_flow_style=True, width=999)).encode())
    assert [(each["path"], each["line"]) for each in found] == [
        ("spec.rules.tolerashuns", 13),
        ("spec.priority", 14),
        ("kind", 16),
    ]
    assert [each["line"] for each in allocator.read_policies((head % "a" + "---\n" + head % "b").encode())] == [1, 7]
    assert "`---` is missing" in errors((head % "a" + head % "b").encode())[0]["message"]
    assert errors((head % "a" + "  rules: {podSelector: {a: b}}\n  rules: {}\n").encode())[0]["line"] == 7


def test_canonical_forms_load_back_to_themselves():
    for found in allocator.read_policies([policy(name) for name in SPECS] + [policy("idle", "allowed: {}")]):
        assert read(found["yaml"].encode())["policy"] == found["policy"] == json.loads(json.dumps(found["policy"]))


def test_what_kubectl_and_gitops_add_is_accepted():
    annotations = {"kubectl.kubernetes.io/last-applied-configuration": "{}", "argocd.argoproj.io/sync-wave": "1"}
    added = {"uid": "u", "resourceVersion": "7", "generation": 2, "managedFields": [{}], "creationTimestamp": None}
    metadata = {"name": "p", "namespace": "ml", "labels": {"a": "b"}, "annotations": annotations, **added}
    found = read(policy("no-crit") | {"metadata": metadata, "status": {}})
    kept = {"name": "p", "labels": {"a": "b"}, "annotations": {"argocd.argoproj.io/sync-wave": "1"}}
    assert found["policy"]["metadata"] == kept
    assert [lint["code"] for lint in found["lints"]] == ["NamespaceIgnored"]


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("{action: deny}", {"CatchAll"}),
        ("{action: allow, rules: {schedulerNames: [a]}}", {"NoEffect"}),
        ("{allowed: {schedulerNames: []}}", {"NoEffect"}),
        ("{priority: cluster, action: allow, rules: {podSelector: {a: b}}}", {"SelfService"}),
        ("{priority: cluster, action: allow, rules: {podSelector: {a: b}, rbacUse: true}}", set()),
        ("{action: deny, rules: {rbacUse: true}}", {"UseOnDeny"}),
        ("{action: deny, rules: {nodeSelectors: [{a: b}, {a: ''}]}}", {"Bypassable"}),
        ("{action: deny, rules: {reachableNodes: {a: b}}}", set()),
    ],
)
def test_lints(spec, expected):
    assert codes(policy("p", spec)) == expected


def test_an_allow_has_an_effect_when_the_default_is_deny():
    assert codes(policy("a-crit"), settings={"noMatchAction": "deny"}) == set()


@pytest.mark.parametrize("settings", [{"noMatchAction": "Deny"}, {"onUnknown": ["skip"]}, ["deny"]])
def test_bad_settings(settings):
    with pytest.raises(allocator.InputError, match="settings"):
        allocator.check_settings(settings)


def test_no_value_anywhere_in_a_policy_makes_reading_crash():
    pick, loaded = random.Random(1), 0
    for _ in range(1500):
        raw = mutated(policy(pick.choice(list(SPECS))), pick)
        if not faults(raw):
            loaded += 1
            (row,) = allocator.review_policies(raw)
            assert row["summary"].endswith(".")
            assert read(read(raw)["policy"])["policy"] == read(raw)["policy"]
    assert 50 < loaded < 1000
