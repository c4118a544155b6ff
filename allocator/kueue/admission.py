"""Would a workload get quota, were it at the head of its queue now?"""

from bisect import bisect_left
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from allocator.kube.core import Namespace
from allocator.kueue import notes
from allocator.kueue.api import ClusterQueue, LocalQueue, Workload
from allocator.kueue.assigner import Assigner
from allocator.kueue.charges import PodRequests, ResourceMapping
from allocator.kueue.findings import Findings, RefusalReason
from allocator.kueue.flavors import Assignment, FlavorFit
from allocator.kueue.installation import Installation
from allocator.kueue.integrations import Job, JobIntegration, integration, stray_labels
from allocator.kueue.preemption import Preemptor, Victim
from allocator.kueue.profiles import REASONS, SELECTOR_ALWAYS, STRATEGY, TOPOLOGY
from allocator.kueue.queues import mismatch, stopped, takes
from allocator.kueue.quota import QuotaUsage
from allocator.kueue.refusals import AttemptFindings, not_covered
from allocator.kueue.reservations import Ledger
from allocator.kueue.schema import typed
from allocator.kueue.topology import FlavorTopology
from allocator.kueue.workloads import stopping_checks
from allocator.nodes.bound_pods import BoundPods
from allocator.nodes.table import NodeTable
from allocator.values import NANO
from allocator.values.prose import did_you_mean, listed

_MOST_DOMAIN_CHECKS = 200_000
"""Replicas that are admitted one by one, times nodes. Beyond it their topology is not simulated."""


@dataclass
class Decision:
    """Kueue's answer for one workload.

    `runs` are the copies that get quota, in order, and `refused` is the assignment of the first that does not.
    `at_most` copies fit when nothing else runs. `fits_now` is a pod set, and the count with which all would fit now.
    `shown` is the finding that Kueue itself would report, if any.
    """

    record: Findings
    integration: JobIntegration | None = None
    local: LocalQueue | None = None
    queue: ClusterQueue | None = None
    pod_set_requests: list[PodRequests] = field(default_factory=list)
    runs: list[tuple[int, Assignment]] = field(default_factory=list)
    refused: Assignment | None = None
    at_most: int | None = None
    fits_now: tuple[str, int] | None = None
    shown: RefusalReason | None = None
    why_not_managed: str = "It names no queue, so Kueue does not manage it."

    @property
    def admitted(self) -> int:
        return sum(copies for copies, _ in self.runs)

    @property
    def victims(self) -> list[Victim]:
        return [victim for _, run in self.runs for victim in run.victims]

    @property
    def verdict(self) -> str:
        if self.record.findings:
            return "waiting" if self.record.findings[0].waits else "inadmissible"
        return "admitted" if self.integration else "notManaged"

    @property
    def certain(self) -> bool:
        return not self.record.input_gaps and all(each.certain for each in self.record.findings[:1])


