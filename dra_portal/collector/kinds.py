"""What is collected: every kind that the engine reads from a snapshot."""

import textwrap
from typing import NamedTuple

KUEUE, KARPENTER = "kueue.x-k8s.io", "karpenter.sh"
KUEUE_CONFIG, KUEUE_NAMESPACE = "kueue-manager-config", "kueue-system"
# A kubelet's other events are left out: they are many, and may quote what a probe printed.
EVENT_REASONS = (
    "FailedScheduling", "FailedResourceClaimCreation", "Nominated", "TriggeredScaleUp", "NotTriggerScaleUp",
    "FailedPrepareDynamicResources", "FailedAttachVolume", "FailedMount", "FailedCreatePodSandBox",
    "FailedCreate", "FailedCreatePod", "FailedToCreateHeadPod", "FailedToCreateWorkerPod",
)  # fmt: skip
_STORAGE, _SCHEDULING, _TRAINER = "storage.k8s.io", "scheduling.k8s.io", "trainer.kubeflow.org"
_DRA, _RBAC = "resource.k8s.io", "rbac.authorization.k8s.io"
_DRA_VERSIONS = ("v1", "v1beta2", "v1beta1", "v1alpha3")
_KUEUE_VERSIONS = ("v1beta2", "v1beta1")


class Kind(NamedTuple):
    """A kind to list, in the best of its `versions`, once for each of its field `selectors`.

    `name` is the engine's. Where two projects share a kind's name, the objects have `written_as` in its place.
    """

    name: str
    plural: str
    group: str = ""
    versions: tuple[str, ...] = ("v1",)
    selectors: tuple[str, ...] = ("",)
    written_as: str = ""

    @property
    def resource(self) -> str:
        """As kubectl and RBAC's refusals write it."""
        return f"{self.plural}.{self.group}" if self.group else self.plural

    @property
    def is_add_on(self) -> bool:
        return "." in self.group and not self.group.endswith(".k8s.io")


EVENTS = Kind("Event", "events", selectors=("involvedObject.kind=Pod", "involvedObject.kind!=Pod,type=Warning"))
_GANG_VERSIONS = ("v1beta1", "v1alpha3", "v1alpha2")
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
    Kind("ResourceQuota", "resourcequotas"),
    Kind("LimitRange", "limitranges"),
    Kind("PersistentVolumeClaim", "persistentvolumeclaims"),
    Kind("VolumeAttachment", "volumeattachments", _STORAGE),
    Kind("PersistentVolume", "persistentvolumes"),
    Kind("StorageClass", "storageclasses", _STORAGE),
    Kind("CSINode", "csinodes", _STORAGE),
    Kind("CSIDriver", "csidrivers", _STORAGE),
    Kind("CSIStorageCapacity", "csistoragecapacities", _STORAGE),
    Kind("PodGroup", "podgroups", _SCHEDULING, _GANG_VERSIONS),
    Kind("SchedulingWorkload", "workloads", _SCHEDULING, (*_GANG_VERSIONS, "v1alpha1"), written_as="Workload"),
    Kind("VolcanoPodGroup", "podgroups", "scheduling.volcano.sh", ("v1beta1",), written_as="PodGroup"),
    Kind("CoschedulingPodGroup", "podgroups", "scheduling.x-k8s.io", ("v1alpha1",), written_as="PodGroup"),
    Kind("Job", "jobs", "batch"),
    Kind("CronJob", "cronjobs", "batch"),
    *(Kind(name, f"{name.lower()}s", "apps") for name in ("ReplicaSet", "Deployment", "StatefulSet", "DaemonSet")),
    Kind("ReplicationController", "replicationcontrollers"),
    Kind("Service", "services"),
    Kind("JobSet", "jobsets", "jobset.x-k8s.io", ("v1alpha2",)),
    Kind("LeaderWorkerSet", "leaderworkersets", "leaderworkerset.x-k8s.io"),
    *(Kind(f"{of}Job", f"{of.lower()}jobs", "kubeflow.org") for of in ("PyTorch", "TF", "XGBoost", "Paddle", "JAX")),
    Kind("MPIJob", "mpijobs", "kubeflow.org", ("v2beta1", "v1")),
    *(
        Kind(name, f"{name.lower()}s", _TRAINER, ("v1alpha1",))
        for name in ("TrainJob", "TrainingRuntime", "ClusterTrainingRuntime")
    ),
    *(Kind(name, f"{name.lower()}s", "ray.io", ("v1", "v1alpha1")) for name in ("RayCluster", "RayJob", "RayService")),
    Kind("VolcanoJob", "jobs", "batch.volcano.sh", ("v1alpha1",), written_as="Job"),
    Kind("PodDisruptionBudget", "poddisruptionbudgets", "policy"),
    Kind("RuntimeClass", "runtimeclasses", "node.k8s.io", ("v1", "v1beta1")),
    Kind("PriorityClass", "priorityclasses", _SCHEDULING),
    Kind("RoleBinding", "rolebindings", _RBAC),
    Kind("ClusterRoleBinding", "clusterrolebindings", _RBAC),
    Kind("Role", "roles", _RBAC),
    Kind("ClusterRole", "clusterroles", _RBAC),
    Kind("LocalQueue", "localqueues", KUEUE, _KUEUE_VERSIONS),
    Kind("ClusterQueue", "clusterqueues", KUEUE, _KUEUE_VERSIONS),
    Kind("Cohort", "cohorts", KUEUE, _KUEUE_VERSIONS),
    Kind("ResourceFlavor", "resourceflavors", KUEUE, _KUEUE_VERSIONS),
    Kind("AdmissionCheck", "admissionchecks", KUEUE, _KUEUE_VERSIONS),
    Kind("Topology", "topologies", KUEUE, _KUEUE_VERSIONS),
    Kind("WorkloadPriorityClass", "workloadpriorityclasses", KUEUE, _KUEUE_VERSIONS),
    Kind("NodeClaim", "nodeclaims", KARPENTER),
    Kind("NodePool", "nodepools", KARPENTER),
    Kind("Namespace", "namespaces"),
)


