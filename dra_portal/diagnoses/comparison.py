"""What changed between two snapshots of a cluster, as one list."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import msgspec
from django.conf import settings
from django.core.exceptions import ValidationError

import allocator
from dra_portal.diagnoses import history
from dra_portal.snapshots import cache, listings, tenants
from dra_portal.snapshots.models import Snapshot
from dra_portal.snapshots.tables import Row, Table

_ENDINGS = ("unstuck", "removed", "released", "vanished")
_OUTCOMES = {
    "running": "It is running.",
    "scheduled": "It is scheduled.",
    "allocated": "It is allocated.",
    "admitted": "Kueue has given it quota.",
    "deactivated": "It is deactivated.",
    "finished": "It has finished.",
    "fits": "It is still pending, but fits.",
    "gone": "It is gone: deleted, or replaced under another name.",
}


@dataclass(frozen=True)
class Comparison:
    old: Snapshot
    new: Snapshot
    table: Table
    counts: dict[str, dict[str, int]]
    notes: list[str]


def baseline(snapshot: Snapshot, other: str | None) -> Snapshot | None:
    """The snapshot with the id `other`, or else the one before, if there is one."""
    siblings = history.imported_siblings(snapshot)
    if not other:
        return siblings.exclude(snapshot.later()).exclude(pk=snapshot.pk).first()
    valid = other.isascii() and other.isdigit() and len(other) < 19
    if found := valid and siblings.exclude(pk=snapshot.pk).filter(pk=other).first():
        return found
    raise ValidationError({"with": "Give the id of another imported snapshot of this cluster."})


def compare(one: Snapshot, other: Snapshot) -> Comparison:
    """Always from the older to the newer."""
    old, new = sorted((one, other), key=lambda each: each.position)
    return _compare(old, new, old.contents_key, new.contents_key)


@lru_cache(settings.CACHED_CLUSTERS)
def _compare(old: Snapshot, new: Snapshot, *_keys: object) -> Comparison:
    before, after = (cache.table(each, listings.DIAGNOSIS).select({})[:] for each in (old, new))
    with cache.engine(old) as old_cluster, cache.engine(new) as new_cluster:
        found = allocator.diff(old_cluster, new_cluster, before, after)
    for part in ("pods", "claims", "workloads") if new.tenant else ():
        found[part] = {
            key: [row for row in rows if row["namespace"] in new.namespaces] for key, rows in found[part].items()
        }
    table = Table(listings.CHANGES, msgspec.json.encode(tenants.readable(new, list(_rows(found, old.pk, new.pk)))))
    counts = {part: {change: len(rows) for change, rows in found[part].items()} for part in _DESCRIBERS}
    return Comparison(old, new, table, counts, [*tenants.readable(new, found["notes"]), *_notes(old, new)])


def _notes(old: Snapshot, new: Snapshot) -> Iterator[str]:
    if any(old.summary[key] != new.summary[key] for key in ("kubernetes", "featureGates")):
        yield "The snapshots are diagnosed under different versions or feature gates, which alone can change a verdict."
    if (old.settings_used_id, old.policies_used_id) != (new.settings_used_id, new.policies_used_id):
        yield "The snapshots are diagnosed under different settings or policies, which alone can change an answer."
    for each in (old, new):
        if each.summary["skippedCount"]:
            yield f"Some objects of snapshot {each.pk} could not be read, and count as absent from it."


def _rows(found: dict[str, Any], old: int, new: int) -> Iterator[Row]:
    """A row's `snapshot` is the one in which to look its subject up."""
    for part, describe in _DESCRIBERS.items():
        for change, rows in found[part].items():
            common = {"part": part, "change": change, "snapshot": old if change in _ENDINGS else new}
            yield from ({**common, "node": None, "detail": "", **row, **describe(row)} for row in rows)


def _workload(row: Row) -> Row:
    detail = _OUTCOMES.get(row["outcome"], row["outcome"]) if "outcome" in row else row["new"]["summary"]
    return {"name": f"{row['namespace']}/{row['name']}", "detail": detail}


def _allocation(row: Row) -> Row:
    sides = [_by_pool(devices) for devices in (row["old"], row["new"]) if devices is not None]
    return {"name": row["claim"], "detail": " → ".join(sides)}


def _by_pool(devices: list[str]) -> str:
    pools: dict[str, list[str]] = {}
    for device in devices:
        pool, _, name = device.rpartition("/")
        pools.setdefault(pool, []).append(name)
    return " and ".join(f"{', '.join(names)} of {pool}" for pool, names in pools.items()) or "no devices"


def _edited(row: Row) -> Row:
    def shown(value: Any) -> str:
        return "none" if value in (None, [], {}) else msgspec.json.encode(value).decode()

    fields = (f"{each['field']}: {shown(each['old'])} → {shown(each['new'])}" for each in row.get("fields", ()))
    return {"detail": ", ".join(fields)}


def _namespaced(row: Row) -> Row:
    return {"name": f"{row['namespace']}/{row['name']}", "detail": _edited(row)["detail"] or row.get("phase") or ""}


_DESCRIBERS: dict[str, Callable[[Row], Row]] = {
    "workloads": _workload,
    "nodes": _edited,
    "pods": _namespaced,
    "claims": _namespaced,
    "classes": _edited,
    "allocations": _allocation,
    "devices": _edited,
}
