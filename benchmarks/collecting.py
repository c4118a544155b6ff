"""The memory of `dra-portal collect`, against a small server that hands out a production-like cluster in pages."""

import subprocess
import sys
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from msgspec import Raw, Struct, json

from benchmarks.engine import Table
from benchmarks.production import generated, needs_generator
from dra_portal.collector.kinds import EVENTS, KINDS

_COLLECT = """
import sys
from benchmarks.memory import peak_megabytes
from dra_portal.collector.command import main
print(peak_megabytes()) if main(sys.argv[1:]) == 0 else sys.exit(1)
"""


class _List(Struct):
    items: list[Raw]


class _Header(Struct, rename="camel"):
    api_version: str
    kind: str


class _Answers:
    """What an API server would say to the collector's requests, if it held this dump."""

    def __init__(self, dump: bytes) -> None:
        plurals = {(kind.group, kind.written_as or kind.name): kind.plural for kind in KINDS}
        self._lists: dict[str, dict[str, list[Raw]]] = {"v1": {}}
        for item in json.decode(dump, type=_List).items:
            header = json.decode(item, type=_Header)
            if plural := plurals.get((header.api_version.rpartition("/")[0], header.kind)):
                self._lists.setdefault(header.api_version, {}).setdefault(plural, []).append(item)

    def to(self, path: str, query: dict[str, str]) -> dict[str, Any]:
        if path == "/version":
            return {"gitVersion": "v1.35.0"}
        if path == "/apis":
            served = (each.split("/") for each in self._lists if each != "v1")
            return {"groups": [{"name": group, "versions": [{"version": version}]} for group, version in served]}
        rest = path.split("/", 2)[2]
        if rest in self._lists:
            return {"resources": [{"name": plural} for plural in self._lists[rest]]}
        version, _, plural = rest.rpartition("/")
        items = (
            [] if query.get("fieldSelector") == EVENTS.selectors[1] else self._lists.get(version, {}).get(plural, [])
        )
        start = int(query.get("continue", 0))
        end = start + int(query.get("limit", 0))
        return {"metadata": {"continue": str(end) if end < len(items) else ""}, "items": items[start:end]}


@needs_generator
def table() -> Table:
    answers = _Answers(generated(5000))

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            url = urlsplit(self.path)
            body = json.encode(answers.to(url.path, dict(parse_qsl(url.query))))
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server, tempfile.TemporaryDirectory() as folder:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        config, output = Path(folder, "kubeconfig"), Path(folder, "dump.json.gz")
        config.write_bytes(json.encode(_kubeconfig(f"http://127.0.0.1:{server.server_port}")))
        start = time.perf_counter()
        peak = subprocess.check_output([sys.executable, "-c", _COLLECT, "--kubeconfig", config, "-o", output])
        yield "`collect`, 5,000 nodes", "Time", "Peak memory", "Written"
        taken = time.perf_counter() - start
        yield "To a gzipped file", f"{taken:.0f} s", f"{float(peak):.0f} MB", f"{output.stat().st_size / 2**20:.0f} MB"
        server.shutdown()


def _kubeconfig(url: str) -> dict[str, Any]:
    return {
        "current-context": "bench",
        "contexts": [{"name": "bench", "context": {"cluster": "bench", "user": "bench"}}],
        "clusters": [{"name": "bench", "cluster": {"server": url}}],
        "users": [{"name": "bench", "user": {"token": "none"}}],
    }
