"""What a drawing is made of: colours, SVG elements, boxes that are laid out, and symbols."""

from __future__ import annotations

import html
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from math import ceil

_SURFACE, _SUNKEN, _LINE, _EDGE = "#ffffff", "#f0f2f5", "#dfe3e8", "#8792a1"
_TEXT, _MUTED, _ACCENT = "#1a222d", "#566273", "#0b6b64"
_GOOD, _BAD, _WARN, _BUSY = "#17683a", "#ac1f2a", "#7d4e00", "#24519e"
_GOOD_SOFT, _BAD_SOFT, _WARN_SOFT, _BUSY_SOFT = "#e1f4e7", "#fde9e9", "#fdf3d9", "#e5edfb"
_DASHED = {"stroke-dasharray": "4 3"}

FONT = "system-ui, -apple-system, 'Segoe UI', Roboto, sans-serif"
_NOT_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")
# Widths in ems, which err on the wide side because the reader's font is not known.
_WIDTHS = (
    dict.fromkeys("ijl.,:;'|! ", 0.31)
    | dict.fromkeys('frt-/()[]I"`', 0.41)
    | dict.fromkeys("mwMW@%…", 0.96)
    | dict.fromkeys("ABCDGHNOQRUVX+=<>&", 0.74)
)


def _shape(fill: str, stroke: str = "none", width: float = 1) -> dict[str, str]:
    return {"fill": fill} if stroke == "none" else {"fill": fill, "stroke": stroke, "stroke-width": f"{width:g}"}


PAINTS: dict[str, dict[str, str]] = {
    "canvas": _shape(_SURFACE),
    "outer": _shape(_SUNKEN, _LINE),
    "inner": _shape(_SURFACE, _LINE),
    "card": _shape(_SURFACE, _EDGE),
    "loose": _shape("none", _EDGE) | _DASHED,
    "unmet": _shape("none", _BAD, 1.5) | _DASHED,
    "free": _shape(_GOOD_SOFT, "#45b07a"),
    "held": _shape(_BUSY_SOFT, "#4f76c4"),
    "shared": _shape(_BUSY_SOFT, "#4f76c4"),
    "blocked": _shape(_SUNKEN, _LINE),
    "tainted": _shape(_WARN_SOFT, "#e0a020"),
    "unusable": _shape(_BAD_SOFT, "#cf4a52"),
    "ignored": _shape(_SURFACE, _LINE),
    "chosen": _shape("none", _ACCENT, 2.5),
    "track": _shape(_LINE),
    "level": _shape("#4f76c4"),
    "hatch": _shape("none", "#4f76c4"),
    "text": _shape(_TEXT),
    "muted": _shape(_MUTED),
    "reverse": _shape(_SURFACE),
    "accent": _shape(_ACCENT),
    "bad": _shape(_BAD),
    "warn": _shape(_WARN),
    "busy": _shape(_BUSY),
    "good-line": _shape("none", _GOOD, 1.4),
    "busy-line": _shape("none", _BUSY, 1.4),
    "bad-line": _shape("none", _BAD, 1.8),
    "muted-line": _shape("none", _MUTED, 1.4),
    "accent-line": _shape("none", _ACCENT, 1.5),
    "reverse-line": _shape("none", _SURFACE, 1.8),
}


def escape(text: object) -> str:
    return html.escape(_NOT_XML.sub("\ufffd", str(text)))


def element(tag: str, attributes: dict[str, object], content: str = "", paint: str = "") -> str:
    """`content` is markup."""
    every = {"class": f"topo-{paint}", **PAINTS[paint], **attributes} if paint else attributes
    written = "".join(
        f' {name}="{round(value, 1):g}"' if isinstance(value, float | int) else f' {name}="{escape(value)}"'
        for name, value in every.items()
    )
    return f"<{tag}{written}>{content}</{tag}>" if content else f"<{tag}{written}/>"


def rect(x: float, y: float, width: float, height: float, paint: str, radius: float = 4) -> str:
    return element("rect", {"x": x, "y": y, "width": width, "height": height, "rx": radius}, paint=paint)


