"""The import job: redact the upload, then work out everything that the snapshot's pages show."""

import zlib
from collections import Counter
from collections.abc import Mapping, Sized
from functools import partial
from typing import Any

from msgspec import json
from msgspec.structs import asdict

import allocator
from dra_portal.collector import dump
from dra_portal.common.fields import LEVEL, pack, pack_text
from dra_portal.diagnoses.services import in_force
from dra_portal.jobs import shares
from dra_portal.jobs.execution import Lease, job_kind
from dra_portal.policies import impact
from dra_portal.snapshots import cache, deleting, listings, parts, queues, services, stuck, tenants, terms
from dra_portal.snapshots.models import IMPORT, Cluster, Part, Snapshot
from dra_portal.snapshots.stuck import digest
from dra_portal.snapshots.tables import Row
from dra_portal.stages import catalogues

MAX_SKIPPED_KEPT = 100
MAX_SHARES = 200
_NAME = ("kind", "namespace", "name")


@job_kind(IMPORT)
def import_snapshot(lease: Lease) -> None:
    snapshot = Snapshot.with_copies.get(job=lease.job_id)
    lease.step("Loading the cluster")
    if snapshot.tenant:
        _hide_neighbours(lease, snapshot)
    is_redacted = snapshot.parts.filter(name=Part.OBJECTS).exists()  # as a copy, or by an earlier attempt
    cluster = cache.cluster(snapshot) if is_redacted else _redact(lease, snapshot)
    if not snapshot.tenant:
        lease.step("Learning instance types")
        catalogues.learn(Cluster.objects.get(pk=snapshot.cluster_id), cluster)
    owner = tenants.cluster_of(snapshot)
    with lease.storing():
        snapshot.save(update_fields=terms.record(snapshot, owner, in_force(owner)))
        _file_by_collection_time(snapshot, cluster)
    lease.step("Counting devices")
    under = terms.arguments(snapshot)
    diagnosis = _diagnosis(snapshot, cluster, lease.control_without_progress())
    _store_inventory(lease, snapshot, cluster, diagnosis)
    solved = shares.solve(lease, partial(_explain, snapshot, diagnosis), "Explaining stuck workloads")
    workloads = stuck.with_workloads([each for share in solved for each in share])
    deleting.discard(lease.job_id)  # only now, since erasing a large upload takes seconds
    lease.step("Checking the cluster's health")
    findings = allocator.findings(cluster, under["settings"])
    lists = {
        listings.DIAGNOSIS: workloads,
        listings.FINDINGS: findings,
        listings.DEVICE_COUNTS: allocator.count_devices(cluster),
        listings.QUEUES: queues.rows(cluster, under["settings"], workloads),
    }
    summary, own_caveats = snapshot.summary, {caveat["message"] for each in workloads for caveat in each["caveats"]}
    verdicts = [diagnosis.report().verdict, *(each["verdict"] for each in workloads)]
    summary |= digest(workloads, cache.table(snapshot, listings.INVENTORY["class"]).select({})[:]) | {
        "verdict": min(verdicts, key=allocator.VERDICTS.index),
        "caveats": [caveat for caveat in summary["caveats"] if caveat["message"] not in own_caveats],
        "counts": _counts(lists) | summary["counts"],
        "severities": Counter(finding["severity"] for finding in findings),
        "queues": len(lists[listings.QUEUES]) if cluster.uses_kueue else None,
    }
    packed = _packed(snapshot, lists)
    with lease.finishing():
        _save(snapshot, packed)
        Cluster.objects.filter(pk=owner.pk, provisional=True).update(provisional=False)
        if not snapshot.tenant:
            impact.audit(snapshot)
    parts.compact_previous(snapshot)


@shares.helps_with(IMPORT)
def _helper(job_id: int, control: allocator.Control) -> shares.Solver:
    snapshot = Snapshot.with_copies.get(job=job_id)
    return partial(_explain, snapshot, _diagnosis(snapshot, cache.cluster(snapshot), control))


def _diagnosis(snapshot: Snapshot, cluster: allocator.Cluster, control: allocator.Control) -> allocator.Diagnosis:
    return allocator.Diagnosis(
        cluster, namespaces=snapshot.namespaces or None, control=control, **terms.arguments(snapshot)
    )


