"""Fixes that an operator would take: moves first, the least harm, commands, and nothing unwise."""

import shlex

import pytest

import allocator
from tests.engine import builders as k
from tests.engine.fleets import fleet, gpus


def fixes(objects, count=8, **spec):
    return k.answer(objects, gpus(count), k.pod("big", gpus(count), **spec))["fixes"]


def of_kind(found, kind):
    return next((each for each in found if each["kind"] == kind), None)


def test_a_move_comes_first_and_its_changes_can_be_tried():
    objects = fleet([1, 1], [5], [7], p1_0={"kind": None})
    move = fixes(objects)[0]
    assert [(each["pod"], each["from"]) for each in move["moves"]] == [("ml/p0-0", "n0"), ("ml/p0-1", "n0")]
    assert move["harm"] == {
        "budgetsViolated": 0,
        "highestPriorityStopped": None,
        "devicesLost": 0,
        "podsStopped": 0,
        "podsMoved": 2,
    }
    assert k.report(objects, gpus(8), k.pod("big", gpus(8)), changes=move["changes"])["verdict"] == "schedulable"


def test_a_pod_without_devices_is_moved_for_its_cpu():
    hog = k.owned([k.changed(k.pod("hog", nodeName="n0", requests={"cpu": "60"}), phase="Running")])
    assert fixes([*fleet([]), k.node("plain"), *hog], requests={"cpu": "8"})[0]["moves"][0]["to"] == "plain"


def test_a_pod_that_tolerates_the_cordon_and_would_come_back_is_not_moved():
    objects = fleet([1], [7], p0_0={"tolerations": [{"operator": "Exists"}]}, p1_0={"kind": None, "cpu": 50})
    assert of_kind(fixes(objects), "move") is None


def test_a_stuck_pod_s_move_can_be_tried():
    cluster = k.load([*fleet([1], [5]), k.pod("big", gpus(8))])
    (workload,) = allocator.diagnose(cluster).to_dict()["workloads"]
    report = allocator.try_fix(cluster, workload, workload["fixes"][0]).to_dict()
    assert (report["verdict"], [each["outcome"] for each in report["displaced"]]) == ("schedulable", ["moved"])


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"pods": ["ml/nobody"]}, "no running pod"),
        ({"pods": ["ml/p0-0"] * 2}, "twice"),
        ({"pods": [], "cordon": ["x"]}, "no node"),
    ],
)
def test_a_move_that_names_what_is_not_there_is_invalid(change, words):
    assert words in k.report(fleet([1]), changes=[{"op": "movePods", **change}])["errors"][0]["message"]


def bare(priority=0):
    return {"kind": None, "priority": priority}


def test_harm_ranks_by_budgets_then_priority_then_devices_then_pods():
    def stopped(*nodes, more=(), **fields):
        return sorted(of_kind(fixes([*fleet(*nodes, **fields), *more]), "release")["pods"])

    assert stopped([8], [4, 4], p0_0=bare(5), p1_0=bare(-1), p1_1=bare(-1)) == ["ml/p1-0", "ml/p1-1"]
    assert stopped([7], [3, 3], p0_0=bare(), p1_0=bare(), p1_1=bare()) == ["ml/p1-0", "ml/p1-1"]
    assert stopped([3, 3], [6], p0_0=bare(), p0_1=bare(), p1_0=bare()) == ["ml/p1-0"]
    spec = {"selector": {"matchLabels": {"app": "p0-0"}}, "minAvailable": 1}
    guard = k.kube("PodDisruptionBudget", "guard", "policy/v1", spec=spec)
    assert stopped([8], [8], more=[guard], p0_0={"priority": -5}, p1_0=bare(9)) == ["ml/p1-0"]


def test_stopping_a_pod_of_higher_priority_comes_last():
    found = fixes(fleet([2], p0_0=bare(10)))
    assert [each["kind"] for each in found] == ["edit", "release"]
    assert found[-1]["harm"]["highestPriorityStopped"] == 10


def test_the_harm_counts_what_stops_with_the_owner():
    job = {"kind": "Job", "owner": "train"}
    release = of_kind(fixes(fleet([2], [8], p0_0=job, p1_0=job)), "release")
    assert (release["pods"], release["harm"]["podsStopped"], release["harm"]["devicesLost"]) == (["ml/p0-0"], 2, 10)
    assert release["commands"] == [
        """kubectl patch job/train --namespace=ml --type=merge '--patch={"spec":{"suspend":true}}'"""
    ]
    ordered = {"kind": "StatefulSet", "owner": "p0"}
    release = of_kind(fixes(fleet([3, 3], p0_0=ordered, p0_1=ordered), 5), "release")
    assert release["pods"] == ["ml/p0-1"]
    assert release["commands"] == ["kubectl scale statefulset/p0 --namespace=ml --current-replicas=2 --replicas=1"]
    assert of_kind(fixes(fleet([8], p0_0={"kind": "Notebook"})), "release")["commands"] == []


