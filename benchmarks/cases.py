"""The benchmark's clusters and claims. All are seeded."""

from __future__ import annotations

import random
from collections.abc import Sequence
from dataclasses import dataclass, field

from benchmarks import objects as k
from benchmarks.objects import CPU, GPU, NIC, NUMA, ROOT, Object

FLEETS = ("simple", "aligned", "lists", "mig", "full")
# The A100's MIG profiles: memory slices wide, compute slices, and the slices at which one may start.
PROFILES = {
    "1g.5gb": (1, 1, range(7)),
    "1g.10gb": (2, 1, (0, 2, 4, 6)),
    "2g.10gb": (2, 2, (0, 2, 4)),
    "3g.20gb": (4, 3, (0, 4)),
    "4g.20gb": (4, 4, (0,)),
    "7g.40gb": (8, 7, (0,)),
}
H100 = k.where("model", '== "H100"')


@dataclass(frozen=True)
class Case:
    """`fits` is the right answer, where it is known beforehand."""

    name: str
    cluster: list[Object]
    workload: list[Object]
    gates: dict[str, bool] = field(default_factory=dict)
    fits: bool | None = None


def case(
    name: str, hosts: Sequence[Object], *claims: Object, fits: bool | None = None, gates: dict[str, bool] | None = None
) -> Case:
    classes = [k.device_class(driver) for driver in (GPU, NIC, CPU)]
    return Case(name, [*classes, *hosts], [*claims, k.pod("subject", *claims)], gates or {}, fits)


def gpu(index: int, model: str = "H100", serial: str = "", root: int | None = None) -> Object:
    root = index // 2 if root is None else root
    written = k.device(
        f"gpu-{index}",
        {"capacity": k.amounts({"memory": "80Gi"})},
        type="gpu",
        model=model,
        index=index,
        uuid=f"GPU-{serial}-{index}",
        brand="Example",
        architecture="Hopper",
        busId=f"0000:{index:02x}:00.0",
        root=f"pci0000:{root:02x}",
        numa=root // 2,
    )
    written["attributes"] |= {"driverVersion": {"version": "570.86.15"}, "computeCapability": {"version": "9.0.0"}}
    return written


