"""A what-if from end to end: change the cluster, read and validate the workload, take it through the stages."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from allocator.kube import Caveat, InputError, Problem, Source
from allocator.kube.manifests import claims_named
from allocator.kube.problems import did_you_mean
from allocator.pipeline.applied import read_whatif, terms_with
from allocator.pipeline.displaced import Displaced, Evictions, restart_each
from allocator.pipeline.editing import Edited, apply_objects
from allocator.pipeline.launching import Launch, Wording
from allocator.pipeline.placing import Placing
from allocator.pipeline.queueing import workload_subjects
from allocator.pipeline.road import Journey, Road
from allocator.pipeline.settings import Terms
from allocator.pipeline.state import State, full_name
from allocator.pipeline.subjects import Subject, from_workload
from allocator.pipeline.work import Work


class WhatIf:
    """Raises InputError for an unknown node. Errors in the workload are in `manifests.errors`."""

    def __init__(self, work: Work, edited: Edited, workload: Source, node: str | None, terms: Terms) -> None:
        self._work = work
        self.manifests = read_whatif(edited.cluster, workload)
        self.edited = apply_objects(edited, self.manifests.objects)
        self.cluster = cluster = self.edited.cluster
        self.terms = terms_with(terms, self.manifests.objects)
        self.caveats = [*cluster.caveats, *edited.caveats, *self.manifests.caveats]
        numbers = cluster.table.numbers
        if node is not None and not isinstance(node, str):
            raise InputError(Problem("", "node", None, "must be the name of one node, as text"))
        if node is not None and node not in numbers:
            raise InputError(Problem("", "node", None, f"there is no node `{node}`{did_you_mean(node, numbers)}"))
        self._nodes = None if node is None else [numbers[node]]

    @cached_property
    def road(self) -> Road:
        return Road(self._work, self.cluster, self.terms, self._nodes)

    @cached_property
    def subjects(self) -> list[Subject]:
        """In input order, but Kueue's Workloads last."""
        queued = workload_subjects(self.cluster, self.manifests.objects.of_kind("Workload"), stored=False)
        named = claims_named(each.pod for subject in queued for each in subject.sets)
        own = (from_workload(each, self.cluster) for each in self.manifests.workloads)
        subjects = [each for each in own if each.key not in named] + queued
        if not self.manifests.uncertainties:
            return subjects
        return [
            replace(each, uncertainties=self.manifests.uncertainties_of(each.key, (s.pod for s in each.sets)))
            for each in subjects
        ]

    @cached_property
    def evictions(self) -> Evictions:
        """The pods that the changes evict. They are placed again before the workloads."""
        return Evictions(self._work, self.edited, self._gets_new_node)

    @property
    def changes_devices_or_nodes(self) -> bool:
        """Whether the what-if's own objects could disturb a running pod, as a change can."""
        applied = self.manifests.objects
        if self.edited.evictions or self.edited.touched:
            return True
        return not self.subjects and bool(applied.slices or applied.classes or applied.taint_rules or applied.nodes)

    def restarts(self) -> Iterator[Displaced]:
        return restart_each(self._work, self.edited, self.evictions.state)

    def journeys(self) -> Iterator[Journey]:
        """Each workload on top of those before, as far as the nodes that exist. They end early if the time does."""
        state = self._with_claims(self.evictions.state)
        for subject in self.subjects:
            journey = self.road.travel(subject, state)
            state = journey.placing.after
            yield journey
            self._work.control.stop_if_cancelled()
            if self._work.budget.overdue:
                return

    def provide(self, journeys: Sequence[Journey], wording: Wording) -> tuple[list[Journey], Launch]:
        """Provisioning for the workloads and the evicted pods together."""
        evicted = [each.placing for each in self.evictions.displaced if each.placing]
        return self.road.provide(journeys, wording, evicted)

    def _gets_new_node(self, placing: Placing) -> bool:
        return bool(self.road.provide((), evicted=[placing])[1].claims)

    def _with_claims(self, state: State) -> State:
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
