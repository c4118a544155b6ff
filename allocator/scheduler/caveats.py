"""Why a real scheduler might answer differently for one workload."""

from collections.abc import Collection, Iterator

from allocator.cluster.state import full_name
from allocator.devices.defects import known_defects
from allocator.devices.solver import Fit
from allocator.kube import Caveat, Uncertainty
from allocator.kube.core import Pod
from allocator.nodes import unsupported
from allocator.nodes.rejections import Filter, Rejection
from allocator.scheduler import unsimulated
from allocator.scheduler.cycle import SchedulingCycle
from allocator.scheduler.schedule import ScheduleResult, place
from allocator.values.prose import agree, listed, plural
from allocator.values.releases import Defect

_PREEMPTIBLE = (Filter.PORTS, Filter.RESOURCES, Filter.SPREAD, Filter.ANTI_AFFINITY, Filter.REPELLED)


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
        found += _of_claims(cycle)
    found += _of_namesakes(scheduling)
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
        scheduling.stuck or place(first.context, first.cluster, scheduling.before, scheduling.workload, others).stuck
    )


def _doubtful_nodes(cycle: SchedulingCycle) -> Iterator[tuple[Caveat, Collection[int]]]:
    cluster, table = cycle.cluster, cycle.cluster.table
    if down := sorted(table.not_ready.intersection(cycle.feasible)):
        named = f"{listed(table.names[node] for node in down)} {agree(len(down), 'is', 'are')}"
        yield Caveat("NodeNotReady", f"{named} not ready, so a pod that is bound there may not start."), down
    rivals = {
        f"{full_name(each)} on {each.status.nominated_node_name}": node
        for each in cluster.nominated
        if (node := table.numbers.get(each.status.nominated_node_name, -1)) in cycle.feasible
        and each.key != cycle.pod.key
        and not _outranks(cycle, each)
    }
    if rivals:
        message = f"The scheduler keeps room for {listed(rivals)}. That is not simulated, so it may not fit there."
        yield Caveat("NominatedPods", message), set(rivals.values())
    yield from _unmodelled_slices(cycle)


def _outranks(cycle: SchedulingCycle, other: Pod) -> bool:
    own, theirs = map(cycle.cluster.priorities.of, (cycle.pod, other))
    return own is not None and theirs is not None and own > theirs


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
    """A what-if adds to the cluster, even where `kubectl apply` would update a workload that is there."""
    workload = scheduling.workload
    if scheduling.first and not workload.stored:
        running = scheduling.first.cluster.running_for
        if count := running[workload.key]:
            message = (
                f"{workload.kind} {workload.namespace}/{workload.name} has {plural(count, 'pod')} running already."
            )
            yield Caveat("AlreadyRunning", f"{message} This answer places it once more, on top of what runs.")


def _of_placements(scheduling: ScheduleResult) -> Iterator[Caveat]:
    if not (scheduling.first and scheduling.placements):
        return
    cluster, first = scheduling.first.cluster, scheduling.placements[0]
    if scheduling.stuck:
        yield Caveat(
            "PartialFit",
            "Each replica took the first node by name. The scheduler may choose other feasible nodes, "
            "and then fit a different number.",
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
    if any(
        cycle.cluster.priorities.may_preempt(cycle.pod, pod_info.pod)
        for node, rejection in rejected
        if rejection.filter in _PREEMPTIBLE
        for pod_info in cycle.state.bound_pods.on[node]
    ):
        message = "The scheduler may make room by preempting pods of lower priority. That is not simulated."
        yield Caveat("Preemption", message)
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
