"""Builders of the objects in the examples."""

from typing import Any

Data = dict[str, Any]
Example = tuple[str, str, list[Data]]
PCIE_ROOT = "resource.kubernetes.io/pcieRoot"


def resource(version: str, kind: str, spec: Data, name: str = "example") -> Data:
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec}


def request(device_class: str, name: str = "devices", **more: Any) -> Data:
    return {"name": name, "exactly": {"deviceClassName": device_class, **more}}


def claim(*requests: Data, **constraint: str) -> Data:
    devices = {"requests": list(requests)} | ({"constraints": [constraint]} if constraint else {})
    return resource("resource.k8s.io/v1", "ResourceClaim", {"devices": devices})


def template(of: Data) -> Data:
    return of | {"kind": "ResourceClaimTemplate", "spec": {"spec": of["spec"]}}


def pod_spec(source: str) -> Data:
    """`source` is the field that names its claim, if it has one."""
    if not source:
        return {"containers": [{"name": "main", "image": "example", "resources": {}}]}
    container = {"name": "main", "image": "example", "resources": {"claims": [{"name": "devices"}]}}
    return {"containers": [container], "resourceClaims": [{"name": "devices", source: "example"}]}
