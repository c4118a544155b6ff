"""Probes, metrics and the log."""

import io
import json
import logging
import os
import pty
import subprocess
from datetime import timedelta

import pytest
from django.contrib.auth.decorators import login_not_required
from django.db import OperationalError
from django.db.backends.utils import CursorWrapper
from django.http import HttpResponse
from django.test import Client
from django.urls import path
from django.utils import timezone
from prometheus_client import CollectorRegistry, Counter
from prometheus_client.parser import text_string_to_metric_families

from dra_portal import monitoring
from dra_portal.jobs import recovery
from dra_portal.jobs.execution import execute
from dra_portal.jobs.models import Heartbeat, Job
from dra_portal.operations import logs
from tests.portal.cast import Api

WEBHOOK_SECRET = "s3cret-of-the_webhook-0123456789"
TOKEN = "dra_" + "t0ken-_T" * 5 + "end"


def metrics():
    families = text_string_to_metric_families(Client().get("/metrics").text)
    return {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}


@pytest.fixture(params=[logs.Json, logs.Text])
def log(request, caplog):
    handler = logging.StreamHandler(io.StringIO())
    handler.setFormatter(request.param())
    caplog.set_level("INFO", "dra_portal.requests")
    logging.root.addHandler(handler)
    yield handler.stream
    logging.root.removeHandler(handler)


def test_metrics_count_jobs_and_give_each_queues_age(cast):
    snapshot = cast.snapshot()
    Job.objects.filter(pk=cast.queued_run(snapshot).job_id).update(created_at=timezone.now() - timedelta(hours=1))
    found = metrics()
    assert found["dra_portal_jobs", "run", "queued"] == found["dra_portal_job_seconds_count", "import"] == 1
    assert 3600 <= found["dra_portal_queue_age_seconds", "quick"] == found["dra_portal_oldest_queued_job_seconds",]
    assert found["dra_portal_queue_age_seconds", "long"] == 0


def test_the_job_totals_do_not_go_down_when_jobs_are_deleted(cast):
    snapshot = cast.snapshot()
    before = metrics()["dra_portal_job_seconds_sum", "import"]
    Api(cast.admin).send("DELETE", f"snapshots/{snapshot.pk}/")
    Job.objects.all().delete()
    found = metrics()
    assert (
        found["dra_portal_job_seconds_count", "import"] == 1 and found["dra_portal_job_seconds_sum", "import"] == before
    )


def test_workers_are_counted_until_they_go_silent_and_the_portal_is_ready_without_them(cast):
    recovery.announce(["quick"])
    assert Client().get("/readyz").json()["workers"] == {"quick": 1, "long": 0}
    assert metrics()["dra_portal_workers", "quick"] == 1
    Heartbeat.objects.update(expires_at=timezone.now())
    ready = Client().get("/readyz")
    assert (ready.status_code, ready.json()["workers"]) == (200, {"quick": 0, "long": 0})


def test_requests_are_counted_by_the_name_of_their_route(cast):
    before = metrics()
    cast.api.get("runs/77/")
    Client().generic("BREW", "/no/such/page/")
    grown = {
        key[1:] for key, value in metrics().items() if key[0].endswith("requests_total") and value > before.get(key, 0)
    }
    assert grown == {("GET", "api:run-detail", "404"), ("OTHER", "unmatched", "404"), ("GET", "metrics", "200")}


def test_another_app_adds_a_metric_with_one_call(monkeypatch):
    monkeypatch.setattr(monitoring, "REGISTRY", CollectorRegistry())
    monitoring.register(counter := Counter("sheep", "Sheep counted.", registry=None))
    counter.inc(3)
    assert metrics()["sheep_total",] == 3


def test_probes_answer_without_the_database_and_under_any_host_name(cast, monkeypatch):
    def refuse(*_):
        raise OperationalError

    with monkeypatch.context() as patch:
        patch.setattr(CursorWrapper, "execute", refuse)
        client = Client(headers={"Host": "192.0.2.5:8000"})
        assert [client.get(each).status_code for each in ("/healthz", "/readyz", "/metrics")] == [200, 503, 200]
        assert client.get("/readyz").json()["database"] == "unavailable"
    assert client.get("/sign-in/").status_code == 400


