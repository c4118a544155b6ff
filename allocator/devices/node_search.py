"""A pod's claims against a node's devices. One NodeSearch serves every node that looks alike to those claims."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from string import digits

from allocator.devices.allocated import Usage
from allocator.devices.budget import Budget
from allocator.devices.candidates import Candidates, Traits, candidates_of, traits_of
from allocator.devices.compatibility import CommonGroups, Compatibility
from allocator.devices.compiled import RESULT_LIMIT, CompiledClaims, Constraint, SubRequest
from allocator.devices.constraint_values import DerivedGroups, covered_by
from allocator.devices.errors import Aborted, AllocatorError
from allocator.devices.node_devices import NodeDevices
from allocator.devices.search.bits import first, positions, union
from allocator.devices.search.feasibility import Feasibility
from allocator.devices.search.ledger import Account, Charges, Ledger
from allocator.kube import Profile
from allocator.values import Quantity
from allocator.values.releases import Behaviour


class Accounts:
    """The counters and capacities that a node's candidate devices consume, numbered for the ledger."""

    def __init__(
        self,
        view: NodeDevices,
        traits: Traits,
        candidates: Mapping[SubRequest, Candidates],
        groups: Mapping[Constraint, tuple[int, ...]],
    ) -> None:
        self._view = view
        self._candidates = candidates
        self._counters: dict[tuple[int, int], Account] = {}
        self._capacities: dict[tuple[int, str], Account] = {}
        self._consumers = [0] * len(view.scopes)
        self._totals = [[total.nanos for total in scope.totals] for scope in view.scopes]
        wanted = union(each.sized for each in candidates.values())
        counted = {position: self._counter_charges(position) for position in positions(wanted & traits.counted)}
        values = {
            constraint: [(mask, Account(constraint, 1)) for mask in masks]
            for constraint, masks in groups.items()
            if constraint.kind == "distinctAttribute"
        }
        cost_tables: list[dict[int, dict[Account, int]]] = []
        numbers: dict[Hashable, int] = {}
        self.cost_tables: dict[SubRequest, int] = {}
        for subrequest, found in candidates.items():
            distinct = tuple(constraint for constraint in values if constraint.covers(subrequest))
            key = distinct, frozenset(subrequest.capacity.items())
            self.cost_tables[subrequest] = numbers.setdefault(key, len(numbers))
            if len(numbers) > len(cost_tables):
                cost_tables.append({})
            for position, amounts in found.amounts.items():
                if traits.shareable >> position & 1:
                    charges = {self._capacity(position, name): max(a.nanos, 0) for name, a in amounts.items()}
                else:
                    charges = dict(counted.get(position, {}))
                charges |= {account: 1 for each in distinct for mask, account in values[each] if mask >> position & 1}
                if charges:
                    cost_tables[self.cost_tables[subrequest]][position] = charges
        self.ledger = Ledger(cost_tables, {p: charges for p, charges in counted.items() if traits.shareable >> p & 1})
        self.counter_guards = union(account.guard for account in self._counters.values())
        self.distinct_guards = {each: union(account.guard for _, account in values[each]) for each in values}

    def balance(self, usage: Usage) -> tuple[int, int, dict[SubRequest, int]]:
        """What is left; the devices whose scope has an overdrawn counter; and those too full for each request."""
        _, shares, drawn, _ = usage
        left, overdrawn = self.ledger.full, 0
        for (scope, counter), account in self._counters.items():
            if drawn[scope][counter]:
                left = account.write(left, account.total - drawn[scope][counter])
        for amounts, totals, consumers in zip(drawn, self._totals, self._consumers, strict=True):
            if any(map(int.__gt__, amounts, totals)):
                overdrawn |= consumers
        no_capacity: dict[SubRequest, int] = {}
        if any(shares):
            for block_shares, offset in zip(shares, self._view.offsets, strict=True):
                for place, amounts_used in block_shares:
                    position, used = offset + place, dict(amounts_used)
                    capacity = self._view.device(position).capacity
                    room = {name: each.value.nanos - used.get(name, 0) for name, each in capacity.items()}
                    for subrequest, found in self._candidates.items():
                        if any(amount.nanos > room[name] for name, amount in found.amounts.get(position, {}).items()):
                            no_capacity[subrequest] = no_capacity.get(subrequest, 0) | 1 << position
                    for name, amount in room.items():
                        if (position, name) in self._capacities:
                            left = self._capacities[position, name].write(left, amount)
                    if position in self.ledger.flags:
                        left = self.ledger.flags[position].write(left, 0)
                        overdrawn &= ~(1 << position)
        return left, overdrawn, no_capacity

    def describe(self, account: Account, view: NodeDevices, usage: Usage) -> tuple[str, Quantity] | None:
        """The counter or capacity behind an account, and what is left of it, on any node of this kind."""
        _, shares, drawn, _ = usage
        for (scope, counter), each in self._counters.items():
            if each is account:
                left = Quantity(account.total - drawn[scope][counter], view.scopes[scope].totals[counter].style)
                return "counter {1} of {0}".format(*view.scopes[scope].names[counter]), left
        for (position, name), each in self._capacities.items():
            if each is account:
                indexed, place = view.locate(position)
                used = dict(dict(shares[view.indexed_slices.index(indexed)]).get(place, ())).get(name, 0)
                return f"capacity {name}", Quantity(
                    account.total - used, indexed.devices[place].capacity[name].value.style
                )
        return None

    def _counter_charges(self, position: int) -> Charges:
        scope = self._view.scope_at(position)
        if scope is None:
            return {}
        number = self._view.scopes.index(scope)
        self._consumers[number] |= 1 << position
        charges = {}
        for counter, amount in scope.uses(self._view.device(position)).items():
            if (number, counter) not in self._counters:
                # memory-slice-0, memory-slice-1 ... add up to something meaningful.
                family = "counter", scope.names[counter][1].rstrip(digits)
                self._counters[number, counter] = Account(family, scope.totals[counter].nanos)
            charges[self._counters[number, counter]] = amount
        return charges

    def _capacity(self, position: int, name: str) -> Account:
        if (position, name) not in self._capacities:
            total = self._view.device(position).capacity[name].value.nanos
            self._capacities[position, name] = Account(("capacity", name), total)
        return self._capacities[position, name]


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
    set of an All request, and `error_devices` those on which the search would abort. `incompatible` devices have no
    group in common with the allocated ones of their counter set, and `shared` ones have a share already.
    """

    busy: int
    overdrawn: int
    no_capacity: Mapping[SubRequest, int]
    left: int
    open: list[int]
    units: list[int]
    members: list[int]
    error_devices: list[int]
    common_groups: tuple[CommonGroups, ...] = ()
    incompatible: int = 0
    shared: int = 0

    def key(self) -> Hashable:
        """Equal for usages that lead to the same search."""
        members = union(self.members)
        blocked = self.busy & members, (self.overdrawn | self.incompatible) & members
        return self.left, self.common_groups, self.shared, *blocked, *self.open, *self.members, *self.error_devices


class NodeSearch:
    """The claims of one pod against one kind of node.

    `groups` has, for each attribute constraint, the sets of devices that share a value. `breakable` are the All
    requests on which a constraint may abort the search.

    Those constraints are `masked`, which means that the search applies them to whole sets of devices. If a derived
    attribute can fail, or gives one device different values, they are all `checked_in_order` instead.
    """

    def __init__(
        self,
        compiled: CompiledClaims,
        view: NodeDevices,
        groups: Mapping[Constraint, tuple[int, ...]],
        derived: Mapping[Constraint, DerivedGroups],
        profile: Profile,
        budget: Budget,
    ) -> None:
        self.compiled = compiled
        self.view = view
        self.groups = groups
        self.traits = traits = traits_of(view, profile)
        self.may_fail_to_derive = not compiled.lenient and any(any(each.failed) for each in derived.values())
        is_in_order = self.may_fail_to_derive or not all(each.can_be_merged for each in derived.values())
        self.checked_in_order = _in_order(compiled, groups, derived) if is_in_order else {}
        self.masked = groups = {} if is_in_order else groups
        self.matches = [each for each in groups if each.kind == "matchAttribute"]
        self.expressions = [each for each in compiled.constraints if each.expression]
        found = {subrequest: candidates_of(subrequest, view, profile) for subrequest in compiled.subrequests}
        self._allowed = view.usable & ~traits.unbindable
        self.accounts = Accounts(view, traits, found, groups)
        counted = traits.counted & union(each.sized for each in found.values())
        has_groups = counted and profile.on("DRADeviceCompatibilityGroups")
        self.compatibility = Compatibility(view, counted) if has_groups else None
        self.checks_each_pick = is_in_order or bool(self.compatibility and self.compatibility.differ)
        self._keeps_full_devices = profile.has(Behaviour.ALL_KEEPS_FULL_DEVICES)
        self.slots: list[NodeRequest] = []
        for subrequest, candidates in found.items():
            covering = [each for each in groups if each.covers(subrequest)]
            eligible = candidates.sized & candidates.untainted & self._allowed & ~traits.barred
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
        self.requests = [[by_ask[subrequest] for subrequest in request] for request in compiled.requests]
        self.feasibility = Feasibility(view.size, traits.shareable, self.accounts.ledger, budget)
        self.options = tuple(groups[each] for each in self.matches)
        self.relaxations = self._relaxations()
        # Up to 1.34, entering an invalid pool aborts the search.
        entries = (
            pool.indexed_slices
            for pool in view.pools
            if pool.flaw and not profile.has(Behaviour.SKIPS_INVALID_POOLS) and not compiled.lenient
        )
        self.pool_error_devices = union(
            1 << view.offsets[view.indexed_slices.index(next(b for b in e if b.devices))] for e in entries
        )
        self._failed = [
            0 if compiled.lenient else (each.failed | each.miscounted) & self._allowed for each in found.values()
        ]
        self._counts = [slot.subrequest.spec.count for slot in self.slots]
        self._takes_all = [slot for slot in self.slots if slot.subrequest.takes_all]
        self._checked = False
        self.breakable = [] if compiled.lenient else [slot for slot in self._takes_all if self._may_break(slot)]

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
        unblocked, error_devices, shared, incompatible = [], [], 0, 0
        if self.compatibility:
            shared = self.traits.shareable & self.view.join([sum(1 << at for at, _ in each) for each in usage[1]])
            incompatible = self.compatibility.ruled_out(usage[3]) & ~shared
        for slot, failed in zip(self.slots, self._failed, strict=True):
            free = -1 if slot.subrequest.admin else ~busy
            unblocked.append(slot.eligible & free & ~(overdrawn | incompatible | no_capacity.get(slot.subrequest, 0)))
            error_devices.append(0 if slot.subrequest.takes_all else failed & free | self.pool_error_devices)
        units, members = self._counts[:], [0] * len(self.slots)
        for slot in self._takes_all:
            full = 0 if self._keeps_full_devices else no_capacity.get(slot.subrequest, 0)
            members[slot.number] = slot.candidates.sized & self._allowed & ~full
            units[slot.number] = members[slot.number].bit_count()
        return InitialState(
            busy, overdrawn, no_capacity, left, unblocked, units, members, error_devices, usage[3], incompatible, shared
        )

    def may_pass_limit(self, start: InitialState) -> bool:
        """Whether some mix of alternatives would give a claim more devices than it may have."""
        totals = [0] * len(self.compiled.claims)
        for request in self.requests:
            totals[request[0].subrequest.claim] += max(start.units[slot.number] for slot in request)
        return max(totals, default=0) > RESULT_LIMIT

    def _may_break(self, slot: NodeRequest) -> bool:
        """Whether a member of an All request could violate a constraint, which aborts the search."""
        for constraint, groups in self.groups.items():
            if constraint.covers(slot.subrequest):
                if self.checked_in_order:
                    return True
                covered = union(each.candidates.sized for each in self.slots if constraint.covers(each.subrequest))
                if constraint.kind != "matchAttribute" or all(covered & ~group for group in groups):
                    return True
        return False

    def _check(self, start: InitialState) -> None:
        for claim in range(len(self.compiled.claims)):
            requests = [request for request in self.requests if request[0].subrequest.claim == claim]
            for slot in (slot for request in requests for slot in request):
                self._check_slot(slot)
            fewest = sum(min(start.units[slot.number] for slot in request) for request in requests)
            if fewest > RESULT_LIMIT:
                raise Aborted(AllocatorError("limit", claim, count=fewest))
            for each in self.compiled.constraints:
                if each.claim == claim and each.kind == "unsupported":
                    text = f"constraint #{each.index}: empty constraint (unsupported constraint type?)"
                    raise Aborted(AllocatorError("unsupported", claim, constraint=each, text=text))

    def _check_slot(self, slot: NodeRequest) -> None:
        subrequest = slot.subrequest
        if subrequest.refusal:
            raise Aborted(AllocatorError("unsupported", subrequest.claim, subrequest, text=subrequest.refusal.text))
        if subrequest.takes_all and not self.compiled.lenient:
            passed = 0
            for index, pool in enumerate(self.view.pools):
                if pool.status != "ready":
                    raise Aborted(AllocatorError("all-pool", subrequest.claim, subrequest, pool=index))
                passed += sum(len(indexed.devices) for indexed in pool.indexed_slices)
                if failed := self._failed[slot.number] & (1 << passed) - 1:
                    raise Aborted(self.error_at(slot, first(failed)))

    def error_at(self, slot: NodeRequest, position: int) -> AllocatorError:
        """For one of a request's `error_devices`."""
        error = partial(AllocatorError, claim=slot.subrequest.claim, subrequest=slot.subrequest, position=position)
        if self.pool_error_devices >> position & 1 and not slot.subrequest.takes_all:
            return error("invalid-pool")
        return error("capacity" if slot.candidates.miscounted >> position & 1 else "selector")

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


def _in_order(
    compiled: CompiledClaims, groups: Mapping[Constraint, tuple[int, ...]], derived: Mapping[Constraint, DerivedGroups]
) -> dict[Constraint, tuple[dict[SubRequest, int], DerivedGroups]]:
    """Each constraint with the numbers of the requests that it covers, and with their values."""
    found = {}
    for constraint, masks in groups.items():
        covered = {each: number for number, each in enumerate(covered_by(constraint, compiled.subrequests))}
        alike = DerivedGroups(tuple((mask,) * len(covered) for mask in masks), (), (0,) * len(covered))
        found[constraint] = covered, derived.get(constraint, alike)
    return found
