"""Short ways to write Kubernetes objects, for the benchmark's cases and for tests."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

Object = dict[str, Any]
API = "resource.k8s.io/v1"
GPU, NIC, CPU = "gpu.example.com", "nic.example.com", "cpu.example.com"
ROOT, NUMA = "resource.kubernetes.io/pcieRoot", "resource.kubernetes.io/numaNode"
CSI, ZONE = "disk.example.com", "topology.kubernetes.io/zone"
_CLUSTER_SCOPED = (
    "Node", "Namespace", "ResourceSlice", "DeviceClass", "DeviceTaintRule", "PriorityClass", "PersistentVolume",
    "StorageClass", "CSINode", "CSIDriver", "ClusterTrainingRuntime",
)  # fmt: skip
_TYPES = {str: "string", int: "int", bool: "bool"}
_STANDARD = {"root": ROOT, "numa": NUMA}


def kube(kind: str, name: str, api: str = API, metadata: Mapping[str, Any] | None = None, **body: Any) -> Object:
    scope = {} if kind in _CLUSTER_SCOPED else {"namespace": "ml"}
    return {"apiVersion": api, "kind": kind, "metadata": {"name": name, **scope, **(metadata or {})}, **body}


def node(
    name: str, labels: Mapping[str, str] | None = None, room: Mapping[str, str] | None = None, **spec: Any
) -> Object:
    allocatable = {"cpu": "64", "memory": "512Gi", "pods": "110", **(room or {})}
    metadata = {"labels": {"kubernetes.io/hostname": name, **(labels or {})}}
    return kube("Node", name, "v1", metadata, spec=spec, status={"allocatable": allocatable, "capacity": allocatable})


def device_class(name: str, *expressions: str, **spec: Any) -> Object:
    """With no expression, the class of the driver of that name."""
    selectors = [{"cel": {"expression": text}} for text in expressions or [f'device.driver == "{name}"']]
    return kube("DeviceClass", name, spec={"selectors": selectors, **spec})


def device(name: str, fields: Mapping[str, Any] | None = None, **attributes: Any) -> Object:
    """`root` and `numa` stand for the standard attributes. A list makes a list-typed one."""
    written = {
        _STANDARD.get(key, key): {
            f"{_TYPES[type(value[0])]}s" if isinstance(value, list) else _TYPES[type(value)]: value
        }
        for key, value in attributes.items()
    }
    return {"name": name, "attributes": written, **(fields or {})}


def amounts(values: Mapping[str, object]) -> Object:
    return {name: {"value": str(value)} for name, value in values.items()}


def consuming(counter_set: str, counters: Mapping[str, object]) -> Object:
    return {"consumesCounters": [{"counterSet": counter_set, "counters": amounts(counters)}]}


def shareable(**capacity: object) -> Object:
    return {"allowMultipleAllocations": True, "capacity": amounts(capacity)}


def pool(
    host: str,
    driver: str,
    devices: Sequence[Object],
    counters: Mapping[str, Mapping[str, object]] | None = None,
    **overrides: Any,
) -> list[Object]:
    """A node's pool as ResourceSlices within the API's limits. `overrides` are fields of `spec.pool`."""
    sets = [{"name": name, "counters": amounts(values)} for name, values in (counters or {}).items()]
    bodies: list[Object] = [{"sharedCounters": sets[i : i + 8]} for i in range(0, len(sets), 8)]
    bodies += [{"devices": list(devices[i : i + 64])} for i in range(0, max(len(devices), 1), 64)]
    head = {"name": host, "generation": 1, "resourceSliceCount": len(bodies), **overrides}
    return [
        kube(
            "ResourceSlice",
            f"{host}-{driver}-{head['generation']}-{i}",
            spec={"driver": driver, "pool": head, "nodeName": host, **body},
        )
        for i, body in enumerate(bodies)
    ]


def ask(class_name: str = GPU, count: int | None = 1, *expressions: str, **fields: Any) -> Object:
    """The body of a request. A count of None means All."""
    mode = {"allocationMode": "All"} if count is None else {"count": count}
    selectors = {"selectors": [{"cel": {"expression": text}} for text in expressions]} if expressions else {}
    return {"deviceClassName": class_name, **mode, **selectors, **fields}


def request(name: str, class_name: str = GPU, count: int | None = 1, *expressions: str, **fields: Any) -> Object:
    return {"name": name, "exactly": ask(class_name, count, *expressions, **fields)}


def first_available(name: str, **alternatives: Object) -> Object:
    return {"name": name, "firstAvailable": [{"name": own, **body} for own, body in alternatives.items()]}


def where(attribute: str, test: str, driver: str = GPU) -> str:
    return f'device.attributes["{driver}"].{attribute} {test}'


def match(attribute: str, *requests: str, kind: str = "matchAttribute") -> Object:
    return {kind: attribute, **({"requests": list(requests)} if requests else {})}


def _claim_spec(requests: Iterable[Object], constraints: Sequence[Object]) -> Object:
    return {"devices": {"requests": list(requests), **({"constraints": list(constraints)} if constraints else {})}}


def claim(name: str, *requests: Object, constraints: Sequence[Object] = ()) -> Object:
    return kube("ResourceClaim", name, spec=_claim_spec(requests, constraints))


def template(name: str, *requests: Object, constraints: Sequence[Object] = ()) -> Object:
    return kube("ResourceClaimTemplate", name, spec={"spec": _claim_spec(requests, constraints)})


def pod_spec(*sources: Object, requests: Mapping[str, str] | None = None, **spec: Any) -> Object:
    """A pod's spec that names these claims and templates."""
    entries = [
        {"name": each["metadata"]["name"], f"r{each['kind'][1:]}Name": each["metadata"]["name"]} for each in sources
    ]
    limits = {name: amount for name, amount in (requests or {}).items() if "/" in name}
    resources: Object = {"requests": dict(requests or {}), **({"limits": limits} if limits else {})}
    if used := spec.get("resourceClaims", entries):
        resources["claims"] = [{"name": each["name"]} for each in used]
    main = {"name": "main", "image": "example/app", "resources": resources}
    return {"containers": [main], **({"resourceClaims": entries} if entries else {}), **spec}


