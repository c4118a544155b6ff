"""Topology spread constraints: how many matching pods each domain has, and whether one more may go there."""

from collections import Counter
from collections.abc import Hashable, Sequence

from allocator.kube.core import Pod
from allocator.kube.labels import selects, with_own_labels
from allocator.kube.placement import TopologySpreadConstraint
from allocator.nodes.bound_pods import PodInfo
from allocator.nodes.rejections import Filter, Rejection
from allocator.nodes.table import Domains, NodeTable


def hard_constraints(pod: Pod) -> list[TopologySpreadConstraint]:
    return [each for each in pod.spec.topology_spread_constraints if each.when_unsatisfiable == "DoNotSchedule"]


class Spread:
    """One constraint, and how many matching pods each domain has. Feed it the cluster's pods through `add`.

    Only the nodes in `domains` count.
    """

    def __init__(self, spec: TopologySpreadConstraint, pod: Pod, table: NodeTable, domains: Domains) -> None:
        self.spec = spec
        self.selector = with_own_labels(spec.label_selector, pod.metadata.labels, spec.match_label_keys)
        self._namespace = pod.namespace
        self._labels: Sequence[dict[str, str]] = table.labels
        self._own = selects(self.selector, pod.metadata.labels)
        self._table, self._domain_of = table, domains.of_node
        self.counts = dict.fromkeys(domains.names, 0)
        self._domains_with = Counter({0: len(self.counts)})
        self._fewest = 0

    @property
    def fewest(self) -> int:
        return self._fewest if len(self.counts) >= (self.spec.min_domains or 1) else 0

    def add(self, pod_info: PodInfo, change: int = 1) -> None:
        """With a `change` of -1, the pod leaves."""
        metadata, selector = pod_info.pod.metadata, self.selector
        # Unlike everywhere else, an empty selector counts no pods.
        if not (selector and (selector.match_labels or selector.match_expressions)) or metadata.deletion_timestamp:
            return
        domain = self._domain_of.get(pod_info.node)
        if domain is not None and metadata.namespace == self._namespace and selects(selector, metadata.labels):
            self._domains_with[self.counts[domain]] -= 1
            self.counts[domain] += change
            self._domains_with[self.counts[domain]] += 1
            if change < 0 or not self._domains_with[self._fewest]:
                self._fewest = min(self._fewest + max(change, 0), self.counts[domain])

    def count(self, node: int) -> int:
        """The matching pods in a node's domain."""
        domain = self._labels[node].get(self.spec.topology_key)
        return 0 if domain is None else self.counts.get(domain, 0)

    def signatures(self, nodes: Sequence[int]) -> list[Hashable]:
        return self._table.signatures(nodes, self.spec.topology_key, self.counts.get)

    def check(self, node: int) -> Rejection | None:
        domain = self._labels[node].get(self.spec.topology_key)
        if domain is None:
            return Rejection(Filter.SPREAD_LABEL, (self.spec.topology_key,))
        if self.counts.get(domain, 0) + self._own - self.fewest > self.spec.max_skew:
            return Rejection(Filter.SPREAD, (self.spec.topology_key,))
        return None

    def rejections(self) -> dict[int, Rejection]:
        """`check` for all nodes, at the cost of one for each domain."""
        key, found = self.spec.topology_key, dict[int, Rejection]()
        for nodes in (*self._table.values_of(key).values(), self._table.lacking(key)):
            if nodes and (rejection := self.check(next(iter(nodes)))):
                found |= dict.fromkeys(nodes, rejection)
        return found
