"""A report as a document: for each workload at most five lines, then the details."""

import dataclasses
import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from msgspec import UNSET, UnsetType

from allocator.kube import Caveat
from allocator.output.document import Bar, Code, Item, Items, Paragraph, Part, Section, Table
from allocator.output.inventory import age_part, finding_parts
from allocator.output.provisioning import side_by_side
from allocator.output.stages import stage_sections
from allocator.report.fixes import FixStep, Harm
from allocator.report.records import to_json
from allocator.report.whole import OUTCOMES, Backlog, DisplacedCounts, DisplacedPod, Report
from allocator.report.workloads import NodeGroup, RequestFunnel, WorkloadReport
from allocator.values.prose import agree, listed, plural, sentences

_OUTCOMES = {
    "lost": ("is lost", "are lost"),
    "blocked": ("is blocked by a PodDisruptionBudget", "are blocked by a PodDisruptionBudget"),
    "stranded": ("is stranded", "are stranded"),
    "unknown": ("may not start again", "may not start again"),
    "stopped": ("is stopped", "are stopped"),
    "provisioned": ("gets a new node", "get new nodes"),
    "moved": ("is placed again", "are placed again"),
}
_MOST_ON_ONE_SCREEN = 2
_MOST_LINES = 18
_MOST_PLACEMENTS = 20
_MOST_FUNNELS_SHOWN = 4
_NO_ANSWER = {"SnapshotIncomplete": "The snapshot is incomplete", "SearchIncomplete": "There is no answer"}
_WAITING = {
    True: "Waiting can help: it fits once other workloads finish.",
    False: "Waiting for other workloads will not help.",
    None: "It is not known whether waiting helps.",
}


def displaced_section(report: Report, counts: DisplacedCounts) -> Section:
    pods = report.displaced or []
    parts: list[Part] = [Paragraph(_summary(report, counts), "summary")]
    if pods:
        rows = [(f"{each.namespace}/{each.name}", each.from_node, _outcome(each), _reason(each)) for each in pods]
        parts.append(Table(("Pod", "Node", "Outcome", "Why, or where to"), rows))
    if (hidden := sum(counts.outcomes.values()) - len(pods)) > 0:
        parts.append(Paragraph(f"{plural(hidden, 'more pod')} {agree(hidden, 'is', 'are')} not listed.", "note"))
    worst = next((OUTCOMES[outcome] for outcome in OUTCOMES if counts.outcomes.get(outcome)), "")
    return Section("Running pods", parts, "displaced", "" if worst == "schedulable" else worst)


def _summary(report: Report, counts: DisplacedCounts) -> str:
    checked = counts.checked
    if not checked:
        if report.cause:
            return "It is not known which pods the changes affect."
        if any(each.code == "NoPods" for each in report.caveats):
            return "The snapshot has no Pods, so it cannot show which ones the changes affect."
        return "The changes affect no running pod."
    told = [f"{n:,} {agree(n, *_OUTCOMES[outcome])}" for outcome in _OUTCOMES if (n := counts.outcomes.get(outcome))]
    if fine := checked - sum(counts.outcomes.values()):
        told.append(f"{fine:,} {agree(fine, 'keeps', 'keep')} running and could start again")
    return f"The changes affect {plural(checked, 'running pod')}: {listed(told, len(told))}."


def _outcome(pod: DisplacedPod) -> str:
    if pod.evicted or pod.outcome == "blocked":
        return pod.outcome
    return f"{pod.outcome} if it restarts"


def _reason(pod: DisplacedPod) -> str:
    if pod.outcome != "moved":
        return pod.summary
    return f"{'Comes back' if pod.to_node == pod.from_node else 'Moves'} to {pod.to_node}."


def _backlog_section(backlog: Backlog) -> Section:
    fit, stuck = backlog.unstuck_count, backlog.still_stuck
    summary = sentences(
        f"With the new nodes, {plural(fit, 'stuck workload')} would fit, and {stuck:,} would not.",
        backlog.not_tried and f"A limit was reached with {backlog.not_tried:,} more not tried.",
        "They are placed in the order of the scheduler's queue, without the workloads of this what-if.",
    )
    rows = [
        (
            f"{each.kind} {each.namespace}/{each.name}",
            sentences(
                f"Fits on {listed(each.nodes)}.", each.uncertainty and f"It may still not start. {each.uncertainty}"
            ),
        )
        for each in backlog.unstuck
    ]
    parts: list[Part] = [Paragraph(summary, "summary"), *([Table(("Workload", "Outcome"), rows)] if rows else [])]
    if fit > len(rows):
        parts.append(Paragraph(f"Only the first {len(rows)} are listed.", "note"))
    return Section("Stuck workloads", parts, "backlog")


