"""The collector as the shipped account, against a real API server, scheduler, portal, worker and beat."""

import gzip
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

import allocator
from benchmarks.control_plane import PROGRAMS, ControlPlane
from benchmarks.portal import Portal, eventually
from dra_portal.collector import kinds
from dra_portal.collector.command import main
from tests.collector.mocks import confine
from tests.deployment import chart
from tests.needs import program
from tests.portal import samples

PENDING = {"stuck": "TooFewDevices", "picky": "SelectorMismatch", "classless": "ClassNotFound"}
ADD_ON = """
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: resourceflavors.kueue.x-k8s.io}
spec:
  group: kueue.x-k8s.io
  scope: Cluster
  names: {kind: ResourceFlavor, plural: resourceflavors}
  versions: [{name: v1beta1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
---
{apiVersion: v1, kind: Namespace, metadata: {name: ml}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: kueue-system}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: kueue-manager-config, namespace: kueue-system}
data: {config.yaml: "{apiVersion: config.kueue.x-k8s.io/v1beta1, kind: Configuration}"}
"""
FLAVOR = "{apiVersion: kueue.x-k8s.io/v1beta1, kind: ResourceFlavor, metadata: {name: default}}"


def kubectl(*arguments, text=None, check=True):
    done = subprocess.run(["kubectl", *map(str, arguments)], input=text, capture_output=True, text=True, timeout=120)
    assert not check or done.returncode == 0, done.stderr
    return done.stdout + done.stderr


def populate(plane):
    """Ends once the scheduler has refused each pending pod. It is stopped then, so the cluster stays as it is."""
    kubectl("apply", "-f", "-", text=ADD_ON)
    kubectl("create", "namespace", "dra-portal")
    done = chart.helm("install", "dra-portal", chart.CHART, values=chart.COLLECTOR_ALONE)
    assert done.returncode == 0, done.stderr
    picky = samples.claim("picky", selectors=[{"cel": {"expression": "device.driver == 'tpu.example.com'"}}])
    classless = samples.claim("classless", deviceClassName="missing")
    plane.load(samples.cluster(7, picky, samples.pod("picky"), classless, samples.pod("classless")))

    def refused():
        events = json.loads(kubectl("get", "--raw", "/api/v1/namespaces/ml/events"))["items"]
        return {each["involvedObject"]["name"] for each in events if each["reason"] == "FailedScheduling"}

    with plane.scheduler({}):
        plane.until(lambda: refused() == set(PENDING))
    kubectl("apply", "-f", "-", text=FLAVOR)


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    for name in (*PROGRAMS, "kubectl"):
        program(name)
    folder = tmp_path_factory.mktemp("live")
    with ControlPlane.started({}) as plane, pytest.MonkeyPatch.context() as patch:
        confine(patch, plane.kubeconfig(folder / "admin"), plane.port)
        populate(plane)
        token = kubectl("create", "token", "dra-portal-collector", "-n", "dra-portal").strip()
        (folder / "token").write_text(token)
        shutil.copy(plane.certificate, folder / "ca.crt")
        portal = Portal(folder)
        portal.env["DRA_PORTAL_WORKERS"] = "1"
        yield SimpleNamespace(folder=folder, account=plane.kubeconfig(folder / "account", token), portal=portal)


def diagnosis(path):
    return allocator.diagnose(allocator.load_cluster(path)).to_dict()


def identities(path):
    objects = allocator.read_snapshot(path).objects
    return {(each["kind"], each["metadata"].get("namespace"), each["metadata"]["name"]) for each in objects}


def causes(portal, snapshot):
    assert portal.finished(f"snapshots/{snapshot}/")["kubernetes"] == "1.34"
    rows = portal.api("GET", f"snapshots/{snapshot}/diagnosis/").json["results"]
    return {each["name"]: each["cause"]["code"] for each in rows}


