"""Redaction keeps only the allow-list, and that is enough for every answer."""

import copy
import gzip
import json

import pytest

import allocator
from allocator.kube import load_objects, snapshot
from tests import needs
from tests.engine import builders as k
from tests.engine.expected import Expected
from tests.engine.kube import planted
from tests.engine.policy.support import policy

REDACTED = "(redacted)"
SUITES = sorted(str(path.relative_to(needs.SHARED)) for path in needs.SHARED.glob("conformance/**/*.jsonl.gz"))
OPAQUE = {"driver": k.GPU, "parameters": {"kind": "Config", "licence": "hunter2"}}


def annotated(thing, **annotations):
    return thing | {"metadata": thing["metadata"] | {"annotations": annotations}}


def stored(objects, annotations=()):
    return allocator.read_snapshot(objects, annotations).objects


def test_of_a_secret_in_every_string_field_only_the_allow_listed_are_kept():
    before = copy.deepcopy(planted.OBJECTS)
    read = allocator.read_snapshot(planted.OBJECTS)
    assert len(planted.PLACES) > 600 and before == planted.OBJECTS and read.skipped == []
    Expected("kept_strings.txt").check("kept", "\n".join(planted.found_in(json.dumps(read.objects))))
    assert stored(read.objects) == read.objects


def test_an_unknown_kind_keeps_its_name_and_an_object_that_is_skipped_is_redacted_too():
    given = [
        k.node("a"),
        {"apiVersion": "example.com/v1", "kind": "Trainer", "metadata": {"name": "t"}, "spec": {"key": "hunter2"}},
        {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "bad"}, "spec": {"containers": {"args": "hunter2"}}},
        {"apiVersion": "v1", "kind": "SecretList", "items": [{"data": {"a": "hunter2"}}]},
        {"apiVersion": "v1", "kind": "Config", "users": [{"user": {"token": "hunter2"}}]},
        {"metadata": {"name": "kindless"}, "data": {"a": "hunter2"}},
    ]
    read = allocator.read_snapshot(given)
    assert "hunter2" not in json.dumps([read.objects, read.skipped])
    assert read.objects[1] == {"apiVersion": "example.com/v1", "kind": "Trainer", "metadata": {"name": "t"}}
    again = [each.object for each in load_objects(read.objects).skipped]
    assert again == [each["object"] for each in read.skipped] == ["Pod default/bad", "kindless"]


def test_annotations_keep_their_keys_and_only_the_listed_values():
    copied = "kubectl.kubernetes.io/last-applied-configuration"
    given = annotated(k.pod("a"), listed="yes", other="hunter2", **{copied: "hunter2", "dra-portal.io/team": "ml"})
    (kept,) = stored([given], ["listed", copied])
    assert kept["metadata"]["annotations"] == {"listed": "yes", "other": REDACTED, "dra-portal.io/team": "ml"}


@pytest.mark.parametrize(
    ("condition", "listed", "decision"),
    [
        ("object.metadata.annotations['tier'] == 'gold'", [], "undetermined"),
        ("object.metadata.annotations['tier'] == 'gold'", ["tier"], "deny"),
        ("object.metadata.annotations['tier'] != 'gold'", ["tier"], "allow"),
        ("'tier' in object.metadata.annotations", [], "deny"),
        ("has(object.spec.hostname)", [], "undetermined"),
        ("object.spec.containers.exists(c, has(c.env))", [], "undetermined"),
        ("claims.exists(c, c.spec.devices.config[0].opaque.parameters.licence == 'hunter2')", [], "undetermined"),
        ("object.spec.containers.exists(c, c.name == 'main')", [], "deny"),
    ],
)
def test_a_condition_that_reads_a_dropped_value_is_undecided(condition, listed, decision):
    claim = k.claim("gpus", k.request("gpus"))
    claim["spec"]["devices"]["config"] = [{"opaque": OPAQUE}]
    pod = annotated(k.pod("a", claim, hostname="h"), tier="gold")
    cluster = allocator.load_cluster(stored([*k.CLASSES, *k.gpu_node("n"), claim, pod], listed))
    policies = [policy("p", {"action": "deny", "rules": {"condition": condition}})]
    (answer,) = allocator.diagnose(cluster, policies=policies).to_dict()["workloads"]
    assert answer["policy"]["decision"] == decision


def test_a_fix_says_when_its_yaml_is_not_the_whole_object():
    def fix_of(*config):
        claim = k.claim("gpus", k.request("gpus", count=5))
        claim["spec"]["devices"] |= {"config": list(config)} if config else {}
        cluster = allocator.load_cluster(stored([*k.CLASSES, *k.gpu_node("n"), claim, k.pod("a", claim)]))
        report = allocator.diagnose(cluster).to_dict()
        assert "hunter2" not in json.dumps(report)
        return next(each for each in report["workloads"][0]["fixes"] if "yaml" in each)

    whole, partial = fix_of(), fix_of({"opaque": OPAQUE})
    assert (whole["partial"], whole["yaml"].startswith("#")) == (False, False)
    assert partial["partial"] and partial["yaml"].startswith("# Do not apply this.")
    assert "apply the patch to your own manifest" in partial["note"]


def _essence(report):
    workloads = [
        (each["name"], each["verdict"], each["cause"], each["summary"], each["waitingHelps"], each["feasibleNodes"])
        for each in report["workloads"]
    ]
    # A file that cannot be read is not among the objects, and a snapshot lists it apart.
    notes = [each for each in (*report["caveats"], *report.get("findings", ())) if each["code"] != "ObjectSkipped"]
    return report["verdict"], workloads, report.get("displaced"), notes


@pytest.fixture
def both_ways(monkeypatch):
    """The answers to a question about a dump as it is, and about the same dump as a snapshot keeps it."""

    def answers(source, ask, *version):
        with monkeypatch.context() as patch:
            patch.setattr(snapshot, "redact", lambda raw, annotations: raw)
            whole = allocator.load_cluster(source, *version)
        redacted = allocator.load_cluster(stored(source), *version)
        return [_essence(ask(each).to_dict()) for each in (whole, redacted)]

    return answers


@pytest.mark.parametrize("suite", SUITES or ["conformance/scheduler.jsonl.gz"])
def test_redaction_changes_no_answer_of_a_recorded_suite(suite, both_ways):
    with gzip.open(needs.shared(suite)) as lines:
        cases = [json.loads(line) for line in lines]
    for case in cases:
        if stored(case["cluster"]) == case["cluster"]:
            continue

        def ask(cluster, case=case):
            if "pod" in case["expected"]:
                return allocator.diagnose(cluster, pod=case["expected"]["pod"])
            return allocator.simulate(cluster, case["workload"], settings=case.get("settings"))

        whole, redacted = both_ways(case["cluster"], ask, case["kubernetes"], case["featureGates"])
        assert whole == redacted, case["name"]


def test_redaction_changes_no_answer_about_a_recorded_cluster(both_ways):
    dumps = [*needs.shared("clusters").glob("*/dump*"), *needs.shared("cases").glob("*/*/cluster*")]
    compared = 0
    for dump in dumps:
        try:
            allocator.load_cluster(dump)
        except allocator.InputError:
            continue
        questions = [allocator.diagnose]
        if (workload := dump.with_name("workload.yaml")).exists():
            questions.append(lambda cluster, workload=workload: allocator.simulate(cluster, workload))
        for ask in questions:
            whole, redacted = both_ways(dump, ask)
            assert whole == redacted, dump
            compared += 1
    assert compared > 50
