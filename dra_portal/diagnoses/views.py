"""The pages that draw: the overview with its map, one node, and the changes between two snapshots."""

from collections.abc import Callable
from typing import Any
from urllib.parse import quote, urlencode

from django.contrib import messages
from django.core.exceptions import ValidationError
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST

import allocator
from dra_portal.accounts.services import signed_in
from dra_portal.common.errors import Conflict
from dra_portal.common.pages import NameConverter, wants_fragment
from dra_portal.diagnoses import comparison, fleet, hardware, history
from dra_portal.diagnoses.services import diagnose_again
from dra_portal.snapshots import cache, listings, services, stuck
from dra_portal.snapshots.models import Snapshot
from dra_portal.snapshots.stuck import busiest_first
from dra_portal.snapshots.views import MAX_CHOICES, list_page, once_imported, once_listed

MAX_ROWS = 8
# A larger cluster takes seconds to load, so its page is sent first, and then asks for what needs the cluster.
MAX_AT_ONCE = 5000


def _for_later(request: HttpRequest, snapshot: Snapshot) -> bool:
    counts = snapshot.summary["counts"]
    at_once = wants_fragment(request) or "whole" in request.GET or request.GET.get("format") == "csv"
    return not at_once and counts["devices"] + 5 * counts["nodes"] > MAX_AT_ONCE


def _target(request: HttpRequest) -> str | None:
    """The id of the element that htmx will fill."""
    return request.headers.get("HX-Target") if wants_fragment(request) else None


@once_imported
def overview(request: HttpRequest, snapshot: Snapshot) -> HttpResponse:
    if _target(request) == "map":
        return render(request, "overview/map.html", _map(request, snapshot) | {"snapshot": snapshot, "alone": True})
    summary, points = snapshot.summary, history.points(snapshot)
    names = [row["name"] for row in summary["classes"]]
    charted = request.GET.get("chart")
    context = {
        "snapshot": snapshot,
        "fitting": summary["counts"]["diagnosis"] - summary["stuck"] - summary.get("gated", 0),
        "waiting_helps": sum(each["waitingHelps"] for each in summary["causes"]),
        "findings": cache.table(snapshot, listings.FINDINGS).select({})[:5],
        "totals": [_totals(snapshot, by) for by in ("class", "product")],
        "classes": names,
        "chart": history.chart(points, charted if charted and charted in names else next(iter(names), "")),
    }
    if _target(request) == "chart":
        return render(request, "overview/chart.html", context)
    later = _for_later(request, snapshot)
    return render(request, "overview/overview.html", context | ({"later": True} if later else _map(request, snapshot)))


def _totals(snapshot: Snapshot, by: str) -> dict[str, Any]:
    rows = cache.table(snapshot, listings.INVENTORY[by]).select({})[:]
    return {"by": by, "rows": busiest_first(rows)[:MAX_ROWS], "count": len(rows)}


def _map(request: HttpRequest, snapshot: Snapshot) -> dict[str, Any]:
    """`colour` is `all`, or `class:`, `pod:` or `claim:` and a name."""
    classes = [row["name"] for row in snapshot.summary["classes"] if row["total"]]
    colour = request.GET.get("colour") or (f"class:{classes[0]}" if classes else "all")
    kind, _, name = colour[:600].partition(":")
    subject = {{"class": "device_class"}.get(kind, kind): name} if kind in ("class", "pod", "claim") else {}
    problems: list[str] = []
    try:
        found = fleet.fleet_map(snapshot, request.GET.get("groupBy", "")[:400], **subject)
        if "groupBy" not in request.GET and found["labels"]:
            found = fleet.fleet_map(snapshot, found["labels"][0]["name"], **subject)
    except ValidationError as error:
        found, colour, problems = fleet.fleet_map(snapshot), "all", error.messages
    workloads = {
        f"{'pod' if each['kind'] == 'Pod' else 'claim'}:{each['namespace']}/{each['name']}": None
        for each in cache.table(snapshot, listings.DIAGNOSIS).select({})[:MAX_CHOICES]
        if stuck.reaches_nodes(each)
    } | ({colour: None} if found["workload"] else {})
    labels = dict.fromkeys([*(each["name"] for each in found["labels"]), *filter(None, [found["groupBy"]])])
    return {
        "fleet": found,
        "diagnosis": _diagnosis(snapshot, found["workload"]),
        "map": fleet.drawn(
            found, _addresses(snapshot, found["workload"]), request.GET.get("only", ""), snapshot.free_is_known
        ),
        "colour": colour,
        "problems": problems,
        "class_choices": [(f"class:{each}", each) for each in classes],
        "workload_choices": [(each, each.partition(":")[2]) for each in workloads],
        "labels": list(labels),
    }


