"""Trying a fix that an answer offers, as a run of its own."""

from typing import Any

from django.core.exceptions import PermissionDenied, ValidationError

import allocator
from dra_portal.accounts.models import User
from dra_portal.runs import services
from dra_portal.runs.models import Run
from dra_portal.snapshots import cache, terms
from dra_portal.snapshots import services as snapshots
from dra_portal.snapshots.models import Snapshot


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
    fix = _entry(snapshots.explanation(snapshot, **key)["fixes"], index, "fix.index")
    origin = {"run": None, "workload": key, "index": index, "summary": fix["summary"]}
    trial = Run(snapshot=snapshot, origin=origin, options={"settings": fix["settings"]} if fix.get("settings") else {})
    terms.copy(snapshot, trial)
    return services.submit(user, trial)


def _of_run(user: User, snapshot: Snapshot, pk: int, workload: int, index: int) -> Run:
    old = services.visible_runs(user).filter(snapshot=snapshot, pk=pk).first()
    if old is None or old.report is None:
        raise ValidationError({"fix.run": f"Snapshot {snapshot.pk} has no run {pk} with an answer."})
    if not services.may_read_text(user, old):
        raise PermissionDenied("Only the author of a what-if and admins can try its fixes, since they copy its text.")
    fix = _entry(_entry(old.report["workloads"], workload, "fix.workload")["fixes"], index, "fix.index")
    with cache.engine(snapshot, **old.overrides) as cluster:
        text, changes = allocator.fixed_whatif(cluster, old.manifests, fix, changes=old.options.get("changes"))
    origin = {"run": pk, "workload": workload, "index": index, "summary": fix["summary"]}
    options = old.overrides | old.options | {"changes": changes, "settings": old.own_settings | fix.get("settings", {})}
    return services.start_run(user, snapshot, text, origin=origin, like=old, **options)


def _entry(entries: list[dict[str, Any]], index: int, path: str) -> dict[str, Any]:
    if index >= len(entries):
        raise ValidationError({path: f"There are {len(entries)}, counted from 0."})
    return entries[index]


def stuck_workload_and_fix(run: Run) -> tuple[dict[str, Any], dict[str, Any]]:
    workload = snapshots.explanation(run.snapshot, **run.origin["workload"])
    return workload, workload["fixes"][run.origin["index"]]
