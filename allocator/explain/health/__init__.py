"""Health findings: what is wrong with a cluster, whether or not a pod is stuck on it yet."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from allocator.explain.health import claims, classes, nodes, pools, quotas
from allocator.explain.health.catalogue import ABSENT_KIND, CATALOGUE, SEVERITIES, Sighting
from allocator.pipeline.cluster import Cluster
from allocator.pipeline.queueing import AnySettings

_MOST_OBJECTS = 20
_CHECKED_KINDS = (
    "Node", "Pod", "ResourceSlice", "DeviceClass", "DeviceTaintRule", "ResourceClaim", "ResourceClaimTemplate",
)  # fmt: skip


def _missing_kinds(cluster: Cluster) -> Iterator[Sighting]:
    if gap := cluster.objects.record.gap(*_CHECKED_KINDS):
        yield Sighting("SnapshotIncomplete", "", (), f"{gap} The checks that need them were not made.")


_CHECKS = (_missing_kinds, *pools.CHECKS, *nodes.CHECKS, *claims.CHECKS, *classes.CHECKS)


def findings(cluster: Cluster, settings: AnySettings = None) -> list[dict[str, Any]]:
    """Most severe first. Like cases are one finding, which describes the first and counts the rest."""
    groups: dict[tuple[str, str], list[Sighting]] = {}
    for sightings in (*(check(cluster) for check in _CHECKS), quotas.sightings(cluster, settings)):
        for sighting in sightings:
            if ABSENT_KIND.get(sighting.code) not in cluster.objects.record.missing:
                groups.setdefault((sighting.code, sighting.group), []).append(sighting)
    found = []
    for (code, _), alike in groups.items():
        severity, advice = CATALOGUE[code]
        more = len(alike) - 1
        found.append(
            {
                "code": code,
                "severity": severity,
                "message": alike[0].message + f" The same goes for {more:,} more." * bool(more),
                "objects": list(dict.fromkeys(name for each in alike for name in each.objects))[:_MOST_OBJECTS],
                "count": len(alike),
                "advice": advice,
            }
        )
    return sorted(found, key=lambda each: (SEVERITIES.index(str(each["severity"])), each["code"]))
