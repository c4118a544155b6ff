"""The pages of one snapshot."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.utils.http import content_disposition_header
from django.utils.text import slugify
from django.views.decorators.http import require_POST

import allocator
from dra_portal.accounts.services import signed_in
from dra_portal.common.pages import page_of, render_list
from dra_portal.jobs import views as job_views
from dra_portal.snapshots import access, cache, listings, services
from dra_portal.snapshots.models import Snapshot

MAX_CHOICES = 100

SnapshotView = Callable[[HttpRequest, Snapshot], HttpResponse]


def _find(request: HttpRequest, pk: int) -> Snapshot:
    return get_object_or_404(access.snapshots(signed_in(request)), pk=pk)


def once_imported(view: SnapshotView) -> Callable[[HttpRequest, int], HttpResponse]:
    """Hands the view its snapshot. Until the import has succeeded, shows how that is going instead."""

    @wraps(view)
    def guarded(request: HttpRequest, pk: int) -> HttpResponse:
        snapshot = _find(request, pk)
        if snapshot.job.succeeded:
            return view(request, snapshot)
        context = {"snapshot": snapshot, **job_views.context_of(request, snapshot.job)}
        return render(request, "snapshots/importing.html", context)

    return guarded


def _list_context(request: HttpRequest, snapshot: Snapshot, listing: listings.Listing, **menus: str) -> dict[str, Any]:
    """`menus` names the filters to offer as drop-downs, with their labels. Any other in the URL is shown as a chip."""
    table = cache.table(snapshot, listing)
    active = {name: value for name in listing.filters if (value := request.GET.get(name))}
    offered = []
    for name, label in menus.items():
        choices, chosen = dict(table.counts(name).most_common(MAX_CHOICES)), active.pop(name, "")
        if chosen:
            choices.setdefault(chosen, 0)
        offered.append({"name": name, "label": label, "choices": sorted(choices), "chosen": chosen})
    page = page_of(request, table.select(request.GET))
    return {"snapshot": snapshot, "page": page, "total": len(table), "menus": offered, "chips": active.items()}


def markdown_export(request: HttpRequest, snapshot: Snapshot, report: dict[str, Any], name: str) -> HttpResponse:
    """For a ticket, so it ends with what the answer was worked out from."""
    url = request.build_absolute_uri(reverse("snapshot", args=[snapshot.pk]))
    source = f"[snapshot {snapshot.pk}]({url}), uploaded {snapshot.created_at:%Y-%m-%d %H:%M} UTC"
    text = (
        f"{allocator.render(report, 'markdown')}\nFrom {source}, as Kubernetes {report['kubernetes']} would answer.\n"
    )
    disposition = content_disposition_header(True, f"{slugify(name)}.md")
    return HttpResponse(text, "text/markdown; charset=utf-8", headers={"Content-Disposition": disposition})


@once_imported
def stuck(request: HttpRequest, snapshot: Snapshot) -> HttpResponse:
    menus = {"namespace": "Namespace", "cause": "Cause", "verdict": "Verdict", "waitingHelps": "Waiting helps"}
    return render_list(request, "snapshots/stuck.html", _list_context(request, snapshot, listings.DIAGNOSIS, **menus))


@once_imported
def explanation(request: HttpRequest, snapshot: Snapshot) -> HttpResponse:
    kind, namespace, name = (
        request.GET.get("kind", "Pod"),
        request.GET.get("namespace", ""),
        request.GET.get("name", ""),
    )
    workload = services.explanation(snapshot, kind, namespace, name)
    if request.GET.get("format") == "markdown":
        report = services.report_of(snapshot, workload)
        return markdown_export(request, snapshot, report, f"{namespace}-{name}")
    context = {"snapshot": snapshot, "workload": workload, "html": allocator.render_workload(workload, "html")}
    return render(request, "snapshots/explanation.html", context)


@once_imported
def findings(request: HttpRequest, snapshot: Snapshot) -> HttpResponse:
    context = _list_context(request, snapshot, listings.FINDINGS, severity="Severity", code="Code")
    context["html"] = allocator.render_findings(list(context["page"]), "html")
    return render_list(request, "snapshots/findings.html", context)


@once_imported
def inventory(request: HttpRequest, snapshot: Snapshot) -> HttpResponse:
    by = request.GET.get("by") or "class"
    if by not in listings.INVENTORY:
        raise Http404
    context = _list_context(request, snapshot, listings.INVENTORY[by]) | {
        "by": by,
        "groupings": list(listings.INVENTORY),
    }
    return render_list(request, "snapshots/inventory.html", context)


@once_imported
def devices(request: HttpRequest, snapshot: Snapshot) -> HttpResponse:
    menus = {"state": "State", "class": "Class", "product": "Product"}
    return render_list(request, "snapshots/devices.html", _list_context(request, snapshot, listings.DEVICES, **menus))


@once_imported
def nodes(request: HttpRequest, snapshot: Snapshot) -> HttpResponse:
    context = _list_context(request, snapshot, listings.NODES, unschedulable="Cordoned", kubeletVersion="Kubelet")
    return render_list(request, "snapshots/nodes.html", context)


@once_imported
def claims(request: HttpRequest, snapshot: Snapshot) -> HttpResponse:
    menus = {"state": "State", "namespace": "Namespace", "class": "Class"}
    return render_list(request, "snapshots/claims.html", _list_context(request, snapshot, listings.CLAIMS, **menus))


def progress(request: HttpRequest, pk: int) -> HttpResponse:
    return job_views.poll(request, _find(request, pk).job)


@require_POST
def cancel(request: HttpRequest, pk: int) -> HttpResponse:
    job_views.cancel(request, _find(request, pk).job)
    return redirect("snapshot", pk)


@require_POST
def delete(request: HttpRequest, pk: int) -> HttpResponse:
    snapshot = _find(request, pk)
    services.delete_snapshot(signed_in(request), snapshot)
    messages.success(request, f"Snapshot {pk} is deleted.")
    return redirect("cluster", snapshot.cluster_id)
