"""How much of a device's capacity a request consumes."""

from __future__ import annotations

from collections.abc import Mapping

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
