"""The fleet map: what each node's cell counts, and how it is shown."""

from collections import Counter
from collections.abc import Callable
from html import escape
from string import ascii_uppercase
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from django.core.exceptions import ValidationError
from django.utils.safestring import mark_safe

import allocator
from allocator import cause_title
from dra_portal.common.errors import refusals_as_invalid
from dra_portal.snapshots import cache, listings, tenants, terms
from dra_portal.snapshots.models import Snapshot
from dra_portal.snapshots.tables import Row, Table

CAUSES_SECONDS = 5.0
UNDECIDED = "SearchIncomplete"
_MAX_REMEMBERED = 16
_COUNTED_AS = {"shared": "held", "blocked": "held"}

_causes: WeakKeyDictionary[allocator.Cluster, dict[tuple[str | None, str | None], Row]] = WeakKeyDictionary()
_tallies: WeakKeyDictionary[Table, dict[str, Counter[tuple[str, str]]]] = WeakKeyDictionary()
MAX_NAMED_CELLS = 120
MAX_ROOMY_CELLS = 1500
_HUES = 7
_PLACEMENTS = {"free": "placements free", "held": "held or overlapped"}


def fleet_map(
    snapshot: Snapshot,
    group_by: str | None = None,
    device_class: str | None = None,
    pod: str | None = None,
    claim: str | None = None,
) -> dict[str, Any]:
    """`pod` and `claim` are `namespace/name`. With `device_class`, the counts are of that class's published devices."""
    with cache.engine(snapshot) as cluster, refusals_as_invalid():
        causes = _causes_of(snapshot, cluster, pod or None, claim or None) if pod or claim else None
        found = allocator.fleet_map(cluster, group_by or None, causes)
    _arrange(found["groups"], cache.table(snapshot, listings.NODES))
    partitioned = False
    if device_class:
        totals = cache.table(snapshot, listings.INVENTORY["class"]).select({"name": device_class})
        if not totals:
            raise ValidationError({"class": f"there is no DeviceClass `{device_class}`"})
        partitioned = totals[0]["partitioned"]
        _recount(found["groups"], _tally(snapshot, device_class))
    return tenants.readable(snapshot, found) | {
        "class": device_class or None,
        "countsPlacements": partitioned,
        "workload": causes and causes["workload"],
        "causes": causes["causes"] if causes else [],
    }


def _arrange(groups: list[Row], nodes: Table) -> None:
    """Puts node-2 before node-10, and adds each node's taints: its free devices are not for every pod."""
    taints = dict(zip(nodes.column("name"), nodes.column("taints"), strict=True))
    groups.sort(key=lambda group: (group["value"] is None, allocator.natural_key(group["value"] or "")))
    for group in groups:
        group["nodes"].sort(key=lambda cell: allocator.natural_key(cell["name"]))
        for cell in group["nodes"]:
            cell["taints"] = taints.get((cell["name"],), ())


def _causes_of(snapshot: Snapshot, cluster: allocator.Cluster, pod: str | None, claim: str | None) -> Row:
    known = _causes.setdefault(cluster, {})
    if (pod, claim) in known:
        return known[pod, claim]
    under = terms.arguments(snapshot)
    found = allocator.node_causes(
        cluster, pod=pod, claim=claim, **under, control=allocator.Control(seconds=CAUSES_SECONDS)
    )
    if all(each["code"] != UNDECIDED for each in found["causes"]):  # else another try may get further
        if len(known) >= _MAX_REMEMBERED:
            del known[next(iter(known))]
        known[pod, claim] = found
    return found


def _tally(snapshot: Snapshot, device_class: str) -> Counter[tuple[str, str]]:
    """The class's devices by node and state. A partition counts as held when one that overlaps it is."""
    devices = cache.table(snapshot, listings.DEVICES)
    known = _tallies.setdefault(devices, {})
    if device_class not in known:
        rows = zip(*map(devices.column, ("node", "state", "classes")), strict=True)
        known[device_class] = Counter(
            (node[0], _COUNTED_AS.get(state, state))
            for node, (state,), classes in rows
            if node and device_class in classes
        )
    return known[device_class]


def _recount(groups: list[Row], tally: Counter[tuple[str, str]]) -> None:
    states = listings.COUNTS[1:]
    for group in groups:
        for cell in group["nodes"]:
            cell.update(_with_totals({state: tally.get((cell["name"], state), 0) for state in states}))
        group.update(_with_totals({state: sum([cell[state] for cell in group["nodes"]]) for state in states}))


def _with_totals(counts: dict[str, int]) -> Row:
    total = sum(counts.values())
    return {**counts, "total": total, "used": round(counts["held"] / total, 3) if total else None}


class Look(NamedTuple):
    """How a cell is drawn. Besides its colour it has a mark, or a shape that its style gives it."""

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
