"""The stage from end to end."""

from collections import Counter
from collections.abc import Iterator, Sequence

from allocator.devices.budget import OutOfBudget
from allocator.devices.context import RunContext
from allocator.kube import Caveat, Objects
from allocator.nodes.node_pools import NodePool
from allocator.provisioning import notes
from allocator.provisioning.capacity import PoolCapacity, read_daemons
from allocator.provisioning.catalogue import Catalogue, catalogue_of
from allocator.provisioning.devices import Devices
from allocator.provisioning.learning import learned_entries
from allocator.provisioning.node_claims import finish
from allocator.provisioning.packing import Packing
from allocator.provisioning.placeholders import RealCluster
from allocator.provisioning.pods import PendingPods, WorkloadKey
from allocator.provisioning.result import Launch
from allocator.provisioning.settings import Settings
from allocator.provisioning.shapes import Shapes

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
    is_ignored = [each.blocked or (each.claims and settings.dra != "simulate") for each in pending]
    if not (catalogue.types or all(is_ignored)):
        return Launch(settings, wanted, ("skipped", _NO_CATALOGUE), "catalogue")
    simulate, shapes = settings.dra == "simulate", Shapes(catalogue)
    daemons, unread = read_daemons(objects)
    daemons = [each for each in daemons if simulate or not each.spec.resource_claims]
    usable = [pool for pool in pools if not pool.code]
    supplies = {pool.name: PoolCapacity(pool, shapes, daemons, objects.nodes) for pool in usable}
    claimed = simulate and any(each.claims for each in pending)
    devices = Devices(context, catalogue, real) if claimed else None
    packing = Packing(
        pools, supplies, devices, {each.name: each for each in objects.namespaces}, settings, context.budget
    )
    try:
        packing.run(pending)
    except OutOfBudget:
        return Launch(settings, wanted, ("unknown", _UNDECIDED))
    claims, dropped = finish(packing.inflight_claims, settings)
    unplaced = packing.unplaced + dropped
    general = [
        *notes.of_catalogue(catalogue),
        *notes.of_keys(usable, catalogue),
        *notes.of_cluster(objects, unread),
        *notes.of_daemon_claims(sum(bool(each.spec.resource_claims) for each in daemons) if claimed else 0),
        *(devices.caveats if devices else ()),
    ]
    remarks = [
        *notes.of_learning(catalogue, settings.catalogue is not None, supplies, claims, unplaced),
        *((None, each) for each in general),
        *_pod_notes(objects, pending, catalogue, settings, claimed),
    ]
    return Launch(settings, wanted, None, None, claims, unplaced, remarks, devices)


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
