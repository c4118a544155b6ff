"""An accepted job is never lost and never runs for ever, whatever happens to real processes."""

import random
import signal
import time

import pytest

from benchmarks.portal import POSTGRES, SETUP, SETUPS, eventually
from tests.portal.faults import CLAIM, DUMP, LEASE, SLOTS, Rig, signal_all, slow_dump
from tests.portal.server import alive, descendants


@pytest.fixture(scope="module")
def shared_rig(tmp_path_factory):
    with Rig.started(tmp_path_factory.mktemp("faults")) as rig:
        yield rig


@pytest.fixture
def rig(shared_rig):
    shared_rig.fill_up()
    return shared_rig


def test_long_jobs_in_every_slot_hold_up_no_what_if_and_cause_no_resends(rig):
    running = rig.fill_long_slots()
    waiting = [rig.submit("snapshots", DUMP) for _ in range(10)]
    overdue = time.monotonic() + 1.5 * LEASE
    while time.monotonic() < overdue:
        assert rig.api("POST", "runs/?cluster=prod&wait=30", CLAIM).status == 201
        time.sleep(0.5)
    assert [rig.state(url) for url in running + waiting] == ["running"] * len(running) + ["queued"] * 10
    assert len(rig.messages("long")) == 10
    rig.cancel(running)
    assert {rig.outcome(url) for url in waiting} == {("succeeded", 1)}


@pytest.mark.parametrize(
    "depth", [2, pytest.param(1, marks=pytest.mark.slow)], ids=["the job's process", "Celery's main process"]
)
def test_a_job_is_run_again_when_a_process_of_its_worker_is_killed(rig, depth):
    url = rig.start_import()
    signal_all(rig.level(depth))
    assert rig.outcome(url) == ("succeeded", 2)
    assert rig.outcome(rig.submit()) == ("succeeded", 1)


def test_jobs_outlast_every_worker_and_messages_that_arrive_twice_do_no_harm(rig):
    interrupted = rig.start_import()
    rig.kill_workers()
    later = [rig.submit(), rig.submit(), rig.submit("snapshots", DUMP)]
    eventually(lambda: rig.state(interrupted) == "queued")  # and not "running", though no worker is left to say so
    rig.await_workers(0)
    before = len(rig.messages("quick"))
    rig.repeat_messages()
    assert len(rig.messages("quick")) == 2 * before >= 4
    rig.fill_up()
    assert rig.outcome(interrupted) == ("succeeded", 2)
    eventually(lambda: not rig.messages("quick") and not rig.messages("long"))
    assert [rig.outcome(url) for url in later] == [("succeeded", 1)] * 3


def test_jobs_outlast_a_broker_that_is_down_and_comes_back_empty(rig):
    blockers = rig.fill_long_slots()
    forgotten = rig.submit("snapshots", DUMP)
    assert len(rig.messages("long")) == 1
    with rig.broker_down():
        assert rig.request("GET", "/readyz").json["broker"] == "unavailable"
        unsent = [rig.submit(), rig.submit("snapshots", DUMP)]
        rig.cancel(blockers)
    assert [rig.outcome(url) for url in (forgotten, *unsent)] == [("succeeded", 1)] * 3


@pytest.mark.skipif(SETUP != POSTGRES, reason="SQLite has no connections to lose")
def test_a_job_outlasts_its_connections_to_postgresql(rig):
    url = rig.start_import()
    others = "datname = current_database() AND pid <> pg_backend_pid()"
    assert len(rig.sql(f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE {others}")) > 2
    assert rig.finished(url)["state"] == "succeeded"
    assert rig.outcome(rig.submit()) == ("succeeded", 1)


@pytest.mark.skipif(SETUP == POSTGRES, reason="it is the same on both set-ups")
def test_a_worker_keeps_to_its_queue_and_its_time_limit_and_finishes_its_job_when_stopped(rig, monkeypatch):
    rig.kill_workers()
    monkeypatch.setitem(rig.env, "DRA_PORTAL_JOB_SECONDS", "2")
    rig.start_worker("--queue", "long")
    what_if, endless = rig.submit(), rig.start_import(500)
    worker = rig.workers[0]
    processes = descendants(worker.pid)
    worker.terminate()
    assert "Stopped at the limit of 2 s" in rig.finished(endless)["errors"][0]["message"]
    assert (worker.wait(30), rig.state(what_if)) == (0, "queued")
    eventually(lambda: not any(map(alive, processes)), 15)


@pytest.mark.slow
@pytest.mark.parametrize("setup", SETUPS)
def test_a_worker_keeps_all_its_slots_however_often_its_processes_are_killed(tmp_path, setup):
    rng, urls = random.Random(0), []
    with Rig.started(tmp_path, setup=setup) as rig:
        for _ in range(40):
            victims = [pid for pid in rig.level(2) if rng.random() < 0.5]
            urls += [rig.submit(), rig.submit("snapshots", DUMP)]
            time.sleep(rng.uniform(0, 0.03))  # about as a message is handed to its process
            signal_all(victims)
            time.sleep(rng.uniform(0, 0.5))
        assert_all_ended(rig, urls)
        rig.cancel(rig.fill_long_slots())


def assert_all_ended(rig, urls):
    ends = [rig.finished(url) for url in urls]
    failed = [each for each in ends if each["state"] != "succeeded"]
    assert all("each of 3 attempts" in each["errors"][0]["message"] for each in failed)
    assert len(failed) < len(ends) / 10
    assert {each["verdict"] for each in ends if "report" in each and each not in failed} == {"schedulable"}
    assert rig.sql("SELECT count(*) FROM snapshots_upload") == [(0,)]


def stop_a_worker(rig, rng):
    worker = rng.choice(rig.workers)
    worker.send_signal(rng.choice([signal.SIGTERM, signal.SIGKILL]))
    worker.wait(60)


def freeze(rig, rng):
    pids = rng.sample(found := rig.level(2), min(2, len(found)))
    signal_all(pids, signal.SIGSTOP)
    time.sleep(1.5 * LEASE)
    signal_all(pids, signal.SIGCONT)


def outage(rig, rng):
    with rig.broker_down():
        unsent = rig.submit()
        time.sleep(rng.uniform(0, 2 * LEASE))
    return unsent


HARMS = [
    lambda rig, rng: signal_all(pid for pid in rig.level(2) if rng.random() < 0.5),
    lambda rig, rng: signal_all(pid for pid in rig.level(1) if rng.random() < 0.5),
    lambda rig, rng: rig.kill_workers(),
    lambda rig, rng: rig.repeat_messages(),
    stop_a_worker,
    freeze,
    outage,
]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("setup", SETUPS)
def test_every_job_ends_under_faults_at_random(tmp_path, setup, seed):
    rng, urls = random.Random(seed), []
    with Rig.started(tmp_path, setup=setup) as rig:
        for harm in rng.sample(HARMS * 3, 3 * len(HARMS)):
            rig.fill_up()
            eventually(lambda: len(rig.level(2)) == 2 * SLOTS * rig.size)  # or there would be nothing to harm
            urls += [rig.submit() for _ in range(5)] + [rig.submit("snapshots", slow_dump(1), "slow")]
            time.sleep(rng.uniform(0, LEASE))
            urls += filter(None, [harm(rig, rng)])
        rig.fill_up()
        assert_all_ended(rig, urls)
