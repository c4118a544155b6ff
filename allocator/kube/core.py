"""Nodes, Pods and the other core kinds, with the fields that bear on scheduling."""

from typing import ClassVar

from msgspec import field
from msgspec.structs import force_setattr, replace

from allocator.kube.meta import (
    ZERO,
    Amount,
    Condition,
    KubeObject,
    LabelSelector,
    LabelSelectorRequirement,
    Model,
    ObjectMeta,
    ObjectReference,
    OwnerReference,
    PartlyModelled,
    fill,
)
from allocator.kube.placement import (
    Affinity,
    NodeAffinity,
    NodeSelector,
    NodeSelectorRequirement,
    NodeSelectorTerm,
    PodAffinity,
    PodAffinityTerm,
    PodAntiAffinity,
    Taint,
    Toleration,
    TopologySpreadConstraint,
)
from allocator.kube.storage import Volume

__all__ = [
    "Affinity", "Condition", "Container", "ContainerExtendedResourceRequest", "ContainerPort", "Event", "LabelSelector",
    "LabelSelectorRequirement", "Namespace", "Node", "NodeAffinity", "NodeSelector", "NodeSelectorRequirement",
    "NodeSelectorTerm", "NodeSpec", "NodeStatus", "NodeSystemInfo", "ObjectMeta", "ObjectReference", "Overhead",
    "OwnerReference", "Pod", "PodAffinity", "PodAffinityTerm", "PodAntiAffinity", "PodExtendedResourceClaimStatus",
    "PodResourceClaim", "PodResourceClaimStatus", "PodSchedulingGate", "PodSchedulingGroup", "PodSpec", "PodStatus",
    "ResourceClaimReference", "ResourceRequirements", "RuntimeClass", "Scheduling", "Taint", "Toleration",
    "TopologySpreadConstraint", "Volume",
]  # fmt: skip

REDACTED = "(redacted)"
"""Stands for a value that a snapshot does not keep."""
EXPLAINED_EVENTS = frozenset({
    "FailedScheduling", "Scheduled", "Nominated", "Preempted", "Unschedulable", "FailedBinding", "FailedCreate",
    "FailedResourceClaimCreation", "FailedPrepareDynamicResources", "TriggeredScaleUp", "NotTriggerScaleUp",
    "FailedCreatePod", "FailedToCreateHeadPod", "FailedToCreateWorkerPod", "FailedAttachVolume",
    "FailedCreatePodSandBox",
})  # fmt: skip
"""The reasons of the events whose text is kept. Any other may quote what a container or a probe printed."""
EXPLAINED_WAITS = frozenset({
    "ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "CreateContainerConfigError",
    "CreateContainerError",
})  # fmt: skip
"""The reasons for which a container waits whose message is kept. It has not run, so it has printed nothing."""
NOT_READY_TAINTS = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")


class NodeSpec(Model, frozen=True, kw_only=True):
    unschedulable: bool = False
    taints: tuple[Taint, ...] = ()


class NodeSystemInfo(Model, frozen=True, kw_only=True):
    kubelet_version: str = ""


class ContainerImage(Model, frozen=True, kw_only=True):
    names: tuple[str, ...] = ()
    size_bytes: int = 0


class NodeStatus(Model, frozen=True, kw_only=True):
    images: tuple[ContainerImage, ...] = ()
    capacity: dict[str, Amount] = field(default_factory=dict)
    allocatable: dict[str, Amount] = field(default_factory=dict)
    conditions: tuple[Condition, ...] = ()
    node_info: NodeSystemInfo = field(default_factory=NodeSystemInfo)
    declared_features: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        fill(self, "allocatable", self.capacity)


class Node(KubeObject, frozen=True, kw_only=True):
    spec: NodeSpec = field(default_factory=NodeSpec)
    status: NodeStatus = field(default_factory=NodeStatus)

    @property
    def ready(self) -> bool:
        """False if its Ready condition, or a taint that follows from it, says so. A node that has neither is ready."""
        return not (
            any(each.type == "Ready" and each.status != "True" for each in self.status.conditions)
            or any(taint.key in NOT_READY_TAINTS for taint in self.spec.taints)
        )


