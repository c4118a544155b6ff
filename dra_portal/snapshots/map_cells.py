"""The fleet map as HTML. Cells are written here, since a template takes too long over thousands of them."""

from collections import Counter
from collections.abc import Callable
from html import escape
from string import ascii_uppercase
from typing import Any, NamedTuple

from django.utils.safestring import mark_safe

from dra_portal.common.causes import cause_title
from dra_portal.snapshots.fleet import UNDECIDED
from dra_portal.snapshots.tables import Row

MAX_NAMED_CELLS = 120
MAX_ROOMY_CELLS = 1500
_HUES = 7
_PLACEMENTS = {"free": "placements free", "held": "held or overlapped"}


class Look(NamedTuple):
    """Besides its colour, a cell has a mark, or a shape that its style gives it."""

    title: str
    style: str
    mark: str = ""


_USE = {
    "free": Look("All free", "use-0"),
    "most": Look("More than half free", "use-1"),
    "some": Look("Half or fewer free", "use-2"),
    "full": Look("None free", "use-3"),
    "out": Look("Tainted or unusable", "use-out"),
    "none": Look("No such devices", "use-none"),
}
_ANSWERS = {
    "Fits": Look("Fits", "fits", "✓"),
    UNDECIDED: Look("Not known: the search ran out of time", "use-none", "?"),
}
_USE_NOT_KNOWN = {key: _USE[key]._replace(title=f"{_USE[key].title}, at best") for key in ("free", "most", "some")}


def drawn(fleet: dict[str, Any], address: Callable[[str], str], only: str, free_is_known: bool) -> dict[str, Any]:
    """The legend, and each group's cells. `only` keeps the cells of one entry of the legend."""
    key_of: Callable[[Row], str] = (lambda cell: cell["cause"] or UNDECIDED) if fleet["workload"] else _use
    keyed = [[(key_of(cell), cell) for cell in group["nodes"]] for group in fleet["groups"]]
    counts = Counter(key for cells in keyed for key, _ in cells)
    looks = _cause_looks(counts) if fleet["workload"] else _USE
    only = only if only in counts else ""
    shown_count = counts[only] if only else counts.total()
    named = shown_count <= MAX_NAMED_CELLS
    units, groups = _PLACEMENTS if fleet["countsPlacements"] else {"free": "free"}, []
    if not free_is_known:
        units = units | {"free": f"{units['free']} at most"}
        looks = looks if fleet["workload"] else looks | _USE_NOT_KNOWN
    for group, cells in zip(fleet["groups"], keyed, strict=True):
        if shown := [_cell(cell, looks[key], address, named, units) for key, cell in cells if only in ("", key)]:
            groups.append(group | {"html": mark_safe("".join(shown))})
    legend = [{"key": key, "count": counts[key], **look._asdict()} for key, look in looks.items() if counts[key]]
    return {
        "groups": groups,
        "legend": legend,
        "named": named,
        "dense": shown_count > MAX_ROOMY_CELLS,
        "only": only,
        "free": units["free"],
    }


def _use(cell: Row) -> str:
    total, free = cell["total"], cell["free"]
    if not free:
        return "full" if cell["held"] else "out" if total else "none"
    return "free" if free == total else "most" if 2 * free > total else "some"


def _cause_looks(counts: Counter[str]) -> dict[str, Look]:
    causes = [code for code, _ in counts.most_common() if code not in _ANSWERS]
    return _ANSWERS | {
        code: Look(cause_title(code), f"hue-{index % _HUES}", ascii_uppercase[index % 26])
        for index, code in enumerate(causes)
    }


def _restriction(cell: Row) -> str:
    if not cell["ready"]:
        return "not ready"
    return "cordoned" if cell["unschedulable"] else "node is tainted" if cell["taints"] else ""


def _cell(cell: Row, look: Look, address: Callable[[str], str], named: bool, units: dict[str, str]) -> str:
    name = escape(cell["name"])
    if cell["cause"]:
        short = words = escape(look.title)
    else:
        short = f"{cell['free']} of {cell['total']} {units['free']}" if cell["total"] else "none"
        more = "".join(
            [f", {cell[state]} {units.get(state, state)}" for state in ("held", "tainted", "unusable") if cell[state]]
        )
        words = short + more if cell["total"] else look.title
    if restriction := _restriction(cell):
        words += f", {restriction}"
        short = short if cell["cause"] else f"{short}, {restriction}"
    start = f'<a href="{escape(address(cell["name"]))}" title="{name}: {words}"'
    if named:
        swatch = f'<i class="cell {look.style}" aria-hidden="true">{look.mark}</i>'
        return f'{start} class="tile">{swatch}<b>{name}</b> <small>{short}</small></a>'
    label = f' aria-label="{name}: {words}"' if look.mark else ""
    return f'{start}{label} class="cell {look.style}">{look.mark}</a>'
