"""Values at run time, and how they compare.

Bools, ints, doubles, strings, bytes and null are Python's own.
A map is a dict, and a list is a tuple or, straight from JSON, a list.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, ClassVar

from allocator.cel import types
from allocator.cel.errors import Abort, EvalError, no_overload
from allocator.values import Semver

STEP_BUDGET = 1_000_000
MIN_INT, MAX_INT, MAX_UINT = -(2**63), 2**63 - 1, 2**64 - 1
LISTS = (tuple, list)

# One evaluation's state: the steps it has left, then its variables.
Frame = list[Any]
Closure = Callable[[Frame], Any]


class UInt(int):
    """CEL's unsigned integer."""

    __slots__ = ()


class Domains(dict[str, dict[str, Any]]):
    """A device's attributes or capacities by domain. An unknown domain reads as an empty map."""

    __slots__ = ()

    def __missing__(self, domain: object) -> dict[str, Any]:
        return {}


class Opaque:
    """A value of a library's type. Testing it for equality with another type is an error, unless it is `lenient`."""

    __slots__ = ()
    type: ClassVar[types.Type]
    lenient: ClassVar[bool] = False

    def equals(self, other: object) -> bool | None:
        if type(other) is type(self):
            return self == other
        return False if self.lenient else None


@dataclass(frozen=True, slots=True)
class TypeValue(Opaque):
    type = types.TYPE
    lenient = True
    name: str


@dataclass(frozen=True, slots=True)
class Duration(Opaque):
    type = types.DURATION
    lenient = True
    nanos: int


@dataclass(frozen=True, slots=True)
class Timestamp(Opaque):
    """Nanoseconds since 1970, and the zone it was written in as seconds east of UTC."""

    type = types.TIMESTAMP
    nanos: int
    zone: int = 0

    def equals(self, other: object) -> bool:
        return isinstance(other, Timestamp) and self.nanos == other.nanos


@dataclass(frozen=True, slots=True)
class Option(Opaque):
    """An optional: `items` holds its value, or nothing. If it is `spoiled`, taking the value gives that error."""

    type = types.OPTIONAL
    items: tuple[Any, ...]
    spoiled: str = ""

    def value(self) -> Any:
        if self.spoiled or not self.items:
            raise EvalError(self.spoiled or "optional.none() dereference")
        return self.items[0]

    def equals(self, other: object) -> bool | None:
        if not isinstance(other, Option) or len(self.items) != len(other.items):
            return False
        return not self.items or equal(self.value(), other.value())


NONE = Option(())


@dataclass(frozen=True, slots=True, eq=False)
class _Boxed:
    """A map key that equals only itself: a container, or a bool, which Python's dicts would take for a number."""

    value: Any


_BOOL_KEYS = (_Boxed(False), _Boxed(True))
_TYPES: dict[type, types.Type] = {
    bool: types.BOOL,
    int: types.INT,
    UInt: types.UINT,
    float: types.DOUBLE,
    str: types.STRING,
    bytes: types.BYTES,
    type(None): types.NULL,
    tuple: types.LIST,
    list: types.LIST,
    Semver: types.SEMVER,
}
_GO_TYPES = {
    types.SEMVER: "semver.Version",
    types.QUANTITY: "*resource.Quantity",
    types.IP: "netip.Addr",
    types.CIDR: "netip.Prefix",
    types.URL: "*url.URL",
}
_NUMBERS = frozenset({int, UInt, float})


def type_of(value: Any) -> types.Type:
    """The type of a value, without parameters."""
    return _TYPES.get(type(value)) or (value.type if isinstance(value, Opaque) else types.MAP)


def rewrapped(value: Any) -> Any:
    """A value after it has passed through a variable or `? :`.

    There cel-go unpacks an optional to a Go value and packs it again, which fails for Kubernetes' own types.
    """
    if type(value) is not Option or not value.items or (kind := type_of(value.items[0])) not in _GO_TYPES:
        return value
    shown = value.items[0] if kind in (types.SEMVER, types.QUANTITY) else ""
    return Option(value.items, f"unsupported conversion to ref.Val: ({_GO_TYPES[kind]}){shown}")


def to_key(value: Any) -> Any:
    """The dict key that stands for a value."""
    if type(value) is bool:
        return _BOOL_KEYS[value]
    return _Boxed(value) if isinstance(value, tuple | list | dict | Option) else value


def hashed(value: Any) -> Any:
    """The key for a value that Go has to hash, which makes it panic on a version or bytes."""
    if isinstance(value, Semver | bytes):
        kind = "cel.Semver" if isinstance(value, Semver) else "types.Bytes"
        raise Abort(f"internal error: runtime error: hash of unhashable type {kind}")
    return to_key(value)


def keys_of(entries: dict[Any, Any]) -> list[Any]:
    return [key.value if type(key) is _Boxed else key for key in entries]


def equal(left: Any, right: Any) -> bool | None:
    """CEL's equality. None means that the two cannot be compared: an error for `==`, but true for `!=`."""
    kind = type(left)
    if kind is str or kind is bool or kind is bytes:
        return kind is type(right) and left == right
    if kind in _NUMBERS:
        if type(right) not in _NUMBERS:
            return False
        return bool(float(left) == float(right) if float in (kind, type(right)) else left == right)
    if left is None or right is None:
        return left is right
    if kind is Semver:
        return left == right if type(right) is Semver else None
    # Inside a list or map, cel-go lets a pair that cannot be compared pass as equal.
    if kind in LISTS:
        return type(right) in LISTS and len(left) == len(right) and False not in map(equal, left, right)
    if isinstance(left, dict):
        if not isinstance(right, dict) or left.keys() != right.keys():
            return False
        return all(equal(value, right[key]) is not False for key, value in left.items())
    opaque: Opaque = left
    return opaque.equals(right)


def compare(left: Any, right: Any) -> int:
    """-1, 0 or 1 for two values that have an order; EvalError for any others."""
    kind = type(left)
    if kind in _NUMBERS and type(right) in _NUMBERS:
        if float in (kind, type(right)):
            left, right = float(left), float(right)
            if left != left or right != right:
                raise EvalError("NaN values cannot be ordered")
    elif kind is not type(right) or type_of(left) not in types.ORDERED:
        raise no_overload()
    elif isinstance(left, Duration | Timestamp):
        left, right = left.nanos, right.nanos
    return int(left > right) - int(left < right)


def contains(items: Iterable[Any], wanted: Any) -> bool:
    return any(equal(wanted, item) for item in items)


def checked(number: int) -> int:
    """The number, if it fits an int."""
    if MIN_INT <= number <= MAX_INT:
        return number
    raise EvalError("integer overflow")


def unsigned(number: int) -> UInt:
    """The number as a uint, if it fits one."""
    if 0 <= number <= MAX_UINT:
        return UInt(number)
    raise EvalError("unsigned integer overflow")


def truth(value: Any) -> bool:
    """The value of a condition."""
    if value is True or value is False:
        return value
    raise no_overload()


def weight(*values: Any) -> int:
    """The steps that a pass over these values takes. Counting stops at the budget: lists can share their items."""
    total, waiting = 0, list(values)
    while waiting and total <= STEP_BUDGET:
        value = waiting.pop()
        if isinstance(value, str | bytes):
            total += len(value) // 10
        elif isinstance(value, LISTS):
            total += len(value)
            waiting += value
        elif isinstance(value, dict):
            total += len(value)
            waiting += (*value, *value.values())
        elif isinstance(value, Option):
            waiting += value.items
    return total


def spend(frame: Frame, steps: int) -> None:
    frame[0] -= steps
    if frame[0] < 0:
        raise Abort