def _diagnosis(snapshot: Snapshot, workload: dict[str, str] | None) -> dict[str, Any] | None:
    if not workload:
        return None
    return services.explanation(snapshot, workload["kind"], workload["namespace"], workload["name"])


def _addresses(snapshot: Snapshot, workload: dict[str, str] | None) -> Callable[[str], str]:
    """Where a cell leads. Reversing the route for each of thousands would take most of the page's time."""
    if workload:
        query = urlencode({key: workload[key] for key in ("kind", "namespace", "name")})
        explanation = f"{reverse('explanation', args=[snapshot.pk])}?{query}&node="
        return lambda name: explanation + quote(name, safe="")
    nodes, to_url = reverse("nodes", args=[snapshot.pk]), NameConverter().to_url
    return lambda name: f"{nodes}{to_url(name).replace('%', '%25')}/"


@once_listed
def node(request: HttpRequest, snapshot: Snapshot, name: str) -> HttpResponse:
    def address(device: Any) -> str:
        query = {key: device[key] for key in ("driver", "pool", "name")}
        return f"{devices}?{urlencode(query)}"

    devices = reverse("devices", args=[snapshot.pk])
    problems: list[str] = []
    try:
        found = hardware.node(snapshot, name, request.GET.get("groupBy", "")[:400])
    except ValidationError as error:
        found, problems = hardware.node(snapshot, name), error.messages
    except Http404:
        return render(request, "snapshots/no_node.html", {"snapshot": snapshot, "name": name}, status=404)
    if request.GET.get("format") == "svg":
        return hardware.picture_file(found["topology"])
    claims_of = {pod: [each["claim"] for each in found["claims"] if pod in each["pods"]] for pod in found["residents"]}
    context = {
        "snapshot": snapshot,
        "node": found,
        "problems": problems,
        "svg": allocator.draw_topology(found["topology"], link=address),
        "pods": sorted(claims_of.items(), key=lambda pair: not pair[1]),
    }
    return render(request, "snapshots/picture.html" if wants_fragment(request) else "snapshots/node.html", context)


@once_imported
def changes(request: HttpRequest, snapshot: Snapshot) -> HttpResponseBase:
    try:
        other = comparison.baseline(snapshot, request.GET.get("with"))
    except ValidationError:
        raise Http404 from None
    others = history.imported_siblings(snapshot).exclude(pk=snapshot.pk).defer("summary")[:MAX_CHOICES]
    context: dict[str, Any] = {"others": others, "other": other}
    if other:
        context["old"], context["new"] = sorted((snapshot, other), key=lambda each: each.position)
    if other is None or _for_later(request, snapshot):
        return render(request, "snapshots/changes.html", context | {"snapshot": snapshot, "later": bool(other)})
    if _target(request) == "comparison":
        context["layout"] = None
    found = comparison.compare(snapshot, other)
    menus = {"part": "What", "change": "Change"}
    return list_page(request, snapshot, found.table, "changes", menus, comparison=found, **context)


@require_POST
@once_imported
def diagnose(request: HttpRequest, snapshot: Snapshot) -> HttpResponse:
    try:
        return redirect("snapshot", diagnose_again(signed_in(request), snapshot).pk)
    except Conflict as error:
        messages.warning(request, str(error))
        return redirect("cluster", snapshot.cluster_id)
