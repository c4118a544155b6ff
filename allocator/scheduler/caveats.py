"""Why a real scheduler might answer differently for one workload."""

import re
from collections import Counter
from collections.abc import Collection, Iterator

from allocator.cluster.state import full_name
from allocator.devices.defects import known_defects
from allocator.devices.solver import Fit
from allocator.kube import Caveat, Uncertainty
from allocator.kube.objects import object_text
from allocator.nodes import unsupported
from allocator.nodes.rejections import Filter, Rejection
from allocator.report.facts import VolumeProblem
from allocator.scheduler import unsimulated
from allocator.scheduler.cycle import SchedulingCycle
from allocator.scheduler.device_plugins import offered_twice
from allocator.scheduler.preemption import resolvable_nodes
from allocator.scheduler.schedule import Placement, ScheduleResult, place
from allocator.values.prose import agree, listed, plural
from allocator.values.releases import Defect

_FOR_THE_POD = {"net", "nic", "network", "networking", "dranet", "sriov", "sriovnetwork", "rdma", "efa", "cni"}


def workload_caveats(scheduling: ScheduleResult) -> list[Caveat]:
    """Those that are an `Uncertainty` could stop the pods that fit."""
    if scheduling.caveats is None:
        scheduling.caveats = list(dict.fromkeys(_caveats(scheduling)))
    return scheduling.caveats


def _caveats(scheduling: ScheduleResult) -> list[Caveat]:
    workload = scheduling.workload
    found: list[Caveat] = [*workload.uncertainties]
    for cycle in scheduling.cycles:
        found += unsimulated.of_pod(cycle)
        if not workload.stored:
            replicas = next(each for each in workload.sets if each.pod is cycle.pod)
            found += unsimulated.of_admission(cycle, replicas)
        found += (*_of_claims(cycle), *_of_unused_claims(cycle))
    found += (*_of_namesakes(scheduling), *_of_gang(scheduling))
    found += [caveat for cycle in scheduling.cycles for caveat in _of_filters(cycle)]
    found += _of_doubtful_nodes(scheduling)
    found += _of_placements(scheduling)
    if scheduling.stuck:
        found += _of_failure(scheduling.stuck)
    return found


def _of_filters(cycle: SchedulingCycle) -> Iterator[Caveat]:
    cluster = cycle.cluster
    yield from unsupported.of_resources(cycle.filters.requests, cluster.table, cluster.profile)
    yield from unsupported.of_namespaces(cycle.pod, cycle.state.bound_pods, cluster.namespaces, cluster.profile)
    yield from cycle.extended.caveats(bool(cycle.claims))


def _of_doubtful_nodes(scheduling: ScheduleResult) -> Iterator[Caveat]:
    """Nodes where a fit may not be real. They make the answer uncertain only if the workload needs them."""
    found = [each for cycle in scheduling.cycles for each in _doubtful_nodes(cycle)]
    if not found:
        return
    needed = _needs(scheduling, {node for _, nodes in found for node in nodes})
    for caveat, _ in found:
        yield Uncertainty(caveat.code, caveat.message) if needed else caveat


def _needs(scheduling: ScheduleResult, nodes: Collection[int]) -> bool:
    """Whether the workload fits only if these nodes are used."""
    if all(each.node not in nodes for each in scheduling.placements):
        return False
    first, others = scheduling.cycles[0], [node for node in scheduling.nodes if node not in nodes]
    return bool(
        scheduling.stuck
        or place(
            first.context, first.cluster, scheduling.before, scheduling.workload, others, scheduling.may_preempt
        ).stuck
    )


def _doubtful_nodes(cycle: SchedulingCycle) -> Iterator[tuple[Caveat, Collection[int]]]:
    table = cycle.cluster.table
    if down := sorted(table.not_ready.intersection(cycle.feasible)):
        named = f"{listed(table.names[node] for node in down)} {agree(len(down), 'is', 'are')}"
        yield Caveat("NodeNotReady", f"{named} not ready, so a pod that is bound there may not start."), down
    yield from _unmodelled_slices(cycle)


def _unmodelled_slices(cycle: SchedulingCycle) -> Iterator[tuple[Caveat, Collection[int]]]:
    """A node is in doubt if the pod would take a device of a pool with fields that are not simulated."""
    cluster, inventory = cycle.cluster, cycle.cluster.inventory
    if not (
        cluster.unmodelled_slices
        and any(pending_claims.solver.compiled.subrequests for pending_claims in cycle.variants)
    ):
        return
    nodes = frozenset(cycle.nodes)
    if indexed_slices := [
        indexed for indexed in cluster.unmodelled_slices if nodes.intersection(inventory.seen_from[indexed])
    ]:
        fields = dict.fromkeys(
            path.rpartition("].")[2] for indexed in indexed_slices for path in indexed.slice.unmodelled
        )
        where = f"ResourceSlice {listed(indexed.slice.name for indexed in indexed_slices)}"
        pools = {indexed.pool for indexed in indexed_slices}
        using = [node for node in cycle.feasible if not pools.isdisjoint(_pools_used(cycle, node))]
        yield Caveat("NotModelled", f"{listed(fields, 6)} in {where} is not simulated."), using


