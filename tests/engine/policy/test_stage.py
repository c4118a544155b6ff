"""The stage as the pipeline uses it, the list of policies, and the writer."""

import dataclasses
import gc
import json
import weakref

import pytest
from msgspec.structs import replace

import allocator
from allocator.devices.context import RunContext
from allocator.kube import load_manifests
from allocator.pipeline.options import read_options
from allocator.pipeline.stages.policy import PolicyStage
from allocator.report.records import to_json
from allocator.scheduler.workloads import from_workload, pending
from benchmarks import objects as k
from tests.engine.policy.support import deny, judged, outcomes, pod, policy, within, world


def stage(policies, workload=None, extra=()):
    cluster = allocator.load_cluster([*world(), *extra])
    policy_stage = PolicyStage(RunContext(allocator.Control()), cluster, read_options(policies))
    if workload is None:
        return policy_stage, next(pending(cluster)), cluster.state
    (found,) = load_manifests(workload, cluster.profile, cluster.namespaces).workloads
    return policy_stage, from_workload(found, cluster), cluster.state


def test_defaults_change_the_pod_that_goes_on():
    policy_stage, workload, state = stage([policy("pin-us"), policy("def-eu")], k.deployment("d", 3))
    stage_result = policy_stage.admit(workload, state)
    spec = stage_result.workload.sets[0].pod.spec
    assert (spec.node_selector, spec.priority_class_name, spec.priority) == ({"region": "us-1"}, "low", 10)
    assert (stage_result.refusal, spec.containers) == (None, workload.sets[0].pod.spec.containers)


def test_a_refusal_names_the_policy_the_rule_and_the_field_as_the_user_wrote_it():
    policy_stage, workload, state = stage([policy("no-crit")], k.deployment("d", 3, priorityClassName="critical"))
    stage_result = policy_stage.admit(workload, state)
    assert (stage_result.refusal.verdict, stage_result.refusal.cause.code, stage_result.workload.sets) == (
        "denied",
        "PolicyDenied",
        (),
    )
    assert stage_result.refusal.summary == (
        "Policy no-crit denies the pod: rule priorityClassNames matches spec.template.spec.priorityClassName "
        "(it is critical)."
    )


def test_with_no_policies_nothing_happens():
    policy_stage, workload, state = stage(None, pod())
    stage_result = policy_stage.admit(workload, state)
    assert stage_result.workload is workload
    assert to_json(stage_result.report)["note"]
    assert to_json(stage_result.report).keys() == judged("no-crit").keys()


def test_the_second_walk_sees_what_kueue_added_and_keeps_the_first_patch():
    policy_stage, workload, state = stage([policy("def-eu"), policy("sel")], pod())
    first = policy_stage.admit(workload, state)
    (replicas,) = first.workload.sets
    spec = replace(replicas.pod.spec, node_selector=replicas.pod.spec.node_selector | {"disk": "ssd"})
    changed = dataclasses.replace(replicas, pod=replace(replicas.pod, spec=spec))
    second = policy_stage.recheck(dataclasses.replace(workload, sets=(changed,)), state, first)
    assert (first.refusal, second.refusal.cause.facts.policy) == (None, "sel")
    assert to_json(second.report)["patch"] == to_json(first.report)["patch"] != []
    assert "checked again" in to_json(second.report)["note"]


@pytest.mark.parametrize(
    ("policies", "decision"),
    [
        ([policy("pin-us"), policy("all")], "deny"),
        ([deny("condition: has(object.spec.containers[0].env)")], "undetermined"),
    ],
)
def test_a_pending_pod_is_only_audited(policies, decision):
    policy_stage, workload, state = stage(policies, extra=pod())
    stage_result = policy_stage.admit(workload, state)
    assert (stage_result.workload, stage_result.refusal, to_json(stage_result.report)["decision"]) == (
        workload,
        None,
        decision,
    )
    assert "if it were created now" in allocator.render_policy(to_json(stage_result.report), "text")


def test_a_bare_claim_is_judged_as_a_pod_that_names_it():
    result = judged("big", [within("web", k.template("t", k.request("r", "gpu", 8)))])
    assert (result["decidingPolicy"], result["field"]) == ("big", "spec.spec.devices.requests")


def test_the_denied_pod_set_decides():
    templates = {
        "leaderTemplate": {"spec": k.pod_spec()},
        "workerTemplate": {"spec": k.pod_spec(priorityClassName="critical")},
    }
    group = k.kube(
        "LeaderWorkerSet", "g", "leaderworkerset.x-k8s.io/v1", spec={"leaderWorkerTemplate": {"size": 2, **templates}}
    )
    result = judged("no-crit", [group])
    assert result["field"] == "spec.leaderWorkerTemplate.workerTemplate.spec.priorityClassName"
    assert [(each["name"], each["decision"]) for each in result["podSets"]] == [("leader", "allow"), ("worker", "deny")]
    assert "Pod set worker: denied" in allocator.render_policy(result, "text")


