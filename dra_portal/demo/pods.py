"""Builders of the demo's requests, pods and claims."""

from typing import Any

from dra_portal.demo.hardware import CPU, MIG, NVIDIA
from dra_portal.demo.objects import Object, resource, selectors, uid


def request(name: str, device_class: str, count: int = 1, *expressions: str, **rest: Any) -> Object:
    exactly = {"deviceClassName": device_class, "allocationMode": "ExactCount", "count": count, **rest}
    return {"name": name, "exactly": exactly | ({"selectors": selectors(*expressions)} if expressions else {})}


def where(attribute: str, value: str) -> str:
    return f"device.attributes['{NVIDIA}'].{attribute} == '{value}'"


def gpus(product: str, count: int, name: str = "gpus") -> Object:
    return request(name, NVIDIA, count, where("productName", product))


def partition(profile: str) -> Object:
    return request("partition", MIG, 1, where("profile", profile))


def cores(count: int, *expressions: str) -> Object:
    return request("cores", CPU, 1, *expressions, capacity={"requests": {f"{CPU}/cpu": str(count)}})


def pending(
    reference: str, *requests: Object, rule: Object | None = None, cpu: int = 4, **spec: Any
) -> tuple[Object, Object]:
    """A pending pod and its claim."""
    namespace, name = reference.split("/")
    devices: Object = {"requests": list(requests)} | ({"constraints": [rule]} if rule else {})
    claim = resource("ResourceClaim", f"{name}-devices", {"devices": devices}, namespace=namespace)
    resources = {"requests": {"cpu": str(cpu), "memory": "16Gi"}, "claims": [{"name": "devices"}]}
    spec = {
        "containers": [{"name": "main", "image": f"example.com/{namespace}:1", "resources": resources}],
        "resourceClaims": [{"name": "devices", "resourceClaimName": f"{name}-devices"}],
    } | spec
    return resource("Pod", name, spec, namespace=namespace) | {"status": {"phase": "Pending"}}, claim


def running_on(reference: str, node: str, wanted: Object, devices: list[str], cpu: int = 4) -> tuple[Object, Object]:
    """A running pod, and its claim with these devices of the node."""
    pod, claim = pending(reference, wanted, cpu=cpu, nodeName=node)
    pod["status"]["phase"] = "Running"
    exactly = wanted["exactly"]
    driver = NVIDIA if exactly["deviceClassName"] == MIG else exactly["deviceClassName"]
    result = {"request": wanted["name"], "driver": driver, "pool": node}
    if "capacity" in exactly:
        result |= {"shareID": uid(reference), "consumedCapacity": exactly["capacity"]["requests"]}
    on_node = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
    claim["status"] = {
        "allocation": {
            "devices": {"results": [result | {"device": device} for device in devices]},
            "nodeSelector": {"nodeSelectorTerms": [on_node]},
        },
        "reservedFor": [{"resource": "pods", "name": pod["metadata"]["name"], "uid": pod["metadata"]["uid"]}],
    }
    return pod, claim


def on_gpus(reference: str, node: str, product: str, *minors: int, cpu: int = 4) -> tuple[Object, Object]:
    return running_on(reference, node, gpus(product, len(minors)), [f"gpu-{minor}" for minor in minors], cpu)
