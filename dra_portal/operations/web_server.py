"""Changes to Waitress: threads of their own for the webhook and the probes, and an answer when the disk is full."""

import json
from contextlib import suppress
from typing import Any

from waitress.buffers import OverflowableBuffer
from waitress.channel import HTTPChannel
from waitress.parser import HTTPRequestParser
from waitress.task import ThreadedTaskDispatcher
from waitress.utilities import Error

from dra_portal.common import storage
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


class _Body(OverflowableBuffer):
    """A body on disk.

    After a failed write it discards the rest, since a client reads no answer until it has sent all.
    """

    is_lost = False

    def append(self, s: bytes) -> None:
        try:
            if not self.is_lost:
                super().append(s)
        except OSError as error:
            if not storage.is_disk_full(error):
                raise
            with suppress(OSError):
                self.close()
            self.is_lost, self.buf = True, None


class _DiskFull(Error):
    code, reason = 507, "Insufficient Storage"


class _DiskFullAsJson(_DiskFull):
    def to_response(self, ident: str | None = None) -> Any:
        body = json.dumps({"detail": self.body, "errors": []}).encode()
        return f"{self.code} {self.reason}", [("Content-Type", "application/json")], body


class _Parser(HTTPRequestParser):
    path: str
    _body: _Body | None = None

    def parse_header(self, header_plus: bytes) -> None:
        super().parse_header(header_plus)
        if self.body_rcv is not None:
            self._body = self.body_rcv.buf = _Body(self.adj.inbuf_overflow)

    def received(self, data: bytes) -> int:
        consumed = super().received(data)
        if self.completed and self._body is not None and self._body.is_lost:
            storage.note_failed_write()
            self.error = (_DiskFullAsJson if self.path.startswith("/api/") else _DiskFull)(storage.FULL)
        return consumed


class Channel(HTTPChannel):
    parser_class = _Parser
