"""Reads JSON, one document or several in a row, and finds the lines of fields."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterable, Iterator
from typing import Any

import msgspec

from allocator.kube.paths import Path
from allocator.kube.reading.text import TOO_DEEP, Unreadable

_GAP = re.compile(r"[ \t\r\n]*")
_SEPARATOR = re.compile(r"[ \t\r\n,:]*")
_scan = json.JSONDecoder(parse_int=str).raw_decode


class _Envelope(msgspec.Struct, rename="camel"):
    """A list whose items are decoded one at a time, so that they are never all in memory."""

    items: list[msgspec.Raw]
    kind: str
    api_version: str = ""


_LISTS = msgspec.json.Decoder(_Envelope | list[msgspec.Raw])


class NotJson(Unreadable):
    """Text that starts like JSON and may yet be YAML."""


def looks_like_json(data: bytes) -> bool:
    return re.match(rb"\s*[{\[]", data) is not None


def decode(data: bytes | msgspec.Raw) -> Any:
    try:
        return msgspec.json.decode(data)
    except RecursionError:
        raise Unreadable(TOO_DEEP) from None
    except ValueError as error:
        constant = re.search(rb"[:,\[]\s*-?(?:NaN|Infinity)\b", bytes(data))
        raise Unreadable(f"not valid JSON: {'a number is NaN or Infinity' if constant else error}") from None


def single_document(data: bytes | msgspec.Raw) -> Any:
    """The one document in `data`, with the items of a list left undecoded. None if it is anything else."""
    try:
        try:
            found = _LISTS.decode(data)
            if isinstance(found, list):
                return found
            if found.kind.endswith("List"):
                return {"apiVersion": found.api_version, "kind": found.kind, "items": found.items}
        except msgspec.ValidationError:
            pass
        return msgspec.json.decode(data)
    except (ValueError, RecursionError):
        return None


class JsonReader:
    """The reader of one JSON file. A document is known by its position among the file's documents."""

    def __init__(self, data: bytes) -> None:
        self.data = data

    def documents(self) -> list[tuple[int, Any]]:
        text = self.data.decode()
        parts = (text[start:end].encode() for start, end in _spans(text))
        return list(enumerate(single_document(part) or decode(part) for part in parts))

    def lines(self, paths: Collection[Path]) -> Iterable[tuple[Path, int]]:
        """The line of each of these paths that is written out."""
        text = self.data.decode()
        found: dict[Path, int] = {}
        line, counted = 1, 0

        def visit(path: Path, named_at: int, at: int) -> int:
            nonlocal line, counted
            if path in paths:
                line, counted = line + text.count("\n", counted, named_at), named_at
                found[path] = line
            if path not in paths or text[at] not in "{[":
                return _scan(text, at)[1]
            keyed, index, at = text[at] == "{", 0, at + 1
            while text[at := _after(_SEPARATOR, text, at)] not in "}]":
                step, end = _scan(text, at) if keyed else (index, at)
                at, index = visit((*path, step), at, _after(_SEPARATOR, text, end)), index + 1
            return at + 1

        position = document = 0
        while (position := _after(_GAP, text, position)) < len(text):
            position, document = visit((document,), position, position), document + 1
        return found.items()


def _after(pattern: re.Pattern[str], text: str, position: int) -> int:
    match = pattern.match(text, position)
    return match.end() if match else position


def _spans(text: str) -> Iterator[tuple[int, int]]:
    end = 0
    while (start := _after(_GAP, text, end)) < len(text):
        try:
            end = _scan(text, start)[1]
        except RecursionError:
            raise Unreadable(TOO_DEEP) from None
        except json.JSONDecodeError as error:
            if not text[error.pos :].strip() or error.msg.startswith("Unterminated"):
                raise Unreadable("not valid JSON: it ends too early; the file may be cut short", error.lineno) from None
            reason = "JSON has no comments; there is one" if text.startswith("/", error.pos) else error.msg
            reason = reason.removesuffix(" at")
            raise NotJson(f"not valid JSON: {reason} at column {error.colno}", error.lineno) from None
        yield start, end
