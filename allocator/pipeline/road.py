"""The stages in order: policy, Kueue, node filters and devices, provisioning."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

from allocator.kube import Caveat, Uncertainty
from allocator.kube.paths import Raw
from allocator.kueue.results import result as kueue_result
from allocator.pipeline.cluster import Cluster
from allocator.pipeline.launching import Launch, Wording, launch
from allocator.pipeline.passage import Passage, Refusal
from allocator.pipeline.placing import Placing, place
from allocator.pipeline.policing import Policing
from allocator.pipeline.queueing import Queueing, quota_holder, unadmitted
from allocator.pipeline.settings import Terms
from allocator.pipeline.state import State
from allocator.pipeline.subjects import Subject, pending
from allocator.pipeline.work import Work

VERDICTS = (
    "invalid", "error", "denied", "inadmissible", "unschedulable", "unknown", "queued", "provisionable", "schedulable",
)  # fmt: skip
"""Worst first."""
_WITH_NEW_NODES = {"provisioned": "provisionable", "unknown": "unknown"}
_ONE_NODE = "Only one node is considered, so no new node is."


@dataclass(frozen=True)
class Admission:
    """What policy and Kueue make of a workload. `kueue` is None if policy stops it first."""

    subject: Subject
    policy: Passage
    kueue: Passage | None

    @property
    def refusal(self) -> Refusal | None:
        return self.policy.refusal or (self.kueue.refusal if self.kueue else None)

    @property
    def admitted(self) -> Subject:
        """The pods that go on to the nodes, as the stages leave them."""
        return self.policy.subject if self.policy.refusal or not self.kueue else self.kueue.subject

    @property
    def caveats(self) -> tuple[Caveat, ...]:
        return *self.policy.caveats, *(self.kueue.caveats if self.kueue else ())


@dataclass(frozen=True)
class Journey:
    """One workload through the stages. `provisioning` is None before that stage, and if no pod gets to the nodes."""

    admission: Admission
    placing: Placing
    provisioning: Raw | None = None

    @property
    def fits(self) -> bool:
        """All of it, on nodes that exist."""
        return not (self.admission.refusal or self.placing.stuck)

    @property
    def placing_verdict(self) -> str:
        verdict = self.placing.verdict
        if verdict == "unschedulable" and self.provisioning:
            return _WITH_NEW_NODES.get(self.provisioning["outcome"], verdict)
        return verdict

    @property
    def verdict(self) -> str:
        refusal = self.admission.refusal
        return min(self.placing_verdict, refusal.verdict if refusal else "schedulable", key=VERDICTS.index)


class Road:
    """Made once for a question: the quota that a what-if's workload takes is gone for those after it."""

    def __init__(self, work: Work, cluster: Cluster, terms: Terms, nodes: Sequence[int] | None = None) -> None:
        self._work, self._cluster, self._terms = work, cluster, terms
        self._confined = nodes is not None
        self._nodes = range(len(cluster.table)) if nodes is None else nodes
        self._policing = Policing(work, cluster, terms.policies, terms.for_policy, terms.requester, terms.well_known)
        self._queueing = Queueing(work, cluster, terms.for_kueue)

    def travel(self, subject: Subject, state: State) -> Journey:
        """All stages but provisioning, which takes the pods of all workloads at once."""
        return self.place(self.admit(subject, state), state)

    def admit(self, subject: Subject, state: State) -> Admission:
        """A stored workload was admitted already, so policy only audits it, and it takes no quota from the next."""
        if subject.stored:
            return Admission(subject, self._policing.audit(subject, state), self._marked(self._standing(subject)))
        policy = self._policing.admit(subject, state)
        if policy.refusal:
            return Admission(subject, policy, None)
        kueue = self._marked(self._queueing.admit(policy.subject))
        if _changed(policy.subject, kueue.subject):
            policy = self._policing.recheck(kueue.subject, state, policy)
        return Admission(subject, policy, kueue)

    def place(self, admission: Admission, state: State) -> Journey:
        found = [each for each in admission.caveats if isinstance(each, Uncertainty)]
        subject = dataclasses.replace(admission.admitted, uncertainties=(*admission.subject.uncertainties, *found))
        return Journey(admission, place(self._work, self._cluster, state, subject, self._nodes))

    def provide(
        self, journeys: Sequence[Journey], wording: Wording | None = None, evicted: Sequence[Placing] = ()
    ) -> tuple[list[Journey], Launch]:
        """The journeys, which were placed in this order, with their `provisioning`; and the launch for them all.

        The `evicted` pods were placed before them, and share the NodePools with them.
        """
        placings = [*evicted, *(each.placing for each in journeys)]
        state = placings[-1].after if placings else self._cluster.state
        stuck = [each for each in placings if each.verdict == "unschedulable"]
        settings = self._terms.for_provisioning
        launched = launch(self._work, self._cluster, state, () if self._confined else stuck, settings, wording)
        if self._confined and stuck and not launched.missing:
            launched = Launch(settings, launched.wanted, ("skipped", _ONE_NODE))
        return [
            each
            if each.admission.refusal and not each.placing.subject.sets
            else dataclasses.replace(each, provisioning=launched.of(each.placing.subject.key))
            for each in journeys
        ], launched

    def _marked(self, kueue: Passage) -> Passage:
        return dataclasses.replace(kueue, result=kueue.result | {"inUse": self._queueing.in_use})

    def _standing(self, subject: Subject) -> Passage:
        if subject.kind != "Pod" or not self._queueing.in_use:
            return self._queueing.admit(subject, charge=False)
        holder = quota_holder(self._cluster, subject.sets[0].pod)
        if holder is None:
            return Passage(subject, kueue_result("notManaged", "No Workload in the snapshot stands for this pod."))
        if holder["verdict"] != "waiting":
            return Passage(subject, holder)
        facts = {key: holder[key] for key in ("localQueue", "workload")}
        refusal = Refusal("queued", "SchedulingGated", holder["summary"], holder["summary"], None, facts)
        return Passage(dataclasses.replace(subject, sets=()), holder, refusal)


def waiting(cluster: Cluster) -> list[Subject]:
    """What a diagnosis is about: pending pods, unused claims, and Kueue's Workloads without quota."""
    return [*pending(cluster), *unadmitted(cluster)]


def _changed(before: Subject, after: Subject) -> bool:
    if after is before:
        return False
    specs = {each.name: each.pod.spec for each in before.sets}
    return any(each.pod.spec != specs.get(each.name) for each in after.sets)
