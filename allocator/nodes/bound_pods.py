"""The pods that are on each node, and what they leave free."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from operator import attrgetter

from msgspec import Struct

from allocator.kube.core import Pod
from allocator.kube.meta import LabelSelector
from allocator.kube.placement import PodAffinity, PodAffinityTerm
from allocator.nodes.rejections import Rejection
from allocator.nodes.resources import Amounts, Port, assumed_requests, held_requests, host_ports
from allocator.nodes.table import NodeTable
from allocator.values.caches import NodeResultCache

_NO_TERMS = PodAffinity()
Label = tuple[str, str]


class PodInfo(Struct, frozen=True, gc=False):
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


class _LabelIndex:
    """The pods that a `BoundPods` started with, by their labels and by those that their affinity terms ask for."""

    def __init__(self, on_nodes: Iterable[tuple[PodInfo, ...]]) -> None:
        self._pods = [pod_info for each in on_nodes for pod_info in each]
        self._by_label: dict[str, dict[str, list[PodInfo]]] = {}

    def labelled(self, key: str, value: str) -> Sequence[PodInfo]:
        if key not in self._by_label:
            by_value: dict[str, list[PodInfo]] = {}
            for each in self._pods:
                if key in (labels := each.pod.metadata.labels):
                    by_value.setdefault(labels[key], []).append(each)
            self._by_label[key] = by_value
        return self._by_label[key].get(value, ())

    @cached_property
    def by_wanted_label(self) -> dict[Label | None, list[PodInfo]]:
        """Under None are those with a term that asks for no label in particular."""
        found: dict[Label | None, list[PodInfo]] = {}
        for each in filter(_has_affinity, self._pods):
            for label in _wanted_labels(each.pod):
                found.setdefault(label, []).append(each)
        return found


class BoundPods:
    """The pods on nodes. Take a `copy` before changing a loaded cluster's.

    `assumed` is the cpu and memory that scoring counts on each node for containers that request none.
    """

    def __init__(self, table: NodeTable, bound_pods: Iterable[PodInfo]) -> None:
        self._table = table
        by_node: list[list[PodInfo]] = [[] for _ in range(len(table))]
        for pod_info in bound_pods:
            by_node[pod_info.node].append(pod_info)
        self.on = [tuple(each) for each in by_node]
        self.free = [left_by(room, each) for room, each in zip(table.allocatable, self.on, strict=True)]
        self.assumed = list(map(_assumed_by, self.on))
        # Copies share the index. Each keeps, by their ids, the pods that have come and gone since it was made.
        self._index = _LabelIndex(self.on)
        self._added: dict[int, PodInfo] = {}
        self._wanted: dict[int, frozenset[Label | None]] = {}
        self._removed: set[int] = set()
        self.changed_nodes: set[int] = set()
        self.rejections: NodeResultCache[tuple[Rejection, ...]] = NodeResultCache(len(table))
        """Where `PodFilters` keeps what depends on a node's own pods."""

    def __iter__(self) -> Iterator[PodInfo]:
        return (pod_info for each in self.on for pod_info in each)

    @property
    def with_affinity(self) -> list[PodInfo]:
        """Those that have some pod affinity or anti-affinity."""
        return self._current(self._index.by_wanted_label.values(), map(self._added.__getitem__, self._wanted))

    def maybe_selected_by(self, selectors: Iterable[LabelSelector | None]) -> Iterable[PodInfo]:
        """Every pod that one of the selectors selects, and perhaps others."""
        labels = _one_of(selectors)
        if labels is None:
            return self
        added = {
            number: each
            for key, value in labels
            for number, each in self._added.items()
            if each.pod.metadata.labels.get(key) == value
        }
        return self._current((self._index.labelled(*each) for each in sorted(labels)), added.values())

    def maybe_selecting(self, pod: Pod) -> list[PodInfo]:
        """Every pod that has an affinity or anti-affinity term which selects this one, and perhaps others."""
        labels = None, *pod.metadata.labels.items()
        added = [self._added[number] for number, wanted in self._wanted.items() if not wanted.isdisjoint(labels)]
        return self._current((self._index.by_wanted_label.get(label, ()) for label in labels), added)

    def _current(self, indexed: Iterable[Sequence[PodInfo]], added: Iterable[PodInfo]) -> list[PodInfo]:
        left = {id(each): each for pods in indexed for each in pods if id(each) not in self._removed}
        return sorted([*left.values(), *added], key=attrgetter("node"))

    def find(self, pod: Pod) -> PodInfo | None:
        node = self._table.numbers.get(pod.spec.node_name)
        name = f"{pod.metadata.namespace}/{pod.metadata.name}"
        return None if node is None else next((each for each in self.on[node] if each.name == name), None)

    def copy(self) -> BoundPods:
        twin = copy.copy(self)
        twin.on, twin.free, twin.assumed = self.on[:], self.free[:], self.assumed[:]
        twin._added, twin._wanted, twin._removed = dict(self._added), dict(self._wanted), set(self._removed)
        twin.changed_nodes = set(self.changed_nodes)
        return twin

    def add(self, pod_info: PodInfo) -> None:
        node = pod_info.node
        self.changed_nodes.add(node)
        self.on[node] += (pod_info,)
        self.free[node] = left_by(self.free[node], (pod_info,))
        self.assumed[node] = _assumed_by(self.on[node]) if any(pod_info.assumed) else self.assumed[node]
        self._added[id(pod_info)] = pod_info
        if _has_affinity(pod_info):
            self._wanted[id(pod_info)] = _wanted_labels(pod_info.pod)

    def remove(self, pod_info: PodInfo) -> None:
        node = pod_info.node
        self.changed_nodes.add(node)
        self.on[node] = tuple(each for each in self.on[node] if each is not pod_info)
        free = self.free[node]
        self.free[node] = {**free, **{name: free[name] + amount for name, amount in pod_info.requests.items()}}
        self.assumed[node] = _assumed_by(self.on[node]) if any(pod_info.assumed) else self.assumed[node]
        self._wanted.pop(id(pod_info), None)
        if self._added.pop(id(pod_info), None) is None:
            self._removed.add(id(pod_info))

    @contextmanager
    def without(self, pod_info: PodInfo) -> Iterator[None]:
        """Takes off, for a while, a pod of the snapshot. Unlike a `copy`, that costs the same on any cluster."""
        node, changed = pod_info.node, set(self.changed_nodes)
        before = self.on[node], self.free[node], self.assumed[node]
        self.remove(pod_info)
        try:
            yield
        finally:
            self.on[node], self.free[node], self.assumed[node] = before
            self.changed_nodes = changed
            self._removed.remove(id(pod_info))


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


def _assumed_by(bound_pods: tuple[PodInfo, ...]) -> tuple[int, int]:
    return sum([each.assumed[0] for each in bound_pods]), sum([each.assumed[1] for each in bound_pods])


def _terms(pod: Pod) -> Iterator[PodAffinityTerm]:
    for rule in (pod.spec.affinity.pod_affinity, pod.spec.affinity.pod_anti_affinity):
        yield from rule.required_during_scheduling_ignored_during_execution
        yield from (each.pod_affinity_term for each in rule.preferred_during_scheduling_ignored_during_execution)


def _wanted_labels(pod: Pod) -> frozenset[Label | None]:
    labels = _one_of(term.label_selector for term in _terms(pod))
    return frozenset([None] if labels is None else labels)


def _one_of(selectors: Iterable[LabelSelector | None]) -> set[Label] | None:
    """Labels of which a pod must have one for any of the selectors to select it; None if it need have none."""
    labels: set[Label] = set()
    for selector in (each for each in selectors if each is not None):
        if selector.match_labels:
            labels.add(next(iter(selector.match_labels.items())))
        elif lists := [each for each in selector.match_expressions if each.operator == "In"]:
            labels.update((lists[0].key, value) for value in lists[0].values)
        else:
            return None
    return labels
