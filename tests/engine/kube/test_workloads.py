import pytest

from allocator.kube.paths import dig
from tests.engine.kube.builders import SAMPLES, codes, sample, what_if


def pod_sets(name, edits=None):
    (workload,) = what_if(sample(name, edits)).workloads
    return workload.pod_sets


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("trainer", {"main": ["trainer"]}),
        ("serve", {"main": ["serve-0", "serve-1", "serve-2"]}),
        ("store", {"main": ["store-5", "store-6"]}),
        ("sweep", {"main": [f"sweep-00001-{index}" for index in range(4)]}),
        ("nightly", {"main": ["nightly-0", "nightly-1"]}),
        (
            "pretrain",
            {
                "driver": ["pretrain-driver-0-0"],
                "workers": [f"pretrain-workers-{n}" for n in ("0-0", "0-1", "1-0", "1-1")],
            },
        ),
        ("llm", {"leader": ["llm-0", "llm-1"], "worker": ["llm-0-1", "llm-0-2", "llm-1-1", "llm-1-2"]}),
        ("allreduce", {"launcher": ["allreduce-launcher-0"], "worker": ["allreduce-worker-0", "allreduce-worker-1"]}),
    ],
)
def test_each_kind_gives_its_pods(name, expected):
    sets = pod_sets(name)
    assert {each.name: [each.pod_names(index) for index in range(each.count)] for each in sets} == expected
    assert all(dig(sample(name), *each.path, "containers") and each.pod.namespace == "default" for each in sets)


def test_pods_get_what_their_controller_and_the_api_server_add():
    (serve,), (store,), (sweep,) = pod_sets("serve"), pod_sets("store"), pod_sets("sweep")
    assert set(serve.pod.metadata.labels) == {"app", "pod-template-hash"}
    assert serve.pod.spec.containers[0].ports[0].host_port == 80
    assert [volume.scheduled_source for volume in store.pod.spec.volumes] == ["persistentVolumeClaim"]
    assert sweep.pod.metadata.labels["batch.kubernetes.io/job-name"] == "sweep-00001"
    assert pod_sets("serve", {"spec.replicas": 0})[0].count == 1


def test_a_claim_is_a_workload_only_if_no_pod_names_it():
    elsewhere = sample("train", {"metadata.namespace": "ml"})
    result = what_if([sample("train"), elsewhere, sample("trainer"), sample("old")])
    assert [(each.kind, each.namespace, len(each.pod_sets)) for each in result.workloads] == [
        ("ResourceClaim", "ml", 0),
        ("Pod", "default", 1),
    ]


def test_every_object_is_kept_as_written():
    raw = what_if(SAMPLES).objects.raw
    assert raw["Job", "default", "sweep-00001"] == sample("sweep")
    assert raw["StatefulSet", "default", "store"] == sample("store")
    assert raw["ResourceSlice", "", "node-b"] == sample("node-b")


SPREAD = {"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule", "labelSelector": {}}
GROUP = "spec.leaderWorkerTemplate.workerTemplate.spec.topologySpreadConstraints"


@pytest.mark.parametrize(
    ("given", "code"),
    [
        ({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "a"}}, "KindIgnored"),
        (sample("sweep", {"apiVersion": "example.com/v1"}), "NotModelled"),
        (sample("llm", {"spec.zzz": 1}), "NotModelled"),
        (
            sample("llm", {"metadata.annotations": {"leaderworkerset.sigs.k8s.io/exclusive-topology": "rack"}}),
            "NotModelled",
        ),
        (
            sample("llm", {GROUP: [SPREAD | {"matchLabelKeys": ["leaderworkerset.sigs.k8s.io/group-key"]}]}),
            "NotModelled",
        ),
    ],
)
def test_what_is_passed_over_is_said(given, code):
    result = what_if(given)
    assert (result.errors, codes(result)) == ((), [code])
