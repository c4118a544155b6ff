"""Which Kubernetes to agree with: a minor version and its feature gates."""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property

from allocator.kube.objects import Objects
from allocator.kube.paths import dig
from allocator.kube.problems import Caveat, InputError
from allocator.kube.profile import Profile, default_profile
from allocator.kube.resource import Device, DeviceAsk, DeviceClaim, DeviceRequestAllocationResult
from allocator.values.prose import did_you_mean
from allocator.values.releases import FRACTIONAL_RANGES_FROM, GATES_ON_FROM, NEWEST, OLDEST, Behaviour

_VERSION = re.compile(r"v?([0-9]{1,3})\.([0-9]{1,3})(?:\.([0-9]{1,4}))?(?:[-+].*)?")


def resolve_profile(
    objects: Objects, kubernetes: str | None = None, feature_gates: Mapping[str, bool] | None = None
) -> tuple[Profile, list[Caveat]]:
    """The profile for a snapshot: what was asked for, else what the snapshot shows, else the defaults."""
    minor, patch, caveats = _resolve_version(objects, kubernetes)
    chosen = _checked_gates(feature_gates)
    defaults = default_profile(minor)
    gates = defaults.gates | chosen
    if not defaults.has(Behaviour.TAINT_RULE_GATE):  # One gate covers both taints and rules.
        chosen.setdefault("DRADeviceTaintRules", True)
        gates |= chosen
    compatible = None if kubernetes else _parse_version(objects.record.min_compatibility_version)
    if compatible and compatible[1] >= FRACTIONAL_RANGES_FROM:
        gates["DRAFractionalCapacityRange"] = chosen.get("DRAFractionalCapacityRange", True)
    evidence = _Evidence(objects)
    for name, (fields, found) in _SIGNS.items():
        if not gates[name] and name not in chosen and found(evidence):
            gates[name] = True
            message = f"{name} is off by default in 1.{minor}, but the snapshot holds {fields}, so it is taken as on."
            caveats.append(Caveat("GateAssumed", message))
    gates["DRADeviceTaintRules"] &= gates["DRADeviceTaints"]
    binary = None if kubernetes else _parse_version(objects.record.binary_version)
    enabled = frozenset(name for name, on in gates.items() if on)
    return Profile(minor, enabled, patch, binary and binary[1:]), caveats


def _parse_version(text: str) -> tuple[int, int, int] | None:
    """Major, minor and patch; the patch is -1 when it is not given."""
    match = _VERSION.fullmatch(text.strip())
    return (int(match[1]), int(match[2]), int(match[3] or -1)) if match else None


def _resolve_version(objects: Objects, kubernetes: str | None) -> tuple[int, int | None, list[Caveat]]:
    if kubernetes:
        version = _parse_version(str(kubernetes))
        if not version or version[0] != 1:
            raise InputError(f"`{kubernetes}` is not a Kubernetes version; write it like 1.{NEWEST} or v1.{OLDEST}.3")
    elif not (version := _parse_version(objects.record.server_version)) or version[0] != 1:
        # Kubelets may trail the control plane by three minor versions, so they are only the second best guide.
        kubelets = {node.status.node_info.kubelet_version for node in objects.nodes}
        version = max((v for v in map(_parse_version, kubelets) if v and v[0] == 1), default=(1, NEWEST, -1))
    _, minor, patch = version
    nearest = min(max(minor, OLDEST), NEWEST)
    if nearest == minor:
        return minor, patch if patch >= 0 else None, []
    message = f"Kubernetes 1.{minor} is not modelled. The answer follows 1.{nearest}, the nearest version that is."
    return nearest, None, [Caveat("NearestProfile", message)]


def _checked_gates(feature_gates: Mapping[str, bool] | None) -> dict[str, bool]:
    if not isinstance(feature_gates, Mapping | None):
        raise InputError('feature gates are a map of names to true or false, like {"DRADeviceTaints": true}')
    faults = []
    for name, value in (feature_gates or {}).items():
        if name not in GATES_ON_FROM:
            hint = did_you_mean(str(name), GATES_ON_FROM) or f"; the gates are {', '.join(GATES_ON_FROM)}"
            faults.append(f"unknown feature gate `{name}`{hint}")
        elif not isinstance(value, bool):
            faults.append(f"feature gate `{name}` must be true or false")
    if faults:
        raise InputError(*faults)
    return dict(feature_gates or {})


