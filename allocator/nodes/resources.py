"""What a pod asks of a node: resources and host ports."""

from __future__ import annotations

from collections.abc import Mapping

from msgspec.structs import replace

from allocator.kube.core import Container, Pod, PodSpec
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
    decimal = str(Quantity(nanos))
    return min(str(Quantity(nanos, "binary")), decimal, key=len) if in_bytes else decimal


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


def held_requests(pod: Pod) -> Amounts:
    """What a pod on a node takes. While it is resized in place, that is the most of what it has and what it wants."""
    spec, status = pod.spec, pod.status
    granted = {
        each.name: (each.resources.requests, each.allocated_resources)
        for each in status.container_statuses + status.init_container_statuses
        if each.resources
    }
    if not granted:
        return pod_requests(spec)
    refused = any((each.type, each.reason) == ("PodResizePending", "Infeasible") for each in status.conditions)

    def resized(container: Container) -> Container:
        wanted = container.resources.requests
        if all(each == wanted for each in granted.get(container.name, ())):
            return container
        amounts = [pair for each in (*granted[container.name], {} if refused else wanted) for pair in each.items()]
        most = dict(sorted(amounts, key=lambda pair: pair[1].nanos))
        return replace(container, resources=replace(container.resources, requests=most, limits={}))

    inits = tuple([resized(each) if is_sidecar(each) else each for each in spec.init_containers])
    return pod_requests(replace(spec, containers=tuple(map(resized, spec.containers)), init_containers=inits))


def host_ports(spec: PodSpec) -> tuple[Port, ...]:
    containers = (*filter(is_sidecar, spec.init_containers), *spec.containers)
    return tuple(
        [(p.protocol, p.host_port, p.host_ip or "0.0.0.0") for c in containers for p in c.ports if p.host_port]
    )


def clash(one: Port, other: Port) -> bool:
    return one[:2] == other[:2] and (one[2] == other[2] or "0.0.0.0" in (one[2], other[2]))
