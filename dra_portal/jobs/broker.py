"""A broker in a folder: one subfolder for each queue, one file for each message.

Kombu's filesystem transport lets a worker take a message that is half written. It also has no event loop, and without
one Celery's processes share a lock, so that one that is killed while idle stops the others for good.
"""

import os
import time
import uuid
from contextlib import suppress
from pathlib import Path
from queue import Empty
from typing import Any

from kombu.transport import virtual
from kombu.utils.json import dumps, loads

POLL_SECONDS = 0.02


class Channel(virtual.Channel):
    connection: Any

    def _folder(self, queue: str) -> Path:
        return Path(self.connection.client.transport_options["folder"], queue)

    def _waiting(self, queue: str) -> list[str]:
        try:
            return sorted(name for name in os.listdir(self._folder(queue)) if name.endswith(".msg"))
        except FileNotFoundError:
            return []

    def _put(self, queue: str, message: Any, **kwargs: Any) -> None:
        self._folder(queue).mkdir(mode=0o700, parents=True, exist_ok=True)
        draft = self._folder(queue) / f"{time.time_ns()}_{uuid.uuid4()}.draft"
        draft.write_text(dumps(message))
        draft.rename(draft.with_suffix(".msg"))

    def _get(self, queue: str, timeout: float | None = None) -> Any:
        try:
            names = self._waiting(queue)
        except OSError:  # /readyz reports it, and the worker waits for it to be mended
            names = []
        for name in names:
            path = self._folder(queue) / name
            try:
                text = path.read_bytes()
                path.unlink()  # succeeds for one worker only
                return loads(text)
            except (OSError, ValueError):  # another worker took it, or a power cut left it empty
                continue
        raise Empty

    def _size(self, queue: str) -> int:
        return len(self._waiting(queue))


class Transport(virtual.Transport):
    Channel = Channel
    cycle: Any
    driver_type = driver_name = "folder"
    implements = virtual.Transport.implements.extend(asynchronous=True)

    def register_with_event_loop(self, connection: Any, loop: Any) -> None:
        loop.call_repeatedly(POLL_SECONDS, self._deliver_waiting)

    def _deliver_waiting(self) -> None:
        with suppress(Empty):
            while True:
                self.cycle.get(self._deliver)
