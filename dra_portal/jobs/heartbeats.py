"""Which workers and schedulers are alive. Each says so in the database, four times in a lease."""

import socket
import uuid
from collections import Counter
from collections.abc import Iterable

from django.db.models import QuerySet
from django.utils import timezone

from dra_portal.jobs import services
from dra_portal.jobs.models import Heartbeat

BEAT = "beat"

_process = uuid.uuid4().hex


def announce(roles: Iterable[str]) -> None:
    for role in roles:
        fresh = {"host": socket.gethostname(), "expires_at": services.lease_end()}
        Heartbeat.objects.update_or_create(process=_process, role=role, defaults=fresh)


def withdraw() -> None:
    Heartbeat.objects.filter(process=_process).delete()


def live() -> QuerySet[Heartbeat]:
    return Heartbeat.objects.filter(expires_at__gt=timezone.now())


def counts() -> Counter[str]:
    return Counter(live().values_list("role", flat=True))
