from collections.abc import Iterable, Sequence
from typing import Any

from django.core.exceptions import PermissionDenied, ValidationError
from django.core.files.uploadedfile import UploadedFile
from django.db import transaction
from django.http import Http404

import allocator
from dra_portal.accounts.models import User
from dra_portal.jobs import services as jobs
from dra_portal.jobs.models import UNFINISHED, State
from dra_portal.snapshots import access, cache, listings, overrides
from dra_portal.snapshots.models import Cluster, Snapshot, Upload

IMPORT = "import"
LOOK_UP_SECONDS = 2.0


@transaction.atomic
def create_cluster(user: User, members: Iterable[User] | None = None, **fields: str) -> Cluster:
    user.require_editor()
    cluster = _save(Cluster(**fields))
    if members is not None:
        user.require_admin()
        cluster.members.set(members)
    _admit_creator(user, cluster)
    return cluster


def _admit_creator(user: User, cluster: Cluster) -> None:
    if not user.is_admin:
        cluster.members.add(user)


@transaction.atomic
def change_cluster(user: User, cluster: Cluster, members: Iterable[User] | None = None, **fields: str) -> Cluster:
    user.require_admin()
    for name, value in fields.items():
        setattr(cluster, name, value)
    if members is not None:
        cluster.members.set(members)
    return _save(cluster)


def _check_name(name: str, path: str) -> None:
    if not name.isprintable():
        raise ValidationError({path: "A cluster's name is one line of printable text."})


def _save(cluster: Cluster) -> Cluster:
    _check_name(cluster.name, "name")
    cluster.full_clean()
    cluster.save()
    return cluster


@transaction.atomic
def delete_cluster(user: User, cluster: Cluster) -> None:
    user.require_admin()
    for job_id in cluster.snapshots.filter(job__state__in=UNFINISHED).values_list("job", flat=True):
        jobs.end(job_id, State.CANCELLED)
    cluster.delete()


@transaction.atomic
def delete_snapshot(user: User, snapshot: Snapshot) -> None:
    """Its runs go with it."""
    user.require_admin()
    jobs.end(snapshot.job_id, State.CANCELLED)
    snapshot.delete()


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
    chosen = overrides.checked(kubernetes, feature_gates)
    with transaction.atomic():
        cluster = _cluster_for_upload(user, cluster_name)
        snapshot = cluster.snapshots.create(job=jobs.submit(IMPORT, user), overrides=chosen)
        for file in files:
            Upload.objects.create(snapshot=snapshot, name=file.name[-255:], data=file.data)
    return snapshot


def _cluster_for_upload(user: User, name: str) -> Cluster:
    _check_name(name, "cluster")
    cluster, created = Cluster.objects.get_or_create(name=name)  # two uploads may race to create it
    if created:
        _admit_creator(user, cluster)
    elif not access.clusters(user).contains(cluster):
        raise PermissionDenied("That cluster name is taken. Ask an admin for access, or choose another name.")
    return cluster


def explanation(snapshot: Snapshot, kind: str, namespace: str, name: str) -> dict[str, Any]:
    """The import's diagnosis of a stuck workload, or what any other pod of the snapshot was allocated."""
    wanted = {"kind": kind, "namespace": namespace, "name": name}
    if all(wanted.values()) and (stuck := cache.table(snapshot, listings.DIAGNOSIS).select(wanted)):
        return stuck[0]
    if kind != "Pod":
        raise Http404
    # The import has diagnosed every pod that needs a search, so this only reads the pod's claims.
    with cache.engine(snapshot) as cluster:
        control = allocator.Control(seconds=LOOK_UP_SECONDS)
        try:
            report = allocator.diagnose(cluster, pod=f"{namespace}/{name}"[:400], control=control)
        except allocator.InputError:
            raise Http404 from None
    return dict(report.to_dict()["workloads"][0])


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
