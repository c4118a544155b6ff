"""The snapshot's NodeClaims whose nodes are not initialized. Karpenter counts on them before it launches more."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import timedelta

import msgspec

from allocator.kube import Objects
from allocator.kube.core import Pod
from allocator.kube.decoding import Undecodable, decode
from allocator.kube.meta import Amount, Condition, KubeObject, Model
from allocator.kube.paths import text_at
from allocator.kube.placement import NodeSelectorRequirement, Taint, tolerated
from allocator.nodes.bound_pods import BoundPods
from allocator.nodes.node_pools import MATCHING_ONLY, alternatives
from allocator.nodes.requirements import Requirements, incompatible_key, requirements_of
from allocator.nodes.resources import Amounts, Port, clash, counted, pod_requests
from allocator.nodes.table import NodeTable
from allocator.provisioning.pods import PendingPods, RelaxedPod
from allocator.values.prose import duration, sentences

LONGEST_START = timedelta(minutes=15)
"""Karpenter's own limit for a node to register. It sets none for a registered node to initialize."""
_STEPS = ("Launched", "Registered", "Initialized")
_EPHEMERAL_TAINTS = (
    "node.kubernetes.io/not-ready",
    "node.kubernetes.io/unreachable",
    "node.cloudprovider.kubernetes.io/uninitialized",
    "karpenter.sh/unregistered",
    "readiness.k8s.io/",
)


class _Requests(Model, frozen=True, kw_only=True):
    requests: dict[str, Amount] = msgspec.field(default_factory=dict)


class _Spec(Model, frozen=True, kw_only=True):
    requirements: tuple[NodeSelectorRequirement, ...] = ()
    resources: _Requests = msgspec.field(default_factory=_Requests)
    taints: tuple[Taint, ...] = ()
    startup_taints: tuple[Taint, ...] = ()


class _Status(Model, frozen=True, kw_only=True):
    node_name: str = ""
    capacity: dict[str, Amount] = msgspec.field(default_factory=dict)
    allocatable: dict[str, Amount] = msgspec.field(default_factory=dict)
    conditions: tuple[Condition, ...] = ()


class StoredNodeClaim(KubeObject, frozen=True, kw_only=True):
    """A NodeClaim of the snapshot."""

    spec: _Spec = msgspec.field(default_factory=_Spec)
    status: _Status = msgspec.field(default_factory=_Status)


@dataclass(eq=False)
class StartingNode:
    """The node of a NodeClaim as Karpenter expects it to be. `unmet` is the step at which it stands."""

    claim: StoredNodeClaim
    age: timedelta | None
    unmet: Condition
    requirements: Requirements
    taints: Sequence[Taint]
    free: Amounts
    ports: tuple[Port, ...]
    pods: list[tuple[PendingPods, int]] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.claim.status.node_name or self.claim.name

    @property
    def is_overdue(self) -> bool:
        """A launch that has failed says so in a message, and a launch that is under way has none of its own."""
        has_failed = self.unmet.type == "Launched" and self.unmet.reason not in ("", "AwaitingReconciliation")
        return has_failed or (self.age is not None and self.age > LONGEST_START)

    @property
    def state(self) -> str:
        claim, unmet = self.claim, self.unmet
        node = f" (node {claim.status.node_name})" if claim.status.node_name else ""
        since = f", {duration(self.age)} after it was created" if self.age else ""
        said = " ".join((unmet.message or unmet.reason).replace("`", "'").split())[:500].removesuffix(".")
        return sentences(
            f"NodeClaim {claim.name}{node} is not {unmet.type.lower()}{since}.", said and f'Karpenter said: "{said}".'
        )

    def takes(self, pending: PendingPods, form: RelaxedPod) -> bool:
        return not (
            form.conflict
            or form.untolerated(pending, self.taints)
            or incompatible_key(self.requirements, dict(form.asked))
            or any(amount > self.free.get(name, 0) for name, amount in pending.requests.items() if amount)
            or any(clash(own, other) for own in pending.ports for other in self.ports)
        )

    def add(self, pending: PendingPods, replica: int) -> None:
        self.free = {name: amount - pending.requests.get(name, 0) for name, amount in self.free.items()}
        self.ports += pending.ports
        self.pods.append((pending, replica))


