"""Devices, nodes and claims, one row each."""

from __future__ import annotations

from typing import Any

from allocator.devices.attributes import plain_value
from allocator.explain.stock.items import items
from allocator.explain.stock.partitions import units
from allocator.explain.stock.totals import STATES, rows
from allocator.kube import to_api
from allocator.kube.resource import ResourceClaim
from allocator.kube.taints import taint_text
from allocator.pipeline.cluster import Cluster
from allocator.pipeline.state import claims_named_by, full_name, is_finished


def list_devices(cluster: Cluster) -> list[dict[str, Any]]:
    return [
        {
            "driver": item.block.driver,
            "pool": item.block.pool[1],
            "name": item.device.name,
            "node": item.node or None,
            "product": item.product,
            "classes": list(item.classes),
            "state": item.state,
            "reason": item.reason,
            "claims": list(item.claims),
            "attributes": {name: plain_value(value) for name, value in item.device.attributes.items()},
            "capacity": {name: str(each.value) for name, each in item.device.capacity.items()},
            "taints": list(map(taint_text, item.block.taints[item.place])),
        }
        for item in items(cluster)
    ]


def list_nodes(cluster: Cluster) -> list[dict[str, Any]]:
    totals = {row["name"]: row for row in rows(cluster, units(items(cluster)), lambda i: [i.node], cluster.table.names)}
    return [
        {
            "name": node.name,
            "inferred": cluster.nodes_inferred,
            "unschedulable": node.spec.unschedulable,
            "ready": node.ready,
            "kubeletVersion": node.status.node_info.kubelet_version,
            "labels": dict(node.metadata.labels),
            "taints": list(map(taint_text, node.spec.taints)),
            "allocatable": {name: str(amount) for name, amount in node.status.allocatable.items()},
            "pods": len(residents),
            "devices": {key: totals[node.name][key] for key in ("total", *STATES)},
        }
        for node, residents in zip(cluster.table.nodes, cluster.state.residents.on, strict=True)
    ]


def list_claims(cluster: Cluster) -> list[dict[str, Any]]:
    pods = {full_name(pod): pod for pod in cluster.objects.pods if not is_finished(pod)}
    users = {name: dict.fromkeys(each) for name, each in cluster.state.users.items()}
    for name, pod in pods.items():
        for used in claims_named_by(pod):
            users.setdefault(used, {})[name] = None
    listed = []
    for name, claim in sorted(cluster.state.claims.items()):
        allocation, own = claim.status.allocation, list(users.get(name, ()))
        owners = (
            f"{o.kind} {claim.namespace}/{o.name}" for p in own if p in pods for o in pods[p].metadata.owner_references
        )
        listed.append(
            {
                "namespace": claim.namespace,
                "name": claim.name,
                "state": "deleting" if claim.metadata.deletion_timestamp else "allocated" if allocation else "pending",
                "classes": list(dict.fromkeys(ask.device_class_name for ask in claim.spec.devices.asks)),
                "node": _node_of(claim),
                "devices": [f"{r.driver}/{r.pool}/{r.device}" for r in allocation.devices.results]
                if allocation
                else [],
                "pods": own,
                "owners": list(dict.fromkeys(owners)),
                "allocation": allocation and to_api(allocation),
            }
        )
    return listed


def _node_of(claim: ResourceClaim) -> str | None:
    selector = claim.status.allocation and claim.status.allocation.node_selector
    fields = [each for term in selector.node_selector_terms for each in term.match_fields] if selector else []
    return next((each.values[0] for each in fields if each.operator == "In" and len(each.values) == 1), None)
