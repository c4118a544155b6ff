"""The engine's figures. Each function yields a table: its heading, then its rows."""

import dataclasses
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import allocator
from benchmarks import cases
from benchmarks import objects as k
from benchmarks.timing import Timed

Table = Iterator[Sequence[object]]
SAMPLE = 100


def ms(seconds: float) -> str:
    return f"{seconds * 1e3:,.0f} ms" if seconds >= 0.01 else f"{seconds * 1e3:.1f} ms"


def fleets() -> Table:
    yield "1,000 nodes", "Yardstick", "Verdict", "Explained", "Loading"
    for name in cases.FLEETS:
        timed = Timed(cases.fleet(name))
        unit, times = timed.yardstick(), (timed.answering(False), timed.answering(True), timed.loading())
        yield name, ms(unit), *(f"{ms(each)} ({each / unit:.2f})" for each in times)


def hard() -> Table:
    yield "One node", "Verdict", "Explained", "Slowest verdict at two other sizes"
    resized = [cases.hard(-2), cases.hard(2)]
    for name, case in cases.hard().items():
        others = max(Timed(each[name]).answering(False) for each in resized)
        yield name, ms(Timed(case).answering(False)), ms(Timed(case).answering(True)), ms(others)


def packings() -> Table:
    yield f"{SAMPLE} seeded cases", "Fit", "Do not", "Unknown", "Median", "Slowest"
    for mix in (cases.mig_mix, cases.pair_mix, cases.share_mix):
        verdicts: Counter[str] = Counter()
        times = []
        for case in map(mix, range(SAMPLE)):
            cluster, start = allocator.load_cluster(case.cluster), time.perf_counter()
            verdicts[allocator.simulate(cluster, case.workload, explain=False).verdict] += 1
            times.append(time.perf_counter() - start)
        counts = (verdicts[each] for each in ("schedulable", "unschedulable", "unknown"))
        yield mix.__name__.replace("_", "-"), *counts, ms(statistics.median(times)), ms(max(times))


def many() -> Table:
    yield "1,000 nodes", "Time", "Compared with"
    one = k.template("one", k.request("gpu"))
    timed = Timed(dataclasses.replace(cases.fleet("simple"), workload=[one, k.deployment("job", 1000, one)]))
    placing = timed.answering(False)
    yield "Placing 1,000 replicas", ms(placing), f"{placing / timed.yardstick():.1f} yardsticks"
    full = cases.fleet("full")
    few, all_ = (
        Timed(dataclasses.replace(full, cluster=full.cluster + cases.pending(pods))).asking(allocator.diagnose)
        for pods in (10, 500)
    )
    yield "Diagnosing 500 pods from 10 templates", ms(all_), f"{ms(few)} for one pod of each"


def growth() -> Table:
    yield "Aligned fleet", "Loading", "Verdict", "Explained", "Peak memory"
    for nodes in (1000, 5000, 10_000):
        timed = Timed(cases.fleet("aligned", nodes))
        times = timed.loading(), timed.answering(False), timed.answering(True)
        yield f"{nodes:,} nodes", *map(ms, times), f"{_peak_memory(timed):.0f} MB"


def _peak_memory(timed: Timed) -> float:
    with tempfile.TemporaryDirectory() as folder:
        dump, workload = Path(folder, "dump.json"), Path(folder, "workload.json")
        dump.write_bytes(timed.dump)
        workload.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": timed.case.workload}))
        return float(subprocess.check_output([sys.executable, "-m", "benchmarks.memory", dump, workload]))
