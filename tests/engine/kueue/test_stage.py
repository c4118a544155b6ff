"""From a workload to its queue, what goes on afterwards, and what is not known."""

import json

import pytest

import allocator
from allocator.kube import dump_yaml
from allocator.kueue.assigner import Assigner
from allocator.pipeline.stages.kueue import KueueStage
from allocator.report.records import to_json
from tests.engine import builders as k
from tests.engine.kueue import support as q
from tests.engine.kueue.support import LABEL, queue, shape

ONE = q.gpus()
PODS = {"metadata": {"labels": {"app": "x"}}, "spec": k.pod_spec(ONE)}
TASKS = {"spec": k.pod_spec(ONE, restartPolicy="Never")}
TEAM = {"labels": {LABEL: "team"}}


def condition(type_, status, reason="", message=""):
    return {"conditions": [{"type": type_, "status": status, "reason": reason, "message": message}]}


def controller(kind, replicas, labels=None):
    template = PODS | {"metadata": {"labels": {"app": "x", **(labels or {})}}}
    spec = {"replicas": replicas, "selector": {"matchLabels": {"app": "x"}}, "template": template}
    return k.kube(kind, "x", "apps/v1", spec=spec)


def cron_job(**template):
    spec = {"schedule": "@daily", "jobTemplate": {**template, "spec": {"parallelism": 9, "template": TASKS}}}
    return k.kube("CronJob", "x", "batch/v1", spec=spec)


JOBS = [{"name": "work", "replicas": 3, "template": {"spec": {"parallelism": 3, "template": TASKS}}}]
JOB_SET = q.labelled(k.kube("JobSet", "x", "jobset.x-k8s.io/v1alpha2", spec={"replicatedJobs": JOBS}))
ROLES = {"Launcher": {"replicas": 1, "template": TASKS}, "Worker": {"replicas": 8, "template": TASKS}}
MPI_JOB = q.labelled(k.kube("MPIJob", "x", "kubeflow.org/v2beta1", spec={"mpiReplicaSpecs": ROLES}))
GROUPS = {"replicas": 3, "leaderWorkerTemplate": {"size": 3, "workerTemplate": PODS}}
LEADER_WORKER = q.labelled(k.kube("LeaderWorkerSet", "x", "leaderworkerset.x-k8s.io/v1", spec=GROUPS))
KINDS = {
    "Deployment": (q.labelled(controller("Deployment", 9)), "waiting", 8),
    "Deployment, by its template": (controller("Deployment", 9, {LABEL: "team"}), "waiting", 8),
    "Deployment of none": (q.labelled(controller("Deployment", 0)), "admitted", 1),
    "ReplicaSet": (q.labelled(controller("ReplicaSet", 9)), "notManaged", 9),
    "ReplicaSet, by its template": (controller("ReplicaSet", 9, {LABEL: "team"}), "waiting", 8),
    "StatefulSet": (q.labelled(controller("StatefulSet", 9)), "inadmissible", 0),
    "CronJob": (q.labelled(cron_job()), "notManaged", 9),
    "CronJob, by its job": (cron_job(metadata=TEAM), "inadmissible", 0),
    "JobSet": (JOB_SET, "inadmissible", 0),
    "MPIJob": (MPI_JOB, "inadmissible", 0),
    "LeaderWorkerSet": (LEADER_WORKER, "waiting", 6),
    "Pod": (q.labelled(k.pod("x", ONE)), "admitted", 1),
    "Job without a queue": (q.job(9, ONE, to=None), "notManaged", 9),
}


@pytest.mark.parametrize("kind", KINDS)
def test_how_each_kind_is_taken_in(kind):
    made, verdict, going_on = KINDS[kind]
    stage_result = q.stage_result([queue()], [ONE, made])
    assert (to_json(stage_result.report)["verdict"], stage_result.workload.wanted) == (verdict, going_on)
    assert (stage_result.refusal and stage_result.refusal.verdict) == {
        "waiting": "queued",
        "inadmissible": verdict,
    }.get(verdict)
    assert json.loads(json.dumps(to_json(stage_result.report))) == to_json(stage_result.report)