def the_account_only_reads(live):
    for request in (
        "get secrets -A",
        "get configmaps -n kueue-system",
        "delete pod stuck -n ml",
        "create namespace new",
    ):
        assert "forbidden" in kubectl("--kubeconfig", live.account, *request.split(), check=False)
    # The upload page says that kubectl carries on past a forbidden kind.
    assert '"node-0"' in kubectl("--kubeconfig", live.account, "get", "secrets,nodes", "-A", "-o", "json", check=False)


def collect_agrees_with_kubectl(live):
    ours, theirs = live.folder / "collected.json.gz", live.folder / "dump.json.gz"
    done = live.portal.command("collect", "--kubeconfig", str(live.account), "--page-size", "3", "-o", str(ours))
    assert done.returncode == 0 and "Forbidden" not in done.stderr and "NodePool" in done.stderr, done.stderr
    shell = subprocess.run(["sh", "-c", kinds.KUBECTL], cwd=live.folder, capture_output=True, text=True)
    assert (shell.returncode, shell.stderr) == (0, "")
    assert identities(ours) - {("ConfigMap", None, "dra-portal-collection")} == identities(theirs)
    assert {"ResourceFlavor", "ConfigMap", "Event", "ClusterRole"} < {kind for kind, *_ in identities(theirs)}
    report = diagnosis(ours)
    assert {each["name"]: each["cause"]["code"] for each in report["workloads"]} == PENDING
    assert all(each["schedulerSaid"]["events"] for each in report["workloads"])
    # The sample nodes claim a newer kubelet than the server is, and only our dump knows the server's version.
    by_kubectl = allocator.diagnose(allocator.load_cluster(theirs, kubernetes="v1.34.3")).to_dict()
    assert report | {"collectedAt": None} == by_kubectl
    text = gzip.decompress(ours.read_bytes()).decode()
    assert samples.SECRET not in text and "managedFields" not in text
    assert "pod/stuck" in kubectl("create", "--dry-run=client", "--validate=false", "-o", "name", "-f", "-", text=text)


def why_reads_the_cluster_of_the_context(live):
    def why(*arguments, config=live.account):
        env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
        done = subprocess.run(
            ["kubectl", "why", "--kubeconfig", config, *arguments], env=env, capture_output=True, text=True
        )
        return done.returncode, done.stdout + done.stderr

    assert why("stuck") == (
        2,
        "dra-portal why: there is no workload `stuck` in namespace default; there is one in ml\n",
    )
    shutil.copy(live.account, in_ml := live.folder / "in-ml")
    kubectl("--kubeconfig", in_ml, "config", "set-context", "--current", "--namespace=ml")
    status, told = why("po/stuck", config=in_ml)
    assert status == 1 and "TooFewDevices" in told
    assert {
        each["name"]: each["cause"]["code"] for each in json.loads(why("-A", "-o", "json")[1])["workloads"]
    } == PENDING

    kubectl("create", "serviceaccount", "narrow", "-n", "ml")
    token = kubectl("create", "token", "narrow", "-n", "ml").strip()
    kubectl("--kubeconfig", in_ml, "config", "set-credentials", "only", "--token", token)
    status, told = why("stuck", config=in_ml)
    assert status == 2 and "ResourceSlice" in told and "--server" in told


def preflight_judges_helms_output(live):
    (templates := live.folder / "app" / "templates").mkdir(parents=True)
    (templates.parent / "Chart.yaml").write_text("{apiVersion: v2, name: app, version: 1.0.0}")
    (templates / "claim.yaml").write_text(yaml.safe_dump(samples.claim(count=9)))
    manifests = chart.helm("template", templates.parent).stdout
    command = [*live.portal.program, "preflight", "--kubeconfig", live.account, "--max-age", "5m", "-o", "sarif"]
    done = subprocess.run(command, input=manifests, capture_output=True, text=True)
    (result,) = json.loads(done.stdout)["runs"][0]["results"]
    place = result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"]
    assert (done.returncode, result["ruleId"], place) == (1, "TooFewDevices", "app/templates/claim.yaml")


