"""What changed between two snapshots."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeVar

from allocator.cluster.cluster import Cluster
from allocator.cluster.state import full_name, is_finished
from allocator.devices.slices import IndexedSlice, plain_value
from allocator.inspection.arguments import refusal, whole_number
from allocator.inspection.devices import current_devices, device_id, node_of
from allocator.inspection.inventory import allocated_node
from allocator.kube import to_api
from allocator.kube.core import Node, Pod
from allocator.kube.meta import KubeObject
from allocator.kube.placement import taint_text
from allocator.kube.resource import DeviceClass, ResourceClaim

Row = dict[str, Any]
Sections = dict[str, list[Row]]
_Object = TypeVar("_Object", bound=KubeObject)
Workloads = Iterable[Mapping[str, Any]]
_Key = tuple[str, str, str]
_KIND_OF_PART = {
    "nodes": "Node",
    "devices": "ResourceSlice",
    "pods": "Pod",
    "claims": "ResourceClaim",
    "allocations": "ResourceClaim",
    "classes": "DeviceClass",
}
"""A part is not compared if the collector did not get its kind for one of the snapshots."""


def node_changes(old: Cluster, new: Cluster) -> Sections:
    compared = (lambda _: {}) if old.nodes_inferred or new.nodes_inferred else _node_fields
    return _changes(old.objects.nodes, new.objects.nodes, lambda node: {"name": node.name}, compared)


def pod_changes(old: Cluster, new: Cluster) -> Sections:
    return _changes(old.objects.pods, new.objects.pods, _pod_row, _pod_fields)


def claim_changes(old: Cluster, new: Cluster) -> Sections:
    """Their allocations are compared apart."""
    return _changes(old.objects.claims, new.objects.claims, _named, _claim_fields)


def class_changes(old: Cluster, new: Cluster) -> Sections:
    return _changes(old.objects.classes, new.objects.classes, lambda each: {"name": each.name}, _class_fields)


def changed_fields(was: Mapping[str, Any], now: Mapping[str, Any]) -> list[Row]:
    names = (name for name in sorted(was.keys() | now.keys()) if repr(was.get(name)) != repr(now.get(name)))
    return [{"field": name, "old": was.get(name), "new": now.get(name)} for name in names]


def _changes(
    old: Iterable[_Object], new: Iterable[_Object], row: Callable[[_Object], Row], fields: Callable[[_Object], Row]
) -> Sections:
    before, after = ({each.key: each for each in objects} for objects in (old, new))
    changed = []
    for key in sorted(key for key in before.keys() & after.keys() if before[key] != after[key]):
        was, now = fields(before[key]), fields(after[key])
        if before[key].metadata.uid and after[key].metadata.uid:
            was["uid"], now["uid"] = before[key].metadata.uid, after[key].metadata.uid
        if differing := changed_fields(was, now):
            changed.append(row(after[key]) | {"fields": differing})
    return {
        "added": [row(after[key]) for key in sorted(after.keys() - before.keys())],
        "removed": [row(before[key]) for key in sorted(before.keys() - after.keys())],
        "changed": changed,
    }


def _named(found: KubeObject) -> Row:
    return {"namespace": found.namespace, "name": found.name}


def _pod_row(pod: Pod) -> Row:
    return _named(pod) | {"node": pod.spec.node_name or None, "phase": pod.status.phase or None}


def _node_fields(node: Node) -> Row:
    """Without the times of conditions, which change with every heartbeat."""
    return {
        "unschedulable": node.spec.unschedulable,
        "taints": sorted(map(taint_text, node.spec.taints)),
        "kubeletVersion": node.status.node_info.kubelet_version,
        **{f"conditions.{each.type}": each.status for each in node.status.conditions},
        **{f"labels.{key}": value for key, value in node.metadata.labels.items()},
        **{f"allocatable.{name}": str(amount) for name, amount in node.status.allocatable.items()},
    }


def _class_fields(device_class: DeviceClass) -> Row:
    spec = device_class.spec
    selectors = [each.cel.expression for each in spec.selectors if each.cel]
    return {"selectors": selectors, "extendedResourceName": spec.extended_resource_name or None}


def _pod_fields(pod: Pod) -> Row:
    return {
        "phase": pod.status.phase or None,
        "nodeName": pod.spec.node_name or None,
        "nominatedNodeName": pod.status.nominated_node_name or None,
        "deletionTimestamp": pod.metadata.deletion_timestamp or None,
        **{f"conditions.{each.type}": each.status for each in pod.status.conditions},
        **{f"labels.{key}": value for key, value in pod.metadata.labels.items()},
        **{f"spec.{key}": value for key, value in to_api(pod.spec).items() if key != "nodeName"},
    }


def _claim_fields(claim: ResourceClaim) -> Row:
    """Opaque driver parameters may hold secrets, so of the configuration only its size is shown."""
    devices = to_api(claim.spec.devices)
    return {
        "deletionTimestamp": claim.metadata.deletion_timestamp or None,
        "reservedFor": sorted(each.name for each in claim.status.reserved_for),
        "constraints": devices.get("constraints"),
        "config": len(devices.get("config", ())),
        **{f"requests.{each['name']}": each.get("exactly", each) for each in devices.get("requests", ())},
    }


def diff(
    old_cluster: Cluster,
    new_cluster: Cluster,
    old_workloads: Workloads = (),
    new_workloads: Workloads = (),
    limit: int | None = None,
) -> dict[str, Any]:
    """The workloads are those of each snapshot's diagnosis. `limit` cuts each list short, but not its count."""
    if limit is not None:
        whole_number(limit, "limit")
    before, after = _by_key(old_workloads, "old_workloads"), _by_key(new_workloads, "new_workloads")
    parts = {
        "nodes": node_changes(old_cluster, new_cluster),
        "devices": _devices(old_cluster, new_cluster),
        "pods": pod_changes(old_cluster, new_cluster),
        "claims": claim_changes(old_cluster, new_cluster),
        "classes": class_changes(old_cluster, new_cluster),
        "allocations": _allocations(old_cluster, new_cluster),
        "workloads": _workloads(before, after, new_cluster),
    }
    missing = {*old_cluster.objects.record.missing, *new_cluster.objects.record.missing}
    for part in (part for part, kind in _KIND_OF_PART.items() if kind in missing):
        parts[part] = {section: [] for section in parts[part]}
    counts = {part: {name: len(rows) for name, rows in sections.items()} for part, sections in parts.items()}
    return {
        **{part: {name: rows[:limit] for name, rows in sections.items()} for part, sections in parts.items()},
        "counts": counts,
        "total": sum(sum(each.values()) for each in counts.values()),
        "notes": list(_notes(old_cluster, new_cluster)),
    }


