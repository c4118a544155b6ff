"""The codes of findings, each with its severity and what to do."""

from __future__ import annotations

from typing import NamedTuple

SEVERITIES = ("error", "warning", "info")
CATALOGUE = {
    "PoolEmpty": ("warning", "Check the driver's log on that node: it found no devices."),
    "PoolIncomplete": (
        "error",
        "If a new snapshot shows the same, restart the driver so that it publishes all its slices.",
    ),
    "PoolStale": ("info", "The scheduler ignores them. If they stay, the driver is failing to delete them."),
    "PoolInvalid": ("error", "Look for two instances of the driver, or report the defect to its makers."),
    "SliceForUnknownNode": ("warning", "Delete the slices if the node is gone. Otherwise include it in the snapshot."),
    "NodeWithoutSlices": ("warning", "Check that the driver's pod is running on that node."),
    "NodeNotReady": ("warning", "Check the node and its kubelet. Until it is ready, its devices are not free."),
    "DevicePluginOverlap": ("error", "Run only one of the two on a node, or the same device can be given to two pods."),
    "DeviceAllocatedTwice": ("error", "Stop one of the pods. Look for a second scheduler, or a restored backup."),
    "CountersOverdrawn": (
        "error",
        "Release one of the claims. Until then no device that shares these counters is allocated.",
    ),
    "CapacityOverdrawn": ("error", "Release one of the claims, or check why the driver lowered the capacity."),
    "DeviceNotPublished": (
        "warning",
        "Check the device and its driver. If it was renamed, it may be handed out again.",
    ),
    "ClaimUnused": (
        "warning",
        "Delete the claim to free its devices, and check that the controller manager is healthy.",
    ),
    "ClaimStuckDeleting": (
        "warning",
        "Check the controller that owns the finalizer, and the pods that still use the claim.",
    ),
    "TemplateMissing": ("error", "Create the template in that namespace, or correct the name."),
    "ClassMissing": ("error", "Install the driver's DeviceClass, or correct the name."),
    "ClassMatchesNothing": (
        "warning",
        "Check that its driver is running, and that its selectors fit what is published.",
    ),
    "ClassSelectorError": (
        "error",
        "Make its selector check device.driver first, and guard optional attributes with has().",
    ),
    "ClassWithoutQuota": (
        "warning",
        "Map it in deviceClassMappings to a resource that a ClusterQueue covers. Until then Kueue sets no quota on it, "
        "and by default admits no workload that claims it.",
    ),
    "KueueConfigurationUnknown": (
        "info",
        "Add the ConfigMap kueue-manager-config to the snapshot, or give it as the setting kueueConfiguration.",
    ),
    "AttributeTypeConflict": (
        "warning",
        "Bring the drivers to one version. In a selector, types that differ are never equal.",
    ),
    "AttributeNamedTwice": ("warning", "The driver should publish one spelling. A selector sees either, at random."),
    "AttributeUnreadable": (
        "error",
        "Turn on DRAListTypeAttributes if it is a list; otherwise report it to the driver's makers.",
    ),
    "ObjectSkipped": ("warning", "Take the snapshot again. Answers leave the object out."),
    "SnapshotIncomplete": ("error", "Let the collector list these kinds, and take the snapshot again."),
}
ABSENT_KIND = {
    "SliceForUnknownNode": "Node",
    "NodeWithoutSlices": "ResourceSlice",
    "DeviceNotPublished": "ResourceSlice",
    "ClaimUnused": "Pod",
    "TemplateMissing": "ResourceClaimTemplate",
    "ClassMissing": "DeviceClass",
    "ClassWithoutQuota": "ClusterQueue",
}
"""The findings which say that an object is absent. They mean nothing if the collector did not get its kind."""


class Sighting(NamedTuple):
    """One case. Those with the same code and `group` are reported together."""

    code: str
    group: str
    objects: tuple[str, ...]
    message: str