def test_a_label_in_the_wrong_place_is_pointed_out():
    notes = q.judge([queue()], [ONE, KINDS["CronJob"][0]])["notes"]
    assert notes == ["Queue team is named in a place that Kueue does not read for a CronJob."]


def test_a_bare_template_is_not_managed():
    assert q.judge([queue(), q.local("default")], [ONE])["verdict"] == "notManaged"


def test_many_replicas_take_few_steps(monkeypatch):
    calls, assign = [], Assigner.attempts
    monkeypatch.setattr(Assigner, "attempts", lambda *args: calls.append(1) or assign(*args))
    groups = [q.group({"f1": {"gpu": 60_000}, "f2": {"gpu": 50_000}})]
    objects = [queue(groups=groups, uses=20_000), q.flavor("f2", nodeLabels={"model": "l4"})]
    stage_result = q.stage_result(objects, [ONE, q.labelled(k.deployment("web", 100_000, ONE))])
    sets = [
        (each.count, each.pod.name, each.name_of(1), each.pod.spec.node_selector) for each in stage_result.workload.sets
    ]
    assert sets == [(40_000, "web-0", "web-1", {}), (50_000, "web-40000", "web-40001", {"model": "l4"})]
    assert stage_result.refusal.summary == (
        "Kueue admits 90,000 of 100,000 replicas. The next replica needs 1 gpu, and flavor f1 of ClusterQueue a "
        "has 0 available: short by 1 gpu. Flavor f2 is short by 1 gpu."
    )
    assert stage_result.refusal.waiting_helps
    assert len(calls) < 100


def test_waiting_does_not_help_replicas_that_never_fit_together():
    stage_result = q.stage_result([queue(uses=3)], [ONE, KINDS["Deployment"][0]])
    assert to_json(stage_result.report)["replicas"] == {"unit": "replica", "wanted": 9, "admitted": 5, "atMost": 8}
    assert stage_result.refusal.waiting_helps is False


def test_only_admitted_workloads_add_to_the_use():
    jobs = [q.job(pods, ONE, name=f"job-{i}") for i, pods in enumerate([5, 4, 3, 1])]
    verdicts = [to_json(each.report)["verdict"] for each in q.stage_results([queue()], [ONE, *jobs])]
    assert verdicts == ["admitted", "waiting", "admitted", "waiting"]


SELECTIVE = queue(namespaceSelector={"matchLabels": {"team": "ml"}})
LOOK_UPS = {
    "no ClusterQueue": ([queue("b")], "inadmissible", "QueueNotFound"),
    "LocalQueue held": ([queue(), q.local(stopPolicy="Hold")], "waiting", "QueueStopped"),
    "ClusterQueue held": (
        [queue(stopPolicy="HoldAndDrain", status=condition("Active", "False", "Stopped"))],
        "waiting",
        "QueueStopped",
    ),
    "one flavor missing": (
        [queue(groups=[q.group({"f1": {"gpu": 8}, "f2": {"gpu": 8}})])],
        "inadmissible",
        "QueueInactive",
    ),
    "below a cycle": (
        [queue(cohort="c"), q.cohort("c", "d"), q.cohort("d", "e"), q.cohort("e", "d")],
        "inadmissible",
        "QueueInactive",
    ),
    "said inactive": (
        [queue(status=condition("Active", "False", "AdmissionCheckNotFound"))],
        "inadmissible",
        "QueueInactive",
    ),
    "flavor added since": ([queue(status=condition("Active", "False", "FlavorNotFound"))], "admitted"),
    "other namespace": ([SELECTIVE, k.kube("Namespace", "ml", "v1")], "inadmissible", "NamespaceMismatch"),
    "own namespace": ([SELECTIVE, k.kube("Namespace", "ml", "v1", {"labels": {"team": "ml"}})], "admitted"),
}


@pytest.mark.parametrize("case", LOOK_UPS)
def test_the_way_to_the_queue(case):
    objects, *expected = LOOK_UPS[case]
    result = q.judge(objects, shape(1, 1))
    assert (list(q.outcome(result)), result["certain"]) == (expected, True)


