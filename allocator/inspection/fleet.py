"""The whole cluster at a glance: a cell for each node, and rows for pools and classes."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from allocator.cluster.cluster import Cluster, per_cluster
from allocator.devices.pools import generation_of
from allocator.inspection.arguments import one_of, refusal
from allocator.inspection.devices import class_verdicts
from allocator.inspection.inventory import STATES, list_nodes
from allocator.report.records import to_json
from allocator.report.rows import PoolRow

_MOST_GROUPS = 500
_MOST_NAMES = 20
_TELLING = ("zone", "region", "rack", "clique", "instance-type", "product", "pool", "block")


def fleet_map(cluster: Cluster, group_by: str | None = None, causes: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """A cell for each node, grouped by a node label. With the result of `node_causes`, each cell has its cause."""
    table = cluster.table
    if group_by:
        one_of(group_by, _label_sizes(cluster), "groupBy", "node label")
    codes = {} if causes is None else causes.get("nodes") if isinstance(causes, Mapping) else None
    if not isinstance(codes, Mapping):
        raise refusal("causes", "must be a result of node_causes")
    groups: dict[str | None, list[dict[str, Any]]] = {}
    for cell, labels in zip(_cells(cluster), table.labels, strict=True):
        groups.setdefault(labels.get(group_by or ""), []).append(cell | {"cause": codes.get(cell["name"])})
    return {
        "groupBy": group_by or None,
        "labels": _useful_labels(cluster),
        "groups": [_group(value, groups[value]) for value in sorted(groups, key=lambda v: (v is None, v))],
    }


def _group(value: str | None, cells: list[dict[str, Any]]) -> dict[str, Any]:
    counts = {key: sum([cell[key] for cell in cells]) for key in ("total", *STATES)}
    return {"value": value, "count": len(cells), **counts, "used": _used(counts), "nodes": cells}


def _used(counts: Mapping[str, int]) -> float | None:
    return round(counts["held"] / counts["total"], 3) if counts["total"] else None


@per_cluster
def _cells(cluster: Cluster) -> list[dict[str, Any]]:
    return [
        {"name": row["name"], "used": _used(row["devices"]), **row["devices"]}
        | {key: row[key] for key in ("unschedulable", "ready")}
        for row in list_nodes(cluster)
    ]


@per_cluster
def _label_sizes(cluster: Cluster) -> Counter[str]:
    return Counter(key for labels in cluster.table.labels for key in labels)


def _useful_labels(cluster: Cluster) -> list[dict[str, Any]]:
    """The labels that put some nodes together and others apart. Those that tell of place or hardware come first."""
    rows = []
    for key, nodes in _label_sizes(cluster).items():
        values = len(cluster.table.values_of(key))
        groups = values + (nodes < len(cluster.table))
        if 1 < groups <= _MOST_GROUPS and groups < len(cluster.table):
            rows.append((not any(word in key.lower() for word in _TELLING), key, values, nodes))
    return [{"name": key, "values": values, "nodes": nodes} for _, key, values, nodes in sorted(rows)]


def list_pools(cluster: Cluster) -> list[dict[str, Any]]:
    inventory, allocated_state, rows = cluster.inventory, cluster.state.allocated_state, []
    for pool in inventory.pools.values():
        nodes = sorted({node for indexed in pool.indexed_slices for node in inventory.seen_from[indexed]})
        named = {indexed.slice.spec.node_name for indexed in pool.indexed_slices}
        rows.append(
            PoolRow(
                driver=pool.id[0],
                name=pool.id[1],
                node=named.pop() or None if len(named) == 1 else None,
                nodes=[cluster.table.names[node] for node in nodes[:_MOST_NAMES]],
                node_count=len(nodes),
                generation=generation_of(pool.indexed_slices[0]),
                state=pool.status,
                usable=pool.usable,
                reason=pool.flaw,
                slices=pool.found,
                expected_slices=pool.expected,
                stale_slices=len(inventory.published[pool.id]) - len(pool.indexed_slices),
                devices=sum(len(indexed.devices) for indexed in pool.indexed_slices),
                allocated=sum(allocated_state.in_use(indexed).bit_count() for indexed in pool.indexed_slices),
                counter_sets=sum(len(indexed.slice.spec.shared_counters) for indexed in pool.indexed_slices),
            )
        )
    return list(map(to_json, rows))


def list_classes(cluster: Cluster) -> list[dict[str, Any]]:
    """`devices` counts what is published, so overlapping partitions each count."""
    asking: Counter[str] = Counter()
    for claim in cluster.state.claims.values():
        asking.update({subrequest.device_class_name for subrequest in claim.spec.devices.subrequests})
    rows = []
    for name, verdicts in class_verdicts(cluster).items():
        spec, own = (
            cluster.classes[name].spec,
            [(indexed, each.true) for indexed, each in verdicts.items() if each.true],
        )
        rows.append(
            {
                "name": name,
                "selectors": [each.cel.expression for each in spec.selectors if each.cel],
                "extendedResourceName": spec.extended_resource_name or None,
                "drivers": sorted({indexed.driver for indexed, _ in own}),
                "devices": sum(mask.bit_count() for _, mask in own),
                "allocated": sum(
                    (mask & cluster.state.allocated_state.in_use(indexed)).bit_count() for indexed, mask in own
                ),
                "errors": sum(each.failed.bit_count() for each in verdicts.values()),
                "claims": asking[name],
            }
        )
    return rows
