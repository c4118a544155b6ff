"""The whole picture: heading, hardware, unmet constraints, legend and notes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from allocator.explain.insight.arguments import refusal
from allocator.explain.insight.drawing import symbols
from allocator.explain.insight.drawing.frames import Frames, frame
from allocator.explain.insight.drawing.layout import Box, fixed, flow, paragraph, stack
from allocator.explain.insight.drawing.paint import FONT
from allocator.explain.insight.drawing.svg import element, moved, rect, text, titled, width_of
from allocator.explain.insight.drawing.tiles import Data, Link, Tiles, outcome
from allocator.values.prose import listed, plural

_WIDTH, _MARGIN = 950, 8
_ROOM = _WIDTH - 2 * _MARGIN
_MOST_VALUES = 24
_STRETCHES = (1.5, 1.3, 1.15, 1.04, 1)
_NOT_TOGETHER = (
    "Where a value has enough for each request alone, the requests compete for its devices, counters or capacity, "
    "or another constraint rules it out."
)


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
    return ", ".join([plural(len(devices), "device"), *(f"{states[s]:,} {s}" for s in symbols.STATES if states[s])])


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
        mark = symbols.STATES["unusable"][1] if side["short"] else symbols.CANDIDATE
        width = min(width_of(words, 10), 260) + 17
        line = moved(5, 7, mark) + text(15, 10.5, words, 10, "bad" if side["short"] else "text", room=width - 15)
        names = listed((each.rpartition("/")[2] for each in side["devices"]), 32)
        lines.append(fixed(width, 14, titled(f"{words}. {names}", line)))
    return frame(group["value"], stack(lines, 1), _ROOM - 16, "inner", title=group["value"])


def _legend(tiles: Tiles, tree: Data, unmet: bool) -> Iterator[tuple[str, str]]:
    """Only the marks that the picture has."""
    devices, groups = tiles.devices.values(), list(_groups(tree))
    states, outcomes = {each["state"] for each in devices}, set(map(outcome, devices))
    yield from ((mark, words) for state, (words, mark) in symbols.STATES.items() if state in states)
    others = (
        (any(each["inferred"] for each in devices), symbols.INFERRED, "NUMA node inferred from the PCIe root"),
        (any(each["kind"] == "core" for each in groups), symbols.CORE, "CPUs of one core, by number"),
        (any(each["linked"] for each in groups), symbols.LINK, "In several groups, by a list attribute"),
        ("chosen" in outcomes, symbols.CHOSEN, "Chosen"),
        ("candidate" in outcomes, symbols.CANDIDATE, "Suits a request on its own"),
        (unmet, symbols.UNMET, "Too few for the constraint"),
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
