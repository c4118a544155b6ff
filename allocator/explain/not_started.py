"""Why a pod that has a node or devices does not start. What the objects show wins over what an event says."""

import shlex
from collections.abc import Iterator
from datetime import timedelta
from typing import NamedTuple

from allocator.cluster.cluster import Cluster
from allocator.cluster.controllers import owner_of
from allocator.cluster.state import claims_named_by, full_name
from allocator.kube.core import REDACTED, Event, Pod, is_rejection
from allocator.kube.resource import ResourceClaim
from allocator.pipeline.cluster_reasons import ClusterReason, warnings_of
from allocator.report.facts import NotStarted
from allocator.report.workloads import Cause
from allocator.scheduler.plugins import failed_binding
from allocator.values.prose import duration, listed, plural, sentences

LONGEST_START = timedelta(minutes=15)
"""How long containers may wait with no reason given. A large image takes minutes to pull."""
_STARTING = ("", "ContainerCreating", "PodInitializing")
_BEFORE_BINDING = ("FailedScheduling", "FailedResourceClaimCreation", "FailedBinding", "Unschedulable")
_PREPARE = "FailedPrepareDynamicResources"


class StartFailure(NamedTuple):
    """A cause, with whether waiting helps, what to do, and since when the pod has been stuck."""

    cause: Cause
    waiting_helps: bool | None
    next_steps: tuple[str, ...]
    since: str


def failures_to_start(cluster: Cluster) -> Iterator[tuple[Pod, StartFailure]]:
    """Of one controller's pods that a kubelet has rejected, only the newest is given."""
    rejected: dict[object, Pod] = {}
    for pod in cluster.objects.pods:
        if pod.status.phase == "Failed":
            key = owner_of(pod) or pod.key
            if is_rejection(pod.status.reason, pod.status.message) and _created(pod) >= _created(
                rejected.get(key, pod)
            ):
                rejected[key] = pod
        elif pod.spec.node_name and (failure := failure_to_start(pod, cluster)):
            yield pod, failure
    for pod in rejected.values():
        started = (each for each in _siblings(pod, cluster) if each.status.phase in ("Running", "Succeeded"))
        if not any(_created(each) > _created(pod) for each in started) and (failure := failure_to_start(pod, cluster)):
            yield pod, failure


def failure_to_start(pod: Pod, cluster: Cluster) -> StartFailure | None:
    """None if the pod runs, has ended, waits for the scheduler, or seems to be starting normally."""
    if pod.metadata.deletion_timestamp:
        return None
    if not pod.spec.node_name:
        return _binding_pending(pod, cluster)
    if pod.status.phase == "Failed":
        return _rejected(pod, cluster) if is_rejection(pod.status.reason, pod.status.message) else None
    if pod.status.phase != "Pending":
        return None
    statuses = (*pod.status.init_container_statuses, *pod.status.container_statuses)
    states = [(each.name, each.state) for each in statuses if each.state]
    for name, state in states:
        if state.waiting and state.waiting.reason not in _STARTING:
            return _container_waits(pod, name, state.waiting.reason, state.waiting.message)
    if any(state.running for _, state in states):  # an init container, so the devices have been prepared
        return None
    events = [each for each in warnings_of(pod, cluster) if each.reason not in _BEFORE_BINDING]
    prepare = next((each for each in events if each.reason == _PREPARE), None)
    return _claim_fault(pod, cluster, prepare) or _of_events(pod, cluster, events) or _overdue(pod, cluster)


def _created(pod: Pod) -> str:
    return pod.metadata.creation_timestamp


def _siblings(pod: Pod, cluster: Cluster) -> list[Pod]:
    owner = cluster.controllers.top_owner_of(pod)
    return cluster.controllers.pods_of(owner) if owner else [pod]


def _bound_at(pod: Pod) -> str:
    scheduled = pod.condition("PodScheduled")
    return (scheduled and scheduled.last_transition_time) or pod.status.start_time or _created(pod)


def _failure(
    code: str, fact: NotStarted, summary: str, waiting_helps: bool | None, since: str, *next_steps: str
) -> StartFailure:
    quote = fact.said not in ("", REDACTED) and ClusterReason(f"The kubelet on {fact.node}", fact.said, fact.time).quote
    return StartFailure(Cause(code, sentences(summary, quote), fact), waiting_helps, next_steps, since)


def _claims(pod: Pod, cluster: Cluster) -> list[ResourceClaim]:
    return [claim for name in claims_named_by(pod) if (claim := cluster.state.claims.get(name))]


def _is_reserved(claim: ResourceClaim, pod: Pod) -> bool:
    """A claim of a whole PodGroup is reserved for that. A trimmed dump may lack UIDs."""
    uid = pod.metadata.uid
    consumers = claim.status.reserved_for
    return any(
        each.resource == "podgroups" or (each.uid == uid if uid and each.uid else each.name == pod.name)
        for each in consumers
    )


