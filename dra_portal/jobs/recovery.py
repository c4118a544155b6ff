"""Which workers are alive, and the jobs whose worker died or whose message was lost. Any process may look."""

import logging
import socket
import threading
import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

from django.conf import settings
from django.db import Error as DatabaseError
from django.db import connection
from django.db.models import QuerySet
from django.utils import timezone
from kombu.exceptions import OperationalError

from dra_portal.celery import app
from dra_portal.common.errors import problem
from dra_portal.jobs import queues, services
from dra_portal.jobs.models import Heartbeat, IdempotencyKey, Job, State

BEAT = "beat"

_process = uuid.uuid4().hex
MAX_ATTEMPTS = 3
ROUND_SECONDS = settings.LEASE_SECONDS / 4

logger = logging.getLogger(__name__)


def announce(roles: Iterable[str]) -> None:
    for role in roles:
        fresh = {"host": socket.gethostname(), "expires_at": services.lease_end()}
        Heartbeat.objects.update_or_create(process=_process, role=role, defaults=fresh)


def withdraw() -> None:
    Heartbeat.objects.filter(process=_process).delete()


def live() -> QuerySet[Heartbeat]:
    return Heartbeat.objects.filter(expires_at__gt=timezone.now())


def counts() -> Counter[str]:
    return Counter(live().values_list("role", flat=True))


def recover() -> None:
    now = timezone.now()
    for queue, messages in (backlog() or {}).items():
        _resend_lost(queue, messages)
    for job in Job.objects.filter(state=State.RUNNING, due_at__lte=now).order_by("pk"):
        _take_back(job)
    for expired in (Heartbeat.objects.filter(expires_at__lt=now), IdempotencyKey.objects.filter(expires_at__lt=now)):
        if expired.exists():  # on SQLite even an empty delete waits for the write lock
            expired.delete()


def backlog() -> dict[str, int] | None:
    """The messages that wait in each queue, or None if the broker does not answer."""
    with app.connection_for_write() as broker:
        faults: Any = (OperationalError, OSError, *broker.connection_errors, *broker.channel_errors)
        try:
            channel: Any = broker.ensure_connection(max_retries=0).default_channel
            return {name: channel.queue_declare(name).message_count for name in queues.NAMES}
        except faults:
            return None


def _resend_lost(queue: str, messages: int) -> None:
    """A queue needs a message for each job that waits. It gets no more, so a long queue does not grow by itself."""
    overdue = Job.objects.filter(queues.jobs_of(queue), state=State.QUEUED, due_at__lte=timezone.now())
    lost = overdue.order_by("pk")[messages:]
    if resent := sum(map(_queue_again, lost)):
        logger.info("Sent again %d of the jobs of the %s queue, whose messages were missing.", resent, queue)


def _take_back(job: Job) -> None:
    if job.attempt >= MAX_ATTEMPTS:
        message = (
            f"The worker stopped during each of {job.attempt} attempts. "
            "It may have too little memory, or be unable to reach the database."
        )
        services.end(job.pk, State.FAILED, [problem(message)], attempt=job.attempt, due_at=job.due_at)
    elif _queue_again(job):
        logger.warning("Job %d is queued again: its worker has stopped reporting.", job.pk, extra={"job_id": job.pk})


def _queue_again(job: Job) -> bool:
    unchanged = Job.objects.filter(pk=job.pk, state=job.state, attempt=job.attempt, due_at=job.due_at)
    if ours := unchanged.update(state=State.QUEUED, due_at=services.lease_end(), progress=services.waiting()):
        services.send(job.kind, job.pk)
    return bool(ours)


def attempt(chore: Callable[[], object]) -> None:
    """Upkeep has to outlast any fault, since the next round may mend it."""
    try:
        chore()
    except DatabaseError as error:
        logger.warning("The database is unavailable: %s", error)
        connection.close()
    except Exception:
        logger.exception("A round of upkeep failed.")


def in_background(chore: Callable[[], object]) -> None:
    def repeat() -> None:
        while True:
            attempt(chore)
            time.sleep(ROUND_SECONDS)

    threading.Thread(target=repeat, daemon=True).start()
