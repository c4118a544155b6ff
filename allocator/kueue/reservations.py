"""The quota and the room in topologies that Workloads hold."""

from __future__ import annotations

import copy
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from allocator.kube.core import Pod
from allocator.kube.decoding import Undecodable, decode
from allocator.kube.paths import Raw, dig
from allocator.kueue.api import PodSetAssignment, Workload
from allocator.kueue.quota import Account, QuotaUsage, units
from allocator.nodes.resources import Amounts, pod_requests

HOSTNAME = "kubernetes.io/hostname"
Leaf = tuple[str, tuple[str, ...]]
"""A flavor, and the values of one of its lowest domains. A node has no flavor here, since flavors can share it."""


class PodsInDomain(NamedTuple):
    """Pods that Kueue has assigned to a domain, with the requests of each."""

    leaf: Leaf
    pods: int
    requests: Amounts


@dataclass(frozen=True, eq=False)
class Reservation:
    """What one Workload holds. One that `is_evicted` is giving it back already."""

    name: str
    queue: str
    priority: int
    usage: Mapping[Account, int]
    domains: tuple[PodsInDomain, ...]
    created: str
    reserved_at: str
    uid: str
    is_evicted: bool


def leaf_of(flavor: str, levels: tuple[str, ...], values: tuple[str, ...]) -> Leaf:
    return ("", values[-1:]) if levels[-1:] == (HOSTNAME,) else (flavor, values)


def reservation_of(workload: Workload, raw: Raw) -> Reservation | None:
    status = workload.status
    if not (status.admission and workload.holds_quota):
        return None
    usage: Counter[Account] = Counter()
    domains: list[PodsInDomain] = []
    counts, done = (
        {each.name: each.count for each in sets} for sets in (workload.spec.pod_sets, status.reclaimable_pods)
    )
    for each in status.admission.pod_set_assignments:
        admitted = counts.get(each.name, 1) if each.count is None else each.count
        left = min(admitted, counts.get(each.name, admitted) - done.get(each.name, 0))
        for resource, amount in each.resource_usage.items():
            whole = units(resource, amount.nanos)
            if resource in each.flavors:
                usage[each.flavors[resource], resource] += whole // admitted * left if 0 <= left < admitted else whole
        if each.topology_assignment and each.name in counts:
            domains += _domains(each, dig(raw, "spec", "podSets", list(counts).index(each.name), "template", "spec"))
    reserved = status.condition("QuotaReserved")
    return Reservation(
        f"{workload.namespace}/{workload.name}",
        status.admission.cluster_queue,
        workload.spec.priority,
        usage,
        tuple(domains),
        workload.metadata.creation_timestamp,
        reserved.last_transition_time if reserved else "",
        workload.metadata.uid,
        bool(status.condition("Evicted")),
    )


def _domains(assignment: PodSetAssignment, spec: Raw | None) -> Iterator[PodsInDomain]:
    assert assignment.topology_assignment
    with suppress(Undecodable):
        requests = pod_requests(decode({"kind": "Pod", "spec": spec or {}}, Pod).spec)
        for values, count in assignment.topology_assignment.counts():
            flavors = assignment.flavors.values()
            for leaf in {leaf_of(flavor, assignment.topology_assignment.levels, values) for flavor in flavors}:
                yield PodsInDomain(leaf, count, requests)


class Ledger:
    """All that is in use, and the Workloads of the snapshot that could give some back. A `copy` is independent."""

    def __init__(self, quota: QuotaUsage, reservations: Iterable[Reservation] = ()) -> None:
        self.quota = quota
        self.reservations = dict.fromkeys(reservations)
        self.assigned: dict[Leaf, Amounts] = {}
        for each in self.reservations:
            self.assign(each.domains)

    def copy(self) -> Ledger:
        twin = copy.copy(self)
        twin.quota, twin.reservations, twin.assigned = (
            copy.copy(self.quota),
            dict(self.reservations),
            dict(self.assigned),
        )
        return twin

    def assign(self, domains: Iterable[PodsInDomain], times: int = 1) -> None:
        for leaf, pods, requests in domains:
            used = self.assigned.get(leaf, {})
            self.assigned[leaf] = {
                **used,
                **{name: used.get(name, 0) + each * pods * times for name, each in requests.items()},
            }

    def release(self, reservation: Reservation) -> None:
        del self.reservations[reservation]
        self.quota.charge(reservation.queue, {account: -amount for account, amount in reservation.usage.items()})
        self.assign(reservation.domains, -1)

    def restore(self, reservation: Reservation) -> None:
        self.reservations[reservation] = None
        self.quota.charge(reservation.queue, reservation.usage)
        self.assign(reservation.domains)
