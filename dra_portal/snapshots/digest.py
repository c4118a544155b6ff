"""The few figures of a snapshot that its overview and its cluster's chart need. The import stores them."""

from collections.abc import Sequence
from typing import Any

from dra_portal.snapshots.listings import COUNTS
from dra_portal.snapshots.tables import Row

MAX_EXAMPLES = 3
MAX_CLASSES = 100


def digest(workloads: Sequence[Row], by_class: Sequence[Row]) -> dict[str, Any]:
    """A pending workload that fits is not stuck: the scheduler may not have reached it yet."""
    counted = [each for each in workloads if "countedWith" not in each]
    stuck = [each for each in counted if each["verdict"] != "schedulable"]
    classes = [{key: row[key] for key in ("name", *COUNTS)} for row in busiest_first(by_class)[:MAX_CLASSES]]
    return {"stuck": len(stuck), "gated": len(workloads) - len(counted), "causes": _by_cause(stuck), "classes": classes}


def busiest_first(rows: Sequence[Row]) -> list[Row]:
    return sorted(rows, key=lambda row: (-row["held"], -row["total"]))


def _by_cause(stuck: Sequence[Row]) -> list[Row]:
    groups: dict[str | None, list[Row]] = {}
    for each in stuck:
        groups.setdefault(each["cause"]["code"] if each["cause"] else None, []).append(each)
    return [
        {
            "cause": cause,
            "count": len(group),
            "waitingHelps": sum(each["waitingHelps"] is True for each in group),
            "waitingUnknown": sum(each["waitingHelps"] is None for each in group),
            "provisionable": sum(each["verdict"] == "provisionable" for each in group),
            "examples": [{key: each[key] for key in ("kind", "namespace", "name")} for each in group[:MAX_EXAMPLES]],
        }
        for cause, group in sorted(groups.items(), key=lambda pair: -len(pair[1]))
    ]
