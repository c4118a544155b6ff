"""The scheduler's Score plugins, with their default weights. Each gives a node 0 to 100 points, times its weight."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

from allocator.kube.meta import LabelSelector
from allocator.kube.placement import NodeSelector, TopologySpreadConstraint, tolerated
from allocator.kube.scoring import ScoringStrategy
from allocator.nodes.affinity import attracting_terms, preferred_terms, term_matches
from allocator.nodes.bound_pods import PodInfo
from allocator.nodes.resources import assumed_requests
from allocator.values.releases import Behaviour

if TYPE_CHECKING:
    from allocator.scheduler.cycle import SchedulingCycle
    from allocator.scheduler.workloads import PodSet

NodeScore = Callable[[int], int]
_HOSTNAME = "kubernetes.io/hostname"
_DEFAULT_SKEWS = {_HOSTNAME: 3, "topology.kubernetes.io/zone": 5}
_SMALLEST_IMAGE, _LARGEST_IMAGE = 23 * 2**20, 1000 * 2**20


def node_resources_fit(cycle: SchedulingCycle) -> NodeScore:
    strategy, allocatable, bound_pods = cycle.context.scoring, cycle.cluster.table.allocatable, cycle.state.bound_pods
    own, rate, is_shaped = cycle.filters.requests, _rating(strategy), strategy.type == "RequestedToCapacityRatio"
    own_cpu, own_memory = assumed_requests(cycle.pod.spec)
    scored = [
        (name, weight, own.get(name, 0))
        for name, weight in strategy.weights.items()
        if name in ("cpu", "memory", "ephemeral-storage") or (name in own and name != "pods")
    ]

    def score(node: int) -> int:
        room, free = allocatable[node], bound_pods.free[node]
        cpu, memory = own_cpu + bound_pods.assumed[node][0], own_memory + bound_pods.assumed[node][1]
        total = weights = 0
        for name, weight, asked in scored:
            if capacity := room.get(name):
                requested = (
                    capacity - free[name] + asked + (cpu if name == "cpu" else memory if name == "memory" else 0)
                )
                points = rate(min(requested, capacity), capacity)
                if points or not is_shaped:
                    total, weights = total + points * weight, weights + weight
        if not weights:
            return 0
        return math.floor(total / weights + 0.5) if is_shaped else total // weights

    return score


def _rating(strategy: ScoringStrategy) -> Callable[[int, int], int]:
    """The points for one resource, from what is requested and what is allocatable."""
    if strategy.type == "LeastAllocated":
        return lambda requested, capacity: (capacity - requested) * 100 // capacity
    if strategy.type == "MostAllocated":
        return lambda requested, capacity: requested * 100 // capacity
    points = [(each.utilization, each.score * 10) for each in strategy.requested_to_capacity_ratio.shape]

    def shaped(requested: int, capacity: int) -> int:
        used = max(requested * 100 // capacity, points[0][0])
        for (low, at_low), (high, at_high) in pairwise(points):
            if used <= high:
                return at_low + int((at_high - at_low) * (used - low) / (high - low))
        return points[-1][1]

    return shaped


def balanced_allocation(cycle: SchedulingCycle) -> NodeScore | None:
    allocatable, free = cycle.cluster.table.allocatable, cycle.state.bound_pods.free
    cpu, memory = (cycle.filters.requests.get(name, 0) for name in ("cpu", "memory"))
    if not (cpu or memory):
        return None

    def balance(node: int, cpu: int = cpu, memory: int = memory) -> int:
        cores, size = allocatable[node].get("cpu"), allocatable[node].get("memory")
        if not (cores and size):
            return 100
        of_cpu, of_memory = (cores - free[node]["cpu"] + cpu) / cores, (size - free[node]["memory"] + memory) / size
        return int((1 - abs((min(of_cpu, 1) - min(of_memory, 1)) / 2)) * 100)

    if cycle.cluster.profile.has(Behaviour.SCORES_CHANGE_OF_BALANCE):
        return lambda node: 50 + (50 + balance(node) - balance(node, 0, 0)) // 2
    return balance


def image_locality(cycle: SchedulingCycle) -> NodeScore | None:
    table, containers = cycle.cluster.table, cycle.pod.spec.init_containers + cycle.pod.spec.containers
    names = (
        each.image if each.image.rfind(":") > each.image.rfind("/") else f"{each.image}:latest" for each in containers
    )
    present = [table.images[name] for name in names if name in table.images]
    largest = _LARGEST_IMAGE * len(containers)

    def score(node: int) -> int:
        size = sum(int(sizes.get(node, 0) * (len(sizes) / len(table))) for sizes in present)
        return 100 * (min(max(size, _SMALLEST_IMAGE), largest) - _SMALLEST_IMAGE) // (largest - _SMALLEST_IMAGE)

    return score if present else None


class AlikeNodes(NamedTuple):
    """Feasible nodes that have one signature: any one of them, and how many there are."""

    node: int
    size: int


class NormalizedScore:
    """A plugin whose points for a node depend on the other feasible nodes.

    Nodes that agree in all lists of `signatures` get the same points, so each such group is scored once a replica.
    """

    def signatures(self, nodes: Sequence[int]) -> Iterator[Sequence[Hashable]]:
        raise NotImplementedError

    def scores(self, groups: Sequence[AlikeNodes]) -> list[int]:
        raise NotImplementedError

    def add(self, pod_info: PodInfo) -> None:
        """Takes note of a pod that has been placed."""


class Scaled(NormalizedScore):
    """A figure of each node, scaled so that the highest gets 100 points, or with `reverse` none."""

    def __init__(self, figure: NodeScore, weight: int, reverse: bool = False) -> None:
        self._figure, self._weight, self._reverse = figure, weight, reverse

    def signatures(self, nodes: Sequence[int]) -> Iterator[Sequence[Hashable]]:
        yield list(map(self._figure, nodes))

    def scores(self, groups: Sequence[AlikeNodes]) -> list[int]:
        figures = [self._figure(each.node) for each in groups]
        highest = max(figures) or 1
        scaled = (100 * each // highest for each in figures)
        return [self._weight * (100 - each if self._reverse else each) for each in scaled]


def taint_toleration(cycle: SchedulingCycle, replicas: PodSet) -> NormalizedScore | None:
    table, tolerations = cycle.cluster.table, cycle.pod.spec.tolerations

    def untolerated(node: int) -> int:
        return sum(
            t.effect == "PreferNoSchedule" and not tolerated(t, tolerations) for t in table.nodes[node].spec.taints
        )

    return Scaled(untolerated, 3, reverse=True) if table.discouraging else None


def node_affinity(cycle: SchedulingCycle, replicas: PodSet) -> NormalizedScore | None:
    terms = cycle.pod.spec.affinity.node_affinity.preferred_during_scheduling_ignored_during_execution
    matching = [
        (t.weight, cycle.cluster.table.matching(NodeSelector(node_selector_terms=(t.preference,)))) for t in terms
    ]
    return Scaled(lambda node: sum(weight for weight, nodes in matching if node in nodes), 2) if terms else None


def dynamic_resources(cycle: SchedulingCycle, replicas: PodSet) -> NormalizedScore | None:
    """Nodes that can give earlier alternatives of `firstAvailable` come first. Devices count for nothing else."""
    has_alternatives = any(each.solver.best_score for each in cycle.variants)
    if has_alternatives and cycle.cluster.profile.has(Behaviour.SCORES_FIRST_AVAILABLE):
        return Scaled(lambda node: cycle.pending_claims(node).solver.score(cycle.devices(node)), 2)
    return None


class InterPodAffinity(NormalizedScore):
    """Each domain gains or loses the weights of the terms between the pod and those that are there."""

    def __init__(self, cycle: SchedulingCycle) -> None:
        self._pod, self._table, self._namespaces = cycle.pod, cycle.cluster.table, cycle.cluster.namespaces
        self._own = preferred_terms(cycle.pod)
        keys = [term.topology_key for term in (*(term for _, term in self._own), *attracting_terms(cycle.pod))]
        self.by_key: dict[str, Counter[str]] = {key: Counter() for key in keys}
        bound_pods = cycle.state.bound_pods
        selected = bound_pods.maybe_selected_by(term.label_selector for _, term in self._own)
        for pod_info in {id(each): each for each in (*selected, *bound_pods.maybe_selecting(cycle.pod))}.values():
            self.add(pod_info)

    def add(self, pod_info: PodInfo) -> None:
        other, labels = pod_info.pod, self._table.labels[pod_info.node]
        theirs = [*preferred_terms(other), *((1, term) for term in attracting_terms(other))]
        for terms, owner, meant in ((self._own, self._pod, other), (theirs, other, self._pod)):
            for weight, term in terms:
                if term.topology_key in labels and term_matches(term, owner, meant, self._namespaces):
                    self.by_key.setdefault(term.topology_key, Counter())[labels[term.topology_key]] += weight

    def _sums(self, node: int) -> list[int]:
        labels = self._table.labels[node]
        return [sums[labels[key]] if key in labels else 0 for key, sums in self.by_key.items()]

    def signatures(self, nodes: Sequence[int]) -> Iterator[Sequence[Hashable]]:
        return (self._table.signatures(nodes, key, sums.get) for key, sums in self.by_key.items())

    def scores(self, groups: Sequence[AlikeNodes]) -> list[int]:
        sums = [sum(self._sums(each.node)) for each in groups]
        least, gap = min(sums), max(sums) - min(sums)
        return [2 * int(100 * ((each - least) / gap)) if gap else 0 for each in sums]


def inter_pod_affinity(cycle: SchedulingCycle, replicas: PodSet) -> NormalizedScore | None:
    plugin = InterPodAffinity(cycle)
    return plugin if plugin.by_key else None


class PodTopologySpread(NormalizedScore):
    """Domains with fewer matching pods come first. A node that lacks one of the `required` keys gets no points."""

    def __init__(
        self, cycle: SchedulingCycle, constraints: Sequence[TopologySpreadConstraint], required: set[str]
    ) -> None:
        self._table, self._required = cycle.cluster.table, required
        self._spreads = [cycle.filters.spread(each, required) for each in constraints]

    def add(self, pod_info: PodInfo) -> None:
        for spread in self._spreads:
            spread.add(pod_info)

    def signatures(self, nodes: Sequence[int]) -> Iterator[Sequence[Hashable]]:
        return (spread.signatures(nodes) for spread in self._spreads)

    def scores(self, groups: Sequence[AlikeNodes]) -> list[int]:
        labels = self._table.labels
        counted = [each for each in groups if self._required <= labels[each.node].keys()]
        sums = dict.fromkeys((each.node for each in counted), 0.0)
        for spread in self._spreads:
            key = spread.spec.topology_key
            weight = math.log(self._domains(key, counted) + 2)
            for node in sums:
                if key in labels[node]:
                    sums[node] += spread.count(node) * weight + (spread.spec.max_skew - 1)
        rounded = {node: math.floor(total + 0.5) for node, total in sums.items()}
        least, most = min(rounded.values(), default=0), max(rounded.values(), default=0)
        points = {node: 100 * (most + least - total) // most if most else 100 for node, total in rounded.items()}
        return [2 * points.get(each.node, 0) for each in groups]

    def _domains(self, key: str, groups: Sequence[AlikeNodes]) -> int:
        """The nodes without the key make one more."""
        alone, shared = 0, set()
        for node, size in groups:
            value = self._table.labels[node].get(key)
            if key == _HOSTNAME or (value is not None and len(self._table.values_of(key)[value]) == 1):
                alone += size
            else:
                shared.add(value)
        return alone + len(shared)


def pod_topology_spread(cycle: SchedulingCycle, replicas: PodSet) -> NormalizedScore | None:
    """A pod with no constraints of its own is spread by the selectors of its Services and its controller."""
    if own := cycle.pod.spec.topology_spread_constraints:
        soft = [each for each in own if each.when_unsatisfiable == "ScheduleAnyway"]
        return PodTopologySpread(cycle, soft, {each.topology_key for each in soft}) if soft else None
    selectors = [*cycle.cluster.controllers.spread_selectors(cycle.pod), *filter(None, [replicas.selector])]
    merged = LabelSelector(
        match_labels={key: value for each in selectors for key, value in each.match_labels.items()},
        match_expressions=tuple(requirement for each in selectors for requirement in each.match_expressions),
    )
    if merged == LabelSelector():
        return None
    defaults = [
        TopologySpreadConstraint(max_skew=skew, topology_key=key, label_selector=merged)
        for key, skew in _DEFAULT_SKEWS.items()
    ]
    return PodTopologySpread(cycle, defaults, set())
