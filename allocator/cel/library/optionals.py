"""Optional values."""

from typing import Any

from allocator.cel.errors import no_overload
from allocator.cel.library.overload import function, method
from allocator.cel.runtime import NONE, Duration, Option, Timestamp
from allocator.cel.types import BOOL, LIST, OPTIONAL, A
from allocator.values import NANO

_YEAR_ONE = -62135596800 * NANO


def _if_not_zero(value: Any) -> Option:
    zero = not value or value == Duration(0) or (isinstance(value, Timestamp) and value.nanos == _YEAR_ONE)
    return NONE if zero else Option((value,))


def _unwrap(options: tuple[Any, ...]) -> tuple[Any, ...]:
    if any(type(option) is not Option for option in options):
        raise no_overload()
    return tuple(option.value() for option in options if option.items)


_MAYBE = OPTIONAL.of(A)
OVERLOADS = [
    function("optional.of", [A], _MAYBE, lambda value: Option((value,))),
    function("optional.ofNonZeroValue", [A], _MAYBE, _if_not_zero),
    function("optional.none", [], _MAYBE, lambda: NONE),
    function("optional.unwrap", [LIST.of(_MAYBE)], LIST.of(A), _unwrap, len),
    method("unwrapOpt", [LIST.of(_MAYBE)], LIST.of(A), _unwrap, len),
    method("hasValue", [_MAYBE], BOOL, lambda option: bool(option.items)),
    method("value", [_MAYBE], A, Option.value),
    # These two get their argument as a function, to call only if they need it.
    method("or", [_MAYBE, _MAYBE], _MAYBE, lambda option, other: option if option.items else other()),
    method("orValue", [_MAYBE, A], A, lambda option, other: option.value() if option.items else other()),
    method("first", [LIST.of(A)], _MAYBE, lambda items: Option(tuple(items[:1])), None),
    method("last", [LIST.of(A)], _MAYBE, lambda items: Option(tuple(items[-1:])), None),
]
