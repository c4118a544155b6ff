"""Times through a real portal: a what-if, an import, and each page."""

import json
import statistics
from collections.abc import Callable
from functools import partial
from urllib.parse import urlencode

import allocator
from allocator.kube import dump_yaml
from benchmarks import objects as k
from benchmarks.cases import fleet, partitions
from benchmarks.portal import as_list, fresh_portal
from benchmarks.timing import seconds

WARM_UPS, REPEATS, PAGE_REPEATS = 6, 15, 5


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


# `whole` includes the part that a large cluster's page would fetch afterwards.
PAGES = {
    "Overview, with the map": "?whole=1",
    "Overview, with the map of a stuck pod": "?whole=1&colour=pod:ml/stuck",
    "Stuck workloads": "stuck/",
    "Explanation": "explanation/?kind=Pod&namespace=ml&name=stuck",
    "Explanation, with a node's drawing": "explanation/?kind=Pod&namespace=ml&name=stuck&node=node-00001",
    "Health": "findings/",
    "Inventory by node": "inventory/?by=node&sort=-free",
    "Devices": "devices/",
    "Devices, searched, filtered and sorted": "devices/?q=gpu-1&state=free&sort=-node&page=3",
    "Nodes": "nodes/",
    "Node topology": "nodes/node-00001/",
    "Pools": "pools/",
    "Classes": "classes/",
    "Claims": "claims/",
    "Changes": "changes/?whole=1",
    "What-if": "what-if/",
    "CEL": "cel/?" + urlencode({"expression": k.where("profile", '== "1g.5gb"')}),
}


def page_times(nodes: int = 5000) -> list[tuple[str, float]]:
    """The median seconds of each page, through a real server. The snapshot before had a tenth fewer nodes."""
    too_many = k.claim("too-many", partitions("whole", "7g.40gb", 3))
    now = [*fleet("mig", nodes).cluster, too_many, k.pod("stuck", too_many)]
    times = []
    with fresh_portal() as portal:
        portal.imported("fleet", json.dumps(as_list(fleet("mig", nodes * 9 // 10).cluster)).encode())
        snapshot = portal.imported("fleet", json.dumps(as_list(now)).encode())
        for name, path in PAGES.items():
            fetch = partial(portal.page, f"/snapshots/{snapshot}/{path}")
            fetch()
            times.append((name, statistics.median(seconds(fetch) for _ in range(PAGE_REPEATS))))
    return times
