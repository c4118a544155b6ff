"""From an untyped object to its model: directly when it is well-formed, else after sorting out what does not fit."""

from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from allocator.kube.meta import KubeObject, PartlyModelled
from allocator.kube.paths import Path, Raw, dig, render
from allocator.kube.reading.entries import plain
from allocator.kube.schema.check import ShapeCheck, to_quantity
from allocator.kube.schema.shapes import model_shapes
from allocator.kube.versions import is_flat, to_v1, written_path
from allocator.values import Quantity

T = TypeVar("T", bound=KubeObject)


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
        unknown = [render(path) for path, _ in check.unknown if dig(source, *path) is not None]
    return replace(typed, unmodelled=tuple(unknown)) if unknown and isinstance(typed, PartlyModelled) else typed
