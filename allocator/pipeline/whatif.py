"""A what-if from end to end: change the cluster, read and validate the workload, place it."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

from allocator.kube import Caveat, InputError, Manifests, Objects, Problem, Source, load_manifests
from allocator.kube.problems import did_you_mean
from allocator.pipeline.cluster import OTHER_STAGES, Cluster
from allocator.pipeline.displaced import Displaced, place_evicted, restart_each
from allocator.pipeline.editing import Edited
from allocator.pipeline.placing import Placing, place
from allocator.pipeline.state import State, full_name
from allocator.pipeline.subjects import from_workload
from allocator.pipeline.work import Work

_APPLIED_KINDS = ("nodes", "namespaces", "slices", "classes", "templates", "taint_rules", "runtime_classes")


class WhatIf:
    """Raises InputError for an unknown node. Errors in the workload are in `manifests.errors`."""

    def __init__(self, edited: Edited, workload: Source, node: str | None) -> None:
        self._edited = edited
        cluster = edited.cluster
        self.manifests: Manifests = load_manifests(workload, cluster.profile, cluster.namespaces)
        self.cluster = cluster = _applied(cluster, self.manifests.objects)
        self.caveats = [*cluster.caveats, *self._edited.caveats, *self.manifests.caveats]
        self.caveats += [OTHER_STAGES] if self.manifests.objects.others else []
        numbers = cluster.table.numbers
        if node is not None and node not in numbers:
            raise InputError(Problem("", "node", None, f"there is no node `{node}`{did_you_mean(node, numbers)}"))
        self.nodes: Sequence[int] = range(len(numbers)) if node is None else [numbers[node]]
        self._state = cluster.state

    def evictions(self, work: Work) -> Iterator[Displaced]:
        """Place the pods that the changes evict. Run this to its end first: they come before the workload."""
        for displaced in place_evicted(work, self.cluster, self._edited.evicted):
            self._state = displaced.placing.after
            yield displaced

    def restarts(self, work: Work) -> Iterator[Displaced]:
        return restart_each(work, self.cluster, self._state, self._edited.touched)

    def placings(self, work: Work) -> Iterator[Placing]:
        """Each workload on top of those before."""
        state = self._with_claims(self._state)
        for workload in self.manifests.workloads:
            placing = place(work, self.cluster, state, from_workload(workload, self.cluster), self.nodes)
            state = placing.after
            yield placing

    def _with_claims(self, state: State) -> State:
        state = state.copy() if self.manifests.objects.claims else state
        for claim in self.manifests.objects.claims:
            name = full_name(claim)
            existing = state.claims.get(name)
            if existing and existing.spec != claim.spec:
                message = f"Claim {name} exists with another spec, which cannot be edited; it is taken as made anew."
                self.caveats.append(Caveat("ClaimReplaced", message))
                state.release(name)
            elif existing and existing.status.allocation:
                message = f"Claim {name} exists and is allocated. It keeps its devices; rename it to ask for others."
                self.caveats.append(Caveat("AlreadyAllocated", message))
            if not existing or existing.spec != claim.spec:
                state.claims[name] = claim
        return state


def _applied(cluster: Cluster, applied: Objects) -> Cluster:
    """The cluster with the what-if's other objects added, in place of any of the same name."""
    merged: dict[str, Any] = {
        kind: tuple({each.key: each for each in (*getattr(cluster.objects, kind), *getattr(applied, kind))}.values())
        for kind in _APPLIED_KINDS
        if getattr(applied, kind)
    }
    return cluster.holding(dataclasses.replace(cluster.objects, **merged)) if merged else cluster
