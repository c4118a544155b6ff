"""One node: its topology, and who uses it."""

from typing import Any

from django.http import Http404, HttpResponse
from django.utils.text import slugify

import allocator
from dra_portal.common.errors import refusals_as_invalid
from dra_portal.common.pages import as_download
from dra_portal.snapshots import cache, listings, tenants
from dra_portal.snapshots.models import Snapshot
from dra_portal.snapshots.tables import Row


def node(snapshot: Snapshot, name: str, group_by: str | None = None) -> dict[str, Any]:
    """The node's row in the list of nodes, with its `topology`, its `residents` and the `claims` on its devices."""
    found = cache.table(snapshot, listings.NODES).select({"name": name}) if name else None
    if not found:
        raise Http404
    with cache.engine(snapshot) as cluster, refusals_as_invalid():
        topology = tenants.readable(snapshot, allocator.topology(cluster, name, group_by or None))
        residents = sorted(pod for pod, each in cluster.running.items() if each.pod.spec.node_name == name)
    residents = list(dict.fromkeys(tenants.readable(snapshot, residents)))
    return found[0] | {"topology": topology, "residents": residents, "claims": _claims(snapshot, topology)}


def _claims(snapshot: Snapshot, topology: dict[str, Any]) -> list[Row]:
    held: dict[str, list[Row]] = {}
    for device in topology["devices"]:
        for claim in device["claims"]:
            held.setdefault(claim, []).append({key: device[key] for key in ("id", "name", "network")})
    table = cache.table(snapshot, listings.CLAIMS)
    columns = zip(*map(table.column, ("namespace", "name", "pods")), strict=True)
    pods = {"/".join(namespace + name): list(pods) for namespace, name, pods in columns} if held else {}
    return [{"claim": claim, "devices": held[claim], "pods": pods.get(claim, [])} for claim in sorted(held)]


def picture_file(topology: dict[str, Any]) -> HttpResponse:
    response = HttpResponse(allocator.draw_topology(topology, standalone=True), "image/svg+xml")
    return as_download(response, f"{slugify(topology['node']) or 'node'}.svg")
