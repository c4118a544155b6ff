"""A list as CSV."""

import csv
import io
import threading
from collections.abc import Iterator
from typing import Any

from django.http import StreamingHttpResponse
from django.utils.text import slugify

from dra_portal.common.pages import as_download
from dra_portal.snapshots.listings import Listing
from dra_portal.snapshots.models import Snapshot
from dra_portal.snapshots.tables import Rows, field_of, texts

_BATCH = 200
_one_batch_at_a_time = threading.Lock()  # each thread that computes slows the webhook
_FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")  # spreadsheets take the full-width forms too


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
