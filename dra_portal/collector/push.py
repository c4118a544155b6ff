"""Sends a dump to a portal."""

import gzip
import time
import uuid
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlencode

import urllib3

from dra_portal.collector.dump import Dump, fingerprint
from dra_portal.collector.errors import CollectError
from dra_portal.collector.transport import Transport, open_pool, trusting

_SNAPSHOTS = "/api/v1/snapshots/"
_UNFINISHED = ("queued", "running")


class Portal:
    """The client for one upload: all its tries carry the same Idempotency-Key."""

    def __init__(self, url: str, token: str, ca_file: str | None, seconds: float) -> None:
        address = _address(url)
        self.in_clear = address.scheme == "http" and address.host not in ("localhost", "127.0.0.1", "[::1]")
        headers = {
            "Authorization": f"Bearer {token}",
            "Content-Type": "application/gzip",
            "Idempotency-Key": str(uuid.uuid4()),
        }
        base = address.url.rstrip("/").removesuffix("/snapshots").removesuffix("/api/v1")
        self._transport = Transport(_pool(address, ca_file), base, lambda: headers, seconds)

    def push(self, dump: Dump, fields: Mapping[str, str], wait: float) -> str:
        """Uploads, waits up to `wait` seconds for the import, and says what became of it."""
        query = urlencode({**fields, "fingerprint": fingerprint(dump.items())})
        snapshot = self._ask("POST", f"{_SNAPSHOTS}?{query}", gzip.compress(dump.to_json(), 6))
        page = f"{self._transport.base}/snapshots/{snapshot['id']}/"
        if snapshot.get("unchanged"):
            return f"Unchanged since snapshot {snapshot['id']}: {page}"
        deadline, pause = time.monotonic() + wait, 0.2
        while snapshot["state"] in _UNFINISHED and time.monotonic() < deadline:
            time.sleep(pause := min(pause * 1.5, 5))
            snapshot = self._ask("GET", f"{_SNAPSHOTS}{snapshot['id']}/")
        if snapshot["state"] == "succeeded":
            return f"Stored as snapshot {snapshot['id']}: {page}"
        if snapshot["state"] in _UNFINISHED:
            return f"Accepted as snapshot {snapshot['id']}, whose import is still {snapshot['state']}: {page}"
        why = "".join(f" {each['message']}" for each in snapshot.get("errors", [])[:3])
        raise CollectError(f"The import of snapshot {snapshot['id']} ended as {snapshot['state']}.{why}")

    def _ask(self, method: str, path: str, body: bytes | None = None) -> dict[str, Any]:
        reply = self._transport.send(method, path, body)
        if reply.status in (200, 201, 202) and reply.body and isinstance(reply.body.get("id"), int):
            return {"state": "unknown"} | reply.body
        asked = f"{method} {path.partition('?')[0]}"
        raise CollectError(f"The portal at {self._transport.host} answered {asked} with {reply.describe()}.")


def _address(url: str) -> urllib3.util.Url:
    """The error leaves the address out, since it may hold a password."""
    try:
        address = urllib3.util.parse_url(url)
    except ValueError:
        address = urllib3.util.Url()
    if address.scheme not in ("http", "https") or not address.host or address.auth or address.query or address.fragment:
        raise CollectError("--push takes the portal's address, such as https://dra.example.com, with no user or query.")
    return address


def _pool(address: urllib3.util.Url, ca_file: str | None) -> urllib3.PoolManager:
    try:
        return open_pool(address.url, trusting(ca_file))
    except OSError as error:
        raise CollectError(f"Cannot read certificates from {ca_file}: {error.strerror}.") from None
