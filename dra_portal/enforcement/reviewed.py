"""The objects that a webhook has let through since its snapshot. They are in the database, for all web processes."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime, timedelta
from typing import NamedTuple

from django.db import close_old_connections
from django.utils import timezone

import allocator
from dra_portal.enforcement.models import ReviewedObject

WRITE_WAIT_SECONDS = 0.5
# A snapshot's lists are not of one instant, so an object that is reviewed while it is collected may be missing from it.
LONGEST_COLLECTION = timedelta(minutes=10)
_KEPT_AFTER_SNAPSHOT = timedelta(hours=1)  # another process may still be loading that snapshot
_KEPT_WITHOUT_SNAPSHOT = timedelta(days=30)
_LONGEST_KEY = 400

_writer = ThreadPoolExecutor(1, "reviewed-objects")
_unwritten: dict[int, ReviewedObject] = {}


class SnapshotTimes(NamedTuple):
    taken_at: datetime
    observed_at: datetime


def recall(cluster: int, keys: Sequence[str], snapshot: SnapshotTimes | None) -> list[allocator.Seen]:
    """Oldest first, without those that the snapshot must have if they were ever stored."""
    waiting = [row for row in list(_unwritten.values()) if row.cluster_id == cluster and row.key in keys]
    stored = ReviewedObject.objects.filter(cluster=cluster, key__in=[key for key in keys if _is_storable(key)])
    if snapshot:
        stored = stored.filter(at__gte=snapshot.observed_at - LONGEST_COLLECTION)
    rows = {(row.at, row.key): row for row in (*waiting, *stored)}
    return [
        allocator.Seen(key, row.document, snapshot is not None and at < snapshot.taken_at)
        for (at, key), row in sorted(rows.items())
    ]


def keep(cluster: int, entries: Sequence[allocator.Seen]) -> None:
    """Raises if the write fails. One that has to wait for the database goes on, and this process recalls it already."""
    now = timezone.now()
    rows = [
        ReviewedObject(cluster_id=cluster, key=each.key, at=now, document=each.document)
        for each in entries
        if _is_storable(each.key)
    ]
    _unwritten.update({id(row): row for row in rows})
    with suppress(TimeoutError):
        _writer.submit(_write, rows).result(WRITE_WAIT_SECONDS)


def _is_storable(key: str) -> bool:
    """The API server stores no object with any other name."""
    return len(key) <= _LONGEST_KEY and key.isascii() and key.isprintable()


def _write(rows: list[ReviewedObject]) -> None:
    try:
        close_old_connections()
        ReviewedObject.objects.bulk_create(rows)
    finally:
        for row in rows:
            del _unwritten[id(row)]


def forget_old(cluster: int, snapshot: SnapshotTimes | None) -> None:
    before = snapshot.observed_at - _KEPT_AFTER_SNAPSHOT if snapshot else timezone.now() - _KEPT_WITHOUT_SNAPSHOT
    old = ReviewedObject.objects.filter(cluster=cluster, at__lt=before)
    if old.exists():  # on SQLite even an empty delete waits for the write lock
        old.delete()
