"""The pods that each kind of workload asks for."""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from msgspec.structs import replace

from allocator.kube.core import Pod
from allocator.kube.decoding import decode
from allocator.kube.kinds import is_known, kind_of
from allocator.kube.objects import ObjectKey
from allocator.kube.operator_kinds import OPERATOR_KINDS, Role
from allocator.kube.paths import Path, Raw, dig, list_at, number_at, text_at
from allocator.kube.storage import PersistentVolumeClaim, PersistentVolumeClaimTemplate

MAX_REPLICAS = 100_000
# A claim that merely has a pod as its owner may be one that the pod names.
_MADE_FOR_A_POD = ("resource.kubernetes.io/pod-claim-name", "resource.kubernetes.io/extended-resource-claim")


@dataclass(frozen=True)
class PodSetManifest:
    """`count` pods that are alike. `pod_names(i)` names the i-th; `path` leads from the raw object to their `spec`.

    `pod` is named as the first of them, and has the labels that its controller gives to all of them.
    `written` is the same pod with all its fields.
    """

    name: str
    pod: Pod
    count: int
    pod_names: Callable[[int], str] = field(compare=False)
    path: Path
    written: Raw = field(default_factory=dict, compare=False, repr=False)


@dataclass(frozen=True)
class WorkloadManifest:
    """A Pod or a controller. A claim or template that no pod names has no pod sets, nor has a kind that is not read."""

    kind: str
    namespace: str
    name: str
    pod_sets: tuple[PodSetManifest, ...] = ()
    document: Raw = field(default_factory=dict, compare=False, repr=False)

    @property
    def key(self) -> ObjectKey:
        return self.kind, self.namespace, self.name


class PodSetSource(NamedTuple):
    """A pod set before its template is decoded. `counted_at` is the field that decides the count."""

    name: str
    template: Path
    replicas: int
    counted_at: Path
    pod_names: Callable[[int], str]
    labels: dict[str, str]


def plans(stored: Raw) -> list[PodSetSource]:
    """The pod sets of a valid object of one of `WORKLOAD_KINDS`."""
    return list(_PLANNERS[kind_of(stored)](stored, stored["metadata"]["name"]))


def scale_from_zero(stored: Raw) -> bool:
    """Set the counts of a controller that asks for no pod at all to one. Gives whether it was such a controller."""
    planned = plans(stored)
    if not planned or any(plan.replicas for plan in planned):
        return False
    for plan in planned:
        holder = plan.template[:-1]
        for *parent, name in (plan.counted_at, (*holder, "parallelism"), (*holder, "completions")):
            if dig(stored, *parent, name) == 0:
                dig(stored, *parent)[name] = 1
    return True


def pod_set(stored: Raw, plan: PodSetSource) -> PodSetManifest:
    template = dig(stored, *plan.template)
    metadata = template.get("metadata", {})
    metadata = metadata | {
        "name": plan.pod_names(0),
        "namespace": stored["metadata"].get("namespace", ""),
        "labels": metadata.get("labels", {}) | plan.labels,
    }
    written = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]}
    pod = decode(written, Pod)
    if claims := _claim_templates(stored):
        own = {each["metadata"]["name"]: decode(each | {"kind": ""}, PersistentVolumeClaim) for each in claims}
        volumes = (
            replace(each, per_replica=PersistentVolumeClaimTemplate(spec=own[each.name].spec))
            if each.name in own
            else each
            for each in pod.spec.volumes
        )
        pod = replace(pod, spec=replace(pod.spec, volumes=tuple(volumes)))
    return PodSetManifest(plan.name, pod, plan.replicas, plan.pod_names, (*plan.template, "spec"), written)


def _template_holder(stored: Raw) -> Raw:
    return dig(stored, "spec", "leaderWorkerTemplate") or stored.get("spec") or {}


def _claim_templates(stored: Raw) -> list[Raw]:
    return [each for each in list_at(_template_holder(stored), "volumeClaimTemplates") if dig(each, "metadata", "name")]


