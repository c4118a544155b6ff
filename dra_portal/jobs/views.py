"""What the pages that are backed by a job have in common."""

from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django_htmx.http import HttpResponseClientRefresh

from dra_portal.accounts.services import signed_in
from dra_portal.common.errors import Conflict
from dra_portal.jobs import services
from dra_portal.jobs.models import Job

QUICK_SECONDS = 0.5  # a job that ends this soon is shown finished, with no progress bar flashing by


def context_of(request: HttpRequest, job: Job) -> dict[str, Any]:
    return {"job": job, "may_cancel": services.may_cancel(signed_in(request), job)}


def poll(request: HttpRequest, job: Job) -> HttpResponse:
    return HttpResponseClientRefresh() if job.finished else render(request, "jobs/progress.html", {"job": job})


def cancel(request: HttpRequest, job: Job) -> None:
    try:
        services.cancel(signed_in(request), job)
    except Conflict as error:
        messages.warning(request, str(error))
