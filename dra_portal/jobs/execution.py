"""A job's life inside the worker: claim the row, hold the lease, store the outcome."""

import dataclasses
import logging
import os
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from celery.exceptions import SoftTimeLimitExceeded
from celery.signals import worker_process_init
from django.conf import settings
from django.core.exceptions import ObjectDoesNotExist
from django.db import DatabaseError, InterfaceError, OperationalError, connection, transaction
from django.db.models import F
from django.utils import timezone

import allocator
from dra_portal.celery import app
from dra_portal.common import storage
from dra_portal.common.errors import problem
from dra_portal.jobs import queues, services
from dra_portal.jobs.models import Job, State
from dra_portal.operations import logs

HEARTBEAT_SECONDS = 0.4
STOP_SECONDS = 2.0
Work = Callable[["Lease"], None]

logger = logging.getLogger(__name__)
_work_of: dict[str, Work] = {}
_in_worker_process = threading.Event()
worker_process_init.connect(lambda **_: _in_worker_process.set(), weak=False)


class Lease:
    """One worker's hold on a job. A thread renews it, so the engine's callbacks never touch the database."""

    def __init__(self, job_id: int, attempt: int) -> None:
        self.job_id = job_id
        self.attempt = attempt
        self._progress = (0, 0, "Starting")
        self._started, self._ended = time.monotonic(), False
        self._lost = threading.Event()
        self._released = threading.Event()

    @classmethod
    def claim(cls, job_id: int) -> "Lease | None":
        """Only one of several deliveries of a message gets the lease."""
        with transaction.atomic():
            job = Job.objects.filter(pk=job_id)
            claimed = job.filter(state=State.QUEUED).update(
                state=State.RUNNING, attempt=F("attempt") + 1, started_at=timezone.now(), due_at=services.lease_end()
            )
            return cls(job_id, job.get().attempt) if claimed else None

    def control(self) -> allocator.Control:
        return allocator.Control(seconds=settings.SEARCH_SECONDS, cancelled=self._lost.is_set, progress=self._report)

    def control_without_progress(self) -> allocator.Control:
        return dataclasses.replace(self.control(), progress=None)

    def control_for_the_rest(self) -> allocator.Control:
        """With the time that the job has used so far, as for loading, taken off the limit."""
        left = settings.SEARCH_SECONDS - (time.monotonic() - self._started)
        return dataclasses.replace(self.control(), seconds=max(left, settings.SEARCH_SECONDS / 10))

    def step(self, text: str, done: int = 0, total: int = 0) -> None:
        """Names the next part of the work, and stops here if the job has been cancelled."""
        if self._lost.is_set():
            raise allocator.Cancelled
        self._report(done, total, text)

    @contextmanager
    def storing(self) -> Iterator[None]:
        """A transaction that runs only while the job is still ours."""
        with transaction.atomic():
            if not self._renew():
                raise allocator.Cancelled
            yield

    @contextmanager
    def finishing(self) -> Iterator[None]:
        """The transaction that stores the result and marks the job succeeded."""
        with self.storing():
            yield
            self.end(State.SUCCEEDED)

    def end(self, state: State, *errors: dict[str, object]) -> None:
        self._ended = services.end(self.job_id, state, errors, attempt=self.attempt)

    @contextmanager
    def kept_alive(self) -> Iterator[None]:
        thread = threading.Thread(target=self._beat, daemon=True)
        thread.start()
        try:
            yield
        finally:
            self._released.set()
            thread.join()

    def _report(self, done: int, total: int, text: str) -> None:
        self._progress = (done, total, text)

    def _renew(self) -> bool:
        held = Job.objects.filter(pk=self.job_id, state=State.RUNNING, attempt=self.attempt)
        return bool(held.update(due_at=services.lease_end(), progress=services.progress(*self._progress)))

    def _stop_the_work(self) -> None:
        """The engine looks at `_lost` often, but not inside a parser. Celery replaces a process that ends."""
        self._lost.set()
        if not self._released.wait(STOP_SECONDS) and _in_worker_process.is_set() and not self._ended:
            logger.warning("Job %d did not stop when it was cancelled, so its process ends.", self.job_id)
            os._exit(1)

    def _beat(self) -> None:
        while not self._released.wait(HEARTBEAT_SECONDS):
            try:
                if not self._renew():
                    self._stop_the_work()
                    break
            except (DatabaseError, InterfaceError) as error:
                logger.warning("Job %d could not renew its lease: %s", self.job_id, error)
                connection.close()
        connection.close()


def job_kind(kind: str) -> Callable[[Work], Work]:
    """Makes a function the work of a kind of job. It stores its result under `lease.finishing()`."""

    def on_message(job_id: int) -> None:
        execute_next(queues.queue_of(kind))

    def register(work: Work) -> Work:
        _work_of[kind] = work
        app.task(name=kind)(on_message)
        return work

    return register


def execute_next(queue: str) -> None:
    """A message only says that its queue has one more job. Which one runs is decided now, so that users take turns."""
    while job := queues.next_job(queue, _work_of.keys()):
        if execute(job.pk, _work_of[job.kind]):
            return


def execute(job_id: int, work: Work) -> bool:
    """Runs `work` unless another worker has the job. Every way out but `lease.finishing()` ends the job here."""
    lease = Lease.claim(job_id)
    if lease is None:
        return False
    start = time.monotonic()
    with logs.context(job_id=job_id), lease.kept_alive():
        _work_to_an_end(lease, work)
        if job := Job.objects.filter(pk=job_id).values("kind", "state").first():
            line = job | {"attempt": lease.attempt, "seconds": round(time.monotonic() - start, 3)}
            logger.info("Job %d (%s): %s", job_id, job["kind"], job["state"], extra=line)
    return True


def _work_to_an_end(lease: Lease, work: Work) -> None:
    try:
        work(lease)
    except allocator.Cancelled:
        pass  # whoever took the lease away has set the state
    except ObjectDoesNotExist:
        lease.end(State.CANCELLED)  # what the job was about has been deleted
    except allocator.InputError as error:
        lease.end(State.FAILED, *error.errors)
    except SoftTimeLimitExceeded:
        lease.end(State.FAILED, problem(f"Stopped at the limit of {settings.JOB_SECONDS} s for a job."))
    except (OperationalError, InterfaceError) as error:
        if storage.is_disk_full(error):
            storage.after_failed_write()
            with suppress(DatabaseError):  # then it is tried again when its lease ends
                lease.end(State.FAILED, problem(storage.FULL))
        else:
            logger.warning("Job %d lost the database, and is tried again when its lease ends: %s", lease.job_id, error)
        connection.close()
    except Exception as error:
        log_failure(lease.job_id, error)
        message = f"The portal failed; this says nothing about your cluster. See job {lease.job_id} in its log."
        lease.end(State.FAILED, problem(message))


def log_failure(job_id: int, error: Exception) -> None:
    """The exception's text is left out, since it may quote input that has not been redacted."""
    frames = "".join(traceback.format_tb(error.__traceback__))
    logger.error("Job %d raised %s\n%s", job_id, type(error).__name__, frames)
