from typing import Any

from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

import allocator
from dra_portal.accounts.services import signed_in
from dra_portal.common.edits import edits
from dra_portal.common.pages import page_of, render_list
from dra_portal.snapshots import access, queues
from dra_portal.snapshots.models import Cluster, Snapshot
from dra_portal.snapshots.views import list_page, once_imported
from dra_portal.stages import catalogues, services
from dra_portal.stages.forms import POLICY_SETTINGS, CatalogueForm, SettingsForm

MAX_WARNINGS_SHOWN = 5


def _find(request: HttpRequest, pk: int) -> Cluster:
    return get_object_or_404(access.clusters(signed_in(request)), pk=pk)


@edits
def settings(request: HttpRequest, pk: int) -> HttpResponse:
    user, cluster = signed_in(request), _find(request, pk)
    shown = {name: value for name, value in cluster.settings.items() if name not in POLICY_SETTINGS}
    if request.method == "POST":
        user.require_admin()
    form = SettingsForm(request.POST if request.method == "POST" else None, initial=SettingsForm.initial_for(shown))
    if form.is_valid():
        with form.refusals_shown():
            services.change_settings(user, cluster, dict.fromkeys(shown) | form.settings())
            messages.success(request, "The settings are saved. They apply to what-ifs and imports from now on.")
            return redirect("stage-settings", pk)
    form.show_fallbacks({}, "default")
    if not user.is_admin:
        for field in form.fields.values():
            field.widget.attrs["disabled" if hasattr(field, "choices") else "readonly"] = True
    return render(request, "stages/settings.html", {"cluster": cluster, "form": form})


@edits
def catalogue(request: HttpRequest, pk: int) -> HttpResponse:
    user, cluster = signed_in(request), _find(request, pk)
    found = catalogues.of(cluster)
    context: dict[str, Any] = {"cluster": cluster, "form": CatalogueForm(stored=found.uploaded)}
    if request.method == "POST":
        user.require_admin()
        form = context["form"] = CatalogueForm(request.POST, request.FILES, stored=found.uploaded)
        if form.is_valid():
            given = form.catalogue()
            try:
                _report(request, catalogues.upload(user, cluster, [given]))
                return redirect("catalogue", pk)
            except allocator.InputError as error:
                context |= {"problems": error.errors, "form": form.with_text(given)}
    table = catalogues.table(found)
    menus = [
        {"name": name, "label": name.title(), "choices": sorted(table.counts(name)), "chosen": request.GET.get(name)}
        for name in table.listing.filters
    ]
    context |= {"catalogue": found, "total": len(table), "menus": menus}
    return render_list(
        request, "stages/catalogue.html", context | {"page": page_of(request, table.select(request.GET))}
    )


def _report(request: HttpRequest, warnings: list[dict[str, Any]]) -> None:
    messages.success(request, "The catalogue is saved.")
    for each in warnings[:MAX_WARNINGS_SHOWN]:
        messages.warning(request, f"{each['object']}, {each['path']}: {each['message']}"[:300])
    if more := warnings[MAX_WARNINGS_SHOWN:]:
        messages.warning(request, f"Warnings that are not shown: {len(more)}.")


def download(request: HttpRequest, pk: int) -> HttpResponse:
    found, origin = catalogues.of(_find(request, pk)), request.GET.get("origin", "")
    if origin not in ("", *catalogues.ORIGINS):
        raise Http404
    return catalogues.download(found, origin)


@require_POST
def remove(request: HttpRequest, pk: int) -> HttpResponse:
    catalogues.remove_uploaded(signed_in(request), _find(request, pk))
    messages.success(request, "The uploaded types are removed.")
    return redirect("catalogue", pk)


@require_POST
def forget(request: HttpRequest, pk: int) -> HttpResponse:
    catalogues.forget(signed_in(request), _find(request, pk), request.POST.get("name", ""))
    messages.success(request, "Removed. The next import learns again any type that has nodes.")
    return redirect("catalogue", pk)


@once_imported
def queue_list(request: HttpRequest, snapshot: Snapshot) -> HttpResponseBase:
    return list_page(request, snapshot, queues.table(snapshot), "queues", {"cohort": "Cohort", "state": "State"})
