"""The DefaultPreemption plugin: the node and the pods of lower priority that the scheduler evicts for a pod.

No pod is ever preempted for DRA devices. Taking pods away here frees none of their claims, just as in the scheduler.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable
from typing import TYPE_CHECKING, NamedTuple

from allocator.cluster.budgets import Budgets
from allocator.cluster.state import ClusterState
from allocator.devices.solver import Fit
from allocator.kube.labels import selects
from allocator.kube.meta import LabelSelector
from allocator.nodes.bound_pods import PodInfo
from allocator.nodes.rejections import Filter, Rejection

if TYPE_CHECKING:
    from allocator.scheduler.cycle import SchedulingCycle

RESOLVABLE = frozenset({
    Filter.PORTS, Filter.RESOURCES, Filter.DISK, Filter.ONCE_POD, Filter.VOLUME_LIMIT, Filter.SPREAD,
    Filter.ANTI_AFFINITY, Filter.REPELLED,
})  # fmt: skip
"""The filters that removing a node's pods can make it pass."""
_FEWEST_CANDIDATES = 100
_NOT_STARTED = "9999"


class Candidate(NamedTuple):
    """A node with the fewest victims that make room there, most important first."""

    node: int
    victims: tuple[PodInfo, ...]
    budget_violations: int = 0


class Preemption(NamedTuple):
    """The chosen candidate, and the state once its victims are gone.

    It is `under_way` if they are terminating already. It is `one_of_several` if the scheduler may choose another.
    """

    candidate: Candidate
    state: ClusterState
    under_way: bool = False
    one_of_several: bool = False


def default_preemption(cycle: SchedulingCycle) -> Preemption | None:
    """May raise OutOfBudget."""
    priorities, spec = cycle.cluster.priorities, cycle.pod.spec
    priority = priorities.of(cycle.pod)
    is_scheduled_here = spec.scheduler_name == "default-scheduler" and not spec.node_name
    if priority is None or not (is_scheduled_here and priorities.may_preempt(cycle.pod)) or cycle.by_fit[Fit.ERROR]:
        return None
    nodes = resolvable_nodes(cycle)
    if not nodes:
        return None
    preemptor = _Preemptor(cycle, priority)
    return (preemptor.under_way() if cycle.nominated_node in nodes else None) or preemptor.choose(nodes)


def resolvable_nodes(cycle: SchedulingCycle) -> list[int]:
    """Those whose first failing filter is one that removing pods can mend."""
    allocatable, requests = cycle.cluster.table.allocatable, cycle.requests_on
    return [
        node
        for node, result in zip(cycle.nodes, cycle.results, strict=False)
        if type(result) is Rejection
        and result.filter in RESOLVABLE
        and not (
            result.filter is Filter.RESOURCES
            and any(requests(node)[name] > allocatable[node].get(name, 0) for name in result.subjects if name != "pods")
        )
    ]


