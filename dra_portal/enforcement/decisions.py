"""The log of the webhook's decisions. A thread writes it, so that no pod waits for the database or fails with it."""

import logging
import re
from collections import deque
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from threading import Semaphore
from typing import Any

import django_filters
from django.db import connection
from django.db.models import Q, QuerySet
from django.utils import timezone

from dra_portal.accounts.models import User
from dra_portal.common.pages import distinct_values
from dra_portal.common.query import MomentFilter
from dra_portal.enforcement.models import MAX_NAME, Decision, Outcome, Step
from dra_portal.snapshots import access
from dra_portal.snapshots.models import Cluster

KEPT = 10_000
MOST_WAITING = 2_000
_LONGEST_TEXT, _MOST_DETAILS = 1000, 20
_NAMES = ("uid", "mode", "operation", "namespace", "name", "user", "decision", "reason", "policy")

logger = logging.getLogger(__name__)
_waiting: deque[Decision] = deque(maxlen=MOST_WAITING)
_writer = ThreadPoolExecutor(1, "decision-log")
_may_ask = Semaphore()


def visible(user: User) -> QuerySet[Decision]:
    return Decision.objects.filter(cluster__in=access.clusters(user))


def of_cluster(cluster: Cluster) -> QuerySet[Decision]:
    return Decision.objects.filter(cluster=cluster)


def policy_names(found: QuerySet[Decision]) -> list[str]:
    return sorted({name for names in distinct_values(found, "policies") for name in names.split("\n")})


def record(cluster: int, snapshot: int | None, entry: Mapping[str, Any]) -> None:
    """Leaves out a dry run, and a mutation with nothing to say, since the pod's validation follows."""
    if entry["dryRun"] or (entry["reason"] == "Unchanged" and not entry["warnings"]):
        return
    details = {name: [_text(each) for each in entry[name][:_MOST_DETAILS]] for name in ("warnings", "audit")}
    details["filled"] = entry["filled"][:_MOST_DETAILS]
    row = Decision(
        cluster_id=cluster,
        at=timezone.now(),
        snapshot=snapshot,
        policies="\n".join(map(_text, entry["policies"])),
        message=_text(entry["message"]),
        warned=bool(entry["warnings"] or entry["audit"]),
        details=details,
        **{name: _text(entry[name] or "", MAX_NAME) for name in _NAMES},
    )
    _waiting.append(row)
    if _may_ask.acquire(blocking=False):
        _writer.submit(_write)


def flush() -> None:
    """Waits until all that was recorded has been written, or lost."""
    _writer.submit(int).result()


def _text(text: str, length: int = _LONGEST_TEXT) -> str:
    return "".join(each if each.isprintable() else "\ufffd" for each in text[:length])


def _write() -> None:
    _may_ask.release()
    batch = [_waiting.popleft() for _ in range(len(_waiting))]
    for cluster in {each.cluster_id for each in batch}:
        rows = [each for each in batch if each.cluster_id == cluster]
        try:
            Decision.objects.bulk_create(rows)
            own = Decision.objects.filter(cluster=cluster)
            for last in own.values_list("pk", flat=True)[KEPT : KEPT + 1]:
                own.filter(pk__lte=last).delete()
        except Exception:
            logger.exception("%d decisions of cluster %d could not be logged.", len(rows), cluster)
    connection.close()


class DecisionFilter(django_filters.FilterSet):
    q = django_filters.CharFilter(method="search", help_text="Text in the pod's name, the requester or the message.")
    cluster = django_filters.CharFilter("cluster__name")
    decision = django_filters.ChoiceFilter(choices=Outcome.choices)
    mode = django_filters.ChoiceFilter(choices=Step.choices)
    namespace = django_filters.CharFilter()
    policy = django_filters.CharFilter(method="of_policy", help_text="One that decided, filled in, warned or recorded.")
    reason = django_filters.CharFilter()
    user = django_filters.CharFilter()
    warned = django_filters.BooleanFilter()
    since = MomentFilter("at", "gte")
    until = MomentFilter("at", "lt")

    def of_policy(self, found: QuerySet[Decision], field: str, name: str) -> QuerySet[Decision]:
        return found.filter(policies__regex=f"(^|\n){re.escape(name)}(\n|$)")

    def search(self, found: QuerySet[Decision], field: str, text: str) -> QuerySet[Decision]:
        columns = ("namespace", "name", "user", "policies", "message")
        return found.filter(Q(*[(f"{column}__icontains", text) for column in columns], _connector=Q.OR))
