"""/healthz, /readyz and /metrics. They need no sign-in, so they name no cluster and no user."""

from collections.abc import Iterator
from datetime import timedelta

from django.contrib.auth.decorators import login_not_required
from django.db import Error as DatabaseError
from django.db.models import Count, F, Min, Sum
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.utils import timezone
from kombu.exceptions import OperationalError
from prometheus_client import CollectorRegistry, Metric, exposition
from prometheus_client.core import GaugeMetricFamily, SummaryMetricFamily
from prometheus_client.registry import Collector

from dra_portal.celery import app
from dra_portal.jobs.models import Job, State


@login_not_required
def healthz(request: HttpRequest) -> HttpResponse:
    return JsonResponse({"status": "ok"})


@login_not_required
def readyz(request: HttpRequest) -> HttpResponse:
    checks = {"database": "ok", "broker": "ok"}
    try:
        Job.objects.exists()
    except DatabaseError:
        checks["database"] = "unavailable"
    try:
        with app.connection_for_write() as connection:
            connection.ensure_connection(max_retries=0)
    except OperationalError:
        checks["broker"] = "unavailable"
    ready = set(checks.values()) == {"ok"}
    return JsonResponse({"status": "ok" if ready else "unavailable", **checks}, status=200 if ready else 503)


class JobCollector(Collector):
    """Reads the job table, so every web process reports the same figures."""

    def collect(self) -> Iterator[Metric]:
        jobs = GaugeMetricFamily("dra_portal_jobs", "Jobs by kind and state.", labels=["kind", "state"])
        for kind, state, count in Job.objects.values_list("kind", "state").annotate(Count("pk")):
            jobs.add_metric([kind, state], count)
        yield jobs

        seconds = SummaryMetricFamily("dra_portal_job_seconds", "Running time of jobs that succeeded.", labels=["kind"])
        succeeded = Job.objects.filter(state=State.SUCCEEDED).values_list("kind")
        for kind, count, total in succeeded.annotate(Count("pk"), total=Sum(F("finished_at") - F("started_at"))):
            seconds.add_metric([kind], count, (total or timedelta()).total_seconds())
        yield seconds

        oldest = Job.objects.filter(state=State.QUEUED).aggregate(at=Min("created_at"))["at"]
        age = (timezone.now() - oldest).total_seconds() if oldest else 0
        yield GaugeMetricFamily("dra_portal_oldest_queued_job_seconds", "Grows while no worker is free.", age)


_registry = CollectorRegistry()
_registry.register(JobCollector())


@login_not_required
def metrics(request: HttpRequest) -> HttpResponse:
    return HttpResponse(exposition.generate_latest(_registry), exposition.CONTENT_TYPE_PLAIN_0_0_4)
