"""The ledger of one kind of node: its counters, its shareable capacities and its distinct values."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from string import digits

from allocator.devices.candidates import Candidates, Traits
from allocator.devices.demand import Constraint, SubRequest
from allocator.devices.holdings import Usage
from allocator.devices.search.bits import positions, union
from allocator.devices.search.ledger import Account, Charges, Ledger
from allocator.devices.views import NodeDevices
from allocator.values import Quantity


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
        """What is left; the devices whose scope has an overdrawn counter; and for each ask those too full for it."""
        _, shares, drawn = usage
        left, overdrawn = self.ledger.full, 0
        for (scope, counter), account in self._counters.items():
            if drawn[scope][counter]:
                left = account.write(left, account.total - drawn[scope][counter])
        for amounts, totals, consumers in zip(drawn, self._totals, self._consumers, strict=True):
            if any(map(int.__gt__, amounts, totals)):
                overdrawn |= consumers
        no_capacity: dict[SubRequest, int] = {}
        for block_shares, offset in zip(shares, self._view.offsets, strict=True) if any(shares) else ():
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
        _, shares, drawn = usage
        for (scope, counter), each in self._counters.items():
            if each is account:
                left = Quantity(account.total - drawn[scope][counter], view.scopes[scope].totals[counter].style)
                return "counter {1} of {0}".format(*view.scopes[scope].names[counter]), left
        for (position, name), each in self._capacities.items():
            if each is account:
                block, place = view.locate(position)
                used = dict(dict(shares[view.blocks.index(block)]).get(place, ())).get(name, 0)
                return f"capacity {name}", Quantity(
                    account.total - used, block.devices[place].capacity[name].value.style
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
