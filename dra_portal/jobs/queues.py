"""What-ifs have a queue and worker processes of their own, so that they never wait behind an import."""

from django.conf import settings
from django.db.models import Q

QUICK, LONG = NAMES = ("quick", "long")


def queue_of(kind: str) -> str:
    return QUICK if kind in settings.QUICK_KINDS else LONG


def jobs_of(queue: str) -> Q:
    quick = Q(kind__in=settings.QUICK_KINDS)
    return quick if queue == QUICK else ~quick
