"""A cluster's devices, nodes and claims as rows, and the totals of its devices."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from msgspec import to_builtins

from allocator.cluster.cluster import Cluster
from allocator.cluster.state import claims_named_by, full_name, is_finished
from allocator.devices.slices import plain_value
from allocator.inspection.devices import Item, fit_at_once, items, units
from allocator.kube import to_api
from allocator.kube.placement import taint_text
from allocator.kube.resource import ResourceClaim
from allocator.pipeline.certainty import free_count_uncertainty
from allocator.report.rows import ClaimRow, DeviceRow, DeviceTotalsRow, NamespaceTotalsRow, NodeRow, PartitionCount
from allocator.values.prose import time_text

STATES = ("held", "tainted", "unusable", "free")
SHARED_NODE = "(several nodes)"
_MOST_HOLDERS = 20


def inventory(cluster: Cluster) -> dict[str, Any]:
    every = list(items(cluster))
    physical = list(units(every))
    notes = []
    if any(len(unit) > 1 for unit in physical):
        notes.append(
            "Partitions of one device overlap, so the device counts once, and as held if any part is. "
            "For each kind of partition, the number that can still be allocated assumes that no other kind is."
        )
    if any(len(item.classes) > 1 for item in every):
        notes.append("Some devices are in several classes, so the classes do not add up.")
    if any(item.state == "shared" for item in every):
        notes.append("A shareable device counts as held from its first share, and may have capacity left.")
    return {
        "byNode": rows(cluster, physical, lambda item: [item.node or SHARED_NODE]),
        "byClass": rows(cluster, physical, lambda item: item.classes, cluster.classes),
        "byProduct": rows(cluster, physical, lambda item: [item.product]),
        "byNamespace": _by_namespace(every),
        "notes": notes,
        "uncertainty": free_count_uncertainty(cluster) or None,
        "collectedAt": time_text(cluster.collected_at) if cluster.collected_at else None,
    }


def rows(
    cluster: Cluster, physical: Iterable[list[Item]], keys: Callable[[Item], Iterable[str]], always: Iterable[str] = ()
) -> list[dict[str, Any]]:
    """For each key, the units that have a device under it."""
    found: dict[str, list[tuple[list[Item], list[Item]]]] = {name: [] for name in always}
    for unit in physical:
        own: dict[str, list[Item]] = {}
        for item in unit:
            for key in keys(item):
                own.setdefault(key, []).append(item)
        for key, some in own.items():
            found.setdefault(key, []).append((unit, some))
    return [_row(cluster, name, found[name]) for name in sorted(found)]


def _state(unit: Sequence[Item], own: Sequence[Item]) -> str:
    if any(item.claims for item in unit):
        return "held"
    states = {item.state for item in own}
    return "free" if "free" in states else "tainted" if "tainted" in states else "unusable"


def _row(cluster: Cluster, name: str, members: Sequence[tuple[list[Item], list[Item]]]) -> dict[str, Any]:
    counts = Counter(_state(unit, own) for unit, own in members)
    holders = sorted({claim for unit, _ in members for item in unit for claim in item.claims})
    partitions: dict[str, Counter[str]] = {}
    for unit, own in members:
        kinds: dict[str, list[Item]] = {}
        if len(unit) > 1:
            for item in own:
                kinds.setdefault(_kind(item), []).append(item)
        for kind, alike in kinds.items():
            free = [item for item in alike if item.state == "free"]
            scope = alike[0].scope
            room = fit_at_once(free, cluster.state.allocated_state.drawn[scope]) if free and scope else 0
            partitions.setdefault(kind, Counter()).update(held=sum(bool(item.claims) for item in alike), free=room)
    row = DeviceTotalsRow(
        name=name,
        total=len(members),
        held=counts["held"],
        tainted=counts["tainted"],
        unusable=counts["unusable"],
        free=counts["free"],
        partitioned=bool(partitions),
        partitions=[PartitionCount(kind, n["held"], n["free"]) for kind, n in sorted(partitions.items())],
        holders=holders[:_MOST_HOLDERS],
        holder_count=len(holders),
        free_in_list=sum(item.state == "free" for _, own in members for item in own),
    )
    return dict(to_builtins(row))


def _kind(item: Item) -> str:
    """A partition's profile, or else its size."""
    size = ", ".join(f"{name} {each.value}" for name, each in list(item.device.capacity.items())[:2])
    return item.text("profile", "partitionProfile") or size or "partition"


