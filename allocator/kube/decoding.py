"""From an untyped object to its model: directly when it is well-formed, else after sorting out what does not fit."""

from collections.abc import Iterator
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from allocator.kube.core import Pod
from allocator.kube.meta import KubeObject, PartlyModelled
from allocator.kube.paths import Path, Raw, dig, render
from allocator.kube.reading.entries import plain
from allocator.kube.resource import ResourceClaim, ResourceSlice
from allocator.kube.schema.check import ShapeCheck, to_quantity
from allocator.kube.schema.shapes import model_shapes
from allocator.kube.versions import is_flat, to_v1, written_path
from allocator.values import NANO, Quantity

T = TypeVar("T", bound=KubeObject)
_HARMLESS = {"partitionTypeAttribute"}
_POD_FEATURES = (("status", "nodeAllocatableResourceClaimStatuses"),)


class Undecodable(Exception):
    """A field that the model needs has the wrong type. `unquoted` lists all that hold a number or boolean for text."""

    def __init__(self, path: Path, message: str, unquoted: list[Path]) -> None:
        super().__init__(message)
        self.path = path
        self.message = message
        self.unquoted = unquoted


def _quantity(_: type, value: Any) -> Quantity:
    return to_quantity(value)


def decode(raw: Raw, model: type[T]) -> T:
    """The typed object. Nulls count as absent, and unknown fields that could matter are listed in `unmodelled`."""
    unknown: list[str] = []
    try:
        source = to_v1(raw) if is_flat(raw) or raw["kind"] == "Event" else raw
        typed = msgspec.convert(source, model, dec_hook=_quantity)
    except (msgspec.ValidationError, UnicodeError):
        check, source = ShapeCheck(model_shapes(model)), to_v1(plain(raw))
        cleaned = check.clean(source, model.__name__)
        if check.misfits:
            path, message = check.misfits[0]
            unquoted = [written_path(raw, each) for each in check.unquoted]
            raise Undecodable(written_path(raw, path), message, unquoted) from None
        typed = msgspec.convert(cleaned, model, dec_hook=_quantity)
        unknown = [
            render(path) for path, _ in check.unknown if path[-1] not in _HARMLESS and dig(source, *path) is not None
        ]
    if isinstance(typed, PartlyModelled) and (unmodelled := (*unknown, *_newer_features(raw, typed))):
        return replace(typed, unmodelled=unmodelled)
    return typed


def _newer_features(raw: Raw, typed: KubeObject) -> Iterator[str]:
    """Uses of features that are not simulated and do not show up as unknown fields."""
    if isinstance(typed, Pod):
        yield from (render(path) for path in _POD_FEATURES if dig(raw, *path))
    elif isinstance(typed, ResourceClaim):
        for index, consumer in enumerate(typed.status.reserved_for):
            if consumer.resource == "podgroups":
                yield f"status.reservedFor[{index}]"
    elif isinstance(typed, ResourceSlice):
        for index, device in enumerate(typed.spec.devices):
            if device.allow_multiple_allocations:
                for name, capacity in device.capacity.items():
                    span = capacity.request_policy and capacity.request_policy.valid_range
                    if span and any(end and end.nanos % NANO for end in (span.min, span.max, span.step)):
                        yield f"spec.devices[{index}].capacity[{name}].requestPolicy.validRange"
