"""A tenant's copy of a snapshot. It is made when they first ask for it, and all their answers come from it."""

from datetime import timedelta
from functools import lru_cache
from typing import Any, TypeVar

from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.db.models import Q
from django.utils import timezone
from django.utils.crypto import salted_hmac
from msgspec import Raw, Struct, json

import allocator
from dra_portal.common.fields import pack
from dra_portal.jobs import services as jobs
from dra_portal.jobs.models import UNFINISHED, State
from dra_portal.snapshots import parts
from dra_portal.snapshots.models import IMPORT, Cluster, ContentsKey, Part, Snapshot
from dra_portal.snapshots.tables import Row

T = TypeVar("T")
WAIT_SECONDS = 20
TIMES = ("created_at", "collected_at", "last_seen_at", "observed_at")
_RETRIED_AFTER = timedelta(minutes=1)
_ASK_AN_ADMIN = "Ask an admin. There is a fix that involves another tenant's workloads."
_DEPENDS_ON_OTHERS = "The answer depends on details of another tenant that are hidden from you. Ask an admin."


class _List(Struct):
    items: list[Raw]


def copy_for(original: Snapshot, tenant: str, wait: bool = False) -> Snapshot:
    usable = Q(job__state__in=(*UNFINISHED, State.SUCCEEDED)) | Q(job__finished_at__gt=timezone.now() - _RETRIED_AFTER)
    copies = Snapshot.with_copies.filter(usable, original=original, tenant=tenant).select_related("cluster", "job")
    if not copies.exists():
        with transaction.atomic():
            Cluster.objects.select_for_update(no_key=True).filter(pk=original.cluster_id).first()
            if not copies.exists():
                own = {"original": original, "tenant": tenant, "overrides": original.overrides}
                made = Snapshot.with_copies.create(cluster_id=original.cluster_id, job=jobs.submit(IMPORT, None), **own)
                Snapshot.with_copies.filter(pk=made.pk).update(**{name: getattr(original, name) for name in TIMES})
    job = copies[0].job
    if wait and not job.finished:
        jobs.wait(job, WAIT_SECONDS)
    return copies[0]


def cluster_of(snapshot: Snapshot) -> Cluster:
    """Its cluster as it is now, for its tenant if it has one."""
    cluster = Cluster.objects.get(pk=snapshot.cluster_id)
    cluster.tenant = snapshot.tenant
    return cluster


def require_whole(snapshot: Snapshot) -> None:
    if snapshot.tenant:
        raise PermissionDenied("This concerns the whole cluster, and you see only your namespaces. Ask an admin.")


def objects_for(copy: Snapshot) -> tuple[bytes, bytes]:
    """The JSON of a copy's objects, and its part NEIGHBOURS, packed."""
    items = json.decode(parts.read(copy.whole_id, Part.OBJECTS), type=_List).items
    objects = allocator.TenantObjects(lambda: map(json.decode, items), copy.namespaces, _secret(copy.cluster_id))
    text = json.encode({"apiVersion": "v1", "kind": "List", "items": [Raw(json.encode(each)) for each in objects]})
    return text, pack(sorted(objects.neighbours.names))


def unnamed(cluster: Cluster, value: T) -> T:
    """Settings or policies of a cluster, for its `tenant`: without the names of other namespaces."""
    if not cluster.tenant:
        return value
    copies = Snapshot.with_copies.filter(cluster=cluster, tenant=cluster.tenant, parts__name=Part.NEIGHBOURS)
    latest = copies.defer("summary").first()
    owned = set(cluster.owned_namespaces.values_list("name", flat=True)) - set(cluster.tenant.split(","))
    names = owned.union(_neighbours(latest.contents_key) if latest else ())
    hidden: T = allocator.Neighbours(_secret(cluster.pk), names).unnamed(value)
    return hidden


@lru_cache(64)
def _neighbours(key: ContentsKey) -> list[str]:
    return json.decode(parts.read(key[0], Part.NEIGHBOURS), type=list[str])


def _secret(cluster_id: int) -> bytes:
    return salted_hmac("tenants", str(cluster_id), algorithm="sha256").digest()


def readable(snapshot: Snapshot, value: T) -> T:
    """JSON from a snapshot. For a tenant, each pseudonym in it reads `another tenant`."""
    return allocator.without_pseudonyms(value) if snapshot.tenant else value


def checked(workloads: list[Row], on_the_whole: list[Row]) -> list[Row]:
    """A copy's answers, for its tenant. One whose verdict is another on the whole snapshot becomes `unknown`."""
    real = {_key(each): each["verdict"] for each in on_the_whole}
    return [
        _with_own_fixes(each) if real.get(_key(each), each["verdict"]) == each["verdict"] else _undecided(each)
        for each in workloads
    ]


def _key(workload: Row) -> tuple[str, str, str]:
    return workload["kind"], workload["namespace"], workload["name"]


def _with_own_fixes(workload: Row) -> Row:
    own = [each for each in workload["fixes"] if not allocator.names_a_neighbour(json.encode(each).decode())]
    if len(own) == len(workload["fixes"]):
        return workload
    for_an_admin = {
        "kind": "cluster",
        "summary": _ASK_AN_ADMIN,
        "verdict": "schedulable",
        "node": "",
        "forAnAdmin": True,
    }
    return workload | {"fixes": [*own, for_an_admin | {"changes": [], "commands": []}]}


def _undecided(workload: Row) -> Row:
    nothing: dict[str, Any] = {
        key: [] for key in ("fixes", "placements", "feasibleNodes", "nodeGroups", "choices", "nextSteps")
    }
    nothing |= dict.fromkeys(("cause", "waitingHelps", "schedulerMessage", "preemption", "decidedBy"))
    replicas = workload["replicas"] | {"placed": 0}
    return workload | nothing | {"verdict": "unknown", "summary": _DEPENDS_ON_OTHERS, "replicas": replicas}
