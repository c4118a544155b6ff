import pytest

import allocator
from benchmarks import objects as k
from tests.engine.policy.support import (
    SPECS,
    deny,
    judged,
    outcomes,
    pod,
    policy,
    priority_class,
)

GPU = k.claim("c", k.first_available("r", a=k.ask("gpu"), b=k.ask("tpu")))


@pytest.mark.parametrize(
    ("spec", "workload", "field"),
    [
        ("required: {priorityClassNames: [low, critical]}", pod(), "spec.priorityClassName"),
        ("required: {schedulerNames: [default-scheduler, a]}", pod(), None),
        ("required: {nodeSelectors: {disk: []}}", pod(), "spec.nodeSelector[disk]"),
        ("required: {nodeSelectors: {disk: []}}", pod(nodeSelector={"disk": "a"}), None),
        ("allowed: {priorityClassNames: [low]}", pod(), None),
        ("allowed: {schedulerNames: ['']}", pod(schedulerName="default-scheduler"), None),
        ("allowed: {schedulerNames: ['']}", pod(schedulerName="a"), "spec.schedulerName"),
        ("allowed: {nodeSelectors: {disk: []}}", pod(nodeSelector={"disk": "a", "os": "b"}), "spec.nodeSelector[os]"),
        ("allowed: {nodeSelectors: {disk: [ssd]}}", pod(nodeSelector={"disk": "a"}), "spec.nodeSelector[disk]"),
        ("allowed: {nodeSelectors: ['']}", pod(nodeSelector={"disk": "a"}), "spec.nodeSelector[disk]"),
        ("{allowed: {nodeSelectors: ['']}, required: {nodeSelectors: {a: []}}}", pod(nodeSelector={"a": "x"}), None),
        ("{allowed: {nodeSelectors: ['']}, default: {nodeSelector: {a: b}}}", pod(), None),
        (
            "{allowed: {nodeSelectors: ['']}, default: {nodeSelector: {a: b}}}",
            pod(nodeSelector={"a": "c"}),
            "spec.nodeSelector[a]",
        ),
        ("{allowed: {priorityClassNames: ['']}, default: {priorityClassName: low}}", pod(), None),
        ("{allowed: {tolerations: ['']}, default: {tolerations: [{key: a}]}}", pod(), None),
        (
            "allowed: {tolerations: [{key: a, effect: NoSchedule}]}",
            pod(tolerations=[{"key": "a"}]),
            "spec.tolerations[0]",
        ),
        ("allowed: {tolerations: [{key: a, value: [b, c]}]}", pod(tolerations=[{"key": "a", "value": "c"}]), None),
        ("allowed: {deviceClassNames: [gpu]}", pod(GPU), "spec.resourceClaims[0]"),
        ("allowed: {deviceClassNames: [gpu, tpu]}", pod(GPU), None),
    ],
    ids=lambda value: value[:50] if isinstance(value, str) else "",
)
def test_constraint(spec, workload, field):
    result = judged([policy("p", spec)], workload)
    assert (result["reason"], result["field"]) == ("ConstraintViolated" if field else "NoMatch", field)


def test_a_satisfied_constraint_does_not_admit():
    result = judged("only-gpu", settings={"noMatchAction": "deny"})
    assert (result["decision"], outcomes(result)) == ("deny", {"only-gpu": "satisfied"})


def test_device_classes_are_unknown_with_a_missing_claim():
    limit, workload = [policy("p", "allowed: {deviceClassNames: [gpu]}")], pod(GPU)[1:]
    assert judged(limit, workload)["reason"] == "Indeterminate"
    skipped = judged(limit, workload, settings={"onUnknown": "skip"})
    assert skipped["decision"] == "allow"
    assert "ResourceClaim web/c is not in the snapshot" in skipped["warnings"][0]


def test_an_unknown_allow_is_skipped():
    result = judged("ml-crit no-crit", pod(namespace="new", priorityClassName="critical"))
    assert outcomes(result) == {"ml-crit": "unknown", "no-crit": "matched"}


def filled(result):
    return {each["field"]: each["value"] for each in result["filled"]}


def test_the_first_default_that_every_required_accepts_is_written():
    policies = [
        policy("a", "default: {nodeSelector: {arch: s390}}"),
        policy("b", "default: {nodeSelector: {arch: arm64}}"),
        policy("c", "required: {nodeSelectors: {arch: [amd64, arm64]}}"),
    ]
    assert filled(judged(policies)) == {"spec.nodeSelector[arch]": "arm64"}
    assert filled(judged(policies, pod(nodeSelector={"arch": "amd64"}))) == {}


