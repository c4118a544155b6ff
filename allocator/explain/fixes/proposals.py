"""Everything worth trying for a failed attempt, led by the nodes that come closest."""

from __future__ import annotations

from collections.abc import Iterator

from allocator.devices.solver import Fit
from allocator.explain.causes.conflicts import conflict_on, viable_funnel
from allocator.explain.fixes.cluster_changes import device_changes, gate_changes, node_changes
from allocator.explain.fixes.pod_edits import fewer_replicas, filter_edits, name_edits
from allocator.explain.fixes.release import releases
from allocator.explain.fixes.request_edits import (
    constraint_edits,
    fewer_devices,
    less_capacity,
    tolerations,
    without_request,
)
from allocator.explain.fixes.search import Bench
from allocator.explain.fixes.selector_edits import error_edits, selection_edits
from allocator.explain.funnel import Funnel, Step
from allocator.explain.node_status import Case, Survey
from allocator.pipeline.proposals import Proposal

_MOST_CASES = 6
_MOST_OF_A_CONFLICT = 3


def proposals(bench: Bench) -> Iterator[Proposal]:
    """Unproven, and not free of repeats."""
    survey, attempt = bench.survey, bench.survey.attempt
    yield from gate_changes(survey)
    yield from fewer_replicas(bench)
    if attempt.blocked:
        yield from name_edits(bench, attempt.blocked)
        return
    yield from releases(bench)
    if erring := attempt.by_fit[Fit.ERROR]:
        yield from _for_fault(bench, erring[0])
        return
    counted, leading = set(), _leading(survey)
    for case in leading:
        if case.stop.step is Step.FITS:
            yield from node_changes(survey, case)
            yield from filter_edits(bench, case)
        for funnel in _at_fault(survey, case):
            yield from _for_request(bench, case.node, funnel)
            if funnel.ask not in counted and funnel.selected:
                counted.add(funnel.ask)
                yield from fewer_devices(bench, case.node, funnel.ask)
        yield from _for_conflict(bench, case)
    # These cannot be enough alone, but may be half of a pair.
    for case in leading:
        if Step.TOO_FEW <= case.stop.step < Step.UNDECIDED:
            yield from node_changes(survey, case)
            yield from filter_edits(bench, case)


def _leading(survey: Survey) -> list[Case]:
    """The nearest node of each way of failing."""
    best: dict[object, Case] = {}
    for case in sorted(survey.cases, key=lambda case: case.rank, reverse=True):
        stop = case.stop
        key = stop.step, stop.funnel and stop.funnel.ask, tuple(each.filter for each in case.rejections)
        best.setdefault(key, case)
    return sorted(best.values(), key=lambda case: (case.stop.step is not Step.FITS) + len(case.rejections))[
        :_MOST_CASES
    ]


def _at_fault(survey: Survey, case: Case) -> list[Funnel]:
    stop = case.stop
    if stop.funnel:
        return survey.siblings(case.node, stop.funnel.ask)
    if stop.step not in (Step.COMPETE, Step.CONSTRAINT):
        return []
    conflict = conflict_on(survey, case.node, stop.step is Step.CONSTRAINT)
    funnels = [viable_funnel(survey, case.node, request) for request in reversed(conflict.requests)]
    return sorted(funnels, key=lambda funnel: -funnel.need)[:_MOST_OF_A_CONFLICT]


def _for_request(bench: Bench, node: int, funnel: Funnel) -> Iterator[Proposal]:
    yield from selection_edits(bench, node, funnel)
    yield from tolerations(bench, node, funnel)
    yield from device_changes(bench.survey, node, funnel)
    yield from less_capacity(bench, node, funnel)


def _for_conflict(bench: Bench, case: Case) -> Iterator[Proposal]:
    survey, stop = bench.survey, case.stop
    asks = [funnel.ask for funnel in _at_fault(survey, case)]
    if stop.constraint:
        yield from constraint_edits(bench, case.node, stop.constraint, asks)
    elif stop.step is Step.CONSTRAINT:
        constraints = conflict_on(survey, case.node, True).constraints[::-1]
        for constraint in list({each.text: each for each in reversed(constraints)}.values())[:_MOST_OF_A_CONFLICT]:
            yield from constraint_edits(bench, case.node, constraint, asks)
    elif stop.step is Step.COMPETE:
        yield from without_request(bench, case.node, asks[-1] if asks[0].spec.count > 1 else asks[0])


def _for_fault(bench: Bench, node: int) -> Iterator[Proposal]:
    attempt = bench.survey.attempt
    fault = attempt.devices(node).fault
    assert fault
    if fault.kind == "selector" and fault.ask:
        yield from error_edits(bench, node, fault.ask, fault.position)
    if fault.constraint:
        yield from constraint_edits(bench, node, fault.constraint, filter(None, [fault.ask]))
    if fault.kind == "limit":
        funnels = [each for each in bench.survey.funnels(node).values() if each.ask.claim == fault.claim]
        yield from fewer_devices(bench, node, max(funnels, key=lambda funnel: funnel.need).ask)
    elif fault.ask and fault.ask.takes_all:
        yield from fewer_devices(bench, node, fault.ask)
