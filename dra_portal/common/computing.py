"""Limits the web threads that run the engine.

Python runs one thread at a time, so each that computes slows the webhook and every page. Each that waits for its turn
holds a thread that a page could use.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar

from django.conf import settings
from rest_framework.exceptions import Throttled

AT_ONCE = 2
LONGEST_WAIT_SECONDS = 20.0
_BUSY = "The portal is busy with other previews."

_running = threading.Semaphore(AT_ONCE)
_admitted = threading.Semaphore(max(AT_ONCE, settings.WEB_THREADS * 3 // 4))
_has_turn = ContextVar("has_turn", default=False)


@contextmanager
def turn(lock: "threading.RLock") -> Iterator[None]:
    """Holds `lock` and one of the few places for computing. Raises Throttled if too many wait, or the wait is long."""
    deadline = time.monotonic() + LONGEST_WAIT_SECONDS
    with ExitStack() as held:

        def take(wanted: "threading.Semaphore | threading.RLock", seconds: float) -> None:
            if not wanted.acquire(timeout=max(seconds, 0)):
                raise Throttled(2, _BUSY)
            held.callback(wanted.release)

        if _has_turn.get():
            take(lock, LONGEST_WAIT_SECONDS)
        else:
            take(_admitted, 0)
            take(lock, LONGEST_WAIT_SECONDS)
            take(_running, deadline - time.monotonic())
            held.callback(_has_turn.reset, _has_turn.set(True))
        yield
