"""What is running and what it holds."""

from __future__ import annotations

import copy
from collections import ChainMap
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from msgspec.structs import replace

from allocator.devices.blocks import Block
from allocator.devices.holdings import Holdings
from allocator.devices.inventory import Inventory
from allocator.kube.core import Pod
from allocator.kube.meta import KubeObject
from allocator.kube.resource import AllocationResult, ResourceClaim, ResourceClaimStatus
from allocator.nodes.residents import Resident, Residents
from allocator.nodes.table import NodeTable


def full_name(namespaced: KubeObject) -> str:
    return f"{namespaced.metadata.namespace}/{namespaced.metadata.name}"


def is_finished(pod: Pod) -> bool:
    return pod.status.phase in ("Succeeded", "Failed")


def stays_put(pod: Pod) -> bool:
    """DaemonSet pods and static pods belong to their node."""
    owners = pod.metadata.owner_references
    return any(owner.kind in ("DaemonSet", "Node") for owner in owners) or (
        "kubernetes.io/config.mirror" in pod.metadata.annotations
    )


def claims_named_by(pod: Pod) -> Iterator[str]:
    """The claims, as `namespace/name`, that a pod in a cluster names or has had generated."""
    names = [entry.resource_claim_name for entry in pod.spec.resource_claims]
    names += [status.resource_claim_name for status in pod.status.resource_claim_statuses]
    if pod.status.extended_resource_claim_status:
        names.append(pod.status.extended_resource_claim_status.resource_claim_name)
    return (f"{pod.metadata.namespace}/{name}" for name in names if name)


class State:
    """The pods on nodes, the claims, and the devices that those hold.

    Take a `copy` before changing that of a loaded cluster. `users` gives for each claim the consumers that reserve it
    or run with it. It and `claims` keep changes in a layer of their own, so that a copy is cheap.
    """

    def __init__(
        self,
        table: NodeTable,
        inventory: Inventory,
        claims: Mapping[str, ResourceClaim],
        residents: Iterable[Resident],
        users: Mapping[str, tuple[str, ...]],
        finished: Collection[str] = (),
    ) -> None:
        self._finished = finished
        self.claims = ChainMap({}, dict(claims))
        allocated = ((name, claim.status.allocation) for name, claim in claims.items() if claim.status.allocation)
        self.holdings = Holdings(inventory, allocated)
        self.residents = Residents(table, residents)
        self.users = ChainMap({}, dict(users))

    @classmethod
    def of(cls, table: NodeTable, inventory: Inventory, claims: Iterable[ResourceClaim], pods: Sequence[Pod]) -> State:
        by_name = {full_name(claim): claim for claim in claims}
        users = {
            name: tuple([f"{claim.metadata.namespace}/{consumer.name}" for consumer in claim.status.reserved_for])
            for name, claim in by_name.items()
            if claim.status.reserved_for
        }
        residents = [
            Resident.of(pod, table.numbers[pod.spec.node_name])
            for pod in pods
            if pod.spec.node_name in table.numbers and not is_finished(pod)
        ]
        for resident in residents:
            for name in claims_named_by(resident.pod):
                if resident.name not in users.get(name, ()):
                    users[name] = (*users.get(name, ()), resident.name)
        return cls(table, inventory, by_name, residents, users, {full_name(pod) for pod in pods if is_finished(pod)})

    def copy(self) -> State:
        twin = copy.copy(self)
        twin.claims, twin.users = self.claims.copy(), self.users.copy()
        twin.holdings, twin.residents = self.holdings.copy(), self.residents.copy()
        return twin

    def unused_name(self, claim: ResourceClaim) -> ResourceClaim:
        """A generated claim, renamed if need be so that it does not stand in for one that exists."""
        while full_name(claim) in self.claims:
            claim = replace(claim, metadata=replace(claim.metadata, name=f"{claim.name}-x"))
        return claim

    def bind(self, resident: Resident, claims: Iterable[tuple[ResourceClaim, AllocationResult | None]]) -> set[Block]:
        """Put a pod on its node, reserve its claims, and allocate those that are not allocated yet.

        Gives the slices whose devices were taken.
        """
        self.residents.add(resident)
        changed: set[Block] = set()
        for claim, allocation in claims:
            name = full_name(claim)
            self.users[name] = (*self.users.get(name, ()), resident.name)
            if allocation and not (name in self.claims and self.claims[name].status.allocation):
                self.claims[name] = replace(claim, status=ResourceClaimStatus(allocation=allocation))
                changed |= self.holdings.take(name, allocation)
        return changed

    def release(self, name: str) -> None:
        """Deallocate a claim, which stays."""
        claim = self.claims.get(name)
        if claim and claim.status.allocation:
            self.holdings.release(name, claim.status.allocation)
            self.claims[name] = replace(claim, status=ResourceClaimStatus())
        self.users[name] = ()

    def evict(self, pod: Pod) -> None:
        """Take a pod of the snapshot off its node. As in Kubernetes, a claim with no consumer left is deallocated."""
        leaving = full_name(pod)
        if resident := self.residents.find(pod):
            self.residents.remove(resident)
        for name in claims_named_by(pod):
            self.users[name] = tuple(u for u in self.users.get(name, ()) if u != leaving and u not in self._finished)
            if not self.users[name]:
                self.release(name)
