"""Short ways to write Kubernetes objects, for the benchmark's cases and for tests."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

Object = dict[str, Any]
API = "resource.k8s.io/v1"
GPU, NIC, CPU = "gpu.example.com", "nic.example.com", "cpu.example.com"
ROOT, NUMA = "resource.kubernetes.io/pcieRoot", "resource.kubernetes.io/numaNode"
_TYPES = {str: "string", int: "int", bool: "bool"}
_STANDARD = {"root": ROOT, "numa": NUMA}


def kube(kind: str, name: str, api: str = API, metadata: Mapping[str, Any] | None = None, **body: Any) -> Object:
    scope = (
        {} if kind in ("Node", "Namespace", "ResourceSlice", "DeviceClass", "DeviceTaintRule") else {"namespace": "ml"}
    )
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
    if entries:
        resources["claims"] = [{"name": each["name"]} for each in entries]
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
