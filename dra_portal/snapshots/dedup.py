"""A collection that finds the cluster as it was is not stored again."""

import hashlib
from typing import Any

import msgspec
from django.utils import timezone

from dra_portal.jobs.models import UNFINISHED, State
from dra_portal.snapshots.models import Cluster, Snapshot, this_second


def identity(cluster: Cluster, overrides: dict[str, Any], fingerprint: str) -> str:
    """The same objects under other settings, version or gates are another snapshot: the diagnosis may differ."""
    terms = [fingerprint, overrides, cluster.settings, cluster.kept_annotations]
    return hashlib.sha256(msgspec.json.encode(terms, order="sorted")).hexdigest()


def seen_again(cluster: Cluster, overrides: dict[str, Any], fingerprint: str) -> Snapshot | None:
    """The cluster's latest snapshot, marked as seen now, if it has this fingerprint."""
    latest = cluster.snapshots.filter(job__state__in=(*UNFINISHED, State.SUCCEEDED)).select_related("job").first()
    if latest is None or latest.identity != identity(cluster, overrides, fingerprint):
        return None
    latest.last_seen_at, latest.observed_at = timezone.now(), this_second()
    row = Snapshot.objects.filter(pk=latest.pk)
    return latest if row.update(last_seen_at=latest.last_seen_at, observed_at=latest.observed_at) else None
