"""The kinds that this package knows, and what becomes of others. A slip in `apiVersion` or `kind` is an error."""

from difflib import SequenceMatcher
from typing import Any, NamedTuple

from allocator.kube import core, quotas, resource, storage
from allocator.kube.meta import KubeObject
from allocator.kube.operator_kinds import OPERATOR_KINDS, RUNTIME_KINDS
from allocator.kube.paths import Path, text_at
from allocator.values.prose import did_you_mean, suggest
from allocator.values.releases import NEWEST, OLDEST

RESOURCE_GROUP = "resource.k8s.io"
_DRA = tuple(f"{RESOURCE_GROUP}/{version}" for version in ("v1", "v1beta2", "v1beta1"))
_ALPHA = f"{RESOURCE_GROUP}/v1alpha3"
_LATER_STAGES = {"kueue.x-k8s.io", "config.kueue.x-k8s.io", "karpenter.sh"}
RBAC_KINDS = ("Role", "ClusterRole", "RoleBinding", "ClusterRoleBinding")
KUEUE_KINDS = (
    "LocalQueue",
    "ClusterQueue",
    "Cohort",
    "ResourceFlavor",
    "AdmissionCheck",
    "Workload",
    "Topology",
    "WorkloadPriorityClass",
)
VOLUME_KINDS = ("PersistentVolumeClaim", "PersistentVolume", "StorageClass")
CSI_KINDS = ("CSINode", "CSIDriver", "CSIStorageCapacity", "VolumeAttachment")
_STORAGE = ("storage.k8s.io/v1",)
# Kinds that share their name with another project's, and the names that tell them apart here.
_QUALIFIED = {
    ("batch.volcano.sh", "Job"): "VolcanoJob",
    ("scheduling.volcano.sh", "PodGroup"): "VolcanoPodGroup",
    ("scheduling.x-k8s.io", "PodGroup"): "CoschedulingPodGroup",
    ("scheduling.k8s.io", "Workload"): "SchedulingWorkload",
}
_SHARED_NAMES = frozenset(kind for _, kind in _QUALIFIED)
GANG_KINDS = {
    "PodGroup": "scheduling.k8s.io",
    "SchedulingWorkload": "scheduling.k8s.io",
    "VolcanoPodGroup": "scheduling.volcano.sh",
    "CoschedulingPodGroup": "scheduling.x-k8s.io",
}
_CONSULTED = {
    "PriorityClass": "scheduling.k8s.io",
    "PodDisruptionBudget": "policy",
    **GANG_KINDS,
    **dict.fromkeys(RBAC_KINDS, "rbac.authorization.k8s.io"),
}
# The other kinds of the built-in groups that hold workloads, so that a kind outside this list is a slip.
_OTHER_KINDS = {
    "": "Binding ComponentStatus Config ConfigMap Endpoints List "
    "PodTemplate ReplicationController Secret Service ServiceAccount Status",
    "apps": "ControllerRevision",
    "batch": "",
    RESOURCE_GROUP: "ResourcePoolStatusRequest",
}
_REMOVED = {
    "v1alpha1": "belongs to the first design of DRA, which Kubernetes 1.27 removed",
    "v1alpha2": "belongs to an earlier design of DRA, which Kubernetes 1.31 removed",
    "v1alpha3": "has not been served for this kind since Kubernetes 1.34",
}


