"""What is configured and not simulated, so that the real outcome may differ."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from allocator.kube.paths import dig, text_at
from allocator.kueue.api import PREFIX, ClusterQueue, Configuration
from allocator.kueue.charges import PodRequests
from allocator.kueue.findings import Findings
from allocator.kueue.integrations import Job, JobIntegration
from allocator.kueue.queues import Queues, takes
from allocator.values.prose import listed

_CONTROLLERS = {f"{PREFIX}multikueue": "MultiKueue", f"{PREFIX}provisioning-request": "ProvisioningRequest"}
# These kinds turn on the integration for pods as well.
_POD_BASED = ("deployment", "statefulset", "leaderworkerset.x-k8s.io/leaderworkerset")


class UnsimulatedFeature(NamedTuple):
    """A feature that is not simulated, and a note on it. Most change only the order in which workloads get quota."""

    topic: str
    note: str
    may_refuse: bool = False


def of_configuration(
    configuration: Configuration, pod_set_requests: Sequence[PodRequests]
) -> Iterator[UnsimulatedFeature]:
    if _is_on(configuration.fair_sharing) or configuration.admission_fair_sharing is not None:
        yield UnsimulatedFeature("fair sharing", "Fair sharing is configured. It may put other workloads first.")
    if _is_on(configuration.wait_for_pods_ready):
        note = "Under waitForPodsReady, Kueue takes the quota back if the pods are not ready in time."
        yield UnsimulatedFeature("waitForPodsReady", note)
    if rules := configuration.resources.transformations:
        inputs = [text_at(rule, "input") for rule in (rules if isinstance(rules, list) else ())]
        applies = any(name in requests.amounts for name in inputs for requests in pod_set_requests)
        note = "Resource transformations are configured, so the real charges may differ."
        yield UnsimulatedFeature("resource transformations", note, may_refuse=applies)
    if configuration.multi_kueue:
        yield UnsimulatedFeature(
            "MultiKueue", "MultiKueue is configured, so the workload may be sent to another cluster."
        )
    if configuration.managed_jobs_namespace_selector is not None:
        note = "managedJobsNamespaceSelector limits the namespaces that Kueue manages."
        yield UnsimulatedFeature("managedJobsNamespaceSelector", note)


def _is_on(section: object) -> bool:
    """In v1beta1 a section has `enable`; in v1beta2 its presence says so."""
    return isinstance(section, dict) and bool(section.get("enable", True))


def of_queue(queue: ClusterQueue, queues: Queues, chosen: set[str]) -> Iterator[UnsimulatedFeature]:
    """`chosen` are the flavors that the workload was given."""
    spec, name = queue.spec, f"ClusterQueue {queue.name}"
    if checks := admission_checks(queue):
        kinds = [kind for check in checks if (kind := _CONTROLLERS.get(queues.controllers.get(check, "")))]
        named = listed(checks) + (f"; {listed(dict.fromkeys(kinds))}" if kinds else "")
        note = f"{name} has admission checks ({named}), which must pass too and are not simulated."
        yield UnsimulatedFeature("admission checks", note, may_refuse=True)
    if spec.queueing_strategy == "StrictFIFO":
        note = f"{name} is StrictFIFO: an older workload that does not fit holds up those behind it."
        yield UnsimulatedFeature("StrictFIFO", note, may_refuse=bool(queue.status.pending_workloads))
    if spec.fair_sharing or text_at(spec.admission_scope, "admissionMode") == "UsageBasedAdmissionFairSharing":
        yield UnsimulatedFeature(
            "fair sharing", f"{name} has fair sharing settings, which may put other workloads first."
        )
    if spec.concurrent_admission_policy is not None:
        note = f"{name} has concurrent admission, so the workload may move to another flavor."
        yield UnsimulatedFeature("concurrent admission", note)
    if aware := [each for each in queue.flavors if each in queues.flavors and queues.flavors[each].spec.topology_name]:
        note = f"Kueue also needs room in the topology of flavor {listed(aware)}."
        yield UnsimulatedFeature("topology-aware scheduling", note, may_refuse=not chosen.isdisjoint(aware))


def admission_checks(queue: ClusterQueue) -> list[str]:
    rules = dig(queue.spec.admission_checks_strategy, "admissionChecks")
    return [*queue.spec.admission_checks, *(text_at(rule, "name") for rule in (rules if type(rules) is list else ()))]


def of_waiting(queue: ClusterQueue) -> Iterator[UnsimulatedFeature]:
    paths = ("reclaimWithinCohort",), ("withinClusterQueue",), ("borrowWithinCohort", "policy")
    policies = {path[0]: text_at(queue.spec.preemption, *path) for path in paths}
    if allowed := [f"{name}: {policy}" for name, policy in policies.items() if policy not in ("", "Never")]:
        yield UnsimulatedFeature(
            "preemption", f"Kueue may evict other workloads to admit this one sooner ({', '.join(allowed)})."
        )


def of_job(job: Job, queue: ClusterQueue) -> Iterator[UnsimulatedFeature]:
    holders = (job.document, dig(job.document, "spec", "jobTemplate"))
    marks = {key for each in holders for part in ("labels", "annotations") for key in dig(each, "metadata", part) or ()}
    marks |= {key for each in job.sets for key in (*each.pod.metadata.labels, *each.pod.metadata.annotations)}
    sets = (dig(job.document, "spec", "podSets") or ()) if job.kind == "Workload" else ()
    if f"{PREFIX}job-min-parallelism" in marks or any(dig(each, "minCount") for each in sets):
        yield UnsimulatedFeature(
            "partial admission", "The workload allows partial admission, so Kueue may admit it with fewer pods."
        )
    if f"{PREFIX}elastic-job" in marks:
        yield UnsimulatedFeature("elastic admission", "The workload is elastic, so Kueue may admit it in slices.")
    if f"{PREFIX}pod-group-name" in marks and job.kind != "Workload":
        note = "The pod is in a pod group, which Kueue admits as a whole; here it is checked alone."
        yield UnsimulatedFeature("pod groups", note, may_refuse=True)
    if f"{PREFIX}prebuilt-workload-name" in marks and job.kind != "Workload":
        note = "The workload names a prebuilt Workload, whose own pod sets are what Kueue charges."
        yield UnsimulatedFeature("prebuilt Workloads", note, may_refuse=True)
    if any(key.startswith(f"{PREFIX}podset-") and key.endswith("-topology") for key in marks) or any(
        dig(each, "topologyRequest", level) for each in sets for level in ("required", "preferred")
    ):
        note = "The pods ask for a topology, for which Kueue needs a flavor that has one."
        yield UnsimulatedFeature("topology-aware scheduling", note, may_refuse=True)
    if dig(job.document, "status", "reclaimablePods"):
        yield UnsimulatedFeature(
            "reclaimable pods", "Some of the Workload's pods are reclaimable, so Kueue charges for fewer."
        )


def note_unsure_management(
    job: Job, taken: JobIntegration, configuration: Configuration, labels: Mapping[str, str] | None, record: Findings
) -> None:
    """Where the Configuration suggests that Kueue would not look at the job at all."""
    if not taken.framework:
        return
    enabled = dig(configuration.integrations, "frameworks")
    wanted = (taken.framework, *(_POD_BASED if taken.framework == "pod" else ()))
    if isinstance(enabled, list) and not any(name in enabled for name in wanted):
        record.input_gaps.append(
            f"Kueue's integrations.frameworks lacks {taken.framework}, so it may not manage this workload."
        )
    selector = configuration.managed_jobs_namespace_selector
    if selector is None:
        outside = job.namespace in ("kube-system", configuration.namespace)
    else:
        outside = takes(selector, job.namespace, labels) is False
    if outside:
        record.input_gaps.append(
            f"Namespace {job.namespace} is outside managedJobsNamespaceSelector, so Kueue may not manage this workload."
        )
