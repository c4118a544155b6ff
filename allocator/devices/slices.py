"""ResourceSlices, with their devices' values interned into columns."""

import itertools
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

from allocator.kube.placement import Taint
from allocator.kube.resource import Device, DeviceAttribute, ResourceSlice
from allocator.values import Semver

Name = tuple[str, str]
"""A domain and an identifier."""
Scalar = bool | int | str | Semver
Element = tuple[str, bool | int | str]
"""A value with its type, so that 1, true and "1" differ. Versions compare as text."""
T = TypeVar("T")
PoolId = tuple[str, str]
"""A driver and a pool name."""
_SHAPE_NUMBERS = itertools.count()
"""Not begun anew for each inventory, since one call's selectors keep results for the slices of several."""


def split_name(name: str, driver: str) -> Name:
    domain, slash, identifier = name.partition("/")
    return (domain, identifier) if slash else (driver, name)


def by_name(published: Mapping[str, T], driver: str) -> dict[Name, T]:
    """File values under their full names. Of `id` and `driver/id` the qualified one wins."""
    return {split_name(name, driver): published[name] for name in sorted(published, key=lambda name: "/" in name)}


def is_list(attribute: DeviceAttribute) -> bool:
    return bool(attribute.ints or attribute.bools or attribute.strings or attribute.versions)


def elements(attribute: DeviceAttribute) -> tuple[Element, ...]:
    """The values of an attribute; a scalar is a list of one."""
    if attribute.string is not None:
        return (("string", attribute.string),)
    scalars: tuple[int | str | None, ...] = (attribute.int_, attribute.bool_, attribute.string, attribute.version)
    lists: tuple[tuple[int | str, ...], ...] = (attribute.ints, attribute.bools, attribute.strings, attribute.versions)
    for kind, scalar, many in zip(("int", "bool", "string", "version"), scalars, lists, strict=True):
        if scalar is not None or many:
            return tuple((kind, value) for value in (many if scalar is None else (scalar,)))
    return ()


def cel_value(attribute: DeviceAttribute) -> Scalar | tuple[Scalar, ...]:
    """Raises ValueError for an attribute with no value, or a version that is not one."""
    values = tuple(Semver.parse(str(value)) if kind == "version" else value for kind, value in elements(attribute))
    if not values:
        raise ValueError("unsupported attribute value")
    return values if is_list(attribute) else values[0]


def plain_value(attribute: DeviceAttribute) -> object:
    """The value as JSON."""
    values = [value for _, value in elements(attribute)]
    return values if is_list(attribute) else next(iter(values), None)


def defect(attribute: DeviceAttribute, lists: bool) -> str:
    """Why CEL cannot read this attribute, which fails every selector on its device; empty if it can."""
    if attribute.string is not None or attribute.int_ is not None:
        return ""
    if is_list(attribute) and not lists:
        return "unsupported attribute value"
    try:
        cel_value(attribute)
    except ValueError as error:
        return str(error)
    return ""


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
        """A slice with its columns and no taints, which may depend on the columns."""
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
        indexed.shape = self._shapes.setdefault(shape, next(_SHAPE_NUMBERS))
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
        shape.append((use.counter_set, use.compatibility_groups))
        for name, counter in use.counters.items():
            shape += name, counter.value.nanos
    return tuple(shape)
