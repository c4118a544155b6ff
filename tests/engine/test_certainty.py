"""`schedulable` means that the workload would start. Whatever could stop it and is not simulated gives `unknown`."""

import json
from datetime import UTC, datetime, timedelta

import pytest

import allocator
from tests.engine import builders as k
from tests.engine.builders import AT, GPU
from tests.engine.kueue import support as q

NODE = k.gpu_node("node-1")
TWO = k.template("two", k.request("gpus", GPU, 2))
APP = k.deployment("app", 1, TWO)


def custom(kind, **spec):
    return k.kube(kind, "other", "example.com/v1", spec=spec)


def cause(answer):
    return answer["verdict"], answer["cause"] and answer["cause"]["code"]


@pytest.mark.parametrize(
    "spec",
    [
        {"workers": [{"template": {"spec": k.pod_spec()}}]},
        {"runtime": {"image": "example/app"}},
        {"devices": {"resourceClaimTemplateName": "two"}},
        {"model": {"resources": {"limits": {"nvidia.com/gpu": 8}}}},
        {"chart": {"name": "trainer"}},
    ],
)
def test_an_object_that_could_run_pods_is_named_whatever_its_kind(spec):
    report = k.report(NODE, TWO, APP, custom("Anything", **spec))
    assert report["verdict"] == "unknown"
    for workload in report["workloads"]:
        assert cause(workload) == ("unknown", "KindNotSimulated")
        assert workload["summary"].startswith("Anything ml/other has ")
        assert {row["stage"]: row["state"] for row in allocator.stages(report, workload)}["nodeFilters"] == "unknown"
    assert [each["kind"] for each in report["workloads"]] == ["Deployment", "Anything"]


def test_objects_that_run_no_pods_change_nothing():
    others = [
        k.kube("Service", "app", "v1", spec={"ports": [{"port": 80}]}),
        k.kube("ConfigMap", "app", "v1", data={"image": "example/app", "containers": "2"}),
        custom("ServiceMonitor", selector={"matchLabels": {"app": "app"}}),
    ]
    assert k.report(NODE, TWO, APP, *others)["workloads"] == k.report(NODE, TWO, APP)["workloads"]
    assert k.report(NODE, TWO, APP, *others)["verdict"] == "schedulable"


def test_a_refusal_stands_beside_what_is_not_simulated_and_its_fixes_say_so():
    nine = k.template("nine", k.request("gpus", GPU, 9))
    answer = k.answer(NODE, nine, k.pod("app", nine, schedulerName="volcano"))
    assert cause(answer) == ("unschedulable", "TooFewDevices")
    assert {(fix["verdict"], "volcano" in fix["uncertainty"]) for fix in answer["fixes"]} == {("unknown", True)}
    assert "That may not be enough." in allocator.render_workload(answer)


VOLUME = {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}
RESTRICTED = k.kube("Namespace", "ml", "v1", {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}})
NOT_SIMULATED = {
    "volcano": ([], {"schedulerName": "volcano"}),
    "spec.nodeName skips the scheduler": ([], {"nodeName": "node-1"}),
    "Volumes": ([k.kube("PersistentVolumeClaim", "data", "v1")], VOLUME),
    "PersistentVolumeClaim ml/data": ([k.record()], VOLUME),
    "ResourceQuota ml/gpus": ([k.kube("ResourceQuota", "gpus", "v1", spec={"hard": "none"})], {}),
    "LimitRange ml/limits": ([k.kube("LimitRange", "limits", "v1", spec={"limits": "none"})], {}),
    "RuntimeClass kata": ([], {"runtimeClassName": "kata"}),
    "PriorityClass urgent": ([k.record()], {"priorityClassName": "urgent"}),
    "restricted Pod Security Standard": ([RESTRICTED], {}),
}


