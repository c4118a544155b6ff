"""The reasons that the cluster itself gives for a workload that has not started: conditions and events."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from allocator.cluster.cluster import Cluster
from allocator.cluster.missing_pods import LONGEST_SILENCE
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
_KARPENTERS_OPENING = "Failed to schedule pod"
# `0/10 nodes are available: 3 Insufficient cpu, 7 cannot allocate all claims. preemption: ...`
_FIT_ERROR = re.compile(r"0/\d+ nodes are available: (.*?)(?:\. |\.?$)", re.DOTALL)
_SIMULATED_FILTERS = (
    *(each.value[1].partition("{")[0] for each in Filter),
    "node(s) had untolerated taint",
    "node(s) didn't match the requested node name",
    "Too many pods",
    "cannot allocate all claims",
    "invalid resource pools were encountered",
)


_VOLUME_FILTERS = tuple(each.value[1] for each in Filter if each.code.startswith("Volume"))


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
        message = _kueue_disagrees(workload, verdict)
    elif workload.kind == "Pod" and scheduling.first:
        reasons = _pod_reasons(workload.sets[0].pod, cluster)
        if reason := next((each for each in reasons if not _accounts_for(scheduling, verdict, each)), None):
            message = f"{reason.quote} That cannot be reproduced from this snapshot."
    if not message and verdict == "schedulable" and workload.kind in ("Pod", "Workload"):
        message = _silence(workload, cluster)
    return Uncertainty("ClusterDisagrees", message, "ClusterDisagrees") if message else None


def _pod_reasons(pod: Pod, cluster: Cluster) -> Iterator[ClusterReason]:
    """The scheduler's latest word on a pending pod, then the latest warning from each other source."""
    warnings = warnings_of(pod, cluster)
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
        yield reason_in(warnings[0])
    if by_karpenter:
        yield ClusterReason("Karpenter", by_karpenter[0].message, by_karpenter[0].last_timestamp)


def warnings_of(pod: Pod, cluster: Cluster) -> list[Event]:
    """Latest first. A trimmed event may have lost its type."""
    return [each for each in cluster.events_of(pod) if each.type == "Warning" or each.reason.startswith("Failed")]


def reason_in(event: Event) -> ClusterReason:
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
    if verdict == "preempting":  # unless the scheduler has looked for victims, and found none
        return stuck.nominated_node is not None or "preemption: 0/" not in reason.message
    if scheduling.gang_count:  # each scheduler of gangs has its own words for that
        return True
    if stuck.blocked or verdict == "error" or not stuck.nodes:
        return True  # No node is tried, so the scheduler has nothing to say about other filters.
    failure = _FIT_ERROR.match(reason.message)
    if failure is None:
        return False
    if reason.message.startswith(stuck.scheduler_message(scheduling.stuck_pod) or "\0"):
        return True
    texts = [re.sub(r"^\d+ ", "", each) for each in re.split(r", (?=\d+ )", failure[1])]
    unchecked = () if stuck.volumes and not stuck.volumes.passed_over else _VOLUME_FILTERS
    return all(each.startswith(_SIMULATED_FILTERS) and not each.startswith(unchecked) for each in texts)


def _kueue_disagrees(workload: Workload, verdict: str) -> str:
    """For a Workload that gets quota by our rules."""
    status = typed(workload.document, api.Workload).status
    refusal = status.condition("QuotaReserved", "False")
    if refusal is None or not (refusal.message or refusal.reason):
        return ""
    if verdict == "preempting" and "Pending the preemption" in refusal.message:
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
    if since is None or now is None or now - since <= LONGEST_SILENCE:
        return ""
    return (
        f"It was created at {created}, and {duration(now - since)} later {who} had given no reason. "
        f"Check that {who} is running."
    )
