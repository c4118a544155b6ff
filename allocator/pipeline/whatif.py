"""A what-if from end to end: change the cluster, read and validate the workload, take it through the stages."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

from allocator.kube import Caveat, InputError, Problem, Source
from allocator.kube.manifests import claims_named
from allocator.kube.problems import did_you_mean
from allocator.pipeline.applied import cluster_with, read_whatif, terms_with
from allocator.pipeline.displaced import Displaced, place_evicted, restart_each
from allocator.pipeline.editing import Edited
from allocator.pipeline.queueing import workload_subjects
from allocator.pipeline.road import Journey, Road
from allocator.pipeline.settings import Terms
from allocator.pipeline.state import State, full_name
from allocator.pipeline.subjects import Subject, from_workload
from allocator.pipeline.work import Work


class WhatIf:
    """Raises InputError for an unknown node. Errors in the workload are in `manifests.errors`."""

    def __init__(self, work: Work, edited: Edited, workload: Source, node: str | None, terms: Terms) -> None:
        self._work, self._edited = work, edited
        self.manifests = read_whatif(edited.cluster, workload)
        self.cluster = cluster = cluster_with(edited.cluster, self.manifests.objects)
        self.terms = terms_with(terms, self.manifests.objects)
        self.caveats = [*cluster.caveats, *self._edited.caveats, *self.manifests.caveats]
        numbers = cluster.table.numbers
        if node is not None and node not in numbers:
            raise InputError(Problem("", "node", None, f"there is no node `{node}`{did_you_mean(node, numbers)}"))
        self._nodes = None if node is None else [numbers[node]]
        self._state = cluster.state

    @cached_property
    def road(self) -> Road:
        return Road(self._work, self.cluster, self.terms, self._nodes)

    @cached_property
    def subjects(self) -> list[Subject]:
        """In input order, but Kueue's Workloads last."""
        queued = workload_subjects(self.cluster, self.manifests.objects.of_kind("Workload"), stored=False)
        named = claims_named(each.pod for subject in queued for each in subject.sets)
        own = (from_workload(each, self.cluster) for each in self.manifests.workloads)
        return [each for each in own if each.key not in named] + queued

    def evictions(self) -> Iterator[Displaced]:
        """Place the pods that the changes evict. Run this to its end first: they come before the workload."""
        for displaced in place_evicted(self._work, self.cluster, self._edited.evicted):
            self._state = displaced.placing.after
            yield displaced

    def restarts(self) -> Iterator[Displaced]:
        return restart_each(self._work, self.cluster, self._state, self._edited.touched)

    def journeys(self) -> Iterator[Journey]:
        """Each workload on top of those before, as far as the nodes that exist."""
        state = self._with_claims(self._state)
        for subject in self.subjects:
            journey = self.road.travel(subject, state)
            state = journey.placing.after
            yield journey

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
