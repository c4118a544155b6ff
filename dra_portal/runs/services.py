"""Starting what-ifs, trying fixes, and who may read them."""

from typing import Any

from django.conf import settings
from django.core.exceptions import PermissionDenied, ValidationError
from django.db import transaction
from django.db.models import QuerySet
from django.http import Http404

import allocator
from dra_portal.accounts.models import User
from dra_portal.common.errors import refusals_as_invalid
from dra_portal.diagnoses.services import in_force
from dra_portal.jobs import services as jobs
from dra_portal.runs.models import Run
from dra_portal.snapshots import access, cache, configuration, tenants, terms
from dra_portal.snapshots import services as snapshots
from dra_portal.snapshots.models import Snapshot

SIMULATE = "run"
WITHHELD = "# Only the author and admins can read the changed YAML.\n"


def visible_runs(user: User) -> QuerySet[Run]:
    runs = Run.objects.filter(snapshot__in=access.snapshots(user).values("pk"))
    return runs.select_related("snapshot__cluster", "job__created_by")


def listed_runs(user: User) -> QuerySet[Run]:
    """Without the columns that can be large."""
    return visible_runs(user).defer("manifests", "report", "options", "overrides", "snapshot__summary")


def may_read_text(user: User, run: Run) -> bool:
    return user.is_admin or run.job.created_by_id == user.pk


def report_for(user: User, run: Run) -> dict[str, Any] | None:
    """An edit fix carries the changed YAML, which is the author's text. Other readers get the patch alone."""
    report: dict[str, Any] | None = run.report
    if report is None or may_read_text(user, run):
        return report
    workloads = [each | {"fixes": list(map(_without_yaml, each["fixes"]))} for each in report["workloads"]]
    return report | {"workloads": workloads}


def _without_yaml(fix: dict[str, Any]) -> dict[str, Any]:
    if "steps" in fix:
        return fix | {"steps": list(map(_without_yaml, fix["steps"]))}
    return fix | {"yaml": WITHHELD} if "yaml" in fix else fix


def find_snapshot(user: User, snapshot: int | None, cluster: str | None) -> Snapshot:
    """The snapshot with this id, or else the newest of the cluster with this name."""
    if snapshot is not None:
        try:
            found = access.snapshot(user, snapshot, wait=True)
        except Http404:
            raise ValidationError({"snapshot": f"There is no snapshot {snapshot} that you have access to."}) from None
        if cluster and found.cluster.name != cluster:
            raise ValidationError({"cluster": f"Snapshot {snapshot} is of {found.cluster.name}, not of {cluster}."})
        return found
    if not cluster:
        raise ValidationError({"snapshot": "Give `snapshot`, an id, or `cluster`, a name."})
    latest = access.latest_snapshot(user, access.reachable_clusters(user).filter(name=cluster).first(), wait=True)
    if latest is None:
        raise ValidationError({"cluster": f"No cluster {cluster} that you have access to has an imported snapshot."})
    return latest


def start_run(
    user: User,
    snapshot: Snapshot,
    manifests: str = "",
    *,
    kubernetes: str | None = None,
    feature_gates: dict[str, bool] | None = None,
    origin: dict[str, Any] | None = None,
    like: Run | None = None,
    **options: Any,
) -> Run:
    """Queues a what-if. `options` are keyword arguments of `allocator.simulate`, such as `node` and `changes`.

    It is asked under the cluster's present terms, or under those of the run that it is `like`.
    """
    user.require_editor()
    cache.require_imported(snapshot)
    if not manifests.strip() and not options.get("changes"):
        raise ValidationError({"manifests": "Give manifests to place, or changes to the cluster, or both."})
    check_length(manifests)
    if len(snapshot.namespaces) == 1:
        options["namespace"] = options.get("namespace") or snapshot.tenant
    run = Run(
        snapshot=snapshot,
        manifests=allocator.blank_secrets(manifests),
        overrides=configuration.checked(kubernetes, feature_gates),
        options={name: value for name, value in options.items() if value},
        origin=origin,
    )
    if like:
        terms.copy(like, run)
        return submit(user, run)
    with refusals_as_invalid(configuration.by_setting):
        allocator.check_settings(None, run.options.get("requester"))
    if run.own_settings:
        run.options["settings"] = configuration.checked_settings(snapshot.cluster.settings, run.own_settings)
    terms.record(run, snapshot.cluster, in_force(tenants.cluster_of(snapshot)))
    return submit(user, run)


def check_length(manifests: str) -> None:
    if len(manifests) > settings.MAX_MANIFEST_BYTES:
        limit = settings.MAX_MANIFEST_BYTES // 2**20
        raise ValidationError({"manifests": f"The manifests are longer than the limit of {limit} MiB."})


def submit(user: User, run: Run) -> Run:
    with transaction.atomic():
        run.job = jobs.submit(SIMULATE, user)
        run.save()
    return run


def start(
    user: User,
    snapshot: Snapshot,
    index: int,
    *,
    run: int | None = None,
    workload: int | None = None,
    kind: str = "",
    namespace: str = "",
    name: str = "",
) -> Run:
    """Tries fix `index` of a run's workload, or else of the snapshot's stuck workload with this name."""
    user.require_editor()
    if run is not None:
        return _of_run(user, snapshot, run, workload or 0, index)
    key = {"kind": kind or "Pod", "namespace": namespace, "name": name}
    fix = _fix(snapshots.explanation(snapshot, **key), index)
    origin = {"run": None, "workload": key, "index": index, "summary": fix["summary"]}
    trial = Run(snapshot=snapshot, origin=origin, options={"settings": fix["settings"]} if fix.get("settings") else {})
    terms.copy(snapshot, trial)
    return submit(user, trial)


def _of_run(user: User, snapshot: Snapshot, pk: int, workload: int, index: int) -> Run:
    old = visible_runs(user).filter(snapshot=snapshot, pk=pk).first()
    if old is None or old.report is None:
        raise ValidationError({"fix.run": f"Snapshot {snapshot.pk} has no run {pk} with an answer."})
    if not may_read_text(user, old):
        raise PermissionDenied("Only the author of a what-if and admins can try its fixes, since they copy its text.")
    fix = _fix(_entry(old.report["workloads"], workload, "fix.workload"), index)
    with cache.engine(snapshot, **old.overrides) as cluster:
        given = {name: old.options.get(name) for name in ("changes", "namespace")}
        text, changes = allocator.fixed_whatif(cluster, old.manifests, fix, **given)
    origin = {"run": pk, "workload": workload, "index": index, "summary": fix["summary"]}
    options = old.overrides | old.options | {"changes": changes, "settings": old.own_settings | fix.get("settings", {})}
    return start_run(user, snapshot, text, origin=origin, like=old, **options)


def _fix(workload: dict[str, Any], index: int) -> dict[str, Any]:
    fix = _entry(workload["fixes"], index, "fix.index")
    if fix.get("forAnAdmin"):
        raise PermissionDenied("This fix involves another tenant. Ask an admin.")
    return fix


def _entry(entries: list[dict[str, Any]], index: int, path: str) -> dict[str, Any]:
    if index >= len(entries):
        raise ValidationError({path: f"There are {len(entries)}, counted from 0."})
    return entries[index]


def stuck_workload_and_fix(run: Run) -> tuple[dict[str, Any], dict[str, Any]]:
    workload = snapshots.explanation(run.snapshot, **run.origin["workload"])
    return workload, workload["fixes"][run.origin["index"]]