def test_a_workload_that_names_no_queue():
    manifests = shape(1, 1, to=None)
    assert q.judge([queue(), q.local("default")], manifests)["localQueue"] == "default"
    assert q.outcome(q.judge([queue()], manifests, manageJobsWithoutQueueName=True)) == (
        "inadmissible",
        "QueueNotFound",
    )


def test_a_cluster_without_kueue():
    cluster = k.load([])
    (workload,) = q.workloads_of(cluster, shape(1, 1))
    stage_result = q.stage(cluster).admit(workload, cluster.state)
    assert (stage_result.workload, stage_result.refusal, to_json(stage_result.report)["verdict"]) == (
        workload,
        None,
        "notManaged",
    )
    assert "names the queue team" in to_json(stage_result.report)["notes"][0]


def affinity(*terms):
    listed = [{"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]} for key, value in terms]
    return {
        "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": listed}}}
    }


SPOT, TOLERANT = {"key": "spot", "effect": "NoSchedule"}, {"tolerations": [{"key": "spot", "operator": "Exists"}]}


@pytest.mark.parametrize(
    ("flavor", "pod", "eligible"),
    [
        ({"nodeTaints": [SPOT]}, {}, False),
        ({"nodeTaints": [SPOT]}, TOLERANT, True),
        ({"nodeTaints": [SPOT], **TOLERANT}, {}, True),
        ({"nodeTaints": [SPOT | {"effect": "PreferNoSchedule"}]}, {}, True),
        ({"nodeLabels": {"model": "l4"}}, affinity(("model", "h100")), False),
        ({"nodeLabels": {"model": "l4"}}, affinity(("model", "h100"), ("model", "l4")), True),
        ({"nodeLabels": {"model": "l4"}}, affinity(("model", "h100"), ("zone", "a")), True),
    ],
)
def test_which_flavors_are_eligible(flavor, pod, eligible):
    result = q.judge([queue(), q.flavor(**flavor)], shape(1, 1, **pod))
    assert k.codes(result["findings"]) == ([] if eligible else ["NoMatchingFlavor"])


@pytest.mark.parametrize(("policy", "chosen"), [("Borrow", "f1"), ("MayStopSearch", "f1"), ("TryNextFlavor", "f2")])
def test_whether_to_borrow_before_trying_the_next_flavor(policy, chosen):
    own = queue(groups=[q.group({"f1": {"gpu": 0}, "f2": {"gpu": 1}})], flavorFungibility={"whenCanBorrow": policy})
    own = own | {"apiVersion": "kueue.x-k8s.io/v1beta1", "spec": own["spec"] | {"cohort": "c"}}
    assert q.line(q.judge([own, queue("b", cohort="c"), q.flavor("f2")], shape(1, 1)))["flavor"] == chosen


def test_flavors_of_two_groups_join_and_may_clash():
    objects = [queue(groups=[q.group({"f1": {"gpu": 8}}), q.group({"f2": {"cpu": 8}})])]
    objects += [q.flavor(name, nodeLabels={"pool": name, name: "yes"}, **TOLERANT) for name in ("f1", "f2")]
    stage_result = q.stage_result(objects, shape(1, 1, requests={"cpu": "1"}))
    spec = stage_result.workload.sets[0].pod.spec
    assert spec.node_selector == {"pool": "f2", "f1": "yes", "f2": "yes"}
    assert [each.key for each in spec.tolerations].count("spot") == 1
    assert [each.code for each in stage_result.caveats] == ["FlavorsClash"]


def admit_one(objects, settings=None, manifests=None):
    cluster = q.load(ONE, *objects)
    return q.stage(cluster, settings).admit(q.workloads_of(cluster, manifests or shape(1, 1))[0], cluster.state)


def config_map(configuration):
    return k.kube("ConfigMap", "kueue-manager-config", "v1", data={"config.yaml": dump_yaml(configuration)})


