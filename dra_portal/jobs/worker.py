"""A worker: one Celery worker for each queue, forked from a process that keeps them running and recovers jobs."""

import contextlib
import gc
import logging
import multiprocessing
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from multiprocessing.process import BaseProcess

from django.db import Error as DatabaseError
from django.db import connections

import allocator
from dra_portal.celery import app
from dra_portal.environment import IN_CHECKOUT, PACKAGE
from dra_portal.jobs import queues, recovery
from dra_portal.jobs.models import Job, State

STOP_SECONDS = 3
STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)
# A process that a large import has grown is replaced, which gives the memory back. What-ifs keep their clusters.
LONG_JOB_KILOBYTES = 300_000

_ANY_CLASS = {
    "apiVersion": "resource.k8s.io/v1",
    "kind": "DeviceClass",
    "metadata": {"name": "any"},
    "spec": {"selectors": [{"cel": {"expression": "true"}}]},
}

logger = logging.getLogger(__name__)


def run(names: Sequence[str], supervised: bool = False) -> None:
    """Serves these queues until told to stop. Running jobs then finish, unless it is told again."""
    if supervised:
        threading.Thread(target=_stop_with_parent, daemon=True).start()
    logging.captureWarnings(True)
    _load_shared_code()
    stops: list[int] = []
    for stop in STOP_SIGNALS:
        signal.signal(stop, lambda number, _: stops.append(number))
    consumers = {name: _fork(name) for name in names}
    while not stops:
        recovery.attempt(partial(recovery.announce, names))
        recovery.attempt(recovery.recover)
        next_round = time.monotonic() + recovery.ROUND_SECONDS
        while not stops and time.monotonic() < next_round:
            _replace_dead(consumers)
            time.sleep(0.2)
    _finish(list(consumers.values()), hurried=lambda: len(stops) > 1)


def _finish(consumers: list[BaseProcess], hurried: Callable[[], bool]) -> None:
    """Celery takes seconds to exit even when idle, so this waits only while there may be a job to wait for."""
    for process in consumers:
        process.terminate()
    recovery.attempt(recovery.withdraw)
    while not hurried() and any(process.is_alive() for process in consumers):
        time.sleep(0.1)
        with contextlib.suppress(DatabaseError):
            if not Job.objects.filter(state=State.RUNNING).exists():
                break
    for process in consumers:
        process.kill()


def _load_shared_code() -> None:
    """Once, before any fork, so that the processes share its memory."""
    app.loader.import_default_modules()
    os.environ["CELERY_SKIP_CHECKS"] = "1"  # that call has run them
    allocator.load_cluster([_ANY_CLASS])  # builds the CEL parser, for which the first job would otherwise wait
    # Cached clusters are millions of live objects, which the default threshold has the collector walk again and again.
    gc.set_threshold(100_000)
    gc.freeze()


def _replace_dead(consumers: dict[str, BaseProcess]) -> None:
    for name, process in consumers.items():
        if not process.is_alive():
            logger.warning("The %s queue's process exited with status %s. Starting another.", name, process.exitcode)
            time.sleep(1)
            consumers[name] = _fork(name)


def _fork(queue: str) -> BaseProcess:
    connections.close_all()
    process = multiprocessing.get_context("fork").Process(target=_consume, args=(queue, os.getpid()))
    process.start()
    return process


def _consume(queue: str, parent: int) -> None:
    for stop in STOP_SIGNALS:
        signal.signal(stop, signal.SIG_DFL)
    threading.Thread(target=_die_with, args=(parent,), daemon=True).start()
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # Celery prints notes there that are no log lines
    options = [f"--queues={queue}", f"--hostname={queue}@{socket.gethostname()}"]
    if queue == queues.LONG:
        options.append(f"--max-memory-per-child={LONG_JOB_KILOBYTES}")
    app.worker_main(["--quiet", "worker", "--without-gossip", "--without-mingle", "--without-heartbeat", *options])


def _die_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.5)
    os.kill(os.getpid(), signal.SIGKILL)


def _stop_with_parent() -> None:
    """Standard input is a pipe from `serve`, which closes even if `serve` is killed."""
    os.read(0, 1)
    os.killpg(0, signal.SIGKILL)


@contextlib.contextmanager
def child_worker() -> Iterator[None]:
    """Keeps a worker running, in a process group of its own, until the block ends."""
    stopping = threading.Event()

    def supervise() -> None:
        while not stopping.is_set():
            with _start() as process:
                while process.poll() is None and not stopping.wait(0.5):
                    pass
                _stop(process)
            if not stopping.wait(1):
                logger.warning("The worker exited with status %s. Starting another.", process.returncode)

    thread = threading.Thread(target=supervise, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        thread.join()


def _start() -> "subprocess.Popen[bytes]":
    # -P keeps the current folder off the import path, so a checkout has to be named.
    command = [sys.executable, "-P", "-m", "dra_portal", "worker", "--supervised"]
    paths = [str(PACKAGE.parent) if IN_CHECKOUT else "", os.environ.get("PYTHONPATH", "")]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, paths))}
    return subprocess.Popen(command, env=environment, stdin=subprocess.PIPE, start_new_session=True)


def _stop(process: "subprocess.Popen[bytes]") -> None:
    """A job that does not finish in the time given is taken up again at the next start."""
    process.terminate()
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(STOP_SECONDS)
    with contextlib.suppress(ProcessLookupError, PermissionError):  # macOS refuses a group of zombies
        os.killpg(process.pid, signal.SIGKILL)