def test_a_requester_given_for_a_controller_gets_a_caveat():
    cluster, rule = allocator.load_cluster(world()), deny("subjects: [{kind: User, name: ann}]")
    trial = allocator.try_pod(cluster, rule, k.deployment("d", 1), requester="ann")
    assert [each["code"] for each in trial["caveats"]] == ["ControllerIsRequester"]
    assert not allocator.try_pod(cluster, rule, pod(), requester="ann")["caveats"]


def test_the_clusters_own_policies_count_and_given_ones_win_by_name():
    stored = [policy("all"), policy("broken", "action: perhaps")]
    cluster = allocator.load_cluster(world() + stored)
    trial = allocator.try_pod(cluster, None, pod())
    assert trial["workloads"][0]["policy"]["decidingPolicy"] == "all"
    assert [(each["code"], "broken" in each["message"]) for each in trial["caveats"]] == [("PolicySkipped", True)]
    harmless = deny("schedulerNames: [other]", "all")
    assert outcomes(judged([harmless], extra=stored)) == {"all": "notMatched"}
    assert judged([allocator.narrow_policy(harmless, "web", ["web"])], extra=stored)["decision"] == "deny"
    rows = allocator.review_policies(policy("sys"), cluster=cluster)
    assert [(each["name"], each["fromSnapshot"]) for each in rows] == [("sys", False), ("all", True)]


def test_a_policy_in_the_workload_is_checked_and_counts():
    assert judged("", [policy("all"), *pod()])["decidingPolicy"] == "all"
    assert judged("all", [deny("schedulerNames: [other]", "all"), *pod()])["decision"] == "allow"
    trial = allocator.try_pod(allocator.load_cluster(world()), None, [policy("p", "action: perhaps"), *pod()])
    assert [each["path"] for each in trial["errors"]] == ["spec.action"]
    assert "spec.action" in allocator.render_policy(trial, "text")


def test_the_trace_has_every_policy_and_every_rule():
    result = judged("only-gpu ml-crit pin-us no-crit sys", pod(priorityClassName="critical"))
    assert list(outcomes(result).items()) == [
        ("ml-crit", "notMatched"),
        ("sys", "notMatched"),
        ("pin-us", "satisfied"),
        ("no-crit", "matched"),
        ("only-gpu", "notReached"),
    ]
    rules = [(each["rule"], each["outcome"], each["field"]) for each in result["trace"][0]["rules"]]
    assert rules == [
        ("namespaceSelector", "false", "metadata.namespace"),
        ("priorityClassNames", "true", "spec.priorityClassName"),
    ]
    assert json.loads(allocator.render_policy(result, "json")) == result


def test_names_stay_text_in_html():
    page = allocator.render_policy(judged([deny("{}", "<script>"), policy("pin-us"), policy("soft")]))
    assert "<script>" not in page
    assert all(text in page for text in ("&lt;script&gt;", "/spec/nodeSelector", "not matched"))


@pytest.mark.parametrize(
    ("first", "second", "shadowed"),
    [
        ("{}", "schedulerNames: [a]", True),
        ("schedulerNames: [a, b]", "{schedulerNames: [a], podSelector: {a: b}}", True),
        ("schedulerNames: [a]", "schedulerNames: [a, b]", False),
        ("namespaces: [{key: team, operator: Exists}]", "namespaces: {team: ml}", True),
        (
            "namespaces: [{key: team, operator: NotIn, values: [a]}]",
            "namespaces: [{key: team, operator: Exists}]",
            False,
        ),
        ("tolerations: [{key: a}]", "tolerations: [{key: a}, {key: b}]", True),
        ("tolerations: ['']", "tolerations: [{key: a}]", False),
        ("devices: {minCount: 2}", "devices: {minCount: 4}", True),
        ("devices: {minCount: 4}", "devices: {minCount: 2}", False),
        ("rbacUse: true", "rbacUse: true", False),
        ("condition: has(object.spec.a)", "condition: has(object.spec.a)", True),
    ],
)
def test_shadowing(first, second, shadowed):
    rows = allocator.review_policies([deny(second, "b"), deny(first, "a")])
    assert [each["shadowedBy"] for each in rows] == [None, "a" if shadowed else None]
    assert allocator.review_policies([deny(second, "b"), deny(first, "a", enforcement="warn")])[1]["shadowedBy"] is None


def test_a_kept_evaluator_does_not_keep_its_cluster():
    cluster = allocator.load_cluster(world())
    allocator.try_pod(cluster, policy("eu"), pod())
    watched = weakref.ref(cluster)
    del cluster
    gc.collect()
    assert watched() is None


def test_summaries():
    assert [
        each["summary"] for each in allocator.review_policies([policy(n) for n in ("ml-crit", "def-eu", "big")])
    ] == [
        "For every pod, fills in priority class low and node selector region=eu-1.",
        "Allows pods in namespaces with team=ml that have priority class critical.",
        "Denies pods that request at least 5 devices of class gpu.",
    ]
