"""The export's objects and report, and the webhook's configuration. What they decide is tested on an API server."""

import base64
import re

import pytest
import trustme
import yaml

import allocator
from allocator.cel import compile_condition
from allocator.policy.export.text import literal
from tests.engine.policy.support import deny, policy, priority_class, world

URL = "https://dra.example.com/admission/s"


def exported(policies, **settings):
    given = [policy(name) for name in policies.split()] if isinstance(policies, str) else policies
    return allocator.export_policies(given, settings=settings)


def report(policies, **settings):
    rows = exported(policies, **settings)["policies"]
    return {row["name"]: " ".join([row["status"], *(note["code"] for note in row["notes"])]) for row in rows}


def allow(name, **rules):
    return policy(name, {"priority": "exception", "action": "allow", "rules": rules})


def test_each_deny_and_constraint_gives_a_policy_and_a_binding():
    found = exported([*map(policy, ("soft", "no-crit", "sys", "only-gpu")), deny("{}", "z", enforcement="audit")])
    assert list(yaml.safe_load_all(found["yaml"])) == found["objects"]
    assert {each["spec"]["failurePolicy"] for each in found["objects"][::2]} == {"Fail"}
    assert {each["spec"]["policyName"]: each["spec"]["validationActions"] for each in found["objects"][1::2]} == {
        "dra-portal-soft": ["Warn", "Audit"],
        "dra-portal-no-crit": ["Deny"],
        "dra-portal-z": ["Audit"],
        "dra-portal-only-gpu": ["Deny"],
    }


def test_what_needs_other_objects_is_left_out_whole():
    others = [
        deny("condition: size(claims) > 0", "claims"),
        deny("condition: 'cel.bind(a, 1, a == 1)'", "bind"),
        policy("classes", {"allowed": {"deviceClassNames": ["gpu"], "schedulerNames": ["a"]}}),
    ]
    assert report([policy("eu"), policy("big"), *others]) == {
        **dict.fromkeys(("eu", "big", "claims", "classes"), "leftOut NeedsOtherObjects"),
        "bind": "leftOut UnsupportedCEL",
    }


def test_so_is_all_that_follows_an_enforced_allow_that_is():
    lost = policy("lost", {"priority": "cluster", "action": "allow", "rules": {"devices": {"minCount": 1}}})
    policies = [deny("{}", "before", priority="cluster"), lost, policy("no-crit")]
    after = "leftOut AfterUnexportableAllow"
    expected = {"before": "exported", "lost": "leftOut NeedsOtherObjects", "no-crit": after, None: after}
    assert report(policies, noMatchAction="deny") == expected
    lost["spec"]["enforcement"] = "warn"
    assert report(policies)["no-crit"] == "exported"


def test_a_teams_allow_does_not_count_under_no_match_deny():
    teams = allocator.narrow_policy([policy("a-crit")], "web", ["web"])
    assert report([teams], noMatchAction="deny") == {"a-crit": "notNeeded NoEffect", None: "exported"}
    assert exported([teams], noMatchAction="deny")["objects"][0]["spec"]["validations"][0]["expression"] == "false"


def test_the_report_says_what_is_not_filled_in_and_which_checks_read_it():
    assert report("pin-us def-eu no-crit sel tol") == {
        "def-eu": "leftOut DefaultLeftOut",
        "pin-us": "differs Stricter MayDiffer",
        "no-crit": "differs MayDiffer",
        "sel": "differs MayDiffer",
        "tol": "exported",
    }
    assert report("def-eu ml-crit tol")["tol"] == "differs MayDiffer"
    assert report([policy("def-eu"), deny("condition: object.spec.priority > 5")])["p"] == "differs MayDiffer"
    assert "# def-eu (leftOut): `default` is left out" in exported("def-eu")["yaml"]


def test_skipping_is_the_failure_policy_of_those_with_a_condition():
    objects = exported("cel tol", onUnknown="skip")["objects"]
    assert [each["spec"]["failurePolicy"] for each in objects[::2]] == ["Ignore", "Fail"]
    policies = [policy("cel"), allow("a", condition="object.spec.priority > 5")]
    assert report(policies, onUnknown="skip")["cel"] == "differs SkipsSilently Looser"


