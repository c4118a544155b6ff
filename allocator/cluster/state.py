"""What is running and what it holds."""

from __future__ import annotations

import copy
from collections import ChainMap
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from msgspec.structs import replace

from allocator.devices.allocated import AllocatedState
from allocator.devices.inventory import Inventory
from allocator.devices.slices import IndexedSlice
from allocator.kube.core import Pod
from allocator.kube.meta import KubeObject
from allocator.kube.resource import AllocationResult, ResourceClaim, ResourceClaimStatus
from allocator.kube.storage import PersistentVolumeClaim
from allocator.nodes.bound_pods import BoundPods, PodInfo
from allocator.nodes.table import NodeTable


def full_name(namespaced: KubeObject) -> str:
    return f"{namespaced.metadata.namespace}/{namespaced.metadata.name}"


def is_finished(pod: Pod) -> bool:
    return pod.status.phase in ("Succeeded", "Failed")


def is_daemon_or_static(pod: Pod) -> bool:
    """DaemonSet pods and static pods belong to their node."""
    for owner in pod.metadata.owner_references:
        if owner.kind in ("DaemonSet", "Node"):
            return True
    return "kubernetes.io/config.mirror" in pod.metadata.annotations


def claims_named_by(pod: Pod) -> Iterator[str]:
    """The claims, as `namespace/name`, that a pod in a cluster names or has had generated."""
    if not (
        pod.spec.resource_claims or pod.status.resource_claim_statuses or pod.status.extended_resource_claim_status
    ):
        return iter(())
    names = [entry.resource_claim_name for entry in pod.spec.resource_claims]
    names += [status.resource_claim_name for status in pod.status.resource_claim_statuses]
    if pod.status.extended_resource_claim_status:
        names.append(pod.status.extended_resource_claim_status.resource_claim_name)
    return (f"{pod.metadata.namespace}/{name}" for name in names if name)


