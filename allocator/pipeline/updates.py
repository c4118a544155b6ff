"""A what-if as an update: each workload takes the place of its own pods, as far as its rolling update gets."""

import dataclasses
from collections.abc import Iterable
from typing import NamedTuple

from allocator.cluster.changes import ChangedCluster, without_pods
from allocator.cluster.cluster import Cluster
from allocator.cluster.rollouts import Rollout, rollout_of
from allocator.cluster.state import full_name, is_finished
from allocator.cluster.updates import changes_template, without_kueue_quota
from allocator.devices.context import RunContext
from allocator.kube import Caveat, Uncertainty, WorkloadManifest
from allocator.kube.core import Pod
from allocator.kube.manifests import Manifests
from allocator.kube.objects import ObjectKey, object_text
from allocator.pipeline.run import Pipeline
from allocator.pipeline.stage import Options
from allocator.scheduler.workloads import from_workload


class Update(NamedTuple):
    """The number of pods that a workload `replaces`. With a `rollout`, that gets stuck and keeps its old pods."""

    replaces: int
    rollout: Rollout | None = None
    caveats: tuple[Caveat, ...] = ()


def replace_pods(
    context: RunContext, before: Cluster, edited: ChangedCluster, manifests: Manifests, options: Options
) -> tuple[ChangedCluster, dict[ObjectKey, Update]]:
    """`edited` has the what-if's objects, and `before` has not. May raise OutOfBudget."""
    updates: dict[ObjectKey, Update] = {}
    leaving: list[Pod] = []
    rolling: list[tuple[WorkloadManifest, Rollout]] = []
    for workload in manifests.workloads:
        pods = [pod for pod in edited.before.controllers.pods_of(workload.key) if not is_finished(pod)]
        rollout = (
            rollout_of(workload.document, before.controllers.pods_of(workload.key))
            if workload.kind == "Deployment"
            else None
        )
        if pods:
            updates[workload.key] = Update(len(pods))
        if rollout:
            rolling.append((workload, rollout))
        kept = {pod.key for pod in rollout.old_pods} if rollout else set()
        leaving += (pod for pod in pods if pod.key not in kept)
    edited = _deleted(edited, leaving, updates)
    for workload, rollout in rolling:
        after, stuck = _roll(context, edited, manifests, workload, rollout, options)
        is_changed = changes_template(before, workload)
        if stuck and is_changed:
            edited, updates[workload.key] = after, Update(0, stuck)
            continue
        edited = _deleted(edited, rollout.old_pods)
        if stuck:
            updates[workload.key] = updates[workload.key]._replace(caveats=(_may_get_stuck(workload, is_changed),))
    return edited, updates


def _deleted(edited: ChangedCluster, pods: Iterable[Pod], jobs: Iterable[ObjectKey] = ()) -> ChangedCluster:
    gone = list(pods)
    if not gone:
        return edited
    edited = without_pods(edited, gone)
    owners = {*jobs, *(pod.key for pod in gone)}
    return dataclasses.replace(edited, cluster=without_kueue_quota(edited.cluster, owners))


def _roll(
    context: RunContext,
    edited: ChangedCluster,
    manifests: Manifests,
    deployment: WorkloadManifest,
    rollout: Rollout,
    options: Options,
) -> tuple[ChangedCluster, Rollout | None]:
    """Removes old pods and starts new ones in turn. Gives the rollout where it gets stuck, or None if it ends."""
    while True:
        context.budget.check_clock()
        edited = _deleted(edited, rollout.removable)
        rollout = rollout._replace(old_pods=rollout.old_pods[len(rollout.removable) :])
        if not rollout.old_pods:
            return edited, None
        state = edited.cluster.state.copy()
        state.claims.update(
            {name: each for each in manifests.objects.claims if (name := full_name(each)) not in state.claims}
        )
        (result,), _ = Pipeline(context, edited.cluster, options).run(
            [from_workload(deployment, edited.cluster)], state
        )
        if result.verdict in ("schedulable", "provisionable", "preempting", "unknown"):
            return edited, None
        rollout = rollout._replace(new_ready=len(result.final.placements))
        if not rollout.removable:
            return edited, rollout


def _may_get_stuck(deployment: WorkloadManifest, is_changed: bool | None) -> Caveat:
    message = (
        f"The pod template of {object_text(deployment.key)} is unchanged in the fields that the snapshot keeps. "
        "If another field differs, such as `env`, the rolling update gets stuck: a new pod does not fit beside the "
        "old ones, and maxUnavailable lets none stop."
    )
    return (
        Uncertainty("RolloutUnknown", message, "SnapshotIncomplete")
        if is_changed is None
        else Caveat("RolloutUnknown", message)
    )