class _Preemptor:
    def __init__(self, cycle: SchedulingCycle, priority: int) -> None:
        self._cycle, self._priority = cycle, priority
        self._budgets = Budgets(cycle.cluster.objects, cycle.cluster.objects.pods)
        self._trial: SchedulingCycle | None = None

    def under_way(self) -> Preemption | None:
        """The scheduler evicts no more for a pod while its victims terminate."""
        node = self._cycle.nominated_node
        assert node is not None
        leaving = [each for each in self._lower(node) if each.pod.metadata.deletion_timestamp]
        marks = (each.pod.condition("DisruptionTarget") for each in leaving)
        if any(mark and (mark.status, mark.reason) == ("True", "PreemptionByScheduler") for mark in marks):
            return self._evict(Candidate(node, tuple(leaving)))._replace(under_way=True)
        return None

    def choose(self, nodes: list[int]) -> Preemption | None:
        """On a large cluster the scheduler looks at only some of the nodes, starting from a random one."""
        enough, candidates, has_harmless = max(_FEWEST_CANDIDATES, len(nodes) // 10), [], False
        cycle = self._cycle
        has_lower = any(each is not None and each < self._priority for each in cycle.cluster.priorities.in_use)
        for node in nodes if has_lower else filter(cycle.state.bound_pods.changed_nodes.__contains__, nodes):
            if candidate := self._candidate(node):
                candidates.append(candidate)
                has_harmless = has_harmless or not candidate.budget_violations
                if has_harmless and len(candidates) >= enough:
                    break
        if not candidates:
            return None
        # Among equals in all else, the latest start wins. The last tie goes by name here, and by chance there.
        ranked = sorted(candidates, key=self._start_of_top_victim, reverse=True)
        ranked.sort(key=self._harm)
        tied = len(ranked) > 1 and all(
            key(ranked[0]) == key(ranked[1]) for key in (self._harm, self._start_of_top_victim)
        )
        return self._evict(ranked[0])._replace(one_of_several=tied or len(candidates) >= enough)

    def _evict(self, candidate: Candidate) -> Preemption:
        state = self._cycle.state.copy()
        for victim in candidate.victims:
            state.evict(victim)
        # Pods of lower priority lose their nomination for the node.
        state.nominated = tuple(
            each for each in state.nominated if each.node != candidate.node or self._priority_of(each) >= self._priority
        )
        return Preemption(candidate, state)

    def _priority_of(self, pod_info: PodInfo) -> int:
        """A pod whose priority is not known is taken to be no victim."""
        priority = self._cycle.cluster.priorities.of(pod_info.pod)
        return self._priority if priority is None else priority

    def _lower(self, node: int) -> list[PodInfo]:
        return [each for each in self._cycle.state.bound_pods.on[node] if self._priority_of(each) < self._priority]

    def _importance(self, pod_info: PodInfo) -> tuple[int, str]:
        return -self._priority_of(pod_info), pod_info.pod.status.start_time or _NOT_STARTED

    def _harm(self, candidate: Candidate) -> tuple[int, ...]:
        priorities = list(map(self._priority_of, candidate.victims))
        return candidate.budget_violations, max(priorities), sum(each + 2**31 for each in priorities), len(priorities)

    def _start_of_top_victim(self, candidate: Candidate) -> str:
        return self._importance(candidate.victims[0])[1]

    def _candidate(self, node: int) -> Candidate | None:
        """The replicas of one pod set ask again about the nodes that have not changed."""
        cycle = self._cycle
        if not self._lower(node) or cycle.devices(node).fit is not Fit.YES:
            return None
        if cycle.filters.relational or cycle.volumes or cycle.node_allocatable:
            return self._fewest_victims(node)
        key: Hashable = "victims", id(cycle.pod), id(cycle.state.bound_pods.on[node]), id(cycle.cluster)
        if key not in cycle.context.memo:  # the entry keeps alive the objects whose ids are in its key
            cycle.context.memo[key] = (
                self._fewest_victims(node),
                cycle.pod,
                cycle.state.bound_pods.on[node],
                cycle.cluster,
            )
        candidate: Candidate | None = cycle.context.memo[key][0]
        return candidate

    def _fewest_victims(self, node: int) -> Candidate | None:
        """Takes away all pods of lower priority, and puts back each that can stay: first those that a budget guards."""
        self._cycle.context.budget.check_clock()
        trial = self._trial = self._trial or self._cycle.on(self._cycle.state.copy())
        lower = sorted(self._lower(node), key=self._importance)
        for each in lower:
            trial.remove(each)
        if trial.node_rejection(node):
            for each in lower:
                trial.add(each)
            return None
        guarded, victims = self._guarded(lower), []
        for each in sorted(lower, key=lambda pod_info: pod_info.name not in guarded):
            trial.add(each)
            if trial.node_rejection(node):
                trial.remove(each)
                victims.append(each)
        for each in victims:
            trial.add(each)
        violations = sum(each.name in guarded for each in victims)
        return Candidate(node, tuple(sorted(victims, key=self._importance)), violations) if victims else None

    def _guarded(self, lower: list[PodInfo]) -> set[str]:
        """The pods whose eviction, after that of those before, would violate a PodDisruptionBudget."""
        taken: Counter[str] = Counter()
        guarded = set()
        for pod_info in lower:
            metadata = pod_info.pod.metadata
            for budget in self._budgets.in_namespace(metadata.namespace) if metadata.labels else ():
                selector = budget.spec.selector
                if (
                    selector != LabelSelector()
                    and selects(selector, metadata.labels)
                    and metadata.name not in budget.disrupted
                ):
                    taken[budget.name] += 1
                    if taken[budget.name] > budget.allowed:
                        guarded.add(pod_info.name)
        return guarded
