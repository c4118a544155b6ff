"""The reasons that the cluster itself gives for a workload that has not started: conditions and events."""

import re
from collections.abc import Iterator
from datetime import timedelta
from typing import NamedTuple

from allocator.cluster.cluster import Cluster
from allocator.kube import Uncertainty
from allocator.kube.core import Event, Pod
from allocator.kube.meta import parse_time
from allocator.kube.paths import text_at
from allocator.kueue import api
from allocator.kueue.schema import typed
from allocator.nodes.rejections import Filter
from allocator.scheduler.schedule import ScheduleResult
from allocator.scheduler.workloads import Workload
from allocator.values.prose import duration

_LONGEST_QUOTE = 500
_LONGEST_SILENCE = timedelta(minutes=5)
_KARPENTERS_OPENING = "Failed to schedule pod"
_STARTING = ("", "ContainerCreating", "PodInitializing")
# `0/10 nodes are available: 3 Insufficient cpu, 7 cannot allocate all claims. preemption: ...`
_FIT_ERROR = re.compile(r"0/\d+ nodes are available: (.*?)(?:\. |\.?$)", re.DOTALL)
_SIMULATED_FILTERS = (
    *(each.value[1] for each in Filter),
    "node(s) had untolerated taint",
    "node(s) didn't match the requested node name",
    "Too many pods",
    "cannot allocate all claims",
    "invalid resource pools were encountered",
)


class ClusterReason(NamedTuple):
    """What one part of the cluster says about a workload, and when it last said so."""

    source: str
    message: str
    time: str = ""

    @property
    def quote(self) -> str:
        text = " ".join(self.message.replace("`", "'").split())
        if len(text) > _LONGEST_QUOTE:
            text = f"{text[:_LONGEST_QUOTE]}…"
        when = f"at {self.time[:40]}" if self.time else "at a time that is not recorded"
        return f'{self.source} said {when}: "{text.removesuffix(".")}".'


def disagreement(cluster: Cluster, workload: Workload, scheduling: ScheduleResult, verdict: str) -> Uncertainty | None:
    """For a workload of the snapshot, a reason that the cluster gives and that our own answer does not account for."""
    message = ""
    if workload.kind == "Workload" and scheduling.workload.sets:
        message = _kueue_disagrees(workload)
    elif workload.kind == "Pod" and scheduling.first:
        reasons = _pod_reasons(workload.sets[0].pod, cluster)
        if reason := next((each for each in reasons if not _accounts_for(scheduling, verdict, each)), None):
            message = f"{reason.quote} That cannot be reproduced from this snapshot."
    if not message and verdict == "schedulable" and workload.kind in ("Pod", "Workload"):
        message = _silence(workload, cluster)
    return Uncertainty("ClusterDisagrees", message, "ClusterDisagrees") if message else None


def _pod_reasons(pod: Pod, cluster: Cluster) -> Iterator[ClusterReason]:
    """The scheduler's latest word on a pending pod, then the latest warning from each other source."""
    warnings = _warnings(pod, cluster)
    by_karpenter = [each for each in warnings if each.message.startswith(_KARPENTERS_OPENING)]
    cycles = [each for each in warnings if each.reason == "FailedScheduling" and each not in by_karpenter]
    own = pod.spec.scheduler_name
    scheduler = "The scheduler" if own == "default-scheduler" else f"Scheduler {own}"
    condition = pod.condition("PodScheduled")
    if condition and condition.status == "False":
        # The condition keeps the time of the first failure, and an event has that of the last.
        repeated = (each.last_timestamp for each in cycles if each.message == condition.message)
        time = next(repeated, "") or condition.last_transition_time
        yield ClusterReason(scheduler, condition.message or condition.reason or "PodScheduled is False", time)
    elif cycles:
        yield ClusterReason(scheduler, cycles[0].message, cycles[0].last_timestamp)
    elif warnings and not by_karpenter:
        yield _of_event(warnings[0])
    if by_karpenter:
        yield ClusterReason("Karpenter", by_karpenter[0].message, by_karpenter[0].last_timestamp)


def _warnings(pod: Pod, cluster: Cluster) -> list[Event]:
    """Latest first. A trimmed event may have lost its type."""
    return [each for each in cluster.events_of(pod) if each.type == "Warning" or each.reason.startswith("Failed")]


def _of_event(event: Event) -> ClusterReason:
    return ClusterReason(f"Event {event.reason}", event.message, event.last_timestamp)


