"""Finds out why a workload fits or does not: the cause, whether waiting helps, and the fixes."""

import dataclasses
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from allocator.cluster.cluster import Cluster
from allocator.cluster.rollouts import Rollout
from allocator.cluster.state import full_name
from allocator.devices.budget import OutOfBudget
from allocator.devices.context import RunContext
from allocator.explain.causes import cause_of
from allocator.explain.causes.found import FoundCause
from allocator.explain.causes.workloads import gang_short, rollout_stuck, too_large
from allocator.explain.choices import choices
from allocator.explain.fixes import ProvenFix, find_fixes, stage_fixes
from allocator.explain.fixes.idle_maximum import IdleMaximum, idle_maximum
from allocator.explain.groups import node_groups
from allocator.explain.node_status import Diagnosis
from allocator.explain.selector_lints import selector_warnings
from allocator.kube import Caveat
from allocator.pipeline.certainty import FITS
from allocator.pipeline.proposals import Cost
from allocator.pipeline.rerun import Scenario
from allocator.pipeline.results import WorkloadResult
from allocator.pipeline.run import Pipeline
from allocator.pipeline.stage import Options
from allocator.report.workloads import DeviceChoice, NodeGroup
from allocator.scheduler.idle import idle_state, with_idle_queues
from allocator.scheduler.schedule import ScheduleResult, place
from allocator.scheduler.workloads import Workload
from allocator.values.prose import lower, sentences


@dataclass
class Explanation:
    """Why a workload was or was not scheduled. What there was no time for stays empty."""

    cause: FoundCause | None = None
    waiting_helps: bool | None = None
    groups: list[NodeGroup] = field(default_factory=list)
    choices: list[DeviceChoice] = field(default_factory=list)
    warnings: list[Caveat] = field(default_factory=list)
    fixes: list[ProvenFix] = field(default_factory=list)
    fixes_complete: bool = False
    next_steps: list[str] = field(default_factory=list)


def explain(scheduling: ScheduleResult, scenario: Scenario | None) -> Explanation:
    """Without a scenario to run again, no fixes are sought."""
    found = Explanation(fixes_complete=not scheduling.stuck)
    cycle = scheduling.stuck or scheduling.first
    if cycle is None:
        return found
    diagnosis, idle = Diagnosis(cycle), None
    on_idle = partial(_on_idle_cluster, keep=_lasting_pods(scenario.earlier if scenario else ()))
    with suppress(OutOfBudget):
        if scheduling.stuck:
            idle = on_idle(scheduling) if _may_fit_idle_cluster(scheduling) else None
            found.waiting_helps, found.cause = _cause(scheduling, diagnosis, idle)
        else:
            found.choices = list(choices(diagnosis, scheduling.placements[0]))
        found.groups = node_groups(diagnosis)
        found.warnings = list(selector_warnings(diagnosis))
        if scenario and scheduling.verdict in ("unschedulable", "error"):
            found.fixes, found.fixes_complete = find_fixes(scenario, scheduling, diagnosis)
            if idle and idle.verdict == scheduling.verdict == "unschedulable":
                for most in idle_maximum(scenario, idle, on_idle):
                    _add_maximum(found, most)
    return found


def _add_maximum(found: Explanation, most: IdleMaximum) -> None:
    """It goes with the fix that asks for what fits now, or else among the next steps."""
    for index, fix in enumerate(found.fixes):
        (step, *more) = fix.steps
        if not more and int(step.cost) == Cost.LESS:
            is_the_most = f" {most.amount} instead of " in step.summary and most.request in step.summary
            remark = "No more could ever fit." if is_the_most else f"That is what fits now. {most.sentence}"
            step = dataclasses.replace(step, summary=sentences(step.summary, remark))
            found.fixes[index] = dataclasses.replace(fix, steps=(step,))
            return
    found.next_steps.append(most.sentence)


def _lasting_pods(earlier: Sequence[WorkloadResult]) -> set[str]:
    """The pods of a what-if's earlier workloads, unless they are jobs, which end by themselves."""
    lasting = (each.scheduling for each in earlier if not each.key[0].endswith(("Job", "JobSet", "Workload")))
    return {f"{each.workload.namespace}/{placement.pod}" for each in lasting for placement in each.placements}


