"""ResourceSlices, with their devices' values interned into columns."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field

from allocator.devices.attributes import Name, by_name, defect, split_name
from allocator.kube.placement import Taint
from allocator.kube.resource import Device, DeviceAttribute, ResourceSlice

PoolId = tuple[str, str]
"""A driver and a pool name."""


@dataclass(eq=False, slots=True)
class Column:
    """One attribute of a slice's devices. Slices with equal values share the object, so it compares by identity.

    `groups` has the devices with each distinct value.
    """

    values: tuple[DeviceAttribute | None, ...]
    groups: dict[DeviceAttribute, int]
    unreadable: int


@dataclass(eq=False, slots=True)
class IndexedSlice:
    """A ResourceSlice, indexed. Those of equal `shape` differ only in names, attributes and the nodes they serve."""

    number: int
    slice: ResourceSlice
    pool: PoolId
    devices: tuple[Device, ...]
    columns: dict[Name, Column]
    unreadable: int
    taints: tuple[tuple[Taint, ...], ...]
    shape: int = 0
    binding: bool = False
    places: dict[str, tuple[int, ...]] = field(default_factory=dict)

    @property
    def driver(self) -> str:
        return self.pool[0]

    def attribute(self, name: Name, place: int) -> DeviceAttribute | None:
        column = self.columns.get(name)
        return column.values[place] if column else None


def nodes_named_by(published: ResourceSlice) -> set[str]:
    return {published.spec.node_name, *(device.node_name for device in published.spec.devices)} - {""}


class SliceIndexer:
    """The builder of one cluster's IndexedSlices, which share whatever repeats between them."""

    def __init__(self, lists: bool) -> None:
        self._lists = lists
        self._columns: dict[tuple[DeviceAttribute | None, ...], Column] = {}
        self._shapes: dict[Hashable, int] = {}
        self._places: dict[tuple[str, ...], dict[str, tuple[int, ...]]] = {}
        self._names: dict[tuple[str, tuple[str, ...]], list[tuple[Name, list[str]]]] = {}

    def start(self, number: int, published: ResourceSlice) -> IndexedSlice:
        """A block with its columns and no taints, which may depend on the columns."""
        spec = published.spec
        attributes = [device.attributes for device in spec.devices]
        columns, unreadable = {}, 0
        for name, spellings in self._spellings(spec.driver, tuple({key: None for a in attributes for key in a})):
            if len(spellings) == 1:
                values = tuple([each.get(spellings[0]) for each in attributes])
            else:
                values = tuple(by_name(each, spec.driver).get(name) for each in attributes)
            columns[name] = column = self._columns.get(values) or self._new_column(values)
            unreadable |= column.unreadable
        return IndexedSlice(number, published, (spec.driver, spec.pool.name), spec.devices, columns, unreadable, ())

    def finish(self, indexed: IndexedSlice, taints: tuple[tuple[Taint, ...], ...]) -> None:
        indexed.taints = taints
        shape = (
            indexed.driver,
            indexed.unreadable,
            tuple([tuple([(t.key, t.value, t.effect) for t in each]) if each else () for each in taints]),
            tuple([_device_shape(device) for device in indexed.devices]),
        )
        indexed.shape = self._shapes.setdefault(shape, len(self._shapes))
        indexed.binding = any(device.binding_conditions for device in indexed.devices)
        names = tuple([device.name for device in indexed.devices])
        if names not in self._places:
            self._places[names] = places = dict.fromkeys(names, tuple[int, ...]())
            for place, name in enumerate(names):
                places[name] += (place,)
        indexed.places = self._places[names]

    def _spellings(self, driver: str, keys: tuple[str, ...]) -> list[tuple[Name, list[str]]]:
        if (driver, keys) not in self._names:
            found: dict[Name, list[str]] = {}
            for key in keys:
                found.setdefault(split_name(key, driver), []).append(key)
            self._names[driver, keys] = list(found.items())
        return self._names[driver, keys]

    def _new_column(self, values: tuple[DeviceAttribute | None, ...]) -> Column:
        groups: dict[DeviceAttribute, int] = {}
        for place, value in enumerate(values):
            if value is not None:
                groups[value] = groups.get(value, 0) | 1 << place
        unreadable = sum(
            [mask for value, mask in groups.items() if value.string is None and defect(value, self._lists)]
        )
        self._columns[values] = column = Column(values, groups, unreadable)
        return column


def _device_shape(device: Device) -> Hashable:
    shape: list[Hashable] = [device.allow_multiple_allocations, bool(device.binding_conditions)]
    for name, capacity in device.capacity.items():
        shape += name, capacity.value.nanos, capacity.value.style, capacity.request_policy
    for use in device.consumes_counters:
        shape.append((use.counter_set,))
        for name, counter in use.counters.items():
            shape += name, counter.value.nanos
    return tuple(shape)
