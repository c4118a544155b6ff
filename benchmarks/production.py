"""Questions and plans on a cluster shaped like a real one, which `../shared/tools/big-cluster` generates."""

import functools
import gc
import json
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import allocator
from benchmarks import objects as k
from benchmarks.engine import Table
from benchmarks.timing import seconds

GENERATOR = Path(__file__).parents[2] / "shared" / "tools" / "big-cluster"
_CLASS = "gpu.nvidia.com"
POLICY = {
    "apiVersion": "policy.k8s.io/v1alpha1",
    "kind": "SchedulingPolicy",
    "metadata": {"name": "services-on-cpu"},
    "spec": {
        "rules": {"namespaceSelector": {"matchLabels": {"tier": "svc"}}},
        "default": {"nodeSelector": {"pool": "cpu"}},
    },
}


def _job(replicas: int, gpus: int) -> list[k.Object]:
    template, toleration = (
        k.template("sweep", k.request("gpu", _CLASS, gpus)),
        {"key": "nvidia.com/gpu", "operator": "Exists"},
    )
    job = k.job("sweep", replicas, template, requests={"cpu": "4", "memory": "16Gi"}, tolerations=[toleration])
    return [each | {"metadata": {"name": "sweep", "namespace": "ml-01"}} for each in (template, job)]


def needs_generator(table: Callable[[], Table]) -> Callable[[], Table]:
    @functools.wraps(table)
    def checked() -> Table:
        if GENERATOR.exists():
            yield from table()
        else:
            print(f"Left out: the production-like cluster needs {GENERATOR}.")

    return checked


def generated(nodes: int) -> bytes:
    return subprocess.check_output([sys.executable, GENERATOR, str(nodes)])


@needs_generator
def table() -> Table:
    dump = generated(1000)
    gc.disable()
    unit = min(seconds(lambda: json.loads(dump)) for _ in range(3))
    gc.enable()
    yield f"1,000 nodes; a yardstick is {unit:.1f} s", "Time", "Yardsticks"
    for name, taken in _times(dump, with_plans=True):
        yield name, f"{taken:.1f} s", f"{taken / unit:.1f}"


@needs_generator
def growth() -> Table:
    yield "Question", "500 nodes", "5,000 nodes", "Growth"
    small = dict(_times(generated(500), with_plans=False))
    for name, taken in _times(generated(5000), with_plans=False):
        yield name, f"{small[name]:.1f} s", f"{taken:.1f} s", f"{taken / small[name]:.1f}"


def _times(dump: bytes, with_plans: bool) -> Iterator[tuple[str, float]]:
    loaded: list[allocator.Cluster] = []
    yield "Loading", seconds(lambda: loaded.append(allocator.load_cluster(dump)))
    cluster, control = loaded[0], allocator.Control(seconds=300)
    names = [row["name"] for row in allocator.list_nodes(cluster)]
    services = [name for name in names if name.startswith("cpu")][:10]
    like = next(name for name in names if name.startswith("h100"))
    drain = [{"op": "drainNode", "node": name} for name in services]
    questions: dict[str, Callable[[], object]] = {
        "One 8-GPU pod, with fixes": lambda: allocator.simulate(cluster, _job(1, 8)),
        "16 whole nodes, with fixes": lambda: allocator.simulate(cluster, _job(16, 8)),
        "512 pods of 2 GPUs, with fixes": lambda: allocator.simulate(cluster, _job(512, 2)),
        "Draining 10 service nodes": lambda: allocator.simulate(cluster, _job(1, 1), changes=drain),
        "Diagnosis, with fixes": lambda: allocator.diagnose(cluster),
        "Impact of a policy's default": lambda: allocator.policy_impact(
            cluster, dump, [POLICY], before=[], control=control
        ),
        "Plan: defragmentation": lambda: allocator.plan_defragmentation(cluster, _CLASS),
        "Plan: capacity for the backlog": lambda: allocator.plan_capacity(cluster, like=like),
        "Plan: drains, every node alone": lambda: allocator.plan_drains(cluster),
        "Plan: drains, waves for 10 nodes": lambda: allocator.plan_drains(cluster, services),
        "Plan: upgrade": lambda: allocator.plan_upgrade(cluster, "1.37"),
    }
    for name, ask in questions.items():
        if with_plans or not name.startswith("Plan"):
            yield name, seconds(ask)
