"""A job's life outside the worker: submitting, waiting and cancelling."""

import logging
import threading
import time
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

from django.conf import settings
from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.db.models import F
from django.utils import timezone
from kombu.exceptions import OperationalError

from dra_portal.accounts.models import User
from dra_portal.celery import app
from dra_portal.common.errors import Conflict
from dra_portal.jobs import idempotency
from dra_portal.jobs.models import UNFINISHED, Job, JobTotal, State, job_ended

MAX_WAIT_SECONDS = 30

logger = logging.getLogger(__name__)
_waiters = threading.Semaphore(settings.WEB_THREADS // 2)


def lease_end() -> datetime:
    return timezone.now() + timedelta(seconds=settings.LEASE_SECONDS)


def progress(done: int, total: int, text: str) -> dict[str, Any]:
    return {"done": done, "total": total, "text": text}


@transaction.atomic
def submit(kind: str, user: User | None) -> Job:
    """Records a job, and tells the workers once the surrounding transaction commits. A scheduled job has no user."""
    job = Job.objects.create(kind=kind, created_by=user, due_at=lease_end(), progress=waiting())
    if user:
        idempotency.bind(job, user)
    transaction.on_commit(lambda: send(kind, job.pk), robust=True)
    return job


def waiting() -> dict[str, Any]:
    return progress(0, 0, "Waiting for a worker")


def send(kind: str, job_id: int) -> None:
    try:
        app.send_task(kind, (job_id,), ignore_result=True)
    except (OperationalError, OSError) as error:
        logger.warning("The broker did not take job %d, which will be sent again: %s", job_id, error)


@transaction.atomic
def end(job_id: int, state: State, errors: Sequence[dict[str, Any]] = (), **only_if: Any) -> bool:
    """Ends a job that is unfinished and matches `only_if`. Says whether this call was the one that ended it."""
    ended = Job.objects.filter(pk=job_id, state__in=UNFINISHED, **only_if).update(
        state=state,
        errors=list(errors),
        finished_at=timezone.now(),
        progress=progress(int(state == State.SUCCEEDED), 1, state.label),
    )
    if ended and state == State.SUCCEEDED:
        _add_to_total(Job.objects.get(pk=job_id))
    if ended:
        job_ended.send(Job, job_id=job_id, state=state)
    return bool(ended)


def _add_to_total(job: Job) -> None:
    seconds = (job.finished_at - job.started_at).total_seconds() if job.finished_at and job.started_at else 0
    total, _ = JobTotal.objects.get_or_create(kind=job.kind)
    JobTotal.objects.filter(pk=total.pk).update(count=F("count") + 1, seconds=F("seconds") + seconds)


def may_cancel(user: User, job: Job) -> bool:
    return user.is_admin or (user.can_edit and job.created_by_id == user.pk)


def cancel(user: User, job: Job) -> None:
    """Takes effect at once: the worker finds its lease gone, stops, and stores nothing."""
    if not may_cancel(user, job):
        raise PermissionDenied("Only the editor who started a job, or an admin, can cancel it.")
    end(job.pk, State.CANCELLED)
    job.refresh_from_db()
    if job.state != State.CANCELLED:
        raise Conflict(f"It is too late to cancel: the job has {job.state}.")


def wait(job: Job, seconds: float) -> bool:
    """Says whether the job finished in time. Does not wait when half the web threads are waiting already."""
    if seconds <= 0 or not _waiters.acquire(blocking=False):
        return False
    try:
        start = time.monotonic()
        while Job.objects.filter(pk=job.pk, state__in=UNFINISHED).exists():
            waited = time.monotonic() - start
            if waited >= min(seconds, MAX_WAIT_SECONDS):
                break
            time.sleep(min(0.01 + waited / 50, 0.1))
    finally:
        _waiters.release()
    job.refresh_from_db()
    return job.finished
