"""The editor's form writes one field into the YAML, and nothing else."""

import random

import pytest
import yaml

import allocator
from dra_portal.policies import yaml_edit
from dra_portal.policies.fields import FIELDS, in_step

HEAD = "apiVersion: policy.k8s.io/v1alpha1\nkind: SchedulingPolicy\n"
BLOCK = f"""# first
{HEAD}metadata:
    name: 'p'   # quoted
spec:
    action: deny
    rules:
        # before
        schedulerNames:
        - a  # inside
        - b
        # between
        podAntiAffinities: {{match: [{{}}]}}
        condition: |
            true &&
            true
# last
"""
FLOW = HEAD + "metadata: {name: p}\nspec: {action: deny, rules: {podAntiAffinities: {match: [{}]}}}  # last\n"
JSON = '{"metadata": {"name": "p"},\n "spec": {"rules": {"podAntiAffinities": {"match": [{}]}}}}  # last'
LINES = {
    "spec.rules.namespaceSelector": "env=on, n=1, tier in (a, b), zone notin (y), team, !canary",
    "spec.rules.priorityClassNames": 'critical, ""',
    "spec.rules.schedulerNames": "green",
    "spec.rules.nodeSelectors": "disk=ssd, region=",
    "spec.rules.tolerations": "gpu:NoSchedule, spot=y",
    "spec.rules.subjects": "Group:system:masters, ServiceAccount:web/ci",
    "spec.rules.devices.minCount": "5",
    "spec.rules.devices.adminAccess": "false",
    "spec.rules.devices.toleratesTaintKeys": "*",
    "spec.rules.condition": "object.metadata.name == \"a: #b\" ||\n'é' == 'x'",
    "spec.enforcement": "warn",
}
CONSTRAINTS = {
    "spec.required.nodeSelectors": "pool=ml, arch in (amd64, arm64), disk",
    "spec.allowed.tolerations": "gpu, spot=y:NoExecute",
    "spec.allowed.deviceClassNames": '""',
    "spec.default.nodeSelector": "arch=amd64",
    "spec.default.tolerations": "gpu:NoSchedule",
    "spec.default.priorityClassName": "1e3",
}


def written(text, lines):
    for path, line in lines.items():
        answer = in_step(text, path, line)
        assert (answer["error"], answer["blocked"], answer["values"][path]) == ("", "", line), text
        text = answer["text"]
    return text


def spec_of(text):
    return allocator.read_policies(text.encode())[0]["policy"]["spec"]


def test_a_field_changes_only_its_own_characters():
    assert written(BLOCK, {"metadata.name": "q"}) == BLOCK.replace("'p'", "q")
    assert written(BLOCK, {"spec.action": "allow"}) == BLOCK.replace("deny", "allow")
    assert written(written(BLOCK, {"spec.rules.devices.minCount": "3"}), {"spec.rules.devices.minCount": ""}) == BLOCK


def test_the_engine_reads_what_the_fields_mean():
    rules = spec_of(written(BLOCK, LINES))["rules"]
    assert rules["namespaceSelector"]["matchLabels"] == {"env": "on", "n": "1"}
    operators = {each["key"]: each["operator"] for each in rules["namespaceSelector"]["matchExpressions"]}
    assert operators == {"tier": "In", "zone": "NotIn", "team": "Exists", "canary": "DoesNotExist"}
    assert rules["tolerations"]["match"][0] == {"key": "gpu", "operator": "Exists", "effect": "NoSchedule"}
    assert rules["devices"] == {"minCount": 5, "adminAccess": False, "toleratesTaintKeys": ["*"]}
    assert rules["condition"] == LINES["spec.rules.condition"]
    spec = spec_of(written(HEAD + "metadata: {name: p}\nspec:\n", CONSTRAINTS))
    assert spec["required"]["nodeSelectors"] == {"pool": ["ml"], "arch": ["amd64", "arm64"], "disk": []}
    assert spec["default"]["priorityClassName"] == "1e3"


@pytest.mark.parametrize("start", [BLOCK, FLOW, JSON])
def test_no_run_of_edits_loses_a_comment_or_what_the_form_cannot_show(start):
    chance, text, lines = random.Random(6), start, LINES | CONSTRAINTS
    expected = in_step(text)["values"]
    for _ in range(60):
        path = chance.choice(list(lines))
        expected[path] = chance.choice(["", lines[path]])
        text = written(text, {path: expected[path]})
    assert (in_step(text)["values"], in_step(text)["others"]) == (expected, ["spec.rules.podAntiAffinities"])
    assert yaml.safe_load(text)["spec"]["rules"]["podAntiAffinities"] == {"match": [{}]}
    assert [word for word in ("first", "quoted", "before", "inside", "between", "last") if word in start] == [
        word for word in ("first", "quoted", "before", "inside", "between", "last") if f"# {word}" in text
    ]


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("rules.tolerations", [{"key": "a", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 5}]),
        ("rules.namespaceSelector", {"matchNames": ["a"]}),
        ("rules.schedulerNames", ["a, b"]),
        ("rules.nodeSelectors", [{"a": "b", "c": "d"}]),
        ("priority", "user"),
    ],
)
def test_a_field_that_cannot_show_it_all_is_locked(field, value):
    text = yaml_edit.changed(FLOW, ["spec", *field.split(".")], value)
    answer = in_step(text, f"spec.{field}", "x")
    assert (answer["values"][f"spec.{field}"], answer["text"]) == (None, text) and "cannot show" in answer["error"]


@pytest.mark.parametrize(
    "text",
    ["a: [", "", "- a", r'a: "\UFFFFFFFF"', BLOCK + "---\n" + BLOCK, "a: &x {}\nspec: *x", "[" * 9000, "a: 1\na: 2"],
)
def test_text_that_the_form_cannot_read_is_left_alone(text):
    answer = in_step(text, "metadata.name", "q")
    assert answer["blocked"] and answer["text"] == text


def test_a_line_that_is_written_wrongly_changes_nothing_and_says_how():
    for path in ("spec.rules.podSelector", "spec.rules.subjects", "spec.rules.devices.minCount"):
        answer = in_step(BLOCK, path, "two words")
        assert answer["text"] == BLOCK and "is not written like" in answer["error"]
    assert set(in_step(BLOCK)["values"]) == set(FIELDS)