def nic(index: int, root: int, serial: str = "") -> Object:
    return k.device(f"nic-{index}", rdma=True, mac=f"mac-{serial}-{index}", root=f"pci0000:{root:02x}", numa=root // 2)


def mig_pool(host: str, gpus: int, profiles: Sequence[str] = tuple(PROFILES)) -> list[Object]:
    devices = [
        k.device(
            f"gpu-{g}-{name.replace('.', '')}-{start}",
            k.consuming(
                f"gpu-{g}", {"compute": compute, **{f"memory-slice-{s}": 1 for s in range(start, start + wide)}}
            ),
            type="mig",
            profile=name,
            parentUUID=f"GPU-{host}-{g}",
        )
        for g in range(gpus)
        for name, (wide, compute, starts) in PROFILES.items()
        if name in profiles
        for start in starts
    ]
    counters = {"compute": 7, **{f"memory-slice-{s}": 1 for s in range(8)}}
    return k.pool(host, GPU, devices, {f"gpu-{g}": counters for g in range(gpus)})


def partitions(name: str, profile: str, count: int) -> Object:
    return k.request(name, GPU, count, k.where("profile", f'== "{profile}"'))


def pairs(count: int, *selectors: str) -> tuple[list[Object], list[Object]]:
    """Requests and constraints for GPU + NIC pairs, each pair under one PCIe root."""
    requests = [
        r for i in range(count) for r in (k.request(f"gpu-{i}", GPU, 1, *selectors), k.request(f"nic-{i}", NIC))
    ]
    return requests, [k.match(ROOT, f"gpu-{i}", f"nic-{i}") for i in range(count)]


def fleet(name: str, nodes: int = 1000) -> Case:
    """Nodes of eight GPUs, each busy to its own degree."""
    rng = random.Random(name)
    hosts = [each for number in range(nodes) for each in _fleet_host(name, f"node-{number:05}", rng)]
    requests = [k.request("gpus", GPU, 4, H100)]
    constraints: list[Object] = []
    if name == "aligned":
        requests, constraints = pairs(4, H100)
        constraints.append(k.match(NUMA))
    elif name == "lists":
        requests, constraints = (
            [k.request("gpus", GPU, 2), k.request("nic", NIC), k.request("cpu", CPU)],
            [k.match(ROOT)],
        )
    elif name == "mig":
        requests = [partitions("small", "1g.5gb", 2), partitions("medium", "2g.10gb", 1)]
        constraints = [k.match(f"{GPU}/parentUUID")]
    wanted = k.claim("wanted", *requests, constraints=constraints)
    return case(f"fleet-{name}", hosts, wanted, fits=name != "full", gates={"DRAListTypeAttributes": name == "lists"})


def _fleet_host(kind: str, name: str, rng: random.Random) -> list[Object]:
    load, host = rng.random(), [k.node(name, {"topology.kubernetes.io/zone": f"zone-{rng.randrange(3)}"})]
    if kind == "mig":
        busy = [f"gpu-{g}-1g5gb-{s}" for g in range(2) for s in range(7) if rng.random() < load]
        return host + mig_pool(name, 2, ("1g.5gb", "2g.10gb", "3g.20gb", "4g.20gb", "7g.40gb")) + _held(name, GPU, busy)
    model = rng.choice(["H100", "H100", "A100"])
    host += k.pool(name, GPU, [gpu(index, model, name) for index in range(8)])
    if kind == "full":
        jobs = rng.sample(range(8), rng.randint(5, 8))
        return host + [
            o for i in jobs for o in k.running(f"{name}-job-{i}", name, GPU, f"gpu-{i}", requests={"cpu": "4"})
        ]
    host += _held(name, GPU, [f"gpu-{index}" for index in range(8) if rng.random() < 0.8 * load])
    if kind != "simple":
        host += k.pool(name, NIC, [nic(index, index // 2, name) for index in range(8)])
        host += _held(name, NIC, [f"nic-{index}" for index in range(8) if rng.random() < 0.8 * load])
    if kind == "lists":
        roots = [[f"pci0000:{root:02x}" for root in (2 * socket, 2 * socket + 1)] for socket in (0, 1)]
        host += k.pool(name, CPU, [k.device(f"socket-{socket}", root=roots[socket]) for socket in (0, 1)])
    return host


def _held(host: str, driver: str, devices: Sequence[str]) -> list[Object]:
    return [k.allocated(f"{host}-{driver}", host, driver, *devices)] if devices else []


def hard(scale: int = 0) -> dict[str, Case]:
    """Single nodes on which a plain backtracking search takes exponential time. `scale` shifts their sizes."""
    n, host, rare = scale, [k.node("node-0")], k.where("model", '== "A100"')

    def gpus(count: int, of_rare: int = 0) -> list[Object]:
        return host + k.pool("node-0", GPU, [gpu(i, "A100" if i < of_rare else "H100") for i in range(count)])

    def one(
        name: str, hosts: list[Object], *requests: Object, rules: Sequence[Object] = (), fits: bool = False
    ) -> Case:
        return case(name, hosts, k.claim("wanted", *requests, constraints=rules), fits=fits)

    def between(name: str, count: int, low: int, high: int) -> Object:
        return k.request(name, GPU, count, k.where("index", f">= {low}"), k.where("index", f"< {high}"))

    def share(name: str) -> Object:
        return k.request(name, NIC, capacity={"requests": {"bandwidth": "30"}})

    half_busy = gpus(32 + 2 * n) + _held("node-0", GPU, [f"gpu-{i}" for i in range(0, 32 + 2 * n, 2)])
    lone_nics = k.pool("node-0", NIC, [nic(i, i) for i in range(4)])
    shared_nics = host + k.pool("node-0", NIC, [nic(i, i) | k.shareable(bandwidth=100) for i in range(8 + n)])
    paired = host + k.pool("node-0", GPU, [gpu(i, root=i) for i in range(12 + n)])
    paired += k.pool("node-0", NIC, [nic(i, i // 2) for i in range(16 + 2 * n)])
    lopsided = host + k.pool("node-0", GPU, [gpu(i, root=i % (8 + n) if i < 8 + n else i % 4) for i in range(12 + n)])
    lopsided += k.pool("node-0", NIC, [nic(i, i if i < 8 + n else 4 + i % 4) for i in range(12 + n)])
    pair_requests, pair_rules = pairs(9 + n)
    hopeless = k.first_available(
        "gpus", many=k.ask(GPU, 17 + n), rare=k.ask(GPU, 9, rare), close=k.ask(GPU, 3), few=k.ask(GPU, 2)
    )
    identifiers = f'devices.map(d, d.attributes["{GPU}"].index)'
    consecutive = k.match(f"{identifiers}.max() - {identifiers}.min() == 3", kind="matchExpression")
    # Only the last four are consecutive, so every other choice of four is tried first.
    spaced = [k.device(f"gpu-{i}", index=2 * i if i < 28 else 32 + i) for i in range(32)]
    cases = [
        one("short", half_busy, k.request("gpus", GPU, 17 + n)),
        one("overlap", gpus(32 + n, 12 + n), k.request("any", GPU, 16), k.request("rare", GPU, 13 + n, rare)),
        one("pigeonhole", gpus(25 + n), k.request("a", GPU, 13), k.request("b", GPU, 13 + n)),
        one(
            "late-match",
            gpus(32) + lone_nics,
            k.request("gpus", GPU, 12 + n),
            k.request("nics", NIC, 2),
            rules=[k.match(ROOT, "nics")],
        ),
        one(
            "mig",
            host + mig_pool("node-0", 4),
            partitions("small", "1g.5gb", 17 + 2 * n),
            partitions("medium", "2g.10gb", 6 - n),
        ),
        one(
            "one-root",
            gpus(32),
            k.request("any", GPU, 12 + n),
            k.request("close", GPU, 3),
            rules=[k.match(ROOT, "close")],
        ),
        one("shares", shared_nics, *(share(f"r{i}") for i in range(25 + 3 * n))),
        one("pairs", paired, *pair_requests, rules=pair_rules),
        one("lopsided-pairs", lopsided, *pair_requests, rules=pair_rules),
        one(
            "late-fit", gpus(40 + n, 12 + n), k.request("any", GPU, 16), k.request("rare", GPU, 12 + n, rare), fits=True
        ),
        one(
            "distinct",
            gpus(48 + 4 * n),
            k.request("gpus", GPU, 13 + n),
            rules=[k.match(NUMA, kind="distinctAttribute")],
        ),
        one("alternatives", gpus(16 + n, 8), hopeless, rules=[k.match(ROOT, "gpus/close")], fits=True),
        one(
            "partly-overlapping",
            gpus(40),
            between("low", 9, 0, 18),
            between("mid", 9 + n, 4, 22),
            between("high", 9, 8, 26 + n),
        ),
        one(
            "consecutive",
            host + k.pool("node-0", GPU, spaced),
            k.request("gpus", GPU, 4),
            rules=[consecutive],
            fits=True,
        ),
        case(
            "competing-claims",
            gpus(32 + 3 * n),
            *(k.claim(f"c{i}", k.request("gpus", GPU, 11 + n)) for i in range(3)),
            fits=False,
        ),
    ]
    return {each.name: each for each in cases}


def mig_mix(seed: int) -> Case:
    """Partitions that take 90 to 100 per cent of eight GPUs, some of them tied to one GPU."""
    rng = random.Random(f"mig-{seed}")
    counts: dict[str, int] = {}
    memory = compute = 0
    goal = rng.uniform(0.9, 1)
    while max(memory / 64, compute / 56) < goal and sum(counts.values()) < 32:
        name = rng.choices(list(PROFILES), (6, 4, 5, 4, 2, 0.5))[0]
        if memory + PROFILES[name][0] > 64 or compute + PROFILES[name][1] > 56:
            name = "1g.5gb"
        counts[name] = counts.get(name, 0) + 1
        memory, compute = memory + PROFILES[name][0], compute + PROFILES[name][1]
    requests = [partitions(f"r{i}", name, count) for i, (name, count) in enumerate(counts.items())]
    rng.shuffle(requests)
    tied = [
        k.match(f"{GPU}/parentUUID", r["name"]) for r in requests if r["exactly"]["count"] == 2 and rng.random() < 0.5
    ]
    busy = [f"gpu-{g}-1g5gb-{rng.randrange(7)}" for g in rng.sample(range(8), rng.randrange(3))]
    hosts = [k.node("node-0"), *mig_pool("node-0", 8), *_held("node-0", GPU, busy)]
    return case(f"mig-mix-{seed}", hosts, k.claim("wanted", *requests, constraints=tied))


def pair_mix(seed: int) -> Case:
    """A dozen GPU + NIC pairs, each with selectors of its own, on roots that are unevenly filled."""
    rng = random.Random(f"pairs-{seed}")
    roots = rng.randint(6, 12)
    gpus = [
        gpu(i, rng.choice(["H100", "A100"]), root=i % roots if i < 12 else rng.randrange(roots))
        for i in range(rng.randint(13, 18))
    ]
    nics = [nic(i, i % roots if i < 10 else rng.randrange(roots)) for i in range(rng.randint(13, 18))]
    requests, constraints = pairs(12)
    for each in requests[::2]:
        test = rng.choice(
            [H100, k.where("index", f">= {rng.randrange(8)}"), k.where("index", f"% {rng.randint(2, 4)} != 0"), "true"]
        )
        each["exactly"]["selectors"] = [{"cel": {"expression": test}}]
    hosts = [k.node("node-0"), *k.pool("node-0", GPU, gpus), *k.pool("node-0", NIC, nics)]
    return case(f"pair-mix-{seed}", hosts, k.claim("wanted", *requests, constraints=constraints))


def share_mix(seed: int) -> Case:
    """Shares of many sizes that take 90 to 100 per cent of eight NICs."""
    rng = random.Random(f"shares-{seed}")
    sizes: list[int] = []
    goal = rng.uniform(720, 800)
    while sum(sizes) + (size := rng.randint(15, 60)) <= goal:
        sizes.append(size)
    requests = [
        k.request(f"r{i}", NIC, capacity={"requests": {"bandwidth": str(size)}}) for i, size in enumerate(sizes[:32])
    ]
    hosts = [k.node("node-0"), *k.pool("node-0", NIC, [nic(i, i) | k.shareable(bandwidth=100) for i in range(8)])]
    return case(f"share-mix-{seed}", hosts, k.claim("wanted", *requests))


def pending(pods: int = 500, templates: int = 10) -> list[Object]:
    """Stuck pods as a controller leaves them: each with a claim of its own, generated from one of a few templates."""
    sources = [
        k.template(f"gpus-{n}", k.request("gpus", GPU, 4 + n % 5, *([H100] if n < 5 else []))) for n in range(templates)
    ]
    objects = list(sources)
    for number in range(pods):
        source, name = sources[number % templates], f"job-{number}"
        entry, owner = source["metadata"]["name"], {"kind": "Pod", "name": name, "controller": True}
        status = {"resourceClaimStatuses": [{"name": entry, "resourceClaimName": f"{name}-{entry}"}]}
        claim = k.kube(
            "ResourceClaim", f"{name}-{entry}", metadata={"ownerReferences": [owner]}, spec=source["spec"]["spec"]
        )
        objects += [claim, k.pod(name, source, labels={"index": str(number)}) | {"status": status}]
    return objects
