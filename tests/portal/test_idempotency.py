"""A POST that is sent again with its Idempotency-Key makes no second job."""

import io
import json
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from threading import Barrier

import pytest
from django import urls
from django.test.client import encode_multipart
from django.utils import timezone

from dra_portal.jobs import recovery
from dra_portal.jobs.api import JobViewSet
from dra_portal.jobs.models import IdempotencyKey, Job
from dra_portal.snapshots.models import Snapshot, Upload
from tests.portal import samples
from tests.portal.cast import Api, work_off

DUMP = samples.dump(samples.cluster())
CLAIM = samples.text(samples.claim())
UPLOAD = "snapshots/?cluster=prod"


def post(api, path, body, key="k", content_type="application/json"):
    return api.client.generic("POST", f"/api/v1/{path}", body, content_type, headers={"Idempotency-Key": key})


def test_a_repeat_is_answered_with_the_first_job_as_it_is_now(cast):
    first, again = post(cast.api, UPLOAD, DUMP), post(cast.api, UPLOAD, DUMP)
    assert (again.status_code, again.json(), again["Location"]) == (202, first.json(), first["Location"])
    assert ("Idempotent-Replayed" in first, again["Idempotent-Replayed"]) == (False, "true")
    assert (Job.objects.count(), Snapshot.objects.count(), Upload.objects.count()) == (1, 1, 1)
    work_off()
    waited = post(cast.api, f"{UPLOAD}&wait=5", DUMP)
    assert (waited.status_code, waited.json()["id"], waited.json()["state"]) == (201, first.json()["id"], "succeeded")


def test_a_repeated_what_if_stays_on_its_snapshot_when_a_newer_one_arrives(cast):
    snapshot = cast.snapshot()
    post(cast.api, "runs/?cluster=prod", CLAIM)
    cast.snapshot(samples.cluster(3))
    assert post(cast.api, "runs/?wait=5&cluster=prod", CLAIM).json()["snapshot"] == snapshot.pk
    assert Job.objects.filter(kind="run").count() == 1


@pytest.mark.parametrize(
    ("path", "body"),
    [(UPLOAD, DUMP + b" "), ("snapshots/?cluster=new", DUMP), ("runs/?cluster=prod", CLAIM)],
    ids=["body", "query", "path"],
)
def test_a_key_cannot_be_used_for_another_request(cast, path, body):
    cast.snapshot()
    post(cast.api, UPLOAD, DUMP)
    jobs = Job.objects.count()
    refused = post(cast.api, path, body)
    assert refused.status_code == 422
    assert "another path, query or body" in refused.json()["detail"]
    assert (Job.objects.count(), cast.api.get("clusters/").json()["count"]) == (jobs, 1)


@pytest.mark.parametrize("padding", range(65300, 65440, 35))
def test_files_are_the_same_under_another_boundary(cast, padding):
    """The sizes put the last boundary across the end of the first 64 KiB that Django reads."""

    def upload(boundary, data):
        body = encode_multipart(boundary, {"files": io.BytesIO(data.ljust(padding))})
        return post(cast.api, UPLOAD, body, content_type=f"multipart/form-data; boundary={boundary}")

    answers = [upload(boundary, DUMP).json() for boundary in ("a" * 60, "b" * 41)]
    assert answers == [{"id": Snapshot.objects.get().pk, "state": "queued"}] * 2
    assert upload("a" * 60, DUMP + b"\n").status_code == 422


def test_keys_belong_to_a_user_and_not_to_a_token(cast):
    ids = [post(Api(user), UPLOAD, DUMP).json()["id"] for user in (cast.editor, cast.colleague, cast.editor)]
    assert ids[0] == ids[2] != ids[1]


def test_a_refused_request_leaves_its_key_free(cast):
    assert post(cast.api, UPLOAD, b"").status_code == 400
    assert post(cast.api, UPLOAD, DUMP).status_code == 202


def test_a_key_that_is_too_long_is_refused_and_an_empty_one_is_none(cast):
    assert post(cast.api, UPLOAD, DUMP, "k" * 256).json()["errors"][0]["path"] == "Idempotency-Key"
    assert not Job.objects.exists()
    assert post(cast.api, UPLOAD, DUMP, "").json() != post(cast.api, UPLOAD, DUMP, "").json()


def test_keys_expire(cast):
    first = post(cast.api, UPLOAD, DUMP).json()
    post(cast.api, UPLOAD, DUMP, "other")
    assert timedelta(hours=23) < IdempotencyKey.objects.first().expires_at - timezone.now() <= timedelta(hours=24)
    IdempotencyKey.objects.update(expires_at=timezone.now())
    assert post(cast.api, UPLOAD, DUMP).json()["id"] != first["id"]
    recovery.recover()
    assert IdempotencyKey.objects.count() == 1


def test_a_repeat_does_not_bring_back_what_has_been_deleted(cast):
    first = post(cast.api, UPLOAD, DUMP).json()
    work_off()
    Api(cast.admin).send("DELETE", f"snapshots/{first['id']}/")
    again = post(cast.api, UPLOAD, DUMP)
    assert (again.status_code, Snapshot.objects.count()) == (409, 0)
    assert "has been deleted" in again.json()["detail"]


def test_the_schema_offers_the_header_wherever_a_job_starts(cast):
    paths = json.loads(cast.api.get("schema/?format=json").content)["paths"]
    posts = {path: each["post"] for path, each in paths.items() if "post" in each}
    offered = {path for path, each in posts.items() if "Idempotency-Key" in str(each.get("parameters"))}
    assert {"/api/v1/runs/", "/api/v1/snapshots/"} <= offered
    assert offered == {path for path, each in posts.items() if {"202", "422"} <= each["responses"].keys()}
    assert all(issubclass(urls.resolve(path.replace("{id}", "1")).func.cls, JobViewSet) for path in offered)


def test_requests_that_race_make_one_job(portal):
    together = Barrier(8)

    def send(path, body, key):
        together.wait()
        return portal.api("POST", path, body, key=key).expecting(201, 202).json["id"]

    with ThreadPoolExecutor(8) as pool:
        for path, body in [("snapshots/?cluster=race", DUMP)] * 2 + [("runs/?cluster=race", CLAIM)] * 3:
            key = f"race-{len(portal.everything(path))}-{path}"
            before = {each["id"] for each in portal.everything(path)}
            (made,) = set(pool.map(send, *zip(*[(path, body, key)] * 8, strict=True)))
            assert {each["id"] for each in portal.everything(path)} - before == {made}
            assert portal.finished(f"{path.partition('?')[0]}{made}/")["state"] == "succeeded"
