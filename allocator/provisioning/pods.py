"""Pending pods as Karpenter sees them: what they ask of a new node, and what they will give up."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from allocator.kube.core import Pod
from allocator.kube.labels import requirement_text
from allocator.kube.placement import NodeSelectorTerm, PodAffinityTerm, Taint, TopologySpreadConstraint, tolerated
from allocator.kube.resource import AllocationResult, DeviceClaim
from allocator.nodes.affinity import attracting_terms, preferred_terms, repelling_terms
from allocator.nodes.requirements import (
    NODE_POOL,
    RENAMED,
    Requirement,
    Requirements,
    is_restricted,
    requirements_of,
)
from allocator.nodes.resources import Amounts, Port, host_ports, pod_requests
from allocator.nodes.spread import hard_constraints

SPREAD, AFFINITY, ANTI_AFFINITY = "topology spread", "pod affinity", "pod anti-affinity"
WorkloadKey = tuple[str, str, str]
Asked = frozenset[tuple[str, Requirement]]
"""A set of requirements that can be a key."""


@dataclass(frozen=True, eq=False)
class WantedClaim:
    """A pod's claim. `shared` is `namespace/name` unless each pod gets its own. `free_reservations` pods may use it."""

    label: str
    spec: DeviceClaim
    shared: str = ""
    allocation: AllocationResult | None = None
    free_reservations: int = 0


@dataclass(frozen=True, eq=False)
class PendingPods:
    """`count` pods that are alike. `blocked` says why the scheduler never finds them unschedulable, if that is so.

    `served` are their extended resources that DRA provides.
    """

    workload: WorkloadKey
    pod: Pod
    count: int
    name_of: Callable[[int], str]
    claims: tuple[WantedClaim, ...] = ()
    blocked: str = ""
    served: tuple[str, ...] = ()

    @cached_property
    def requests(self) -> Amounts:
        return pod_requests(self.pod.spec)

    @cached_property
    def ports(self) -> tuple[Port, ...]:
        return host_ports(self.pod.spec)

    @property
    def terms(self) -> tuple[NodeSelectorTerm, ...]:
        required = self.pod.spec.affinity.node_affinity.required_during_scheduling_ignored_during_execution
        return required.node_selector_terms if required else ()

    def full_name(self, index: int) -> str:
        return f"{self.pod.namespace}/{self.name_of(index)}"


class TopologyRule(NamedTuple):
    """A spread constraint, or a term of pod affinity or anti-affinity."""

    kind: str
    spec: TopologySpreadConstraint | PodAffinityTerm


@dataclass(frozen=True, eq=False)
class RelaxedPod:
    """A pod after some relaxations. `conflict` is set if no node at all could match it, and says why.

    `alternatives` are its node selector with each required term that it has left. `asked` is the first of those with
    its heaviest preference. A preference among its `rules` holds like a requirement.
    """

    asked: Asked
    alternatives: tuple[Requirements, ...]
    rules: tuple[TopologyRule, ...]
    conflict: str
    lenient: bool
    relaxations: tuple[str, ...]

    @property
    def strict(self) -> Requirements:
        return self.alternatives[0]

    def untolerated(self, pending: PendingPods, taints: Sequence[Taint]) -> list[Taint]:
        barring = (taint for taint in taints if not (self.lenient and taint.effect == "PreferNoSchedule"))
        return [taint for taint in barring if not tolerated(taint, pending.pod.spec.tolerations)]


def refusal(pending: PendingPods) -> str:
    """Why Karpenter would not consider the pod; empty if it would."""
    spec = pending.pod.spec
    expressions = [each for term in pending.terms for each in term.match_expressions]
    if spec.node_name:
        return f"The pod is bound to node {spec.node_name} already."
    if nominated := pending.pod.status.nominated_node_name:
        return f"The pod has preempted others on {nominated}, and Karpenter leaves it to wait for that node."
    for kind in {"DaemonSet", "Node"}.intersection(owner.kind for owner in pending.pod.metadata.owner_references):
        return f"The pod belongs to a {kind}."
    if any(term.match_fields for term in pending.terms):
        return "The pod's node affinity uses matchFields, which Karpenter does not support."
    for key in filter(is_restricted, [*spec.node_selector, *(each.key for each in expressions)]):
        return f"The pod selects nodes by {key}, which Karpenter does not allow."
    pools = dict(next(forms(pending, respect=True, soft_taints=False)).asked).get(NODE_POOL)
    if pools and pools.empty:
        return (
            f"The pod's node selector, first required term and heaviest preference leave no value for {NODE_POOL}, "
            "so Karpenter ignores it."
        )
    return ""