class QuotaChecker:
    """Kueue's scheduler, for one workload after another. Those that are charged add to the use that later ones see."""

    def __init__(
        self,
        installed: Installation,
        resource_mapping: ResourceMapping,
        namespaces: Mapping[str, Namespace],
        table: NodeTable,
    ) -> None:
        self._installed, self._queues, self._table = installed, installed.queues, table
        self._resource_mapping, self._namespaces, self._config = resource_mapping, namespaces, resource_mapping.config
        self._ledger = installed.ledger.copy()

    def decide(self, job: Job, bound_pods: BoundPods, charge: bool = True) -> Decision:
        record, configuration = Findings(), self._config.configuration
        default = f"{job.namespace}/default"
        has_default = default in self._queues.local_queues or self._queues.unreadable("LocalQueue", default)
        taken = integration(job, has_default, configuration.manage_jobs_without_queue_name)
        if stray := [name for name in stray_labels(job) if not taken or name != taken.queue]:
            record.notes.append(f"Queue {listed(stray)} is named in a place that Kueue does not read for a {job.kind}.")
        if taken is None:
            return Decision(record)
        namespace = self._namespaces.get(job.namespace)
        labels = namespace.metadata.labels if namespace else None
        if self._is_left_alone(job, taken, labels, record):
            why = f"Namespace {job.namespace} is outside managedJobsNamespaceSelector, so Kueue does not manage it."
            return Decision(record, why_not_managed=why)
        decision, stored = Decision(record, taken), typed(job.document, Workload) if job.kind == "Workload" else None
        checks = list(stopping_checks(stored)) if stored and job.stored else []
        if stored and checks and (stored.holds_quota or not stored.spec.active):
            decision.local, decision.queue = self._queues.find(job.namespace, taken.queue, Findings())
            record.findings, decision.shown = checks, checks[0]
            return decision
        record.findings += self._look_up(job, taken, labels, decision)
        priority = stored.spec.priority if stored else self._priority(job, record)
        specs = [each.pod.spec for each in taken.sets]
        decision.pod_set_requests = self._resource_mapping.pod_set_requests(job.namespace, specs, record)
        for index, fault in job.limit_faults:
            record.findings.append(RefusalReason("LimitRangeViolated", fault, ("spec", "podSets", index)))
        decision.shown = _shown_before_flavors(decision)
        if queue := decision.queue:
            uncovered = self._cover(queue, taken, decision.pod_set_requests)
            reaches_flavors = not record.findings
            record.findings += (finding for each in uncovered for finding in each.values())
            if reaches_flavors:
                created = stored.metadata.creation_timestamp if stored and job.stored else ""
                preemptor = Preemptor(queue, self._queues.tree, self._config, priority, created)
                topologies = self._topologies(queue, taken, bound_pods)
                assigner = Assigner(
                    queue, self._queues.flavors, topologies, taken.sets, decision.pod_set_requests, preemptor
                )
                self._reserve(assigner, decision, uncovered, self._ledger if charge else self._ledger.copy())
                if decision.verdict == "waiting":
                    self._note(notes.of_waiting(preemptor, self._installed.lists_all_reservations), record)
                self._note(notes.of_assignment(job, decision.runs, queue, self._queues, topologies), record)
        record.findings += checks
        if checks:
            decision.runs, decision.shown = [], decision.shown or checks[0]
        # What is sure decides before what rests on a guess.
        record.findings.sort(key=lambda each: not each.certain)
        self._note(notes.of_configuration(self._config), record)
        return decision

    def _is_left_alone(
        self, job: Job, taken: JobIntegration, labels: Mapping[str, str] | None, record: Findings
    ) -> bool:
        """Whether the job's namespace is one that Kueue is sure not to manage. A doubt goes in the record."""
        configuration = self._config.configuration
        if not taken.framework:
            return False
        notes.note_disabled_framework(taken, configuration, record)
        selector = configuration.managed_jobs_namespace_selector
        inside = (
            takes(selector, job.namespace, labels)
            if selector
            else job.namespace not in ("kube-system", configuration.namespace)
        )
        if inside is False and self._config.known and SELECTOR_ALWAYS in self._config.gates:
            return True
        if not inside:
            state = "may be" if inside is None else "is"
            record.input_gaps.append(
                f"Namespace {job.namespace} {state} outside managedJobsNamespaceSelector, "
                "so Kueue may not manage this workload."
            )
        return False

    def _look_up(
        self, job: Job, taken: JobIntegration, labels: Mapping[str, str] | None, decision: Decision
    ) -> list[RefusalReason]:
        found = Findings()
        if job.kind == "Workload" and job.document.get("spec", {}).get("active") is False:
            message = "The Workload is deactivated, and Kueue ignores it until spec.active is true."
            found.findings.append(RefusalReason("WorkloadInactive", message, ("spec", "active")))
        if not taken.queue:
            why = "" if job.stored else ", and under manageJobsWithoutQueueName Kueue still holds it back"
            return [*found.findings, RefusalReason("QueueNotFound", f"It names no queue{why}.", ("spec", "queueName"))]
        decision.local, decision.queue = local, queue = self._queues.find(job.namespace, taken.queue, found)
        found.findings += stopped(local) if local else ()
        if queue:
            found.findings += (*self._queues.obstacles(queue), *mismatch(queue, job.namespace, labels))
        return found.findings

    def _priority(self, job: Job, record: Findings) -> int | None:
        """That of its WorkloadPriorityClass, or else of its pods. None if it is not known."""
        name, classes = job.mark("labels", "priority-class"), self._queues.priority_classes
        if not name:
            return job.pod_priority
        if self._queues.lacks("WorkloadPriorityClass", name):
            message = f"Kueue makes no Workload for it: there is no WorkloadPriorityClass {name}"
            message += did_you_mean(name, classes) or "."
            record.findings.append(RefusalReason("PriorityClassNotFound", message))
        return classes[name].value if name in classes else None

    def _cover(
        self, queue: ClusterQueue, taken: JobIntegration, pod_set_requests: list[PodRequests]
    ) -> list[dict[str, RefusalReason]]:
        """For each pod set, the resources for which the queue has no quota and that no set before it has named."""
        found: list[dict[str, RefusalReason]] = [{} for _ in taken.sets]
        seen = set(queue.covered)
        if "pods" in seen:
            for requests in pod_set_requests:
                requests.add("pods", NANO, "the pod itself")
        if self._config.resources.quota_check_strategy == "IgnoreUndeclared" and STRATEGY in self._config.gates:
            return found
        for index, (each, requests) in enumerate(zip(taken.sets, pod_set_requests, strict=True)):
            for name, amount in requests.amounts.items():
                if amount * each.size and name not in seen:
                    seen.add(name)
                    found[index][name] = not_covered(queue, index, name, requests, self._config.known)
        return found

    def _topologies(
        self, queue: ClusterQueue, taken: JobIntegration, bound_pods: BoundPods
    ) -> dict[str, FlavorTopology]:
        """Those that are simulated for this workload. `notes` tells of any other that it is assigned."""
        requests = [each.topology for each in taken.sets]
        if (
            TOPOLOGY not in self._config.gates
            or any(each.pod_set_group_name or each.podset_slice_required_topology_constraints for each in requests)
            or taken.copies * len(self._table) > _MOST_DOMAIN_CHECKS
            or notes.delays_topology(queue, self._queues)
        ):
            return {}
        return {each.flavor.name: each for each in self._installed.topologies(queue, self._table, bound_pods)}

    def _reserve(
        self, assigner: Assigner, decision: Decision, uncovered: list[dict[str, RefusalReason]], ledger: Ledger
    ) -> None:
        queue, taken, record = decision.queue, decision.integration, decision.record
        assert queue and taken
        sizes = [each.size for each in taken.sets]
        record.input_gaps += self._queues.input_gaps(queue)
        attempts = assigner.attempts(ledger, sizes)[-1:] if any(uncovered) else []
        for copies, made in assigner.runs(ledger, sizes, taken.copies) if not attempts else ():
            if copies:
                decision.runs.append((copies, made[0]))
            else:
                attempts = made
        if not attempts:
            return
        decision.refused = min(attempts, key=lambda each: each.outcome)
        found = [AttemptFindings(queue, taken, each, decision.admitted) for each in attempts]
        distinct = {each.message: each for own in (found[attempts.index(decision.refused)], *found) for each in own}
        record.findings += distinct.values()
        shown = found[-1].shown(uncovered, REASONS in self._config.gates)
        decision.shown = shown and distinct.get(shown.message, shown)
        if any(uncovered):
            return
        if taken.unit:
            idle = Ledger(QuotaUsage(self._queues.tree))
            decision.at_most = sum(copies for copies, _ in assigner.runs(idle, sizes, taken.copies))
            decision.fits_now = (taken.sets[0].name, decision.admitted) if decision.admitted else None
        else:
            largest = max(reversed(range(len(sizes))), key=sizes.__getitem__)
            fewer = _most_that_fit(assigner, ledger, sizes, largest)
            decision.fits_now = (taken.sets[largest].name, fewer) if fewer else None

    @staticmethod
    def _note(gaps: Iterable[notes.UnsimulatedFeature], record: Findings) -> None:
        for gap in gaps:
            record.notes.append(gap.note)
            record.left_out.append(gap.topic)
            if gap.may_refuse:
                record.may_refuse.append(gap.note)


def _shown_before_flavors(decision: Decision) -> RefusalReason | None:
    """Kueue looks at devices before it looks for the queue. If it then cannot queue the Workload, it writes nothing."""
    findings = decision.record.findings
    if any(each.code == "PriorityClassNotFound" for each in findings):
        return None
    about_devices = next((each for each in findings if len(each.path) > 3), None)
    is_unqueued = not (decision.queue and decision.local) or any(stopped(decision.local or LocalQueue()))
    if about_devices or (is_unqueued and any(each.uses_dra for each in decision.pod_set_requests)):
        return about_devices
    return next(iter(findings), None)


def _most_that_fit(assigner: Assigner, ledger: Ledger, sizes: list[int], index: int) -> int:
    """Without preempting."""

    def is_refused(count: int) -> bool:
        last = assigner.attempts(ledger, [*sizes[:index], count, *sizes[index + 1 :]])[-1]
        return last.outcome is not FlavorFit.FITS or bool(last.victims)

    return bisect_left(range(1, sizes[index]), True, key=is_refused)
