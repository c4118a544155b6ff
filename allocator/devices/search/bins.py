"""Packing by dynamic programming, for devices that fall into independent bins.

A bin is a GPU with its partitions, a shareable NIC, or all that sits under one PCIe root. An item goes into one bin
whole: it is one device of a plain request, or a bundle, which is a request with alternatives or all the requests that
matchAttribute ties together. It is then enough to know how many items of each kind every bin can take. The totals
that the bins so far can reach are the bits of one integer, so adding a bin is a series of shifts.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from allocator.devices.budget import Budget
from allocator.devices.search.bits import connected, positions, union
from allocator.devices.search.ledger import Ledger
from allocator.devices.search.needs import Choice

_MOST_TOTALS = 1 << 18
_MOST_LOADS = 3000


class _Kind(NamedTuple):
    """Items that are alike. Bundles are listed one by one, since each has constraints of its own."""

    items: list[list[Choice]]
    wanted: int

    def choices(self, count: int, bin_: int) -> list[Choice]:
        if _is_bundled(self.items[0][0]):
            return [tuple([need.within(bin_) for need in choice]) for item in self.items[:count] for choice in item]
        return [(self.items[0][0][0].within(bin_).times(count),)]

    def may_use(self, bin_: int) -> bool:
        return all(any(need.mask & bin_ for need in choice) for choice in self.items[0])


def pack(
    choices: Sequence[Choice],
    ledger: Ledger,
    options: Sequence[tuple[int, ...]],
    fits: Callable[[list[Choice]], bool],
    budget: Budget,
) -> bool | None:
    """Whether the requests can all be met, or None if this method does not suit them. `fits` answers for one bin."""
    kinds = _kinds(choices, options)
    totals = math.prod(kind.wanted + 1 for kind in kinds)
    bins = _bins(choices, ledger, options) if totals <= _MOST_TOTALS else []
    if len(bins) < 2:
        return None
    strides = [math.prod(kind.wanted + 1 for kind in kinds[:index]) for index in range(len(kinds))]
    with_room = [_with_room(stride, kind.wanted, totals) for stride, kind in zip(strides, kinds, strict=True)]
    reached = 1
    for bin_ in bins:
        # Each load of the bin is grown from one with an item less, and kept with the totals that it leads to.
        level: dict[tuple[int, ...], int] = {(0,) * len(kinds): reached}
        usable = [index for index, kind in enumerate(kinds) if kind.may_use(bin_)]
        loads = 0
        while level:
            grown = {}
            for load, before in level.items():
                for index in reversed(usable):
                    bigger = _changed(load, index, 1)
                    after = (before & with_room[index]) << strides[index]
                    if (
                        after
                        and all(_changed(bigger, other, -1) in level for other in usable if bigger[other])
                        and fits([each for k in usable if bigger[k] for each in kinds[k].choices(bigger[k], bin_)])
                    ):
                        grown[bigger] = after
                        reached |= after
                    if load[index]:
                        break
                budget.spend(len(usable) + (totals >> 13))
            if reached >> totals - 1:
                return True
            level = grown
            loads += len(level)
            if loads > _MOST_LOADS:
                return None
    return False


def _changed(load: tuple[int, ...], index: int, by: int) -> tuple[int, ...]:
    return (*load[:index], load[index] + by, *load[index + 1 :])


def _with_room(stride: int, wanted: int, totals: int) -> int:
    """The totals in which one kind, whose count has this stride, is still short of what is wanted."""
    pattern, period = (1 << stride * wanted) - 1, stride * (wanted + 1)
    while period < totals:
        pattern |= pattern << period
        period *= 2
    return pattern & (1 << totals) - 1


def _is_bundled(choice: Choice) -> bool:
    return len(choice) > 1 or bool(choice[0].match_ids)


def _kinds(choices: Sequence[Choice], options: Sequence[tuple[int, ...]]) -> list[_Kind]:
    alike: dict[object, list[list[Choice]]] = {}
    for _, item in connected(
        filter(_is_bundled, choices), lambda c: union(1 << t for need in c for t in need.match_ids)
    ):
        item.sort()
        order = list(dict.fromkeys(match_id for choice in item for need in choice for match_id in need.match_ids))
        shape = tuple(
            tuple(
                (*need[:-1], tuple((order.index(match_id), options[match_id]) for match_id in need.match_ids))
                for need in choice
            )
            for choice in item
        )
        alike.setdefault(shape, []).append(item)
    bundles = [_Kind(items, len(items)) for items in alike.values()]
    return bundles + [_Kind([[choice]], choice[0].units) for choice in choices if not _is_bundled(choice)]


def _bins(choices: Sequence[Choice], ledger: Ledger, options: Sequence[tuple[int, ...]]) -> list[int]:
    """Sets of devices such that no account and no way of meeting a bundle spans two of them."""
    needs = [need for choice in choices for need in choice]
    devices = union(need.mask for need in needs)
    size = devices.bit_length()
    links = dict.fromkeys(positions(devices), 0)
    tied: dict[int, int] = {}
    for need in needs:
        for device in positions(need.mask & ledger.priced(need.cost_table)):
            links[device] |= ledger.reach(need.cost_table, 1 << device) << size
        for match_id in need.match_ids:
            tied[match_id] = tied.get(match_id, 0) | need.mask
    groups = {option & mask for match_id, mask in tied.items() for option in options[match_id]} - {0}
    for choice in choices:
        if len(choice) > 1 and len({need.match_ids for need in choice}) > 1:
            # Which constraints hold this request to the rest of its bundle depends on the alternative.
            match_ids = {match_id for need in choice for match_id in need.match_ids}
            groups.add(union(need.mask for need in choice) | union(tied[match_id] for match_id in match_ids))
        elif len(choice) > 1 and not choice[0].match_ids:
            groups.update(need.mask for need in choice if need.units > 1)
    pieces = [*sorted(groups), *(1 << device | fields for device, fields in links.items())]
    return [footprint & devices for footprint, _ in connected(pieces, int)]