def _accounts_for(scheduling: ScheduleResult, verdict: str, reason: ClusterReason) -> bool:
    """Whether the pod fails here too, and the reason names only checks that are simulated.

    The counts need not agree, since the cluster may have changed after the scheduler's last attempt.
    """
    stuck = scheduling.stuck
    if stuck is None:
        return False
    if reason.source == "Karpenter":
        return verdict != "provisionable"
    if stuck.blocked or verdict == "error" or not stuck.nodes:
        return True  # No node is tried, so the scheduler has nothing to say about other filters.
    failure = _FIT_ERROR.match(reason.message)
    if failure is None:
        return False
    if reason.message.startswith(stuck.scheduler_message(scheduling.stuck_pod) or "\0"):
        return True
    texts = [re.sub(r"^\d+ ", "", each) for each in re.split(r", (?=\d+ )", failure[1])]
    return all(each.startswith(_SIMULATED_FILTERS) for each in texts)


def _kueue_disagrees(workload: Workload) -> str:
    """For a Workload that gets quota by our rules."""
    status = typed(workload.document, api.Workload).status
    refusal = status.condition("QuotaReserved", "False")
    if refusal is None or not (refusal.message or refusal.reason):
        return ""
    quote = ClusterReason("Kueue", refusal.message or refusal.reason, refusal.last_transition_time).quote
    message = f"{quote} That cannot be reproduced from this snapshot."
    if "not mapped" in refusal.message:
        message += " Kueue reads its Configuration only when it starts, so it may need a restart."
    return message


def _silence(workload: Workload, cluster: Cluster) -> str:
    """For a workload that fits and has no reason, but has waited for too long to be merely new."""
    if workload.kind == "Pod":
        created, who = workload.sets[0].pod.metadata.creation_timestamp, "its scheduler"
    else:
        created, who = text_at(workload.document, "metadata", "creationTimestamp"), "Kueue"
    since, now = parse_time(created), cluster.collected_at
    if since is None or now is None or now - since <= _LONGEST_SILENCE:
        return ""
    return (
        f"It was created at {created}, and {duration(now - since)} later {who} had given no reason. "
        f"Check that {who} is running."
    )


class NotStartedObject(NamedTuple):
    """An object that is outside the simulated stages, and that the cluster says is not starting."""

    key: tuple[str, str, str]
    message: str
    pod: Pod | None = None


def not_started(cluster: Cluster) -> Iterator[NotStartedObject]:
    """Pods that have a node, Workloads that have quota, and controllers that cannot create their pods."""
    for pod in cluster.objects.pods:
        if message := kubelet_reason(pod, cluster):
            yield NotStartedObject(pod.key, message, pod)
    for workload, check in cluster.kueue.workloads.awaiting_checks:
        state = ": ".join(filter(None, [check.state, check.message]))
        quote = ClusterReason(f"Admission check {check.name}", state, check.last_transition_time).quote
        yield NotStartedObject(
            workload.key, f"{quote} The Workload holds quota, and admission checks are not simulated."
        )
    failures = {
        key: event for key, events in cluster.events.items() for event in events[::-1] if event.reason == "FailedCreate"
    }
    newest = _newest_pods(cluster) if failures else {}
    for key, event in failures.items():
        # A pod that was created after the failure shows that it is over.
        if key not in newest or newest[key] <= event.last_timestamp:
            yield NotStartedObject(key, f"{_of_event(event).quote} Creating pods is not simulated.")


def kubelet_reason(pod: Pod, cluster: Cluster) -> str:
    """Why a pod that has a node is still pending; empty if it is not, or if it seems to be starting normally."""
    if not pod.spec.node_name or pod.status.phase != "Pending" or pod.metadata.deletion_timestamp:
        return ""
    ending = f"It is bound to {pod.spec.node_name}, and what happens on a node is not simulated."
    for status in (*pod.status.init_container_statuses, *pod.status.container_statuses):
        if status.state and status.state.waiting and status.state.waiting.reason not in _STARTING:
            return f"Container {status.name} is waiting: {status.state.waiting.reason}. {ending}"
    before_binding = ("FailedScheduling", "FailedResourceClaimCreation", "FailedBinding", "Unschedulable")
    event = next((each for each in _warnings(pod, cluster) if each.reason not in before_binding), None)
    return f"{_of_event(event).quote} {ending}" if event else ""


def _newest_pods(cluster: Cluster) -> dict[tuple[str, str, str], str]:
    """For each owner, when its newest pod was created."""
    newest: dict[tuple[str, str, str], str] = {}
    for pod in cluster.objects.pods:
        for owner in pod.metadata.owner_references:
            key = owner.kind, pod.namespace, owner.name
            newest[key] = max(newest.get(key, ""), pod.metadata.creation_timestamp)
    return newest
