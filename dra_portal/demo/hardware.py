"""The demo's nodes, classes and slices, with the attributes that the real drivers publish."""

import uuid
from collections.abc import Iterator
from typing import Any

Object = dict[str, Any]

NVIDIA, AMD, NET, CPU = "gpu.nvidia.com", "gpu.amd.com", "dra.net", "dra.cpu"
MIG = "mig.nvidia.com"
PCIE_ROOT = "resource.kubernetes.io/pcieRoot"
A100, H100, GB200 = "NVIDIA A100-SXM4-40GB", "NVIDIA H100 80GB HBM3", "NVIDIA GB200"
ROOTS = ("pci0000:10", "pci0000:20", "pci0000:90", "pci0000:a0")

# Architecture, compute capability and memory.
_PRODUCTS = {
    A100: ("Ampere", "8.0.0", "40Gi"),
    H100: ("Hopper", "9.0.0", "81559Mi"),
    GB200: ("Blackwell", "10.0.0", "189471Mi"),
}
# Profile id, memory, multiprocessors, width in memory slices, and the slices at which it may start.
_MIG_PROFILES = {
    "1g.5gb": (19, "4864Mi", 14, 1, range(7)),
    "2g.10gb": (14, "9856Mi", 28, 2, (0, 2, 4)),
    "3g.20gb": (9, "19968Mi", 42, 4, (0, 4)),
    "7g.40gb": (0, "40192Mi", 98, 8, (0,)),
}


def uid(*names: object) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_OID, repr(names)))


def resource(kind: str, name: str, spec: Object, **metadata: Any) -> Object:
    api = "v1" if kind in ("Node", "Pod") else "resource.k8s.io/v1"
    metadata = {"name": name, "uid": uid(kind, name, metadata.get("namespace")), **metadata}
    return {"apiVersion": api, "kind": kind, "metadata": metadata, "spec": spec}


def selectors(*expressions: str) -> list[Object]:
    return [{"cel": {"expression": expression}} for expression in expressions]


def _device(name: str, attributes: Object, capacity: Object | None = None, **rest: Any) -> Object:
    def typed(key: str, value: Any) -> Object:
        if key.endswith(("Version", "Capability")):
            return {"version": value}
        return {{bool: "bool", int: "int", str: "string"}[type(value)]: value}

    typed_attributes = {key: typed(key, value) for key, value in attributes.items()}
    return {"name": name, "attributes": typed_attributes, "capacity": _amounts(capacity or {}), **rest}


def _amounts(values: Object) -> Object:
    return {name: {"value": str(value)} for name, value in values.items()}


def _node(name: str, instance: str, cpu: int, memory: str, **spec: Any) -> Object:
    labels = {
        "kubernetes.io/hostname": name,
        "node.kubernetes.io/instance-type": instance,
        "topology.kubernetes.io/zone": f"zone-{'ab'[int(name[-1]) % 2]}",
    }
    allocatable = {"cpu": str(cpu), "memory": memory, "pods": "110"}
    status = {"allocatable": allocatable, "capacity": allocatable, "nodeInfo": {"kubeletVersion": "v1.36.1"}}
    return resource("Node", name, spec, labels=labels) | {"status": status}


def _pool(node: str, driver: str, *contents: Object, missing: int = 0) -> Iterator[Object]:
    pool = {"name": node, "generation": 1, "resourceSliceCount": len(contents) + missing}
    for index, content in enumerate(contents):
        spec = {"driver": driver, "nodeName": node, "pool": pool, **content}
        yield resource("ResourceSlice", f"{node}-{driver}-{index}", spec)


def _nvidia_attributes(product: str, root: str) -> Object:
    architecture, capability, _ = _PRODUCTS[product]
    return {
        "productName": product,
        "brand": "Nvidia",
        "architecture": architecture,
        "cudaComputeCapability": capability,
        "driverVersion": "580.126.9",
        PCIE_ROOT: root,
    }


def _gpus(node: str, product: str, roots: list[str]) -> list[Object]:
    return [
        _device(
            f"gpu-{minor}",
            {"type": "gpu", "uuid": f"GPU-{uid(node, minor)}", **_nvidia_attributes(product, root)},
            {"memory": _PRODUCTS[product][2]},
        )
        for minor, root in enumerate(roots)
    ]


