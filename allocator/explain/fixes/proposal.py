"""A change that may make a workload fit."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, Literal

from allocator.kube.paths import Path, Raw, dig
from allocator.pipeline.changes import Change

Key = tuple[str, str, str]
Patch = tuple[dict[str, Any], ...]


class Cost(IntEnum):
    """How much a kind of fix gives up. Within a kind, a fraction is added for its size."""

    CORRECTION = 1
    GATE = 2
    UNCORDON = 3
    TOLERATE = 4
    UNTAINT = 5
    RELEASE = 6
    LESS = 7
    OTHER_DEVICES = 8
    NARROW = 9
    DROP = 10


@dataclass(frozen=True)
class Proposal:
    """An `edit` has a JSON Patch for its `target`; the others have `changes` to the cluster, or `settings`."""

    kind: Literal["release", "edit", "cluster"]
    cost: float
    summary: str
    changes: tuple[Change, ...] = ()
    target: Key | None = None
    patch: Patch = ()
    details: Mapping[str, Any] = field(default_factory=dict)
    settings: Mapping[str, Any] = field(default_factory=dict)

    @property
    def identity(self) -> str:
        return repr((self.changes, self.target, self.patch, self.settings))


def settings_of(proposals: Iterable[Proposal]) -> dict[str, Any]:
    return {name: value for each in proposals for name, value in each.settings.items()}


def _pointer(path: Path) -> str:
    return "".join("/" + str(step).replace("~", "~0").replace("/", "~1") for step in path)


def put(document: Raw, path: Path, value: object) -> dict[str, Any]:
    op = "add" if dig(document, *path) is None else "replace"
    return {"op": op, "path": _pointer(path), "value": value}


def append(document: Raw, path: Path, values: list[Any]) -> Patch:
    if dig(document, *path) is None:
        return (put(document, path, values),)
    return tuple({"op": "add", "path": _pointer((*path, "-")), "value": value} for value in values)


def remove(document: Raw, path: Path) -> dict[str, Any]:
    """Removes the list or map too, if this was its only entry."""
    alone = len(dig(document, *path[:-1]) or ()) == 1
    return {"op": "remove", "path": _pointer(path[:-1] if alone else path)}