def report_parts(report: Report, details: bool) -> list[Part]:
    workloads = [_of_one_owner(list(group), details) for _, group in groupby(report.workloads, _likeness)]
    return [*opening_parts(report), *workloads, *closing_parts(report, details), age_part(report.collected_at)]


def one_screen_parts(report: Report) -> list[Part]:
    """A few workloads each with its first fix and the commands for that, or else a line for each."""
    groups = [list(group) for _, group in groupby(report.workloads, _likeness)]
    shown: list[Part] = []
    if len(groups) <= _MOST_ON_ONE_SCREEN:
        for group in groups:
            section, fixes = _of_one_owner(group, details=False), group[0].fixes
            commands = [*harm_parts(fixes[0].harm), *command_parts(fixes[0].commands)] if fixes else []
            shown.append(dataclasses.replace(section, parts=[*section.parts, *commands]))
    else:
        groups.sort(key=lambda group: (group[0].waiting_helps is not False, group[0].since or "~"))
        shown.append(
            Table(("Workload", "Verdict", "Cause", "Waiting helps", "Since"), list(map(_line, groups[:_MOST_LINES])))
        )
        left_out = f"{len(groups) - _MOST_LINES:,} more are not shown. " if groups[_MOST_LINES:] else ""
        shown.append(Paragraph(f"{left_out}Name a workload to see its cause in full, and its fix."))
    assumed = distinct_codes(
        each for each in report.caveats if not any(each in own.caveats for own in report.workloads)
    )
    about = [Paragraph(f"Caveats about the snapshot: {listed(assumed, 5)}.")] if assumed else []
    return [*opening_parts(report), *shown, *about, age_part(report.collected_at)]


def distinct_codes(caveats: Iterable[Caveat]) -> list[str]:
    return list(dict.fromkeys(each.code for each in caveats))


def _line(group: Sequence[WorkloadReport]) -> tuple[str, ...]:
    first = group[0]
    name = (
        f"{first.owner} ({plural(len(group), 'pod')})" if group[1:] else f"{first.kind} {first.namespace}/{first.name}"
    )
    helps = {True: "yes", False: "no", None: "not known"}[first.waiting_helps] if first.cause else ""
    return name, first.verdict, first.cause.code if first.cause else "", helps, first.since or ""


def _likeness(workload: WorkloadReport) -> object:
    """Equal for the pods of one owner that are stuck for the same reason."""
    return (workload.owner, workload.summary) if workload.owner and workload.cause else id(workload)


def _of_one_owner(pods: Sequence[WorkloadReport], details: bool) -> Section:
    section = workload_section(pods[0], details)
    if len(pods) == 1:
        return section
    shown = f"{listed(each.name for each in pods)} are stuck for the same reason. This is the answer for the first."
    title = f"{pods[0].owner}: {plural(len(pods), 'pod')}"
    return dataclasses.replace(section, title=title, parts=[Paragraph(shown, "note"), *section.parts])


def opening_parts(report: Report) -> list[Part]:
    parts: list[Part] = []
    workloads = report.workloads
    if report.errors:
        errors = Items([Item(str(each)) for each in report.errors])
        parts.append(Section("The input is not valid", [errors], "errors"))
    elif report.cause:
        parts.append(Section(_NO_ANSWER[report.cause.code], [Paragraph(report.cause.message)], "gap", "unknown"))
    elif not workloads and not report.displaced_counts:
        is_diagnosis = report.findings is not UNSET
        parts.append(Paragraph("No pod or claim is waiting." if is_diagnosis else "There is nothing to place."))
    if report.displaced_counts:
        parts.append(displaced_section(report, report.displaced_counts))
    if (backlog := report.backlog) and (backlog.unstuck or backlog.still_stuck or backlog.not_tried):
        parts.append(_backlog_section(backlog))
    return parts


def closing_parts(report: Report, details: bool) -> list[Part]:
    parts: list[Part] = []
    own = {caveat.message for each in report.workloads for caveat in each.caveats}
    if general := [each for each in report.caveats if each.message not in own]:
        parts.append(caveat_section(general, f"Caveats (Kubernetes {report.kubernetes})"))
    if report.findings and details:
        parts.append(Section("Health", finding_parts(report.findings), "findings"))
    return parts


