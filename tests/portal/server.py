"""The portal as a user runs it: real processes, reached over loopback."""

import contextlib
import functools
import http.client
import json
import os
import re
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlencode, urlsplit

ROOT = Path(__file__).resolve().parents[2]


def eventually(check, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return result


def descendants(pid):
    """Living processes below one that a test started."""
    rows = [line.split() for line in _ps("-A", "-o", "pid=,ppid=,stat=").splitlines()]
    children = [int(child) for child, parent, state in rows if int(parent) == pid and not state.startswith("Z")]
    return children + [each for child in children for each in descendants(child)]


def alive(pid):
    return _ps("-o", "stat=", "-p", str(pid)).strip()[:1] not in ("", "Z")


def _ps(*arguments):
    return subprocess.run(["ps", *arguments], capture_output=True, text=True).stdout


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    text: str

    @property
    def json(self):
        return json.loads(self.text)


class Portal:
    def __init__(self, folder):
        self.home, self.log = folder / "home", folder / "serve.log"
        self.env = os.environ | {"DRA_PORTAL_HOME": str(self.home)}
        self.program = [sys.executable, ROOT / "manage.py"]

    def command(self, *arguments):
        return subprocess.run([*self.program, *arguments], env=self.env, capture_output=True, text=True, timeout=120)

    @contextlib.contextmanager
    def running(self, *arguments):
        with self.log.open("w" if arguments[0] == "serve" else "a") as log:
            process = subprocess.Popen([*self.program, *arguments], env=self.env, stdout=log, stderr=log)
        try:
            yield process
        finally:
            process.terminate()
            process.wait(30)

    @contextlib.contextmanager
    def serving(self, *options):
        with self.running("serve", "--port", "0", *options) as process:
            eventually(lambda: "State:" in self.log.read_text() or process.poll() is not None)
            assert process.poll() is None, self.log.read_text()
            self.url = re.search(r"http://[\d.:]+", self.log.read_text())[0]
            if shown := re.search(r"with the password (\S+)", self.log.read_text()):
                self.password = shown[1]
            yield process

    @functools.cached_property
    def token(self):
        return self.command("token", "admin").stdout.strip()

    def request(self, method, path, body=None, headers=None):
        with contextlib.closing(http.client.HTTPConnection(urlsplit(self.url).netloc, timeout=60)) as connection:
            connection.request(method, path.removeprefix(self.url), body, headers or {})
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read().decode())

    def api(self, method, path, body=None, content_type="application/x-www-form-urlencoded"):
        """The default type is curl's."""
        if isinstance(body, dict):
            body, content_type = json.dumps(body), "application/json"
        path = path if path.startswith(self.url) else f"/api/v1/{path}"
        return self.request(method, path, body, {"Authorization": f"Bearer {self.token}", "Content-Type": content_type})

    def upload(self, cluster, data):
        reply = self.api("POST", f"snapshots/?cluster={cluster}&wait=30", data)
        assert reply.status in (201, 202), reply.text
        return self.finished(reply.headers["Location"])

    def finished(self, url):
        eventually(lambda: self.api("GET", url).json["state"] not in ("queued", "running"))
        return self.api("GET", url).json

    def everything(self, path):
        page = self.api("GET", path).json
        return page["results"] + (self.everything(page["next"]) if page["next"] else [])

    @functools.cached_property
    def cookie(self):
        csrf = "x" * 32
        form = urlencode({"username": "admin", "password": self.password, "csrfmiddlewaretoken": csrf})
        headers = {"Cookie": f"dra_csrf={csrf}", "Content-Type": "application/x-www-form-urlencoded"}
        reply = self.request("POST", "/sign-in/", form, headers)
        return "; ".join(cookie.partition(";")[0] for cookie in reply.headers.get_all("Set-Cookie"))

    def page(self, path):
        reply = self.request("GET", path, headers={"Cookie": self.cookie})
        assert reply.status == 200
        return reply.text

    def files_holding(self, text):
        files = [path for path in [self.log, *self.home.rglob("*")] if path.is_file()]
        return [path.name for path in files if text.encode() in _contents(path)]


def _contents(path):
    try:
        return path.read_bytes()
    except FileNotFoundError:  # a message that the worker has just taken
        return b""