def explain_result(
    result: WorkloadResult, cluster: Cluster, options: Options, scenario: Scenario, mend: bool = True
) -> Explanation:
    """Also seeks fixes for what the other stages refuse. Without `mend`, seeks none for the nodes that exist."""
    refused = result.verdict in ("denied", "inadmissible", "queued", "unschedulable")
    fixes, complete = stage_fixes(scenario, result) if refused else ([], True)
    is_preempting = result.verdict == "preempting"
    is_under_way = is_preempting and any(each.under_way for each in result.final.preemptions[:1])
    found = explain(result.scheduling, scenario if mend and not is_under_way else None)
    if is_preempting:  # stopping pods by hand is no better than what the scheduler does
        found.waiting_helps, found.fixes_complete = True, found.fixes_complete or is_under_way
        found.fixes = [fix for fix in found.fixes if all(step.kind != "release" for step in fix.steps)]
    distinct = {frozenset(step.identity for step in fix.steps): fix for fix in (*fixes, *found.fixes)}
    found.fixes = sorted(distinct.values(), key=lambda fix: fix.cost)
    found.fixes_complete &= complete
    if refusal := result.deciding_refusal:
        found.waiting_helps, found.warnings = refusal.waiting_helps, []
        if refusal.waiting_helps and result.admission.workload.sets and not is_preempting:
            try:
                found.waiting_helps, found.warnings = _with_free_quota(scenario.context, cluster, options, result)
            except OutOfBudget:
                found.waiting_helps = None
    return found


def _with_free_quota(
    context: RunContext, cluster: Cluster, options: Options, result: WorkloadResult
) -> tuple[bool | None, list[Caveat]]:
    """Whether it would start on the idle cluster with idle queues, and if not, what stops it there."""
    workload, nodes = result.admission.workload, result.scheduling.nodes
    pipeline = Pipeline(
        context, with_idle_queues(cluster), options, None if len(nodes) == len(cluster.table) else nodes
    )
    (idle,), _ = pipeline.run([workload], idle_state(cluster, result.scheduling.before, workload))
    if idle.verdict in (*FITS, "preempting", "unknown"):
        return None if idle.verdict == "unknown" else True, []
    if refusal := idle.admission.refusal:
        why = refusal.summary
    else:
        assert idle.scheduling.stuck
        why = cause_of(Diagnosis(idle.scheduling.stuck)).summary
    return False, [Caveat("StuckAfterQuota", f"Even with all quota and nodes free it would not start: {lower(why)}")]


def _may_fit_idle_cluster(scheduling: ScheduleResult) -> bool:
    stuck = scheduling.stuck
    assert stuck
    is_blocked = stuck.blocked and stuck.blocked.reason != "reserved"
    return not (scheduling.verdict == "unknown" or is_blocked or stuck.context.budget.overdue)


def _cause(
    scheduling: ScheduleResult, diagnosis: Diagnosis, idle: ScheduleResult | None
) -> tuple[bool | None, FoundCause]:
    """Whether the workload fits the idle cluster, and the cause that follows from that."""
    stuck = diagnosis.cycle
    if scheduling.verdict == "unknown":
        return None, cause_of(diagnosis)
    if stuck.blocked and stuck.blocked.reason != "reserved":
        fact = stuck.blocked.fact
        # A provisioner or a controller may be about to do its part.
        may_pass = fact is not None and fact.problem in ("unbound", "not-created", "too-few")
        return None if may_pass else False, cause_of(diagnosis)
    if idle is None:
        return None, cause_of(diagnosis)
    if not idle.stuck:
        nodes = next((each.feasible for each in idle.cycles if each.pod is stuck.pod), None)
        cause = gang_short(scheduling, cause_of(diagnosis, nodes))
        rollout = scheduling.workload.rollout
        if rollout and _is_deadlock(scheduling, rollout):
            return False, rollout_stuck(rollout, cause)
        return True, cause
    if idle.verdict == "unknown":
        return None, cause_of(diagnosis)
    if scheduling.verdict == "error":
        return False, cause_of(diagnosis)
    on_idle = Diagnosis(idle.stuck)
    cause = cause_of(on_idle)
    return False, gang_short(idle, (too_large(idle, on_idle) if cause.code == "DevicesInUse" else None) or cause)


def _on_idle_cluster(
    scheduling: ScheduleResult, workload: Workload | None = None, keep: Collection[str] = ()
) -> ScheduleResult:
    first, workload = scheduling.cycles[0], workload or scheduling.workload
    state = idle_state(first.cluster, scheduling.before, workload, keep)
    return place(first.context, first.cluster, state, workload, scheduling.nodes)


def _is_deadlock(scheduling: ScheduleResult, rollout: Rollout) -> bool:
    """Whether the next new pod would not fit even if the Deployment's own pods were the only ones."""
    workload, cluster = scheduling.workload, scheduling.cycles[0].cluster
    up_to_next = dataclasses.replace(workload.sets[0], count=len(scheduling.placements) + 1)
    own = set(map(full_name, cluster.controllers.pods_of(rollout.deployment)))
    return (
        _on_idle_cluster(scheduling, dataclasses.replace(workload, sets=(up_to_next,)), own).verdict == "unschedulable"
    )
