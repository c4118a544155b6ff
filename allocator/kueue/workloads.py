"""Kueue's own Workload objects: their pods, and what they say of the pods that exist."""

import re
from collections.abc import Iterable, Iterator

from allocator import kube
from allocator.kube.core import Pod
from allocator.kube.decoding import Undecodable
from allocator.kube.kinds import generated_name
from allocator.kube.paths import Raw, dig
from allocator.kube.workloads import MAX_REPLICAS, PodSetSource, pod_set
from allocator.kueue.api import PREFIX, QUEUE_LABEL, Status, Workload
from allocator.kueue.findings import RefusalReason
from allocator.kueue.queues import problem_with
from allocator.kueue.reservations import Reservation, reservation_of
from allocator.kueue.schema import inspect, typed
from allocator.report.kueue import KueueResult, WorkloadCondition
from allocator.values.prose import listed

GATE = f"{PREFIX}admission"
_NAMING_MARKS = (f"{PREFIX}workload", f"{PREFIX}prebuilt-workload-name", f"{PREFIX}pod-group-name")
# Labels by which a pod names an owner that is not its direct one.
_ANCESTORS = {
    "jobset.sigs.k8s.io/jobset-name": ("JobSet", "TrainJob"),
    "training.kubeflow.org/job-name": ("MPIJob",),
    "workload.codeflare.dev/appwrapper": ("AppWrapper",),
}


def as_workload(raw: Raw, serial: int = 1) -> kube.WorkloadManifest:
    """A Workload's pods, like those of any other kind. Raises Undecodable."""
    top = inspect({name: value for name, value in raw.items() if name != "status"}, "Workload", strict=False)
    if top.review.faults:
        raise Undecodable(*top.review.faults[0], [])
    read = typed(top.value, Workload)
    if sum(each.count for each in read.spec.pod_sets) > MAX_REPLICAS:
        raise Undecodable(("spec", "podSets"), f"at most {MAX_REPLICAS:,} pods can be simulated", [])
    name = read.name or generated_name(read.metadata.generate_name, serial)
    metadata = top.value.get("metadata", {}) | {"name": name, "namespace": read.namespace}
    document, sets = top.value | {"metadata": metadata}, []
    for index, each in enumerate(read.spec.pod_sets):
        path = "spec", "podSets", index
        if each.count < 0 or not dig(document, *path, "template", "spec"):
            raise Undecodable(path, "needs a pod template, and a count of at least 0", [])
        names = f"{name}-{each.name}".replace("{", "{{").replace("}", "}}") + "-{}"
        sets.append(
            pod_set(
                document, PodSetSource(each.name, (*path, "template"), each.count, (*path, "count"), names.format, {})
            )
        )
    if not sets:
        raise Undecodable(("spec", "podSets"), "`podSets` is required", [])
    return kube.WorkloadManifest(
        "Workload", read.namespace, name, tuple(sets), document | {"status": raw.get("status") or {}}
    )


def said(status: Status) -> list[WorkloadCondition]:
    return [WorkloadCondition(each.type, each.status, each.reason, each.message) for each in status.conditions]


def stopping_checks(workload: Workload) -> Iterator[RefusalReason]:
    """The admission checks that a Workload with quota waits for, or that have taken its quota away."""
    status = workload.status
    evicted = status.condition("Evicted")
    if status.condition("Admitted") and not evicted:
        return
    # On an eviction Kueue sets each check back to Pending, and notes the earlier state in its message.
    by_check = evicted and "AdmissionCheck" in evicted.reason + evicted.message
    for check in status.admission_checks:
        has_failed = check.state in ("Retry", "Rejected") or (by_check and re.search("Retry|Rejected", check.message))
        if has_failed or (workload.holds_quota and check.state != "Ready"):
            lead = (
                f"It {'is losing' if workload.holds_quota else 'lost'} its quota to"
                if has_failed
                else "It holds quota, and waits for"
            )
            words = " ".join(check.message.replace("`", "'").split())[:500].removesuffix(".")
            message = f"{lead} admission check {check.name}, whose state is {check.state or 'Pending'}"
            message += f': "{words}".' if words else "."
            yield RefusalReason(
                "AdmissionCheckFailed" if has_failed else "AdmissionCheckPending",
                message,
                facts={
                    "check": check.name,
                    "state": check.state,
                    "said": check.message,
                    "since": check.last_transition_time,
                },
                is_temporary=workload.spec.active and check.state != "Rejected",
            )


