"""Lists: Kubernetes' functions, cel-go's extension, sets, and DRA's includes()."""

from collections.abc import Iterable, Sequence
from functools import partial, reduce
from itertools import pairwise
from typing import Any

from allocator.cel.errors import EvalError, no_overload
from allocator.cel.library import operators, times
from allocator.cel.library.operators import search_cost
from allocator.cel.library.overload import function, method
from allocator.cel.runtime import LISTS, Duration, UInt, compare, contains, equal, type_of, weight
from allocator.cel.types import BOOL, DOUBLE, DURATION, DYN, INT, LIST, ORDERED, UINT, A

Items = tuple[Any, ...]
_MOST_VALUES = 48
_ZEROS = {INT: 0, UINT: UInt(0), DOUBLE: 0.0, DURATION: Duration(0)}
_ADDITIONS = {
    overload.result: overload.run
    for overload in (*operators.OVERLOADS, *times.OVERLOADS)
    if overload.name == "+" and overload.result in _ZEROS
}
_INTS = frozenset({int})


def _order(left: Any, right: Any) -> int:
    """Kubernetes passes over a pair that has no order, as long as each of the two could have one."""
    try:
        return compare(left, right)
    except EvalError:
        return 0


def _ordered(items: Items) -> Items:
    if any(type_of(item) not in ORDERED for item in items):
        raise no_overload()
    return items


def _scan_cost(items: Items) -> int:
    return len(items) if _INTS.issuperset(map(type, items)) else weight(items)


def _extreme(name: str, items: Items) -> Any:
    if not items:
        raise EvalError(f"{name} called on empty list")
    if _INTS.issuperset(map(type, items)):
        return min(items) if name == "min" else max(items)
    best, beaten = items[0], 1 if name == "min" else -1
    for item in _ordered(items):
        if _order(best, item) == beaten:
            best = item
    return best


def _sum(zero: Any, items: Items) -> Any:
    if not items:
        return zero
    add = _ADDITIONS.get(type_of(items[0]))
    if not add or len(set(map(type, items))) > 1:
        raise no_overload()
    return reduce(add, items)


def _position(items: Items, wanted: Any, order: Iterable[int]) -> int:
    return next((index for index in order if equal(items[index], wanted)), -1)


def _includes(target: Any, wanted: Any) -> bool:
    items = target if type(target) is tuple else (target,)
    found = _position(items, wanted, range(min(len(items), _MOST_VALUES))) >= 0
    if not found and len(items) > _MOST_VALUES:
        raise EvalError(f"'includes' function cannot be applied to lists longer than {_MOST_VALUES} values")
    return found


def _slice(items: Items, start: int, end: int) -> Items:
    if start < 0 or end < 0:
        problem = "negative indexes not supported"
    elif start > end:
        problem = "start index must be less than or equal to end index"
    elif end > len(items):
        problem = f"list is length {len(items)}"
    else:
        return items[start:end]
    raise EvalError(f"cannot slice({start}, {end}), {problem}")


def _flatten(items: Items, depth: int = 1) -> Items:
    if depth < 0:
        raise EvalError("level must be non-negative")
    flat: list[Any] = []
    for item in items:
        flat += _flatten(item, depth - 1) if depth and type(item) in LISTS else (item,)
    return tuple(flat)


def _distinct(items: Items) -> Items:
    kept: list[Any] = []
    for item in items:
        if not contains(kept, item):
            kept.append(item)
    return tuple(kept)


def sort_by(items: Sequence[Any], keys: Items) -> Items:
    """The items in the order of their keys."""
    if keys and type_of(keys[0]) not in ORDERED:
        raise EvalError("list elements must be comparable")
    if len(set(map(type, keys))) > 1:
        raise EvalError("list elements must have the same type")
    plain: list[Any] = [getattr(key, "nanos", key) for key in keys]
    return tuple(items[index] for index in sorted(range(len(keys)), key=plain.__getitem__))


def _covers(items: Items, wanted: Items) -> bool:
    return all(contains(items, item) for item in wanted)


def _pairs_cost(left: Items, right: Items) -> int:
    return max(len(left) * weight(right), len(right) * weight(left))


_ANY_LIST = LIST.of(A)
_TWO_LISTS = (_ANY_LIST, _ANY_LIST)
OVERLOADS = [
    *(
        overload
        for kind in ORDERED
        for overload in (
            method("min", [LIST.of(kind)], kind, partial(_extreme, "min"), _scan_cost),
            method("max", [LIST.of(kind)], kind, partial(_extreme, "max"), _scan_cost),
            method("sort", [LIST.of(kind)], LIST.of(kind), lambda items: sort_by(items, items)),
            method("isSorted", [LIST.of(kind)], BOOL, lambda xs: all(_order(*x) < 1 for x in pairwise(_ordered(xs)))),
        )
    ),
    *(method("sum", [LIST.of(kind)], kind, partial(_sum, zero), len) for kind, zero in _ZEROS.items()),
    method("indexOf", [_ANY_LIST, A], INT, lambda xs, x: _position(xs, x, range(len(xs))), search_cost),
    method("lastIndexOf", [_ANY_LIST, A], INT, lambda xs, x: _position(xs, x, range(len(xs))[::-1]), search_cost),
    method("includes", [DYN, DYN], BOOL, _includes, lambda target, wanted: weight(target)),
    method("slice", [_ANY_LIST, INT, INT], _ANY_LIST, _slice, lambda items, start, end: len(items[start:end])),
    method("flatten", [LIST.of(_ANY_LIST)], _ANY_LIST, _flatten),
    method("flatten", [LIST.of(DYN), INT], LIST.of(DYN), _flatten),
    method("distinct", [_ANY_LIST], _ANY_LIST, _distinct, lambda items: len(items) * weight(items)),
    method("reverse", [_ANY_LIST], _ANY_LIST, lambda items: items[::-1], len),
    function("lists.range", [INT], LIST.of(INT), lambda count: tuple(range(count)), lambda count: max(count, 0)),
    function("sets.contains", _TWO_LISTS, BOOL, _covers, _pairs_cost),
    function("sets.equivalent", _TWO_LISTS, BOOL, lambda xs, ys: _covers(xs, ys) and _covers(ys, xs), _pairs_cost),
    function("sets.intersects", _TWO_LISTS, BOOL, lambda xs, ys: any(contains(ys, x) for x in xs), _pairs_cost),
]