def path(data: str, paint: str) -> str:
    return element("path", {"d": data}, paint=paint)


def moved(x: float, y: float, content: str) -> str:
    return f'<g transform="translate({x:.1f} {y:.1f})">{content}</g>' if content else ""


def titled(title: str, content: str) -> str:
    return f"<g><title>{escape(title)}</title>{content}</g>"


def text(
    x: float,
    y: float,
    words: str,
    size: float = 11,
    paint: str = "text",
    *,
    room: float | None = None,
    bold: bool = False,
    anchor: str = "",
) -> str:
    """One line, cut to fit its `room`."""
    shown = words if room is None else fitted(words, room, size, bold)
    attributes: dict[str, object] = {"x": x, "y": y, "font-size": size}
    attributes |= {"font-weight": 600} if bold else {}
    attributes |= {"text-anchor": anchor} if anchor else {}
    return element("text", attributes, escape(shown), paint) if shown else ""


def width_of(words: str, size: float, bold: bool = False) -> float:
    ems = sum(_WIDTHS.get(char) or (1 if unicodedata.east_asian_width(char) in "WF" else 0.62) for char in words)
    return ems * size * (1.12 if bold else 1)


def fitted(words: str, room: float, size: float, bold: bool = False) -> str:
    """Phrases lose their end. Names lose their middle, since they differ at the end."""
    if width_of(words, size, bold) <= room:
        return words
    for keep in range(min(len(words) - 1, int(room / size * 3)), 1, -1):
        tail = 0 if " " in words else keep // 2
        short = f"{words[: keep - tail].rstrip()}…{words[len(words) - tail :]}"
        if width_of(short, size, bold) <= room:
            return short
    return ""


def wrapped(words: str, room: float, size: float) -> Iterator[str]:
    line = ""
    for word in words.split():
        if line and width_of(f"{line} {word}", size) > room:
            yield line
            line = ""
        line = f"{line} {word}".lstrip()
    yield line


def hatching(x: float, y: float, width: float, height: float) -> str:
    """Lines instead of a pattern, whose id would clash between two pictures on a page."""
    starts = range(0, int(width - height) + 1, 4)
    return path("".join(f"M{x + start:.1f} {y + height:.1f}l{height:g} -{height:g}" for start in starts), "hatch")


@dataclass(frozen=True)
class Box:
    """A part of a drawing. `draw` gives its markup at the origin, for a size that is at least its own."""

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


_RING = "M-4 0a4 4 0 1 0 8 0a4 4 0 1 0 -8 0"

STATES = {
    "free": ("Free", path(_RING, "good-line")),
    "held": ("Held", path(_RING, "busy") + path(_RING, "busy-line")),
    "shared": ("Shared", path("M0 -4a4 4 0 0 0 0 8z", "busy") + path(_RING, "busy-line")),
    "blocked": ("Blocked: its counters are used up", path("M-4 0h8", "muted-line")),
    "tainted": ("Tainted", path("M0 -5l5 9h-10z", "warn")),
    "unusable": ("Unusable", path("M-3.5 -3.5l7 7m0 -7l-7 7", "bad-line")),
}
CHOSEN = rect(-6.5, -6.5, 13, 13, "accent", 6.5) + path("M-3.2 0l2.3 2.5l4.2 -5", "reverse-line")
CANDIDATE = path("M0 -5l5 5l-5 5l-5 -5z", "accent-line")
LINK = path("M-5 0h10m-7 -3l-3 3l3 3m4 -6l3 3l-3 3", "muted-line")
INFERRED = text(0, 4, "≈", 12, "muted", bold=True, anchor="middle")
CORE = rect(-6, -7, 12, 14, "card", 2) + path("M-3 -2.5h6m-6 5h6", "muted-line")
UNMET = rect(-7, -5, 14, 10, "unmet", 2)


def numbered(number: int, faint: bool) -> str:
    """The mark of a rejected device. The legend has the reason for each number."""
    badge = rect(-6.5, -6.5, 13, 13, "outer" if faint else "bad", 3)
    return badge + text(0, 3.3, str(number), 9, "muted" if faint else "reverse", bold=True, anchor="middle")
