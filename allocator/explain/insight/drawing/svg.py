"""SVG elements. All text passes through `escape`."""

from __future__ import annotations

import html
import re
import unicodedata
from collections.abc import Iterator

from allocator.explain.insight.drawing.paint import PAINTS

_NOT_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")
# Widths in ems, which err on the wide side because the reader's font is not known.
_WIDTHS = (
    dict.fromkeys("ijl.,:;'|! ", 0.31)
    | dict.fromkeys('frt-/()[]I"`', 0.41)
    | dict.fromkeys("mwMW@%…", 0.96)
    | dict.fromkeys("ABCDGHNOQRUVX+=<>&", 0.74)
)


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
