"""The one registry of the codes that a report can hold, each with its title.

A test checks that each code in the source is here, and that each one here has a scenario and a line in the docs.
"""

from collections.abc import Iterable
from typing import Literal, NamedTuple, get_args

Verdict = Literal[
    "invalid", "error", "denied", "inadmissible", "unschedulable", "notStarted", "unknown", "queued", "preempting",
    "provisionable", "schedulable",
]  # fmt: skip
VERDICTS: tuple[Verdict, ...] = get_args(Verdict)
"""Worst first."""


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    return min(verdicts, key=VERDICTS.index, default="schedulable")


CAUSES = {
    "SchedulingGated": "Held by a scheduling gate",
    "ClassNotFound": "No such class",
    "ClaimNotFound": "No such claim",
    "TemplateNotFound": "No such template",
    "SelectorError": "An expression fails",
    "ResultLimit": "Too many devices in a claim",
    "NoDevices": "No devices of the class",
    "PoolIncomplete": "Pool is incomplete",
    "PoolInvalid": "Pool is invalid",
    "SelectorMismatch": "No device matches",
    "TooFewDevices": "Too few devices",
    "DeviceTainted": "Devices are tainted",
    "DevicesInUse": "Devices are in use",
    "CapacityExhausted": "Too little capacity",
    "DevicesIncompatible": "Devices are not compatible",
    "CountersExhausted": "No room for the partition",
    "AttributeMissing": "An attribute is missing",
    "RequestsCompete": "Requests compete",
    "ConstraintUnsatisfied": "A constraint is not met",
    "NodeUnschedulable": "Node is cordoned",
    "NodeTainted": "Node is tainted",
    "NodeAffinity": "Node is not selected",
    "HostPort": "A host port is taken",
    "InsufficientResources": "Too few node resources",
    "TopologySpread": "Topology spread",
    "PodAffinity": "Pod affinity",
    "ClaimUnavailableOnNode": "Claim is allocated elsewhere",
    "SearchIncomplete": "The search ran out of time",
    "FeatureDisabled": "A feature gate is off",
    "NoNodes": "No nodes",
    "ReservationLimit": "Too many pods share the claim",
    "UnsupportedRequest": "The request is not supported",
    "ClusterDisagrees": "The cluster gives another reason",
    "KindNotSimulated": "Something is not simulated",
    "SnapshotIncomplete": "The snapshot is incomplete",
    "VolumeNotFound": "A volume is missing",
    "VolumeUnbound": "A volume cannot be bound",
    "VolumeNodeConflict": "A volume is elsewhere",
    "VolumeLimit": "Too many volumes on the node",
    "VolumeInUse": "A volume is in use",
    "GangDoesNotFit": "The gang does not fit",
    "ClaimNotShareable": "A claim serves one pod only",
    "PodLevelResources": "Pod-level resources are too small",
    "NodeNotInitialized": "A new node does not start",
    "RolloutDeadlock": "The rollout cannot go on",
    # The API server's
    "QuotaExceeded": "A ResourceQuota refuses it",
    "LimitRangeViolated": "A LimitRange refuses it",
    "PriorityClassNotFound": "No such PriorityClass",
    "PodsNotCreated": "Pods are not created",
    # After the scheduler
    "PrepareFailed": "The driver cannot prepare the devices",
    "KubeletRejected": "The kubelet rejects it",
    "ClaimNotAllocated": "A claim is not allocated",
    "ClaimNotReserved": "A claim is not reserved for it",
    "BindingPending": "Waiting for a binding condition",
    "ContainersWaiting": "Containers do not start",
    # The policy stage's
    "PolicyDenied": "A policy denies it",
    "ConstraintViolated": "It breaks a policy's constraint",
    "Indeterminate": "A policy cannot be decided",
    "NoMatch": "No policy allows it",
    # Kueue's
    "WorkloadInactive": "Workload is deactivated",
    "QueueNotFound": "No such queue",
    "QueueStopped": "Queue is stopped",
    "QueueInactive": "Queue is inactive",
    "NamespaceMismatch": "Queue is not for the namespace",
    "DRADisabled": "Kueue has DRA turned off",
    "DirectClaim": "Kueue refuses direct claims",
    "Constraints": "Kueue refuses constraints",
    "Config": "Kueue refuses config",
    "FirstAvailable": "Kueue refuses firstAvailable",
    "CELSelectors": "Kueue refuses selectors",
    "AdminAccess": "Kueue refuses adminAccess",
    "AllocationModeAll": "Kueue refuses All",
    "InvalidSelector": "A selector is invalid",
    "ClassNotMapped": "Class has no quota mapping",
    "CapacityUnsatisfiable": "No device has the capacity",
    "ExtendedResourceWithSources": "Extended resource cannot be charged",
    "ConfigurationUnknown": "Kueue's Configuration is not known",
    "ConfigurationInvalid": "Kueue's Configuration is invalid",
    "ResourceNotCovered": "No quota for a resource",
    "NoMatchingFlavor": "No flavor suits it",
    "ExceedsMaxQuota": "More than the queue can have",
    "WaitingForQuota": "Waiting for quota",
    "TopologyPlacementFailed": "No room in the topology",
    "AdmissionCheckPending": "Waiting for an admission check",
    "AdmissionCheckFailed": "An admission check took its quota",
}


