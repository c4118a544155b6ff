"""What a pod asks of a node: resources and host ports."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Literal

from msgspec.structs import replace

from allocator.kube.core import Container, Pod, PodSpec
from allocator.values import NANO, Quantity

Amounts = Mapping[str, int]
"""In billionths, rounded up as the scheduler does: cpu to thousandths, all else to whole numbers."""
Port = tuple[str, int, str]
"""A protocol, a host port and a host address."""
Side = Literal["requests", "limits"]
_ASSUMED = {"cpu": NANO // 10, "memory": 200 * 2**20 * NANO}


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
    """What the pod takes of a node, with one of `pods`."""
    totals = pod_totals(spec)
    return {"pods": NANO} | {name: counted(name, nanos) for name, nanos in totals.items() if nanos > 0}


def pod_totals(spec: PodSpec, side: Side = "requests", assumed: Amounts | None = None) -> dict[str, int]:
    """The pod's peak: sidecars run beside later init containers and the main ones.

    `assumed` counts for each container that does not name the resource.
    """
    running: dict[str, int] = {}
    peak: dict[str, int] = {}
    for index, container in enumerate(spec.init_containers + spec.containers):
        amounts = {name: amount.nanos for name, amount in getattr(container.resources, side).items()}
        for name, nanos in ({**assumed, **amounts} if assumed else amounts).items():
            now = running.get(name, 0) + nanos
            peak[name] = max(peak.get(name, 0), now)
            if index >= len(spec.init_containers) or is_sidecar(container):
                running[name] = now
    for name, amount in getattr(spec.resources, side).items():
        peak[name] = amount.nanos
    for name, amount in spec.overhead.items():
        if side == "requests" or peak.get(name):
            peak[name] = peak.get(name, 0) + amount.nanos
    return peak


def assumed_requests(spec: PodSpec) -> tuple[int, int]:
    """The cpu and the memory that scoring adds to a pod's requests, for its containers that request none."""
    if spec.init_containers or spec.resources.requests:
        real, padded = pod_totals(spec), pod_totals(spec, assumed=_ASSUMED)
        return padded.get("cpu", 0) - real.get("cpu", 0), padded.get("memory", 0) - real.get("memory", 0)
    cpu = memory = 0
    for container in spec.containers:
        if "cpu" not in container.resources.requests:
            cpu += _ASSUMED["cpu"]
        if "memory" not in container.resources.requests:
            memory += _ASSUMED["memory"]
    return cpu, memory


def with_devices(requests: Amounts, spec: PodSpec, of_devices: Amounts) -> Amounts:
    """The requests with what the pod's devices take of the node. A pod-level request covers that already."""
    added = {name: nanos for name, nanos in of_devices.items() if nanos > 0 and name not in spec.resources.requests}
    return {**requests, **{name: counted(name, requests.get(name, 0) + nanos) for name, nanos in added.items()}}


def held_requests(pod: Pod) -> Amounts:
    """What a pod on a node takes."""
    requests = _resized_requests(pod)
    for claim in pod.status.node_allocatable_resource_claim_statuses:
        for each in claim.mapping + claim.overhead:
            nanos = each.quantity.nanos + each.per_pod.nanos + each.per_container.nanos * len(claim.containers)
            requests = with_devices(requests, pod.spec, {each.name: nanos})
    return requests


def _resized_requests(pod: Pod) -> Amounts:
    """While a pod is resized in place, it takes the most of what it has and what it wants."""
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