def _share_numbers(diagnosis: allocator.Diagnosis) -> list[int]:
    """The share of each pending workload. An owner's pods are in one, since they are mostly explained as one."""
    owners: dict[object, int] = {}
    numbers = [owners.setdefault(each.owner or index, len(owners)) for index, each in enumerate(diagnosis.pending)]
    return [number * min(len(owners), MAX_SHARES) // len(owners) for number in numbers]


def _explain(snapshot: Snapshot, diagnosis: allocator.Diagnosis, share: int) -> list[Row]:
    explained = [diagnosis.explain(index) for index, own in enumerate(_share_numbers(diagnosis)) if own == share]
    rows: list[Row] = diagnosis.report(explained).to_dict()["workloads"]
    if original := snapshot.original:
        whole = cache.table(original, listings.DIAGNOSIS)
        rows = tenants.checked(rows, [each for row in rows for each in whole.select({key: row[key] for key in _NAME})])
    return tenants.readable(snapshot, rows)


def _store_inventory(
    lease: Lease, snapshot: Snapshot, cluster: allocator.Cluster, diagnosis: allocator.Diagnosis
) -> None:
    """Stores all that needs no diagnosis, so that its pages can be read meanwhile."""
    inventory, report, numbers = allocator.inventory(cluster), diagnosis.report().to_dict(), _share_numbers(diagnosis)
    pending = [asdict(each) | {"share": number} for each, number in zip(diagnosis.pending, numbers, strict=True)]
    lists = {
        listings.PENDING: pending,
        listings.DEVICES: allocator.list_devices(cluster),
        listings.NODES: sorted(allocator.list_nodes(cluster), key=lambda row: allocator.natural_key(row["name"])),
        listings.POOLS: allocator.list_pools(cluster),
        listings.CLASSES: allocator.list_classes(cluster),
        listings.CLAIMS: _claims(cluster, pending),
    } | {listing: inventory[listing.name] for listing in listings.INVENTORY.values()}
    if snapshot.tenant:
        lists[listings.CLAIMS] = [row for row in lists[listings.CLAIMS] if row["namespace"] in snapshot.namespaces]
        lists[listings.INVENTORY["namespace"]] = _others_as_one(inventory["byNamespace"], snapshot.namespaces)
    snapshot.summary |= {key: report[key] for key in ("cause", "kubernetes", "featureGates", "caveats")} | {
        "counts": _counts(lists),
        "inventoryNotes": inventory["notes"],
        "freeUncertainty": inventory["uncertainty"],
        "nodePools": len(cluster.objects.of_kind("NodePool")),
    }
    packed = _packed(snapshot, lists)
    with lease.storing():
        _save(snapshot, packed)
        shares.create(lease, len(set(numbers)))


def _others_as_one(rows: list[Row], own: list[str]) -> list[Row]:
    others = [row for row in rows if row["name"] not in own]
    totals = {key: sum(row[key] for row in others) for key in ("held", "partitions", "shares", "claims")}
    return [row for row in rows if row["name"] in own] + [row | totals | {"holders": []} for row in others[:1]]


def _counts(lists: Mapping[listings.Listing, Sized]) -> dict[str, int]:
    return {listing.name: len(lists[listing]) for listing in listings.TOP_LEVEL if listing in lists}


def _packed(snapshot: Snapshot, lists: Mapping[listings.Listing, Any]) -> dict[str, bytes]:
    return {listing.name: pack(tenants.readable(snapshot, rows)) for listing, rows in lists.items()}


def _save(snapshot: Snapshot, packed: Mapping[str, bytes]) -> None:
    for name, data in packed.items():
        parts.write(snapshot, name, data)
    snapshot.summary = tenants.readable(snapshot, snapshot.summary)
    snapshot.save(update_fields=["summary"])


def _file_by_collection_time(snapshot: Snapshot, cluster: allocator.Cluster) -> None:
    """A time in the future would make the snapshot the latest until then, so none counts as later than the upload."""
    if cluster.collected_at:
        time = min(cluster.collected_at, snapshot.created_at).replace(microsecond=0)
        row = Snapshot.objects.filter(pk=snapshot.pk)
        row.update(collected_at=time)
        row.filter(last_seen_at=None).update(observed_at=time)


def _hide_neighbours(lease: Lease, copy: Snapshot) -> None:
    """Stores a tenant's objects. Why an object of the original was skipped is left out, since that names it."""
    objects, neighbours = tenants.objects_for(copy)
    copy.summary, packed = {"skipped": [], "skippedCount": 0}, pack_text(objects)
    with lease.storing():
        _save(copy, {Part.OBJECTS: packed, Part.NEIGHBOURS: neighbours})


def _redact(lease: Lease, snapshot: Snapshot) -> allocator.Cluster:
    """Stores the redacted objects, and loads them. The upload is gone before anyone can see the job end."""
    lease.step("Reading the dump")
    files = [allocator.NamedBytes(file.name, bytes(file.data)) for file in snapshot.uploads.order_by("pk")]
    packed, kept = _PackedObjects(), snapshot.cluster.kept_annotations
    try:
        cluster = allocator.load_redacted(files, packed.add, kept, own_policies=False, **snapshot.overrides)
    except allocator.InputError:
        deleting.discard(lease.job_id)
        raise
    skipped = cluster.objects.skipped
    snapshot.summary = {
        "skipped": [each.to_dict() for each in skipped[:MAX_SKIPPED_KEPT]],
        "skippedCount": len(skipped),
    }
    if packed.digests:
        snapshot.identity = services.identity(snapshot.cluster, snapshot.overrides, dump.joined(packed.digests))
    data = packed.finished()
    with lease.storing():
        parts.write(snapshot, Part.OBJECTS, data)
        snapshot.save(update_fields=["summary", "identity"])
    return cluster


class _PackedObjects:
    """A List as `pack` would give it, made an object at a time so that its text is never all in memory."""

    def __init__(self) -> None:
        self._compressor = zlib.compressobj(LEVEL)
        self._chunks = [self._compressor.compress(b'{"apiVersion":"v1","kind":"List","items":[')]
        self._is_empty = True
        self.digests: list[bytes] = []
        """Only for a dump that starts with the collector's record, since no collection can equal any other."""

    def add(self, raw: Row) -> None:
        if self.digests or (self._is_empty and dump.is_record(raw)):
            self.digests.append(dump.digest(raw))
        self._chunks.append(self._compressor.compress((b"" if self._is_empty else b",") + json.encode(raw)))
        self._is_empty = False

    def finished(self) -> bytes:
        return b"".join([*self._chunks, self._compressor.compress(b"]}"), self._compressor.flush()])


def _claims(cluster: allocator.Cluster, workloads: list[Row]) -> list[Row]:
    """A claim can be reserved for a pod that has ended or that the dump leaves out. Such a pod has no page."""
    known = {*cluster.running, *(f"{each['namespace']}/{each['name']}" for each in workloads if each["kind"] == "Pod")}
    return [
        row | {"absentPods": [pod for pod in row["pods"] if pod not in known]} for row in allocator.list_claims(cluster)
    ]
