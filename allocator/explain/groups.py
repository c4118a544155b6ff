"""Nodes that fail in the same way, told once."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence

from allocator.devices.search.bits import union
from allocator.explain.causes.found import clause
from allocator.explain.funnel import POOL_STEPS, Funnel, Step, clauses_of, passing
from allocator.explain.node_status import Case, Survey
from allocator.nodes.rejections import Filter, Rejection
from allocator.report.workloads import FunnelStep, NodeGroup, NodeReason, RequestFunnel
from allocator.values.prose import agree, listed, plural, span

MOST_NAMES = 20
_MOST_GROUPS = 30
_MOST_FUNNELS = 10
_MOST_DEVICES = 16


def node_groups(survey: Survey) -> list[NodeGroup]:
    """Nearest first. Every node is in one group; those that fit have no reasons."""
    for coarseness in range(3):
        groups: dict[Hashable, list[Case]] = {}
        for case in survey.cases:
            groups.setdefault(_key(case, coarseness), []).append(case)
        if len(groups) <= _MOST_GROUPS:
            break
    ranked = sorted(groups.values(), key=lambda cases: max(case.rank for case in cases), reverse=True)
    return [_group(survey, cases, index < _MOST_FUNNELS) for index, cases in enumerate(ranked)]


def _key(case: Case, coarseness: int) -> Hashable:
    """Too many groups merge: first by keeping only the earliest reason, then by dropping what it names."""
    stop = case.stop
    devices = stop.step, stop.code, stop.funnel and stop.funnel.ask, stop.constraint
    if not coarseness:
        return devices, case.rejections
    if stop.step is not Step.FITS or not case.rejections:
        return devices
    return case.rejections[0] if coarseness == 1 else case.rejections[0].filter


def _group(survey: Survey, cases: Sequence[Case], with_funnels: bool) -> NodeGroup:
    nearest = max(cases, key=lambda case: case.rank).node
    shown = with_funnels and cases[0].stop.step is not Step.UNDECIDED
    funnels = [_funnel(survey, nearest, each) for each in survey.funnels(nearest).values()] if shown else []
    names = [survey.name(case.node) for case in cases[:MOST_NAMES]]
    return NodeGroup(len(cases), names, reasons_of(survey, cases), survey.name(nearest), funnels)


def reasons_of(survey: Survey, cases: Sequence[Case]) -> list[NodeReason]:
    """The reasons that all these nodes share."""
    first = cases[0]
    reasons = [] if first.stop.step is Step.FITS else [NodeReason(first.stop.code, _devices_text(survey, cases))]
    shared = [each for each in first.rejections if all(each in case.rejections for case in cases)]
    if not shared and not reasons and first.rejections:
        subjects = dict.fromkeys(subject for case in cases for subject in case.rejections[0].subjects)
        shared = [Rejection(first.rejections[0].filter, (f"(one of {len(subjects)})",))]
    return reasons + [NodeReason(each.filter.code, rejection_text(each)) for each in shared]


def _devices_text(survey: Survey, cases: Sequence[Case]) -> str:
    stop = cases[0].stop
    if stop.funnel is None:
        return {
            Step.COMPETE: "Each request fits alone, but not all together.",
            Step.CONSTRAINT: "No choice of the free devices meets the constraints.",
        }.get(stop.step, "The search ran out of budget.")
    label = survey.label(cases[0].node, stop.funnel.ask)
    if stop.constraint:
        return f"Too few devices for request {label} have {stop.constraint.text}."
    return request_text(label, [case.stop.funnel for case in cases if case.stop.funnel])


def request_text(label: str, funnels: Sequence[Funnel]) -> str:
    """Why a request fails alone, on nodes where it stops at the same step."""
    step, ask = funnels[0].step, funnels[0].ask
    if step is Step.NO_DEVICES:
        return f"No device is in class {ask.device_class.name}, for request {label}."
    if step is Step.SELECTOR:
        return f"No device matches the selectors of request {label}."
    if step in POOL_STEPS:
        return f"The scheduler skips a pool that request {label} needs."
    counts, needs = [funnel.have for funnel in funnels], [funnel.need for funnel in funnels]
    most = max(counts) or 1
    be, have = agree(most, "is", "are"), agree(most, "has", "have")
    state = {
        Step.TOO_FEW: agree(most, "matches", "match"),
        Step.GATE: f"{be} usable under the feature gates",
        Step.TAINTED: f"{be} untainted",
        Step.IN_USE: f"{be} free",
        Step.CAPACITY: f"{have} the capacity",
        Step.COUNTERS: f"{agree(most, 'fits', 'fit')} the shared counters",
    }[step]
    need = f"all {span(min(needs), max(needs))} matching devices" if ask.takes_all else plural(needs[0], "device")
    found = f"{'at most ' * (min(counts) < max(counts))}{max(counts) or 'none'}"
    return f"Request {label} needs {need}; {found} {state}."


def _funnel(survey: Survey, node: int, funnel: Funnel) -> RequestFunnel:
    view = survey.view(node)
    steps = [
        FunnelStep(step, label, mask.bit_count(), view.names(mask)[:_MOST_DEVICES])
        for step, label, mask in _stages(survey, node, funnel)
    ]
    return RequestFunnel(survey.label(node, funnel.ask), funnel.need, steps)


def _stages(survey: Survey, node: int, funnel: Funnel) -> Iterator[tuple[str, str, int]]:
    view, ask = survey.view(node), funnel.ask
    yield "published", "published", view.reachable
    yield "class", f"class {ask.device_class.name}", (mask := funnel.classed)
    for each in clauses_of(ask, survey.selectors):
        yield "selector", clause(each.text), (mask := passing(each, view, mask))
    yield "usable", "usable", funnel.usable
    yield "untainted", "untainted", funnel.untainted
    yield "free", "free", funnel.free
    yield "capacity", "enough capacity", funnel.roomy
    yield "counters", "within counters", (mask := funnel.affordable)
    problem, funnels = survey.attempt.wants(node).solver.problem(view), survey.funnels(node)
    for constraint, groups in problem.groups.items():
        if constraint.covers(ask):
            bound = [r for r in problem.demand.requests if all(map(constraint.covers, r))]
            # A value is of use only if every request that must match on it has enough devices with it.
            useful = (
                group
                for group in groups
                if constraint.kind != "matchAttribute"
                or all(any(_enough(funnels[each], group, problem.traits.shareable) for each in r) for r in bound)
            )
            yield "constraint", f"{constraint.kind} {constraint.text}", (mask := mask & union(useful))


def _enough(funnel: Funnel, group: int, shareable: int) -> bool:
    devices = funnel.affordable & group
    return devices.bit_count() >= funnel.need or bool(funnel.slot.repeat and devices & shareable)


def rejection_text(rejection: Rejection) -> str:
    """A sentence that holds for every node with this rejection."""
    subjects = listed(rejection.subjects)
    return {
        Filter.CORDON: "The node is cordoned.",
        Filter.TAINT: f"The pod does not tolerate the node taint {subjects}.",
        Filter.PORTS: f"Host port {subjects} is taken.",
        Filter.RESOURCES: "The node is at its limit of pods."
        if subjects == "pods"
        else f"The node is short of {subjects}.",
        Filter.SPREAD_LABEL: f"The node has no label {subjects} to spread over.",
        Filter.SPREAD: f"The pod would be spread too unevenly over {subjects}.",
        Filter.POD_AFFINITY: f"No pod that it must be near is in the same {subjects}.",
        Filter.ANTI_AFFINITY: f"A pod that it must avoid is in the same {subjects}.",
        Filter.REPELLED: f"A pod in the same {subjects} forbids it as a neighbour.",
        Filter.CLAIM: f"Claim {subjects} is allocated already, and cannot be used from here.",
    }.get(rejection.filter, "The pod's node selector or affinity rules the node out.")
