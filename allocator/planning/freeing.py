"""The search for the moves that free the most nodes of a device class."""

from collections import Counter
from collections.abc import Hashable, Iterable
from contextlib import suppress

from allocator.cluster.cluster import Cluster
from allocator.cluster.state import ClusterState, claims_named_by
from allocator.devices.budget import OutOfBudget
from allocator.devices.context import RunContext
from allocator.devices.search.bits import positions
from allocator.devices.solver import Fit, NodeOutcome
from allocator.inspection.devices import class_devices
from allocator.nodes.bound_pods import PodInfo
from allocator.pipeline.moves import Mover, Moves
from allocator.planning.packing import LikePods, Packing, pack
from allocator.planning.reporting import own_devices
from allocator.scheduler.cycle import SchedulingCycle
from allocator.scheduler.workloads import for_restart

_DEVICES = "the class's devices"
_MOST_PACKINGS = 6


class NodeFreeing:
    """A node is free when none of its own devices of the class is held. Those that are free already stay so.

    `kept` says why each node that cannot be freed is not. After `search`, `best` has the moves that were found.
    """

    def __init__(self, context: RunContext, cluster: Cluster, mover: Mover, device_class: str) -> None:
        self._context, self._cluster, self._mover, self._class = context, cluster, mover, device_class
        self._devices = own_devices(cluster, device_class)
        claims = {node: self._claims_on(cluster.state, node) for node in self._devices}
        self._free = frozenset(node for node, held in claims.items() if not held)
        self._pods: dict[int, list[PodInfo]] = {}
        self.kept: dict[int, str] = {}
        for node in sorted(self._devices.keys() - self._free):
            self._look_at(node, claims[node])
        self.candidates = sorted(self._pods.keys() - self.kept.keys(), key=lambda n: (self._size([n]), n))
        self.best, self.upper_bound, self.is_complete = Moves((), cluster.state), len(self.candidates), False

    def search(self) -> None:
        with suppress(OutOfBudget):
            self._greedily()
            if len(self.freed(self.best)) < self.upper_bound:
                self._by_packing()
            self.is_complete = not self._context.is_overdue()

    def freed(self, moves: Moves) -> list[int]:
        return sorted(node for node in self.candidates if not self._claims_on(moves.state, node))

    def _claims_on(self, state: ClusterState, node: int) -> set[str]:
        """A partition of another class holds the counters that the class's own devices need."""
        holds, claims = state.allocated_state.holds, set()
        for indexed, mask in self._devices[node].items():
            claims |= {hold.claim for hold in holds[indexed.number] if mask >> hold.place & 1}
            for scope in self._cluster.inventory.scopes_of.get(indexed, ()):
                needed = {counter for place in positions(mask) for counter in scope.uses(indexed.devices[place])}
                claims.update(claim for counter in needed for claim in state.allocated_state.drawing_on(scope, counter))
        return claims

    def _look_at(self, node: int, claims: set[str]) -> None:
        cluster, pods = self._cluster, dict[str, PodInfo]()
        if cluster.table.nodes[node].spec.unschedulable or node in cluster.table.not_ready:
            self.kept[node] = "It is cordoned or not ready, so no pod could use it."
            return
        for claim in sorted(claims):
            users = [cluster.running[name] for name in cluster.state.users.get(claim, ()) if name in cluster.running]
            if not users:
                self.kept.setdefault(node, f"Claim {claim} is allocated, and no running pod has it.")
            for each in users:
                if obstacle := self._mover.obstacle(each):
                    self.kept.setdefault(node, f"Pod {each.name} stays. {obstacle}")
                else:
                    pods[each.name] = each
        self._pods[node] = list(pods.values())

    def _size(self, nodes: Iterable[int]) -> tuple[int, int]:
        pods = [each for node in nodes for each in self._pods[node]]
        return sum(self._mover.size(each)[0] for each in pods), len(pods)

    def _unused(self, state: ClusterState, node: int) -> int:
        own = self._devices[node].items()
        return sum((mask & ~state.allocated_state.in_use(indexed)).bit_count() for indexed, mask in own)

    def _offer(self, moves: Moves) -> bool:
        """Keeps moves that free more nodes, or as many with fewer moves."""
        if not moves.failed:
            moves = self._mover.whatever_the_ties(self._cluster.state, moves)
        merit = [(len(self.freed(each)), -len(each.made)) for each in (moves, self.best)]
        if not moves.failed and merit[0] >= merit[1]:
            self.best = moves
        return not moves.failed

    def _greedily(self) -> None:
        """The emptiest nodes first. Those that the others seem to have room for are cordoned from the start."""
        state, mover, chosen = self._cluster.state, self._mover, set[int]()
        room = sum(self._unused(state, node) for node in self._pods)
        for node in self.candidates:
            total = sum(mask.bit_count() for mask in self._devices[node].values())
            if total <= room and all(map(mover.other_nodes, self._pods[node])):
                chosen.add(node)
                room -= total
        moves, freed = Moves((), state), set[int]()
        for done, node in enumerate(sorted(self.candidates, key=lambda each: each not in chosen)):
            self._context.control.report(done, len(self.candidates), "Freeing nodes")
            if all(each.to != node for each in moves.made):
                after = moves
                for pod in mover.hardest_first(self._pods[node]):
                    after = after if after.failed else mover.move(after, pod, self._free | chosen | freed)
                if not (after.failed or mover.rules.not_replaced_together([each.pod.pod for each in after.made])):
                    moves = after
                    freed.add(node)
                    self._so_far(moves)
            chosen.discard(node)
        pods = [each for node in freed for each in self._pods[node]]
        if not self._offer(mover.in_order(state, [(p, self._free | freed) for p in mover.hardest_first(pods)])):
            self._offer(moves)

    def _so_far(self, moves: Moves) -> None:
        """If time runs out, there is none left to add the cordons that ties call for. So it must need none."""
        if all(len(each.feasible) > index for index, each in enumerate(moves.made)):
            self.best = moves

    def _by_packing(self) -> None:
        """Where the scheduler does not follow a solution, the counts that it did reach become limits for the next."""
        groups, room = self._model()
        most: dict[tuple[Hashable, int], int] = {}
        for attempt in range(_MOST_PACKINGS):
            self._context.control.report(attempt, _MOST_PACKINGS, "Packing")
            seconds = min(self._context.budget.seconds_left / 4, 10.0)
            packing = pack(groups, room, self.candidates, seconds, most, only_from_freed=attempt % 2 == 1)
            if packing and not attempt:
                self.upper_bound = max(packing.upper_bound, len(self.freed(self.best)))
            if packing and len(packing.freed) > len(self.freed(self.best)):
                moves, short = self._replay(packing, groups)
                if not short:
                    self._offer(moves)
                elif attempt % 2 == 1:
                    most |= {key: packing.counts[key] - count for key, count in list(short.items())[:1]}
            elif attempt % 2 == 0:
                return
            if len(self.freed(self.best)) >= self.upper_bound:
                return

    def _model(self) -> tuple[dict[Hashable, LikePods], dict[int, dict[str, int]]]:
        cluster, state, by_shape = self._cluster, self._cluster.state.copy(), dict[Hashable, list[PodInfo]]()
        for pod in {each.name: each for pods in self._pods.values() for each in pods}.values():
            by_shape.setdefault(self._mover.shape(pod), []).append(pod)
            state.evict(pod.pod)
        nodes = [node for node in range(len(cluster.table)) if node not in self._free | cluster.table.not_ready]
        groups = {}
        for shape, pods in by_shape.items():
            self._context.budget.check_clock()
            cycle = SchedulingCycle(self._context, cluster, state, for_restart(pods[0].pod).sets[0].pod, True, nodes)
            results = zip(nodes, cycle.local_results, strict=False)
            feasible = frozenset(n for n, result in results if type(result) is NodeOutcome and result.fit is not Fit.NO)
            needs = {name: amount for name, amount in cycle.filters.requests.items() if amount}
            needs |= {_DEVICES: count} if (count := self._fewest_devices(pods[0])) else {}
            groups[shape] = LikePods(needs, Counter(each.node for each in pods), feasible)
        room = {node: dict(free) for node, free in enumerate(state.bound_pods.free)}
        for node in cluster.table.unmeasured:
            room[node] = {}
        of_class = class_devices(cluster, self._class)
        for node, own in self._devices.items():
            seen = [indexed for indexed in cluster.inventory.views[node].indexed_slices if of_class.get(indexed)]
            if all(each in own and not any(d.allow_multiple_allocations for d in each.devices) for each in seen):
                room[node][_DEVICES] = self._unused(state, node)
        return groups, room

    def _fewest_devices(self, pod: PodInfo) -> int:
        """Those of the class that it takes wherever it goes."""
        state = self._cluster.state
        claims = (state.claims[c] for c in claims_named_by(pod.pod) if c in state.claims and len(state.users[c]) == 1)
        asked = (request.exactly for claim in claims for request in claim.spec.devices.requests if request.exactly)
        return sum(each.count or 1 for each in asked if each.device_class_name == self._class and not each.admin_access)

    def _replay(
        self, packing: Packing, groups: dict[Hashable, LikePods]
    ) -> tuple[Moves, Counter[tuple[Hashable, int]]]:
        """The moves that lead to a packing, and the arrivals that the scheduler could not be brought to make."""
        mover, cordon = self._mover, self._free | packing.freed
        now = Counter({(shape, node): count for shape, each in groups.items() for node, count in each.on.items()})
        arriving, leaving, waiting = Counter(packing.counts) - now, now - Counter(packing.counts), []
        for pod in mover.hardest_first({each.name: each for pods in self._pods.values() for each in pods}.values()):
            if leaving[mover.shape(pod), pod.node]:
                leaving[mover.shape(pod), pod.node] -= 1
                waiting.append(pod)
        moves = Moves((), self._cluster.state)
        if mover.rules.not_replaced_together([each.pod for each in waiting]):
            return moves, arriving
        while waiting:
            before = len(waiting)
            for pod in list(waiting):
                wanted = {node for shape, node in +arriving if shape == mover.shape(pod)}
                if not (after := self._steered(moves, pod, wanted, cordon)).failed:
                    moves = after
                    arriving[mover.shape(pod), moves.made[-1].to] -= 1
                    waiting.remove(pod)
            if len(waiting) == before:
                break
        return moves, +arriving

    def _steered(self, moves: Moves, pod: PodInfo, wanted: set[int], cordon: frozenset[int]) -> Moves:
        """If the scheduler would choose another node, all others that it could choose are cordoned."""
        after = self._mover.move(moves, pod, cordon)
        if after.failed or after.made[-1].to in wanted:
            return after
        feasible = after.made[-1].feasible
        return (
            self._mover.move(moves, pod, cordon | (feasible - wanted))
            if feasible & wanted
            else moves._replace(failed=pod)
        )
