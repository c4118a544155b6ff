"""A what-if, ready to run: the changed cluster, the manifests that were read, and the pods that the changes evict."""

import dataclasses
from collections.abc import Iterator, Sequence
from functools import cached_property

from allocator.cluster.changes import ChangedCluster, apply_objects
from allocator.cluster.cluster import Cluster
from allocator.cluster.state import ClusterState, full_name
from allocator.devices.context import RunContext
from allocator.kube import Caveat, InputError, Problem, Source, load_manifests
from allocator.kube.kinds import describe
from allocator.kube.manifests import Manifests, claims_named
from allocator.kube.reading.entries import UnlocatedProblem, locate
from allocator.pipeline.evictions import Displaced, Evictions, restart_each
from allocator.pipeline.run import Pipeline, RunResult
from allocator.pipeline.stage import Options
from allocator.pipeline.stages import STAGES
from allocator.scheduler.workloads import Workload, from_workload
from allocator.values.prose import did_you_mean


def read_whatif(cluster: Cluster, workload: Source) -> Manifests:
    """Its errors include those that the stages find in their own kinds."""
    manifests = load_manifests(workload, cluster.profile, cluster.namespaces)
    errors = locate(
        UnlocatedProblem(describe(raw), path, message, place.inside(*path))
        for raw, place in manifests.unchecked
        for stage in STAGES
        for path, message in stage.validate(raw)
    )
    return manifests.with_errors(errors) if errors else manifests


class WhatIf:
    """Manifests on top of a changed cluster. Raises InputError for an unknown node; other errors are in `manifests`."""

    def __init__(
        self, context: RunContext, edited: ChangedCluster, workload: Source, node: str | None, options: Options
    ) -> None:
        self._context = context
        self.manifests = read_whatif(edited.cluster, workload)
        self.edited = apply_objects(edited, self.manifests.objects)
        self.cluster = cluster = self.edited.cluster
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
        """In input order, but Kueue's Workloads last."""
        queued = [each for stage in STAGES for each in stage.own_workloads(self.cluster, self.manifests.objects)]
        named = claims_named(each.pod for workload in queued for each in workload.sets)
        own = (from_workload(each, self.cluster) for each in self.manifests.workloads)
        workloads = [each for each in own if each.key not in named] + queued
        if not self.manifests.uncertainties:
            return workloads
        return [
            dataclasses.replace(
                each, uncertainties=self.manifests.uncertainties_of(each.key, (s.pod for s in each.sets))
            )
            for each in workloads
        ]

    @cached_property
    def evictions(self) -> Evictions:
        """The pods that the changes evict. They are placed again before the workloads."""
        return Evictions(self._context, self.edited, self.pipeline)

    @property
    def changes_devices_or_nodes(self) -> bool:
        """Whether the what-if's own objects could disturb a running pod, as a change can."""
        applied = self.manifests.objects
        if self.edited.evictions or self.edited.touched:
            return True
        return not self.workloads and bool(applied.slices or applied.classes or applied.taint_rules or applied.nodes)

    def restarts(self) -> Iterator[Displaced]:
        return restart_each(self._context, self.edited, self.evictions.state)

    def with_claims(self, state: ClusterState) -> ClusterState:
        """The state with the what-if's own claims."""
        state = state.copy() if self.manifests.objects.claims else state
        for claim in self.manifests.objects.claims:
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
