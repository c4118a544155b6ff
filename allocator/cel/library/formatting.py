"""string.format(), as version 2 of cel-go's extension does it in the en-US locale."""

import math
import re
from collections.abc import Iterator
from typing import Any

from allocator.cel.errors import EvalError
from allocator.cel.escapes import quote
from allocator.cel.library.conversions import decode, show
from allocator.cel.library.overload import method
from allocator.cel.library.times import show_duration, show_timestamp
from allocator.cel.runtime import Duration, Timestamp, TypeValue, keys_of, type_of, weight
from allocator.cel.types import BOOL, BYTES, DOUBLE, DYN, INT, LIST, MAP, NULL, ORDERED, STRING, TYPE, UINT, Type

_CLAUSE = re.compile(r"([^%]+|%%)|%(?:\.([0-9]*))?(.?)", re.DOTALL)
_MOST_DIGITS = 400
_NUMBER_CLAUSES = {
    "d": "decimal clause can only be used on integers",
    "f": "fixed-point clause can only be used on doubles",
}
_TAKES = {
    "s": (*ORDERED, LIST, MAP, TYPE, NULL),
    "d": (INT, UINT),
    "f": (DOUBLE, STRING),
    "e": (DOUBLE, STRING),
    "b": (INT, UINT, BOOL),
    "x": (INT, UINT, STRING, BYTES),
    "X": (INT, UINT, STRING, BYTES),
    "o": (INT, UINT),
}
_RAISED = str.maketrans("-0123456789", "\u207b\u2070\u00b9\u00b2\u00b3\u2074\u2075\u2076\u2077\u2078\u2079")


def accepts(verb: str, kind: Type) -> bool:
    return any(kind.name == taken.name for taken in _TAKES[verb])


def clauses(template: str) -> Iterator[tuple[str, int, str]]:
    """The pieces of a format, as (text, precision, verb): either the text or the verb is empty."""
    for found in _CLAUSE.finditer(template):
        text, digits, verb = found.groups()
        if text:
            yield "%" if text == "%%" else text, 0, ""
        elif verb not in _TAKES or digits == "":
            raise EvalError(f"could not parse formatting clause: unrecognized formatting clause {quote(found[0])}")
        else:
            yield "", min(int(digits.lstrip("0")[:9] or "0"), _MOST_DIGITS) if digits else 6, verb


def _format(template: str, values: tuple[Any, ...]) -> str:
    pieces, used = [], 0
    for text, precision, verb in clauses(template):
        if verb and used == len(values):
            raise EvalError(f"index {used} out of range")
        pieces.append(_clause(verb, precision, values[used]) if verb else text)
        used += bool(verb)
    return "".join(pieces)


def _clause(verb: str, precision: int, value: Any) -> str:
    number = verb in "fe"
    unusual = value in ("NaN", "Infinity", "-Infinity")
    if not accepts(verb, type_of(value)) or (number and type(value) is str and not unusual):
        rule = _NUMBER_CLAUSES.get(verb, f"the %{verb} clause cannot be used on this type")
        raise EvalError(f"error during formatting: {rule}, was given {type_of(value).name}")
    if verb == "s":
        return _text(value)
    if number:
        return _localised(float(value), precision, verb)
    if isinstance(value, int):
        return format(int(value), verb)
    digits: str = (value.encode() if isinstance(value, str) else value).hex()
    return digits.upper() if verb == "X" else digits


def _localised(number: float, precision: int, verb: str) -> str:
    if not math.isfinite(number):
        text = "NaN" if math.isnan(number) else "\u221e" if number > 0 else "-\u221e"
    elif verb == "f":
        text = f"{number or 0.0:,.{precision}f}"
    else:
        digits, exponent = f"{number or 0.0:e}".split("e")
        text = f"{digits}\u00d710{exponent.lstrip('+').translate(_RAISED)}"
    return text if verb == "f" else text.rjust(precision)  # cel-go passes the precision of %e on as a width


def _text(value: Any) -> str:
    match value:
        case tuple() | list():
            return f"[{', '.join(map(_item, value))}]"
        case dict():
            if any(type_of(key) not in (STRING, BOOL, INT, UINT) for key in keys_of(value)):
                raise EvalError("error during formatting: no formatting function for this map key")
            pairs = sorted(zip(map(_item, keys_of(value)), map(_item, value.values()), strict=True))
            return f"{{{', '.join(map(':'.join, pairs))}}}"
        case bytes():
            return decode(value)
        case Timestamp():
            return show_timestamp(value)
        case Duration():
            return show_duration(value)
        case TypeValue():
            return value.name
    return "null" if value is None else show(value)


def _item(value: Any) -> str:
    """A value inside a list or map."""
    kind = type_of(value)
    if kind is DOUBLE:
        return f"{value:.6f}" if math.isfinite(value) else quote(show(value))
    text = _clause("s", 0, value)
    if isinstance(value, Timestamp | Duration):
        return f"{kind}({quote(text)})"
    return quote(text) if kind is STRING else f"b{quote(text)}" if kind is BYTES else text


def _cost(template: str, values: tuple[Any, ...]) -> int:
    return weight(template) + template.count("%") * 10 + 4 * weight(values)


OVERLOADS = [method("format", [STRING, LIST.of(DYN)], STRING, _format, _cost)]
