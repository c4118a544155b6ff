"""All the node filters for one pod, in the scheduler's order."""

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import contextmanager
from functools import lru_cache

from allocator.kube.core import Namespace, Pod
from allocator.kube.placement import NodeSelector, Taint, TopologySpreadConstraint, taint_text, tolerated
from allocator.nodes.affinity import AffinityDomains, attracting_terms, repelling_terms
from allocator.nodes.bound_pods import BoundPods, PodInfo, left_by
from allocator.nodes.rejections import Filter, Rejection
from allocator.nodes.resources import Amounts, clash, host_ports, pod_requests
from allocator.nodes.spread import Spread, hard_constraints
from allocator.nodes.table import Domains, NodeTable
from allocator.values.caches import is_few

CORDON_TAINT = Taint(key="node.kubernetes.io/unschedulable", effect="NoSchedule")
_NOT_NAMED, _CORDONED, _NOT_SELECTED = map(Rejection, (Filter.NOT_NAMED, Filter.CORDON, Filter.AFFINITY))
_PASSED = (None,)


class PodFilters:
    """The scheduler's Filter plugins for one pod, apart from DRA's.

    It reads `bound_pods` as they are at each check. Tell it of every pod added since through `add`. `served_by_dra`
    gives the extended resources that DRA, not a device plugin, provides on a node. If `relational`, pods on other nodes
    affect a node's answer. `nominated` are the pods for which the scheduler keeps room against this one.
    """

    def __init__(
        self,
        pod: Pod,
        table: NodeTable,
        bound_pods: BoundPods,
        namespaces: Mapping[str, Namespace],
        served_by_dra: Callable[[int], Collection[str]] | None = None,
        nominated: Iterable[PodInfo] = (),
    ) -> None:
        spec = pod.spec
        self._pod, self._table, self._bound_pods, self._served_by_dra = pod, table, bound_pods, served_by_dra
        self.requests = pod_requests(spec)
        self.ports = host_ports(spec)
        required = spec.affinity.node_affinity.required_during_scheduling_ignored_during_execution
        self.named = _named_nodes(required)
        self._affine = table.labelled(spec.node_selector) if spec.node_selector else None
        if required is not None:
            self._affine = table.matching(required) if self._affine is None else table.matching(required) & self._affine
        self.nominated: dict[int, tuple[PodInfo, ...]] = {}
        for each in nominated:
            self.nominated[each.node] = (*self.nominated.get(each.node, ()), each)
        keys = {each.topology_key for each in hard_constraints(pod)}
        self.spreads = [self.spread(each, keys) for each in hard_constraints(pod)]
        self.neighbours = AffinityDomains(pod, table, namespaces)
        terms = attracting_terms(pod) + repelling_terms(pod)
        repelling = [each for each in bound_pods.maybe_selecting(pod) if repelling_terms(each.pod)]
        self.relational = bool(self.spreads or terms or repelling or self.nominated)
        selected = bound_pods.maybe_selected_by(each.label_selector for each in terms)
        for pod_info in {id(each): each for each in (*selected, *repelling)}.values():
            self.neighbours.add(pod_info)
        self._by_taints: dict[int, tuple[Rejection, ...]] = {}
        self._relations: list[Spread | AffinityDomains] = [*self.spreads, self.neighbours] if self.relational else []

    def add(self, pod_info: PodInfo) -> None:
        for spread in self.spreads:
            spread.add(pod_info)
        self.neighbours.add(pod_info)

    def remove(self, pod_info: PodInfo) -> None:
        for spread in self.spreads:
            spread.add(pod_info, -1)
        self.neighbours.remove(pod_info)

    def spread(self, constraint: TopologySpreadConstraint, required_keys: Set[str]) -> Spread:
        """With the pods that are bound counted."""
        among = self._affine if constraint.node_affinity_policy == "Honor" else None
        domains = self._table.domains(constraint.topology_key, frozenset(required_keys), among)
        if constraint.node_taints_policy == "Honor":
            domains = Domains.of({node: value for node, value in domains.of_node.items() if not self.taints(node)})
        spread = Spread(constraint, self._pod, self._table, domains)
        for pod_info in self._bound_pods.maybe_selected_by([spread.selector]):
            spread.add(pod_info)
        return spread

    def pods_on(self, node: int) -> tuple[PodInfo, ...]:
        """Those that are bound or nominated."""
        return self._bound_pods.on[node] + self.nominated.get(node, ())

    def free(self, node: int) -> Amounts:
        free = self._bound_pods.free[node]
        return left_by(free, self.nominated[node]) if node in self.nominated else free

    def signatures(self, nodes: Sequence[int]) -> Iterator[Sequence[Hashable]]:
        """Lists in all of which two nodes agree if spread and pod affinity give them the same answer."""
        if self.nominated:
            yield [node if node in self.nominated else None for node in nodes]
        yield from (spread.signatures(nodes) for spread in self.spreads)
        yield from self.neighbours.signatures(nodes)

    @contextmanager
    def with_nominated(self, node: int) -> Iterator[None]:
        """Spread and pod affinity count the node's nominated pods meanwhile."""
        nominated = self.nominated.get(node, ())
        for each in nominated:
            self.add(each)
        try:
            yield
        finally:
            for each in nominated:
                self.remove(each)

    def local_rejection(self, node: int) -> Rejection | None:
        """The first to fail of the filters that look only at the node and its own pods."""
        return (self._of_the_node(node) or self._of_its_pods(node) or _PASSED)[0]

    def local_rejections(self, nodes: Sequence[int]) -> list[Rejection | None]:
        """`local_rejection` for many nodes."""
        if is_few(len(nodes), of=len(self._table)):
            return list(map(self.local_rejection, nodes))
        of_node, of_pods = self._local_by_node()
        return [(of_node[node] or of_pods[node] or _PASSED)[0] for node in nodes]

    def relation_rejection(self, node: int) -> Rejection | None:
        """The first to fail of the filters after those: spread and pod affinity."""
        if node in self.nominated:
            return next(iter(self._relation_rejections(node)), None)
        for each in self._relations:
            if rejection := each.check(node):
                return rejection
        return None

    def relation_rejections(self, nodes: Sequence[int]) -> dict[int, tuple[Rejection, ...]]:
        """Every such filter that fails, for many nodes. It may hold other nodes too."""
        if is_few(len(nodes), of=len(self._table)):
            return {node: self._relation_rejections(node) for node in nodes}
        found: dict[int, tuple[Rejection, ...]] = {}
        for each in self._relations:
            found |= {node: (*found.get(node, ()), rejection) for node, rejection in each.rejections().items()}
        return found | {node: self._relation_rejections(node) for node in self.nominated}

    def _relation_rejections(self, node: int) -> tuple[Rejection, ...]:
        """A node must pass both with its nominated pods and without them."""
        if node in self.nominated:
            with self.with_nominated(node):
                if found := tuple([rejection for each in self._relations if (rejection := each.check(node))]):
                    return found
        return tuple([rejection for each in self._relations if (rejection := each.check(node))])

    def rejections(self, nodes: Sequence[int]) -> list[tuple[Rejection, ...]]:
        """For each of these nodes every filter that fails, not only the first."""
        if is_few(len(nodes), of=len(self._table)):
            found = [self._of_the_node(node) + self._of_its_pods(node) for node in nodes]
        else:
            of_node, of_pods = self._local_by_node()
            found = [of_node[node] + of_pods[node] for node in nodes]
        if self.named is not None:
            found = [each[1:] if each[:1] == (_NOT_NAMED,) else each for each in found]
        related = self.relation_rejections(nodes)
        return [each + related.get(node, ()) for node, each in zip(nodes, found, strict=True)] if related else found

    def _local_by_node(self) -> tuple[list[tuple[Rejection, ...]], list[tuple[Rejection, ...]]]:
        """`_of_the_node` and `_of_its_pods` for every node. Pods that ask for the same share the work."""
        table, bound_pods, nodes = self._table, self._bound_pods, range(len(self._table))
        constraints = None if self.named is None else frozenset(self.named), self._pod.spec.tolerations, self._affine
        is_any_node_fine = self.named is None and self._affine is None and not table.guarded
        of_node = table.rejections.get(
            constraints, lambda: [()] * len(nodes) if is_any_node_fine else list(map(self._of_the_node, nodes))
        )
        if self._served_by_dra:
            return of_node, list(map(self._of_its_pods, nodes))
        needs, changed = (*self.requests.items(), self.ports), bound_pods.changed_nodes.union(self.nominated)
        return of_node, bound_pods.rejections.get(needs, changed, self._of_its_pods)

    def affine(self, node: int) -> bool:
        return self._affine is None or node in self._affine

    def taints(self, node: int) -> list[Taint]:
        """The node's taints that keep the pod off."""
        return [
            taint
            for taint in self._table.nodes[node].spec.taints
            if taint.effect in ("NoSchedule", "NoExecute") and not tolerated(taint, self._pod.spec.tolerations)
        ]

    def port_holders(self, node: int) -> list[PodInfo]:
        return [
            each for each in self.pods_on(node) if any(clash(own, port) for port in each.ports for own in self.ports)
        ]

    def _of_the_node(self, node: int) -> tuple[Rejection, ...]:
        """The filters for its name, cordon, taints and labels."""
        table, found = self._table, tuple[Rejection, ...]()
        if self.named is not None and table.names[node] not in self.named:
            found += (_NOT_NAMED,)
        if table.guarded:
            if table.nodes[node].spec.unschedulable and not tolerated(CORDON_TAINT, self._pod.spec.tolerations):
                found += (_CORDONED,)
            found += self._of_taints(table.first_with_same_taints[node])
        return found if self.affine(node) else (*found, _NOT_SELECTED)

    def _of_taints(self, node: int) -> tuple[Rejection, ...]:
        if node not in self._by_taints:
            taints = self.taints(node)
            self._by_taints[node] = (Rejection(Filter.TAINT, tuple(map(taint_text, taints))),) if taints else ()
        return self._by_taints[node]

    def _of_its_pods(self, node: int) -> tuple[Rejection, ...]:
        """The filters for host ports and resources."""
        free = self.free(node) if self.nominated else self._bound_pods.free[node]
        short: tuple[str, ...] = ()
        for name, amount in self.requests.items():
            if amount > free.get(name, 0):
                short += (name,)
        if short and self._served_by_dra:
            short = tuple(name for name in short if name not in self._served_by_dra(node))
        found = _short_of(short) if short and node not in self._table.unmeasured else ()
        if self.ports:
            used = [port for each in self.pods_on(node) for port in each.ports]
            if taken := tuple([f"{own[1]}/{own[0]}" for own in self.ports if any(clash(own, port) for port in used)]):
                return Rejection(Filter.PORTS, taken), *found
        return found


@lru_cache(256)
def _short_of(resources: tuple[str, ...]) -> tuple[Rejection, ...]:
    """One object for all the nodes that have this rejection."""
    return (Rejection(Filter.RESOURCES, resources),)


def _named_nodes(required: NodeSelector | None) -> set[str] | None:
    """If every term lists nodes by name, those names: the scheduler then looks at no other node."""
    names: set[str] = set()
    if required:
        for term in required.node_selector_terms:
            lists = [
                set(each.values) for each in term.match_fields if (each.key, each.operator) == ("metadata.name", "In")
            ]
            if not lists:
                return None
            names |= set.intersection(*lists)
    return names if required and required.node_selector_terms else None
