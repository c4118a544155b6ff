"""Throw-away PostgreSQL and Redis servers on loopback, each with a random password."""

import atexit
import functools
import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

PATIENCE = 120


def postgres_folder() -> Path | None:
    """Debian keeps the server's programs off PATH."""
    if on_path := shutil.which("initdb"):
        return Path(on_path).resolve().parent
    found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3]))
    return found[-1].parent if found else None


def missing_programs() -> list[str]:
    found = {"postgres": postgres_folder(), "redis-server": shutil.which("redis-server")}
    return [name for name, path in found.items() if not path]


def free_port() -> int:
    """Below the range that the kernel hands out, so that it is still free when a server restarts."""
    while True:
        port = 15000 + secrets.randbelow(15000)
        try:
            socket.create_server(("127.0.0.1", port)).close()
        except OSError:
            continue
        return port


class _Server:
    """Runs from `start` until `stop`, or until this process exits."""

    ready: str
    stop_signal: int

    def __init__(self, password: str | None) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="dra-portal-server-"))
        self.port, self.password = free_port(), password or secrets.token_hex(16)
        self.process: subprocess.Popen[bytes] | None = None
        self._account: dict[str, Any] = {}
        atexit.register(self.remove)

    def _command(self) -> list[str]:
        raise NotImplementedError

    def start(self) -> None:
        log = self.folder / "log"
        with log.open("w") as out:
            self.process = subprocess.Popen(self._command(), cwd=self.folder, stdout=out, stderr=out, **self._account)
        deadline = time.monotonic() + PATIENCE
        while self.ready not in log.read_text():
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{type(self).__name__} did not start: {log.read_text()[-2000:]}")
            time.sleep(0.01)

    def stop(self) -> None:
        if self.process:
            self.process.send_signal(self.stop_signal)
            self.process.wait(PATIENCE)

    def remove(self) -> None:
        self.stop()
        shutil.rmtree(self.folder, ignore_errors=True)


class Redis(_Server):
    """It saves nothing, so it always starts empty."""

    ready = "Ready to accept connections"
    stop_signal = signal.SIGKILL

    def __init__(self, password: str | None = None) -> None:
        super().__init__(password)
        self.url = f"redis://:{self.password}@127.0.0.1:{self.port}/0"

    def _command(self) -> list[str]:
        options = ["--bind", "127.0.0.1", "--port", str(self.port), "--save", "", "--requirepass", self.password]
        return ["redis-server", *options]


class Postgres(_Server):
    ready = "ready to accept connections"
    stop_signal = signal.SIGINT

    def __init__(self, user: str = "portal", password: str | None = None, durable: bool = False) -> None:
        """Unless it is `durable`, it does not wait for the disk."""
        super().__init__(password)
        if not (programs := postgres_folder()):
            raise RuntimeError("PostgreSQL's initdb is not on PATH")
        self.programs, self.user, self._durable = programs, user, durable
        (self.folder / "password").write_text(self.password)
        if os.geteuid() == 0:  # PostgreSQL refuses root
            self._account = {"user": "nobody", "extra_groups": []}
            for path in (self.folder, self.folder / "password"):
                shutil.chown(path, "nobody")
        options = [f"--username={user}", "--pwfile=password", "--auth=scram-sha-256", "--encoding=UTF8", "--no-sync"]
        initdb = [str(programs / "initdb"), *options, "--locale=C.UTF-8", "data"]
        subprocess.run(initdb, cwd=self.folder, check=True, stdout=subprocess.DEVNULL, **self._account)

    def _command(self) -> list[str]:
        settings = ["listen_addresses=127.0.0.1", f"port={self.port}", "unix_socket_directories=", "lc_messages=C"]
        settings += ["max_connections=200", *([] if self._durable else ["fsync=off", "full_page_writes=off"])]
        return [str(self.programs / "postgres"), "-D", "data", *(f"--{each}" for each in settings)]

    def url(self, database: str) -> str:
        return f"postgresql://{self.user}:{self.password}@127.0.0.1:{self.port}/{database}"

    def create(self, database: str, template: str = "template1") -> None:
        import psycopg  # not among the packages that `make run` installs

        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f'CREATE DATABASE "{database}" TEMPLATE "{template}"')


@functools.cache
def shared_postgres() -> Postgres:
    """One server for the whole process, since a new database is far cheaper than a new server."""
    server = Postgres()
    server.start()
    return server
