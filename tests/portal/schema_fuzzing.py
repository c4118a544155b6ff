"""Schemathesis against a `World`. Left alone, it names nothing that exists, so its cases are blended with real ones."""

import collections
import json
import random
from dataclasses import dataclass, field

import schemathesis
import yaml
from schemathesis.core.failures import FailureGroup
from schemathesis.core.media_types import YAML_MEDIA_TYPES
from schemathesis.engine import events, from_schema

from tests.portal.schema_world import Documents

CHECKS = {
    # No schema can say which names exist or what a policy may hold, so a request that fits it can still get a 400.
    "positive_data_acceptance": {"enabled": False},
    # The API takes more than it promises: "1" for 1, other names for some fields, and any page_size or unknown filter.
    "negative_data_rejection": {"enabled": False},
    # These two follow chains of links, which blending breaks by changing the ids.
    "use_after_free": {"enabled": False},
    "ensure_resource_availability": {"enabled": False},
}
ODD_VALUES = [
    None,
    True,
    0,
    -1,
    1.5,
    2**31,
    2**63 - 1,
    "",
    " ",
    "é/..",
    "x" * 300,
    [],
    [None],
    [[]],
    [{}],
    {},
    {"a": {}},
]
ODD_TEXTS = ["", "-1", "²", "9" * 30, "nan", "1e999", "%00", "a/", "{", "[[]]", "{}", "0001-01-01T00:00:00+23:59"]
# These hand whole documents to the engine, and get more cases.
OF_DOCUMENTS = [
    *("runs_create", "snapshots_create", "snapshots_check_create", "snapshots_build_claim_create"),
    *("policies_create", "policies_try_create", "clusters_settings_partial_update", "clusters_catalogue_update"),
]
ABSENT_IDS = [10**9, 0, -1, 2**63, "x"]


@dataclass
class Outcome:
    statuses: dict = field(default_factory=lambda: collections.defaultdict(collections.Counter))
    """For each operation."""
    failures: dict = field(default_factory=dict)

    def __str__(self):
        counts = sum(self.statuses.values(), collections.Counter())
        return f"{len(self.statuses)} operations, {counts.total()} cases: {dict(sorted(counts.items()))}"


@schemathesis.deserializer(*YAML_MEDIA_TYPES)
def _yaml_file(context, response):
    """The schema describes these as files. Schemathesis would read one document, and they hold any number."""
    list(yaml.safe_load_all(response.text))
    return response.text


def load(world, seed=0, examples=1, thorough=False):
    """Unless `thorough`, no case depends on an earlier answer, so a seed always gives the same ones."""
    adaptive = {"extra-data-sources": {"responses": thorough}, "error-feedback": {"enabled": thorough}}
    config = {
        "seed": seed,
        "base-url": world.portal.url,
        "headers": authorization(world.portal.token),
        "checks": CHECKS,
        "continue-on-failure": True,
        "max-redirects": 0,
        "request-timeout": 120,
        "suppress-health-check": ["all"],
        "cache": {"enabled": False},
        "analysis": {"constants": {"enabled": False}},
        "generation": {"mode": "all", "max-examples": examples, "no-shrink": True, "database": "none"},
        "operations": [{"include-operation-id": OF_DOCUMENTS, "generation": {"max-examples": 5 * examples}}],
        "phases": {
            "examples": {"enabled": False},
            "coverage": {"enabled": thorough},
            "fuzzing": adaptive,
            "stateful": {"enabled": False},
        },
    }
    url = f"{world.portal.url}/api/v1/schema/?format=json"
    return schemathesis.openapi.from_url(url, config=schemathesis.Config.from_dict(config))


def authorization(token):
    return {"Authorization": f"Bearer {token}"}


def operations(schema):
    return [each.ok() for each in schema.get_all_operations()]


