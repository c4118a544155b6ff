"""The least harmful moves so that a workload fits. Nothing is stopped for good."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterator

from allocator.cluster.cluster import Cluster, per_cluster
from allocator.explain.fixes.room import Holder, Holders, NodeRoom, RoomSearch, SetCost, fewest_covering, make_room
from allocator.explain.fixes.search import FixSearch
from allocator.explain.node_status import Diagnosis
from allocator.nodes.bound_pods import PodInfo
from allocator.pipeline.moves import Mover, Moves
from allocator.pipeline.proposals import Cost, Proposal
from allocator.report.fixes import Harm
from allocator.scheduler.schedule import ScheduleResult, place
from allocator.values.prose import agree, listed, plural

_MOST_ATTEMPTS = 8


def moves(search: FixSearch) -> Iterator[Proposal]:
    """At most one proposal."""
    scenario = search.reruns.scenario
    if search.applied and (scenario.earlier or any(each.kind == "move" for each in search.applied)):
        return
    planner = MovePlanner(search)
    if found := planner.find():
        yield planner.proposal(found)


class MovePlanner:
    """Chooses pods as if they just left, and then finds out whether the scheduler gives them all a node.

    `keep` are pods that are not to be moved.
    """

    def __init__(self, search: FixSearch, keep: Collection[str] = ()) -> None:
        self.search, self._scheduling = search, search.scheduling
        scenario, self._cluster = search.reruns.scenario, search.diagnosis.cluster
        self.mover = Mover(scenario.context, self._cluster, scenario.options, keep)
        self._start = (scenario.earlier[0].scheduling if scenario.earlier else search.scheduling).before
        self._failed: set[str] = set()
        self._scarce: set[Hashable] = set()

    def find(self) -> Moves | None:
        for _ in range(_MOST_ATTEMPTS):
            found = make_room(self._scheduling, self.search.diagnosis, self._search, self._as_if_gone)
            if found is None:
                return None
            pods = self.pods_of(found[0])
            sources = frozenset(each.node for each in pods)
            earlier = (each.scheduling for each in self.search.reruns.scenario.earlier)
            wanted = sources.union(each.node for placed in (found[1], *earlier) for each in placed.placements)
            made = self.mover.away(self._start, pods, sources)
            if made.failed or any(each.feasible & wanted for each in made.made):
                # A moved pod could take room that the workload needs on a node that it did not leave.
                others = wanted.intersection(set().union(*map(self.mover.other_nodes, pods)))
                apart = self.mover.away(self._start, pods, sources | others) if others - sources else made
                made = made if apart.failed else apart
            if not made.failed and self.search.works(self.proposal(made)):
                return made
            self._failed.add((made.failed or pods[0]).name)
        self.search.reruns.undecided = True
        return None

    def fewest_possible(self) -> int:
        """A lower bound for the number of moves."""
        cheapest = _FewestMoves(self.search.diagnosis, self)
        holders = next(cheapest.cheapest(), ())
        return len(holders) if cheapest.is_complete else 1

    def proposal(self, made: Moves) -> Proposal:
        moved, count = self.mover.reported(made), len(made.made)
        steps = listed(f"{each.pod} from {each.from_node} to {each.to}" for each in moved)
        restarts = f"{agree(count, 'It restarts', 'Each restarts')}, and none is stopped for good."
        summary = f"Move {plural(count, 'pod')}: {steps}. {restarts}"
        changes, harm = self.mover.changes(made), Harm(pods_moved=count)
        return Proposal("move", Cost.MOVE + 1 - 1 / count, summary, changes, moves=tuple(moved), harm=harm)

    def pods_of(self, holders: Holders) -> list[PodInfo]:
        return [self._cluster.running[each.name] for each in holders]

    def may_move(self, pod_info: PodInfo) -> bool:
        """Whether another node has room is asked only for the shapes that have come up as the best choice."""
        if self.mover.obstacle(pod_info) or pod_info.name in self._failed:
            return False
        return not (self._scarce and self.mover.shape(pod_info) in self._scarce and self.lacks_room(pod_info))

    def lacks_room(self, pod_info: PodInfo) -> bool:
        if self.mover.other_nodes(pod_info):
            return False
        self._scarce.add(self.mover.shape(pod_info))
        return True

    def _search(self, diagnosis: Diagnosis, taken: Holders) -> RoomSearch:
        return _CheapestMoves(diagnosis, self, frozenset(each.name for each in taken))

    def _as_if_gone(self, holders: Holders) -> ScheduleResult:
        scheduling, state = self._scheduling, self._scheduling.before.copy()
        for pod_info in self.pods_of(holders):
            state.evict(pod_info.pod)
        return place(self.search.diagnosis.context, self._cluster, state, scheduling.workload, scheduling.nodes)


@per_cluster
def _lowest_priority(cluster: Cluster) -> int:
    return min((cluster.priorities.of(each.pod) or 0 for each in cluster.state.bound_pods), default=0)


class _CheapestMoves(RoomSearch):
    """The cost is the highest priority that restarts, then the number of pods, then their devices."""

    def __init__(self, diagnosis: Diagnosis, planner: MovePlanner, taken: Collection[str] = ()) -> None:
        super().__init__(diagnosis, planner.search.reruns.check_clock)
        self._planner, self._taken = planner, taken

    def holders(self, room: NodeRoom) -> list[Holder]:
        running, users = self.diagnosis.cluster.running, self.diagnosis.state.users
        using = (running[name] for claim in room.claims for name in users.get(claim, ()) if name in running)
        pods = {each.name: each for each in (*using, *room.pods) if each.name not in self._taken}
        return [Holder(name, frozenset([name])) for name, each in pods.items() if self._may_move(each)]

    def _may_move(self, pod_info: PodInfo) -> bool:
        return self._planner.may_move(pod_info)

    def cost(self, holders: Holders) -> SetCost:
        pods, priorities = self._planner.pods_of(holders), self.diagnosis.cluster.priorities
        devices = sum([self._planner.mover.size(each)[0] for each in pods])
        return max([priorities.of(each.pod) or 0 for each in pods]), len(pods), devices

    def least_cost(self, devices: int) -> SetCost:
        return _lowest_priority(self.diagnosis.cluster), 1, devices

    def least_cost_on(self, room: NodeRoom, holders: Holders, devices: int) -> SetCost:
        pods, priorities = self._planner.pods_of(holders), self.diagnosis.cluster.priorities
        count = max(
            room.fewest(holders), fewest_covering((self._planner.mover.size(each)[0] for each in pods), devices)
        )
        return min([priorities.of(each.pod) or 0 for each in pods]), count, devices

    def is_refuted(self, holders: Holders) -> bool:
        return any(map(self._planner.lacks_room, self._planner.pods_of(holders)))


class _FewestMoves(_CheapestMoves):
    """The fewest pods that must leave a node, whether or not they find another."""

    def _may_move(self, pod_info: PodInfo) -> bool:
        return not self._planner.mover.obstacle(pod_info)

    def cost(self, holders: Holders) -> SetCost:
        return (len(holders),)

    def least_cost(self, devices: int) -> SetCost:
        return (1,)

    def least_cost_on(self, room: NodeRoom, holders: Holders, devices: int) -> SetCost:
        return super().least_cost_on(room, holders, devices)[1:2]

    def is_refuted(self, holders: Holders) -> bool:
        return False
