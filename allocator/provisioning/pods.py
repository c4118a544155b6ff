"""Pending pods as Karpenter sees them: what they ask of a new node, and what they will give up."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from allocator.kube.core import Namespace, Pod
from allocator.kube.labels import requirement_text
from allocator.kube.placement import NodeSelectorTerm, Taint, tolerated
from allocator.kube.resource import AllocationResult, DeviceClaim
from allocator.nodes.affinity import repelling_terms, term_matches
from allocator.nodes.requirements import HOSTNAME, NODE_POOL, RENAMED, Requirement, is_restricted, requirements_of
from allocator.nodes.resources import Amounts, Port, host_ports, pod_requests
from allocator.values.prose import plural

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

    def repels(self, other: PendingPods, namespaces: Mapping[str, Namespace]) -> bool:
        """Whether either keeps the other off its node."""
        return any(
            term.topology_key == HOSTNAME and term_matches(term, owner, meant, namespaces)
            for owner, meant in ((self.pod, other.pod), (other.pod, self.pod))
            for term in repelling_terms(owner)
        )


@dataclass(frozen=True, eq=False)
class RelaxedPod:
    """A pod after some relaxations. `conflict` is set if no node at all could match it, and says why."""

    asked: Asked
    conflict: str
    lenient: bool
    relaxations: tuple[str, ...]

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
    if any((each.key, each.operator) == (NODE_POOL, "DoesNotExist") for each in expressions):
        return f"The pod requires a node without the label {NODE_POOL}."
    return ""


def forms(pending: PendingPods, respect: bool, soft_taints: bool) -> Iterator[RelaxedPod]:
    """The pod as it is, then after each relaxation. `soft_taints` says that some pool has a PreferNoSchedule taint."""
    spec = pending.pod.spec
    terms, given_up = list(pending.terms), list[str]()
    written = spec.affinity.node_affinity.preferred_during_scheduling_ignored_during_execution if respect else ()
    preferred = [each.preference for each in sorted(written, key=lambda each: -each.weight)]

    def now(lenient: bool = False) -> RelaxedPod:
        return _form(spec.node_selector, terms[:1], preferred[:1], lenient, tuple(given_up))

    yield now()
    while len(terms) > 1:
        given_up.append(f"dropped the required node affinity term {_text(terms.pop(0))}")
        yield now()
    for name, rules in (("affinity", spec.affinity.pod_affinity), ("anti-affinity", spec.affinity.pod_anti_affinity)):
        if respect and (soft := rules.preferred_during_scheduling_ignored_during_execution):
            given_up.append(f"dropped {plural(len(soft), f'preferred pod {name} term')}")
            yield now()
    while preferred:
        given_up.append(f"dropped the preferred node affinity term {_text(preferred.pop(0))}")
        yield now()
    if respect:
        for spread in spec.topology_spread_constraints:
            if spread.when_unsatisfiable == "ScheduleAnyway":
                given_up.append(f"dropped the ScheduleAnyway spread over {spread.topology_key}")
                yield now()
    if soft_taints:
        given_up.append("tolerated PreferNoSchedule taints")
        yield now(lenient=True)


def _form(
    selector: Mapping[str, str],
    required: Sequence[NodeSelectorTerm],
    preferred: Sequence[NodeSelectorTerm],
    lenient: bool,
    relaxations: tuple[str, ...],
) -> RelaxedPod:
    expressions = [each for term in (*required, *preferred) for each in term.match_expressions]
    asked = requirements_of(selector, expressions)
    # The algebra reads a contradiction as "the label is absent"; the scheduler would never use such a node.
    needed = [*selector, *(each.key for each in expressions if each.operator not in ("NotIn", "DoesNotExist"))]
    clashes = [key for each in needed if asked[key := RENAMED.get(each, each)].empty]
    conflict = f"The pod asks for values of {clashes[0]} that exclude each other." if clashes else ""
    if required and not required[0].match_expressions:
        conflict = "The pod's required node affinity term is empty, and so matches no node."
    return RelaxedPod(frozenset(asked.items()), conflict, lenient, relaxations)


def _text(term: NodeSelectorTerm) -> str:
    return " and ".join(map(requirement_text, term.match_expressions)) or "that is empty"
