"""Checks an untyped object against shapes, and keeps what fits."""

from __future__ import annotations

import re
from collections.abc import Iterator
from datetime import datetime
from typing import Any, NamedTuple

from allocator.kube.paths import Key, Path, render
from allocator.kube.profile import Profile
from allocator.kube.schema.shapes import OPEN, Shapes
from allocator.kube.versions import EXACT_FIELDS
from allocator.values import Quantity
from allocator.values.prose import suggest
from allocator.values.releases import FEATURES, Feature

_MOST_LISTED = 12
# Fields of other API versions, by the type that they are not in.
_OTHER_VERSIONS = {
    "DeviceRequest.exactly": "this is the v1 shape; under v1beta1 its fields sit directly on the request, "
    "or change the apiVersion to resource.k8s.io/v1",
    "Device.basic": "this is the v1beta1 shape; under v1 its fields sit directly on the device",
    "DeviceSubRequest.exactly": "the fields of an alternative sit directly beside its name",
    "DeviceSubRequest.adminAccess": "admin access is possible only under `exactly`, not in `firstAvailable`",
    "PodResourceClaim.source": "Kubernetes 1.31 removed it; put its field directly beside `name`",
    "ResourceClaimSpec.resourceClassName": "this is the shape before Kubernetes 1.31; "
    "ask for a `deviceClassName` under `devices.requests`",
}
Trail = tuple[tuple[str, Path], ...]
_NAMES = {str: "text", bool: "true or false", int: "a number", float: "a fraction", list: "a list", dict: "a mapping"}
_ZEROS: dict[str, Any] = {"str": "", "bool": False, "int32": 0, "int64": 0, "intstr": 0, "quantity": "0"}
_TIME = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}(\.[0-9]+)?(Z|[-+][0-9]{2}:[0-9]{2})")


class Hint(NamedTuple):
    """The message, and the path of the field that was meant, whose absence is then no second error."""

    message: str
    meant: Path | None = None


def explain_unknown(unknown: Unknown, shapes: Shapes) -> Hint:
    field, (owner, parent) = str(unknown.path[-1]), unknown.trail[-1]
    advice, meant = next(_guesses(field, owner, parent, unknown, shapes))
    return Hint(f"unknown field `{field[:100]}`; {advice}", meant)


def _guesses(field: str, owner: str, parent: Path, unknown: Unknown, shapes: Shapes) -> Iterator[Hint]:
    """Explanations, the likeliest first."""
    shape = shapes[owner]
    if advice := _OTHER_VERSIONS.get(f"{owner}.{field}"):
        yield Hint(advice, parent)
    if owner == "DeviceRequest" and field in EXACT_FIELDS:
        yield Hint("this is the v1beta1 shape; under v1 it goes inside `exactly`", (*parent, "exactly"))
    if owner == "Device" and field in shapes.get("BasicDevice", ()):
        yield Hint("this is the v1 shape; under v1beta1 it goes inside `basic`", (*parent, field))
    for route in _routes(field, owner, shapes, 1):
        yield Hint(f"it goes inside `{route[0]}`; check the indentation", (*parent, route[0]))
    closest = suggest(field, shape)
    if closest and closest.lower() == field.lower():
        yield Hint(f"did you mean `{closest}`?", (*parent, closest))
    for outer, path in reversed(unknown.trail[:-1]):
        if field in shapes[outer]:
            where = f"under `{render(path)}`" if path else "at the top of the object"
            yield Hint(f"it belongs {where}; check the indentation", (*path, field))
    if closest:
        yield Hint(f"did you mean `{closest}`?", (*parent, closest))
    for depth in (2, 3):
        for route in _routes(field, owner, shapes, depth):
            yield Hint(f"it goes inside `{'.'.join(route)}`", (*parent, route[0]))
    if len(shape) <= _MOST_LISTED:
        yield Hint(f"the fields here are {', '.join(f'`{name}`' for name in shape if name != OPEN)}")
    yield Hint(f"{owner} has no such field, so remove it")


def _routes(field: str, owner: str, shapes: Shapes, depth: int) -> Iterator[tuple[str, ...]]:
    """The chains of `depth` fields that lead from `owner` to a type with this field, lists last."""
    for name, type_ in sorted(shapes[owner].items(), key=lambda item: item[1][0] == "["):
        inner = type_.strip("[]")
        if inner not in shapes:
            continue
        if depth > 1:
            yield from ((name, *route) for route in _routes(field, inner, shapes, depth - 1))
        elif field in shapes[inner]:
            yield (name,)


class Unknown(NamedTuple):
    """A field that its type does not have. `trail` lists the types that enclose it, the nearest last."""

    path: Path
    trail: Trail


