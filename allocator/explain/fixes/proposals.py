"""Everything worth trying for a failed cycle, led by the nodes that come closest."""

from collections.abc import Iterator

from allocator.devices.solver import Fit
from allocator.explain.causes.conflicts import conflict_on, viable_funnel
from allocator.explain.fixes.cluster_changes import device_changes, gate_changes, node_changes
from allocator.explain.fixes.move import moves
from allocator.explain.fixes.pod_edits import fewer_replicas, filter_edits, name_edits, rollout_edits
from allocator.explain.fixes.release import releases
from allocator.explain.fixes.request_edits import (
    constraint_edits,
    dropped_clauses,
    error_edits,
    fewer_devices,
    less_capacity,
    selection_edits,
    tolerations,
    without_request,
)
from allocator.explain.fixes.search import FixSearch
from allocator.explain.funnel import Funnel, Step
from allocator.explain.node_status import Diagnosis, NodeStatus, nearest_first
from allocator.pipeline.proposals import Proposal

_MOST_CASES = 6
_MOST_OF_A_CONFLICT = 3


def proposals(search: FixSearch) -> Iterator[Proposal]:
    """Unproven, and not free of repeats."""
    diagnosis, cycle = search.diagnosis, search.diagnosis.cycle
    yield from gate_changes(diagnosis)
    yield from fewer_replicas(search)
    if cycle.blocked:
        yield from name_edits(search, cycle.blocked)
        return
    yield from rollout_edits(search)
    yield from moves(search)
    yield from releases(search)
    if erring := cycle.by_fit[Fit.ERROR]:
        yield from _for_fault(search, erring[0])
        return
    counted, corrected, leading = set(), set(), _leading(diagnosis)
    for status in leading:
        if status.failure.step is Step.FITS:
            yield from node_changes(diagnosis, status)
            yield from filter_edits(search, status)
        for funnel in at_fault(diagnosis, status):
            if (funnel.subrequest, funnel.step) not in corrected:
                corrected.add((funnel.subrequest, funnel.step))
                yield from selection_edits(search, status.node, funnel)
            yield from _for_request(search, status.node, funnel)
            if funnel.subrequest not in counted and funnel.selected:
                counted.add(funnel.subrequest)
                yield from fewer_devices(search, status.node, funnel.subrequest)
        yield from _for_conflict(search, status)
    # These cannot be enough alone, but may be half of a pair.
    for status in leading:
        if Step.TOO_FEW <= status.failure.step < Step.UNDECIDED:
            yield from node_changes(diagnosis, status)
            yield from filter_edits(search, status)


def _leading(diagnosis: Diagnosis) -> list[NodeStatus]:
    """The nearest node of each way of failing."""
    best: dict[object, NodeStatus] = {}
    down = diagnosis.cluster.table.not_ready
    for status in nearest_first([each for each in diagnosis.statuses if each.node not in down]):
        failure = status.failure
        key = (
            failure.step,
            failure.funnel and failure.funnel.subrequest,
            tuple(each.filter for each in status.rejections),
        )
        best.setdefault(key, status)
    return sorted(best.values(), key=lambda status: (status.failure.step is not Step.FITS) + len(status.rejections))[
        :_MOST_CASES
    ]


def at_fault(diagnosis: Diagnosis, status: NodeStatus) -> list[Funnel]:
    failure = status.failure
    if failure.funnel:
        return diagnosis.siblings(status.node, failure.funnel.subrequest)
    if failure.step not in (Step.COMPETE, Step.CONSTRAINT):
        return []
    conflict = conflict_on(diagnosis, status.node, failure.step is Step.CONSTRAINT)
    funnels = [viable_funnel(diagnosis, status.node, request) for request in reversed(conflict.requests)]
    return sorted(funnels, key=lambda funnel: -funnel.need)[:_MOST_OF_A_CONFLICT]


def _for_request(search: FixSearch, node: int, funnel: Funnel) -> Iterator[Proposal]:
    yield from dropped_clauses(search, node, funnel)
    yield from tolerations(search, node, funnel)
    yield from device_changes(search.diagnosis, node, funnel)
    yield from less_capacity(search, node, funnel)


def _for_conflict(search: FixSearch, status: NodeStatus) -> Iterator[Proposal]:
    diagnosis, failure = search.diagnosis, status.failure
    subrequests = [funnel.subrequest for funnel in at_fault(diagnosis, status)]
    if failure.constraint:
        yield from constraint_edits(search, status.node, failure.constraint, subrequests)
    elif failure.step is Step.CONSTRAINT:
        constraints = conflict_on(diagnosis, status.node, True).constraints[::-1]
        for constraint in list({each.text: each for each in reversed(constraints)}.values())[:_MOST_OF_A_CONFLICT]:
            yield from constraint_edits(search, status.node, constraint, subrequests)
    elif failure.step is Step.COMPETE:
        yield from without_request(
            search, status.node, subrequests[-1] if subrequests[0].spec.count > 1 else subrequests[0]
        )


def _for_fault(search: FixSearch, node: int) -> Iterator[Proposal]:
    cycle = search.diagnosis.cycle
    fault = cycle.devices(node).fault
    assert fault
    if fault.kind == "selector" and fault.subrequest:
        yield from error_edits(search, node, fault.subrequest, fault.position)
    if fault.constraint:
        yield from constraint_edits(search, node, fault.constraint, filter(None, [fault.subrequest]))
    if fault.kind == "limit":
        funnels = [each for each in search.diagnosis.funnels(node).values() if each.subrequest.claim == fault.claim]
        yield from fewer_devices(search, node, max(funnels, key=lambda funnel: funnel.need).subrequest)
    elif fault.subrequest and fault.subrequest.takes_all:
        yield from fewer_devices(search, node, fault.subrequest)
