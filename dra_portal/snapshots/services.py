import hashlib
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec
from django.core.exceptions import PermissionDenied, ValidationError
from django.core.files.uploadedfile import UploadedFile
from django.db import transaction
from django.db.models import Q, QuerySet
from django.http import Http404
from django.utils import timezone

import allocator
from dra_portal.accounts import audit
from dra_portal.accounts.models import User
from dra_portal.jobs import services as jobs
from dra_portal.jobs.models import UNFINISHED, State
from dra_portal.snapshots import access, cache, configuration, deleting, listings, pending, tenants
from dra_portal.snapshots.models import IMPORT, Cluster, Snapshot, Upload, this_second

LOOK_UP_SECONDS = 2.0


@transaction.atomic
def create_cluster(user: User, members: Iterable[User] | None = None, **fields: Any) -> Cluster:
    user.require_editor()
    if fields.get("kept_annotations"):
        user.require_admin()
    _delete_left_over(access.left_by_failed_uploads().filter(name__iexact=fields["name"]))
    cluster = _save(Cluster(**fields))
    if members is not None:
        user.require_admin()
        cluster.members.set(members)
    record_creation(user, cluster)
    return cluster


def record_creation(user: User | None, cluster: Cluster) -> None:
    """Also gives an editor access to the cluster that they have made."""
    if user and not user.is_admin:
        cluster.members.add(user)
    audit.record(user, "cluster.created", cluster.name, cluster.name, audit.changes({}, _members(cluster)))


def _members(cluster: Cluster) -> dict[str, set[str]]:
    return {"members": set(cluster.members.values_list("username", flat=True))}


@transaction.atomic
def change_cluster(user: User, cluster: Cluster, members: Iterable[User] | None = None, **fields: Any) -> Cluster:
    user.require_admin()
    before, had = {name: getattr(cluster, name) for name in fields}, _members(cluster)
    for name, value in fields.items():
        setattr(cluster, name, value)
    if members is not None:
        cluster.members.set(members)
    _save(cluster)
    changes = {"changed": audit.changes(before, fields), "access": audit.changes(had, _members(cluster))}
    for action, detail in changes.items():
        if detail:
            audit.record(user, f"cluster.{action}", cluster.name, cluster.name, detail)
    return cluster


def _check_name(name: str, path: str) -> None:
    if not name.isprintable():
        raise ValidationError({path: "A cluster's name is one line of printable text."})


def _delete_left_over(clusters: QuerySet[Cluster]) -> None:
    if clusters.exists():
        deleting.delete(clusters)


def _check_no_namesake(name: str, path: str, own: int = 0) -> None:
    """A new name that differs from another only in case is a slip, and would split the cluster's history."""
    alike = Cluster.objects.filter(name__iexact=name)
    if not alike.filter(name=name).exists() and alike.exclude(pk=own).exists():
        raise ValidationError(
            {path: "Another cluster has this name in other upper or lower case. Write it as it does."}
        )


def _save(cluster: Cluster) -> Cluster:
    _check_name(cluster.name, "name")
    _check_no_namesake(cluster.name, "name", cluster.pk or 0)
    cluster.provisional = False
    cluster.kept_annotations = sorted(set(cluster.kept_annotations))
    cluster.full_clean()
    cluster.save()
    return cluster


@transaction.atomic
def delete_cluster(user: User, cluster: Cluster) -> None:
    user.require_admin()
    audit.record(user, "cluster.deleted", cluster.name, cluster.name, f"snapshots: {cluster.snapshots.count()}")
    deleting.delete(Cluster.objects.filter(pk=cluster.pk))


@transaction.atomic
def delete_snapshot(user: User, snapshot: Snapshot) -> None:
    """Its runs go with it."""
    user.require_admin()
    _record(user, "deleted", snapshot)
    deleting.delete(Snapshot.with_copies.filter(pk=snapshot.pk))


@transaction.atomic
def pin(user: User, snapshot: Snapshot, pinned: bool) -> None:
    """Retention keeps a pinned snapshot. An admin can still delete it."""
    user.require_editor()
    tenants.require_whole(snapshot)
    row = Snapshot.objects.select_for_update().filter(pk=snapshot.pk)
    if (was := row.values_list("pinned", flat=True).first()) is None:
        raise Http404  # retention was quicker
    snapshot.pinned = pinned
    if was != pinned:
        row.update(pinned=pinned)
        _record(user, "pinned" if pinned else "unpinned", snapshot)


def _record(user: User | None, action: str, snapshot: Snapshot, detail: str = "") -> None:
    audit.record(user, f"snapshot.{action}", f"snapshot {snapshot.pk}", snapshot.cluster.name, detail)


def named_bytes(files: Iterable[UploadedFile]) -> list[allocator.NamedBytes]:
    return [allocator.NamedBytes(file.name or "upload", file.read()) for file in files]


