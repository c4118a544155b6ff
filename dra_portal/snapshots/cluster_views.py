"""Pages about clusters: the list, one cluster's history and settings, and uploading."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from dra_portal.accounts.services import signed_in
from dra_portal.collector.kinds import KUBECTL
from dra_portal.common.edits import edits
from dra_portal.common.forms import errors_shown_on
from dra_portal.common.pages import page_of
from dra_portal.snapshots import access, services
from dra_portal.snapshots.forms import ClusterForm, UploadForm


def clusters(request: HttpRequest) -> HttpResponse:
    page = page_of(request, access.listed_clusters(signed_in(request)))
    newest = access.snapshots(signed_in(request)).in_bulk([cluster.newest_id for cluster in page])
    rows = [(cluster, newest.get(cluster.newest_id)) for cluster in page]
    return render(request, "snapshots/clusters.html", {"page": page, "rows": rows})


def cluster(request: HttpRequest, pk: int) -> HttpResponse:
    cluster = get_object_or_404(access.clusters(signed_in(request)), pk=pk)
    page = page_of(request, access.snapshots(signed_in(request)).filter(cluster=cluster))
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
    names = access.listed_clusters(user).values_list("name", flat=True)[:200]
    return render(request, "snapshots/upload.html", {"form": form, "names": names, "kubectl": KUBECTL})
