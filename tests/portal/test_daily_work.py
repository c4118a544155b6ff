"""`why`, `preflight`, `policy diff|apply` and the metrics: on a dump, and against a real portal and Prometheus."""

import json
import os
import pty
import re
import subprocess
import sys
import urllib.request
from urllib.parse import urlencode

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from benchmarks import objects as k
from benchmarks import servers
from benchmarks.portal import ROOT, eventually
from dra_portal import cli
from dra_portal.diagnoses import metrics
from tests.deployment.chart import CHART
from tests.needs import program
from tests.portal import samples
from tests.portal.cast import Api

LONG_AGO = "2026-01-01T00:00:00Z"


def owned(name, count, owner, **labels):
    pod, template = samples.pod(name), k.template(owner[1], k.request("gpus", "gpu", count))
    reference = {"apiVersion": "example.com/v1", "kind": owner[0], "name": owner[1], "controller": True}
    pod["metadata"] |= {"ownerReferences": [reference], "labels": labels, "creationTimestamp": LONG_AGO}
    pod["spec"]["resourceClaims"] = [{"name": "gpus", "resourceClaimTemplateName": owner[1]}]
    return [template, pod]


OBJECTS = samples.cluster(
    2, *owned("sweep-0", 3, ("Sweep", "sweep"), app="s"), *owned("sweep-1", 3, ("Sweep", "sweep"), app="s")
)
OBJECTS += owned("tune-0", 4, ("Tuner", "tune"), app="t")


def job(name, gpus, pods=1):
    template = k.template(name, k.request("gpus", "gpu", gpus))
    return [template, k.job(name, pods, template)]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "dump.json").write_bytes(samples.dump(OBJECTS))

    def command(line):
        monkeypatch.setattr(sys, "argv", ["dra-portal", *line.split()])
        return cli.main(), "".join(capsys.readouterr())

    return command


@pytest.fixture
def daily(portal):
    """The portal, with the cluster `daily`."""
    portal.imported("daily", samples.dump(OBJECTS))
    yield portal
    cluster = next(each for each in portal.everything("clusters/") if each["name"] == "daily")
    portal.api("DELETE", f"clusters/{cluster['id']}/").expecting(204)


def write(name, *objects):
    with open(name, "w") as file:
        yaml.safe_dump_all(objects, file)


@pytest.mark.parametrize(
    ("arguments", "status", "names"),
    [
        ("", 1, ["stuck", "sweep-0", "sweep-1", "tune-0"]),
        ("sweep/sweep", 1, ["sweep-0", "sweep-1"]),
        ("tuners.example.com tune -n ml", 1, ["tune-0"]),
        ("stuck", 1, ["stuck"]),
        ("po/running", 0, ["running"]),
        ("-l app=t", 1, ["tune-0"]),
        ("-l app,app!=t", 1, ["sweep-0", "sweep-1"]),
        ("-l !app", 1, ["stuck"]),
        ("-n web", 0, []),
    ],
)
@pytest.mark.once
def test_why_selects_as_kubectl_does(run, arguments, status, names):
    code, told = run(f"why {arguments} --dump dump.json -o json")
    report, _ = json.JSONDecoder().raw_decode(told)
    assert (code, [each["name"] for each in report["workloads"]]) == (status, names)


@pytest.mark.once
def test_why_fits_one_screen_and_names_what_it_cannot_find(run):
    _, one = run("why sweep --dump dump.json")
    assert len(one.splitlines()) < 24 and "\x1b" not in one
    assert all(each in one for each in ("Sweep ml/sweep: 2 pods: unschedulable", "TooFewDevices", LONG_AGO, "Fix: ")), (
        one
    )
    assert "kubectl " in run("why stuck --dump dump.json")[1]
    assert re.search(r"Sweep ml/sweep \(2 pods\) +unschedulable +TooFewDevices +no", run("why --dump dump.json")[1])
    assert run("why swep --dump dump.json") == (
        2,
        "dra-portal why: there is no workload `swep`; did you mean `sweep`?\n",
    )
    assert run("why -l a=b=c --dump dump.json")[0] == 2


@pytest.mark.once
def test_why_does_not_call_a_suspended_job_fine(run):
    _, suspended = job("paused", 1)
    suspended["spec"]["suspend"] = True
    write("paused.yaml", *OBJECTS, suspended)
    status, told = run("why job/paused --dump paused.yaml")
    assert status == 1 and "It is suspended" in told


