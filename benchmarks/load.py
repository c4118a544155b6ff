"""Many clients at once: do the portal's answers stay whole, and how quickly do they come?"""

import argparse
import json
import statistics
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from datetime import datetime
from http.client import HTTPException
from pathlib import Path
from typing import Any

from benchmarks import servers
from benchmarks.cases import fleet
from benchmarks.engine import Table, ms
from benchmarks.portal import EMBEDDED, POSTGRES, Portal, Reply, as_list

CLIENTS, WHAT_IFS, NODES = 20, 2000, 1000
STALL_SECONDS = 60  # what has not finished when nothing has for this long is lost
NAMES = {EMBEDDED: "SQLite and a folder, one worker", POSTGRES: "PostgreSQL and Redis, two workers"}


class Load:
    """One round of what-ifs, on a cluster of its own."""

    def __init__(self, portal: Portal, cluster: str, nodes: int) -> None:
        case = fleet("simple", nodes)
        self.portal, self.workload = portal, json.dumps(as_list(case.workload)).encode()
        self.snapshot = portal.imported(cluster, json.dumps(as_list(case.cluster)).encode())
        self.statuses: list[int] = []
        self.accepted: list[int] = []
        self.latencies: list[float] = []

    def ask(self, method: str, path: str, body: bytes | None = None) -> Reply | None:
        """A dropped connection counts as a 5xx."""
        try:
            reply = self.portal.api(method, path, body)
        except (OSError, HTTPException):
            self.statuses.append(599)
            return None
        self.statuses.append(reply.status)
        return reply.expecting(200, 201, 202) if reply.status < 500 else None

    def what_if(self, wait: bool) -> None:
        start = time.monotonic()
        reply = self.ask("POST", f"runs/?snapshot={self.snapshot}&wait={30 * wait}", self.workload)
        if reply is None:
            return
        self.accepted.append(run := reply.json["id"])
        while wait and _unfinished(reply) and time.monotonic() - start < STALL_SECONDS:
            time.sleep(0.1)
            reply = self.ask("GET", f"runs/{run}/")
        self.latencies.append(time.monotonic() - start)

    def drain(self) -> None:
        left, since = -1, time.monotonic()
        while left and time.monotonic() - since < STALL_SECONDS:
            replies = [
                self.ask("GET", f"runs/?snapshot={self.snapshot}&state={each}") for each in ("queued", "running")
            ]
            if (now := sum(reply.json["count"] if reply else 1 for reply in replies)) != left:
                left, since = now, time.monotonic()
            time.sleep(1 if left else 0)

    def runs(self) -> Iterator[Any]:
        path = f"runs/?snapshot={self.snapshot}"
        while path:
            page = self.portal.api("GET", path).expecting(200).json
            yield from page["results"]
            path = page["next"]


def _unfinished(reply: Reply | None) -> bool:
    return reply is None or reply.json["state"] in ("queued", "running")


def measure(portal: Portal, wait: bool, what_ifs: int, nodes: int) -> tuple[object, ...]:
    load, logged = Load(portal, f"fleet-{int(wait)}", nodes), len(portal.log.read_text())
    with ThreadPoolExecutor(CLIENTS) as pool:
        list(pool.map(load.what_if, [wait] * what_ifs))
    load.drain()
    answered = [run for run in load.runs() if run["verdict"] == "schedulable"]
    times = [datetime.fromisoformat(run[moment]) for run in answered for moment in ("createdAt", "finishedAt")]
    percentiles = statistics.quantiles(load.latencies, n=100, method="inclusive")
    return (
        len(load.accepted),
        sum(status >= 500 for status in load.statuses),
        portal.log.read_text()[logged:].count("database is locked"),
        len(set(load.accepted) - {run["id"] for run in answered}),
        f"{len(answered) / (max(times) - min(times)).total_seconds():.1f}" if answered else 0,
        ms(percentiles[49]),
        ms(percentiles[98]),
    )


@contextmanager
def _portal(setup: str) -> Iterator[Portal]:
    with ExitStack() as stack:
        postgres = servers.Postgres(durable=True) if setup == POSTGRES else None
        if postgres:
            stack.callback(postgres.remove)
            postgres.start()
        portal = Portal(Path(stack.enter_context(tempfile.TemporaryDirectory())), setup, postgres)
        stack.enter_context(portal.serving())
        portal.await_workers(2 if postgres else 1)
        yield portal


def table(what_ifs: int = WHAT_IFS, nodes: int = NODES) -> Table:
    """The latency is until the answer for clients that wait, and until the 202 for those that do not."""
    missing = servers.missing_programs()
    if missing:
        print(f"Left out: the load on PostgreSQL and Redis needs {' and '.join(missing)}.")
    title = f"{CLIENTS} clients, {what_ifs:,} what-ifs, {nodes:,} nodes"
    yield title, "Clients", "Accepted", "5xx", "Locked", "Lost", "Answers a second", "Median", "99th percentile"
    for setup in [EMBEDDED] if missing else NAMES:
        with _portal(setup) as portal:
            yield NAMES[setup], "wait for each answer", *measure(portal, True, what_ifs, nodes)
            yield NAMES[setup], "only submit", *measure(portal, False, what_ifs, nodes)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.load", description=__doc__)
    parser.add_argument("--what-ifs", type=int, default=WHAT_IFS)
    parser.add_argument("--nodes", type=int, default=NODES)
    for row in table(**vars(parser.parse_args())):
        print(*row, sep=" | ", flush=True)