def _pools_used(cycle: SchedulingCycle, node: int) -> Iterator[tuple[str, str]]:
    view = cycle.cluster.inventory.views[node]
    for _, position in cycle.pending_claims(node).solver.picks(cycle.devices(node)) or ():
        yield view.locate(position)[0].pool


def _of_claims(cycle: SchedulingCycle) -> Iterator[Caveat]:
    cluster = cycle.cluster
    for each in cycle.known_claims:
        if any(constraint.match_expression for constraint in each.spec.constraints):
            yield UNRELEASED
        if cycle.stored and each.claim is None and each.template:
            message = (
                f"No claim for {each.entry} is in the snapshot, so template {each.template.name} is used in its place."
            )
            yield Caveat("ClaimNotGenerated", message)
    for pending_claims in cycle.variants:
        yield from known_defects(
            pending_claims.solver.compiled,
            pending_claims.solver.problems,
            cluster.inventory,
            cluster.objects.taint_rules,
        )
    allocated = {each.allocated for each in cycle.claims}
    if len(allocated) == 2 and len(cycle.feasible) > 1:
        yield from cluster.profile.defect(Defect.SCORE_FAILS)
    if undecided := cycle.by_fit[Fit.UNKNOWN]:
        names = listed(cluster.table.names[node] for node in undecided)
        yield Caveat("SearchIncomplete", f"The search reached its limit on {plural(len(undecided), 'node')}: {names}.")


def _of_namesakes(scheduling: ScheduleResult) -> Iterator[Caveat]:
    """Without `replace`, a what-if adds to the cluster, even where `kubectl apply` would update a workload."""
    workload = scheduling.workload
    if scheduling.first and not (workload.stored or workload.missing or workload.replaces or workload.rollout):
        cluster = scheduling.first.cluster
        if count := sum(full_name(pod) in cluster.running for pod in cluster.controllers.pods_of(workload.key)):
            message = f"{object_text(workload.key)} has {plural(count, 'pod')} running already."
            advice = "This answer places it once more, on top of what runs. Use `replace` to ask about an update."
            yield Caveat("AlreadyRunning", f"{message} {advice}")


def _of_unknown_priorities(cycle: SchedulingCycle) -> Iterator[Caveat]:
    priorities, own = cycle.cluster.priorities, cycle.pod
    nodes, bound_pods = set(resolvable_nodes(cycle)), cycle.state.bound_pods
    if nodes and priorities.of(own) is not None and None not in priorities.in_use:
        nodes &= bound_pods.changed_nodes  # only a what-if's pod can then have an unknown one
    others = (each.pod for node in nodes for each in bound_pods.on[node])
    unknown = (pod for pod in others if None in (priorities.of(own), priorities.of(pod)))
    if priorities.may_preempt(own) and any(
        pod.spec.priority_class_name != own.spec.priority_class_name for pod in unknown
    ):
        yield Caveat("Preemption", "The scheduler may make room by preempting pods, but not all priorities are known.")


def _of_gang(scheduling: ScheduleResult) -> Iterator[Caveat]:
    gang = scheduling.workload.gang
    if gang and gang.group and gang.group.is_built_in:
        message = "It is in a pod group, so the alpha gates GenericWorkload and GangScheduling are taken as on."
        yield Caveat("GateAssumed", message)


def _of_devices(scheduling: ScheduleResult) -> Iterator[Caveat]:
    """Devices that the pods get, and may not be able to use."""
    cycle = scheduling.cycles[0]
    cluster, selectors = cycle.cluster, cycle.context.selectors(cycle.cluster.profile)
    overlaps: dict[str, list[str]] = {}
    for node, placement in {each.node: each for each in scheduling.placements}.items():
        yield from _of_new_features(cycle, placement)
        drivers = {result.driver for _, claim in placement.claims for result in claim.devices.results}
        for resource, indexed in offered_twice(cluster, selectors, node):
            if indexed.driver in drivers or resource in cycle.filters.requests:
                overlaps.setdefault(resource, []).append(cluster.table.names[node])
    for resource, nodes in overlaps.items():
        message = f"On {listed(nodes)}, the same devices are offered through DRA and as {resource} by a device plugin."
        yield Caveat("DevicePluginOverlap", f"{message} The pod may get a device that another pod uses.")


def _of_new_features(cycle: SchedulingCycle, placement: Placement) -> Iterator[Caveat]:
    cluster, gate = cycle.cluster, "DRANodeAllocatableResources"
    for slot, position in placement.picks:
        indexed, place = cluster.inventory.views[placement.node].locate(position)
        device, holds = indexed.devices[place], cycle.state.allocated_state.on(indexed, place)
        if not device.allow_multiple_allocations and any(each.share is not None for each in holds):
            message = (
                f"Device {device.name} is no longer shareable, and is given out whole while a share of it is held."
            )
            yield Caveat("KnownSchedulerDefect", message)
        if cycle.node_allocatable and device.node_allocatable_resources:
            if cycle.pending_claims(placement.node).resource_of(slot.subrequest):
                yield from cluster.profile.defect(Defect.EXTENDED_NODE_ALLOCATABLE)
            declared = cluster.table.nodes[placement.node].status.declared_features
            if declared and gate not in declared:
                name = cluster.table.names[placement.node]
                yield Uncertainty("NotModelled", f"Node {name} does not declare {gate}, which its devices need.")


