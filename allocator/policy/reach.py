"""The rule `reachableNodes`: where a pod could ever land, whatever is running there now."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from itertools import islice
from typing import NamedTuple

from allocator.kube.core import PodSpec
from allocator.kube.labels import selector_text
from allocator.kube.meta import LabelSelector
from allocator.kube.placement import (
    Affinity,
    NodeAffinity,
    NodeSelector,
    NodeSelectorRequirement,
    NodeSelectorTerm,
    Taint,
    Toleration,
    tolerated,
)
from allocator.nodes.node_pools import NodePool
from allocator.nodes.table import NodeTable
from allocator.policy.lints import requirements
from allocator.policy.outcomes import FALSE, TRUE, UNKNOWN, BoundedCache, Check, mask_of, members
from allocator.values.prose import listed

_WITNESSES = 5
_ANY_NODE = LabelSelector()


class NodeConstraints(NamedTuple):
    """All that a pod says about where it may land."""

    node_name: str
    selector: tuple[tuple[str, str], ...]
    required: NodeSelector | None
    tolerations: tuple[Toleration, ...]

    @classmethod
    def of(cls, spec: PodSpec) -> NodeConstraints:
        required = spec.affinity.node_affinity.required_during_scheduling_ignored_during_execution
        return cls(spec.node_name, tuple(spec.node_selector.items()), required, spec.tolerations)

    def spec(self) -> PodSpec:
        affinity = Affinity(
            node_affinity=NodeAffinity(required_during_scheduling_ignored_during_execution=self.required)
        )
        return PodSpec(node_selector=dict(self.selector), affinity=affinity, tolerations=self.tolerations)


class Reachable(NamedTuple):
    """The nodes that a pod may land on, as a set of bits. `uncertainty` says why there may be more."""

    nodes: int
    pools: Sequence[NodePool]
    spec: PodSpec
    field: str
    uncertainty: str


class Reach:
    """The finder of reachable nodes. `table` has those whose labels are known; if `partial`, the cluster has others."""

    def __init__(self, table: NodeTable, pools: Sequence[NodePool], partial: bool, well_known: Collection[str]) -> None:
        self._table, self._pools, self._well_known = table, pools, well_known
        self._uncertainty = "the snapshot has no Nodes" if partial or not (len(table) or pools) else ""
        self._all = (1 << len(table)) - 1
        self._meeting: BoundedCache[NodeSelectorRequirement, int] = BoundedCache(
            lambda each: mask_of(table.meeting(each))
        )
        self._named: BoundedCache[NodeSelectorRequirement, int] = BoundedCache(lambda each: mask_of(table.named(each)))
        self._labelled: BoundedCache[tuple[str, str], int] = BoundedCache(
            lambda pair: mask_of(table.values_of(pair[0]).get(pair[1], ()))
        )
        self._witnesses = BoundedCache(self._first_of)
        self._tainted: dict[Taint, int] = {}
        for number, node in enumerate(table.nodes):
            for each in node.spec.taints:
                if each.effect in ("NoSchedule", "NoExecute") and not each.key.startswith("node.kubernetes.io/"):
                    taint = Taint(key=each.key, value=each.value, effect=each.effect)
                    self._tainted[taint] = self._tainted.get(taint, 0) | 1 << number

    def reachable(self, constraints: NodeConstraints) -> Reachable:
        spec = constraints.spec()
        if constraints.node_name:
            number = self._table.numbers.get(constraints.node_name)
            uncertainty = f"node {constraints.node_name} is not in the snapshot" if number is None else ""
            return Reachable(0 if number is None else 1 << number, (), spec, "spec.nodeName", uncertainty)
        nodes = self._all
        for pair in constraints.selector:
            nodes &= self._labelled[pair]
        if constraints.required is not None:
            allowed = 0
            for term in constraints.required.node_selector_terms:
                allowed |= self._matching(term)
            nodes &= allowed
        for taint, tainted in self._tainted.items():
            if nodes & tainted and not tolerated(taint, constraints.tolerations):
                nodes &= ~tainted
        pools = [pool for pool in self._pools if pool.could_host(spec, _ANY_NODE, self._well_known)]
        field = (
            "spec.affinity.nodeAffinity" if constraints.required and not constraints.selector else "spec.nodeSelector"
        )
        return Reachable(nodes, pools, spec, field, self._uncertainty)

    def _matching(self, term: NodeSelectorTerm) -> int:
        nodes = self._all if term.match_expressions or term.match_fields else 0
        for each in term.match_expressions:
            nodes &= self._meeting[each]
        for each in term.match_fields:
            nodes &= self._named[each]
        return nodes

    def _first_of(self, nodes: int) -> tuple[tuple[str, ...], str]:
        names = tuple([self._table.names[node] for node in islice(members(nodes), _WITNESSES)])
        return names, listed(names, _WITNESSES, total=nodes.bit_count())

    def test(self, selector: LabelSelector) -> Callable[[Reachable], Check]:
        wanted = [
            NodeSelectorRequirement(key=r.key, operator=r.operator, values=r.values) for r in requirements(selector)
        ]
        selected, text = self._matching(NodeSelectorTerm(match_expressions=tuple(wanted))), selector_text(selector)
        tolerant = PodSpec(tolerations=(Toleration(operator="Exists"),))
        offering = {pool.name for pool in self._pools if pool.could_host(tolerant, selector, self._well_known)}

        nowhere: BoundedCache[str, Check] = BoundedCache(
            lambda field: Check(FALSE, field, f"it can land on no node with {text}")
        )

        def check(reachable: Reachable) -> Check:
            if nodes := reachable.nodes & selected:
                names, some = self._witnesses[nodes]
                return Check(TRUE, reachable.field, f"it could land on {some}, with {text}", names)
            for pool in reachable.pools:
                if pool.name in offering and pool.could_host(reachable.spec, selector, self._well_known):
                    witness = f"NodePool {pool.name}"
                    return Check(TRUE, reachable.field, f"{witness} could add a node for it with {text}", (witness,))
            if reachable.uncertainty:
                return Check(UNKNOWN, reachable.field, reachable.uncertainty)
            return nowhere[reachable.field]

        return check
