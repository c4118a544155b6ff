"""The refusals that fuzzing seldom or never meets are in the schema too."""

import pytest
import requests
import schemathesis
from django.test import Client
from schemathesis.core.transport import Response
from schemathesis.specs.openapi import checks

from dra_portal.common import rate
from tests.portal import policy_samples, samples
from tests.portal.cast import Api

CHECKS = [
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_headers_conformance,
    checks.response_schema_conformance,
]


@pytest.fixture
def described(cast):
    """Gives an answer's status, once it has been checked against its operation."""
    schema = schemathesis.openapi.from_dict(Client().get("/api/v1/schema/?format=json").json())

    def check(path, answer):
        method, path = answer.request["REQUEST_METHOD"], f"/api/v1/{path}"
        request = requests.Request(method, f"http://testserver{path}").prepare()
        headers = {name: [value] for name, value in answer.headers.items()}
        response = Response(answer.status_code, headers, answer.content, request, elapsed=0, verify=False)
        schema[path][method].Case(path_parameters={"id": 1}).validate_response(response, checks=CHECKS)
        return answer.status_code

    return check


def test_rare_answers_are_as_described(cast, described, settings, monkeypatch):
    def keyed(body):
        return cast.api.client.post("/api/v1/runs/?cluster=prod", body, "text/plain", headers={"Idempotency-Key": "k"})

    done, queued, policy = cast.snapshot().pk, cast.queued_snapshot().pk, policy_samples.teams(cast).pk
    claim = samples.text(samples.claim())
    answers = [
        ("runs/", keyed(claim), 202),
        ("runs/", keyed(claim), 202),
        ("runs/", keyed("another"), 422),
        ("runs/", Api(cast.viewer).post("runs/?cluster=prod", claim), 403),
        ("snapshots/{id}/", cast.api.get(f"snapshots/{queued}/"), 200),
        ("snapshots/{id}/devices/", cast.api.get(f"snapshots/{queued}/devices/"), 409),
        ("snapshots/{id}/cancel/", cast.api.post(f"snapshots/{done}/cancel/"), 409),
        ("policies/", cast.api.post("policies/?cluster=prod&team=web-team", policy_samples.text("new")), 403),
        ("policies/{id}/", cast.api.send("PATCH", f"policies/{policy}/", {"name": "new", "revision": 7}), 412),
        ("clusters/", cast.api.post("clusters/", {"name": "x" * 2**20}), 413),
    ]
    assert [described(path, answer) for path, answer, _ in answers] == [status for *_, status in answers]

    spend = rate.spend
    monkeypatch.setattr(rate, "spend", lambda caller, *rest: spend(f"anew {caller}", *rest))
    settings.REQUESTS_PER_MINUTE = 1
    assert [described("teams/", cast.api.get("teams/")) for _ in range(2)] == [200, 429]
    assert [described("teams/", Client().get("/api/v1/teams/")) for _ in range(2)] == [401, 429]
