"""The pods that are on each node, and what they leave free."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from allocator.kube.core import Pod
from allocator.kube.placement import PodAffinity
from allocator.nodes.resources import Amounts, Port, assumed_requests, held_requests, host_ports
from allocator.nodes.table import NodeTable

_NO_TERMS = PodAffinity()


class PodInfo(NamedTuple):
    """A pod on a node. `name` is `namespace/name`; replicas share their `pod`."""

    name: str
    node: int
    pod: Pod
    requests: Amounts
    ports: tuple[Port, ...]
    assumed: tuple[int, int] = (0, 0)

    @classmethod
    def of(cls, pod: Pod, node: int) -> PodInfo:
        name = f"{pod.metadata.namespace}/{pod.metadata.name}"
        return cls(name, node, pod, held_requests(pod), host_ports(pod.spec), assumed_requests(pod.spec))


class BoundPods:
    """The pods on nodes. Take a `copy` before changing a loaded cluster's.

    `with_affinity` have some pod affinity or anti-affinity, and `repelling` a required anti-affinity.
    """

    def __init__(self, table: NodeTable, bound_pods: Iterable[PodInfo]) -> None:
        self._table = table
        by_node: list[list[PodInfo]] = [[] for _ in range(len(table))]
        for pod_info in bound_pods:
            by_node[pod_info.node].append(pod_info)
        self.on = [tuple(each) for each in by_node]
        self.free = [left_by(room, each) for room, each in zip(table.allocatable, self.on, strict=True)]
        self.with_affinity = list(filter(_has_affinity, self))
        self.repelling = list(filter(_repels, self.with_affinity))

    def __iter__(self) -> Iterator[PodInfo]:
        return (pod_info for each in self.on for pod_info in each)

    def find(self, pod: Pod) -> PodInfo | None:
        node = self._table.numbers.get(pod.spec.node_name)
        return None if node is None else next((each for each in self.on[node] if each.pod.key == pod.key), None)

    def copy(self) -> BoundPods:
        twin = copy.copy(self)
        twin.on, twin.free, twin.repelling = self.on[:], self.free[:], self.repelling[:]
        twin.with_affinity = self.with_affinity[:]
        return twin

    def add(self, pod_info: PodInfo) -> None:
        self.on[pod_info.node] += (pod_info,)
        self.free[pod_info.node] = left_by(self.free[pod_info.node], (pod_info,))
        if _has_affinity(pod_info):
            self.with_affinity.append(pod_info)
        if _repels(pod_info):
            self.repelling.append(pod_info)

    def remove(self, pod_info: PodInfo) -> None:
        node = pod_info.node
        self.on[node] = tuple(each for each in self.on[node] if each is not pod_info)
        free = self.free[node]
        self.free[node] = {**free, **{name: free[name] + amount for name, amount in pod_info.requests.items()}}
        if _has_affinity(pod_info):
            self.with_affinity = [each for each in self.with_affinity if each is not pod_info]
            self.repelling = [each for each in self.repelling if each is not pod_info]


def left_by(room: Amounts, bound_pods: tuple[PodInfo, ...]) -> Amounts:
    """What these pods leave of some room."""
    if not bound_pods:
        return room
    left = dict(room)
    for pod_info in bound_pods:
        for name, amount in pod_info.requests.items():
            left[name] = left.get(name, 0) - amount
    return left


def _has_affinity(pod_info: PodInfo) -> bool:
    affinity = pod_info.pod.spec.affinity
    return affinity.pod_affinity != _NO_TERMS or affinity.pod_anti_affinity != _NO_TERMS


def _repels(pod_info: PodInfo) -> bool:
    return bool(pod_info.pod.spec.affinity.pod_anti_affinity.required_during_scheduling_ignored_during_execution)