def read_node_claims(objects: Objects) -> tuple[list[StoredNodeClaim], list[str]]:
    """Those that are neither initialized nor being deleted, and the names of any whose size is not known."""
    claims, unknown = [], []
    initialized = {each.name for each in objects.nodes if each.metadata.labels.get("karpenter.sh/initialized")}
    for raw in objects.of_kind("NodeClaim"):
        if text_at(raw, "status", "nodeName") in initialized:
            continue
        try:
            claim = decode(raw, StoredNodeClaim)
        except Undecodable:
            unknown.append(text_at(raw, "metadata", "name"))
            continue
        if claim.metadata.deletion_timestamp or not _unmet(claim):
            continue
        if claim.status.allocatable or claim.spec.resources.requests:
            claims.append(claim)
        elif not claim.status.node_name:
            unknown.append(claim.name)
    return claims, unknown


def starting_nodes(
    claims: Sequence[StoredNodeClaim],
    table: NodeTable,
    bound_pods: BoundPods,
    daemons: Sequence[Pod],
    age_of: Callable[[str], timedelta | None],
) -> Iterator[StartingNode]:
    for claim in claims:
        node, unmet = table.numbers.get(claim.status.node_name), _unmet(claim)
        assert unmet
        expected = claim.status.allocatable or claim.spec.resources.requests
        room = {name: counted(name, each.nanos) for name, each in expected.items()}
        labels, taints = claim.metadata.labels, claim.spec.taints
        if node is not None:
            room |= {name: amount for name, amount in table.allocatable[node].items() if amount}
            if unmet.type == "Initialized":
                labels, taints = table.labels[node], table.nodes[node].spec.taints
        passing = {(each.key, each.effect) for each in claim.spec.startup_taints}
        lasting = [t for t in taints if not (t.key.startswith(_EPHEMERAL_TAINTS) or (t.key, t.effect) in passing)]
        chosen = () if claim.status.allocatable else claim.spec.requirements
        requirements = requirements_of(labels | MATCHING_ONLY, chosen)
        pods = () if node is None else bound_pods.on[node]
        own, of_daemons = Counter[str](), Counter[str]()
        for each in pods:
            is_daemon = any(owner.kind == "DaemonSet" for owner in each.pod.metadata.owner_references)
            (of_daemons if is_daemon else own).update(each.requests)
        used = own + (of_daemons | _daemon_requests(daemons, requirements, lasting))
        free = {name: amount - used[name] for name, amount in room.items()}
        ports = tuple(port for each in pods for port in each.ports)
        yield StartingNode(claim, age_of(claim.metadata.creation_timestamp), unmet, requirements, lasting, free, ports)


def _unmet(claim: StoredNodeClaim) -> Condition | None:
    conditions = {each.type: each for each in claim.status.conditions}
    if claim.status.node_name and not conditions:  # a snapshot of 0.1.0 kept none
        return None
    steps = [conditions.get(step, Condition(type=step)) for step in _STEPS]
    done = max((number for number, each in enumerate(steps, 1) if each.status == "True"), default=0)
    return next(iter(steps[done:]), None)


def _daemon_requests(daemons: Sequence[Pod], node: Requirements, taints: Sequence[Taint]) -> Counter[str]:
    total = Counter[str]()
    for spec in (each.spec for each in daemons):
        is_tolerated = all(each.effect == "PreferNoSchedule" or tolerated(each, spec.tolerations) for each in taints)
        if is_tolerated and any(incompatible_key(node, asked) is None for asked in alternatives(spec)):
            total.update(pod_requests(spec))
    return total
