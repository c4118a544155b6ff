"""The Kueue stage: whether a workload gets quota, and what its flavors do to its pods."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from itertools import groupby
from typing import Any
from weakref import WeakKeyDictionary

from msgspec.structs import replace

from allocator.kube import Caveat, Objects, Problem, Uncertainty, Workload
from allocator.kube.core import Pod
from allocator.kube.decoding import Undecodable
from allocator.kube.paths import Raw
from allocator.kueue import Settings, api, read_settings
from allocator.kueue.admission import Admitter, Decision
from allocator.kueue.charges import Tariff
from allocator.kueue.flavors import flavored
from allocator.kueue.intake import Job, Pods, intake, stray_labels
from allocator.kueue.matching import Matcher
from allocator.kueue.queues import Queues, uses_kueue
from allocator.kueue.results import caveats_of, flavors_of, result, result_of
from allocator.kueue.schema import typed
from allocator.kueue.settings import Setup
from allocator.kueue.workloads import Workloads, as_workload, said
from allocator.pipeline.cluster import Cluster
from allocator.pipeline.extended import IMPLICIT_PREFIX, serving_classes
from allocator.pipeline.passage import Passage, Refusal
from allocator.pipeline.subjects import Replicas, Subject, from_workload
from allocator.pipeline.work import Work

AnySettings = Settings | Mapping[str, Any] | None
_MOST_SKIPPED = 20


class Installation:
    """The Kueue objects of a cluster, each kind read when it is first needed."""

    def __init__(self, objects: Objects) -> None:
        self._objects = objects

    @cached_property
    def queues(self) -> Queues:
        return Queues(self._objects)

    @cached_property
    def workloads(self) -> Workloads:
        return Workloads(self._objects.of_kind("Workload"))

    def setup(self, settings: AnySettings) -> Setup:
        """Raises InputError for bad settings."""
        return Setup(settings if isinstance(settings, Settings) else read_settings(settings), self.queues.configuration)


_INSTALLATIONS: WeakKeyDictionary[Cluster, Installation] = WeakKeyDictionary()


def installation(cluster: Cluster) -> Installation:
    return _INSTALLATIONS.setdefault(cluster, Installation(cluster.objects))


class Queueing:
    """Made once for a what-if: the workloads that it admits add to the use that later ones see."""

    def __init__(self, work: Work, cluster: Cluster, settings: AnySettings = None) -> None:
        self._cluster = cluster
        self.in_use = uses_kueue(cluster.objects)
        if not self.in_use:
            return
        self._installed = installation(cluster)
        self._setup = self._installed.setup(settings)
        served = {name: by for name, by in serving_classes(cluster).items() if not name.startswith(IMPLICIT_PREFIX)}
        matcher = Matcher(cluster.inventory, cluster.classes, work.selectors(cluster.profile))
        tariff = Tariff(self._setup, matcher, cluster.templates, served)
        self._admitter = Admitter(self._installed.queues, tariff, cluster.namespaces)

    def admit(self, subject: Subject, charge: bool = True) -> Passage:
        """Without `charge`, the workload leaves no trace on those after it."""
        if not subject.sets:
            return Passage(subject, result("notManaged", "Its pods are not known, so Kueue is not asked."))
        if subject.sets[0].path is None:
            return Passage(subject, result("notManaged", "Kueue handles workloads, and no pod names this claim."))
        sets = [Pods(each.name, each.pod, each.count, each.path or ()) for each in subject.sets]
        document = subject.document or subject.sets[0].written
        job = Job(*subject.key, sets, document, subject.stored and subject.kind == "Workload")
        if not self.in_use:
            return _without_kueue(subject, job, "LocalQueue" in self._cluster.objects.record.absent)
        decision = self._admitter.decide(job, charge)
        if decision.runs and not subject.stored and self._cluster.running_for[subject.key]:
            decision.record.notes.append("It has running pods. The quota that they hold is counted as used by others.")
        answer = result_of(decision, self._setup)
        if job.stored:
            answer["workload"] = f"{job.namespace}/{job.name}"
            answer["kueueSaid"] = said(typed(document, api.Workload).status)
        caveats = (*caveats_of(decision, self._setup), *_skipped(self._installed.queues.skipped))
        return Passage(_going_on(subject, decision), answer, _refusal(decision, answer), caveats)


def _without_kueue(subject: Subject, job: Job, known_absent: bool) -> Passage:
    """A queue's name has no effect only if the collector saw that the cluster does not run Kueue."""
    taken = intake(job, has_default=False, manages_all=False)
    notes = ["The snapshot has no Kueue objects, so this stage is passed over."]
    caveats: list[Caveat] = []
    if named := (taken and taken.queue) or next(iter(stray_labels(job)), ""):
        message = f"The workload names the queue {named}, and the snapshot has no queues, so quota is not checked."
        notes = [message]
        matters = taken and not known_absent and not subject.stored
        caveats = [Uncertainty("NoQueues", message, "SnapshotIncomplete") if matters else Caveat("NoQueues", message)]
    answer = result("notManaged", "Kueue is not in the snapshot.", localQueue=named or None, notes=notes)
    return Passage(subject, answer, None, tuple(caveats))


