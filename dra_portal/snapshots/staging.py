"""Uploads wait in the database for a worker. They may hold secrets, so deleting them has to leave no trace."""

import logging
import time

from django.db import connection, transaction

from dra_portal.jobs.models import State
from dra_portal.snapshots.models import Part, Upload

CHECKPOINT_TRIES = 100

logger = logging.getLogger(__name__)


def discard(job_id: int) -> None:
    deleted, _ = Upload.objects.filter(snapshot__job=job_id).delete()
    if deleted:
        transaction.on_commit(_empty_write_ahead_log)


def clean_up(job_id: int, state: State, **_: object) -> None:
    discard(job_id)
    if state != State.SUCCEEDED:
        Part.objects.filter(snapshot__job=job_id).delete()


def _empty_write_ahead_log() -> None:
    """SQLite has zeroed the deleted pages, but their earlier images stay in its log until that is truncated."""
    if connection.vendor != "sqlite":
        return
    with connection.cursor() as cursor:
        for _ in range(CHECKPOINT_TRIES):
            (busy, *_pages) = cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
            if not busy:
                return
            time.sleep(0.05)
    logger.warning("SQLite's log could not be emptied. It may hold a deleted upload until the next import.")