def add_claimed_volumes(stored: Raw) -> None:
    """Give pod templates the volumes that their controller makes from `volumeClaimTemplates`."""
    claimed = dict.fromkeys(each["metadata"]["name"] for each in _claim_templates(stored))
    if claimed:
        for template in ("template", "leaderTemplate", "workerTemplate"):
            if spec := dig(_template_holder(stored), template, "spec"):
                spec["volumes"] = [volume for volume in spec.get("volumes", ()) if volume.get("name") not in claimed]
                spec["volumes"] += [{"name": name, "persistentVolumeClaim": {"claimName": name}} for name in claimed]


def _digest(value: object) -> str:
    """Stands in for the hashes and UIDs that controllers put in labels: unique to `value`, and repeatable."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:10]


def _numbered(prefix: str, start: int = 0) -> Callable[[int], str]:
    return lambda index: f"{prefix}-{start + index}"


def _grouped(prefix: str, size: int, start: int = 0) -> Callable[[int], str]:
    return lambda index: f"{prefix}-{index // max(size, 1)}-{start + index % max(size, 1)}"


def _pod(_: Raw, name: str) -> Iterator[PodSetSource]:
    yield PodSetSource("main", (), 1, (), lambda _: name, {})


def _replicated(stored: Raw, name: str) -> Iterator[PodSetSource]:
    revision = _digest([name, stored["spec"]["template"]])
    labels = {
        "Deployment": {"pod-template-hash": revision},
        "StatefulSet": {"controller-revision-hash": f"{name}-{revision}"},
    }.get(stored["kind"], {})
    replicas, names = ("spec", "replicas"), _numbered(name, number_at(stored, "spec", "ordinals", "start"))
    yield PodSetSource("main", ("spec", "template"), number_at(stored, *replicas, default=1), replicas, names, labels)


def _running_at_once(stored: Raw, job: Path) -> int:
    parallelism = number_at(stored, *job, "parallelism", default=1)
    return min(parallelism, number_at(stored, *job, "completions", default=parallelism))


def _job_labels(name: str) -> dict[str, str]:
    labels = {"job-name": name, "controller-uid": _digest(name)}
    return labels | {f"batch.kubernetes.io/{key}": value for key, value in labels.items()}


def _job(stored: Raw, name: str) -> Iterator[PodSetSource]:
    job = ("spec", "jobTemplate", "spec") if stored["kind"] == "CronJob" else ("spec",)
    labels = {} if dig(stored, *job, "manualSelector") else _job_labels(name)
    yield PodSetSource(
        "main", (*job, "template"), _running_at_once(stored, job), (*job, "parallelism"), _numbered(name), labels
    )


def _job_set(stored: Raw, name: str) -> Iterator[PodSetSource]:
    for index, replicated in enumerate(dig(stored, "spec", "replicatedJobs") or ()):
        path = ("spec", "replicatedJobs", index)
        job, prefix = (*path, "template", "spec"), f"{name}-{replicated['name']}"
        jobs, size = replicated.get("replicas", 1), _running_at_once(stored, job)
        own = {"jobset-name": name, "replicatedjob-name": replicated["name"], "replicatedjob-replicas": str(jobs)}
        if jobs == 1:
            own |= {"job-index": "0", "job-key": _digest(prefix)}
        labels = {f"jobset.sigs.k8s.io/{key}": value for key, value in own.items()}
        labels |= _job_labels(f"{prefix}-0") if jobs == 1 else {}
        yield PodSetSource(
            replicated["name"], (*job, "template"), jobs * size, (*path, "replicas"), _grouped(prefix, size), labels
        )


def _leader_worker_set(stored: Raw, name: str) -> Iterator[PodSetSource]:
    group, replicas = ("spec", "leaderWorkerTemplate"), ("spec", "replicas")
    groups, workers = number_at(stored, *replicas, default=1), number_at(stored, *group, "size", default=1) - 1
    own = {"name": name, "template-revision-hash": _digest([name, dig(stored, *group)])}
    if groups == 1:
        own |= {"group-index": "0", "group-key": _digest(name)}
    labels = {f"leaderworkerset.sigs.k8s.io/{key}": value for key, value in own.items()}
    leader = (*group, "leaderTemplate" if dig(stored, *group, "leaderTemplate") else "workerTemplate")
    yield PodSetSource(
        "leader", leader, groups, replicas, _numbered(name), labels | {"leaderworkerset.sigs.k8s.io/worker-index": "0"}
    )
    if workers:
        yield PodSetSource(
            "worker", (*group, "workerTemplate"), groups * workers, (*group, "size"), _grouped(name, workers, 1), labels
        )


def _operated(stored: Raw, name: str) -> Iterator[PodSetSource]:
    kind = OPERATOR_KINDS[kind_of(stored)]
    for role, path, role_name in roles_in(stored):
        holder = dig(stored, *path)
        count = max(number_at(holder, "replicas", default=role.default_replicas), number_at(holder, "minReplicas"))
        count = min(count, number_at(holder, "maxReplicas", default=count)) * number_at(holder, "numOfHosts", default=1)
        is_suspended_group = holder.get("suspend") and path != ("spec",)
        if role.template in holder and not is_suspended_group:
            labels = {key: value.format(name=name, role=role_name) for key, value in kind.labels.items()}
            names = _numbered(f"{name}-{role_name}")
            yield PodSetSource(role_name, (*path, role.template), count, (*path, "replicas"), names, labels)


def roles_in(stored: Raw) -> Iterator[tuple[Role, Path, str]]:
    """Each role that an object of one of `OPERATOR_KINDS` has, with its path and its name."""
    for role in OPERATOR_KINDS[kind_of(stored)].roles:
        path: Path = tuple(role.path.removesuffix(".*").split("."))
        found = dig(stored, *path)
        if found is not None and not role.path.endswith("*"):
            yield role, path, role.name
        elif isinstance(found, dict):
            yield from ((role, (*path, key), key.lower()) for key in found)
        elif isinstance(found, list):
            for index, entry in enumerate(found):
                yield role, (*path, index), entry.get("name") or entry.get("groupName") or f"default{index}"


_PLANNERS: dict[str, Callable[[Raw, str], Iterator[PodSetSource]]] = {
    "Pod": _pod,
    "Deployment": _replicated,
    "ReplicaSet": _replicated,
    "StatefulSet": _replicated,
    "Job": _job,
    "CronJob": _job,
    "JobSet": _job_set,
    "LeaderWorkerSet": _leader_worker_set,
    "DaemonSet": _replicated,
    "TrainJob": lambda *_: iter(()),  # its pods are known only together with its runtime
    **{name: _operated for name, kind in OPERATOR_KINDS.items() if kind.roles},
}
WORKLOAD_KINDS = frozenset(_PLANNERS)


class Owners:
    """The workloads of an input."""

    def __init__(self, objects: Iterable[Any]) -> None:
        self._keys = {_key(raw, kind_of(raw), text_at(raw, "metadata", "name")) for raw in objects if _runs(raw)}

    def made(self, raw: Any) -> bool:
        """Whether this pod, controller or claim comes from one of them, and so would count twice."""
        references = dig(raw, "metadata", "ownerReferences")
        if not isinstance(references, list) or not (_runs(raw) or _is_generated_claim(raw)):
            return False
        return any(
            dig(owner, "controller") is True
            and kind_of(owner) != kind_of(raw)
            and _key(raw, kind_of(owner), text_at(owner, "name")) in self._keys
            for owner in references
        )


def _key(raw: Any, kind: str, name: str) -> ObjectKey:
    return kind, text_at(raw, "metadata", "namespace") or "default", name


def _runs(raw: Any) -> bool:
    return kind_of(raw) in WORKLOAD_KINDS and is_known(raw)


def _is_generated_claim(raw: Any) -> bool:
    marks = (dig(raw, "metadata", "annotations", name) for name in _MADE_FOR_A_POD)
    return text_at(raw, "kind") == "ResourceClaim" and any(marks)
