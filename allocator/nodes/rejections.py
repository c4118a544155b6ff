"""Why a filter turns a node away."""

from enum import Enum
from typing import NamedTuple


class Filter(Enum):
    """The filters in the scheduler's order, each with its cause code and the scheduler's words."""

    NOT_NAMED = "NodeAffinity", "node(s) didn't satisfy plugin(s) [NodeAffinity]"
    CORDON = "NodeUnschedulable", "node(s) were unschedulable"
    TAINT = "NodeTainted", "node(s) had untolerated taint(s)"
    AFFINITY = "NodeAffinity", "node(s) didn't match Pod's node affinity/selector"
    PORTS = "HostPort", "node(s) didn't have free ports for the requested pod ports"
    RESOURCES = "InsufficientResources", "Insufficient"
    DISK = "VolumeInUse", "node(s) had no available disk"
    ONCE_POD = (
        "VolumeInUse",
        "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode "
        "already in-use by another pod",
    )
    VOLUME_LIMIT = "VolumeLimit", "node(s) exceed max volume count"
    VOLUME_AFFINITY = "VolumeNodeConflict", "node(s) didn't match PersistentVolume's node affinity"
    NO_VOLUME = "VolumeUnbound", "node(s) didn't find available persistent volumes to bind"
    NO_STORAGE = "VolumeUnbound", "node(s) did not have enough free storage"
    VOLUME_ZONE = "VolumeNodeConflict", "node(s) had no available volume zone"
    SPREAD_LABEL = "TopologySpread", "node(s) didn't match pod topology spread constraints (missing required label)"
    SPREAD = "TopologySpread", "node(s) didn't match pod topology spread constraints"
    POD_AFFINITY = "PodAffinity", "node(s) didn't match pod affinity rules"
    ANTI_AFFINITY = "PodAffinity", "node(s) didn't match pod anti-affinity rules"
    REPELLED = "PodAffinity", "node(s) didn't satisfy existing pods anti-affinity rules"
    CLAIM = "ClaimUnavailableOnNode", "resourceclaim not available on the node"
    MAPPED_CLAIM = (
        "ClaimNotShareable",
        "node allocatable resource claim {} has a mapped device and cannot be shared across pods",
    )
    POD_LEVEL_REQUEST = (
        "PodLevelResources",
        "pod level request for {} is insufficient to cover the aggregated container and node-allocatable DRA requests",
    )
    POD_LEVEL_LIMIT = "PodLevelResources", "pod level limit for {} is insufficient"

    __hash__ = object.__hash__  # that of Enum is slow, and there is one look-up for each node

    @property
    def code(self) -> str:
        return self.value[0]


class Rejection(NamedTuple):
    """A filter that a node fails. `subjects` are the resources, taints, ports, topology key or claim at fault.

    `also` is a second reason that the same plugin gives. One that `follows_search` is about the devices found.
    """

    filter: Filter
    subjects: tuple[str, ...] = ()
    also: Filter | None = None
    follows_search: bool = False

    @property
    def is_of_dra(self) -> bool:
        """The DRA plugin runs after all other filters."""
        return self.follows_search or self.filter is Filter.CLAIM

    def scheduler_texts(self) -> list[str]:
        if self.filter is Filter.RESOURCES:
            return ["Too many pods" if name == "pods" else f"Insufficient {name}" for name in self.subjects]
        subject = self.subjects[0].rpartition("/")[2] if self.subjects else ""
        return [each.value[1].replace("{}", subject) for each in (self.filter, self.also) if each]
