"""The defragmentation plan: moves that free whole nodes, or that let one workload start."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from allocator.cluster.changes import ChangedCluster, apply_changes
from allocator.cluster.cluster import Cluster
from allocator.devices.budget import Control, OutOfBudget
from allocator.devices.context import RunContext
from allocator.explain.explanation import explain
from allocator.explain.fixes.commands import move_commands
from allocator.explain.fixes.move import MovePlanner
from allocator.explain.fixes.room import MOST_ROUNDS
from allocator.explain.fixes.search import FixSearch
from allocator.explain.node_status import Diagnosis
from allocator.inspection.arguments import one_of, refusal
from allocator.kube import Caveat, InputError, Source
from allocator.kube.objects import object_text
from allocator.pipeline.certainty import uncertainties_of
from allocator.pipeline.moves import Mover, Moves
from allocator.pipeline.rerun import Reruns, Scenario, StoredScenario, WhatIfScenario
from allocator.pipeline.results import WorkloadResult
from allocator.pipeline.run import Pipeline
from allocator.pipeline.stage import Options
from allocator.pipeline.whatif import WhatIf
from allocator.planning.freeing import NodeFreeing
from allocator.planning.reporting import Settings, finished, fleet, names_in, start
from allocator.policy import Policies
from allocator.report.fixes import Harm
from allocator.report.plans import DefragmentationPlan, KeptNode
from allocator.scheduler.workloads import for_pending_pod
from allocator.values.prose import listed, lower, plural, sentences


def plan_defragmentation(
    cluster: Cluster,
    device_class: str | None = None,
    *,
    workload: Source | None = None,
    pod: str | None = None,
    keep: Collection[str] = (),
    namespace: str | None = None,
    policies: Policies = None,
    settings: Settings = None,
    control: Control | None = None,
) -> dict[str, Any]:
    """The moves that free the most nodes of a class, or the least harmful that let a `workload` or pending `pod` start.

    `keep` are pods that must not move, as `namespace/name`, or whole namespaces. Bad arguments raise InputError.
    """
    context, options = start(control, policies, settings, namespace)
    keep, known = names_in(keep, "keep"), {name for each in cluster.running for name in (each, each.partition("/")[0])}
    for index, name in enumerate(keep):
        one_of(name, known | cluster.namespaces.keys(), f"keep[{index}]", "running pod or namespace")
    if device_class is not None:
        one_of(device_class, cluster.classes, "deviceClass", "DeviceClass")
    if (workload is not None and pod is not None) or (device_class is None and workload is None and pod is None):
        raise refusal("deviceClass", "give a device class, or else either a workload or a pending pod")
    plan = DefragmentationPlan(device_class=device_class)
    if device_class and workload is None and pod is None:
        mover, moves = _free_nodes(plan, context, cluster, Mover(context, cluster, options, keep), device_class)
    else:
        mover, moves = _make_room(plan, *_question(context, cluster, options, workload, pod), keep)
    plan.moves, plan.changes = mover.reported(moves), list(mover.changes(moves))
    plan.harm, plan.commands = Harm(pods_moved=len(plan.moves)), move_commands(cluster, plan.changes)
    after, caveats = _replayed(plan, cluster, options)
    plan.fleet = fleet(cluster, after, {}, device_class)
    for node in plan.fleet:
        if node.before and node.after and node.before.devices and not node.after.devices:
            node.mark = "freed"
    if plan.workload:
        plan.freed_nodes = [node.name for node in plan.fleet if node.mark]
    return finished(plan, cluster, caveats)


def _replayed(plan: DefragmentationPlan, cluster: Cluster, options: Options) -> tuple[Cluster, list[Caveat]]:
    """The cluster after the plan's changes, run as any what-if is. That has a time limit of its own."""
    context = RunContext(Control(), options.scoring)
    evictions = WhatIf(context, apply_changes(cluster, plan.changes), [], None, options).evictions
    if not evictions.are_moves_made:
        plan.uncertainty = "Its moves could not all be replayed in time."
    return cluster.with_state(evictions.state), evictions.caveats


