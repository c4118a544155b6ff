from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from dra_portal.accounts.services import signed_in
from dra_portal.common.errors import Conflict
from dra_portal.runs.explaining import Explained
from dra_portal.runs.views import page_context
from dra_portal.snapshots import access
from dra_portal.snapshots.services import report_of
from dra_portal.workloads import services
from dra_portal.workloads.search import MOST_OF_A_KIND, search

MOST_PODS = 20


def search_page(request: HttpRequest) -> HttpResponse:
    text = request.GET.get("find", "")[:200]
    matches = search(signed_in(request), text)
    if len(matches) == 1:
        return redirect(matches[0].url)
    return render(request, "workloads/search.html", {"text": text, "matches": matches, "most": MOST_OF_A_KIND})


def workload(request: HttpRequest, pk: int, kind: str, namespace: str, name: str) -> HttpResponse:
    try:
        found = services.history(signed_in(request), pk, kind, namespace, name)
    except Conflict:  # a tenant's copy is still being made
        return redirect("latest-stuck", pk)
    context: dict[str, Any] = {"snapshot": found.latest, "history": found, "title": f"{kind} {namespace}/{name}"}
    if found.answers and (found.answers[0]["cause"] or found.periods[0].states):
        context |= page_context(request, Explained(found.latest, report_of(found.latest, found.answers[0])))
        context |= {"others": found.answers[1:MOST_PODS], "more": len(found.answers[MOST_PODS:])}
    return render(request, "workloads/workload.html", context)


def of_latest(request: HttpRequest, pk: int, route: str) -> HttpResponse:
    """Leads to a page of the cluster's latest snapshot, or to the cluster's if it has none."""
    cluster = get_object_or_404(access.reachable_clusters(signed_in(request)), pk=pk)
    latest = access.latest_snapshot(signed_in(request), cluster)
    return redirect(route, latest.pk) if latest else redirect("cluster", pk)
