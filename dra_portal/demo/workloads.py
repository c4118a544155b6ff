"""The demo's pods and claims: some that run, and one that is stuck for each common cause."""

from collections.abc import Iterator
from typing import Any

from dra_portal.demo import hardware
from dra_portal.demo.hardware import A100, AMD, CPU, GB200, H100, H200, INTEL, MIG, NET, NVIDIA, PCIE_ROOT, TPU
from dra_portal.demo.objects import Object, resource, selectors, uid
from dra_portal.demo.stages import node_pools, queues


def _request(name: str, device_class: str, count: int = 1, *expressions: str, **rest: Any) -> Object:
    exactly = {"deviceClassName": device_class, "allocationMode": "ExactCount", "count": count, **rest}
    return {"name": name, "exactly": exactly | ({"selectors": selectors(*expressions)} if expressions else {})}


def _where(attribute: str, value: str) -> str:
    return f"device.attributes['{NVIDIA}'].{attribute} == '{value}'"


def _gpus(product: str, count: int, name: str = "gpus") -> Object:
    return _request(name, NVIDIA, count, _where("productName", product))


def _partition(profile: str) -> Object:
    return _request("partition", MIG, 1, _where("profile", profile))


def _cores(count: int, *expressions: str) -> Object:
    return _request("cores", CPU, 1, *expressions, capacity={"requests": {f"{CPU}/cpu": str(count)}})


def _pod(
    reference: str, *requests: Object, rule: Object | None = None, cpu: int = 4, **spec: Any
) -> tuple[Object, Object]:
    """A pending pod and its claim."""
    namespace, name = reference.split("/")
    devices: Object = {"requests": list(requests)} | ({"constraints": [rule]} if rule else {})
    claim = resource("ResourceClaim", f"{name}-devices", {"devices": devices}, namespace=namespace)
    resources = {"requests": {"cpu": str(cpu), "memory": "16Gi"}, "claims": [{"name": "devices"}]}
    spec = {
        "containers": [{"name": "main", "image": f"example.com/{namespace}:1", "resources": resources}],
        "resourceClaims": [{"name": "devices", "resourceClaimName": f"{name}-devices"}],
    } | spec
    return resource("Pod", name, spec, namespace=namespace) | {"status": {"phase": "Pending"}}, claim


def _running(reference: str, node: str, request: Object, devices: list[str], cpu: int = 4) -> tuple[Object, Object]:
    pod, claim = _pod(reference, request, cpu=cpu, nodeName=node)
    pod["status"]["phase"] = "Running"
    exactly = request["exactly"]
    driver = NVIDIA if exactly["deviceClassName"] == MIG else exactly["deviceClassName"]
    result = {"request": request["name"], "driver": driver, "pool": node}
    if "capacity" in exactly:
        result |= {"shareID": uid(reference), "consumedCapacity": exactly["capacity"]["requests"]}
    on_node = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
    claim["status"] = {
        "allocation": {
            "devices": {"results": [result | {"device": device} for device in devices]},
            "nodeSelector": {"nodeSelectorTerms": [on_node]},
        },
        "reservedFor": [{"resource": "pods", "name": pod["metadata"]["name"], "uid": pod["metadata"]["uid"]}],
    }
    return pod, claim


def _on_gpus(reference: str, node: str, product: str, *minors: int, cpu: int = 4) -> tuple[Object, Object]:
    return _running(reference, node, _gpus(product, len(minors)), [f"gpu-{minor}" for minor in minors], cpu)


def _batch_jobs(age: int) -> Iterator[Object]:
    """The load, which has grown day by day."""
    for index, held in enumerate((8, 8, 6, 8, 7, 8, 5)[: 7 - age]):
        yield from _on_gpus(f"training/sweep-{index}", f"a100-{index + 5}", A100, *range(held), cpu=8 * held)
    for index in range(6 if age < 2 else 2):
        yield from _on_gpus(f"training/moe-{index}", f"gb200-{index + 3}", GB200, *range(4), cpu=96)
    if age:
        yield from _on_gpus("vision/backfill", "a100-12", A100, *range(8), cpu=64)
    if age > 1:
        yield from _running("research/rocm-tests", "mi300x-1", _request("gpus", AMD, 2), ["gpu-1-128", "gpu-2-129"])