def _notes(old: Cluster, new: Cluster) -> Iterator[str]:
    for which, cluster in (("older", old), ("newer", new)):
        if gap := cluster.objects.record.gap(*cluster.objects.record.missing):
            yield f"The {which} snapshot is incomplete. {gap} Those are not compared."
    for kind, field in (("Pods", "pods"), ("ResourceClaims", "claims"), ("ResourceSlices", "slices")):
        had, has = (bool(getattr(each.objects, field)) for each in (old, new))
        if had != has:
            yield f"The {'newer' if had else 'older'} snapshot has no {kind}; they may have been left out of the dump."
    if old.nodes_inferred != new.nodes_inferred:
        yield "One snapshot has no Nodes, so it knows only the nodes that have devices."


def _devices(old: Cluster, new: Cluster) -> Sections:
    before, after = (
        {device_id(indexed, place): (indexed, place) for indexed in current_devices(each) for place in _places(indexed)}
        for each in (old, new)
    )
    changed = []
    for key, (indexed, place) in after.items():
        if key not in before or _essence(old, *before[key]) == _essence(new, indexed, place):
            continue
        if fields := changed_fields(_fields(old, *before[key]), _fields(new, indexed, place)):
            changed.append(_device_row(indexed, place) | {"fields": fields})
    return {
        "appeared": [_device_row(*where) for key, where in after.items() if key not in before],
        "vanished": [_device_row(*where) for key, where in before.items() if key not in after],
        "changed": changed,
    }


def _places(indexed: IndexedSlice) -> range:
    return range(len(indexed.devices))


def _essence(cluster: Cluster, indexed: IndexedSlice, place: int) -> tuple[object, ...]:
    """Quick to compare, and equal wherever the fields are."""
    spec, status = indexed.slice.spec, cluster.inventory.pools[indexed.pool].status
    return indexed.devices[place], indexed.taints[place], spec.node_name, spec.node_selector, spec.all_nodes, status


