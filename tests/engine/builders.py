"""Object builders and short ways to ask the engine."""

import allocator
from benchmarks.objects import *  # noqa: F403
from benchmarks.objects import GPU, NIC, device, device_class, kube, node, pool

AT = "2026-06-01T10:00:00Z"
CLASSES = [device_class(GPU), device_class(NIC)]


def gpu_node(name, count=4, model="H100", labels=None, room=None, **spec):
    gpus = [device(f"gpu-{i}", model=model, index=i, root=f"pci-{i // 2}") for i in range(count)]
    return [node(name, labels, room, **spec), *pool(name, GPU, gpus)]


def load(objects, kubernetes=None, gates=None):
    """A cluster of these objects and the two usual classes."""
    return allocator.load_cluster([*CLASSES, *objects], kubernetes, gates)


def report(objects, *workload, kubernetes=None, gates=None, **options):
    return allocator.simulate(load(objects, kubernetes, gates), list(workload), **options).to_dict()


def answer(objects, *workload, **options):
    """The last workload of a what-if, which must be valid."""
    whole = report(objects, *workload, **options)
    assert whole["errors"] == []
    return whole["workloads"][-1]


def devices_of(workload, replica=0):
    claims = workload["placements"][replica]["claims"]
    return [result["device"] for each in claims for result in each["allocation"]["devices"].get("results", [])]


def codes(entries):
    return [each["code"] for each in entries]


def record(**data):
    """What `dra-portal collect` says about its dump."""
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "dra-portal-collection"}, "data": data}


def owned(objects, kind="ReplicaSet", name="serve", api="apps/v1"):
    """The objects, with a controller and the label `app` on each pod among them."""
    owner = {"apiVersion": api, "kind": kind, "name": name, "controller": True}
    more = {"ownerReferences": [owner], "labels": {"app": name}}
    return [each | {"metadata": each["metadata"] | more} if each["kind"] == "Pod" else each for each in objects]


def changed(raw, metadata=None, **status):
    """The object with more metadata and more status."""
    return raw | {"metadata": raw["metadata"] | (metadata or {}), "status": raw.get("status", {}) | status}


def event(reason, message, kind="Pod", name="app", time=AT):
    about = {"kind": kind, "namespace": "ml", "name": name}
    body = {"involvedObject": about, "reason": reason, "message": message, "type": "Warning", "lastTimestamp": time}
    return kube("Event", f"{name}.{reason.lower()}", "v1", **body)


def diagnosed(objects, **options):
    """The workloads of a diagnosis, by name. The objects go through redaction, as in the portal."""
    cluster = allocator.load_cluster(allocator.read_snapshot([*CLASSES, *objects]).objects)
    return {each["name"]: each for each in allocator.diagnose(cluster, **options).to_dict()["workloads"]}


def outcome(workload):
    return workload["verdict"], workload["cause"] and workload["cause"]["code"], workload["waitingHelps"]
