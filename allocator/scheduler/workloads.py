"""The workloads to place, from a what-if or from the snapshot itself."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from msgspec.structs import replace

from allocator.cluster.cluster import Cluster
from allocator.cluster.controllers import selector_at
from allocator.cluster.missing_pods import MissingPods
from allocator.cluster.pod_groups import GroupName, find_group, group_named_by
from allocator.cluster.rollouts import Rollout, rollout_waiting_for
from allocator.cluster.state import claims_named_by, full_name, is_finished
from allocator.kube import Uncertainty, WorkloadManifest, load_manifests, to_api, train_jobs
from allocator.kube.core import NOT_READY_TAINTS, Pod, PodResourceClaim, PodSpec
from allocator.kube.kinds import kind_of
from allocator.kube.labels import with_own_labels
from allocator.kube.manifests import CLAIM_KINDS
from allocator.kube.meta import LabelSelector, ObjectMeta
from allocator.kube.objects import namespaced_key, object_text
from allocator.kube.paths import Raw, dig, list_at, number_at
from allocator.kube.placement import Toleration
from allocator.kube.reading.entries import plain
from allocator.kube.validation.objects import validate
from allocator.kube.workloads import PodSetManifest, plans, pod_set
from allocator.nodes.bound_pods import BoundPods
from allocator.nodes.filters import PodFilters
from allocator.quota.limit_ranges import with_defaults
from allocator.values.prose import capital, listed

_SET_BY_ADMISSION = ("nodeSelector", "tolerations", "overhead", "priority", "priorityClassName")
_DAEMONS_TOLERATE = ("not-ready", "unreachable", "disk-pressure", "memory-pressure", "pid-pressure", "unschedulable")


@dataclass(frozen=True)
class PodSet:
    """Identical pods. `path` leads from the workload's object to their spec; a bare claim's pod has none.

    `name` is the pod set's, and `written` has the fields that `pod` leaves out. Stages change only `pod`.
    The path is empty for pods whose spec is in no object that the user wrote.
    """

    pod: Pod
    count: int
    name_of: Callable[[int], str]
    path: tuple[str | int, ...] | None
    name: str = "main"
    written: Raw = field(default_factory=dict, compare=False, repr=False)
    selector: LabelSelector | None = None
    """That of the ReplicaSet or StatefulSet which is to own the pods, by which the scheduler spreads them."""
    one_on_each: frozenset[str] | None = None
    """The nodes of a DaemonSet."""

    def document(self) -> Raw:
        """The pod with all its fields, as the stages so far have left it."""
        known = to_api(self.pod.spec)
        changed = {key: known[key] for key in _SET_BY_ADMISSION if key in known}
        spec: Raw = (self.written.get("spec") or known) | changed | {"schedulerName": self.pod.spec.scheduler_name}
        for side in ("containers", "initContainers"):  # a LimitRange may have filled in their resources
            if side in known and side in spec:
                pairs = zip(spec[side], known[side], strict=True)
                spec[side] = [_with_resources(own, typed.get("resources", {})) for own, typed in pairs]
        metadata = self.written.get("metadata") or to_api(self.pod.metadata)
        metadata = metadata | {"name": self.pod.name, "namespace": self.pod.namespace}
        return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def _with_resources(container: Raw, filled: Raw) -> Raw:
    written = container.get("resources") or {}
    sides = {side: filled[side] | (written.get(side) or {}) for side in ("requests", "limits") if side in filled}
    return container | {"resources": written | sides} if sides else container


@dataclass(frozen=True)
class Gang:
    """Pods of which at least `min_count` must get a node before any does.

    `peers` are the members without a node that are not the workload's own. `min_count` is None if the group is missing.
    """

    title: str
    min_count: int | None
    group: GroupName | None = None
    peers: tuple[Workload, ...] = ()


@dataclass(frozen=True)
class Workload:
    """A workload. A `stored` one is in the snapshot, where its template claims have been generated already.

    `document` is the object of a what-if's Pod or controller. `uncertainties` are those that reading it found, and
    those of the stages that it has passed.
    """

    kind: str
    namespace: str
    name: str
    sets: tuple[PodSet, ...]
    stored: bool = False
    document: Raw = field(default_factory=dict, compare=False, repr=False)
    uncertainties: tuple[Uncertainty, ...] = ()
    gang: Gang | None = field(default=None, compare=False, repr=False)
    rollout: Rollout | None = field(default=None, compare=False, repr=False)
    """The rolling update that keeps its old pods until one of these pods is ready."""
    missing: MissingPods | None = field(default=None, compare=False, repr=False)
    """For a controller of the snapshot, whose `sets` are the pods that it has not been able to create."""
    replaces: int = 0
    """The number of its own running pods that an update takes the place of."""
    injected: Mapping[str, str] = field(default_factory=dict, compare=False)
    """For each key of the node selector that its user did not write, what added it."""

    def without_pods(self) -> Workload:
        return dataclasses.replace(self, sets=())

    @property
    def key(self) -> tuple[str, str, str]:
        return self.kind, self.namespace, self.name

    @property
    def wanted(self) -> int:
        return sum(each.count for each in self.sets)


def from_workload(workload: WorkloadManifest, cluster: Cluster) -> Workload:
    if workload.kind in CLAIM_KINDS:
        return for_claim(workload.kind, workload.namespace, workload.name)
    if workload.kind == "TrainJob":
        return _for_train_job(workload, cluster)
    sets = tuple(_pod_set(workload, each, cluster) for each in workload.pod_sets)
    scheduling = dig(workload.document, "spec", "scheduling") if workload.kind == "Job" else None
    uncertainties = tuple(
        Uncertainty("NotModelled", f"{object_text(workload.key)} has `spec.scheduling.{name}`, which is not simulated.")
        for name in ("schedulingConstraints", "resourceClaims")
        if dig(scheduling, name)
    )
    gang = _own_gang(workload, sets)
    return Workload(*workload.key, sets, document=workload.document, uncertainties=uncertainties, gang=gang)


def _pod_set(workload: WorkloadManifest, written: PodSetManifest, cluster: Cluster) -> PodSet:
    pod = _admitted(written.pod, cluster)
    own = PodSet(pod, written.count, written.pod_names, written.path, written.name, written.written)
    if workload.kind == "DaemonSet":
        return _on_each_node(own, cluster)
    if workload.kind in ("Deployment", "ReplicaSet", "StatefulSet"):
        selector = with_own_labels(selector_at(workload.document), pod.metadata.labels, ("pod-template-hash",))
        return dataclasses.replace(own, selector=selector)
    return own


def _on_each_node(replicas: PodSet, cluster: Cluster) -> PodSet:
    """A DaemonSet's pods. If it selects no node, one pod is tried on them all, which shows why."""
    spec, table = replicas.pod.spec, cluster.table
    conditions = (*_DAEMONS_TOLERATE, "network-unavailable") if spec.host_network else _DAEMONS_TOLERATE
    added = (Toleration(key=f"node.kubernetes.io/{each}", operator="Exists") for each in conditions)
    pod = replace(replicas.pod, spec=replace(spec, tolerations=(*spec.tolerations, *added)))
    filters = PodFilters(pod, table, BoundPods(table, ()), cluster.namespaces)
    nodes = frozenset(
        name
        for node, name in enumerate(table.names)
        if filters.affine(node) and not filters.taints(node) and spec.node_name in ("", name)
    )
    return dataclasses.replace(replicas, pod=pod, count=len(nodes) or 1, one_on_each=nodes or None)


