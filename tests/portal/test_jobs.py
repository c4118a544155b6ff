import sys
import threading
import time
from datetime import timedelta

import pytest
from django.conf import settings
from django.db import OperationalError, connection
from django.db.models import F
from django.utils import timezone

import allocator
from benchmarks.portal import eventually
from dra_portal.celery import app
from dra_portal.jobs import queues, recovery, services
from dra_portal.jobs.execution import Lease, execute
from dra_portal.jobs.models import Job, State
from dra_portal.snapshots import cache
from dra_portal.snapshots.models import Part, Upload
from tests.portal import policy_samples, samples
from tests.portal.cast import Api, work_off


def reread(job):
    return Job.objects.get(pk=job.pk)


def let_time_pass():
    Job.objects.update(due_at=timezone.now() - timedelta(seconds=1))


def an_hour_passes():
    Job.objects.update(created_at=F("created_at") - timedelta(hours=1), due_at=F("due_at") - timedelta(hours=1))


def messages(queue="long"):
    return recovery.backlog()[queue]


def take_messages(count, queue="long"):
    with app.connection_for_read() as broker:
        for _ in range(count):
            broker.default_channel.basic_get(queue, no_ack=True)


@pytest.fixture(autouse=True)
def empty_queues():
    for queue in queues.NAMES:
        take_messages(messages(queue), queue)


def test_a_message_that_arrives_twice_is_worked_on_once(cast):
    job = cast.queued_snapshot().job
    assert Lease.claim(job.pk).attempt == 1
    assert Lease.claim(job.pk) is None


def test_a_job_whose_lease_ended_goes_to_another_worker_and_the_first_stores_nothing(cast):
    job = cast.queued_snapshot().job
    first = Lease.claim(job.pk)
    recovery.recover()
    assert reread(job).state == "running"
    let_time_pass()
    recovery.recover()
    assert Lease.claim(job.pk).attempt == 2
    with pytest.raises(allocator.Cancelled), first.finishing():
        pytest.fail("the first worker got to store its result")
    first.end(State.FAILED)
    assert reread(job).state == "running"


def test_a_job_that_keeps_killing_its_worker_fails_and_its_upload_goes(cast):
    job = cast.queued_snapshot().job
    for _ in range(3):
        Lease.claim(job.pk)
        let_time_pass()
        recovery.recover()
    assert reread(job).state == "failed"
    assert "each of 3 attempts" in reread(job).errors[0]["message"]
    assert not Upload.objects.exists()


def test_what_ifs_have_a_queue_of_their_own_and_every_other_kind_shares_one(cast):
    cast.queued_run(cast.snapshot())
    services.submit("a-kind-of-the-future", None)
    assert recovery.backlog() == {"quick": 1, "long": 2}


def test_a_queued_job_is_sent_again_once_when_its_message_is_lost(cast):
    cast.queued_snapshot()
    take_messages(1)
    recovery.recover()
    assert messages() == 0  # it may be on its way
    for _ in range(3):
        let_time_pass()
        recovery.recover()
        assert messages() == 1


def test_jobs_that_wait_their_turn_are_not_sent_again(cast):
    jobs = [services.submit("import", cast.editor) for _ in range(30)]
    for taken, job in enumerate(jobs[:5], 1):
        take_messages(1)
        Lease.claim(job.pk).end(State.SUCCEEDED)
        an_hour_passes()
        recovery.recover()
        assert messages() == 30 - taken


def test_a_job_whose_message_is_lost_is_not_overtaken_and_the_last_job_gets_a_new_one(cast):
    first = services.submit("import", cast.editor)
    take_messages(1)
    services.submit("import", cast.editor)
    take_messages(1)
    assert queues.next_job("long", ["import"]) == first
    Lease.claim(first.pk).end(State.SUCCEEDED)
    an_hour_passes()
    for _ in range(2):
        recovery.recover()
        assert messages() == 1


def test_users_take_turns_and_each_ones_jobs_run_in_order(cast):
    names = {services.submit("run", cast.editor).pk: f"a{number}" for number in range(4)}
    Lease.claim(min(names))
    names |= {services.submit("run", cast.colleague).pk: f"b{number}" for number in range(2)}
    names[services.submit("run", cast.viewer).pk] = "c0"
    services.end(min(names), State.SUCCEEDED)
    order = []
    while job := queues.next_job("quick", ["run", "import"]):
        Lease.claim(job.pk).end(State.SUCCEEDED)
        order.append(names[job.pk])
    assert order == ["b0", "c0", "a1", "b1", "a2", "a3"]


