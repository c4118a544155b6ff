import sys
import threading
import time
from datetime import timedelta

import pytest
from django.conf import settings
from django.db import connection
from django.utils import timezone

import allocator
from benchmarks.portal import eventually
from dra_portal.jobs import services
from dra_portal.jobs.execution import Lease, execute
from dra_portal.jobs.models import Job, State
from dra_portal.snapshots.models import Part, Upload
from tests.portal import samples
from tests.portal.cast import Api, work_off


def reread(job):
    return Job.objects.get(pk=job.pk)


def let_time_pass():
    Job.objects.update(due_at=timezone.now() - timedelta(seconds=1))


def messages():
    return len(list((settings.HOME / "broker").glob("*.msg")))


def test_a_message_that_arrives_twice_is_worked_on_once(cast):
    job = cast.queued_snapshot().job
    assert Lease.claim(job.pk).attempt == 1
    assert Lease.claim(job.pk) is None


def test_a_job_whose_lease_ended_goes_to_another_worker_and_the_first_stores_nothing(cast):
    job = cast.queued_snapshot().job
    first = Lease.claim(job.pk)
    services.recover(at_start=True)
    assert reread(job).state == "running"
    let_time_pass()
    services.recover()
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
        services.recover()
    assert reread(job).state == "failed"
    assert "each of 3 attempts" in reread(job).errors[0]["message"]
    assert not Upload.objects.exists()


def test_a_queued_job_is_sent_again_in_case_its_message_was_lost(cast):
    cast.queued_snapshot()
    before = messages()
    services.recover()
    assert messages() == before
    let_time_pass()
    services.recover()
    assert messages() == before + 1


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
    assert not Upload.objects.exists()
    let_time_pass()
    services.recover()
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


def test_metrics_count_jobs(cast):
    cast.snapshot()
    cast.queued_snapshot()
    text = cast.browser(cast.viewer).get("/metrics").text
    assert 'dra_portal_jobs{kind="import",state="queued"} 1.0' in text
    assert 'dra_portal_job_seconds_count{kind="import"} 1.0' in text