def _own_gang(workload: WorkloadManifest, sets: Sequence[PodSet]) -> Gang | None:
    """The group that its operator makes. Kubeflow's does so only for a scheduler of gangs."""
    spec, minimum = dig(workload.document, "spec"), 0
    if workload.kind == "VolcanoJob":
        of_tasks = (
            number_at(task, "minAvailable", default=number_at(task, "replicas")) for task in list_at(spec, "tasks")
        )
        minimum = number_at(spec, "minAvailable") or sum(of_tasks)
    elif workload.kind == "Job" and (gang := dig(spec, "scheduling", "schedulingPolicy", "gang")) is not None:
        minimum = number_at(gang, "minCount", default=sets[0].count)
    elif any(each.pod.spec.scheduler_name != "default-scheduler" for each in sets):
        minimum = number_at(spec, "runPolicy", "schedulingPolicy", "minAvailable")
    return Gang(f"the PodGroup of {object_text(workload.key)}", minimum) if minimum > 0 else None


def _for_train_job(job: WorkloadManifest, cluster: Cluster) -> Workload:
    runtime, title = train_jobs.runtime_of(job.document, cluster.objects), object_text(job.key)
    named = "{} {}".format(*train_jobs.runtime_named_by(job.document))
    if runtime is None:
        message = f"The pods of {title} are described by {named}, which is neither in the snapshot nor in the input."
        return Workload(*job.key, (), uncertainties=(Uncertainty("NotModelled", message, "SnapshotIncomplete"),))
    job_set = load_manifests([train_jobs.job_set_of(job.document, runtime)], cluster.profile, cluster.namespaces)
    if job_set.errors or not job_set.workloads:
        why = job_set.errors[0] if job_set.errors else "it has no pods"
        message = f"The JobSet that {title} would make from {named} cannot be simulated: {why}."
        return Workload(*job.key, (), uncertainties=(Uncertainty("NotModelled", message),))
    (made,) = job_set.workloads
    sets = tuple(dataclasses.replace(_pod_set(made, each, cluster), path=()) for each in made.pod_sets)
    is_gang = bool(dig(runtime, "spec", "podGroupPolicy"))
    gang = Gang(f"the PodGroup of {title}", sum(each.count for each in sets)) if is_gang else None
    uncertainties = job_set.uncertainties_of(made.key, ())
    return Workload(*job.key, sets, document=job.document, uncertainties=uncertainties, gang=gang)


