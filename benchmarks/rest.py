"""What the portal adds to the engine: a what-if and an import through the REST API."""

import json
import statistics
from collections.abc import Callable

import allocator
from allocator.kube import dump_yaml
from benchmarks.cases import fleet
from benchmarks.portal import as_list, fresh_portal
from benchmarks.timing import seconds

WARM_UPS, REPEATS = 6, 15


def rest_overhead() -> tuple[float, float]:
    """The median seconds of a warm what-if on 1,000 nodes: through REST with `?wait=`, and in the engine alone."""
    case = fleet("simple", 1000)
    dump, workload = (json.dumps(as_list(objects)).encode() for objects in (case.cluster, case.workload))
    with fresh_portal() as portal:
        path = f"runs/?snapshot={portal.imported('fleet', dump)}&wait=30"
        through = _warm_median(lambda: portal.api("POST", path, workload).expecting(201).json["verdict"])
    cluster = allocator.load_cluster(dump)
    return through, _warm_median(lambda: allocator.simulate(cluster, workload).to_dict()["verdict"])


def _warm_median(ask: Callable[[], str]) -> float:
    """Each of the worker's processes loads the cluster for its first what-if."""
    if (verdicts := {ask() for _ in range(WARM_UPS)}) != {"schedulable"}:
        raise RuntimeError(f"the what-if is wrongly {verdicts}")
    return statistics.median(seconds(ask) for _ in range(REPEATS))


def yaml_import(nodes: int = 5000) -> float:
    """Seconds from sending a fleet as YAML until its snapshot has succeeded."""
    dump = dump_yaml(as_list(fleet("aligned", nodes).cluster)).encode()
    with fresh_portal() as portal:
        portal.api("GET", "snapshots/").expecting(200)
        return seconds(lambda: portal.imported("fleet", dump))
