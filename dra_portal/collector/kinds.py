"""What is collected: every kind that the engine reads from a snapshot."""

from typing import NamedTuple

KUEUE, KARPENTER = "kueue.x-k8s.io", "karpenter.sh"
KUEUE_CONFIG, KUEUE_NAMESPACE = "kueue-manager-config", "kueue-system"
# A kubelet's other events are left out: they are many, and may quote what a probe printed.
EVENT_REASONS = (
    "FailedScheduling",
    "FailedResourceClaimCreation",
    "FailedPrepareDynamicResources",
    "Nominated",
    "TriggeredScaleUp",
    "NotTriggerScaleUp",
)
_DRA, _RBAC = "resource.k8s.io", "rbac.authorization.k8s.io"
_DRA_VERSIONS = ("v1", "v1beta2", "v1beta1", "v1alpha3")
_KUEUE_VERSIONS = ("v1beta2", "v1beta1")


class Kind(NamedTuple):
    name: str
    plural: str
    group: str = ""
    versions: tuple[str, ...] = ("v1",)
    """Those that the engine reads, best first."""
    selector: str = ""

    @property
    def resource(self) -> str:
        """As kubectl and RBAC's refusals write it."""
        return f"{self.plural}.{self.group}" if self.group else self.plural

    @property
    def is_add_on(self) -> bool:
        return self.group in (KUEUE, KARPENTER)


EVENTS = Kind("Event", "events", selector="involvedObject.kind=Pod")
# The lists are not of one instant. An object is read before those that it names, so that a pod made meanwhile is
# left out, rather than shown without its claim.
KINDS = (
    Kind("Pod", "pods"),
    Kind("Workload", "workloads", KUEUE, _KUEUE_VERSIONS),
    Kind("ResourceClaim", "resourceclaims", _DRA, _DRA_VERSIONS),
    Kind("ResourceClaimTemplate", "resourceclaimtemplates", _DRA, _DRA_VERSIONS),
    Kind("ResourceSlice", "resourceslices", _DRA, _DRA_VERSIONS),
    Kind("DeviceClass", "deviceclasses", _DRA, _DRA_VERSIONS),
    Kind("DeviceTaintRule", "devicetaintrules", _DRA, ("v1beta2", "v1alpha3", "v1")),
    Kind("Node", "nodes"),
    EVENTS,
    Kind("Job", "jobs", "batch"),
    Kind("PodDisruptionBudget", "poddisruptionbudgets", "policy"),
    Kind("DaemonSet", "daemonsets", "apps"),
    Kind("RuntimeClass", "runtimeclasses", "node.k8s.io", ("v1", "v1beta1")),
    Kind("PriorityClass", "priorityclasses", "scheduling.k8s.io"),
    Kind("RoleBinding", "rolebindings", _RBAC),
    Kind("ClusterRoleBinding", "clusterrolebindings", _RBAC),
    Kind("Role", "roles", _RBAC),
    Kind("ClusterRole", "clusterroles", _RBAC),
    Kind("LocalQueue", "localqueues", KUEUE, _KUEUE_VERSIONS),
    Kind("ClusterQueue", "clusterqueues", KUEUE, _KUEUE_VERSIONS),
    Kind("Cohort", "cohorts", KUEUE, _KUEUE_VERSIONS),
    Kind("ResourceFlavor", "resourceflavors", KUEUE, _KUEUE_VERSIONS),
    Kind("AdmissionCheck", "admissionchecks", KUEUE, _KUEUE_VERSIONS),
    Kind("NodeClaim", "nodeclaims", KARPENTER),
    Kind("NodePool", "nodepools", KARPENTER),
    Kind("Namespace", "namespaces"),
)

KUBECTL = f"""\
kinds=$(kubectl api-resources --verbs=list -o name | grep -Ex \\
  -e 'nodes|pods|namespaces|daemonsets.apps|node(pool|claim)s.karpenter.sh' \\
  -e 'jobs.batch|poddisruptionbudgets.policy' \\
  -e '(runtimeclasses.node|priorityclasses.scheduling).k8s.io' \\
  -e '(resource(slice|claim|claimtemplate)s|device(classes|taintrules)).resource.k8s.io' \\
  -e '(cluster)?role(binding)?s.rbac.authorization.k8s.io' \\
  -e '((local|cluster)queue|cohort|resourceflavor|workload|admissioncheck)s.kueue.x-k8s.io' |
  paste -sd, -)
{{
  kubectl get "$kinds" -A -o json
  for reason in {" ".join(EVENT_REASONS)}; do
    kubectl get events -A -o json --field-selector "{EVENTS.selector},reason=$reason"
  done
  kubectl get configmap {KUEUE_CONFIG} -n {KUEUE_NAMESPACE} -o json --ignore-not-found
}} | gzip > dump.json.gz"""
"""The same objects, for those who would rather use kubectl."""
