"""The import job: redact the upload, then work out everything that the snapshot's pages show."""

from collections import Counter
from typing import Any

import allocator
from dra_portal.collector.dump import fingerprint, is_record
from dra_portal.common.fields import pack
from dra_portal.diagnoses.services import in_force
from dra_portal.jobs.execution import Lease, job_kind
from dra_portal.policies import impact
from dra_portal.snapshots import cache, deleting, listings, queues, services, stuck, terms
from dra_portal.snapshots.models import Cluster, Part, Snapshot
from dra_portal.snapshots.stuck import digest
from dra_portal.snapshots.tables import Row
from dra_portal.stages import catalogues

MAX_SKIPPED_KEPT = 100


@job_kind(services.IMPORT)
def import_snapshot(lease: Lease) -> None:
    snapshot = Snapshot.objects.get(job=lease.job_id)
    if not snapshot.parts.filter(name=Part.OBJECTS).exists():  # an earlier attempt may have got this far
        _redact(lease, snapshot)
    lease.step("Loading the cluster")
    cluster = cache.cluster(snapshot)
    lease.step("Learning instance types")
    owner = Cluster.objects.get(pk=snapshot.cluster_id)
    catalogues.learn(owner, cluster)
    with lease.storing():
        snapshot.save(update_fields=terms.record(snapshot, owner, in_force(owner)))
        _file_by_collection_time(snapshot, cluster)
    lease.step("Explaining stuck workloads")
    under = terms.arguments(snapshot)
    report = allocator.diagnose(cluster, control=lease.control(), **under).to_dict()
    workloads = stuck.with_workloads(report["workloads"])
    lease.step("Counting devices")
    inventory = allocator.inventory(cluster)
    lists = {
        listings.DIAGNOSIS: workloads,
        listings.FINDINGS: report["findings"],
        listings.DEVICES: allocator.list_devices(cluster),
        listings.NODES: sorted(allocator.list_nodes(cluster), key=lambda row: allocator.natural_key(row["name"])),
        listings.POOLS: allocator.list_pools(cluster),
        listings.CLASSES: allocator.list_classes(cluster),
        listings.CLAIMS: _claims(cluster, workloads),
        listings.QUEUES: queues.rows(cluster, under["settings"], workloads),
    } | {listing: inventory[listing.name] for listing in listings.INVENTORY.values()}
    lease.step("Saving")
    parts = [Part(snapshot=snapshot, name=listing.name, data=pack(rows)) for listing, rows in lists.items()]
    snapshot.summary |= _summary(report, lists) | {
        "inventoryNotes": inventory["notes"],
        "freeUncertainty": inventory["uncertainty"],
    }
    snapshot.summary |= digest(workloads, inventory["byClass"]) | {
        "queues": len(lists[listings.QUEUES]) if cluster.uses_kueue else None,
        "nodePools": len(cluster.objects.of_kind("NodePool")),
    }
    with lease.finishing():
        Part.objects.bulk_create(parts)
        snapshot.save(update_fields=["summary"])
        Cluster.objects.filter(pk=owner.pk, provisional=True).update(provisional=False)
        impact.audit(snapshot)


def _file_by_collection_time(snapshot: Snapshot, cluster: allocator.Cluster) -> None:
    """A time in the future would make the snapshot the latest until then, so none counts as later than the upload."""
    if cluster.collected_at:
        time = min(cluster.collected_at, snapshot.created_at).replace(microsecond=0)
        row = Snapshot.objects.filter(pk=snapshot.pk)
        row.update(collected_at=time)
        row.filter(last_seen_at=None).update(observed_at=time)


def _redact(lease: Lease, snapshot: Snapshot) -> None:
    """Swaps the upload for its redacted objects. The upload is gone before anyone can see the job end."""
    lease.step("Reading the dump")
    try:
        files = [allocator.NamedBytes(file.name, bytes(file.data)) for file in snapshot.uploads.order_by("pk")]
        read = allocator.read_snapshot(files, snapshot.cluster.kept_annotations)
    except allocator.InputError:
        deleting.discard(lease.job_id)
        raise
    objects = pack({"apiVersion": "v1", "kind": "List", "items": read.objects})
    snapshot.summary = {"skipped": read.skipped[:MAX_SKIPPED_KEPT], "skippedCount": len(read.skipped)}
    if any(map(is_record, read.objects)):  # no collection can equal any other dump
        snapshot.identity = services.identity(snapshot.cluster, snapshot.overrides, fingerprint(read.objects))
    with lease.storing():
        snapshot.parts.create(name=Part.OBJECTS, data=objects)
        snapshot.save(update_fields=["summary", "identity"])
        deleting.discard(lease.job_id)


def _claims(cluster: allocator.Cluster, workloads: list[Row]) -> list[Row]:
    """A claim can be reserved for a pod that has ended or that the dump leaves out. Such a pod has no page."""
    known = {*cluster.running, *(f"{each['namespace']}/{each['name']}" for each in workloads if each["kind"] == "Pod")}
    return [
        row | {"absentPods": [pod for pod in row["pods"] if pod not in known]} for row in allocator.list_claims(cluster)
    ]


def _summary(report: dict[str, Any], lists: dict[listings.Listing, Any]) -> dict[str, Any]:
    own_caveats = {caveat["message"] for workload in report["workloads"] for caveat in workload["caveats"]}
    return {
        "verdict": report["verdict"],
        "cause": report["cause"],
        "kubernetes": report["kubernetes"],
        "featureGates": report["featureGates"],
        "caveats": [caveat for caveat in report["caveats"] if caveat["message"] not in own_caveats],
        "counts": {listing.name: len(lists[listing]) for listing in listings.TOP_LEVEL},
        "severities": Counter(finding["severity"] for finding in report["findings"]),
    }
