"""The API server's worst-case cost of a selector. Work on a value of unknown size costs more than any limit."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

from allocator.cel.errors import CompileError
from allocator.cel.runtime import STEP_BUDGET, TypeValue
from allocator.cel.syntax import Node
from allocator.cel.types import (
    BOOL,
    BYTES,
    CIDR,
    DEVICE,
    DOUBLE,
    DURATION,
    FORMAT,
    INT,
    IP,
    LIST,
    MAP,
    OPTIONAL,
    QUANTITY,
    SEMVER,
    STRING,
    TIMESTAMP,
    UINT,
    URL,
    Type,
)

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


# The steps of the call itself, and the size of its result if the function gives it one.
Price = tuple[Bound, Bound | None]
NEW_LIST = 10
_CHARACTER = 0.1
_PATTERN_CHARACTER = 0.25
_ONE = Bound(1)
_EQUAL_AT_ONCE = (QUANTITY, SEMVER, IP, CIDR, URL, FORMAT)
Estimate = tuple[Bound, Extent]
NEW_MAP = 30
_LONGEST_ATTRIBUTE = Bound(64)
# What a macro's expansion adds to its condition and body: once, and on each turn.
OVERHEAD = {
    "all": (1, 3),
    "exists": (1, 4),
    **dict.fromkeys(("exists_one", "existsOne"), (2, 2)),
    **dict.fromkeys(("map", "transformList", "sortBy"), (NEW_LIST + 1, NEW_LIST + 2)),
    "filter": (NEW_LIST + 1, NEW_LIST + 3),
    "transformMap": (NEW_MAP + 1, 3),
    "transformMapEntry": (NEW_MAP + 1, 2),
}


def price(call: Node, sizes: list[Bound]) -> Price:
    """`sizes` are those of the arguments. Where their types leave several overloads open, the dearest counts."""
    found = _operator(call, sizes) or _on_text(call, sizes) or _on_lists(call, sizes)
    return found or (_ONE, None)


def sorting(size: Bound, item: Type) -> Price:
    return _new_list(size * size, 2 + (_CHARACTER if item in (STRING, BYTES) or item.is_open else 0))


def _may_take(call: Node, position: int, *kinds: Type) -> bool:
    return any(overload.params[position].name == kind.name for overload in call.overloads for kind in kinds)


def _operator(call: Node, sizes: list[Bound]) -> Price | None:
    match call.name:
        case "==" if call.args[0].type == call.args[1].type and call.args[0].type in _EQUAL_AT_ONCE:
            return _ONE, None
        case "==" | "!=":
            return smallest(sizes) * _CHARACTER, None
        case "<" | "<=" | ">" | ">=" if _may_take(call, 0, STRING, BYTES):
            return smallest(sizes) * _CHARACTER, None
        case "in" if _may_take(call, 1, LIST):
            return sizes[1], None
        case "+" if _may_take(call, 0, STRING, BYTES, LIST):
            joined = sizes[0] + sizes[1]
            return joined * _CHARACTER if _may_take(call, 0, STRING, BYTES) else _ONE, joined
    return None


def _on_text(call: Node, sizes: list[Bound]) -> Price | None:
    text = sizes[0] if sizes else _ONE
    scan = text * _CHARACTER
    match call.name:
        case "contains":
            return scan * (sizes[1] * _CHARACTER), None
        case "startsWith" | "endsWith":
            return sizes[1] * _CHARACTER, None
        case "matches" | "find" | "findAll" if call.is_method:
            return (text + 1) * _CHARACTER * (sizes[1] * _PATTERN_CHARACTER), None if call.name == "matches" else text
        case "lowerAscii" | "upperAscii" | "substring" | "trim" | "url":
            return scan, text
        case "string" if _may_take(call, 0, BYTES):
            return scan, text
        case "bytes" if _may_take(call, 0, STRING):
            return scan, text * 4
        case "strings.quote":
            return scan, text * 2 + 2
        case "replace":
            return text * (2 * _CHARACTER), _replaced(call, sizes)
        case "split":
            return text * (2 * _CHARACTER), _written(call.args[2], text) if call.args[2:] else text
        case "format" | "quantity" | "isQuantity" | "semver" | "isSemver" | "cidr" | "isCIDR" | "isIP":
            return scan, None
        case "ip" | "ip.isCanonical" if not call.is_method:
            return scan if call.name == "ip" else text * (2 * _CHARACTER), None
        case "containsIP" | "containsCIDR":
            parsing = sizes[1] * (_CHARACTER * _may_take(call, 1, STRING))
            return parsing + (4 if call.name == "containsIP" else 7), None
        case "validate":
            return sizes[1] * _CHARACTER * 32, None
    return None


def _replaced(call: Node, sizes: list[Bound]) -> Bound:
    text, old, new = sizes[:3]
    if call.args[1].kind != "literal" or not old.most:
        return (text + 1) * new + text
    return text if new.most <= old.most else text * (1 / old.most) * new


def _on_lists(call: Node, sizes: list[Bound]) -> Price | None:
    size = sizes[0] if sizes else _ONE
    item = call.args[0].type.params[0] if call.args and call.args[0].type.params else None
    match call.name:
        case "isSorted" | "sum" | "min" | "max" | "indexOf" | "lastIndexOf":
            # Here the server forgets the length of the strings in a list, even in a literal one.
            return size * (unbounded(call) if item in (STRING, BYTES) else 1 if item else _CHARACTER), None
        case "join":
            joined = size * (unbounded(call) if item else 0) + size * largest(sizes[1:])
            return joined * _CHARACTER, joined
        case "sets.contains" | "sets.intersects" | "sets.equivalent":
            return size * sizes[1] * (2 if call.name == "sets.equivalent" else 1) + 1, None
        case "includes":
            return Bound(48), None
        case "lists.range":
            return _new_list(_written(call.args[0], unbounded(call)))
        case "slice":
            end, start = _written(call.args[2], size), _written(call.args[1], Bound(0))
            return _new_list(Bound(end.most - start.most, end.culprit) if end.most >= start.most else unbounded(call))
        case "reverse":
            return _new_list(size)
        case "flatten":
            return _new_list(size, _written(call.args[1], unbounded(call)) if call.args[1:] else 1)
        case "distinct":
            return _new_list(size * size, 2)
        case "sort":
            return sorting(size, item or STRING)
    return None


def _new_list(size: Bound, per_item: Bound | float = 1) -> Price:
    return size * per_item + 1 + NEW_LIST, size


def _written(node: Node, otherwise: Bound) -> Bound:
    """A count that is given as a literal."""
    return Bound(node.value) if node.kind == "literal" and type(node.value) is int and node.value >= 0 else otherwise


def estimate(tree: Node) -> Bound:
    """The cost of a checked tree."""
    return _Estimator().visit(tree)[0]


def check_cost(tree: Node) -> None:
    """Raise CompileError for a runaway loop. A selector that only the API server would refuse is still evaluated."""
    if estimate(tree).most > STEP_BUDGET and _Estimator(lenient=True).visit(tree)[0].most > STEP_BUDGET:
        loop = next((node for node in tree.walk() if node.kind == "loop"), tree)
        message = "too complex, exceeds cost limit: in the worst case it takes over 1,000,000 steps; nest fewer loops"
        raise CompileError(message, loop.mark[0])


class _Estimator:
    """Adds up the cost of a tree. If `lenient`, an unknown size is an attribute's, and work on text is one step."""

    def __init__(self, lenient: bool = False) -> None:
        self._lenient = lenient
        self._variables: dict[int, Extent] = {}

    def visit(self, node: Node) -> Estimate:
        costs: list[Bound] = []
        parts: list[Extent] = []
        for arg in node.args:
            cost, part = self.visit(arg)
            if self._lenient and part.size.culprit:
                part = replace(part, size=_LONGEST_ATTRIBUTE)
            if not parts:
                self._declare(node, part)
            costs.append(cost)
            parts.append(part)
        if node.kind == "choice":
            return costs[0] + largest(costs[1:]), either(largest(part.size for part in parts[1:]), *parts[1:])
        if node.kind == "loop":
            return _loop(node, costs, parts)
        own, extent = _call(node, parts) if node.kind == "call" else self._plain(node, parts)
        if self._lenient and (own.culprit or (node.kind == "call" and _is_about_text(node))):
            own = Bound(1)
        return sum(costs, Bound(0)) + own, extent

    def _declare(self, node: Node, source: Extent) -> None:
        """Note what is known of the variables of a binding or a loop."""
        known = [source]
        if node.name in ("optMap", "optFlatMap"):
            known = [Extent(unbounded(node.args[0]))]
        elif node.kind == "loop":
            keys, items = (
                Extent(size or unbounded(variable), (*source.route, step))
                for variable, size, step in (
                    (node.variables[0], source.keys, KEY),
                    (node.variables[-1], source.items, VALUE),
                )
            )
            known = [items] if node.args[0].type.name == LIST.name and not node.variables[1:] else [keys, items]
        self._variables.update(zip((variable.slot for variable in node.variables), known, strict=False))

    def _plain(self, node: Node, parts: list[Extent]) -> Estimate:
        sizes = [part.size for part in parts]
        match node.kind:
            case "literal" if isinstance(node.value, TypeValue):
                return Bound(1), Extent(unbounded(node))
            case "literal":
                return Bound(0), Extent(Bound(len(node.value) if isinstance(node.value, str | bytes) else 1))
            case "ident":
                known = self._variables.get(node.slot) or Extent(Bound(0), (node.name,))
                return Bound(1), replace(known, size=size_of(node, known.route, known.size))
            case "select":
                route = (*parts[0].route, node.name) if parts[0].route else ()
                return Bound(node.args[0].type.name in (MAP.name, DEVICE.name)), Extent(size_of(node, route), route)
            case "list":
                return Bound(NEW_LIST), Extent(Bound(len(sizes)), (), largest(sizes), largest(sizes))
            case "map":
                return Bound(NEW_MAP), Extent(Bound(len(sizes) // 2), (), largest(sizes[::2]), largest(sizes[1::2]))
            case "bind":
                return Bound(NEW_LIST), replace(parts[1], route=())
            case "entry":
                return Bound(0), parts[0]
        return Bound(node.kind == "maybe"), Extent(size_of(node))


def _is_about_text(call: Node) -> bool:
    return all(each.type.name != LIST.name for each in (call, *call.args))


def _call(node: Node, parts: list[Extent]) -> Estimate:
    if node.name == "dyn":
        return Bound(1), replace(parts[0], route=())
    if node.name == "[]" and node.args[0].type.name != OPTIONAL.name:
        route = (*parts[0].route, VALUE)
        return Bound(1), Extent(parts[0].items or size_of(node, route), route)
    cost, size = price(node, [part.size for part in parts])
    return cost, either(size, *parts) if size and node.name == "+" else Extent(size or size_of(node))


def _loop(node: Node, costs: list[Bound], parts: list[Extent]) -> Estimate:
    if node.name in ("optMap", "optFlatMap"):
        return costs[0] * 2 + costs[1] + (NEW_LIST + 2 + (node.name == "optMap")), Extent(size_of(node))
    source, (once, each) = parts[0], OVERHEAD[node.name]
    cost = costs[0] + source.size * sum(costs[1:], Bound(each)) + once
    match node.name:
        case "sortBy":
            work, size = sorting(source.size, node.args[1].type)
            return cost + work + (NEW_LIST + 2), Extent(size or source.size)
        case "map" | "transformList":
            items = parts[-1].size
        case "filter":
            is_list = node.args[0].type.name == LIST.name
            variable = replace(node.variables[0], type=node.type.params[0])
            items = size_of(variable, (*source.route, KEY), source.items if is_list else source.keys)
        case _:
            return cost, Extent(source.size if node.type.name == MAP.name else Bound(1))
    return cost, Extent(source.size, (), items, items)
