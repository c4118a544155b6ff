"""Finds out why a workload fits or does not: the cause, whether waiting helps, and the fixes."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, field

from allocator.cluster.cluster import Cluster
from allocator.devices.budget import OutOfBudget
from allocator.devices.context import Work
from allocator.explain.causes import cause_of
from allocator.explain.causes.found import FoundCause
from allocator.explain.choices import choices
from allocator.explain.fixes import ProvenFix, find_fixes, stage_fixes
from allocator.explain.groups import node_groups
from allocator.explain.node_status import Survey
from allocator.explain.selector_lints import selector_hazards
from allocator.kube import Caveat
from allocator.pipeline.certainty import FITS
from allocator.pipeline.rerun import Question
from allocator.pipeline.results import Journey
from allocator.pipeline.run import Pipeline
from allocator.pipeline.stage import Terms
from allocator.report.workloads import DeviceChoice, NodeGroup
from allocator.scheduler.idle import idle_state, with_idle_queues
from allocator.scheduler.schedule import Placing, place
from allocator.values.prose import lower


@dataclass
class Explanation:
    """Why a placing went as it did. What the budget did not reach stays empty."""

    cause: FoundCause | None = None
    waiting_helps: bool | None = None
    groups: list[NodeGroup] = field(default_factory=list)
    choices: list[DeviceChoice] = field(default_factory=list)
    hazards: list[Caveat] = field(default_factory=list)
    fixes: list[ProvenFix] = field(default_factory=list)
    fixes_complete: bool = False


def explain(placing: Placing, question: Question | None) -> Explanation:
    """Without a question to ask again, no fixes are sought."""
    found = Explanation(fixes_complete=not placing.stuck)
    attempt = placing.stuck or placing.first
    if attempt is None:
        return found
    survey = Survey(attempt)
    with suppress(OutOfBudget):
        if placing.stuck:
            found.waiting_helps, found.cause = _cause(placing, survey)
        else:
            found.choices = list(choices(survey, placing.placements[0]))
        found.groups = node_groups(survey)
        found.hazards = list(selector_hazards(survey))
        if question and placing.verdict in ("unschedulable", "error"):
            found.fixes, found.fixes_complete = find_fixes(question, placing, survey)
    return found


def explain_journey(
    journey: Journey, cluster: Cluster, terms: Terms, question: Question, mend: bool = True
) -> Explanation:
    """Also seeks fixes for what the other stages refuse. Without `mend`, seeks none for the nodes that exist."""
    refused = journey.verdict in ("denied", "inadmissible", "queued", "unschedulable")
    fixes, complete = stage_fixes(question, journey) if refused else ([], True)
    found = explain(journey.placing, question if mend else None)
    distinct = {frozenset(step.identity for step in fix.steps): fix for fix in (*fixes, *found.fixes)}
    found.fixes = sorted(distinct.values(), key=lambda fix: fix.cost)
    found.fixes_complete &= complete
    if refusal := journey.deciding_refusal:
        found.waiting_helps, found.hazards = refusal.waiting_helps, []
        if refusal.waiting_helps:
            try:
                found.waiting_helps, found.hazards = _with_free_quota(question.work, cluster, terms, journey)
            except OutOfBudget:
                found.waiting_helps = None
    return found


def _with_free_quota(work: Work, cluster: Cluster, terms: Terms, journey: Journey) -> tuple[bool | None, list[Caveat]]:
    """Whether it would start on the idle cluster with idle queues, and if not, what stops it there."""
    subject, nodes = journey.admission.subject, journey.placing.nodes
    pipeline = Pipeline(work, with_idle_queues(cluster), terms, None if len(nodes) == len(cluster.table) else nodes)
    (idle,), _ = pipeline.run([subject], idle_state(cluster, journey.placing.before, subject))
    if idle.verdict in (*FITS, "unknown"):
        return None if idle.verdict == "unknown" else True, []
    if refusal := idle.admission.refusal:
        why = refusal.summary
    else:
        assert idle.placing.stuck
        why = cause_of(Survey(idle.placing.stuck)).summary
    return False, [Caveat("StuckAfterQuota", f"Even with all quota and nodes free it would not start: {lower(why)}")]


def _cause(placing: Placing, survey: Survey) -> tuple[bool | None, FoundCause]:
    """Whether the workload fits the idle cluster, and the cause that follows from that."""
    stuck = survey.attempt
    if placing.verdict == "unknown":
        return None, cause_of(survey)
    if stuck.blocked and stuck.blocked.reason != "reserved":
        return False, cause_of(survey)
    if stuck.work.budget.overdue:
        return None, cause_of(survey)
    state = idle_state(stuck.cluster, placing.before, placing.subject)
    idle = place(stuck.work, stuck.cluster, state, placing.subject, placing.nodes)
    if not idle.stuck:
        return True, cause_of(survey, next(each for each in idle.attempts if each.pod is stuck.pod).feasible)
    if idle.verdict == "unknown":
        return None, cause_of(survey)
    return False, cause_of(survey if placing.verdict == "error" else Survey(idle.stuck))
