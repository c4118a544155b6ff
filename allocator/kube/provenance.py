"""What `dra-portal collect` says about its own dump. The record is a ConfigMap, so that the dump stays a plain List."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from allocator.kube.paths import Raw, text_at
from allocator.kube.problems import Caveat
from allocator.values.prose import listed

NAME = "dra-portal-collection"
_MOST_KINDS = 30
_GAPS = {
    "forbidden": ("KindForbidden", "The collector was forbidden to read"),
    "unread": ("KindUnread", "The collector could not read"),
}


def is_record(raw: Any) -> bool:
    return text_at(raw, "kind") == "ConfigMap" and text_at(raw, "metadata", "name") == NAME


def server_version(records: Sequence[Raw]) -> str:
    return text_at(records[-1], "data", "serverVersion") if records else ""


def gaps(records: Sequence[Raw]) -> Iterator[Caveat]:
    """A kind that the cluster does not serve has no objects, so it is no gap."""
    for field, (code, opening) in _GAPS.items():
        kinds = dict.fromkeys(kind[:100] for each in records for kind in text_at(each, "data", field).split())
        if kinds:
            named = listed(list(kinds), _MOST_KINDS)
            yield Caveat(code, f"{opening} {named} objects. Answers take it that there are none, and may be wrong.")
