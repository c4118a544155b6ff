"""The clause that removed a request's last device, and what the devices had instead."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from allocator import cel
from allocator.devices.compiled import SubRequest
from allocator.explain.funnel import Clause, clauses_of
from allocator.explain.node_status import Diagnosis
from allocator.explain.suggestions import Devices, closest, devices_in, look_alikes, value_text, values_of
from allocator.report.facts import Tally
from allocator.values import Quantity, Semver

Value = cel.Value | Quantity
MOST_VALUES = 8


@dataclass(frozen=True)
class FailingClause:
    """A clause and the devices that reached it. `values` are theirs for what it reads, those likely `meant` first."""

    clause: Clause
    devices: Devices
    comparison: cel.Comparison | None
    reference: cel.Reference | None
    values: list[tuple[Value, int]]
    meant: list[Value]

    @property
    def attribute(self) -> str:
        return self.reference.name if self.reference else "driver" if self.comparison else ""

    @property
    def tallies(self) -> tuple[Tally, ...]:
        return tuple(Tally(value_text(value), count) for value, count in self.values[:MOST_VALUES])

    @property
    def look_alikes(self) -> list[tuple[str, str]]:
        """Attributes that may have been meant, if no device has the one that is read."""
        reference = self.reference
        if reference is None or self.values:
            return []
        return look_alikes((reference.domain, reference.name), self.devices, reference.kind == "capacity")


def failing_clause(
    diagnosis: Diagnosis, subrequest: SubRequest, nodes: Iterable[int], of_class: bool = False
) -> FailingClause | None:
    """The first clause, of the request or of its class, that leaves none of these nodes' devices."""
    views = ((diagnosis.view(node), diagnosis.funnels(node).get(subrequest)) for node in nodes)
    devices = devices_in((view, view.reachable if of_class else f.classed) for view, f in views if f)
    if devices:
        for clause in clauses_of(subrequest, diagnosis.selectors, of_class):
            left = {
                indexed: kept
                for indexed, mask in devices.items()
                if (kept := mask & clause.test.on_block(indexed).true)
            }
            if not left:
                return describe(clause, devices)
            devices = left
    return None


def describe(clause: Clause, devices: Devices) -> FailingClause:
    program, source = clause.owner.program, clause.source
    start, end = (source.start, source.end) if source else (0, 0)
    comparison = next((each for each in program.comparisons if start <= each.start < end), None) if program else None
    read = clause.test.program.references if clause.test.program else ()
    reference = comparison.reference if comparison else next(iter(read), None)
    values = values_of(reference, devices) if comparison or reference else Counter()
    meant = _meant(comparison, list(values)) if comparison else []
    ranked = sorted(
        values.items(), key=lambda pair: (meant.index(pair[0]) if pair[0] in meant else len(meant), -pair[1])
    )
    return FailingClause(clause, devices, comparison, reference, ranked, meant)


def _meant(comparison: cel.Comparison, values: Sequence[Value]) -> list[Value]:
    """The values closest to what a comparison asks for."""
    wanted = comparison.value
    if comparison.operator in (">", ">=", "<", "<="):
        for kind in (int, Quantity, Semver):
            if alike := sorted(value for value in values if type(value) is kind is type(wanted)):
                return [alike[-1] if comparison.operator.startswith(">") else alike[0]]
        return []
    if comparison.operator in ("!=", "matches"):
        return []
    by_text: dict[str, Value] = {
        value_text(each): each for value in values for each in (value if isinstance(value, tuple) else (value,))
    }
    texts = [value_text(each) for each in (wanted if isinstance(wanted, tuple) else (wanted,))]
    same_but_for_type = [by_text[text] for text in texts if text in by_text]
    return same_but_for_type or [
        by_text[near] for text in texts if isinstance(wanted, str | tuple) for near in closest(text, by_text, 3)
    ]
