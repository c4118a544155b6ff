"""The attributes and capacities that a set of devices has, with their commonest values."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

from allocator import cel
from allocator.cluster.cluster import Cluster, per_cluster
from allocator.devices.search.bits import positions
from allocator.devices.slices import Column, IndexedSlice, Name, elements, is_list, split_name
from allocator.explain.suggestions import Devices, count_of
from allocator.inspection.devices import class_devices
from allocator.kube.resource import DeviceAttribute

_MOST_VALUES = 12
_FIELD = re.compile(r"(?!(in|true|false|null)$)[_a-zA-Z][_a-zA-Z0-9]*")
_ORDERED = ("==", "!=", "<", "<=", ">", ">=")
_MEMBERSHIP = ("==", "!=", "in", "exists")
OPERATORS = {
    "string": ("==", "!=", "in", "contains", "startsWith", "matches", "exists"),
    "int": (*_ORDERED, "in", "exists"),
    "bool": ("==", "!=", "exists"),
    "version": (*_ORDERED, "exists"),
    "quantity": (*_ORDERED, "exists"),
    "mixed": ("exists",),
}


@dataclass(frozen=True)
class Term:
    """An attribute, or with the type `quantity` a capacity. `key` is a capacity's name as its driver spells it."""

    name: Name
    type: str
    devices: int = 0
    is_list: bool = False
    values: tuple[tuple[object, int], ...] = ()
    value_count: int = 0
    key: str = ""
    shareable: bool = False

    @property
    def holder(self) -> str:
        return f"device.{'capacity' if self.type == 'quantity' else 'attributes'}[{cel.literal(self.name[0])}]"

    @property
    def spelling(self) -> str:
        own = self.name[1]
        return f"{self.holder}.{own}" if _FIELD.fullmatch(own) else f"{self.holder}[{cel.literal(own)}]"

    @property
    def operators(self) -> tuple[str, ...]:
        return tuple(each for each in OPERATORS[self.type] if not self.is_list or each in _MEMBERSHIP)

    def to_dict(self) -> dict[str, Any]:
        return {
            "name": "/".join(self.name),
            "cel": self.spelling,
            "type": self.type,
            "devices": self.devices,
            "values": [{"value": value, "devices": count} for value, count in self.values],
            "valueCount": self.value_count,
            "operators": list(self.operators),
            **({"key": self.key, "shareable": self.shareable} if self.key else {"list": self.is_list}),
        }


@dataclass(frozen=True)
class AttributeCounts:
    """The attributes and capacities of a class's devices, with how many devices have each value."""

    devices: int
    attributes: tuple[Term, ...]
    capacities: tuple[Term, ...]

    def terms(self) -> dict[str, Any]:
        return {
            "attributes": [each.to_dict() for each in self.attributes],
            "capacities": [each.to_dict() for each in self.capacities],
        }


def vocabulary(cluster: Cluster) -> dict[str, Any]:
    """Each class, with what its devices have."""
    found = ((name, class_attributes(cluster, name)) for name in sorted(cluster.classes))
    return {"classes": [{"name": name, "devices": each.devices, **each.terms()} for name, each in found]}


def class_attributes(cluster: Cluster, name: str | None) -> AttributeCounts:
    """Of one class, or of every device."""
    known = _censuses(cluster)
    if name not in known:
        known[name] = attribute_counts(class_devices(cluster, name))
    return known[name]


@per_cluster
def _censuses(cluster: Cluster) -> dict[str | None, AttributeCounts]:
    return {}


def attribute_counts(devices: Devices) -> AttributeCounts:
    return AttributeCounts(count_of(devices), _attributes(devices), _capacities(devices))


def _attributes(devices: Devices) -> tuple[Term, ...]:
    columns: Counter[tuple[Name, Column, int]] = Counter(
        (name, column, mask) for indexed, mask in devices.items() for name, column in indexed.columns.items()
    )
    found: dict[Name, Counter[DeviceAttribute]] = {}
    for (name, column, mask), times in columns.items():
        for place in positions(mask):
            if (attribute := column.values[place]) is not None:
                if name not in found:
                    found[name] = Counter()
                found[name][attribute] += times
    return tuple(_attribute(name, found[name]) for name in sorted(found))


def _attribute(name: Name, published: Counter[DeviceAttribute]) -> Term:
    counts: Counter[tuple[str, object]] = Counter()
    for attribute, times in published.items():
        for element in dict.fromkeys(elements(attribute)):
            counts[element] += times
    kinds = {kind for kind, _ in counts}
    values = tuple((value, times) for (_, value), times in counts.most_common(_MOST_VALUES))
    kind = kinds.pop() if len(kinds) == 1 else "mixed"
    return Term(name, kind, published.total(), any(map(is_list, published)), values, len(counts))


def _capacities(devices: Devices) -> tuple[Term, ...]:
    """Slices of one shape have the same capacities, so one of them stands for all."""
    examples: dict[int, IndexedSlice] = {indexed.shape: indexed for indexed in devices}
    found: dict[tuple[Name, str], Counter[str]] = {}
    shareable: set[Name] = set()
    for (shape, mask), times in Counter((indexed.shape, mask) for indexed, mask in devices.items()).items():
        indexed = examples[shape]
        for device in (indexed.devices[place] for place in positions(mask)):
            for key, capacity in device.capacity.items():
                name = split_name(key, indexed.driver)
                found.setdefault((name, key), Counter())[str(capacity.value)] += times
                shareable.update([name] if device.allow_multiple_allocations else ())
    return tuple(
        Term(name, "quantity", n.total(), False, tuple(n.most_common(_MOST_VALUES)), len(n), key, name in shareable)
        for (name, key), n in sorted(found.items())
    )
