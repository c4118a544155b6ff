import json
from typing import Any

from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_POST
from django_htmx.http import HttpResponseClientRefresh

from dra_portal.accounts.services import signed_in
from dra_portal.common.pages import ROWS_A_PAGE, page_of, wants_fragment
from dra_portal.runs import explaining
from dra_portal.runs.forms import WhatIfForm
from dra_portal.runs.views import node_fragment, page_context
from dra_portal.snapshots import cache, listings
from dra_portal.snapshots.models import Snapshot
from dra_portal.snapshots.pending import NotExplainedYet
from dra_portal.snapshots.views import markdown_export, once_imported, once_listed
from dra_portal.workbench import services
from dra_portal.workbench.builder import Builder


@once_listed
def explanation(request: HttpRequest, snapshot: Snapshot) -> HttpResponse:
    namespace, name = request.GET.get("namespace", ""), request.GET.get("name", "")
    try:
        explained = explaining.of_snapshot(snapshot, request.GET.get("kind", "Pod"), namespace, name)
    except NotExplainedYet:
        if wants_fragment(request):
            return HttpResponse(status=204)
        return render(request, "snapshots/explaining.html", {"snapshot": snapshot, "name": f"{namespace}/{name}"})
    if request.headers.get("HX-Trigger") == "explaining":
        return HttpResponseClientRefresh()
    if request.GET.get("format") == "markdown":
        return markdown_export(request, snapshot, explained.report, f"{namespace}-{name}")
    if wants_fragment(request):
        return node_fragment(request, explained)
    context = {"snapshot": snapshot, "workload": explained.workload, **page_context(request, explained)}
    return render(request, "snapshots/explanation.html", context)


@require_POST
@once_imported
def check_manifests(request: HttpRequest, snapshot: Snapshot) -> HttpResponse:
    user, form = signed_in(request), WhatIfForm(request.POST)
    user.require_editor()
    context: dict[str, Any] = {}
    form.is_valid()
    if form.errors:
        context["refusal"] = next(iter(form.errors.values()))[0]
    elif (text := form.cleaned_data["manifests"]).strip():
        changes = [each.change() for each in form.changes if each.is_valid()]
        try:
            given: dict[str, Any] = form.overrides() | {"changes": changes, "namespace": form.cleaned_data["namespace"]}
            errors = services.check_manifests(user, snapshot, text, **given)
            context = {"checked": True, "errors": errors}
        except ValidationError as error:
            context["refusal"] = " ".join(error.messages)
    return render(request, "workbench/problems.html", context)


@once_imported
def examples(request: HttpRequest, snapshot: Snapshot) -> HttpResponse:
    return render(request, "workbench/examples.html", {"examples": services.examples(snapshot)})


@once_imported
def claim_builder(request: HttpRequest, snapshot: Snapshot) -> HttpResponse:
    builder = Builder(services.vocabulary(snapshot), request.GET, services.has_derived_attributes(snapshot))
    context = builder.context() | {"snapshot": snapshot}
    try:
        context["built"] = services.build_claim(snapshot, context["form"])
    except ValidationError as error:
        context["errors"] = list(error.message_dict.items())
    return render(request, "workbench/builder.html", context)


@once_imported
def cel(request: HttpRequest, snapshot: Snapshot) -> HttpResponse:
    asked = {name: request.GET.get(name, "") for name in ("expression", "deviceClass", "node", "result")}
    context: dict[str, Any] = {"snapshot": snapshot, "asked": asked}
    try:
        context |= _selector_context(request, snapshot, asked)
    except ValidationError as error:
        context["refusal"] = f"No answer: {' '.join(error.messages)}"
    if wants_fragment(request):
        return render(request, "workbench/cel_results.html", context)
    classes = sorted(row["name"] for row in cache.table(snapshot, listings.CLASSES).select({})[:])
    return render(request, "workbench/cel.html", context | {"classes": classes, "results": services.RESULTS})


def _selector_context(request: HttpRequest, snapshot: Snapshot, asked: dict[str, str]) -> dict[str, Any]:
    text = asked["expression"].replace("\r\n", "\n")
    scope = {"device_class": asked["deviceClass"], "node": asked["node"].strip(), "result": asked["result"]}
    offset = page_of(request, range(10**9)).start_index() - 1
    answer = services.try_selector(snapshot, text, offset=offset, limit=ROWS_A_PAGE, **scope)
    page = page_of(request, range(answer["count"]))
    if answer["count"] and not answer["devices"]:
        answer = services.try_selector(snapshot, text, offset=page.start_index() - 1, limit=ROWS_A_PAGE, **scope)
    for row in answer["devices"]:
        row["read"] = [(name, None if each is None else json.dumps(each)) for name, each in row["values"].items()]
    at = answer["error"]["offset"] if answer["error"] else 0
    return {
        "answer": answer,
        "page": page,
        "terms": answer["attributes"] + answer["capacities"],
        "around": (text[max(at - 60, 0) : at], text[at : at + 1], text[at + 1 : at + 60]),
    }
