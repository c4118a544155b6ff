"""Bad input gets a refusal that says what is wrong. The test client raises whatever would have been a 500."""

import itertools
import logging

import pytest

from dra_portal.jobs.models import Job
from dra_portal.snapshots.models import Cluster, Part, Upload
from tests.portal import samples
from tests.portal.cast import Api, work_off

HUGE = "9" * 40
CLAIM = samples.text(samples.claim())
ODD_VALUES = [None, True, -1, 1.5, int(HUGE), "", "\0", "x" * 5000, [], [None], [[]], [{}], {}, {"\0": {"op": []}}]


def paths(response):
    assert response.status_code == 400, response.content
    return [error["path"] for error in response.json()["errors"]]


def test_a_refused_what_if_names_its_fields(cast):
    good = {"snapshot": cast.snapshot().pk, "manifests": CLAIM}
    cases = [
        ({"snapshot": int(HUGE)}, ["snapshot"]),
        ({"snapshot": None}, ["snapshot"]),
        ({"snapshot": None, "cluster": "absent"}, ["cluster"]),
        ({"cluster": "another"}, ["cluster"]),
        ({"manifests": " "}, ["manifests"]),
        ({"manifests": "a: \0"}, ["manifests"]),
        ({"manifests": "#" * (2**21 + 1)}, ["manifests"]),
        ({"manifests": [], "changes": [{}, 3], "nod": "x"}, ["nod", "manifests", "changes[1]"]),
        ({"kubernetes": "latest", "featureGates": {"DRADeviceTaint": True}}, ["kubernetes", "featureGates"]),
        ({"featureGates": {"DRADeviceTaints": "no"}}, ["featureGates"]),
    ]
    assert [paths(cast.api.post("runs/", good | change)) for change, _ in cases] == [wanted for _, wanted in cases]
    assert paths(cast.api.post("runs/?wait=nan", good)) == paths(cast.api.post("runs/?wait=-1", good)) == ["wait"]
    assert Job.objects.count() == 1


def test_a_refused_upload_creates_nothing(cast):
    for query, body, path in [
        ("", b"a: b", "cluster"),
        ("cluster=a%00b", b"a: b", "cluster"),
        ("cluster=a%0Ab", b"a: b", "cluster"),
        ("cluster=new", b"", "dump"),
        ("cluster=new&featureGates=DRADeviceTaints", b"a: b", "featureGates"),
    ]:
        assert paths(cast.api.post(f"snapshots/?{query}", body)) == [path]
    assert (Cluster.objects.count(), Job.objects.count()) == (1, 0)


def test_an_upload_over_the_limit_is_told_the_limit(cast, settings):
    settings.MAX_UPLOAD_BYTES = 2**20
    response = cast.api.post("snapshots/?cluster=prod", b"#" * (2**20 + 1))
    assert (response.status_code, response.json()["detail"]) == (413, "The request is larger than the limit of 1 MiB.")


@pytest.mark.parametrize("body", [b"kind: List\nitems: [\n", b"\x1f\x8b\x00", b"\0\1\2", b"just words", b"[" * 10**5])
def test_an_unreadable_dump_fails_with_a_reason_and_leaves_nothing(cast, caplog, body):
    snapshot = cast.api.done("snapshots/?cluster=prod", body)
    assert (snapshot["state"], snapshot["counts"]) == ("failed", None)
    assert [each.message for each in caplog.records if each.levelno >= logging.WARNING] == []
    assert snapshot["errors"][0]["message"]
    assert not Part.objects.exists() and not Upload.objects.exists()
    assert "The import failed" in cast.browser(cast.editor).get(f"/snapshots/{snapshot['id']}/").text


def test_no_value_of_any_field_breaks_a_request_its_job_or_its_page(cast):
    good = {"snapshot": cast.snapshot().pk, "manifests": CLAIM}
    api, browser = Api(cast.admin), cast.browser(cast.admin)
    fields = {
        "runs/": (good, "snapshot cluster manifests node kubernetes featureGates settings changes requester headroom"),
        "clusters/": ({"name": "new"}, "name description members"),
        "tokens/": ({}, "name readOnly"),
        "users/": ({"username": "new", "role": "nobody"}, "username role active"),
    }
    for path, (base, names) in fields.items():
        for name, value in itertools.product(names.split(), ODD_VALUES):
            response = api.post(path, base | {name: value})
            assert response.status_code in (201, 202, 400), (path, name, value)
    work_off()
    assert set(Job.objects.values_list("state", flat=True)) == {"succeeded"}
    runs = api.get("runs/").json()["results"]
    assert {browser.get(f"/runs/{run['id']}/").status_code for run in runs} == {200}


