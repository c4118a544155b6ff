"""The tests on a device that do not depend on what is in use."""

from collections.abc import Mapping
from dataclasses import dataclass

from allocator.devices.compiled import SubRequest
from allocator.devices.node_devices import NodeDevices
from allocator.devices.search.bits import mask_of, positions
from allocator.devices.selectors import chain
from allocator.devices.taints import untolerated
from allocator.kube import Profile
from allocator.kube.resource import CapacityRequestPolicyRange, Device, DeviceCapacity
from allocator.values import MILLI, NANO, Quantity
from allocator.values.releases import Behaviour


def consumption(device: Device, requested: Mapping[str, Quantity], profile: Profile) -> dict[str, Quantity] | None:
    """The amount of every capacity of the device, or None if the device could not serve the request even unused."""
    if not requested.keys() <= device.capacity.keys():
        return None
    amounts = {}
    for name, capacity in device.capacity.items():
        amount = rounded(capacity, requested.get(name), profile.on("DRAFractionalCapacityRange"))
        if amount is None or amount > capacity.value:
            return None
        amounts[name] = amount
    return amounts


def rounded(capacity: DeviceCapacity, requested: Quantity | None, fractional: bool = False) -> Quantity | None:
    """What a request amounts to under the capacity's policy, or None if the policy has no value that large."""
    policy = capacity.request_policy
    if requested is None:
        return policy.default if policy and policy.default is not None else capacity.value
    if policy and (limits := policy.valid_range) and limits.min is not None:
        if requested < limits.min:
            requested = limits.min
        elif limits.step is not None and limits.step.nanos > 0:
            unit = _step_unit(limits, fractional)
            least, step = limits.min.units(unit), limits.step.units(unit)
            steps = -((least - requested.units(unit)) // step)
            requested = Quantity((least + steps * step) * unit, "binary" if unit == NANO else limits.step.style)
        return None if limits.max is not None and requested > limits.max else requested
    if policy and policy.valid_values:
        return next((value for value in policy.valid_values if value >= requested), None)
    return requested


def _step_unit(limits: CapacityRequestPolicyRange, fractional: bool) -> int:
    """Steps are counted in whole numbers, or in thousandths for a range that needs and allows that."""
    ends = [each.nanos for each in (limits.min, limits.max, limits.step) if each]
    needs_it = fractional and any(end % NANO for end in ends) and not any(end % MILLI for end in ends)
    return MILLI if needs_it else NANO


def unusable_amount(device: Device, requested: Mapping[str, Quantity], profile: Profile) -> str:
    """A capacity of which the request is negative, or too large or too fine to be counted in steps."""
    for name in sorted(requested.keys() & device.capacity.keys()):
        amount, policy = requested[name], device.capacity[name].request_policy
        limits = policy and policy.valid_range
        if limits and limits.min is not None and amount < limits.min:
            continue
        unit = _step_unit(limits, profile.on("DRAFractionalCapacityRange")) if limits and limits.step else 0
        if amount.nanos < 0 or (unit and (amount.units(unit) >= 2**63 or (unit == MILLI and amount.nanos % MILLI))):
            return name
    return ""


@dataclass(frozen=True, slots=True)
class Candidates:
    """How the devices of a view fare against one request.

    `sized` and `untainted` are subsets of `selected`. `amounts` is what each sized device would give of its
    capacities. `failed` holds the devices on which a selector raises an error, and `miscounted` those on which a
    capacity request does.
    """

    classed: int
    selected: int
    failed: int
    sized: int
    untainted: int
    amounts: dict[int, dict[str, Quantity]]
    miscounted: int


@dataclass(frozen=True, slots=True)
class Traits:
    """Sets of a view's devices that matter whatever the request. The last three are ruled out by gates."""

    shareable: int
    counted: int
    unbindable: int
    uncountable: int
    undeclared: int

    @property
    def barred(self) -> int:
        """Those that an All request includes, and cannot get."""
        return self.uncountable | self.undeclared


def traits_of(view: NodeDevices, profile: Profile) -> Traits:
    devices = [indexed.devices[place] for indexed, place in view.places()]
    counted = mask_of(device.consumes_counters for device in devices)
    binding = profile.on("DRADeviceBindingConditions") and profile.on("DRAResourceClaimDeviceStatus")
    sharing = profile.on("DRAConsumableCapacity")
    return Traits(
        shareable=mask_of(device.allow_multiple_allocations for device in devices) if sharing else 0,
        counted=counted,
        unbindable=0 if binding else mask_of(device.binding_conditions for device in devices),
        uncountable=0 if profile.on("DRAPartitionableDevices") else counted,
        undeclared=view.undeclared,
    )


def candidates_of(subrequest: SubRequest, view: NodeDevices, profile: Profile) -> Candidates:
    verdicts = [chain(subrequest.selectors, indexed) for indexed in view.indexed_slices]
    selected = view.join([each.true for each in verdicts]) & view.reachable
    sized = untainted = selected
    amounts, miscounted = {}, 0
    sharing = profile.on("DRAConsumableCapacity")
    checks_amounts = subrequest.capacity and profile.has(Behaviour.CHECKS_CAPACITY_AMOUNTS)
    for position in positions(selected):
        indexed, place = view.locate(position)
        if indexed.taints[place] and untolerated(indexed.taints[place], subrequest.spec.tolerations):
            untainted ^= 1 << position
        taken = consumption(indexed.devices[place], subrequest.capacity, profile) if sharing else {}
        if checks_amounts and unusable_amount(indexed.devices[place], subrequest.capacity, profile):
            miscounted, taken = miscounted | 1 << position, None
        if taken is None:
            sized ^= 1 << position
        else:
            amounts[position] = taken
    classed = view.join(
        [chain(subrequest.selectors[: subrequest.class_selectors], indexed).true for indexed in view.indexed_slices]
    )
    failed = view.join([each.failed for each in verdicts])
    return Candidates(classed & view.reachable, selected, failed, sized, untainted, amounts, miscounted)
