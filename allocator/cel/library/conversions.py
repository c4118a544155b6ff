"""Conversions between the plain types."""

import math
import re
from decimal import Decimal
from typing import Any

from allocator.cel.errors import EvalError
from allocator.cel.library.overload import function
from allocator.cel.runtime import MAX_INT, MAX_UINT, MIN_INT, TypeValue, UInt, checked, type_of, unsigned
from allocator.cel.types import BOOL, BYTES, DOUBLE, DYN, INT, NUMBERS, STRING, TYPE, UINT, A, Type

_BOOLS = dict.fromkeys(("1", "t", "T", "true", "True", "TRUE"), True)
_BOOLS |= dict.fromkeys(("0", "f", "F", "false", "False", "FALSE"), False)
_DECIMAL = re.compile(r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")
_HEXADECIMAL = re.compile(r"[+-]?0[xX](?:[0-9a-fA-F]+(?:\.[0-9a-fA-F]*)?|\.[0-9a-fA-F]+)[pP][+-]?[0-9]+")
_UNUSUAL = re.compile(r"[+-]?inf(?:inity)?|nan", re.IGNORECASE | re.ASCII)


def inconvertible(source: Type, target: Type) -> EvalError:
    return EvalError(f"type conversion error from '{source.name}' to '{target.name}'")


def show(value: Any) -> str:
    """A plain value as string() writes it; for any other, the name of its type."""
    if type(value) is float:
        return _show_double(value)
    if type(value) is bool:
        return str(value).lower()
    return str(value) if isinstance(value, str | int) else type_of(value).name


def positional(number: float) -> str:
    """The shortest digits that identify a double, without an exponent."""
    text = f"{Decimal(repr(number)):f}"
    return text.removesuffix(".0")


def _show_double(number: float) -> str:
    """Go's %g."""
    if not math.isfinite(number):
        return "NaN" if math.isnan(number) else "+Inf" if number > 0 else "-Inf"
    exact = Decimal(repr(number))
    if not number or -4 <= exact.adjusted() < 6:
        return positional(number)
    digits = "".join(map(str, exact.as_tuple().digits)).rstrip("0")
    return f"{'-' if number < 0 else ''}{digits[0]}{'.' if len(digits) > 1 else ''}{digits[1:]}e{exact.adjusted():+03d}"


def _parse_whole(text: str, target: Type) -> int:
    found = re.fullmatch(r"([+-]?)([0-9]+)", text)
    if found and not (found[1] and target is UINT):
        number = int(found[1] + (found[2].lstrip("0")[:21] or "0"))
        if MIN_INT <= number <= (MAX_UINT if target is UINT else MAX_INT):
            return number
    raise inconvertible(STRING, target)


def _parse_double(text: str) -> float:
    text = re.sub(r"(?<=[0-9])_(?=[0-9])", "", text)
    if _UNUSUAL.fullmatch(text) or (_DECIMAL.fullmatch(text) and math.isfinite(float(text))):
        return float(text)
    try:
        if _HEXADECIMAL.fullmatch(text):
            return float.fromhex(text)
    except OverflowError:
        pass
    raise inconvertible(STRING, DOUBLE)


def _parse_bool(text: str) -> bool:
    if text not in _BOOLS:
        raise inconvertible(STRING, BOOL)
    return _BOOLS[text]


def decode(data: bytes) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError:
        raise EvalError("invalid UTF-8 in bytes, cannot convert to string") from None


def _same(value: Any) -> Any:
    return value


OVERLOADS = [
    *(function(kind.name, [kind], kind, _same, None) for kind in (*NUMBERS, BOOL, STRING, BYTES)),
    function("dyn", [A], DYN, _same),
    function("type", [A], TYPE.of(A), lambda value: TypeValue(type_of(value).name)),
    function("int", [UINT], INT, lambda number: checked(int(number))),
    function("int", [DOUBLE], INT, lambda number: checked(int(number) if abs(number) < 2**63 else 2**63)),
    function("int", [STRING], INT, lambda text: _parse_whole(text, INT)),
    function("uint", [INT], UINT, unsigned),
    function("uint", [DOUBLE], UINT, lambda number: unsigned(int(number) if 0 <= number < 2**64 else -1)),
    function("uint", [STRING], UINT, lambda text: UInt(_parse_whole(text, UINT))),
    function("double", [INT], DOUBLE, float),
    function("double", [UINT], DOUBLE, float),
    function("double", [STRING], DOUBLE, _parse_double),
    function("bool", [STRING], BOOL, _parse_bool),
    function("bytes", [STRING], BYTES, str.encode),
    function("string", [BYTES], STRING, decode),
    *(function("string", [kind], STRING, show) for kind in (*NUMBERS, BOOL)),
]
