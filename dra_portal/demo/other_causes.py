"""The demo's workloads that something other than a shortage of devices stops. All are in namespace `analytics`."""

from collections.abc import Iterator
from typing import Any

from dra_portal.demo.hardware import FABRIC, GB200, INSTANCE_TYPE, INTEL, LAB, NVIDIA, TPU
from dra_portal.demo.objects import Object, resource
from dra_portal.demo.pods import gpus, on_gpus, pending, request, running_on

NAMESPACE = "analytics"
_TIME = "2026-06-01T09:30:00Z"


def _owner(kind: str, name: str) -> list[Object]:
    return [{"apiVersion": "apps/v1", "kind": kind, "name": name, "controller": True}]


def _deployment(name: str, wanted: Object, *revisions: str) -> Iterator[Object]:
    """One replica, with its claim template and a ReplicaSet for each revision."""
    yield resource("ResourceClaimTemplate", name, {"spec": {"devices": {"requests": [wanted]}}}, namespace=NAMESPACE)
    entries = [{"name": "devices", "resourceClaimTemplateName": name}]
    pod, _ = pending(f"{NAMESPACE}/{name}", resourceClaims=entries)
    template = {"metadata": {"labels": {"app": name}}, "spec": pod["spec"]}
    spec = {"replicas": 1, "selector": {"matchLabels": {"app": name}}, "template": template}
    yield resource("Deployment", name, spec, namespace=NAMESPACE)
    for each in revisions:
        yield resource("ReplicaSet", each, spec, namespace=NAMESPACE, ownerReferences=_owner("Deployment", name))


def _over_quota() -> Iterator[Object]:
    key = "count/pods"
    status = {"hard": {key: "10"}, "used": {key: "10"}}
    yield resource("ResourceQuota", "pods", {"hard": status["hard"]}, namespace=NAMESPACE) | {"status": status}
    yield from _deployment("scorer", gpus(GB200, 1), "scorer-7c9d")


def _stuck_rollout() -> Iterator[Object]:
    wanted = request("gpus", FABRIC, 4)
    yield from _deployment("forecast", wanted, "forecast-5f8b", "forecast-9a2c")
    old, held = running_on(f"{NAMESPACE}/forecast-5f8b-x7k2p", "cpu-1", wanted, [f"gpu-{n}" for n in range(4)], cpu=2)
    old["status"]["conditions"] = [{"type": "Ready", "status": "True"}]
    for result in held["status"]["allocation"]["devices"]["results"]:
        result["pool"] = "rack-7"
    new, claim = pending(f"{NAMESPACE}/forecast-9a2c-m4q8z", wanted, cpu=2)
    for pod in (old, new):
        pod["metadata"]["ownerReferences"] = _owner("ReplicaSet", pod["metadata"]["name"].rpartition("-")[0])
    yield from (old, held, new, claim)


def _preempting() -> Iterator[Object]:
    spare, _ = pending(f"{NAMESPACE}/crawler", cpu=24, nodeName="flex-1", priority=-10, resourceClaims=[])
    del spare["spec"]["containers"][0]["resources"]["claims"]
    yield spare | {"status": {"phase": "Running"}}
    yield from pending(f"{NAMESPACE}/live-captions", request("gpu", INTEL), cpu=16, priority=1000)


def _volume_in_another_zone() -> Iterator[Object]:
    zone = {"key": "topology.kubernetes.io/zone", "operator": "In", "values": ["zone-a"]}
    common: dict[str, Any] = {"accessModes": ["ReadWriteOnce"], "storageClassName": "ssd"}
    where = {"nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [zone]}]}}}
    yield resource("PersistentVolume", "pv-corpus", common | where | {"capacity": {"storage": "2Ti"}})
    spec = common | {"volumeName": "pv-corpus", "resources": {"requests": {"storage": "2Ti"}}}
    bound = {"pv.kubernetes.io/bind-completed": "yes"}
    yield resource("PersistentVolumeClaim", "corpus", spec, namespace=NAMESPACE, annotations=bound)
    volumes = [{"name": "corpus", "persistentVolumeClaim": {"claimName": "corpus"}}]
    yield from pending(f"{NAMESPACE}/indexer", gpus(GB200, 1), volumes=volumes)


def _gang() -> Iterator[Object]:
    yield resource("PodGroup", "simulation", {"minMember": 3}, namespace=NAMESPACE)
    for index in range(3):
        pod, claim = pending(f"{NAMESPACE}/simulation-{index}", gpus(GB200, 2))
        pod["metadata"]["labels"] = {"scheduling.x-k8s.io/pod-group": "simulation"}
        pod["metadata"]["ownerReferences"] = _owner("StatefulSet", "simulation")
        yield from (pod, claim)


def _failed_prepare() -> Iterator[Object]:
    pod, claim = on_gpus(f"{NAMESPACE}/notebook", "gb200-1", GB200, 3)
    yield from (pod | {"status": {"phase": "Pending"}}, claim)
    event = resource("Event", "notebook.1", {}, namespace=NAMESPACE)
    yield event | {
        "involvedObject": {"kind": "Pod", "namespace": NAMESPACE, "name": "notebook"},
        "type": "Warning",
        "reason": "FailedPrepareDynamicResources",
        "message": f"Failed to prepare dynamic resources: driver {NVIDIA}: the MPS control daemon is not ready",
        "lastTimestamp": _TIME,
    }


def _driver_down() -> Iterator[Object]:
    name, container = "tpu-dra-kubelet-plugin", {"name": "plugin", "image": "example.com/tpu-dra-driver:1"}
    spec = {"containers": [container], "nodeSelector": {INSTANCE_TYPE: "tpu-v6e-4t"}}
    yield resource("DaemonSet", name, {"template": {"spec": spec}}, namespace="kube-system")
    owner = _owner("DaemonSet", name)
    pod = resource("Pod", f"{name}-8vx2d", spec | {"nodeName": "tpu-2"}, namespace="kube-system", ownerReferences=owner)
    statuses = [{"name": "plugin", "state": {"waiting": {"reason": "CrashLoopBackOff"}}}]
    yield pod | {"status": {"phase": "Running", "containerStatuses": statuses}}
    yield from pending(f"{NAMESPACE}/embeddings", request("chips", TPU, 4))


def _incompatible() -> Iterator[Object]:
    yield from running_on(f"{NAMESPACE}/profiler", "lab-1", request("part", LAB), ["partition-0"])
    yield from pending(f"{NAMESPACE}/desktop", request("part", LAB, 1, f"device.attributes['{LAB}'].mode == 'virtual'"))


def other_causes() -> Iterator[Object]:
    yield from (*_over_quota(), *_stuck_rollout(), *_preempting(), *_volume_in_another_zone(), *_gang())
    yield from (*_failed_prepare(), *_driver_down(), *_incompatible())
