"""/healthz, /readyz and /metrics. They need no sign-in, so they name no cluster and no user."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from django.contrib.auth.decorators import login_not_required
from django.db import Error as DatabaseError
from django.db.models import Count, Min
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.utils import timezone
from prometheus_client import CollectorRegistry, Metric, ProcessCollector, exposition
from prometheus_client.core import GaugeMetricFamily, SummaryMetricFamily
from prometheus_client.registry import Collector

from dra_portal.common import storage
from dra_portal.jobs import queues, recovery
from dra_portal.jobs.models import Job, JobTotal, State

REGISTRY = CollectorRegistry()
ProcessCollector(registry=REGISTRY)


def register(collector: Collector) -> None:
    """Adds a collector, or a metric made with `registry=None`, to /metrics. Label nothing with a name or a secret."""
    REGISTRY.register(_WhileTheDatabaseAnswers(collector))


class _WhileTheDatabaseAnswers(Collector):
    """A collector that is skipped while the database is down, when the other metrics matter most."""

    def __init__(self, collector: Collector) -> None:
        self._collector = collector

    def collect(self) -> Iterator[Metric]:
        with suppress(DatabaseError):
            yield from self._collector.collect()


@login_not_required
def healthz(request: HttpRequest) -> HttpResponse:
    return JsonResponse({"status": "ok"})


@login_not_required
def readyz(request: HttpRequest) -> HttpResponse:
    """Workers are reported but not required: pages and the webhook work without them, and jobs wait."""
    checks: dict[str, Any] = {"database": "ok", "broker": "unavailable" if recovery.backlog() is None else "ok"}
    checks["disk"] = "full" if storage.is_full() else "ok"
    workers = None
    try:
        live = recovery.counts()
        workers = {queue: live[queue] for queue in queues.NAMES}
    except DatabaseError:
        checks["database"] = "unavailable"
    ready = set(checks.values()) == {"ok"}
    body = {"status": "ok" if ready else "unavailable", **checks, "workers": workers}
    return JsonResponse(body, status=200 if ready else 503)


class JobCollector(Collector):
    """The metrics of jobs. They come from the job table, so every web process reports the same figures."""

    def collect(self) -> Iterator[Metric]:
        jobs = GaugeMetricFamily("dra_portal_jobs", "Jobs by kind and state.", labels=["kind", "state"])
        for kind, state, count in Job.objects.values_list("kind", "state").annotate(Count("pk")):
            jobs.add_metric([kind, state], count)
        yield jobs

        seconds = SummaryMetricFamily("dra_portal_job_seconds", "Running time of jobs that succeeded.", labels=["kind"])
        for total in JobTotal.objects.all():
            seconds.add_metric([total.kind], total.count, total.seconds)
        yield seconds


class QueueCollector(Collector):
    def collect(self) -> Iterator[Metric]:
        now, live = timezone.now(), recovery.counts()
        workers = GaugeMetricFamily("dra_portal_workers", "Live workers that serve a queue.", labels=["queue"])
        ages = GaugeMetricFamily("dra_portal_queue_age_seconds", "Age of the oldest queued job.", labels=["queue"])
        for queue in queues.NAMES:
            oldest = Job.objects.filter(queues.jobs_of(queue), state=State.QUEUED).aggregate(at=Min("created_at"))["at"]
            ages.add_metric([queue], (now - (oldest or now)).total_seconds())
            workers.add_metric([queue], live[queue])
        yield from (workers, ages)
        worst = max(sample.value for sample in ages.samples)
        yield GaugeMetricFamily("dra_portal_oldest_queued_job_seconds", "Grows while no worker is free.", worst)
        yield GaugeMetricFamily("dra_portal_schedulers", "Live `beat` processes.", live[recovery.BEAT])


register(JobCollector())
register(QueueCollector())


@login_not_required
def metrics(request: HttpRequest) -> HttpResponse:
    return HttpResponse(exposition.generate_latest(REGISTRY), exposition.CONTENT_TYPE_PLAIN_0_0_4)
