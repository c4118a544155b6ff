"""The demo's nodes, classes and slices, with the attributes that the real drivers publish."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from dra_portal.demo.objects import Object, amounts, device, pool, resource, selectors, uid

NVIDIA, AMD, INTEL, TPU = "gpu.nvidia.com", "gpu.amd.com", "gpu.intel.com", "tpu.google.com"
NET, CPU, MIG, FABRIC = "dra.net", "dra.cpu", "mig.nvidia.com", "gpu.example.com"
PCIE_ROOT = "resource.kubernetes.io/pcieRoot"
A100, H100, H200, GB200 = "NVIDIA A100-SXM4-40GB", "NVIDIA H100 80GB HBM3", "NVIDIA H200", "NVIDIA GB200"
ROOTS = ("pci0000:10", "pci0000:20", "pci0000:90", "pci0000:a0")
RACK, INSTANCE_TYPE = "example.com/rack", "node.kubernetes.io/instance-type"
GENERAL_POOL = "general"
LAB = "accelerator.example.com"
A100_NODES, GB200_NODES = 12, 8

# Architecture, compute capability and memory.
_PRODUCTS = {
    A100: ("Ampere", "8.0.0", "40Gi"),
    H100: ("Hopper", "9.0.0", "81559Mi"),
    H200: ("Hopper", "9.0.0", "143771Mi"),
    GB200: ("Blackwell", "10.0.0", "189471Mi"),
}
# Profile id, memory, multiprocessors, width in memory slices, and the slices at which it may start.
_MIG_PROFILES = {
    "1g.5gb": (19, "4864Mi", 14, 1, range(7)),
    "2g.10gb": (14, "9856Mi", 28, 2, (0, 2, 4)),
    "3g.20gb": (9, "19968Mi", 42, 4, (0, 4)),
    "7g.40gb": (0, "40192Mi", 98, 8, (0,)),
}


def _node(name: str, instance: str, cpu: int, memory: str, labels: Object | None = None, **spec: Any) -> Object:
    kind, _, number = name.rpartition("-")
    rack = (int(number) - 1) // 4 + {"a100": 1, "gb200": 4, "h100": 6, "h200": 6}.get(kind, 7)
    labels = {
        "kubernetes.io/hostname": name,
        INSTANCE_TYPE: instance,
        "topology.kubernetes.io/zone": "zone-a" if rack <= 3 else "zone-b" if rack <= 6 else "zone-c",
        RACK: f"rack-{rack}",
    } | (labels or {})
    allocatable = {"cpu": str(cpu), "memory": memory, "pods": "110"}
    status = {"allocatable": allocatable, "capacity": allocatable, "nodeInfo": {"kubeletVersion": "v1.37.1"}}
    return resource("Node", name, spec, labels=labels) | {"status": status}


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
        device(
            f"gpu-{minor}",
            {
                "type": "gpu",
                "uuid": f"GPU-{uid(node, minor)}",
                "gpuModuleID": minor + 1,
                **_nvidia_attributes(product, root),
            },
            {"memory": _PRODUCTS[product][2]},
        )
        for minor, root in enumerate(roots)
    ]


def _nics(model: str, roots: tuple[str, ...]) -> Object:
    def nic(index: int, root: str) -> Object:
        attributes = {"pciDevice": model, "rdma": True, "ifName": f"rdma{index}", "numaNode": 2 * index // len(roots)}
        return device(f"nic-{index}", {f"{NET}/{key}": value for key, value in attributes.items()} | {PCIE_ROOT: root})

    return {"devices": [nic(index, root) for index, root in enumerate(roots)]}


def _eight_gpu_node(
    name: str, product: str, instance: str, *, failed_gpu: int | None = None, **spec: Any
) -> Iterator[Object]:
    """Each PCIe root holds two GPUs and one NIC."""
    gpus = _gpus(name, product, [root for root in ROOTS for _ in range(2)])
    if failed_gpu is not None:
        gpus[failed_gpu]["taints"] = [{"key": f"{NVIDIA}/xid", "value": "79", "effect": "NoSchedule"}]
    yield _node(name, instance, 96, "1100Gi", **spec)
    yield from pool(name, NVIDIA, {"devices": gpus})
    yield from pool(name, NET, _nics("Elastic Fabric Adapter (EFA)", ROOTS))


def _gb200_node(name: str, clique: int) -> Iterator[Object]:
    """No GPU shares a PCIe root with a NIC."""
    yield _node(name, "gb200-4x", 144, "940Gi", {"nvidia.com/gpu.clique": f"{uid('fabric')}.{clique}"})
    yield from pool(name, NVIDIA, {"devices": _gpus(name, GB200, [f"pci{d:04}:00" for d in (8, 9, 18, 19)])})
    yield from pool(name, NET, _nics("CX8 Family [ConnectX-8]", tuple(f"pci{d:04}:00" for d in (0, 2, 10, 12))))


def mig_name(minor: int, profile: str, start: int) -> str:
    return f"gpu-{minor}-mig-{profile.replace('.', '')}-{_MIG_PROFILES[profile][0]}-{start}"


def _mig_node(name: str, cards: int) -> Iterator[Object]:
    def counters(profile: str, start: int) -> Object:
        _, memory, multiprocessors, width, _ = _MIG_PROFILES[profile]
        slices = {f"memory-slice-{index}": 1 for index in range(start, start + width)}
        return amounts({"memory": memory, "multiprocessors": multiprocessors, **slices})

    def partitions(minor: int) -> Object:
        parent = {"type": "mig", "parentUUID": f"GPU-{uid(name, minor)}", **_nvidia_attributes(A100, ROOTS[minor])}
        devices = [
            device(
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
    yield from pool(name, NVIDIA, {"sharedCounters": sets}, *map(partitions, range(cards)))


def _amd_node(name: str, complete: bool) -> Iterator[Object]:
    """Unless it is `complete`, its driver has published one of the pool's two slices."""
    attributes = {"type": "amdgpu", "productName": "AMD_Instinct_MI300X_OAM", "family": "AI", "driverVersion": "6.16.6"}
    capacity = {"memory": "196592Mi", "computeUnits": 304}
    gpus = [device(f"gpu-{n + 1}-{128 + n}", attributes | {PCIE_ROOT: ROOTS[n // 2]}, capacity) for n in range(8)]
    slices = [{"devices": gpus[:4]}, {"devices": gpus[4:]}][: 1 + complete]
    yield _node(name, "mi300x-8x", 96, "1850Gi")
    yield from pool(name, AMD, *slices, missing=2 - len(slices))


def _cpu_group(numa: int, more: Object) -> Object:
    attributes = {f"{CPU}/numCPUs": 32, f"{CPU}/socketID": numa, "resource.kubernetes.io/numaNode": numa}
    return device(f"cpudevnuma{numa:03}", attributes | more, {f"{CPU}/cpu": 32}, allowMultipleAllocations=True)


def _cpu_node(name: str) -> Iterator[Object]:
    yield _node(name, "cpu-64", 64, "250Gi", {"karpenter.sh/nodepool": GENERAL_POOL})
    yield from pool(name, CPU, {"devices": [_cpu_group(numa, {}) for numa in range(2)]})


def _h200_node(name: str) -> Iterator[Object]:
    """Each group of CPUs lists the two PCIe roots that it is local to."""
    yield from _eight_gpu_node(name, H200, "h200-8x")
    yield from pool(name, CPU, {"devices": [_cpu_group(n, {PCIE_ROOT: list(ROOTS[2 * n :][:2])}) for n in range(2)]})


def _intel_node(name: str) -> Iterator[Object]:
    attributes = {"model": "Flex 170", "family": "Data Center Flex", "driver": "i915", "type": "gpu", "sriov": False}
    gpus = [
        device(f"0000-{root[-2:]}-00-0-0x56c0", attributes | {PCIE_ROOT: root}, {"memory": "14Gi", "millicores": "1k"})
        for root in ROOTS[::2]
    ]
    yield _node(name, "flex-2x", 32, "120Gi")
    yield from pool(name, INTEL, {"devices": gpus})


def _tpu_node(name: str) -> Iterator[Object]:
    attributes = {"tpuGen": "v6e", "brand": "Google", "accelerator": "tpu-v6e-slice", "topology": "2x2", "chipCount": 4}
    yield _node(name, "tpu-v6e-4t", 180, "720Gi")
    yield from pool(name, TPU, {"devices": [device(f"accel{i}", attributes | {"index": i}) for i in range(4)]})


def _lab_node(name: str) -> Iterator[Object]:
    """One card that is split in either of two ways, which cannot be mixed. Each part takes memory of the node."""
    yield _node(name, "lab-1x", 32, "128Gi")
    overhead = {"memory": {"overhead": {"perPod": "2Gi"}}}
    parts = [
        device(
            f"{mode}-{index}",
            {"model": "Lab accelerator", "mode": mode},
            {"memory": "20Gi"},
            consumesCounters=[
                {"counterSet": "card-0", "counters": amounts({"memory": "20Gi"}), "compatibilityGroups": [mode]}
            ],
            nodeAllocatableResources=overhead,
        )
        for mode in ("partition", "virtual")
        for index in range(2)
    ]
    card = {"name": "card-0", "counters": amounts({"memory": "40Gi"})}
    yield from pool(name, LAB, {"sharedCounters": [card]}, {"devices": parts})


def _rack_pool(rack: str) -> Object:
    """Devices on the network, which any node of the rack can attach."""
    gpus = [device(f"gpu-{i}", {"index": i, "model": "Fabric-attached GPU"}, {"memory": "80Gi"}) for i in range(4)]
    reach = {"nodeSelectorTerms": [{"matchExpressions": [{"key": RACK, "operator": "In", "values": [rack]}]}]}
    own = {"name": rack, "generation": 1, "resourceSliceCount": 1}
    spec = {"driver": FABRIC, "nodeSelector": reach, "pool": own, "devices": gpus}
    return resource("ResourceSlice", f"{rack}-{FABRIC}", spec)


def _classes() -> Iterator[Object]:
    for name, kind in ((NVIDIA, "gpu"), (MIG, "mig")):
        expression = f"device.driver == '{NVIDIA}' && device.attributes['{NVIDIA}'].type == '{kind}'"
        yield resource("DeviceClass", name, {"selectors": selectors(expression)})
    for driver in (AMD, INTEL, TPU, FABRIC, NET, CPU, LAB):
        yield resource("DeviceClass", driver, {"selectors": selectors(f"device.driver == '{driver}'")})


def hardware(age: int) -> Iterator[Object]:
    """The fleet `age` days ago. Today's has gained nodes and a cordon, and lost a GPU, half a pool and a node."""
    yield from _classes()
    for number in range(1, A100_NODES + 1):
        cordon: Object = {"unschedulable": True} if number == A100_NODES and not age else {}
        yield from _eight_gpu_node(f"a100-{number}", A100, "a100-8x", **cordon)
    yield from _eight_gpu_node("h100-1", H100, "h100-8x", failed_gpu=None if age else 5)
    reserved = {"key": "example.com/reserved", "value": "research", "effect": "NoSchedule"}
    yield from _eight_gpu_node("h100-2", H100, "h100-8x", taints=[reserved])
    for number in range(1, (GB200_NODES if age < 3 else GB200_NODES // 2) + 1):
        yield from _gb200_node(f"gb200-{number}", clique=(number - 1) // 4)
    yield from _h200_node("h200-1")
    yield from _mig_node("mig-1", cards=2)
    yield from _amd_node("mi300x-1", complete=age > 0)
    yield from _intel_node("flex-1")
    spare, *slices = _intel_node("flex-2")
    spare["status"]["conditions"] = [{"type": "Ready", "status": "True" if age else "Unknown"}]
    spare["spec"] = {} if age else {"taints": [{"key": "node.kubernetes.io/unreachable", "effect": "NoSchedule"}]}
    yield from (spare, *slices)
    yield from _tpu_node("tpu-1")
    yield from islice(_tpu_node("tpu-2"), 0 if age else 1)  # its driver has not started, so it has no slices
    yield from _cpu_node("cpu-1")
    yield from _lab_node("lab-1")
    yield _rack_pool("rack-7")