def _free_nodes(
    plan: DefragmentationPlan, context: RunContext, cluster: Cluster, mover: Mover, device_class: str
) -> tuple[Mover, Moves]:
    freeing, names = NodeFreeing(context, cluster, mover, device_class), cluster.table.names
    freeing.search()
    plan.freed_nodes = [names[node] for node in freeing.freed(freeing.best)]
    plan.upper_bound, plan.complete = freeing.upper_bound, freeing.is_complete
    plan.kept_nodes = [KeptNode(names[node], reason) for node, reason in freeing.kept.items()]
    freed, moved = len(plan.freed_nodes), len(freeing.best.made)
    if freed:
        head = f"Moving {plural(moved, 'pod')} frees {plural(freed, 'node')} of {device_class}"
        head += f": {listed(plan.freed_nodes)}."
        bound = "No moves free more." if freed == plan.upper_bound else f"No moves free more than {plan.upper_bound:,}."
    else:
        head = f"No moves {'were found that' if plan.upper_bound else 'can'} free a node of {device_class}."
        bound = f"At most {plan.upper_bound:,} could be freed." if plan.upper_bound else ""
    kept = len(plan.kept_nodes)
    plan.summary = sentences(head, bound, kept and f"{plural(kept, 'node')} cannot be freed, whatever room there is.")
    return mover, freeing.best


def _question(
    context: RunContext, cluster: Cluster, options: Options, workload: Source | None, pod: str | None
) -> tuple[Scenario, WorkloadResult]:
    if workload is None:
        pending = {f"{each.namespace}/{each.name}": each for each in cluster.objects.pods if not each.spec.node_name}
        subject = for_pending_pod(pending[one_of(pod, pending, "pod", "pending pod")], cluster)
        (result,), _ = Pipeline(context, cluster, options).run([subject], cluster.state, provision=False)
        return StoredScenario(context, cluster, options, subject), result
    edited = ChangedCluster(cluster, cluster)
    whatif = WhatIf(context, edited, workload, None, options)
    if whatif.manifests.errors:
        raise InputError(whatif.manifests.errors)
    if len(whatif.workloads) != 1 or whatif.edited.evictions:
        raise refusal("workload", f"must hold one workload with its claims, not {len(whatif.workloads)}")
    (result,), _ = whatif.run(provision=False)
    scenario = WhatIfScenario(
        context, cluster, options, whatif.manifests.written,
        changes=(), edited=edited, node=None, workload=result.key, earlier=(), under_settings={},
    )  # fmt: skip
    return scenario, result


def _make_room(
    plan: DefragmentationPlan, scenario: Scenario, result: WorkloadResult, keep: Collection[str]
) -> tuple[Mover, Moves]:
    scheduling, cluster = result.scheduling, scenario.base
    plan.workload, plan.fits = object_text(result.key), result.fits
    mover, moves = Mover(scenario.context, cluster, scenario.options, keep), Moves((), cluster.state)
    if result.admission.refusal:
        plan.summary = f"Moves cannot help {plan.workload}. {result.admission.refusal.summary}"
    elif scheduling.stuck is None:
        plan.summary, plan.lower_bound = f"{plan.workload} fits without any move.", 0
    else:
        reruns = Reruns(scenario, scenario.context.budget.seconds_left)
        planner = MovePlanner(FixSearch(reruns, (), scheduling, Diagnosis(scheduling.stuck)), keep)
        try:
            found = None if scheduling.stuck.blocked else planner.find()
            if found and (after := reruns((planner.proposal(found),))):
                mover, moves, scheduling, plan.fits, plan.lower_bound = planner.mover, found, after, True, 1
                plan.lower_bound = max(planner.fewest_possible(), 1)
        except OutOfBudget:
            plan.complete = False
        plan.summary = _of_moves(plan, len(moves.made)) if plan.fits else _of_no_moves(plan, result)
    if plan.fits and (reasons := uncertainties_of(scheduling)):
        plan.uncertainty = reasons[0].message
    return mover, moves


def _of_moves(plan: DefragmentationPlan, count: int) -> str:
    bound = "No fewer will do." if count == plan.lower_bound else f"It takes at least {plan.lower_bound}."
    return f"Moving {plural(count, 'pod')} lets {plan.workload} start. {bound}"


def _of_no_moves(plan: DefragmentationPlan, result: WorkloadResult) -> str:
    found, missing = explain(result.scheduling, None), result.scheduling.workload.wanted - result.scheduling.progress
    why = found.cause.summary if found.cause else ""
    if found.waiting_helps is False:
        return f"Moves cannot help {plan.workload}, since it does not fit an idle cluster: {lower(why)}"
    limit = missing > MOST_ROUNDS and f"Room is sought for at most {MOST_ROUNDS} replicas, and {missing:,} lack it."
    return sentences(f"No moves were found that let {plan.workload} start.", limit, why)
