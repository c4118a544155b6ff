"""Placing a workload's replicas one after another."""

from __future__ import annotations

import heapq
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from allocator.cluster.cluster import Cluster
from allocator.cluster.state import State, full_name
from allocator.codes import Verdict
from allocator.devices.context import Work
from allocator.devices.results import allocations
from allocator.devices.solver import Fit, Outcome
from allocator.devices.walk import Picks
from allocator.kube import Caveat
from allocator.kube.resource import AllocationResult
from allocator.nodes.rejections import Filter
from allocator.nodes.residents import Resident
from allocator.scheduler import plugins
from allocator.scheduler.claims import RESERVATION_LIMIT
from allocator.scheduler.cycle import Attempt, Result
from allocator.scheduler.workloads import Replicas, Subject


@dataclass(frozen=True, slots=True)
class Placement:
    """A replica on a node, with the name and allocation of each of its claims."""

    pod: str
    node: int
    claims: tuple[tuple[str, AllocationResult], ...]
    picks: Picks


@dataclass
class Placing:
    """How far a workload got. `first` is the attempt of its first replica, and `stuck` that of the one which failed."""

    subject: Subject
    before: State
    after: State
    nodes: Sequence[int]
    placements: list[Placement] = field(default_factory=list)
    attempts: list[Attempt] = field(default_factory=list)
    stuck: Attempt | None = None
    stuck_set: Replicas | None = None
    stuck_pod: str = ""
    caveats: list[Caveat] | None = None  # `workload_caveats` keeps its result here

    @property
    def first(self) -> Attempt | None:
        return self.attempts[0] if self.attempts else None

    @property
    def verdict(self) -> Verdict:
        if self.stuck is None:
            return "schedulable"
        by_fit = self.stuck.by_fit
        if by_fit[Fit.ERROR]:
            return "error"
        return "unknown" if by_fit[Fit.UNKNOWN] or by_fit[Fit.YES] else "unschedulable"


def place(work: Work, cluster: Cluster, state: State, subject: Subject, nodes: Sequence[int]) -> Placing:
    """Leaves `state` as it is. Stops at the first replica that does not fit."""
    placing = Placing(subject, state, state, nodes)
    for replicas in subject.sets:
        within = _bound_node(replicas, cluster, nodes)
        done = 0
        while done < replicas.count:
            attempt = _after_post_filter(Attempt(work, cluster, placing.after, replicas.pod, subject.stored, within))
            placing.attempts.append(attempt)
            placed = 0 if done and work.budget.overdue else _place_some(attempt, replicas, done, placing)
            if not placed:
                placing.stuck, placing.stuck_set, placing.stuck_pod = attempt, replicas, replicas.name_of(done)
                if not all(permit(placing) for permit in plugins.PERMIT):
                    placing.after, placing.placements = state, []
                return placing
            done += placed
    return placing


def _after_post_filter(attempt: Attempt) -> Attempt:
    """The attempt itself, unless it fits no node and a PostFilter plugin makes room."""
    for plugin in plugins.POST_FILTER:
        if not attempt.feasible and (state := plugin(attempt)):
            return attempt.on(state)
    return attempt


def _bound_node(replicas: Replicas, cluster: Cluster, nodes: Sequence[int]) -> Sequence[int]:
    name = replicas.pod.spec.node_name
    return [node for node in nodes if cluster.table.names[node] == name] if name else nodes


def _place_some(attempt: Attempt, replicas: Replicas, done: int, placing: Placing) -> int:
    """Place replicas for as long as their claims stay the same and a node is left. Gives how many."""
    if not attempt.feasible:
        return 0
    state = attempt.state.copy()
    live = attempt.on(state)
    queue = _Queue(live, zip(attempt.nodes, attempt.local_results, strict=True))
    shared = [full_name(each.claim) for each in live.claims if each.claim]
    changes_claims = any(each.claim and not each.allocated for each in live.claims)
    placed = 0
    while done + placed < replicas.count and (best := queue.best()):
        placement, touched = _bind(live, replicas.name_of(done + placed), *best)
        placing.placements.append(placement)
        placing.after = state
        placed += 1
        live.work.control.report(len(placing.placements), placing.subject.wanted, f"Placing {placing.subject.name}")
        if (
            changes_claims
            or live.work.budget.overdue
            or any(len(state.users[name]) >= RESERVATION_LIMIT for name in shared)
        ):
            break
        if done + placed < replicas.count:
            queue.update((node, live.judge_locally(node)) for node in touched if node in queue.considered)
    return placed


def _bind(attempt: Attempt, name: str, node: int, picks: Picks) -> tuple[Placement, set[int]]:
    """Put a replica on a node in the attempt's state. Also gives the nodes whose answer may have changed."""
    cluster, state, pod, wants = attempt.cluster, attempt.state, attempt.pod, attempt.wants(node)
    new = [each.for_pod(pod.namespace, name) for each in wants.claims]
    view, host = cluster.inventory.views[node], cluster.table.names[node]
    results = allocations(wants.solver.demand, picks, view, host, [full_name(c) for c in new], cluster.profile)
    resident = Resident(f"{pod.namespace}/{name}", node, pod, attempt.filters.requests, attempt.filters.ports)
    claims = {each.entry: (claim.name, result) for each, claim, result in zip(wants.claims, new, results, strict=True)}
    stored = [claim if each.claim else state.unused_name(claim) for each, claim in zip(wants.claims, new, strict=True)]
    reserved = list(zip(stored, results, strict=True))
    for each in attempt.claims:
        if each.claim and each.claim.status.allocation:
            claims[each.entry] = each.claim.name, each.claim.status.allocation
            reserved.append((each.claim, each.claim.status.allocation))
    blocks = state.bind(resident, reserved)
    attempt.filters.add(resident)
    order = dict.fromkeys(each.entry for each in (*attempt.claims, *wants.claims))
    placement = Placement(name, node, tuple(claims[entry] for entry in order), picks)
    return placement, {node} | cluster.inventory.nodes_affected_by(blocks)


class _Queue:
    """The nodes that may take the next replica: the best score first, then by name.

    A node waits under the best score it could have, and is scored only when it comes to the front.
    """

    def __init__(self, attempt: Attempt, results: Iterable[tuple[int, Result]]) -> None:
        self._attempt = attempt
        self.considered = frozenset(attempt.nodes)
        self._fitting: dict[int, Outcome] = {}
        self._erring: set[int] = set()
        self._heap: list[tuple[int, int]] = []
        self.update(results)

    def update(self, results: Iterable[tuple[int, Result]]) -> None:
        for node, result in results:
            self._fitting.pop(node, None)
            self._erring.discard(node)
            if isinstance(result, Outcome) and result.fit is Fit.YES:
                self._fitting[node] = result
                heapq.heappush(self._heap, (-self._attempt.wants(node).solver.best_score - self._points(node), node))
            elif isinstance(result, Outcome) and result.fit is Fit.ERROR:
                self._erring.add(node)

    def _points(self, node: int) -> int:
        return sum([score(self._attempt, node) for score in plugins.SCORE]) if plugins.SCORE else 0

    def best(self) -> tuple[int, Picks] | None:
        """Takes the node off the queue; `update` puts it back."""
        filters, passed_over = self._attempt.filters, set()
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
            solver, outcome = self._attempt.wants(node).solver, self._fitting[node]
            picks = solver.picks(outcome)
            if picks is not None and (real := -solver.score(outcome) - self._points(node)) > rank:
                heapq.heappush(self._heap, (real, node))
            elif picks is not None:
                found = node, picks
        for entry in passed_over:
            heapq.heappush(self._heap, entry)
        return found