def needed_for_an_answer(namespace: str | None, has_policies: bool) -> list[Kind]:
    """Only policies read RBAC, and only the events of the namespace that is asked about are quoted."""
    own = tuple(f"{each},metadata.namespace={namespace}" for each in EVENTS.selectors[:1]) + EVENTS.selectors[1:]
    events = EVENTS._replace(selectors=own) if namespace else EVENTS
    return [events if each is EVENTS else each for each in KINDS if has_policies or each.group != _RBAC]


_REASON_LINES = " \\\n    ".join(textwrap.wrap(" ".join(EVENT_REASONS), 80))
KUBECTL = f"""\
kinds=$(kubectl api-resources --verbs=list -o name | grep -Ex \\
  -e 'nodes|pods|namespaces|services|resourcequotas|limitranges|replicationcontrollers' \\
  -e 'persistentvolume(claim)?s|(storageclasses|csi[a-z]+|volumeattachments).storage.k8s.io' \\
  -e '(daemonset|deployment|replicaset|statefulset)s.apps|(cron)?jobs.batch(.volcano.sh)?' \\
  -e '(podgroup|workload)s.scheduling.(k8s.io|x-k8s.io|volcano.sh)' \\
  -e '(jobset|leaderworkerset)s.[a-z]+.x-k8s.io|ray(cluster|job|service)s.ray.io' \\
  -e '(pytorch|tf|xgboost|paddle|jax|mpi)jobs.kubeflow.org|[a-z]+.trainer.kubeflow.org' \\
  -e 'poddisruptionbudgets.policy|node(pool|claim)s.karpenter.sh' \\
  -e '(runtimeclasses.node|priorityclasses.scheduling).k8s.io' \\
  -e '(resource(slice|claim|claimtemplate)s|device(classes|taintrules)).resource.k8s.io' \\
  -e '(cluster)?role(binding)?s.rbac.authorization.k8s.io' \\
  -e '((local|cluster)queue|cohort|resourceflavor|workload|admissioncheck)s.kueue.x-k8s.io' \\
  -e '(topologies|workloadpriorityclasses).kueue.x-k8s.io' |
  paste -sd, -)
{{
  kubectl get "$kinds" -A -o json
  for reason in {_REASON_LINES}; do
    kubectl get events -A -o json --field-selector "reason=$reason"
  done
  kubectl get configmap {KUEUE_CONFIG} -n {KUEUE_NAMESPACE} -o json --ignore-not-found
}} | gzip > dump.json.gz"""
"""The same objects, for those who would rather use kubectl."""