def test_names_stay_one_word_in_commands():
    name = "x'; echo $(id) #"
    (command,) = of_kind(fixes(fleet([8], p0_0={"kind": "StatefulSet", "owner": name})), "release")["commands"]
    assert shlex.split(command)[:3] == ["kubectl", "scale", f"statefulset/{name}"]


def summaries(workload):
    return " ".join(each["summary"] for each in workload["fixes"])


@pytest.mark.parametrize(
    ("key", "by_rule", "is_offered"),
    [
        ("xid", False, False),
        ("odd", False, False),
        ("reserved", False, True),
        ("odd", True, True),
        ("ecc-error", True, False),
    ],
)
def test_only_a_device_taint_that_is_no_failure_is_tolerated(key, by_rule, is_offered):
    taint = {"key": f"example.com/{key}", "effect": "NoSchedule"}
    rule = k.kube("DeviceTaintRule", "rule", "resource.k8s.io/v1beta2", spec={"deviceSelector": {}, "taint": taint})
    objects = [k.node("n0"), *k.pool("n0", k.GPU, [k.device("gpu-0", {} if by_rule else {"taints": [taint]})])]
    text = summaries(k.answer([*objects, *[rule] * by_rule], gpus(1), k.pod("app", gpus(1))))
    assert ("Tolerate" in text, "on purpose" in text, "Delete" in text) == (
        is_offered,
        is_offered,
        is_offered and by_rule,
    )


def test_a_cordon_is_on_purpose_and_a_dead_node_stays_out():
    def cordoned(**status):
        node, *slices = k.gpu_node("spare", 8, unschedulable=True)
        return fixes([*fleet([1], [5]), k.changed(node, **status), *slices])

    found = cordoned()
    assert found[0]["kind"] == "move" and "on purpose" in found[-1]["summary"]
    assert found[-1]["commands"] == ["kubectl uncordon node/spare"]
    assert of_kind(cordoned(conditions=[{"type": "Ready", "status": "False"}]), "cluster") is None


@pytest.mark.parametrize(
    ("published", "test", "never"),
    [(False, "== true", "request"), (False, "", "request"), (0, ">= 4", "ask for"), (1, "== 0", "ask for"),
     ("A100", '== "H100"', "ask for")],
)  # fmt: skip
def test_no_fix_asks_for_zero_the_opposite_or_other_hardware(published, test, never):
    claim = k.claim("app", k.request("r", k.GPU, 1, k.where("has", test)))
    workload = k.answer([k.node("n0"), *k.pool("n0", k.GPU, [k.device("gpu-0", has=published)])], claim)
    assert workload["verdict"] == "unschedulable" and never not in summaries(workload)


def test_a_request_that_can_never_fit_gets_the_most_now_and_the_most_ever():
    nine = k.template("nine", k.request("r", k.GPU, 9))
    text = summaries(k.answer(fleet([3], p0_0=bare()), nine, k.pod("app", nine)))
    assert "Ask for 5 devices" in text and "at most 8 devices could ever fit" in text
    full = k.answer(fleet([8], p0_0=bare()), nine, k.pod("app", nine))
    assert "at most 8 devices could ever fit" in full["nextSteps"][0]
    text = summaries(k.answer(fleet([8], [], p0_0=bare()), gpus(8), k.deployment("serve", 3, gpus(8))))
    assert "Run 1 replica" in text and "at most 2 replicas could ever fit" in text


def test_waiting_does_not_help_when_the_manifest_s_own_service_takes_the_room():
    second = k.pod("second", gpus(8))
    assert k.answer(fleet([]), gpus(8), k.deployment("first", 1, gpus(8)), second)["waitingHelps"] is False
    assert k.answer(fleet([]), gpus(8), k.job("first", 1, gpus(8)), second)["waitingHelps"] is True


def test_a_node_selector_from_a_policy_is_not_edited():
    spec = {"rules": {}, "default": {"nodeSelector": {"pool": "none"}}}
    policy = {
        "apiVersion": "policy.k8s.io/v1alpha1",
        "kind": "SchedulingPolicy",
        "metadata": {"name": "pools"},
        "spec": spec,
    }
    objects = [*fleet([]), k.pod("app", nodeSelector={"pool": "none"})]
    assert "Stop demanding" in summaries(k.diagnosed(objects)["app"])
    workload = k.diagnosed(objects, policies=[policy])["app"]
    assert workload["fixes"] == [] and "Policy pools adds `pool=none`" in workload["summary"]
