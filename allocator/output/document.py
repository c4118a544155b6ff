"""A document's parts, and their text, Markdown and HTML."""

from __future__ import annotations

import html
import re
import textwrap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import zip_longest

_WIDEST_TABLE = 150
_WRAPPED_CELL = 45
_ANSI_COLOURS = dict.fromkeys(("schedulable", "running", "passed"), 32) | dict.fromkeys(
    ("unknown", "undecided", "queued", "preempting", "provisionable"), 33
)
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_SPANS = re.compile(r"`([^`]+)`")
_MARKUP = re.compile(r"[\\`*_\[\]<>|&~#]")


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
    """A heading and its parts. `badge` is a verdict or a severity. HTML shows a `folded` one on demand, text never."""

    title: str
    parts: Sequence[Part]
    role: str = ""
    badge: str = ""
    folded: bool = False


Part = Paragraph | Code | Table | Items | Section


def _clean(text: object) -> str:
    return _CONTROL.sub("\ufffd", " ".join(str(text).split()))


def _inline(text: object, plain: Callable[[str], str], code: Callable[[str], str]) -> str:
    return "".join((code if index % 2 else plain)(piece) for index, piece in enumerate(_SPANS.split(_clean(text))))


def _indented(lines: Iterator[str], by: int) -> Iterator[str]:
    return (" " * by + line if line else line for line in lines)


def _columns(cells: list[list[str]]) -> Iterator[str]:
    """The cells of a table that is too wide for a terminal are wrapped."""
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    if sum(widths) > _WIDEST_TABLE:
        wrap = partial(textwrap.wrap, width=_WRAPPED_CELL, break_long_words=False, break_on_hyphens=False)
        cells = [list(line) for row in cells for line in zip_longest(*map(wrap, row), fillvalue="")]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def _heading(title: str, badge: str, colour: bool) -> str:
    if not colour:
        return _clean(f"{title}: {badge}" if badge else title)
    mark = f": \x1b[{_ANSI_COLOURS.get(badge, 31)}m{_clean(badge)}" if badge else ""
    return f"\x1b[1m{_clean(title)}{mark}\x1b[0m"


def _text(parts: Sequence[Part], colour: bool = False) -> Iterator[str]:
    for index, part in enumerate(parts):
        match part:
            case Paragraph(text):
                yield _clean(text)
            case Code(text):
                yield from (_CONTROL.sub("\ufffd", line) for line in text.splitlines())
            case Table(head, rows):
                yield from _columns([[_clean(cell) for cell in row] for row in (head, *rows)])
            case Items(items, ordered):
                for number, item in enumerate(items, 1):
                    marker = f"{number}. " if ordered else "- "
                    yield marker + _clean(item.text)
                    yield from _indented(_text(item.parts), len(marker))
            case Section(title, inner, _, badge, folded) if not folded:
                if index:
                    yield ""
                yield _heading(title, badge, colour)
                yield from _indented(_text(inner, colour), 2)


def _markdown_inline(text: object) -> str:
    return _inline(text, lambda piece: _MARKUP.sub(r"\\\g<0>", piece), lambda piece: f"`{piece}`")


def _markdown(parts: Sequence[Part], level: int) -> Iterator[str]:
    for part in parts:
        match part:
            case Paragraph(text):
                yield _markdown_inline(text)
            case Code(text, language):
                fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`+", f"{text} `")))
                yield from (fence + language, *(_CONTROL.sub("\ufffd", line) for line in text.splitlines()), fence)
            case Table(head, rows):
                cells = [
                    [re.sub(r"(?<!\\)\|", r"\\|", _markdown_inline(cell)) for cell in row] for row in (head, *rows)
                ]
                yield from (f"| {' | '.join(row)} |" for row in (cells[0], ["---"] * len(head), *cells[1:]))
            case Items(items, ordered):
                for number, item in enumerate(items, 1):
                    marker = f"{number}. " if ordered else "- "
                    yield from (marker + _markdown_inline(item.text), *([""] if item.parts else []))
                    yield from _indented(_markdown(item.parts, level), len(marker))
            case Section(title, inner, _, badge, folded):
                heading = _markdown_inline(f"{title}: {badge}" if badge else title)
                yield from (f"**{heading}**" if folded else f"{'#' * min(level, 6)} {heading}", "")
                yield from _markdown(inner, level + 1)
        yield ""


def _html_inline(text: object) -> str:
    return _inline(text, html.escape, lambda piece: f"<code>{html.escape(piece)}</code>")


def _html_cell(cell: object) -> str:
    if isinstance(cell, Bar):
        return f'<meter aria-hidden="true" max="{cell.whole or 1}" value="{cell.count}"></meter> {cell.count}'
    return _html_inline(cell)


def _class(role: str) -> str:
    return f' class="{html.escape(role)}"' if role else ""


def _html(parts: Sequence[Part], level: int) -> Iterator[str]:
    for part in parts:
        match part:
            case Paragraph(text, role):
                yield f"<p{_class(role)}>{_html_inline(text)}</p>"
            case Code(text, language):
                code = html.escape(_CONTROL.sub(chr(0xFFFD), text))
                yield f'<pre{_class("shell" if language == "sh" else "")} tabindex="0"><code>{code}</code></pre>'
            case Table(head, rows):
                yield "<table><thead><tr>" + "".join(f'<th scope="col">{_html_inline(cell)}</th>' for cell in head)
                yield "</tr></thead><tbody>"
                yield from ("<tr>" + "".join(f"<td>{_html_cell(cell)}</td>" for cell in row) + "</tr>" for row in rows)
                yield "</tbody></table>"
            case Items(items, ordered):
                yield "<ol>" if ordered else "<ul>"
                yield from (f"<li>{_html_inline(item.text)}{''.join(_html(item.parts, level))}</li>" for item in items)
                yield "</ol>" if ordered else "</ul>"
            case Section(title, inner, role, _, True):
                yield from (
                    f"<details{_class(role)}><summary>{_html_inline(title)}</summary>",
                    *_html(inner, level),
                    "</details>",
                )
            case Section(title, inner, role, badge):
                mark = f" <span{_class(f'verdict verdict-{badge}')}>{_html_inline(badge)}</span>" if badge else ""
                yield f"<section{_class(role)}><h{min(level, 6)}>{_html_inline(title)}{mark}</h{min(level, 6)}>"
                yield from (*_html(inner, level + 1), "</section>")


FORMATS: dict[str, Callable[[Sequence[Part]], str]] = {
    "text": lambda parts: "\n".join(_text(parts)) + "\n",
    "ansi": lambda parts: "\n".join(_text(parts, colour=True)) + "\n",
    "markdown": lambda parts: "\n".join(_without_gaps(_markdown(parts, 2))).rstrip() + "\n",
    "html": lambda parts: "\n".join(_html(parts, 2)) + "\n",
}


def _without_gaps(lines: Iterator[str]) -> Iterator[str]:
    previous = ""
    for line in lines:
        if line or previous:
            yield line
        previous = line
