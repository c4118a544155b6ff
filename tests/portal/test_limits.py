"""The portal's limits on requests: their rate, their size, and values that no database can hold."""

import contextlib
import gzip
import http.client
import json
import re
import resource
import secrets
import sys
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from django.db import DataError, connection
from django.test import Client, RequestFactory
from django.test.utils import CaptureQueriesContext

from dra_portal.common import rate
from dra_portal.common.validation import ScreeningMiddleware
from dra_portal.snapshots.models import Cluster
from tests.portal import samples
from tests.portal.cast import Api

MIB = 2**20


@pytest.fixture
def spend(monkeypatch):
    """Counts apart from every other test."""
    prefix, shared = secrets.token_hex(8), rate.spend
    monkeypatch.setattr(rate, "spend", lambda caller, *rest: shared(prefix + caller, *rest))
    return rate.spend


@pytest.fixture
def three_a_minute(settings, spend):
    settings.REQUESTS_PER_MINUTE = 3


def statuses(get, path, times=4):
    return [get(path).status_code for _ in range(times)]


def test_an_allowance_comes_back_evenly(spend):
    assert [spend("a", 7, 1000) for _ in range(9)] == [0] * 7 + [9, 9]
    assert (spend("b", 7, 1000), spend("a", 7, 1008), spend("a", 7, 1009), spend("a", 7, 1009)) == (0, 1, 0, 9)
    assert [spend("a", 7, 5000) for _ in range(8)] == [0] * 7 + [9]


def test_each_token_and_each_user_has_a_rate_of_its_own(cast, three_a_minute):
    browser = cast.browser(cast.editor)
    for get, path in [(cast.api.get, "runs/"), (Api(cast.editor).get, "runs/"), (browser.get, "/runs/")]:
        assert statuses(get, path) == [200, 200, 200, 429]
    assert statuses(cast.browser(cast.viewer).get, "/api/v1/runs/") == [200, 200, 200, 429]
    api, page = cast.api.post("clusters/", {"name": "new"}), browser.get("/")
    assert "the limit is 3 a minute" in api.json()["detail"] and api.json()["errors"] == []
    assert "the limit is 3 a minute" in page.text and page["Content-Type"].startswith("text/html")
    assert 1 <= int(api["Retry-After"]) <= 20 and 1 <= int(page["Retry-After"]) <= 20


def test_the_rate_holds_across_web_processes(own_portal):
    own_portal.env["DRA_PORTAL_REQUESTS_PER_MINUTE"] = "4"
    with own_portal.serving("--no-worker"):
        urls, found = [own_portal.url], []
        with own_portal.serving("--no-worker"):
            urls.append(own_portal.url)
            for url in urls * 3:
                own_portal.url = url
                found.append(own_portal.api("GET", "runs/").status)
    assert found == [200] * 4 + [429] * 2


def test_strangers_and_bad_tokens_count_against_their_address(cast, three_a_minute):
    guesses = [Client().get("/api/v1/runs/", headers={"Authorization": f"Bearer {n}"}) for n in range(4)]
    assert [guess.status_code for guess in guesses] == [401, 401, 401, 429]
    assert Client().get("/sign-in/", headers={"X-Forwarded-For": "192.0.2.1"}).status_code == 429
    assert Client(REMOTE_ADDR="192.0.2.1").get("/sign-in/").status_code == 200
    assert cast.api.get("runs/").status_code == 200


def test_probes_files_and_admission_are_not_counted(cast, three_a_minute):
    for path in ("/healthz", "/readyz", "/metrics", "/static/css/components.css", "/admission/prod/"):
        assert 429 not in statuses(Client().get, path)


def test_counting_writes_nothing_to_the_database(cast, three_a_minute):
    cast.api.get("runs/")
    with CaptureQueriesContext(connection) as queries:
        assert statuses(cast.api.get, "runs/", 3) == [200, 200, 429]
    assert {query["sql"].split()[0] for query in queries} == {"SELECT"}


