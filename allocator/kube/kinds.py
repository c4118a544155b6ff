"""The kinds that this package knows, and what becomes of others. A slip in `apiVersion` or `kind` is an error."""

from difflib import SequenceMatcher
from typing import Any, NamedTuple

from allocator.kube import core, resource
from allocator.kube.meta import KubeObject
from allocator.kube.paths import Path, text_at
from allocator.values.prose import did_you_mean, suggest
from allocator.values.releases import NEWEST, OLDEST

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
# The other kinds of the built-in groups that hold workloads, so that a kind outside this list is a slip.
_OTHER_KINDS = {
    "": "Binding ComponentStatus Config ConfigMap Endpoints LimitRange List PersistentVolume PersistentVolumeClaim "
    "PodTemplate ReplicationController ResourceQuota Secret Service ServiceAccount Status",
    "apps": "ControllerRevision DaemonSet",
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


def is_known(raw: Any) -> bool:
    """Whether the object is of a known kind, or meant to be. Volcano's Job and Longhorn's Node are not."""
    known = KINDS.get(text_at(raw, "kind"))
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
    known = KINDS[kind]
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
