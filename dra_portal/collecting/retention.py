"""Lets old runs and snapshots go, as far as the operator has asked."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from django.conf import settings
from django.db import transaction
from django.db.models import BigIntegerField, QuerySet
from django.db.models.functions import Coalesce
from django.utils import timezone

from dra_portal.accounts import audit
from dra_portal.collecting.services import COLLECT
from dra_portal.jobs.models import UNFINISHED, Job, State
from dra_portal.plans.models import Plan
from dra_portal.plans.services import PLAN
from dra_portal.runs.models import Run
from dra_portal.runs.services import SIMULATE
from dra_portal.snapshots import access, deleting
from dra_portal.snapshots.models import IMPORT, Cluster, Snapshot

SNAPSHOTS_AT_ONCE = 10  # they are large, and on SQLite every writer waits for the transaction
_MOST_DAYS = 36500


def apply() -> None:
    """Runs and plans go first, since one that is kept keeps its snapshot. The limits for runs hold for plans too."""
    for cluster in Cluster.objects.all():
        if settings.KEEP_RUNS or settings.KEEP_RUN_DAYS:
            while _drop_runs(cluster) or _drop_plans(cluster):
                pass
        if settings.KEEP_SNAPSHOTS or settings.KEEP_SNAPSHOT_DAYS:
            while _drop_snapshots(cluster):
                pass
    with transaction.atomic():
        deleting.delete(access.left_by_failed_uploads().filter(created_at__lt=timezone.now() - timedelta(days=1)))
    _drop_stray_jobs()


def _too_old(at: datetime, days: int | None) -> bool:
    return days is not None and at < timezone.now() - timedelta(days=min(days, _MOST_DAYS))


@transaction.atomic
def _drop_runs(cluster: Cluster) -> bool:
    """Deletes one batch. Says whether there was one."""
    ids = list(_spent_runs(cluster))[: deleting.BATCH]
    return _delete(cluster, "runs", Run.objects.filter(pk__in=ids))


@transaction.atomic
def _drop_plans(cluster: Cluster) -> bool:
    rows = Plan.objects.filter(snapshot__cluster=cluster).values_list("pk", "job__state", "job__created_at")
    ids = [pk for newer, (pk, state, at) in enumerate(rows) if _is_spent(newer, state, at)]
    return _delete(cluster, "plans", Plan.objects.filter(pk__in=ids[: deleting.BATCH]))


def _is_spent(newer: int, state: str, at: datetime) -> bool:
    is_beyond = bool(settings.KEEP_RUNS and newer >= settings.KEEP_RUNS)
    return (is_beyond or _too_old(at, settings.KEEP_RUN_DAYS)) and state not in UNFINISHED


def _spent_runs(cluster: Cluster) -> Iterator[int]:
    """A run is newer than the one that it came from, so one pass from the newest follows every chain."""
    rows = Run.objects.filter(snapshot__cluster=cluster).values_list("pk", "origin", "job__state", "job__created_at")
    needed = set()
    for newer, (pk, origin, state, at) in enumerate(rows.order_by("-pk")):
        if _is_spent(newer, state, at) and pk not in needed:
            yield pk
        elif origin:
            needed.add(origin.get("run"))


@transaction.atomic
def _drop_snapshots(cluster: Cluster) -> bool:
    """Deletes one batch. Says whether there was one."""
    ids = list(_spent_snapshots(cluster))[-SNAPSHOTS_AT_ONCE:]
    # Once they are locked, look again: someone may have pinned one or started a run on it meanwhile.
    locked = set(Snapshot.objects.select_for_update().filter(pk__in=ids).values_list("pk", flat=True))
    return _delete(cluster, "snapshots", Snapshot.objects.filter(pk__in=locked & set(_spent_snapshots(cluster))))


def _spent_snapshots(cluster: Cluster) -> Iterator[int]:
    """Newest first. Only those that succeeded count, so that a row of failures cannot push the good ones out."""
    users = (each.objects.filter(snapshot__cluster=cluster).order_by() for each in (Run, Plan))
    in_use = {
        pk
        for each in users
        for pk in each.values_list(
            Coalesce("snapshot__original", "snapshot", output_field=BigIntegerField()), flat=True
        ).distinct()
    }
    # Age counts from the upload, so that an old dump which someone has just filed is not deleted at once.
    dated = cluster.snapshots.annotate(at=Coalesce("last_seen_at", "created_at"))
    newer = 0
    for pk, pinned, state, at in dated.values_list("pk", "pinned", "job__state", "at"):
        newest = state == State.SUCCEEDED and not newer
        beyond = settings.KEEP_SNAPSHOTS and newer >= settings.KEEP_SNAPSHOTS
        newer += state == State.SUCCEEDED
        kept = newest or pinned or pk in in_use or state in UNFINISHED
        if not kept and (beyond or _too_old(at, settings.KEEP_SNAPSHOT_DAYS)):
            yield pk


def _delete(cluster: Cluster, noun: str, doomed: QuerySet) -> bool:
    if ids := sorted(doomed.values_list("pk", flat=True)):
        deleting.delete(doomed)
        audit.record(None, "retention.deleted", noun, cluster.name, f"ids: {', '.join(map(str, ids))}")
    return bool(ids)


def _drop_stray_jobs() -> None:
    """Those that were cancelled because their subject was deleted. By now nobody is waiting on them."""
    Job.objects.filter(
        kind__in=(IMPORT, SIMULATE, PLAN, COLLECT),
        finished_at__lt=timezone.now() - timedelta(minutes=5),
        snapshot=None,
        run=None,
        plan=None,
        collection=None,
    ).delete()
