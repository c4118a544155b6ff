"""Placing a workload's replicas one after another."""

import heapq
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from allocator.cluster.cluster import Cluster
from allocator.cluster.state import ClusterState, full_name
from allocator.codes import Verdict
from allocator.devices.backtracker import Picks
from allocator.devices.context import RunContext
from allocator.devices.results import allocations
from allocator.devices.solver import Fit, NodeOutcome
from allocator.kube import Caveat
from allocator.kube.resource import AllocationResult
from allocator.nodes.bound_pods import PodInfo
from allocator.nodes.rejections import Filter
from allocator.scheduler import plugins
from allocator.scheduler.claims import RESERVATION_LIMIT
from allocator.scheduler.cycle import Result, SchedulingCycle
from allocator.scheduler.workloads import PodSet, Workload


@dataclass(frozen=True, slots=True)
class Placement:
    """A replica on a node, with the name and allocation of each of its claims."""

    pod: str
    node: int
    claims: tuple[tuple[str, AllocationResult], ...]
    picks: Picks


@dataclass
class ScheduleResult:
    """How far a workload got. `first` is the cycle of its first replica, and `stuck` that of the one which failed."""

    workload: Workload
    before: ClusterState
    after: ClusterState
    nodes: Sequence[int]
    placements: list[Placement] = field(default_factory=list)
    cycles: list[SchedulingCycle] = field(default_factory=list)
    stuck: SchedulingCycle | None = None
    stuck_set: PodSet | None = None
    stuck_pod: str = ""
    caveats: list[Caveat] | None = None  # `workload_caveats` keeps its result here

    @property
    def first(self) -> SchedulingCycle | None:
        return self.cycles[0] if self.cycles else None

    @property
    def verdict(self) -> Verdict:
        if self.stuck is None:
            return "schedulable"
        by_fit = self.stuck.by_fit
        if by_fit[Fit.ERROR]:
            return "error"
        return "unknown" if by_fit[Fit.UNKNOWN] or by_fit[Fit.YES] else "unschedulable"


def place(
    context: RunContext, cluster: Cluster, state: ClusterState, workload: Workload, nodes: Sequence[int]
) -> ScheduleResult:
    """Leaves `state` as it is. Stops at the first replica that does not fit."""
    scheduling = ScheduleResult(workload, state, state, nodes)
    for replicas in workload.sets:
        within = _bound_node(replicas, cluster, nodes)
        done = 0
        while done < replicas.count:
            cycle = _after_post_filter(
                SchedulingCycle(context, cluster, scheduling.after, replicas.pod, workload.stored, within)
            )
            scheduling.cycles.append(cycle)
            placed = 0 if done and context.budget.overdue else _place_some(cycle, replicas, done, scheduling)
            if not placed:
                scheduling.stuck, scheduling.stuck_set, scheduling.stuck_pod = cycle, replicas, replicas.name_of(done)
                if not all(permit(scheduling) for permit in plugins.PERMIT):
                    scheduling.after, scheduling.placements = state, []
                return scheduling
            done += placed
    return scheduling


def _after_post_filter(cycle: SchedulingCycle) -> SchedulingCycle:
    """The cycle itself, unless it fits no node and a PostFilter plugin makes room."""
    for plugin in plugins.POST_FILTER:
        if not cycle.feasible and (state := plugin(cycle)):
            return cycle.on(state)
    return cycle


def _bound_node(replicas: PodSet, cluster: Cluster, nodes: Sequence[int]) -> Sequence[int]:
    name = replicas.pod.spec.node_name
    return [node for node in nodes if cluster.table.names[node] == name] if name else nodes


def _place_some(cycle: SchedulingCycle, replicas: PodSet, done: int, scheduling: ScheduleResult) -> int:
    """Place replicas for as long as their claims stay the same and a node is left. Gives how many."""
    if not cycle.feasible:
        return 0
    state = cycle.state.copy()
    live = cycle.on(state)
    queue = _Queue(live, zip(cycle.nodes, cycle.local_results, strict=True))
    shared = [full_name(each.claim) for each in live.claims if each.claim]
    changes_claims = any(each.claim and not each.allocated for each in live.claims)
    placed = 0
    while done + placed < replicas.count and (best := queue.best()):
        placement, touched = _bind(live, replicas.name_of(done + placed), *best)
        scheduling.placements.append(placement)
        scheduling.after = state
        placed += 1
        live.context.control.report(
            len(scheduling.placements), scheduling.workload.wanted, f"Placing {scheduling.workload.name}"
        )
        if (
            changes_claims
            or live.context.budget.overdue
            or any(len(state.users[name]) >= RESERVATION_LIMIT for name in shared)
        ):
            break
        if done + placed < replicas.count:
            queue.update((node, live.filter_node(node)) for node in touched if node in queue.considered)
    return placed


