"""The Kueue stage: whether a workload gets quota, and what its flavors do to its pods."""

import dataclasses
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import cast

from allocator import kueue
from allocator.cluster.cluster import Cluster
from allocator.cluster.state import ClusterState, full_name
from allocator.kube import Caveat, Objects, Uncertainty
from allocator.kube.core import Pod
from allocator.kube.decoding import Undecodable
from allocator.kueue import Settings, api
from allocator.kueue.admission import Decision, QuotaChecker
from allocator.kueue.charges import ResourceMapping
from allocator.kueue.installation import skipped_caveats
from allocator.kueue.integrations import Job, JobPods, integration, stray_labels
from allocator.kueue.matching import Matcher
from allocator.kueue.preemption import Victim
from allocator.kueue.results import caveats_of, partial_text, preemption_text, result_of
from allocator.kueue.schema import typed
from allocator.kueue.settings import EffectiveConfig
from allocator.kueue.workloads import as_workload, has_topology_assignment, said
from allocator.nodes.bound_pods import PodInfo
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
from allocator.pipeline.stages.kueue_pods import admitted_pods, with_limit_ranges
from allocator.report.facts import KueueGate, KueueRefusal
from allocator.report.kueue import KueueResult
from allocator.report.workloads import Cause, WorkloadReport
from allocator.scheduler.claims import IMPLICIT_PREFIX, serving_classes, uses_devices
from allocator.scheduler.workloads import Workload, from_workload
from allocator.values.prose import plural, sentences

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
        result = self._of_stored_pod(workload) if is_stored_pod and in_use else self._decide(workload, state)
        report = cast(KueueResult, result.report)
        kinds: list[str] = []
        report.in_use = in_use
        injected = self._injected(workload.sets[0].pod) if is_stored_pod else {}
        if report.local_queue and not is_stored_pod:
            kinds += _QUEUE_KINDS
            if report.preemption or any(each.topology for each in report.pod_sets):
                kinds += "Workload", "Node", "Pod"
            if result.refusal and any(uses_devices(each.pod, self.cluster) for each in workload.sets):
                kinds += "ResourceSlice", "DeviceClass", "ResourceClaimTemplate"
        if report.verdict == "notManaged":
            return dataclasses.replace(result, kinds=tuple(kinds), added_selectors=injected)
        holds = "Once admitted, it would hold" if workload.stored and workload.kind == "Workload" else "It holds"
        where = f" in ClusterQueue {report.cluster_queue}" if report.cluster_queue else ""
        levels = [level for each in report.pod_sets if each.topology for level in each.topology.levels]
        added = {key: "Its Kueue flavor" for each in report.pod_sets for key in each.node_labels}
        has_devices = levels and any(each.pod.spec.resource_claims for each in workload.sets)
        assigned = has_devices and "Kueue assigns its pods to domains without counting DRA devices."
        return dataclasses.replace(
            result,
            kinds=tuple(kinds),
            added_selectors=dict.fromkeys(levels, "Kueue's topology assignment") | added | injected,
            if_pending=sentences(assigned, f"{holds} quota{where} while it is pending."),
            headroom_note="Kueue's quota is not counted in that.",
        )

    def _injected(self, pod: Pod) -> dict[str, str]:
        """The keys of a stored pod's node selector that come from its flavor or its topology assignment."""
        selector, installed = pod.spec.node_selector, self.cluster.kueue
        if not selector:
            return {}
        workload = installed.workloads.of_pod(pod)
        admission = workload.status.admission if workload else None
        names = (
            name for each in (admission.pod_set_assignments if admission else ()) for name in each.flavors.values()
        )
        flavors = filter(None, map(installed.queues.flavors.get, names))
        found = {key: "Its Kueue flavor" for each in flavors for key in each.spec.node_labels.keys() & selector.keys()}
        if has_topology_assignment(pod) or installed.workloads.is_assigned(pod):
            levels = [level for each in installed.queues.topologies.values() for level in each.levels]
            keys = selector.keys() & {"kubernetes.io/hostname", *levels} if levels else selector.keys() - found.keys()
            found |= dict.fromkeys(keys, "Kueue's topology assignment")
        return found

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
            evicts = result.preemption and f"Evicts {plural(len(result.preemption.victims), 'Workload')}"
            return StageOutcome("passed", evicts or "Admitted")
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
        return QuotaChecker(cluster.kueue, resource_mapping, cluster.namespaces, cluster.table)

    def _decide(self, workload: Workload, state: ClusterState) -> StageResult:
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
        job = with_limit_ranges(job, workload, self.cluster)
        job = job._replace(pod_priority=self.cluster.priorities.of(_first_with_a_class(workload)))
        decision = self._admitter.decide(job, state.bound_pods, not workload.stored)
        if decision.runs and not workload.stored and self.cluster.controllers.pods_of(workload.key):
            decision.record.notes.append("It has running pods. The quota that they hold is counted as used by others.")
        report = result_of(decision, self._setup)
        if job.stored:
            report.workload, report.kueue_said = (
                f"{job.namespace}/{job.name}",
                said(typed(document, api.Workload).status),
            )
        caveats = (*caveats_of(decision, self._setup), *skipped_caveats(self.cluster.kueue.queues.skipped))
        return StageResult(
            admitted_pods(workload, decision),
            _refusal(decision, report),
            caveats,
            report,
            evicts=tuple(self._pods_of(decision.victims, state)),
            remark=partial_text(decision),
        )

    def _pods_of(self, victims: Sequence[Victim], state: ClusterState) -> Iterator[PodInfo]:
        names = {each.reservation.name for each in victims}
        for pod_info in state.bound_pods if names else ():
            workload = self.cluster.kueue.workloads.of_pod(pod_info.pod)
            if workload and full_name(workload) in names:
                yield pod_info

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


def _first_with_a_class(workload: Workload) -> Pod:
    pods = [each.pod for each in workload.sets]
    return next((pod for pod in pods if pod.spec.priority_class_name), pods[0])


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
    if taken is None or not (findings or decision.victims):
        return None
    if not findings:
        summary, queues = (
            preemption_text(decision),
            {"cluster_queue": report.cluster_queue, "local_queue": report.local_queue},
        )
        return Refusal("preempting", Cause("WaitingForQuota", summary, KueueRefusal(**queues, path="")), summary, True)
    facts = KueueRefusal(cluster_queue=report.cluster_queue, local_queue=report.local_queue, path=findings[0].path)
    cause = Cause(findings[0].code, sentences(report.summary, *(each.message for each in findings[1:])), facts)
    if not decision.certain:
        return Refusal("unknown", cause, report.summary, None)
    helps: bool | None = (
        decision.verdict == "waiting" and cause.code != "QueueStopped" and decision.at_most in (None, taken.copies)
    )
    if helps and cause.code.startswith("AdmissionCheck"):  # that is up to the check's controller
        helps = None
    return Refusal("queued" if decision.verdict == "waiting" else "inadmissible", cause, report.summary, helps)
