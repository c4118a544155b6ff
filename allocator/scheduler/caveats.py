"""Why a real scheduler might answer differently for one workload."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from allocator.cluster.state import full_name
from allocator.devices.defects import known_defects
from allocator.devices.solver import Fit
from allocator.kube import Caveat, Uncertainty
from allocator.kube.core import Pod
from allocator.kube.releases import Defect
from allocator.nodes import doubts
from allocator.nodes.rejections import Filter, Rejection
from allocator.scheduler import unsimulated
from allocator.scheduler.cycle import Attempt
from allocator.scheduler.schedule import Placing, place
from allocator.values.prose import agree, listed, plural

_PREEMPTIBLE = (Filter.PORTS, Filter.RESOURCES, Filter.SPREAD, Filter.ANTI_AFFINITY, Filter.REPELLED)


def workload_caveats(placing: Placing) -> list[Caveat]:
    """Those that are an `Uncertainty` could stop the pods that fit."""
    if placing.caveats is None:
        placing.caveats = list(dict.fromkeys(_caveats(placing)))
    return placing.caveats


def _caveats(placing: Placing) -> list[Caveat]:
    subject = placing.subject
    found: list[Caveat] = [*subject.uncertainties]
    for attempt in placing.attempts:
        found += unsimulated.of_pod(attempt)
        if not subject.stored:
            replicas = next(each for each in subject.sets if each.pod is attempt.pod)
            found += unsimulated.of_admission(attempt, replicas)
        found += _of_claims(attempt)
    found += _of_namesakes(placing)
    found += [caveat for attempt in placing.attempts for caveat in _of_filters(attempt)]
    found += _of_doubtful_nodes(placing)
    found += _of_placements(placing)
    if placing.stuck:
        found += _of_failure(placing.stuck)
    return found


def _of_filters(attempt: Attempt) -> Iterator[Caveat]:
    cluster = attempt.cluster
    yield from doubts.of_resources(attempt.filters.requests, cluster.table, cluster.profile)
    yield from doubts.of_namespaces(attempt.pod, attempt.state.residents, cluster.namespaces, cluster.profile)
    yield from attempt.extended.caveats(bool(attempt.claims))


def _of_doubtful_nodes(placing: Placing) -> Iterator[Caveat]:
    """Nodes where a fit may not be real. They make the answer uncertain only if the workload needs them."""
    found = [each for attempt in placing.attempts for each in _doubtful_nodes(attempt)]
    if not found:
        return
    needed = _needs(placing, {node for _, nodes in found for node in nodes})
    for caveat, _ in found:
        yield Uncertainty(caveat.code, caveat.message) if needed else caveat


def _needs(placing: Placing, nodes: Collection[int]) -> bool:
    """Whether the workload fits only if these nodes are used."""
    if all(each.node not in nodes for each in placing.placements):
        return False
    first, others = placing.attempts[0], [node for node in placing.nodes if node not in nodes]
    return bool(placing.stuck or place(first.work, first.cluster, placing.before, placing.subject, others).stuck)


def _doubtful_nodes(attempt: Attempt) -> Iterator[tuple[Caveat, Collection[int]]]:
    cluster, table = attempt.cluster, attempt.cluster.table
    if down := sorted(table.not_ready.intersection(attempt.feasible)):
        named = f"{listed(table.names[node] for node in down)} {agree(len(down), 'is', 'are')}"
        yield Caveat("NodeNotReady", f"{named} not ready, so a pod that is bound there may not start."), down
    rivals = {
        f"{full_name(each)} on {each.status.nominated_node_name}": node
        for each in cluster.nominated
        if (node := table.numbers.get(each.status.nominated_node_name, -1)) in attempt.feasible
        and each.key != attempt.pod.key
        and not _outranks(attempt, each)
    }
    if rivals:
        message = f"The scheduler keeps room for {listed(rivals)}. That is not simulated, so it may not fit there."
        yield Caveat("NominatedPods", message), set(rivals.values())
    yield from _unmodelled_slices(attempt)


def _outranks(attempt: Attempt, other: Pod) -> bool:
    own, theirs = map(attempt.cluster.priorities.of, (attempt.pod, other))
    return own is not None and theirs is not None and own > theirs


def _unmodelled_slices(attempt: Attempt) -> Iterator[tuple[Caveat, Collection[int]]]:
    """A node is in doubt if the pod would take a device of a pool with fields that are not simulated."""
    cluster, inventory = attempt.cluster, attempt.cluster.inventory
    if not (cluster.unmodelled_slices and any(wants.solver.demand.asks for wants in attempt.variants)):
        return
    nodes = frozenset(attempt.nodes)
    if blocks := [block for block in cluster.unmodelled_slices if nodes.intersection(inventory.seen_from[block])]:
        fields = dict.fromkeys(path.rpartition("].")[2] for block in blocks for path in block.slice.unmodelled)
        where = f"ResourceSlice {listed(block.slice.name for block in blocks)}"
        pools = {block.pool for block in blocks}
        using = [node for node in attempt.feasible if not pools.isdisjoint(_pools_used(attempt, node))]
        yield Caveat("NotModelled", f"{listed(fields, 6)} in {where} is not simulated."), using


def _pools_used(attempt: Attempt, node: int) -> Iterator[tuple[str, str]]:
    view = attempt.cluster.inventory.views[node]
    for _, position in attempt.wants(node).solver.picks(attempt.devices(node)) or ():
        yield view.locate(position)[0].pool


def _of_claims(attempt: Attempt) -> Iterator[Caveat]:
    cluster = attempt.cluster
    for each in attempt.known_claims:
        if any(constraint.match_expression for constraint in each.spec.constraints):
            yield UNRELEASED
        if attempt.stored and each.claim is None and each.template:
            message = (
                f"No claim for {each.entry} is in the snapshot, so template {each.template.name} stands in for it."
            )
            yield Caveat("ClaimNotGenerated", message)
    for wants in attempt.variants:
        yield from known_defects(
            wants.solver.demand, wants.solver.problems, cluster.inventory, cluster.objects.taint_rules
        )
    allocated = {each.allocated for each in attempt.claims}
    if len(allocated) == 2 and len(attempt.feasible) > 1:
        yield from cluster.profile.defect(Defect.SCORE_FAILS)
    if undecided := attempt.by_fit[Fit.UNKNOWN]:
        names = listed(cluster.table.names[node] for node in undecided)
        yield Caveat("SearchIncomplete", f"The search ran out of budget on {plural(len(undecided), 'node')}: {names}.")


def _of_namesakes(placing: Placing) -> Iterator[Caveat]:
    """A what-if adds to the cluster, even where `kubectl apply` would update a workload that is there."""
    subject = placing.subject
    if placing.first and not subject.stored:
        running = placing.first.cluster.running_for
        if count := running[subject.key]:
            message = f"{subject.kind} {subject.namespace}/{subject.name} has {plural(count, 'pod')} running already."
            yield Caveat("AlreadyRunning", f"{message} This answer places it once more, on top of what runs.")


def _of_placements(placing: Placing) -> Iterator[Caveat]:
    if not (placing.first and placing.placements):
        return
    cluster, first = placing.first.cluster, placing.placements[0]
    if placing.stuck:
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
    yield from unsimulated.of_binding(waits, placing.subject.stored)


def _of_failure(attempt: Attempt) -> Iterator[Caveat]:
    if not attempt.cluster.profile.orders_pools and (erring := attempt.by_fit[Fit.ERROR]):
        fault, view = attempt.devices(erring[0]).fault, attempt.cluster.inventory.views[erring[0]]
        if fault and fault.kind in ("selector", "invalid-pool") and len(view.blocks) > 1:
            message = "This scheduler visits pools and slices in no fixed order, so it may not always meet this error."
            yield Caveat("DeviceOrder", message)
    rejected = [(n, r) for n, r in zip(attempt.nodes, attempt.results, strict=False) if isinstance(r, Rejection)]
    if any(
        attempt.cluster.priorities.may_preempt(attempt.pod, resident.pod)
        for node, rejection in rejected
        if rejection.filter in _PREEMPTIBLE
        for resident in attempt.state.residents.on[node]
    ):
        message = "The scheduler may make room by preempting pods of lower priority. That is not simulated."
        yield Caveat("Preemption", message)
    for name in sorted(
        {name for _, rejection in rejected if rejection.filter is Filter.CLAIM for name in rejection.subjects}
    ):
        if set(attempt.state.users.get(name, ())) <= {full_name(attempt.pod)}:
            message = f"No other pod uses claim {name}, so the scheduler may deallocate it and try again elsewhere."
            yield Caveat("ClaimMayMove", message)


UNRELEASED = Caveat(
    "UnreleasedFeature",
    "No released Kubernetes accepts a matchExpression constraint (KEP-5254): a real cluster would refuse this claim.",
)
