"""Would a workload get quota, were it at the head of its queue now?"""

import copy
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from allocator.kube.core import Namespace
from allocator.kueue import flavors, notes
from allocator.kueue.api import ClusterQueue, LocalQueue
from allocator.kueue.charges import PodRequests, ResourceMapping
from allocator.kueue.findings import WAITS, Findings, RefusalReason
from allocator.kueue.flavors import Assigner, Assignment, FlavorFit
from allocator.kueue.integrations import Job, JobIntegration, integration, stray_labels
from allocator.kueue.profiles import STRATEGY
from allocator.kueue.queues import Queues, mismatch, stopped
from allocator.kueue.quota import QuotaUsage
from allocator.values import NANO
from allocator.values.prose import listed


@dataclass
class Decision:
    """Kueue's answer for one workload.

    `runs` are the copies that get quota, in order, and `refused` is the assignment of the first that does not.
    `at_most` copies fit when nothing else runs. `fits_now` is a pod set, and the count with which all would fit now.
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

    @property
    def admitted(self) -> int:
        return sum(copies for copies, _ in self.runs)

    @property
    def verdict(self) -> str:
        if self.record.findings:
            return "waiting" if self.record.findings[0].code in WAITS else "inadmissible"
        return "admitted" if self.integration else "notManaged"

    @property
    def certain(self) -> bool:
        return not self.record.input_gaps and all(each.certain for each in self.record.findings[:1])


class QuotaChecker:
    """Kueue's scheduler, for one workload after another. Those that are charged add to the use that later ones see."""

    def __init__(self, queues: Queues, resource_mapping: ResourceMapping, namespaces: Mapping[str, Namespace]) -> None:
        self._queues, self._resource_mapping, self._namespaces = queues, resource_mapping, namespaces
        self._config = resource_mapping.config
        self._ledger = queues.ledger()

    def decide(self, job: Job, charge: bool = True) -> Decision:
        record, configuration = Findings(), self._config.configuration
        default = f"{job.namespace}/default"
        has_default = default in self._queues.local_queues or self._queues.unreadable("LocalQueue", default)
        taken = integration(job, has_default, configuration.manage_jobs_without_queue_name)
        if stray := [name for name in stray_labels(job) if not taken or name != taken.queue]:
            record.notes.append(f"Queue {listed(stray)} is named in a place that Kueue does not read for a {job.kind}.")
        decision = Decision(record, taken)
        if taken is None:
            return decision
        namespace = self._namespaces.get(job.namespace)
        labels = namespace.metadata.labels if namespace else None
        notes.note_unsure_management(job, taken, configuration, labels, record)
        record.findings += self._look_up(job, taken, labels, decision)
        decision.pod_set_requests = self._resource_mapping.pod_set_requests(
            job.namespace, [each.pod.spec for each in taken.sets], record
        )
        if queue := decision.queue:
            record.findings += self._cover(queue, taken, decision.pod_set_requests)
            if not record.findings:
                self._reserve(queue, taken, decision, charge)
        # What is sure decides before what rests on a guess.
        record.findings.sort(key=lambda each: not each.certain)
        for gap in self._gaps(job, decision):
            record.notes.append(gap.note)
            if gap.may_refuse:
                record.may_refuse.append(gap.note)
            if gap.topic:
                record.left_out.append(gap.topic)
        return decision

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

    def _cover(
        self, queue: ClusterQueue, taken: JobIntegration, pod_set_requests: list[PodRequests]
    ) -> Iterator[RefusalReason]:
        covered = queue.covered
        if "pods" in covered:
            for requests in pod_set_requests:
                requests.add("pods", NANO, "the pod itself")
        if self._config.resources.quota_check_strategy == "IgnoreUndeclared" and STRATEGY in self._config.gates:
            return
        seen = set(covered)
        for index, (each, requests) in enumerate(zip(taken.sets, pod_set_requests, strict=True)):
            for name, amount in requests.amounts.items():
                if amount * each.size and name not in seen:
                    seen.add(name)
                    yield flavors.not_covered(queue, index, name, requests, self._config.known)

    def _reserve(self, queue: ClusterQueue, taken: JobIntegration, decision: Decision, charge: bool) -> None:
        assigner = Assigner(
            queue, self._queues.flavors, [each.pod.spec for each in taken.sets], decision.pod_set_requests
        )
        sizes = [each.size for each in taken.sets]
        ledger = self._ledger if charge else copy.copy(self._ledger)
        decision.record.input_gaps += self._queues.input_gaps(queue)
        for copies, assignment in assigner.runs(ledger, sizes, taken.copies):
            if copies:
                decision.runs.append((copies, assignment))
            else:
                decision.refused = assignment
        if decision.refused is None:
            return
        decision.record.findings += flavors.findings(queue, taken, decision.refused, decision.admitted)
        if taken.unit:
            decision.at_most = sum(
                copies for copies, _ in assigner.runs(QuotaUsage(self._queues.tree), sizes, taken.copies)
            )
            decision.fits_now = (taken.sets[0].name, decision.admitted) if decision.admitted else None
        else:
            largest = max(reversed(range(len(sizes))), key=sizes.__getitem__)
            fewer = _most_that_fit(assigner, ledger, sizes, largest)
            decision.fits_now = (taken.sets[largest].name, fewer) if fewer else None

    def _gaps(self, job: Job, decision: Decision) -> Iterable[notes.UnsimulatedFeature]:
        yield from notes.of_configuration(self._config.configuration, decision.pod_set_requests)
        if decision.queue and (decision.runs or decision.refused):
            choices = (choice for _, run in decision.runs for each in run.sets for choice in each)
            chosen = {choice.chosen.flavor.name for choice in choices if choice.chosen}
            yield from notes.of_queue(decision.queue, self._queues, chosen)
            yield from notes.of_job(job, decision.queue)
            yield from notes.of_waiting(decision.queue) if decision.verdict == "waiting" else ()


def _most_that_fit(assigner: Assigner, ledger: QuotaUsage, sizes: list[int], index: int) -> int:
    low, high = 0, sizes[index] - 1
    while low < high:
        middle = (low + high + 1) // 2
        fits = assigner.assign(ledger, [*sizes[:index], middle, *sizes[index + 1 :]]).outcome is FlavorFit.FITS
        low, high = (middle, high) if fits else (low, middle - 1)
    return low
