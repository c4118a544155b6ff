"""A snapshot's ClusterQueues, each with the Workloads that wait in it."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

import allocator
from dra_portal.snapshots import cache, listings
from dra_portal.snapshots.models import Snapshot
from dra_portal.snapshots.tables import Row, Table

MAX_WAITING = 10


def rows(cluster: allocator.Cluster, settings: Mapping[str, Any], workloads: Sequence[Row]) -> list[Row]:
    """Cohort by cohort, and then those in none."""
    waiting: dict[str | None, list[Row]] = {}
    for each in workloads:
        if each["kind"] == "Workload":
            brief = {key: each[key] for key in ("kind", "namespace", "name", "verdict")}
            cause = each["cause"] and each["cause"]["code"]
            waiting.setdefault(each["kueue"]["clusterQueue"], []).append(
                brief | {"cause": cause} | _once_admitted(each["kueue"])
            )
    found = allocator.list_queues(cluster, settings=settings)
    return [
        row | {"waiting": (own := waiting.get(row["name"], []))[:MAX_WAITING], "waitingCount": len(own)}
        for row in sorted(found, key=lambda row: (row["cohort"] is None, row["cohort"] or ""))
    ]


def _once_admitted(result: Row) -> Row:
    """The Workloads that Kueue preempts for a waiting one, and the topology domains that it gets."""
    topologies = [each["topology"] for each in result["podSets"] if each["topology"]]
    return {
        "victims": result["preemption"]["victims"] if result["preemption"] else [],
        "domains": [domain for each in topologies for domain in each["domains"]],
    }


def table(snapshot: Snapshot) -> Table:
    """A snapshot from before queues were listed has none stored, and had no settings."""
    cache.require_imported(snapshot)
    if "queues" in snapshot.summary:
        return cache.table(snapshot, listings.QUEUES)
    with cache.engine(snapshot) as cluster:
        return Table(listings.QUEUES, msgspec.json.encode(rows(cluster, {}, [])))