class _Evidence:
    """The parts of a snapshot in which gated fields can appear."""

    def __init__(self, objects: Objects) -> None:
        self.objects = objects

    @cached_property
    def devices(self) -> list[Device]:
        return [device for each in self.objects.slices for device in each.spec.devices]

    @cached_property
    def claims(self) -> list[DeviceClaim]:
        return [c.spec.devices for c in self.objects.claims] + [t.spec.spec.devices for t in self.objects.templates]

    def asks(self) -> Iterator[DeviceAsk]:
        for claim in self.claims:
            for request in claim.requests:
                yield from [request.exactly] if request.exactly else request.first_available

    def results(self) -> Iterator[DeviceRequestAllocationResult]:
        for claim in self.objects.claims:
            if claim.status.allocation:
                yield from claim.status.allocation.devices.results

    def partitions(self) -> bool:
        specs = (each.spec for each in self.objects.slices)
        return any(spec.shared_counters or spec.per_device_node_selection for spec in specs) or any(
            device.consumes_counters for device in self.devices
        )

    def taints(self) -> bool:
        return self.rules() or any(d.taints for d in self.devices) or any(ask.tolerations for ask in self.asks())

    def rules(self) -> bool:
        return bool(self.objects.taint_rules)

    def sharing(self) -> bool:
        return (
            any(device.allow_multiple_allocations for device in self.devices)
            or any(ask.capacity for ask in self.asks())
            or any(constraint.distinct_attribute for claim in self.claims for constraint in claim.constraints)
            or any(result.share_id for result in self.results())
        )

    def binding(self) -> bool:
        return any(device.binding_conditions or device.binds_to_node for device in self.devices) or any(
            result.binding_conditions for result in self.results()
        )

    def extended_resources(self) -> bool:
        return any(each.spec.extended_resource_name for each in self.objects.classes) or any(
            pod.status.extended_resource_claim_status for pod in self.objects.pods
        )

    def lists(self) -> bool:
        return any(a.ints or a.strings or a.bools or a.versions for d in self.devices for a in d.attributes.values())

    def node_allocatable(self) -> bool:
        mappings_of_1_36 = (path for each in self.objects.slices for path in each.unmodelled)
        return any(device.node_allocatable_resources for device in self.devices) or any(
            ".nodeAllocatable" in path for path in mappings_of_1_36
        )

    def derived_attributes(self) -> bool:
        return any(ask.derived_attributes for ask in self.asks())

    def compatibility_groups(self) -> bool:
        return any(each.spec.has_compatibility_groups for each in self.objects.slices)

    def skipped_operations(self) -> bool:
        return any(each.spec.skip_node_operations for each in self.objects.slices)

    def group_claims(self) -> bool:
        return any(dig(raw, "spec", "resourceClaims") for raw in self.objects.of_kind("PodGroup"))


_SIGNS: dict[str, tuple[str, Callable[[_Evidence], bool]]] = {
    "DRAPartitionableDevices": ("shared counters or per-device node selection", _Evidence.partitions),
    "DRADeviceTaints": ("device taints, tolerations or DeviceTaintRules", _Evidence.taints),
    "DRADeviceTaintRules": ("DeviceTaintRules", _Evidence.rules),
    "DRAConsumableCapacity": ("shareable devices, capacity requests or distinctAttribute", _Evidence.sharing),
    "DRADeviceBindingConditions": ("binding conditions or bindsToNode", _Evidence.binding),
    "DRAExtendedResource": ("extended resources that DRA serves", _Evidence.extended_resources),
    "DRAListTypeAttributes": ("list-typed attributes", _Evidence.lists),
    "DRANodeAllocatableResources": ("node-allocatable resources", _Evidence.node_allocatable),
    "DRADerivedAttributes": ("derivedAttributes", _Evidence.derived_attributes),
    "DRADeviceCompatibilityGroups": ("compatibilityGroups", _Evidence.compatibility_groups),
    "DRAOptionalNodeOperations": ("skipNodeOperations", _Evidence.skipped_operations),
    "DRAWorkloadResourceClaims": ("PodGroups with claims", _Evidence.group_claims),
}
