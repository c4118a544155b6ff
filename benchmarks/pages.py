"""How long the pages of a large snapshot take, once the web process has loaded it."""

import json
import statistics
from functools import partial
from urllib.parse import urlencode

from benchmarks import objects as k
from benchmarks.cases import fleet, partitions
from benchmarks.portal import as_list, fresh_portal
from benchmarks.timing import seconds

REPEATS = 5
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
            times.append((name, statistics.median(seconds(fetch) for _ in range(REPEATS))))
    return times
