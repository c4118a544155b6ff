"""Random mixes of quota, volumes, priorities, affinity and devices, put to a real control plane and to the engine.

Each mix has a namespace and a few nodes of its own, so that one scheduler and one collected dump serve them all.
"""

import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import allocator
from allocator.scheduler import plugins
from benchmarks import objects as k
from benchmarks.control_plane import ControlPlane
from benchmarks.engine import Table
from benchmarks.objects import GPU, Object

_PRIORITIES = {"low": -10, "usual": 0, "high": 100, "top": 1000}
_HOST = "kubernetes.io/hostname"
_REQUIRED, _PREFERRED = (f"{each}DuringSchedulingIgnoredDuringExecution" for each in ("required", "preferred"))


class Outcome(NamedTuple):
    """What became of a mix's pod. The `node` is empty where the cluster does not show it."""

    verdict: str
    node: str = ""
    victims: tuple[str, ...] = ()
    message: str = ""


class Mix:
    """A small cluster, and a `workload` that ends with one pod."""

    def __init__(self, seed: int) -> None:
        self.name, self._random = f"mix-{seed}", random.Random(seed)
        self._nodes = [f"{self.name}-{letter}" for letter in "abcd"[: self._random.randint(2, 4)]]
        self._mounts: list[str] = []
        self.workload: list[Object] = []
        self.cluster = [k.kube("Namespace", self.name, "v1"), *self._volumes(), *self._limits()]
        for node in self._nodes:
            self.cluster += self._node(node)
        self.workload += self._subject()
        for each in (*self.cluster, *self.workload):
            if "namespace" in each["metadata"]:
                each["metadata"]["namespace"] = self.name

    def _chance(self, share: float) -> bool:
        return self._random.random() < share

    def _node(self, name: str) -> Iterator[Object]:
        choose, cpu, gpus = self._random.choice, self._random.choice((8, 16, 32)), self._random.choice((0, 2, 4))
        taints = [{"key": "team", "effect": choose(("NoSchedule", "PreferNoSchedule"))}] * self._chance(0.15)
        room = {"cpu": str(cpu), "memory": f"{choose((32, 64, 128))}Gi"}
        yield k.node(name, {"mix": self.name, k.ZONE: choose("xy")}, room, taints=taints)
        yield from k.pool(name, GPU, [k.device(f"gpu-{n}") for n in range(gpus)])
        yield k.csi_node(name, choose((1, 2, 8)))
        for index in range(self._random.choice((1, 3, 4, 4))):
            needs = {"cpu": str(cpu // 4), "memory": f"{choose((1, 4, 8))}Gi"}
            *claims, pod = k.running(f"{name}-{index}", name, GPU, f"gpu-{index}", requests=needs)
            if index >= gpus or self._chance(0.5):
                claims, pod["spec"] = [], k.pod_spec(nodeName=name, requests=needs)
            if self._chance(0.25):
                claims += self._bound_volume(f"{name}-{index}", "")
                pod["spec"]["volumes"] = k.mounting(f"{name}-{index}")
            pod["metadata"]["labels"] = {"app": choose(("web", "db", "batch"))}
            pod["spec"]["priority"] = choose(list(_PRIORITIES.values()))
            pod["status"]["startTime"] = (
                f"2026-01-01T{self._random.randrange(24):02}:{self._random.randrange(60):02}:00Z"
            )
            yield from (*claims, pod)

    def _bound_volume(self, name: str, zone: str) -> list[Object]:
        claim, volume = k.bound_volume(name, zone)
        claim["spec"]["storageClassName"] = volume["spec"]["storageClassName"] = self.name
        volume["spec"]["claimRef"]["namespace"] = self.name
        return [claim, volume]

    def _volumes(self) -> Iterator[Object]:
        zone, is_local = self._random.choice("xy"), self._chance(0.3)
        topologies = [{"matchLabelExpressions": [{"key": k.ZONE, "values": [zone]}]}] * self._chance(0.5)
        provisioner = "kubernetes.io/no-provisioner" if is_local else k.CSI
        yield k.storage_class(self.name, provisioner=provisioner, allowedTopologies=topologies)
        if self._chance(0.3):
            yield from self._bound_volume(f"{self.name}-data", self._random.choice("xy"))
            self._mounts.append(f"{self.name}-data")
        if self._chance(0.25):
            self.workload.append(k.volume_claim("new", self.name, self._random.choice(("5Gi", "20Gi"))))
            self._mounts.append("new")
            if is_local:
                yield k.volume(f"{self.name}-free", self.name, zone)

    def _limits(self) -> Iterator[Object]:
        figures = {"requests.cpu": 24, f"{GPU}.deviceclass.resource.k8s.io/devices": 6, "requests.storage": 2**35}
        if self._chance(0.3):
            used = {name: str(self._random.randint(0, most)) for name, most in figures.items()}
            yield k.quota("team", {name: str(most) for name, most in figures.items()}, used)
        if self._chance(0.3):
            yield k.limit_range("bounds", min={"cpu": self._random.choice("12")}, defaultRequest={"cpu": "6"})
        if self._chance(0.4):
            spec = {"selector": {"matchLabels": {"app": "db"}}, "maxUnavailable": 1}
            status = {"disruptionsAllowed": self._random.randint(0, 1)}
            yield k.kube("PodDisruptionBudget", "db", "policy/v1", spec=spec, status=status)

    def _subject(self) -> list[Object]:
        choose = self._random.choice
        claims = [k.claim("gpus", k.request("gpus", GPU, choose((1, 2, 3))))] * self._chance(0.5)
        spec: dict[str, Any] = {"nodeSelector": {"mix": self.name}, "priorityClassName": choose([*_PRIORITIES, "top"])}
        if self._chance(0.85):
            spec["requests"] = {"cpu": str(choose((1, 4, 6, 8, 14))), "memory": f"{choose((1, 8, 24))}Gi"}
        term = {"labelSelector": {"matchLabels": {"app": "web"}}, "topologyKey": choose((_HOST, k.ZONE))}
        if self._chance(0.4):
            rules = choose(({_REQUIRED: [term]}, {_PREFERRED: [{"weight": 50, "podAffinityTerm": term}]}))
            spec["affinity"] = {choose(("podAffinity", "podAntiAffinity")): rules}
        if self._chance(0.3):
            rule = {"maxSkew": 1, "whenUnsatisfiable": choose(("DoNotSchedule", "ScheduleAnyway"))}
            spec["topologySpreadConstraints"] = [term | rule]
        return [*claims, k.pod("subject", *claims, labels={"app": "web"}, volumes=k.mounting(*self._mounts), **spec)]


def compare(count: int) -> list[tuple[str, Outcome, Outcome]]:
    """For each mix, its name, what the control plane did, and what the engine said beforehand."""
    mixes = list(map(Mix, range(count)))
    shared = [k.device_class(GPU), *(k.priority_class(*each) for each in _PRIORITIES.items())]
    with ControlPlane.started({}) as plane, tempfile.TemporaryDirectory() as folder:
        plane.load([*shared, *(each for mix in mixes for each in mix.cluster)])
        command = [sys.executable, "-m", "dra_portal", "collect", "--kubeconfig", plane.kubeconfig(Path(folder, "k"))]
        cluster = allocator.load_cluster(
            subprocess.run(list(map(str, command)), check=True, capture_output=True).stdout
        )
        refused = {mix.name: refusal for mix in mixes if (refusal := _create(plane, mix))}
        with plane.scheduler({}):
            observe = partial(_observed, plane, {mix.name for mix in mixes} - refused.keys())
            plane.until(observe)
            time.sleep(2)  # the scheduler deletes its victims in the background
            theirs = refused | plane.until(observe)
    return [(mix.name, theirs[mix.name], _ours(cluster, mix, theirs[mix.name])) for mix in mixes]


def _create(plane: ControlPlane, mix: Mix) -> Outcome | None:
    try:
        for each in mix.workload:
            plane.create(each)
    except OSError as error:
        if '"code":403' not in str(error):
            raise
        return Outcome("denied")
    return None


def _observed(plane: ControlPlane, names: set[str]) -> dict[str, Outcome] | None:
    """None until the scheduler has decided on each pod. No controller binds a new volume, or then its pod."""
    pods, found = plane.items("v1", "Pod"), {}
    claims = plane.items("v1", "PersistentVolumeClaim")
    chosen = {
        c["metadata"]["namespace"]: c["metadata"].get("annotations", {})
        for c in claims
        if c["metadata"]["name"] == "new"
    }
    taken = {v["metadata"]["name"] for v in plane.items("v1", "PersistentVolume") if "claimRef" in v["spec"]}
    for pod in (each for each in pods if each["metadata"]["name"] == "subject"):
        name, status = pod["metadata"]["namespace"], pod["status"]
        node = pod["spec"].get("nodeName") or chosen.get(name, {}).get("volume.kubernetes.io/selected-node", "")
        message = next((each.get("message", "") for each in status.get("conditions", ())), "").partition(". ")[0]
        own = (each["metadata"] for each in pods if each["metadata"]["namespace"] == name)
        nominated = status.get("nominatedNodeName", "")
        if victims := tuple(sorted(each["name"] for each in own if "deletionTimestamp" in each)):
            found[name] = Outcome("preempting", node or nominated, victims)
        elif node or f"{name}-free" in taken:
            found[name] = Outcome("schedulable", node)
        elif message and not nominated:
            found[name] = Outcome("unschedulable", message=message.removesuffix("."))
    return found if found.keys() >= names else None


def _ours(cluster: allocator.Cluster, mix: Mix, theirs: Outcome) -> Outcome:
    """The scheduler settles a tie at random. Half a point for its node settles it the same way here."""
    number = cluster.table.numbers.get(theirs.node)
    plugins.SCORE.append(lambda _: lambda node: (node == number) / 2)  # type: ignore[arg-type, return-value]
    try:
        report = allocator.simulate(cluster, mix.workload, explain=False).to_dict()
    finally:
        plugins.SCORE.pop()
    if report["verdict"] not in ("schedulable", "preempting", "unschedulable"):
        return Outcome(report["verdict"])
    pod = report["workloads"][-1]
    node = pod["placements"][0]["node"] if pod["placements"] and theirs.node else ""
    victims = sorted(each.partition("/")[2] for each in (pod["preemption"] or {}).get("victims", ()))
    message = "" if victims else pod["schedulerMessage"] or ""
    return Outcome(report["verdict"], node, tuple(victims), message.removesuffix("."))


def table(count: int = 600) -> Table:
    results = compare(count)
    yield "The control plane's answer", "Mixes", "Same verdict, node, victims and message"
    for verdict, total in Counter(theirs.verdict for _, theirs, _ in results).most_common():
        yield verdict, str(total), str(sum(theirs == ours for _, theirs, ours in results if theirs.verdict == verdict))
    yield from ((name, str(theirs), str(ours)) for name, theirs, ours in results if theirs != ours)
