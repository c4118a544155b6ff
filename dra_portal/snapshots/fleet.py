"""The fleet map: a cell for each node, with its use or with what stops one workload there."""

from collections import Counter
from typing import Any
from weakref import WeakKeyDictionary

from django.core.exceptions import ValidationError

import allocator
from dra_portal.common.errors import refusals_as_invalid
from dra_portal.snapshots import cache, listings, terms
from dra_portal.snapshots.models import Snapshot
from dra_portal.snapshots.tables import Row, Table, natural_key

CAUSES_SECONDS = 5.0
UNDECIDED = "SearchIncomplete"
_MAX_REMEMBERED = 16
_COUNTED_AS = {"shared": "held", "blocked": "held"}

_causes: WeakKeyDictionary[allocator.Cluster, dict[tuple[str | None, str | None], Row]] = WeakKeyDictionary()
_tallies: WeakKeyDictionary[Table, dict[str, Counter[tuple[str, str]]]] = WeakKeyDictionary()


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
    return found | {
        "class": device_class or None,
        "countsPlacements": partitioned,
        "workload": causes and causes["workload"],
        "causes": causes["causes"] if causes else [],
    }


def _arrange(groups: list[Row], nodes: Table) -> None:
    """Puts node-2 before node-10, and adds each node's taints: its free devices are not for every pod."""
    taints = dict(zip(nodes.column("name"), nodes.column("taints"), strict=True))
    groups.sort(key=lambda group: (group["value"] is None, natural_key((group["value"] or "",))))
    for group in groups:
        group["nodes"].sort(key=lambda cell: natural_key((cell["name"],)))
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