def _nics(model: str, roots: tuple[str, ...]) -> Object:
    def nic(index: int, root: str) -> Object:
        attributes = {"pciDevice": model, "rdma": True, "ifName": f"rdma{index}", "numaNode": 2 * index // len(roots)}
        return _device(f"nic-{index}", {f"{NET}/{key}": value for key, value in attributes.items()} | {PCIE_ROOT: root})

    return {"devices": [nic(index, root) for index, root in enumerate(roots)]}


def _eight_gpu_node(
    name: str, product: str, instance: str, *, failed_gpu: int | None = None, **spec: Any
) -> Iterator[Object]:
    """Each PCIe root holds two GPUs and one NIC."""
    gpus = _gpus(name, product, [root for root in ROOTS for _ in range(2)])
    if failed_gpu is not None:
        gpus[failed_gpu]["taints"] = [{"key": f"{NVIDIA}/xid", "value": "79", "effect": "NoSchedule"}]
    yield _node(name, instance, 96, "1100Gi", **spec)
    yield from _pool(name, NVIDIA, {"devices": gpus})
    yield from _pool(name, NET, _nics("Elastic Fabric Adapter (EFA)", ROOTS))


def _gb200_node(name: str) -> Iterator[Object]:
    """No GPU shares a PCIe root with a NIC."""
    yield _node(name, "gb200-4x", 144, "940Gi")
    yield from _pool(name, NVIDIA, {"devices": _gpus(name, GB200, [f"pci{d:04}:00" for d in (8, 9, 18, 19)])})
    yield from _pool(name, NET, _nics("CX8 Family [ConnectX-8]", tuple(f"pci{d:04}:00" for d in (0, 2, 10, 12))))


def mig_name(minor: int, profile: str, start: int) -> str:
    return f"gpu-{minor}-mig-{profile.replace('.', '')}-{_MIG_PROFILES[profile][0]}-{start}"


def _mig_node(name: str, cards: int) -> Iterator[Object]:
    def counters(profile: str, start: int) -> Object:
        _, memory, multiprocessors, width, _ = _MIG_PROFILES[profile]
        slices = {f"memory-slice-{index}": 1 for index in range(start, start + width)}
        return _amounts({"memory": memory, "multiprocessors": multiprocessors, **slices})

    def partitions(minor: int) -> Object:
        parent = {"type": "mig", "parentUUID": f"GPU-{uid(name, minor)}", **_nvidia_attributes(A100, ROOTS[minor])}
        devices = [
            _device(
                mig_name(minor, profile, start),
                parent | {"profile": profile},
                {"memory": memory, "multiprocessors": multiprocessors},
                consumesCounters=[{"counterSet": f"gpu-{minor}-counter-set", "counters": counters(profile, start)}],
            )
            for profile, (_, memory, multiprocessors, _, starts) in _MIG_PROFILES.items()
            for start in starts
        ]
        return {"devices": devices}

    sets = [{"name": f"gpu-{minor}-counter-set", "counters": counters("7g.40gb", 0)} for minor in range(cards)]
    yield _node(name, "a100-2x", 24, "170Gi")
    yield from _pool(name, NVIDIA, {"sharedCounters": sets}, *map(partitions, range(cards)))


def _amd_node(name: str) -> Iterator[Object]:
    """Its driver has published one of the pool's two slices."""
    attributes = {"type": "amdgpu", "productName": "AMD_Instinct_MI300X_OAM", "family": "AI", "driverVersion": "6.16.6"}
    gpus = [
        _device(
            f"gpu-{card + 1}-{128 + card}", attributes | {PCIE_ROOT: root}, {"memory": "196592Mi", "computeUnits": 304}
        )
        for card, root in enumerate(ROOTS)
    ]
    yield _node(name, "mi300x-8x", 96, "1850Gi")
    yield from _pool(name, AMD, {"devices": gpus}, missing=1)


def _cpu_node(name: str) -> Iterator[Object]:
    groups = [
        _device(
            f"cpudevnuma{numa:03}",
            {f"{CPU}/numCPUs": 32, f"{CPU}/socketID": numa, "resource.kubernetes.io/numaNode": numa},
            {f"{CPU}/cpu": 32},
            allowMultipleAllocations=True,
        )
        for numa in range(2)
    ]
    yield _node(name, "cpu-64", 64, "250Gi")
    yield from _pool(name, CPU, {"devices": groups})


def hardware() -> Iterator[Object]:
    for name, driver, kind in (
        (NVIDIA, NVIDIA, "gpu"),
        (MIG, NVIDIA, "mig"),
        (AMD, AMD, ""),
        (NET, NET, ""),
        (CPU, CPU, ""),
    ):
        of_kind = f" && device.attributes['{driver}'].type == '{kind}'" if kind else ""
        yield resource("DeviceClass", name, {"selectors": selectors(f"device.driver == '{driver}'{of_kind}")})
    for number in range(1, 5):
        yield from _eight_gpu_node(f"a100-{number}", A100, "a100-8x")
    yield from _eight_gpu_node("h100-1", H100, "h100-8x", failed_gpu=5)
    reserved = {"key": "example.com/reserved", "value": "research", "effect": "NoSchedule"}
    yield from _eight_gpu_node("h100-2", H100, "h100-8x", taints=[reserved])
    yield from _gb200_node("gb200-1")
    yield from _gb200_node("gb200-2")
    yield from _mig_node("mig-1", cards=2)
    yield from _amd_node("mi300x-1")
    yield from _cpu_node("cpu-1")