@pytest.mark.parametrize("words", NOT_SIMULATED)
def test_a_field_or_an_object_that_could_stop_the_pod(words):
    objects, spec = NOT_SIMULATED[words]
    workload = [TWO, k.pod("app", TWO, **spec)]
    answer = k.answer([*NODE, *objects], *workload)
    assert (answer["verdict"], answer["waitingHelps"], answer["replicas"]["placed"]) == ("unknown", None, 1)
    assert words in answer["summary"].partition("Apart from that")[0]
    assert k.answer([*NODE, *objects], *workload, explain=False)["verdict"] == "unknown"
    assert allocator.node_answer(k.load([*NODE, *objects]), "node-1", workload=workload)["verdict"] == "unknown"


def test_volumes_are_passed_over_in_a_hand_made_dump_that_has_none():
    answer = k.answer(NODE, TWO, k.pod("app", TWO, **VOLUME))
    assert (answer["verdict"], k.codes(answer["caveats"])[0]) == ("schedulable", "NotModelled")


def test_a_node_that_is_not_ready_matters_only_if_the_workload_needs_it():
    down, *slices = k.gpu_node("down")
    down["status"]["conditions"] = [{"type": "Ready", "status": "Unknown"}]
    assert k.answer([down, *slices], TWO, APP)["verdict"] == "unknown"
    assert k.answer([down, *slices, *NODE], TWO, APP)["verdict"] == "schedulable"


def test_an_admission_check_of_kueue_makes_the_answer_unknown():
    check = q.kueue("AdmissionCheck", "scale", spec={"controllerName": "kueue.x-k8s.io/provisioning-request"})
    queue = q.queue(admissionChecksStrategy={"admissionChecks": [{"name": "scale"}]})
    answer = k.answer([*NODE, q.flavor(), q.local(), queue, check, q.configuration(q.COUNTED)], TWO, q.job(1, TWO))
    assert cause(answer) == ("unknown", "KindNotSimulated")
    assert answer["kueue"]["verdict"] == "admitted"


def test_a_controller_with_no_replicas_is_judged_as_one():
    nine = k.template("nine", k.request("gpus", GPU, 9))
    report = k.report(NODE, nine, k.deployment("idle", 0, nine))
    assert cause(report["workloads"][0]) == ("unschedulable", "TooFewDevices")
    assert "ZeroReplicas" in k.codes(report["caveats"])


def pending(message, *claims, name="app", **spec):
    condition = {"type": "PodScheduled", "status": "False", "message": message, "lastTransitionTime": AT}
    return k.pod(name, *claims, **spec) | {"status": {"phase": "Pending", "conditions": [condition]}}


def diagnosed(*objects):
    (answer,) = allocator.diagnose(k.load([*NODE, TWO, *objects])).to_dict()["workloads"]
    return answer


REASONS = {
    "volume node affinity conflict": [
        pending("0/1 nodes are available: 1 node(s) had volume node affinity conflict.", TWO)
    ],
    "pod group is not ready": [pending("pod group is not ready, 1 Pending", TWO, schedulerName="volcano")],
    "timed out": [k.pod("app", TWO), k.event("FailedScheduling", "timed out trying to allocate devices")],
    "exceeded quota": [k.pod("app", TWO), k.event("FailedResourceClaimCreation", "exceeded quota: gpus")],
}


@pytest.mark.parametrize("words", REASONS)
def test_a_reason_of_the_cluster_that_cannot_be_reproduced_is_quoted_with_its_time(words):
    answer = diagnosed(*REASONS[words])
    assert (cause(answer), answer["fixes"]) == (("unknown", "ClusterDisagrees"), [])
    assert words in answer["summary"]
    assert f"said at {AT}" in answer["summary"]
    assert words in allocator.render_workload(answer)


def test_a_pod_that_has_only_just_been_made_is_schedulable_and_one_that_nothing_picks_up_is_not():
    pod = k.pod("app", TWO)
    pod["metadata"]["creationTimestamp"] = AT
    assert diagnosed(pod, k.record(collectedAt="2026-06-01T10:00:03Z"))["verdict"] == "schedulable"
    assert cause(diagnosed(pod, k.record(collectedAt="2026-06-01T12:00:00Z"))) == ("unknown", "ClusterDisagrees")


