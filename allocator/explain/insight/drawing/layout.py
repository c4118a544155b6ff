"""Boxes, and rows of them that wrap."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import ceil

from allocator.explain.insight.drawing.svg import moved, text, titled, wrapped


@dataclass(frozen=True)
class Box:
    """`draw` gives its markup at the origin, for a size that is at least its own. Only frames use the surplus."""

    width: float
    height: float
    draw: Callable[[float, float], str]
    grows: bool = False

    def markup(self) -> str:
        return self.draw(self.width, self.height)


def fixed(width: float, height: float, markup: str) -> Box:
    return Box(width, height, lambda *_: markup)


def flow(boxes: Sequence[Box], room: float, gap: float = 6) -> Box:
    """Boxes from left to right. The frames of each row widen to fill it."""
    rows = _rows(boxes, room, gap)

    def span(row: Sequence[Box]) -> float:
        return sum(box.width + gap for box in row) - gap

    def draw(width: float, _: float) -> str:
        parts, y = [], 0.0
        for row in rows:
            x, height = 0.0, max(box.height for box in row)
            extra = (width - span(row)) / max(sum(box.grows for box in row), 1)
            for box in row:
                parts.append(moved(x, y, box.draw(box.width + extra * box.grows, height)))
                x += box.width + extra * box.grows + gap
            y += height + gap
        return "".join(parts)

    height = sum(max(box.height for box in row) + gap for row in rows) - gap
    return Box(max(map(span, rows), default=0), max(height, 0), draw)


def _rows(boxes: Sequence[Box], room: float, gap: float) -> list[Sequence[Box]]:
    """Boxes of one width are spread evenly, so that eight make two rows of four and not six and two."""
    rows: list[list[Box]] = []
    left = 0.0
    for box in boxes:
        if not rows or box.width > left:
            rows.append([])
            left = room
        rows[-1].append(box)
        left -= box.width + gap
    if len({box.width for box in boxes}) != 1:
        return list(rows)
    each = ceil(len(boxes) / len(rows))
    return [boxes[start : start + each] for start in range(0, len(boxes), each)]


def stack(boxes: Sequence[Box], gap: float = 6) -> Box:
    """Boxes from top to bottom, each given the whole width. Empty ones take no room."""
    shown = [box for box in boxes if box.height]

    def draw(width: float, _: float) -> str:
        tops = [sum(box.height + gap for box in shown[:index]) for index in range(len(shown))]
        return "".join(moved(0, top, box.draw(width, box.height)) for top, box in zip(tops, shown, strict=True))

    height = sum(box.height + gap for box in shown) - gap
    return Box(max((box.width for box in shown), default=0), max(height, 0), draw)


def paragraph(words: str, room: float, size: float = 11, paint: str = "muted") -> Box:
    lines, step = list(wrapped(words, room, size)) if words else [], size + 5
    markup = "".join(text(0, size + step * n, line, size, paint, room=room) for n, line in enumerate(lines))
    return fixed(0, step * len(lines), titled(words, markup))
