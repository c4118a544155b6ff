"""The Kueue stage: whether a workload gets quota, and what its flavors do to its pods."""

import dataclasses
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import groupby
from typing import cast

from msgspec.structs import replace

from allocator import kueue
from allocator.cluster.cluster import Cluster
from allocator.cluster.state import ClusterState
from allocator.kube import Caveat, Objects, Uncertainty
from allocator.kube.core import Pod
from allocator.kube.decoding import Undecodable
from allocator.kueue import Settings, api
from allocator.kueue.admission import Decision, QuotaChecker
from allocator.kueue.charges import ResourceMapping
from allocator.kueue.flavors import flavored
from allocator.kueue.installation import skipped_caveats
from allocator.kueue.integrations import Job, JobPods, integration, stray_labels
from allocator.kueue.matching import Matcher
from allocator.kueue.results import caveats_of, flavors_of, result_of
from allocator.kueue.schema import typed
from allocator.kueue.settings import EffectiveConfig
from allocator.kueue.workloads import as_workload, said
from allocator.pipeline.proposals import ObjectEditor, Proposal
from allocator.pipeline.results import WorkloadResult
from allocator.pipeline.stage import (
    NOT_DECIDED,
    NOT_REACHED,
    NOT_USED,
    Options,
    Refusal,
    Stage,
    StageOutcome,
    StageResult,
)
from allocator.pipeline.stages import kueue_fixes
from allocator.report.facts import KueueGate, KueueRefusal
from allocator.report.kueue import KueueResult
from allocator.report.workloads import Cause, WorkloadReport
from allocator.scheduler.claims import IMPLICIT_PREFIX, serving_classes, uses_devices
from allocator.scheduler.workloads import PodSet, Workload, from_workload
from allocator.values.prose import sentences

_QUEUE_KINDS = ("LocalQueue", "ClusterQueue", "Cohort", "ResourceFlavor")


class KueueStage(Stage):
    """Admission by Kueue. The workloads that it admits add to the use of quota that later ones see."""

    name, title, settings = "kueue", "Kueue", kueue.SETTINGS
    read_settings = staticmethod(kueue.read_settings)
    validate = staticmethod(kueue.faults)

    @staticmethod
    def with_objects(options: Options, applied: Objects) -> Options:
        if not (applied.of_kind("Configuration") or applied.of_kind("ConfigMap")):
            return options
        own = dataclasses.replace(options.settings(Settings), configuration=None)
        return dataclasses.replace(options, by_type={**options.by_type, Settings: own})

    @staticmethod
    def own_workloads(cluster: Cluster, applied: Objects | None) -> list[Workload]:
        """Kueue's Workloads. One that cannot be read is left out, since an error or a caveat names it."""
        if applied is None:
            waiting = cluster.kueue.workloads.waiting
            return [dataclasses.replace(from_workload(each, cluster), stored=True) for each in waiting]
        workloads = []
        for serial, raw in enumerate(applied.of_kind("Workload"), 1):
            with suppress(Undecodable):
                typed(raw | {"status": {}}, api.Workload)
                workloads.append(from_workload(as_workload(raw, serial), cluster))
        return workloads

    def admit(self, workload: Workload, state: ClusterState) -> StageResult:
        in_use, is_stored_pod = self.cluster.uses_kueue, workload.stored and workload.kind == "Pod"
        result = self._of_stored_pod(workload) if is_stored_pod and in_use else self._decide(workload)
        report = cast(KueueResult, result.report)
        kinds: list[str] = []
        report.in_use = in_use
        if report.local_queue and not is_stored_pod:
            kinds += _QUEUE_KINDS
            if result.refusal and any(uses_devices(each.pod, self.cluster) for each in workload.sets):
                kinds += "ResourceSlice", "DeviceClass", "ResourceClaimTemplate"
        if report.verdict == "notManaged":
            return dataclasses.replace(result, kinds=tuple(kinds))
        holds = "Once admitted, it would hold" if workload.stored and workload.kind == "Workload" else "It holds"
        where = f" in ClusterQueue {report.cluster_queue}" if report.cluster_queue else ""
        return dataclasses.replace(
            result,
            kinds=tuple(kinds),
            added_selectors={key: "Its Kueue flavor" for each in report.pod_sets for key in each.node_labels},
            if_pending=f"{holds} quota{where} while it is pending.",
            headroom_note="Kueue's quota is not counted in that.",
        )

    def proposals(self, workload_result: WorkloadResult, editor: ObjectEditor) -> Iterator[Proposal]:
        result = workload_result.admission.report(KueueResult)
        if result and workload_result.admission.refused_by == self.name:
            yield from kueue_fixes.edits(result, workload_result.admission.workload, editor)
            yield from kueue_fixes.other_settings(result, self.options.given)

    @staticmethod
    def outcome(workload: WorkloadReport) -> StageOutcome:
        result = workload.kueue
        if not result:
            return NOT_REACHED
        if result.verdict == "notManaged":
            return StageOutcome("skipped", "Not managed") if result.in_use else NOT_USED
        if not result.certain:
            return NOT_DECIDED
        if result.verdict == "admitted":
            return StageOutcome("passed", "Admitted")
        return StageOutcome("failed", f"Stops here: {result.findings[0].code if result.findings else 'waiting'}")

    @cached_property
    def _setup(self) -> EffectiveConfig:
        return self.cluster.kueue.config(self.options.settings(Settings))

    @cached_property
    def _admitter(self) -> QuotaChecker:
        cluster = self.cluster
        served = {name: by for name, by in serving_classes(cluster).items() if not name.startswith(IMPLICIT_PREFIX)}
        matcher = Matcher(cluster.inventory, cluster.classes, self.context.selectors(cluster.profile))
        resource_mapping = ResourceMapping(self._setup, matcher, cluster.templates, served)
        return QuotaChecker(cluster.kueue.queues, resource_mapping, cluster.namespaces)

    def _decide(self, workload: Workload) -> StageResult:
        if workload.missing:
            return _not_managed(workload, "Its controller is creating pods, so Kueue does not hold it back.")
        if not workload.sets:
            return _not_managed(workload, "Its pods are not known, so Kueue is not asked.")
        if workload.sets[0].path is None:
            return _not_managed(workload, "Kueue handles workloads, and no pod names this claim.")
        sets = [JobPods(each.name, each.pod, each.count, each.path or ()) for each in workload.sets]
        document = workload.document or workload.sets[0].written
        job = Job(*workload.key, sets, document, workload.stored and workload.kind == "Workload")
        if not self.cluster.uses_kueue:
            return _without_kueue(workload, job, "LocalQueue" in self.cluster.objects.record.absent)
        decision = self._admitter.decide(job, not workload.stored)
        if decision.runs and not workload.stored and self.cluster.controllers.pods_of(workload.key):
            decision.record.notes.append("It has running pods. The quota that they hold is counted as used by others.")
        report = result_of(decision, self._setup)
        if job.stored:
            report.workload, report.kueue_said = (
                f"{job.namespace}/{job.name}",
                said(typed(document, api.Workload).status),
            )
        caveats = (*caveats_of(decision, self._setup), *skipped_caveats(self.cluster.kueue.queues.skipped))
        return StageResult(_going_on(workload, decision), _refusal(decision, report), caveats, report)

    def _of_stored_pod(self, workload: Workload) -> StageResult:
        """Kueue has decided already, so its Workload's status is the answer."""
        report = self.cluster.kueue.workloads.result_for(workload.sets[0].pod)
        if report is None:
            return _not_managed(workload, "No Workload in the snapshot belongs to this pod.")
        if report.verdict != "waiting":
            return StageResult(workload, report=report)
        cause = Cause(
            "SchedulingGated", report.summary, KueueGate(local_queue=report.local_queue, workload=report.workload)
        )
        refusal = Refusal("queued", cause, report.summary, None)
        return StageResult(workload.without_pods(), refusal, report=report)


