"""The controllers of a snapshot that have fewer pods than they want."""

from collections.abc import Iterator
from datetime import timedelta
from typing import NamedTuple

from allocator.cluster.budgets import is_healthy
from allocator.cluster.cluster import Cluster
from allocator.cluster.state import is_finished
from allocator.kube.core import Event, Pod
from allocator.kube.objects import ObjectKey
from allocator.kube.paths import Raw, dig, list_at, number_at, text_at

FAILURE_EVENTS = ("FailedCreate", "FailedCreatePod", "FailedToCreateHeadPod", "FailedToCreateWorkerPod")
LONGEST_SILENCE = timedelta(minutes=5)
_ENDINGS = ("Complete", "Completed", "Succeeded", "Failed", "FailureTarget", "SuccessCriteriaMet")


class MissingPods(NamedTuple):
    """A controller that lacks pods. `wanted` is 0 if only its events tell of that.

    `said` is the cluster's reason, if it gives one. It `is_overdue` if it has had no pod for a long time.
    """

    controller: ObjectKey
    raw: Raw | None
    wanted: int
    existing: int
    said: str = ""
    time: str = ""
    since: str = ""
    is_overdue: bool = False


def missing_pods(cluster: Cluster) -> Iterator[MissingPods]:
    known = cluster.controllers.by_key
    failing = [key for key, events in cluster.events.items() if any(each.reason in FAILURE_EVENTS for each in events)]
    for key in dict.fromkeys([*known, *failing]):
        raw = known.get(key)
        if not (raw and _is_at_rest(raw)) and (missing := _missing(cluster, key, raw)):
            yield missing


def _missing(cluster: Cluster, key: ObjectKey, raw: Raw | None) -> MissingPods | None:
    pods = cluster.controllers.pods_of(key)
    live = [pod for pod in pods if not (is_finished(pod) or pod.metadata.deletion_timestamp)]
    # The lists of a dump are not of one instant, so a pod that the status counts may be absent from it.
    counted = (number_at(raw, "status", field) for field in ("replicas", "active", "currentNumberScheduled"))
    existing, wanted = max(len(live), *counted), _wanted(raw, live)
    if wanted is not None and existing >= wanted:
        return None
    missing = MissingPods(key, raw, wanted or 0, existing)
    if event := _current_failure(cluster, key, raw, pods):
        return missing._replace(
            said=event.message, time=event.last_timestamp, since=event.first_timestamp or event.last_timestamp
        )
    if key in cluster.controllers.children:  # then it is they that lack the pods
        return None
    for condition in _true_conditions(raw):
        if condition.get("type") == "ReplicaFailure":
            time = text_at(condition, "lastTransitionTime")
            return missing._replace(said=text_at(condition, "message") or "ReplicaFailure", time=time, since=time)
    started = text_at(raw, "status", "startTime") or text_at(raw, "metadata", "creationTimestamp")
    # An operator that has written a status may be waiting on purpose, and so may a Job after a failure.
    has_begun = (
        pods or existing or number_at(raw, "status", "failed") or (wanted is None and dig(raw, "status") is not None)
    )
    if has_begun or not (dig(raw, "spec") and cluster.lists_pods):
        return missing if wanted else None
    age = cluster.age_of(started)
    return missing._replace(since=started, is_overdue=key[0] != "CronJob" and age is not None and age > LONGEST_SILENCE)


def _current_failure(cluster: Cluster, key: ObjectKey, raw: Raw | None, pods: list[Pod]) -> Event | None:
    """A pod that was created after the failure shows that it is over."""
    uid, newest = text_at(raw, "metadata", "uid"), max((pod.metadata.creation_timestamp for pod in pods), default="")
    for event in cluster.events.get(key, ()):
        if event.reason in FAILURE_EVENTS and (not uid or event.involved_object.uid in ("", uid)):
            return event if newest <= event.last_timestamp else None
    return None


def _true_conditions(raw: Raw | None) -> list[Raw]:
    return [each for each in list_at(raw, "status", "conditions") if dig(each, "status") == "True"]


def _is_at_rest(raw: Raw) -> bool:
    """Whether it is being deleted, is suspended, has ended, or is run in another cluster."""
    spec = raw.get("spec")
    return bool(
        dig(raw, "metadata", "deletionTimestamp")
        or dig(spec, "suspend")
        or dig(spec, "paused")
        or dig(spec, "runPolicy", "suspend")
        or text_at(spec, "managedBy").endswith("/multikueue")
        or any(each.get("type") in _ENDINGS for each in _true_conditions(raw))
    )


def _wanted(raw: Raw | None, live: list[Pod]) -> int | None:
    """The pods that it should have now; None if that is not known."""
    spec = dig(raw, "spec")
    if raw is None or not (dig(spec, "template") or dig(spec, "replicas") == 0):
        return None
    match raw["kind"]:
        case "StatefulSet" if dig(spec, "podManagementPolicy") != "Parallel":  # one at a time, each once all are ready
            return min(number_at(spec, "replicas", default=1), len(live) + 1 if all(map(is_healthy, live)) else 0)
        case "Deployment" | "ReplicaSet" | "StatefulSet":
            return number_at(spec, "replicas", default=1)
        case "DaemonSet":
            return number_at(raw, "status", "desiredNumberScheduled")
        case "Job":
            at_once, done = number_at(spec, "parallelism", default=1), number_at(raw, "status", "succeeded")
            return min(at_once, number_at(spec, "completions", default=0 if done else at_once) - done)
    return None