def _of_unused_claims(cycle: SchedulingCycle) -> Iterator[Caveat]:
    """A network device belongs to the whole pod, so no container has to name its claim."""
    containers = cycle.pod.spec.containers + cycle.pod.spec.init_containers
    used = {reference.name for each in containers for reference in each.resources.claims}
    shared = Counter(entry.resource_claim_name for entry in cycle.pod.spec.resource_claims)
    for each in cycle.claims if containers else ():
        words = {word for request in each.spec.subrequests for word in re.split(r"[.-]", request.device_class_name)}
        if (
            each.entry not in used
            and words
            and words.isdisjoint(_FOR_THE_POD)
            and not (each.claim and shared[each.claim.name] > 1)
        ):
            message = f"No container lists claim {each.entry} under `resources.claims`."
            yield Caveat("ClaimUnusedByContainers", f"{message} The pod holds its devices, and no container gets them.")


def _of_attachments(scheduling: ScheduleResult) -> Iterator[Caveat]:
    """The scheduler does not check that a ReadWriteOnce volume is used from one node only."""
    cycle = scheduling.cycles[0]
    own = {each.node for each in scheduling.placements[: scheduling.workload.sets[0].count]}
    per_replica = {f"{cycle.pod.namespace}/{v.claim_name(cycle.name)}" for v in cycle.pod.spec.volumes if v.template}
    for key, claim in cycle.volumes.claims.items() if cycle.volumes else ():
        if cycle.volumes and claim.spec.access_modes == ("ReadWriteOnce",) and key not in per_replica:
            nodes = own | {each.node for each in cycle.volumes.users_of(key)}
            if len(nodes) > 1:
                named = listed(cycle.cluster.table.names[node] for node in sorted(nodes))
                message = f"PersistentVolumeClaim {key} is ReadWriteOnce, and would be used from {named}."
                # Another user of the claim may be about to end. The workload's own replicas are not.
                yield (Uncertainty if len(own) > 1 else Caveat)(
                    "VolumeAttachedElsewhere", f"{message} Most drivers attach it to only one of them."
                )


def _of_placements(scheduling: ScheduleResult) -> Iterator[Caveat]:
    if not (scheduling.first and scheduling.placements):
        return
    cluster, first = scheduling.first.cluster, scheduling.placements[0]
    yield from (*_of_devices(scheduling), *_of_attachments(scheduling))
    if scheduling.stuck:
        yield Caveat(
            "PartialFit",
            "The scheduler chooses at random among nodes with the same score, and may then fit a different number.",
        )
    view = cluster.inventory.views[first.node]
    several = any(len(list(view.split(slot.eligible))) > 1 for slot, _ in first.picks)
    if several and not cluster.profile.orders_pools:
        message = (
            "This scheduler visits pools and slices in no fixed order, so these devices are one of several possible."
        )
        yield Caveat("DeviceOrder", message)
    waits = {
        name for _, claim in first.claims for result in claim.devices.results for name in result.binding_conditions
    }
    yield from unsimulated.of_binding(waits, scheduling.workload.stored)


def _of_failure(cycle: SchedulingCycle) -> Iterator[Caveat]:
    if not cycle.cluster.profile.orders_pools and (erring := cycle.by_fit[Fit.ERROR]):
        fault, view = cycle.devices(erring[0]).fault, cycle.cluster.inventory.views[erring[0]]
        if fault and fault.kind in ("selector", "invalid-pool") and len(view.indexed_slices) > 1:
            message = "This scheduler visits pools and slices in no fixed order, so it may not always get this error."
            yield Caveat("DeviceOrder", message)
    rejected = [(n, r) for n, r in zip(cycle.nodes, cycle.results, strict=False) if isinstance(r, Rejection)]
    yield from _of_unknown_priorities(cycle)
    fact = cycle.blocked and cycle.blocked.fact
    if isinstance(fact, VolumeProblem) and fact.is_new and fact.problem == "unbound":
        message = (
            f"PersistentVolumeClaim {fact.claim} is new. It is normally bound within seconds, in a zone that is not "
            "known here. Create it, take a new snapshot, and ask again."
        )
        yield Caveat("VolumeNotYetBound", message)
    for name in sorted(
        {name for _, rejection in rejected if rejection.filter is Filter.CLAIM for name in rejection.subjects}
    ):
        if set(cycle.state.users.get(name, ())) <= {full_name(cycle.pod)}:
            message = f"No other pod uses claim {name}, so the scheduler may deallocate it and try again elsewhere."
            yield Caveat("ClaimMayMove", message)


UNRELEASED = Caveat(
    "UnreleasedFeature",
    "No released Kubernetes accepts a matchExpression constraint (KEP-5254): a real cluster would refuse this claim.",
)