def forms(pending: PendingPods, respect: bool, soft_taints: bool) -> Iterator[RelaxedPod]:
    """The pod as it is, then after each relaxation. `soft_taints` says that some pool has a PreferNoSchedule taint."""
    spec = pending.pod.spec
    terms, given_up = list(pending.terms), list[str]()
    written = spec.affinity.node_affinity.preferred_during_scheduling_ignored_during_execution if respect else ()
    preferred = [each.preference for each in sorted(written, key=lambda each: -each.weight)]

    required = [TopologyRule(AFFINITY, each) for each in attracting_terms(pending.pod)]
    required += [TopologyRule(ANTI_AFFINITY, each) for each in repelling_terms(pending.pod)]
    weighted = sorted(preferred_terms(pending.pod), key=lambda pair: (pair[0] < 0, -abs(pair[0]))) if respect else []
    soft = [TopologyRule(AFFINITY if weight > 0 else ANTI_AFFINITY, term) for weight, term in weighted]
    spreads = [each for each in spec.topology_spread_constraints if respect or each in hard_constraints(pending.pod)]

    def now(lenient: bool = False) -> RelaxedPod:
        rules = (*(TopologyRule(SPREAD, each) for each in spreads), *required, *soft)
        return _form(spec.node_selector, terms, preferred[:1], rules, lenient, tuple(given_up))

    yield now()
    while len(terms) > 1:
        given_up.append(f"dropped the required node affinity term {_text(terms.pop(0))}")
        yield now()
    while soft:
        kind, term = soft.pop(0)
        given_up.append(f"dropped the preferred {kind} term on {term.topology_key}")
        yield now()
    while preferred:
        given_up.append(f"dropped the preferred node affinity term {_text(preferred.pop(0))}")
        yield now()
    while spread := next((each for each in spreads if each.when_unsatisfiable == "ScheduleAnyway"), None):
        spreads[spreads.index(spread)] = spreads[-1]  # Karpenter puts the last one in its place
        spreads.pop()
        given_up.append(f"dropped the ScheduleAnyway spread over {spread.topology_key}")
        yield now()
    if soft_taints:
        given_up.append("tolerated PreferNoSchedule taints")
        yield now(lenient=True)


def _form(
    selector: Mapping[str, str],
    required: Sequence[NodeSelectorTerm],
    preferred: Sequence[NodeSelectorTerm],
    rules: tuple[TopologyRule, ...],
    lenient: bool,
    relaxations: tuple[str, ...],
) -> RelaxedPod:
    expressions = [each for term in (*required[:1], *preferred) for each in term.match_expressions]
    asked = requirements_of(selector, expressions)
    # The algebra reads a contradiction as "the label is absent"; the scheduler would never use such a node.
    needed = [*selector, *(each.key for each in expressions if each.operator not in ("NotIn", "DoesNotExist"))]
    clashes = [key for each in needed if asked[key := RENAMED.get(each, each)].empty]
    conflict = f"The pod asks for values of {clashes[0]} that exclude each other." if clashes else ""
    if required and not required[0].match_expressions:
        conflict = "The pod's required node affinity term is empty, and so matches no node."
    alternatives = [requirements_of(selector, term.match_expressions) for term in required or [NodeSelectorTerm()]]
    return RelaxedPod(frozenset(asked.items()), tuple(alternatives), rules, conflict, lenient, relaxations)


def _text(term: NodeSelectorTerm) -> str:
    return " and ".join(map(requirement_text, term.match_expressions)) or "that is empty"