class Namespace(KubeObject, frozen=True, kw_only=True):
    def __post_init__(self) -> None:
        labels = self.metadata.labels | {"kubernetes.io/metadata.name": self.name}
        force_setattr(self, "metadata", replace(self.metadata, namespace="", labels=labels))


class ResourceClaimReference(Model, frozen=True, kw_only=True):
    name: str = ""
    request: str = ""


class ResourceRequirements(Model, frozen=True, kw_only=True):
    requests: dict[str, Amount] = field(default_factory=dict)
    limits: dict[str, Amount] = field(default_factory=dict)
    claims: tuple[ResourceClaimReference, ...] = ()


class ContainerPort(Model, frozen=True, kw_only=True):
    name: str = ""
    container_port: int = 0
    host_port: int = 0
    host_ip: str = field(default="", name="hostIP")
    protocol: str = "TCP"

    def __post_init__(self) -> None:
        fill(self, "protocol", "TCP")


class Container(Model, frozen=True, kw_only=True):
    """A container. A resource with a limit and no request requests its limit."""

    name: str = ""
    image: str = ""
    resources: ResourceRequirements = field(default_factory=ResourceRequirements)
    ports: tuple[ContainerPort, ...] = ()
    restart_policy: str = ""

    def __post_init__(self) -> None:
        given = self.resources
        if not given.limits.keys() <= given.requests.keys():
            force_setattr(self, "resources", replace(given, requests=given.limits | given.requests))


class PodResourceClaim(Model, frozen=True, kw_only=True):
    name: str = ""
    resource_claim_name: str = ""
    resource_claim_template_name: str = ""


class PodSchedulingGate(Model, frozen=True, kw_only=True):
    name: str = ""


class PodSchedulingGroup(Model, frozen=True, kw_only=True):
    pod_group_name: str = ""


class WorkloadReference(Model, frozen=True, kw_only=True):
    name: str = ""
    pod_group: str = ""
    pod_group_replica_key: str = ""


class PodSpec(Model, frozen=True, kw_only=True):
    node_name: str = ""
    node_selector: dict[str, str] = field(default_factory=dict)
    affinity: Affinity = field(default_factory=Affinity)
    tolerations: tuple[Toleration, ...] = ()
    topology_spread_constraints: tuple[TopologySpreadConstraint, ...] = ()
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    resources: ResourceRequirements = field(default_factory=ResourceRequirements)
    overhead: dict[str, Amount] = field(default_factory=dict)
    runtime_class_name: str = ""
    priority: int | None = None
    priority_class_name: str = ""
    preemption_policy: str = ""
    scheduler_name: str = "default-scheduler"
    scheduling_gates: tuple[PodSchedulingGate, ...] = ()
    scheduling_group: PodSchedulingGroup | None = None
    workload_ref: WorkloadReference | None = None
    active_deadline_seconds: int | None = None
    host_network: bool = False
    resource_claims: tuple[PodResourceClaim, ...] = ()
    volumes: tuple[Volume, ...] = ()

    def __post_init__(self) -> None:
        fill(self, "scheduler_name", "default-scheduler")
        if self.host_network:
            for name in ("containers", "init_containers"):
                force_setattr(self, name, tuple(map(_on_host_network, getattr(self, name))))
        if self.resources.limits:
            # A pod-level limit stands in for the request only where no container asks for the resource.
            asked = {name for each in self.containers + self.init_containers for name in each.resources.requests}
            implied = {
                name: limit
                for name, limit in self.resources.limits.items()
                if name not in asked or name.startswith("hugepages-")
            }
            force_setattr(self, "resources", replace(self.resources, requests=implied | self.resources.requests))


def _on_host_network(container: Container) -> Container:
    ports = tuple(replace(port, host_port=port.host_port or port.container_port) for port in container.ports)
    return replace(container, ports=ports)


class PodResourceClaimStatus(Model, frozen=True, kw_only=True):
    name: str = ""
    resource_claim_name: str = ""


class ContainerExtendedResourceRequest(Model, frozen=True, kw_only=True):
    container_name: str = ""
    resource_name: str = ""
    request_name: str = ""