CAVEATS = {
    "GateAssumed": "A feature gate is taken as on",
    "NearestProfile": "Another Kubernetes version stands in",
    "FieldDropped": "A gated field is dropped",
    "DuplicateObject": "An object is given twice",
    "KindIgnored": "An object is ignored",
    "ObjectSkipped": "An object cannot be read",
    "PolicySkipped": "A policy cannot be read",
    "KindForbidden": "The collector was refused a kind",
    "KindUnread": "The collector could not read a kind",
    "NamespaceAssumed": "A namespace's labels are assumed",
    "CostEstimate": "A selector may cost too much",
    "ZeroReplicas": "One replica is tried in place of zero",
    "NodesInferred": "Nodes are inferred from slices",
    "NodeResourcesUnknown": "A node's resources are not known",
    "NoPods": "The snapshot has no Pods",
    "NoClaims": "The snapshot has no claims",
    "NoSlices": "The snapshot has no slices",
    "NoClasses": "The snapshot has no classes",
    "NoNamespaces": "The snapshot has no Namespaces",
    "NoQueues": "The snapshot has no queues",
    "NoBudgets": "The snapshot has no disruption budgets",
    "SnapshotIncomplete": "The snapshot is incomplete",
    "ClusterDisagrees": "The cluster gives another reason",
    "NotModelled": "Something is not simulated",
    "OtherScheduler": "Another scheduler has the pod",
    "NodeNameSet": "The pod bypasses the scheduler",
    "NodeNotReady": "A node is not ready",
    "NoQuotas": "The collector did not read quotas",
    "VolumeNotYetBound": "A new volume has to be provisioned first",
    "VolumeAttachedElsewhere": "A volume may not attach to a second node",
    "DevicePluginOverlap": "A device plugin offers the same devices",
    "ClaimUnusedByContainers": "No container uses a claim",
    "RolloutUnknown": "The update may or may not start a rollout",
    "PriorityClassUnknown": "A PriorityClass is not known",
    "ControllerIsRequester": "The controller is the real requester",
    "BindingConditions": "The driver must approve the binding",
    "KnownSchedulerDefect": "The scheduler has a known defect",
    "UnreleasedFeature": "A feature is not released",
    "Preemption": "The scheduler may preempt pods",
    "ClaimNotGenerated": "A template is used in place of its claim",
    "AlreadyRunning": "The workload is running already",
    "AlreadyAllocated": "The claim is allocated already",
    "ClaimReplaced": "The claim would be recreated",
    "PartialFit": "Another number of replicas may fit",
    "DeviceOrder": "The scheduler may choose other devices",
    "ClaimMayMove": "The claim may be deallocated",
    "LatentSelectorError": "A selector fails on some devices",
    "ListComparedToScalar": "A list is compared with one value",
    "SearchIncomplete": "The search reached its limit",
    "StuckAfterQuota": "Quota alone would not be enough",
    "KueueConfigurationUnknown": "Kueue's Configuration is not known",
    "KueueMappingInvalid": "A class mapping is invalid",
    "KueueUncertain": "Kueue's answer is not certain",
    "FlavorsClash": "Flavors have conflicting labels",
    "PodsDisplaced": "Running pods are harmed",
    "ChangeHasNoEffect": "A change has no effect",
    "BudgetBypassed": "A disruption budget is bypassed",
    "NoCatalogue": "There is no instance catalogue",
    "LaterPodsFit": "Later pods fit existing nodes",
    "PodsNotTried": "Some pods were not tried",
    "LaunchEstimated": "The launch is an estimate",
    "CatalogueLearned": "Instance types are learned from nodes",
    "CatalogueWarning": "The catalogue has a doubtful entry",
    "LabelNotInCatalogue": "No instance type has a label",
    "DRASimulated": "Karpenter is taken to simulate claims",
    "BeyondKarpenter": "This goes beyond what Karpenter checks",
    "DaemonSetsUnknown": "DaemonSets are not known",
    "KnownKarpenterDefect": "Karpenter has a known defect",
    "NodeClaimsStarting": "Some NodeClaims are not counted",
    "NotEvaluated": "A rule is not checked on new nodes",
    "ExtendedResource": "An extended resource is served by DRA",
    "SchedulerTimeout": "The scheduler may time out",
    "Configuration": "The scheduler may be set up differently",
    "StaleSnapshot": "The snapshot may be out of date",
}

SEVERITIES = ("error", "warning", "info")


class FindingCode(NamedTuple):
    """A kind of health finding."""

    severity: str
    title: str
    advice: str


