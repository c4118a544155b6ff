"""Finding the workload that a question is about, and placing it as a report does."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from itertools import islice

import msgspec

from allocator.explain.insight.arguments import one_of, refusal, whole_number
from allocator.kube import InputError, Source, Uncertainty
from allocator.nodes.residents import Resident
from allocator.pipeline.certainty import certainty_of
from allocator.pipeline.changes import read_changes
from allocator.pipeline.cluster import Cluster
from allocator.pipeline.editing import apply_changes
from allocator.pipeline.placing import Placing, place
from allocator.pipeline.road import Journey, Road, waiting
from allocator.pipeline.settings import Terms
from allocator.pipeline.state import State
from allocator.pipeline.subjects import Replicas, Subject, for_pod
from allocator.pipeline.whatif import WhatIf
from allocator.pipeline.work import Work


@dataclass(frozen=True)
class Question:
    """A placed workload. A pod that is `running` is placed as if it were started anew."""

    work: Work
    cluster: Cluster
    placing: Placing
    running: Resident | None = None
    uncertainties: tuple[Uncertainty, ...] = ()

    def about(self) -> dict[str, str]:
        subject = self.placing.subject
        verdict = "running" if self.running else "unknown" if self.uncertainties else self.placing.verdict
        return {"kind": subject.kind, "namespace": subject.namespace, "name": subject.name, "verdict": verdict}

    def alone_on(self, node: int, replica: int) -> Placing:
        """One replica tried on one node, on top of the replicas before it."""
        subject, earlier, left = self.placing.subject, [], replica
        for replicas in subject.sets:
            earlier.append(dataclasses.replace(replicas, count=min(left, replicas.count)))
            if left < replicas.count:
                break
            left -= replicas.count
        own = Replicas(replicas.pod, 1, lambda _: replicas.name_of(left), replicas.path)
        state = self.placing.after
        if replica < len(self.placing.placements):
            state = self._place(self.placing.before, earlier, list(self.placing.nodes)).after
        return self._place(state, [own], [node])

    def _place(self, state: State, sets: list[Replicas], nodes: list[int]) -> Placing:
        subject = dataclasses.replace(self.placing.subject, sets=tuple(sets))
        return place(self.work, self.cluster, state, subject, nodes)


def ask(
    work: Work,
    cluster: Cluster,
    workload: Source | None,
    index: int,
    changes: object,
    within: str | None,
    pod: str | None,
    claim: str | None,
    terms: Terms,
) -> Question:
    if sum(each is not None for each in (workload, pod, claim)) != 1:
        raise refusal("workload", "give exactly one of a workload, a pod and a claim")
    if workload is None:
        if changes or within:
            raise refusal("changes" if changes else "within", "goes with a workload, not with a pod or a claim")
        return _stored(work, cluster, pod, claim, terms)
    whatif = WhatIf(work, apply_changes(cluster, read_changes(changes)), workload, within, terms)
    if whatif.manifests.errors:
        raise InputError(whatif.manifests.errors)
    if not whatif.subjects:
        raise refusal("workload", "holds nothing to place")
    whole_number(index, "index", len(whatif.subjects) - 1)
    journey = next(islice(whatif.journeys(), index, None), None)
    if journey is None:
        raise refusal("index", "the time ended before the workloads in front of this one were placed")
    return _reached(work, whatif.cluster, journey, "index")


def _reached(work: Work, cluster: Cluster, journey: Journey, path: str) -> Question:
    placing, stopped = journey.placing, journey.admission.refusal
    if not placing.subject.wanted:
        why = f"is {stopped.verdict}, so no node is asked" if stopped else "has no replicas to place"
        raise refusal(path, f"{placing.subject.name} {why}")
    return Question(work, cluster, placing, None, certainty_of(journey, cluster).reasons)


def _stored(work: Work, cluster: Cluster, pod: str | None, claim: str | None, terms: Terms) -> Question:
    state, running = cluster.state, cluster.running.get(pod) if isinstance(pod, str) else None
    if running:
        state = state.copy()
        state.evict(running)
        unbound = msgspec.structs.replace(running.pod.spec, node_name="")
        subject = for_pod(msgspec.structs.replace(running.pod, spec=unbound))
    else:
        found: dict[str, Subject] = {}
        for each in waiting(cluster):
            if claim is None or each.kind != "Pod":
                found.setdefault(f"{each.namespace}/{each.name}", each)
        path, noun = ("pod", "pending or running pod") if claim is None else ("claim", "pending claim without a pod")
        subject = found[one_of(pod if claim is None else claim, found, path, noun)]
        return _reached(work, cluster, Road(work, cluster, terms).travel(subject, state), path)
    return Question(work, cluster, place(work, cluster, state, subject, range(len(cluster.table))), running)
