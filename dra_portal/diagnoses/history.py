"""A cluster over time, from the figures that each import stored."""

from collections.abc import Sequence
from typing import Any

from django.db.models import QuerySet

from dra_portal.jobs.models import State
from dra_portal.snapshots.listings import COUNTS
from dra_portal.snapshots.models import Snapshot
from dra_portal.snapshots.tables import Row

MAX_POINTS = 30
_WIDTH, _LEFT, _TOP, _BASE, _STUCK_TOP, _STUCK_BASE = 560, 52, 10, 130, 178, 214
_MAX_LABELS = 6


def imported_siblings(snapshot: Snapshot) -> QuerySet[Snapshot]:
    """Its cluster's snapshots, or the copies for the same tenant, newest first. Whoever sees one sees them all."""
    same = Snapshot.with_copies.filter(cluster=snapshot.cluster_id, tenant=snapshot.tenant)
    return same.filter(job__state=State.SUCCEEDED).select_related("job")


def points(snapshot: Snapshot) -> list[Row]:
    """This snapshot and those before it, oldest first."""
    return [
        {
            "snapshot": each.pk,
            "createdAt": each.created_at,
            "takenAt": each.taken_at,
            "gaps": each.gaps,
            "nodes": each.summary["counts"]["nodes"],
            "stuck": each.summary["stuck"],
            "classes": each.summary["classes"],
        }
        for each in imported_siblings(snapshot).exclude(snapshot.later())[:MAX_POINTS]
    ][::-1]


def chart(history: Sequence[Row], device_class: str) -> dict[str, Any]:
    """A column for each snapshot: the devices of one class above, and the stuck workloads below."""
    rows = [next((row for row in point["classes"] if row["name"] == device_class), None) for point in history]
    most = max((row["total"] for row in rows if row), default=0) or 1
    most_stuck = max(point["stuck"] for point in history) or 1
    step = (_WIDTH - _LEFT) / len(history)
    width, every = min(0.7 * step, 52), -(-len(history) // _MAX_LABELS)
    one_day = history[0]["takenAt"].date() == history[-1]["takenAt"].date()
    columns = []
    for index, (point, row) in enumerate(zip(history, rows, strict=True)):
        middle, stuck = _LEFT + (index + 0.5) * step, (_STUCK_BASE - _STUCK_TOP) * point["stuck"] / most_stuck
        labelled = (len(history) - 1 - index) % every == 0
        columns.append(
            point
            | {
                "counts": row,
                "middle": round(middle, 1),
                "x": round(middle - width / 2, 1),
                "segments": _segments(row, most) if row else [],
                "stuck_y": round(_STUCK_BASE - stuck, 1),
                "stuck_height": round(stuck, 1),
                "label": f"{point['takenAt']:{'%H:%M' if one_day else '%d %b'}}" if labelled else "",
            }
        )
    ticks = [{"value": value, "y": round(_BASE - (_BASE - _TOP) * value / most, 1)} for value in {0, most // 2, most}]
    return {"class": device_class, "columns": columns, "width": round(width, 1), "ticks": ticks}


def _segments(row: Row, most: int) -> list[Row]:
    segments, y = [], float(_BASE)
    for state in COUNTS[1:]:
        if height := (_BASE - _TOP) * row[state] / most:
            y -= height
            segments.append({"state": state, "y": round(y, 1), "height": round(height, 1)})
    return segments
