import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlencode

from django.core.exceptions import ValidationError
from django.db.models import Q
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.template.loader import render_to_string
from django.urls import reverse
from django.views.decorators.http import require_POST

import allocator
from dra_portal.accounts.services import signed_in
from dra_portal.common.errors import Conflict
from dra_portal.common.pages import page_of, render_list, wants_fragment
from dra_portal.jobs import services as jobs
from dra_portal.jobs import views as job_views
from dra_portal.runs import explaining, services
from dra_portal.runs.explaining import Explained
from dra_portal.runs.forms import OPERATIONS, FixForm, WhatIfForm, new_change, requester_fields
from dra_portal.runs.models import Run
from dra_portal.snapshots import cache, listings
from dra_portal.snapshots.models import Snapshot
from dra_portal.snapshots.views import markdown_export, once_imported

SUGGESTED_NODES = 200
WORKLOADS_A_PAGE = 12


@contextmanager
def not_found_if_invalid() -> Iterator[None]:
    """For arguments that come from a page's own links and buttons."""
    try:
        yield
    except ValidationError:
        raise Http404 from None


def summary_context(explained: Explained) -> dict[str, Any]:
    """`query` picks the workload at `path`."""
    workload, run = explained.workload, explained.run
    if run:
        path, query = reverse("run", args=[run.pk]), {"workload": explained.index} if workload else {}
    else:
        path = reverse("explanation", args=[explained.snapshot.pk])
        query = {key: explained.report["workloads"][0][key] for key in ("kind", "namespace", "name")}
    return {
        "explained": explained,
        "parts": allocator.render_parts(explained.report, workload),
        "path": path,
        "query": query,
        "url": f"{path}?{urlencode(query)}",
    }


def page_context(request: HttpRequest, explained: Explained) -> dict[str, Any]:
    """The nearest node's picture follows the page. A node that the address names comes with it."""
    user, run, workload = signed_in(request), explained.run, explained.workload
    groups = workload["nodeGroups"] if workload else []
    node = request.GET.get("node", "").strip()
    shown = summary_context(explained)
    whole = shown["url"] if run else reverse("explanation", args=[explained.snapshot.whole_id], query=shown["query"])
    return {
        "shown": shown,
        "for_an_admin": request.build_absolute_uri(whole),
        "may_try": user.can_edit and (services.may_read_text(user, run) if run else explained.snapshot.job.succeeded),
        "askable": [name for group in groups for name in group["nodes"]][:SUGGESTED_NODES],
        "terms": explained.terms,
        "requester": requester_fields(run.options.get("requester")) if run else None,
        "on_node": _node_context(explained, node) if node else None,
    }


def node_fragment(request: HttpRequest, explained: Explained) -> HttpResponse:
    node = request.GET.get("node", "").strip() or explained.nearest_node or ""
    return render(request, "workbench/node_answer.html", {"on_node": _node_context(explained, node)})


def _node_context(explained: Explained, node: str) -> dict[str, Any]:
    try:
        answer = explained.on_node(node[:253])
    except ValidationError as error:
        return {"refusal": f"No answer: {' '.join(error.messages)}"}
    except Conflict as error:
        return {"refusal": str(error)}
    picture = allocator.draw_topology(answer["topology"])
    return {"node": node, "verdict": answer["verdict"], "picture": picture, **allocator.render_node_answer(answer)}


def _find(request: HttpRequest, pk: int) -> Run:
    return get_object_or_404(services.visible_runs(signed_in(request)), pk=pk)


def _editor_context(snapshot: Snapshot, form: WhatIfForm) -> dict[str, Any]:
    nodes = cache.table(snapshot, listings.INVENTORY["node"]).select({})[:SUGGESTED_NODES]
    form.show_fallbacks({} if snapshot.tenant else snapshot.cluster.settings, "as the cluster")
    return {"snapshot": snapshot, "form": form, "nodes": [node["name"] for node in nodes]}


