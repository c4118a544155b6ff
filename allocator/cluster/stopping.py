"""How to stop a running pod so that it does not come back, and what else stops with it."""

from collections import Counter
from collections.abc import Collection, Iterable
from typing import Literal, NamedTuple

from allocator.cluster.budgets import Budgets, is_healthy
from allocator.cluster.cluster import Cluster
from allocator.cluster.controllers import owner_of
from allocator.cluster.state import claims_named_by, full_name, is_finished
from allocator.kube.core import Pod
from allocator.kube.objects import ObjectKey
from allocator.kube.operator_kinds import OPERATOR_KINDS
from allocator.kube.paths import Path, dig, number_at

NO_PRIORITY = -(2**31) - 1
_UNKNOWN_PRIORITY = 1_000_000_000  # the highest that a user's class can have
_GROUP_INDEX = "leaderworkerset.sigs.k8s.io/group-index"


class Stop(NamedTuple):
    """What is done to one object, and the running `pods` that stop. One that is scaled goes from `current` replicas."""

    how: Literal["evict", "scale", "suspend", "deactivate", "unknown"]
    target: ObjectKey
    pods: tuple[Pod, ...]
    current: int = 0
    replicas: int = 0


class StopHarm(NamedTuple):
    """The harm of stopping some pods. It compares in the order in which harm is ranked."""

    budgets: int
    priority: int
    devices: int
    pods: int


def suspend_field(kind: str) -> Path | None:
    spec = OPERATOR_KINDS[kind].spec if kind in OPERATOR_KINDS else ""
    if "runPolicy:" in spec:
        return "spec", "runPolicy", "suspend"
    return ("spec", "suspend") if kind in ("Job", "JobSet", "RayCluster", "RayJob", "TrainJob") else None


class Stopping:
    """The running pods of a cluster, as things to stop."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._budgets = Budgets(cluster.objects, cluster.objects.pods)
        self._has_budgets = bool(cluster.objects.of_kind("PodDisruptionBudget"))
        self._with: dict[str, frozenset[str]] = {}
        self._live: dict[ObjectKey, list[Pod]] = {}

    def stops(self, names: Iterable[str]) -> list[Stop]:
        """One for each owner of these pods."""
        by_target: dict[ObjectKey, list[Pod]] = {}
        for pod in self._pods(names):
            by_target.setdefault(self._target(pod), []).append(pod)
        return [self._stop(target, pods) for target, pods in by_target.items()]

    def stopped_with(self, name: str) -> frozenset[str]:
        """The pod, and those that cannot go on without it or that its owner stops first."""
        if name not in self._with:
            stops = self.stops([name])
            stopped = self._with[name] = frozenset(full_name(pod) for stop in stops for pod in stop.pods)
            if all(stop.how != "scale" for stop in stops):  # the owner stops as a whole
                self._with.update(dict.fromkeys(stopped, stopped))
        return self._with[name]

    def harm(self, names: Collection[str]) -> StopHarm:
        pods, claims = self._pods(names), self._cluster.state.claims
        held = {name for pod in pods for name in claims_named_by(pod)}
        return StopHarm(
            len(self.violated_budgets(names)),
            max(map(self.priority, pods), default=NO_PRIORITY),
            sum(len(claim.results) for name in held if (claim := claims.get(name))),
            len(pods),
        )

    def priority(self, pod: Pod) -> int:
        priority = self._cluster.priorities.of(pod)
        return _UNKNOWN_PRIORITY if priority is None else priority

    def violated_budgets(self, names: Collection[str]) -> list[str]:
        pods = filter(is_healthy, self._pods(names)) if self._has_budgets else ()
        taken = Counter((each.name, each.allowed) for pod in pods for each in self._budgets.covering(pod))
        return sorted(name for (name, allowed), count in taken.items() if count > allowed)

    def _pods(self, names: Iterable[str]) -> list[Pod]:
        running = self._cluster.running
        return [running[name].pod for name in names if name in running]

    def _target(self, pod: Pod) -> ObjectKey:
        """Kueue would resume a job that it has admitted, so then it is the Workload that is stopped."""
        top, owner = self._cluster.controllers.top_owner_of(pod), owner_of(pod)
        if top and owner and top[0] == "CronJob":
            top = owner
        workload = self._cluster.kueue.workloads.of_pod(pod) if top and suspend_field(top[0]) else None
        return workload.key if workload and workload.holds_quota else top or pod.key

    def _live_pods(self, target: ObjectKey, pod: Pod) -> list[Pod]:
        if target not in self._live:
            controllers = self._cluster.controllers
            owner = (controllers.top_owner_of(pod) or target) if target[0] == "Workload" else target
            pods = {each.key: each for each in (*controllers.pods_of(owner), pod)}.values()
            self._live[target] = [p for p in pods if not (is_finished(p) or p.metadata.deletion_timestamp)]
        return self._live[target]

    def _stop(self, target: ObjectKey, chosen: list[Pod]) -> Stop:
        kind = target[0]
        if kind == "Pod":
            return Stop("evict", target, tuple(chosen))
        live, raw = self._live_pods(target, chosen[0]), self._cluster.controllers.by_key.get(target)

        def running(pods: Iterable[Pod]) -> tuple[Pod, ...]:
            return tuple({pod.key: pod for pod in (*chosen, *pods) if pod.spec.node_name}.values())

        if kind in ("Deployment", "ReplicaSet", "ReplicationController"):
            # A ReplicaSet deletes first the pods that are not ready. During a rollout, which one shrinks is not known.
            first = [pod for pod in live if not is_healthy(pod) or pod in chosen]
            leaving = first if len(set(map(owner_of, live))) == 1 else live
            current = number_at(raw, "spec", "replicas", default=len(live))
            return Stop("scale", target, running(leaving), current, min(current, len(live) - len(leaving)))
        if kind in ("StatefulSet", "LeaderWorkerSet"):
            start, lowest = number_at(raw, "spec", "ordinals", "start"), min(map(_ordinal, chosen))
            current = dig(raw, "spec", "replicas") or max(map(_ordinal, (*live, *chosen))) + 1 - start
            leaving = [pod for pod in live if _ordinal(pod) >= lowest]
            return Stop("scale", target, running(leaving), current, max(lowest - start, 0))
        if kind == "Workload" or suspend_field(kind):
            return Stop("deactivate" if kind == "Workload" else "suspend", target, running(live))
        return Stop("unknown", target, running(live))


def _ordinal(pod: Pod) -> int:
    """Scaling down removes the highest first."""
    text = pod.metadata.labels.get(_GROUP_INDEX) or pod.name.rpartition("-")[2]
    return int(text) if text.isdecimal() else 0
