"""The pods that DaemonSets and the operators' kinds make."""

import pytest

from tests.engine import builders as k
from tests.engine.builders import GPU

NODES = [*k.gpu_node("node-1"), *k.gpu_node("node-2")]
TWO = k.template("two", k.request("gpus", GPU, 2))
WORKER, PLAIN = {"template": {"spec": k.pod_spec(TWO)}}, {"template": {"spec": k.pod_spec()}}


def kubeflow(kind, field):
    return lambda n: [
        k.kube(kind, "t", "kubeflow.org/v1", spec={field: {"Master": PLAIN, "Worker": WORKER | {"replicas": n}}})
    ]


def ray(n):
    return {"headGroupSpec": PLAIN, "workerGroupSpecs": [WORKER | {"groupName": "gpu", "replicas": n}]}


def train_job(n):
    labels = {"trainer.kubeflow.org/trainjob-ancestor-step": "trainer"}
    pods = {"template": {"spec": k.pod_spec(TWO)}}
    pods["template"]["spec"]["containers"][0]["name"] = "node"
    jobs = [{"name": "node", "template": {"metadata": {"labels": labels}, "spec": pods}}]
    api, spec = (
        "trainer.kubeflow.org/v1alpha1",
        {"mlPolicy": {"numNodes": 1}, "template": {"spec": {"replicatedJobs": jobs}}},
    )
    job = k.kube("TrainJob", "t", api, spec={"runtimeRef": {"name": "torch"}, "trainer": {"numNodes": n}})
    return [k.kube("ClusterTrainingRuntime", "torch", api, spec=spec), job]


# Each kind with `n` workers, and the number of its other pods.
KINDS = {
    "PyTorchJob": (kubeflow("PyTorchJob", "pytorchReplicaSpecs"), 1),
    "TFJob": (kubeflow("TFJob", "tfReplicaSpecs"), 1),
    "XGBoostJob": (kubeflow("XGBoostJob", "xgbReplicaSpecs"), 1),
    "PaddleJob": (kubeflow("PaddleJob", "paddleReplicaSpecs"), 1),
    "JAXJob": (kubeflow("JAXJob", "jaxReplicaSpecs"), 1),
    "RayCluster": (lambda n: [k.kube("RayCluster", "t", "ray.io/v1", spec=ray(n))], 1),
    "RayJob": (lambda n: [k.kube("RayJob", "t", "ray.io/v1", spec={"rayClusterSpec": ray(n)})], 2),
    "RayService": (lambda n: [k.kube("RayService", "t", "ray.io/v1", spec={"rayClusterConfig": ray(n)})], 1),
    "TrainJob": (train_job, 0),
}


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_fits_or_is_too_large(kind):
    make, others = KINDS[kind]
    fits, large = (k.answer(NODES, TWO, *make(n)) for n in (4, 5))
    assert (fits["kind"], fits["verdict"], fits["replicas"]["placed"]) == (kind, "schedulable", 4 + others)
    assert (k.outcome(large), large["cause"]["facts"]["need"]) == (("unschedulable", "TooFewDevices", False), 10)


def test_a_train_job_finds_its_runtime_in_the_snapshot_or_is_unknown():
    runtime, job = train_job(2)
    assert k.answer([*NODES, TWO, runtime], job)["verdict"] == "schedulable"
    assert k.outcome(k.answer([*NODES, TWO], job))[:2] == ("unknown", "SnapshotIncomplete")


@pytest.mark.parametrize(("workers", "verdict"), [(3, "unknown"), (4, "unschedulable")])
def test_volcano_s_job_is_a_gang_and_only_a_refusal_is_certain(workers, verdict):
    job = k.kube("Job", "t", "batch.volcano.sh/v1alpha1", spec={"tasks": [WORKER | {"name": "w", "replicas": workers}]})
    answer = k.answer([*NODES, *k.running("other", "node-1", GPU, "gpu-0")], TWO, job)
    assert answer["verdict"] == verdict
    assert answer["cause"]["code"] == ("GangDoesNotFit" if workers == 4 else "KindNotSimulated")


def test_a_daemon_set_needs_each_node_that_it_selects():
    daemon_set = k.deployment("agent", 1, TWO, nodeSelector={"pool": "gpu"}) | {"kind": "DaemonSet"}
    del daemon_set["spec"]["replicas"]
    nodes = [
        *k.gpu_node("a", labels={"pool": "gpu"}),
        *k.gpu_node("b", labels={"pool": "gpu"}, unschedulable=True),
        k.node("c"),
    ]
    assert [each["node"] for each in k.answer(nodes, TWO, daemon_set)["placements"]] == ["a", "b"]
    short = k.answer([*nodes, *k.running("other", "b", GPU, "gpu-0", "gpu-1", "gpu-2")], TWO, daemon_set)
    assert (k.outcome(short), short["replicas"]) == (
        ("unschedulable", "DevicesInUse", True),
        {"wanted": 2, "placed": 1},
    )


def test_a_compute_domain_makes_its_claim_template():
    driver = "compute-domain.nvidia.com"
    channel = k.device_class("compute-domain-default-channel.nvidia.com", f'device.driver == "{driver}"')
    spec = {"numNodes": 0, "channel": {"resourceClaimTemplate": {"name": "imex"}}}
    domain = k.kube("ComputeDomain", "d", "resource.nvidia.com/v1beta1", spec=spec)
    objects = [k.node("node-1"), channel, *k.pool("node-1", driver, [k.device("channel-0")])]
    assert k.devices_of(k.answer(objects, domain, k.pod("app", k.template("imex")))) == ["channel-0"]
