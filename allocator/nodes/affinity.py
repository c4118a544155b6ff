"""Required pod affinity and anti-affinity, the pod's own and that of the pods already placed."""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence

from allocator.kube.core import Namespace, Pod
from allocator.kube.labels import selects, with_own_labels
from allocator.kube.placement import PodAffinityTerm
from allocator.nodes.bound_pods import PodInfo
from allocator.nodes.rejections import Filter, Rejection
from allocator.nodes.table import NodeTable

NAME_LABEL = "kubernetes.io/metadata.name"
Domain = tuple[str, str]
"""A topology key and its value."""


def attracting_terms(pod: Pod) -> tuple[PodAffinityTerm, ...]:
    return pod.spec.affinity.pod_affinity.required_during_scheduling_ignored_during_execution


def repelling_terms(pod: Pod) -> tuple[PodAffinityTerm, ...]:
    return pod.spec.affinity.pod_anti_affinity.required_during_scheduling_ignored_during_execution


def preferred_terms(pod: Pod) -> list[tuple[int, PodAffinityTerm]]:
    """Those of anti-affinity have negative weights."""
    rules = (1, pod.spec.affinity.pod_affinity), (-1, pod.spec.affinity.pod_anti_affinity)
    return [
        (sign * each.weight, each.pod_affinity_term)
        for sign, rule in rules
        for each in rule.preferred_during_scheduling_ignored_during_execution
    ]


def term_matches(term: PodAffinityTerm, owner: Pod, other: Pod, namespaces: Mapping[str, Namespace]) -> bool:
    """Whether a term of `owner` means the pod `other`."""
    name = other.metadata.namespace
    if term.namespace_selector is None:
        if name not in (term.namespaces or (owner.metadata.namespace,)):
            return False
    elif name not in term.namespaces:
        labels = namespaces[name].metadata.labels if name in namespaces else {NAME_LABEL: name}
        if not selects(term.namespace_selector, labels):
            return False
    own = owner.metadata.labels
    selector = with_own_labels(term.label_selector, own, term.match_label_keys, term.mismatch_label_keys)
    return selects(selector, other.metadata.labels)


def attracts(owner: Pod, other: Pod, namespaces: Mapping[str, Namespace]) -> bool:
    """A pod counts toward affinity only if it matches every term."""
    terms = attracting_terms(owner)
    return bool(terms) and all(term_matches(term, owner, other, namespaces) for term in terms)


class AffinityDomains:
    """The domains that one pod is drawn to or kept from. Feed it the cluster's pods through `add`."""

    def __init__(self, pod: Pod, table: NodeTable, namespaces: Mapping[str, Namespace]) -> None:
        self._pod, self._table = pod, table
        self._labels = table.labels
        self._namespaces = namespaces
        self._wanted = [term.topology_key for term in attracting_terms(pod)]
        self._may_be_first = attracts(pod, pod, namespaces)
        self.joined: Counter[Domain] = Counter()
        self._kept_from: dict[Filter, dict[str, dict[str, list[PodInfo]]]] = {
            Filter.ANTI_AFFINITY: {term.topology_key: {} for term in repelling_terms(pod)},
            Filter.REPELLED: {term.topology_key: {} for term in repelling_terms(pod)},
        }

    def add(self, pod_info: PodInfo) -> None:
        self.joined.update(self._joined_by(pod_info))
        for kind, key, value in self._closed_by(pod_info):
            self._kept_from[kind].setdefault(key, {}).setdefault(value, []).append(pod_info)

    def remove(self, pod_info: PodInfo) -> None:
        if domains := self._joined_by(pod_info):
            self.joined -= Counter(domains)
        for kind, key, value in self._closed_by(pod_info):
            by_value = self._kept_from[kind][key]
            if others := [each for each in by_value.pop(value, ()) if each is not pod_info]:
                by_value[value] = others

    def _joined_by(self, pod_info: PodInfo) -> list[Domain]:
        labels = self._labels[pod_info.node]
        if self._wanted and attracts(self._pod, pod_info.pod, self._namespaces):
            return [(key, labels[key]) for key in self._wanted if key in labels]
        return []

    def _closed_by(self, pod_info: PodInfo) -> Iterator[tuple[Filter, str, str]]:
        pod, other, labels = self._pod, pod_info.pod, self._labels[pod_info.node]
        for kind, owner, meant in ((Filter.ANTI_AFFINITY, pod, other), (Filter.REPELLED, other, pod)):
            for term in repelling_terms(owner):
                key = term.topology_key
                if key in labels and term_matches(term, owner, meant, self._namespaces):
                    yield kind, key, labels[key]

    def signatures(self, nodes: Sequence[int]) -> Iterator[list[Hashable]]:
        """A list for each topology key of each rule."""
        for key in self._wanted:
            yield self._table.signatures(nodes, key, {value for own, value in self.joined if own == key}.__contains__)
        for by_key in self._kept_from.values():
            yield from (self._table.signatures(nodes, key, by_value.__contains__) for key, by_value in by_key.items())

    def check(self, node: int) -> Rejection | None:
        labels = self._labels[node]
        first = self._may_be_first and not self.joined
        for key in self._wanted:
            if key not in labels or not (first or (key, labels[key]) in self.joined):
                return Rejection(Filter.POD_AFFINITY, (key,))
        for kind, by_key in self._kept_from.items():
            for key, by_value in by_key.items():
                if labels.get(key) in by_value:
                    return Rejection(kind, (key,))
        return None

    def rejections(self) -> dict[int, Rejection]:
        """`check` for all nodes. Without affinity, only those in a domain that is closed to the pod can fail it."""
        closed = (
            node
            for by_key in self._kept_from.values()
            for key, by_value in by_key.items()
            for value in by_value
            for node in self._table.values_of(key)[value]
        )
        nodes = range(len(self._table)) if self._wanted else set(closed)
        return {node: rejection for node in nodes if (rejection := self.check(node))}

    def in_the_way(self, node: int) -> list[PodInfo]:
        """The pods whose presence keeps this one off a node."""
        labels = self._labels[node]
        return [
            pod_info
            for by_key in self._kept_from.values()
            for key, by_value in by_key.items()
            if key in labels
            for pod_info in by_value.get(labels[key], ())
        ]
