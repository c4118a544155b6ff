"""A snapshot's stuck workloads while its import is still explaining them."""

from msgspec import json

from dra_portal.common.errors import Conflict
from dra_portal.jobs import shares
from dra_portal.snapshots import cache, listings
from dra_portal.snapshots.models import Snapshot
from dra_portal.snapshots.tables import Row, Table


class NotExplainedYet(Conflict):
    """The import has not come to this workload. It does so next."""


def table(snapshot: Snapshot) -> Table:
    """The rows of the diagnosis so far. One that is not explained yet has no `verdict`."""
    explained = {_key(row): row for share in shares.results_so_far(snapshot.job).values() for row in share}
    rows = [explained.get(_key(row), row) for row in cache.table(snapshot, listings.PENDING).select({})[:]]
    return Table(listings.DIAGNOSIS, json.encode(rows))


def explanation(snapshot: Snapshot, wanted: Row) -> Row | None:
    """None if no such workload is pending. Raises NotExplainedYet."""
    found = cache.table(snapshot, listings.PENDING).select(wanted)
    if not found:
        return None
    share: list[Row] | None = shares.result_or_hurry(snapshot.job, found[0]["share"])
    if share is None:
        raise NotExplainedYet("The import has not explained this workload yet, and does so next. Ask again shortly.")
    return next(row for row in share if _key(row) == _key(wanted))


def _key(row: Row) -> tuple[str, str, str]:
    return row["kind"], row["namespace"], row["name"]