def workload_section(workload: WorkloadReport, details: bool) -> Section:
    cause, fixes, caveats = workload.cause, workload.fixes, workload.caveats
    parts: list[Part] = [Paragraph(workload.summary, "summary")]
    if cause:
        since = f" It has waited since {workload.since}." if workload.since else ""
        parts.append(Paragraph(f"Cause: {cause.code}. {_outlook(workload)}{since}", "waiting"))
    if fixes:
        lead = {"provisionable": "To need no new node", "preempting": "To evict no pod"}.get(workload.verdict, "Fix")
        lead += ", which may not be enough" if fixes[0].uncertainty else ""
        parts.append(Paragraph(f"{lead}: {fixes[0].summary}", "best-fix"))
    if workload.next_steps and not (fixes or details):
        parts.append(Paragraph(f"Next: {workload.next_steps[0]}", "next-step"))
    if workload.brief and workload.verdict != "schedulable":
        parts.append(Paragraph("The what-if has too many workloads to explain each. Ask about this one alone.", "note"))
    if workload.headroom:
        parts.append(Paragraph(workload.headroom.summary, "headroom"))
    if details:
        parts += detail_sections(workload)
    elif caveats:
        parts.append(Paragraph(f"Caveats: {listed(distinct_codes(caveats), 5)}.", "caveats"))
    title = f"{workload.kind} {workload.namespace}/{workload.name}"
    return Section(title, parts, "workload", "running" if workload.running else workload.verdict)


def _outlook(workload: WorkloadReport) -> str:
    verdict, helps = workload.verdict, workload.waiting_helps
    if verdict == "provisionable":
        return "It waits for the new nodes" + (", or for other workloads to finish" if helps else "") + "."
    if verdict == "preempting":
        return "It only has to wait for the preempted pods to terminate."
    if workload.decided_by == "quota" and helps:
        return "Waiting can help: it is admitted once other workloads give back quota."
    if verdict == "notStarted" and helps is False:
        return "It will not start by itself."
    if verdict == "queued" and helps:
        return "Waiting can help: it gets quota once other workloads finish."
    return _WAITING[helps]


def detail_sections(workload: WorkloadReport) -> Iterator[Part]:
    cause = workload.cause
    if (
        cause
        and not ((workload.is_refused and workload.decided_by != "quota") or workload.is_uncertain)
        and (more := _beyond(cause.message, workload.summary))
    ):
        yield Section("Why", [Paragraph(more)], "cause")
    yield from stage_sections(workload)
    if workload.next_steps:
        yield Section("Next steps", [Items(list(map(Item, workload.next_steps)))], "next-steps")
    is_sought = cause and cause.code != "PodsNotCreated" and workload.verdict not in ("unknown", "notStarted")
    if is_sought and not workload.brief and (workload.fixes or workload.verdict not in ("provisionable", "preempting")):
        yield Section("Fixes, each proven by a re-run", list(_fixes(workload)), "fixes")
    if workload.placements:
        yield Section("Devices", list(_placements(workload)), "placements")
    if caveats := [each for each in workload.caveats if each.message not in workload.summary]:
        yield caveat_section(caveats, "Caveats")
    if said := list(_scheduler(workload)):
        yield Section("The kubelet" if workload.decided_by == "kubelet" else "The scheduler", said, "scheduler")
    if any(group.reasons for group in workload.node_groups):
        groups = [group_item(group, index == 0) for index, group in enumerate(workload.node_groups)]
        yield Section("Nodes, nearest first", [Items(groups)], "node-groups")


def _beyond(message: str, summary: str) -> str:
    """A cause's message without its first sentence, which the summary has."""
    ends = (end for end in range(len(message), 0, -1) if message[end - 1] in ".?" and message[1:end] in summary)
    return message[next(ends, 0) :].strip()


def _fixes(workload: WorkloadReport) -> Iterator[Part]:
    fixes, items = workload.fixes, []
    for fix in fixes:
        lands = f" It then fits on {fix.node}." if fix.node else ""
        how = [*harm_parts(fix.harm), *command_parts(fix.commands), *(p for step in fix.all_steps for p in _how(step))]
        if launch := fix.provisioning:
            lands = f" {launch.summary}"
            how[:0] = [side_by_side(workload.provisioning, launch)] if workload.provisioning else []
        if fix.uncertainty:
            lands += f" That may not be enough. {fix.uncertainty}"
        items.append(Item(fix.summary + lands, how))
    if items:
        yield Items(items, ordered=True)
    if not workload.fixes_complete:
        yield Paragraph(f"The search for fixes reached its limit; there may be {'others' if fixes else 'some'}.")
    elif not fixes and workload.is_refused:
        yield Paragraph("No change is known that gets it both past this stage and onto a node.")
    elif not fixes:
        yield Paragraph("None of the changes tried makes it fit, alone or in a pair.")


