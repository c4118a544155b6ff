"""Health findings: what is wrong with a cluster, whether or not a pod is stuck on it yet."""

from collections.abc import Iterator
from typing import Any

from allocator.cluster.cluster import Cluster
from allocator.codes import FINDINGS, SEVERITIES
from allocator.health import claims, devices, nodes, quotas
from allocator.health.occurrence import ABSENT_KIND, Occurrence
from allocator.health.templates import unusable_templates
from allocator.kueue.installation import AnySettings
from allocator.report.records import to_json
from allocator.report.whole import HealthFinding

_MOST_OBJECTS = 20
_CHECKED_KINDS = (
    "Node", "Pod", "ResourceSlice", "DeviceClass", "DeviceTaintRule", "ResourceClaim", "ResourceClaimTemplate",
)  # fmt: skip


def _missing_kinds(cluster: Cluster) -> Iterator[Occurrence]:
    if gap := cluster.objects.record.gap(*_CHECKED_KINDS):
        yield Occurrence("SnapshotIncomplete", "", (), f"{gap} The checks that need them were not made.")


_CHECKS = (
    _missing_kinds,
    *devices.POOL_CHECKS,
    *nodes.CHECKS,
    *claims.CHECKS,
    claims.missing_templates,
    *devices.CLASS_CHECKS,
    unusable_templates,
)


def findings(cluster: Cluster, settings: AnySettings = None) -> list[dict[str, Any]]:
    """Most severe first. Like cases are one finding, which describes the first and counts the rest."""
    return list(map(to_json, health_findings(cluster, settings)))


def health_findings(cluster: Cluster, settings: AnySettings) -> list[HealthFinding]:
    groups: dict[tuple[str, str], list[Occurrence]] = {}
    for occurrences in (*(check(cluster) for check in _CHECKS), quotas.occurrences(cluster, settings)):
        for occurrence in occurrences:
            if ABSENT_KIND.get(occurrence.code) not in cluster.objects.record.missing:
                groups.setdefault((occurrence.code, occurrence.group), []).append(occurrence)
    found = []
    for (code, _), alike in groups.items():
        message = alike[0].message
        if len(alike) > 1:
            message += f" The same goes for {len(alike) - 1:,} more."
        objects = list(dict.fromkeys(name for each in alike for name in each.objects))[:_MOST_OBJECTS]
        found.append(HealthFinding(code, FINDINGS[code].severity, message, objects, len(alike), FINDINGS[code].advice))
    return sorted(found, key=lambda each: (SEVERITIES.index(each.severity), each.code))
