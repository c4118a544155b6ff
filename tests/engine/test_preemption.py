"""Preemption and nominated pods. The recorded suite has the scheduler's choice of victims."""

import pytest

import allocator
from tests.engine import builders as k
from tests.engine.builders import GPU

CLASSES = [k.priority_class("urgent", 1000), k.priority_class("polite", 1000, preemptionPolicy="Never")]
HALF = {"cpu": "32"}


def resident(name, node, priority=0, cpu="32", **spec):
    return k.changed(k.pod(name, nodeName=node, priority=priority, requests={"cpu": cpu}, **spec), phase="Running")


def urgent(name="app", *claims, **spec):
    return k.pod(name, *claims, requests=HALF, priorityClassName="urgent", **spec)


FULL = [*k.gpu_node("node-1"), *CLASSES, resident("low", "node-1", -5), resident("usual", "node-1")]


def test_the_least_important_pod_goes_and_the_scheduler_s_message_is_that_before():
    report = k.report(FULL, urgent())
    (answer,) = report["workloads"]
    assert k.outcome(answer) == ("preempting", "InsufficientResources", True)
    assert answer["preemption"] == {"node": "node-1", "victims": ["ml/low"], "underWay": False, "budgetViolations": 0}
    assert (answer["feasibleNodes"], answer["schedulerMessage"]) == ([], "0/1 nodes are available: 1 Insufficient cpu.")
    assert "Preemption" in [each["title"] for each in allocator.stages(report, answer) if each["state"] == "passed"]


@pytest.mark.parametrize("spec", [{"priorityClassName": "polite"}, {}])
def test_a_pod_that_may_not_preempt_or_outranks_no_one_waits(spec):
    objects = [k.node("node-1"), *CLASSES, resident("usual", "node-1", cpu="64")]
    answer = k.answer(objects, k.pod("app", requests=HALF, **spec))
    assert (answer["verdict"], answer["preemption"]) == ("unschedulable", None)


def test_no_pod_is_preempted_for_devices_even_if_it_holds_the_cpu_too():
    holder = k.running("train", "node-1", GPU, "gpu-0", requests={"cpu": "64"})
    claim = k.claim("one", k.request("gpu"))
    answer = k.answer([*k.gpu_node("node-1", 1), *CLASSES, *holder], claim, urgent("app", claim))
    assert (answer["verdict"], answer["preemption"]) == ("unschedulable", None)
    assert "never preempts a pod for its DRA devices" in answer["nextSteps"][0]


def test_a_node_whose_victim_a_budget_guards_comes_last():
    selector = {"matchLabels": {"app": "db"}}
    budget = k.kube("PodDisruptionBudget", "db", "policy/v1", spec={"selector": selector, "maxUnavailable": 0})
    pods = [resident("db", "node-1", -5, "64", labels={"app": "db"}), resident("web", "node-2", 0, "64")]
    objects = [k.node("node-1"), k.node("node-2"), *CLASSES, *pods]
    assert k.answer(objects, urgent())["preemption"]["victims"] == ["ml/db"]
    assert k.answer([*objects, k.changed(budget, disruptionsAllowed=0)], urgent())["preemption"]["node"] == "node-2"


def test_each_replica_has_its_victims_and_a_later_workload_sees_them_gone():
    replicas = k.deployment("app", 2, requests=HALF, priorityClassName="urgent")
    first, second = k.report(FULL, replicas, urgent("late"))["workloads"]
    assert (first["verdict"], first["preemption"]["victims"]) == ("preempting", ["ml/low", "ml/usual"])
    assert second["verdict"] == "unschedulable"


def test_a_preemption_that_is_under_way_is_not_a_fault():
    mark = {"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}
    victim = k.changed(resident("low", "node-1", -5, "64"), {"deletionTimestamp": k.AT}, conditions=[mark])
    waiting = k.changed(urgent(priority=1000), nominatedNodeName="node-1")
    answer = k.diagnosed([k.node("node-1"), *CLASSES, victim, waiting])["app"]
    assert (answer["verdict"], answer["preemption"]["underWay"], answer["fixes"]) == ("preempting", True, [])


@pytest.mark.parametrize(("priority", "verdict"), [(0, "unschedulable"), (-1, "schedulable")])
def test_room_is_kept_for_a_nominated_pod_of_no_lower_priority(priority, verdict):
    waiting = k.changed(k.pod("waiting", priority=priority, requests={"cpu": "64"}), nominatedNodeName="node-1")
    assert k.answer([k.node("node-1"), waiting], k.pod("app", requests=HALF))["verdict"] == verdict


def test_the_verdict_is_unknown_if_the_budgets_were_not_read():
    assert k.answer([*FULL, k.record(forbidden="PodDisruptionBudget")], urgent())["verdict"] == "unknown"


def test_a_pod_that_a_drain_displaces_is_told_that_it_may_preempt():
    own = k.owned([resident("db", "node-2", 1000)])
    report = k.report([*FULL, k.node("node-2"), *own], changes=[{"op": "drainNode", "node": "node-2"}])
    assert "preempt" in allocator.render(report)
