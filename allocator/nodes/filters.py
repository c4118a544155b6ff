"""All the node filters for one pod, in the scheduler's order."""

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import contextmanager

from allocator.kube.core import Namespace, Pod
from allocator.kube.placement import NodeSelector, Taint, TopologySpreadConstraint, taint_text, tolerated
from allocator.nodes.affinity import AffinityDomains, attracting_terms, repelling_terms
from allocator.nodes.bound_pods import BoundPods, PodInfo, left_by
from allocator.nodes.rejections import Filter, Rejection
from allocator.nodes.resources import Amounts, clash, host_ports, pod_requests
from allocator.nodes.spread import Spread, hard_constraints
from allocator.nodes.table import NodeTable

CORDON_TAINT = Taint(key="node.kubernetes.io/unschedulable", effect="NoSchedule")
Check = Callable[[int], Rejection | None]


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
        self._by_taints: dict[int, Rejection | None] = {}
        checks: list[tuple[object, Check]] = [
            (self.named is not None, self._check_named),
            (table.guarded, self._check_cordon),
            (table.guarded, self._check_taints),
            (self._affine is not None, self._check_affinity),
            (self.ports, self._check_ports),
            (True, self._check_resources),
        ]
        self._local = [check for needed, check in checks if needed]
        self._relations: list[Check] = [spread.check for spread in self.spreads]
        if self.relational:
            self._relations.append(self.neighbours.check)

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
            domains = {node: value for node, value in domains.items() if not self.taints(node)}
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

    def signature(self, node: int) -> Hashable:
        """Equal for nodes to which spread and pod affinity give the same answer, as `NodeTable.signature` is."""
        if not self.relational or node in self.nominated:
            return node if self.relational else None
        if not self.spreads:
            return self.neighbours.signature(node)
        return *[spread.signature(node) for spread in self.spreads], self.neighbours.signature(node)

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
        for check in self._local:
            if rejection := check(node):
                return rejection
        return None

    def local_rejections(self, nodes: Sequence[int]) -> list[Rejection | None]:
        """`local_rejection` for many nodes."""
        found: dict[int, Rejection] = {}
        left = nodes
        for check in self._local:
            found |= {node: rejection for node in left if (rejection := check(node))}
            left = [node for node in left if node not in found]
        return list(map(found.get, nodes))

    def relation_rejection(self, node: int) -> Rejection | None:
        """The first to fail of the filters after those: spread and pod affinity."""
        if node in self.nominated:
            return next(iter(self._relation_rejections(node)), None)
        for check in self._relations:
            if rejection := check(node):
                return rejection
        return None

    def _relation_rejections(self, node: int) -> list[Rejection]:
        """A node must pass both with its nominated pods and without them."""
        if node in self.nominated:
            with self.with_nominated(node):
                if found := [rejection for check in self._relations if (rejection := check(node))]:
                    return found
        return [rejection for check in self._relations if (rejection := check(node))]

    def rejections(self, node: int) -> tuple[Rejection, ...]:
        """Every filter that fails, not only the first."""
        found = [each for check in self._local if (each := check(node)) and each.filter is not Filter.NOT_NAMED]
        return (*found, *self._relation_rejections(node)) if self._relations else tuple(found)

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

    def _check_named(self, node: int) -> Rejection | None:
        return None if self.named is None or self._table.names[node] in self.named else Rejection(Filter.NOT_NAMED)

    def _check_cordon(self, node: int) -> Rejection | None:
        cordoned = self._table.nodes[node].spec.unschedulable
        return (
            Rejection(Filter.CORDON) if cordoned and not tolerated(CORDON_TAINT, self._pod.spec.tolerations) else None
        )

    def _check_taints(self, node: int) -> Rejection | None:
        first = self._table.first_with_same_taints[node]
        if first not in self._by_taints:
            taints = self.taints(first)
            self._by_taints[first] = Rejection(Filter.TAINT, tuple(map(taint_text, taints))) if taints else None
        return self._by_taints[first]

    def _check_affinity(self, node: int) -> Rejection | None:
        return None if self.affine(node) else Rejection(Filter.AFFINITY)

    def _check_ports(self, node: int) -> Rejection | None:
        used = [port for each in self.pods_on(node) for port in each.ports]
        taken = tuple([f"{own[1]}/{own[0]}" for own in self.ports if any(clash(own, port) for port in used)])
        return Rejection(Filter.PORTS, taken) if taken else None

    def _check_resources(self, node: int) -> Rejection | None:
        free = self.free(node) if self.nominated else self._bound_pods.free[node]
        short: tuple[str, ...] = ()
        for name, amount in self.requests.items():
            if amount > free.get(name, 0):
                short += (name,)
        if short and self._served_by_dra:
            short = tuple(name for name in short if name not in self._served_by_dra(node))
        return Rejection(Filter.RESOURCES, short) if short and node not in self._table.unmeasured else None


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
