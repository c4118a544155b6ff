"""The pages of clusters and snapshots, and a snapshot's lists."""

from collections.abc import Callable
from functools import wraps
from typing import Any
from urllib.parse import urlencode

from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.utils.text import slugify
from django.views.decorators.http import require_POST
from django_htmx.http import HttpResponseClientRefresh

import allocator
from dra_portal.accounts.services import signed_in
from dra_portal.collector.kinds import KUBECTL
from dra_portal.common.edits import edits
from dra_portal.common.pages import as_download, errors_shown_on, page_of, render_list
from dra_portal.jobs import views as job_views
from dra_portal.snapshots import access, cache, listings, pending, services, tables
from dra_portal.snapshots.forms import ClusterForm, UploadForm, override_fields
from dra_portal.snapshots.models import Snapshot
from dra_portal.snapshots.stuck import by_owner, shared_causes
from dra_portal.snapshots.tables import Table

SnapshotView = Callable[..., HttpResponseBase]
MAX_CHOICES = 100


def _find(request: HttpRequest, pk: int) -> Snapshot:
    return access.snapshot(signed_in(request), pk)


def _once(is_ready: Callable[[Snapshot], bool]) -> Callable[[SnapshotView], SnapshotView]:
    """Hands a view its snapshot. Until the snapshot is ready, shows how its import is going instead."""

    def guard(view: SnapshotView) -> SnapshotView:
        @wraps(view)
        def guarded(request: HttpRequest, pk: int, **rest: Any) -> HttpResponseBase:
            snapshot = _find(request, pk)
            if is_ready(snapshot):
                return view(request, snapshot, **rest)
            context = {"snapshot": snapshot, **job_views.context_of(request, snapshot.job)}
            asked = {"cluster": snapshot.cluster.name, **override_fields(snapshot.overrides)}
            context["again"] = urlencode({name: value for name, value in asked.items() if value})
            return render(request, "snapshots/importing.html", context)

        return guarded

    return guard


once_listed = _once(lambda snapshot: snapshot.is_listed)
once_imported = _once(lambda snapshot: snapshot.job.succeeded)


def markdown_export(
    request: HttpRequest,
    snapshot: Snapshot,
    report: dict[str, Any],
    name: str,
    write: Callable[[dict[str, Any], str], str] = allocator.render,
) -> HttpResponse:
    """For a ticket, so it ends with what the answer was worked out from."""
    url = request.build_absolute_uri(reverse("snapshot", args=[snapshot.pk]))
    source = f"[snapshot {snapshot.pk}]({url}), uploaded {snapshot.created_at:%Y-%m-%d %H:%M} UTC"
    if snapshot.collected_at:  # a later collection may have found the same
        report = report | {"collectedAt": snapshot.observed_at.isoformat()}
    text = f"{write(report, 'markdown')}\nFrom {source}, as Kubernetes {report['kubernetes']} would answer.\n"
    return as_download(HttpResponse(text, "text/markdown; charset=utf-8"), f"{slugify(name)}.md")


def newer(request: HttpRequest, pk: int) -> HttpResponse:
    return render(request, "snapshots/newer.html", {"snapshot": _find(request, pk)})


def progress(request: HttpRequest, pk: int) -> HttpResponse:
    """`listed` says that the page which asks has its links to the inventory already."""
    snapshot = _find(request, pk)
    if snapshot.is_listed and "listed" not in request.GET:
        return HttpResponseClientRefresh()
    return job_views.poll(request, snapshot.job)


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


def clusters(request: HttpRequest) -> HttpResponse:
    page = page_of(request, access.listed_clusters(signed_in(request)))
    newest = access.snapshots(signed_in(request)).in_bulk([cluster.newest_id for cluster in page])
    rows = [(cluster, newest.get(cluster.newest_id)) for cluster in page]  # a tenant's copy is made when it is opened
    return render(request, "snapshots/clusters.html", {"page": page, "rows": rows})


def cluster(request: HttpRequest, pk: int) -> HttpResponse:
    user = signed_in(request)
    cluster = access.as_seen_by(user, get_object_or_404(access.reachable_clusters(user), pk=pk))
    if cluster.tenant and (latest := access.latest_snapshot(user, cluster)):
        return redirect("stuck", latest.pk)
    page = page_of(request, access.listed_snapshots(user).filter(cluster=cluster))
    return render(request, "snapshots/cluster.html", {"cluster": cluster, "page": page})


@edits
def edit_cluster(request: HttpRequest, pk: int) -> HttpResponse:
    cluster = get_object_or_404(access.clusters(signed_in(request)), pk=pk)
    signed_in(request).require_admin()
    initial = {"name": cluster.name, "description": cluster.description, "members": list(cluster.members.all())}
    form = ClusterForm(request.POST or None, initial=initial | {"kept_annotations": cluster.kept_annotations})
    if form.is_valid():
        with errors_shown_on(form):
            services.change_cluster(signed_in(request), cluster, **form.cleaned_data)
            messages.success(request, f"{cluster.name} is saved.")
            return redirect("cluster", pk)
    return render(request, "snapshots/edit_cluster.html", {"cluster": cluster, "form": form})


