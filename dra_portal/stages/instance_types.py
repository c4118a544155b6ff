"""A catalogue as a list of instance types, and as a file."""

from collections import Counter
from typing import Any

from django.http import HttpResponse
from django.utils.text import slugify
from msgspec import json

import allocator
from dra_portal.common.pages import as_download
from dra_portal.snapshots.listings import Listing
from dra_portal.snapshots.tables import Row, Table
from dra_portal.stages.catalogues import Entry
from dra_portal.stages.models import Catalogue

ORIGINS = ("uploaded", "learned")
TYPES = Listing("types", ("name", "drivers", "zones"), {"origin": "origin", "driver": "drivers"}, columns=("name",))


def table(catalogue: Catalogue) -> Table:
    merged, uploaded = allocator.merge_catalogues(catalogue.uploaded, catalogue.learned), len(catalogue.uploaded)
    return Table(TYPES, json.encode([_row(each, ORIGINS[index >= uploaded]) for index, each in enumerate(merged)]))


def download(catalogue: Catalogue, origin: str = "") -> HttpResponse:
    """It can be uploaded again as it is."""
    entries = allocator.merge_catalogues(
        *(getattr(catalogue, each) if origin in ("", each) else [] for each in ORIGINS)
    )
    response = HttpResponse(json.format(json.encode(entries), indent=1) + b"\n", "application/json")
    return as_download(response, f"{slugify(catalogue.cluster.name)}-catalogue.json")


def _row(entry: Entry, origin: str) -> Row:
    offerings = [_offering(each) for each in entry["offerings"] if each["Available"]]
    devices = _devices(entry)
    return {
        "name": entry["name"],
        "origin": origin,
        "architecture": entry["architecture"],
        "operatingSystems": entry["operatingSystems"],
        "resources": {name: str(amount) for name, amount in entry["resources"].items()},
        "drivers": sorted({each["driver"] for each in devices}),
        "devices": devices,
        "zones": sorted({zone for _, zone, _ in offerings}),
        "prices": [
            _prices(kind, [price for its, _, price in offerings if its == kind])
            for kind in sorted({kind for kind, _, _ in offerings})
        ],
    }


def _offering(offering: Entry) -> tuple[str, str, float | None]:
    values = {each["key"]: each["values"][0] for each in offering["Requirements"]}
    return values["karpenter.sh/capacity-type"], values["topology.kubernetes.io/zone"], offering["Price"]


def _prices(kind: str, prices: list[float | None]) -> Row:
    known = [each for each in prices if each is not None]
    bounds = {"lowest": min(known, default=None), "highest": max(known, default=None)}
    return {"capacityType": kind, **bounds, "allKnown": len(known) == len(prices)}


def _devices(entry: Entry) -> list[Row]:
    counts: Counter[tuple[str, str, bool]] = Counter()
    for template in (entry.get("dynamicResources") or {}).get("resourceSliceTemplates") or ():
        for device in template.get("devices") or ():
            counts[template["driver"], _product(device), bool(device.get("consumesCounters"))] += (
                device.get("repeat") or 1
            )
    return [
        {"driver": driver, "product": product or None, "overlapping": overlapping, "count": count}
        for (driver, product, overlapping), count in counts.items()
    ]


def _product(device: dict[str, Any]) -> str:
    attributes = {name.rpartition("/")[2]: value for name, value in (device.get("attributes") or {}).items()}
    return str((attributes.get("productName") or attributes.get("model") or {}).get("string") or "")
