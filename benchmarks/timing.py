"""How the benchmark times things."""

from __future__ import annotations

import gc
import json
import time
from collections.abc import Callable

import allocator
from benchmarks.cases import Case

REPEATS = 3


def seconds(call: Callable[[], object]) -> float:
    gc.collect()
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


class Timed:
    """A case as JSON. Each time is the best of a few, and each question is the first on a newly loaded cluster."""

    def __init__(self, case: Case) -> None:
        self.case = case
        self.dump = json.dumps({"apiVersion": "v1", "kind": "List", "items": case.cluster}).encode()

    def load(self) -> allocator.Cluster:
        return allocator.load_cluster(self.dump, feature_gates=self.case.gates)

    def yardstick(self) -> float:
        """The time that json.loads takes on the dump, which makes figures comparable between machines."""
        gc.disable()
        try:
            return min(seconds(lambda: json.loads(self.dump)) for _ in range(REPEATS))
        finally:
            gc.enable()

    def loading(self) -> float:
        return min(seconds(self.load) for _ in range(REPEATS))

    def asking(self, ask: Callable[[allocator.Cluster], allocator.Report]) -> float:
        def once(cluster: allocator.Cluster) -> float:
            return seconds(lambda: ask(cluster).to_dict())

        return min(once(self.load()) for _ in range(REPEATS))

    def answering(self, explain: bool) -> float:
        def ask(cluster: allocator.Cluster) -> allocator.Report:
            report = allocator.simulate(cluster, self.case.workload, explain=explain)
            if report.verdict != ("schedulable" if self.case.fits else "unschedulable"):
                raise RuntimeError(f"{self.case.name} is wrongly {report.verdict}")
            return report

        return self.asking(ask)
