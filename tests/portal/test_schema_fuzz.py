"""Schemathesis against a real portal: no 5xx, and every answer is one that /api/v1/schema/ describes.

SCHEMA_SEED repeats a long run's cases, as far as they do not depend on earlier answers.
"""

import json
import os
import secrets

import pytest
from hypothesis.configuration import set_hypothesis_home_dir
from hypothesis.internal.conjecture import providers

from benchmarks.portal import eventually
from tests.portal import schema_fuzzing as fuzzing
from tests.portal import schema_world

METHODS = {"GET", "POST", "PUT", "PATCH", "DELETE", "TRACE"}


@pytest.fixture
def world(tmp_path, monkeypatch):
    set_hypothesis_home_dir(tmp_path / "hypothesis")
    # Hypothesis draws on the constants of whichever modules are loaded, and that depends on the other tests.
    monkeypatch.setattr(providers, "_get_local_constants", providers.Constants)
    with schema_world.serving(tmp_path) as world:
        yield world
    set_hypothesis_home_dir(None)


def each_operation_succeeds(world, schema):
    """And is refused without a token, or with a bad one: that is among the checks of a request that succeeds."""
    answers = fuzzing.real_answers(world, schema, world.portal.token)
    assert {label: answer.text for label, answer in answers.items() if answer.status_code >= 300} == {}


def narrow_tokens_get_what_is_described(world, schema):
    token = world.send("POST", "tokens/", {"scope": "upload"})["token"]
    allowed = [label for label, each in fuzzing.real_answers(world, schema, token).items() if each.status_code != 403]
    assert allowed == ["POST /api/v1/snapshots/", "GET /api/v1/snapshots/{id}/"]


def other_methods_are_refused(world, schema):
    for path, described in schema.raw_schema["paths"].items():
        methods = {method.upper() for method in described}
        address = path.format(id=10**9, number=1, namespace="ml", name="stuck").removeprefix("/api/v1/")
        for method in sorted(METHODS - methods):
            reply = world.portal.api(method, address)
            assert (reply.status, set(reply.headers["Allow"].split(", ")) & METHODS) == (405, methods), (method, path)


def fuzzing_finds_nothing(world, **options):
    outcome, portal = fuzzing.fuzz(world, **options), world.portal
    print(f"{options}: {outcome}")
    eventually(lambda: not portal.sql("SELECT 1 FROM jobs_job WHERE state IN ('queued', 'running')"), 300)
    # A job that crashes does so after its 202, and only the log tells.
    lines = [json.loads(line) for line in portal.log.read_text().splitlines() if line.startswith('{"')]
    faults = [line for line in lines if line["level"] not in ("INFO", "WARNING") or "refused late" in line["message"]]
    found = [f"{key}\n{text}" for key, text in outcome.failures.items()] + list(map(str, faults))
    assert not found, "\n\n".join(found)
    for kind, id in world.ids.items():
        if kind != "collections":  # only the last few are kept
            world.send("GET", f"{kind.replace('_', '/')}/{id}/")
    return outcome


@pytest.mark.once
def test_every_answer_is_as_the_schema_says(world):
    schema = fuzzing.load(world)
    each_operation_succeeds(world, schema)
    narrow_tokens_get_what_is_described(world, schema)
    other_methods_are_refused(world, schema)
    outcome = fuzzing_finds_nothing(world, seed=1, examples=3)
    assert outcome.statuses.keys() == {each.label for each in fuzzing.operations(schema)}


@pytest.mark.slow
def test_a_long_run_finds_nothing(world):
    each_operation_succeeds(world, fuzzing.load(world))
    seed = int(os.environ.get("SCHEMA_SEED") or secrets.randbits(32))
    outcome = fuzzing_finds_nothing(world, seed=seed, examples=50, thorough=True)
    assert [label for label, statuses in outcome.statuses.items() if min(statuses) >= 300] == []