def for_missing_pods(missing: MissingPods, cluster: Cluster) -> Workload:
    """Under its top-most owner. It has no pod sets if the snapshot does not say what the pods are."""
    sets: tuple[PodSet, ...] = ()
    if missing.raw and missing.wanted:
        stored, review = validate(plain(missing.raw), cluster.profile)
        if dig(stored, "spec", "template", "spec") and not review.excused:
            written = pod_set(stored, plans(stored)[0])
            own = _pod_set(WorkloadManifest(*missing.controller, document=stored), written, cluster)
            names = partial(_name_after, own.name_of, missing.existing)
            sets = (
                dataclasses.replace(
                    own, count=missing.wanted - missing.existing, name_of=names, path=(), one_on_each=None
                ),
            )
    return Workload(*cluster.controllers.top_owner(missing.controller), sets, stored=True, missing=missing)


def for_template(raw: Raw, cluster: Cluster) -> Workload | None:
    """One pod of each sort that a stored controller makes, whatever its counts. None if it cannot be read."""
    stored, review = validate(plain(raw), cluster.profile)
    if kind_of(raw) != "TrainJob" and (
        review.excused or (review.faults and not dig(stored, "spec", "template", "spec"))
    ):
        return None
    manifest = WorkloadManifest(*namespaced_key(raw), document=stored)
    if manifest.kind == "TrainJob":
        sets = _for_train_job(manifest, cluster).sets
    else:
        sets = tuple(_pod_set(manifest, pod_set(stored, each), cluster) for each in plans(stored))
    return Workload(*manifest.key, tuple(dataclasses.replace(each, count=1, one_on_each=None) for each in sets))


def _name_after(name_of: Callable[[int], str], start: int, index: int) -> str:
    return name_of(start + index)


