"""What retention keeps, and what goes with a deletion."""

from datetime import timedelta

from django.utils import timezone

from dra_portal.accounts.models import AuditEntry
from dra_portal.collecting import retention
from dra_portal.collecting.models import Collection
from dra_portal.collecting.tasks import retain
from dra_portal.jobs.models import Job
from dra_portal.jobs.services import progress
from dra_portal.runs.models import Run
from dra_portal.snapshots import services
from dra_portal.snapshots.models import Cluster, Part, Snapshot


def ago(days):
    return timezone.now() - timedelta(days=days)


def job(kind, state="succeeded", days=0):
    made = Job.objects.create(kind=kind, state=state, due_at=ago(-1), progress=progress(0, 0, ""))
    Job.objects.filter(pk=made.pk).update(created_at=ago(days))
    return made


def snapshot(cluster, days=0, state="succeeded", **fields):
    made = cluster.snapshots.create(job=job("import", state), **fields)
    Snapshot.objects.filter(pk=made.pk).update(created_at=ago(days))
    return made


def run(of, days=0, state="succeeded", origin=None):
    return Run.objects.create(snapshot=of, job=job("run", state, days), origin=origin and {"run": origin.pk})


def left(model):
    retain()
    assert Job.objects.count() == Snapshot.objects.count() + Run.objects.count()
    return list(model.objects.order_by("pk"))


def test_nothing_is_deleted_unless_a_limit_is_set(cast):
    old = [snapshot(cast.cluster, 900) for _ in range(3)]
    runs = [run(old[0], 900)]
    assert (left(Snapshot), left(Run)) == (old, runs)


def test_a_count_keeps_the_newest_of_each_cluster_the_pinned_and_those_of_runs(cast, settings, monkeypatch):
    monkeypatch.setattr(retention, "SNAPSHOTS_AT_ONCE", 1)
    settings.KEEP_SNAPSHOTS, cluster = 2, cast.cluster
    elsewhere = snapshot(Cluster.objects.create(name="lab"))
    gone, pinned, used, importing, failed = cast.snapshot(), *(snapshot(cluster) for _ in range(4))
    for each, state in ((importing, "running"), (failed, "failed")):
        Job.objects.filter(pk=each.job_id).update(state=state)
    newest = [snapshot(cluster), snapshot(cluster), snapshot(cluster, state="failed")]
    run(used)
    cast.browser(cast.editor).post(f"/snapshots/{pinned.pk}/pin/")
    assert left(Snapshot) == [elsewhere, pinned, used, importing, *newest] and not Part.objects.exists()
    details = AuditEntry.objects.filter(action="retention.deleted", cluster="prod").values_list("detail", flat=True)
    assert set(details) == {f"ids: {gone.pk}", f"ids: {failed.pk}"}
    assert [each["id"] for each in cast.api.get("snapshots/?pinned=true").json()["results"]] == [pinned.pk]
    assert cast.api.send("DELETE", f"snapshots/{pinned.pk}/pin/").json()["pinned"] is False
    assert pinned not in left(Snapshot)


def test_age_counts_from_when_a_snapshot_was_last_seen_and_spares_the_newest(cast, settings):
    settings.KEEP_SNAPSHOT_DAYS = 7
    snapshot(cast.cluster, 8)
    kept = [snapshot(cast.cluster, 30, last_seen_at=ago(1)), snapshot(cast.cluster, 6), snapshot(cast.cluster, 30)]
    snapshot(cast.cluster, 8, "failed")
    assert left(Snapshot) == kept
    settings.KEEP_SNAPSHOTS = 2
    assert left(Snapshot) == kept[1:]


def test_a_kept_run_keeps_the_runs_it_came_from_and_their_snapshot(cast, settings):
    settings.KEEP_SNAPSHOTS, settings.KEEP_RUN_DAYS = 1, 7
    unused, used, newest = (snapshot(cast.cluster) for _ in range(3))
    run(unused, 9, origin=run(unused, 9))
    waiting, first = run(newest, 9, "running"), run(used, 9)
    second = run(used, 8, origin=first)
    third = run(used, 1, origin=second)
    assert (left(Run), left(Snapshot)) == ([waiting, first, second, third], [used, newest])
    settings.KEEP_RUNS, last = 1, run(newest)
    assert (left(Run), left(Snapshot)) == ([waiting, last], [newest])


def test_deleting_by_hand_takes_the_jobs_too(cast):
    first, second = snapshot(cast.cluster), snapshot(cast.cluster)
    run(first)
    waiting = run(second, state="running")
    Collection.objects.create(cluster=cast.cluster, job=job("collect"), snapshot=first)
    services.delete_snapshot(cast.admin, first)
    assert Job.objects.count() == 3 and Collection.objects.get().snapshot is None
    services.delete_cluster(cast.admin, cast.cluster)
    assert list(Job.objects.values_list("pk", "state")) == [(waiting.job_id, "cancelled")]
    Job.objects.update(finished_at=ago(1))
    assert left(Job) == []
