"""What is configured and not simulated, so that the real outcome may differ."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from allocator.kube.paths import dig, text_at
from allocator.kueue.api import PREFIX, ClusterQueue, Configuration
from allocator.kueue.findings import Findings
from allocator.kueue.flavors import Assignment
from allocator.kueue.integrations import Job, JobIntegration
from allocator.kueue.preemption import Preemptor
from allocator.kueue.queues import Queues
from allocator.kueue.settings import EffectiveConfig
from allocator.values.prose import listed

_CONTROLLERS = {f"{PREFIX}multikueue": "MultiKueue", f"{PREFIX}provisioning-request": "ProvisioningRequest"}
# These kinds turn on the integration for pods as well.
_POD_BASED = ("deployment", "statefulset", "leaderworkerset.x-k8s.io/leaderworkerset")


class UnsimulatedFeature(NamedTuple):
    """A feature that is not simulated, and a note on it. Most change only the order in which workloads get quota."""

    topic: str
    note: str
    may_refuse: bool = False


def of_configuration(config: EffectiveConfig) -> Iterator[UnsimulatedFeature]:
    configuration = config.configuration
    if config.fair_sharing or configuration.admission_fair_sharing is not None:
        yield UnsimulatedFeature("the order under fair sharing", "Fair sharing may put other pending workloads first.")
    if _is_on(configuration.wait_for_pods_ready):
        note = "Under waitForPodsReady, Kueue takes the quota back if the pods are not ready in time."
        yield UnsimulatedFeature("waitForPodsReady", note)
    if configuration.multi_kueue:
        note = "MultiKueue is configured, so the workload may be sent to another cluster."
        yield UnsimulatedFeature("MultiKueue", note)


def _is_on(section: object) -> bool:
    """In v1beta1 a section has `enable`; in v1beta2 its presence says so."""
    return isinstance(section, dict) and bool(section.get("enable", True))


def of_assignment(
    job: Job, runs: Sequence[tuple[int, Assignment]], queue: ClusterQueue, queues: Queues, simulated: Collection[str]
) -> Iterator[UnsimulatedFeature]:
    """`simulated` are the flavors whose topology was checked."""
    yield from (*_of_queue(queue, queues), *_of_job(job))
    chosen = (choice.chosen.flavor for _, run in runs for each in run.sets for choice in each if choice.chosen)
    if unchecked := sorted({each.name for each in chosen if each.spec.topology_name and each.name not in simulated}):
        note = f"Kueue also needs room in the topology of flavor {listed(unchecked)}, which is not checked here."
        yield UnsimulatedFeature("this topology", note, may_refuse=True)


def delays_topology(queue: ClusterQueue, queues: Queues) -> bool:
    """Kueue then assigns domains only once the nodes exist, or in another cluster."""
    return any(queues.controllers.get(check) in _CONTROLLERS for check in admission_checks(queue))


def _of_queue(queue: ClusterQueue, queues: Queues) -> Iterator[UnsimulatedFeature]:
    spec, name = queue.spec, f"ClusterQueue {queue.name}"
    if checks := admission_checks(queue):
        kinds = [kind for check in checks if (kind := _CONTROLLERS.get(queues.controllers.get(check, "")))]
        named = listed(checks) + (f"; {listed(dict.fromkeys(kinds))}" if kinds else "")
        note = f"{name} has admission checks ({named}), which must pass too and are not simulated."
        yield UnsimulatedFeature("admission checks", note, may_refuse=True)
    if spec.queueing_strategy == "StrictFIFO":
        note = f"{name} is StrictFIFO: an older workload that does not fit holds up those behind it."
        yield UnsimulatedFeature("StrictFIFO", note, may_refuse=bool(queue.status.pending_workloads))
    if text_at(spec.admission_scope, "admissionMode") == "UsageBasedAdmissionFairSharing":
        yield UnsimulatedFeature("the order under fair sharing", f"{name} may put other pending workloads first.")
    if spec.concurrent_admission_policy is not None:
        note = f"{name} has concurrent admission, so the workload may move to another flavor."
        yield UnsimulatedFeature("concurrent admission", note)


def admission_checks(queue: ClusterQueue) -> list[str]:
    rules = dig(queue.spec.admission_checks_strategy, "admissionChecks")
    return [*queue.spec.admission_checks, *(text_at(rule, "name") for rule in (rules if type(rules) is list else ()))]


def of_waiting(preemptor: Preemptor, has_workloads: bool) -> Iterator[UnsimulatedFeature]:
    if preemptor.has_policy and (preemptor.priority is None or not has_workloads):
        gap = "its priority is not known" if has_workloads else "the snapshot lacks the Workloads that hold the quota"
        yield UnsimulatedFeature("preemption", f"Kueue may evict other workloads to admit this one sooner, but {gap}.")


def _of_job(job: Job) -> Iterator[UnsimulatedFeature]:
    holders = (job.document, dig(job.document, "spec", "jobTemplate"))
    marks = {key for each in holders for part in ("labels", "annotations") for key in dig(each, "metadata", part) or ()}
    marks |= {key for each in job.sets for key in (*each.pod.metadata.labels, *each.pod.metadata.annotations)}
    if f"{PREFIX}elastic-job" in marks:
        yield UnsimulatedFeature("elastic admission", "The workload is elastic, so Kueue may admit it in slices.")
    if f"{PREFIX}pod-group-name" in marks and job.kind != "Workload":
        note = "The pod is in a pod group, which Kueue admits as a whole; here it is checked alone."
        yield UnsimulatedFeature("pod groups", note, may_refuse=True)
    if f"{PREFIX}prebuilt-workload-name" in marks and job.kind != "Workload":
        note = "The workload names a prebuilt Workload, whose own pod sets are what Kueue charges."
        yield UnsimulatedFeature("prebuilt Workloads", note, may_refuse=True)
    if dig(job.document, "status", "reclaimablePods"):
        yield UnsimulatedFeature(
            "reclaimable pods", "Some of the Workload's pods are reclaimable, so Kueue charges for fewer."
        )


def note_disabled_framework(taken: JobIntegration, configuration: Configuration, record: Findings) -> None:
    enabled = dig(configuration.integrations, "frameworks")
    wanted = (taken.framework, *(_POD_BASED if taken.framework == "pod" else ()))
    if isinstance(enabled, list) and not any(name in enabled for name in wanted):
        record.input_gaps.append(
            f"Kueue's integrations.frameworks lacks {taken.framework}, so it may not manage this workload."
        )
