"""The search for what to take off a node, at the least cost, so that a pod fits there.

Taking more away never loses a solution that exists. So on each node a cheap test of "could fit without these" can be
searched with pruning. The caller proves the sets that this finds.
"""

from __future__ import annotations

import heapq
from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, cached_property
from itertools import accumulate, islice
from typing import NamedTuple

from allocator.cluster.state import claims_named_by, full_name
from allocator.devices.search.bits import union
from allocator.devices.solver import Fit
from allocator.explain.node_status import Diagnosis, NodeStatus
from allocator.nodes.bound_pods import PodInfo
from allocator.nodes.rejections import Filter
from allocator.scheduler.preemption import RESOLVABLE
from allocator.scheduler.schedule import ScheduleResult

_MOST_TESTS = 20_000
_MOST_TESTS_ON_A_NODE = 1_000
_MOST_VERIFIED = 6
MOST_ROUNDS = 32
"""Room is made for one replica at a time, and for at most this many."""
SetCost = tuple[int, ...]


class Holder(NamedTuple):
    """A claim or a pod to take away, with the pods that then leave."""

    name: str
    pods: frozenset[str]
    claims: tuple[str, ...] = ()


Holders = tuple[Holder, ...]


class NodeRoom:
    """The `claims` and `pods` whose leaving could matter on one node, and the test of a set of them."""

    def __init__(self, diagnosis: Diagnosis, status: NodeStatus) -> None:
        self._diagnosis, self.node = diagnosis, status.node
        node, cycle = status.node, diagnosis.cycle
        candidates = union(funnel.usable for funnel in diagnosis.funnels(node).values())
        claims = diagnosis.claims_on(node, candidates)
        if diagnosis.view(node).scopes and candidates & diagnosis.start(node)[0].traits.counted:
            claims += diagnosis.claims_near(node)
        kinds = {rejection.filter for rejection in status.rejections}
        self._must_go = cycle.filters.neighbours.in_the_way(node)
        self._must_go += cycle.filters.port_holders(node) if Filter.PORTS in kinds else []
        for rejection in status.rejections:
            if cycle.volumes and rejection.filter in (Filter.DISK, Filter.ONCE_POD):
                self._must_go += cycle.volumes.holders(rejection, node)
        self._short = [name for each in status.rejections if each.filter is Filter.RESOURCES for name in each.subjects]
        self.is_tested_in_full = kinds.isdisjoint((Filter.SPREAD, Filter.VOLUME_LIMIT))
        is_crowded = self._short or not self.is_tested_in_full
        self.pods: list[PodInfo] = [*self._must_go, *(diagnosis.state.bound_pods.on[node] if is_crowded else ())]
        own = {full_name(each.claim) for each in cycle.claims if each.claim}
        self.claims = [claim for claim in dict.fromkeys(claims) if claim not in own]

    def could_fit(self, holders: Sequence[Holder]) -> bool:
        diagnosis, node, users = self._diagnosis, self.node, self._diagnosis.state.users
        gone = frozenset().union(*[each.pods for each in holders])
        if self._must_go or self._short:
            leaving = [each for each in diagnosis.state.bound_pods.on[node] if each.name in gone]
            free, asked = diagnosis.cycle.filters.free(node), diagnosis.cycle.requests_on(node)
            if any(each.name not in gone for each in self._must_go) or any(
                free.get(name, 0) + sum(each.requests.get(name, 0) for each in leaving) < asked[name]
                for name in self._short
            ):
                return False
        released = {claim for each in holders for claim in each.claims}
        released.update(claim for claim in self.claims if (own := users.get(claim)) and gone.issuperset(own))
        view, compiled = diagnosis.view(node), diagnosis.cycle.pending_claims(node).solver.compiled
        usage = diagnosis.state.allocated_state.usage_without(view, released)
        return diagnosis.part(node, compiled.requests, compiled.constraints).outcome(view, usage).fit is not Fit.NO

    def largest_first(self, holders: Holders) -> Sequence[Holder]:
        """By the first resource that the node is short of."""
        if not self._short:
            return holders
        amounts = {each.name: each.requests.get(self._short[0], 0) for each in self.pods}
        return sorted(holders, key=lambda each: -sum([amounts.get(pod, 0) for pod in each.pods]))

    def fewest(self, holders: Holders) -> int:
        """No fewer of these holders free enough of the resources that the node is short of."""
        cycle, most = self._diagnosis.cycle, 1
        pods = (
            {each.name: each.requests for each in self._diagnosis.state.bound_pods.on[self.node]} if self._short else {}
        )
        for name in self._short:
            missing = cycle.requests_on(self.node)[name] - cycle.filters.free(self.node).get(name, 0)
            amounts = [sum([pods[pod].get(name, 0) for pod in each.pods if pod in pods]) for each in holders]
            most = max(most, fewest_covering(amounts, missing))
        return most

    @property
    def claims_of_pods(self) -> list[str]:
        return [claim for pod_info in self.pods for claim in claims_named_by(pod_info.pod)]