class Kind(NamedTuple):
    """The API versions of a kind, best first. Typed kinds have a model and a field in `Objects`."""

    versions: tuple[str, ...]
    model: type[KubeObject] | None = None
    field: str = ""
    stored_versions: tuple[str, ...] = ()

    cluster_scoped: bool = False

    @property
    def namespaced(self) -> bool:
        return self.model.namespaced if self.model else not self.cluster_scoped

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
    "DeviceTaintRule": Kind((*_DRA[:2], _ALPHA), resource.DeviceTaintRule, "taint_rules"),
    "ResourceQuota": Kind(("v1",), quotas.ResourceQuota, "quotas"),
    "LimitRange": Kind(("v1",), quotas.LimitRange, "limit_ranges"),
    "PersistentVolumeClaim": Kind(("v1",), storage.PersistentVolumeClaim, "volume_claims"),
    "PersistentVolume": Kind(("v1",), storage.PersistentVolume, "volumes"),
    "StorageClass": Kind(_STORAGE, storage.StorageClass, "storage_classes"),
    "CSINode": Kind(_STORAGE, storage.CSINode, "csi_nodes"),
    "CSIDriver": Kind(_STORAGE, storage.CSIDriver, "csi_drivers"),
    "CSIStorageCapacity": Kind(_STORAGE, storage.CSIStorageCapacity, "storage_capacities"),
    "VolumeAttachment": Kind(_STORAGE, storage.VolumeAttachment, "attachments"),
    "DaemonSet": Kind(("apps/v1",)),
    "Deployment": Kind(("apps/v1",)),
    "ReplicaSet": Kind(("apps/v1",)),
    "StatefulSet": Kind(("apps/v1",)),
    "Job": Kind(("batch/v1",)),
    "CronJob": Kind(("batch/v1",)),
    "JobSet": Kind(("jobset.x-k8s.io/v1alpha2",)),
    "LeaderWorkerSet": Kind(("leaderworkerset.x-k8s.io/v1",)),
    **{
        name: Kind(each.versions, cluster_scoped=name == "ClusterTrainingRuntime")
        for name, each in OPERATOR_KINDS.items()
    },
}
CONTROLLER_KINDS = tuple(
    name for name, kind in KINDS.items() if not kind.model and name not in (*RUNTIME_KINDS, "ComputeDomain")
)
"""The kinds that make pods."""
_FOR_SPREADING = ("Service", "ReplicationController")
_CLUSTER_SCOPED = ("PriorityClass", "ClusterRole", "ClusterRoleBinding")
USED_KINDS = frozenset(
    {*(name for name, kind in KINDS.items() if kind.model), *_CONSULTED, *KUEUE_KINDS}
    | {*CONTROLLER_KINDS, *RUNTIME_KINDS, "NodePool", "NodeClaim", "SchedulingPolicy"}
)
"""The kinds of a snapshot that can change an answer."""


def group_of(api_version: str) -> str:
    return api_version.rpartition("/")[0]


def qualified_kind(api_version: str, kind: str) -> str:
    """A kind's name, or for one such as Volcano's Job a name that no other kind has."""
    return _QUALIFIED.get((group_of(api_version), kind), kind) if kind in _SHARED_NAMES else kind


def kind_of(raw: Any) -> str:
    return qualified_kind(text_at(raw, "apiVersion"), text_at(raw, "kind"))


def is_namespaced(raw: Any) -> bool:
    """False also for a kind whose scope is not known."""
    kind = kind_of(raw)
    if is_known(raw):
        return KINDS[kind].namespaced
    if is_for_later_stage(raw):
        return kind in ("LocalQueue", "Workload")
    return is_consulted(raw) and kind not in _CLUSTER_SCOPED


def is_for_later_stage(raw: Any) -> bool:
    """Whether the object belongs to Kueue, Karpenter or the scheduling policies."""
    return text_at(raw, "kind") == "SchedulingPolicy" or group_of(text_at(raw, "apiVersion")) in _LATER_STAGES


def is_consulted(raw: Any) -> bool:
    """Whether the object has no model and is read all the same, like a budget or the ConfigMap of Kueue."""
    kind = kind_of(raw)
    if kind == "ConfigMap":
        files = raw.get("data")
        return isinstance(files, dict) and any("config.kueue.x-k8s.io/" in str(text) for text in files.values())
    return _CONSULTED.get(kind) == group_of(text_at(raw, "apiVersion"))


def is_kept_untyped(raw: Any) -> bool:
    """Whether a snapshot keeps the object in `Objects.others`. A Service's selector says which pods are spread."""
    kind = kind_of(raw)
    if kind in _FOR_SPREADING:
        return text_at(raw, "apiVersion") == "v1"
    if kind in CONTROLLER_KINDS or kind in RUNTIME_KINDS:
        return KINDS[kind].has_group(group_of(text_at(raw, "apiVersion")))
    return is_for_later_stage(raw) or is_consulted(raw)


