"""The demo's pods and claims: some that run, and one that is stuck for each common cause."""

from collections.abc import Iterator

from dra_portal.demo import hardware
from dra_portal.demo.hardware import A100, AMD, GB200, H100, H200, INTEL, NET, NVIDIA, PCIE_ROOT, TPU
from dra_portal.demo.objects import Object, resource, uid
from dra_portal.demo.other_causes import other_causes
from dra_portal.demo.pods import cores, gpus, on_gpus, partition, pending, request, running_on, where
from dra_portal.demo.stages import node_pools, queues


def _batch_jobs(age: int) -> Iterator[Object]:
    """The load, which has grown day by day."""
    for index, held in enumerate((8, 8, 6, 8, 7, 8, 5)[: 7 - age]):
        yield from on_gpus(f"training/sweep-{index}", f"a100-{index + 5}", A100, *range(held), cpu=8 * held)
    for index in range(6 if age < 2 else 2):
        yield from on_gpus(f"training/moe-{index}", f"gb200-{index + 3}", GB200, *range(4), cpu=96)
    if age:
        yield from on_gpus("vision/backfill", "a100-12", A100, *range(8), cpu=64)
    if age > 1:
        yield from running_on("research/rocm-tests", "mi300x-1", request("gpus", AMD, 2), ["gpu-1-128", "gpu-2-129"])


def _running_workloads(age: int) -> Iterator[Object]:
    yield from _batch_jobs(age)
    yield from on_gpus("training/llm-0", "a100-1", A100, *range(8), cpu=64)
    yield from on_gpus("training/llm-1", "a100-2", A100, *range(6), cpu=48)
    yield from on_gpus("vision/segmenter-0", "a100-3", A100, 0, 1, cpu=16)
    yield from on_gpus("vision/segmenter-1", "a100-3", A100, 2, 3, cpu=16)
    yield from on_gpus("vision/labeller", "a100-3", A100, 4)
    yield from on_gpus("serving/chat-0", "a100-4", A100, 0, 2, 4, cpu=16)
    yield from on_gpus("serving/chat-1", "a100-4", A100, 5, 6, cpu=16)
    yield from on_gpus("serving/embedder", "h100-1", H100, *((4, 5) if age else (0, 1)), cpu=16)
    yield from on_gpus("serving/reranker", "h200-1", H200, 2, 4, 5, 6, 7, cpu=8)
    yield from running_on("serving/feature-store", "h200-1", cores(28), ["cpudevnuma000"])
    yield from running_on("vision/thumbnails", "flex-1", request("gpu", INTEL), ["0000-10-00-0-0x56c0"])
    if not age:
        yield from running_on("research/jax-port", "tpu-1", request("chips", TPU, 4), [f"accel{i}" for i in range(4)])
    yield from on_gpus("training/tokenizer", "gb200-1", GB200, 0, cpu=120)
    yield from on_gpus("training/data-loader", "gb200-2", GB200, 0, cpu=112)
    for index, (minor, start) in enumerate([(0, 1), (0, 5), (1, 0), (1, 6)]):
        device = hardware.mig_name(minor, "1g.5gb", start)
        yield from running_on(f"notebooks/notebook-{index}", "mig-1", partition("1g.5gb"), [device], cpu=2)
    yield from running_on("serving/gateway", "cpu-1", cores(20), ["cpudevnuma000"])
    yield from running_on("serving/cache", "cpu-1", cores(16), ["cpudevnuma001"])
    # A claim that outlived its pod, for the health check to find.
    _, leaked = on_gpus("vision/old-experiment", "h100-1", H100, 7)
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
            if app in ("segmenter", "labeller"):  # as their team's policy has filled it in
                each["spec"]["nodeSelector"] = {"topology.kubernetes.io/zone": "zone-a"}
            if kind == "Job":
                yield resource("Job", owner, {"backoffLimit": 0}, namespace=metadata["namespace"])
        yield each
    both = {"minAvailable": 2, "selector": {"matchLabels": {"app": "chat"}}}
    yield resource("PodDisruptionBudget", "chat", both, namespace="serving")


def _stuck_workloads(age: int) -> Iterator[Object]:
    nic, same_root = request("nic", NET), {"matchAttribute": PCIE_ROOT}
    yield from pending("training/pretrain", gpus(A100, 16))
    yield from pending("serving/legacy", request("gpu", "nvidia.com-gpu"))
    if age:
        yield from pending("research/jax-port", request("chips", TPU, 8))
    if age > 3:
        return
    yield from pending("training/rdma-blackwell", gpus(GB200, 1, "gpu"), nic, rule=same_root)
    yield from pending("vision/evaluate", gpus("NVIDIA A100", 1))
    yield from pending("research/whole-node", gpus(H100, 8))
    if age > 1:
        return
    yield from pending("training/numa-local", gpus(A100, 1, "gpu"), nic, rule={"matchAttribute": f"{NET}/numaNode"})
    yield from pending("training/actor-critic", gpus(GB200, 3, "actor"), gpus(GB200, 2, "critic"))
    yield from pending("vision/ranker", request("gpu", NVIDIA, 1, f"device.attributes['{NVIDIA}'].index == 0"))
    yield from pending("vision/transcode", gpus(GB200, 1), cpu=48)
    yield from pending("serving/router", cores(24, "!has(device.attributes['resource.kubernetes.io'].pcieRoot)"))
    yield from pending("notebooks/large-notebook", partition("3g.20gb"))
    if age:
        return
    modules = f"devices.map(d, d.attributes['{NVIDIA}'].gpuModuleID)"
    neighbours = {"matchExpression": f"{modules}.max() - {modules}.min() == 2"}
    yield from pending("research/ring", gpus(H200, 3), rule=neighbours)
    yield from pending("serving/low-latency", gpus(H200, 1, "gpu"), nic, cores(16), rule=same_root)
    yield from pending("training/fine-tune", gpus(A100, 4))
    yield from pending("research/burn-in", request("gpu", NVIDIA, 1, where("uuid", f"GPU-{uid('h100-1', 5)}")))
    yield from pending("research/rocm-port", request("gpus", AMD, 2))
    # It fits, but its own scheduler holds it back until the rest of its group does.
    worker, claim = pending("research/gang-worker", gpus(A100, 1), schedulerName="volcano")
    message = "pod group is not ready, 1 Pending, 4 minAvailable"
    refusal = {"type": "PodScheduled", "status": "False", "lastTransitionTime": "2026-06-01T09:30:00Z"}
    worker["status"]["conditions"] = [refusal | {"message": message}]
    yield from (worker, claim)
    lost_template = [{"name": "devices", "resourceClaimTemplateName": "one-gpu"}]
    yield pending("notebooks/restarted", resourceClaims=lost_template)[0]


def demo_objects(age: int = 0) -> list[Object]:
    """The cluster as it was `age` days ago."""
    running = list(_with_controllers(list(_running_workloads(age))))
    stuck = [*_stuck_workloads(age), *(() if age else other_causes())]
    return [*hardware.hardware(age), *running, *stuck, *queues(age, running), *node_pools()]
