"""What-ifs have a queue and worker processes of their own, so that they never wait behind an import."""

from collections.abc import Iterable

from django.conf import settings
from django.db.models import Count, Max, Min, Q

from dra_portal.jobs.models import Job, State

_RECENT_JOBS = 1000
QUICK, LONG = NAMES = ("quick", "long")


def queue_of(kind: str) -> str:
    return QUICK if kind in settings.QUICK_KINDS else LONG


def jobs_of(queue: str) -> Q:
    quick = Q(kind__in=settings.QUICK_KINDS)
    return quick if queue == QUICK else ~quick


def next_job(queue: str, kinds: Iterable[str]) -> Job | None:
    """The oldest job of the user with the fewest running. Of several such users, the one served longest ago."""
    jobs = Job.objects.filter(kind__in=[kind for kind in kinds if queue_of(kind) == queue]).order_by()
    oldest = dict(jobs.filter(state=State.QUEUED).values_list("created_by").annotate(Min("pk")))
    if len(oldest) < 2:
        return jobs.filter(pk__in=oldest.values()).first()
    running = dict(jobs.filter(state=State.RUNNING).values_list("created_by").annotate(Count("pk")))
    recent = jobs.filter(pk__gt=min(oldest.values()) - _RECENT_JOBS, started_at__isnull=False)
    served = {user: at.timestamp() for user, at in recent.values_list("created_by").annotate(Max("started_at"))}
    user = min(oldest, key=lambda each: (running.get(each, 0), served.get(each, 0), oldest[each]))
    return jobs.filter(pk=oldest[user]).first()