def fewest_covering(amounts: Iterable[int], missing: int) -> int:
    return bisect_left([*accumulate(sorted(amounts, reverse=True), initial=0)], missing)


class RoomSearch(ABC):
    """Sets of holders for one pod that does not fit, cheapest first. A larger set must never have a lower cost."""

    def __init__(self, diagnosis: Diagnosis, check_clock: Callable[[], None]) -> None:
        self.diagnosis, self._check_clock = diagnosis, check_clock
        self._tests = 0
        self.is_complete = True

    @abstractmethod
    def holders(self, room: NodeRoom) -> list[Holder]: ...

    @abstractmethod
    def cost(self, holders: Holders) -> SetCost: ...

    @abstractmethod
    def least_cost(self, devices: int) -> SetCost:
        """A lower bound for a set that frees this many devices."""

    def least_cost_on(self, room: NodeRoom, holders: Holders, devices: int) -> SetCost:
        """The same, once a node's holders are known."""
        return self.least_cost(devices)

    def is_refuted(self, holders: Holders) -> bool:
        """A costly check of the best set so far. If it holds, `holders` must no longer offer one of these."""
        return False

    @cached_property
    def _statuses(self) -> list[tuple[int, NodeStatus]]:
        """The nodes where room can be made, each with the devices that it is short of."""
        down = self.diagnosis.cluster.table.not_ready
        resolvable = (
            status
            for status in self.diagnosis.statuses
            if status.node not in down and all(each.filter in RESOLVABLE for each in status.rejections)
        )
        found, by_funnels = [], dict[int, int | None]()
        for status in resolvable:
            key = id(self.diagnosis.funnels(status.node))  # like nodes share them
            if key not in by_funnels:
                by_funnels[key] = self._shortfall(status.node)
            if (short := by_funnels[key]) is not None:
                found.append((short, status))
        return found

    def cheapest(self, below: SetCost | None = None) -> Iterator[Holders]:
        """The best set of each node. A node is searched only when its lower bound comes up."""
        statuses = [status for _, status in self._statuses]
        least_cost = cache(self.least_cost)
        waiting = [(least_cost(short), index) for index, (short, _) in enumerate(self._statuses)]
        heapq.heapify(waiting)
        found: list[tuple[SetCost, int, Holders]] = []
        while waiting or found:
            if found and not (waiting and waiting[0][0] < found[0][0]):
                cost, index, holders = heapq.heappop(found)
                if self.is_refuted(holders):
                    heapq.heappush(waiting, (cost, index))
                else:
                    yield holders
                continue
            bound, index = heapq.heappop(waiting)
            if below is not None and bound >= below:
                return
            limit, room = found[0][0] if found else below, NodeRoom(self.diagnosis, statuses[index])
            holders = tuple(self.holders(room))
            if holders and self._test(room, holders):
                least = self.least_cost_on(room, holders, self._statuses[index][0])
                if least > bound:
                    heapq.heappush(waiting, (least, index))
                elif best := self._cheapest_on(room, holders, limit, least):
                    heapq.heappush(found, (self.cost(best), index, best))
                elif found:
                    heapq.heappush(waiting, (found[0][0], index))

    def candidates(self) -> Iterator[Holders]:
        """The test overlooks selector errors, spread and volume limits, so its best sets can fail. Others follow."""
        yield from islice(self.cheapest(), _MOST_VERIFIED)
        has_errors = self.diagnosis.cycle.by_fit[Fit.ERROR]
        unruly = (s for _, s in self._statuses if has_errors or s.rejections)
        rooms = (NodeRoom(self.diagnosis, status) for status in unruly)
        for room in islice((each for each in rooms if has_errors or not each.is_tested_in_full), _MOST_VERIFIED):
            if (holders := tuple(self.holders(room))) and room.could_fit(holders):
                sets = dict.fromkeys([*((each,) for each in holders[:4]), holders])
                yield from (each for each in sets if not self.is_refuted(each))

    def _shortfall(self, node: int) -> int | None:
        """By the exact requests alone. None if the node has too few devices even when all are free."""
        most = 0
        for funnel in self.diagnosis.funnels(node).values():
            short, subrequest = funnel.need - funnel.free.bit_count(), funnel.subrequest
            if subrequest.alternative is None and short > 0 and not subrequest.takes_all:
                if funnel.slot.repeat and funnel.untainted & self.diagnosis.start(node)[0].traits.shareable:
                    continue
                if short > (funnel.untainted & ~funnel.free).bit_count():
                    return None
                most = max(most, short)
        return most

    def _cheapest_on(self, room: NodeRoom, holders: Holders, below: SetCost | None, least: SetCost) -> Holders:
        """Branch and bound. It starts from a set that is left when the costly ones are put back one by one."""
        by_cost = sorted(((self.cost((each,)), each) for each in room.largest_first(holders)), key=lambda pair: pair[0])
        holders = tuple(each for cost, each in by_cost if below is None or cost < below)
        if not holders or (len(holders) < len(by_cost) and not self._test(room, holders)):
            return ()
        best = holders
        for each in reversed(holders):
            if (rest := tuple(other for other in best if other is not each)) and self._test(room, rest):
                best = rest
        if below is None or self.cost(best) < below:
            below = self.cost(best)
        else:
            best = ()
        waiting: list[tuple[Holders, Holders]] = [((), holders)]
        last_test = min(self._tests + _MOST_TESTS_ON_A_NODE, _MOST_TESTS)
        while waiting and below > least and self._tests < last_test:
            chosen, rest = waiting.pop()
            if len(rest) > 1 and self._test(room, (*chosen, *rest[1:])):
                waiting.append((chosen, rest[1:]))
            more = (*chosen, rest[0])
            if (cost := self.cost(more)) < below:
                if self._test(room, more):
                    best, below = more, cost
                elif len(rest) > 1:
                    waiting.append((more, rest[1:]))
        self.is_complete &= not waiting or below <= least
        return best

    def _test(self, room: NodeRoom, holders: Holders) -> bool:
        self._tests += 1
        self._check_clock()
        return room.could_fit(holders)


def make_room(
    scheduling: ScheduleResult,
    diagnosis: Diagnosis,
    search: Callable[[Diagnosis, Holders], RoomSearch],
    without: Callable[[Holders], ScheduleResult | None],
) -> tuple[Holders, ScheduleResult] | None:
    """What to take away for a whole workload, and how it is then placed. `search` is told what is taken already."""
    gang = scheduling.workload.gang
    wanted = (gang.min_count or 0) if gang and scheduling.gang_count else scheduling.workload.wanted
    if wanted - scheduling.progress > MOST_ROUNDS:
        return None
    taken: Holders = ()
    while True:
        for holders in search(diagnosis, taken).candidates():
            after = without(taken + holders)
            if after and (not after.stuck or after.progress > scheduling.progress):
                break
        else:
            return None
        taken += holders
        if not after.stuck:
            return taken, after
        scheduling, diagnosis = after, Diagnosis(after.stuck)
