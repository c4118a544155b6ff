"""A stage or a scheduler plugin needs only its own code and an entry in a list, as docs/architecture.md says."""

from dataclasses import replace

import pytest

import allocator
from allocator.nodes.rejections import Filter, Rejection
from allocator.pipeline.stage import Refusal, Stage, StageResult
from allocator.pipeline.stages import STAGES
from allocator.report.facts import Refused
from allocator.report.workloads import Cause
from allocator.scheduler import plugins
from allocator.scheduler.preemption import Candidate, Preemption
from tests.engine import builders as k

TWO_NODES = [*k.gpu_node("node-1", 2), *k.gpu_node("node-2", 2)]
ONE_GPU = k.template("gpu", k.request("gpu"))


@pytest.fixture
def add():
    added = []

    def append(entries, entry):
        entries.append(entry)
        added.append(entries)

    yield append
    for entries in added:
        entries.pop()


class PodLimit(Stage):
    name, title = "podLimit", "Pod limit"

    def admit(self, workload, state):
        if workload.wanted <= 2:
            return StageResult(workload)
        message = "A workload may have 2 pods."
        cause = Cause("ExceedsMaxQuota", message, Refused(text=message))
        return StageResult(workload.without_pods(), Refusal("inadmissible", cause, message, waiting_helps=False))


def test_a_new_stage_decides_and_is_shown(add):
    add(STAGES, PodLimit)
    assert k.answer(TWO_NODES, k.deployment("app", 2))["verdict"] == "schedulable"
    report = k.report(TWO_NODES, k.deployment("app", 3))
    (workload,) = report["workloads"]
    assert (report["verdict"], workload["decidedBy"], workload["placements"]) == ("inadmissible", "podLimit", [])
    assert [each["title"] for each in allocator.stages(report, workload) if each["state"] == "failed"] == ["Pod limit"]
    assert "A workload may have 2 pods." in allocator.render(report)


def test_a_filter_plugin_rules_nodes_out(add):
    add(plugins.PRE_FILTER, lambda cycle: lambda node: Rejection(Filter.CORDON) if node == 0 else None)
    assert k.answer(TWO_NODES, k.pod("app"))["feasibleNodes"] == ["node-2"]


def test_a_score_plugin_chooses_the_node(add):
    add(plugins.SCORE, lambda cycle: lambda node: node)
    assert k.answer(TWO_NODES, k.pod("app"))["placements"][0]["node"] == "node-2"


def test_a_post_filter_plugin_makes_room(add):
    def evict_the_holder(cycle):
        state, (holder,) = cycle.state.copy(), cycle.state.bound_pods
        state.evict(holder)
        return Preemption(Candidate(holder.node, (holder,)), state)

    cluster = [k.node("node-1"), k.pod("holder", nodeName="node-1", requests={"cpu": "64"})]
    workload = k.pod("app", requests={"cpu": "1"})
    assert k.answer(cluster, workload)["verdict"] == "unschedulable"
    add(plugins.POST_FILTER, evict_the_holder)
    assert k.answer(cluster, workload)["preemption"]["victims"] == ["ml/holder"]


def test_a_permit_plugin_frees_the_nodes_of_a_partial_fit(add):
    workloads = [ONE_GPU, k.deployment("gang", 5, ONE_GPU), k.pod("next", ONE_GPU)]
    assert k.report(TWO_NODES, *workloads)["workloads"][1]["verdict"] == "unschedulable"
    add(plugins.PERMIT, lambda result: replace(result, after=result.before, placements=[]) if result.stuck else result)
    gang, after = k.report(TWO_NODES, *workloads)["workloads"]
    assert (gang["verdict"], gang["placements"], after["verdict"]) == ("unschedulable", [], "schedulable")
