"""Reading pods and other objects whose shape cannot be trusted."""

from contextlib import suppress
from typing import Any

import msgspec

from allocator.kube.core import PodSpec
from allocator.kube.paths import Raw
from allocator.kube.reading.entries import plain
from allocator.kube.reading.text import Unreadable
from allocator.kube.schema.check import ShapeCheck
from allocator.kube.schema.shapes import model_shapes

_PLACEMENT = (
    "nodeName", "nodeSelector", "affinity", "tolerations", "schedulerName", "priorityClassName", "resourceClaims",
)  # fmt: skip


def items_at(value: Any, field: str) -> list[Any]:
    found = value.get(field) if isinstance(value, dict) else None
    return found if isinstance(found, list) else []


def map_at(value: Any, field: str) -> Raw:
    found = value.get(field) if isinstance(value, dict) else None
    return found if isinstance(found, dict) else {}


def placement_of(spec: Raw) -> PodSpec:
    """The fields of a pod's spec that rules read. What has the wrong type is left out: the API server refuses it."""
    given = {name: spec[name] for name in _PLACEMENT if name in spec}
    with suppress(msgspec.ValidationError, UnicodeError):
        return msgspec.convert(given, PodSpec)
    kept: Raw = {}
    for name, value in given.items():
        with suppress(msgspec.ValidationError, UnicodeError, Unreadable):
            cleaned = ShapeCheck(model_shapes()).clean({name: plain(value)}, "PodSpec")
            msgspec.convert(cleaned, PodSpec)
            kept |= cleaned
    return msgspec.convert(kept, PodSpec)
