"""Edits to a device request: its selectors, count, tolerations and constraints."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence

from allocator import cel
from allocator.devices.compiled import RESULT_LIMIT, Constraint, SubRequest
from allocator.devices.errors import failing_selector
from allocator.explain.causes.amounts import capacity_short, common
from allocator.explain.causes.errors import missing_reference, reached_by
from allocator.explain.causes.found import clause, code
from allocator.explain.causes.requests import blocking_taints, classes_with_matches, rule_behind
from allocator.explain.causes.selection import FailingClause, failing_clause
from allocator.explain.fixes.search import FixSearch
from allocator.explain.funnel import Clause, Funnel, Step, clauses_of, passing
from allocator.explain.selector_lints import includes_form, list_comparisons
from allocator.explain.suggestions import closest, devices_in, look_alikes, value_text
from allocator.kube import request_path
from allocator.kube.paths import Path, Raw, dig
from allocator.kube.placement import Taint, taint_text
from allocator.nodes.taints import ON_PURPOSE, is_failure
from allocator.pipeline.proposals import Cost, Editable, Proposal, append, put, remove
from allocator.report.changes import SetClass
from allocator.scheduler.cycle import container_of
from allocator.values import Quantity
from allocator.values.prose import listed, plural

_MOST_OTHERS = 3
_KIND_ATTRIBUTE = re.compile(
    "type|kind|model|product|brand|vendor|family|architecture|profile|page|huge", re.IGNORECASE
)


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
        if dropped.owner.program and dropped.source and not _states_a_kind(dropped):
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
    """They follow from the devices of all nodes, so they are the same for each node that stops at this step."""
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
    # Without selectors of its own, nothing says that another class has the devices that were meant.
    finds_none = funnel.step in (Step.NO_DEVICES, Step.SELECTOR) and subrequest.spec.selectors
    if finds_none and not any(each.selected for each in diagnosis.funnels_of(subrequest).values()):
        others = classes_with_matches(diagnosis, funnel, list(diagnosis.cycle.nodes))
        for name in others[:_MOST_OTHERS]:
            summary = f"Use class {name} instead of {subrequest.device_class.name} in request {request.label}."
            yield request.set(Cost.OTHER_DEVICES, summary, "deviceClassName", to=name)


def dropped_clauses(search: FixSearch, node: int, funnel: Funnel) -> Iterator[Proposal]:
    diagnosis, request = search.diagnosis, Request.of(search, node, funnel.subrequest)
    for each in clauses_of(funnel.subrequest, diagnosis.selectors):
        if request and passing(each, diagnosis.view(node), funnel.classed) != funnel.classed:
            yield from request.without(each)


def _corrections(request: Request, found: FailingClause) -> Iterator[Proposal]:
    index, text, comparison = found.clause.index, found.clause.owner.text, found.comparison
    if found.reference:
        for name in found.look_alikes:
            assert found.reference
            yield request.renamed(index, found.reference, name)
    if comparison is None:
        return
    if comparison.operator in (">", ">=", "<", "<="):
        cost, values = Cost.LESS, [each for each in found.meant if re.search("[1-9]", value_text(each))]
    else:
        cost, values = Cost.CORRECTION, [each for each in found.meant if _is_respelling(comparison.value, each)]
    start, end = comparison.value_span
    for rank, value in enumerate(values):
        written = cel.literal((value,) if comparison.operator == "in" else value, text[start:end])  # type: ignore[arg-type]
        new, old = code(value_text(value)), code(value_text(comparison.value))
        summary = f"In request {request.label}, ask for {found.attribute} {new} instead of {old}."
        yield request.rewrite(cost + rank / 10, summary, index, text[:start] + written + text[end:])


def _is_respelling(wanted: object, value: object) -> bool:
    """A value with other numbers in it, such as A100 for H100, is other hardware and no slip."""
    words = set(re.findall("[a-z0-9]+", value_text(value).lower()))
    return any(
        words.issuperset(re.findall("[a-z]*[0-9][a-z0-9]*", text)) or re.sub(r"[\W_]", "", text) == flat
        for text in (value_text(each).lower() for each in (wanted if isinstance(wanted, tuple) else (wanted,)))
        for flat in [re.sub(r"[\W_]", "", value_text(value).lower())]
    )


def _states_a_kind(dropped: Clause) -> bool:
    """Without a clause that asks for a capability, a driver or a model, the pod gets what it did not want."""
    program = dropped.test.program
    if program is None or not program.comparisons:
        return bool(program and re.fullmatch(r"[!\s]*device\.attributes\[[^\]]+\]\.\w+\s*", dropped.text))
    return any(
        isinstance(each.value, bool) or each.reference is None or _KIND_ATTRIBUTE.search(each.reference.name)
        for each in program.comparisons
    )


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


def toleration_for(taint: Taint) -> Raw:
    value = {"operator": "Equal", "value": taint.value} if taint.value else {"operator": "Exists"}
    return {"key": taint.key, **value, "effect": taint.effect}


def fewer_devices(search: FixSearch, node: int, subrequest: SubRequest) -> Iterator[Proposal]:
    """The largest count that fits. If none does alone, the count that the nearest node has, to go with another fix."""
    diagnosis, propose = search.diagnosis, count_edit(search, node, subrequest)
    if propose is None:
        return
    funnel = diagnosis.funnels(node)[subrequest]
    most = min(funnel.need - (not subrequest.takes_all), RESULT_LIMIT)
    if not search.scheduling.placements and not funnel.slot.repeat:
        most = min(most, max(each.affordable.bit_count() for each in diagnosis.funnels_of(subrequest).values()))
    constraints = diagnosis.cycle.pending_claims(node).solver.compiled.constraints
    if found := search.largest(most, propose, orderly=not any(each.expression for each in constraints)):
        yield found
    elif 0 < (fallback := funnel.have if funnel.step is not Step.FITS else most) <= most:
        yield propose(fallback)


def count_edit(search: FixSearch, node: int, subrequest: SubRequest) -> Callable[[int], Proposal] | None:
    """Gives the edit for any count of a request; None if the count is in no object that can be edited."""
    diagnosis, counted = search.diagnosis, _count_fields(search, node, subrequest)
    if counted is None:
        return None
    (source, paths), need = counted, diagnosis.funnels(node)[subrequest].need

    def propose(count: int) -> Proposal:
        before = "all" if subrequest.takes_all else need
        summary = (
            f"Ask for {plural(count, 'device')} instead of {before} in request {diagnosis.label(node, subrequest)}."
        )
        patch = [put(source.document, path, count) for path in paths]
        if subrequest.takes_all:
            patch.insert(0, put(source.document, (*paths[0][:-1], "allocationMode"), "ExactCount"))
        return source.edit(Cost.LESS + 1 - count / (need + 1), summary, tuple(patch))

    return propose


def _count_fields(search: FixSearch, node: int, subrequest: SubRequest) -> tuple[Editable, list[Path]] | None:
    """Where a request's count is written: in its claim, or for an extended resource in its container."""
    if request := Request.of(search, node, subrequest):
        return request.source, [(*request.path, "count")]
    cycle, workload = search.diagnosis.cycle, search.workload()
    resource = cycle.pending_claims(node).resource_of(subrequest)
    index = container_of(subrequest) - len(cycle.pod.spec.init_containers) if resource else -1
    if workload is None or index < 0:
        return None
    paths = [(*workload.path, "containers", index, "resources", field, resource) for field in ("requests", "limits")]
    return workload, [path for path in paths if dig(workload.document, *path) is not None]


