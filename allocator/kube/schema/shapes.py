"""The fields of API types.

A shape maps field names to types. A type is `str`, `bool`, `int32`, `int64`, `intstr`, `quantity`, `time`, `any`, the
name of a shape, `[type]` for a list or `{type}` for a map. A shape with the field `...` may have fields not listed.
"""

import types
from collections.abc import Mapping
from functools import cache
from typing import Any, get_args, get_origin

from msgspec.structs import fields

from allocator.kube import operator_kinds
from allocator.kube.kinds import KINDS
from allocator.kube.meta import Amount, ClosedModel, Model
from allocator.kube.schema import api_fields
from allocator.kube.versions import EXACT_FIELDS
from allocator.values.releases import FEATURES

Shapes = dict[str, dict[str, str]]
OPEN = "..."
_SCALARS: dict[Any, str] = {str: "str", bool: "bool", int: "int64", Amount: "quantity", Any: "any"}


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
        shape = {f.encode_name: _type_of(f.type, shapes) for f in fields(model) if not f.encode_name.startswith("$")}
        shapes[model.__name__] = shape if issubclass(model, ClosedModel) else shape | {OPEN: "any"}
    return model.__name__


@cache
def model_shapes(only: type[Model] | None = None) -> Shapes:
    """The fields that one model holds, or else those of all the typed kinds."""
    shapes: Shapes = {}
    for model in [only] if only else filter(None, (kind.model for kind in KINDS.values())):
        _type_of(model, shapes)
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
    parse_shapes(api_fields.POD_FIELDS | api_fields.WORKLOAD_FIELDS | api_fields.STORAGE_FIELDS, shapes)
    parse_shapes(operator_kinds.shapes(), shapes)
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
