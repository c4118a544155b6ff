"""Which claims hold which devices."""

from __future__ import annotations

import copy
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping
from typing import NamedTuple

from allocator.devices.compatibility import CommonGroups, common_groups
from allocator.devices.inventory import Inventory
from allocator.devices.node_devices import NodeDevices
from allocator.devices.pools import CounterScope
from allocator.devices.search.bits import positions
from allocator.devices.slices import IndexedSlice, Name
from allocator.kube.resource import AllocationResult
from allocator.values.caches import NodeResultCache

Shares = tuple[tuple[int, tuple[tuple[str, int], ...]], ...]
"""For each shared device of a slice, how much of each capacity its shares use."""
Usage = tuple[tuple[int, ...], tuple[Shares, ...], tuple[tuple[int, ...], ...], tuple[CommonGroups, ...]]
"""All that is in use in a view: held devices and shares by slice, and amounts drawn and common groups by scope."""


class DeviceAllocation(NamedTuple):
    """A claim (`namespace/name`) on a device of a slice. `share` is None if it holds the whole device."""

    claim: str
    place: int
    share: Mapping[str, int] | None


class AllocatedState:
    """The allocated devices of a cluster. Take a `copy` before changing those of a loaded cluster."""

    def __init__(self, inventory: Inventory, allocations: Iterable[tuple[str, AllocationResult]]) -> None:
        self._inventory = inventory
        self._sharing = inventory.profile.on("DRAConsumableCapacity")
        self._has_groups = inventory.profile.on("DRADeviceCompatibilityGroups")
        self._uses: dict[tuple[int, int], list[dict[int, int]]] = {}
        holds: list[list[DeviceAllocation]] = [[] for _ in inventory.indexed_slices]
        for claim, allocation in allocations:
            for indexed, hold in self._holds_of(claim, allocation):
                holds[indexed.number].append(hold)
        self.holds = [tuple(each) for each in holds]
        self.held = [_held(each) for each in self.holds]
        self.shares = [_shares(each) for each in self.holds]
        scopes = {scope for each in inventory.scopes_of.values() for scope in each}
        self.drawn = {scope: self._draw(scope) for scope in scopes}
        self._changed: set[IndexedSlice] = set()
        self._likenesses: NodeResultCache[Hashable] = NodeResultCache(len(inventory.views))

    def copy(self) -> AllocatedState:
        twin = copy.copy(self)
        twin.holds, twin.held, twin.shares, twin.drawn = self.holds[:], self.held[:], self.shares[:], dict(self.drawn)
        twin._changed = set(self._changed)
        return twin

    def take(self, claim: str, allocation: AllocationResult) -> set[IndexedSlice]:
        """Record an allocation, and give the slices that it changed."""
        changed = set()
        for indexed, hold in self._holds_of(claim, allocation):
            self.holds[indexed.number] += (hold,)
            changed.add(indexed)
        self._refresh(changed)
        return changed

    def release(self, claim: str, allocation: AllocationResult) -> None:
        changed = {indexed for indexed, _ in self._holds_of(claim, allocation)}
        for indexed in changed:
            self.holds[indexed.number] = _without(self.holds[indexed.number], (claim,))
        self._refresh(changed)

    def usage(self, view: NodeDevices) -> Usage:
        drawn = tuple([self.drawn[scope] for scope in view.scopes]) if view.scopes else ()
        return view.pick(self.held), view.pick(self.shares), drawn, self._common_groups(view)

    def likenesses(self, attributes: frozenset[Name] | None) -> list[Hashable]:
        """For each node a key that is equal only where the devices agree in these attributes and in their usage."""
        views, keys = self._inventory.views, defaultdict[Hashable, object](object)
        kinds, held, shares = self._inventory.kinds(attributes), self.held, self.shares

        def likeness(node: int) -> Hashable:
            view = views[node]
            pick = view.pick
            return keys[view.layout, pick(kinds), self.usage(view) if view.scopes else (pick(held), pick(shares))]

        return self._likenesses.get(attributes, self._inventory.nodes_affected_by(self._changed), likeness)

    def usage_without(self, view: NodeDevices, claims: Collection[str]) -> Usage:
        """The usage of a view if these claims were released."""
        holds = [_without(each, claims) for each in view.pick(self.holds)]
        drawn = tuple(self._draw(scope, claims) for scope in view.scopes)
        return tuple(map(_held, holds)), tuple(map(_shares, holds)), drawn, self._common_groups(view, claims)

    def common_groups_of(self, scope: CounterScope, released: Collection[str] = ()) -> CommonGroups:
        slices = scope.indexed_slices if self._has_groups else ()
        return common_groups(each.devices[place] for each in slices for place in positions(self.in_use(each, released)))

    def _common_groups(self, view: NodeDevices, released: Collection[str] = ()) -> tuple[CommonGroups, ...]:
        return tuple(self.common_groups_of(scope, released) for scope in view.scopes) if self._has_groups else ()

    def on(self, indexed: IndexedSlice, place: int) -> list[DeviceAllocation]:
        return [hold for hold in self.holds[indexed.number] if hold.place == place]

    def drawing_on(self, scope: CounterScope, counter: int) -> list[str]:
        """The claims whose devices use a counter."""
        holds = ((indexed, hold) for indexed in scope.indexed_slices for hold in self.holds[indexed.number])
        return list(dict.fromkeys(h.claim for indexed, h in holds if scope.uses(indexed.devices[h.place]).get(counter)))

    def in_use(self, indexed: IndexedSlice, released: Collection[str] = ()) -> int:
        """The devices of a slice that are held or shared, and so draw on their counters."""
        return sum({1 << hold.place for hold in self.holds[indexed.number] if hold.claim not in released})

    def _holds_of(self, claim: str, allocation: AllocationResult) -> Iterable[tuple[IndexedSlice, DeviceAllocation]]:
        for result in allocation.devices.results:
            if not result.admin_access:
                shared = self._sharing and result.share_id is not None
                share = {name: amount.nanos for name, amount in result.consumed_capacity.items()} if shared else None
                for indexed in self._inventory.published.get((result.driver, result.pool), ()):
                    for place in indexed.places.get(result.device, ()):
                        yield indexed, DeviceAllocation(claim, place, share)

    def _refresh(self, indexed_slices: Collection[IndexedSlice]) -> None:
        self._changed.update(indexed_slices)
        for indexed in indexed_slices:
            holds = self.holds[indexed.number]
            self.held[indexed.number], self.shares[indexed.number] = _held(holds), _shares(holds)
        for scope in {scope for indexed in indexed_slices for scope in self._inventory.scopes_of.get(indexed, ())}:
            self.drawn[scope] = self._draw(scope)

    def _draw(self, scope: CounterScope, released: Collection[str] = ()) -> tuple[int, ...]:
        drawn = [0] * len(scope.totals)
        for indexed in scope.indexed_slices:
            if in_use := self.in_use(indexed, released):
                key = scope.shape, indexed.shape
                if key not in self._uses:
                    self._uses[key] = [scope.uses(device) for device in indexed.devices]
                for place in positions(in_use):
                    for counter, amount in self._uses[key][place].items():
                        drawn[counter] += amount
        return tuple(drawn)


def _without(holds: tuple[DeviceAllocation, ...], claims: Collection[str]) -> tuple[DeviceAllocation, ...]:
    return tuple([hold for hold in holds if hold.claim not in claims])


def _held(holds: Iterable[DeviceAllocation]) -> int:
    return sum({1 << hold.place for hold in holds if hold.share is None})


def _shares(holds: Iterable[DeviceAllocation]) -> Shares:
    used: dict[int, dict[str, int]] = {}
    for hold in holds:
        if hold.share is not None:
            amounts = used.setdefault(hold.place, {})
            for name, amount in hold.share.items():
                amounts[name] = amounts.get(name, 0) + amount
    return tuple((place, tuple(sorted(used[place].items()))) for place in sorted(used)) if used else ()