def tolerations(search: FixSearch, node: int, funnel: Funnel) -> Iterator[Proposal]:
    diagnosis, request = search.diagnosis, Request.of(search, node, funnel.subrequest)
    taints = [
        taint
        for taint, mask in blocking_taints(diagnosis, node, funnel).items()
        if not is_failure(taint, from_driver=not rule_behind(diagnosis, node, taint, mask))
    ]
    if request and taints:
        for some in [*([taint] for taint in taints[:3]), taints]:
            assert request
            patch = append(request.source.document, (*request.path, "tolerations"), list(map(toleration_for, some)))
            summary = f"Tolerate the device taint {listed(map(taint_text, some))} in request {request.label}."
            proposal = request.source.edit(Cost.OVERRIDE, f"{summary} {ON_PURPOSE}", patch)
            if some is taints or search.works(proposal):
                yield proposal
                return


def less_capacity(search: FixSearch, node: int, funnel: Funnel) -> Iterator[Proposal]:
    request = Request.of(search, node, funnel.subrequest)
    if request is None or funnel.step is not Step.CAPACITY:
        return
    gap = capacity_short(search.diagnosis, node, funnel, common(search.diagnosis, node, funnel))
    document = request.source.document
    name, asked = gap.capacity, dig(document, *request.path, "capacity", "requests") or {}
    if gap.reason == "absent":
        others = gap.others
        for meant in [each for each in others if each.rpartition("/")[2] == name.rpartition("/")[2]] or closest(
            name, others
        ):
            renamed = {meant if key == name else key: amount for key, amount in asked.items()}
            summary = f"Name the capacity {meant} instead of {name} in request {request.label}."
            yield request.set(Cost.CORRECTION, summary, "capacity", to={"requests": renamed})
    elif gap.reason != "repeated" and Quantity.parse(gap.left).nanos > 0:
        summary = f"Ask for {gap.left} of {name} instead of {gap.asked} in request {request.label}."
        yield request.set(Cost.LESS + 0.5, summary, "capacity", to={"requests": asked | {name: gap.left}})


