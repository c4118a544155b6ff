"""Devices that overlap, such as all the MIG placements of one GPU, and how many of them can exist at once."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

from allocator.devices.budget import Budget, Control, OutOfBudget
from allocator.devices.pools import Scope
from allocator.devices.search.bits import connected, union
from allocator.devices.search.feasibility import Feasibility
from allocator.devices.search.ledger import Account, Ledger
from allocator.devices.search.needs import Need
from allocator.explain.stock.items import Item

_LIMIT = Control(seconds=2, steps=200_000)


def units(every: Iterable[Item]) -> Iterator[list[Item]]:
    """Physical units: a device on its own, or all that share counter sets and cannot exist together."""
    by_scope: dict[Scope, list[Item]] = {}
    for item in every:
        if item.scope is None:
            yield [item]
        else:
            by_scope.setdefault(item.scope, []).append(item)
    for scope, sharing in by_scope.items():
        bits = {counter_set: 1 << index for index, (counter_set, _) in enumerate(scope.names)}
        footprints = [(union(bits.get(use.counter_set, 0) for use in i.device.consumes_counters), i) for i in sharing]
        for _, linked in connected(footprints, lambda pair: pair[0]):
            group = [item for _, item in linked]
            total = [0] * len(scope.totals)
            for item in group:
                for index, amount in scope.uses(item.device).items():
                    total[index] += amount
            overlap = any(amount > limit.nanos for amount, limit in zip(total, scope.totals, strict=True))
            yield from [group] if overlap else ([item] for item in group)


def fit_at_once(free: Sequence[Item], drawn: Sequence[int]) -> int:
    """How many of these free partitions of one unit could be allocated together."""
    scope = free[0].scope
    assert scope
    uses = [scope.uses(item.device) for item in free]
    counters = sorted({index for each in uses for index in each})
    left = tuple(scope.totals[index].nanos - drawn[index] for index in counters)
    return _most(left, tuple(tuple(each.get(index, 0) for index in counters) for each in uses))


@lru_cache(maxsize=4096)
def _most(left: tuple[int, ...], uses: tuple[tuple[int, ...], ...]) -> int:
    """Never more than fit; fewer only if the search runs out of budget."""
    accounts = [Account(index, amount) for index, amount in enumerate(left)]
    prices = {device: {a: n for a, n in zip(accounts, use, strict=True) if n} for device, use in enumerate(uses)}
    ledger = Ledger([prices], {})
    feasibility, count = Feasibility(len(uses), 0, ledger, Budget(_LIMIT)), 1
    try:
        while feasibility.holds([(Need((1 << len(uses)) - 1, count + 1, 0, False, ()),)], ledger.full):
            count += 1
    except OutOfBudget:
        pass
    return count
