"""What the pages of a snapshot share, and those about its import."""

from collections.abc import Callable
from functools import wraps
from typing import Any
from urllib.parse import urlencode

from django.contrib import messages
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.utils.text import slugify
from django.views.decorators.http import require_POST

import allocator
from dra_portal.accounts.services import signed_in
from dra_portal.common.pages import as_download
from dra_portal.jobs import views as job_views
from dra_portal.snapshots import access, services
from dra_portal.snapshots.forms import override_fields
from dra_portal.snapshots.models import Snapshot

SnapshotView = Callable[..., HttpResponseBase]


def _find(request: HttpRequest, pk: int) -> Snapshot:
    return get_object_or_404(access.snapshots(signed_in(request)), pk=pk)


def once_imported(view: SnapshotView) -> SnapshotView:
    """Hands the view its snapshot. Until the import has succeeded, shows how that is going instead."""

    @wraps(view)
    def guarded(request: HttpRequest, pk: int, **rest: Any) -> HttpResponseBase:
        snapshot = _find(request, pk)
        if snapshot.job.succeeded:
            return view(request, snapshot, **rest)
        context = {"snapshot": snapshot, **job_views.context_of(request, snapshot.job)}
        asked = {"cluster": snapshot.cluster.name, **override_fields(snapshot.overrides)}
        context["again"] = urlencode({name: value for name, value in asked.items() if value})
        return render(request, "snapshots/importing.html", context)

    return guarded


def markdown_export(request: HttpRequest, snapshot: Snapshot, report: dict[str, Any], name: str) -> HttpResponse:
    """For a ticket, so it ends with what the answer was worked out from."""
    url = request.build_absolute_uri(reverse("snapshot", args=[snapshot.pk]))
    source = f"[snapshot {snapshot.pk}]({url}), uploaded {snapshot.created_at:%Y-%m-%d %H:%M} UTC"
    if snapshot.collected_at:  # a later collection may have found the same
        report = report | {"collectedAt": snapshot.observed_at.isoformat()}
    text = (
        f"{allocator.render(report, 'markdown')}\nFrom {source}, as Kubernetes {report['kubernetes']} would answer.\n"
    )
    return as_download(HttpResponse(text, "text/markdown; charset=utf-8"), f"{slugify(name)}.md")


def progress(request: HttpRequest, pk: int) -> HttpResponse:
    return job_views.poll(request, _find(request, pk).job)


@require_POST
def cancel(request: HttpRequest, pk: int) -> HttpResponse:
    job_views.cancel(request, _find(request, pk).job)
    return redirect("snapshot", pk)


@require_POST
def pin(request: HttpRequest, pk: int, pinned: bool) -> HttpResponse:
    snapshot = _find(request, pk)
    services.pin(signed_in(request), snapshot, pinned)
    messages.success(request, f"Snapshot {pk} is {'pinned: retention keeps it' if pinned else 'no longer pinned'}.")
    return redirect("cluster", snapshot.cluster_id)


@require_POST
def delete(request: HttpRequest, pk: int) -> HttpResponse:
    snapshot = _find(request, pk)
    services.delete_snapshot(signed_in(request), snapshot)
    messages.success(request, f"Snapshot {pk} is deleted.")
    return redirect("cluster", snapshot.cluster_id)
