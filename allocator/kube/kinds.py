"""The kinds this package knows, and what becomes of the others."""

from __future__ import annotations

from typing import Any, NamedTuple

from allocator.kube import core, resource
from allocator.kube.meta import KubeObject
from allocator.kube.paths import text_at

RESOURCE_GROUP = "resource.k8s.io"
_DRA = tuple(f"{RESOURCE_GROUP}/{version}" for version in ("v1", "v1beta2", "v1beta1"))
_ALPHA = f"{RESOURCE_GROUP}/v1alpha3"
_LATER_STAGES = {"kueue.x-k8s.io", "config.kueue.x-k8s.io", "karpenter.sh"}
RBAC_KINDS = ("Role", "ClusterRole", "RoleBinding", "ClusterRoleBinding")
KUEUE_KINDS = ("LocalQueue", "ClusterQueue", "Cohort", "ResourceFlavor", "AdmissionCheck", "Workload")
VOLUME_KINDS = ("PersistentVolumeClaim", "PersistentVolume", "StorageClass")
_CONSULTED = {
    "PriorityClass": "scheduling.k8s.io",
    "DaemonSet": "apps",
    "PodDisruptionBudget": "policy",
    "StorageClass": "storage.k8s.io",
    **dict.fromkeys(("PersistentVolumeClaim", "PersistentVolume", "ResourceQuota", "LimitRange"), ""),
    **dict.fromkeys(RBAC_KINDS, "rbac.authorization.k8s.io"),
}


class Kind(NamedTuple):
    """The API versions of a kind, best first. Typed kinds have a model and a field in `Objects`."""

    versions: tuple[str, ...]
    model: type[KubeObject] | None = None
    field: str = ""
    stored_versions: tuple[str, ...] = ()

    @property
    def namespaced(self) -> bool:
        return self.model is None or self.model.namespaced

    def has_group(self, group: str) -> bool:
        return any(group_of(version) == group for version in self.versions)


KINDS = {
    "Node": Kind(("v1",), core.Node, "nodes"),
    "Pod": Kind(("v1",), core.Pod, "pods"),
    "Namespace": Kind(("v1",), core.Namespace, "namespaces"),
    "Event": Kind(("v1", "events.k8s.io/v1"), core.Event, "events", ("events.k8s.io/v1beta1",)),
    "RuntimeClass": Kind(("node.k8s.io/v1",), core.RuntimeClass, "runtime_classes", ("node.k8s.io/v1beta1",)),
    "ResourceSlice": Kind(_DRA, resource.ResourceSlice, "slices", (_ALPHA,)),
    "DeviceClass": Kind(_DRA, resource.DeviceClass, "classes", (_ALPHA,)),
    "ResourceClaim": Kind(_DRA, resource.ResourceClaim, "claims", (_ALPHA,)),
    "ResourceClaimTemplate": Kind(_DRA, resource.ResourceClaimTemplate, "templates", (_ALPHA,)),
    "DeviceTaintRule": Kind((_DRA[1], _ALPHA), resource.DeviceTaintRule, "taint_rules", (_DRA[0],)),
    "Deployment": Kind(("apps/v1",)),
    "ReplicaSet": Kind(("apps/v1",)),
    "StatefulSet": Kind(("apps/v1",)),
    "Job": Kind(("batch/v1",)),
    "CronJob": Kind(("batch/v1",)),
    "JobSet": Kind(("jobset.x-k8s.io/v1alpha2",)),
    "LeaderWorkerSet": Kind(("leaderworkerset.x-k8s.io/v1",)),
    "MPIJob": Kind(("kubeflow.org/v2beta1", "kubeflow.org/v1")),
}
USED_KINDS = frozenset(
    {*(name for name, kind in KINDS.items() if kind.model), *_CONSULTED, *KUEUE_KINDS}
    | {"Job", "NodePool", "NodeClaim", "SchedulingPolicy"}
)
"""The kinds of a snapshot that can change an answer."""


def group_of(api_version: str) -> str:
    return api_version.rpartition("/")[0]


def is_for_later_stage(raw: Any) -> bool:
    """Whether the object belongs to Kueue, Karpenter or the scheduling policies."""
    return text_at(raw, "kind") == "SchedulingPolicy" or group_of(text_at(raw, "apiVersion")) in _LATER_STAGES


def is_consulted(raw: Any) -> bool:
    """Whether the object has no model and is read all the same, like a budget or the ConfigMap of Kueue."""
    kind = text_at(raw, "kind")
    if kind == "ConfigMap":
        files = raw.get("data")
        return isinstance(files, dict) and any("config.kueue.x-k8s.io/" in str(text) for text in files.values())
    return _CONSULTED.get(kind) == group_of(text_at(raw, "apiVersion"))


def is_kept_untyped(raw: Any) -> bool:
    """Whether a snapshot keeps the object in `Objects.others`. Its Jobs say whether an evicted pod is replaced."""
    is_job = (text_at(raw, "apiVersion"), text_at(raw, "kind")) == ("batch/v1", "Job")
    return is_job or is_for_later_stage(raw) or is_consulted(raw)


def describe(raw: Any) -> str:
    """An object as messages name it: `ResourceClaim ml/train`."""
    kind, namespace = text_at(raw, "kind"), text_at(raw, "metadata", "namespace")
    name = text_at(raw, "metadata", "name") or text_at(raw, "metadata", "generateName")
    if kind in KINDS:
        namespace = (namespace or "default") if KINDS[kind].namespaced else ""
    return f"{kind[:100]} {namespace[:100] + '/' if namespace and name else ''}{name[:300]}".strip()


def generated_name(prefix: str, serial: int) -> str:
    """A repeatable stand-in for the name that the API server would make up."""
    return f"{prefix[:58]}{serial:05d}"
