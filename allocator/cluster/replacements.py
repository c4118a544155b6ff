"""Whether a pod that is evicted gets a replacement from its controller."""

from __future__ import annotations

import copy
import dataclasses
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

import msgspec
from msgspec import field
from msgspec.structs import replace

from allocator.kube import Objects, Uncertainty
from allocator.kube.core import Pod
from allocator.kube.meta import Model, OwnerReference
from allocator.kube.objects import namespaced_key, other_key
from allocator.kube.paths import Raw, number_at
from allocator.values.prose import plural

_ALWAYS_REPLACE = ("ReplicaSet", "StatefulSet", "ReplicationController", "DaemonSet", "Node")
_INDEX_FAILURES = "batch.kubernetes.io/job-index-failure-count"
_EXIT_CODES = (143, 137)  # of a process that SIGTERM ends, and of one that is killed after its grace period
Action = Literal["FailJob", "FailIndex", "Ignore", "Count"]


class ExitCodes(Model, frozen=True, kw_only=True):
    operator: str
    values: tuple[int, ...] = ()


class ConditionPattern(Model, frozen=True, kw_only=True):
    type: str
    status: str = "True"


class PodFailureRule(Model, frozen=True, kw_only=True):
    action: Action
    on_exit_codes: ExitCodes | None = None
    on_pod_conditions: tuple[ConditionPattern, ...] | None = None


class PodFailurePolicy(Model, frozen=True, kw_only=True):
    rules: tuple[PodFailureRule, ...] = ()


class JobSpec(Model, frozen=True, kw_only=True):
    backoff_limit: int | None = None
    backoff_limit_per_index: int | None = None
    pod_failure_policy: PodFailurePolicy | None = None


class JobStatus(Model, frozen=True, kw_only=True):
    failed: int = 0


class Job(Model, frozen=True, kw_only=True):
    spec: JobSpec = field(default_factory=JobSpec)
    status: JobStatus = field(default_factory=JobStatus)


class Replacement(NamedTuple):
    """The pod that replaces an evicted one. `lost` says why there is none, and `uncertainty` why that is not known."""

    lost: str = ""
    uncertainty: Uncertainty | None = None


class Replacements:
    """What controllers do about pods that are evicted together. The failures of one Job add up."""

    def __init__(self, objects: Objects, evicted: Iterable[Pod]) -> None:
        self._record = objects.record
        self._jobs = {(key[1] or "default", key[2]): raw for raw in objects.of_kind("Job") if (key := other_key(raw))}
        self._evicted = _by_job(evicted)

    def after(self, evicted: Iterable[Pod]) -> Replacements:
        """The same controllers, with other pods evicted."""
        twin = copy.copy(self)
        twin._evicted = _by_job(evicted)
        return twin

    def of(self, pod: Pod) -> Replacement:
        owner = _controller(pod)
        if owner is None:
            return Replacement("It has no controller, so nothing recreates it.")
        if owner.kind in _ALWAYS_REPLACE:
            return Replacement()
        name = f"{owner.kind} {pod.namespace}/{owner.name}"
        if not _is_job(owner):
            message = f"It is not known whether {name} replaces an evicted pod, since its kind is not simulated."
            return Replacement(uncertainty=Uncertainty("NotModelled", message))
        try:
            job = msgspec.convert(self._jobs[pod.namespace, owner.name], Job)
        except (KeyError, msgspec.ValidationError):
            gap = self._record.gap("Job") or f"{name} is not in the snapshot, or cannot be read."
            message = f"{gap} So it is not known whether the eviction fails the Job."
            return Replacement(uncertainty=Uncertainty("SnapshotIncomplete", message, "SnapshotIncomplete"))
        evicted = self._evicted[pod.namespace, owner.name]
        endings = {_ending(job, name, pod, _action(job, code), evicted) for code in _EXIT_CODES}
        if all(endings) or not any(endings):
            return Replacement(min(endings))
        message = f"Whether the eviction fails {name} depends on the pod's exit code, under its podFailurePolicy."
        return Replacement(uncertainty=Uncertainty("NotModelled", message))


def with_failures(objects: Objects, evicted: Sequence[Pod]) -> Objects:
    """The objects once the Jobs have counted these evictions. The pods' replacements have the same names."""
    counts, keys = _by_job(evicted), {pod.key for pod in evicted}
    if not counts:
        return objects

    def job(raw: Raw) -> Raw:
        kind, *name = namespaced_key(raw)
        failed = counts[name[0], name[1]] if kind == "Job" else 0
        status = {"failed": number_at(raw, "status", "failed") + failed}
        return raw | {"status": (raw.get("status") or {}) | status} if failed else raw

    def replacement(pod: Pod) -> Pod:
        annotations = pod.metadata.annotations | {_INDEX_FAILURES: str(_index_failures(pod) + 1)}
        return replace(pod, metadata=replace(pod.metadata, annotations=annotations))

    pods = tuple(replacement(pod) if pod.key in keys else pod for pod in objects.pods)
    return dataclasses.replace(objects, others=tuple(map(job, objects.others)), pods=pods)


def _index_failures(pod: Pod) -> int:
    written = pod.metadata.annotations.get(_INDEX_FAILURES, "")
    return int(written) if written.isdecimal() else 0


def is_already_replaced(pod: Pod) -> bool:
    """A pod that is being deleted leaves anyway. Only a StatefulSet waits until it has gone to make the next."""
    owner = _controller(pod)
    return bool(pod.metadata.deletion_timestamp) and not (owner and owner.kind == "StatefulSet")


def _by_job(pods: Iterable[Pod]) -> Counter[tuple[str, str]]:
    owners = ((pod.namespace, _controller(pod)) for pod in pods)
    return Counter([(namespace, owner.name) for namespace, owner in owners if owner and _is_job(owner)])


def _controller(pod: Pod) -> OwnerReference | None:
    """A trimmed dump may lack the `controller` field."""
    owners = pod.metadata.owner_references
    return next((each for each in owners if each.controller or each.kind in (*_ALWAYS_REPLACE, "Job")), None)


def _is_job(owner: OwnerReference) -> bool:
    return owner.kind == "Job" and owner.api_version in ("batch/v1", "")


def _action(job: Job, exit_code: int) -> Action:
    """That of the first rule that matches. Every kind of eviction gives the pod the condition DisruptionTarget."""
    if job.spec.pod_failure_policy:
        for rule in job.spec.pod_failure_policy.rules:
            codes = rule.on_exit_codes
            if codes and (exit_code in codes.values) == (codes.operator == "In"):
                return rule.action
            if any((each.type, each.status) == ("DisruptionTarget", "True") for each in rule.on_pod_conditions or ()):
                return rule.action
    return "Count"


def _ending(job: Job, name: str, pod: Pod, action: Action, evicted: int) -> str:
    """Why the Job makes no new pod; empty if it makes one."""
    if action == "Ignore":
        return ""
    if action != "Count":
        what = name if action == "FailJob" else f"its index of {name}"
        return f"The eviction fails {what}, under the Job's podFailurePolicy."
    limit, per_index = job.spec.backoff_limit, job.spec.backoff_limit_per_index
    if limit is None and per_index is None:
        limit = 6
    failures = job.status.failed + evicted
    if limit is not None and failures > limit:
        return (
            f"An eviction counts as a failure. {name} would have {plural(failures, 'failure')}, more than its "
            f"backoffLimit of {limit}, so it fails and all its pods stop."
        )
    if per_index is not None and _index_failures(pod) >= per_index:
        return f"An eviction counts as a failure, and {name} has a backoffLimitPerIndex of {per_index} for this pod."
    return ""