def _by_namespace(every: Iterable[Item]) -> list[dict[str, Any]]:
    """Whole devices, partitions and shares are different things, and are counted apart."""
    counts: dict[str, Counter[str]] = {}
    claims: dict[str, set[str]] = {}
    for item in every:
        for claim in item.claims:
            namespace = claim.partition("/")[0]
            kind = "shares" if item.state == "shared" else "partitions" if item.scope else "held"
            counts.setdefault(namespace, Counter())[kind] += 1
            claims.setdefault(namespace, set()).add(claim)
    listed = [
        NamespaceTotalsRow(
            name, n["held"], n["partitions"], n["shares"], len(claims[name]), sorted(claims[name])[:_MOST_HOLDERS]
        )
        for name, n in sorted(counts.items())
    ]
    return list(map(to_builtins, listed))


def count_devices(cluster: Cluster) -> list[dict[str, Any]]:
    """`{"class", "product", "state", "namespace", "count"}`, with devices counted as `inventory` counts them by class.

    A device that several namespaces hold parts of is divided equally among them.
    """
    counts: dict[tuple[str, ...], float] = {}
    for unit in units(items(cluster)):
        holders = sorted({claim.partition("/")[0] for item in unit for claim in item.claims}) or [""]
        for name in sorted({name for item in unit for name in item.classes}) or [""]:
            own = [item for item in unit if name in item.classes] or unit
            for namespace in holders:
                key = name, own[0].product, _state(unit, own), namespace
                counts[key] = counts.get(key, 0) + 1 / len(holders)
    fields = "class", "product", "state", "namespace"
    return [dict(zip(fields, key, strict=True)) | {"count": round(count, 6)} for key, count in sorted(counts.items())]


def list_devices(cluster: Cluster) -> list[dict[str, Any]]:
    return [to_builtins(device_row(item)) for item in items(cluster)]


def device_row(item: Item) -> DeviceRow:
    return DeviceRow(
        driver=item.indexed.driver,
        pool=item.indexed.pool[1],
        name=item.device.name,
        node=item.node or None,
        product=item.product,
        classes=list(item.classes),
        state=item.state,
        reason=item.reason,
        claims=list(item.claims),
        attributes={name: plain_value(value) for name, value in item.device.attributes.items()},
        capacity={name: str(each.value) for name, each in item.device.capacity.items()},
        taints=list(map(taint_text, item.indexed.taints[item.place])),
    )


def list_nodes(cluster: Cluster) -> list[dict[str, Any]]:
    totals = {row["name"]: row for row in rows(cluster, units(items(cluster)), lambda i: [i.node], cluster.table.names)}
    listed = [
        NodeRow(
            name=node.name,
            inferred=cluster.nodes_inferred,
            unschedulable=node.spec.unschedulable,
            ready=node.ready,
            kubelet_version=node.status.node_info.kubelet_version,
            labels=dict(node.metadata.labels),
            taints=list(map(taint_text, node.spec.taints)),
            allocatable={name: str(amount) for name, amount in node.status.allocatable.items()},
            pods=len(bound_pods),
            devices={key: totals[node.name][key] for key in ("total", *STATES)},
        )
        for node, bound_pods in zip(cluster.table.nodes, cluster.state.bound_pods.on, strict=True)
    ]
    return list(map(to_builtins, listed))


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
            ClaimRow(
                namespace=claim.namespace,
                name=claim.name,
                state="deleting" if claim.metadata.deletion_timestamp else "allocated" if allocation else "pending",
                classes=list(
                    dict.fromkeys(subrequest.device_class_name for subrequest in claim.spec.devices.subrequests)
                ),
                node=allocated_node(claim),
                devices=[f"{r.driver}/{r.pool}/{r.device}" for r in allocation.devices.results] if allocation else [],
                pods=own,
                owners=list(dict.fromkeys(owners)),
                allocation=to_api(allocation) if allocation else None,
            )
        )
    return list(map(to_builtins, listed))


def allocated_node(claim: ResourceClaim) -> str | None:
    """The one node that the claim's allocation ties it to, if there is one."""
    selector = claim.status.allocation and claim.status.allocation.node_selector
    fields = [each for term in selector.node_selector_terms for each in term.match_fields] if selector else []
    return next((each.values[0] for each in fields if each.operator == "In" and len(each.values) == 1), None)