def _bind(cycle: SchedulingCycle, name: str, node: int, picks: Picks) -> tuple[Placement, set[int]]:
    """Put a replica on a node in the cycle's state. Also gives the nodes whose answer may have changed."""
    cluster, state, pod, pending_claims = cycle.cluster, cycle.state, cycle.pod, cycle.pending_claims(node)
    new = [each.for_pod(pod.namespace, name) for each in pending_claims.claims]
    view, host = cluster.inventory.views[node], cluster.table.names[node]
    results = allocations(
        pending_claims.solver.compiled, picks, view, host, [full_name(c) for c in new], cluster.profile
    )
    pod_info = PodInfo(f"{pod.namespace}/{name}", node, pod, cycle.filters.requests, cycle.filters.ports)
    claims = {
        each.entry: (claim.name, result)
        for each, claim, result in zip(pending_claims.claims, new, results, strict=True)
    }
    stored = [
        claim if each.claim else state.unused_name(claim)
        for each, claim in zip(pending_claims.claims, new, strict=True)
    ]
    reserved = list(zip(stored, results, strict=True))
    for each in cycle.claims:
        if each.claim and each.claim.status.allocation:
            claims[each.entry] = each.claim.name, each.claim.status.allocation
            reserved.append((each.claim, each.claim.status.allocation))
    indexed_slices = state.bind(pod_info, reserved)
    cycle.filters.add(pod_info)
    order = dict.fromkeys(each.entry for each in (*cycle.claims, *pending_claims.claims))
    placement = Placement(name, node, tuple(claims[entry] for entry in order), picks)
    return placement, {node} | cluster.inventory.nodes_affected_by(indexed_slices)


class _Queue:
    """The nodes that may take the next replica: the best score first, then by name.

    A node waits under the best score it could have, and is scored only when it comes to the front.
    """

    def __init__(self, cycle: SchedulingCycle, results: Iterable[tuple[int, Result]]) -> None:
        self._cycle = cycle
        self.considered = frozenset(cycle.nodes)
        self._fitting: dict[int, NodeOutcome] = {}
        self._erring: set[int] = set()
        self._heap: list[tuple[int, int]] = []
        self.update(results)

    def update(self, results: Iterable[tuple[int, Result]]) -> None:
        for node, result in results:
            self._fitting.pop(node, None)
            self._erring.discard(node)
            if isinstance(result, NodeOutcome) and result.fit is Fit.YES:
                self._fitting[node] = result
                heapq.heappush(
                    self._heap, (-self._cycle.pending_claims(node).solver.best_score - self._points(node), node)
                )
            elif isinstance(result, NodeOutcome) and result.fit is Fit.ERROR:
                self._erring.add(node)

    def _points(self, node: int) -> int:
        return sum([score(self._cycle, node) for score in plugins.SCORE]) if plugins.SCORE else 0

    def best(self) -> tuple[int, Picks] | None:
        """Takes the node off the queue; `update` puts it back."""
        filters, passed_over = self._cycle.filters, set()
        found = None
        if any(not filters.relation_rejection(node) for node in self._erring):
            return None
        while self._heap and not found:
            rank, node = heapq.heappop(self._heap)
            if node not in self._fitting:
                continue
            if rejection := filters.relation_rejection(node):
                if rejection.filter in (Filter.SPREAD, Filter.POD_AFFINITY):
                    passed_over.add((rank, node))
                continue
            solver, outcome = self._cycle.pending_claims(node).solver, self._fitting[node]
            picks = solver.picks(outcome)
            if picks is not None and (real := -solver.score(outcome) - self._points(node)) > rank:
                heapq.heappush(self._heap, (real, node))
            elif picks is not None:
                found = node, picks
        for entry in passed_over:
            heapq.heappush(self._heap, entry)
        return found
