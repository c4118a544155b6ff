"""The AdmissionReview contract."""

import copy
import json

import pytest

import allocator
from tests.engine.enforcement.reviews import patch_of, pod, review
from tests.engine.policy.support import deny, policy, requiring, world

CLUSTER = allocator.load_cluster(world())
CRITICAL = pod(priorityClassName="critical")
UNTOUCHED = {"uid": "u-1", "allowed": True}


def asked(policies, body, mode="validate", **options):
    given = [policy(name) for name in policies.split()] if isinstance(policies, str) else policies
    result = allocator.admission_review(CLUSTER, given, body, mode, **options)
    assert result["response"].items() >= {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"}.items()
    return json.loads(json.dumps(result["response"]["response"])), result["record"]


def test_a_denial_names_the_policy_the_rule_and_the_field_and_has_no_patch():
    response, record = asked(
        "no-crit pin-us", review(pod(priorityClassName="critical", nodeSelector={"region": "us-1"}))
    )
    message = "Policy no-crit denies the pod: rule priorityClassNames matches spec.priorityClassName (it is critical)."
    assert response == {
        "uid": "u-1",
        "allowed": False,
        "status": {"code": 403, "reason": "Forbidden", "message": message},
        "auditAnnotations": {"decision": "deny", "policy": "no-crit"},
    }
    assert [record[name] for name in ("namespace", "name", "user", "reason")] == ["web", "pod", "ann", "PolicyDenied"]


def test_mutate_always_allows_and_validate_takes_the_pod_as_it_is():
    response, _ = asked("all pin-us", review(), "mutate")
    assert (response["allowed"], response["patchType"]) == (True, "JSONPatch")
    assert patch_of(response) == [{"op": "add", "path": "/spec/nodeSelector", "value": {"region": "us-1"}}]
    assert not asked("all", review(), "mutate")[0].keys() & {"patch", "patchType", "status"}
    response, record = asked("pin-us", review())
    assert (response["allowed"], record["reason"], record["lacksDefaults"]) == (False, "ConstraintViolated", True)
    assert not asked("pin-us all", review())[1]["lacksDefaults"]


def test_a_patch_adds_to_what_is_there_and_writes_the_class_with_its_priority():
    spec = {"default": {"priorityClassName": "low", "nodeSelector": {"a.io/b": "c"}, "tolerations": [{"key": "k"}]}}
    sent = pod(nodeSelector={"disk": "ssd"}, tolerations=[{"operator": "Exists"}], priority=0)
    patch = patch_of(asked([policy("fill", spec)], review(sent), "mutate")[0])
    assert {each["op"] for each in patch} == {"add"}
    assert {each["path"].removeprefix("/spec/"): each["value"] for each in patch} == {
        "priorityClassName": "low",
        "priority": 10,
        "preemptionPolicy": "Never",
        "nodeSelector/a.io~1b": "c",
        "tolerations/-": {"key": "k", "operator": "Equal"},
    }


def test_the_requests_namespace_and_requester_count_and_a_name_falls_back():
    sent = CRITICAL | {"metadata": {"namespace": "web", "generateName": "train-"}}
    _, record = asked("no-crit ml-crit", review(sent, namespace="ml", name="", dryRun=True))
    assert (record["policy"], record["name"], record["dryRun"]) == ("ml-crit", "train-", True)
    developers = [deny("subjects: [{kind: Group, name: dev}]")]
    assert [asked(developers, review(userInfo={"groups": [g]}))[0]["allowed"] for g in ("dev", "ops")] == [False, True]


@pytest.mark.parametrize(
    "request_",
    [
        {"subResource": "binding"},
        {"subResource": "status", "operation": "UPDATE"},
        {"operation": "DELETE", "object": None},
        {"operation": "CONNECT"},
        {"operation": "UPDATE", "oldObject": pod(tolerations=[], activeDeadlineSeconds=5)},
        {"kind": {"group": "apps", "kind": "Deployment"}, "resource": {"group": "apps", "resource": "deployments"}},
        {"kind": {"group": "example.com", "kind": "Pod"}, "resource": {"group": "example.com", "resource": "pods"}},
    ],
)
def test_other_requests_pass_untouched(request_):
    for mode in ("mutate", "validate"):
        assert asked("all pin-us", review(**request_), mode) == (UNTOUCHED, None)


@pytest.mark.parametrize(
    "change", [{"tolerations": [{"key": "a"}]}, {"nodeSelector": {"a": "b"}}, {"affinity": requiring(("a", "Exists"))}]
)
def test_only_validate_polices_an_update_of_placement(change):
    body = review(pod(**change), operation="UPDATE", oldObject=pod())
    assert not asked("all", body)[0]["allowed"]
    assert asked("pin-us", body, "mutate") == (UNTOUCHED, None)


def test_warnings_start_with_the_policy_and_are_cut_while_audit_only_annotates():
    long, quiet = deny("{}", "w" * 250, enforcement="warn"), deny("{}", "quiet", enforcement="audit")
    response, _ = asked([policy("soft"), long, quiet], review(CRITICAL))
    assert response["allowed"] and [len(each) for each in response["warnings"]][1:] == [256]
    assert response["warnings"][0].startswith("soft: would deny")
    assert "quiet: would deny" in response["auditAnnotations"]["audit"]


def test_a_new_namespace_follows_on_unknown():
    policies, body = [deny("namespaceSelector: {team: ml}")], review(pod("new"))
    assert asked(policies, body)[1]["reason"] == "Indeterminate"
    response, _ = asked(policies, body, settings={"onUnknown": "skip"})
    assert response["allowed"] and "namespace new is not in the snapshot" in response["warnings"][0]


@pytest.mark.parametrize("on_unknown", ["skip", "deny"])
def test_only_the_requester_sees_what_a_failing_condition_quotes(on_unknown):
    policies = [deny("condition: object.metadata[object.spec.containers[0].env[0].value] == 1")]
    sent = pod(containers=[{"env": [{"name": "TOKEN", "value": "hunter2"}]}])
    response, record = asked(policies, review(sent), settings={"onUnknown": on_unknown})
    assert "hunter2" in str(response) and "hunter2" not in str([record, response["auditAnnotations"]])


def test_past_the_deadline_a_pod_follows_on_unknown_unless_an_admin_denies_it():
    skip = {"seconds": 0, "settings": {"onUnknown": "skip"}}
    response, record = asked("cel", review(), **skip)
    assert response["allowed"] and "was not checked" in response["warnings"][0] and record["decision"] == "unchecked"
    response, record = asked("cel", review(), seconds=0)
    assert (response["allowed"], record["reason"]) == (False, "Deadline")
    teams = [allocator.narrow_policy([policy("cel")], "web", ["web"]), policy("no-crit")]
    assert [asked(teams, review(each), **skip)[1]["reason"] for each in (CRITICAL, pod())] == [
        "PolicyDenied",
        "Deadline",
    ]


@pytest.mark.parametrize(
    ("body", "path"),
    [
        ([], "apiVersion"),
        (review() | {"apiVersion": "admission.k8s.io/v1beta1"}, "apiVersion"),
        (review() | {"kind": "Pod"}, "kind"),
        (review() | {"request": None}, "request.uid"),
        (review(uid=7), "request.uid"),
    ],
)
def test_what_is_not_a_v1_review_with_a_uid_is_refused(body, path):
    with pytest.raises(allocator.InputError) as refusal:
        asked("all", body)
    assert refusal.value.errors[0]["path"] == path


def places(value, path=()):
    for key, child in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        yield (*path, key)
        yield from places(child, (*path, key))


def test_any_value_in_any_field_gets_an_answer():
    names = "tol sel eu anti xns big ci priv pin-us def-eu only-gpu cel soft"
    admission = allocator.Admission(CLUSTER, [policy(name) for name in names.split()], {"onUnknown": "skip"})
    claims = [{"name": "a", "resourceClaimName": "a"}]
    sent = pod(
        tolerations=[{"key": "a"}], nodeSelector={"a": "b"}, affinity=requiring(("a", "In", "b")), resourceClaims=claims
    )
    sent["metadata"]["labels"] = {"tier": "dev"}
    sent["spec"]["containers"][0]["resources"] = {"limits": {"example.com/gpu": "1"}}
    whole = review(sent)
    for *parents, last in (path for path in places(whole["request"]) if path != ("uid",)):
        for odd in (None, 2**70, 1.5, True, "\0", [], [None, [1]], {}, {"a": {"b": []}}):
            body = copy.deepcopy(whole)
            owner = body["request"]
            for step in parents:
                owner = owner[step]
            owner[last] = odd
            assert admission.review(body, "mutate")["response"]["response"]["allowed"]
            assert json.loads(json.dumps(admission.review(body, "validate")))["response"]["response"]["uid"] == "u-1"
