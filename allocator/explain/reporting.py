"""Writes a report: each workload's part from its results and its explanation, and then the whole."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from msgspec import UNSET
from msgspec.structs import replace

from allocator.cluster.cluster import Cluster
from allocator.codes import VERDICTS, Verdict, worst
from allocator.explain.causes.found import UNDECIDED
from allocator.explain.explanation import Explanation
from allocator.explain.new_nodes import overdue_node_cause, provisioning_caveats, why_no_new_node
from allocator.kube import Caveat, Problem, Uncertainty, to_api
from allocator.kube.problems import distinct_caveats
from allocator.kube.resource import AllocationResult
from allocator.pipeline.certainty import FITS, certainty_of
from allocator.pipeline.results import WorkloadResult
from allocator.report.facts import Uncertain
from allocator.report.kueue import KueueResult
from allocator.report.policy import PolicyResult
from allocator.report.provisioning import ProvisioningResult
from allocator.report.whole import OUTCOMES, DisplacedCounts, DisplacedPod, Report
from allocator.report.workloads import (
    AllocatedClaim,
    Cause,
    GangResult,
    PodPlacement,
    PreemptionResult,
    QuotaResult,
    ReplicaCounts,
    WorkloadReport,
)
from allocator.scheduler.caveats import workload_caveats
from allocator.scheduler.schedule import Placement, ScheduleResult
from allocator.scheduler.workloads import Workload
from allocator.values.prose import listed, lower, plural, sentences, time_text

_MOST_REASONS_IN_SUMMARY = 2


class DisplacedPods(NamedTuple):
    """The running pods that a what-if disturbs, the worst outcome first."""

    rows: list[DisplacedPod]
    counts: DisplacedCounts
    caveats: list[Caveat]


def whole_report(
    cluster: Cluster,
    caveats: Iterable[Caveat],
    workloads: Sequence[WorkloadReport] | None = None,
    *,
    errors: Sequence[Problem] = (),
    uncertainty: Uncertainty | None = None,
    displaced: DisplacedPods | None = None,
) -> Report:
    """With no `workloads`, no stage has run. An `uncertainty` is about the question as a whole."""
    listed_workloads = list(workloads or ())
    verdicts: list[Verdict] = ["invalid"] if errors else [each.verdict for each in listed_workloads]
    if displaced:
        verdicts += (OUTCOMES[row.outcome] for row in displaced.rows)
        caveats = [*caveats, *displaced.caveats]
    report = Report(
        worst([*verdicts, "unknown"] if uncertainty else verdicts),
        cluster.kubernetes,
        cluster.feature_gates,
        list(errors),
        distinct_caveats([*caveats, *(caveat for each in listed_workloads for caveat in each.caveats)]),
        listed_workloads,
        uncertain_cause([uncertainty]) if uncertainty else None,
        time_text(cluster.collected_at) if cluster.collected_at else None,
    )
    if displaced:
        report.displaced, report.displaced_counts = displaced.rows, displaced.counts
    if workloads is not None:
        report.policy = report.kueue = report.provisioning = None
    if workloads:
        first = min(workloads, key=lambda each: VERDICTS.index(each.verdict))
        report.policy, report.kueue = first.policy or None, first.kueue or None
        report.provisioning = first.provisioning or None
    return report


def bare_report(workload: Workload, verdict: Verdict, summary: str) -> WorkloadReport:
    """For a workload that is not scheduled."""
    return WorkloadReport(*workload.key, verdict, summary, ReplicaCounts(workload.wanted, 0))


def scheduling_report(scheduling: ScheduleResult, cluster: Cluster, explanation: Explanation | None) -> WorkloadReport:
    """The scheduler's answer alone, without fixes. With no explanation there is no cause."""
    names, found = cluster.table.names, explanation or Explanation()
    cause = summary = None
    placements = [] if scheduling.gang_count else scheduling.placements
    if explanation and scheduling.stuck:
        cause, summary = (found.cause or UNDECIDED).reported(), (found.cause or UNDECIDED).summary
        if found.cause is None and scheduling.verdict != "unknown":
            cause.message = summary = "The time limit was reached before the cause was found."
    return WorkloadReport(
        *scheduling.workload.key,
        scheduling.verdict,
        _summary(scheduling, names, summary, found),
        ReplicaCounts(scheduling.workload.wanted, len(placements)),
        cause=cause,
        waiting_helps=found.waiting_helps,
        scheduler_message=scheduling.stuck.scheduler_message(scheduling.stuck_pod) if scheduling.stuck else None,
        feasible_nodes=[names[node] for node in scheduling.first.feasible] if scheduling.first else [],
        placements=[pod_placement(each.pod, names[each.node], each.claims) for each in placements],
        node_groups=found.groups,
        choices=found.choices,
        caveats=distinct_caveats([*workload_caveats(scheduling), *found.warnings]),
        fixes_complete=found.fixes_complete,
        next_steps=list(found.next_steps),
    )


