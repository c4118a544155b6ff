"""A demand laid over the devices of a node. One Problem serves every node that looks alike to that demand."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass

from allocator.devices.accounts import Accounts
from allocator.devices.budget import Budget
from allocator.devices.candidates import Candidates, candidates_of, traits_of
from allocator.devices.demand import RESULT_LIMIT, CompiledClaims, Constraint, SubRequest
from allocator.devices.faults import Aborted, AllocatorError
from allocator.devices.holdings import Usage
from allocator.devices.search.bits import first, union
from allocator.devices.search.feasibility import Feasibility
from allocator.devices.views import NodeDevices
from allocator.kube import Profile
from allocator.kube.releases import Behaviour


@dataclass(frozen=True, eq=False, slots=True)
class NodeRequest:
    """A SubRequest on one kind of node. `eligible` passes every test but those that depend on what is in use."""

    number: int
    subrequest: SubRequest
    candidates: Candidates
    eligible: int
    cost_table: int
    repeat: bool
    matches: tuple[int, ...]
    constrained: bool


@dataclass(slots=True)
class InitialState:
    """Where a NodeSearch starts, given what is allocated.

    Its lists have an entry for each NodeRequest. `open` is what it may pick, `units` how many it must, `members` the
    set of an All request, and `error_devices` those on which the search would abort.
    """

    busy: int
    overdrawn: int
    no_capacity: Mapping[SubRequest, int]
    left: int
    open: list[int]
    units: list[int]
    members: list[int]
    error_devices: list[int]

    def key(self) -> Hashable:
        """Equal for usages that lead to the same walk."""
        members = union(self.members)
        return self.left, self.busy & members, self.overdrawn & members, *self.open, *self.members, *self.error_devices


class NodeSearch:
    """The claims of one pod against one kind of node.

    `groups` has, for each attribute constraint, the sets of devices that share a value. `breakable` are the All
    requests on which a constraint may abort the search.
    """

    def __init__(
        self,
        demand: CompiledClaims,
        view: NodeDevices,
        groups: Mapping[Constraint, tuple[int, ...]],
        profile: Profile,
        budget: Budget,
    ) -> None:
        self.demand = demand
        self.view = view
        self.groups = groups
        self.traits = traits = traits_of(view, profile)
        self.matches = [each for each in demand.constraints if each.kind == "matchAttribute"]
        self.expressions = [each for each in demand.constraints if each.expression]
        found = {subrequest: candidates_of(subrequest, view, profile) for subrequest in demand.subrequests}
        self._allowed = view.usable & ~traits.unbindable
        self.accounts = Accounts(view, traits, found, groups)
        self.slots: list[NodeRequest] = []
        for subrequest, candidates in found.items():
            covering = [each for each in groups if each.covers(subrequest)]
            eligible = candidates.sized & candidates.untainted & self._allowed & ~traits.uncountable
            for constraint in covering:
                eligible &= union(groups[constraint])
            matches = tuple(self.matches.index(each) for each in covering if each.kind == "matchAttribute")
            repeat = not profile.has(Behaviour.SHARES_ONCE_PER_REQUEST) and not subrequest.takes_all
            cost_table = self.accounts.cost_tables[subrequest]
            self.slots.append(
                NodeRequest(
                    len(self.slots), subrequest, candidates, eligible, cost_table, repeat, matches, bool(covering)
                )
            )
        by_ask = dict(zip(found, self.slots, strict=True))
        self.requests = [[by_ask[subrequest] for subrequest in request] for request in demand.requests]
        self.feasibility = Feasibility(view.size, traits.shareable, self.accounts.ledger, budget)
        self.options = tuple(groups[each] for each in self.matches)
        self.relaxations = self._relaxations()
        # Up to 1.34, entering an invalid pool aborts the walk.
        entries = (
            pool.blocks
            for pool in view.pools
            if pool.flaw and not profile.has(Behaviour.SKIPS_INVALID_POOLS) and not demand.lenient
        )
        self.pool_error_devices = union(
            1 << view.offsets[view.blocks.index(next(b for b in e if b.devices))] for e in entries
        )
        self._failed = [0 if demand.lenient else slot.candidates.failed & self._allowed for slot in self.slots]
        self._counts = [slot.subrequest.spec.count for slot in self.slots]
        self._takes_all = [slot for slot in self.slots if slot.subrequest.takes_all]
        self._checked = False
        self.breakable = [] if demand.lenient else [slot for slot in self._takes_all if self._may_break(slot)]

    def start(self, usage: Usage) -> InitialState:
        """Raises Aborted for what the scheduler checks before it searches."""
        start = self.unchecked_start(usage)
        if not self._checked:
            self._check(start)
            self._checked = not self._takes_all
        return start

    def unchecked_start(self, usage: Usage) -> InitialState:
        busy = self.view.join(usage[0])
        left, overdrawn, no_capacity = self.accounts.balance(usage)
        unblocked, error_devices = [], []
        for slot, failed in zip(self.slots, self._failed, strict=True):
            free = -1 if slot.subrequest.admin else ~busy
            unblocked.append(slot.eligible & free & ~(overdrawn | no_capacity.get(slot.subrequest, 0)))
            error_devices.append(0 if slot.subrequest.takes_all else failed & free | self.pool_error_devices)
        units, members = self._counts[:], [0] * len(self.slots)
        for slot in self._takes_all:
            members[slot.number] = slot.candidates.sized & self._allowed & ~no_capacity.get(slot.subrequest, 0)
            units[slot.number] = members[slot.number].bit_count()
        return InitialState(busy, overdrawn, no_capacity, left, unblocked, units, members, error_devices)

    def may_pass_limit(self, start: InitialState) -> bool:
        """Whether some mix of alternatives would give a claim more devices than it may have."""
        totals = [0] * len(self.demand.claims)
        for request in self.requests:
            totals[request[0].subrequest.claim] += max(start.units[slot.number] for slot in request)
        return max(totals, default=0) > RESULT_LIMIT

    def _may_break(self, slot: NodeRequest) -> bool:
        """Whether a member of an All request could violate a constraint, which aborts the walk."""
        for constraint, groups in self.groups.items():
            if constraint.covers(slot.subrequest):
                covered = union(each.candidates.sized for each in self.slots if constraint.covers(each.subrequest))
                if constraint.kind != "matchAttribute" or all(covered & ~group for group in groups):
                    return True
        return False

    def _check(self, start: InitialState) -> None:
        for claim in range(len(self.demand.claims)):
            requests = [request for request in self.requests if request[0].subrequest.claim == claim]
            for slot in (slot for request in requests for slot in request):
                self._check_slot(slot)
            fewest = sum(min(start.units[slot.number] for slot in request) for request in requests)
            if fewest > RESULT_LIMIT:
                raise Aborted(AllocatorError("limit", claim, count=fewest))
            for each in self.demand.constraints:
                if each.claim == claim and each.kind == "unsupported":
                    text = f"constraint #{each.index}: empty constraint (unsupported constraint type?)"
                    raise Aborted(AllocatorError("unsupported", claim, constraint=each, text=text))

    def _check_slot(self, slot: NodeRequest) -> None:
        subrequest = slot.subrequest
        if subrequest.refusal:
            raise Aborted(AllocatorError("unsupported", subrequest.claim, subrequest, text=subrequest.refusal))
        if subrequest.takes_all and not self.demand.lenient:
            passed = 0
            for index, pool in enumerate(self.view.pools):
                if pool.status != "ready":
                    raise Aborted(AllocatorError("all-pool", subrequest.claim, subrequest, pool=index))
                passed += sum(len(block.devices) for block in pool.blocks)
                if failed := self._failed[slot.number] & (1 << passed) - 1:
                    raise Aborted(AllocatorError("selector", subrequest.claim, subrequest, position=first(failed)))

    def _relaxations(self) -> Sequence[frozenset[int]]:
        """Sets of requests within which no two can have the same exclusive device.

        That is all of them, unless admin access may take a device that an earlier claim has picked.
        """
        loose = {
            index
            for index, request in enumerate(self.requests)
            for slot in request
            if slot.subrequest.admin
            and any(s.eligible & slot.eligible for s in self.slots if s.subrequest.claim < slot.subrequest.claim)
        }
        claims = [request[0].subrequest.claim for request in self.requests]
        within = {frozenset(i for i, claim in enumerate(claims) if claim == claims[index]) for index in loose}
        return [frozenset(range(len(claims))) - loose, *within]
