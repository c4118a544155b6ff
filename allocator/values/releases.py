"""The one table of how Kubernetes releases differ: gates, fields, behaviours and defects.

Other code asks a `Profile` by name, and never compares versions.
A new release raises `NEWEST`, and changes the rows in which it differs.
"""

from enum import Enum
from typing import NamedTuple

OLDEST, NEWEST = 34, 37
_NEVER = 99
FRACTIONAL_RANGES_FROM = 37
"""DRAFractionalCapacityRange is on by default once the server's minimum compatibility version is this."""
# The first minor version in which each gate is on by default.
GATES_ON_FROM = {
    "DynamicResourceAllocation": 34,
    "DRAAdminAccess": 34,
    "DRAPrioritizedList": 34,
    "DRAResourceClaimDeviceStatus": 34,
    "DRASchedulerFilterTimeout": 34,
    "DRAPartitionableDevices": 36,
    "DRADeviceTaints": 36,
    "DRAConsumableCapacity": 36,
    "DRADeviceBindingConditions": 36,
    "DRAExtendedResource": 36,
    "DRADeviceTaintRules": 37,
    "DRAListTypeAttributes": _NEVER,
    "DRANodeAllocatableResources": _NEVER,
    "DRAWorkloadResourceClaims": _NEVER,
    "DRAResourcePoolStatus": _NEVER,
    "DRAFractionalCapacityRange": _NEVER,
    "DRADerivedAttributes": _NEVER,
    "DRADeviceCompatibilityGroups": _NEVER,
    "DRAOptionalNodeOperations": _NEVER,
    "DRAPartitionableDevicesType": _NEVER,
    "DRACELDeviceConstraint": _NEVER,
}


class Feature(NamedTuple):
    """The gate of a field, the first minor version that has it, and the first that strips it if the gate is off."""

    gate: str
    since: int = 0
    stripped_since: int = 0


def _gated(gate: str, names: str, since: int = 0, stripped_since: int = 0) -> dict[str, Feature]:
    return dict.fromkeys(names.split(), Feature(gate, since, stripped_since))


FEATURES = {
    **_gated("DynamicResourceAllocation", "PodSpec.resourceClaims ResourceRequirements.claims"),
    **_gated("DRAAdminAccess", "ExactDeviceRequest.adminAccess"),
    **_gated("DRAPrioritizedList", "DeviceRequest.firstAvailable"),
    **_gated(
        "DRAPartitionableDevices",
        "ResourceSliceSpec.sharedCounters ResourceSliceSpec.perDeviceNodeSelection Device.consumesCounters "
        "Device.nodeName Device.nodeSelector Device.allNodes",
    ),
    **_gated("DRADeviceTaints", "Device.taints"),
    **_gated("DRADeviceTaints", "ExactDeviceRequest.tolerations DeviceSubRequest.tolerations", stripped_since=35),
    **_gated("DRAConsumableCapacity", "DeviceConstraint.distinctAttribute", stripped_since=35),
    **_gated(
        "DRAConsumableCapacity",
        "Device.allowMultipleAllocations DeviceCapacity.requestPolicy ExactDeviceRequest.capacity "
        "DeviceSubRequest.capacity",
    ),
    **_gated(
        "DRADeviceBindingConditions", "Device.bindingConditions Device.bindingFailureConditions Device.bindsToNode"
    ),
    **_gated("DRAExtendedResource", "DeviceClassSpec.extendedResourceName"),
    **_gated(
        "DRAListTypeAttributes",
        "DeviceAttribute.ints DeviceAttribute.bools DeviceAttribute.strings DeviceAttribute.versions",
        36,
    ),
    **_gated("DRANodeAllocatableResources", "Device.nodeAllocatableResourceMappings", 36),
    **_gated("DRANodeAllocatableResources", "Device.nodeAllocatableResources", 37),
    **_gated("DRADerivedAttributes", "ExactDeviceRequest.derivedAttributes DeviceSubRequest.derivedAttributes", 37),
    **_gated("DRADeviceCompatibilityGroups", "DeviceCounterConsumption.compatibilityGroups", 37),
    **_gated("DRAOptionalNodeOperations", "ResourceSliceSpec.skipNodeOperations", 37),
    **_gated("DRAPartitionableDevicesType", "ResourceSliceSpec.partitionTypeAttribute", 37),
}
# In v1beta1 the same fields sit one level up or down.
for _name, _feature in list(FEATURES.items()):
    for _v1, _flat in (("ExactDeviceRequest.", "DeviceRequest."), ("Device.", "BasicDevice.")):
        if _name.startswith(_v1):
            FEATURES[_flat + _name.removeprefix(_v1)] = _feature


