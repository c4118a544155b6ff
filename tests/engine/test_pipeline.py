"""A workload through all the stages, by the public calls."""

import json

import pytest

import allocator
from benchmarks.provisioning import node_pool
from tests.engine import builders as k
from tests.engine.expected import Expected
from tests.engine.kueue import support as q
from tests.engine.provisioning import world

SETTINGS = {"deviceClassMappings": [q.COUNTED], "catalogue": world.CATALOGUE}
QUEUES = [q.flavor(), q.local(), q.queue(groups=[q.group({"f1": {"gpu": 8, "cpu": 100}})])]
NODE = k.gpu_node("node-1", 2, labels={"tier": "gold"})
STRICT = node_pool("gpus", world.MV3)
TEXTS = Expected("stage_explanations.txt")
TAINT = {"key": "reserved", "effect": "NoSchedule"}


def policy(name, **spec):
    return {
        "apiVersion": "policy.k8s.io/v1alpha1",
        "kind": "SchedulingPolicy",
        "metadata": {"name": name},
        "spec": spec,
    }


NO_GOLD = policy("no-gold", action="deny", rules={"nodeSelectors": [{"tier": "gold"}]})
NO_TOLERATIONS = policy("no-tolerations", allowed={"tolerations": [""]})
SILVER = policy("silver", default={"nodeSelector": {"tier": "silver"}})


def states(report):
    return {each["stage"]: each["state"] for each in allocator.stages(report, report["workloads"][-1])}


def cases():
    constrained = k.template("pair", k.request("gpu", k.GPU, 2), constraints=[k.match(k.ROOT)])
    gold = q.flavor(nodeLabels={"tier": "gold"})
    served = q.labelled(k.deployment("serve", 10, q.gpus(1)))
    yield "denied", NODE, [k.pod("app", nodeSelector={"tier": "gold"})], {"policies": [NO_GOLD]}
    yield "a default that no node meets", NODE, [k.pod("app")], {"policies": [SILVER]}
    yield "denied for its flavor", [*NODE, *QUEUES, gold], q.shape(1, 1), {"policies": [NO_GOLD]}
    old = {"settings": SETTINGS | {"kueueProfile": "0.15"}}
    yield "an old Kueue", [*NODE, *QUEUES], [constrained, q.job(1, constrained)], old
    yield "queued", [*NODE, *QUEUES, q.queue(uses=7)], q.shape(2, 1), {}
    yield "queued, and too large for any node", [*NODE, *QUEUES, q.queue(uses=7)], q.shape(1, 4), {}
    yield "some replicas queued, some pending", [*NODE, *QUEUES], [q.gpus(1), served], {}
    yield "admitted and pending", [*NODE, *QUEUES], q.shape(1, 4), {}
    yield "Karpenter by default", [*NODE, *QUEUES, STRICT], q.shape(1, 4, requests={"cpu": "20"}), {}
    relaxed = {"settings": SETTINGS | world.BEST | {"dra": "simulate"}}
    yield "a relaxed NodeClaim", [*NODE, *QUEUES, STRICT], q.shape(1, 4, requests={"cpu": "20"}), relaxed


CASES = {name: (objects, workload, {"settings": SETTINGS} | more) for name, objects, workload, more in cases()}


def reported(name):
    objects, workload, options = CASES[name]
    return k.report(objects, *workload, **options)


@pytest.mark.parametrize("name", CASES)
def test_each_case_reads_as_expected(name):
    TEXTS.check(name, allocator.render(reported(name) | {"caveats": []}))


