"""The parts of a document. In their text, backticks mark code and nothing else has a meaning."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Paragraph:
    text: str
    role: str = ""


@dataclass(frozen=True)
class Code:
    text: str
    language: str = ""


@dataclass(frozen=True)
class Bar:
    """A count in a table. HTML also draws it, as a part of `whole`."""

    count: int
    whole: int

    def __str__(self) -> str:
        return str(self.count)


@dataclass(frozen=True)
class Table:
    head: Sequence[str]
    rows: Sequence[Sequence[object]]


@dataclass(frozen=True)
class Item:
    text: str
    parts: Sequence[Part] = ()


@dataclass(frozen=True)
class Items:
    items: Sequence[Item]
    ordered: bool = False


@dataclass(frozen=True)
class Section:
    """`badge` is a verdict or a severity. A `folded` section is detail: HTML shows it on demand, text not at all."""

    title: str
    parts: Sequence[Part]
    role: str = ""
    badge: str = ""
    folded: bool = False


Part = Paragraph | Code | Table | Items | Section