def start_import(
    user: User,
    cluster_name: str,
    files: Sequence[allocator.NamedBytes],
    kubernetes: str | None = None,
    feature_gates: dict[str, bool] | None = None,
) -> Snapshot:
    """Stages the files and queues their import. Creates the cluster if it is new."""
    user.require_editor()
    if not any(file.data for file in files):
        raise ValidationError({"dump": "The dump is empty. Check that the command that made it succeeded."})
    chosen = configuration.checked(kubernetes, feature_gates)
    with transaction.atomic():
        return stage(user, _cluster_for_upload(user, cluster_name), files, chosen)


@transaction.atomic
def stage(
    user: User | None,
    cluster: Cluster,
    files: Sequence[allocator.NamedBytes],
    chosen: dict[str, Any],
    identity: str = "",
) -> Snapshot:
    """For callers that have checked the permission. No user is the portal's own collection."""
    snapshot = cluster.snapshots.create(job=jobs.submit(IMPORT, user), overrides=chosen, identity=identity)
    for file in files:
        Upload.objects.create(snapshot=snapshot, name=file.name[-255:], data=file.data)
    _record(user, "uploaded" if user else "collected", snapshot, f"bytes: {sum(len(file.data) for file in files)}")
    return snapshot


def unchanged(
    user: User,
    fingerprint: str,
    cluster_name: str,
    kubernetes: str | None = None,
    feature_gates: dict[str, bool] | None = None,
) -> Snapshot | None:
    """The snapshot that a push would only repeat, if there is one. It is marked as seen again."""
    user.require_editor()
    cluster = access.clusters(user).filter(name=cluster_name).first()
    return seen_again(cluster, configuration.checked(kubernetes, feature_gates), fingerprint) if cluster else None


def _cluster_for_upload(user: User, name: str) -> Cluster:
    _check_name(name, "cluster")
    # The user's own is used again, so that the failed import keeps its page.
    own = access.clusters(user).filter(name=name)
    _delete_left_over(access.left_by_failed_uploads().filter(name__iexact=name).exclude(pk__in=own))
    _check_no_namesake(name, "cluster")
    cluster, created = Cluster.objects.get_or_create({"provisional": True}, name=name)  # two uploads may race
    if created:
        record_creation(user, cluster)
    elif not access.clusters(user).contains(cluster):
        raise PermissionDenied("That cluster name is taken. Ask an admin for access, or choose another name.")
    return cluster


def explanation(snapshot: Snapshot, kind: str, namespace: str, name: str) -> dict[str, Any]:
    """The import's diagnosis of a stuck workload, or what any other pod of the snapshot was allocated."""
    wanted = {"kind": kind, "namespace": namespace, "name": name}
    if not all(wanted.values()) or (snapshot.tenant and namespace not in snapshot.namespaces):
        raise Http404
    if snapshot.job.succeeded:
        stuck = next(iter(cache.table(snapshot, listings.DIAGNOSIS).select(wanted)), None)
    else:
        stuck = pending.explanation(snapshot, wanted)
    if stuck:
        return stuck
    if kind != "Pod":
        raise Http404
    # The import has diagnosed every pod that needs a search, so this only reads the pod's claims.
    with cache.engine(snapshot) as cluster:
        control = allocator.Control(seconds=LOOK_UP_SECONDS)
        try:
            report = allocator.diagnose(cluster, pod=f"{namespace}/{name}"[:400], control=control)
        except allocator.InputError:
            raise Http404 from None
    return dict(tenants.readable(snapshot, report.to_dict()["workloads"][0]))


def report_of(snapshot: Snapshot, workload: dict[str, Any]) -> dict[str, Any]:
    """A report of one workload that can stand alone, with what was assumed about the snapshot."""
    summary = snapshot.summary
    return {
        "verdict": workload["verdict"],
        "kubernetes": summary["kubernetes"],
        "featureGates": summary["featureGates"],
        "errors": [],
        "caveats": summary["caveats"] + workload["caveats"],
        "workloads": [workload],
    }


def identity(cluster: Cluster, overrides: dict[str, Any], fingerprint: str) -> str:
    """The same objects under other settings, version or gates are another snapshot: the diagnosis may differ."""
    terms = [fingerprint, overrides, cluster.settings, cluster.kept_annotations]
    return hashlib.sha256(msgspec.json.encode(terms, order="sorted")).hexdigest()


def seen_again(cluster: Cluster, overrides: dict[str, Any], fingerprint: str) -> Snapshot | None:
    """The cluster's latest snapshot, marked as seen now, if it has this fingerprint."""
    latest = cluster.snapshots.filter(job__state__in=(*UNFINISHED, State.SUCCEEDED)).select_related("job").first()
    if latest is None or latest.identity != identity(cluster, overrides, fingerprint):
        return None
    latest.last_seen_at, latest.observed_at = timezone.now(), this_second()
    row = Snapshot.with_copies.filter(Q(pk=latest.pk) | Q(original=latest))
    return latest if row.update(last_seen_at=latest.last_seen_at, observed_at=latest.observed_at) else None