def an_anonymized_dump_has_the_same_causes_and_none_of_the_names(live):
    path, key = live.folder / "anonymous.json", live.folder / "key.json"
    done = live.portal.command("collect", "--kubeconfig", live.account, "--anonymize", "--key", key, "-o", path)
    assert done.returncode == 0 and "the same verdict and cause" in done.stderr, done.stderr
    assert sorted(each["cause"]["code"] for each in diagnosis(path)["workloads"]) == sorted(PENDING.values())
    assert not re.search(r"\b(picky|classless|ml)\b", path.read_text())
    assert {"picky", "ml"} < set(json.loads(key.read_text()).values()) and key.stat().st_mode & 0o077 == 0


def the_cron_jobs_command_pushes_twice_and_stores_once(live, capfd, monkeypatch):
    portal = live.portal
    portal.api("POST", "clusters/", {"name": "production"}).expecting(201)
    token = portal.command("token", "admin", "--scope", "upload", "--cluster", "production").stdout
    (live.folder / "upload-token").write_text(token)
    installed = json.loads(kubectl("get", "cronjob", "dra-portal-collector", "-n", "dra-portal", "-o", "json"))
    pod = installed["spec"]["jobTemplate"]["spec"]["template"]["spec"]
    ours = {"--push": portal.url, "--token-file": live.folder / "upload-token"}
    arguments = [
        f"{name}={ours[name]}" if (name := each.partition("=")[0]) in ours else each
        for each in pod["containers"][0]["args"][1:]
    ]
    with monkeypatch.context() as patch:
        patch.setattr(tempfile, "tempdir", str(live.folder / "read-only"))  # the pod can write nowhere
        assert (main(arguments), main(arguments)) == (0, 0), capfd.readouterr().err
    assert re.findall(r"(Stored as|Unchanged since) snapshot", capfd.readouterr().err) == [
        "Stored as",
        "Unchanged since",
    ]
    (snapshot,) = portal.api("GET", "snapshots/?cluster=production").json["results"]
    assert snapshot["lastSeenAt"] and causes(portal, snapshot["id"]) == PENDING


def beat_collects_twice_and_stores_once(live, clusters: Path):
    portal = live.portal
    clusters.write_text("clusters: [{name: live, kubeconfig: account, every: 1s, pageSize: 5}]")

    def ended():
        found = portal.api("GET", "collections/?cluster=live").json["results"][::-1]
        return found[:2] if len(found) > 1 and found[1]["finishedAt"] else None

    with portal.running("beat") as beat:
        first, second = eventually(ended, 120)
    assert beat.returncode == 0
    assert [(each["state"], each["unchanged"], each["gaps"]) for each in (first, second)] == [
        ("succeeded", False, []),
        ("succeeded", True, []),
    ]
    (snapshot,) = portal.api("GET", "snapshots/?cluster=live").json["results"]
    assert first["snapshot"] == second["snapshot"] == snapshot["id"] and causes(portal, snapshot["id"]) == PENDING
    assert (live.folder / "token").read_text() not in portal.log.read_text()


def test_a_live_cluster_from_the_command_line_a_pod_and_beat(live, capfd, monkeypatch):
    """One test, so that parallel runs start one control plane."""
    the_account_only_reads(live)
    collect_agrees_with_kubectl(live)
    why_reads_the_cluster_of_the_context(live)
    preflight_judges_helms_output(live)
    an_anonymized_dump_has_the_same_causes_and_none_of_the_names(live)
    (clusters := live.folder / "clusters.yaml").write_text("clusters: []")
    live.portal.env |= {"DRA_PORTAL_CLUSTERS_FILE": str(clusters), "DRA_PORTAL_BEAT_SECONDS": "1"}
    with live.portal.serving("--no-worker"), live.portal.running("worker"):
        the_cron_jobs_command_pushes_twice_and_stores_once(live, capfd, monkeypatch)
        beat_collects_twice_and_stores_once(live, clusters)