class PodExtendedResourceClaimStatus(Model, frozen=True, kw_only=True):
    request_mappings: tuple[ContainerExtendedResourceRequest, ...] = ()
    resource_claim_name: str = ""


class ContainerStateWaiting(Model, frozen=True, kw_only=True):
    reason: str = ""
    message: str = ""

    def __post_init__(self) -> None:
        if self.message and self.reason not in EXPLAINED_WAITS:
            force_setattr(self, "message", REDACTED)


class ContainerStateRunning(Model, frozen=True, kw_only=True):
    started_at: str = ""


class ContainerState(Model, frozen=True, kw_only=True):
    waiting: ContainerStateWaiting | None = None
    running: ContainerStateRunning | None = None


class ResourceHealth(Model, frozen=True, kw_only=True):
    resource_id: str = field(default="", name="resourceID")
    health: str = ""


class ResourceStatus(Model, frozen=True, kw_only=True):
    resources: tuple[ResourceHealth, ...] = ()


class ContainerStatus(Model, frozen=True, kw_only=True):
    name: str = ""
    state: ContainerState | None = None
    resources: ResourceRequirements | None = None
    allocated_resources: dict[str, Amount] = field(default_factory=dict)
    allocated_resources_status: tuple[ResourceStatus, ...] = ()


def is_rejection(reason: str, message: str) -> bool:
    """Whether a failed pod's reason and message are those of a kubelet that did not admit it."""
    reasons = ("OutOf", "UnexpectedAdmissionError", "TopologyAffinityError", "SMTAlignmentError", "NodeAffinity")
    return reason.startswith(reasons) or message.startswith("Pod was rejected")


class NodeAllocatableAmount(Model, frozen=True, kw_only=True):
    """A mapping has a `quantity`, and an overhead the other two."""

    name: str = ""
    quantity: Amount = ZERO
    per_pod: Amount = ZERO
    per_container: Amount = ZERO


class NodeAllocatableResourceClaimStatus(Model, frozen=True, kw_only=True):
    resource_claim_name: str = ""
    containers: tuple[str, ...] = ()
    mapping: tuple[NodeAllocatableAmount, ...] = ()
    overhead: tuple[NodeAllocatableAmount, ...] = ()


class PodStatus(Model, frozen=True, kw_only=True):
    phase: str = ""
    reason: str = ""
    message: str = ""
    start_time: str = ""
    conditions: tuple[Condition, ...] = ()
    nominated_node_name: str = ""
    container_statuses: tuple[ContainerStatus, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()
    resource_claim_statuses: tuple[PodResourceClaimStatus, ...] = ()
    extended_resource_claim_status: PodExtendedResourceClaimStatus | None = None
    node_allocatable_resource_claim_statuses: tuple[NodeAllocatableResourceClaimStatus, ...] = ()


class Pod(PartlyModelled, frozen=True, kw_only=True):
    namespaced: ClassVar[bool] = True
    spec: PodSpec = field(default_factory=PodSpec)
    status: PodStatus = field(default_factory=PodStatus)

    def condition(self, type_: str) -> Condition | None:
        return next((each for each in self.status.conditions if each.type == type_), None)


class Event(KubeObject, frozen=True, kw_only=True):
    """An Event of either API group. `last_timestamp` is its latest occurrence, wherever that was recorded."""

    namespaced: ClassVar[bool] = True
    involved_object: ObjectReference = field(default_factory=ObjectReference)
    type: str = ""
    reason: str = ""
    message: str = ""
    count: int = 1
    first_timestamp: str = ""
    last_timestamp: str = ""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.message and self.reason not in EXPLAINED_EVENTS:
            force_setattr(self, "message", REDACTED)


class Overhead(Model, frozen=True, kw_only=True):
    pod_fixed: dict[str, Amount] = field(default_factory=dict)


class Scheduling(Model, frozen=True, kw_only=True):
    node_selector: dict[str, str] = field(default_factory=dict)
    tolerations: tuple[Toleration, ...] = ()


class RuntimeClass(KubeObject, frozen=True, kw_only=True):
    overhead: Overhead = field(default_factory=Overhead)
    scheduling: Scheduling = field(default_factory=Scheduling)
