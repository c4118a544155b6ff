"""The devices that one node sees, numbered in the scheduler's order."""

from bisect import bisect_right
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from operator import itemgetter, lshift
from typing import Any

from allocator.devices.pools import CounterScope, Pool
from allocator.devices.search.bits import positions
from allocator.devices.slices import IndexedSlice
from allocator.kube.resource import Device


class NodeDevices:
    """A node's pools laid end to end. A device's position here is its bit in every mask.

    `usable` leaves out the devices of pools that the scheduler skips, and `reachable` those that a slice with
    per-device node selection gives to other nodes. The `undeclared` ones skip node operations, which this node or the
    scheduler does not support.
    """

    __slots__ = (
        "indexed_slices", "layout", "offsets", "pick", "pools", "reachable", "scopes", "size", "undeclared", "usable",
    )  # fmt: skip

    def __init__(
        self, pools: Sequence[Pool], reach: Mapping[IndexedSlice, int], may_skip: bool, layouts: dict[Hashable, int]
    ) -> None:
        self.pools = tuple(pools)
        self.indexed_slices = tuple([indexed for pool in pools for indexed in pool.indexed_slices if indexed.devices])
        self.scopes: tuple[CounterScope, ...] = tuple({scope: None for pool in pools for scope in pool.scopes.values()})
        self.offsets: list[int] = []
        self.size = self.usable = self.reachable = self.undeclared = 0
        layout: list[Hashable] = [scope.shape for scope in self.scopes]
        for pool in pools:
            layout.append((pool.id[0], pool.status, pool.usable))
            for indexed in pool.indexed_slices:
                if indexed.devices:
                    every = (1 << len(indexed.devices)) - 1
                    self.offsets.append(self.size)
                    self.usable |= pool.usable * every << self.size
                    self.reachable |= reach.get(indexed, every) << self.size
                    if indexed.slice.spec.skip_node_operations and not may_skip:
                        self.undeclared |= every << self.size
                    self.size += len(indexed.devices)
                    layout.append(self.scopes.index(pool.scopes[indexed]) if indexed in pool.scopes else -1)
        # Views of equal layout differ only in what their slices hold.
        self.layout = layouts.setdefault((self.reachable, self.undeclared, *layout), len(layouts))
        self.pick = _picker([indexed.number for indexed in self.indexed_slices])

    def locate(self, position: int) -> tuple[IndexedSlice, int]:
        index = bisect_right(self.offsets, position) - 1
        return self.indexed_slices[index], position - self.offsets[index]

    def device(self, position: int) -> Device:
        indexed, place = self.locate(position)
        return indexed.devices[place]

    def device_id(self, position: int) -> str:
        indexed, place = self.locate(position)
        return "/".join((*indexed.pool, indexed.devices[place].name))

    def pool_at(self, position: int) -> Pool:
        indexed, _ = self.locate(position)
        return next(pool for pool in self.pools if indexed in pool.indexed_slices)

    def scope_at(self, position: int) -> CounterScope | None:
        return self.pool_at(position).scopes.get(self.locate(position)[0])

    def places(self) -> Iterator[tuple[IndexedSlice, int]]:
        """Every device, by position."""
        return ((indexed, place) for indexed in self.indexed_slices for place in range(len(indexed.devices)))

    def split(self, mask: int) -> Iterator[tuple[IndexedSlice, int]]:
        """The slices that have devices in a mask, each with its own part of it."""
        for indexed, offset in zip(self.indexed_slices, self.offsets, strict=True):
            if part := mask >> offset & (1 << len(indexed.devices)) - 1:
                yield indexed, part

    def names(self, mask: int) -> list[str]:
        return [indexed.devices[place].name for indexed, part in self.split(mask) for place in positions(part)]

    def join(self, masks: Sequence[int]) -> int:
        """One mask from one for each slice."""
        return sum(map(lshift, masks, self.offsets))


def _picker(numbers: Sequence[int]) -> Callable[[Sequence[Any]], tuple[Any, ...]]:
    """A function that takes a view's entries out of a list that has one for each slice of the cluster."""
    if len(numbers) > 1:
        return itemgetter(*numbers)
    if numbers:
        number = numbers[0]
        return lambda entries: (entries[number],)
    return lambda entries: ()
