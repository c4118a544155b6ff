"""A plan's fleet as cells, before and after."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

_MOST_NAMED = 60
_SIGNS = {"freed": "✓", "added": "+", "drained": "✓", "unsafe": "!", "regressed": "!"}
_MARKS = {
    "freed": "Freed", "added": "New", "drained": "Drained in a wave", "unsafe": "Not safe to drain",
    "regressed": "Has a pod that would stop fitting",
}  # fmt: skip


class Cell(NamedTuple):
    name: str
    style: str
    sign: str
    text: str


class FleetDrawing(NamedTuple):
    """Each side's title with its cells, and a cell for each mark that they have."""

    sides: list[tuple[str, list[Cell]]]
    legend: list[Cell]
    is_named: bool


def draw_fleet(nodes: Sequence[Mapping[str, Any]]) -> FleetDrawing:
    is_changed = any(each["before"] != each["after"] for each in nodes)
    after = [_cell(each, each["after"], each["mark"]) for each in nodes if each["after"]]
    before = [_cell(each, each["before"], "") for each in nodes if each["before"]]
    marks = dict.fromkeys(each["mark"] for each in nodes if each["mark"])
    legend = [Cell(_MARKS[mark], f"use-0 marked-{mark}", _SIGNS[mark], "") for mark in marks]
    sides = [("Before", before), ("After", after)] if is_changed else [("Now", after)]
    return FleetDrawing(sides, legend, len(nodes) <= _MOST_NAMED)


def _cell(node: Mapping[str, Any], use: Mapping[str, int], mark: str) -> Cell:
    used, total, pods = use["devices"], node["devices"], use["pods"]
    level = 0 if not used else 3 if used == total else 1 if used * 2 <= total else 2
    text = f"{used:,} of {total:,} in use" if total else f"{pods:,} pod{'' if pods == 1 else 's'}"
    style = f"use-{level if total else 'none'}" + (f" marked-{mark}" if mark else "")
    return Cell(node["name"], style, _SIGNS.get(mark, ""), text)
