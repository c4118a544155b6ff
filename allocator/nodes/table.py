"""The nodes of a cluster, numbered by name and indexed by label."""

from __future__ import annotations

import copy
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from allocator.kube.core import Node
from allocator.kube.labels import flaw, satisfies
from allocator.kube.placement import NodeSelector, NodeSelectorRequirement, NodeSelectorTerm
from allocator.nodes.rejections import Rejection
from allocator.nodes.resources import counted
from allocator.values.caches import BoundedCache


class Domains(NamedTuple):
    """The domain of each node that counts for a topology key, and the distinct ones."""

    of_node: Mapping[int, str]
    names: tuple[str, ...]

    @classmethod
    def of(cls, of_node: Mapping[int, str]) -> Domains:
        return cls(of_node, tuple(dict.fromkeys(of_node.values())))


class NodeTable:
    """A cluster's nodes, numbered and indexed.

    It never changes. A node that states no resources at all is `unmeasured`, and passes the resource filter. `guarded`
    says that some node is cordoned or tainted, and `discouraging` that one has a PreferNoSchedule taint.
    """

    def __init__(self, nodes: Iterable[Node]) -> None:
        self.nodes = sorted(nodes, key=lambda node: node.metadata.name)
        self.names = [node.metadata.name for node in self.nodes]
        self.numbers = {name: number for number, name in enumerate(self.names)}
        self.labels = [node.metadata.labels for node in self.nodes]
        self.unmeasured = frozenset(n for n, node in enumerate(self.nodes) if not node.status.allocatable)
        self.allocatable = [
            {name: counted(name, amount.nanos) for name, amount in node.status.allocatable.items()}
            for node in self.nodes
        ]
        self.not_ready = frozenset(n for n, node in enumerate(self.nodes) if not node.ready)
        self._read_taints()
        self._domains: BoundedCache[Domains] = BoundedCache()
        self._domain_or_alone: BoundedCache[list[str | tuple[str] | None]] = BoundedCache()
        self._labelled: BoundedCache[frozenset[int]] = BoundedCache()
        self._everything = frozenset(range(len(self.nodes)))
        self._by_label: dict[str, dict[str, list[int]]] = {}
        for number, labels in enumerate(self.labels):
            for key, value in labels.items():
                self._by_label.setdefault(key, {}).setdefault(value, []).append(number)

    def _read_taints(self) -> None:
        self.guarded = any(node.spec.unschedulable or node.spec.taints for node in self.nodes)
        self.discouraging = any(t.effect == "PreferNoSchedule" for node in self.nodes for t in node.spec.taints)
        firsts: dict[Hashable, int] = {}
        self.first_with_same_taints = [firsts.setdefault(node.spec.taints, n) for n, node in enumerate(self.nodes)]
        self.rejections: BoundedCache[list[tuple[Rejection, ...]]] = BoundedCache()
        """Where `PodFilters` keeps what depends on the nodes alone."""

    def with_nodes(self, nodes: Iterable[Node]) -> NodeTable:
        """The table of other nodes. If only their cordons and taints differ, it shares this one's indexes."""
        ordered = sorted(nodes, key=lambda node: node.metadata.name)
        pairs = zip(ordered, self.nodes, strict=False)
        if len(ordered) != len(self) or any(a.metadata is not b.metadata or a.status is not b.status for a, b in pairs):
            return NodeTable(ordered)
        twin = copy.copy(self)
        twin.nodes = ordered
        twin._read_taints()
        return twin

    def __len__(self) -> int:
        return len(self.nodes)

    def values_of(self, key: str) -> Mapping[str, list[int]]:
        """The nodes that have each value of a label."""
        return self._by_label.get(key, {})

    def lacking(self, key: str) -> frozenset[int]:
        """The nodes that do not have a label."""
        return self._labelled.get(key, lambda: self._everything.difference(*self.values_of(key).values()))

    def domains(self, key: str, required: frozenset[str], among: frozenset[int] | None = None) -> Domains:
        """The value of a label on each node that has it and all the `required` ones."""
        if key not in self._by_label or not required <= self._by_label.keys():
            return Domains.of({})

        def find() -> Domains:
            keys, nodes = {key, *required}, sorted(self._everything if among is None else among)
            return Domains.of({node: self.labels[node][key] for node in nodes if keys <= self.labels[node].keys()})

        return self._domains.get((key, required, among), find)

    def signatures(self, nodes: Sequence[int], key: str, state: Callable[[str], Hashable]) -> list[Hashable]:
        """Equal for nodes that a rule about a topology key cannot tell apart, now or after a pod goes to a third node.

        That is so for nodes of one domain, and for nodes that are each alone in theirs and are in the same `state`.
        """

        def find() -> list[str | tuple[str] | None]:
            values = (labels.get(key) for labels in self.labels)
            return [each if each is None or len(self._by_label[key][each]) > 1 else (each,) for each in values]

        domains = map(self._domain_or_alone.get(key, find).__getitem__, nodes)
        return [(state(each[0]),) if type(each) is tuple else each for each in domains]

    @cached_property
    def images(self) -> dict[str, dict[int, int]]:
        """For each name of an image, the nodes that have it, with its size there."""
        found: dict[str, dict[int, int]] = {}
        for number, node in enumerate(self.nodes):
            for image in node.status.images:
                for name in image.names:
                    found.setdefault(name, {})[number] = image.size_bytes
        return found

    def labelled(self, labels: Mapping[str, str]) -> frozenset[int]:
        having = [self.values_of(key).get(value, ()) for key, value in labels.items()]
        return self._labelled.get(tuple(labels.items()), lambda: self._everything.intersection(*having))

    def matching(self, selector: NodeSelector) -> frozenset[int]:
        """Terms are alternatives. One that is empty, or cannot be parsed, matches nothing."""
        return frozenset().union(*map(self._matching_term, selector.node_selector_terms))

    def strictly_matching(self, selector: NodeSelector) -> frozenset[int]:
        """As `matching`, but raises ValueError for a requirement that cannot be parsed."""
        for term in selector.node_selector_terms:
            for why in filter(None, map(flaw, term.match_expressions + term.match_fields)):
                raise ValueError(why)
        return self.matching(selector)

    def _matching_term(self, term: NodeSelectorTerm) -> frozenset[int]:
        sets = [self.meeting(each) for each in term.match_expressions] + [self.named(f) for f in term.match_fields]
        return sets[0].intersection(*sets[1:]) if sets else frozenset()

    def meeting(self, requirement: NodeSelectorRequirement) -> frozenset[int]:
        if flaw(requirement):
            return frozenset()
        by_value = self.values_of(requirement.key)
        if requirement.operator == "In":
            return frozenset(node for value in requirement.values for node in by_value.get(value, ()))
        if_absent = satisfies(None, requirement)
        others = frozenset(
            n for value, nodes in by_value.items() if satisfies(value, requirement) != if_absent for n in nodes
        )
        return self._everything - others if if_absent else others

    def named(self, requirement: NodeSelectorRequirement) -> frozenset[int]:
        if requirement.key != "metadata.name" or requirement.operator not in ("In", "NotIn"):
            return frozenset()
        named = frozenset(self.numbers[name] for name in requirement.values if name in self.numbers)
        return named if requirement.operator == "In" else self._everything - named
