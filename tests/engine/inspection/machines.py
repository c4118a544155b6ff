"""Nodes with the kinds of hardware that real drivers publish."""

from tests.engine.builders import (
    GPU,
    NIC,
    amounts,
    consuming,
    device,
    device_class,
    kube,
    node,
    pool,
    running,
    shareable,
)  # fmt: skip

NVIDIA, CPUS = "gpu.nvidia.com", "dra.cpu"
# Multiprocessors, width in memory slices, and the slices at which it may start.
PROFILES = {
    "1g.5gb": (14, 1, range(7)),
    "1g.5gb+me": (14, 1, range(7)),
    "1g.10gb": (14, 2, (0, 2, 4, 6)),
    "2g.10gb": (28, 2, (0, 2, 4)),
    "3g.20gb": (42, 4, (0, 4)),
    "4g.20gb": (56, 4, (0,)),
    "7g.40gb": (98, 8, (0,)),
}


def mig_name(card, profile, start):
    return f"gpu-{card}-mig-{profile.replace('.', '').replace('+', '')}-{start}"


def mig_counters(profile, start):
    processors, width, _ = PROFILES[profile]
    slices = {f"memory-slice-{n}": 1 for n in range(start, start + width)}
    return {"memory": f"{width * 5024}Mi", "multiprocessors": processors, "copy-engines": processors // 14, **slices}


def partition(card, profile, start, fields):
    place = {"root": f"pci0000:{card // 2}0", "numa": card // 4, "parentUUID": f"GPU-{card}"}
    return device(mig_name(card, profile, start), fields, profile=profile, productName="NVIDIA A100-SXM4-40GB", **place)


def dynamic_mig(cards=8):
    devices = [
        partition(card, profile, start, consuming(f"gpu-{card}-counter-set", mig_counters(profile, start)))
        for card in range(cards)
        for profile, (_, _, starts) in PROFILES.items()
        for start in starts
    ]
    counters = {f"gpu-{card}-counter-set": mig_counters("7g.40gb", 0) for card in range(cards)}
    return [
        node("n"),
        device_class(NVIDIA),
        *pool("n", NVIDIA, devices, counters),
        *running("train", "n", NVIDIA, mig_name(0, "3g.20gb", 4)),
        *running("notebook", "n", NVIDIA, mig_name(0, "1g.5gb", 1)),
    ]


def static_mig():
    devices = [
        partition(card, profile, start, {"capacity": amounts({f"memorySlice{start + n}": 1 for n in range(width)})})
        for card in range(2)
        for profile, start, width in (("1g.5gb", 0, 1), ("1g.5gb", 1, 1), ("2g.10gb", 2, 2), ("3g.20gb", 4, 4))
    ]
    return [node("n"), *pool("n", NVIDIA, devices), *running("train", "n", NVIDIA, mig_name(1, "2g.10gb", 2))]


def single_cpus(count=128):
    def cpu(number):
        core = number % (count // 2)
        numa = core * 4 // count
        ids = {"cpuID": number, "coreID": core, "cacheL3ID": core // 8, "socketID": numa}
        return device(f"cpudev{number:03}", numa=numa, **{f"{CPUS}/{key}": value for key, value in ids.items()})

    held = running("solver", "n", CPUS, *(f"cpudev{n:03}" for n in range(6)))
    return [node("n"), device_class(CPUS), *pool("n", CPUS, list(map(cpu, range(count)))), *held]


def mixed():
    """GPUs that name no NUMA node, NICs that do, and shared CPUs that list their PCIe roots."""
    gpus = [device(f"gpu-{i}", model="H100", root=f"pci-{i // 2}") for i in range(4)]
    nics = [device(f"nic-{i}", root=f"pci-{i}", numa=0) for i in range(2)]
    cpus = [device("cpus", shareable(cpu=64), root=["pci-0", "pci-1"], numa=0)]
    share = running(
        "web", "n", CPUS, "cpus", shareID="3f0c1c0e-0000-4000-8000-000000000001", consumedCapacity={"cpu": "16"}
    )
    return [node("n"), device_class(CPUS), *pool("n", GPU, gpus), *pool("n", NIC, nics), *pool("n", CPUS, cpus), *share]


def network_pool(count=3):
    devices = [device(f"fpga-{i}", model="U250") for i in range(count)]
    head = {"name": "rack-1", "generation": 1, "resourceSliceCount": 1}
    spec = {"driver": "fabric.acme.io", "pool": head, "allNodes": True, "devices": devices}
    return [kube("ResourceSlice", "rack-1", spec=spec)]