class Behaviour(Enum):
    """A deliberate difference between releases, with the first minor version that has it and what it is."""

    LIST_FUNCTIONS = 35, "The API server accepts CEL's extended list functions in new expressions."
    LIST_ATTRIBUTES = 36, "Attributes can be lists, and CEL has includes()."
    COUNTERS_PER_POOL = 35, "Shared counters have slices of their own, and serve the whole pool."
    WHOLE_POOLS = 35, "A pool is judged by all its slices, and not only by those that one node sees."
    SKIPS_INVALID_POOLS = 35, "An invalid pool is skipped, where before it was an error."
    SHARES_ONCE_PER_REQUEST = 36, "One request takes at most one share of a device."
    ORDERS_POOLS = 36, "The allocators for capacity and lists visit pools and slices in order of name."
    BINDING_NEEDS_BOTH_GATES = (
        35,
        "Only DRADeviceBindingConditions together with device status leaves the basic allocator.",
    )
    TAINT_RULE_GATE = 35, "DeviceTaintRules have a gate of their own."
    TAINT_RULE_V1BETA2 = 36, "DeviceTaintRule is served as v1beta2."
    TAINT_RULES_BY_NAME = 35, "A DeviceTaintRule selects by driver, pool and device, and no longer by class or CEL."
    TAINT_EFFECT_NONE = 35, "A device taint can have the effect None, and unknown effects are ignored."
    SIXTEEN_TAINTS = 35, "A device can have 16 taints, and not only 4."
    LIMITS_TOLERATIONS = 36, "The API server enforces the limit on a request's tolerations."
    CHECKS_RESTART_POLICY = 35, "The API server checks a container's restartPolicy."
    IMPLICIT_EXTENDED_RESOURCES = 35, "Each DeviceClass is an extended resource too."
    ZERO_ALLOCATABLE_IS_ABSENT = 35, "DRA serves an extended resource that a node lists as zero."
    SCORES_FIRST_AVAILABLE = 35, "Nodes are scored by the firstAvailable alternatives that they can give."
    SCORES_CHANGE_OF_BALANCE = (
        36,
        "The balance score is that of the pod's effect, and not of the node's state after it.",
    )
    QUOTA_BY_EXTENDED_RESOURCE = 35, "A claim is charged to the ResourceQuota of its class's extended resources too."
    TAINT_RULE_V1 = 37, "DeviceTaintRule is served as v1."
    STORED_SELECTORS_READ_LISTS = 37, "A stored expression can read lists even while their gate is off."
    ALL_KEEPS_FULL_DEVICES = 37, "allocationMode All includes a device that is large enough but too full, and so fails."
    CHECKS_CAPACITY_AMOUNTS = 37, "A capacity request that is negative, or too large to round, is an error."
    REUSES_INIT_DEVICES = 35, "Extended resources reuse an init container's devices, in requests sorted by name."

    def is_in(self, minor: int) -> bool:
        return minor >= int(self.value[0])


