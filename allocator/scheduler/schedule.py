"""Placing a workload's replicas one after another."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from allocator.cluster.cluster import Cluster
from allocator.cluster.state import ClusterState, full_name
from allocator.codes import Verdict
from allocator.devices.backtracker import Picks
from allocator.devices.context import RunContext
from allocator.devices.results import allocations
from allocator.devices.solver import Fit
from allocator.kube import Caveat
from allocator.kube.resource import AllocationResult
from allocator.nodes.bound_pods import PodInfo
from allocator.nodes.resources import assumed_requests
from allocator.scheduler import plugins
from allocator.scheduler.claims import RESERVATION_LIMIT
from allocator.scheduler.cycle import SchedulingCycle
from allocator.scheduler.gangs import GangCount
from allocator.scheduler.preemption import Preemption
from allocator.scheduler.ranking import NodeRanking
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
    may_preempt: bool = False
    preemptions: list[Preemption] = field(default_factory=list)
    gang_count: GangCount | None = None
    """Set if its gang falls short. The `placements` are then only those that the pods would have had."""
    caveats: list[Caveat] | None = None  # `workload_caveats` keeps its result here

    @property
    def progress(self) -> int:
        """The pods that fit, counting the other members of its gang."""
        return self.gang_count.fit if self.gang_count else len(self.placements)

    def place_alone(self, workload: Workload, state: ClusterState) -> ScheduleResult:
        """Other pods on the same nodes, without asking the Permit plugins."""
        first = self.cycles[0]
        return _place_pods(
            first.context,
            first.cluster,
            ScheduleResult(workload, state, state, self.nodes, may_preempt=self.may_preempt),
        )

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
    context: RunContext,
    cluster: Cluster,
    state: ClusterState,
    workload: Workload,
    nodes: Sequence[int],
    may_preempt: bool = False,
) -> ScheduleResult:
    """Leaves `state` as it is. Stops at the first replica that does not fit."""
    scheduling = _place_pods(context, cluster, ScheduleResult(workload, state, state, nodes, may_preempt=may_preempt))
    for permit in plugins.PERMIT:
        scheduling = permit(scheduling)
    return scheduling


def place_by_preemption(failed: ScheduleResult) -> ScheduleResult | None:
    """The same workload, with the evictions that the scheduler makes for it. May raise OutOfBudget."""
    stuck = failed.stuck
    if stuck is None or failed.verdict != "unschedulable" or not _post_filter(stuck):
        return None
    again = place(stuck.context, stuck.cluster, failed.before, failed.workload, failed.nodes, may_preempt=True)
    return again if again.preemptions else None


def _post_filter(cycle: SchedulingCycle) -> Preemption | None:
    return None if cycle.feasible else next(filter(None, (plugin(cycle) for plugin in plugins.POST_FILTER)), None)


def _place_pods(context: RunContext, cluster: Cluster, scheduling: ScheduleResult) -> ScheduleResult:
    stored = scheduling.workload.stored
    for replicas in scheduling.workload.sets:
        start, nominated = len(scheduling.placements), None
        while (done := len(scheduling.placements) - start) < replicas.count:
            nodes = _open_nodes(
                replicas, cluster, scheduling.nodes, scheduling.placements[start:] if replicas.one_on_each else []
            )
            if not nodes and replicas.one_on_each and done:  # the what-if is about only some of a DaemonSet's nodes
                break
            cycle = SchedulingCycle(
                context, cluster, scheduling.after, replicas.pod, stored, nodes, replicas.name_of(done)
            )
            scheduling.cycles.append(cycle)
            if cycle.feasible and not (done and context.budget.overdue):
                _place_some(cycle, replicas, done, scheduling, cycle.nominated_node if nominated is None else nominated)
            nominated = None
            if len(scheduling.placements) - start > done:
                continue
            preemption = _post_filter(cycle) if scheduling.may_preempt else None
            if preemption is None:
                scheduling.stuck, scheduling.stuck_set, scheduling.stuck_pod = cycle, replicas, cycle.name
                return scheduling
            scheduling.preemptions.append(preemption)
            scheduling.after, nominated = preemption.state, preemption.candidate.node
    return scheduling


def _open_nodes(replicas: PodSet, cluster: Cluster, nodes: Sequence[int], placed: Sequence[Placement]) -> Sequence[int]:
    """Those that `spec.nodeName` leaves, or for a DaemonSet those that still lack its pod."""
    names = replicas.one_on_each or {replicas.pod.spec.node_name}
    if names == {""}:
        return nodes
    taken = {each.node for each in placed}
    return [node for node in nodes if cluster.table.names[node] in names and node not in taken]


def _place_some(
    cycle: SchedulingCycle, replicas: PodSet, done: int, scheduling: ScheduleResult, nominated: int | None
) -> None:
    """Place replicas for as long as their claims and volumes stay the same and a node is left."""
    state = cycle.state.copy()
    live = cycle if done + 1 == replicas.count else cycle.on(state)  # nothing is ranked again after the last
    ranking = NodeRanking(live, replicas, zip(cycle.nodes, cycle.local_results, strict=True))
    open_nodes = set(cycle.nodes)
    shared = [full_name(each.claim) for each in live.claims if each.claim and not each.is_of_group]
    changes_claims = any(each.claim and not each.allocated for each in live.claims)
    may_be_for_one_pod = shared and live.node_allocatable
    is_last = bool(changes_claims or may_be_for_one_pod or (live.volumes and live.volumes.differ_between_replicas))
    while best := ranking.best(nominated):
        placement, pod_info, touched = _bind(live, state, replicas.name_of(done), *best)
        scheduling.placements.append(placement)
        scheduling.after, done, nominated = state, done + 1, None
        live.context.control.report(
            len(scheduling.placements), scheduling.workload.wanted, f"Placing {scheduling.workload.name}"
        )
        is_reserved_in_full = any(len(state.users[name]) >= RESERVATION_LIMIT for name in shared)
        if done == replicas.count or is_last or is_reserved_in_full or live.context.budget.overdue:
            break
        if replicas.one_on_each:
            open_nodes.remove(placement.node)
            ranking.drop(placement.node)
        live.filters.add(pod_info)
        ranking.add(pod_info)
        ranking.update((node, live.filter_node(node)) for node in touched if node in open_nodes)


def _bind(
    cycle: SchedulingCycle, state: ClusterState, name: str, node: int, picks: Picks
) -> tuple[Placement, PodInfo, set[int]]:
    """Put a replica on a node in this state. Also gives the nodes whose answer may have changed."""
    cluster, pod, pending_claims = cycle.cluster, cycle.pod, cycle.pending_claims(node)
    new = [each.for_pod(pod.namespace, name) for each in pending_claims.claims]
    view, host = cluster.inventory.views[node], cluster.table.names[node]
    results = allocations(
        pending_claims.solver.compiled, picks, view, host, [full_name(c) for c in new], cluster.profile
    )
    pod_info = PodInfo(
        f"{pod.namespace}/{name}", node, pod, cycle.requests_on(node), cycle.filters.ports, assumed_requests(pod.spec)
    )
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
    indexed_slices = state.bind(pod_info, reserved, list(cycle.volumes.bindings(node)) if cycle.volumes else ())
    order = dict.fromkeys(each.entry for each in (*cycle.claims, *pending_claims.claims))
    placement = Placement(name, node, tuple(claims[entry] for entry in order), picks)
    return placement, pod_info, {node} | cluster.inventory.nodes_affected_by(indexed_slices)
