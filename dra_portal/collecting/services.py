"""Starting collections: on schedule, or when someone asks."""

import logging
from datetime import timedelta

from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from dra_portal.accounts import audit
from dra_portal.accounts.models import User
from dra_portal.collecting import sources
from dra_portal.collecting.models import Collection, Schedule
from dra_portal.collector.errors import CollectError
from dra_portal.common.errors import Conflict
from dra_portal.jobs import services as jobs
from dra_portal.snapshots import access, deleting
from dra_portal.snapshots.models import Cluster
from dra_portal.snapshots.services import record_creation

COLLECT = "collect"
MOST_KEPT = 20

logger = logging.getLogger(__name__)


def visible_collections(user: User) -> QuerySet[Collection]:
    return Collection.objects.filter(cluster__in=access.clusters(user)).select_related("cluster", "job__created_by")


def find_cluster(user: User, name: str) -> Cluster:
    if cluster := access.clusters(user).filter(name=name).first():
        return cluster
    raise ValidationError({"cluster": f"There is no cluster {name} that you have access to."})


@transaction.atomic
def collect_now(user: User, cluster: Cluster) -> Collection:
    user.require_editor()
    schedule = Schedule.objects.select_for_update().filter(cluster=cluster).first()
    if schedule is None:
        raise Conflict(f"The portal's operator has not set {cluster.name} up for collection.")
    if schedule.under_way:
        raise Conflict(f"A collection of {cluster.name} is running already.")
    audit.record(user, "collection.started", cluster.name, cluster.name)
    return _start(schedule, user)


def start_due() -> None:
    """Follows the operator's file, and starts what is due. Any number of calls may run at once."""
    try:
        listed = sources.load()
    except CollectError as error:
        is_news = Schedule.objects.exclude(stopped_by=str(error)).update(stopped_by=str(error))
        if is_news or not Schedule.objects.exists():
            logger.error("Nothing is collected: %s", error)
        return
    for schedule in Schedule.objects.exclude(cluster__name__in=listed).select_related("cluster"):
        _unschedule(schedule)
    for source in listed.values():
        _follow(source)


@transaction.atomic
def _unschedule(schedule: Schedule) -> None:
    if schedule.delete()[0]:
        audit.record(None, "collection.unscheduled", schedule.cluster.name, schedule.cluster.name)


@transaction.atomic
def _follow(source: sources.Source) -> None:
    now = timezone.now()
    cluster, created = Cluster.objects.get_or_create(name=source.name)
    if created:
        record_creation(None, cluster)
    # The lock on this row is what keeps a cluster from being collected twice at once.
    locked = Schedule.objects.select_for_update()
    schedule, new = locked.get_or_create(cluster=cluster, defaults={"seconds": source.seconds, "due_at": now})
    changed = schedule.seconds != source.seconds
    if changed or schedule.stopped_by:
        schedule.due_at += timedelta(seconds=source.seconds - schedule.seconds)
        schedule.seconds, schedule.stopped_by = source.seconds, ""
        schedule.save()
    if new or changed:
        audit.record(None, "collection.scheduled", cluster.name, cluster.name, f"every {schedule.period}")
    if schedule.due_at <= now and not schedule.under_way:
        _start(schedule, None)


def _start(schedule: Schedule, user: User | None) -> Collection:
    schedule.due_at = timezone.now() + timedelta(seconds=schedule.seconds)
    schedule.save(update_fields=["due_at"])
    old = list(schedule.cluster.collections.values_list("pk", flat=True)[MOST_KEPT - 1 :])
    deleting.delete(Collection.objects.filter(pk__in=old))
    return Collection.objects.create(cluster=schedule.cluster, job=jobs.submit(COLLECT, user))