def test_no_fix_stops_a_pod_while_the_cluster_gives_another_reason():
    busy = k.running("train", "node-1", GPU, "gpu-0", "gpu-1", "gpu-2")
    agreed = diagnosed(*busy, pending("0/1 nodes are available: 1 cannot allocate all claims.", TWO))
    other = diagnosed(*busy, pending("0/1 nodes are available: 1 node(s) exceed max volume count.", TWO))
    assert cause(agreed) == cause(other) == ("unschedulable", "DevicesInUse")
    assert ("release" in {fix["kind"] for fix in agreed["fixes"]}, agreed["waitingHelps"]) == (True, True)
    assert ("release" in {fix["kind"] for fix in other["fixes"]}, other["waitingHelps"]) == (False, None)
    assert "max volume count" in other["summary"]


@pytest.mark.parametrize(
    ("said", "verdict"), [("cannot allocate all claims", "schedulable"), ("node(s) exceed max volume count", "unknown")]
)
def test_a_fix_answers_only_the_reason_that_was_reproduced(said, verdict):
    nine = k.template("nine", k.request("gpus", GPU, 9))
    cluster = k.load([*NODE, nine, pending(f"0/1 nodes are available: 1 {said}.", nine)])
    (stuck,) = allocator.diagnose(cluster).to_dict()["workloads"]
    (fix,) = stuck["fixes"]
    on_node = allocator.node_answer(allocator.with_fix(cluster, stuck, fix), "node-1", pod="ml/app")
    assert fix["verdict"] == allocator.try_fix(cluster, stuck, fix).verdict == on_node["verdict"] == verdict


@pytest.mark.parametrize("gap", ["forbidden", "unread"])
@pytest.mark.parametrize(
    ("kind", "verdicts"),
    [
        ("ResourceClaim", ["unknown", "schedulable", "unschedulable"]),
        ("DeviceTaintRule", ["unknown", "schedulable", "unschedulable"]),
        ("ResourceSlice", ["unknown", "schedulable", "unknown"]),
        ("Pod", ["unknown", "unknown", "unschedulable"]),
        ("Node", ["unknown", "unknown", "unknown"]),
        ("ClusterRole", ["schedulable", "schedulable", "unschedulable"]),
        ("ClusterQueue", ["schedulable", "schedulable", "unschedulable"]),
    ],
)
def test_a_missing_kind_makes_unknown_only_the_answers_that_depend_on_it(gap, kind, verdicts):
    """The workloads are one that takes devices, one that takes none, and one that no node could hold."""
    nine = k.template("nine", k.request("gpus", GPU, 9))
    report = k.report([*NODE, k.record(**{gap: kind})], TWO, APP, k.pod("plain"), nine, k.pod("large", nine))
    assert [each["verdict"] for each in report["workloads"]] == verdicts
    for each in report["workloads"]:
        if each["verdict"] == "unknown":
            assert (each["cause"]["code"], kind in each["summary"].partition(".")[0]) == ("SnapshotIncomplete", True)


@pytest.mark.parametrize("kind", ["Pod", "ResourceClaim", "Workload", "Deployment"])
def test_a_diagnosis_that_cannot_see_every_workload_is_unknown(kind):
    report = allocator.diagnose(k.load([*NODE, k.record(forbidden=kind)])).to_dict()
    assert (cause(report), report["workloads"]) == (("unknown", "SnapshotIncomplete"), [])
    assert "No pod or claim is waiting" not in allocator.render(report)


def test_free_counts_are_facts_only_if_the_claims_were_read():
    for objects, known in [
        ([], False),
        ([k.record(forbidden="ResourceClaim")], False),
        ([k.record(read="ResourceClaim")], True),
    ]:
        inventory = allocator.inventory(k.load([*NODE, *objects]))
        assert (inventory["uncertainty"] is None, "at most 4" not in allocator.render_inventory(inventory)) == (
            known,
            known,
        )


