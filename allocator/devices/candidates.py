"""The tests on a device that do not depend on what is in use."""

from collections.abc import Mapping
from dataclasses import dataclass

from allocator.devices.compiled import SubRequest
from allocator.devices.node_devices import NodeDevices
from allocator.devices.search.bits import mask_of, positions
from allocator.devices.selectors import chain
from allocator.devices.slices import Element, Name, elements, is_list
from allocator.devices.taints import untolerated
from allocator.kube import Profile
from allocator.kube.resource import Device, DeviceCapacity
from allocator.values import NANO, Quantity


def consumption(device: Device, requested: Mapping[str, Quantity]) -> dict[str, Quantity] | None:
    """The amount of every capacity of the device, or None if the device could not serve the request even unused."""
    if not requested.keys() <= device.capacity.keys():
        return None
    amounts = {}
    for name, capacity in device.capacity.items():
        amount = rounded(capacity, requested.get(name))
        if amount is None or amount > capacity.value:
            return None
        amounts[name] = amount
    return amounts


def rounded(capacity: DeviceCapacity, requested: Quantity | None) -> Quantity | None:
    """What a request amounts to under the capacity's policy, or None if the policy has no value that large."""
    policy = capacity.request_policy
    if requested is None:
        return policy.default if policy and policy.default is not None else capacity.value
    if policy and (limits := policy.valid_range) and limits.min is not None:
        if requested < limits.min:
            requested = limits.min
        elif limits.step is not None and limits.step.whole > 0:
            steps = -((limits.min.whole - requested.whole) // limits.step.whole)
            requested = Quantity((limits.min.whole + steps * limits.step.whole) * NANO, "binary")
        return None if limits.max is not None and requested > limits.max else requested
    if policy and policy.valid_values:
        return next((value for value in policy.valid_values if value >= requested), None)
    return requested


@dataclass(frozen=True, slots=True)
class Candidates:
    """How the devices of a view fare against one request.

    `sized` and `untainted` are subsets of `selected`. `amounts` is what each sized device would give of its
    capacities, and `failed` holds the devices on which a selector raises an error.
    """

    classed: int
    selected: int
    failed: int
    sized: int
    untainted: int
    amounts: dict[int, dict[str, Quantity]]


@dataclass(frozen=True, slots=True)
class Traits:
    """Sets of a view's devices that matter whatever the request. The last two are ruled out by gates that are off."""

    shareable: int
    counted: int
    unbindable: int
    uncountable: int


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
    )


def candidates_of(subrequest: SubRequest, view: NodeDevices, profile: Profile) -> Candidates:
    verdicts = [chain(subrequest.selectors, indexed) for indexed in view.indexed_slices]
    selected = view.join([each.true for each in verdicts]) & view.reachable
    sized = untainted = selected
    amounts = {}
    sharing = profile.on("DRAConsumableCapacity")
    for position in positions(selected):
        indexed, place = view.locate(position)
        if indexed.taints[place] and untolerated(indexed.taints[place], subrequest.spec.tolerations):
            untainted ^= 1 << position
        taken = consumption(indexed.devices[place], subrequest.capacity) if sharing else {}
        if taken is None:
            sized ^= 1 << position
        else:
            amounts[position] = taken
    classed = view.join(
        [chain(subrequest.selectors[: subrequest.class_selectors], indexed).true for indexed in view.indexed_slices]
    )
    failed = view.join([each.failed for each in verdicts])
    return Candidates(classed & view.reachable, selected, failed, sized, untainted, amounts)


def value_groups(view: NodeDevices, name: Name, lists: bool) -> dict[Element, int]:
    """For each value of an attribute, the devices that have it. Lists count only where their gate is on."""
    groups: dict[Element, int] = {}
    for indexed, offset in zip(view.indexed_slices, view.offsets, strict=True):
        if name in indexed.columns:
            for attribute, devices in indexed.columns[name].groups.items():
                if lists or not is_list(attribute):
                    for element in elements(attribute):
                        groups[element] = groups.get(element, 0) | devices << offset
    return groups