@pytest.mark.once
@pytest.mark.parametrize(("variables", "coloured"), [({}, True), ({"NO_COLOR": "1"}, False)])
def test_why_uses_colour_on_a_terminal(run, variables, coloured):
    ours, theirs = pty.openpty()
    subprocess.run(
        [sys.executable, ROOT / "manage.py", "why", "stuck", "--dump", "dump.json"],
        stdout=theirs,
        env={"TERM": "xterm"} | variables,
    )
    assert (b"\x1b[31munschedulable" in os.read(ours, 10_000)) == coloured
    os.close(ours), os.close(theirs)


@pytest.mark.parametrize(
    ("objects", "options", "status"),
    [
        (job("a", 2), "--require now", 0),
        (job("a", 2, pods=2), "", 0),
        (job("a", 2, pods=2), "--require now", 1),
        (job("a", 3), "", 1),
        (job("a", 2) + job("b", 2), "--require now", 0),
        (job("a", 2) + job("b", 2), "--require now --stack", 1),
        (job("a", 2) + job("b", 3), "", 1),
        (job("a", -1), "", 2),
        (job("a", 1), "--max-age 1h", 3),
        (
            [{"apiVersion": "example.com/v1", "kind": "Notebook", "metadata": {"name": "n"}, "spec": {"image": "n"}}],
            "",
            3,
        ),
    ],
)
@pytest.mark.once
def test_preflight_tells_busy_now_from_never(run, objects, options, status):
    write("app.yaml", *objects)
    write("quiet.yaml", *samples.cluster()[:-2])
    code, told = run(f"preflight app.yaml --dump quiet.yaml {options}")
    assert code == status, told


@pytest.mark.once
def test_preflight_points_to_helms_template(run, tmp_path):
    template, workload = job("a", -1)
    parts = {"app/templates/job.yaml": workload, "app/templates/claims.yaml": template}
    text = "".join(f"---\n# Source: {name}\n{yaml.safe_dump(each)}" for name, each in parts.items())
    (tmp_path / "out.yaml").write_text(text)
    line = next(n for n, each in enumerate(yaml.safe_dump(template).splitlines(), 1) if "count: -1" in each)
    assert f"(app/templates/claims.yaml:{line}): invalid" in run("preflight out.yaml --dump dump.json")[1]
    assert run("preflight out.yaml --dump dump.json -o markdown")[1].startswith("## Preflight: invalid")
    (result,) = json.loads(run("preflight out.yaml --dump dump.json -o sarif")[1])["runs"][0]["results"]
    assert result["locations"][0]["physicalLocation"]["region"] == {"startLine": line}
    (tmp_path / "empty.yaml").write_text("")
    assert run("preflight empty.yaml --dump dump.json")[0] == 2


@pytest.mark.once
def test_preflight_reads_files_as_people_save_them(run, tmp_path):
    template, workload = job("a", 3)
    (tmp_path / "app").mkdir()
    (tmp_path / "app/1.json").write_text(json.dumps(template, indent="\t"), encoding="utf-16")
    (tmp_path / "app/2.yaml").write_text(f"# The job\n{yaml.safe_dump(workload)}", encoding="utf-8-sig", newline="\r\n")
    (tmp_path / "app/values.yaml").write_text("replicas: 2")
    assert "Job ml/a (app/2.yaml:2): failed, TooFewDevices" in run("preflight app --dump dump.json")[1]
    (tmp_path / "app/2.yaml").write_text("kind: Job\nspec: a: b")
    status, told = run("preflight app --dump dump.json")
    assert status == 2 and "(app/2.yaml:2): invalid" in told


def policy(name, namespace="ml"):
    spec = {
        "action": "deny",
        "rules": {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}}},
    }
    return {
        "apiVersion": "policy.k8s.io/v1alpha1",
        "kind": "SchedulingPolicy",
        "metadata": {"name": name},
        "spec": spec,
    }


