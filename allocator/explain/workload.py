"""One workload's part of a report."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from allocator.devices.budget import OutOfBudget
from allocator.explain.causes import cause_of
from allocator.explain.choices import choices
from allocator.explain.facts import Cause, Names, Undecided
from allocator.explain.fixes import Fix, find_fixes, fix_dict
from allocator.explain.fixes.proposal import Key
from allocator.explain.fixes.stages import stage_fixes
from allocator.explain.fixes.trials import Question
from allocator.explain.groups import node_groups
from allocator.explain.hazards import selector_hazards
from allocator.explain.prospects import prospects
from allocator.explain.survey import Survey
from allocator.explain.wording import cause_dict
from allocator.explain.wording.phrases import lower
from allocator.kube import Caveat, to_api
from allocator.kube.resource import AllocationResult
from allocator.pipeline.caveats import workload_caveats
from allocator.pipeline.cluster import Cluster
from allocator.pipeline.idle import idle_state
from allocator.pipeline.placing import Placement, Placing, place
from allocator.pipeline.road import Journey
from allocator.pipeline.settings import Terms
from allocator.values.prose import listed, plural

_UNEXPLAINED = "The budget ended before the cause was found."


@dataclass
class Explanation:
    """Why a placing went as it did. What the budget did not reach stays empty."""

    cause: Cause | None = None
    waiting_helps: bool | None = None
    groups: list[dict[str, Any]] = field(default_factory=list)
    choices: list[dict[str, Any]] = field(default_factory=list)
    hazards: list[Caveat] = field(default_factory=list)
    fixes: list[Fix] = field(default_factory=list)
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
    refusal = journey.admission.refusal
    if refusal and journey.verdict == refusal.verdict:
        found.waiting_helps = None
        with suppress(OutOfBudget):
            found.waiting_helps, found.hazards = (
                prospects(question.work, cluster, terms, journey)
                if refusal.waiting_helps
                else (refusal.waiting_helps, [])
            )
    return found


def _cause(placing: Placing, survey: Survey) -> tuple[bool | None, Cause]:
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


def workload_dict(
    placing: Placing,
    cluster: Cluster,
    explanation: Explanation | None,
    question: Question | None = None,
    renamed: Mapping[Key, Key] | None = None,
) -> dict[str, Any]:
    subject, names = placing.subject, cluster.table.names
    found = explanation or Explanation()
    cause, summary = None, None
    if explanation and placing.stuck:
        cause, summary = cause_dict(found.cause or Cause("SearchIncomplete", Undecided(nodes=Names())))
        if found.cause is None and placing.verdict != "unknown":
            cause["message"] = summary = _UNEXPLAINED
    return {
        "kind": subject.kind,
        "namespace": subject.namespace,
        "name": subject.name,
        "verdict": placing.verdict,
        "summary": _summary(placing, names, summary, found),
        "cause": cause,
        "waitingHelps": found.waiting_helps,
        "schedulerMessage": placing.stuck and placing.stuck.scheduler_message(placing.stuck_pod),
        "replicas": {"wanted": subject.wanted, "placed": len(placing.placements)},
        "feasibleNodes": [names[node] for node in placing.first.feasible] if placing.first else [],
        "placements": [placement_dict(each.pod, names[each.node], each.claims) for each in placing.placements],
        "nodeGroups": found.groups,
        "choices": found.choices,
        "caveats": [each.to_dict() for each in dict.fromkeys((*workload_caveats(placing), *found.hazards))],
        "fixes": [fix_dict(fix, question, renamed or {}) for fix in found.fixes] if question else [],
        "fixesComplete": found.fixes_complete,
    }


def placement_dict(pod: str, node: str, claims: Sequence[tuple[str, AllocationResult]]) -> dict[str, Any]:
    written = [{"name": name, "allocation": {"devices": {}} | to_api(result)} for name, result in claims]
    return {"pod": pod, "node": node, "claims": written}


def _summary(placing: Placing, names: Sequence[str], cause: str | None, found: Explanation) -> str:
    wanted, placed = placing.subject.wanted, len(placing.placements)
    if not placing.stuck:
        return _fit_summary(placing, names)
    if wanted == 1:
        plain = {"error": "The scheduler fails with an error.", "unknown": "The search ran out of budget."}
        return cause or plain.get(placing.verdict, "It fits on no node.")
    head = f"{'At least ' * (placing.verdict == 'unknown')}{placed:,} of {wanted:,} replicas fit"
    if cause is None:
        return f"{head}."
    # The cause then comes from the idle cluster, where more of the replicas may have found room.
    idle = found.waiting_helps is False and placed and placing.verdict == "unschedulable"
    return f"{head}{', and not all would on an idle cluster' if idle else ''}: {lower(cause)}"


def _fit_summary(placing: Placing, names: Sequence[str]) -> str:
    placements: Sequence[Placement] = placing.placements
    if not placements:
        return "There are no replicas to place."
    if len(placements) > 1:
        nodes = list(dict.fromkeys(names[each.node] for each in placements))
        return f"All {len(placements):,} replicas fit, on {listed(nodes)}."
    devices = [result.device for _, claim in placements[0].claims for result in claim.devices.results]
    others = len(placing.attempts[0].feasible) - 1
    also = f"; {plural(others, 'other node')} would do too" if others else ""
    return f"It fits on {names[placements[0].node]}{f' with {listed(devices, 4)}' if devices else ''}{also}."
