"""The pods that are on each node, and what they leave free."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from allocator.kube.core import Pod
from allocator.nodes.resources import Amounts, Port, held_requests, host_ports
from allocator.nodes.table import NodeTable


class Resident(NamedTuple):
    """A pod on a node. `name` is `namespace/name`; replicas share their `pod`."""

    name: str
    node: int
    pod: Pod
    requests: Amounts
    ports: tuple[Port, ...]

    @classmethod
    def of(cls, pod: Pod, node: int) -> Resident:
        name = f"{pod.metadata.namespace}/{pod.metadata.name}"
        return cls(name, node, pod, held_requests(pod), host_ports(pod.spec))


class Residents:
    """Take a `copy` before changing those of a loaded cluster. `repelling` are the pods with required anti-affinity."""

    def __init__(self, table: NodeTable, residents: Iterable[Resident]) -> None:
        self._table = table
        by_node: list[list[Resident]] = [[] for _ in range(len(table))]
        for resident in residents:
            by_node[resident.node].append(resident)
        self.on = [tuple(each) for each in by_node]
        self.free = [_less(room, each) for room, each in zip(table.allocatable, self.on, strict=True)]
        self.repelling = [resident for resident in self if _repels(resident)]

    def __iter__(self) -> Iterator[Resident]:
        return (resident for each in self.on for resident in each)

    def find(self, pod: Pod) -> Resident | None:
        node = self._table.numbers.get(pod.spec.node_name)
        return None if node is None else next((each for each in self.on[node] if each.pod.key == pod.key), None)

    def copy(self) -> Residents:
        twin = copy.copy(self)
        twin.on, twin.free, twin.repelling = self.on[:], self.free[:], self.repelling[:]
        return twin

    def add(self, resident: Resident) -> None:
        self.on[resident.node] += (resident,)
        self.free[resident.node] = _less(self.free[resident.node], (resident,))
        if _repels(resident):
            self.repelling.append(resident)

    def remove(self, resident: Resident) -> None:
        node = resident.node
        self.on[node] = tuple(each for each in self.on[node] if each is not resident)
        self.free[node] = _less(self._table.allocatable[node], self.on[node])
        if _repels(resident):
            self.repelling = [each for each in self.repelling if each is not resident]


def _less(room: Amounts, residents: tuple[Resident, ...]) -> Amounts:
    if not residents:
        return room
    left = dict(room)
    for resident in residents:
        for name, amount in resident.requests.items():
            left[name] = left.get(name, 0) - amount
    return left


def _repels(resident: Resident) -> bool:
    return bool(resident.pod.spec.affinity.pod_anti_affinity.required_during_scheduling_ignored_during_execution)
