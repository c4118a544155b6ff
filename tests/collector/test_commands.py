"""The commands of fixes and plans, run as they are printed on a real control plane."""

import json
import subprocess
import threading
from contextlib import contextmanager, suppress

import pytest

import allocator
from benchmarks.control_plane import PROGRAMS, ControlPlane
from dra_portal.cli import plans
from dra_portal.collector.command import main
from tests.collector.mocks import confine
from tests.collector.test_control_plane import kubectl
from tests.engine import builders as k
from tests.engine.fleets import gpus
from tests.needs import program
from tests.portal.live_cluster import Kube

CONTROLLERS = (
    "deployment-controller,replicaset-controller,job-controller,resourceclaim-controller,garbage-collector-controller"
)
READY = {"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}}
NODES = ("n0", "n1", "n2")


@contextmanager
def kubelets(plane):
    """Does what they would: a bound pod gets ready, and one that is being deleted goes."""
    stop = threading.Event()

    def serve():
        while not stop.wait(0.1):
            for pod in plane.items("v1", "Pod"):
                named = "-n", "ml", f"pod/{pod['metadata']['name']}"
                if pod["metadata"].get("deletionTimestamp"):
                    kubectl("delete", *named, "--force", "--wait=false", check=False)
                elif pod["spec"].get("nodeName") and pod["status"]["phase"] == "Pending":
                    kubectl("patch", *named, "--subresource=status", "-p", json.dumps(READY), check=False)

    thread = threading.Thread(target=serve)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


class Fleet:
    def __init__(self, plane, dump):
        self.plane, self._dump = plane, dump

    def pods(self, prefix):
        return [each for each in self.plane.items("v1", "Pod") if each["metadata"]["name"].startswith(prefix)]

    def running(self, prefix, count=1):
        self.plane.until(lambda: [each["status"]["phase"] for each in self.pods(prefix)] == ["Running"] * count)

    def deploy(self, name, node, size, replicas=1):
        others = [each for each in NODES if each != node]
        kubectl("cordon", *others)
        self.plane.create(k.deployment(name, replicas, gpus(size)))
        self.running(name, replicas)
        kubectl("uncordon", *others)

    def fixes(self, workload):
        """Those of a new workload's pod, once the scheduler has refused it."""
        name = workload["metadata"]["name"]
        self.plane.create(workload)
        self.plane.until(lambda: any("0/3 nodes" in json.dumps(each["status"]) for each in self.pods(name)))
        assert main(["-o", str(self._dump)]) == 0
        (stuck,) = allocator.diagnose(allocator.load_cluster(self._dump)).to_dict()["workloads"]
        return stuck["fixes"]

    def remove(self, kind, name):
        kubectl("delete", "-n", "ml", kind, name, "--wait=false")
        self.plane.until(lambda: not self.pods(name))
        claims = "resource.k8s.io/v1", "ResourceClaim"
        self.plane.until(lambda: not any(c["metadata"]["name"].startswith(name) for c in self.plane.items(*claims)))


def run(commands):
    done = subprocess.run(["sh", "-c", " &&\n".join(commands)], capture_output=True, text=True, timeout=90)
    assert commands and done.returncode == 0, done.stderr


@pytest.fixture
def fleet(tmp_path, monkeypatch):
    for name in (*PROGRAMS, "kubectl", "kube-controller-manager"):
        program(name)
    with ControlPlane.started({}) as plane:
        kube = Kube(plane, tmp_path)
        confine(monkeypatch, kube.kubeconfig, plane.port)
        nodes = [each for name in NODES for each in k.gpu_node(name, 4)]
        plane.load([k.kube("Namespace", "ml", "v1"), k.device_class(k.GPU), *nodes])
        for size in range(1, 6):
            plane.create(gpus(size))
        with plane.scheduler({}), kube.controllers(CONTROLLERS), kubelets(plane):
            yield Fleet(plane, tmp_path / "dump.json")
        with suppress(OSError):
            kube.connection.close()


def test_the_printed_commands_get_the_stuck_pod_bound(fleet, capsys):
    for name, node, size in (("one", "n0", 1), ("two", "n1", 2), ("three", "n2", 3)):
        fleet.deploy(name, node, size)

    move = fleet.fixes(k.pod("moved-for", gpus(4)))[0]
    assert move["kind"] == "move"
    run(move["commands"])
    fleet.running("moved-for")
    assert fleet.pods("moved-for")[0]["spec"]["nodeName"] == move["node"]

    release = fleet.fixes(k.pod("released-for", gpus(2), priority=0, nodeSelector={"kubernetes.io/hostname": "n2"}))
    release = next(each for each in release if each["kind"] == "release")
    assert "scale deployment/three" in release["commands"][-1]
    run(release["commands"])
    fleet.running("released-for")

    fleet.remove("pod", "moved-for")
    fleet.remove("pod", "released-for")
    fleet.deploy("small", "n0", 1)
    fleet.deploy("pair", "n2", 1, 2)
    fleet.remove("deployment", "one")
    fleet.plane.create(k.pod("whole", gpus(4)))
    capsys.readouterr()
    assert plans.main(["defragmentation", k.GPU, "-o", "json"]) == 0
    plan = json.loads(capsys.readouterr().out)
    assert len(plan["freedNodes"]) == plan["upperBound"] == 1
    run(plan["commands"])
    fleet.running("whole")
    assert [fleet.pods("whole")[0]["spec"]["nodeName"]] == plan["freedNodes"]

    (fewer,) = fleet.fixes(k.pod("greedy", gpus(5)))
    run(fewer["commands"])
    fleet.running("greedy")

    fleet.remove("pod", "greedy")
    (dropped,) = fleet.fixes(k.job("picky", 1, nodeSelector={"pool": "none"}))
    run(dropped["commands"])
    fleet.running("picky")
