"""CEL's operators, and size()."""

import math
import operator
from collections.abc import Callable, Iterator
from typing import Any

from allocator.cel.errors import EvalError, no_overload
from allocator.cel.library import access
from allocator.cel.library.overload import Overload, Run, function, method
from allocator.cel.runtime import Opaque, checked, compare, contains, equal, to_key, unsigned, weight
from allocator.cel.types import BOOL, BYTES, DOUBLE, INT, LIST, MAP, NUMBERS, OPTIONAL, ORDERED, STRING, UINT, A, B

RELATIONS: dict[str, Callable[[Any, Any], bool]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def _equals(left: Any, right: Any) -> bool:
    result = equal(left, right)
    if result is None:
        raise no_overload()
    return result


def _equality_cost(left: Any, right: Any) -> int:
    if type(left) is str:
        return len(left) // 100
    return weight(left) if isinstance(left, tuple | list | dict | Opaque) else 0


def search_cost(items: tuple[Any, ...], wanted: Any) -> int:
    """The steps to look for a value in a list."""
    return len(items) * (1 + _equality_cost(wanted, None))


def _quotient(left: int, right: int) -> int:
    """Rounds toward zero."""
    if not right:
        raise EvalError("division by zero")
    return -(-left // right) if (left < 0) != (right < 0) else left // right


def _remainder(left: int, right: int) -> int:
    if not right:
        raise EvalError("modulus by zero")
    quotient = _quotient(left, right)
    return left - right * (checked(quotient) if right < 0 else quotient)


def _ratio(left: float, right: float) -> float:
    return left / right if right else left * math.copysign(math.inf, right)


def _within(bound: Callable[[int], int], run: Callable[[int, int], int]) -> Run:
    return lambda left, right: bound(run(left, right))


def _arithmetic() -> Iterator[Overload]:
    common = {"+": operator.add, "-": operator.sub, "*": operator.mul}
    for name, run in (common | {"/": _quotient, "%": _remainder}).items():
        yield function(name, [INT, INT], INT, _within(checked, run))
        yield function(name, [UINT, UINT], UINT, _within(unsigned, run))
    for name, run in (common | {"/": _ratio}).items():
        yield function(name, [DOUBLE, DOUBLE], DOUBLE, run)


def _ordered_by(holds: Callable[[int, int], bool]) -> Run:
    return lambda left, right: holds(compare(left, right), 0)


def _orderings() -> Iterator[Overload]:
    pairs = [(kind, kind) for kind in ORDERED] + [(one, other) for one in NUMBERS for other in NUMBERS if one != other]
    for name in ("<", "<=", ">", ">="):
        for pair in pairs:
            yield function(name, pair, BOOL, RELATIONS[name] if pair == (INT, INT) else _ordered_by(RELATIONS[name]))


def _indexes() -> Iterator[Overload]:
    for container, key, item in ((LIST.of(A), INT, A), (MAP.of(A, B), A, B)):
        yield function("[]", [container, key], item, access.lookup, None)
        yield function("[]", [OPTIONAL.of(container), key], OPTIONAL.of(item), access.lookup)
        yield function("[?]", [container, key], OPTIONAL.of(item), access.find, None)
        yield function("[?]", [OPTIONAL.of(container), key], OPTIONAL.of(item), access.find)


OVERLOADS = [
    function("!", [BOOL], BOOL, operator.not_),
    function("-", [INT], INT, lambda number: checked(-number)),
    function("-", [DOUBLE], DOUBLE, operator.neg),
    function("==", [A, A], BOOL, _equals, _equality_cost),
    function("!=", [A, A], BOOL, lambda left, right: not equal(left, right), _equality_cost),
    *_arithmetic(),
    *_orderings(),
    *_indexes(),
    function("+", [STRING, STRING], STRING, operator.add),
    function("+", [BYTES, BYTES], BYTES, operator.add),
    function("+", [LIST.of(A), LIST.of(A)], LIST.of(A), lambda xs, ys: (*xs, *ys), lambda xs, ys: len(xs) + len(ys)),
    function("in", [A, LIST.of(A)], BOOL, lambda x, items: contains(items, x), lambda x, items: search_cost(items, x)),
    function("in", [A, MAP.of(A, B)], BOOL, lambda key, entries: to_key(key) in entries),
    *(
        declare("size", [kind], INT, len, None)
        for declare in (function, method)
        for kind in (STRING, BYTES, LIST.of(A), MAP.of(A, B))
    ),
]
