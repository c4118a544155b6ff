"""One workload over its cluster's snapshots: when it was stuck, and how the cause changed."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby, pairwise
from typing import NamedTuple

from django.db.models import QuerySet
from msgspec import Struct, json

from dra_portal.snapshots import listings, parts
from dra_portal.snapshots.models import ContentsKey, Snapshot

MOST_SNAPSHOTS = 50


class State(NamedTuple):
    """A verdict and a cause. A workload whose pods are stuck for several reasons has several at once."""

    verdict: str
    cause: str | None


@dataclass(frozen=True)
class Period:
    """Snapshots in a row in which a workload was in the same states, or in none. `before` is the one before `first`."""

    states: list[State]
    first: Snapshot
    last: Snapshot
    before: Snapshot | None

    @property
    def is_known(self) -> bool:
        """An incomplete snapshot cannot tell that nothing was stuck."""
        return bool(self.states) or self.last.stuck_is_known


class _Cause(Struct):
    code: str


class _Row(Struct):
    kind: str
    namespace: str
    name: str
    verdict: str
    cause: _Cause | None = None
    owner: str | None = None


def periods(snapshots: QuerySet[Snapshot], workload: str) -> list[Period]:
    """Newest first, over the newest of these snapshots. `workload` is `Kind namespace/name`."""
    recent = list(snapshots[: MOST_SNAPSHOTS + 1])
    before = dict(pairwise(recent))
    found = []
    for (states, _), group in groupby(
        recent[:MOST_SNAPSHOTS], lambda each: (_states(each.contents_key).get(workload, set()), each.stuck_is_known)
    ):
        alike = list(group)
        found.append(Period(sorted(states, key=str), alike[-1], alike[0], before.get(alike[-1])))
    return found


@lru_cache(4 * MOST_SNAPSHOTS)
def _states(key: ContentsKey) -> dict[str, set[State]]:
    found: dict[str, set[State]] = {}
    for row in json.decode(parts.read(key[0], listings.DIAGNOSIS.name), type=list[_Row]):
        for name in filter(None, (row.owner, f"{row.kind} {row.namespace}/{row.name}")):
            found.setdefault(name, set()).add(State(row.verdict, row.cause.code if row.cause else None))
    return found
