"""The feasible nodes in order of their scores, kept up to date as replicas are placed."""

import heapq
from collections.abc import Hashable, Iterable
from itertools import repeat

from allocator.devices.backtracker import Picks
from allocator.devices.solver import Fit, NodeOutcome
from allocator.nodes.bound_pods import PodInfo
from allocator.nodes.resources import assumed_requests
from allocator.scheduler import plugins
from allocator.scheduler.cycle import Result, SchedulingCycle
from allocator.scheduler.scoring import AlikeNodes
from allocator.scheduler.workloads import PodSet


class _Group:
    """Nodes with one signature, each with the points that do not depend on other nodes."""

    def __init__(self, signature: Hashable) -> None:
        self.signature = signature
        self.points: dict[int, int] = {}
        self._heap: list[tuple[int, int]] = []

    def add(self, node: int, points: int) -> None:
        self.points[node] = points
        heapq.heappush(self._heap, (-points, node))

    def best(self) -> int:
        while self.points.get(self._heap[0][1]) != -self._heap[0][0]:
            heapq.heappop(self._heap)
        return self._heap[0][1]


def _scored_parts(cycle: SchedulingCycle) -> Hashable:
    """All that the plugins in SCORE read of a pod. An image counts only if some node has it."""
    spec, known = cycle.pod.spec, cycle.cluster.table.images
    images = (each.image for each in spec.init_containers + spec.containers)
    present = [image if image in known or f"{image}:latest" in known else None for image in images]
    return *cycle.filters.requests.items(), assumed_requests(spec), *present


class NodeRanking:
    """The nodes that may take the next replica. The scheduler settles a tie at random, and this by name.

    Spread, pod affinity and the normalized scores cannot tell the nodes of one group apart. So a replica costs one
    evaluation for each group, not for each node.
    """

    def __init__(self, cycle: SchedulingCycle, replicas: PodSet, results: Iterable[tuple[int, Result]]) -> None:
        self._cycle = cycle
        has_choice = len(cycle.nodes) > 1
        self._scores = [each for plugin in plugins.SCORE if has_choice and (each := plugin(cycle))]
        self._normalized = [it for plugin in plugins.NORMALIZED_SCORE if has_choice and (it := plugin(cycle, replicas))]
        self._groups: dict[Hashable, _Group] = {}
        key = "points", cycle.cluster.table, has_choice and _scored_parts(cycle), cycle.cluster.profile
        self._points: dict[int, tuple[tuple[PodInfo, ...], int]] = cycle.context.memo.setdefault(key, {})
        self._fitting: dict[int, NodeOutcome] = {}
        self._group_of: dict[int, _Group] = {}
        self._erring: set[int] = set()
        self.update(results)

    def update(self, results: Iterable[tuple[int, Result]]) -> None:
        fitting: dict[int, NodeOutcome] = {}
        for node, result in results:
            if node in self._fitting or self._erring:
                self.drop(node)
            if type(result) is NodeOutcome:
                if result.fit is Fit.YES:
                    fitting[node] = result
                elif result.fit is Fit.ERROR:
                    self._erring.add(node)
        nodes, groups, pods_on = list(fitting), self._groups, self._cycle.state.bound_pods.on
        lists = [each for plugin in self._normalized for each in plugin.signatures(nodes)]
        lists += self._cycle.filters.signatures(nodes)
        self._fitting |= fitting
        for node, signature in zip(nodes, zip(*lists, strict=True) if lists else repeat(()), strict=False):
            # Pods of one size get the same points from a node, for as long as its pods stay the same.
            known = self._points.get(node)
            if known is None or known[0] is not pods_on[node]:
                known = self._points[node] = pods_on[node], sum([score(node) for score in self._scores])
            group = self._group_of[node] = groups.get(signature) or groups.setdefault(signature, _Group(signature))
            group.add(node, known[1])

    def drop(self, node: int) -> None:
        self._erring.discard(node)
        if node in self._fitting:
            group = self._group_of.pop(node)
            del self._fitting[node], group.points[node]
            if not group.points:
                del self._groups[group.signature]

    def add(self, pod_info: PodInfo) -> None:
        """Takes note of a replica. `update` must follow for its node."""
        for each in self._normalized:
            each.add(pod_info)

    def totals(self) -> dict[int, int]:
        """The best feasible node of each group, with its score."""
        rejection = self._cycle.filters.relation_rejection
        tops = [(node, group) for group in self._groups.values() if not rejection(node := group.best())]
        alike = [AlikeNodes(node, len(group.points)) for node, group in tops]
        totals = {node: group.points[node] for node, group in tops}
        for plugin in self._normalized if len(tops) > 1 else ():
            for node, points in zip(totals, plugin.scores(alike), strict=True):
                totals[node] += points
        return totals

    def best(self, nominated: int | None = None) -> tuple[int, Picks] | None:
        """A pod that is `nominated` for a node takes that one unscored, if it fits there."""
        rejection = self._cycle.filters.relation_rejection
        if any(not rejection(node) for node in self._erring):
            return None
        while totals := self.totals():
            node = max(totals, key=lambda each: (totals[each], -each))
            if nominated is not None and nominated in self._fitting and not rejection(nominated):
                node = nominated
            picks = self._cycle.pending_claims(node).solver.picks(self._fitting[node])
            if picks is not None:
                return node, picks
            self.drop(node)
        return None
