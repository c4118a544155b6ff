"""What a workload's lasting address shows."""

from dataclasses import dataclass

from django.core.exceptions import ValidationError
from django.http import Http404

from dra_portal.accounts.models import User
from dra_portal.diagnoses.services import why
from dra_portal.snapshots import access, cache, listings
from dra_portal.snapshots.models import Snapshot
from dra_portal.snapshots.tables import Row
from dra_portal.workloads import timeline


@dataclass(frozen=True)
class History:
    """A workload's `answers` in the `latest` snapshot, which are none if it is gone, and its `periods`."""

    latest: Snapshot
    answers: list[Row]
    periods: list[timeline.Period]


def history(user: User, cluster_id: int, kind: str, namespace: str, name: str) -> History:
    """Raises Http404 if the workload is not in the latest snapshot, and was stuck in none of the recent ones."""
    snapshots, text = access.imported_snapshots(user).filter(cluster=cluster_id), f"{kind} {namespace}/{name}"
    periods = timeline.periods(snapshots, text)
    if not periods:
        raise Http404
    latest = periods[0].last
    stuck = cache.table(latest, listings.DIAGNOSIS)
    answers = stuck.select({"kind": kind, "namespace": namespace, "name": name})[:] + stuck.select({"owner": text})[:]
    try:
        answers = answers or why(latest, f"{kind}/{name}", namespace, None)["workloads"]
    except ValidationError:
        if not any(each.states for each in periods):
            raise Http404 from None
    return History(latest, answers, periods)
