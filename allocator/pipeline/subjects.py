"""The workloads to place, from a what-if or from the snapshot itself."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from msgspec.structs import replace

from allocator.kube import Workload
from allocator.kube.core import Pod, PodResourceClaim, PodSpec
from allocator.kube.meta import ObjectMeta
from allocator.kube.placement import Toleration
from allocator.pipeline.cluster import Cluster
from allocator.pipeline.state import claims_named_by, full_name, is_finished

_DEFAULT_TOLERATIONS = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")


@dataclass(frozen=True)
class Replicas:
    """Identical pods. `path` leads from the workload's object to their spec; a bare claim's pod has none."""

    pod: Pod
    count: int
    name_of: Callable[[int], str]
    path: tuple[str | int, ...] | None


@dataclass(frozen=True)
class Subject:
    """A workload. A `stored` one is in the snapshot, where its template claims have been generated already."""

    kind: str
    namespace: str
    name: str
    sets: tuple[Replicas, ...]
    stored: bool = False

    @property
    def key(self) -> tuple[str, str, str]:
        return self.kind, self.namespace, self.name

    @property
    def wanted(self) -> int:
        return sum(each.count for each in self.sets)


def from_workload(workload: Workload, cluster: Cluster) -> Subject:
    if not workload.pod_sets:
        return for_claim(workload.kind, workload.namespace, workload.name)
    sets = (Replicas(_admitted(each.pod, cluster), each.count, each.pod_names, each.path) for each in workload.pod_sets)
    return Subject(workload.kind, workload.namespace, workload.name, tuple(sets))


def for_claim(kind: str, namespace: str, name: str, stored: bool = False) -> Subject:
    """A claim or a template, tried as if a pod of its own named it."""
    if kind == "ResourceClaim":
        entry = PodResourceClaim(name=name, resource_claim_name=name)
    else:
        entry = PodResourceClaim(name="claim", resource_claim_template_name=name)
    pod = Pod(metadata=ObjectMeta(name=name, namespace=namespace), spec=PodSpec(resource_claims=(entry,)))
    return Subject(kind, namespace, name, (Replicas(pod, 1, lambda _: name, None),), stored)


def for_pod(pod: Pod) -> Subject:
    return Subject("Pod", pod.namespace, pod.name, (Replicas(pod, 1, lambda _: pod.name, ("spec",)),), stored=True)


def pending(cluster: Cluster) -> Iterator[Subject]:
    """Each unbound, unfinished pod, then each unallocated claim that no pod uses."""
    used: set[str] = set()
    for pod in cluster.objects.pods:
        used.update(claims_named_by(pod))
        if not pod.spec.node_name and not is_finished(pod):
            yield for_pod(pod)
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
        for key in _DEFAULT_TOLERATIONS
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
