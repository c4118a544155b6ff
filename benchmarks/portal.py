"""The portal as a user runs it: real processes with a home of their own, reached over loopback."""

from __future__ import annotations

import contextlib
import functools
import http.client
import json
import os
import re
import secrets
import subprocess
import sys
import tempfile
import time
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlencode, urlsplit

from benchmarks import servers

ROOT = Path(__file__).resolve().parents[1]
FORM = "application/x-www-form-urlencoded"
# SQLite and a folder with one worker, or PostgreSQL and Redis with two.
EMBEDDED, POSTGRES = SETUPS = ("embedded", "postgres")
SETUP = os.environ.get("PORTAL_SETUP") or EMBEDDED
if SETUP not in SETUPS:
    raise SystemExit(f"PORTAL_SETUP must be {' or '.join(SETUPS)}, not {SETUP!r}.")


def eventually(check: Callable[[], Any], seconds: float = 60) -> Any:
    deadline = time.monotonic() + seconds
    while not (result := check()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s in vain")
        time.sleep(0.05)
    return result


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    text: str

    @property
    def json(self) -> Any:
        return json.loads(self.text)

    def expecting(self, *statuses: int) -> Reply:
        if self.status not in statuses:
            raise RuntimeError(f"the portal answered {self.status}: {self.text[:500]}")
        return self


class Portal:
    def __init__(self, folder: Path, setup: str = SETUP, postgres: servers.Postgres | None = None) -> None:
        self.home, self.log = folder / "home", folder / "serve.log"
        others = ("DRA_PORTAL_", "DATABASE_URL", "REDIS_URL", "CELERY_")  # these could lead to a portal that is in use
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(others)}
        self.env["DRA_PORTAL_HOME"] = str(self.home)
        self.program = [sys.executable, str(ROOT / "manage.py")]
        self.setup = setup
        if setup == POSTGRES:
            self.postgres, self.redis = postgres or servers.shared_postgres(), servers.Redis()
            weakref.finalize(self, self.redis.remove)
            self.redis.start()
            self.database = f"portal_{secrets.token_hex(8)}"
            self.env |= {"DATABASE_URL": self.postgres.url(self.database), "REDIS_URL": self.redis.url}
            self._create_database()

    def _create_database(self) -> None:
        self.postgres.create(self.database)

    def command(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run([*self.program, *arguments], env=self.env, capture_output=True, text=True, timeout=120)

    @contextlib.contextmanager
    def running(self, *arguments: str) -> Iterator[subprocess.Popen[bytes]]:
        if arguments[0] == "serve":
            self.log.write_text("")
        with self.log.open("a") as log:
            process = subprocess.Popen([*self.program, *arguments], env=self.env, stdout=log, stderr=log)
        try:
            yield process
        finally:
            _stop(process)

    @contextlib.contextmanager
    def serving(self, *options: str) -> Iterator[subprocess.Popen[bytes]]:
        with contextlib.ExitStack() as stack:
            process = stack.enter_context(self.running("serve", "--port", "0", *options))
            if self.setup == POSTGRES and "--no-worker" not in options:
                self.second_worker = stack.enter_context(self.running("worker"))
            eventually(lambda: "State:" in self.log.read_text() or process.poll() is not None, 120)
            log = self.log.read_text()
            if process.poll() is not None:
                raise RuntimeError(log)
            self.url: str = re.findall(r"is at (http://[\d.:]+)", log)[0]
            if shown := re.search(r"with the password (\S+)", log):
                self.password = shown[1]
            yield process

    def await_workers(self, count: int) -> None:
        eventually(lambda: self.request("GET", "/readyz").json["workers"] == {"quick": count, "long": count})

    @functools.cached_property
    def token(self) -> str:
        return self.command("token", "admin").stdout.strip()

    def request(self, method: str, path: str, body: Any = None, headers: dict[str, str] | None = None) -> Reply:
        with contextlib.closing(http.client.HTTPConnection(urlsplit(self.url).netloc, timeout=120)) as connection:
            connection.request(method, path.removeprefix(self.url), body, headers or {})
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read().decode())

    def api(self, method: str, path: str, body: Any = None, content_type: str = FORM, key: str = "") -> Reply:
        """The default type is curl's. `key` is an Idempotency-Key."""
        if isinstance(body, dict):
            body, content_type = json.dumps(body), "application/json"
        path = path if path.startswith(self.url) else f"/api/v1/{path}"
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": content_type}
        return self.request(method, path, body, headers | ({"Idempotency-Key": key} if key else {}))

    def upload(self, cluster: str, data: Any) -> Any:
        reply = self.api("POST", f"snapshots/?cluster={cluster}&wait=30", data).expecting(201, 202)
        return self.finished(reply.headers["Location"])

    def finished(self, url: str) -> Any:
        eventually(lambda: self.api("GET", url).json["state"] not in ("queued", "running"), 120)
        return self.api("GET", url).json

    @functools.cached_property
    def cookie(self) -> str:
        csrf = "x" * 32
        form = urlencode({"username": "admin", "password": self.password, "csrfmiddlewaretoken": csrf})
        reply = self.request("POST", "/sign-in/", form, {"Cookie": f"dra_csrf={csrf}", "Content-Type": FORM})
        return "; ".join(cookie.partition(";")[0] for cookie in reply.headers.get_all("Set-Cookie", []))

    def page(self, path: str) -> str:
        return self.request("GET", path, headers={"Cookie": self.cookie}).expecting(200).text

    def imported(self, cluster: str, data: bytes) -> int:
        """The id of a snapshot whose import has succeeded."""
        snapshot = self.upload(cluster, data)
        if snapshot["state"] != "succeeded":
            raise RuntimeError(f"the import has {snapshot['state']}: {snapshot['errors']}")
        return int(snapshot["id"])


def _stop(process: subprocess.Popen[bytes]) -> None:
    """A worker that is asked twice does not wait for its jobs."""
    process.terminate()
    try:
        process.wait(5)
    except subprocess.TimeoutExpired:
        process.terminate()
        process.wait(30)


@contextlib.contextmanager
def fresh_portal() -> Iterator[Portal]:
    with tempfile.TemporaryDirectory() as folder, (portal := Portal(Path(folder))).serving():
        yield portal


def as_list(objects: list[Any]) -> dict[str, Any]:
    return {"apiVersion": "v1", "kind": "List", "items": objects}
