"""Celery beat. It is only a clock: the database says what is due, so a lost tick or a second beat does no harm."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

from celery import beat
from django.conf import settings
from django.core.management.base import CommandError

from dra_portal.celery import app
from dra_portal.collecting import services, sources
from dra_portal.collector.errors import CollectError
from dra_portal.jobs import recovery

RETAIN, _START_DUE = "retain", "start-due"
_LONG_AGO = datetime(2000, 1, 1, tzinfo=UTC)


class Scheduler(beat.Scheduler):
    """Celery's scheduler, with no file.

    It starts each periodic task at once, so frequent restarts cannot starve one.
    """

    def setup_schedule(self) -> None:
        self.add(name=RETAIN, task=RETAIN, schedule=settings.RETENTION_SECONDS, last_run_at=_LONG_AGO)
        if settings.CLUSTERS_FILE:
            self.add(name=_START_DUE, task=_START_DUE, schedule=settings.BEAT_SECONDS, last_run_at=_LONG_AGO)

    def apply_entry(self, entry: Any, producer: Any = None) -> None:
        # Due collections are submitted from here. As tasks, the ticks would pile up behind a long import.
        recovery.attempt(services.start_due if entry.task == _START_DUE else lambda: app.send_task(entry.task))

    @property
    def producer(self) -> Any:
        """None of its own, so that beat neither waits for the broker nor ends with it."""


def service() -> beat.Service:
    """Raises CommandError if the file of clusters cannot be used."""
    try:
        sources.load()
    except CollectError as error:
        raise CommandError(f"DRA_PORTAL_CLUSTERS_FILE: {error}") from None
    return beat.Service(app, max_interval=1, scheduler_cls=Scheduler)


@contextmanager
def in_background() -> Iterator[None]:
    """Beat as a thread, until the block ends, for a portal on one machine."""
    clock = service()
    thread = threading.Thread(target=clock.start, name="beat", daemon=True)
    thread.start()
    try:
        yield
    finally:
        clock.stop()
        thread.join(2)