def test_only_an_allow_with_stable_rules_opts_out_of_filling_in():
    assert judged("ml-crit pin-us", pod(namespace="ml", priorityClassName="critical"))["patch"]
    assert not judged("ci pin-us", pod(serviceAccountName="ci"))["patch"]


def test_the_patch_escapes_keys_and_appends_tolerations():
    defaults = "default: {nodeSelector: {a.io/b: c}, tolerations: [{key: a, effect: NoSchedule}, {key: b}]}"
    result = judged([policy("p", defaults)], pod(nodeSelector={"x": "y"}, tolerations=[{"key": "b", "value": "z"}]))
    assert [(each["path"], each["value"]) for each in result["patch"]] == [
        ("/spec/nodeSelector/a.io~1b", "c"),
        ("/spec/tolerations/-", {"key": "a", "operator": "Equal", "effect": "NoSchedule"}),
    ]


def test_the_global_default_class_is_replaced_and_a_missing_class_is_not_written():
    extra = [priority_class("usual", 5, globalDefault=True)]
    assert filled(judged("def-eu", pod(priorityClassName="usual"), extra))["spec.priorityClassName"] == "low"
    result = judged([policy("p", "default: {priorityClassName: gone}")])
    assert result["patch"] == []
    assert result["warnings"] == ["p: gone is not written to spec.priorityClassName: that class is not in the snapshot"]


def test_warn_and_audit_never_decide_or_change():
    policies = [
        policy("a", SPECS["sys"] | {"enforcement": "audit"}),
        policy("b", SPECS["pin-us"] | {"enforcement": "warn"}),
        policy("c", "{enforcement: warn, required: {nodeSelectors: {disk: []}}}"),
        deny("{}", "d", enforcement="audit"),
    ]
    result = judged(policies, pod(namespace="kube-system"))
    assert (result["reason"], result["patch"]) == ("NoMatch", [])
    assert [(each["policy"], each["would"]) for each in result["audit"]] == [
        ("a", "allow"),
        ("d", "deny"),
        ("c", "deny"),
    ]
    # Enforcing b would fill its one value in, and deny nothing.
    assert [each[:13] for each in result["warnings"]] == ["c: would deny"]


def team(name, spec):
    return allocator.narrow_policy(policy(name, spec), "web", ["web"])


def test_a_teams_values_come_after_the_admins_and_within_their_limits():
    admin = policy(
        "z", "{default: {nodeSelector: {region: us-1}}, allowed: {priorityClassNames: [low], tolerations: ['']}}"
    )
    constraints = (
        "default: {nodeSelector: {region: eu-1, disk: ssd}, priorityClassName: critical, tolerations: [{key: gpu}]}"
    )
    result = judged([admin, team("a", constraints)])
    assert filled(result) == {"spec.nodeSelector[region]": "us-1", "spec.nodeSelector[disk]": "ssd"}
    assert (result["decision"], len(result["warnings"])) == ("allow", 2)
    pinned = judged([admin, team("a", "required: {nodeSelectors: {region: [eu-1]}}")])
    assert (filled(pinned), pinned["decidingPolicy"]) == ({"spec.nodeSelector[region]": "us-1"}, "a")


def test_a_teams_allow_does_not_count_when_the_default_is_deny():
    result = judged([team("a", "action: allow")], settings={"noMatchAction": "deny"})
    assert (result["decision"], result["reason"]) == ("deny", "NoMatch")
    assert "does not count" in result["trace"][0]["note"]


def test_narrowing():
    narrowed = team("p", "{action: deny, rules: {namespaces: {matchNames: [ml, web]}}}")
    assert narrowed["metadata"]["annotations"] == {"dra-portal.io/team": "web"}
    assert allocator.narrow_policy(narrowed, "web", ["web"]) == narrowed
    assert [judged([narrowed], pod(namespace=name))["decision"] for name in ("web", "ml")] == ["deny", "allow"]
    assert allocator.narrow_policy(policy("all"), "web", []) is None
    with pytest.raises(allocator.InputError, match=r"spec\.priority"):
        allocator.narrow_policy(policy("sys"), "web", [])
    with pytest.raises(allocator.InputError, match=r"spec\.priority"):
        allocator.compile_policies(narrowed | {"spec": SPECS["sys"]})
    with pytest.raises(allocator.InputError, match="namespaces"):
        allocator.narrow_policy(policy("all"), "web", "web")