def test_the_last_configuration_wins_and_settings_win_over_it():
    objects = [queue(), q.configuration(), config_map(q.configuration(q.COUNTED))]
    assert admit_one(objects).refusal is None
    assert admit_one(objects, {"manageJobsWithoutQueueName": True}).refusal is None
    for settings in ({"deviceClassMappings": []}, {"kueueConfiguration": q.configuration()}):
        assert admit_one(objects, settings).refusal.cause.code == "ClassNotMapped"


MAPPED, BROKEN = q.configuration(q.COUNTED), {"resourceGroups": "none"}
DOUBTS = {
    "no Configuration": ([queue()], "ConfigurationUnknown", "KueueConfigurationUnknown"),
    "bad Configuration": (
        [queue(), config_map(q.configuration(q.COUNTED, q.COUNTED))],
        "ConfigurationUnknown",
        "ObjectSkipped",
    ),
    "gated source": (
        [
            queue(),
            q.configuration(
                q.METERED | {"deviceClassNames": [k.GPU]},
                featureGates={"KueueDRAIntegrationPartitionableDevices": False},
            ),
        ],
        "ConfigurationInvalid",
        None,
    ),
    "bad queue": ([MAPPED, q.kueue("ClusterQueue", "a", spec=BROKEN)], "QueueNotFound", "ObjectSkipped"),
    "bad flavor": ([MAPPED, queue(), q.flavor(nodeLabels=["x"])], "QueueInactive", "ObjectSkipped"),
    "bad lender": (
        [MAPPED, queue(nominal=0, cohort="c"), q.kueue("ClusterQueue", "b", spec=BROKEN | {"cohortName": "c"})],
        "ExceedsMaxQuota",
        "KueueUncertain",
    ),
    "no Namespace": ([MAPPED, SELECTIVE], "NamespaceMismatch", None),
    "no integration": (
        [MAPPED | {"integrations": {"frameworks": ["pod"]}}, queue(uses=8)],
        "WaitingForQuota",
        "KueueUncertain",
    ),
}


@pytest.mark.parametrize("case", DOUBTS)
def test_a_refusal_that_rests_on_a_gap_is_unknown(case):
    objects, code, caveat = DOUBTS[case]
    stage_result = admit_one(objects)
    assert (stage_result.refusal.verdict, stage_result.refusal.cause.code, stage_result.refusal.waiting_helps) == (
        "unknown",
        code,
        None,
    )
    assert to_json(stage_result.report)["certain"] is False
    assert caveat is None or caveat in [each.code for each in stage_result.caveats]


def test_what_is_sure_is_said_despite_a_gap():
    unrelated = q.kueue("ClusterQueue", "b", spec=BROKEN | {"cohortName": "other"})
    assert admit_one([MAPPED, queue(nominal=0, cohort="c"), unrelated]).refusal.verdict == "inadmissible"
    claim = k.claim("mine", k.request("gpu"))
    refusal = admit_one([queue()], manifests=[claim, q.job(1, ONE, claim)]).refusal
    assert (refusal.verdict, refusal.cause.code) == ("inadmissible", "DirectClaim")


def marked(key, value="1"):
    made = q.job(1, ONE)
    return made | {"metadata": made["metadata"] | {"annotations": {f"kueue.x-k8s.io/{key}": value}}}


CHECK = q.kueue("AdmissionCheck", "scale", spec={"controllerName": "kueue.x-k8s.io/provisioning-request"})
LEFT_OUT = {
    "may evict": ([queue(uses=8, preemption={"reclaimWithinCohort": "Any"})], None),
    "StrictFIFO": ([queue(queueingStrategy="StrictFIFO")], None),
    "other pending workloads first": (
        [queue(admissionScope={"admissionMode": "UsageBasedAdmissionFairSharing"})],
        None,
    ),
    "topology": ([queue(), q.flavor(topologyName="racks")], None),
    "ProvisioningRequest), which must pass too": (
        [queue(admissionChecksStrategy={"admissionChecks": [{"name": "scale"}]}), CHECK],
        None,
    ),
    "concurrent admission": ([queue(concurrentAdmissionPolicy={})], None),
    "elastic": ([queue()], marked("elastic-job", "true")),
    "waitForPodsReady": ([queue(), MAPPED | {"waitForPodsReady": {"timeout": "5m"}}], None),
    "MultiKueue": ([queue(), MAPPED | {"multiKueue": {"origin": "hub"}}], None),
}


