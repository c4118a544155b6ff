"""The import stores each list as one JSON array. It is filtered, sorted and paged in memory."""

import csv
import io
import threading
from array import array
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, cached_property
from typing import Any, overload

import msgspec
from django.http import StreamingHttpResponse
from django.utils.text import slugify

import allocator
from dra_portal.common.pages import as_download
from dra_portal.snapshots.listings import Listing
from dra_portal.snapshots.models import Snapshot

Row = dict[str, Any]
_BATCH = 200
_one_batch_at_a_time = threading.Lock()  # each thread that computes slows the webhook
_FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")  # spreadsheets take the full-width forms too


class Rows(Sequence[Row]):
    """Rows that are decoded only when they are read, so a page costs the same on any cluster."""

    def __init__(self, encoded: list[msgspec.Raw], chosen: Sequence[int]) -> None:
        self._encoded, self._chosen = encoded, chosen

    def __len__(self) -> int:
        return len(self._chosen)

    @overload
    def __getitem__(self, index: int) -> Row: ...
    @overload
    def __getitem__(self, index: slice) -> list[Row]: ...
    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return [msgspec.json.decode(self._encoded[i]) for i in self._chosen[index]]
        return msgspec.json.decode(self._encoded[self._chosen[index]])


class Table:
    def __init__(self, listing: Listing, text: bytes) -> None:
        self.listing = listing
        self._text = text
        self._encoded = msgspec.json.decode(text, type=list[msgspec.Raw])
        self._columns: dict[str, list[tuple[str, ...]]] = {}
        self._counts: dict[str, Counter[str]] = {}
        self._orders: dict[str, Sequence[int]] = {}

    def __len__(self) -> int:
        return len(self._encoded)

    def row(self, number: int) -> Row:
        return dict(msgspec.json.decode(self._encoded[number]))

    def select(self, query: Mapping[str, Any]) -> Rows:
        return Rows(self._encoded, self.numbers(query))

    def numbers(self, query: Mapping[str, Any]) -> Sequence[int]:
        """The rows that pass every filter in `query` and hold every word of its `q`, in the order of its `sort`."""
        chosen = self._order(query.get("sort", ""))
        for parameter, path in self.listing.filters.items():
            if wanted := query.get(parameter):
                column = self.column(path)
                chosen = [i for i in chosen if wanted in column[i]]
        for word in set(query.get("q", "")[:200].casefold().split()):
            searchable = self._searchable
            chosen = [i for i in chosen if word in searchable[i]]
        return chosen

    def counts(self, parameter: str) -> Counter[str]:
        if parameter not in self._counts:
            column = self.column(self.listing.filters[parameter])
            self._counts[parameter] = Counter(value for values in column for value in values)
        return self._counts[parameter]

    def column(self, path: str) -> list[tuple[str, ...]]:
        """A field of every row, as none, one or several texts."""
        if path not in self._columns:
            distinct: dict[tuple[str, ...], tuple[str, ...]] = {}
            self._columns[path] = [distinct.setdefault(each, each) for each in map(texts, self._values(path))]
        return self._columns[path]

    @cached_property
    def _searchable(self) -> list[str]:
        # Joined with a slash, so that `namespace/name` is found as people write it.
        rows = zip(*map(self.column, self.listing.search), strict=True)
        return ["/".join(value for values in row for value in values).casefold() for row in rows]

    def _order(self, sort: str) -> Sequence[int]:
        path = sort.removeprefix("-")
        if path not in self.listing.columns:
            return range(len(self))
        if sort not in self._orders:
            keys = list(map(cache(allocator.natural_key), map(" ".join, self.column(path))))
            self._orders[sort] = array("I", sorted(range(len(self)), key=keys.__getitem__, reverse=sort != path))
        return self._orders[sort]

    def _values(self, path: str) -> Iterator[Any]:
        name, _, inner = path.partition(".")
        shape: Any = msgspec.defstruct("Cell", [("value", object, None)], rename={"value": name}, gc=False)
        cells = (cell.value for cell in msgspec.json.decode(self._text, type=list[shape]))
        return (cell.get(inner) if inner and cell else cell for cell in cells)


def field_of(row: Row, path: str) -> Any:
    """None for a field that the row's release did not have."""
    name, _, inner = path.partition(".")
    return row[name].get(inner) if inner and row.get(name) else row.get(name)


def texts(value: Any) -> tuple[str, ...]:
    if isinstance(value, str):
        return (value,) if value else ()
    if isinstance(value, list):
        return tuple(map(_text, value))
    if isinstance(value, dict):
        return tuple(f"{key}={_text(each)}" for key, each in value.items())
    return () if value is None else (_text(value),)


def _text(value: Any) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def export(snapshot: Snapshot, listing: Listing, rows: Rows) -> StreamingHttpResponse:
    name = slugify(f"{snapshot.cluster.name}-{snapshot.pk}-{listing.name}")
    response = StreamingHttpResponse(_lines(listing, rows), "text/csv; charset=utf-8")
    return as_download(response, f"{name}.csv")


def _lines(listing: Listing, rows: Rows) -> Iterator[str]:
    yield _written([list(listing.columns)])
    for start in range(0, len(rows), _BATCH):
        with _one_batch_at_a_time:
            batch = rows[start : start + _BATCH]
            text = _written([[_cell(field_of(row, path)) for path in listing.columns] for row in batch])
        yield text


def _written(lines: list[list[Any]]) -> str:
    output = io.StringIO()
    csv.writer(output, quoting=csv.QUOTE_NONNUMERIC).writerows(lines)
    return output.getvalue()


def _cell(value: Any) -> int | str:
    if type(value) is int:
        return value
    # Several values are joined with a comma: where a semicolon separates cells, it could start a formula.
    text = ", ".join(texts(value))
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) or text.startswith(("\t", "\r", "\n")) else text
