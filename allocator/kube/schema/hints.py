"""Says what an unknown field was probably meant to be."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from allocator.kube.paths import Path, render
from allocator.kube.schema.check import Unknown
from allocator.kube.schema.shapes import OPEN, Shapes
from allocator.kube.versions import EXACT_FIELDS
from allocator.values.prose import suggest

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
