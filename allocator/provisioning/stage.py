"""The stage from end to end."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby

from allocator.devices.budget import OutOfBudget
from allocator.devices.context import RunContext
from allocator.kube import Caveat, Objects
from allocator.nodes.node_pools import NodePool
from allocator.nodes.requirements import NODE_POOL
from allocator.nodes.resources import Amounts
from allocator.provisioning import notes
from allocator.provisioning.capacity import PoolCapacity, read_daemons
from allocator.provisioning.catalogue import Catalogue, catalogue_of
from allocator.provisioning.devices import Devices
from allocator.provisioning.learning import learned_entries
from allocator.provisioning.node_claims import finish
from allocator.provisioning.packing import Packing, Unplaced
from allocator.provisioning.placeholders import RealCluster
from allocator.provisioning.pods import PendingPods, WorkloadKey
from allocator.provisioning.reasons import Reason
from allocator.provisioning.result import Launch
from allocator.provisioning.settings import Settings
from allocator.provisioning.shapes import Shapes
from allocator.provisioning.starting import StartingNode, StoredNodeClaim, read_node_claims, starting_nodes
from allocator.provisioning.topology import Topology

_NO_CATALOGUE = "No instance catalogue is set, and no node has an instance type to learn one from."
_UNDECIDED = "The search reached its limit before it was known what Karpenter would launch."


def provision(
    context: RunContext,
    real: RealCluster,
    pools: Sequence[NodePool],
    pending: Sequence[PendingPods],
    settings: Settings,
) -> Launch:
    """`pools` are in Karpenter's order, and there is at least one."""
    objects = real.objects
    wanted: Counter[WorkloadKey] = Counter()
    for each in pending:
        wanted[each.workload] += each.count
    if not pending:
        return Launch(settings, wanted)
    catalogue = settings.catalogue or _learned(objects)
    simulate, shapes = settings.dra == "simulate", Shapes(catalogue)
    daemons, unread = read_daemons(objects)
    daemons = [each for each in daemons if simulate or not each.spec.resource_claims]
    stored, unsized = read_node_claims(objects)
    starting = list(starting_nodes(stored, real.table, real.bound_pods, daemons, real.age_of))
    usable = [pool for pool in pools if not pool.code]
    supplies = {pool.name: PoolCapacity(pool, shapes, daemons, _capacities(pool, objects, stored)) for pool in usable}
    claimed = simulate and any(each.claims for each in pending)
    devices = Devices(context, catalogue, real) if claimed and catalogue.types else None
    topology_of = partial(
        Topology,
        pools=usable,
        catalogue=catalogue,
        table=real.table,
        bound_pods=real.bound_pods,
        namespaces={each.name: each for each in objects.namespaces},
    )
    packing = Packing(pools, supplies, starting, devices, topology_of, settings, context.budget)
    try:
        packing.run(pending)
    except OutOfBudget:
        return Launch(settings, wanted, ("unknown", _UNDECIDED))
    if not catalogue.types and any(pool for each in packing.unplaced for pool, _ in each.reasons):
        return Launch(settings, wanted, ("skipped", _NO_CATALOGUE), "catalogue")
    claims, dropped = finish(packing.inflight_claims, settings)
    unplaced = [*_overdue(starting), *packing.unplaced, *dropped]
    general = [
        *notes.of_catalogue(catalogue),
        *notes.of_keys(usable, catalogue),
        *notes.of_cluster(objects, unread, unsized),
        *notes.of_defects(daemons, claims, unplaced),
        *notes.of_daemon_claims(sum(bool(each.spec.resource_claims) for each in daemons) if claimed else 0),
        *(devices.caveats if devices else ()),
    ]
    remarks = [
        *notes.of_learning(catalogue, settings.catalogue is not None, supplies, claims, unplaced),
        *((None, each) for each in general),
        *_pod_notes(objects, pending, catalogue, settings, claimed),
    ]
    return Launch(settings, wanted, None, None, claims, unplaced, remarks, devices, starting)


def _capacities(pool: NodePool, objects: Objects, stored: Sequence[StoredNodeClaim]) -> Iterator[Amounts]:
    """Of the pool's nodes. Until a node is initialized, its NodeClaim gives what the node does not report."""
    by_node = {
        each.status.node_name or each.name: each.status.capacity
        for each in stored
        if each.metadata.labels.get(NODE_POOL) == pool.name
    }
    for node in objects.nodes:
        if node.metadata.labels.get(NODE_POOL) == pool.name:
            reported = {name: amount for name, amount in node.status.capacity.items() if amount.nanos}
            by_node[node.name] = by_node.get(node.name, {}) | reported
    for capacity in by_node.values():
        yield {name: amount.nanos for name, amount in capacity.items()}


def _overdue(starting: Sequence[StartingNode]) -> Iterator[Unplaced]:
    for node in filter(lambda each: each.is_overdue, starting):
        message = f"{node.state} Karpenter still counts on it for the pod, and launches no other node."
        reason = Reason("NodeNotInitialized", message, {"nodeClaim": node.claim.name})
        for pending, pods in groupby(node.pods, lambda pair: pair[0]):
            yield Unplaced(pending, [replica for _, replica in pods], [(None, reason)])


def _learned(objects: Objects) -> Catalogue:
    """A diagnosis asks once for each pending pod, so the answer is kept for as long as the objects are."""
    kept = vars(objects)
    if "learned_catalogue" not in kept:
        kept["learned_catalogue"] = catalogue_of(learned_entries(objects))
    catalogue: Catalogue = kept["learned_catalogue"]
    return catalogue


def _pod_notes(
    objects: Objects, pending: Sequence[PendingPods], catalogue: Catalogue, settings: Settings, claimed: bool
) -> Iterator[tuple[WorkloadKey, Caveat]]:
    taints = claimed and notes.has_device_taints(objects, catalogue)
    for each in pending:
        if not each.blocked:
            yield from ((each.workload, note) for note in notes.of_pods(each, catalogue, settings, taints))
