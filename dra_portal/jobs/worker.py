"""The Celery worker, alone or as the child of `serve`."""

import contextlib
import gc
import logging
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator

from dra_portal.celery import app
from dra_portal.environment import IN_CHECKOUT, PACKAGE

STOP_SECONDS = 3

logger = logging.getLogger(__name__)


def run(supervised: bool) -> None:
    if supervised:
        threading.Thread(target=_stop_with_parent, daemon=True).start()
    # Cached clusters are millions of live objects, which the default threshold has the collector walk again and again.
    gc.set_threshold(100_000)
    app.worker_main(["--quiet", "worker", "--without-gossip", "--without-mingle", "--without-heartbeat"])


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