def _not_managed(workload: Workload, summary: str) -> StageResult:
    return StageResult(workload, report=KueueResult("notManaged", summary))


def _without_kueue(workload: Workload, job: Job, known_absent: bool) -> StageResult:
    """A queue's name has no effect only if the collector saw that the cluster does not run Kueue."""
    taken = integration(job, has_default=False, manages_all=False)
    notes = ["The snapshot has no Kueue objects, so this stage is skipped."]
    caveats: list[Caveat] = []
    if named := (taken and taken.queue) or next(iter(stray_labels(job)), ""):
        message = f"The workload names the queue {named}, and the snapshot has no queues, so quota is not checked."
        notes = [message]
        matters = taken and not known_absent and not workload.stored
        caveats = [Uncertainty("NoQueues", message, "SnapshotIncomplete") if matters else Caveat("NoQueues", message)]
    report = KueueResult("notManaged", "Kueue is not in the snapshot.", local_queue=named or None, notes=notes)
    return StageResult(workload, None, tuple(caveats), report)


def _refusal(decision: Decision, report: KueueResult) -> Refusal | None:
    findings, taken = report.findings, decision.integration
    if not findings or taken is None:
        return None
    facts = KueueRefusal(cluster_queue=report.cluster_queue, local_queue=report.local_queue, path=findings[0].path)
    cause = Cause(findings[0].code, sentences(report.summary, *(each.message for each in findings[1:])), facts)
    if not decision.certain:
        return Refusal("unknown", cause, report.summary, None)
    helps = cause.code == "WaitingForQuota" and decision.at_most in (None, taken.copies)
    return Refusal("queued" if decision.verdict == "waiting" else "inadmissible", cause, report.summary, helps)


def _going_on(workload: Workload, decision: Decision) -> Workload:
    """The pods that have quota, as their flavors leave them. A Workload's are yet to be made, even in a snapshot."""
    taken = decision.integration
    if taken is None:
        return workload
    sets: list[PodSet] = []
    done = 0
    for given, runs in groupby(decision.runs, lambda run: list(map(flavors_of, run[1].sets))):
        copies = sum(copies for copies, _ in runs)
        for pod_set, flavors in zip(taken.sets, given, strict=True):
            for each in (workload.sets[member] for member in pod_set.members):
                size = each.count // taken.copies
                pod = replace(each.pod, spec=flavored(each.pod.spec, flavors))
                sets.append(_part(each, pod, size * done, size * copies))
        done += copies
    return dataclasses.replace(workload, sets=tuple(sets), stored=workload.stored and workload.kind != "Workload")


def _part(replicas: PodSet, pod: Pod, start: int, count: int) -> PodSet:
    name_of: Callable[[int], str] = (lambda index: replicas.name_of(start + index)) if start else replicas.name_of
    if start:
        pod = replace(pod, metadata=replace(pod.metadata, name=name_of(0)))
    return dataclasses.replace(replicas, pod=pod, count=count, name_of=name_of)
