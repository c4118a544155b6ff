import io
import json
import sys

import pytest

from dra_portal.cli import offline
from tests.engine import test_pipeline as pipeline
from tests.needs import shared
from tests.portal import samples

pytestmark = pytest.mark.once
OPS = {"kind": "Group", "name": "ops"}


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    files = {
        "dump.json": samples.dump(samples.cluster()).decode(),
        "two.yaml": samples.text(samples.claim(count=2)),
        "invalid.yaml": samples.text(samples.claim(count=-1)),
        "broken.yaml": "a: [",
        "drain.yaml": "- {op: drainNode, node: node-0}",
        "lab.yaml": "{apiVersion: example.com/v1, kind: Notebook, metadata: {name: lab}, spec: {image: lab}}",
        "refused.json": samples.dump([*samples.node("node-0"), samples.record(forbidden="ResourceClaim")]).decode(),
        "old.json": samples.dump(samples.cluster(2, samples.record(collectedAt="2026-06-01T10:00:00Z"))).decode(),
        "release.yaml": "- {op: releaseClaims, claims: [ml/running]}",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)

    def run(line, stdin=""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(files.get(stdin, "").encode())))
        try:
            status = offline.main(line.split())
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run


@pytest.mark.parametrize(
    ("line", "status", "words"),
    [
        ("explain dump.json", 1, "ml/stuck"),
        ("explain dump.json --pod ml/running", 0, "gpu-0"),
        ("explain dump.json two.yaml", 0, "node-1"),
        ("explain dump.json --node node-0 two.yaml", 1, "ml/running"),
        ("explain dump.json two.yaml --node node-0 --changes release.yaml", 0, "node-0"),
        ("explain dump.json two.yaml --headroom -o json", 0, '"headroom"'),
        ("explain dump.json two.yaml --kubernetes 1.34 -o json", 0, '"kubernetes": "1.34"'),
        ("explain dump.json --feature-gates DRAAdminAccess=false -o json", 1, '"DRAAdminAccess": false'),
        ("explain dump.json -o markdown", 1, "# "),
        ("explain dump.json invalid.yaml", 2, "exactly.count"),
        ("explain dump.json broken.yaml", 2, "broken.yaml, line"),
        ("explain broken.yaml -o json", 2, '"verdict": "invalid"'),
        ("health dump.json -o json", 0, "[]"),
        ("inventory dump.json", 0, "node-1"),
        ("explain dump.json --changes drain.yaml", 1, "1 is lost"),
        ("explain dump.json lab.yaml", 1, "Notebook lab has a container image"),
        ("explain dump.json two.yaml -n web", 2, "web"),
        ("explain dump.json two.yaml --replace --scoring-strategy MostAllocated", 0, "It fits on"),
        *((f"{command} refused.json", 1, "forbidden to read ResourceClaim") for command in offline.COMMANDS),
        ("explain old.json two.yaml --brief", 0, "days ago, at 2026-06-01T10:00:00Z"),
        *((f"{command} old.json", 0, "days ago, at 2026-06-01T10:00:00Z") for command in ("health", "inventory")),
    ],
)
def test_answers_and_exit_status(run, line, status, words):
    got, output, _ = run(line)
    assert got == status and words in output


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("explain absent.yaml", "absent.yaml"),
        ("explain dump.json --feature-gates DRADeviceTaint=true", "DRADeviceTaints"),
        ("explain dump.json --feature-gates DRADeviceTaints", "NAME=true"),
        ("explain dump.json --kubernetes newest", "not a Kubernetes version"),
        ("explain dump.json --node node-0", "need a WORKLOAD"),
        ("explain dump.json two.yaml --pod ml/stuck", "takes no WORKLOAD"),
        ("explain dump.json --changes broken.yaml", "not YAML or JSON"),
        ("explain dump.json --changes dump.json", "a list of changes"),
        ("explain - -", "only once"),
    ],
)
def test_a_mistake_is_named_on_standard_error(run, line, words):
    status, output, error = run(line)
    assert (status, output) == (2, "") and words in error


def test_either_input_may_be_standard_input(run):
    assert (
        run("explain - two.yaml", "dump.json")
        == run("explain dump.json -", "two.yaml")
        == run("explain dump.json two.yaml")
    )


def test_brief_leaves_out_the_details(run):
    assert len(run("explain dump.json --brief")[1]) < len(run("explain dump.json")[1])


def test_health_fails_on_an_error(run, tmp_path):
    twice = samples.cluster()[-4] | {"metadata": {"name": "again", "namespace": "ml"}}
    (tmp_path / "twice.json").write_bytes(samples.dump(samples.cluster(2, twice)))
    status, output, _ = run("health twice.json")
    assert status == 1 and "ml/again" in output


def test_explain_needs_neither_django_nor_a_home(own_portal):
    own_portal.env["PYTHONPROFILEIMPORTTIME"] = "1"
    done = own_portal.command("explain", str(shared("clusters/incident/dump.yaml")), "-o", "json")
    assert (done.returncode, len(json.loads(done.stdout)["workloads"])) == (1, 16)
    assert "allocator" in done.stderr and "django" not in done.stderr
    assert not own_portal.home.exists()


def test_an_unknown_user_gets_no_token(own_portal):
    done = own_portal.command("token", "nobody")
    assert (done.returncode, done.stdout) == (1, "") and "There is no user 'nobody'" in done.stderr


def test_the_stages_take_their_settings_and_files_as_flags(run, tmp_path):
    objects, workload, _ = pipeline.CASES["Karpenter by default"]
    files = {
        "fleet.json": samples.dump([*pipeline.k.CLASSES, *objects]).decode(),
        "job.yaml": samples.text(*workload),
        "kueue.yaml": samples.text(pipeline.q.configuration(pipeline.q.COUNTED)),
        "types.json": json.dumps(pipeline.world.CATALOGUE),
        "settings.yaml": "{dra: simulate, minValuesPolicy: Strict}",
        "policies.yaml": samples.text(pipeline.policy("ops", action="deny", rules={"subjects": [OPS]})),
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    line = (
        "explain fleet.json job.yaml -o json --kueue-config kueue.yaml --catalogue types.json --settings settings.yaml"
    )

    def verdict(more):
        status, out, _ = run(f"{line} --policies policies.yaml {more}")
        return status, json.loads(out)["verdict"]

    assert verdict("") == (1, "unschedulable")
    assert verdict("--min-values-policy BestEffort") == (1, "provisionable")
    assert verdict("--requester anyone --group ops") == (1, "denied")
    assert verdict("--no-match-action deny") == (1, "denied")
    assert verdict("--dra sometimes") == verdict("--kueue-profile 0.1") == (2, "invalid")
    status, _, error = run(f"{line} --catalogue settings.yaml")
    assert status == 2 and "settings.yaml" in error
    assert "KueueConfigurationUnknown" not in run("health fleet.json -o json --kueue-config kueue.yaml")[1]
