"""The devices that one node sees, numbered in the scheduler's order."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from operator import itemgetter, lshift
from typing import Any

from allocator.devices.blocks import IndexedSlice
from allocator.devices.pools import CounterScope, Pool
from allocator.devices.search.bits import positions
from allocator.kube.resource import Device


class NodeDevices:
    """A node's pools laid end to end. A device's position here is its bit in every mask.

    `usable` leaves out the devices of pools that the scheduler skips, and `reachable` those that a slice with
    per-device node selection gives to other nodes.
    """

    __slots__ = ("blocks", "layout", "offsets", "pick", "pools", "reachable", "scopes", "size", "usable")

    def __init__(self, pools: Sequence[Pool], reach: Mapping[IndexedSlice, int], layouts: dict[Hashable, int]) -> None:
        self.pools = tuple(pools)
        self.blocks = tuple([block for pool in pools for block in pool.blocks if block.devices])
        self.scopes: tuple[CounterScope, ...] = tuple({scope: None for pool in pools for scope in pool.scopes.values()})
        self.offsets: list[int] = []
        self.size = self.usable = self.reachable = 0
        layout: list[Hashable] = [scope.shape for scope in self.scopes]
        for pool in pools:
            layout.append((pool.id[0], pool.status, pool.usable))
            for block in pool.blocks:
                if block.devices:
                    every = (1 << len(block.devices)) - 1
                    self.offsets.append(self.size)
                    self.usable |= pool.usable * every << self.size
                    self.reachable |= reach.get(block, every) << self.size
                    self.size += len(block.devices)
                    layout.append(self.scopes.index(pool.scopes[block]) if block in pool.scopes else -1)
        # Views of equal layout differ only in what their blocks hold.
        self.layout = layouts.setdefault((self.reachable, *layout), len(layouts))
        self.pick = _picker([block.number for block in self.blocks])

    def locate(self, position: int) -> tuple[IndexedSlice, int]:
        index = bisect_right(self.offsets, position) - 1
        return self.blocks[index], position - self.offsets[index]

    def device(self, position: int) -> Device:
        block, place = self.locate(position)
        return block.devices[place]

    def device_id(self, position: int) -> str:
        block, place = self.locate(position)
        return "/".join((*block.pool, block.devices[place].name))

    def pool_at(self, position: int) -> Pool:
        block, _ = self.locate(position)
        return next(pool for pool in self.pools if block in pool.blocks)

    def scope_at(self, position: int) -> CounterScope | None:
        return self.pool_at(position).scopes.get(self.locate(position)[0])

    def places(self) -> Iterator[tuple[IndexedSlice, int]]:
        """Every device, by position."""
        return ((block, place) for block in self.blocks for place in range(len(block.devices)))

    def split(self, mask: int) -> Iterator[tuple[IndexedSlice, int]]:
        """The blocks that have devices in a mask, each with its own part of it."""
        for block, offset in zip(self.blocks, self.offsets, strict=True):
            if part := mask >> offset & (1 << len(block.devices)) - 1:
                yield block, part

    def names(self, mask: int) -> list[str]:
        return [block.devices[place].name for block, part in self.split(mask) for place in positions(part)]

    def join(self, masks: Sequence[int]) -> int:
        """One mask from one for each block."""
        return sum(map(lshift, masks, self.offsets))


def _picker(numbers: Sequence[int]) -> Callable[[Sequence[Any]], tuple[Any, ...]]:
    """A function that takes a view's entries out of a list that has one for each block of the cluster."""
    if len(numbers) > 1:
        return itemgetter(*numbers)
    if numbers:
        number = numbers[0]
        return lambda entries: (entries[number],)
    return lambda entries: ()
