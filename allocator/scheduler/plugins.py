"""The scheduler's extension points, under the names that kube-scheduler's framework gives them.

The filters for nodes, volumes and devices are part of `cycle`, and Reserve is `ClusterState.bind`. Anything else is a
function in one of the lists below.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from allocator.cluster.cluster import Cluster
from allocator.cluster.state import full_name
from allocator.kube.resource import ResourceClaim
from allocator.nodes.rejections import Filter, Rejection
from allocator.scheduler import scoring
from allocator.scheduler.gangs import all_or_nothing
from allocator.scheduler.preemption import Preemption, default_preemption
from allocator.scheduler.workloads import PodSet

if TYPE_CHECKING:
    from allocator.scheduler.cycle import SchedulingCycle
    from allocator.scheduler.schedule import ScheduleResult

NodeFilter = Callable[[int], Rejection | None]


def allocated_claims(cycle: SchedulingCycle) -> NodeFilter | None:
    """A claim that is allocated already can be used only from the nodes that its allocation selects."""
    reach = {full_name(each.claim): _nodes_for(each.claim, cycle.cluster) for each in cycle.claims if each.claim}
    confined = [(name, nodes) for name, nodes in reach.items() if nodes is not None]

    def rejection(node: int) -> Rejection | None:
        claims = tuple(name for name, nodes in confined if node not in nodes)
        return Rejection(Filter.CLAIM, claims) if claims else None

    return rejection if confined else None


def node_allocatable_resources(cycle: SchedulingCycle) -> NodeFilter | None:
    return cycle.node_allocatable.check if cycle.node_allocatable else None


PRE_FILTER: list[Callable[[SchedulingCycle], NodeFilter | None]] = [allocated_claims, node_allocatable_resources]
"""Each looks at a pod once, and gives its Filter for the nodes, or None if it has nothing to check."""

POST_FILTER: list[Callable[[SchedulingCycle], Preemption | None]] = [default_preemption]
"""For a pod that fits no node, each may name pods to evict. The pod is then tried again without them."""

SCORE: list[Callable[[SchedulingCycle], scoring.NodeScore | None]] = [
    scoring.node_resources_fit,
    scoring.balanced_allocation,
    scoring.image_locality,
]
"""Each looks at a pod once, and gives its points for a node. The feasible node with the most gets the pod.

Points are kept for pods that `ranking._scored_parts` cannot tell apart.
"""

NORMALIZED_SCORE: list[Callable[[SchedulingCycle, PodSet], scoring.NormalizedScore | None]] = [
    scoring.taint_toleration,
    scoring.node_affinity,
    scoring.inter_pod_affinity,
    scoring.pod_topology_spread,
    scoring.dynamic_resources,
]
"""The same, for points that depend on which other nodes are feasible."""

PERMIT: list[Callable[[ScheduleResult], ScheduleResult]] = [all_or_nothing]
"""Once a workload's pods have been tried, each may take their nodes away again."""


def failed_binding(claim: ResourceClaim) -> str:
    """A failure condition that a driver has set on one of the claim's devices; empty if there is none."""
    for result in claim.results:
        for status in claim.status.devices:
            if (status.driver, status.pool, status.device) == (result.driver, result.pool, result.device):
                for condition in status.conditions:
                    if condition.status == "True" and condition.type in result.binding_failure_conditions:
                        return condition.type
    return ""


def _nodes_for(claim: ResourceClaim, cluster: Cluster) -> frozenset[int] | None:
    """Where an allocated claim can be used, or None if it rules no node out."""
    allocation = claim.status.allocation
    if allocation and cluster.profile.on("DRADeviceBindingConditions") and failed_binding(claim):
        return frozenset()
    selected = cluster.table.matching(allocation.node_selector) if allocation and allocation.node_selector else None
    if any(result.skip_node_operations for result in claim.results):
        declaring = cluster.inventory.may_skip_operations
        return declaring if selected is None else selected & declaring
    return selected