def describe(raw: Any) -> str:
    """An object as messages name it: `ResourceClaim ml/train`."""
    kind, namespace = kind_of(raw), text_at(raw, "metadata", "namespace")
    name = text_at(raw, "metadata", "name") or text_at(raw, "metadata", "generateName")
    if kind in KINDS:
        namespace = (namespace or "default") if KINDS[kind].namespaced else ""
    return f"{kind[:100]} {namespace[:100] + '/' if namespace and name else ''}{name[:300]}".strip()


def generated_name(prefix: str, serial: int) -> str:
    """A repeatable stand-in for the name that the API server would make up."""
    return f"{prefix[:58]}{serial:05d}"


def is_known(raw: Any) -> bool:
    """Whether the object is of a known kind, or meant to be. Longhorn's Node is not."""
    known = KINDS.get(kind_of(raw))
    if not known:
        return False
    group = group_of(text_at(raw, "apiVersion"))
    if known.has_group(group) or "." not in group or group == RESOURCE_GROUP:
        return True
    return SequenceMatcher(None, group[:100].lower(), group_of(known.versions[0])).ratio() > 0.8


def header_fault(raw: Any, stored: bool, example: str = "Pod") -> tuple[Path, str] | None:
    """What is wrong with the header, if anything. A stored object may be of an older version, or name none."""
    if not isinstance(raw, dict):
        found = "a list" if isinstance(raw, list) else "plain text"
        if isinstance(raw, str) and "\N{NO-BREAK SPACE}" in raw:
            found += " with no-break spaces, as text pasted from a web page may have; use plain spaces"
        return (), f"expected a Kubernetes object with `apiVersion` and `kind`, but found {found}"
    kind, version = text_at(raw, "kind"), text_at(raw, "apiVersion")
    if not kind:
        return _missing(raw, "kind", f"add one, such as `kind: {example}`")
    if not version and not (stored and raw.get("apiVersion") is None):
        advice = f"add `apiVersion: {KINDS[kind].versions[0]}`" if kind in KINDS else "add one"
        return _missing(raw, "apiVersion", advice)
    if kind.endswith("List") and not isinstance(raw.get("items", []), list):
        return ("items",), "must be a list of objects"
    if not is_known(raw):
        return _kind_fault(kind, version, stored)
    known = KINDS[kind_of(raw)]
    if not version or version in known.versions or (stored and version in known.stored_versions):
        return None
    reason = f"does not serve {kind}"
    if group_of(version) == RESOURCE_GROUP and known.has_group(RESOURCE_GROUP):
        reason = _REMOVED.get(
            version.rpartition("/")[2], f"does not serve this kind in Kubernetes 1.{OLDEST} to 1.{NEWEST}"
        )
    return ("apiVersion",), f"`{version[:100]}` {reason}; write the {kind} for `{known.versions[0]}`"


def _missing(raw: dict[str, Any], field: str, advice: str) -> tuple[Path, str]:
    if raw.get(field) not in (None, ""):
        return (field,), f"`{field}` must be text"
    written = suggest(field, (key for key in raw if isinstance(key, str) and key != field))
    if written:
        return (written,), f"unknown field `{written}`; did you mean `{field}`?"
    return (field,), f"`{field}` is missing; {advice}"


def _kind_fault(kind: str, version: str, stored: bool) -> tuple[Path, str] | None:
    group = group_of(version)
    own = [name for name, known in KINDS.items() if known.has_group(group)]
    others = _OTHER_KINDS.get(group, "").split()
    if kind in others or not own:
        return None
    if group == RESOURCE_GROUP or (group in _OTHER_KINDS and not stored):
        hint = did_you_mean(kind, own + others)
        removed = _REMOVED.get(version.rpartition("/")[2]) if group == RESOURCE_GROUP else None
        if removed and not version.endswith("3"):
            return (
                "kind",
            ), f"{kind[:100]} of `{version}` {removed}; use DeviceClass and ResourceClaim of `{group}/v1`"
        return ("kind",), f"`{version[:100]}` has no kind `{kind[:100]}`{hint}"
    # Elsewhere other kinds exist that are not listed here, so only a near miss is a slip.
    for name in own:
        if SequenceMatcher(None, kind[:100].lower(), name.lower()).ratio() > 0.85:
            return ("kind",), f"`{version[:100]}` has no kind `{kind[:100]}`; did you mean `{name}`?"
    return None