def harm_parts(harm: Harm | UnsetType) -> list[Part]:
    if not harm or harm == Harm():
        return []
    figures = [
        harm.budgets_violated and f"{plural(harm.budgets_violated, 'budget')} violated",
        harm.pods_stopped and f"{plural(harm.pods_stopped, 'pod')} stopped",
        harm.highest_priority_stopped is not None and f"highest priority {harm.highest_priority_stopped:,}",
        harm.devices_lost and f"{plural(harm.devices_lost, 'device')} lost",
        harm.pods_moved and f"{plural(harm.pods_moved, 'pod')} moved",
    ]
    return [Paragraph(f"Harm: {', '.join(each for each in figures if isinstance(each, str))}.", "harm")]


def command_parts(commands: Sequence[str] | UnsetType) -> list[Part]:
    """Joined so that a shell stops at the first that fails."""
    return [Code(" &&\n".join(commands), "sh")] if commands else []


def _how(step: FixStep) -> Iterator[Part]:
    if step.object:
        yield Paragraph(f"Patch {step.object}. {step.note or ''}", "note")
        yield Code(json.dumps(step.patch), "json")
        title = "The changed YAML, in part" if step.partial else "The changed YAML"
        yield Section(title, [Code(step.yaml or "", "yaml")], folded=True)
    elif step.settings:
        yield Section("As what-if settings", [Code(json.dumps(step.settings), "json")], folded=True)
    elif step.changes:
        yield Section("As what-if changes", [Code(json.dumps(to_json(step.changes)), "json")], folded=True)


def _placements(workload: WorkloadReport) -> Iterator[Part]:
    placements = workload.placements
    rows = [
        (
            each.pod,
            each.node,
            ", ".join(
                f"{r['device']} ({r['request']})"
                for c in each.claims
                for r in c.allocation["devices"].get("results", ())
            )
            or "none",
        )
        for each in placements[:_MOST_PLACEMENTS]
    ]
    yield Table(("Pod", "Node", "Devices"), rows)
    if len(placements) > _MOST_PLACEMENTS:
        yield Paragraph(f"The JSON report has the other {len(placements) - _MOST_PLACEMENTS:,}.")
    if workload.choices:
        lost = [[Item(each.message) for each in choice.lost] for choice in workload.choices]
        yield Items(
            [Item(c.message, [Items(items)] if items else []) for c, items in zip(workload.choices, lost, strict=True)]
        )


def _scheduler(workload: WorkloadReport) -> Iterator[Part]:
    said = workload.scheduler_said
    condition = said.condition.message if said and said.condition else ""
    events = [each for each in said.events if each.message != condition] if said else []
    if condition:
        yield Paragraph(f"It said: {condition}")
    elif said and not events and workload.decided_by in ("scheduler", "provisioning"):
        yield Paragraph("The snapshot has no scheduler message for this pod.")
    if events:
        yield Items([Item(f"Event {each.reason}: {each.message}") for each in events])
    if workload.scheduler_message and not condition.startswith(workload.scheduler_message):
        yield Paragraph(f"It would {'now ' if condition else ''}say: {workload.scheduler_message}")
    if reasons := workload.possible_reasons:
        yield Paragraph("Possible reasons for the difference:")
        yield Items([Item(each.message) for each in reasons])


def group_item(group: NodeGroup, nearest: bool) -> Item:
    reasons = " ".join(each.message for each in group.reasons) or "It fits."
    tables = [funnel_table(funnel, group.nearest) for funnel in group.funnels] if group.reasons else []
    shown = tables[:_MOST_FUNNELS_SHOWN] if nearest else []
    folded = [Section(f"Devices on {group.nearest}", tables[len(shown) :], folded=True)] if tables[len(shown) :] else []
    return Item(f"{listed(group.nodes, total=group.count)}: {reasons}", [*shown, *folded])


def funnel_table(funnel: RequestFunnel, node: str) -> Table:
    """Only the steps that remove a device."""
    rows: list[tuple[str, Bar, str]] = []
    for step in funnel.steps:
        if not rows or step.count != rows[-1][1].count:
            left = Bar(step.count, funnel.steps[0].count)
            rows.append((step.label, left, listed(step.devices, 4, total=step.count)))
    return Table((f"Request {funnel.request} needs {funnel.needed}", "Left", f"On {node}"), rows)


def caveat_section(caveats: Sequence[Caveat], title: str) -> Section:
    return Section(title, [Items([Item(each.message) for each in caveats])], "caveats")
