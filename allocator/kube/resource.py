"""The kinds of resource.k8s.io, in their v1 shape."""

from typing import Any, ClassVar

from msgspec import field

from allocator.kube.meta import ZERO, Amount, ClosedModel, Condition, Model, ObjectMeta, PartlyModelled, fill
from allocator.kube.placement import NodeSelector, Taint, Toleration

DeviceTaint = Taint
DeviceToleration = Toleration


class DeviceAttribute(ClosedModel, frozen=True, kw_only=True):
    """An attribute's value. One of the fields is set. Versions are kept as text."""

    int_: int | None = field(default=None, name="int")
    bool_: bool | None = field(default=None, name="bool")
    string: str | None = None
    version: str | None = None
    ints: tuple[int, ...] = ()
    bools: tuple[bool, ...] = ()
    strings: tuple[str, ...] = ()
    versions: tuple[str, ...] = ()


class CapacityRequestPolicyRange(ClosedModel, frozen=True, kw_only=True):
    min: Amount | None = None
    max: Amount | None = None
    step: Amount | None = None


class CapacityRequestPolicy(ClosedModel, frozen=True, kw_only=True):
    default: Amount | None = None
    valid_values: tuple[Amount, ...] = ()
    valid_range: CapacityRequestPolicyRange | None = None


class DeviceCapacity(ClosedModel, frozen=True, kw_only=True):
    value: Amount = ZERO
    request_policy: CapacityRequestPolicy | None = None


class Counter(ClosedModel, frozen=True, kw_only=True):
    value: Amount = ZERO


class CounterSet(ClosedModel, frozen=True, kw_only=True):
    name: str = ""
    counters: dict[str, Counter] = field(default_factory=dict)


class DeviceCounterConsumption(ClosedModel, frozen=True, kw_only=True):
    counter_set: str = ""
    counters: dict[str, Counter] = field(default_factory=dict)
    compatibility_groups: tuple[str, ...] = ()


class NodeAllocatableMapping(ClosedModel, frozen=True, kw_only=True):
    capacity_key: str = ""
    capacity_multiplier: Amount | None = None
    device_multiplier: Amount | None = None


class NodeAllocatableOverhead(ClosedModel, frozen=True, kw_only=True):
    per_pod: Amount = ZERO
    per_container: Amount = ZERO


class NodeAllocatableResource(ClosedModel, frozen=True, kw_only=True):
    """What a device takes of a node's cpu, memory or huge pages."""

    mapping: NodeAllocatableMapping | None = None
    overhead: NodeAllocatableOverhead | None = None


class Device(ClosedModel, frozen=True, kw_only=True):
    name: str = ""
    attributes: dict[str, DeviceAttribute] = field(default_factory=dict)
    capacity: dict[str, DeviceCapacity] = field(default_factory=dict)
    consumes_counters: tuple[DeviceCounterConsumption, ...] = ()
    node_name: str = ""
    node_selector: NodeSelector | None = None
    all_nodes: bool = False
    taints: tuple[DeviceTaint, ...] = ()
    binds_to_node: bool = False
    binding_conditions: tuple[str, ...] = ()
    binding_failure_conditions: tuple[str, ...] = ()
    allow_multiple_allocations: bool = False
    node_allocatable_resources: dict[str, NodeAllocatableResource] = field(default_factory=dict)


class ResourcePool(ClosedModel, frozen=True, kw_only=True):
    name: str = ""
    generation: int = 0
    resource_slice_count: int = 0


class ResourceSliceSpec(ClosedModel, frozen=True, kw_only=True):
    driver: str = ""
    pool: ResourcePool = field(default_factory=ResourcePool)
    node_name: str = ""
    node_selector: NodeSelector | None = None
    all_nodes: bool = False
    per_device_node_selection: bool = False
    devices: tuple[Device, ...] = ()
    shared_counters: tuple[CounterSet, ...] = ()
    skip_node_operations: tuple[str, ...] = ()
    partition_type_attribute: str = ""

    @property
    def has_compatibility_groups(self) -> bool:
        return any(use.compatibility_groups for device in self.devices for use in device.consumes_counters)


class ResourceSlice(PartlyModelled, frozen=True, kw_only=True):
    spec: ResourceSliceSpec = field(default_factory=ResourceSliceSpec)


class CELDeviceSelector(ClosedModel, frozen=True, kw_only=True):
    expression: str = ""


class DeviceSelector(ClosedModel, frozen=True, kw_only=True):
    cel: CELDeviceSelector | None = None


class OpaqueDeviceConfiguration(Model, frozen=True, kw_only=True):
    driver: str = ""
    parameters: Any = None


class DeviceClassConfiguration(Model, frozen=True, kw_only=True):
    opaque: OpaqueDeviceConfiguration | None = None


class DeviceClassSpec(ClosedModel, frozen=True, kw_only=True):
    selectors: tuple[DeviceSelector, ...] = ()
    config: tuple[DeviceClassConfiguration, ...] = ()
    extended_resource_name: str = ""


class DeviceClass(PartlyModelled, frozen=True, kw_only=True):
    spec: DeviceClassSpec = field(default_factory=DeviceClassSpec)


class CapacityRequirements(ClosedModel, frozen=True, kw_only=True):
    requests: dict[str, Amount] = field(default_factory=dict)


class DeviceDerivedAttribute(ClosedModel, frozen=True, kw_only=True):
    name: str = ""
    expression: str = ""


