"""The demo's Karpenter: a pool with minValues, a pool that has scaled to zero, and their instance types."""

from collections.abc import Iterator
from typing import Any

from dra_portal.demo.hardware import GENERAL_POOL, INSTANCE_TYPE, NVIDIA
from dra_portal.demo.objects import Object, device, resource

# Processors, memory in GiB, and the hourly price on demand.
_GENERAL = {
    "cpu-16": (16, 62, 0.68),
    "cpu-32": (32, 125, 1.36),
    "cpu-64": (64, 250, 2.72),
    "highmem-32": (32, 250, 2.02),
    "highmem-64": (64, 500, 4.03),
}
_BURST = {"l40s-1x": (8, 62, 2.24), "l40s-4x": (48, 375, 10.49), "l40s-8x": (192, 1500, 30.13)}


def _pool(name: str, types: Object, rule: Object, **spec: Any) -> Object:
    requirements = [{"key": INSTANCE_TYPE, "operator": "In", "values": list(types), **rule}]
    node_class = {"group": "karpenter.kwok.sh", "kind": "KWOKNodeClass", "name": "default"}
    return resource(
        "NodePool", name, {"template": {"spec": {"nodeClassRef": node_class, "requirements": requirements, **spec}}}
    )


def node_pools() -> Iterator[Object]:
    yield _pool(GENERAL_POOL, _GENERAL, {"minValues": 3})
    yield _pool("gpu-burst", _BURST, {}, taints=[{"key": "example.com/burst", "effect": "NoSchedule"}])


def _type(name: str, cpu: int, memory: int, price: float) -> Object:
    offerings = [
        {"capacityType": kind, "zone": zone, "price": round(price * share, 2)}
        for kind, zone, share in (("on-demand", "zone-a", 1), ("on-demand", "zone-c", 1), ("spot", "zone-c", 0.4))
    ]
    return {
        "name": name,
        "architecture": "amd64",
        "operatingSystems": ["linux"],
        "resources": {"cpu": str(cpu), "memory": f"{memory}Gi"},
        "offerings": offerings,
    }


def _gpus(name: str) -> Object:
    attributes = {"type": "gpu", "productName": "NVIDIA L40S", "brand": "Nvidia", "architecture": "Ada Lovelace"}
    gpus = device("gpu-{i}", attributes, {"memory": "46068Mi"}, repeat=int(name[-2]))
    return {"dynamicResources": {"resourceSliceTemplates": [{"driver": NVIDIA, "devices": [gpus]}]}}


def catalogue() -> list[Object]:
    """The fleet's other types are learned from its nodes, without prices."""
    general = [_type(name, *figures) for name, figures in _GENERAL.items()]
    return general + [_type(name, *figures) | _gpus(name) for name, figures in _BURST.items()]
