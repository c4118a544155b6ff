"""The web server's threads. The webhook and the probes have their own, so they never wait behind a page."""

from typing import Any

from waitress.task import ThreadedTaskDispatcher

from dra_portal.operations.middleware import PROBES

WEBHOOK_THREADS, PROBE_THREADS = 8, 2


class Dispatcher:
    """Stands in for waitress's one pool of threads."""

    def __init__(self, threads: int) -> None:
        self._pools = self._webhook, self._probes, self._others = [ThreadedTaskDispatcher() for _ in range(3)]
        for pool, count in zip(self._pools, (WEBHOOK_THREADS, PROBE_THREADS, threads), strict=True):
            pool.set_thread_count(count)

    def add_task(self, channel: Any) -> None:
        path = getattr(channel.requests[0], "path", "")  # a request that could not be parsed has none
        pool = self._webhook if path.startswith("/admission/") else self._probes if path in PROBES else self._others
        pool.add_task(channel)

    def shutdown(self) -> None:
        for pool in self._pools:
            pool.shutdown()