def pod_placement(pod: str, node: str, claims: Sequence[tuple[str, AllocationResult]]) -> PodPlacement:
    return PodPlacement(pod, node, [AllocatedClaim(name, {"devices": {}} | to_api(result)) for name, result in claims])


def add_stages(
    report: WorkloadReport, result: WorkloadResult, cluster: Cluster, launch: ProvisioningResult | None
) -> None:
    """Makes a `scheduling_report` the workload's whole answer."""
    admission, scheduling = result.admission, result.scheduling
    report.verdict, report.decided_by = result.verdict, result.decided_by
    report.replicas = ReplicaCounts(admission.workload.wanted, report.replicas.placed)
    report.policy, report.kueue = admission.report(PolicyResult), admission.report(KueueResult)
    report.provisioning, report.quota = launch, admission.report(QuotaResult) or UNSET
    if (gang := scheduling.workload.gang) and scheduling.first:
        report.gang = GangResult(gang.title, gang.min_count or 0, not result.final.gang_count)
    if result.preempted:
        _add_preemption(report, result.preempted, cluster)
    of_launch = provisioning_caveats(launch) if launch and scheduling.stuck else []
    report.caveats = distinct_caveats([*report.caveats, *admission.caveats, *of_launch])
    if report.headroom:
        notes = (each.headroom_note for each in admission.stages.values())
        report.headroom.summary = sentences(report.headroom.summary, *notes)
    report.summary = sentences(_with_new_nodes(report, result, launch), *_messages(report, "LaterPodsFit"))
    if replaced := admission.workload.replaces:
        report.summary = sentences(report.summary, f"It takes the place of its {plural(replaced, 'pod')}.")
    if admission.refusal:
        opening = "Then" if admission.refusal.verdict == "preempting" else "Of those admitted,"
        admitted = f"{opening} {lower(report.summary)}" if scheduling.workload.wanted else ""
        report.summary = sentences(admission.refusal.summary, admitted)
    report.summary = sentences(*(each.remark for each in admission.stages.values()), report.summary)
    if result.verdict == "unschedulable":
        report.cause = overdue_node_cause(launch) or report.cause
    if result.deciding_refusal:
        report.cause = result.deciding_refusal.cause
        report.summary = sentences(report.summary, *_messages(report, "StuckAfterQuota"))
    certainty = certainty_of(result, cluster)
    if certainty.reasons:
        make_unknown(report, certainty.reasons)
    elif certainty.disagreement:
        _add_disagreement(report, certainty.disagreement)


def _add_preemption(report: WorkloadReport, preempted: ScheduleResult, cluster: Cluster) -> None:
    """The placements are those after the eviction. The cause, the feasible nodes and the message stay as before it."""
    names, first = cluster.table.names, preempted.preemptions[0]
    victims = [victim.name for each in preempted.preemptions for victim in each.candidate.victims]
    violations = sum(each.candidate.budget_violations for each in preempted.preemptions)
    report.preemption = PreemptionResult(names[first.candidate.node], victims, first.under_way, violations)
    if not preempted.gang_count:
        report.placements = [pod_placement(each.pod, names[each.node], each.claims) for each in preempted.placements]
    report.replicas.placed = len(report.placements)
    nodes = listed(dict.fromkeys(names[each.candidate.node] for each in preempted.preemptions))
    evicted = f"{plural(len(victims), 'pod')} of lower priority on {nodes} ({listed(victims)})"
    budgets = violations and f"That violates a PodDisruptionBudget for {violations} of them, which does not stop it."
    if first.under_way:
        lead = f"The scheduler has preempted {evicted}. It waits until they have terminated."
        lead += " Even then it does not fit, as things are now." if preempted.stuck else ""
    elif preempted.stuck:
        fit = f"{preempted.progress:,} of its pods fit, but not all"
        report.summary = sentences(report.summary, f"The scheduler would also preempt {evicted}. Then {fit}.", budgets)
        return
    else:
        lead = f"It runs once the scheduler has preempted {evicted}."
    report.summary = sentences(lead, budgets, f"Until then, {lower(report.summary)}")
    caveats = [each for each in workload_caveats(preempted) if each.code != "PartialFit"]
    if any(each.one_of_several for each in preempted.preemptions):
        caveats.append(Caveat("Preemption", "The scheduler may choose another node, with other victims."))
    report.caveats = distinct_caveats([*(each for each in report.caveats if each.code != "PartialFit"), *caveats])


