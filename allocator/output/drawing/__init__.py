"""Draws a node's topology as SVG: a frame for each group of devices, with a heading and a legend."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from allocator.inspection.arguments import refusal
from allocator.output.drawing import devices as strips
from allocator.output.drawing import svg
from allocator.output.drawing import svg as symbols
from allocator.output.drawing.devices import BAR, Data, Link, Tiles, bar, outcome
from allocator.output.drawing.svg import (
    FONT,
    Box,
    element,
    fixed,
    flow,
    moved,
    paragraph,
    rect,
    stack,
    text,
    titled,
    width_of,
)
from allocator.values.prose import listed, plural

_PAD, _HEAD = 8, 26
_MOST_TILES, _MOST_LINKS = 24, 3
_COUNTER = 128
_WIDTH, _MARGIN = 950, 8
_ROOM = _WIDTH - 2 * _MARGIN
_MOST_VALUES = 24
_STRETCHES = (1.5, 1.3, 1.15, 1.04, 1)
_NOT_TOGETHER = (
    "Where a value has enough for each request alone, the requests compete for its devices, counters or capacity, "
    "or another constraint rules it out."
)


class Frames:
    """The layout of a topology's groups. `marked` says that one of them fails a constraint."""

    def __init__(self, tiles: Tiles, constraints: Sequence[Data]) -> None:
        self._tiles = tiles
        self.marked = False
        self._unmet = {
            (each["text"], group["value"]): f"too few for {listed(short)}"
            for each in constraints
            for group in each["groups"]
            if (short := [side["request"] for side in group["sides"] if side["short"]])
        }
        self._cpu_digits = max((len(_cpu_number(each)) for each in tiles.devices.values()), default=0)

    def contents(self, group: Data, room: float, depth: int = 0) -> Box:
        """A group's own devices, then the groups in it, then its links."""
        devices = [self._tiles.devices[each] for each in group["devices"]]
        slots, above = group["slots"], []
        if strips.has_room(slots, room):
            above = [strips.strip(slots, list(filter(strips.is_laid_out, devices)), self._tiles, room)]
            devices = [each for each in devices if not strips.is_laid_out(each)]
        elif slots:
            above = [strips.holder_lines(slots, min(room, 3 * _COUNTER))]
        frames = [self._frame(each, room, depth) for each in group["groups"]]
        gap = 10 if depth == 0 else 4 if group["kind"] == "cache" else 6
        own = self._devices(devices)
        if depth and sum(box.width + gap for box in (*own, *frames)) - gap <= room:
            rows = [flow([*own, *frames], room, gap)]
        else:
            rows = [flow(own, room, 4 if len(own) > _MOST_TILES else 6), flow(frames, room, gap)]
        body = stack([*above, *rows, self._links(group["linked"])], gap)
        return stack([body, _counters(group["bars"], min(max(body.width, _COUNTER), room))])

    def _devices(self, devices: Sequence[Data]) -> list[Box]:
        cpus = [each for each in devices if _cpu_number(each)]
        others = [each for each in devices if not _cpu_number(each)]
        boxes = self._tiles.cells(cpus, [_cpu_number(c).zfill(self._cpu_digits) for c in cpus]) if cpus else []
        if len(others) > _MOST_TILES and not any(each["bars"] for each in others):
            return boxes + self._tiles.cells(others, [each["name"] for each in others])
        return boxes + [self._tiles.tile(each) for each in sorted(others, key=lambda each: each["kind"])]

    def _links(self, linked: Sequence[str]) -> Box:
        names = [self._tiles.devices[each]["name"] for each in linked]
        chips = []
        for label in names if len(names) <= _MOST_LINKS else [plural(len(names), "device")]:
            width = min(width_of(label, 10), 150) + 28
            chip = rect(0, 0, width, 18, "loose", 9) + moved(12, 9, symbols.LINK)
            chip += text(22, 12.5, label, 10, room=width - 27)
            chips.append(fixed(width, 18, titled(f"In this group and in others: {listed(names, 200)}", chip)))
        return flow(chips, 280, 4)

    def _frame(self, group: Data, room: float, depth: int) -> Box:
        title = group["label"] + (f" (from {group['source']})" if group["source"] else "")
        unmet = next(filter(None, (self._unmet.get((name, group["value"])) for name in group["attributes"])), "")
        self.marked |= bool(unmet)
        if group["kind"] == "core" and not group["groups"]:
            threads = stack(self._devices([self._tiles.devices[each] for each in group["devices"]]), 2)
            shape = titled(title, rect(0, 0, threads.width + 6, threads.height + 6, "unmet" if unmet else "outer"))
            return fixed(threads.width + 6, threads.height + 6, shape + moved(3, 3, threads.markup()))
        paint = {"card": "card", "unplaced": "loose", "pool": "loose"}.get(group["kind"], "inner" if depth else "outer")
        inside = self.contents(group, room - 2 * _PAD, depth + 1)
        return frame(group["label"], inside, room, paint, title=title, aside=group["detail"], unmet=unmet)


