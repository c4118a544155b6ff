from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

import allocator
from dra_portal.accounts.services import signed_in
from dra_portal.common.pages import errors_shown_on, page_of
from dra_portal.jobs import services as jobs
from dra_portal.jobs import views as job_views
from dra_portal.plans import forms, services
from dra_portal.plans.drawing import draw_fleet
from dra_portal.plans.models import Plan
from dra_portal.snapshots import cache, listings, tenants
from dra_portal.snapshots.models import Snapshot
from dra_portal.snapshots.views import markdown_export, once_imported

_MOST_SUGGESTED = 200


def _find(request: HttpRequest, pk: int) -> Plan:
    return get_object_or_404(services.visible_plans(signed_in(request)), pk=pk)


@once_imported
def plans(request: HttpRequest, snapshot: Snapshot) -> HttpResponse:
    user, posted = signed_in(request), request.POST.get("kind")
    tenants.require_whole(snapshot)
    if request.method == "POST":
        user.require_editor()
        if posted not in forms.FORMS:
            raise Http404
    by_kind = {
        kind: make(request.POST if kind == posted else None, auto_id=f"{kind}-%s") for kind, make in forms.FORMS.items()
    }
    if posted and by_kind[posted].is_valid():
        with errors_shown_on(by_kind[posted]):
            plan = services.start_plan(user, snapshot, posted, **forms.arguments(by_kind[posted]))
            jobs.wait(plan.job, job_views.QUICK_SECONDS)
            return redirect("plan", plan.pk)
    nodes, classes = (cache.table(snapshot, listings.INVENTORY[name]).select({}) for name in ("node", "class"))
    stuck = cache.table(snapshot, listings.DIAGNOSIS).select({})[:_MOST_SUGGESTED]
    suggestions = (
        ("nodes", [row["name"] for row in nodes[:_MOST_SUGGESTED]]),
        ("classes", [row["name"] for row in classes]),
        ("pods", [f"{row['namespace']}/{row['name']}" for row in stuck if row["kind"] == "Pod"]),
        *forms.UpgradeForm.suggestions,
    )
    page = page_of(request, services.listed_plans(user).filter(snapshot__cluster=snapshot.cluster_id))
    context = {"snapshot": snapshot, "forms": by_kind.items(), "suggestions": suggestions, "page": page}
    return render(request, "plans/plans.html", context)


def plan(request: HttpRequest, pk: int) -> HttpResponse:
    found = _find(request, pk)
    context = {"plan": found, "snapshot": found.snapshot, "inputs": services.inputs_for(signed_in(request), found)}
    if found.result:
        context["drawing"] = draw_fleet(found.result["fleet"])
        context["details"] = allocator.render_plan(found.result, "html", summary=False)
    return render(request, "plans/plan.html", context | job_views.context_of(request, found.job))


def export(request: HttpRequest, pk: int) -> HttpResponse:
    found = _find(request, pk)
    if found.result is None:
        raise Http404
    return markdown_export(request, found.snapshot, found.result, f"{found.kind}-{pk}", allocator.render_plan)


def progress(request: HttpRequest, pk: int) -> HttpResponse:
    return job_views.poll(request, _find(request, pk).job)


@require_POST
def cancel(request: HttpRequest, pk: int) -> HttpResponse:
    job_views.cancel(request, _find(request, pk).job)
    return redirect("plan", pk)
