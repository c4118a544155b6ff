"""How Kueue takes in each kind of workload: by which queue's name, and as how many Workloads."""

from collections.abc import Sequence
from typing import NamedTuple

from allocator.kube.core import Pod
from allocator.kube.kinds import CONTROLLER_KINDS, group_of
from allocator.kube.operator_kinds import OPERATOR_KINDS
from allocator.kube.paths import Path, Raw, dig, text_at
from allocator.kueue.api import PREFIX, QUEUE_LABEL, TopologyRequest, Workload
from allocator.kueue.schema import typed
from allocator.kueue.topology import request_in

# The name of each kind in the Configuration's `integrations.frameworks`. A ReplicaSet is seen only through its pods.
_FRAMEWORKS = {
    "Pod": "pod",
    "Job": "batch/job",
    "CronJob": "batch/job",
    "Deployment": "deployment",
    "StatefulSet": "statefulset",
    "JobSet": "jobset.x-k8s.io/jobset",
    "LeaderWorkerSet": "leaderworkerset.x-k8s.io/leaderworkerset",
    **{
        name: f"{group_of(kind.versions[0])}/{name.lower()}"
        for name, kind in OPERATOR_KINDS.items()
        if name in CONTROLLER_KINDS and name != "VolcanoJob"
    },
    "Workload": "",
}
_NAMED_AT: dict[str, Path] = {
    "Workload": ("spec", "queueName"),
    "CronJob": ("spec", "jobTemplate", "metadata", "labels", QUEUE_LABEL),
}
POD_KINDS = ("Pod", "Deployment", "ReplicaSet", "StatefulSet", "LeaderWorkerSet")
"""The kinds of which Kueue holds back the pods, once the API server has admitted them."""
_OWN_LABEL = ("metadata", "labels", QUEUE_LABEL)


class JobPods(NamedTuple):
    """Identical pods. `path` leads from the workload's object to their spec."""

    name: str
    pod: Pod
    number: int
    path: Path


class Job(NamedTuple):
    """A workload of any kind. A `stored` one is a Workload of the snapshot.

    `pod_priority` is None if it is not known. `limit_faults` say how each pod set breaks a LimitRange.
    """

    kind: str
    namespace: str
    name: str
    sets: Sequence[JobPods]
    document: Raw
    stored: bool = False
    pod_priority: int | None = 0
    limit_faults: Sequence[tuple[int, str]] = ()

    def mark(self, part: str, name: str) -> str:
        """One of Kueue's `labels` or `annotations`, on the object that Kueue makes a Workload for."""
        holder = dig(self.document, "spec", "jobTemplate") if self.kind == "CronJob" else self.document
        own = text_at(holder, "metadata", part, PREFIX + name)
        return own or (
            getattr(self.sets[0].pod.metadata, part).get(PREFIX + name, "") if self.kind in POD_KINDS else ""
        )


class QueuedPodSet(NamedTuple):
    """A pod set of one Workload, and the places in `Job.sets` of the pods that it stands for."""

    name: str
    pod: Pod
    size: int
    members: tuple[int, ...]
    topology: TopologyRequest = TopologyRequest()
    min_size: int | None = None
    """With this, Kueue may admit fewer pods than `size`."""


class JobIntegration(NamedTuple):
    """How Kueue takes in a job: as `copies` Workloads, each called a `unit`. `named_at` names their queue."""

    queue: str
    named_at: Path | None
    framework: str
    sets: list[QueuedPodSet]
    copies: int = 1
    unit: str = ""


def integration(job: Job, has_default: bool, manages_all: bool) -> JobIntegration | None:
    """None if Kueue leaves the job alone."""
    own, integrated = _NAMED_AT.get(job.kind, _OWN_LABEL), job.kind in _FRAMEWORKS
    if integrated and (name := text_at(job.document, *own)):
        return _as_its_kind(job, name, own)
    if job.stored:
        return _as_its_kind(job, "", None)
    if integrated and has_default:
        return _as_its_kind(job, "default", None)
    # The pods of a controller that Kueue does not hold back are taken one by one, on their own label.
    name = job.sets[0].pod.metadata.labels.get(QUEUE_LABEL, "") if len(job.sets) == 1 else ""
    if name and job.kind != "Workload" and (not manages_all or job.kind in ("Deployment", "ReplicaSet")):
        return _one_by_one(job, name, (*job.sets[0].path[:-1], *_OWN_LABEL), "pod")
    return _as_its_kind(job, ("default" if has_default else ""), None) if has_default or manages_all else None


def stray_labels(job: Job) -> list[str]:
    """The queues named where they do not decide: on a CronJob or a ReplicaSet itself, or on a template."""
    jobs = dig(job.document, "spec", "replicatedJobs") or ()
    names = [text_at(holder, *_OWN_LABEL) for holder in (job.document, *(dig(each, "template") for each in jobs))]
    names += [each.pod.metadata.labels.get(QUEUE_LABEL, "") for each in job.sets]
    return list(dict.fromkeys(filter(None, names)))


def _as_its_kind(job: Job, queue: str, named_at: Path | None) -> JobIntegration:
    framework = _FRAMEWORKS.get(job.kind, "pod")
    if job.kind in ("Deployment", "ReplicaSet"):
        return _one_by_one(job, queue, named_at, framework)
    groups = job.sets[0].number if job.kind == "LeaderWorkerSet" else 0
    sets = [QueuedPodSet(each.name, each.pod, each.number // (groups or 1), (i,)) for i, each in enumerate(job.sets)]
    if groups and len(sets) == 2 and job.sets[0].path == job.sets[1].path:
        sets = [QueuedPodSet("main", sets[1].pod, sets[0].size + sets[1].size, (0, 1))]
    sets = [each._replace(topology=request_in(each.pod.metadata.annotations)) for each in sets]
    minimum = job.mark("annotations", "job-min-parallelism")
    if job.kind == "Workload":
        written = typed(job.document, Workload).spec.pod_sets
        pairs = zip(sets, written, strict=True)
        sets = [each._replace(topology=own.topology_request, min_size=own.min_count) for each, own in pairs]
    elif framework == "batch/job" and minimum.isdecimal() and len(minimum) < 10:
        sets = [sets[0]._replace(min_size=int(minimum))]
    return JobIntegration(queue, named_at, framework, sets, groups or 1, "group" if groups else "")


def _one_by_one(job: Job, queue: str, named_at: Path | None, framework: str) -> JobIntegration:
    name, pod, number, _ = job.sets[0]
    one = QueuedPodSet(name, pod, min(number, 1), (0,), request_in(pod.metadata.annotations))
    return JobIntegration(queue, named_at, framework, [one], number or 1, "replica")
