"""Node-allocatable resources: the cpu, memory and huge pages that a pod takes through its devices.

The check follows the search for devices and does not steer it. If the first solution costs too much, the node fails.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from allocator.cluster.state import full_name
from allocator.devices.results import allocations
from allocator.devices.solver import Fit, NodeOutcome
from allocator.kube.core import PodSpec, ResourceRequirements
from allocator.kube.resource import AllocationResult
from allocator.nodes.rejections import Filter, Rejection
from allocator.nodes.resources import Amounts, pod_totals, with_devices
from allocator.scheduler.claims import PodClaim
from allocator.values import NANO

if TYPE_CHECKING:
    from allocator.scheduler.cycle import SchedulingCycle


class DeviceCosts(NamedTuple):
    """What a pod's devices take of a node: in all, and as each container counts it. `error` stops the scheduler."""

    total: Counter[str]
    by_container: dict[str, Counter[str]]
    error: str = ""


class NodeAllocatable:
    """The check for one pod."""

    def __init__(self, cycle: SchedulingCycle) -> None:
        self._cycle, self._inventory = cycle, cycle.cluster.inventory
        self._costs: dict[tuple[int, NodeOutcome], DeviceCosts] = {}
        self._unshareable = tuple(full_name(each.claim) for each in cycle.claims if each.claim and self._is_taken(each))

    def costs(self, node: int, outcome: NodeOutcome) -> DeviceCosts:
        if (node, outcome) not in self._costs:
            self._costs[node, outcome] = self._priced(node, outcome)
        return self._costs[node, outcome]

    def requests(self, node: int) -> Amounts:
        cycle = self._cycle
        return with_devices(cycle.filters.requests, cycle.pod.spec, self.costs(node, cycle.devices(node)).total)

    def check(self, node: int) -> Rejection | None:
        if self._unshareable:
            return Rejection(Filter.MAPPED_CLAIM, self._unshareable)
        cycle = self._cycle
        costs = self.costs(node, cycle.devices(node))
        if not costs.total:
            return None
        if exceeded := _above_pod_level(cycle.pod.spec, costs):
            return exceeded
        free, requests = cycle.filters.free(node), self.requests(node)
        # A resource of which even the containers ask too much has been reported already.
        short = tuple(
            name
            for name in costs.total
            if requests.get(name, 0) > free.get(name, 0) >= cycle.filters.requests.get(name, 0)
        )
        is_measured = node not in cycle.cluster.table.unmeasured
        return Rejection(Filter.RESOURCES, short, follows_search=True) if short and is_measured else None

    def _is_taken(self, each: PodClaim) -> bool:
        """A claim with a mapping serves one pod, or one PodGroup."""
        assert each.claim
        users, cycle = self._cycle.state.users.get(full_name(each.claim), ()), self._cycle
        if each.is_of_group or not users or (cycle.stored and full_name(cycle.pod) in users):
            return False
        devices = filter(None, map(self._inventory.device, each.claim.results))
        return any(use.mapping for device in devices for use in device.node_allocatable_resources.values())

    def _allocations(self, node: int, outcome: NodeOutcome) -> Iterator[tuple[str, AllocationResult]]:
        cycle, pending = self._cycle, self._cycle.pending_claims(node)
        picks = pending.solver.picks(outcome) if outcome.fit is Fit.YES else None
        if picks is not None:
            entries, view = [each.entry for each in pending.claims], self._inventory.views[node]
            results = allocations(pending.solver.compiled, picks, view, "", entries, cycle.cluster.profile)
            yield from zip(entries, results, strict=True)
            for each in cycle.claims:
                if each.claim and each.claim.status.allocation:
                    yield each.entry, each.claim.status.allocation

    def _priced(self, node: int, outcome: NodeOutcome) -> DeviceCosts:
        spec = self._cycle.pod.spec
        containers = spec.init_containers + spec.containers
        costs = DeviceCosts(Counter(), {each.name: Counter() for each in containers})
        for entry, allocation in self._allocations(node, outcome):
            users = [each.name for each in containers for named in each.resources.claims if named.name == entry]
            for result in allocation.devices.results:
                device = self._inventory.device(result)
                for name, use in device.node_allocatable_resources.items() if device else ():
                    once, mapping = use.overhead.per_pod.nanos if use.overhead else 0, use.mapping
                    if mapping and mapping.capacity_key and not result.consumed_capacity:
                        what = f"device {result.device} maps its capacity {mapping.capacity_key} to {name}"
                        return costs._replace(error=f"claim {entry}: {what}, but is not allocated by capacity")
                    if mapping and (consumed := result.consumed_capacity.get(mapping.capacity_key)):
                        multiplier = mapping.capacity_multiplier.nanos if mapping.capacity_multiplier else NANO
                        once += consumed.nanos * multiplier // NANO
                    elif mapping and mapping.device_multiplier:
                        once += mapping.device_multiplier.nanos
                    for_each = use.overhead.per_container.nanos if use.overhead else 0
                    costs.total[name] += once + for_each * len(users)
                    for user in set(users):
                        costs.by_container[user][name] += once + for_each
        return costs


def _above_pod_level(spec: PodSpec, costs: DeviceCosts) -> Rejection | None:
    """A pod-level request must cover all containers with the devices, and a limit each one."""
    own, of_containers = spec.resources, replace(spec, resources=ResourceRequirements(), overhead={})
    requested, limited = pod_totals(of_containers), pod_totals(of_containers, "limits")
    for name, amount in own.requests.items():
        if requested.get(name, 0) + costs.total[name] > amount.nanos:
            return Rejection(Filter.POD_LEVEL_REQUEST, (name,), follows_search=True)
    for name, limit in own.limits.items():
        limits = (each for each in spec.containers if name in each.resources.limits)
        needed = [each.resources.limits[name].nanos + costs.by_container[each.name][name] for each in limits]
        if name.startswith("hugepages-"):
            needed = [limited.get(name, 0) + costs.total[name]]
        if max(needed, default=0) > limit.nanos:
            return Rejection(Filter.POD_LEVEL_LIMIT, (name,), follows_search=True)
    return None