def frame(label: str, inside: Box, room: float, paint: str, *, title: str, aside: str = "", unmet: str = "") -> Box:
    """A labelled frame. What is `unmet` is written at its foot."""
    needed = max(inside.width, min(width_of(label, 11.5, True) + 1, 420), min(width_of(unmet, 10) + 1, 200))

    def draw(width: float, height: float) -> str:
        left = width - 2 * _PAD - width_of(label, 11.5, True) - 10
        parts = (
            rect(0, 0, width, height, paint, 7),
            rect(0, 0, width, height, "unmet", 7) if unmet else "",
            text(_PAD, 17.5, label, 11.5, room=width - 2 * _PAD, bold=True),
            text(width - _PAD, 17.5, aside, 10, "muted", room=left, anchor="end"),
            text(_PAD, height - 8, unmet, 10, "bad", room=width - 2 * _PAD),
        )
        name = f"{title}: {unmet}" if unmet else title
        content = titled(name, "".join(parts)) + moved(_PAD, _HEAD, inside.draw(width - 2 * _PAD, inside.height))
        return element("g", {"role": "group", "aria-label": name}, content)

    return Box(min(needed + 2 * _PAD, room), inside.height + _HEAD + _PAD + (15 if unmet else 0), draw, grows=True)


def _counters(bars: Sequence[Data], room: float) -> Box:
    columns = max(min(int((room + 10) // (_COUNTER + 4)), len(bars)), 1)
    width = (room + 10) / columns - 10
    boxes = [fixed(width, BAR - 4, bar(each, width)) for each in bars]
    return stack([flow(boxes[start : start + columns], room + 1, 10) for start in range(0, len(boxes), columns)], 3)


def _cpu_number(device: Data) -> str:
    """Empty unless the device is a single CPU."""
    return str(device["attributes"].get("dra.cpu/cpuID", ""))[:6]


def draw_topology(topology: Data, standalone: bool = False, link: Link | None = None) -> str:
    """SVG for a result of `topology`, or the `topology` of a `node_answer`. `link` gives a device's address, or None.

    A `standalone` picture is a whole file, and repeats the answer's summary.
    """
    try:
        answer = topology["answer"] or {}
        # The widest tiles that make the picture no taller.
        hardware, tiles, frames = min(
            (_laid_out(topology, link, each) for each in _STRETCHES), key=lambda x: x[0].height
        )
        name = f"Topology of {topology['node']}: {_count(topology['devices'])}"
    except (KeyError, TypeError):
        raise refusal("topology", "must be a result of topology, or the topology of a node_answer") from None
    summary = paragraph(answer.get("summary", "").replace("`", "") if standalone else "", _ROOM, 12, "text")
    page = stack(
        [
            stack(
                [_heading(topology), summary, paragraph(" ".join(answer.get("nodeReasons", ())), _ROOM, 12, "bad")], 4
            ),
            hardware if tiles.devices else _nothing(),
            *map(_constraint, answer.get("constraints", ())),
            flow([_key(*each) for each in _legend(tiles, topology["tree"], frames.marked)], _ROOM, 4),
            stack([paragraph(note, _ROOM) for note in topology["notes"]], 0),
        ],
        12,
    )
    height = round(page.height + 2 * _MARGIN)
    attributes: dict[str, object] = {
        "xmlns": "http://www.w3.org/2000/svg",
        "class": "topology",
        "viewBox": f"0 0 {_WIDTH} {height}",
        "width": _WIDTH,
        "height": height,
        "font-family": FONT,
        "role": "group",
        "aria-label": name,
    }
    content = moved(_MARGIN, _MARGIN, page.draw(_ROOM, page.height))
    if not standalone:
        return element("svg", attributes, content)
    content = titled(name, rect(0, 0, _WIDTH, height, "canvas", 0)) + content
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{element("svg", attributes, content)}\n'


def _laid_out(topology: Data, link: Link | None, stretch: float) -> tuple[Box, Tiles, Frames]:
    tiles = Tiles(topology, link, stretch)
    frames = Frames(tiles, topology["answer"]["constraints"] if topology["answer"] else ())
    return frames.contents(topology["tree"], _ROOM), tiles, frames


def _count(devices: Sequence[Data]) -> str:
    states = Counter(each["state"] for each in devices)
    return ", ".join([plural(len(devices), "device"), *(f"{states[s]:,} {s}" for s in svg.STATES if states[s])])


def _heading(topology: Data) -> Box:
    count = _count(topology["devices"])
    line = text(0, 15, topology["node"], 15, room=_ROOM - width_of(count, 11) - 20, bold=True)
    line = titled(topology["node"], line) + text(_ROOM, 15, count, 11, "muted", anchor="end")
    facts = [f"Grouped by {topology['groupBy']}"] if topology["groupBy"] else []
    facts += [f"{each['name'].rpartition('/')[2]} {each['value']}" for each in topology["fabric"]]
    return stack([fixed(_ROOM, 20, line), paragraph(" · ".join(facts), _ROOM)], 2)


def _nothing() -> Box:
    words = text(_ROOM / 2, 34, "No ResourceSlice gives this node a device.", 13, anchor="middle")
    advice = text(
        _ROOM / 2, 54, "If it should have some, check that its DRA driver runs.", 11, "muted", anchor="middle"
    )
    return fixed(_ROOM, 80, rect(0, 0, _ROOM, 80, "loose", 7) + words + advice)


def _constraint(constraint: Data) -> Box:
    """The values of a constraint's attribute, with what each request finds under each."""
    groups = constraint["groups"]
    boxes = [_value(group, constraint["kind"] == "matchAttribute") for group in groups[:_MOST_VALUES]]
    more = f"And {plural(len(groups) - _MOST_VALUES, 'more value')}." if groups[_MOST_VALUES:] else ""
    words = f"{constraint['kind']} {constraint['text']}, over {listed(constraint['requests'], 6)}"
    label, caution = "Constraint not met", _NOT_TOGETHER if _holds_alone(constraint) else ""
    room = _ROOM - 16
    inside = stack(
        [paragraph(words, room, 11, "text"), flow(boxes, room), paragraph(f"{more} {caution}".strip(), room)]
    )
    return frame(label, inside, _ROOM, "outer", title=f"{label}: {words}")


def _holds_alone(constraint: Data) -> bool:
    groups = constraint["groups"] if constraint["kind"] == "matchAttribute" else ()
    return any(not any(side["short"] for side in group["sides"]) for group in groups)


def _value(group: Data, matching: bool) -> Box:
    lines = []
    for side in group["sides"]:
        words = f"{side['request']}: {len(side['devices'])} free" + (f", needs {side['needed']}" if matching else "")
        mark = svg.STATES["unusable"][1] if side["short"] else svg.CANDIDATE
        width = min(width_of(words, 10), 260) + 17
        line = moved(5, 7, mark) + text(15, 10.5, words, 10, "bad" if side["short"] else "text", room=width - 15)
        names = listed((each.rpartition("/")[2] for each in side["devices"]), 32)
        lines.append(fixed(width, 14, titled(f"{words}. {names}", line)))
    return frame(group["value"], stack(lines, 1), _ROOM - 16, "inner", title=group["value"])


def _legend(tiles: Tiles, tree: Data, unmet: bool) -> Iterator[tuple[str, str]]:
    """Only the marks that the picture has."""
    devices, groups = tiles.devices.values(), list(_groups(tree))
    states, outcomes = {each["state"] for each in devices}, set(map(outcome, devices))
    yield from ((mark, words) for state, (words, mark) in svg.STATES.items() if state in states)
    others = (
        (any(each["inferred"] for each in devices), svg.INFERRED, "NUMA node inferred from the PCIe root"),
        (any(each["kind"] == "core" for each in groups), svg.CORE, "CPUs of one core, by number"),
        (any(each["linked"] for each in groups), svg.LINK, "In several groups, by a list attribute"),
        ("chosen" in outcomes, svg.CHOSEN, "Chosen"),
        ("candidate" in outcomes, svg.CANDIDATE, "Suits a request on its own"),
        (unmet, svg.UNMET, "Too few for the constraint"),
    )
    yield from ((mark, words) for shown, mark, words in others if shown)
    for reason, mark in tiles.reasons.items():
        yield mark, f"Rejected: {reason.replace('`', '')}"


def _groups(group: Data) -> Iterator[Data]:
    yield group
    for each in group["groups"]:
        yield from _groups(each)


def _key(mark: str, words: str) -> Box:
    width = min(width_of(words, 11) + 32, _ROOM)
    return fixed(width, 16, titled(words, moved(7, 8, mark) + text(19, 12, words, 11, "muted", room=width - 20)))