def _running_workloads(age: int) -> Iterator[Object]:
    yield from _batch_jobs(age)
    yield from _on_gpus("training/llm-0", "a100-1", A100, *range(8), cpu=64)
    yield from _on_gpus("training/llm-1", "a100-2", A100, *range(6), cpu=48)
    yield from _on_gpus("vision/segmenter", "a100-3", A100, 0, 1, 2, 3, cpu=32)
    yield from _on_gpus("vision/labeller", "a100-3", A100, 4)
    yield from _on_gpus("serving/chat-0", "a100-4", A100, 0, 2, 4, cpu=16)
    yield from _on_gpus("serving/chat-1", "a100-4", A100, 5, 6, cpu=16)
    yield from _on_gpus("serving/embedder", "h100-1", H100, *((4, 5) if age else (0, 1)), cpu=16)
    yield from _on_gpus("serving/reranker", "h200-1", H200, 2, 4, 5, 6, 7, cpu=8)
    yield from _running("serving/feature-store", "h200-1", _cores(28), ["cpudevnuma000"])
    yield from _running("vision/thumbnails", "flex-1", _request("gpu", INTEL), ["0000-10-00-0-0x56c0"])
    if not age:
        yield from _running("research/jax-port", "tpu-1", _request("chips", TPU, 4), [f"accel{i}" for i in range(4)])
    yield from _on_gpus("training/tokenizer", "gb200-1", GB200, 0, cpu=120)
    yield from _on_gpus("training/data-loader", "gb200-2", GB200, 0, cpu=112)
    for index, (minor, start) in enumerate([(0, 1), (0, 5), (1, 0), (1, 6)]):
        device = hardware.mig_name(minor, "1g.5gb", start)
        yield from _running(f"notebooks/notebook-{index}", "mig-1", _partition("1g.5gb"), [device], cpu=2)
    yield from _running("serving/gateway", "cpu-1", _cores(20), ["cpudevnuma000"])
    yield from _running("serving/cache", "cpu-1", _cores(16), ["cpudevnuma001"])
    # A claim that outlived its pod, for the health check to find.
    _, leaked = _on_gpus("vision/old-experiment", "h100-1", H100, 7)
    del leaked["status"]["reservedFor"]
    yield leaked


def _with_controllers(running: list[Object]) -> Iterator[Object]:
    """So that a drain shows each outcome: notebooks are bare pods, a sweep cannot fail, and chat has a budget."""
    for each in running:
        metadata = each["metadata"]
        if each["kind"] == "Pod" and metadata["namespace"] != "notebooks":
            app = metadata["name"].rstrip("-0123456789")
            api, kind, owner = (
                ("batch/v1", "Job", metadata["name"]) if app == "sweep" else ("apps/v1", "StatefulSet", app)
            )
            metadata["labels"] = {"app": app}
            metadata["ownerReferences"] = [{"apiVersion": api, "kind": kind, "name": owner, "controller": True}]
            if kind == "Job":
                yield resource("Job", owner, {"backoffLimit": 0}, namespace=metadata["namespace"])
        yield each
    both = {"minAvailable": 2, "selector": {"matchLabels": {"app": "chat"}}}
    yield resource("PodDisruptionBudget", "chat", both, namespace="serving")


def _stuck_workloads(age: int) -> Iterator[Object]:
    nic, same_root = _request("nic", NET), {"matchAttribute": PCIE_ROOT}
    yield from _pod("training/pretrain", _gpus(A100, 16))
    yield from _pod("serving/legacy", _request("gpu", "nvidia.com-gpu"))
    if age:
        yield from _pod("research/jax-port", _request("chips", TPU, 8))
    if age > 3:
        return
    yield from _pod("training/rdma-blackwell", _gpus(GB200, 1, "gpu"), nic, rule=same_root)
    yield from _pod("vision/evaluate", _gpus("NVIDIA A100", 1))
    yield from _pod("research/whole-node", _gpus(H100, 8))
    if age > 1:
        return
    yield from _pod("training/numa-local", _gpus(A100, 1, "gpu"), nic, rule={"matchAttribute": f"{NET}/numaNode"})
    yield from _pod("training/actor-critic", _gpus(GB200, 3, "actor"), _gpus(GB200, 2, "critic"))
    yield from _pod("vision/ranker", _request("gpu", NVIDIA, 1, f"device.attributes['{NVIDIA}'].index == 0"))
    yield from _pod("vision/transcode", _gpus(GB200, 1), cpu=48)
    yield from _pod("serving/router", _cores(24, "!has(device.attributes['resource.kubernetes.io'].pcieRoot)"))
    yield from _pod("notebooks/large-notebook", _partition("3g.20gb"))
    if age:
        return
    modules = f"devices.map(d, d.attributes['{NVIDIA}'].gpuModuleID)"
    neighbours = {"matchExpression": f"{modules}.max() - {modules}.min() == 2"}
    yield from _pod("research/ring", _gpus(H200, 3), rule=neighbours)
    yield from _pod("serving/low-latency", _gpus(H200, 1, "gpu"), nic, _cores(16), rule=same_root)
    yield from _pod("training/fine-tune", _gpus(A100, 4))
    yield from _pod("research/burn-in", _request("gpu", NVIDIA, 1, _where("uuid", f"GPU-{uid('h100-1', 5)}")))
    yield from _pod("research/rocm-port", _request("gpus", AMD, 2))
    # It fits, but its own scheduler holds it back until the rest of its group does.
    worker, claim = _pod("research/gang-worker", _gpus(A100, 1), schedulerName="volcano")
    message = "pod group is not ready, 1 Pending, 4 minAvailable"
    refusal = {"type": "PodScheduled", "status": "False", "lastTransitionTime": "2026-06-01T09:30:00Z"}
    worker["status"]["conditions"] = [refusal | {"message": message}]
    yield from (worker, claim)
    lost_template = [{"name": "devices", "resourceClaimTemplateName": "one-gpu"}]
    yield _pod("notebooks/restarted", resourceClaims=lost_template)[0]


def demo_objects(age: int = 0) -> list[Object]:
    """The cluster as it was `age` days ago."""
    running = list(_with_controllers(list(_running_workloads(age))))
    return [*hardware.hardware(age), *running, *_stuck_workloads(age), *queues(age, running), *node_pools()]