def without_request(search: FixSearch, node: int, subrequest: SubRequest) -> Iterator[Proposal]:
    source, claim = (
        search.claim_of(node, subrequest),
        search.diagnosis.cycle.pending_claims(node).claims[subrequest.claim],
    )
    if source and len(claim.spec.requests) > 1:
        patch = (remove(source.document, (*source.path, "requests", subrequest.request)),)
        yield source.edit(Cost.DROP + 0.5, f"Drop request {subrequest.parent}.", patch)


def constraint_edits(
    search: FixSearch, node: int, constraint: Constraint, subrequests: Iterable[SubRequest]
) -> Iterator[Proposal]:
    """Use the attribute that was meant, free one of `subrequests` from the constraint, or drop it."""
    diagnosis, pending_claims = search.diagnosis, search.diagnosis.cycle.pending_claims(node)
    source = search.source(pending_claims.claims[constraint.claim])
    if source is None:
        return
    path, document = (*source.path, "constraints", constraint.index), source.document
    covered = [subrequest for subrequest in pending_claims.solver.compiled.subrequests if constraint.covers(subrequest)]
    parents = list(dict.fromkeys(subrequest.parent for subrequest in covered))
    what = f"{constraint.kind} constraint on {code(constraint.text) if constraint.expression else constraint.text}"
    if not constraint.expression:
        devices = devices_in(
            (diagnosis.view(node), diagnosis.funnels(node)[subrequest].untainted) for subrequest in covered
        )
        for name in map("/".join, look_alikes(constraint.attribute, devices)):
            summary = f"Constrain {name} instead of {constraint.text}."
            yield source.edit(Cost.CORRECTION + 0.5, summary, (put(document, (*path, constraint.kind), name),))
        if diagnosis.cluster.profile.on("DRADerivedAttributes"):
            yield from _derived_attribute(search, node, constraint, covered, source)
        for parent in dict.fromkeys(subrequest.parent for subrequest in subrequests if constraint.covers(subrequest)):
            left = [subrequest for subrequest in covered if subrequest.parent != parent]
            # A constraint on a single device holds nothing together.
            if len({subrequest.parent for subrequest in left}) > 1 or any(
                subrequest.spec.count != 1 for subrequest in left
            ):
                names = [name for name in constraint.requests or parents if name.partition("/")[0] != parent]
                summary = f"Leave request {parent} out of the {what}."
                yield source.edit(Cost.NARROW, summary, (put(document, (*path, "requests"), names),))
    between = f" for {listed(parents)}" if len(pending_claims.solver.compiled.constraints) > 1 else ""
    # The API server refuses a derived attribute that no constraint names.
    unused = (
        remove(document, (*request_path(document, each.request, each.alternative), "derivedAttributes", index))
        for each in covered
        for index, name in enumerate(each.derived)
        if name == constraint.text
    )
    yield source.edit(Cost.DROP, f"Drop the {what}{between}.", (*unused, remove(document, path)))


def _derived_attribute(
    search: FixSearch, node: int, constraint: Constraint, covered: Sequence[SubRequest], source: Editable
) -> Iterator[Proposal]:
    """Gives the constraint's attribute to each request whose devices publish it under another name."""
    diagnosis, patch, renamed = search.diagnosis, list[Raw](), []
    for subrequest in (each for each in covered if not diagnosis.having(node, constraint, each)):
        devices = devices_in([(diagnosis.view(node), diagnosis.funnels(node)[subrequest].untainted)])
        for domain, name in look_alikes(constraint.attribute, devices)[:1]:
            path = (*request_path(source.document, subrequest.request, subrequest.alternative), "derivedAttributes")
            entry = {"name": constraint.text, "expression": f"device.attributes[{cel.literal(domain)}].{name}"}
            patch += append(source.document, path, [entry])
            renamed.append(f"{domain}/{name} in request {subrequest.name}")
    if patch:
        yield source.edit(Cost.CORRECTION + 0.6, f"Derive {constraint.text} from {listed(renamed)}.", tuple(patch))