class Workloads:
    """The unfinished Workloads of a snapshot. `waiting` are those that lack quota, or that an admission check stops.

    `states` says of each, finished ones too, whether it is `admitted`, `finished`, `deactivated` or `pending`.
    `reservations` are those of the ones that hold quota.
    """

    def __init__(self, raws: Iterable[Raw]) -> None:
        self.skipped: list[kube.Problem] = []
        self.waiting: list[kube.WorkloadManifest] = []
        self.states: dict[str, str] = {}
        self.reservations: list[Reservation] = []
        self._by_key: dict[tuple[str, str, str], Workload] = {}
        for raw in raws:
            try:
                self._add(typed(raw, Workload), raw)
            except Undecodable as error:
                self.skipped.append(problem_with(raw, error))

    def _add(self, workload: Workload, raw: Raw) -> None:
        name = f"{workload.namespace}/{workload.name}"
        if workload.status.condition("Finished"):
            self.states[name] = "finished"
            return
        self.states[name] = "admitted" if workload.holds_quota else "pending" if workload.spec.active else "deactivated"
        owners = [(owner.kind, workload.namespace, owner.name) for owner in workload.metadata.owner_references]
        for key in (workload.key, *owners):
            if key not in self._by_key or workload.holds_quota:
                self._by_key[key] = workload
        if reservation := reservation_of(workload, raw):
            self.reservations.append(reservation)
        if (workload.spec.active and not workload.holds_quota) or any(stopping_checks(workload)):
            self.waiting.append(as_workload(raw))

    def is_assigned(self, pod: Pod) -> bool:
        """Whether a topology assignment accounts for the pod."""
        if any(key.startswith(f"{PREFIX}podset-") and "-topology" in key for key in pod.metadata.annotations):
            return True
        workload = self.of_pod(pod) if self._by_key else None
        admission = workload.status.admission if workload else None
        return bool(admission and any(each.topology_assignment for each in admission.pod_set_assignments))

    def of_pod(self, pod: Pod) -> Workload | None:
        return next((self._by_key[key] for key in _keys(pod) if key in self._by_key), None)

    def result_for(self, pod: Pod) -> KueueResult | None:
        """For a pod whose Workload holds quota, or that Kueue's gate holds back. None for any other."""
        gated = any(gate.name == GATE for gate in pod.spec.scheduling_gates)
        workload = self.of_pod(pod)
        if not gated and not (workload and workload.holds_quota):
            return None
        if workload is None:
            summary = f"Kueue holds it back with the scheduling gate {GATE}. Its Workload is not in the snapshot."
            return KueueResult("waiting", summary, local_queue=pod.metadata.labels.get(QUEUE_LABEL))
        name, queue = f"{workload.namespace}/{workload.name}", workload.spec.queue_name
        if workload.holds_quota:
            result = _holding_quota(workload, name, gated)
        else:
            state = f"waits for quota in LocalQueue {queue}" if workload.spec.active else "is deactivated"
            result = KueueResult("waiting", f"Kueue holds it back: its Workload {name} {state}.")
        result.workload, result.local_queue, result.kueue_said = name, queue or None, said(workload.status)
        return result


def has_topology_assignment(pod: Pod) -> bool:
    return f"{PREFIX}tas" in pod.metadata.labels


def is_placed_by_kueue(pod: Pod) -> bool:
    """Whether Kueue admits the pod by itself, or chooses its node."""
    return pod.metadata.labels.get(f"{PREFIX}managed") == "true" or has_topology_assignment(pod)


def _holding_quota(workload: Workload, name: str, gated: bool) -> KueueResult:
    admission, summary = workload.status.admission, f"Its Workload {name} holds quota"
    queue, assignments = (admission.cluster_queue, admission.pod_set_assignments) if admission else ("", ())
    if queue:
        summary += f" in ClusterQueue {queue}"
    if flavors := dict.fromkeys(flavor for each in assignments for flavor in each.flavors.values()):
        summary += f" (flavor {listed(flavors)})"
    if gated and not workload.status.condition("Admitted"):
        summary += ", and waits for admission checks"
    return KueueResult("admitted", f"{summary}.", cluster_queue=queue or None)


def _keys(pod: Pod) -> Iterator[tuple[str, str, str]]:
    marks, namespace = pod.metadata.labels | pod.metadata.annotations, pod.namespace
    yield from (("Workload", namespace, marks[mark]) for mark in _NAMING_MARKS if mark in marks)
    yield pod.key
    # The Workloads of these two stand for some of their pods, and are named by those pods.
    owners = (each for each in pod.metadata.owner_references if each.kind not in ("StatefulSet", "LeaderWorkerSet"))
    yield from ((owner.kind, namespace, owner.name) for owner in owners)
    yield from ((kind, namespace, marks[mark]) for mark, kinds in _ANCESTORS.items() if mark in marks for kind in kinds)