def test_a_report_says_how_old_its_snapshot_is():
    then = f"{datetime.now(UTC) - timedelta(days=3, minutes=1):%Y-%m-%dT%H:%M:%SZ}"
    cluster = k.load([*NODE, k.record(collectedAt=then)])
    for report in (allocator.diagnose(cluster).to_dict(), allocator.simulate(cluster, [TWO, APP]).to_dict()):
        assert report["collectedAt"] == then
        assert f"collected 3 days ago, at {then}" in allocator.render(report, details=False)
    assert "3 days ago" in allocator.render_inventory(allocator.inventory(cluster))
    assert k.report(NODE, TWO, APP)["collectedAt"] is None


@pytest.mark.parametrize("objects", [[k.kube("Service", "web", "v1")], [TWO, APP], k.CLASSES])
def test_a_file_that_describes_no_cluster_is_refused(objects):
    dump = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}).encode()
    for read in (allocator.load_cluster, allocator.read_snapshot):
        with pytest.raises(allocator.InputError, match="no Node, ResourceSlice or Pod"):
            read(dump)


def test_a_kustomize_folder_is_refused_with_the_command_to_run(tmp_path):
    (tmp_path / "app.json").write_text(json.dumps(k.deployment("app", 1)))
    (tmp_path / "kustomization.yaml").write_text("resources: [app.json]\nreplicas: [{name: app, count: 40}]\n")
    report = allocator.simulate(k.load(NODE), tmp_path).to_dict()
    assert (report["verdict"], "`kubectl kustomize " in report["errors"][0]["message"]) == ("invalid", True)


POD = "apiVersion: v1\nkind: Pod\nmetadata:\n  name: app\nspec:\n  containers:\n  - name: main\n    image: app\n"
PASTED = {
    "kubectl describe": "Name:    app\nLabels:  a=b\n         c=d\nEvents:\n  Type  Reason\n  x: y: z\n",
    "shell prompt": f"me@box:~/work$ kubectl get pod app -o yaml\n{POD}",
    "here-document": f"cat <<EOF | kubectl apply -f -\n{POD}EOF\n",
    "left out": POD.replace("spec:", "  ...\nspec:"),
}


@pytest.mark.parametrize("words", PASTED)
def test_pasted_text_that_does_not_parse_is_named(words):
    report = allocator.simulate(k.load(NODE), PASTED[words].encode()).to_dict()
    assert (report["verdict"], words in report["errors"][0]["message"]) == ("invalid", True), report["errors"]
    with pytest.raises(allocator.InputError, match=words):
        allocator.load_cluster(PASTED[words].encode())


def test_the_stage_row_shows_that_an_invalid_pool_is_past_the_node_filters():
    invalid = k.pool("node-1", GPU, [k.device("gpu-0", k.consuming("card", {"memory": 1}))])
    report = k.report([k.node("node-1"), *invalid], TWO, APP, kubernetes="1.36")
    stages = {row["stage"]: row["text"] for row in allocator.stages(report, report["workloads"][0])}
    assert (stages["nodeFilters"], stages["devices"]) == ("Passed on at least one node", "Stops here: PoolInvalid")


def test_a_what_if_that_brings_its_own_slices_is_not_told_that_there_are_none():
    report = k.report(NODE[:1], *NODE[1:], TWO, APP)
    assert (report["verdict"], "NoSlices" in k.codes(report["caveats"])) == ("schedulable", False)


@pytest.mark.parametrize("node", [3, ["node-1"], b"node-1"])
def test_a_node_that_is_not_text_is_invalid(node):
    report = k.report(NODE, TWO, APP, node=node)
    assert (report["verdict"], report["errors"][0]["path"]) == ("invalid", "node")


@pytest.mark.parametrize(("version", "warned"), [("1.34", False), ("1.35", True), ("1.36", True)])
def test_the_defect_in_score_for_an_allocated_and_an_unallocated_claim(version, warned):
    shared = k.claim("shared") | {"status": {"allocation": {"devices": {}}}}
    answer = k.answer([*NODE, *k.gpu_node("node-2"), shared], TWO, k.pod("app", shared, TWO), kubernetes=version)
    assert (answer["verdict"], any("#139016" in each["message"] for each in answer["caveats"])) == (
        "schedulable",
        warned,
    )
