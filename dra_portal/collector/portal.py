"""The client of a portal's API, for the commands."""

import json
import os
import time
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import urllib3

from dra_portal.collector.dump import Dump
from dra_portal.collector.errors import CollectError
from dra_portal.collector.transport import Transport, open_pool, trusting

TOKEN_VARIABLE = "DRA_PORTAL_TOKEN"
_SNAPSHOTS = "/api/v1/snapshots/"
_UNFINISHED = ("queued", "running")


class Portal:
    """The client for one job: all its tries carry the same Idempotency-Key. `flag` is the one that gave the `url`."""

    def __init__(self, url: str, token: str, ca_file: str | None, seconds: float, flag: str = "--push") -> None:
        address = _address(url, flag)
        self.in_clear = address.scheme == "http" and address.host not in ("localhost", "127.0.0.1", "[::1]")
        self._headers = {"Authorization": f"Bearer {token}", "Idempotency-Key": str(uuid.uuid4())}
        base = address.url.rstrip("/").removesuffix("/snapshots").removesuffix("/api/v1")
        self._transport = Transport(_pool(address, ca_file), base, lambda: self._headers, seconds)

    def run_job(self, collection: str, fields: Mapping[str, Any], wait: float) -> dict[str, Any]:
        """Starts a job such as a plan, and gives it once it has ended. Raises CollectError if that takes too long."""
        path, self._headers["Content-Type"] = f"/api/v1/{collection}/", "application/json"
        return self.ended(collection, self._ask("POST", f"{path}?wait=20", json.dumps(fields).encode()), wait)

    def ended(self, collection: str, started: dict[str, Any], wait: float) -> dict[str, Any]:
        """The job with this `id` and `state`, once it has ended. Raises CollectError if that takes too long."""
        path = f"/api/v1/{collection}/"
        job = self._awaited(path, started, wait)
        if job["state"] in _UNFINISHED:
            raise CollectError(f"It is still {job['state']}: {self._transport.base}/{collection}/{job['id']}/")
        return job if "errors" in job else self._ask("GET", f"{path}{job['id']}/")

    def get(self, path: str, query: Mapping[str, str]) -> dict[str, Any]:
        return self._send("GET", f"/api/v1/{path}?{urlencode(query)}")

    def post_files(self, path: str, fields: Mapping[str, str], files: Mapping[str, bytes]) -> dict[str, Any]:
        parts: list[tuple[str, Any]] = [*fields.items(), *(("files", file) for file in files.items())]
        body, self._headers["Content-Type"] = urllib3.encode_multipart_formdata(parts)
        return self._send("POST", f"/api/v1/{path}", body)

    def push(self, dump: Dump, fields: Mapping[str, str], wait: float) -> str:
        """Uploads, waits up to `wait` seconds for the import, and says what became of it."""
        self._headers["Content-Type"] = "application/gzip"
        query = urlencode({**fields, "fingerprint": dump.fingerprint})
        snapshot = self._ask("POST", f"{_SNAPSHOTS}?{query}", b"".join(dump.gzip_chunks()))
        page = f"{self._transport.base}/snapshots/{snapshot['id']}/"
        if snapshot.get("unchanged"):
            return f"Unchanged since snapshot {snapshot['id']}: {page}"
        snapshot = self._awaited(_SNAPSHOTS, snapshot, wait)
        if snapshot["state"] == "succeeded":
            return f"Stored as snapshot {snapshot['id']}: {page}"
        if snapshot["state"] in _UNFINISHED:
            return f"Accepted as snapshot {snapshot['id']}, whose import is still {snapshot['state']}: {page}"
        why = "".join(f" {each['message']}" for each in snapshot.get("errors", [])[:3])
        raise CollectError(f"The import of snapshot {snapshot['id']} ended as {snapshot['state']}.{why}")

    def _awaited(self, path: str, job: dict[str, Any], wait: float) -> dict[str, Any]:
        deadline, pause = time.monotonic() + wait, 0.2
        while job["state"] in _UNFINISHED and time.monotonic() < deadline:
            time.sleep(pause := min(pause * 1.5, 5))
            job = self._ask("GET", f"{path}{job['id']}/")
        return job

    def _ask(self, method: str, path: str, body: bytes | None = None) -> dict[str, Any]:
        """For an answer that is a job."""
        answer = self._send(method, path, body)
        if not isinstance(answer.get("id"), int):
            raise CollectError(f"The portal at {self._transport.host} answered {method} with 200, and with no job.")
        return {"state": "unknown"} | answer

    def _send(self, method: str, path: str, body: bytes | None = None) -> dict[str, Any]:
        reply = self._transport.send(method, path, body)
        if reply.status in (200, 201, 202) and reply.body is not None:
            return reply.body
        asked = f"{method} {path.partition('?')[0]}"
        raise CollectError(f"The portal at {self._transport.host} answered {asked} with {reply.describe()}.")


def read_token(file: str | None, flag: str) -> str:
    try:
        token = Path(file).read_text(errors="replace") if file else os.environ.get(TOKEN_VARIABLE, "")
    except OSError as error:
        # Not by name: it may be the token itself, given by mistake.
        raise CollectError(f"Cannot read the file that --token-file names: {error.strerror}.") from None
    if not token.strip():
        raise CollectError(f"{flag} needs a token, in {TOKEN_VARIABLE} or in the file that --token-file names.")
    return token.strip()


def _address(url: str, flag: str) -> urllib3.util.Url:
    """The error leaves the address out, since it may hold a password."""
    try:
        address = urllib3.util.parse_url(url)
    except ValueError:
        address = urllib3.util.Url()
    if address.scheme not in ("http", "https") or not address.host or address.auth or address.query or address.fragment:
        raise CollectError(
            f"{flag} takes the portal's address, such as https://dra.example.com, with no user or query."
        )
    return address


def _pool(address: urllib3.util.Url, ca_file: str | None) -> urllib3.PoolManager:
    try:
        return open_pool(address.url, trusting(ca_file))
    except OSError as error:
        raise CollectError(f"Cannot read certificates from {ca_file}: {error.strerror}.") from None
