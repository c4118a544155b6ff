"""Rules for ResourceSlices."""

from itertools import pairwise

from allocator.kube.validation.claims import taint_effects
from allocator.kube.validation.field_path import FieldPath, quote, unique
from allocator.kube.validation.names import (
    attribute_name,
    check_names,
    dns_label,
    dns_subdomain,
    driver_name,
    label_key,
    pool_name,
    qualified_attribute,
)
from allocator.kube.validation.placement import check_node_selector, check_taint
from allocator.values import MILLI, NANO, Semver
from allocator.values.releases import Behaviour

_LISTS = ("ints", "bools", "strings", "versions")
_NODE_FIELDS = ("nodeName", "nodeSelector", "allNodes")
_MOST_COUNTERS = 32


def check_slice(resource_slice: FieldPath) -> None:
    spec = resource_slice["spec"]
    spec["driver"].check(driver_name, required=True)
    spec["pool"]["name"].check(pool_name, required=True)
    spec["pool"]["resourceSliceCount"].between(1, required=True)
    spec["pool"]["generation"].between(0)
    _node_selection(spec, (*_NODE_FIELDS, "perDeviceNodeSelection"))
    spec["partitionTypeAttribute"].check_if_set(qualified_attribute)
    _skipped_operations(spec["skipNodeOperations"])
    devices = spec["devices"]
    devices.at_most(64 if any(map(_lowers_the_limit, devices)) else 128)
    check_names(devices)
    for device in devices:
        _device(device)
        if spec["perDeviceNodeSelection"]:
            _node_selection(device, _NODE_FIELDS)
        else:
            for field in _NODE_FIELDS:
                device[field].forbid("a device selects nodes only if the slice has `perDeviceNodeSelection: true`")
    check_names(spec["sharedCounters"])
    for counter_set in spec["sharedCounters"]:
        _counters(counter_set["counters"])
    (_counters_in_own_slices if spec.profile.has(Behaviour.COUNTERS_PER_POOL) else _counters_beside_devices)(spec)


def _lowers_the_limit(device: FieldPath) -> bool:
    has_list = any(attribute[field] for _, attribute in device["attributes"].entries() for field in _LISTS)
    return device.profile.has(Behaviour.COUNTERS_PER_POOL) and bool(
        has_list or device["taints"] or device["consumesCounters"]
    )


def _node_selection(holder: FieldPath, fields: tuple[str, ...]) -> None:
    holder.one_of(*fields)
    for field in fields:
        if holder[field].value in ("", False):
            holder[field].fail("must not be false or empty; leave it out instead")
    holder["nodeName"].check_if_set(dns_subdomain)
    check_node_selector(holder["nodeSelector"])
    if "perDeviceNodeSelection" in fields:
        holder["nodeSelector"]["nodeSelectorTerms"].at_most(1, what="terms")


def _device(device: FieldPath) -> None:
    attributes, capacities = device["attributes"], device["capacity"]
    device.at_most(32, len(attributes) + len(capacities), "attributes and capacities")
    values = sum(max(1, *(len(attribute[field]) for field in _LISTS)) for _, attribute in attributes.entries())
    device.at_most(48, values, "attribute values")
    for name, attribute in attributes.entries():
        attribute.check(attribute_name, text=name)
        _attribute(attribute)
    for name, capacity in capacities.entries():
        capacity.check(attribute_name, text=name)
        if not device["allowMultipleAllocations"]:
            capacity["requestPolicy"].forbid("needs `allowMultipleAllocations: true` on the device")
        _request_policy(capacity)
    device["taints"].at_most(16 if device.profile.has(Behaviour.SIXTEEN_TAINTS) else 4)
    for taint in device["taints"]:
        check_taint(taint, taint_effects(device))
    unique(consumption["counterSet"] for consumption in device["consumesCounters"])
    for consumption in device["consumesCounters"]:
        consumption["counterSet"].check(dns_label, required=True)
        _counters(consumption["counters"])
        consumption["compatibilityGroups"].at_most(2)
        unique(consumption["compatibilityGroups"])
        for group in consumption["compatibilityGroups"]:
            group.check(dns_label, required=True)
    for name, resource in device["nodeAllocatableResources"].entries():
        _node_allocatable(name, resource, [key for key, _ in capacities.entries()])
    _binding_conditions(device["bindingConditions"], device["bindingFailureConditions"])


def _skipped_operations(operations: FieldPath) -> None:
    unique(operations)
    for each in operations:
        each.choose("NodePrepareResources", "NodeUnprepareResources", "*", required=True)
    if [each.text for each in operations] == ["NodePrepareResources"]:
        operations.fail("`NodePrepareResources` can be skipped only together with `NodeUnprepareResources`")


