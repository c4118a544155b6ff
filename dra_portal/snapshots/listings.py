"""A snapshot's lists. The import stores each as one JSON array; they are filtered and paged in memory."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, overload

import msgspec

Row = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Listing:
    name: str
    search: tuple[str, ...]
    """The fields in which `q` looks."""
    filters: Mapping[str, str] = field(default_factory=dict)
    """Query parameter to the field that it must equal, or be among. A dot steps into an object."""


def _same(*names: str) -> dict[str, str]:
    return {name: name for name in names}


DIAGNOSIS = Listing(
    "diagnosis",
    search=("namespace", "name", "summary"),
    filters=_same("kind", "namespace", "name", "verdict", "waitingHelps") | {"cause": "cause.code"},
)
FINDINGS = Listing("findings", search=("message", "objects"), filters=_same("code", "severity"))
DEVICES = Listing(
    "devices",
    search=("name", "node", "pool", "product", "claims"),
    filters=_same("name", "node", "driver", "pool", "product", "state") | {"class": "classes", "claim": "claims"},
)
NODES = Listing("nodes", search=("name", "taints"), filters=_same("name", "unschedulable", "kubeletVersion"))
CLAIMS = Listing(
    "claims",
    search=("namespace", "name", "node", "pods", "owners"),
    filters=_same("namespace", "name", "state", "node") | {"class": "classes", "pod": "pods"},
)
TOP_LEVEL = (DIAGNOSIS, FINDINGS, DEVICES, NODES, CLAIMS)
INVENTORY = {
    by: Listing(f"by{by.title()}", search=("name",), filters=_same("name"))
    for by in ("class", "product", "node", "namespace")
}


class Rows(Sequence[Row]):
    """Rows that are decoded only when they are read, so a page costs the same on any cluster."""

    def __init__(self, encoded: list[msgspec.Raw]) -> None:
        self._encoded = encoded

    def __len__(self) -> int:
        return len(self._encoded)

    @overload
    def __getitem__(self, index: int) -> Row: ...
    @overload
    def __getitem__(self, index: slice) -> list[Row]: ...
    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return [msgspec.json.decode(row) for row in self._encoded[index]]
        return msgspec.json.decode(self._encoded[index])


class Table:
    def __init__(self, listing: Listing, text: bytes) -> None:
        self.listing = listing
        self._text = text
        self._encoded = msgspec.json.decode(text, type=list[msgspec.Raw])
        self._columns: dict[str, list[tuple[str, ...]]] = {}

    def __len__(self) -> int:
        return len(self._encoded)

    def select(self, query: Mapping[str, Any]) -> Rows:
        """The rows that pass every filter in `query` and hold every word of its `q`."""
        chosen: Sequence[int] = range(len(self._encoded))
        for parameter, path in self.listing.filters.items():
            if wanted := query.get(parameter):
                column = self._column(path)
                chosen = [i for i in chosen if wanted in column[i]]
        for word in set(query.get("q", "")[:200].casefold().split()):
            chosen = [i for i in chosen if word in self._searchable[i]]
        return Rows([self._encoded[i] for i in chosen])

    def counts(self, parameter: str) -> Counter[str]:
        return Counter(value for values in self._column(self.listing.filters[parameter]) for value in values)

    @cached_property
    def _searchable(self) -> list[str]:
        # Joined with a slash, so that `namespace/name` is found as people write it.
        rows = zip(*map(self._column, self.listing.search), strict=True)
        return ["/".join(value for values in row for value in values).casefold() for row in rows]

    def _column(self, path: str) -> list[tuple[str, ...]]:
        if path not in self._columns:
            name, _, inner = path.partition(".")
            shape: Any = msgspec.defstruct("Cell", [("value", object, None)], rename={"value": name})
            cells = (cell.value for cell in msgspec.json.decode(self._text, type=list[shape]))
            self._columns[path] = [_texts(cell.get(inner) if inner and cell else cell) for cell in cells]
        return self._columns[path]


def _texts(value: Any) -> tuple[str, ...]:
    if isinstance(value, list):
        return tuple(value)
    if isinstance(value, bool):
        return ("true" if value else "false",)
    return (value,) if value else ()