def real_answers(world, schema, token):
    """Sends each operation's real request as it is, and checks the answer."""
    answers, failures = {}, []
    for operation in operations(schema):
        case = operation.Case(**_written(world.request(operation)))
        answers[operation.label] = answer = case.call(headers=authorization(token))
        try:
            case.validate_response(answer, headers=authorization(token))
        except FailureGroup as group:
            failures.append(f"{operation.label}: {group.message}")
    assert not failures, "\n".join(failures)
    return answers


def fuzz(world, seed, examples, thorough=False):
    outcome, counts = Outcome(), collections.Counter()

    def before_call(context, case, kwargs):
        counts[label := case.operation.label] += 1
        _blend(case, world.request(case.operation), random.Random(f"{seed} {label} {counts[label]}"))

    schemathesis.hook(before_call)
    schema = load(world, seed, examples, thorough)
    # `real_answers` runs this check for every operation. Here its probes would be blended too.
    schema.config.checks.update(excluded_check_names=["ignored_auth"])
    try:
        for event in from_schema(schema).execute():
            _note(outcome, event)
    finally:
        schemathesis.hooks.unregister(before_call)
    return outcome


def _note(outcome, event):
    if isinstance(event, events.FatalError):
        raise event.exception
    if isinstance(event, events.NonFatalError):
        outcome.failures[event.label, "error"] = event.info.format()
    if isinstance(event, events.ScenarioFinished):
        recorder = event.recorder
        outcome.statuses[recorder.label].update(
            each.response.status_code for each in recorder.interactions.values() if each.response
        )
        for id, checks in recorder.checks.items():
            for found in filter(None, (check.failure_info for check in checks)):
                answer = recorder.interactions[id].response
                text = f"{found.failure.message[:600]}\n{found.code_sample[:3000]}\n{answer.content[:300]}"
                outcome.failures.setdefault((recorder.label, found.failure.title, answer.status_code), text)


def _blend(case, real, chance):
    """A write never goes to a generated id, which could be the fixture's or the fuzzer's own."""
    generated = case.path_parameters or {}
    path = real["path_parameters"]
    if path and chance.random() < 0.15:
        reads = case.method.upper() == "GET"
        path = _mixed(path, generated, chance) if reads else path | {"id": chance.choice(ABSENT_IDS)}
    case.path_parameters = path
    as_generated = chance.random() < 0.25
    if not as_generated:
        case.query = _mixed(real["query"], case.query, chance)
    if not as_generated and case.meta.phase.data.parameter_location != "header":
        # Unless the case is about a header, generated ones would only end it early, with a 412 or a 422.
        for name in ("If-Match", "Idempotency-Key"):
            case.headers.pop(name, None)
    if case.query and chance.random() < 0.15:
        case.query = case.query | {chance.choice(sorted(case.query)): chance.choice(ODD_TEXTS)}
    if "body" not in real or as_generated:
        return
    if chance.random() < 0.5 or not isinstance(real["body"], dict):
        body = _tampered(real["body"], chance) if chance.random() < 0.8 else real["body"]
    else:
        body = _mixed(real["body"], case.body, chance)
    if case.operation.path.endswith("/import/") and isinstance(body, dict):
        body = body | {"cluster": "lab"}  # it prunes
    case.media_type, case.body = real["media_type"], _written(body)


def _mixed(real, generated, chance):
    """The real fields, with up to two generated ones over them."""
    names = sorted(generated, key=str) if isinstance(generated, dict) else []
    return real | {name: generated[name] for name in chance.sample(names, min(len(names), chance.randint(0, 2)))}


def _tampered(value, chance):
    """With one odd value in it. The schema leaves manifests, policies and settings open, so nothing else goes there."""
    if not (isinstance(value, dict | list) and value) or chance.random() < 0.1:
        return chance.choice(ODD_VALUES)
    copy = type(value)(value)
    key = chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
    copy[key] = _tampered(value[key], chance)
    return copy


def _written(value):
    if isinstance(value, Documents):
        return "\n---\n".join(map(json.dumps, value))
    return {key: _written(each) for key, each in value.items()} if isinstance(value, dict) else value
