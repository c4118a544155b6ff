"""Whether a pod that new policies would change could still be placed."""

from __future__ import annotations

import dataclasses
from collections.abc import Hashable, Iterator, Sequence

from msgspec.structs import replace

from allocator.cluster.cluster import Cluster
from allocator.cluster.state import ClusterState, full_name
from allocator.devices.budget import Control
from allocator.devices.context import RunContext
from allocator.kube.core import Pod, PodSpec
from allocator.policy.defaulting import Defaulting, apply_to
from allocator.scheduler.schedule import place
from allocator.scheduler.workloads import for_pod

_OUT_OF_TIME = "unknown", "The time ran out before it was tried."
_NO_ROOM = "No node takes it as changed, even with its own place and devices freed."
_POOLS = " Nodes that a NodePool might add are not counted."


class Rescheduler:
    """A trial of each pod on its own, as if it restarted while all others kept running. One time limit covers all."""

    def __init__(self, cluster: Cluster, control: Control) -> None:
        # Placing reports its own progress, which would drown that of the whole job.
        self._cluster, self._context = cluster, RunContext(dataclasses.replace(control, progress=None))
        self._last_fit: dict[Hashable, int] = {}

    def loss(self, stored: Pod, before: Defaulting, after: Defaulting) -> tuple[str, str] | None:
        """`unschedulable` or `unknown` and why; None if it fits now, or did not fit before either."""
        old, new = (_as_new(stored, defaulting) for defaulting in (before, after))
        if old.spec.scheduler_name != new.spec.scheduler_name:
            return "unknown", f"It would go to scheduler {new.spec.scheduler_name}, which may place it differently."
        if _no_narrower(new.spec, old.spec):
            return None
        if self._cluster.nodes_inferred:
            return "unknown", "The snapshot has no Nodes, so their labels and taints are not known."
        if self._context.budget.overdue:
            return _OUT_OF_TIME
        state, home = self._cluster.state, []
        if pod_info := self._cluster.running.get(full_name(stored)):
            state, home = state.copy(), [pod_info.node]
            state.evict(pod_info.pod)
        now = self._verdict(state, new, home)
        then = "" if now == "schedulable" else self._verdict(state, old, home)
        if then not in ("schedulable", "unknown"):
            return None
        if "unknown" in (now, then):
            return "unknown", "The search for a place ran out of budget."
        return "unschedulable", _NO_ROOM + (_POOLS if self._cluster.objects.of_kind("NodePool") else "")

    def _verdict(self, state: ClusterState, pod: Pod, home: list[int]) -> str:
        key, verdict = (pod.namespace, *pod.spec.node_selector.items()), "unschedulable"
        for nodes in self._rounds(pod, home, self._last_fit.get(key)):
            scheduling = place(self._context, self._cluster, state, for_pod(pod), nodes)
            if (verdict := scheduling.verdict) == "schedulable":
                self._last_fit[key] = scheduling.placements[0].node
                break
        return verdict

    def _rounds(self, pod: Pod, home: list[int], last: int | None) -> Iterator[Sequence[int]]:
        """Likely nodes first, since one that fits settles it; then all that its selector leaves."""
        table, selector = self._cluster.table, pod.spec.node_selector
        for node in dict.fromkeys([*home, *([] if last is None else [last])]):
            if selector.items() <= table.labels[node].items():
                yield [node]
        if nodes := sorted(table.labelled(selector)):
            yield nodes


def _as_new(stored: Pod, defaulting: Defaulting) -> Pod:
    pod = apply_to(stored, defaulting)
    return replace(pod, spec=replace(pod.spec, node_name=defaulting.pod.spec.node_name))


def _no_narrower(new: PodSpec, old: PodSpec) -> bool:
    """Spread counts only the nodes that a pod selects, so with it even a wider choice can be a worse one."""
    if new.topology_spread_constraints:
        return new.node_selector == old.node_selector and set(new.tolerations) == set(old.tolerations)
    return new.node_selector.items() <= old.node_selector.items() and set(new.tolerations) >= set(old.tolerations)
