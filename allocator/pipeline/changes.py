"""The changes that a what-if can make to the cluster, as they are written."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, get_args

import msgspec

from allocator.kube import InputError, Problem
from allocator.kube.problems import did_you_mean

MOST_CHANGES = 1000
MOST_NEW_NODES = 10_000
Text = Annotated[str, msgspec.Meta(min_length=1)]


class _Change(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True, tag_field="op"):
    pass


class NodeChange(_Change, frozen=True):
    """A change to one node, or to all that a label selector matches. It is written as for `kubectl drain -l`."""

    node: str = ""
    selector: Annotated[str, msgspec.Meta(max_length=1000)] | dict[str, str] = ""


class CordonNode(NodeChange, frozen=True, tag="cordonNode"):
    pass


class UncordonNode(NodeChange, frozen=True, tag="uncordonNode"):
    pass


class DrainNode(NodeChange, frozen=True, tag="drainNode"):
    pass


class RemoveNode(NodeChange, frozen=True, tag="removeNode"):
    pass


class UntaintNode(NodeChange, frozen=True, kw_only=True, tag="untaintNode"):
    key: Text


class AddNodes(_Change, frozen=True, tag="addNodes"):
    like: str
    count: Annotated[int, msgspec.Meta(ge=1, le=MOST_NEW_NODES)] = 1


class ReleaseClaims(_Change, frozen=True, tag="releaseClaims"):
    claims: tuple[str, ...]


class NewTaint(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    key: Text
    effect: Literal["NoSchedule", "NoExecute"]
    value: str = ""


class TaintDevices(_Change, frozen=True, tag="taintDevices"):
    taint: NewTaint
    driver: str = ""
    pool: str = ""
    device: str = ""


class UntaintDevices(_Change, frozen=True, tag="untaintDevices"):
    key: Text
    driver: str = ""
    pool: str = ""
    device: str = ""


class DeleteTaintRule(_Change, frozen=True, tag="deleteTaintRule"):
    name: str


class SetClass(_Change, frozen=True, tag="setClass"):
    name: str
    selectors: tuple[str, ...]


class SetVersion(_Change, frozen=True, tag="setVersion"):
    kubernetes: Text


class SetGate(_Change, frozen=True, tag="setGate"):
    gate: str
    enabled: bool


Change = (
    CordonNode | UncordonNode | DrainNode | RemoveNode | UntaintNode | AddNodes | ReleaseClaims
    | TaintDevices | UntaintDevices | DeleteTaintRule | SetClass | SetVersion | SetGate
)  # fmt: skip
_BY_OP = {str(kind.__struct_config__.tag): kind for kind in get_args(Change)}


def read_changes(written: object) -> tuple[Change, ...]:
    """Raises InputError with every entry that is malformed."""
    if written is None:
        return ()
    if isinstance(written, str | bytes) or not isinstance(written, Sequence):
        raise InputError(Problem("", "changes", None, 'must be a list, like [{"op": "drainNode", "node": "gpu-1"}]'))
    if len(written) > MOST_CHANGES:
        raise InputError(Problem("", "changes", None, f"has {len(written):,} entries; the limit is {MOST_CHANGES:,}"))
    changes, problems = [], []
    for index, entry in enumerate(written):
        try:
            changes.append(_read(entry))
        except Refused as refused:
            problems.append(refused.problem(index))
    if (added := sum(each.count for each in changes if isinstance(each, AddNodes))) > MOST_NEW_NODES:
        problems.append(Problem("", "changes", None, f"adds {added:,} nodes in all; the limit is {MOST_NEW_NODES:,}"))
    if problems:
        raise InputError(problems)
    return tuple(changes)


def to_dict(change: Change) -> dict[str, Any]:
    written: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(change))
    return written


class Refused(Exception):
    """What is wrong with one field of a change."""

    def __init__(self, field: str, message: str) -> None:
        self.field, self.message = field, message

    def problem(self, index: int) -> Problem:
        return Problem("", f"changes[{index}].{self.field}".rstrip("."), None, self.message)


def _read(entry: object) -> Change:
    op = entry.get("op") if isinstance(entry, Mapping) else None
    if not isinstance(entry, Mapping) or not isinstance(op, str) or op not in _BY_OP:
        hint = did_you_mean(str(op), _BY_OP) or f"; the operations are {', '.join(_BY_OP)}"
        raise Refused("op", ("a change needs an `op`" if op is None else f"unknown operation `{op}`") + hint)
    fields = _BY_OP[op].__struct_fields__
    for name in entry.keys() - {"op", *fields}:
        hint = did_you_mean(str(name), fields) or f"; {op} takes {', '.join(fields)}"
        raise Refused(str(name), f"unknown field `{name}`{hint}")
    try:
        change: Change = msgspec.convert(entry, _BY_OP[op])
    except (msgspec.ValidationError, UnicodeError) as error:
        found = re.fullmatch(r"(.*?)(?: - at `\$\.?(.*)`)?", str(error), re.DOTALL)
        raise Refused((found and found[2]) or "", found[1] if found else str(error)) from None
    if isinstance(change, NodeChange) and bool(change.node) == bool(change.selector):
        raise Refused("", "give exactly one of `node` and `selector`")
    return change
