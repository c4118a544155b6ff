"""Kubernetes' quantity library."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache, partial

from allocator.cel.errors import EvalError
from allocator.cel.library.overload import Overload, Run, function, method, succeeds
from allocator.cel.runtime import MAX_INT, MIN_INT, Opaque
from allocator.cel.types import BOOL, DOUBLE, INT, QUANTITY, STRING, Type
from allocator.values import NANO, Quantity
from allocator.values.quantity import Style

_PARTS = re.compile(r"[+-]?0*([0-9]*)\.?([0-9]*)(.*)")
_SYNTAX = "^([+-]?[0-9.]+)([eEinumkKMGTP]*[-+]?[0-9]*)$"


@dataclass(frozen=True, slots=True)
class Amount(Opaque):
    """A quantity, with the traces of how Go holds it that an expression can see.

    Go keeps 64 bits times ten to the `scale`, or else (None) a big decimal. Only the former, with a scale of 0 or more,
    is an integer: `1000m` and `1.5Gi` are not. A `computed` one, from add() or sub(), is of another Go type, which
    `==` does not accept on its right.
    """

    type = QUANTITY
    nanos: int
    style: Style = field(compare=False)
    scale: int | None = field(compare=False)
    computed: bool = field(default=False, compare=False)

    def __str__(self) -> str:
        return str(Quantity(self.nanos, self.style))

    def equals(self, other: object) -> bool | None:
        return self.nanos == other.nanos if isinstance(other, Amount) and not other.computed else None


def _scale(text: str, quantity: Quantity) -> int | None:
    found = _PARTS.fullmatch(text)
    whole, fraction, suffix = found.groups() if found else ("", "", "")
    digits = max(len(whole), 1) + len(fraction)
    if quantity.style == "binary":
        return 0 if not fraction and digits + 3 * ("KMGTPE".index(suffix[0]) + 1) < 15 else None
    unit = int(suffix[1:]) if quantity.style == "exponent" else len(str(Quantity.parse(f"1{suffix}").nanos)) - 10
    return unit - len(fraction) if digits <= 18 and unit - len(fraction) >= -9 else None


def _parse(text: str) -> Amount:
    try:
        quantity = Quantity.parse(text)
    except ValueError:
        plain = f"{text[:40]!r} is not a quantity: write a number with a suffix such as Gi or G, as in 80Gi"
        if re.fullmatch(_SYNTAX, text):
            raise EvalError("unable to parse quantity's suffix", plain=plain) from None
        raise EvalError(f"quantities must match the regular expression '{_SYNTAX}'", plain=plain) from None
    return Amount(quantity.nanos, quantity.style, _scale(text, quantity))


@lru_cache(maxsize=4096)
def published(nanos: int, style: Style) -> Amount:
    """A capacity as the scheduler holds it, after the API server wrote it in canonical form."""
    quantity = Quantity(nanos, style)
    return Amount(nanos, style, _scale(str(quantity), quantity))


def _is_integer(amount: Amount) -> bool:
    return amount.scale is not None and amount.scale >= 0 and MIN_INT <= amount.nanos // NANO <= MAX_INT


def _as_integer(amount: Amount) -> int:
    if not _is_integer(amount):
        raise EvalError("cannot convert value to integer")
    return amount.nanos // NANO


def _as_float(amount: Amount) -> float:
    scale = -9 if amount.scale is None else amount.scale
    try:
        return float(amount.nanos // 10 ** (scale + 9)) * (float(10**scale) if scale >= 0 else 1 / 10.0**-scale)
    except OverflowError:
        return math.inf if amount.nanos > 0 else -math.inf


def _add(sign: int, left: Amount, other: Amount | int) -> Amount:
    right = other if isinstance(other, Amount) else Amount(other * NANO, "decimal", 0)
    nanos, scale = left.nanos + sign * right.nanos, None
    if left.scale is not None and right.scale is not None:
        scale = left.scale if not right.nanos else right.scale if not left.nanos else min(left.scale, right.scale)
        if not MIN_INT <= nanos // 10 ** (scale + 9) <= MAX_INT:
            scale = None
    return Amount(nanos, left.style, scale, computed=True)


def ordering(kind: Type, compare: Run) -> Iterator[Overload]:
    """The three methods that stand in for `<` and `>`."""
    yield method("compareTo", [kind, kind], INT, compare)
    yield method("isGreaterThan", [kind, kind], BOOL, lambda left, right: compare(left, right) > 0)
    yield method("isLessThan", [kind, kind], BOOL, lambda left, right: compare(left, right) < 0)


def _compare(left: Amount, right: Amount) -> int:
    return (left.nanos > right.nanos) - (left.nanos < right.nanos)


OVERLOADS = [
    function("quantity", [STRING], QUANTITY, _parse),
    function("isQuantity", [STRING], BOOL, succeeds(_parse)),
    function("sign", [QUANTITY], INT, lambda amount: (amount.nanos > 0) - (amount.nanos < 0)),
    *ordering(QUANTITY, _compare),
    method("isInteger", [QUANTITY], BOOL, _is_integer),
    method("asInteger", [QUANTITY], INT, _as_integer),
    method("asApproximateFloat", [QUANTITY], DOUBLE, _as_float),
    *(method("add", [QUANTITY, other], QUANTITY, partial(_add, 1)) for other in (QUANTITY, INT)),
    *(method("sub", [QUANTITY, other], QUANTITY, partial(_add, -1)) for other in (QUANTITY, INT)),
]