@login_not_required
def crash(request, secret, action):
    if action == "mutate":
        raise KeyError(secret, request.get_full_path(), request.headers["Authorization"])
    return HttpResponse(status=503)


urlpatterns = [path("admission/<secret>/<action>", crash), path("metrics", monitoring.metrics)]


@pytest.mark.urls(__name__)
@pytest.mark.parametrize("target", ["/admission/{}/mutate", "/admission/{}/validate", "/admision/{}/x", "/{}/mutate"])
def test_no_credential_reaches_the_log_or_a_metric(cast, log, target):
    client = Client(raise_request_exception=False, headers={"Authorization": "Bearer an-opaque-credential"})
    response = client.get(target.format(WEBHOOK_SECRET) + "?code=one-time-code")
    text = log.getvalue()
    assert ("KeyError" in text) == (response.status_code == 500)
    assert text.count(response["X-Request-ID"]) == (1 if response.status_code == 404 else 2)
    assert [each for each in (WEBHOOK_SECRET, "opaque", "one-time") if each in text + str(metrics())] == []


@pytest.mark.parametrize(
    ("line", "shown"),
    [
        (f"Exception while serving /admission/{WEBHOOK_SECRET}/validate", "serving /admission/[hidden]/validate"),
        (f"refused {TOKEN}.", "refused [hidden]."),
        ("Cannot connect to redis://:p@ss@redis:6379/0", "redis://[hidden]@redis:6379/0"),
        ("GET /oidc/callback/?code=abc&state=def failed", "/oidc/callback/?[hidden] failed"),
        ("Is dra_portal/admission/views.py well? a=b", "Is dra_portal/admission/views.py well? a=b"),
    ],
)
def test_lines_from_outside_a_request_are_scrubbed_too(log, line, shown):
    logging.getLogger("a.library").error(line)
    assert shown in log.getvalue()


@pytest.mark.parametrize("log", [logs.Json], indirect=True)
def test_lines_carry_the_id_of_their_request_or_job(cast, log):
    Client().get("/sign-in/", headers={"X-Request-ID": "from-the-proxy"})
    assert len(Client().get("/healthz", headers={"X-Request-ID": "not\tan id"})["X-Request-ID"]) == 32
    job = cast.queued_snapshot().job
    execute(job.pk, lambda lease: 1 / 0)
    request, *_, fault, end = map(json.loads, log.getvalue().splitlines())
    assert (request["request_id"], request["route"], request["status"]) == ("from-the-proxy", "sign-in", 200)
    assert (fault["job_id"], end["job_id"], end["state"], "request_id" in end) == (job.pk, job.pk, "failed", False)


def test_the_log_is_text_on_a_terminal_and_json_elsewhere(own_portal):
    command = [*own_portal.program, "shell", "--no-imports", "-c", "import logging; logging.error('Hello')"]
    screen, terminal = pty.openpty()
    subprocess.run(command, env=own_portal.env, stderr=terminal, check=True)
    assert os.read(screen, 1000).endswith(b" ERROR root: Hello\r\n")
    os.close(screen), os.close(terminal)
    assert json.loads(subprocess.run(command, env=own_portal.env, capture_output=True).stderr)["message"] == "Hello"


def test_forwarded_headers_are_ignored_unless_a_proxy_is_trusted(portal):
    reply = portal.request("GET", "/sign-in/", headers={"X-Forwarded-For": "192.0.2.7"})
    (line,) = [each for each in portal.log.read_text().splitlines() if reply.headers["X-Request-ID"] in each]
    assert json.loads(line)["client"] == "127.0.0.1"


def test_the_real_server_logs_the_webhook_without_its_secret(portal):
    reply = portal.request("POST", f"/admission/{WEBHOOK_SECRET}/validate?timeout=10s", b"{}")
    (line,) = [each for each in portal.log.read_text().splitlines() if reply.headers["X-Request-ID"] in each]
    assert json.loads(line)["path"] == "/admission/[hidden]/validate"
    assert WEBHOOK_SECRET not in portal.log.read_text() + portal.request("GET", "/metrics").text
