"""What a workload's lasting address shows."""

from dataclasses import dataclass

from django.core.exceptions import ValidationError
from django.http import Http404
from django.shortcuts import get_object_or_404

from dra_portal.accounts.models import User
from dra_portal.diagnoses.services import why
from dra_portal.jobs.models import State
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
    cluster = access.as_seen_by(user, get_object_or_404(access.reachable_clusters(user), pk=cluster_id))
    is_allowed = not cluster.tenant or namespace in cluster.tenant.split(",")
    latest = access.latest_snapshot(user, cluster, wait=True) if is_allowed else None
    if latest is None:
        raise Http404
    # Only verdicts, codes and times are taken from the whole snapshots, so a tenant needs no copy of each.
    text = f"{kind} {namespace}/{name}"
    periods = timeline.periods(cluster.snapshots.filter(job__state=State.SUCCEEDED), text)
    stuck = cache.table(latest, listings.DIAGNOSIS)
    answers = stuck.select({"kind": kind, "namespace": namespace, "name": name})[:] + stuck.select({"owner": text})[:]
    try:
        answers = answers or why(latest, f"{kind}/{name}", namespace, None)["workloads"]
    except ValidationError:
        if not any(each.states for each in periods):
            raise Http404 from None
    return History(latest, answers, periods)