def test_no_body_of_any_type_breaks_a_request(cast):
    cast.snapshot()
    api = Api(cast.admin)
    bodies = [
        b"{",
        b"[]",
        b"null",
        b"\xff\xfe\xfd",
        b'{"name": "\\ud800"}',
        b"[" * 10**5,
        b'{"a":' * 500 + b"1" + b"}" * 500,
    ]
    types = [
        "application/json",
        "multipart/form-data",
        "multipart/form-data; boundary=x",
        "text/plain; charset=no",
        "/",
    ]
    for path in ("runs/", "runs/?cluster=prod", "snapshots/?cluster=prod", "clusters/", "tokens/", "users/"):
        for body, content_type in itertools.product(bodies, types):
            response = api.post(path, body, content_type)
            assert (response.status_code < 500, response["Content-Type"]) == (True, "application/json")


@pytest.mark.parametrize("parameter", ["charset=hex", "charset=undefined", "charset=a\0"])
def test_a_charset_that_cannot_decode_the_query_is_refused(cast, parameter):
    response = cast.api.client.generic("POST", "/api/v1/runs/?cluster=prod", CONTENT_TYPE=f"text/plain; {parameter}")
    assert (response.status_code, "charset" in response.json()["detail"]) == (400, True)


def test_too_many_query_fields_are_refused_with_or_without_a_charset(cast):
    for content_type in ("text/plain", "text/plain; charset=utf-8"):
        assert cast.api.post("runs/?" + "a=1&" * 2000, CLAIM, content_type).status_code == 400


@pytest.mark.parametrize("path", ["audit/", "decisions/"])
def test_a_time_that_has_no_date_in_utc_is_refused(cast, path):
    query = "since=0001-01-01T00:00:00%2B23:59&until=9999-12-31T23:59:59-23:59"
    assert paths(Api(cast.admin).get(f"{path}?{query}")) == ["since", "until"]


def test_no_address_breaks_a_page_or_a_list(cast):
    snapshot, browser = cast.snapshot().pk, cast.browser(cast.admin)
    parameters = ["q", "page", "page_size", "by", "state", "name", "namespace", "kind", "cluster", "snapshot"]
    parameters += ["user", "username", "role", "verdict", "op"]
    api = ["clusters/", "snapshots/", "runs/", "tokens/", "users/", f"snapshots/{snapshot}/inventory/"]
    pages = ["/", "/runs/", "/upload/", "/runs/new-change/"]
    pages += [f"/snapshots/{snapshot}/{name}" for name in ("", "explanation/", "inventory/", "devices/")]
    for path, value in itertools.product([f"/api/v1/{each}" for each in api] + pages, ["\0", HUGE, "<'\"/..", "-1"]):
        for query in (dict.fromkeys(parameters, value), {"q": value, "name": value}, {"snapshot": value}):
            assert browser.get(path, query).status_code in (200, 400, 404), (path, query)
    for name, id in itertools.product(
        ("clusters", "snapshots", "runs", "tokens", "users"), (HUGE, "9" * 5000, "%00", "x")
    ):
        assert browser.get(f"/{name}/{id}/").status_code == 404
        assert browser.get(f"/api/v1/{name}/{id}/").json()["errors"] == []


def test_no_parameter_breaks_the_dashboard(cast):
    cast.snapshot()
    snapshot, browser = cast.snapshot(samples.cluster(3)).pk, cast.browser(cast.viewer)
    values = ["\0", HUGE, "9" * 5000, "<'\"/..", "-", "²", "", "pod:", "claim:\0", "class:/", "pod:ml/running"]
    parameters = {
        "": ("colour", "groupBy", "only", "chart"),
        "map/": ("class", "pod", "claim", "groupBy"),
        "nodes/node-0/": ("groupBy", "format"),
        "changes/": ("with", "sort", "part"),
        "nodes/": ("sort", "label", "format"),
    }
    for prefix, (page, names) in itertools.product(("", "/api/v1"), parameters.items()):
        for name, value in itertools.product(names, values):
            response = browser.get(f"{prefix}/snapshots/{snapshot}/{page}", {name: value})
            assert response.status_code in (200, 400, 404), (page, name, value)
        for name in ("%00", "%2500", "%25", "%ff", "absent", "x" * 5000):
            assert browser.get(f"{prefix}/snapshots/{snapshot}/nodes/{name}/").status_code == 404


def test_a_post_without_the_final_slash_is_not_turned_into_a_get(cast):
    response = cast.api.post("snapshots?cluster=prod", b"a: b")
    assert (response.status_code, response["Location"]) == (308, "/api/v1/snapshots/?cluster=prod")
