"""Edits to how much a request takes, what it tolerates, and how it is constrained."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from allocator.devices.compiled import RESULT_LIMIT, Constraint, SubRequest
from allocator.explain.causes.amounts import capacity_short, common
from allocator.explain.causes.found import code
from allocator.explain.causes.requests import blocking_taints
from allocator.explain.fixes.search import FixSearch
from allocator.explain.fixes.selector_edits import Request
from allocator.explain.funnel import Funnel, Step
from allocator.explain.suggestions import closest, devices_in, look_alikes
from allocator.kube.paths import Path, Raw, dig
from allocator.kube.placement import Taint
from allocator.kube.taints import taint_text
from allocator.pipeline.proposals import Cost, Editable, Proposal, append, put, remove
from allocator.scheduler.cycle import container_of
from allocator.values import Quantity
from allocator.values.prose import listed, plural


def toleration_for(taint: Taint) -> Raw:
    value = {"operator": "Equal", "value": taint.value} if taint.value else {"operator": "Exists"}
    return {"key": taint.key, **value, "effect": taint.effect}


def fewer_devices(search: FixSearch, node: int, subrequest: SubRequest) -> Iterator[Proposal]:
    """The largest count that fits. If none does alone, the count that the nearest node has, to go with another fix."""
    diagnosis, counted = search.diagnosis, _count_fields(search, node, subrequest)
    if counted is None:
        return
    (source, paths), funnel = counted, diagnosis.funnels(node)[subrequest]

    def propose(count: int) -> Proposal:
        before = "all" if subrequest.takes_all else funnel.need
        summary = (
            f"Ask for {plural(count, 'device')} instead of {before} in request {diagnosis.label(node, subrequest)}."
        )
        patch = [put(source.document, path, count) for path in paths]
        if subrequest.takes_all:
            patch.insert(0, put(source.document, (*paths[0][:-1], "allocationMode"), "ExactCount"))
        return source.edit(Cost.LESS + 1 - count / (funnel.need + 1), summary, tuple(patch))

    most = min(funnel.need - (not subrequest.takes_all), RESULT_LIMIT)
    if not search.scheduling.placements and not funnel.slot.repeat:
        most = min(most, max(each.affordable.bit_count() for each in diagnosis.funnels_of(subrequest).values()))
    constraints = diagnosis.cycle.pending_claims(node).solver.compiled.constraints
    if found := search.largest(most, propose, orderly=not any(each.expression for each in constraints)):
        yield found
    elif 0 < (fallback := funnel.have if funnel.step is not Step.FITS else most) <= most:
        yield propose(fallback)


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
    request, taints = Request.of(search, node, funnel.subrequest), list(blocking_taints(search.diagnosis, node, funnel))
    if request and taints:
        for some in [*([taint] for taint in taints[:3]), taints]:
            assert request
            patch = append(request.source.document, (*request.path, "tolerations"), list(map(toleration_for, some)))
            summary = f"Tolerate the device taint {listed(map(taint_text, some))} in request {request.label}."
            proposal = request.source.edit(Cost.TOLERATE, summary, patch)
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
    yield source.edit(Cost.DROP, f"Drop the {what}{between}.", (remove(document, path),))