def pod(name: str, *sources: Object, labels: Mapping[str, str] | None = None, **spec: Any) -> Object:
    return kube("Pod", name, "v1", {"labels": dict(labels)} if labels else {}, spec=pod_spec(*sources, **spec))


def deployment(name: str, replicas: int, *sources: Object, **spec: Any) -> Object:
    labels = {"app": name}
    body = {"metadata": {"labels": labels}, "spec": pod_spec(*sources, **spec)}
    return kube(
        "Deployment",
        name,
        "apps/v1",
        spec={"replicas": replicas, "selector": {"matchLabels": labels}, "template": body},
    )


def allocated(name: str, host: str, driver: str, *devices: str, **result: Any) -> Object:
    """A claim that holds devices of a node's pool. `result` adds fields, such as a share's, to each."""
    results = [{"request": "r", "driver": driver, "pool": host, "device": each, **result} for each in devices]
    only = {"nodeSelectorTerms": [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [host]}]}]}
    status = {"allocation": {"devices": {"results": results}, "nodeSelector": only}}
    return claim(name, request("r", driver, len(devices))) | {"status": status}


def running(
    name: str, host: str, driver: str, *devices: str, requests: Mapping[str, str] | None = None, **result: Any
) -> list[Object]:
    """A running pod, and its claim `<name>-claim`."""
    held = allocated(f"{name}-claim", host, driver, *devices, **result)
    held["status"]["reservedFor"] = [{"resource": "pods", "name": name, "uid": name}]
    return [held, pod(name, held, nodeName=host, requests=requests) | {"status": {"phase": "Running"}}]


def job(name: str, pods: int, *sources: Object, labels: Mapping[str, str] | None = None, **spec: Any) -> Object:
    body = {"metadata": {"labels": dict(labels or {})}, "spec": pod_spec(*sources, restartPolicy="Never", **spec)}
    return kube("Job", name, "batch/v1", spec={"parallelism": pods, "completions": pods, "template": body})


def priority_class(name: str, value: int, **fields: Any) -> Object:
    return kube("PriorityClass", name, "scheduling.k8s.io/v1", value=value, **fields)


def quota(name: str, hard: Mapping[str, str], used: Mapping[str, str] | None = None, **spec: Any) -> Object:
    """A ResourceQuota, with the status that its controller gives it."""
    status = {"hard": dict(hard), "used": dict.fromkeys(hard, "0") | dict(used or {})}
    return kube("ResourceQuota", name, "v1", spec={"hard": dict(hard), **spec}, status=status)


def limit_range(name: str, type: str = "Container", **bounds: Mapping[str, str]) -> Object:
    return kube("LimitRange", name, "v1", spec={"limits": [{"type": type, **bounds}]})


def storage_class(name: str, mode: str = "WaitForFirstConsumer", provisioner: str = CSI, **fields: Any) -> Object:
    return kube("StorageClass", name, "storage.k8s.io/v1", provisioner=provisioner, volumeBindingMode=mode, **fields)


def volume_claim(name: str, class_name: str = "disk", size: str = "10Gi", mode: str = "ReadWriteOnce") -> Object:
    spec = {"accessModes": [mode], "storageClassName": class_name, "resources": {"requests": {"storage": size}}}
    return kube("PersistentVolumeClaim", name, "v1", spec=spec)


def volume(name: str, class_name: str = "disk", zone: str = "", mode: str = "ReadWriteOnce") -> Object:
    """A PersistentVolume of 10Gi that is free."""
    spec: Object = {"accessModes": [mode], "storageClassName": class_name, "capacity": {"storage": "10Gi"}}
    spec["csi"] = {"driver": CSI, "volumeHandle": name}
    if zone:
        term = {"matchExpressions": [{"key": ZONE, "operator": "In", "values": [zone]}]}
        spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [term]}}
    return kube("PersistentVolume", name, "v1", spec=spec, status={"phase": "Available"})


def bound_volume(name: str, zone: str = "", mode: str = "ReadWriteOnce") -> list[Object]:
    """A PersistentVolumeClaim, and its volume `<name>-pv`."""
    own, disk = volume_claim(name, mode=mode), volume(f"{name}-pv", zone=zone, mode=mode)
    own["metadata"]["annotations"] = {"pv.kubernetes.io/bind-completed": "yes"}
    own["spec"]["volumeName"] = f"{name}-pv"
    disk["spec"]["claimRef"] = {"namespace": "ml", "name": name}
    return [own | {"status": {"phase": "Bound"}}, disk | {"status": {"phase": "Bound"}}]


def mounting(*claims: str) -> list[Object]:
    """A pod's `volumes`."""
    return [{"name": name, "persistentVolumeClaim": {"claimName": name}} for name in claims]


def csi_node(name: str, volumes: int) -> Object:
    driver = {"name": CSI, "nodeID": name, "allocatable": {"count": volumes}}
    return kube("CSINode", name, "storage.k8s.io/v1", spec={"drivers": [driver]})
