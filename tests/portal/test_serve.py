"""The server and its worker as processes."""

import os
import signal
import socket
import stat
import subprocess
from urllib.parse import urlsplit

from benchmarks.portal import eventually
from tests.needs import program
from tests.portal import samples
from tests.portal.server import alive, descendants

DUMP = samples.dump(samples.cluster())
CLAIM = samples.text(samples.claim())


def start_slow_run(portal):
    portal.upload("slow", samples.dump(samples.cluster(1, gpus=32)))
    url = portal.api("POST", "runs/?cluster=slow", samples.slow_workload()).headers["Location"]
    eventually(lambda: portal.api("GET", url).json["state"] == "running")
    return url


def test_the_demo_has_a_stuck_pod_for_each_cause_that_it_means_to_show(portal, demo):
    assert [portal.api("GET", f"snapshots/{each}/").json["skipped"] for each in demo] == [[]] * 5
    assert {each["name"]: each["cause"]["code"] for each in portal.everything(f"snapshots/{demo[0]}/diagnosis/")} == {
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


def test_chunked_bodies_are_read_and_waiting_gives_the_finished_run(portal):
    assert portal.upload("chunked", iter([DUMP[:100], DUMP[100:]]))["state"] == "succeeded"
    reply = portal.api("POST", "runs/?cluster=chunked&wait=30", iter([CLAIM.encode()]))
    assert (reply.status, reply.json["report"]["verdict"]) == (201, "schedulable")


def test_cancelling_a_search_frees_its_worker(portal):
    urls = [
        start_slow_run(portal),
        portal.api("POST", "runs/?cluster=slow", samples.slow_workload()).headers["Location"],
    ]
    eventually(lambda: portal.api("GET", urls[1]).json["state"] == "running")
    assert portal.api("POST", "runs/?cluster=slow&wait=0.2", CLAIM).status == 202
    assert [portal.api("POST", f"{url}cancel/").json["state"] for url in urls] == ["cancelled"] * 2
    assert portal.api("POST", "runs/?cluster=slow&wait=10", CLAIM).status == 201
    assert portal.api("GET", urls[0]).json["report"] is None


def test_the_home_is_private_and_holds_no_password_or_token(portal):
    assert portal.request("GET", "/readyz").status == 200
    modes = [stat.S_IMODE((portal.home / name).stat().st_mode) for name in ("", "secret-key", "portal.sqlite3")]
    assert modes == [0o700, 0o600, 0o600]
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


def test_jobs_survive_a_restart_and_the_worker_never_outlives_the_server(own_portal):
    portal = own_portal
    assert portal.token.startswith("dra_")  # on a fresh home, before any start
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


def test_a_job_is_taken_up_again_when_its_worker_is_killed(own_portal):
    portal = own_portal
    portal.env |= {"DRA_PORTAL_LEASE_SECONDS": "2", "DRA_PORTAL_SEARCH_SECONDS": "2"}
    with portal.serving() as server:
        url = start_slow_run(portal)
        for pid in descendants(server.pid):
            os.kill(pid, signal.SIGKILL)
        run = portal.finished(url)
        assert (run["state"], run["report"]["verdict"]) == ("succeeded", "unknown")
        assert "Starting another" in portal.log.read_text()


def test_redis_carries_the_jobs_and_one_sent_while_it_is_down_is_not_lost(own_portal):
    portal, redis_server = own_portal, program("redis-server")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    portal.env["REDIS_URL"] = f"redis://127.0.0.1:{port}/0"
    with portal.serving("--no-worker"):
        assert portal.request("GET", "/readyz").json["broker"] == "unavailable"
        accepted = portal.api("POST", "snapshots/?cluster=a", DUMP)
        assert accepted.status == 202
        command = [redis_server, "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, cwd=portal.home) as redis:
            try:
                eventually(lambda: portal.request("GET", "/readyz").status == 200)
                with portal.running("worker"):
                    assert portal.finished(accepted.headers["Location"])["state"] == "succeeded"
                    assert portal.api("POST", "runs/?cluster=a&wait=10", CLAIM).json["verdict"] == "schedulable"
            finally:
                redis.terminate()
    assert list((portal.home / "broker").iterdir()) == []