def _example(snapshot: Snapshot) -> str:
    """A claim for one device of the snapshot's largest class."""
    classes = cache.table(snapshot, listings.INVENTORY["class"]).select({})
    used = (row for row in classes if row["total"])
    largest = max(used, key=lambda row: (not row["partitioned"], row["total"]), default={"name": "gpu.example.com"})
    return render_to_string("runs/example.yaml", {"device_class": largest["name"]})


@once_imported
def what_if(request: HttpRequest, snapshot: Snapshot) -> HttpResponse:
    user = signed_in(request)
    user.require_editor()
    initial = {"manifests": _example(snapshot), "namespace": next(iter(snapshot.namespaces), "")}
    form = WhatIfForm(request.POST) if request.method == "POST" else WhatIfForm(initial=initial)
    if form.is_valid():
        with form.refusals_shown():
            run = services.start_run(user, snapshot, **form.arguments())
            jobs.wait(run.job, job_views.QUICK_SECONDS)
            return redirect("run", run.pk)
    recent = services.listed_runs(user).filter(snapshot=snapshot)[:8]
    return render(request, "runs/what_if.html", _editor_context(snapshot, form) | {"recent": recent})


def add_change(request: HttpRequest) -> HttpResponse:
    op = request.GET.get("op", "")
    if op not in OPERATIONS:
        raise Http404
    return render(request, "runs/change.html", {"change": new_change(op)})


def run(request: HttpRequest, pk: int) -> HttpResponse:
    user, run = signed_in(request), _find(request, pk)
    context = {"run": run, "snapshot": run.snapshot, **job_views.context_of(request, run.job)}
    if run.report:
        with not_found_if_invalid():
            explained = explaining.of_run(user, run, request.GET.get("workload"))
        if wants_fragment(request):
            return node_fragment(request, explained)
        before = explaining.before(user, run)
        context |= page_context(request, explained) | {"before": before and summary_context(before)}
        if len(workloads := explained.report["workloads"]) > 1:
            context["page"] = page_of(request, list(enumerate(workloads)), WORKLOADS_A_PAGE)
    if services.may_read_text(user, run) and not run.retries_stuck_workload:
        context["manifests"] = run.manifests
        if user.can_edit:
            context |= _editor_context(run.snapshot, WhatIfForm.like(run))
    return render(request, "runs/run.html", context)


@require_POST
@once_imported
def try_fix(request: HttpRequest, snapshot: Snapshot) -> HttpResponse:
    user = signed_in(request)
    user.require_editor()
    form = FixForm(request.POST)
    if not form.is_valid():
        raise Http404
    with not_found_if_invalid():
        run = services.start(user, snapshot, **form.cleaned_data)
    jobs.wait(run.job, job_views.QUICK_SECONDS)
    return redirect("run", run.pk)


def export(request: HttpRequest, pk: int) -> HttpResponse:
    run = _find(request, pk)
    report = services.report_for(signed_in(request), run)
    if report is None:
        raise Http404

    def write(report: dict[str, Any], style: str) -> str:
        changes = "".join(f"    {json.dumps(each)}\n" for each in run.options.get("changes") or ())
        return (changes and f"After these changes to the cluster:\n\n{changes}\n") + allocator.render(report, style)

    return markdown_export(request, run.snapshot, report, f"what-if-{pk}", write)


def history(request: HttpRequest) -> HttpResponse:
    runs = services.listed_runs(signed_in(request))
    for word in request.GET.get("q", "")[:200].replace("\0", "").split()[:10]:
        runs = runs.filter(
            Q(title__icontains=word)
            | Q(verdict__iexact=word)
            | Q(snapshot__cluster__name__icontains=word)
            | Q(job__created_by__username=word)
            | Q(pk__in=re.findall(r"^#?([0-9]{1,18})$", word))
        )
    return render_list(request, "runs/history.html", {"page": page_of(request, runs)})


def progress(request: HttpRequest, pk: int) -> HttpResponse:
    return job_views.poll(request, _find(request, pk).job)


@require_POST
def cancel(request: HttpRequest, pk: int) -> HttpResponse:
    job_views.cancel(request, _find(request, pk).job)
    return redirect("run", pk)
