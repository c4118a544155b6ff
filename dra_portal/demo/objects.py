"""Builders of Kubernetes objects."""

import uuid
from collections.abc import Iterator
from typing import Any

Object = dict[str, Any]
_APIS = {
    **dict.fromkeys(("Namespace", "Node", "Pod", "Event", "ResourceQuota"), "v1"),
    **dict.fromkeys(("PersistentVolume", "PersistentVolumeClaim"), "v1"),
    **dict.fromkeys(("DaemonSet", "Deployment", "ReplicaSet"), "apps/v1"),
    "PodGroup": "scheduling.x-k8s.io/v1alpha1",
    **dict.fromkeys(("ClusterQueue", "LocalQueue", "ResourceFlavor", "Workload"), "kueue.x-k8s.io/v1beta2"),
    "Topology": "kueue.x-k8s.io/v1beta2",
    "NodePool": "karpenter.sh/v1",
    "Job": "batch/v1",
    "PodDisruptionBudget": "policy/v1",
}


def uid(*names: object) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_OID, repr(names)))


def resource(kind: str, name: str, spec: Object, **metadata: Any) -> Object:
    api = _APIS.get(kind, "resource.k8s.io/v1")
    metadata = {"name": name, "uid": uid(kind, name, metadata.get("namespace")), **metadata}
    return {"apiVersion": api, "kind": kind, "metadata": metadata, "spec": spec}


def selectors(*expressions: str) -> list[Object]:
    return [{"cel": {"expression": expression}} for expression in expressions]


def device(name: str, attributes: Object, capacity: Object | None = None, **rest: Any) -> Object:
    def typed(key: str, value: Any) -> Object:
        if key.endswith(("Version", "Capability")):
            return {"version": value}
        return {{bool: "bool", int: "int", str: "string", list: "strings"}[type(value)]: value}

    typed_attributes = {key: typed(key, value) for key, value in attributes.items()}
    return {"name": name, "attributes": typed_attributes, "capacity": amounts(capacity or {}), **rest}


def amounts(values: Object) -> Object:
    return {name: {"value": str(value)} for name, value in values.items()}


def pool(node: str, driver: str, *contents: Object, missing: int = 0) -> Iterator[Object]:
    own = {"name": node, "generation": 1, "resourceSliceCount": len(contents) + missing}
    for index, content in enumerate(contents):
        spec = {"driver": driver, "nodeName": node, "pool": own, **content}
        yield resource("ResourceSlice", f"{node}-{driver}-{index}", spec)