def test_values_that_cannot_be_stored_are_refused_by_name(cast):
    api, browser = Api(cast.admin), cast.browser(cast.admin)
    for response, path in [
        (api.get("clusters/?name=a%00&name=b"), "name"),
        (api.get("runs/?a%00=1"), "a?"),
        (api.post("clusters/", {"name": "new", "kind": "x", "members": ["a\0"]}), "members[0]"),
        (api.post("runs/", {"cluster": "prod", "settings": {"a": [2**63]}}), "settings.a[0]"),
        (api.post("clusters/?name=%2B2AA-", b"{}", "application/json; charset=utf-7"), "name"),
    ]:
        assert (response.status_code, [error["path"] for error in response.json()["errors"]]) == (400, [path])
    assert api.post("clusters/", b'{"name": "\\ud800"}').status_code == 400
    part = b'--b\r\nContent-Disposition: form-data; name="a"\r\n\r\nb\r\n--b--\r\n'
    assert api.post("runs/", part, "multipart/form-data; boundary=b; charset=hex").status_code == 400
    for response in (browser.get("/runs/?q=%00"), Client().post("/sign-in/", {"username": "a\0", "password": "b"})):
        assert response.status_code == 400 and "Null characters" in response.text
    for path in ("/clusters/a%00/", f"/runs/{2**63}/", f"/api/v1/runs/{2**63}/", "/snapshots/1/nodes/%2500/"):
        assert browser.get(path).status_code == 404
    assert Cluster.objects.count() == 1


def test_a_manifest_with_such_values_is_the_engines_to_judge(cast):
    manifest = json.dumps(samples.claim() | {"metadata": {"name": "a\0", "generation": 10**30}})
    run = cast.api.done(f"runs/?snapshot={cast.snapshot().pk}", manifest)
    assert run["report"]["verdict"] == "invalid"


def test_a_value_that_only_the_database_refuses_is_a_bad_request_too(db):
    refuse = ScreeningMiddleware(Client().get).process_exception
    with pytest.raises((OverflowError, DataError)) as caught, connection.cursor() as cursor:
        cursor.execute("SELECT CAST(%s AS bigint)", [10**30])
    assert refuse(RequestFactory().get("/api/v1/"), caught.value).status_code == 400
    assert refuse(RequestFactory().get("/api/v1/"), ValueError("a fault of ours")) is None


def memory(pid, field):
    return int(re.search(rf"{field}:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())[1]) * 1024


def post(portal, path, pieces, headers):
    """The status and text of the answer, which may come before the body has been sent."""
    with contextlib.closing(http.client.HTTPConnection(urlsplit(portal.url).netloc, timeout=30)) as client:
        with contextlib.suppress(ConnectionError):
            client.request("POST", path, pieces, headers)
        response = client.getresponse()
        return response.status, response.read().decode()


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_the_real_server_refuses_large_bodies_without_holding_them(own_portal):
    own_portal.env["DRA_PORTAL_MAX_UPLOAD_MB"] = "64"
    with own_portal.serving() as server:
        bearer = {"Authorization": f"Bearer {own_portal.token}"}
        own_portal.page("/")
        resource.prlimit(server.pid, resource.RLIMIT_AS, (memory(server.pid, "VmSize") + 256 * MIB,) * 2)
        before, upload = memory(server.pid, "VmHWM"), "/api/v1/snapshots/?cluster=new"
        form = {"Content-Type": "multipart/form-data; boundary=b", "Cookie": f"dra_csrf={'x' * 32}"}
        opening = b'--b\r\nContent-Disposition: form-data; name="f"; filename="f"\r\n\r\n'
        for path, size, headers, words in [
            (upload, 65, bearer, "limit of 64 MiB"),
            (upload, 65, bearer | form | {"Content-Length": str(65 * MIB + len(opening))}, "limit of 64 MiB"),
            (upload, 0, bearer | {"Content-Length": str(2**40)}, ""),
            (upload, 1000, bearer, ""),
            ("/api/v1/runs/", 50, bearer, "limit of 8 MiB"),
            ("/api/v1/clusters/", 50, bearer, "limit of 1 MiB"),
            ("/sign-in/", 50, form, "16 MiB at most"),
        ]:
            status, text = post(own_portal, path, [opening, *[b"#" * MIB] * size], headers)
            assert (status, words in text) == (413, True), (path, size, text)
        assert memory(server.pid, "VmHWM") - before < 32 * MIB
        bomb = own_portal.upload("new", gzip.compress(bytes(16 * MIB)) * 8)
        assert bomb["state"] == "failed" and "unpacks to more than" in bomb["errors"][0]["message"]
