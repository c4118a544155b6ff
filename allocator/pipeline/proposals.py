"""A change that may make a workload fit."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, Literal, NamedTuple, Protocol

from jsonpointer import JsonPointer

from allocator.kube.operator_kinds import OPERATOR_KINDS
from allocator.kube.paths import Path, Raw, dig, number_at
from allocator.report.changes import Change
from allocator.report.fixes import Harm, PodMove
from allocator.scheduler.workloads import Workload
from allocator.values.prose import plural

Key = tuple[str, str, str]
Patch = tuple[Raw, ...]


class Cost(IntEnum):
    """How much a kind of fix gives up. Within a kind, a fraction is added for its size."""

    CORRECTION = 1
    GATE = 2
    ADJUSTMENT = 3
    MOVE = 4
    RELEASE = 5
    LESS = 6
    OVERRIDE = 7
    """Goes against a cordon or a taint that someone has set on purpose."""
    OTHER_DEVICES = 8
    MORE_QUOTA = 8
    NARROW = 9
    DROP = 10
    VIOLATE_BUDGET = 30
    STOP_HIGHER_PRIORITY = 60


class ReleasedClaims(NamedTuple):
    """The claims that a proposal releases, with their pods and owners. It is the `fewest` if no smaller set works."""

    claims: list[str]
    pods: list[str]
    owners: list[str]
    fewest: bool


@dataclass(frozen=True)
class Proposal:
    """An unproven change. An `edit` has a JSON Patch for its `target`, the others `changes` or `settings`."""

    kind: Literal["move", "release", "edit", "cluster"]
    cost: float
    summary: str
    changes: tuple[Change, ...] = ()
    target: Key | None = None
    patch: Patch = ()
    released: ReleasedClaims | None = None
    settings: Mapping[str, object] = field(default_factory=dict)
    moves: tuple[PodMove, ...] = ()
    harm: Harm = field(default_factory=Harm)

    @property
    def identity(self) -> str:
        return repr((self.changes, self.target, self.patch, self.settings))


def settings_of(proposals: Iterable[Proposal]) -> dict[str, object]:
    return {name: value for each in proposals for name, value in each.settings.items()}


def for_settings(summary: str, settings: Mapping[str, object]) -> Proposal:
    return Proposal("cluster", Cost.GATE, summary, settings=settings)


def largest(
    works: Callable[[Proposal], bool], most: int, propose: Callable[[int], Proposal], orderly: bool = True
) -> Proposal | None:
    """The proposal for the largest number up to `most` that works. If `orderly`, every smaller one works too."""
    if not orderly or most < 1 or works(propose(most)):
        return next((each for each in map(propose, range(most, 0, -1)) if works(each)), None)
    if not works(propose(1)):
        return None
    low, high = 1, most
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if works(propose(middle)) else (low, middle)
    return propose(low)


class Editable:
    """An object that can be patched, and the path of the part in question."""

    def __init__(self, key: Key, document: Raw, path: Path = ()) -> None:
        self.key, self.document, self.path = key, document, path

    def edit(self, cost: float, summary: str, patch: Patch) -> Proposal:
        return Proposal("edit", cost, summary, target=self.key, patch=patch)


class ObjectEditor(Protocol):
    """What a stage needs to propose fixes: the objects as the proposals that are `applied` already leave them."""

    applied: tuple[Proposal, ...]

    def editable(self, key: Key, path: Path = ()) -> Editable | None: ...

    def works(self, proposal: Proposal) -> bool: ...


def _pointer(path: Path) -> str:
    return str(JsonPointer.from_parts(path))


def put(document: Raw, path: Path, value: object) -> Raw:
    op = "add" if dig(document, *path) is None else "replace"
    return {"op": op, "path": _pointer(path), "value": value}


def append(document: Raw, path: Path, values: list[Any]) -> Patch:
    if dig(document, *path) is None:
        return (put(document, path, values),)
    return tuple({"op": "add", "path": _pointer((*path, "-")), "value": value} for value in values)


def remove(document: Raw, path: Path) -> Raw:
    """Removes the list or map too, if this was its only entry."""
    alone = len(dig(document, *path[:-1]) or ()) == 1
    return {"op": "remove", "path": _pointer(path[:-1] if alone else path)}


_REPLICA_FIELDS: dict[str, Path] = {
    "Deployment": ("spec", "replicas"),
    "ReplicaSet": ("spec", "replicas"),
    "StatefulSet": ("spec", "replicas"),
    "Job": ("spec", "parallelism"),
    "CronJob": ("spec", "jobTemplate", "spec", "parallelism"),
    "TrainJob": ("spec", "trainer", "numNodes"),
}


def fewer_pods(editor: ObjectEditor, workload: Workload, count: int) -> Iterator[Proposal]:
    """Running only the first `count` pods. Of an operator's several roles, the one at which they end is cut."""
    editable, path, noun = editor.editable(workload.key), _REPLICA_FIELDS.get(workload.kind), "replica"
    wanted = workload.wanted
    if workload.kind in OPERATOR_KINDS and not path:
        for each in workload.sets:
            if count < each.count:
                path, wanted, noun = (*(each.path or ())[:-2], "replicas"), each.count, f"{each.name} replica"
                break
            count -= each.count
    if count and editable and path and not workload.stored and dig(editable.document, *path[:-1]) is not None:
        # Kueue may have let only some of them through.
        wanted = dig(editable.document, *path) or wanted
        summary = f"Run {plural(count, noun)} instead of {wanted:,}."
        floor = (*path[:-1], "minReplicas")
        paths = (path, floor) if number_at(editable.document, *floor) > count else (path,)
        if count < wanted:
            yield editable.edit(
                Cost.LESS + 1 - count / wanted, summary, tuple(put(editable.document, p, count) for p in paths)
            )
