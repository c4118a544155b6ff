"""The outcomes of a drain, against a real API server with the disruption and Job controllers."""

import json
import subprocess

import pytest

import allocator
from benchmarks.control_plane import PROGRAMS, ControlPlane
from benchmarks.portal import eventually
from dra_portal.collector.command import main
from tests.collector.mocks import confine
from tests.collector.test_control_plane import kubectl
from tests.deployment import chart
from tests.engine import builders as k
from tests.needs import program

IGNORE = {"rules": [{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}]}
JOBS = {"fragile": {"backoffLimit": 0}, "retried": {}, "tolerant": {"backoffLimit": 0, "podFailurePolicy": IGNORE}}
BUDGETS = {"guarded": {"maxUnavailable": 0}, "pinned": {"minAvailable": 1}, "spare": {"maxUnavailable": 1}}


def objects():
    yield from (k.kube("Namespace", "ml", "v1"), k.kube("ServiceAccount", "default", "v1"))
    yield from (k.node("node-1"), k.node("node-2"), k.pod("bare", labels={"app": "bare"}))
    for name, spec in JOBS.items():
        template = {"metadata": {"labels": {"app": name}}, "spec": k.pod_spec(restartPolicy="Never")}
        yield k.kube("Job", name, "batch/v1", spec={"template": template, **spec})
    for name, spec in BUDGETS.items():
        yield k.deployment(name, 1) | {"kind": "ReplicaSet"}
        yield k.kube(
            "PodDisruptionBudget", name, "policy/v1", spec={"selector": {"matchLabels": {"app": name}}, **spec}
        )


def items(kind):
    return json.loads(kubectl("get", "-n", "ml", kind, "-o", "json"))["items"]


def set_status(pod, status):
    kubectl("patch", "-n", "ml", "pod", pod, "--subresource=status", "-p", json.dumps({"status": status}))


def post(pod, subresource, body):
    text = json.dumps({"metadata": {"name": pod}, **body})
    path = f"/api/v1/namespaces/ml/pods/{pod}/{subresource}"
    return kubectl("create", "--raw", path, "-f", "-", text=text, check=False)


@pytest.fixture
def pods(tmp_path, monkeypatch):
    """The name of each app's one pod, which runs on node-1. The test does what a kubelet would."""
    for name in (*PROGRAMS, "kubectl", "kube-controller-manager"):
        program(name)
    with ControlPlane.started({}) as plane:
        confine(monkeypatch, config := plane.kubeconfig(tmp_path / "admin"), plane.port)
        assert (
            chart.helm(
                "install", "--create-namespace", "dra-portal", chart.CHART, values=chart.COLLECTOR_ALONE
            ).returncode
            == 0
        )
        kubectl("apply", "-f", "-", text="\n---\n".join(map(json.dumps, objects())))
        kubectl("taint", "nodes", "--all", "node.kubernetes.io/not-ready-", check=False)
        token = kubectl("create", "token", "dra-portal-collector", "-n", "dra-portal").strip()
        plane.kubeconfig(tmp_path / "account", token)
        options = ["--controllers=disruption,job,replicaset", "--leader-elect=false", "--secure-port=0"]
        command = ["kube-controller-manager", f"--kubeconfig={config}", *options]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as controllers:
            try:
                eventually(lambda: len(items("pods")) == 7)
                names = {each["metadata"]["labels"]["app"]: each["metadata"]["name"] for each in items("pods")}
                for name in names.values():
                    post(name, "binding", {"apiVersion": "v1", "kind": "Binding", "target": {"name": "node-1"}})
                    set_status(name, {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]})
                eventually(lambda: all(each["status"]["currentHealthy"] for each in items("pdb")))
                yield names
            finally:
                controllers.kill()


def real_outcome(app, pod):
    if "disruption budget" in post(pod, "eviction", {"apiVersion": "policy/v1", "kind": "Eviction"}):
        return "blocked"
    set_status(pod, {"phase": "Failed"})

    def outcome():
        others = (each["metadata"] for each in items("pods") if each["metadata"]["name"] != pod)
        if any(each["labels"]["app"] == app for each in others):
            return "moved"
        jobs = (each for each in items("jobs") if each["metadata"]["name"] == app)
        failed = any(c["type"] == "Failed" for each in jobs for c in each["status"].get("conditions", ()))
        return "lost" if failed or app == "bare" else None

    return eventually(outcome)


def test_each_outcome_is_what_the_real_eviction_gives(pods, tmp_path):
    dump = tmp_path / "dump.json"
    assert main(["--kubeconfig", str(tmp_path / "account"), "-o", str(dump)]) == 0
    report = allocator.simulate(allocator.load_cluster(dump), [], changes=[{"op": "drainNode", "node": "node-1"}])
    ours = {each["name"]: each["outcome"] for each in report.to_dict()["displaced"]}
    assert ours == {pod: real_outcome(app, pod) for app, pod in pods.items()}
    assert set(ours.values()) == {"moved", "lost", "blocked"}