def _claim_fault(pod: Pod, cluster: Cluster, event: Event | None) -> StartFailure | None:
    """Only a scheduler that knows DRA allocates and reserves claims, and only before it binds the pod."""
    node, scheduler = pod.spec.node_name, pod.spec.scheduler_name
    if scheduler == "default-scheduler":
        advice = (
            "Delete the pod. If its manifest sets spec.nodeName, which skips the scheduler, use a nodeSelector instead."
        )
    else:
        advice = f"Check that scheduler {scheduler} supports DRA and has it turned on. Then delete the pod."
    for claim in _claims(pod, cluster):
        name, allocation = full_name(claim), claim.status.allocation
        fact = NotStarted(
            node=node, claim=name, said=event.message if event else "", time=event.last_timestamp if event else ""
        )
        if allocation is None:
            summary = f"It is bound to {node}, but its claim {name} is not allocated."
            return _failure("ClaimNotAllocated", fact, summary, False, _bound_at(pod), advice)
        reach = cluster.table.matching(allocation.node_selector) if allocation.node_selector else None
        if reach is not None and node in cluster.table.numbers and cluster.table.numbers[node] not in reach:
            where = listed(cluster.table.names[each] for each in sorted(reach)) or "another node"
            summary = f"It is bound to {node}, but the devices of its claim {name} are on {where}."
            return _failure("ClaimUnavailableOnNode", fact, summary, False, _bound_at(pod), advice)
        if not _is_reserved(claim, pod):
            summary = (
                f"It is bound to {node}, but its claim {name} is not reserved for it, so the kubelet refuses to use it."
            )
            return _failure("ClaimNotReserved", fact, summary, False, _bound_at(pod), advice)
    return None


def _of_events(pod: Pod, cluster: Cluster, events: list[Event]) -> StartFailure | None:
    """The latest event tells of the step that the kubelet has reached."""
    if not events:
        return None
    node, event = pod.spec.node_name, events[0]
    fact = NotStarted(node=node, reason=event.reason, said=event.message, time=event.last_timestamp)
    since = event.first_timestamp or _bound_at(pod) or event.last_timestamp
    if event.reason != _PREPARE:
        summary = f"It is bound to {node}, but its containers cannot be created ({event.reason})."
        return _failure("ContainersWaiting", fact, summary, None, since, _describe(pod))
    drivers = listed(dict.fromkeys(result.driver for claim in _claims(pod, cluster) for result in claim.results))
    driver = f"driver {drivers}" if drivers else "its driver"
    if "not registered" in event.message or "not found in the list of registered" in event.message:
        summary = f"It is bound to {node}, but a driver of its devices is not registered with the kubelet there."
        advice = f"Check that the kubelet plugin of {driver} runs on {node}, and restart it so that it registers again."
        return _failure("PrepareFailed", fact, summary, False, since, advice)
    summary = f"It is bound to {node}, but {driver} cannot prepare its devices."
    advice = f"Read the log of the kubelet plugin of {driver} on {node}, and check the claim's opaque configuration."
    return _failure("PrepareFailed", fact, summary, None, since, advice)


def _container_waits(pod: Pod, container: str, reason: str, message: str) -> StartFailure:
    fact = NotStarted(node=pod.spec.node_name, container=container, reason=reason, said=message)
    summary = f"It is bound to {fact.node}, but container {container} is waiting: {reason}."
    return _failure("ContainersWaiting", fact, summary, False, _bound_at(pod), _describe(pod))


def _overdue(pod: Pod, cluster: Cluster) -> StartFailure | None:
    age, node = cluster.age_of(_bound_at(pod)), pod.spec.node_name
    if age is None or age <= LONGEST_START:
        return None
    summary = f"It was bound to {node} {duration(age)} before the snapshot, and its containers have still not started."
    advice = f"Check the kubelet's log on {node}, and whether an image is still being pulled."
    return _failure("ContainersWaiting", NotStarted(node=node), summary, None, _bound_at(pod), _describe(pod), advice)


def _describe(pod: Pod) -> str:
    return f"Read the pod's events: `kubectl describe pod -n {shlex.quote(pod.namespace)} {shlex.quote(pod.name)}`."


def _rejected(pod: Pod, cluster: Cluster) -> StartFailure:
    node, status = pod.spec.node_name, pod.status
    failed = [each for each in _siblings(pod, cluster) if is_rejection(each.status.reason, each.status.message)]
    summary = f"The kubelet on {node} rejected it ({status.reason or 'no reason is given'})."
    if len(failed) > 1:
        where = listed(dict.fromkeys(each.spec.node_name for each in failed))
        summary += f" {plural(len(failed), 'pod')} of its controller were rejected in turn, on {where}."
    advice = (
        f"The scheduler does not see what the kubelet checks, and may choose {node} again. Cordon the node, and "
        "check its device plugins and its Topology Manager policy."
    )
    fact = NotStarted(node=node, reason=status.reason, said=status.message, time=status.start_time)
    return _failure("KubeletRejected", fact, summary, False, min(map(_created, failed), default=""), advice)


def _binding_pending(pod: Pod, cluster: Cluster) -> StartFailure | None:
    """The scheduler has allocated its devices, and binds it once the driver reports that they are ready."""
    for claim in _claims(pod, cluster):
        allocation = claim.status.allocation
        if not (allocation and _is_reserved(claim, pod)) or failed_binding(claim):
            continue
        met = {
            (s.driver, s.pool, s.device, c.type)
            for s in claim.status.devices
            for c in s.conditions
            if c.status == "True"
        }
        for result in claim.results:
            unmet = [
                each
                for each in result.binding_conditions
                if (result.driver, result.pool, result.device, each) not in met
            ]
            if unmet:
                reach = cluster.table.matching(allocation.node_selector) if allocation.node_selector else frozenset()
                node = pod.status.nominated_node_name or (cluster.table.names[min(reach)] if len(reach) == 1 else "")
                summary = (
                    f"Device {result.device} is allocated to it{f' on {node}' if node else ''}, and the scheduler "
                    f"waits for driver {result.driver} to report {listed(unmet)}."
                )
                advice = (
                    f"Check the controller of {result.driver}. After 10 minutes, by default, the scheduler gives up "
                    "these devices and tries again."
                )
                fact = NotStarted(node=node, claim=full_name(claim), reason=unmet[0])
                return _failure("BindingPending", fact, summary, None, _created(pod), advice)
    return None
