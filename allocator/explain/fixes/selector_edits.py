"""Edits to what a request selects: its class and its selectors."""

from __future__ import annotations

from collections.abc import Iterator

from allocator import cel
from allocator.devices.compiled import SubRequest
from allocator.devices.errors import failing_selector
from allocator.explain.causes.errors import missing_reference, reached_by
from allocator.explain.causes.found import clause, code
from allocator.explain.causes.requests import classes_with_matches
from allocator.explain.causes.selection import FailingClause, failing_clause
from allocator.explain.fixes.search import FixSearch
from allocator.explain.funnel import Clause, Funnel, Step, clauses_of, passing
from allocator.explain.selector_lints import includes_form, list_comparisons
from allocator.explain.suggestions import look_alikes, value_text
from allocator.kube import request_path
from allocator.kube.paths import Path
from allocator.pipeline.proposals import Cost, Editable, Proposal, put, remove
from allocator.report.changes import SetClass

_MOST_OTHERS = 3


class Request:
    """One request, as an object to edit."""

    def __init__(self, source: Editable, subrequest: SubRequest, label: str) -> None:
        self.source, self.subrequest, self.label = source, subrequest, label
        self.path: Path = request_path(source.document, subrequest.request, subrequest.alternative)

    @classmethod
    def of(cls, search: FixSearch, node: int, subrequest: SubRequest) -> Request | None:
        source = search.claim_of(node, subrequest)
        return cls(source, subrequest, search.diagnosis.label(node, subrequest)) if source else None

    def set(self, cost: float, summary: str, *path: str | int, to: object) -> Proposal:
        return self.source.edit(cost, summary, (put(self.source.document, (*self.path, *path), to),))

    def rewrite(self, cost: float, summary: str, index: int, text: str | None) -> Proposal:
        """Replace one of the request's own selectors, counted with its class's; None removes it."""
        where = "selectors", index - self.subrequest.class_selectors
        if text is None:
            return self.source.edit(cost, summary, (remove(self.source.document, (*self.path, *where)),))
        return self.set(cost, summary, *where, "cel", "expression", to=text)

    def without(self, dropped: Clause) -> Iterator[Proposal]:
        if dropped.owner.program and dropped.source:
            summary = f"Drop {clause(dropped.text)} from request {self.label}."
            yield self.rewrite(Cost.DROP, summary, dropped.index, dropped.owner.program.without(dropped.source))

    def renamed(self, index: int, old: cel.Reference, new: tuple[str, str]) -> Proposal:
        selector = self.subrequest.selectors[index]
        text, spans = selector.text, {}
        if selector.program:
            for each in selector.program.references:
                if (each.domain, each.name) == (old.domain, old.name):
                    written = text[slice(*each.name_span)]
                    spans[each.name_span] = written.replace(old.name, new[1])
                    if each.domain_span:
                        spans[each.domain_span] = cel.literal(new[0], text[slice(*each.domain_span)])
        for (start, end), replacement in sorted(spans.items(), reverse=True):
            text = text[:start] + replacement + text[end:]
        summary = f"Read {'/'.join(new)} instead of {old.domain}/{old.name} in request {self.label}."
        return self.rewrite(Cost.CORRECTION, summary, index, text)


def selection_edits(search: FixSearch, node: int, funnel: Funnel) -> Iterator[Proposal]:
    diagnosis, subrequest = search.diagnosis, funnel.subrequest
    request = Request.of(search, node, subrequest)
    if request is None:
        return
    if found := failing_clause(diagnosis, subrequest, diagnosis.cycle.nodes) if funnel.step is Step.SELECTOR else None:
        yield from _corrections(request, found)
    if diagnosis.cluster.profile.on("DRAListTypeAttributes"):
        for index, comparison, text, _ in list_comparisons(diagnosis, subrequest):
            better = includes_form(text, comparison)
            if index >= subrequest.class_selectors:
                summary = f"Write {clause(better)} in request {request.label}."
                whole = text[: comparison.start] + better + text[comparison.end :]
                yield request.rewrite(Cost.CORRECTION, summary, index, whole)
    if funnel.step in (Step.NO_DEVICES, Step.SELECTOR) and not any(
        f.selected for f in diagnosis.funnels_of(subrequest).values()
    ):
        others = classes_with_matches(diagnosis, funnel, list(diagnosis.cycle.nodes))
        for name in others[:_MOST_OTHERS]:
            summary = f"Use class {name} instead of {subrequest.device_class.name} in request {request.label}."
            yield request.set(Cost.OTHER_DEVICES, summary, "deviceClassName", to=name)
    for each in clauses_of(subrequest, diagnosis.selectors):
        if passing(each, diagnosis.view(node), funnel.classed) != funnel.classed:
            yield from request.without(each)


def _corrections(request: Request, found: FailingClause) -> Iterator[Proposal]:
    index, text, comparison = found.clause.index, found.clause.owner.text, found.comparison
    if found.reference:
        for name in found.look_alikes:
            assert found.reference
            yield request.renamed(index, found.reference, name)
    if comparison is None:
        return
    ordering = comparison.operator in (">", ">=", "<", "<=")
    costs = (Cost.LESS if ordering else Cost.CORRECTION, *[Cost.OTHER_DEVICES] * _MOST_OTHERS)
    options = list(zip(costs, found.meant, strict=False))
    if comparison.operator == "==" and not options:
        options = [(Cost.OTHER_DEVICES, value) for value, _ in found.values[:_MOST_OTHERS]]
    start, end = comparison.value_span
    for rank, (cost, value) in enumerate(options):
        written = cel.literal((value,) if comparison.operator == "in" else value, text[start:end])  # type: ignore[arg-type]
        new, old = code(value_text(value)), code(value_text(comparison.value))
        summary = f"In request {request.label}, ask for {found.attribute} {new} instead of {old}."
        yield request.rewrite(cost + rank / 10, summary, index, text[:start] + written + text[end:])


def error_edits(search: FixSearch, node: int, subrequest: SubRequest, position: int) -> Iterator[Proposal]:
    """For a selector that raises an error."""
    diagnosis, request = search.diagnosis, Request.of(search, node, subrequest)
    index, error = failing_selector(subrequest, diagnosis.view(node), position)
    program, reference = subrequest.selectors[index].program, missing_reference(subrequest, index, error)
    guarded = program.guarded(reference.domain, reference.name) if program and reference else None
    if index < subrequest.class_selectors:
        if guarded and reference:
            texts = tuple(
                guarded if i == index else s.text
                for i, s in enumerate(subrequest.selectors[: subrequest.class_selectors])
            )
            summary = f"Make DeviceClass {subrequest.device_class.name} skip devices that have no {reference.name}."
            yield Proposal("cluster", Cost.CORRECTION, summary, (SetClass(subrequest.device_class.name, texts),))
        return
    if request is None:
        return
    if reference:
        if guarded:
            summary = f"Make request {request.label} skip devices that have no {reference.name}."
            yield request.rewrite(Cost.CORRECTION, summary, index, guarded)
        reached = reached_by(diagnosis, subrequest, index)
        for name in look_alikes((reference.domain, reference.name), reached, reference.kind == "capacity"):
            yield request.renamed(index, reference, name)
    for each in clauses_of(subrequest, diagnosis.selectors):
        if each.index == index and not isinstance(each.test.on_device(*diagnosis.view(node).locate(position)), bool):
            yield from request.without(each)