@pytest.mark.parametrize(
    ("name", "verdict", "failed"),
    [
        ("denied", "denied", {"policy"}),
        ("denied for its flavor", "denied", {"policy"}),
        ("an old Kueue", "inadmissible", {"kueue"}),
        ("queued", "queued", {"kueue"}),
        ("queued, and too large for any node", "queued", {"kueue"}),
        ("some replicas queued, some pending", "unschedulable", {"kueue", "devices"}),
        ("admitted and pending", "unschedulable", {"devices"}),
        ("Karpenter by default", "unschedulable", {"devices", "provisioning"}),
        ("a relaxed NodeClaim", "provisionable", {"devices"}),
    ],
)
def test_each_case_stops_at_its_stage(name, verdict, failed):
    report = reported(name)
    assert report["verdict"] == verdict
    assert {stage for stage, state in states(report).items() if state == "failed"} - {"nodeFilters"} == failed
    assert json.loads(json.dumps(report)) == report
    assert (report["policy"], report["kueue"]) == tuple(report["workloads"][0][key] for key in ("policy", "kueue"))
    objects, workload, options = CASES[name]
    assert k.report(objects, *workload, explain=False, **options)["verdict"] == verdict


@pytest.mark.parametrize("name", CASES)
def test_every_fix_gives_the_verdict_that_it_claims(name):
    objects, workload, options = CASES[name]
    cluster, text = k.load(objects), "\n---\n".join(map(json.dumps, workload)) + "\n"
    fixes = reported(name)["workloads"][0]["fixes"]
    assert fixes or name in (
        "denied for its flavor",
        "a default that no node meets",
        "queued, and too large for any node",
    )
    for fix in fixes:
        edited, changes = allocator.fixed_whatif(cluster, text, fix)
        again = options | {"settings": options["settings"] | fix.get("settings", {}), "changes": changes}
        assert allocator.simulate(cluster, edited.encode(), **again).verdict == fix["verdict"], fix["summary"]


def test_waiting_for_quota_helps_only_a_workload_that_would_then_fit():
    assert [
        reported(name)["workloads"][0]["waitingHelps"] for name in ("queued", "queued, and too large for any node")
    ] == [True, False]
    objects, workload, _ = CASES["queued, and too large for any node"]
    assert k.answer([*objects, world.POOL], *workload, settings=SETTINGS | {"dra": "simulate"})["waitingHelps"]


def test_a_refused_workload_is_cut_down_to_what_the_nodes_take_too():
    def summaries(objects, workload, **options):
        return [fix["summary"] for fix in k.answer(objects, *workload, settings=SETTINGS, **options)["fixes"]]

    few = policy("few", action="deny", rules={"devices": {"minCount": 5}})
    assert summaries(NODE, q.shape(1, 16), policies=[few]) == ["Ask for 2 devices instead of 16 in request gpu."]
    assert summaries([*NODE, *QUEUES, q.queue(uses=3)], q.shape(6, 1)) == ["Run 2 replicas instead of 6."]


def test_a_selector_is_blamed_on_the_node_that_lacks_least_of_it():
    nodes = [k.node("a"), k.node("b", {"pool": "general"})]
    answer = k.answer(nodes, k.pod("app", nodeSelector={"pool": "general", "size": "large"}))
    assert answer["cause"]["facts"]["node"] == "b"
    assert [fix["summary"] for fix in answer["fixes"]] == ["Stop demanding size=large of the node."]


def test_pools_without_a_catalogue_are_a_doubt_and_a_cluster_may_have_no_nodes():
    answer = k.answer([world.POOL, k.node("a", taints=[TAINT])], world.pod())
    assert (answer["verdict"], k.codes(answer["caveats"])) == ("unschedulable", ["NoCatalogue"])
    assert k.answer([world.POOL], world.pod(), settings=SETTINGS)["summary"].endswith("There is no node yet.")


@pytest.mark.parametrize(
    ("change", "outcome"),
    [
        (
            {
                "status": {
                    "admission": {"clusterQueue": "a"},
                    "conditions": [{"type": "QuotaReserved", "status": "True"}],
                }
            },
            "admitted",
        ),
        ({"status": {"conditions": [{"type": "Finished", "status": "True"}]}}, "finished"),
        ({"active": False}, "deactivated"),
    ],
)
def test_a_diff_says_what_became_of_a_waiting_workload(change, outcome):
    old, new = (k.load([*NODE, *QUEUES, q.gpus(1), q.workload("w", (9, q.gpus(1)), **more)]) for more in ({}, change))
    before, after = (allocator.diagnose(each, settings=SETTINGS).to_dict()["workloads"] for each in (old, new))
    assert [each["outcome"] for each in allocator.diff(old, new, before, after)["workloads"]["unstuck"]] == [outcome]


