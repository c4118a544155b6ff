"""The inside of a card: its strip of slices, with each partition laid under the slices that it takes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby
from string import digits

from allocator.explain.insight.drawing.layout import Box, fixed, stack
from allocator.explain.insight.drawing.svg import hatching, moved, rect, text, titled, width_of
from allocator.explain.insight.drawing.tiles import CELL, Data, Tiles
from allocator.values.prose import listed

_GUTTER, _SLOT, _NARROWEST, _GAP = 76, 42, 34, 3


def has_room(slots: Sequence[Data], room: float) -> bool:
    return 0 < len(slots) * _NARROWEST <= room - _GUTTER


def is_laid_out(device: Data) -> bool:
    """Whether it takes one unbroken run of slices, and needs no room for bars."""
    slots = device["slots"]
    return bool(slots) and slots[-1] - slots[0] == len(slots) - 1 and not device["bars"]


def strip(slots: Sequence[Data], partitions: Sequence[Data], tiles: Tiles, room: float) -> Box:
    step = min(_SLOT * tiles.stretch, (room - _GUTTER) / len(slots))
    width = _GUTTER + step * len(slots) - _GAP

    def draw(label: str, row: Sequence[Data], *_: float) -> str:
        parts = [titled(label, text(0, 12.5, label, 10, "muted", room=_GUTTER - 4))]
        for each in row:
            cell = tiles.cell(each, step * len(each["slots"]) - _GAP, "" if each["profile"] else each["name"])
            parts.append(moved(_GUTTER + step * each["slots"][0], 0, cell.markup()))
        return "".join(parts)

    rows = [Box(width, CELL, partial(draw, label, row)) for label, row in _rows(partitions)]
    return stack([_slices(slots, step, width), stack(rows, _GAP), holder_lines(slots, width)])


def holder_lines(slots: Sequence[Data], width: float) -> Box:
    """Who holds which slices, in words."""
    runs: dict[str, list[str]] = {}
    for held_by, run in groupby(slots, key=lambda slot: slot["holders"]):
        first, *rest = map(_number, run)
        if held_by:
            runs.setdefault(listed(held_by), []).append("\u2013".join([first, *rest[-1:]]))
    lines = []
    for holder, own in runs.items():
        which = f"{'slice' if ''.join(own).isdigit() and len(own) == 1 else 'slices'} {', '.join(own)}"
        indent = min(max(_GUTTER, width_of(which, 10) + 8), width / 2)
        line = text(0, 10, which, 10, "muted", room=indent) + text(indent, 10, holder, 10, "busy", room=width - indent)
        lines.append(fixed(width, 13, titled(f"{holder}: {which}", line)))
    return stack(lines, 1)


def _slices(slots: Sequence[Data], step: float, width: float) -> Box:
    family = slots[0]["name"].rpartition("/")[2].rstrip(digits).rstrip("-")
    family = family if width_of(family, 10) < _GUTTER - 4 else "slice"
    parts = [text(0, 14, family, 10, "muted")]
    for place, slot in enumerate(slots):
        held_by, size = slot["holders"], step - _GAP
        shape = rect(0, 0, size, 21, "held" if held_by else "inner", 2) + (hatching(0, 15, size, 6) if held_by else "")
        shape += text(size / 2, 12 if held_by else 14, _number(slot), 10, anchor="middle", bold=bool(held_by))
        title = f"{slot['name']}: {f'held by {listed(held_by, 8)}' if held_by else 'not held'}"
        parts.append(moved(_GUTTER + step * place, 0, titled(title, shape)))
    return fixed(width, 21, "".join(parts))


def _number(slot: Data) -> str:
    name: str = slot["name"]
    return name[len(name.rstrip(digits)) :]


def _rows(partitions: Sequence[Data]) -> Iterator[tuple[str, list[Data]]]:
    """A row for each profile, narrowest first, and more where its placements overlap."""
    kinds: dict[tuple[int, str], list[list[Data]]] = {}
    for each in sorted(partitions, key=lambda each: each["slots"]):
        rows = kinds.setdefault((len(each["slots"]), each["profile"]), [])
        row = next((row for row in rows if row[-1]["slots"][-1] < each["slots"][0]), None)
        if row is None:
            rows.append([each])
        else:
            row.append(each)
    for (size, profile), rows in sorted(kinds.items(), key=lambda pair: pair[0]):
        yield from ((profile or f"{size} wide", row) for row in rows)
