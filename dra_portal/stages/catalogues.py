"""A cluster's instance catalogue: what an admin uploaded, over what was learned from its nodes."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from django.db import transaction
from django.http import Http404, HttpResponse
from django.utils.text import slugify
from msgspec import json

import allocator
from dra_portal.accounts import audit
from dra_portal.accounts.models import User
from dra_portal.common.fields import pack, unpack_text
from dra_portal.common.pages import as_download
from dra_portal.snapshots.listings import Listing
from dra_portal.snapshots.models import Cluster
from dra_portal.snapshots.tables import Row, Table
from dra_portal.stages.models import Catalogue

MAX_BYTES = 16 * 2**20
Entry = dict[str, Any]
ORIGINS = ("uploaded", "learned")
TYPES = Listing("types", ("name", "drivers", "zones"), {"origin": "origin", "driver": "drivers"}, columns=("name",))


def of(cluster: Cluster) -> Catalogue:
    return Catalogue.objects.filter(cluster=cluster).defer("merged").first() or Catalogue(cluster=cluster)


def in_force(cluster: Cluster) -> bytes:
    merged = Catalogue.objects.filter(cluster=cluster).values_list("merged", flat=True).first()
    return unpack_text(merged) if merged else b""


def upload(user: User, cluster: Cluster, files: Sequence[allocator.NamedBytes]) -> list[dict[str, Any]]:
    """Replaces the uploaded entries, and returns the warnings. A bad catalogue raises `allocator.InputError`."""
    user.require_admin()
    if not any(file.data.strip() for file in files):
        raise allocator.InputError("the catalogue is empty; give a JSON or YAML list of instance types")
    if sum(len(file.data) for file in files) > MAX_BYTES:
        raise allocator.InputError(f"the catalogue is larger than the limit of {MAX_BYTES // 2**20} MiB")
    read = allocator.read_catalogue(list(files))
    with _changing(cluster) as catalogue:
        catalogue.uploaded = read["types"]
        audit.record(user, "catalogue.uploaded", "catalogue", cluster.name, f"types: {len(read['types'])}")
    return list(read["warnings"])


def remove_uploaded(user: User, cluster: Cluster) -> None:
    user.require_admin()
    with _changing(cluster) as catalogue:
        if catalogue.uploaded:
            audit.record(user, "catalogue.removed", "catalogue", cluster.name, f"types: {len(catalogue.uploaded)}")
        catalogue.uploaded = []


def forget(user: User, cluster: Cluster, name: str = "") -> None:
    """One learned type, or all. The next import learns again those that have nodes."""
    user.require_admin()
    with _changing(cluster) as catalogue:
        gone = _names(catalogue.learned) & {name} if name else _names(catalogue.learned)
        if name and not gone:
            raise Http404
        catalogue.learned = [each for each in catalogue.learned if each["name"] not in gone]
        if gone:
            audit.record(user, "catalogue.forgotten", "catalogue", cluster.name, ", ".join(sorted(gone)))


def learn(cluster: Cluster, loaded: allocator.Cluster) -> None:
    """Learning takes no lock, so it starts again if another import was quicker."""
    while True:
        known = Catalogue.objects.filter(cluster=cluster).values_list("learned", flat=True).first() or []
        learned = allocator.learn_catalogue(loaded, known)
        if learned == known:
            return
        with _changing(cluster) as catalogue:
            if catalogue.learned == known:
                catalogue.learned = learned
                if new := _names(learned) - _names(known):
                    audit.record(None, "catalogue.learned", "catalogue", cluster.name, ", ".join(sorted(new)))
                return


def _names(entries: list[Entry]) -> set[str]:
    return {each["name"] for each in entries}


@contextmanager
def _changing(cluster: Cluster) -> Iterator[Catalogue]:
    with transaction.atomic():
        catalogue, _ = Catalogue.objects.select_for_update().get_or_create(cluster=cluster)
        yield catalogue
        merged = allocator.merge_catalogues(catalogue.uploaded, catalogue.learned)
        catalogue.merged = pack(merged) if merged else b""
        catalogue.save()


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