class _WrongType(Exception):
    pass


def to_quantity(value: object) -> Quantity:
    """A quantity from a JSON string or number, or ValueError."""
    if isinstance(value, str):
        return Quantity.parse(value.strip())
    if isinstance(value, int | float) and not isinstance(value, bool):
        return Quantity.parse(value)
    raise ValueError("must be a quantity, such as 2, 500m or 40Gi")


class ShapeCheck:
    """One pass over one object. With a profile, fields whose gate is off are left out as the API server does.

    Messages name types and never quote a text, which could be a secret.
    """

    def __init__(self, shapes: Shapes, profile: Profile | None = None) -> None:
        self.shapes = shapes
        self.profile = profile
        self.misfits: list[tuple[Path, str]] = []
        self.unquoted: list[Path] = []  # The misfits that are a number or boolean in place of text.
        self.unknown: list[Unknown] = []
        self.passed_over: list[Unknown] = []
        self.gated: list[tuple[Path, Feature]] = []

    def clean(self, value: Any, type_: str, path: Path = (), trail: Trail = ()) -> Any:
        """`value` without nulls and without what does not fit; None if nothing is left."""
        try:
            if type_ in self.shapes:
                return self._struct(value, type_, path, (*trail, (type_, path)))
            if type_[0] == "[":
                _expect(value, list, "; start each item with `- `")
                return [self._item(item, type_[1:-1], (*path, index), trail) for index, item in enumerate(value)]
            if type_[0] == "{":
                _expect(value, dict)
                return {key: self._item(item, type_[1:-1], (*path, Key(key)), trail) for key, item in value.items()}
            return _scalar(value, type_)
        except _WrongType as misfit:
            self.misfits.append((path, str(misfit)))
            if type_ == "str" and isinstance(value, int | float):
                self.unquoted.append(path)
            return None

    def _item(self, value: Any, type_: str, path: Path, trail: Trail) -> Any:
        """An item keeps its position, so one that is null or does not fit becomes empty."""
        cleaned = None if value is None else self.clean(value, type_, path, trail)
        return _ZEROS.get(type_, {}) if cleaned is None else cleaned

    def _struct(self, value: Any, name: str, path: Path, trail: Trail) -> dict[str, Any]:
        shape = self.shapes[name]
        if not isinstance(value, dict):
            fields = ", ".join(f"`{field}`" for field in list(shape)[:3] if field != OPEN)
            _expect(
                value, dict, "; remove the `- `" if isinstance(value, list) else f"; it has fields such as {fields}"
            )
        kept = {}
        for field, item in value.items():
            here = (*path, field)
            if field not in shape or field == OPEN:
                (self.passed_over if OPEN in shape else self.unknown).append(Unknown(here, trail))
            elif item is not None and (cleaned := self.clean(item, shape[field], here, trail)) is not None:
                feature = FEATURES.get(f"{name}.{field}")
                if not (feature and self.profile and self.profile.strips(feature)):
                    kept[field] = cleaned
                elif cleaned:
                    self.gated.append((here, feature))
        return kept


def _expect(value: Any, wanted: type, advice: str = "") -> None:
    if not isinstance(value, wanted):
        raise _WrongType(f"must be {_NAMES[wanted]}, not {_NAMES[type(value)]}{advice}")


def _scalar(value: Any, type_: str) -> Any:
    if type_ in ("str", "time") or (type_ == "intstr" and isinstance(value, str)):
        _expect(value, str, "" if isinstance(value, list | dict) else "; put the value in quotes")
        if type_ == "time" and not _is_time(value):
            raise _WrongType("must be a time, written like 2025-01-31T12:00:00Z")
    elif type_ == "bool":
        _expect(value, bool, "; write it without quotes" if isinstance(value, str) else "")
    elif type_ == "quantity":
        try:
            to_quantity(value)
        except ValueError as error:
            raise _WrongType(str(error)) from None
    elif type_ != "any":
        return _integer(value, 64 if type_ == "int64" else 32)
    return value


def _integer(value: Any, bits: int) -> int:
    if type(value) is not int and not (isinstance(value, float) and value.is_integer()):
        quoted = isinstance(value, str) and value.lstrip("-").isdigit()
        raise _WrongType(
            f"must be a whole number, not {_NAMES[type(value)]}{'; write it without quotes' if quoted else ''}"
        )
    if not -(2 ** (bits - 1)) <= value < 2 ** (bits - 1):
        raise _WrongType(f"does not fit a {bits}-bit number")
    return int(value)


def _is_time(text: str) -> bool:
    try:
        return bool(_TIME.fullmatch(text) and datetime.fromisoformat(text))
    except ValueError:
        return False