def _node_allocatable(name: str, resource: FieldPath, capacities: list[str]) -> None:
    mapping, overhead = resource["mapping"], resource["overhead"]
    if name not in ("cpu", "memory") and not name.startswith("hugepages-"):
        resource.fail("must be `cpu`, `memory` or a kind of `hugepages-`")
    if not (mapping.present or overhead.present):
        resource.fail("set `mapping`, `overhead` or both")
    if mapping.present:
        mapping.one_of("deviceMultiplier", "capacityKey")
        if mapping["capacityKey"].present:
            mapping["capacityKey"].refer(capacities, "capacity of this device")
            if not mapping["capacityMultiplier"].present:
                mapping["capacityMultiplier"].require("`capacityKey` needs one")
        else:
            mapping["capacityMultiplier"].forbid("it goes together with `capacityKey`")
    for multiplier in (mapping["deviceMultiplier"], mapping["capacityMultiplier"]):
        if multiplier.present and multiplier.quantity.nanos <= 0:
            multiplier.fail("must be more than 0")
    amounts = [each for each in (overhead["perPod"], overhead["perContainer"]) if each.present]
    if overhead.present and not amounts:
        overhead.fail("set `perPod`, `perContainer` or both")
    for amount in amounts:
        if amount.quantity.nanos < 0:
            amount.fail("must not be negative")


def _attribute(attribute: FieldPath) -> None:
    attribute.one_of("int", "bool", "string", "version", *_LISTS)
    versions = [attribute["version"], *attribute["versions"]]
    for text in (attribute["string"], *attribute["strings"], *versions):
        text.at_most(64, len(text.text.encode(errors="replace")), "bytes")
    for version in versions:
        try:
            if version.present:
                Semver.parse(version.text)
        except ValueError as error:
            version.fail(str(error))


def _request_policy(capacity: FieldPath) -> None:
    policy, total = capacity["requestPolicy"], capacity["value"].quantity
    default, values, span = policy["default"], policy["validValues"], policy["validRange"]
    if not values and not span.present:
        return
    policy.one_of("validValues", "validRange")
    if not default.present:
        default.require("`validValues` and `validRange` need one")
    values.at_most(10)
    for earlier, later in pairwise(values):
        if later.quantity <= earlier.quantity:
            later.fail("the values must be unique and in ascending order")
    for amount in (*values, span["min"], span["max"]):
        if amount.quantity > total:
            amount.fail(f"{amount.quantity} is more than the capacity, {total}")
    if values and default.present and default.quantity not in [value.quantity for value in values]:
        values.fail(f"must include the default, {default.quantity}")
    if span.present:
        _range(span, default, capacity["value"])


def _range(span: FieldPath, default: FieldPath, total: FieldPath) -> None:
    low, high, step = span["min"], span["max"], span["step"]
    if not low.present:
        low.require()
        return
    if high.present and high.quantity < low.quantity:
        low.fail(f"is more than max, {high.quantity}")
    if default.present and default.quantity < low.quantity:
        low.fail(f"is more than the default, {default.quantity}")
    if default.present and high.present and default.quantity > high.quantity:
        high.fail(f"is less than the default, {default.quantity}")
    is_fractional = span.profile.on("DRAFractionalCapacityRange")
    for amount in (low, high, step, default) if is_fractional else ():
        if amount.quantity.nanos % MILLI:
            amount.fail("must not be finer than a thousandth")
    if not step.present:
        return
    if step.quantity.nanos <= 0:
        step.fail("must be more than 0")
        return
    if low.quantity.nanos + step.quantity.nanos > total.quantity.nanos:
        step.fail(f"min plus one step is more than the capacity, {total.quantity}")
    unit = MILLI if is_fractional else NANO
    for amount in (default, high):
        if amount.present and (amount.quantity.units(unit) - low.quantity.units(unit)) % step.quantity.units(unit):
            step.fail(f"{amount.path[-1]}, {amount.quantity}, is not min plus a whole number of steps")


def _binding_conditions(ready: FieldPath, failed: FieldPath) -> None:
    for own, other in ((ready, failed), (failed, ready)):
        own.at_most(4)
        unique(own)
        for condition in own:
            condition.check(label_key)
        if other:
            own.require(f"it goes together with `{other.path[-1]}`")
    for condition in failed:
        if condition.value in (ready.value or ()):
            condition.fail(f"{quote(condition.text)} is a binding condition too; keep it in one list")


def _counters(counters: FieldPath) -> None:
    counters.require()
    counters.at_most(_MOST_COUNTERS)
    for name, counter in counters.entries():
        counter.check(dns_label, text=name)


def _counters_in_own_slices(spec: FieldPath) -> None:
    if spec["devices"] and spec["sharedCounters"]:
        spec.fail("from Kubernetes 1.35 a slice holds `devices` or `sharedCounters`, not both; split it in two")
    spec["sharedCounters"].at_most(8)
    for device in spec["devices"]:
        device["consumesCounters"].at_most(2)


def _counters_beside_devices(spec: FieldPath) -> None:
    sets = {each["name"].text: each["counters"].value or {} for each in spec["sharedCounters"]}
    spec["sharedCounters"].at_most(_MOST_COUNTERS, sum(map(len, sets.values())), "counters")
    consumed = 0
    for device in spec["devices"]:
        own = sum(len(consumption["counters"]) for consumption in device["consumesCounters"])
        device.at_most(_MOST_COUNTERS, own, "consumed counters")
        consumed += own
        for consumption in device["consumesCounters"]:
            name = consumption["counterSet"]
            name.refer(sets, "counter set of this slice")
            if name.text in sets:
                for counter, _ in consumption["counters"].entries():
                    if counter not in sets[name.text]:
                        consumption["counters"].fail(f"counter set {quote(name.text)} has no counter {quote(counter)}")
    spec["devices"].at_most(1024, consumed, "consumed counters")
