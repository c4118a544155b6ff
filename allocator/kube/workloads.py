"""The pods that each kind of workload asks for."""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from allocator.kube.core import Pod
from allocator.kube.decoding import decode
from allocator.kube.kinds import is_known
from allocator.kube.objects import ObjectKey
from allocator.kube.paths import Path, Raw, dig, text_at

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
    return list(_PLANNERS[stored["kind"]](stored, stored["metadata"]["name"]))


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
    return PodSetManifest(
        plan.name, decode(written, Pod), plan.replicas, plan.pod_names, (*plan.template, "spec"), written
    )


def add_claimed_volumes(stored: Raw) -> None:
    """Give pod templates the volumes that their controller makes from `volumeClaimTemplates`."""
    holder = dig(stored, "spec", "leaderWorkerTemplate") or stored.get("spec") or {}
    names = (dig(claim, "metadata", "name") for claim in holder.get("volumeClaimTemplates", ()))
    claimed = dict.fromkeys(filter(None, names))
    if claimed:
        for template in ("template", "leaderTemplate", "workerTemplate"):
            if spec := dig(holder, template, "spec"):
                spec["volumes"] = [volume for volume in spec.get("volumes", ()) if volume.get("name") not in claimed]
                spec["volumes"] += [{"name": name, "persistentVolumeClaim": {"claimName": name}} for name in claimed]


def _number(stored: Raw, path: Path, default: int) -> int:
    found = dig(stored, *path)
    return default if found is None else int(found)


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
    replicas, names = ("spec", "replicas"), _numbered(name, _number(stored, ("spec", "ordinals", "start"), 0))
    yield PodSetSource("main", ("spec", "template"), _number(stored, replicas, 1), replicas, names, labels)


def _running_at_once(stored: Raw, job: Path) -> int:
    parallelism = _number(stored, (*job, "parallelism"), 1)
    return min(parallelism, _number(stored, (*job, "completions"), parallelism))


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
    groups, workers = _number(stored, replicas, 1), _number(stored, (*group, "size"), 1) - 1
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


def _mpi_job(stored: Raw, name: str) -> Iterator[PodSetSource]:
    for role, default in (("Launcher", 1), ("Worker", 0)):
        path, part = ("spec", "mpiReplicaSpecs", role), role.lower()
        own = {"job-name": name, "job-role": part, "operator-name": "mpi-operator"}
        labels = {f"training.kubeflow.org/{key}": value for key, value in own.items()}
        if dig(stored, *path):
            count = _number(stored, (*path, "replicas"), default)
            yield PodSetSource(
                part, (*path, "template"), count, (*path, "replicas"), _numbered(f"{name}-{part}"), labels
            )


_PLANNERS: dict[str, Callable[[Raw, str], Iterator[PodSetSource]]] = {
    "Pod": _pod,
    "Deployment": _replicated,
    "ReplicaSet": _replicated,
    "StatefulSet": _replicated,
    "Job": _job,
    "CronJob": _job,
    "JobSet": _job_set,
    "LeaderWorkerSet": _leader_worker_set,
    "MPIJob": _mpi_job,
}
WORKLOAD_KINDS = frozenset(_PLANNERS)


class Owners:
    """The workloads of an input."""

    def __init__(self, objects: Iterable[Any]) -> None:
        self._keys = {
            _key(raw, text_at(raw, "kind"), text_at(raw, "metadata", "name")) for raw in objects if _runs(raw)
        }

    def made(self, raw: Any) -> bool:
        """Whether this pod, controller or claim comes from one of them, and so would count twice."""
        references = dig(raw, "metadata", "ownerReferences")
        if not isinstance(references, list) or not (_runs(raw) or _is_generated_claim(raw)):
            return False
        return any(
            dig(owner, "controller") is True
            and text_at(owner, "kind") != raw["kind"]
            and _key(raw, text_at(owner, "kind"), text_at(owner, "name")) in self._keys
            for owner in references
        )


def _key(raw: Any, kind: str, name: str) -> ObjectKey:
    return kind, text_at(raw, "metadata", "namespace") or "default", name


def _runs(raw: Any) -> bool:
    return text_at(raw, "kind") in WORKLOAD_KINDS and is_known(raw)


def _is_generated_claim(raw: Any) -> bool:
    marks = (dig(raw, "metadata", "annotations", name) for name in _MADE_FOR_A_POD)
    return text_at(raw, "kind") == "ResourceClaim" and any(marks)
