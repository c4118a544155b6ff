"""The allow-list of redaction: the kinds and fields that a snapshot keeps.

Every field of a typed model is kept, so adding one to a model is enough. `_MORE` adds those that are read untyped, and
those that a policy's condition is likely to read. It is written like `schema/api_fields.py`, with three more types:

- `whole` is kept with all that is in it, and is only for values that hold no free text;
- `keys` keeps the keys at any depth and replaces each value;
- `annotations` keeps the keys, and the values of `ANNOTATIONS` and of those that an admin has listed.
"""

from functools import cache

from allocator.kube import storage
from allocator.kube.kinds import CONTROLLER_KINDS, GANG_KINDS
from allocator.kube.operator_kinds import RUNTIME_KINDS
from allocator.kube.schema.shapes import OPEN, Shapes, api_shapes, model_shapes, parse_shapes

DO_NOT_MOVE = {
    "dra-portal.io/do-not-move": "true",
    "karpenter.sh/do-not-disrupt": "true",
    "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
}
"""The annotations, or labels, with which a pod asks to be left where it is."""
ANNOTATIONS = frozenset({
    *DO_NOT_MOVE,
    "batch.kubernetes.io/job-index-failure-count",
    "deployment.kubernetes.io/revision",
    "dra-portal.io/team",
    "jobset.sigs.k8s.io/jobset-name",
    "kueue.x-k8s.io/pod-group-name",
    "kueue.x-k8s.io/prebuilt-workload-name",
    "kueue.x-k8s.io/workload",
    "resource.kubernetes.io/extended-resource-claim",
    "resource.kubernetes.io/pod-claim-name",
    "training.kubeflow.org/job-name",
    "workload.codeflare.dev/appwrapper",
    "scheduling.k8s.io/group-name",
    "scheduling.volcano.sh/group-name",
    storage.BIND_COMPLETED, storage.SELECTED_NODE, storage.MIGRATED_TO, storage.CLASS_ANNOTATION,
    *storage.DEFAULT_CLASS,
})  # fmt: skip

