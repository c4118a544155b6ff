"""A what-if, ready to run: the changed cluster, the manifests that were read, and the pods that the changes evict."""

import dataclasses
from collections.abc import Iterator, Sequence
from functools import cached_property

from allocator.cluster.changes import ChangedCluster, apply_objects
from allocator.cluster.cluster import Cluster
from allocator.cluster.pod_groups import GroupName
from allocator.cluster.state import ClusterState, full_name
from allocator.cluster.updates import refused_changes
from allocator.devices.context import RunContext
from allocator.kube import Caveat, InputError, Problem, Source, Uncertainty, load_manifests
from allocator.kube.kinds import describe
from allocator.kube.manifests import CLAIM_KINDS, Manifests, claims_named
from allocator.kube.objects import ObjectKey
from allocator.kube.reading.entries import UnlocatedProblem, locate
from allocator.pipeline.evictions import Displaced, Evictions, restart_each
from allocator.pipeline.run import Pipeline, RunResult
from allocator.pipeline.stage import Options
from allocator.pipeline.stages import STAGES
from allocator.pipeline.updates import Update, replace_pods
from allocator.quota.limit_ranges import requests_above_limits, with_defaults
from allocator.scheduler.workloads import Workload, from_workload, group_of, with_gang
from allocator.values.prose import did_you_mean


def read_whatif(cluster: Cluster, workload: Source, namespace: str | None = None) -> Manifests:
    """Its errors include those that the stages find in their own kinds."""
    manifests = load_manifests(workload, cluster.profile, cluster.namespaces, namespace)
    errors = locate(
        UnlocatedProblem(describe(raw), path, message, place.inside(*path))
        for raw, place in manifests.unchecked
        for stage in STAGES
        for path, message in stage.validate(raw)
    )
    return manifests.with_errors(errors) if errors else manifests


def refusals_by(before: Cluster, after: Cluster, manifests: Manifests, replace: bool) -> tuple[Problem, ...]:
    """The errors that `kubectl apply` would get from this cluster: immutable fields, and a LimitRange's defaults."""
    faults = list(refused_changes(before, manifests)) if replace else []
    for pod in manifests.objects.pods if after.objects.limit_ranges else ():
        ranges = [each for each in after.objects.limit_ranges if each.namespace == pod.namespace]
        for path, fault in requests_above_limits(with_defaults(pod.spec, ranges)):
            faults.append((pod.key, ("spec", *path), f"{fault}, which is a LimitRange's default; set a limit"))
    return locate(manifests.problem(*each) for each in faults)


class WhatIf:
    """Manifests on top of a changed cluster. Raises InputError for an unknown node; other errors are in `manifests`."""

    def __init__(
        self, context: RunContext, edited: ChangedCluster, workload: Source, node: str | None, options: Options
    ) -> None:
        self._context = context
        self.manifests = read_whatif(edited.cluster, workload, options.namespace)
        self.edited = apply_objects(edited, self.manifests.objects)
        cluster = self.edited.cluster
        if errors := refusals_by(edited.cluster, cluster, self.manifests, options.replace):
            self.manifests = self.manifests.with_errors(errors)
        for stage in STAGES:
            options = stage.with_objects(options, self.manifests.objects)
        self.options = options
        self.caveats = [*cluster.caveats, *edited.caveats, *self.manifests.caveats]
        numbers = cluster.table.numbers
        if node is not None and not isinstance(node, str):
            raise InputError(Problem("", "node", None, "must be the name of one node, as text"))
        if node is not None and node not in numbers:
            raise InputError(Problem("", "node", None, f"there is no node `{node}`{did_you_mean(node, numbers)}"))
        self._nodes = None if node is None else [numbers[node]]
        self._updates: dict[ObjectKey, Update] = {}
        if options.replace and not self.manifests.errors:
            self.edited, self._updates = replace_pods(context, edited.cluster, self.edited, self.manifests, options)
            self.caveats += (caveat for each in self._updates.values() for caveat in each.caveats)

    @property
    def cluster(self) -> Cluster:
        return self.edited.cluster

    def run(self, workloads: Sequence[Workload] | None = None, provision: bool = True) -> RunResult:
        """All the workloads, or only these. The evicted pods come before them."""
        evicted = [each.scheduling for each in self.evictions.displaced if each.scheduling]
        chosen = self.workloads if workloads is None else workloads
        return self.pipeline.run(chosen, self.with_claims(self.evictions.state), evicted=evicted, provision=provision)

    @cached_property
    def pipeline(self) -> Pipeline:
        return Pipeline(self._context, self.cluster, self.options, self._nodes)

    @cached_property
    def workloads(self) -> list[Workload]:
        """In input order, but those that a stage adds last."""
        cluster, manifests = self.cluster, self.manifests
        added = [each for stage in STAGES for each in stage.own_workloads(cluster, manifests.objects)]
        own = [from_workload(each, cluster) for each in manifests.workloads]
        named = claims_named(
            each.pod for workload in (*own, *added) if workload.kind not in CLAIM_KINDS for each in workload.sets
        )
        by_key = {each.key: each for each in own if each.key not in named} | {each.key: each for each in added}
        groups: dict[GroupName | None, list[Workload]] = {}
        for each in by_key.values():
            groups.setdefault(group_of(each), []).append(each)
        return [self._completed(each, groups[group_of(each)]) for each in by_key.values()]

    def _completed(self, workload: Workload, members: list[Workload]) -> Workload:
        found = self.manifests.uncertainties_of(workload.key, (each.pod for each in workload.sets))
        if update := self._updates.get(workload.key):
            found += tuple(each for each in update.caveats if isinstance(each, Uncertainty))
            workload = dataclasses.replace(workload, replaces=update.replaces, rollout=update.rollout)
        if found:
            workload = dataclasses.replace(workload, uncertainties=(*workload.uncertainties, *found))
        return with_gang(workload, self.cluster, members)

    @cached_property
    def evictions(self) -> Evictions:
        """The pods that the changes evict. They are placed again before the workloads."""
        return Evictions(self._context, self.edited, self.pipeline)

    @property
    def changes_devices_or_nodes(self) -> bool:
        """Whether the what-if's own objects could disturb a running pod, as a change can."""
        applied = self.manifests.objects
        if self.edited.evictions or self.edited.touched or self.edited.moves:
            return True
        return not self.workloads and bool(applied.slices or applied.classes or applied.taint_rules or applied.nodes)

    def restarts(self) -> Iterator[Displaced]:
        return restart_each(self._context, self.edited, self.evictions.state)

    def with_claims(self, state: ClusterState) -> ClusterState:
        """The state with the what-if's own claims."""
        state = state.copy() if self.manifests.objects.claims else state
        for claim in self.manifests.objects.claims:
            if claim.key in self.cluster.refused:
                continue
            name = full_name(claim)
            existing = state.claims.get(name)
            if existing and existing.spec != claim.spec:
                message = f"Claim {name} exists with another spec. This answer assumes that you delete and recreate it."
                self.caveats.append(Caveat("ClaimReplaced", message))
                state.release(name)
            elif existing and existing.status.allocation:
                message = f"Claim {name} exists and is allocated. It keeps its devices; rename it to ask for others."
                self.caveats.append(Caveat("AlreadyAllocated", message))
            if not existing or existing.spec != claim.spec:
                state.claims[name] = claim
        return state
