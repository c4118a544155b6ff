"""Draws devices: a tile for each, and the partitions of a card as strips."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import groupby
from string import digits
from typing import Any

from allocator.explain.suggestions import value_text
from allocator.output.drawing import svg
from allocator.output.drawing.svg import (
    Box,
    element,
    escape,
    fixed,
    hatching,
    moved,
    rect,
    stack,
    text,
    titled,
    width_of,
)
from allocator.values.prose import listed

Data = Mapping[str, Any]
Link = Callable[[Data], str | None]
CELL, BAR = 18, 21
_TILE, _TILE_HEIGHT, _ANSWER = 138, 51, 16
_MOST_BARS = 4
_GUTTER, _SLOT, _NARROWEST, _GAP = 76, 42, 34, 3


class Tiles:
    """The drawings of one topology's devices.

    `reasons` numbers the reasons for which some are rejected. Devices that a selector rejects are drawn faintly, unless
    that is all there is to see or is the cause.
    """

    def __init__(self, topology: Data, link: Link | None, stretch: float) -> None:
        devices = topology["devices"]
        self.devices = {each["id"]: each for each in devices}
        self.stretch = stretch
        answers = [each["answer"] for each in devices if each["answer"]]
        self._answered = bool(answers)
        further = any(each["step"] not in ("class", "selector") for each in answers)
        self._faint = (
            ("class", "selector") if further and topology["answer"]["cause"] != "SelectorMismatch" else ("class",)
        )
        rejected = {each["label"]: each["step"] in self._faint for each in answers if each["outcome"] == "rejected"}
        labels = sorted(rejected, key=rejected.__getitem__)
        self.reasons = {label: svg.numbered(n, rejected[label]) for n, label in enumerate(labels, 1)}
        self._link = link

    def tile(self, device: Data) -> Box:
        width = _TILE * self.stretch
        height = _TILE_HEIGHT + BAR * len(device["bars"][:_MOST_BARS]) + _ANSWER * self._answered
        return Box(
            width, height, lambda *_: self._device(device, width, height, self._tile_body(device, width, height))
        )

    def cell(self, device: Data, width: float, label: str = "") -> Box:
        return Box(width, CELL, lambda *_: self._device(device, width, CELL, self._cell_body(device, width, label)))

    def cells(self, devices: Sequence[Data], labels: Sequence[str]) -> list[Box]:
        """Cells of one width, which suits the longest label."""
        width = min(max(width_of(label, 10) for label in labels), 150) + 23 + 14 * self._answered
        return [self.cell(device, width, label) for device, label in zip(devices, labels, strict=True)]

    def _is_faint(self, device: Data) -> bool:
        return bool(device["answer"]) and device["answer"]["step"] in self._faint

    def _tile_body(self, device: Data, width: float, height: float) -> str:
        paint, room, name = "muted" if self._is_faint(device) else "text", width - 16, device["name"]
        size = next((size for size in (11.5, 10.5) if width_of(name, size, True) <= room - 10), 9.5)
        parts = [
            moved(12, 13, svg.STATES[device["state"]][1]),
            text(22, 17, name, size, paint, room=room - 10, bold=True),
            text(8, 31, _description(device), 10, "muted", room=room + 4),
            text(8, 44, _status(device), 10, paint, room=room - (10 if device["inferred"] else 0)),
            moved(width - 10, 40, svg.INFERRED if device["inferred"] else ""),
            *(
                moved(8, _TILE_HEIGHT - 3 + BAR * n, bar(each, room))
                for n, each in enumerate(device["bars"][:_MOST_BARS])
            ),
            moved(14, height - 12, self._answer(device, room - 13)),
        ]
        return "".join(parts)

    def _cell_body(self, device: Data, width: float, label: str) -> str:
        mark, paint = self._mark(device), "muted" if self._is_faint(device) else "text"
        return (
            moved(10, CELL / 2, svg.STATES[device["state"]][1])
            + text(18, 12.5, label, 10, paint, room=width - 20 - (15 if mark else 0))
            + moved(width - 10, CELL / 2, mark)
        )

    def _mark(self, device: Data) -> str:
        if outcome(device) == "rejected":
            return self.reasons[device["answer"]["label"]]
        return {"chosen": svg.CHOSEN, "candidate": svg.CANDIDATE}.get(outcome(device), "")

    def _answer(self, device: Data, room: float) -> str:
        kind = outcome(device)
        if kind in ("", "ignored"):
            return text(-6, 3.5, kind and "not a requested class", 10, "muted", room=room + 19)
        label = device["answer"]["label"].replace("`", "")
        words = {"chosen": f"for {label}", "candidate": f"suits {label}"}.get(kind, label)
        paint = "muted" if self._is_faint(device) else "bad" if kind == "rejected" else "accent"
        return self._mark(device) + text(11, 3.5, words, 10, paint, room=room, bold=kind == "chosen")

    def _device(self, device: Data, width: float, height: float, body: str) -> str:
        kind, radius = outcome(device), 3 if height == CELL else 5
        shape = rect(0, 0, width, height, "ignored" if self._is_faint(device) else device["state"], radius)
        shape += rect(0, 0, width, height, "chosen", radius) if kind == "chosen" else ""
        name = ". ".join(_headlines(device))
        content = f"<title>{escape(chr(10).join([*_headlines(device), *_details(device)]))}</title>{shape}{body}"
        attributes = {"class": "topo-device", "data-device": device["id"], "data-state": device["state"]}
        attributes |= {"data-outcome": kind} if kind else {}
        if href := self._link and self._link(device):
            return element("a", {**attributes, "href": href, "aria-label": name}, content)
        return element("g", {**attributes, "role": "img", "aria-label": name}, content)


def outcome(device: Data) -> str:
    return str(device["answer"]["outcome"]) if device["answer"] else ""


def bar(amount: Data, width: float) -> str:
    """A capacity or a counter. Long amounts give way to a percentage."""
    name, figures = amount["name"].rpartition("/")[2], f"{amount['used']}/{amount['total']}"
    if width_of(name + figures, 9.5) > width - 6:
        figures = (
            f"{amount['share']:.0%}" if amount["share"] in (0, 1) else f"{min(max(amount['share'], 0.01), 0.99):.0%}"
        )
    return titled(
        _amount_text(amount),
        text(0, 10, name, 9.5, "muted", room=width - width_of(figures, 9.5) - 4)
        + text(width, 10, figures, 9.5, anchor="end")
        + rect(0, 13, width, 4, "track", 2)
        + (rect(0, 13, max(width * amount["share"], 3), 4, "level", 2) if amount["share"] else ""),
    )


def _amount_text(amount: Data) -> str:
    held = f", by {listed(amount['holders'], 8)}" if amount["holders"] else ""
    return f"{amount['name']}: {amount['used']} of {amount['total']} used{held}"


def _description(device: Data) -> str:
    """What it is: its kind, and its product or else its driver."""
    product = device["product"].removeprefix("NVIDIA ")
    if product == device["driver"] and device["kind"]:
        product = next((str(value) for name, value in device["attributes"].items() if name.endswith("ifName")), "")
    return " · ".join(filter(None, [device["kind"], device["profile"] or product]))


def _status(device: Data) -> str:
    held_by = device["holders"]
    if held_by:
        return str(held_by[0]) if len(held_by) == 1 else f"{len(held_by)} holders"
    if device["state"] == "tainted":
        return f"taint {device['taints'][0].rpartition('/')[2]}"
    return str(device["state"])


def _headlines(device: Data) -> Iterator[str]:
    yield f"{device['name']} ({', '.join(filter(None, [device['product'], device['profile']]))})"
    state = device["state"].capitalize()
    if device["holders"]:
        yield f"{state} by {listed(device['holders'], 8)}"
    else:
        yield f"{state}: {device['reason']}" if device["reason"] else state
    if device["answer"]:
        for each in device["answer"]["requests"]:
            yield f"Request {each['request']}: {each['reason']}"
    if device["inferred"]:
        yield device["inferred"].rstrip(".")


def _details(device: Data) -> Iterator[str]:
    yield f"\nPool {device['driver']}/{device['pool']}"
    yield from (f"Taint {each}" for each in device["taints"])
    yield from device["remarks"]
    yield from map(_amount_text, device["bars"])
    fields = {**({} if device["bars"] else device["capacity"]), **device["attributes"]}
    yield from (f"{name}: {value_text(value)}" for name, value in fields.items())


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