def _refusal(decision: Decision, answer: Raw) -> Refusal | None:
    findings, taken, summary = decision.record.findings, decision.intake, answer["summary"]
    if not findings or taken is None:
        return None
    verdict = "queued" if decision.verdict == "waiting" else "inadmissible"
    helps = findings[0].code == "WaitingForQuota" and decision.at_most in (None, taken.copies)
    message = " ".join([summary, *(each.message for each in findings[1:])])
    facts = {
        "clusterQueue": answer["clusterQueue"],
        "localQueue": answer["localQueue"],
        "path": answer["findings"][0]["path"],
    }
    if not decision.certain:
        return Refusal("unknown", findings[0].code, summary, message, None, facts)
    return Refusal(verdict, findings[0].code, summary, message, helps, facts)


def _going_on(subject: Subject, decision: Decision) -> Subject:
    """The pods that have quota, as their flavors leave them. A Workload's are yet to be made, even in a snapshot."""
    taken = decision.intake
    if taken is None:
        return subject
    sets: list[Replicas] = []
    done = 0
    for given, runs in groupby(decision.runs, lambda run: list(map(flavors_of, run[1].sets))):
        copies = sum(copies for copies, _ in runs)
        for pod_set, flavors in zip(taken.sets, given, strict=True):
            for each in (subject.sets[member] for member in pod_set.members):
                size = each.count // taken.copies
                pod = replace(each.pod, spec=flavored(each.pod.spec, flavors))
                sets.append(_part(each, pod, size * done, size * copies))
        done += copies
    return dataclasses.replace(subject, sets=tuple(sets), stored=subject.stored and subject.kind != "Workload")


def _part(replicas: Replicas, pod: Pod, start: int, count: int) -> Replicas:
    name_of: Callable[[int], str] = (lambda index: replicas.name_of(start + index)) if start else replicas.name_of
    if start:
        pod = replace(pod, metadata=replace(pod.metadata, name=name_of(0)))
    return dataclasses.replace(replicas, pod=pod, count=count, name_of=name_of)


def _skipped(problems: list[Problem]) -> Iterator[Caveat]:
    for problem in problems[:_MOST_SKIPPED]:
        yield Caveat("ObjectSkipped", f"Left out because it cannot be read: {problem}")


def skipped_caveats(cluster: Cluster) -> list[Caveat]:
    """A caveat for each Kueue object that cannot be read, Workloads included."""
    installed = installation(cluster)
    return list(_skipped(installed.queues.skipped + installed.workloads.skipped))


def workload_subjects(cluster: Cluster, raws: Iterable[Raw], stored: bool) -> list[Subject]:
    """Workload objects as subjects. One that cannot be read is left out: `faults` or `skipped_caveats` names it."""
    subjects = []
    for serial, raw in enumerate(raws, 1):
        with suppress(Undecodable):
            typed(raw if stored else raw | {"status": {}}, api.Workload)
            subjects.append(_subject(as_workload(raw, serial), cluster, stored))
    return subjects


def unadmitted(cluster: Cluster) -> list[Subject]:
    """The snapshot's unfinished, active Workloads that hold no quota."""
    return [_subject(each, cluster, True) for each in installation(cluster).workloads.waiting]


def _subject(workload: Workload, cluster: Cluster, stored: bool) -> Subject:
    return dataclasses.replace(from_workload(workload, cluster), stored=stored)


def quota_holder(cluster: Cluster, pod: Pod) -> Raw | None:
    """A result for a stored pod: `admitted` if its Workload holds quota, `waiting` if Kueue's gate holds it back."""
    return installation(cluster).workloads.standing(pod)