class DeviceAsk(ClosedModel, frozen=True, kw_only=True):
    """What an exact request and a subrequest have in common. `count` is 0 under All."""

    device_class_name: str = ""
    selectors: tuple[DeviceSelector, ...] = ()
    allocation_mode: str = "ExactCount"
    count: int = 0
    tolerations: tuple[DeviceToleration, ...] = ()
    capacity: CapacityRequirements | None = None
    derived_attributes: tuple[DeviceDerivedAttribute, ...] = ()

    def __post_init__(self) -> None:
        fill(self, "allocation_mode", "ExactCount")
        if self.allocation_mode == "ExactCount":
            fill(self, "count", 1)


class ExactDeviceRequest(DeviceAsk, frozen=True, kw_only=True):
    admin_access: bool | None = None


class DeviceSubRequest(DeviceAsk, frozen=True, kw_only=True):
    name: str = ""


class DeviceRequest(ClosedModel, frozen=True, kw_only=True):
    name: str = ""
    exactly: ExactDeviceRequest | None = None
    first_available: tuple[DeviceSubRequest, ...] = ()


class DeviceConstraint(ClosedModel, frozen=True, kw_only=True):
    requests: tuple[str, ...] = ()
    match_attribute: str = ""
    distinct_attribute: str = ""
    match_expression: str = ""


class DeviceClaimConfiguration(Model, frozen=True, kw_only=True):
    requests: tuple[str, ...] = ()
    opaque: OpaqueDeviceConfiguration | None = None


class DeviceClaim(ClosedModel, frozen=True, kw_only=True):
    requests: tuple[DeviceRequest, ...] = ()
    constraints: tuple[DeviceConstraint, ...] = ()
    config: tuple[DeviceClaimConfiguration, ...] = ()

    @property
    def subrequests(self) -> list[DeviceAsk]:
        """Every exact request and every alternative, in order."""
        return [ask for request in self.requests for ask in (request.exactly, *request.first_available) if ask]


class ResourceClaimSpec(ClosedModel, frozen=True, kw_only=True):
    devices: DeviceClaim = field(default_factory=DeviceClaim)


class DeviceRequestAllocationResult(Model, frozen=True, kw_only=True):
    request: str = ""
    driver: str = ""
    pool: str = ""
    device: str = ""
    admin_access: bool | None = None
    tolerations: tuple[DeviceToleration, ...] = ()
    binding_conditions: tuple[str, ...] = ()
    binding_failure_conditions: tuple[str, ...] = ()
    share_id: str | None = field(default=None, name="shareID")
    consumed_capacity: dict[str, Amount] = field(default_factory=dict)
    skip_node_operations: tuple[str, ...] = ()


class DeviceAllocationConfiguration(Model, frozen=True, kw_only=True):
    source: str = ""
    requests: tuple[str, ...] = ()
    opaque: OpaqueDeviceConfiguration | None = None


class DeviceAllocationResult(Model, frozen=True, kw_only=True):
    results: tuple[DeviceRequestAllocationResult, ...] = ()
    config: tuple[DeviceAllocationConfiguration, ...] = ()


class AllocationResult(Model, frozen=True, kw_only=True):
    devices: DeviceAllocationResult = field(default_factory=DeviceAllocationResult)
    node_selector: NodeSelector | None = None
    allocation_timestamp: str = ""


class ResourceClaimConsumerReference(Model, frozen=True, kw_only=True):
    api_group: str = ""
    resource: str = ""
    name: str = ""
    uid: str = ""


class AllocatedDeviceStatus(Model, frozen=True, kw_only=True):
    driver: str = ""
    pool: str = ""
    device: str = ""
    share_id: str | None = field(default=None, name="shareID")
    conditions: tuple[Condition, ...] = ()


class ResourceClaimStatus(Model, frozen=True, kw_only=True):
    allocation: AllocationResult | None = None
    reserved_for: tuple[ResourceClaimConsumerReference, ...] = ()
    devices: tuple[AllocatedDeviceStatus, ...] = ()


class ResourceClaim(PartlyModelled, frozen=True, kw_only=True):
    namespaced: ClassVar[bool] = True
    spec: ResourceClaimSpec = field(default_factory=ResourceClaimSpec)
    status: ResourceClaimStatus = field(default_factory=ResourceClaimStatus)

    @property
    def results(self) -> tuple[DeviceRequestAllocationResult, ...]:
        """The devices that it is allocated."""
        return self.status.allocation.devices.results if self.status.allocation else ()


class ResourceClaimTemplateSpec(ClosedModel, frozen=True, kw_only=True):
    metadata: ObjectMeta = field(default_factory=ObjectMeta)
    spec: ResourceClaimSpec = field(default_factory=ResourceClaimSpec)


class ResourceClaimTemplate(PartlyModelled, frozen=True, kw_only=True):
    namespaced: ClassVar[bool] = True
    spec: ResourceClaimTemplateSpec = field(default_factory=ResourceClaimTemplateSpec)


class DeviceTaintSelector(ClosedModel, frozen=True, kw_only=True):
    """The devices that a rule taints. The class name and the selectors exist only up to 1.34."""

    driver: str = ""
    pool: str = ""
    device: str = ""
    device_class_name: str = ""
    selectors: tuple[DeviceSelector, ...] = ()


class DeviceTaintRuleSpec(ClosedModel, frozen=True, kw_only=True):
    device_selector: DeviceTaintSelector | None = None
    taint: DeviceTaint = field(default_factory=DeviceTaint)


class DeviceTaintRule(PartlyModelled, frozen=True, kw_only=True):
    spec: DeviceTaintRuleSpec = field(default_factory=DeviceTaintRuleSpec)