class Defect(Enum):
    """A known defect of the scheduler, and its caveat.

    The map has each minor version with the defect, and the patch release that fixes it, or None if none is known.
    """

    # fmt: off
    DISTINCT_IGNORED = {34: None}, (
        "The 1.34 scheduler does not compare values under distinctAttribute, and will accept equal ones."
    )
    DISTINCT_FORGETS = {35: None, 36: None}, (
        "Up to 1.36.3, distinctAttribute remembers only the latest device of each request, "
        "so the scheduler may accept equal values or choose other devices."
    )
    LISTS_IN_CONSTRAINTS = {34: None, 35: None, 36: None}, (
        "Up to 1.36.3, the scheduler does not apply lists to constraints such as that on {}: "
        "a device with a list is accepted only as the first, and under matchAttribute nothing is after it."
    )
    COUNTERS_STAY_CHARGED = {34: None, 35: None, 36: 3}, (
        "Before 1.36.3, shared counters stay charged for a device that a taint or a constraint rejected, "
        "so the scheduler may find no fit or choose other devices."
    )
    COUNTERS_OF_SHARES = {34: None, 35: None, 36: None}, (
        "Up to 1.36.3, the scheduler may charge the counters of a shareable device too often or too seldom."
    )
    ALL_WITH_COUNTERS = {35: 6, 36: 2}, (
        "Before 1.35.6 and 1.36.2, allocationMode All on a device that consumes counters crashes the scheduler."
    )
    SAME_POOL_NAME = {35: None, 36: None}, (
        "Up to 1.36.3, the scheduler mixes up the counters of drivers that use the same pool name, "
        "as two do with {}, so it may answer differently."
    )
    ALL_WITH_BROKEN_POOL = {35: None, 36: None}, (
        "In 1.35 and 1.36 every node sees pool {}, which has shared counters and is "
        "incomplete or invalid, so the scheduler will fail allocationMode All on all of them."
    )
    ALL_WITH_BROKEN_POOL_IN_BASIC = {37: None}, (
        "With these gates, every node sees pool {}, which has shared counters and is incomplete or invalid, "
        "so the scheduler will fail allocationMode All on all of them."
    )
    COUNTS_OVERFLOW = {37: 1}, (
        "In 1.37.0, counts whose sum overflows 64 bits crash the scheduler, or make it skip an alternative."
    )
    EXTENDED_NODE_ALLOCATABLE = {37: None}, (
        "The 1.37 scheduler fails a pod that gets devices with node-allocatable resources as an extended resource."
    )
    ALL_IN_ALTERNATIVE = {34: None, 35: None}, (
        "Before 1.36, the scheduler mishandles allocationMode All in any but the first alternative."
    )
    WRONG_CAPACITY = {34: None}, (
        "With DRAConsumableCapacity, the 1.34 scheduler may check the wrong device's capacity, or crash."
    )
    TOLERATED_THEN_EVICTED = {34: None}, (
        "In 1.34 a pod that tolerates a device's NoExecute taint will be scheduled and then evicted."
    )
    RULE_WITHOUT_SELECTOR = {34: None, 35: None, 36: None, 37: 1}, (
        "DeviceTaintRule {} has no selector, and the scheduler will apply it to every device."
    )
    RULES_NOT_APPLIED = {36: 3}, "From 1.36.0 to 1.36.2 the scheduler may not apply DeviceTaintRules."
    SCORE_FAILS = {35: None, 36: None}, (
        "Up to their patches of June 2026, 1.35 and 1.36 fail in Score for a pod that has both an allocated and "
        "an unallocated claim, and more than one feasible node (kubernetes/kubernetes#139016)."
    )
    UNLISTED_RESOURCE = {34: None}, (
        "With DRAExtendedResource, the 1.34 scheduler accepts a node that does not list {}, and the pod gets none."
    )
    NAMESPACE_SELECTOR = {34: None, 35: None, 36: None, 37: None}, (
        "The 1.34 scheduler, and perhaps later ones, takes the namespaceSelector {} "
        "to match every namespace, as it does any that a namespace without labels would match."
    )
    CLASSES_SHARE_RESOURCE = {34: None}, "The 1.34 scheduler serves {} from any of {}, not always {}."
    PLUGIN_RESOURCE_TOO = {34: None}, (
        "For a pod with other DRA devices, the 1.34 scheduler also wants devices of class {} "
        "on a node whose device plugin provides {}, so it may find no fit or take more devices."
    )
    # fmt: on