_MORE = {
    "NameOnly": "metadata:Name",
    "Name": "name generateName namespace",
    "ObjectMeta": "annotations:annotations generation",
    "Condition": "message:keys",
    "ExplainedCondition": "+Condition message",
    # Pods
    "PodSpec": (
        "serviceAccountName serviceAccount restartPolicy activeDeadlineSeconds terminationGracePeriodSeconds "
        "automountServiceAccountToken hostPID hostIPC hostUsers shareProcessNamespace os:PodOS "
        "securityContext:PodSecurityContext"
    ),
    "PodOS": "name",
    "PodSecurityContext": "runAsUser runAsGroup runAsNonRoot fsGroup supplementalGroups:[int64]",
    "Container": "imagePullPolicy securityContext:SecurityContext",
    "SecurityContext": (
        "privileged allowPrivilegeEscalation readOnlyRootFilesystem runAsUser runAsGroup runAsNonRoot "
        "capabilities:Capabilities"
    ),
    "Capabilities": "add:[str] drop:[str]",
    "PodStatus": "conditions:[ExplainedCondition]",
    "PodTemplateSpec": "metadata:ObjectMeta spec:PodSpec",
    "Event": ("regarding:ObjectReference note eventTime deprecatedLastTimestamp deprecatedCount series:EventSeries"),
    "EventSeries": "count lastObservedTime",
    # DRA, with the forms of v1beta1
    "OpaqueDeviceConfiguration": "parameters:OpaqueParameters",
    "OpaqueParameters": "apiVersion kind",
    "DeviceRequest": "+ExactDeviceRequest",
    "DeviceConstraint": "cel:CELDeviceSelector",
    "Device": "basic:Device",
    # Controllers, gangs and budgets
    "ControllerStatus": (
        "conditions:[ExplainedCondition] replicas active succeeded failed startTime desiredNumberScheduled "
        "currentNumberScheduled numberReady"
    ),
    "Service": "metadata:Name spec:Selecting",
    "ReplicationController": "metadata:Name spec:Selecting",
    "Selecting": "selector:{str}",
    **dict.fromkeys(GANG_KINDS, "metadata:ObjectMeta spec:GangSpec"),
    "GangSpec": (
        "minMember schedulingPolicy:whole schedulingConstraints:whole podGroups:whole resourceClaims:whole "
        "minTaskMember:whole"
    ),
    "PodDisruptionBudget": "metadata:ObjectMeta spec:BudgetSpec status:BudgetStatus",
    "BudgetSpec": "selector:LabelSelector minAvailable maxUnavailable unhealthyPodEvictionPolicy",
    "BudgetStatus": "observedGeneration disruptionsAllowed currentHealthy desiredHealthy disruptedPods:keys",
    # For policies
    "SchedulingPolicy": "metadata:ObjectMeta spec:whole",
    "PriorityClass": "metadata:ObjectMeta value globalDefault preemptionPolicy",
    **dict.fromkeys(("Role", "ClusterRole"), "metadata:Name rules:[PolicyRule]"),
    "PolicyRule": "apiGroups:[str] resources:[str] verbs:[str] resourceNames:[str]",
    **dict.fromkeys(("RoleBinding", "ClusterRoleBinding"), "metadata:Name roleRef:Subject subjects:[Subject]"),
    "Subject": "kind name namespace",
    # Kueue
    "Workload": "metadata:ObjectMeta spec:WorkloadSpec status:WorkloadStatus",
    "WorkloadSpec": "podSets:[PodSet] queueName active priority",
    "PodSet": "name count minCount topologyRequest:whole template:PodTemplateSpec",
    "WorkloadStatus": (
        "conditions:[ExplainedCondition] admission:whole admissionChecks:[AdmissionCheckState] reclaimablePods:whole"
    ),
    "AdmissionCheckState": "name state message lastTransitionTime",
    "ClusterQueue": "metadata:ObjectMeta spec:ClusterQueueSpec status:QueueStatus",
    "ClusterQueueSpec": (
        "resourceGroups:whole cohort cohortName namespaceSelector:LabelSelector flavorFungibility:whole stopPolicy "
        "queueingStrategy preemption:whole admissionChecks:[str] admissionChecksStrategy:whole admissionScope:whole "
        "fairSharing:whole concurrentAdmissionPolicy:whole"
    ),
    "LocalQueue": "metadata:ObjectMeta spec:LocalQueueSpec status:QueueStatus",
    "LocalQueueSpec": "clusterQueue stopPolicy",
    "QueueStatus": (
        "conditions:[ExplainedCondition] flavorsReservation:whole flavorsUsage:whole pendingWorkloads admittedWorkloads"
    ),
    "Cohort": "metadata:ObjectMeta spec:CohortSpec",
    "CohortSpec": "parentName resourceGroups:whole fairSharing:whole",
    "Topology": "metadata:ObjectMeta spec:TopologySpec",
    "TopologySpec": "levels:whole",
    "WorkloadPriorityClass": "metadata:ObjectMeta value",
    "ResourceFlavor": "metadata:ObjectMeta spec:FlavorSpec",
    "FlavorSpec": "nodeLabels:{str} nodeTaints:[Taint] tolerations:[Toleration] topologyName",
    "AdmissionCheck": "metadata:ObjectMeta spec:AdmissionCheckSpec",
    "AdmissionCheckSpec": "controllerName",
    "Configuration": (
        "namespace resources:whole featureGates:whole manageJobsWithoutQueueName integrations:whole "
        "managedJobsNamespaceSelector:LabelSelector fairSharing:whole admissionFairSharing:whole "
        "waitForPodsReady:whole multiKueue:whole"
    ),
    # Karpenter
    "NodePool": "metadata:ObjectMeta spec:NodePoolSpec status:NodePoolStatus",
    "NodePoolSpec": "template:NodeClaimTemplate weight limits:{quantity} replicas",
    "NodePoolStatus": "conditions:[ExplainedCondition]",
    "NodeClaimTemplate": "metadata:ObjectMeta spec:NodeClaimSpec",
    "NodeClaimSpec": (
        "requirements:[Requirement] taints:[Taint] startupTaints:[Taint] nodeClassRef:NodeClassReference expireAfter "
        "terminationGracePeriod resources:NodeClaimResources"
    ),
    "Requirement": "key operator values:[str] minValues",
    "NodeClassReference": "group kind name",
    "NodeClaim": "metadata:ObjectMeta spec:NodeClaimSpec status:NodeClaimStatus",
    "NodeClaimResources": "requests:{quantity}",
    "NodeClaimStatus": "nodeName capacity:{quantity} allocatable:{quantity} conditions:[ExplainedCondition]",
    # The collector's record
    "CollectionRecord": "metadata:Name data:CollectionFacts",
    "CollectionFacts": "serverVersion binaryVersion minCompatibilityVersion collectedAt read absent forbidden unread",
}


_CONTROLLER_TEXTS = frozenset({
    "name", "groupName", "type", "action", "operator", "status", "schedulerName", "priorityClassName", "managedBy",
    "submissionMode", "podManagementPolicy", "completionMode", "serviceName",
})  # fmt: skip


def _add_from_api(name: str, shapes: Shapes) -> None:
    """Of a controller, keep the numbers, the flags and the `_CONTROLLER_TEXTS`, at any depth."""
    api = api_shapes(False)
    shapes[name] = {}
    for field, type_ in api[name].items():
        inner = type_.strip("[]{}")
        if inner in api and inner not in shapes:
            _add_from_api(inner, shapes)
        if inner in (*api, "int32", "int64", "intstr", "bool") or (inner == "str" and field in _CONTROLLER_TEXTS):
            shapes[name][field] = type_


@cache
def kept_shapes() -> Shapes:
    """A shape without `...` also keeps the keys of the fields that it does not list, since an answer names those."""
    typed = model_shapes()
    shapes = parse_shapes(_MORE, {name: dict(shape) for name, shape in typed.items()})
    sources = dict.fromkeys(api_shapes(False)["Volume"], "VolumeSource")
    shapes["Volume"] = sources | shapes["Volume"]
    for kind in (*CONTROLLER_KINDS, *RUNTIME_KINDS):
        _add_from_api(kind, shapes)
        shapes[kind]["status"] = "ControllerStatus"
    for name in shapes.keys() - typed.keys() - {"OpaqueParameters"}:
        shapes[name][OPEN] = "any"
    return shapes