def uncertain_cause(reasons: Sequence[Uncertainty], simulated_verdict: str | None = None) -> Cause:
    """The first reason gives the code. `simulated_verdict` is the verdict that these reasons set aside."""
    messages = tuple(each.message for each in reasons)
    more = len(messages) - _MOST_REASONS_IN_SUMMARY
    rest = f"The caveats have {plural(more, 'more reason')}." if more > 0 else ""
    facts = Uncertain(reasons=messages, simulated_verdict=simulated_verdict)
    return Cause(reasons[0].cause, sentences(*messages[:_MOST_REASONS_IN_SUMMARY], rest), facts)


def make_unknown(report: WorkloadReport, reasons: Sequence[Uncertainty]) -> None:
    simulated = report.verdict if report.replicas.wanted else None
    opening = "Apart from that" if simulated in (*FITS, "preempting") else "Based on the rest of the input"
    report.cause = uncertain_cause(reasons, simulated)
    report.summary = sentences(report.cause.message, simulated and f"{opening}, {lower(report.summary)}")
    report.verdict, report.waiting_helps = "unknown", None
    report.caveats = distinct_caveats([*reasons, *report.caveats])
    report.fixes, report.fixes_complete, report.next_steps = [], True, []


def _add_disagreement(report: WorkloadReport, said: Uncertainty) -> None:
    """The refusal stands, but removing its cause may not be enough. So no fix is worth stopping a pod for."""
    harmless = (fix for fix in report.fixes if not fix.evicts)
    report.fixes = [replace(fix, verdict="unknown", uncertainty=said.message) for fix in harmless]
    report.summary = sentences(report.summary, "The cluster gives another reason too.", said.message)
    report.caveats = distinct_caveats([said, *report.caveats])
    if report.waiting_helps:
        report.waiting_helps = None


def _messages(report: WorkloadReport, code: str) -> list[str]:
    """A caveat without which the summary would mislead."""
    return [each.message for each in report.caveats if each.code == code]


def _with_new_nodes(report: WorkloadReport, result: WorkloadResult, launch: ProvisioningResult | None) -> str:
    """The scheduler's summary, with what the other stages add for pods that fit no node."""
    scheduling = result.scheduling
    if not scheduling.stuck or result.scheduling_verdict == "preempting":
        return report.summary
    if launch and (result.scheduling_verdict == "provisionable" or overdue_node_cause(launch)):
        existing = f"On the nodes that exist, {lower(report.summary)}" if scheduling.nodes else "There is no node yet."
        return sentences(launch.summary, existing)
    is_selected = report.cause and (report.cause.code == "NodeAffinity" or scheduling.workload.stored)
    selectors = _added_selectors(scheduling) if is_selected else []
    pending = [] if scheduling.verdict == "unknown" else [each.if_pending for each in result.admission.stages.values()]
    return sentences(report.summary, *selectors, *pending, why_no_new_node(launch))


def _added_selectors(scheduling: ScheduleResult) -> list[str]:
    """Says what added to the node selector, since users do not find that in their own manifest."""
    sources, added = scheduling.workload.injected, dict[str, list[str]]()
    for key, value in scheduling.stuck_set.pod.spec.node_selector.items() if scheduling.stuck_set else ():
        if key in sources:
            added.setdefault(sources[key], []).append(f"`{key}={value}`")
    return [f"{who} adds {listed(labels)} to its node selector." for who, labels in added.items()]


def _summary(scheduling: ScheduleResult, names: Sequence[str], cause: str | None, found: Explanation) -> str:
    wanted, placed = scheduling.workload.wanted, len(scheduling.placements)
    if not scheduling.stuck:
        return _fit_summary(scheduling, names)
    if wanted == 1 or (scheduling.gang_count and cause):
        plain = {"error": "The scheduler fails with an error.", "unknown": "The search reached its limit."}
        return cause or plain.get(scheduling.verdict, "It fits on no node.")
    head = f"{'At least ' if scheduling.verdict == 'unknown' else ''}{placed:,} of {wanted:,} replicas fit"
    if cause is None:
        return f"{head}."
    # The cause then comes from the idle cluster, where more of the replicas may have found room.
    idle = found.waiting_helps is False and placed and scheduling.verdict == "unschedulable"
    return f"{head}{', and not all would on an idle cluster' if idle else ''}: {lower(cause)}"


def _fit_summary(scheduling: ScheduleResult, names: Sequence[str]) -> str:
    placements: Sequence[Placement] = scheduling.placements
    if not placements:
        return "There are no replicas to place."
    if len(placements) > 1:
        nodes = list(dict.fromkeys(names[each.node] for each in placements))
        return f"All {len(placements):,} replicas fit, on {listed(nodes)}."
    devices = [result.device for _, claim in placements[0].claims for result in claim.devices.results]
    others = len(scheduling.cycles[0].feasible) - 1
    also = f"; {plural(others, 'other node')} would do too" if others else ""
    return f"It fits on {names[placements[0].node]}{f' with {listed(devices, 4)}' if devices else ''}{also}."
