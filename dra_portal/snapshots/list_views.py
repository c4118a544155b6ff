"""A snapshot's lists, as pages and as CSV."""

from typing import Any

from django.http import Http404, HttpRequest, HttpResponseBase

import allocator
from dra_portal.common.pages import page_of, render_list
from dra_portal.snapshots import cache, listings, spreadsheets
from dra_portal.snapshots.models import Snapshot
from dra_portal.snapshots.tables import Table
from dra_portal.snapshots.views import once_imported

MAX_CHOICES = 100


def list_page(
    request: HttpRequest, snapshot: Snapshot, table: Table, template: str, menus: dict[str, str], **context: Any
) -> HttpResponseBase:
    """`menus` names the filters to offer as drop-downs, with their labels. Any other in the URL is shown as a chip."""
    rows = table.select(request.GET)
    if request.GET.get("format") == "csv":
        return spreadsheets.export(snapshot, table.listing, rows)
    active = {name: value for name in table.listing.filters if (value := request.GET.get(name))}
    offered = []
    for name, label in menus.items():
        choices, chosen = dict(table.counts(name).most_common(MAX_CHOICES)), active.pop(name, "")
        if chosen:
            choices.setdefault(chosen, 0)
        offered.append({"name": name, "label": label, "choices": sorted(choices), "chosen": chosen})
    context |= {"snapshot": snapshot, "page": page_of(request, rows), "total": len(table)}
    context["kept"] = [(name, value) for name in ("by", "with", "sort") if (value := request.GET.get(name))]
    return render_list(request, f"snapshots/{template}.html", context | {"menus": offered, "chips": active.items()})


def _plain_list(listing: listings.Listing, template: str, menus: dict[str, str]) -> Any:
    @once_imported
    def view(request: HttpRequest, snapshot: Snapshot) -> HttpResponseBase:
        return list_page(request, snapshot, cache.table(snapshot, listing), template, menus)

    return view


stuck = _plain_list(
    listings.DIAGNOSIS,
    "stuck",
    {"namespace": "Namespace", "cause": "Cause", "verdict": "Verdict", "waitingHelps": "Waiting helps"},
)
devices = _plain_list(listings.DEVICES, "devices", {"state": "State", "class": "Class", "product": "Product"})
nodes = _plain_list(listings.NODES, "nodes", {"unschedulable": "Cordoned", "kubeletVersion": "Kubelet"})
pools = _plain_list(listings.POOLS, "pools", {"driver": "Driver", "state": "State"})
classes = _plain_list(listings.CLASSES, "classes", {"driver": "Driver"})
claims = _plain_list(listings.CLAIMS, "claims", {"state": "State", "namespace": "Namespace", "class": "Class"})


@once_imported
def findings(request: HttpRequest, snapshot: Snapshot) -> HttpResponseBase:
    table = cache.table(snapshot, listings.FINDINGS)
    html = allocator.render_findings(list(page_of(request, table.select(request.GET))), "html")
    return list_page(request, snapshot, table, "findings", {"severity": "Severity", "code": "Code"}, html=html)


@once_imported
def inventory(request: HttpRequest, snapshot: Snapshot) -> HttpResponseBase:
    by = request.GET.get("by") or "class"
    if by not in listings.INVENTORY:
        raise Http404
    table = cache.table(snapshot, listings.INVENTORY[by])
    return list_page(request, snapshot, table, "inventory", {}, by=by, groupings=list(listings.INVENTORY))
