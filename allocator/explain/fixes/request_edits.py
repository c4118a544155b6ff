"""Edits to how much a request takes, what it tolerates, and how it is constrained."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from allocator.devices.demand import RESULT_LIMIT, Ask, Constraint
from allocator.explain.causes.amounts import capacity_short, common
from allocator.explain.causes.found import code
from allocator.explain.causes.requests import blocking_taints
from allocator.explain.fixes.search import Bench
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


def fewer_devices(bench: Bench, node: int, ask: Ask) -> Iterator[Proposal]:
    """The largest count that fits. If none does alone, the count that the nearest node has, to go with another fix."""
    survey, counted = bench.survey, _count_fields(bench, node, ask)
    if counted is None:
        return
    (source, paths), funnel = counted, survey.funnels(node)[ask]

    def propose(count: int) -> Proposal:
        before = "all" if ask.takes_all else funnel.need
        summary = f"Ask for {plural(count, 'device')} instead of {before} in request {survey.label(node, ask)}."
        patch = [put(source.document, path, count) for path in paths]
        if ask.takes_all:
            patch.insert(0, put(source.document, (*paths[0][:-1], "allocationMode"), "ExactCount"))
        return source.edit(Cost.LESS + 1 - count / (funnel.need + 1), summary, tuple(patch))

    most = min(funnel.need - (not ask.takes_all), RESULT_LIMIT)
    if not bench.placing.placements and not funnel.slot.repeat:
        most = min(most, max(each.affordable.bit_count() for each in survey.funnels_of(ask).values()))
    constraints = survey.attempt.wants(node).solver.demand.constraints
    if found := bench.largest(most, propose, orderly=not any(each.expression for each in constraints)):
        yield found
    elif 0 < (fallback := funnel.have if funnel.step is not Step.FITS else most) <= most:
        yield propose(fallback)


def _count_fields(bench: Bench, node: int, ask: Ask) -> tuple[Editable, list[Path]] | None:
    """Where a request's count is written: in its claim, or for an extended resource in its container."""
    if request := Request.of(bench, node, ask):
        return request.source, [(*request.path, "count")]
    attempt, workload = bench.survey.attempt, bench.workload()
    resource = attempt.wants(node).resource_of(ask)
    index = container_of(ask) - len(attempt.pod.spec.init_containers) if resource else -1
    if workload is None or index < 0:
        return None
    paths = [(*workload.path, "containers", index, "resources", field, resource) for field in ("requests", "limits")]
    return workload, [path for path in paths if dig(workload.document, *path) is not None]


def tolerations(bench: Bench, node: int, funnel: Funnel) -> Iterator[Proposal]:
    request, taints = Request.of(bench, node, funnel.ask), list(blocking_taints(bench.survey, node, funnel))
    for some in [*([taint] for taint in taints[:3]), taints] if request and taints else ():
        assert request
        patch = append(request.source.document, (*request.path, "tolerations"), list(map(toleration_for, some)))
        summary = f"Tolerate the device taint {listed(map(taint_text, some))} in request {request.label}."
        proposal = request.source.edit(Cost.TOLERATE, summary, patch)
        if some is taints or bench.works(proposal):
            yield proposal
            return


def less_capacity(bench: Bench, node: int, funnel: Funnel) -> Iterator[Proposal]:
    request = Request.of(bench, node, funnel.ask)
    if request is None or funnel.step is not Step.CAPACITY:
        return
    gap = capacity_short(bench.survey, node, funnel, common(bench.survey, node, funnel))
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


def without_request(bench: Bench, node: int, ask: Ask) -> Iterator[Proposal]:
    source, claim = bench.claim_of(node, ask), bench.survey.attempt.wants(node).claims[ask.claim]
    if source and len(claim.spec.requests) > 1:
        patch = (remove(source.document, (*source.path, "requests", ask.request)),)
        yield source.edit(Cost.DROP + 0.5, f"Drop request {ask.parent}.", patch)


def constraint_edits(bench: Bench, node: int, constraint: Constraint, asks: Iterable[Ask]) -> Iterator[Proposal]:
    """Use the attribute that was meant, free one of `asks` from the constraint, or drop it."""
    survey, wants = bench.survey, bench.survey.attempt.wants(node)
    source = bench.source(wants.claims[constraint.claim])
    if source is None:
        return
    path, document = (*source.path, "constraints", constraint.index), source.document
    covered = [ask for ask in wants.solver.demand.asks if constraint.covers(ask)]
    parents = list(dict.fromkeys(ask.parent for ask in covered))
    what = f"{constraint.kind} constraint on {code(constraint.text) if constraint.expression else constraint.text}"
    if not constraint.expression:
        devices = devices_in((survey.view(node), survey.funnels(node)[ask].untainted) for ask in covered)
        for name in map("/".join, look_alikes(constraint.attribute, devices)):
            summary = f"Constrain {name} instead of {constraint.text}."
            yield source.edit(Cost.CORRECTION + 0.5, summary, (put(document, (*path, constraint.kind), name),))
        for parent in dict.fromkeys(ask.parent for ask in asks if constraint.covers(ask)):
            left = [ask for ask in covered if ask.parent != parent]
            # A constraint on a single device holds nothing together.
            if len({ask.parent for ask in left}) > 1 or any(ask.spec.count != 1 for ask in left):
                names = [name for name in constraint.requests or parents if name.partition("/")[0] != parent]
                summary = f"Leave request {parent} out of the {what}."
                yield source.edit(Cost.NARROW, summary, (put(document, (*path, "requests"), names),))
    between = f" for {listed(parents)}" if len(wants.solver.demand.constraints) > 1 else ""
    yield source.edit(Cost.DROP, f"Drop the {what}{between}.", (remove(document, path),))