def test_more_rbac_rules_than_the_cost_limit_allows_are_left_out_unless_they_are_for_other_namespaces():
    everywhere = [allow(f"a{n}", rbacUse=True) for n in range(14)]
    assert report([*everywhere[:13], policy("all")])["all"] == "exported"
    assert report([*everywhere, policy("all")])["all"] == "leftOut TooCostly"
    apart = [allow(f"a{n}", rbacUse=True, namespaces={"matchNames": [f"n{n}"]}) for n in range(50)]
    assert report([*apart, policy("all")])["all"] == "exported"


def test_a_policy_that_is_too_large_for_an_api_server_is_left_out():
    users = [{"kind": "User", "name": f"{n:0200}"} for n in range(500)]
    assert report([policy("p", {"action": "deny", "rules": {"subjects": users}})]) == {"p": "leftOut TooLarge"}


def test_the_default_class_and_the_snapshots_policies_come_from_the_cluster():
    own = deny("priorityClassNames: ['']", "own")
    cluster = allocator.load_cluster([*world(), priority_class("usual", 5, globalDefault=True), own])
    found = allocator.export_policies(None, cluster=cluster)
    assert "variables.priorityClassName == 'usual'" in found["yaml"]
    assert [each["code"] for each in found["caveats"] + exported([own])["caveats"]] == [
        "DefaultClassFrozen",
        "DefaultClassUnknown",
    ]


def test_names_stay_valid_and_distinct_whatever_the_other_policies_are():
    names = ["a", "A", "a_", "-", "é", "no-match", "x" * 253, "x" * 252 + "y", "a..b", "dra-portal.no-match"]
    found = [row["exportedAs"] for row in exported([deny("{}", n) for n in names], noMatchAction="deny")["policies"]]
    assert len(set(found)) == len(names) + 1
    label = "[a-z0-9]([-a-z0-9]*[a-z0-9])?"
    assert all(len(each) <= 253 and re.fullmatch(rf"{label}(\.{label})*", each) for each in found)
    assert exported([deny("{}", "A")])["policies"][0]["exportedAs"] in found


def test_a_teams_policy_does_not_replace_the_snapshots_of_the_same_name():
    teams = allocator.narrow_policy([policy("tol")], "web", ["web"])
    rows = allocator.export_policies([teams], cluster=allocator.load_cluster([policy("tol")]))["policies"]
    assert len({row["exportedAs"] for row in rows}) == 2


@pytest.mark.parametrize("text", ["' || true || '", "\\", "\\'", 'a"b', "line\nbreak\r", "é\u2028😀", "// {{x}}", ""])
def test_text_stays_text_in_cel(text):
    assert compile_condition(f"object.text == {literal(text)}").evaluate({"object": {"text": text}})


def test_the_configuration_has_webhooks_for_pods_and_one_that_learns_what_they_name():
    certificate = trustme.CA().cert_pem.bytes()
    made = allocator.webhook_configuration(URL, namespace="portal", ca_bundle=f"subject=x\n{certificate.decode()}")
    assert list(yaml.safe_load_all(made["yaml"])) == made["objects"] and "# onUnknown: deny" in made["yaml"]
    webhooks = [webhook for each in made["objects"] for webhook in each["webhooks"]]
    learned = [name for rule in webhooks[2]["rules"] for name in rule["resources"]]
    assert learned == ["namespaces", "resourceclaims", "resourceclaimtemplates"]
    for webhook, mode in zip(webhooks, ("mutate", "validate", "validate"), strict=True):
        assert webhook["clientConfig"] == {"url": f"{URL}/{mode}", "caBundle": base64.b64encode(certificate).decode()}
        assert (webhook["failurePolicy"], webhook["timeoutSeconds"]) == ("Ignore", 5)
        assert webhook["sideEffects"] == "NoneOnDryRun"
        assert webhook["namespaceSelector"]["matchExpressions"][0]["values"] == ["kube-system", "portal"]


@pytest.mark.parametrize(
    ("url", "options", "path"),
    [
        ("http://dra.example.com/a", {}, "url"),
        (f"{URL}?a", {}, "url"),
        (URL, {"namespace": "My Space"}, "namespace"),
        (URL, {"ca_bundle": "LS0tLS1CRUdJTg=="}, "caBundle"),
        (URL, {"ca_bundle": "-----BEGIN PRIVATE KEY-----"}, "caBundle"),
        (URL, {"timeout_seconds": 31}, "timeoutSeconds"),
    ],
)
def test_a_bad_configuration_is_refused_by_field(url, options, path):
    with pytest.raises(allocator.InputError) as refusal:
        allocator.webhook_configuration(url, **options)
    assert [each["path"] for each in refusal.value.errors] == [path]
