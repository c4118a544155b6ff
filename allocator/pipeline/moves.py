"""Moving running pods: evicting one at a time, and following where the scheduler puts its replacement.

An eviction cannot choose the new node. Cordons are the only way to steer it.
"""

from collections.abc import Collection, Hashable, Iterable, Sequence
from itertools import groupby
from typing import NamedTuple

from msgspec.structs import replace

from allocator import policy
from allocator.cluster.cluster import Cluster
from allocator.cluster.movable import MovablePods
from allocator.cluster.state import ClusterState, claims_named_by
from allocator.devices.budget import OutOfBudget
from allocator.devices.context import RunContext
from allocator.kube.resource import ResourceClaimStatus
from allocator.nodes.bound_pods import PodInfo
from allocator.pipeline.certainty import uncertainties_of
from allocator.pipeline.evictions import open_nodes
from allocator.pipeline.run import Pipeline
from allocator.pipeline.stage import Options
from allocator.report.changes import MovePods
from allocator.report.fixes import PodMove
from allocator.report.policy import PolicyResult
from allocator.scheduler.cycle import SchedulingCycle
from allocator.scheduler.schedule import ScheduleResult, place
from allocator.scheduler.shapes import shape_of
from allocator.scheduler.workloads import for_restart


class Move(NamedTuple):
    """A pod that goes `to` a node, out of the `feasible` ones, while the nodes in `cordon` are cordoned."""

    pod: PodInfo
    to: int
    cordon: frozenset[int]
    feasible: frozenset[int]


class Moves(NamedTuple):
    """Moves in order, and the state after them. They end early at the pod that `failed`."""

    made: tuple[Move, ...]
    state: ClusterState
    failed: PodInfo | None = None