@require_POST
def delete_cluster(request: HttpRequest, pk: int) -> HttpResponse:
    cluster = get_object_or_404(access.clusters(signed_in(request)), pk=pk)
    services.delete_cluster(signed_in(request), cluster)
    messages.success(request, f"{cluster.name} is deleted.")
    return redirect("clusters")


def upload(request: HttpRequest) -> HttpResponse:
    user = signed_in(request)
    user.require_editor()
    form = UploadForm(initial={name: request.GET.get(name) for name in ("cluster", "kubernetes", "featureGates")})
    if request.method == "POST":
        form = UploadForm(request.POST, request.FILES)
    if form.is_valid():
        with errors_shown_on(form):
            files = services.named_bytes(form.cleaned_data["dump"])
            snapshot = services.start_import(user, form.cleaned_data["cluster"], files, **form.overrides())
            return redirect("snapshot", snapshot.pk)
    names = access.listed_clusters(user).exclude(pk__in=user.tenancies).values_list("name", flat=True)[:200]
    return render(request, "snapshots/upload.html", {"form": form, "names": names, "kubectl": KUBECTL})


def list_page(
    request: HttpRequest, snapshot: Snapshot, table: Table, template: str, menus: dict[str, str], **context: Any
) -> HttpResponseBase:
    """`menus` names the filters to offer as drop-downs, with their labels. Any other in the URL is shown as a chip."""
    rows = table.select(request.GET)
    if request.GET.get("format") == "csv":
        return tables.export(snapshot, table.listing, rows)
    active = {name: value for name in table.listing.filters if (value := request.GET.get(name))}
    offered = []
    for name, label in menus.items():
        choices, chosen = dict(table.counts(name).most_common(MAX_CHOICES)), active.pop(name, "")
        if chosen:
            choices.setdefault(chosen, 0)
        offered.append({"name": name, "label": label, "choices": sorted(choices), "chosen": chosen})
    context = {"snapshot": snapshot, "page": page_of(request, rows), "total": len(table)} | context
    context["kept"] = [(name, value) for name in ("by", "with", "sort") if (value := request.GET.get(name))]
    return render_list(request, f"snapshots/{template}.html", context | {"menus": offered, "chips": active.items()})


def _plain_list(listing: listings.Listing, template: str, menus: dict[str, str]) -> Any:
    @(once_imported if listing in listings.AFTER_THE_DIAGNOSIS else once_listed)
    def view(request: HttpRequest, snapshot: Snapshot) -> HttpResponseBase:
        return list_page(request, snapshot, cache.table(snapshot, listing), template, menus)

    return view


@once_listed
def stuck(request: HttpRequest, snapshot: Snapshot) -> HttpResponseBase:
    menus = {"namespace": "Namespace", "cause": "Cause", "verdict": "Verdict", "waitingHelps": "Waiting helps"}
    if snapshot.job.succeeded:
        table = cache.table(snapshot, listings.DIAGNOSIS)
        if request.GET.get("sort") or request.GET.get("owner"):
            return list_page(request, snapshot, table, "stuck", menus)
        page = page_of(request, by_owner(table, request.GET))
        page.object_list = [table.row(group[0]) | {"alike": len(group)} for group in page.object_list]
        return list_page(request, snapshot, table, "stuck", menus, page=page, shared=shared_causes(table))
    if request.GET.get("format") == "csv":  # a file would pass for the whole diagnosis
        return redirect("snapshot", snapshot.pk)
    return list_page(request, snapshot, pending.table(snapshot), "stuck", menus)


findings = _plain_list(listings.FINDINGS, "findings", {"severity": "Severity", "code": "Code"})
devices = _plain_list(listings.DEVICES, "devices", {"state": "State", "class": "Class", "product": "Product"})
nodes = _plain_list(listings.NODES, "nodes", {"unschedulable": "Cordoned", "kubeletVersion": "Kubelet"})
pools = _plain_list(listings.POOLS, "pools", {"driver": "Driver", "state": "State"})
classes = _plain_list(listings.CLASSES, "classes", {"driver": "Driver"})
claims = _plain_list(listings.CLAIMS, "claims", {"state": "State", "namespace": "Namespace", "class": "Class"})


@once_listed
def inventory(request: HttpRequest, snapshot: Snapshot) -> HttpResponseBase:
    by = request.GET.get("by") or "class"
    if by not in listings.INVENTORY:
        raise Http404
    table = cache.table(snapshot, listings.INVENTORY[by])
    return list_page(request, snapshot, table, "inventory", {}, by=by, groupings=list(listings.INVENTORY))