def _fields(cluster: Cluster, indexed: IndexedSlice, place: int) -> Row:
    device, spec = indexed.devices[place], indexed.slice.spec
    fields: Row = {key: value for key, value in to_api(device).items() if key not in ("attributes", "capacity")}
    fields |= {f"attributes.{name}": plain_value(value) for name, value in device.attributes.items()}
    for name, capacity in device.capacity.items():
        fields[f"capacity.{name}"] = str(capacity.value)
        fields[f"capacity.{name}.requestPolicy"] = capacity.request_policy and to_api(capacity.request_policy)
    selector = spec.node_selector or device.node_selector
    return fields | {
        "taints": sorted({taint_text(each) for each in (*device.taints, *indexed.taints[place])}),
        "consumesCounters": {
            f"{use.counter_set}/{name}": str(counter.value)
            for use in sorted(device.consumes_counters, key=lambda use: use.counter_set)
            for name, counter in sorted(use.counters.items())
        },
        "nodeName": node_of(indexed, place),
        "nodeSelector": selector and to_api(selector),
        "allNodes": spec.all_nodes or device.all_nodes,
        "poolState": cluster.inventory.pools[indexed.pool].status,
    }


def _device_row(indexed: IndexedSlice, place: int) -> Row:
    driver, pool = indexed.pool
    name = indexed.devices[place].name
    return {
        "id": device_id(indexed, place),
        "driver": driver,
        "pool": pool,
        "name": name,
        "node": node_of(indexed, place),
    }


def _allocations(old: Cluster, new: Cluster) -> Sections:
    before, after = _allocated(old), _allocated(new)
    sections: Sections = {"made": [], "released": [], "moved": []}
    for name in sorted(before.keys() | after.keys()):
        if before.get(name) != after.get(name):
            section = "made" if name not in before else "released" if name not in after else "moved"
            state = (new if name in after else old).state
            row = {"claim": name, "pods": list(state.users.get(name, ())), "node": allocated_node(state.claims[name])}
            sections[section].append(row | {"old": before.get(name), "new": after.get(name)})
    return sections


def _allocated(cluster: Cluster) -> dict[str, list[str]]:
    return {
        name: sorted(f"{each.driver}/{each.pool}/{each.device}" for each in claim.status.allocation.devices.results)
        for name, claim in cluster.state.claims.items()
        if claim.status.allocation
    }


def _by_key(workloads: Workloads, path: str) -> dict[_Key, Row]:
    try:
        return {
            (each["kind"], each["namespace"], each["name"]): {
                "verdict": each["verdict"],
                "cause": (each.get("cause") or {}).get("code"),
                "summary": each.get("summary"),
            }
            for each in workloads
        }
    except (KeyError, TypeError, AttributeError):
        raise refusal(path, "must be the `workloads` of a diagnosis") from None


def _workloads(before: Mapping[_Key, Row], after: Mapping[_Key, Row], new: Cluster) -> Sections:
    sections: Sections = {"stuck": [], "unstuck": [], "changed": []}
    fates, missing = _fates(new), new.objects.record.missing
    for key in sorted(before.keys() | after.keys()):
        was, now = before.get(key), after.get(key)
        row = dict(zip(("kind", "namespace", "name"), key, strict=True)) | {"old": was, "new": now}
        if now and now["verdict"] != "schedulable":
            if not was or was["verdict"] == "schedulable":
                sections["stuck"].append(row)
            elif (was["verdict"], was["cause"]) != (now["verdict"], now["cause"]):
                sections["changed"].append(row)
        elif was and was["verdict"] != "schedulable" and key[0] not in missing:
            outcome, node = fates.get((key[0], f"{key[1]}/{key[2]}"), ("gone", None))
            # One that still waits, and has no new diagnosis, is not known to have changed.
            if outcome != "pending" or now:
                sections["unstuck"].append(row | {"outcome": "fits" if outcome == "pending" else outcome, "node": node})
    return sections


def _fates(cluster: Cluster) -> dict[tuple[str, str], tuple[str, str | None]]:
    """What each pod, claim and Kueue Workload is doing, and where."""
    fates: dict[tuple[str, str], tuple[str, str | None]] = {
        ("ResourceClaim", name): ("allocated" if claim.status.allocation else "pending", None)
        for name, claim in cluster.state.claims.items()
    }
    for pod in cluster.objects.pods:
        bound = "running" if pod.status.phase == "Running" else "scheduled"
        outcome = "finished" if is_finished(pod) else bound if pod.spec.node_name else "pending"
        fates["Pod", full_name(pod)] = outcome, pod.spec.node_name or None
    return fates | {("Workload", name): (state, None) for name, state in cluster.kueue.workloads.states.items()}