@pytest.mark.parametrize("words", LEFT_OUT)
def test_what_is_not_simulated_is_named(words):
    objects, made = LEFT_OUT[words]
    stage_result = q.stage_result(objects, [ONE, made or q.job(1, ONE)])
    (note,) = to_json(stage_result.report)["notes"]
    assert words in note
    assert {each.code for each in stage_result.caveats} == {"NotModelled"}


def test_use_falls_back_to_flavors_usage_and_then_to_nothing():
    older = q.judge([queue(status={"flavorsUsage": q.usage({"f1": {"gpu": 3}})})], shape(1, 1))
    assert (q.line(older)["available"], "flavorsUsage" in older["notes"][0]) == (5, True)
    assert "taken to use nothing" in q.judge([queue(status={})], shape(1, 1))["notes"][0]


HOLDS = condition("QuotaReserved", "True") | {
    "admission": {"clusterQueue": "a", "podSetAssignments": [{"flavors": {"gpu": "f1"}}]}
}
PENDING = condition("QuotaReserved", "False", "Pending", "insufficient unused quota")


def test_the_waiting_workloads_of_a_snapshot_are_judged_each_on_its_own():
    stored = [q.workload(name, (5, ONE), status=PENDING) for name in ("first", "second")]
    stored += [q.workload("holds", (1, ONE), status=HOLDS), q.workload("off", (1, ONE), active=False)]
    stored += [q.workload("done", (1, ONE), status=condition("Finished", "True")), q.workload("broken", ("many", ONE))]
    cluster = q.load(queue(), MAPPED, ONE, *stored)
    kueue_stage, waiting = q.stage(cluster), KueueStage.own_workloads(cluster, None)
    assert [(each.key, each.stored) for each in waiting] == [
        (("Workload", "ml", name), True) for name in ("first", "second")
    ]
    assert waiting[0].sets[0].path == ("spec", "podSets", 0, "template", "spec")
    for stage_result in (kueue_stage.admit(each, cluster.state) for each in waiting):
        assert (to_json(stage_result.report)["verdict"], to_json(stage_result.report)["kueueSaid"]) == (
            "admitted",
            PENDING["conditions"],
        )
    (caveat,) = [each for each in allocator.diagnose(cluster).caveats if each.code == "ObjectSkipped"]
    assert "Workload ml/broken: spec.podSets[0].count" in caveat.message


def test_a_pending_pod_holds_quota_or_waits_for_it():
    gated = {"schedulingGates": [{"name": "kueue.x-k8s.io/admission"}]}
    owned = k.pod("train-0")
    owned["metadata"]["ownerReferences"] = [{"kind": "Job", "name": "train"}]
    member = k.pod("member", labels={"kueue.x-k8s.io/pod-group-name": "group"}, **gated)
    pods = [owned, member, k.pod("alone", **gated), k.pod("lost", **gated), k.pod("free")]
    stored = [
        q.workload("job-train", (1, ONE), status=HOLDS, owner=("Job", "train")),
        q.workload("group", (1, ONE), status=HOLDS),
    ]
    cluster = q.load(queue(), *pods, *stored, q.workload("pod-alone", (1, ONE), status=PENDING, owner=("Pod", "alone")))
    results = [to_json(cluster.kueue.workloads.result_for(pod)) for pod in cluster.objects.pods]
    assert [each and (each["verdict"], each["summary"]) for each in results] == [
        ("admitted", "Its Workload ml/job-train holds quota in ClusterQueue a (flavor f1)."),
        (
            "admitted",
            "Its Workload ml/group holds quota in ClusterQueue a (flavor f1), and waits for admission checks.",
        ),
        ("waiting", "Kueue holds it back: its Workload ml/pod-alone waits for quota in LocalQueue team."),
        (
            "waiting",
            "Kueue holds it back with the scheduling gate kueue.x-k8s.io/admission. "
            "Its Workload is not in the snapshot.",
        ),
        None,
    ]
