"""Spreading a long job over the workers.

The process that holds the job does its shares one after another. If that takes a while, it sends a Celery group of
tasks, and each process that is free takes shares too. The holder also does any share that a helper has not finished,
so a helper that dies costs no result, and Celery needs no result backend.
"""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from celery import group
from django.conf import settings
from django.core.exceptions import ObjectDoesNotExist
from django.db.models import QuerySet
from kombu.exceptions import OperationalError

import allocator
from dra_portal.celery import app
from dra_portal.jobs import queues, recovery
from dra_portal.jobs.execution import Lease, log_failure
from dra_portal.jobs.models import UNFINISHED, Job, Share, State

SECONDS_ALONE = 1.0
"""A job that ends this soon is not worth another process loading its cluster."""
Solver = Callable[[int], Any]
"""It gives the JSON result of the share with this number."""
Preparation = Callable[[int, allocator.Control], Solver]
_SECONDS_BETWEEN_CHECKS = 0.25

logger = logging.getLogger(__name__)
_preparation_of: dict[str, Preparation] = {}


def helps_with(kind: str) -> Callable[[Preparation], Preparation]:
    """Marks the function that prepares a helper to do the shares of the job with this id."""
    return lambda preparation: _preparation_of.setdefault(kind, preparation)


def create(lease: Lease, count: int) -> None:
    with lease.storing():
        discard(lease.job_id)
        Share.objects.bulk_create(Share(job_id=lease.job_id, attempt=lease.attempt, number=n) for n in range(count))


def solve(lease: Lease, solver: Solver, text: str) -> list[Any]:
    """The result of each of the job's shares, in order. `text` is shown as the job's progress."""
    shares = Share.objects.filter(job=lease.job_id, attempt=lease.attempt)
    count, alone_until = shares.count(), time.monotonic() + SECONDS_ALONE
    has_called_helpers = False
    while left := shares.filter(result=None).count():
        lease.step(text, count - left, count)
        if not has_called_helpers and left > 1 and time.monotonic() > alone_until:
            has_called_helpers = _call_helpers(lease, left - 1)
        if share := _take(shares) or shares.filter(result=None).order_by("-wanted", "number").first():
            shares.filter(pk=share.pk).update(result=solver(share.number))
    with lease.storing():  # a job that was cancelled has lost its shares
        return list(shares.order_by("number").values_list("result", flat=True))


def result_or_hurry(job: Job, number: int) -> Any:
    """The share's result. If it has none yet, the answer is None, and the share is done next."""
    share = job.shares.filter(attempt=job.attempt, number=number).first()
    if share and share.result is None and not share.wanted:
        job.shares.filter(pk=share.pk).update(wanted=True)
    return share and share.result


def results_so_far(job: Job) -> dict[int, Any]:
    return dict(job.shares.filter(attempt=job.attempt).exclude(result=None).values_list("number", "result"))


def discard(job_id: int, **_: object) -> None:
    Share.objects.filter(job=job_id).delete()


def _take(shares: QuerySet[Share]) -> Share | None:
    free = shares.filter(taken=False)
    while share := free.order_by("-wanted", "number").first():
        if free.filter(pk=share.pk).update(taken=True):
            return share
    return None


def _call_helpers(lease: Lease, most: int) -> bool:
    """One for each process that no job needs. Says whether there was any."""
    processes = recovery.counts()[queues.LONG] * settings.CELERY_WORKER_CONCURRENCY
    idle = processes - Job.objects.filter(queues.jobs_of(queues.LONG), state__in=UNFINISHED).count()
    if idle > 0:
        with suppress(OperationalError, OSError):  # without the broker, the job only takes longer
            group([help_with.s(lease.job_id, lease.attempt) for _ in range(min(idle, most))]).apply_async()
    return idle > 0


@app.task(name="help")
def help_with(job_id: int, attempt: int) -> None:
    """Does shares until none is left. It stops within a share if the job ends, or another job waits for a process."""
    shares = Share.objects.filter(job=job_id, attempt=attempt)
    others = Job.objects.filter(queues.jobs_of(queues.LONG), state=State.QUEUED)
    next_check, done = 0.0, 0

    def must_stop() -> bool:
        nonlocal next_check
        if time.monotonic() < next_check:
            return False
        next_check = time.monotonic() + _SECONDS_BETWEEN_CHECKS
        return others.exists() or not shares.exists()

    if must_stop() or not shares.filter(taken=False).exists():
        return
    control = allocator.Control(seconds=settings.SEARCH_SECONDS, cancelled=must_stop)
    try:
        solver = _preparation_of[Job.objects.get(pk=job_id).kind](job_id, control)
        while not must_stop() and (share := _take(shares)):
            done += shares.filter(pk=share.pk).update(result=solver(share.number))
    except (allocator.Cancelled, ObjectDoesNotExist):
        pass
    except Exception as error:
        log_failure(job_id, error)
    logger.info("Job %d: a helper did %d shares", job_id, done, extra={"job_id": job_id})