def test_a_what_if_whose_cluster_is_deleted_as_it_starts_is_cancelled_quietly(cast, monkeypatch, caplog):
    policy_samples.admins(cast)
    job, cluster = cast.queued_run(cast.snapshot()).job, cache.cluster

    def deleted_meanwhile(snapshot, **overrides):
        loaded = cluster(snapshot, **overrides)
        assert Api(cast.admin).send("DELETE", f"clusters/{cast.cluster.pk}/").status_code == 204
        return loaded

    monkeypatch.setattr(cache, "cluster", deleted_meanwhile)
    work_off()
    assert not Job.objects.filter(pk=job.pk).exclude(state="cancelled").exists() and "raised" not in caplog.text


def test_a_job_that_loses_the_database_is_tried_again(cast):
    def work(lease):
        raise OperationalError("server closed the connection unexpectedly")

    job = cast.queued_snapshot().job
    execute(job.pk, work)
    let_time_pass()
    recovery.recover()
    work_off()
    assert (reread(job).state, reread(job).attempt) == ("succeeded", 2)


def test_progress_shows_while_a_job_runs_and_cancelling_stops_it(cast):
    snapshot = cast.queued_snapshot()

    def work(lease):
        lease.step("Counting sheep")
        eventually(lambda: cast.api.get(f"snapshots/{snapshot.pk}/").json()["progress"]["text"] == "Counting sheep")
        assert cast.api.post(f"snapshots/{snapshot.pk}/cancel/").json()["state"] == "cancelled"
        for _ in range(200):
            time.sleep(0.05)
            lease.step("Still counting")
        reached_the_end.append(True)

    reached_the_end = []
    execute(snapshot.job_id, work)
    assert (reread(snapshot.job).state, reached_the_end) == ("cancelled", [])


def test_it_is_too_late_to_cancel_a_job_that_has_succeeded(cast):
    response = cast.api.post(f"snapshots/{cast.snapshot().pk}/cancel/")
    assert (response.status_code, response.json()["detail"]) == (
        409,
        "It is too late to cancel: the job has succeeded.",
    )


def test_a_crash_fails_the_job_without_quoting_the_input(cast, caplog):
    job = cast.queued_snapshot().job
    execute(job.pk, lambda lease: {}[samples.SECRET])
    assert reread(job).state == "failed"
    assert "KeyError" in caplog.text
    assert samples.SECRET not in caplog.text + str(reread(job).errors)
    assert not Upload.objects.exists()


def test_an_import_that_fails_late_leaves_no_part_behind(cast, monkeypatch):
    monkeypatch.setattr(allocator, "inventory", lambda cluster: 1 / 0)
    snapshot = cast.queued_snapshot()
    work_off()
    assert reread(snapshot.job).state == "failed"
    assert not Part.objects.exists()
    assert cast.api.get(f"snapshots/{snapshot.pk}/devices/").status_code == 409
    assert cast.api.get("clusters/").json()["results"][0]["newestSnapshot"] is None


def test_an_import_that_is_interrupted_after_redaction_resumes_without_the_upload(cast, monkeypatch):
    job = cast.queued_snapshot().job
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(allocator, "inventory", lambda cluster: sys.exit())
        work_off()
    Upload.objects.all().delete()  # as in a backup
    let_time_pass()
    recovery.recover()
    work_off()
    assert reread(job).state == "succeeded"


def test_deleting_a_snapshot_ends_the_what_ifs_that_wait_for_it(cast):
    snapshot = cast.snapshot()
    job = cast.queued_run(snapshot).job
    Api(cast.admin).send("DELETE", f"snapshots/{snapshot.pk}/")
    work_off()
    assert reread(job).state == "cancelled"


def test_waiters_take_no_more_than_half_the_web_threads(cast):
    job, outcomes = cast.queued_snapshot().job, []

    half = settings.WEB_THREADS // 2

    def wait():
        outcomes.append(services.wait(reread(job), 30))
        connection.close()

    threads = [threading.Thread(target=wait) for _ in range(settings.WEB_THREADS)]
    for thread in threads:
        thread.start()
    eventually(lambda: len(outcomes) >= half, 20)
    services.cancel(cast.editor, job)
    for thread in threads:
        thread.join()
    assert outcomes == [False] * half + [True] * half
