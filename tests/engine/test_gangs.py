"""Gangs start all or nothing, whoever's PodGroup names them."""

import pytest

from tests.engine import builders as k
from tests.engine.builders import GPU

NODES = [*k.gpu_node("node-1"), *k.gpu_node("node-2")]
BUSY = [*NODES, *k.running("other", "node-2", GPU, "gpu-0")]
FOUR = k.template("four", k.request("gpus", GPU, 4))


def kubernetes(minimum, pods):
    group = k.kube(
        "PodGroup", "g", "scheduling.k8s.io/v1alpha2", spec={"schedulingPolicy": {"gang": {"minCount": minimum}}}
    )
    return group, [k.pod(f"p{n}", FOUR, schedulingGroup={"podGroupName": "g"}) for n in range(pods)]


def workload_of_1_35(minimum, pods):
    groups = [{"name": "workers", "policy": {"gang": {"minCount": minimum}}}]
    group = k.kube("Workload", "g", "scheduling.k8s.io/v1alpha1", spec={"podGroups": groups})
    return group, [k.pod(f"p{n}", FOUR, workloadRef={"name": "g", "podGroup": "workers"}) for n in range(pods)]


def volcano(minimum, pods):
    group = k.kube("PodGroup", "g", "scheduling.volcano.sh/v1beta1", spec={"minMember": minimum})
    named = {"annotations": {"scheduling.k8s.io/group-name": "g"}}
    return group, [k.changed(k.pod(f"p{n}", FOUR, schedulerName="volcano"), named) for n in range(pods)]


def coscheduling(minimum, pods):
    group = k.kube("PodGroup", "g", "scheduling.x-k8s.io/v1alpha1", spec={"minMember": minimum})
    return group, [k.pod(f"p{n}", FOUR, labels={"scheduling.x-k8s.io/pod-group": "g"}) for n in range(pods)]


each_project = pytest.mark.parametrize("project", [kubernetes, workload_of_1_35, volcano, coscheduling])


@each_project
def test_no_member_starts_until_all_fit(project):
    group, pods = project(2, 2)
    found = k.diagnosed([*BUSY, FOUR, group, *pods])
    assert [k.outcome(each) for each in found.values()] == [("unschedulable", "GangDoesNotFit", True)] * 2
    assert found["p0"]["fixes"][0]["claims"] == ["ml/other-claim"]


@each_project
def test_a_gang_that_is_larger_than_the_cluster_gets_both_numbers(project):
    group, pods = project(3, 3)
    answer = k.diagnosed([*NODES, FOUR, group, *pods])["p0"]
    assert k.outcome(answer) == ("unschedulable", "TooFewDevices", False)
    assert (answer["cause"]["facts"]["need"], answer["cause"]["facts"]["total"]) == (12, 8)


@each_project
def test_a_gang_waits_for_its_members(project):
    group, pods = project(2, 1)
    answer = k.diagnosed([*NODES, FOUR, group, *pods])["p0"]
    assert (k.outcome(answer), "only 1 exists" in answer["summary"]) == (
        ("unschedulable", "GangDoesNotFit", None),
        True,
    )


@pytest.mark.parametrize(
    ("minimum", "verdicts"), [(2, ["schedulable"] * 2 + ["unschedulable"]), (3, ["unschedulable"] * 3)]
)
def test_a_what_if_places_the_minimum_or_nothing(minimum, verdicts):
    group, pods = kubernetes(minimum, 3)
    *members, other = k.report(NODES, FOUR, group, *pods, k.pod("other", FOUR), kubernetes="1.36")["workloads"]
    assert [each["verdict"] for each in members] == verdicts
    assert other["verdict"] == ("schedulable" if minimum == 3 else "unschedulable")


def test_members_that_run_count_towards_the_minimum():
    group, (first, second) = coscheduling(2, 2)
    first["spec"] = k.pod_spec(nodeName="node-2")
    assert k.diagnosed([*NODES, FOUR, group, first, second])["p1"]["verdict"] == "schedulable"


def test_a_pod_group_of_another_project_is_not_the_pod_s():
    (other, _), (_, pods) = volcano(1, 0), coscheduling(2, 1)
    assert k.answer(NODES, FOUR, other, *pods)["verdict"] == "unknown"
