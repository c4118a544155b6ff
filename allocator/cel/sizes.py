"""What the API server knows about the size of a value when it estimates a selector's cost."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass

from allocator.cel.syntax import Node
from allocator.cel.types import BOOL, DOUBLE, DURATION, INT, OPTIONAL, TIMESTAMP, UINT, Type

# The way from `device` to a value: field names, KEY for a map's key and VALUE for what indexing gives.
Route = tuple[str, ...]
KEY, VALUE = "@key", "@value"
_SATURATED = 2**64
_DECLARED: dict[Route, int] = {
    ("device",): 0,
    ("device", "driver"): 63,
    **{
        ("device", section, *steps): size
        for section, value in (("attributes", 64), ("capacity", 0))
        for steps, size in (((), 32), ((KEY,), 63), ((VALUE,), 32), ((VALUE, KEY), 32), ((VALUE, VALUE), value))
    },
}


@dataclass(frozen=True, slots=True)
class Bound:
    """The most characters, items or steps. If there is no most, `culprit` is the value whose size is not known."""

    most: float
    culprit: Node | None = None

    def __add__(self, other: Bound | int) -> Bound:
        other = other if isinstance(other, Bound) else Bound(other)
        return Bound(self.most + other.most, self.culprit or other.culprit)

    def __mul__(self, other: Bound | float) -> Bound:
        other = other if isinstance(other, Bound) else Bound(other)
        if not self.most or not other.most:
            return Bound(0)
        product = self.most * other.most
        return Bound(
            product if product == math.inf else min(math.ceil(product), _SATURATED), self.culprit or other.culprit
        )


@dataclass(frozen=True, slots=True)
class Extent:
    """A value's size, its route if it is a part of the device, and any known sizes of its keys and items."""

    size: Bound
    route: Route = ()
    keys: Bound | None = None
    items: Bound | None = None


def largest(bounds: Iterable[Bound]) -> Bound:
    return max(bounds, key=lambda bound: bound.most, default=Bound(0))


def smallest(bounds: Iterable[Bound]) -> Bound:
    return min(bounds, key=lambda bound: bound.most)


def unbounded(node: Node) -> Bound:
    return Bound(math.inf, node)


def size_of(node: Node, route: Route = (), otherwise: Bound | None = None) -> Bound:
    """The size that a value's route or type gives it. Of a map's fields, only an attribute has one."""
    if route[:3] == ("device", "attributes", VALUE) and route[3:] not in ((), (KEY,)):
        route = (*route[:3], VALUE, *route[4:])
    if route in _DECLARED:
        return Bound(_DECLARED[route])
    return Bound(1) if _is_scalar(node.type) else otherwise or unbounded(node)


def either(size: Bound, first: Extent, second: Extent) -> Extent:
    """A value whose keys and items come from two others."""
    if not (first.keys and first.items and second.keys and second.items):
        return Extent(size)
    return Extent(size, (), largest([first.keys, second.keys]), largest([first.items, second.items]))


def _is_scalar(kind: Type) -> bool:
    if kind.name == OPTIONAL.name:
        return _is_scalar(kind.params[0])
    return kind in (BOOL, INT, UINT, DOUBLE, DURATION, TIMESTAMP)
