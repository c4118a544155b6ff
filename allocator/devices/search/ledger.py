"""Everything that picks use up, packed into one integer.

Shared counters, consumable capacity and the values of a distinctAttribute (one of each) are all amounts that must not
go below zero. Each gets a bit field with a guard bit on top, so one subtraction charges a pick to all of them, and a
cleared guard shows an overdraft.
"""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate

from allocator.devices.search.bits import positions, union


@dataclass(eq=False, slots=True)
class Account:
    """One amount. Accounts of a family hold the same kind of thing, so their sum is a useful bound."""

    family: Hashable
    total: int
    unit: int = 0
    shift: int = 0
    field: int = 0
    guard: int = 0
    users: int = 0

    def read(self, left: int) -> int:
        return ((left & self.field) >> self.shift) * self.unit

    def write(self, left: int, amount: int) -> int:
        return left & ~self.field | max(amount, 0) // self.unit << self.shift


Charges = Mapping[Account, int]


class Ledger:
    """What each device consumes, under each cost table.

    Requests that consume alike share a cost table. A shareable device consumes its counters (`opening`) only with the
    first share. These include a flag account of its own, which is 1 until then.
    """

    def __init__(self, cost_tables: Sequence[Mapping[int, Charges]], openings: Mapping[int, Charges]) -> None:
        self._cost_tables = cost_tables
        self.flags = {device: Account(None, 1) for device in openings}
        self._openings = {device: {**charges, self.flags[device]: 1} for device, charges in openings.items()}
        largest: dict[Account, int] = {}
        for prices in (*cost_tables, self._openings):
            for device, charges in prices.items():
                for account, amount in charges.items():
                    account.unit = math.gcd(account.unit, amount)
                    account.users |= 1 << device
                    largest[account] = max(largest.get(account, account.total), amount)
        self.accounts = list(largest)
        # The lowest bit is a guard of nothing: it keeps every valid balance from being 0, which stands for overdrawn.
        self.guards = self.full = width = 1
        for account, most in largest.items():
            account.unit = account.unit or 1
            size = (max(most, 0) // account.unit).bit_length()
            account.shift, account.field, account.guard = width, (1 << size) - 1 << width, 1 << width + size
            self.guards |= account.guard
            self.full = account.write(self.full | account.guard, account.total)
            width += size + 1
        self.width = width
        self._prices = [{device: _pack(charges) for device, charges in prices.items()} for prices in cost_tables]
        self._opening_prices = {device: _pack(charges) for device, charges in self._openings.items()}
        self._priced = [union(1 << device for device in (*prices, *openings)) for prices in cost_tables]
        self._reach: dict[tuple[int, int], int] = {}

    def priced(self, cost_table: int) -> int:
        """The devices that cost anything."""
        return self._priced[cost_table]

    def charged(self, left: int, cost_table: int, device: int) -> int:
        """The balance after a pick, overdrawn or not."""
        if device in self.flags and left & self.flags[device].field:
            left -= self._opening_prices[device]
        return left - self._prices[cost_table].get(device, 0)

    def after(self, left: int, cost_table: int, device: int) -> int:
        """The balance after a pick, or 0 if that overdraws it."""
        left = self.charged(left, cost_table, device)
        return left if left & self.guards == self.guards else 0

    def affordable(self, left: int, cost_table: int, mask: int) -> int:
        """Those of the devices that can each be paid for."""
        todo, guards = mask & self._priced[cost_table], self.guards
        while todo:
            bit = todo & -todo
            todo ^= bit
            if self.charged(left, cost_table, bit.bit_length() - 1) & guards != guards:
                mask ^= bit
        return mask

    def charges(self, cost_table: int, device: int) -> Charges:
        """All that a device may cost, opening included."""
        return {**self._cost_tables[cost_table].get(device, {}), **self._openings.get(device, {})}

    def reach(self, cost_table: int, mask: int) -> int:
        """The fields, guards included, that these devices draw on."""
        key = cost_table, mask & self._priced[cost_table]
        if key not in self._reach:
            self._reach[key] = (
                union(account.field | account.guard for account in self.charges(cost_table, key[1].bit_length() - 1))
                if key[1].bit_count() == 1
                else union(self.reach(cost_table, 1 << device) for device in positions(key[1]))
            )
        return self._reach[key]

    def likeness(self, left: int, cost_table: int, device: int) -> Hashable:
        """Equal for two devices that could swap places without the ledger noticing."""
        return tuple(
            (amount, account.family, account.read(left)) if account.users == 1 << device else (amount, account)
            for account, amount in self.charges(cost_table, device).items()
        )

    def weight(self, cost_table: int, device: int) -> float:
        """How much of its accounts a pick takes, for trying the bulkiest first."""
        return sum(amount / max(account.total, 1) for account, amount in self.charges(cost_table, device).items())

    def could_cover(self, left: int, wants: Sequence[tuple[int, int, int, int]]) -> bool:
        """False if the cheapest picks already cost more than a family has left.

        Each want is a cost table, the candidates, how many are needed, and those that can be taken repeatedly.
        """
        compiled: dict[Hashable, int] = defaultdict(int)
        reach = 0
        for cost_table, mask, count, repeatable in wants:
            reach |= self.reach(cost_table, mask)
            costs: dict[Hashable, list[int]] = defaultdict(list)
            offers = 0
            for device in positions(mask):
                copies = count if repeatable >> device & 1 else 1
                offers += copies
                by_family: dict[Hashable, int] = defaultdict(int)
                for account, amount in self._cost_tables[cost_table].get(device, {}).items():
                    by_family[account.family] += amount
                for family, amount in by_family.items():
                    costs[family] += [amount] * copies
            for family, amounts in costs.items():
                paying = count - (offers - len(amounts))
                compiled[family] += sum(sorted(amounts)[: max(paying, 0)])
        for account in self.accounts:
            if account.guard & reach:
                compiled[account.family] -= account.read(left)
        return all(short <= 0 for short in compiled.values())

    def could_seat(self, left: int, wants: Sequence[tuple[int, int, int, int]], shareable: int) -> bool:
        """False if there are more picks than the devices have room for, each filled with the smallest shares."""
        devices = union(mask for _, mask, _, _ in wants)
        seats = (devices & ~shareable).bit_count()
        for device in positions(devices & shareable):
            shares = [
                self._cost_tables[cost_table].get(device, {})
                for cost_table, mask, count, repeatable in wants
                if mask >> device & 1
                for _ in range(count if repeatable >> device & 1 else 1)
            ]
            fitting = (
                bisect_right(list(accumulate(sorted(share.get(account, 0) for share in shares))), account.read(left))
                for account in {account for share in shares for account in share}
            )
            seats += min(fitting, default=len(shares))
        return seats >= sum(count for _, _, count, _ in wants)


def _pack(charges: Charges) -> int:
    return sum(amount // account.unit << account.shift for account, amount in charges.items())
