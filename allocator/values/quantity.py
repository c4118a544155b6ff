"""Exact resource quantities, such as `500m`, `40Gi` and `1e3`."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass, field
from fractions import Fraction
from functools import lru_cache
from typing import Literal

NANO, MILLI = 10**9, 10**6
"""One, and one thousandth, in billionths."""
Style = Literal["binary", "decimal", "exponent"]

_BINARY = {f"{letter}i": 1024**power for power, letter in enumerate("KMGTPE", 1)}
_DECIMAL = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_SUFFIXES = {exponent: suffix for suffix, exponent in _DECIMAL.items()}
_SYNTAX = re.compile(
    r"([+-]?)([0-9]{0,64})(?:\.([0-9]{0,64}))?(?:([KMGTPE]i)|[eE]([+-]?0{0,64}[0-9]{1,3})|([numkMGTPE]?))"
)
_LARGEST_BINARY = (2**63 - 1) * NANO


@dataclass(frozen=True, order=True, slots=True)
class Quantity:
    """A whole number of billionths, Kubernetes' finest unit. The style affects only how it is printed."""

    nanos: int
    style: Style = field(default="decimal", compare=False)

    @staticmethod
    def parse(text: str | int | float) -> Quantity:
        """Read a quantity as the API server does, or raise ValueError."""
        return _parse(str(text))

    @property
    def whole(self) -> int:
        """The value rounded away from zero to a whole number."""
        return self.units(NANO)

    def units(self, unit: int) -> int:
        """The value rounded away from zero to a whole number of a unit, which is given in billionths."""
        return -(-self.nanos // unit) if self.nanos > 0 else self.nanos // unit

    def __str__(self) -> str:
        if not self.nanos:
            return "0"
        if self.style == "binary" and self.nanos % NANO == 0 and abs(self.whole) >= 1024:
            fitting = (
                f"{self.whole // size}{unit}" for unit, size in reversed(_BINARY.items()) if not self.whole % size
            )
            return next(fitting, str(self.whole))
        digits, exponent = self.nanos, -9
        while digits % 1000 == 0 and (exponent < 18 or self.style == "exponent"):
            digits, exponent = digits // 1000, exponent + 3
        if self.style == "exponent" and exponent:
            return f"{digits}e{exponent}"
        return f"{digits}{_SUFFIXES[exponent]}"


def _lacks_digits(whole: str, fraction: str, binary: str, exponent: str) -> bool:
    """Kubernetes reads a bare unit as zero, except for those that send it to its parser for big numbers."""
    return not whole + fraction and (binary in ("Pi", "Ei") or int(exponent or 0) < -9)


@lru_cache(maxsize=8192)
def _parse(text: str) -> Quantity:
    match = _SYNTAX.fullmatch(text)
    if not match or not text or _lacks_digits(*match.groups("")[1:5]):
        raise ValueError(f"{text[:80]!r} is not a quantity; write it like 2, 500m, 40Gi or 100G")
    sign, whole, fraction, binary, exponent, decimal = match.groups("")
    size = Fraction(int(whole + fraction or "0") * NANO, 10 ** len(fraction))
    style: Style
    if binary:
        size, style = min(size * _BINARY[binary], Fraction(_LARGEST_BINARY)), "binary"
    elif exponent:
        size, style = size * Fraction(10) ** int(exponent), "exponent"
    else:
        size, style = size * Fraction(10) ** _DECIMAL[decimal], "decimal"
    return Quantity(-math.ceil(size) if sign == "-" else math.ceil(size), style)
