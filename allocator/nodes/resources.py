"""What a pod asks of a node: resources and host ports."""

from __future__ import annotations

from collections.abc import Mapping

from allocator.kube.core import Container, PodSpec
from allocator.values import NANO, Quantity

Amounts = Mapping[str, int]
"""In billionths, rounded up as the scheduler does: cpu to thousandths, all else to whole numbers."""
Port = tuple[str, int, str]
"""A protocol, a host port and a host address."""


def counted(name: str, nanos: int) -> int:
    unit = NANO // 1000 if name == "cpu" else NANO
    return -(-nanos // unit) * unit


def amount_text(name: str, nanos: int) -> str:
    in_bytes = name in ("memory", "ephemeral-storage") or name.startswith("hugepages-")
    return str(Quantity(nanos, "binary" if in_bytes and nanos % (1024 * NANO) == 0 else "decimal"))


def is_sidecar(container: Container) -> bool:
    return container.restart_policy == "Always"


def pod_requests(spec: PodSpec) -> Amounts:
    """The pod's peak: sidecars run beside later init containers and the main ones. It also takes one of `pods`."""
    running: dict[str, int] = {}
    peak: dict[str, int] = {}
    for container in spec.init_containers:
        for name, amount in container.resources.requests.items():
            now = running.get(name, 0) + amount.nanos
            peak[name] = max(peak.get(name, 0), now)
            if is_sidecar(container):
                running[name] = now
    for container in spec.containers:
        for name, amount in container.resources.requests.items():
            running[name] = running.get(name, 0) + amount.nanos
    for name, nanos in peak.items():
        running[name] = max(running.get(name, 0), nanos)
    for name, amount in spec.resources.requests.items():
        running[name] = amount.nanos
    for name, amount in spec.overhead.items():
        running[name] = running.get(name, 0) + amount.nanos
    return {"pods": NANO} | {name: counted(name, nanos) for name, nanos in running.items() if nanos > 0}


def host_ports(spec: PodSpec) -> tuple[Port, ...]:
    containers = (*filter(is_sidecar, spec.init_containers), *spec.containers)
    return tuple(
        [(p.protocol, p.host_port, p.host_ip or "0.0.0.0") for c in containers for p in c.ports if p.host_port]
    )


def clash(one: Port, other: Port) -> bool:
    return one[:2] == other[:2] and (one[2] == other[2] or "0.0.0.0" in (one[2], other[2]))
