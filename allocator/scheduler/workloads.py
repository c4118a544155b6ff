"""The workloads to place, from a what-if or from the snapshot itself."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from msgspec.structs import replace

from allocator.cluster.cluster import Cluster
from allocator.cluster.state import claims_named_by, full_name, is_finished
from allocator.kube import Uncertainty, WorkloadManifest, to_api
from allocator.kube.core import NOT_READY_TAINTS, Pod, PodResourceClaim, PodSpec
from allocator.kube.manifests import CLAIM_KINDS
from allocator.kube.meta import ObjectMeta
from allocator.kube.paths import Raw
from allocator.kube.placement import Toleration

_SET_BY_ADMISSION = ("nodeSelector", "tolerations", "overhead", "priority", "priorityClassName")


@dataclass(frozen=True)
class PodSet:
    """Identical pods. `path` leads from the workload's object to their spec; a bare claim's pod has none.

    `name` is the pod set's, and `written` has the fields that `pod` leaves out. Stages change only `pod`.
    """

    pod: Pod
    count: int
    name_of: Callable[[int], str]
    path: tuple[str | int, ...] | None
    name: str = "main"
    written: Raw = field(default_factory=dict, compare=False, repr=False)

    def document(self) -> Raw:
        """The pod with all its fields, as the stages so far have left it."""
        known = to_api(self.pod.spec)
        changed = {key: known[key] for key in _SET_BY_ADMISSION if key in known}
        spec = (self.written.get("spec") or known) | changed | {"schedulerName": self.pod.spec.scheduler_name}
        metadata = self.written.get("metadata") or to_api(self.pod.metadata)
        metadata = metadata | {"name": self.pod.name, "namespace": self.pod.namespace}
        return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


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
    sets = (
        PodSet(_admitted(each.pod, cluster), each.count, each.pod_names, each.path, each.name, each.written)
        for each in workload.pod_sets
    )
    return Workload(workload.kind, workload.namespace, workload.name, tuple(sets), document=workload.document)


def for_claim(kind: str, namespace: str, name: str, stored: bool = False) -> Workload:
    """A claim or a template, tried as if a pod of its own named it."""
    if kind == "ResourceClaim":
        entry = PodResourceClaim(name=name, resource_claim_name=name)
    else:
        entry = PodResourceClaim(name="claim", resource_claim_template_name=name)
    pod = Pod(metadata=ObjectMeta(name=name, namespace=namespace), spec=PodSpec(resource_claims=(entry,)))
    return Workload(kind, namespace, name, (PodSet(pod, 1, lambda _: name, None),), stored)


def for_pod(pod: Pod, written: Raw | None = None) -> Workload:
    replicas = PodSet(pod, 1, lambda _: pod.name, ("spec",), written=written or {})
    return Workload("Pod", pod.namespace, pod.name, (replicas,), stored=True)


def for_restart(pod: Pod) -> Workload:
    """A running pod as if it had no node yet."""
    return for_pod(replace(pod, spec=replace(pod.spec, node_name="")))


def pending(cluster: Cluster) -> Iterator[Workload]:
    """Each unbound, unfinished pod, then each unallocated claim that no pod uses."""
    used: set[str] = set()
    for pod in cluster.objects.pods:
        used.update(claims_named_by(pod))
        if not pod.spec.node_name and not is_finished(pod):
            yield for_pod(pod, cluster.objects.raw.get(pod.key))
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
    spec = replace(spec, tolerations=tolerations)
    for runtime in cluster.objects.runtime_classes:
        if runtime.name == spec.runtime_class_name:
            spec = replace(
                spec,
                overhead=runtime.overhead.pod_fixed or spec.overhead,
                node_selector=spec.node_selector | runtime.scheduling.node_selector,
                tolerations=spec.tolerations + runtime.scheduling.tolerations,
            )
    return replace(pod, spec=spec)
