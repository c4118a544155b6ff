"""The fields of API types.

A shape maps field names to types. A type is `str`, `bool`, `int32`, `int64`, `intstr`, `quantity`, `time`, `any`, the
name of a shape, `[type]` for a list or `{type}` for a map. A shape with the field `...` may have fields not listed.
"""

from __future__ import annotations

import types
from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple, get_args, get_origin

from msgspec.structs import fields

from allocator.kube.kinds import KINDS
from allocator.kube.meta import Amount, ClosedModel, Model
from allocator.kube.schema import pod_fields, workload_fields
from allocator.kube.versions import EXACT_FIELDS

Shapes = dict[str, dict[str, str]]
OPEN = "..."
_SCALARS: dict[Any, str] = {str: "str", bool: "bool", int: "int64", Amount: "quantity", Any: "any"}


class Feature(NamedTuple):
    """The gate of a field, the first minor version that has it, and the first that strips it if the gate is off."""

    gate: str
    since: int = 0
    stripped_since: int = 0


def _gated(gate: str, names: str, since: int = 0, stripped_since: int = 0) -> dict[str, Feature]:
    return dict.fromkeys(names.split(), Feature(gate, since, stripped_since))


FEATURES = {
    **_gated("DynamicResourceAllocation", "PodSpec.resourceClaims ResourceRequirements.claims"),
    **_gated("DRAAdminAccess", "ExactDeviceRequest.adminAccess"),
    **_gated("DRAPrioritizedList", "DeviceRequest.firstAvailable"),
    **_gated(
        "DRAPartitionableDevices",
        "ResourceSliceSpec.sharedCounters ResourceSliceSpec.perDeviceNodeSelection Device.consumesCounters "
        "Device.nodeName Device.nodeSelector Device.allNodes",
    ),
    **_gated("DRADeviceTaints", "Device.taints"),
    **_gated("DRADeviceTaints", "ExactDeviceRequest.tolerations DeviceSubRequest.tolerations", stripped_since=35),
    **_gated("DRAConsumableCapacity", "DeviceConstraint.distinctAttribute", stripped_since=35),
    **_gated(
        "DRAConsumableCapacity",
        "Device.allowMultipleAllocations DeviceCapacity.requestPolicy ExactDeviceRequest.capacity "
        "DeviceSubRequest.capacity",
    ),
    **_gated(
        "DRADeviceBindingConditions", "Device.bindingConditions Device.bindingFailureConditions Device.bindsToNode"
    ),
    **_gated("DRAExtendedResource", "DeviceClassSpec.extendedResourceName"),
    **_gated(
        "DRAListTypeAttributes",
        "DeviceAttribute.ints DeviceAttribute.bools DeviceAttribute.strings DeviceAttribute.versions",
        36,
    ),
    **_gated("DRANodeAllocatableResources", "Device.nodeAllocatableResourceMappings", 36),
    **_gated("DRANodeAllocatableResources", "Device.nodeAllocatableResources", 37),
    **_gated("DRADerivedAttributes", "ExactDeviceRequest.derivedAttributes DeviceSubRequest.derivedAttributes", 37),
    **_gated("DRADeviceCompatibilityGroups", "DeviceCounterConsumption.compatibilityGroups", 37),
    **_gated("DRAOptionalNodeOperations", "ResourceSliceSpec.skipNodeOperations", 37),
    **_gated("DRAPartitionableDevicesType", "ResourceSliceSpec.partitionTypeAttribute", 37),
}
# In v1beta1 the same fields sit one level up or down.
for _name, _feature in list(FEATURES.items()):
    for _v1, _flat in (("ExactDeviceRequest.", "DeviceRequest."), ("Device.", "BasicDevice.")):
        if _name.startswith(_v1):
            FEATURES[_flat + _name.removeprefix(_v1)] = _feature


def _type_of(annotation: Any, shapes: Shapes) -> str:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if annotation in _SCALARS:
        return _SCALARS[annotation]
    if origin is types.UnionType:
        return _type_of(arguments[0], shapes)
    if origin is tuple:
        return f"[{_type_of(arguments[0], shapes)}]"
    if origin is dict:
        return f"{{{_type_of(arguments[1], shapes)}}}"
    model: type[Model] = annotation
    if model.__name__ not in shapes:
        shape = {f.encode_name: _type_of(f.type, shapes) for f in fields(model) if f.name != "unmodelled"}
        shapes[model.__name__] = shape if issubclass(model, ClosedModel) else shape | {OPEN: "any"}
    return model.__name__


@cache
def model_shapes() -> Shapes:
    """The fields that the typed objects hold."""
    shapes: Shapes = {}
    for kind in KINDS.values():
        if kind.model:
            _type_of(kind.model, shapes)
    return shapes


def parse_shapes(written: Mapping[str, str], shapes: Shapes) -> Shapes:
    """Adds to `shapes` the fields written as `name:type`, or as `name` for text. `+Shape` has those of another."""
    for name, listed in written.items():
        shape = shapes.setdefault(name, {})
        for word in listed.split():
            field, _, type_ = word.partition(":")
            if field.startswith("+"):
                shape |= shapes[field[1:]]
            else:
                shape[field] = type_ or "str"
    return shapes


@cache
def api_shapes(flat: bool) -> Shapes:
    """Every field that the API server accepts; `flat` asks for the v1beta1 form of resource.k8s.io."""
    shapes = {name: {f: t for f, t in shape.items() if f != OPEN} for name, shape in model_shapes().items()}
    parse_shapes(pod_fields.FIELDS | workload_fields.FIELDS, shapes)
    for kind in KINDS:
        shapes[kind] |= {"apiVersion": "str", "kind": "str", "metadata": "ObjectMeta"}
    for name in FEATURES:
        owner, _, field = name.partition(".")
        if owner in shapes and not (owner == "DeviceRequest" and field in EXACT_FIELDS):
            shapes[owner].setdefault(field, "any")
    if flat:
        shapes["DeviceRequest"] |= shapes["ExactDeviceRequest"]
        shapes["BasicDevice"] = shapes["Device"]
        shapes["Device"] = {"name": shapes["BasicDevice"].pop("name"), "basic": "BasicDevice"}
        del shapes["DeviceRequest"]["exactly"]
    return shapes