def test_the_commands_against_a_portal(run, daily, tmp_path, monkeypatch):
    portal, there = daily, f"--server {daily.url} --cluster daily"
    narrow = portal.api("POST", "tokens/", {"name": "ci", "scope": "what-if", "cluster": "daily"}).json["token"]
    monkeypatch.setenv("DRA_PORTAL_TOKEN", narrow)
    assert run(f"why sweep {there}")[1].splitlines()[:-1] == run("why sweep --dump dump.json")[1].splitlines()[:-1]
    assert "did you mean `sweep`" in run(f"why swep {there}")[1]
    write("app.yaml", *job("a", 1), *job("b", 3))
    status, told = run(f"preflight app.yaml {there} --max-age 1h")
    assert status == 1 and re.search(r"Job ml/b \(app.yaml:\d+\): failed, TooFewDevices", told), told

    (tmp_path / "policies").mkdir()
    write("policies/one.yaml", policy("one"))
    write("policies/two.yaml", policy("two", "web"))
    status, told = run(f"policy diff policies {there}")
    assert (
        status == 1 and "+++ git/one" in told and "two would be created" in told and "5 would newly be denied" in told
    ), told
    assert run(f"policy apply policies {there}")[0] == 2 and not portal.everything("policies/?cluster=daily")
    monkeypatch.setenv("DRA_PORTAL_TOKEN", portal.token)
    assert run(f"policy apply policies {there}") == (0, "one created\ntwo created\n0 unchanged\n")
    assert run(f"policy diff policies {there}") == (0, "2 unchanged\n")

    one = portal.everything("policies/?cluster=daily")[0]
    assert "came from git: <code>policies</code>" in portal.page(f"/policies/{one['id']}/edit/")
    portal.api("PUT", f"policies/{one['id']}/", {"policy": policy("one", "lab")}).expecting(200)
    write("policies/one.yaml", policy("one", "other"))
    write("policies/two.yaml", policy("three"))
    told = run(f"policy diff policies {there}")[1]
    assert "Drift: admin changed one in the portal" in told and "Drift: two is in the portal and not" in told
    assert run(f"policy apply policies {there} --prune")[0] == 2
    assert [each["name"] for each in portal.everything("policies/?cluster=daily")] == ["one", "two"]
    assert (
        run(f"policy apply policies {there} --prune --overwrite")[1]
        == "three created\none changed\ntwo deleted\n0 unchanged\n"
    )


def series(user):
    text = Api(user).client.get("/metrics/clusters").text
    return {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }


def test_the_metrics_are_of_the_latest_snapshot_and_their_labels_are_bounded(cast, monkeypatch):
    cast.snapshot()
    cast.snapshot(OBJECTS)
    found = series(cast.viewer)
    assert found["dra_stuck_workloads", "TooFewDevices", "prod", "ml", "false"] == 4
    assert found["dra_stuck_seconds", "TooFewDevices", "prod", "ml", "false"] > 86400
    assert found["dra_devices", "gpu", "prod", "ml", "Example", "held"] == 1
    assert found["dra_devices", "gpu", "prod", "", "Example", "free"] == 3
    assert series(cast.outsider) == {}
    monkeypatch.setattr(metrics, "MOST_VALUES", 2)
    claims = [samples.claim(count=3) | {"metadata": {"name": "c", "namespace": f"team-{n}"}} for n in range(9)]
    cast.snapshot(samples.cluster(2, *claims))
    stuck = {key[3]: value for key, value in series(cast.viewer).items() if key[0] == "dra_stuck_workloads"}
    assert len(stuck) == 3 and sum(stuck.values()) == 10 and stuck[metrics.OTHER] == 8


@pytest.mark.once
def test_prometheus_scrapes_alerts_and_answers_the_dashboards_queries(daily, tmp_path):
    rules = (CHART / "files/alerts.yaml").read_text()
    (tmp_path / "rules.yaml").write_text(rules.replace("interval: 1m", "interval: 1s"))
    subprocess.run([program("promtool"), "check", "rules", CHART / "files/alerts.yaml"], check=True)
    scrape = {"job_name": "dra", "scrape_interval": "1s", "metrics_path": "/metrics/clusters"}
    scrape |= {
        "authorization": {"credentials": daily.token},
        "static_configs": [{"targets": [daily.url.removeprefix("http://")]}],
    }
    write(tmp_path / "prometheus.yaml", {"scrape_configs": [scrape], "rule_files": ["rules.yaml"]})
    address = f"127.0.0.1:{servers.free_port()}"

    def query(expression):
        try:
            url = f"http://{address}/api/v1/query?{urlencode({'query': expression})}"
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as reply:
                return json.load(reply)["data"]["result"]
        except OSError:
            return None

    flags = "--config.file=prometheus.yaml", "--storage.tsdb.path=data", f"--web.listen-address={address}"
    with subprocess.Popen([program("prometheus"), *flags], cwd=tmp_path) as prometheus:
        try:
            (alert,) = eventually(lambda: query('ALERTS{alertname="DRAWorkloadCannotStart", cluster="daily"}'))
            assert (alert["metric"]["namespace"], alert["metric"]["alertstate"]) == ("ml", "firing")
            for panel in json.loads((CHART / "files/dashboard.json").read_text())["panels"]:
                expression = panel["targets"][0]["expr"].replace("$cluster", ".+").replace("$class", "gpu")
                assert eventually(lambda asked=expression: query(asked.replace("$__range:1m", "1m:1s")), 30)
        finally:
            prometheus.kill()
