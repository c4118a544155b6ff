"""The disk under the database: whether it is full, and clearing what SQLite leaves on it."""

import errno
import logging
import shutil
import time
from contextlib import suppress

from django.conf import settings
from django.db import Error as DatabaseError
from django.db import connection

FULL = "The portal's disk is full, so nothing was stored. An admin has to free some space, or delete old snapshots."
LEAST_FREE_BYTES = 2**20
SECONDS_AFTER_A_FAILURE = 60
CHECKPOINT_TRIES = 100
_SQLITE_ERRORS = ("SQLITE_FULL", "SQLITE_IOERR_WRITE", "SQLITE_IOERR_SHMSIZE")
_POSTGRES_DISK_FULL = "53100"

logger = logging.getLogger(__name__)
_last_failure: tuple[float, int] | None = None


def is_disk_full(error: BaseException) -> bool:
    cause = error.__cause__ if isinstance(error, DatabaseError) else error
    return (
        getattr(cause, "sqlite_errorname", None) in _SQLITE_ERRORS
        or getattr(cause, "sqlstate", None) == _POSTGRES_DISK_FULL
        or getattr(cause, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    )


def after_failed_write() -> None:
    """Call it outside any transaction. What was rolled back is still in SQLite's log, and may be an upload."""
    with suppress(DatabaseError):
        empty_write_ahead_log()
    note_failed_write()


def note_failed_write() -> None:
    global _last_failure
    logger.error("A write failed because the disk is full.")
    _last_failure = time.monotonic(), _free_bytes()


def is_full() -> bool:
    """Also for a while after a write has failed, unless space has been freed: the database may be on another disk."""
    free = _free_bytes()
    if _last_failure and time.monotonic() - _last_failure[0] < SECONDS_AFTER_A_FAILURE:
        return free < _last_failure[1] + LEAST_FREE_BYTES
    return free < LEAST_FREE_BYTES


def _free_bytes() -> int:
    return shutil.disk_usage(settings.HOME).free


def empty_write_ahead_log() -> None:
    """SQLite zeroes deleted pages, but their earlier images stay in its log until that is truncated."""
    if connection.vendor != "sqlite":
        return
    with connection.cursor() as cursor:
        for _ in range(CHECKPOINT_TRIES):
            (busy, *_pages) = cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
            if not busy:
                return
            time.sleep(0.05)
    logger.warning("SQLite's log could not be emptied. It may hold a deleted upload until the next import.")
