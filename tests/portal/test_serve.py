"""The server and its worker as processes."""

import os
import signal
import stat
from urllib.parse import urlsplit

import pytest

from benchmarks.portal import POSTGRES, SETUP, eventually
from benchmarks.servers import Redis
from tests.needs import program
from tests.portal import samples
from tests.portal.server import Portal, alive, descendants

DUMP = samples.dump(samples.cluster())
CLAIM = samples.text(samples.claim())


def start_slow_run(portal):
    portal.upload("slow", samples.dump(samples.cluster(1, gpus=32)))
    url = portal.api("POST", "runs/?cluster=slow", samples.slow_workload()).headers["Location"]
    eventually(lambda: portal.api("GET", url).json["state"] == "running")
    return url


def test_the_demo_has_a_stuck_pod_for_each_cause_that_it_means_to_show(portal, demo):
    assert [portal.api("GET", f"snapshots/{each}/").json["skipped"] for each in demo] == [[]] * 5
    stuck = portal.everything(f"snapshots/{demo[0]}/diagnosis/")
    meant = {
        "fine-tune": "DevicesInUse",
        "pretrain": "TooFewDevices",
        "rdma-blackwell": "ConstraintUnsatisfied",
        "ring": "ConstraintUnsatisfied",
        "low-latency": "ConstraintUnsatisfied",
        "numa-local": "AttributeMissing",
        "actor-critic": "RequestsCompete",
        "whole-node": "NodeTainted",
        "burn-in": "DeviceTainted",
        "rocm-port": "PoolIncomplete",
        "evaluate": "SelectorMismatch",
        "ranker": "SelectorError",
        "transcode": "InsufficientResources",
        "legacy": "ClassNotFound",
        "router": "CapacityExhausted",
        "large-notebook": "CountersExhausted",
        "restarted": "TemplateNotFound",
    }
    assert {each["name"]: each["cause"]["code"] for each in stuck if each["name"] in meant} == meant


def test_chunked_bodies_are_read_and_waiting_gives_the_finished_run(portal):
    assert portal.upload("chunked", iter([DUMP[:100], DUMP[100:]]))["state"] == "succeeded"
    reply = portal.api("POST", "runs/?cluster=chunked&wait=30", iter([CLAIM.encode()]))
    assert (reply.status, reply.json["report"]["verdict"]) == (201, "schedulable")


def test_cancelling_a_search_frees_its_worker(portal):
    slots = 4 if SETUP == POSTGRES else 2
    urls = [start_slow_run(portal)]
    urls += [
        portal.api("POST", "runs/?cluster=slow", samples.slow_workload()).headers["Location"] for _ in range(slots - 1)
    ]
    eventually(lambda: portal.api("GET", urls[-1]).json["state"] == "running")
    assert portal.api("POST", "runs/?cluster=slow&wait=0.2", CLAIM).status == 202
    assert [portal.api("POST", f"{url}cancel/").json["state"] for url in urls] == ["cancelled"] * slots
    assert portal.api("POST", "runs/?cluster=slow&wait=10", CLAIM).status == 201
    assert portal.api("GET", urls[0]).json["report"] is None


def test_the_home_holds_no_password_or_token(portal):
    assert portal.request("GET", "/readyz").status == 200
    assert portal.files_holding(portal.token) == []
    assert portal.files_holding(portal.password) == ["serve.log"]


def test_a_port_in_use_and_a_bad_setting_are_named(portal, own_portal):
    taken = own_portal.command("serve", "--port", str(urlsplit(portal.url).port))
    assert taken.returncode == 1 and "Choose another with --port" in taken.stderr
    own_portal.env["DRA_PORTAL_WORKERS"] = "many"
    assert (
        own_portal.command("serve").stderr
        == "dra-portal: DRA_PORTAL_WORKERS must be a whole number above zero, not 'many'.\n"
    )


@pytest.mark.skipif(SETUP == POSTGRES, reason="it is about the files in the home")
def test_jobs_survive_a_restart_and_the_worker_never_outlives_the_server(tmp_path):
    portal = Portal(tmp_path)
    portal.env["DRA_PORTAL_LEASE_SECONDS"] = "3"
    assert portal.token.startswith("dra_")  # on a fresh home, before any start
    modes = [stat.S_IMODE((portal.home / name).stat().st_mode) for name in ("", "secret-key", "portal.sqlite3")]
    assert modes == [0o700, 0o600, 0o600]
    with portal.serving("--no-worker"):
        kept, dropped = (portal.api("POST", "snapshots/?cluster=a", DUMP).json["id"] for _ in range(2))
        assert portal.files_holding(samples.SECRET)
        portal.api("POST", f"snapshots/{dropped}/cancel/")
    for message in (portal.home / "broker").rglob("*.msg"):
        message.unlink()
    for stop in (signal.SIGTERM, signal.SIGKILL):
        with portal.serving() as server:
            assert "with the password" not in portal.log.read_text()
            assert portal.finished(f"snapshots/{kept}/")["state"] == "succeeded"
            assert portal.api("POST", "runs/?cluster=a&wait=30", CLAIM).status == 201
            assert portal.files_holding(samples.SECRET) == []
            workers = descendants(server.pid)
            assert len(workers) >= 3
            server.send_signal(stop)
            eventually(lambda workers=workers: not any(map(alive, workers)), 15)


@pytest.mark.skipif(SETUP == POSTGRES, reason="the second worker would take the job")
def test_serve_replaces_a_worker_that_is_killed_in_the_middle_of_a_job(own_portal):
    portal = own_portal
    portal.env |= {"DRA_PORTAL_LEASE_SECONDS": "2", "DRA_PORTAL_SEARCH_SECONDS": "2"}
    with portal.serving() as server:
        url = start_slow_run(portal)
        os.killpg(descendants(server.pid)[0], signal.SIGKILL)
        run = portal.finished(url)
        assert (run["state"], run["report"]["verdict"]) == ("succeeded", "unknown")
        assert "Starting another" in portal.log.read_text()


@pytest.mark.skipif(SETUP == POSTGRES, reason="it is about SQLite with Redis")
def test_a_portal_that_starts_before_redis_loses_no_job(own_portal):
    program("redis-server")
    portal, redis = own_portal, Redis()
    portal.env |= {"REDIS_URL": redis.url, "DRA_PORTAL_LEASE_SECONDS": "2"}
    with portal.serving():
        assert portal.request("GET", "/readyz").json["broker"] == "unavailable"
        accepted = portal.api("POST", "snapshots/?cluster=a", DUMP).expecting(202)
        redis.start()
        assert portal.finished(accepted.headers["Location"])["state"] == "succeeded"
        assert portal.api("POST", "runs/?cluster=a&wait=30", CLAIM).json["verdict"] == "schedulable"
    redis.remove()
    assert list((portal.home / "broker").iterdir()) == []
    assert portal.files_holding(redis.password) == []
