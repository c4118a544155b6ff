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
    SPREAD_LABEL = "TopologySpread", "node(s) didn't match pod topology spread constraints (missing required label)"
    SPREAD = "TopologySpread", "node(s) didn't match pod topology spread constraints"
    POD_AFFINITY = "PodAffinity", "node(s) didn't match pod affinity rules"
    ANTI_AFFINITY = "PodAffinity", "node(s) didn't match pod anti-affinity rules"
    REPELLED = "PodAffinity", "node(s) didn't satisfy existing pods anti-affinity rules"
    CLAIM = "ClaimUnavailableOnNode", "resourceclaim not available on the node"

    @property
    def code(self) -> str:
        return self.value[0]


class Rejection(NamedTuple):
    """A filter that a node fails. `subjects` are the resources, taints, ports, topology key or claim at fault."""

    filter: Filter
    subjects: tuple[str, ...] = ()

    def scheduler_texts(self) -> list[str]:
        if self.filter is Filter.RESOURCES:
            return ["Too many pods" if name == "pods" else f"Insufficient {name}" for name in self.subjects]
        return [self.filter.value[1]]