def test_a_page_leads_only_with_the_stages_that_bear_on_the_answer():
    def leading(**options):
        report = k.report(NODE, k.pod("app"), **options)
        parts = allocator.render_parts(report, report["workloads"][0])
        return "Policy" in parts["stages"], "Policy" in parts["details"]

    assert (leading(policies=[SILVER]), leading(policies=[NO_GOLD])) == ((True, False), (False, True))


def test_unused_stages_are_passed_over_with_a_note():
    report = k.report(NODE, k.pod("app"))
    assert report["policy"]["note"] and report["kueue"]["notes"] and report["provisioning"]["missing"] == "nodePools"
    assert [states(report)[stage] for stage in ("policy", "kueue", "provisioning")] == ["skipped"] * 3
    assert not any(word in allocator.render(report) for word in ("Kueue", "Karpenter", "olic"))


def test_best_effort_is_offered_only_where_it_helps():
    def offered(cpu):
        answer = k.answer([STRICT], world.pod(cpu=cpu), settings=SETTINGS)
        return [fix["settings"] for fix in answer["fixes"] if "settings" in fix]

    assert (offered(10), offered(1), offered(100)) == ([world.BEST], [], [])


def test_a_fix_that_a_policy_would_deny_is_not_offered():
    def summaries(**options):
        return [fix["summary"] for fix in k.answer([k.node("a", taints=[TAINT])], k.pod("app"), **options)["fixes"]]

    assert any("Tolerate" in each for each in summaries())
    assert not any("Tolerate" in each for each in summaries(policies=[NO_TOLERATIONS]))
    cluster = k.load([k.node("a", taints=[TAINT]), k.pod("app")])
    for policies, tolerates in ((None, True), ([NO_TOLERATIONS], False)):
        (pending,) = allocator.diagnose(cluster, policies=policies).to_dict()["workloads"]
        assert any("Tolerate" in fix["summary"] for fix in pending["fixes"]) == tolerates


def test_workloads_share_quota_and_new_nodes():
    template = q.gpus(1)
    jobs = [q.job(5, template, name=name) for name in ("first", "second")]
    report = k.report([*k.gpu_node("big", 16), *QUEUES], template, *jobs, settings=SETTINGS)
    assert [each["verdict"] for each in report["workloads"]] == ["schedulable", "queued"]
    report = k.report([world.POOL], world.pod("a"), world.pod("b"), settings=SETTINGS)
    assert (report["verdict"], report["provisioning"]["nodeClaimCount"]) == ("provisionable", 1)
    assert report["workloads"][0]["provisioning"]["sharedWith"] == ["Pod ml/b"]


def test_a_what_if_on_one_node_launches_none():
    assert (
        k.answer([*NODE, world.POOL], world.pod(cpu=30), settings=SETTINGS, node="node-1")["verdict"] != "provisionable"
    )
    assert k.answer([k.node("a", taints=[TAINT]), world.POOL], world.pod(), settings=SETTINGS, node="a")[
        "provisioning"
    ]["outcome"] == ("skipped")


def test_a_what_if_brings_its_own_queues_policies_and_pools():
    report = k.report(NODE, *QUEUES, q.configuration(q.COUNTED), SILVER, world.POOL, *q.shape(9, 1))
    assert (report["verdict"], report["kueue"]["findings"][0]["code"]) == ("inadmissible", "ExceedsMaxQuota")
    assert report["policy"]["patch"]
    lenient = NO_GOLD | {"spec": NO_GOLD["spec"] | {"enforcement": "warn"}}
    assert k.answer(NODE, lenient, k.pod("app", nodeSelector={"tier": "gold"}), policies=[NO_GOLD])["policy"][
        "warnings"
    ]


