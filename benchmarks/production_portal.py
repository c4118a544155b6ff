"""A production-like cluster through a real portal: the first answer, storage, and more workers."""

import contextlib
import gzip
import random
import sqlite3
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from urllib.parse import urlencode

from msgspec import json

import allocator
from benchmarks.engine import Table
from benchmarks.memory import peak_megabytes
from benchmarks.portal import EMBEDDED, Portal, as_list, eventually
from benchmarks.production import POLICY, generated, needs_generator
from benchmarks.timing import seconds

_PATIENCE = 1800
_CHANGED = 0.02


@contextlib.contextmanager
def _portal(processes: int = 2) -> Iterator[tuple[Portal, int]]:
    """A portal, and the id of its first process."""
    with tempfile.TemporaryDirectory() as folder:
        portal = Portal(Path(folder), EMBEDDED)
        portal.env["DRA_PORTAL_WORKERS"] = str(processes)
        with portal.serving() as process:
            portal.await_workers(1)
            _ = portal.token, portal.cookie
            yield portal, process.pid


def _started(portal: Portal, path: str, body: object) -> str:
    return portal.api("POST", path, body).expecting(202).headers["Location"]


def _await_listing(portal: Portal, url: str) -> None:
    while portal.api("GET", f"{url}pending/").status != 200:
        if portal.api("GET", url).json["state"] == "failed":
            raise RuntimeError(portal.api("GET", url).text[:1000])
        time.sleep(0.2)


def _await(portal: Portal, url: str) -> None:
    def ended() -> str | None:
        time.sleep(0.5)
        state: str = portal.api("GET", url).json["state"]
        return None if state in ("queued", "running") else state

    if eventually(ended, _PATIENCE) != "succeeded":
        raise RuntimeError(portal.api("GET", url).text[:1000])


@needs_generator
def first_answer() -> Table:
    """The workload that is opened is the last in the list, which the diagnosis would otherwise come to last."""
    yield "1,000 nodes", "`load_cluster`", "Inventory and stuck list", "Last stuck pod's page", "Whole diagnosis"
    dump = generated(1000)
    for name, data in (("gzipped", gzip.compress(dump, 1)), ("plain", dump)):
        loading = seconds(partial(allocator.load_cluster, data))
        times = (f"{each:.1f} s ({each / loading:.1f})" for each in _times_after_upload(data))
        yield f"{len(data) >> 20} MB, {name}", f"{loading:.1f} s", *times


def _times_after_upload(dump: bytes) -> Iterator[float]:
    with _portal() as (portal, _):
        url = _started(portal, "snapshots/?cluster=big", dump)
        start = time.perf_counter()
        _await_listing(portal, url)
        yield time.perf_counter() - start
        last = portal.api("GET", f"{url}pending/?page_size=1000").json["results"][-1]
        query = urlencode({key: last[key] for key in ("kind", "namespace", "name")})
        page = f"/snapshots/{url.split('/')[-2]}/explanation/?{query}"
        eventually(lambda: 'id="explaining"' not in portal.page(page), _PATIENCE)
        yield time.perf_counter() - start
        _await(portal, url)
        yield time.perf_counter() - start


@needs_generator
def storage() -> Table:
    objects = allocator.read_snapshot(generated(1000)).objects
    pods, chance = [each for each in objects if each["kind"] == "Pod"], random.Random(1)
    yield f"1,000 nodes; {_CHANGED:.0%} of the pods are new in each push", "Adds", "Of the first"
    with _portal() as (portal, _):
        sizes = [0]
        for push in range(1, 4):
            _await(portal, _started(portal, "snapshots/?cluster=big", json.encode(as_list(objects))))
            time.sleep(5)  # the previous snapshot is compacted once the import has ended
            with contextlib.closing(sqlite3.connect(portal.home / "portal.sqlite3")) as database:
                sizes += database.execute("SELECT sum(length(data)) FROM snapshots_part").fetchone()
            added = sizes[-1] - sizes[-2]
            yield f"Push {push}", f"{added / 2**20:.2f} MB", f"{added / sizes[1]:.1%}"
            for pod in chance.sample(pods, round(_CHANGED * len(pods))):
                name = f"{pod['metadata']['name'][:-5]}{chance.getrandbits(20):05x}"
                pod["metadata"] = pod["metadata"] | {"name": name, "uid": f"{chance.getrandbits(128):032x}"}
                pod["metadata"]["creationTimestamp"] = f"2026-03-03T0{push}:{chance.randrange(60):02}:00Z"


@needs_generator
def workers() -> Table:
    yield "Nodes", "Worker processes", "Until the stuck list", "Diagnosis", "Impact", "Largest process"
    for nodes, counts in ((500, [1]), (5000, [1, 2])):
        dump = gzip.compress(generated(nodes), 1)
        for count in counts:
            with _portal(count) as (portal, process), _memory_watched(process) as peaks:
                times = _import_and_impact(portal, dump)
            yield f"{nodes:,}", count, *(f"{each:.0f} s" for each in times), f"{max(peaks):,.0f} MB"


def _import_and_impact(portal: Portal, dump: bytes) -> tuple[float, float, float]:
    url = _started(portal, "snapshots/?cluster=big", dump)
    listing = seconds(lambda: _await_listing(portal, url))
    diagnosis = seconds(lambda: _await(portal, url))
    draft = {"cluster": "big", "policy": POLICY}
    return listing, diagnosis, seconds(lambda: _await(portal, _started(portal, "policies/impact/", draft)))


@contextlib.contextmanager
def _memory_watched(root: int) -> Iterator[list[float]]:
    """The peaks of the processes below `root`, which are the worker's."""
    peaks: list[float] = []
    stop = threading.Event()

    def watch() -> None:
        while not stop.wait(1):
            below = [root]
            for parent in below:
                below += map(int, subprocess.run(["pgrep", "-P", str(parent)], capture_output=True).stdout.split())
            for process in below[1:]:
                with contextlib.suppress(OSError, ValueError):  # it has just ended
                    peaks.append(peak_megabytes(process))

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield peaks
    finally:
        stop.set()
