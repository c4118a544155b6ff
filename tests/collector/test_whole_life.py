"""Quota, preemption and volumes on a real control plane, as `collect` sees them."""

import allocator
from benchmarks import mixes
from benchmarks.control_plane import PROGRAMS, ControlPlane
from dra_portal.collector.command import main
from tests.collector.mocks import confine
from tests.engine import builders as k
from tests.needs import program
from tests.portal.live_cluster import Kube

CONTROLLERS = "resourcequota-controller,deployment-controller,replicaset-controller"


def test_a_quota_a_preemption_and_a_volume_conflict_are_collected_and_explained(tmp_path, monkeypatch):
    for name in (*PROGRAMS, "kube-controller-manager"):
        program(name)
    spare = k.changed(k.pod("spare", nodeName="node-1", priority=-10, requests={"cpu": "60"}), phase="Running")
    with ControlPlane.started({}) as plane:
        kube = Kube(plane, tmp_path)
        confine(monkeypatch, kube.kubeconfig, plane.port)
        plane.load(
            [k.kube("Namespace", "ml", "v1"), k.node("node-1", {k.ZONE: "a"}), spare, *k.bound_volume("data", "b")]
        )
        for each in (
            k.priority_class("urgent", 1000),
            k.pod("urgent", priorityClassName="urgent", requests={"cpu": "8"}),
            k.pod("reader", volumes=k.mounting("data")),
            k.kube("ResourceQuota", "pods", "v1", spec={"hard": {"pods": "3"}}),
        ):
            plane.create(each)

        def messages():
            return " ".join(f"{each['reason']}: {each['message']}" for each in plane.items("v1", "Event"))

        with plane.scheduler({}), kube.controllers(CONTROLLERS):
            plane.until(lambda: plane.read(k.quota("pods", {}))["status"].get("used"))
            plane.create(k.deployment("serve", 2))
            plane.until(lambda: all(words in messages() for words in ("exceeded quota", "Preempted", "node affinity")))
            plane.until(lambda: plane.read(k.pod("urgent"))["status"].get("nominatedNodeName"))
        assert main(["-o", str(tmp_path / "dump.json")]) == 0
        said = messages()
        kube.connection.close()
    report = allocator.diagnose(allocator.load_cluster(tmp_path / "dump.json")).to_dict()
    found = {f"{each['kind']} {each['name']}": each for each in report["workloads"]}
    assert {name: k.outcome(each)[:2] for name, each in found.items()} == {
        "Deployment serve": ("denied", "QuotaExceeded"),
        "Pod urgent": ("preempting", "InsufficientResources"),
        "Pod reader": ("unschedulable", "VolumeNodeConflict"),
    }
    assert found["Deployment serve"]["cause"]["facts"]["message"].partition("forbidden: ")[2] in said
    assert found["Pod urgent"]["preemption"].items() >= {"victims": ["ml/spare"], "underWay": True}.items()
    assert found["Pod reader"]["schedulerMessage"] in said


def test_random_mixes_get_the_answers_of_the_real_scheduler():
    for name in PROGRAMS:
        program(name)
    results = mixes.compare(100)
    assert {theirs.verdict for _, theirs, _ in results} == {"schedulable", "unschedulable", "preempting", "denied"}
    assert [each for each in results if each[1] != each[2]] == []
