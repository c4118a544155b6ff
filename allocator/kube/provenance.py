"""What `dra-portal collect` says about its own dump. The record is a ConfigMap, so that the dump stays a plain List."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from allocator.kube.meta import parse_time
from allocator.kube.paths import Raw, text_at
from allocator.kube.problems import Caveat
from allocator.values.prose import listed

NAME = "dra-portal-collection"
_MOST_KINDS = 30
_GAPS = {
    "forbidden": ("KindForbidden", "The collector was forbidden to read"),
    "unread": ("KindUnread", "The collector could not read"),
}


@dataclass(frozen=True)
class CollectionRecord:
    """How a dump was collected. A dump that was made by hand has an empty record, in which `collected` is false.

    `read` are the kinds that the dump has in full, and `absent` those that the cluster does not serve.
    `missing` maps each kind that the cluster may have and the dump lacks to `forbidden` or `unread`.
    There is a `binary_version` only if the server emulates the older `server_version`.
    """

    collected: bool = False
    server_version: str = ""
    binary_version: str = ""
    min_compatibility_version: str = ""
    collected_at: datetime | None = None
    read: frozenset[str] = frozenset()
    absent: frozenset[str] = frozenset()
    missing: Mapping[str, str] = field(default_factory=dict)

    def gap(self, *kinds: str) -> str:
        """A sentence that names those of the kinds that are missing; empty if none is."""
        return " ".join(each.message for each in self._gaps(kinds))

    @property
    def caveats(self) -> list[Caveat]:
        return list(self._gaps(list(self.missing)))

    def _gaps(self, kinds: Sequence[str]) -> Iterator[Caveat]:
        for reason, (code, opening) in _GAPS.items():
            if named := [kind for kind in kinds if self.missing.get(kind) == reason]:
                yield Caveat(code, f"{opening} {listed(named, _MOST_KINDS)} objects.")


def is_record(raw: Any) -> bool:
    return text_at(raw, "kind") == "ConfigMap" and text_at(raw, "metadata", "name") == NAME


def read_record(records: Sequence[Raw]) -> CollectionRecord:
    """Several dumps that are read as one have the gaps of them all, and are as old as the oldest."""
    if not records:
        return CollectionRecord()

    def kinds(key: str) -> list[str]:
        return [kind[:100] for each in records for kind in text_at(each, "data", key).split()]

    times = (parse_time(text_at(each, "data", "collectedAt")) for each in records)
    return CollectionRecord(
        collected=True,
        server_version=text_at(records[-1], "data", "serverVersion"),
        binary_version=text_at(records[-1], "data", "binaryVersion"),
        min_compatibility_version=text_at(records[-1], "data", "minCompatibilityVersion"),
        collected_at=min(filter(None, times), default=None),
        read=frozenset(kinds("read")),
        absent=frozenset(kinds("absent")),
        missing={kind: reason for reason in _GAPS for kind in kinds(reason)},
    )
