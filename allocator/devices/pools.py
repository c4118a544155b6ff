"""Pools as a node sees them: which generation counts, and whether it is complete and valid."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from allocator.devices.slices import IndexedSlice, PoolId
from allocator.kube import Profile
from allocator.kube.resource import Device
from allocator.values import Quantity
from allocator.values.releases import Behaviour

Status = Literal["ready", "incomplete", "invalid"]


@dataclass(eq=False, slots=True)
class CounterScope:
    """Counters, and all the slices whose devices consume them: one slice up to 1.34, a whole pool since."""

    indexed_slices: tuple[IndexedSlice, ...]
    names: tuple[tuple[str, str], ...]
    totals: tuple[Quantity, ...]
    index: Mapping[tuple[str, str], int]
    shape: int

    def uses(self, device: Device) -> dict[int, int]:
        """What a device takes from each counter, in billionths."""
        found: dict[int, int] = {}
        for use in device.consumes_counters:
            for name, counter in use.counters.items():
                place = self.index.get((use.counter_set, name))
                if place is not None:
                    found[place] = found.get(place, 0) + max(counter.value.nanos, 0)
        return found


@dataclass(eq=False, slots=True)
class Pool:
    """The visible slices of a pool's current generation.

    `found` and `expected` count slices, and `flaw` says what makes the pool invalid. Up to 1.34 a pool can have a flaw
    while it is incomplete, and is `usable` although incomplete. `gate` is one for lack of which slices are ignored.
    """

    id: PoolId
    indexed_slices: tuple[IndexedSlice, ...]
    status: Status
    usable: bool
    found: int
    expected: int
    flaw: str
    scopes: Mapping[IndexedSlice, CounterScope]
    gate: str = ""

    @property
    def label(self) -> str:
        return "/".join(self.id)


class PoolMaker:
    """The builder of Pools, which validates them by the rules of one Kubernetes version."""

    def __init__(self, published: Mapping[PoolId, Sequence[IndexedSlice]], profile: Profile) -> None:
        self._published = published
        self._profile = profile
        self._pools: dict[tuple[IndexedSlice, ...], Pool | None] = {}
        self._scopes: dict[tuple[IndexedSlice, ...], CounterScope] = {}
        self._layouts: dict[object, CounterScope] = {}
        self._references: dict[tuple[int, int], str] = {}
        self._checked: dict[tuple[IndexedSlice, ...], tuple[CounterScope | None, str]] = {}

    @property
    def scopes(self) -> list[CounterScope]:
        return list(self._scopes.values())

    def seen_as(self, visible: tuple[IndexedSlice, ...]) -> Pool | None:
        """The pool for a node that sees these of its slices, or None if they are all out of date."""
        if visible not in self._pools:
            self._pools[visible] = self._validated(visible)
        return self._pools[visible]

    def whole(self, pool: PoolId) -> Pool:
        """The pool with all its slices, whichever nodes they serve."""
        judged = self.seen_as(tuple(self._published[pool]))
        assert judged, "no generation is newer than the newest"
        return judged

    def _validated(self, visible: tuple[IndexedSlice, ...]) -> Pool | None:
        old = not self._profile.has(Behaviour.WHOLE_POOLS)
        generation = max(map(generation_of, visible))
        indexed_slices = counted = tuple(indexed for indexed in visible if generation_of(indexed) == generation)
        expected = indexed_slices[0].slice.spec.pool.resource_slice_count
        if len(indexed_slices) != expected and not old:
            everywhere = self._published[indexed_slices[0].pool]
            if any(generation_of(indexed) > generation for indexed in everywhere):
                return None
            counted = tuple(indexed for indexed in everywhere if generation_of(indexed) == generation)
        found, gate = len(counted), "DRADeviceCompatibilityGroups"
        if not self._profile.on(gate):
            found -= sum(indexed.slice.spec.has_compatibility_groups for indexed in counted)
        complete = found == expected
        scopes: dict[IndexedSlice, CounterScope] = {}
        flaw = _repeated_device(indexed_slices) if complete or old else ""
        if self._profile.on("DRAPartitionableDevices"):
            scopes, counter_flaw = self._scopes_of(indexed_slices, counted)
            flaw = flaw or (counter_flaw if complete and not old else "")
        status: Status = "incomplete" if not complete else "invalid" if flaw else "ready"
        usable = not flaw and (complete or old)
        lacking = gate if found < len(counted) else ""
        return Pool(indexed_slices[0].pool, indexed_slices, status, usable, found, expected, flaw, scopes, lacking)

    def _scopes_of(
        self, indexed_slices: tuple[IndexedSlice, ...], counted: tuple[IndexedSlice, ...]
    ) -> tuple[dict[IndexedSlice, CounterScope], str]:
        if not self._profile.has(Behaviour.COUNTERS_PER_POOL):
            own = {indexed: self._checked_scope((indexed,)) for indexed in indexed_slices}
            # Slices written for a later version keep their counters apart; those are read by that version's rule.
            if not any(flaw for _, flaw in own.values()):
                return {indexed: scope for indexed, (scope, _) in own.items() if scope}, ""
        scope, flaw = self._checked_scope(counted)
        return dict.fromkeys(indexed_slices, scope) if scope else {}, flaw

    def _checked_scope(self, indexed_slices: tuple[IndexedSlice, ...]) -> tuple[CounterScope | None, str]:
        if indexed_slices not in self._checked:
            sets = [each for indexed in indexed_slices for each in indexed.slice.spec.shared_counters]
            counters = {(each.name, name): counter.value for each in sets for name, counter in each.counters.items()}
            key = tuple([(name, total.nanos) for name, total in counters.items()]), tuple([each.name for each in sets])
            if key not in self._layouts:
                index = {name: place for place, name in enumerate(counters)}
                self._layouts[key] = CounterScope(
                    (), tuple(counters), tuple(counters.values()), index, len(self._layouts)
                )
            like = self._layouts[key]
            flaws = [f"duplicate counter set name {name}" for name, times in Counter(key[1]).items() if times > 1]
            for indexed in indexed_slices:
                if (like.shape, indexed.shape) not in self._references:
                    self._references[like.shape, indexed.shape] = _unknown_counter(indexed, like, key[1])
                flaws.append(self._references[like.shape, indexed.shape])
            if counters:
                self._scopes[indexed_slices] = CounterScope(
                    indexed_slices, like.names, like.totals, like.index, like.shape
                )
            self._checked[indexed_slices] = self._scopes.get(indexed_slices), next(filter(None, flaws), "")
        return self._checked[indexed_slices]


def generation_of(indexed: IndexedSlice) -> int:
    return indexed.slice.spec.pool.generation


def _repeated_device(indexed_slices: Sequence[IndexedSlice]) -> str:
    if len(indexed_slices) == 1 and len(indexed_slices[0].places) == len(indexed_slices[0].devices):
        return ""
    names = Counter(device.name for indexed in indexed_slices for device in indexed.devices)
    return next((f"duplicate device name {name}" for name, times in names.items() if times > 1), "")


def _unknown_counter(indexed: IndexedSlice, scope: CounterScope, sets: Sequence[str]) -> str:
    for device in indexed.devices:
        for use in device.consumes_counters:
            if use.counter_set not in sets:
                return f"counter set {use.counter_set} not found"
            for name in use.counters:
                if (use.counter_set, name) not in scope.index:
                    return f"counter {name} not found in counter set {use.counter_set}"
    return ""