class Mover:
    """Moves the running pods of one cluster. Its methods may raise OutOfBudget."""

    def __init__(self, context: RunContext, cluster: Cluster, options: Options, keep: Collection[str] = ()) -> None:
        self._context, self._cluster = context, cluster
        has_policies = options.policies or cluster.objects.of_kind("SchedulingPolicy")
        may_deny = has_policies or options.settings(policy.Settings).no_match_action != "allow"
        self._policy = Pipeline(context, cluster, options).stages["policy"] if may_deny else None
        self.rules = MovablePods(cluster, keep)
        self._obstacles: dict[str, str] = {}
        self._devices: dict[str, int] = {}
        self._shapes: dict[str, Hashable] = {}
        self._feasible: dict[Hashable, frozenset[int]] = {}

    def obstacle(self, pod_info: PodInfo) -> str:
        """Why a pod is not moved, whatever room there is; empty if it may be."""
        if pod_info.name not in self._obstacles:
            if self._cluster.running.get(pod_info.name) is not pod_info:
                return "It is not running yet."
            self._obstacles[pod_info.name] = self.rules.obstacle(pod_info.pod) or self._policy_obstacle(pod_info)
        return self._obstacles[pod_info.name]

    def _policy_obstacle(self, pod_info: PodInfo) -> str:
        result = self._policy and self._policy.admit(for_restart(pod_info.pod), self._cluster.state)
        report = result and result.report
        if isinstance(report, PolicyResult) and (report.decision in ("deny", "undetermined") or report.patch):
            return "A policy would deny or change its replacement."
        return ""

    def shape(self, pod_info: PodInfo) -> Hashable:
        if pod_info.name not in self._shapes:
            self._shapes[pod_info.name] = shape_of(pod_info.pod, self._cluster)
        return self._shapes[pod_info.name]

    def size(self, pod_info: PodInfo) -> tuple[int, int, int]:
        """Its devices, cpu and memory."""
        if pod_info.name not in self._devices:
            self._devices[pod_info.name] = sum(len(each.results) for each in self._cluster.state.claims_of(pod_info))
        return self._devices[pod_info.name], pod_info.requests.get("cpu", 0), pod_info.requests.get("memory", 0)

    def other_nodes(self, pod_info: PodInfo) -> frozenset[int]:
        """Those that could take a pod if no other moved."""
        shape = self.shape(pod_info)
        if shape not in self._feasible:
            self._context.budget.check_clock()
            state = self._cluster.state.copy()
            if shape == pod_info.pod.key:
                state.evict(pod_info.pod)
            else:  # the answer also serves pods on other nodes, so this one keeps its room
                for name in filter(state.claims.__contains__, claims_named_by(pod_info.pod)):
                    state.claims[name] = replace(state.claims[name], status=ResourceClaimStatus())
            self._feasible[shape] = self.feasible(state, pod_info)
        return self._feasible[shape] - {pod_info.node}

    def feasible(self, state: ClusterState, pod_info: PodInfo) -> frozenset[int]:
        """The nodes for the replacement of a pod that has left this state."""
        pod, nodes = for_restart(pod_info.pod).sets[0].pod, range(len(self._cluster.table))
        return frozenset(SchedulingCycle(self._context, self._cluster, state, pod, True, nodes).feasible)

    def move(self, moves: Moves, pod_info: PodInfo, cordon: frozenset[int]) -> Moves:
        """One more. It fails unless the replacement is sure to start on a node that is not cordoned."""
        self._context.budget.check_clock()
        table, without = self._cluster.table, moves.state.copy()
        closed = cordon | {pod_info.node}
        cordon = frozenset(node for node in closed if not table.nodes[node].spec.unschedulable)
        without.evict(pod_info.pod)
        nodes = open_nodes(self._cluster, pod_info.pod, {table.names[node] for node in cordon})
        scheduling = place(self._context, self._cluster, without, for_restart(pod_info.pod), nodes)
        if scheduling.verdict == "unknown":
            raise OutOfBudget
        if scheduling.stuck or _is_in_doubt(scheduling) or (to := scheduling.placements[0].node) in closed:
            return moves._replace(failed=pod_info)
        move = Move(pod_info, to, cordon, frozenset(scheduling.cycles[0].feasible))
        return Moves((*moves.made, move), scheduling.after)

    def in_order(self, state: ClusterState, steps: Sequence[tuple[PodInfo, frozenset[int]]]) -> Moves:
        """Each step is a pod and the nodes to cordon for it."""
        moves = Moves((), state)
        if pod := self.rules.not_replaced_together([each.pod for each, _ in steps]):
            return moves._replace(failed=next(each for each, _ in steps if each.pod is pod))
        for pod_info, cordon in steps:
            if (moves := self.move(moves, pod_info, cordon)).failed:
                break
        return moves

    def hardest_first(self, pods: Iterable[PodInfo]) -> list[PodInfo]:
        by_size = sorted(sorted(pods, key=lambda each: each.name), key=self.size, reverse=True)
        return sorted(by_size, key=lambda each: len(self.other_nodes(each)))

    def away(self, state: ClusterState, pods: Iterable[PodInfo], cordon: frozenset[int]) -> Moves:
        """Moves pods to wherever the scheduler puts them, outside the `cordon`."""
        moves = self.in_order(state, [(each, cordon) for each in self.hardest_first(pods)])
        return moves if moves.failed else self.whatever_the_ties(state, moves)

    def whatever_the_ties(self, state: ClusterState, moves: Moves) -> Moves:
        """The same moves with the cordons that make them work wherever else the scheduler puts a pod.

        It settles ties at random, and on a large cluster scores only some of the nodes. A pod that has more feasible
        nodes than there are moves before it finds one anyway. For any other, its node stays cordoned until its turn.
        """
        made = moves.made
        scarce = [(index, each.to) for index, each in enumerate(made) if len(each.feasible) <= index]
        steps = []
        for index, each in enumerate(made):
            needed = {to for later, to in scarce if later > index} - {each.to}
            steps.append((each.pod, each.cordon | (needed & (each.feasible | self.other_nodes(each.pod)))))
        return (
            moves
            if all(step[1] == each.cordon for step, each in zip(steps, made, strict=True))
            else (self.in_order(state, steps))
        )

    def changes(self, moves: Moves) -> tuple[MovePods, ...]:
        names = self._cluster.table.names
        return tuple(
            MovePods(tuple(each.pod.name for each in run), tuple(names[node] for node in sorted(cordon)))
            for cordon, run in groupby(moves.made, lambda each: each.cordon)
        )

    def reported(self, moves: Moves) -> list[PodMove]:
        names = self._cluster.table.names
        return [PodMove(each.pod.name, names[each.pod.node], names[each.to]) for each in moves.made]


def _is_in_doubt(scheduling: ScheduleResult) -> bool:
    down = scheduling.cycles[0].cluster.table.not_ready
    return bool(uncertainties_of(scheduling)) or scheduling.placements[0].node in down
