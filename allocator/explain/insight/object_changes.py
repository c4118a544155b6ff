"""The nodes, pods, claims and classes that were added, removed or changed between two snapshots."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

from allocator.kube import to_api
from allocator.kube.core import Node, Pod
from allocator.kube.meta import KubeObject
from allocator.kube.resource import DeviceClass, ResourceClaim
from allocator.kube.taints import taint_text
from allocator.pipeline.cluster import Cluster

Row = dict[str, Any]
Sections = dict[str, list[Row]]
_Object = TypeVar("_Object", bound=KubeObject)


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
