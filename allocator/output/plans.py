"""A plan as a document."""

from collections.abc import Iterator, Sequence

from allocator.output.document import Item, Items, Paragraph, Part, Section, Table
from allocator.output.inventory import age_part
from allocator.output.reports import caveat_section, command_parts, harm_parts
from allocator.report.plans import CapacityPlan, DefragmentationPlan, DrainPlan, NodeUse, Plan, StuckWorkload
from allocator.values.prose import listed, plural

_MOST_ROWS = 100


def plan_parts(plan: Plan, with_summary: bool = True) -> list[Part]:
    parts: list[Part] = [Paragraph(plan.summary, "summary")] if with_summary else []
    if isinstance(plan, DefragmentationPlan):
        parts += _defragmentation(plan)
    elif isinstance(plan, CapacityPlan):
        parts += _stuck("Not helped by such nodes", plan.not_helped)
    elif isinstance(plan, DrainPlan):
        parts += _drains(plan)
    else:
        parts += _stuck("Would stop fitting", plan.regressions)
        parts += _table("Not known", ("Object",), [(each,) for each in plan.undecided])
    changed = [each for each in plan.fleet if each.before != each.after]
    rows = [(each.name, _use(each.before, each.devices), _use(each.after, each.devices), each.mark) for each in changed]
    parts += _table("Nodes that change", ("Node", "Before", "After", "Outcome"), rows)
    if plan.caveats:
        parts.append(caveat_section(plan.caveats, f"Caveats (Kubernetes {plan.kubernetes})"))
    return [*parts, age_part(plan.collected_at)]


def _use(use: NodeUse | None, devices: int) -> str:
    if use is None:
        return "not there"
    return (
        f"{use.devices:,} of {plural(devices, 'device')}, {plural(use.pods, 'pod')}"
        if devices
        else plural(use.pods, "pod")
    )


def _table(title: str, head: Sequence[str], rows: Sequence[Sequence[object]]) -> Iterator[Part]:
    if rows:
        more = [Paragraph(f"The JSON has the other {len(rows) - _MOST_ROWS:,}.", "note")] if rows[_MOST_ROWS:] else []
        yield Section(title, [Table(head, rows[:_MOST_ROWS]), *more])


def _stuck(title: str, workloads: Sequence[StuckWorkload]) -> Iterator[Part]:
    """Those with one cause share a row."""
    by_cause: dict[tuple[str, str], list[str]] = {}
    for each in workloads:
        names = by_cause.setdefault((each.cause.code, each.cause.message), [])
        names.append(f"{each.kind} {each.namespace}/{each.name}")
    return _table(title, ("Workloads", "Cause", "Why"), [(listed(names), *cause) for cause, names in by_cause.items()])


def _defragmentation(plan: DefragmentationPlan) -> Iterator[Part]:
    yield from harm_parts(plan.harm)
    rows = [(number, each.pod, each.from_node, each.to) for number, each in enumerate(plan.moves, 1)]
    yield from _table("Moves, in order", ("Step", "Pod", "From", "To"), rows)
    if plan.commands:
        note = Paragraph("If a step fails, the rest do not run, and the nodes stay cordoned.", "note")
        yield Section("Commands", [*command_parts(plan.commands), note], "commands")
    yield from _table("Nodes that cannot be freed", ("Node", "Why"), [(n.name, n.reason) for n in plan.kept_nodes])


def _drains(plan: DrainPlan) -> Iterator[Part]:
    if plan.waves:
        waves = [
            Item(listed(wave, 20), command_parts(each)) for wave, each in zip(plan.waves, plan.commands, strict=True)
        ]
        note = Paragraph("Uncordon a wave's nodes, and wait until its pods are ready, before the next.", "note")
        yield Section("Waves", [Items(waves, ordered=True), note], "commands")
    safe = [
        (n.name, n.pods, n.devices, "" if n.highest_priority is None else n.highest_priority)
        for n in plan.nodes
        if n.safe
    ]
    yield from _table(
        "Safe to drain now, each alone", ("Node", "Pods moved", "Their devices", "Highest priority"), safe
    )
    unsafe = [(each.name, each.outcome, each.reason) for each in plan.nodes if not each.safe]
    yield from _table("Not safe to drain now", ("Node", "Outcome", "Why"), unsafe)