FINDINGS = {
    "PoolEmpty": FindingCode("warning", "A pool is empty", "Check the driver's log on that node: it found no devices."),
    "PoolIncomplete": FindingCode(
        "error",
        "A pool is incomplete",
        "If a new snapshot shows the same, restart the driver so that it publishes all its slices.",
    ),
    "PoolStale": FindingCode(
        "info",
        "A pool has old slices",
        "The scheduler ignores them. If they stay, the driver is failing to delete them.",
    ),
    "PoolInvalid": FindingCode(
        "error", "A pool is invalid", "Look for two instances of the driver, or report the defect to its makers."
    ),
    "SliceForUnknownNode": FindingCode(
        "warning",
        "A slice names an unknown node",
        "Delete the slices if the node is gone. Otherwise include it in the snapshot.",
    ),
    "NodeWithoutSlices": FindingCode(
        "warning", "A node lacks its slices", "Check that the driver's pod is running on that node."
    ),
    "NodeNotReady": FindingCode(
        "warning", "A node is not ready", "Check the node and its kubelet. Until it is ready, its devices are not free."
    ),
    "DevicePluginOverlap": FindingCode(
        "error",
        "A device plugin offers the same devices",
        "Run only one of the two on a node, or the same device can be given to two pods.",
    ),
    "DeviceUnhealthy": FindingCode(
        "warning",
        "A device is unhealthy",
        "Check the device and its driver's log. A pod that gets the device may fail.",
    ),
    "DevicesMissing": FindingCode(
        "warning",
        "A node has fewer devices than those like it",
        "Check the node's kernel log and its driver's log for a device that has failed.",
    ),
    "TemplateCannotFit": FindingCode(
        "warning",
        "A template fits no node",
        "Correct the template. Pods that run keep their devices, but no new pod that uses it can start.",
    ),
    "DeviceAllocatedTwice": FindingCode(
        "error",
        "A device is allocated twice",
        "Stop one of the pods. Look for a second scheduler, or a restored backup.",
    ),
    "CountersOverdrawn": FindingCode(
        "error",
        "Counters are overused",
        "Release one of the claims. Until then no device that shares these counters is allocated.",
    ),
    "CapacityOverdrawn": FindingCode(
        "error", "A capacity is overused", "Release one of the claims, or check why the driver lowered the capacity."
    ),
    "DeviceNotPublished": FindingCode(
        "warning",
        "An allocated device is gone",
        "Check the device and its driver. If it was renamed, it may be handed out again.",
    ),
    "ClaimUnused": FindingCode(
        "warning",
        "An unused claim holds devices",
        "Delete the claim to free its devices, and check that the controller manager is healthy.",
    ),
    "ClaimStuckDeleting": FindingCode(
        "warning",
        "A claim is being deleted",
        "Check the controller that owns the finalizer, and the pods that still use the claim.",
    ),
    "TemplateMissing": FindingCode(
        "error", "A template is missing", "Create the template in that namespace, or correct the name."
    ),
    "ClassMissing": FindingCode(
        "error", "A class is missing", "Install the driver's DeviceClass, or correct the name."
    ),
    "ClassMatchesNothing": FindingCode(
        "warning",
        "A class has no devices",
        "Check that its driver is running, and that its selectors fit what is published.",
    ),
    "ClassSelectorError": FindingCode(
        "error",
        "A class's selector fails",
        "Make its selector check device.driver first, and guard optional attributes with has().",
    ),
    "ClassWithoutQuota": FindingCode(
        "warning",
        "A class has no quota",
        "Map it in deviceClassMappings to a resource that a ClusterQueue covers. "
        "Until then Kueue sets no quota on it, and by default admits no workload that claims it.",
    ),
    "KueueConfigurationUnknown": FindingCode(
        "info",
        "Kueue's Configuration is not known",
        "Add the ConfigMap kueue-manager-config to the snapshot, or give it as the setting kueueConfiguration.",
    ),
    "AttributeTypeConflict": FindingCode(
        "warning",
        "An attribute has several types",
        "Bring the drivers to one version. In a selector, types that differ are never equal.",
    ),
    "AttributeNamedTwice": FindingCode(
        "warning",
        "An attribute has two names",
        "The driver should publish one spelling. A selector sees either, at random.",
    ),
    "AttributeUnreadable": FindingCode(
        "error",
        "An attribute cannot be read",
        "Turn on DRAListTypeAttributes if it is a list; otherwise report it to the driver's makers.",
    ),
    "ObjectSkipped": FindingCode(
        "warning", "An object cannot be read", "Take the snapshot again. Answers leave the object out."
    ),
    "SnapshotIncomplete": FindingCode(
        "error", "The snapshot is incomplete", "Let the collector list these kinds, and take the snapshot again."
    ),
}


def cause_title(code: str | None) -> str:
    return CAUSES.get(code, code) if code else "No cause was found"