def with_gang(workload: Workload, cluster: Cluster, others: Iterable[Workload] = ()) -> Workload:
    """The workload in the group that its pods name. `others` are the what-if's workloads that name it too."""
    name = group_of(workload)
    if name is None or workload.gang:
        return workload
    group, record = find_group(cluster.objects, name), cluster.objects.record
    uncertainties = []
    if group is None and not (name.is_built_in and (name.kind in record.read or cluster.objects.of_kind(name.kind))):
        message = (
            f"It belongs to {name.title}, which is not in the snapshot. It may have to wait for the group's other pods."
        )
        uncertainties.append(Uncertainty("NotModelled", message, "SnapshotIncomplete"))
    elif group and group.unsimulated:
        message = f"{capital(name.title)} has {listed(group.unsimulated)}, which is not simulated."
        uncertainties.append(Uncertainty("NotModelled", message))
    elif group and group.claims and not cluster.profile.on("DRAWorkloadResourceClaims"):
        message = f"{capital(name.title)} has resourceClaims, but the gate DRAWorkloadResourceClaims is off here."
        uncertainties.append(Uncertainty("NotModelled", message))
    elif any(group_named_by(each.pod) != name for each in workload.sets):
        uncertainties.append(
            Uncertainty("NotModelled", f"Only some of its pods are in {name.title}, which is not simulated.")
        )
    if uncertainties or (group and not group.min_count):
        return dataclasses.replace(workload, uncertainties=(*workload.uncertainties, *uncertainties))
    members = (*map(for_pod, cluster.pending_members.get(name, ())), *others)
    peers = tuple(each for each in members if each.key != workload.key)
    return dataclasses.replace(workload, gang=Gang(name.title, group.min_count if group else None, name, peers))


def group_of(workload: Workload) -> GroupName | None:
    return next(filter(None, (group_named_by(each.pod) for each in workload.sets)), None)


def for_claim(kind: str, namespace: str, name: str, stored: bool = False, entry_name: str = "claim") -> Workload:
    """A claim or a template, tried as if a pod of its own named it."""
    if kind == "ResourceClaim":
        entry = PodResourceClaim(name=name, resource_claim_name=name)
    else:
        entry = PodResourceClaim(name=entry_name, resource_claim_template_name=name)
    pod = Pod(metadata=ObjectMeta(name=name, namespace=namespace), spec=PodSpec(resource_claims=(entry,)))
    return Workload(kind, namespace, name, (PodSet(pod, 1, lambda _: name, None),), stored)


def for_pod(pod: Pod, written: Raw | None = None) -> Workload:
    replicas = PodSet(pod, 1, lambda _: pod.name, ("spec",), written=written or {})
    return Workload("Pod", pod.namespace, pod.name, (replicas,), stored=True)


def for_pending_pod(pod: Pod, cluster: Cluster) -> Workload:
    """A pod of the snapshot, with its gang and the rollout that waits for it."""
    workload = with_gang(for_pod(pod, cluster.objects.raw.get(pod.key)), cluster)
    return dataclasses.replace(workload, rollout=rollout_waiting_for(cluster, pod))


def for_restart(pod: Pod) -> Workload:
    """A running pod as if it had no node yet."""
    return for_pod(replace(pod, spec=replace(pod.spec, node_name="")))


def pending(cluster: Cluster) -> Iterator[Workload]:
    """Each unbound, unfinished pod, then each unallocated claim that no pod uses."""
    used: set[str] = set()
    for pod in cluster.objects.pods:
        used.update(claims_named_by(pod))
        if not pod.spec.node_name and not is_finished(pod):
            yield for_pending_pod(pod, cluster)
    pods = {full_name(pod) for pod in cluster.objects.pods}
    for name, claim in cluster.state.claims.items():
        owners = (f"{claim.namespace}/{o.name}" for o in claim.metadata.owner_references if o.kind == "Pod")
        if not claim.status.allocation and name not in used and pods.isdisjoint(owners):
            yield for_claim(claim.kind, claim.namespace, claim.name, stored=True)


def _admitted(pod: Pod, cluster: Cluster) -> Pod:
    """A new pod as the default admission plugins leave it."""
    spec = pod.spec
    tolerations = spec.tolerations + tuple(
        Toleration(key=key, operator="Exists", effect="NoExecute", toleration_seconds=300)
        for key in NOT_READY_TAINTS
        if not any(each.key in (key, "") and each.effect in ("NoExecute", "") for each in spec.tolerations)
    )
    limit_ranges = [each for each in cluster.objects.limit_ranges if each.namespace == pod.namespace]
    spec = with_defaults(replace(spec, tolerations=tolerations), limit_ranges)
    for runtime in cluster.objects.runtime_classes:
        if runtime.name == spec.runtime_class_name:
            spec = replace(
                spec,
                overhead=runtime.overhead.pod_fixed or spec.overhead,
                node_selector=spec.node_selector | runtime.scheduling.node_selector,
                tolerations=spec.tolerations + runtime.scheduling.tolerations,
            )
    return replace(pod, spec=spec)
