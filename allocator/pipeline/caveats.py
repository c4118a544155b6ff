"""Why a real scheduler might answer differently for one workload."""

from __future__ import annotations

from collections.abc import Iterator

from allocator.devices.defects import known_defects
from allocator.devices.solver import Fit
from allocator.kube import Caveat, Profile
from allocator.nodes import doubts
from allocator.nodes.rejections import Filter, Rejection
from allocator.pipeline.attempt import Attempt
from allocator.pipeline.placing import Placing
from allocator.pipeline.state import full_name
from allocator.values.prose import listed, plural

_PREEMPTIBLE = (Filter.PORTS, Filter.RESOURCES, Filter.SPREAD, Filter.ANTI_AFFINITY, Filter.REPELLED)


def workload_caveats(placing: Placing) -> list[Caveat]:
    found = [caveat for attempt in placing.attempts for caveat in (*_unmodelled(attempt), *_of_claims(attempt))]
    found += _of_namesakes(placing)
    found += [caveat for attempt in placing.attempts for caveat in _of_filters(attempt)]
    found += _of_placements(placing)
    if placing.stuck:
        found += _of_failure(placing.stuck)
    return list(dict.fromkeys(found))


def _not_modelled(what: str) -> Caveat:
    return Caveat("NotModelled", f"{what}, so this answer may be inaccurate.")


def _unmodelled(attempt: Attempt) -> Iterator[Caveat]:
    spec, cluster = attempt.pod.spec, attempt.cluster
    if spec.scheduler_name != "default-scheduler":
        yield Caveat("OtherScheduler", f"spec.schedulerName is {spec.scheduler_name}; this answer is kube-scheduler's.")
    if spec.node_name:
        message = f"spec.nodeName skips the scheduler, which then allocates no claim. Only {spec.node_name} was tried."
        yield Caveat("NodeNameSet", message)
    if volumes := [f"{each.name} ({each.scheduled_source})" for each in spec.volumes if each.scheduled_source]:
        yield _not_modelled(f"spec.volumes has {listed(volumes)}. Volumes can rule nodes out and are not modelled")
    if spec.scheduling_group:
        yield _not_modelled("spec.schedulingGroup is set. Pod groups and their claims are not modelled")
    known = (each.name for each in cluster.objects.runtime_classes)
    if spec.runtime_class_name and not attempt.stored and spec.runtime_class_name not in known:
        yield _not_modelled(f"RuntimeClass {spec.runtime_class_name} is not in the snapshot and may add overhead")
    if attempt.claims and not cluster.profile.on("DynamicResourceAllocation"):
        yield _not_modelled("DynamicResourceAllocation is off, which is not modelled")
    sources = [attempt.pod, *(each.claim or each.template for each in attempt.claims)]
    asks = [ask for wants in attempt.variants for ask in wants.solver.demand.asks]
    for source in filter(None, (*sources, *(ask.device_class for ask in asks))):
        if source.unmodelled:
            yield _not_modelled(f"{source.kind} {source.name} sets {listed(source.unmodelled)}, which is not modelled")
    nodes = frozenset(attempt.nodes) if asks and cluster.unmodelled_slices else frozenset()
    seen = [
        block.slice for block in cluster.unmodelled_slices if nodes.intersection(cluster.inventory.seen_from[block])
    ]
    if seen:
        fields = dict.fromkeys(path.rpartition("].")[2] for each in seen for path in each.unmodelled)
        where = f"ResourceSlice {listed(each.name for each in seen)}"
        yield _not_modelled(f"{listed(fields, 6)} in {where} is not modelled")


def _of_filters(attempt: Attempt) -> Iterator[Caveat]:
    cluster = attempt.cluster
    yield from doubts.of_resources(attempt.filters.requests, cluster.table, cluster.profile)
    yield from doubts.of_namespaces(attempt.pod, attempt.state.residents, cluster.namespaces)
    yield from attempt.extended.caveats(bool(attempt.claims))
    if cluster.nominated:
        fitting = {cluster.table.names[node] for node in attempt.feasible}
        yield from doubts.of_nominations(attempt.pod, cluster.nominated, fitting)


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
    if several and _unordered(cluster.profile):
        message = (
            "This scheduler visits pools and slices in no fixed order, so these devices are one of several possible."
        )
        yield Caveat("DeviceOrder", message)
    waits = {
        name for _, claim in first.claims for result in claim.devices.results for name in result.binding_conditions
    }
    if waits:
        message = (
            f"The pod is bound only once the driver reports {listed(sorted(waits))}, within 10 minutes by default."
        )
        yield Caveat("BindingConditions", message)


def _unordered(profile: Profile) -> bool:
    return profile.minor < 36 or profile.variant == "B"


def _of_failure(attempt: Attempt) -> Iterator[Caveat]:
    if _unordered(attempt.cluster.profile) and (erring := attempt.by_fit[Fit.ERROR]):
        fault, view = attempt.devices(erring[0]).fault, attempt.cluster.inventory.views[erring[0]]
        if fault and fault.kind in ("selector", "invalid-pool") and len(view.blocks) > 1:
            message = "This scheduler visits pools and slices in no fixed order, so it may not always meet this error."
            yield Caveat("DeviceOrder", message)
    rejected = [(n, r) for n, r in zip(attempt.nodes, attempt.results, strict=False) if isinstance(r, Rejection)]
    priority = attempt.pod.spec.priority
    if (priority is not None or attempt.pod.spec.priority_class_name) and any(
        priority is None or (resident.pod.spec.priority or 0) < priority
        for node, rejection in rejected
        if rejection.filter in _PREEMPTIBLE
        for resident in attempt.state.residents.on[node]
    ):
        yield Caveat(
            "Preemption", "The scheduler may make room by preempting pods of lower priority. That is not modelled."
        )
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
