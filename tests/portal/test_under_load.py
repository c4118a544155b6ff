"""One user's slow requests and jobs do not hold up the webhook, the probes or another user."""

import contextlib
import copy
import http.client
import json
import threading
import time
from urllib.parse import quote, urlsplit

from benchmarks.portal import eventually
from tests.engine.enforcement.reviews import pod, review
from tests.engine.policy.support import policy
from tests.portal import samples
from tests.portal.live_cluster import serving_as
from tests.portal.server import descendants

DIGITS = str(list(range(10)))
SLOW = (
    f"{DIGITS}.all(a, {DIGITS}.all(b, {DIGITS}.all(c, a + b + c + device.attributes['gpu.example.com'].index > -%d)))"
)


@contextlib.contextmanager
def clients(count, act):
    stop = threading.Event()

    def repeat(number):
        while not stop.is_set():
            act(number)

    threads = [threading.Thread(target=repeat, args=[number]) for number in range(count)]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stop.set()
        for thread in threads:
            thread.join()


def timed(ask):
    start = time.monotonic()
    return ask(), time.monotonic() - start


def test_the_webhook_and_the_probes_answer_within_a_second_beside_20_slow_previews(own_portal):
    portal, statuses = own_portal, set()
    objects = samples.cluster(500, gpus=8)
    devices = [device for each in objects if each["kind"] == "ResourceSlice" for device in each["spec"]["devices"]]
    for number, device in enumerate(devices):
        device["attributes"]["index"] = {"int": number}  # or equal devices would be evaluated once
    with serving_as(portal, "https://127.0.0.1"):
        snapshot = portal.api("POST", "snapshots/?cluster=large", samples.dump(objects)).json["id"]
        assert portal.finished(f"snapshots/{snapshot}/")["state"] == "succeeded"
        portal.api("POST", "policies/", {"cluster": "large", "policy": policy("no-crit")}).expecting(201)
        hook = urlsplit(portal.api("POST", "clusters/1/webhook/", {}).json["url"]).path + "/validate"
        body = json.dumps(review(pod(priorityClassName="critical")))
        portal.request("POST", hook, body)

        def preview(number):
            expression = quote(SLOW % (time.monotonic_ns() % 10**6 + 1))
            statuses.add(status := portal.api("GET", f"snapshots/{snapshot}/selector/?expression={expression}").status)
            time.sleep(0.1 if status == 429 else 0)

        with clients(20, preview):
            seconds, end = [], time.monotonic() + 6
            while time.monotonic() < end:
                answer, took = timed(lambda: portal.request("POST", hook, body))
                assert "no-crit denies" in answer.json["response"]["status"]["message"]
                seconds += [took, *(timed(lambda p=p: portal.request("GET", p))[1] for p in ("/healthz", "/readyz"))]
    print(f"The slowest of {len(seconds)} requests took {max(seconds):.2f} s.")
    assert max(seconds) < 1 and statuses <= {200, 429} and 200 in statuses


def test_idle_connections_do_not_stop_the_server_from_accepting(own_portal):
    with own_portal.serving("--no-worker"), contextlib.ExitStack() as stack:
        for _ in range(300):
            idle = http.client.HTTPConnection(urlsplit(own_portal.url).netloc, timeout=5)
            stack.enter_context(contextlib.closing(idle)).request("GET", "/healthz")
            assert idle.getresponse().read()


def test_a_small_what_if_starts_within_the_time_of_one_of_another_users_six(own_portal):
    portal = own_portal
    portal.env["DRA_PORTAL_SEARCH_SECONDS"] = "3"
    with portal.serving():
        portal.imported("prod", samples.dump(samples.cluster(gpus=32)))
        portal.api("POST", "users/", {"username": "other", "role": "admin"}).expecting(201)
        other = copy.copy(portal)
        other.token = portal.command("token", "other").stdout.strip()
        slow = [portal.api("POST", "runs/?cluster=prod", samples.slow_workload()).json["id"] for _ in range(6)]
        small, took = timed(lambda: other.api("POST", "runs/?cluster=prod&wait=30", samples.text(samples.claim())))
        assert small.json["verdict"] == "schedulable" and took < 6
        assert portal.api("GET", f"runs/{slow[-1]}/").json["state"] in ("queued", "running")


def test_a_job_that_is_cancelled_inside_a_parser_stops_and_its_worker_goes_on(own_portal):
    portal = own_portal
    slow_to_parse = b"kind: List\napiVersion: v1\nitems: [" + b"{kind: A, a: &x b, c: !!str d}," * 1_500_000 + b"]"
    with portal.serving() as server:
        snapshot = portal.api("POST", "snapshots/?cluster=prod", slow_to_parse).expecting(202).headers["Location"]
        eventually(lambda: portal.api("GET", snapshot).json["progress"]["text"] == "Reading the dump")
        before = set(descendants(server.pid))
        portal.api("POST", f"{snapshot}cancel/").expecting(200)
        if portal.setup == "embedded":
            eventually(lambda: before - set(descendants(server.pid)), 10)
        eventually(lambda: "its process ends" in portal.log.read_text(), 10)
        assert portal.imported("prod", samples.dump(samples.cluster()))
        assert portal.api("GET", snapshot).json["state"] == "cancelled"