class ClusterState:
    """The pods on nodes, the claims, and the devices that those hold.

    Take a `copy` before changing that of a loaded cluster. `users` gives for each claim the consumers that reserve it
    or run with it. It and `claims` keep changes in a layer of their own, so that a copy is cheap.
    `nominated` are the pending pods that wait for a node's victims to leave.
    """

    keeps_attachments = True
    """Whether the snapshot's VolumeAttachments still count."""

    def __init__(
        self,
        table: NodeTable,
        inventory: Inventory,
        claims: Mapping[str, ResourceClaim],
        bound_pods: Iterable[PodInfo],
        users: Mapping[str, tuple[str, ...]],
        finished: Collection[str] = (),
        nominated: Iterable[PodInfo] = (),
    ) -> None:
        self.inventory, self._finished = inventory, finished
        self._claims_of_new_pods: dict[str, tuple[str, ...]] = {}
        self.nominated = tuple(nominated)
        self.volume_claims: dict[str, PersistentVolumeClaim] = {}
        """Those that have been created or given a volume since the snapshot."""
        self.claims = ChainMap({}, dict(claims))
        allocated = ((name, claim.status.allocation) for name, claim in claims.items() if claim.status.allocation)
        self.allocated_state = AllocatedState(inventory, allocated)
        self.bound_pods = BoundPods(table, bound_pods)
        self.users = ChainMap({}, dict(users))

    @classmethod
    def of(
        cls, table: NodeTable, inventory: Inventory, claims: Iterable[ResourceClaim], pods: Sequence[Pod]
    ) -> ClusterState:
        by_name = {full_name(claim): claim for claim in claims}
        users = {
            name: tuple([f"{claim.metadata.namespace}/{consumer.name}" for consumer in claim.status.reserved_for])
            for name, claim in by_name.items()
            if claim.status.reserved_for
        }
        bound_pods = [
            PodInfo.of(pod, table.numbers[pod.spec.node_name])
            for pod in pods
            if pod.spec.node_name in table.numbers and not is_finished(pod)
        ]
        for pod_info in bound_pods:
            for name in claims_named_by(pod_info.pod):
                if pod_info.name not in users.get(name, ()):
                    users[name] = (*users.get(name, ()), pod_info.name)
        nominated = (
            PodInfo.of(pod, table.numbers[pod.status.nominated_node_name])
            for pod in pods
            if pod.status.nominated_node_name in table.numbers and not (pod.spec.node_name or is_finished(pod))
        )
        finished = {full_name(pod) for pod in pods if is_finished(pod)}
        return cls(table, inventory, by_name, bound_pods, users, finished, nominated)

    def copy(self) -> ClusterState:
        twin = copy.copy(self)
        twin.claims, twin.users = self.claims.copy(), self.users.copy()
        twin.allocated_state, twin.bound_pods = self.allocated_state.copy(), self.bound_pods.copy()
        twin.volume_claims, twin._claims_of_new_pods = dict(self.volume_claims), dict(self._claims_of_new_pods)
        return twin

    def unused_name(self, claim: ResourceClaim) -> ResourceClaim:
        """A generated claim, renamed if need be so that it does not stand in for one that exists."""
        while full_name(claim) in self.claims:
            claim = replace(claim, metadata=replace(claim.metadata, name=f"{claim.name}-x"))
        return claim

    def bind(
        self,
        pod_info: PodInfo,
        claims: Sequence[tuple[ResourceClaim, AllocationResult | None]],
        volume_claims: Iterable[PersistentVolumeClaim] = (),
    ) -> set[IndexedSlice]:
        """Put a pod on its node, reserve its claims, and allocate those that are not allocated yet.

        Gives the slices whose devices were taken.
        """
        self.bound_pods.add(pod_info)
        self.volume_claims.update((full_name(each), each) for each in volume_claims)
        self._claims_of_new_pods[pod_info.name] = tuple([full_name(claim) for claim, _ in claims])
        if self.nominated:
            self.nominated = tuple(each for each in self.nominated if each.name != pod_info.name)
        changed: set[IndexedSlice] = set()
        for claim, allocation in claims:
            name = full_name(claim)
            self.users[name] = (*self.users.get(name, ()), pod_info.name)
            if allocation and not (name in self.claims and self.claims[name].status.allocation):
                self.claims[name] = replace(claim, status=ResourceClaimStatus(allocation=allocation))
                changed |= self.allocated_state.take(name, allocation)
        return changed

    def claims_of(self, pod_info: PodInfo) -> list[ResourceClaim]:
        names = self._claims_of_new_pods.get(pod_info.name) or claims_named_by(pod_info.pod)
        return [self.claims[name] for name in names if name in self.claims]

    def add_claim(self, claim: ResourceClaim) -> None:
        """One that this state lacks, with the devices that it holds."""
        self.claims[full_name(claim)] = claim
        if claim.status.allocation:
            self.allocated_state.take(full_name(claim), claim.status.allocation)

    def release(self, name: str) -> None:
        """Deallocate a claim, which stays."""
        claim = self.claims.get(name)
        if claim and claim.status.allocation:
            self.allocated_state.release(name, claim.status.allocation)
            self.claims[name] = replace(claim, status=ResourceClaimStatus())
        self.users[name] = ()

    def evict(self, pod: Pod | PodInfo) -> None:
        """Take a pod off its node. As in Kubernetes, a claim with no consumer left is deallocated."""
        if isinstance(pod, PodInfo):
            leaving, claims = pod.name, self._claims_of_new_pods.pop(pod.name, None) or claims_named_by(pod.pod)
            self.bound_pods.remove(pod)
        else:
            leaving, claims = full_name(pod), claims_named_by(pod)
            if pod_info := self.bound_pods.find(pod):
                self.bound_pods.remove(pod_info)
        if self.nominated:
            self.nominated = tuple(each for each in self.nominated if each.name != leaving)
        for name in claims:
            self.users[name] = tuple(u for u in self.users.get(name, ()) if u != leaving and u not in self._finished)
            if not self.users[name]:
                self.release(name)
