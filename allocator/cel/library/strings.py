"""Strings: the standard methods and version 2 of cel-go's extension."""

from string import ascii_lowercase, ascii_uppercase
from typing import Any

from allocator.cel.errors import EvalError
from allocator.cel.escapes import quote
from allocator.cel.library.conversions import show
from allocator.cel.library.overload import function, method
from allocator.cel.runtime import weight
from allocator.cel.types import BOOL, INT, LIST, STRING

_LOWER = str.maketrans(ascii_uppercase, ascii_lowercase)
_UPPER = str.maketrans(ascii_lowercase, ascii_uppercase)
_SPACE = "\t\n\v\f\r \x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))


def _within(index: int, last: int) -> int:
    if not 0 <= index <= last:
        raise EvalError(f"index out of range: {index}")
    return index


def _substring(text: str, start: int, end: int | None = None) -> str:
    if end is not None and start > end:
        raise EvalError(f"invalid substring range. start: {start}, end: {end}")
    return text[_within(start, len(text)) : None if end is None else _within(end, len(text))]


def _index(text: str, part: str, offset: int = 0) -> int:
    return text.find(part, _within(offset, offset)) if part else offset


def _last_index(text: str, part: str, offset: int | None = None) -> int:
    if offset is None:
        return text.rfind(part)
    if not part:
        return offset
    return text.rfind(part, 0, offset + len(part)) if _within(offset, offset) < len(text) else -1


def _split(text: str, separator: str, limit: int = -1) -> tuple[str, ...]:
    if not limit:
        return ()
    if separator:
        return tuple(text.split(separator, limit - 1 if limit > 0 else -1))
    return (*text[: limit - 1], text[limit - 1 :]) if 0 < limit < len(text) else tuple(text)


def _split_cost(text: str, separator: str, limit: int = -1) -> int:
    return (len(text) + text.count(separator)) // 10


def _replace_cost(text: str, old: str, new: str, limit: int = -1) -> int:
    count = text.count(old)
    return (len(text) + len(new) * (count if limit < 0 else min(count, limit))) // 10


def _join(items: tuple[Any, ...], separator: str = "") -> str:
    for item in items:
        if type(item) is not str:
            raise EvalError(f"join: invalid input: {show(item)}")
    return separator.join(items)


def _search_cost(text: str, part: str, offset: int = 0) -> int:
    return len(text) // 10 * (1 + len(part) // 100)


OVERLOADS = [
    method("contains", [STRING, STRING], BOOL, str.__contains__, _search_cost),
    method("startsWith", [STRING, STRING], BOOL, str.startswith, lambda text, part: len(part) // 10),
    method("endsWith", [STRING, STRING], BOOL, str.endswith, lambda text, part: len(part) // 10),
    method("charAt", [STRING, INT], STRING, lambda text, index: text[_within(index, len(text)) : index + 1], None),
    method("lowerAscii", [STRING], STRING, lambda text: text.translate(_LOWER)),
    method("upperAscii", [STRING], STRING, lambda text: text.translate(_UPPER)),
    method("trim", [STRING], STRING, lambda text: text.strip(_SPACE)),
    method("join", [LIST.of(STRING)], STRING, _join),
    method("join", [LIST.of(STRING), STRING], STRING, _join, lambda xs, glue: weight(xs) + len(xs) * len(glue) // 10),
    function("strings.quote", [STRING], STRING, lambda text: quote(text, strict=False), len),
    *(
        overload
        for extra in ([], [INT])
        for overload in (
            method("indexOf", [STRING, STRING, *extra], INT, _index, _search_cost),
            method("lastIndexOf", [STRING, STRING, *extra], INT, _last_index, _search_cost),
            method("substring", [STRING, INT, *extra], STRING, _substring),
            method("split", [STRING, STRING, *extra], LIST.of(STRING), _split, _split_cost),
            method("replace", [STRING, STRING, STRING, *extra], STRING, str.replace, _replace_cost),
        )
    ),
]