def test_a_queue_that_a_what_if_replaces_keeps_its_use():
    wider = {key: value for key, value in q.queue(nominal=9).items() if key != "status"}
    answer = k.answer([*NODE, *QUEUES, q.queue(uses=8)], wider, *q.shape(2, 1), settings=SETTINGS)
    assert (answer["verdict"], q.line(answer["kueue"])["shortBy"]) == ("queued", 1)


def test_a_kueue_workload_is_a_workload_and_its_template_is_not():
    report = k.report([*NODE, *QUEUES], q.gpus(1), q.workload("w", (2, q.gpus(1))), settings=SETTINGS)
    assert [(each["kind"], each["verdict"]) for each in report["workloads"]] == [("Workload", "schedulable")]


def test_all_bad_arguments_are_named_at_once():
    bad = {"minValuePolicy": "Strict", "dra": "simulat", "kueueProfile": "soon", "noMatchAction": 1}
    report = k.report(NODE, k.pod("app"), settings=bad, requester=5, policies=[policy("p", action="deny", rule={})])
    assert report["verdict"] == "invalid"
    assert {each["path"] for each in report["errors"]} == {*(f"settings.{n}" for n in bad), "requester", "spec.rule"}
    assert "did you mean `minValuesPolicy`" in report["errors"][0]["message"]
    with pytest.raises(allocator.InputError):
        allocator.diagnose(k.load(NODE), settings=bad)


def test_a_bad_policy_in_a_what_if_is_refused_on_its_line():
    text = (
        b"apiVersion: policy/v1alpha1\nkind: SchedulingPolicy\nmetadata: {name: p}\nspec:\n  action: deny\n  rules:\n"
    )
    (error,) = allocator.validate(k.load(NODE), text + b"    toleration: []\n")
    assert error["line"] == 7 and "tolerations" in error["message"]


def test_a_diagnosis_audits_pods_and_starts_workloads_at_kueue():
    pending = [k.pod(name, nodeSelector={"tier": "gold"}, labels={"app": name}) for name in ("a", "b")]
    only_b = policy("only-b", action="deny", rules={"podSelector": {"app": "b"}})
    gated = k.pod("gated", schedulingGates=[{"name": "kueue.x-k8s.io/admission"}])
    workloads = [q.workload(f"w{count}", (count, q.gpus(1))) for count in (2, 4, 9)]
    cluster = k.load([*NODE, *QUEUES, q.gpus(1), *pending, gated, *workloads])
    found = allocator.diagnose(cluster, policies=[only_b], settings=SETTINGS).to_dict()["workloads"]
    assert {each["name"]: each["verdict"] for each in found} == {
        "a": "schedulable", "b": "schedulable", "gated": "queued",
        "w2": "schedulable", "w4": "unschedulable", "w9": "inadmissible",
    }  # fmt: skip
    assert [each["policy"]["decision"] for each in found[:2]] == ["allow", "deny"]
    assert found[2]["fixes"] == []
    assert "holds quota" not in found[4]["summary"]


def test_like_pending_pods_get_node_claims_and_fixes_in_their_own_names():
    cluster = k.load([STRICT, world.pod("a", cpu=10), world.pod("b", cpu=10)])
    _, second = allocator.diagnose(cluster, settings=SETTINGS).to_dict()["workloads"]
    assert "ml/a" not in json.dumps(second)
    (fix,) = second["fixes"]
    assert fix["provisioning"]["nodeClaims"][0]["pods"] == ["ml/b"]
    assert allocator.try_fix(cluster, second, fix, settings=SETTINGS).verdict == "provisionable"


def test_a_node_answers_for_the_pod_as_the_stages_leave_it():
    cluster, pod = k.load(NODE), [k.pod("app")]
    assert allocator.node_answer(cluster, "node-1", workload=pod)["verdict"] == "schedulable"
    assert allocator.node_answer(cluster, "node-1", workload=pod, policies=[SILVER])["verdict"] == "unschedulable"
    with pytest.raises(allocator.InputError, match="is denied"):
        allocator.node_answer(cluster, "node-1", workload=pod, settings={"noMatchAction": "deny"})
