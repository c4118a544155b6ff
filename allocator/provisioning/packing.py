"""Karpenter's scheduling pass: a pod waits for a node, joins a NodeClaim, opens one, or gives something up."""

import heapq
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from allocator.devices.budget import Budget
from allocator.nodes.node_pools import NodePool
from allocator.nodes.requirements import NODE_POOL, incompatible_key, intersection, one_of
from allocator.nodes.resources import Amounts, clash
from allocator.provisioning import reasons
from allocator.provisioning.capacity import PoolCapacity
from allocator.provisioning.devices import Devices, Fitted
from allocator.provisioning.inflight import InflightNodeClaim, Member
from allocator.provisioning.pods import PendingPods, RelaxedPod, forms, refusal
from allocator.provisioning.reasons import Reason, Why
from allocator.provisioning.settings import Settings
from allocator.provisioning.shapes import Shape
from allocator.provisioning.starting import StartingNode
from allocator.provisioning.topology import Host, Topology

_TRIES_BETWEEN_CHECKS = 200
_PORT_TAKEN = partial(Reason, "HostPort", "Another pod on the node has one of its host ports.", {})
_Rank = tuple[int, int, int]
"""A claim's place in Karpenter's list: its number of pods, its place among those with as many, and its number."""


class Unplaced(NamedTuple):
    """Pods of one set that failed alike. A reason that concerns no pool has None for its name."""

    pending: PendingPods
    replicas: Sequence[int]
    reasons: list[tuple[str | None, Reason]]
    relaxations: tuple[str, ...] = ()


class Packing:
    """The pods packed onto new NodeClaims.

    `supplies` has the pools that can launch nodes, and `devices` is None unless claims are simulated.
    """

    def __init__(
        self,
        pools: Sequence[NodePool],
        supplies: Mapping[str, PoolCapacity],
        starting: Sequence[StartingNode],
        devices: Devices | None,
        topology_of: Callable[[Mapping[PendingPods, Sequence[RelaxedPod]]], Topology],
        settings: Settings,
        budget: Budget,
    ) -> None:
        self._pools, self._supplies, self._starting, self.devices = pools, supplies, starting, devices
        self._topology_of, self._settings, self._budget = topology_of, settings, budget
        self._soft_taints = any(t.effect == "PreferNoSchedule" for s in supplies.values() for t in s.pool.taints)
        self._tries = self._placed = 0
        self._ranks: list[_Rank] = []
        self._device_holders: dict[StartingNode, InflightNodeClaim] = {}
        self.inflight_claims: list[InflightNodeClaim] = []
        self.unplaced: list[Unplaced] = []

    def run(self, pending: Sequence[PendingPods]) -> None:
        """Raises OutOfBudget."""
        self._forms: dict[PendingPods, list[RelaxedPod]] = {}
        for each in sorted(pending, key=lambda one: (-one.requests.get("cpu", 0), -one.requests.get("memory", 0))):
            if message := each.blocked or refusal(each):
                self._refuse(each, Reason("PodNotProvisionable", message, {}))
            elif each.pod.spec.resource_claims and self._settings.dra == "refuse":
                self._refuse(each, reasons.dra_refused())
            else:
                self._forms[each] = list(forms(each, self._settings.preference_policy == "Respect", self._soft_taints))
        self._topology = self._topology_of(self._forms)
        queue: list[tuple[PendingPods, Sequence[int]]] = [(each, range(each.count)) for each in self._forms]
        while queue:  # pods that failed are tried again for as long as others are placed, which may open domains
            before, failed = self._placed, list(filter(None, [self._place_all(*each) for each in queue]))
            again = [
                each for each in failed if self._placed > before and self._topology.may_change(self._forms[each[0]][-1])
            ]
            self.unplaced += [each for each in failed if each not in again]
            queue = [(each.pending, each.replicas) for each in again]

    def _refuse(self, pending: PendingPods, reason: Reason) -> None:
        self.unplaced.append(Unplaced(pending, range(pending.count), [(None, reason)]))

    def _place_all(self, pending: PendingPods, replicas: Sequence[int]) -> Unplaced | None:
        index = self._forms[pending]
        queues: dict[RelaxedPod, list[_Rank]] = {}
        for done, replica in enumerate(replicas):
            refusals: list[tuple[str, Why]] = []
            for form in index:
                if form not in queues:
                    queues[form] = sorted(self._ranks)
                if any(self._wait_for(node, pending, replica, form) for node in self._starting):
                    break
                if self._join(queues[form], pending, replica, form):
                    break
                if not (refusals := self._open(pending, replica, form)):
                    for queue in queues.values():
                        heapq.heappush(queue, self._ranks[-1])
                    break
            else:
                # Nothing has changed, so the replicas after this one fail in the same way.
                worded: list[tuple[str | None, Reason]] = [(pool, why()) for pool, why in refusals]
                return Unplaced(pending, replicas[done:], worded, index[-1].relaxations)
            self._placed += 1
        return None

    def _wait_for(self, node: StartingNode, pending: PendingPods, replica: int, form: RelaxedPod) -> bool:
        """Count the pod toward a node that is on its way, if it would fit there."""
        if not node.takes(pending, form):
            return False
        host = Host(node.name, node.requirements, node.taints)
        domains = self._topology.domains(pending, form, host, lambda key, value: True)
        if not isinstance(domains, dict) or incompatible_key(node.requirements, domains):
            return False
        if pending.claims:
            holder = self._device_holder(node)
            fitted = holder and self.devices and self.devices.fit(holder, pending, holder.shape, holder.types)
            if not (holder and isinstance(fitted, Fitted)):
                return False
            self._commit(holder, Member(pending, replica, form, fitted.wanted, holder.steps), fitted)
        node.requirements = intersection(node.requirements, domains)
        node.add(pending, replica)
        self._topology.record(pending, host._replace(requirements=node.requirements))
        return True

    def _device_holder(self, node: StartingNode) -> InflightNodeClaim | None:
        """The node as a claim of its instance type, since it is expected to publish that type's slices."""
        supply = self._supplies.get(node.claim.metadata.labels.get(NODE_POOL, ""))
        if supply and node not in self._device_holders:
            shape = supply.shape.shapes.of(node.requirements)
            number = -2 - len(self._device_holders)
            self._device_holders[node] = InflightNodeClaim(number, supply, shape, shape.usable)
        return self._device_holders.get(node)

    def _join(self, queue: list[_Rank], pending: PendingPods, replica: int, form: RelaxedPod) -> bool:
        """Try the open claims in order. Claims only narrow, so most that refuse a form are not asked about it again."""
        may_change, later, has_joined = self._topology.may_change(form), [], False
        while queue and not has_joined:
            number = queue[0][-1]
            inflight = self.inflight_claims[number]
            if queue[0] != self._ranks[number]:
                heapq.heapreplace(queue, self._ranks[number])
            elif self._add(inflight, pending, replica, form):
                rank = heapq.heappop(queue)
                if may_change and self._has_room(inflight, pending, form):
                    later.append(rank)
            else:
                # The list is sorted in place, so this claim stays ahead of those that had more pods.
                self._ranks[number], has_joined = (len(inflight.members), -self._tries, number), True
        for rank in later:
            heapq.heappush(queue, rank)
        return has_joined

    def _has_room(self, inflight: InflightNodeClaim, pending: PendingPods, form: RelaxedPod) -> bool:
        is_free = inflight.types & inflight.supply.holding(_with_pod(inflight, pending))
        return bool(is_free) and not self._topology.keeps_off(pending, form, _host(inflight, inflight.shape))

    def _open(self, pending: PendingPods, replica: int, form: RelaxedPod) -> list[tuple[str, Why]]:
        """Open a claim in the first pool that works, or else give every pool's refusal."""
        refusals = []
        for pool in self._pools:
            why = partial(reasons.skipped, pool) if pool.code else self._open_in(pool, pending, replica, form)
            if why is None:
                return []
            refusals.append((pool.name, why))
        return refusals

    def _open_in(self, pool: NodePool, pending: PendingPods, replica: int, form: RelaxedPod) -> Why | None:
        supply = self._supplies[pool.name]
        shape = supply.shape
        if not shape.usable:
            return partial(reasons.no_type, supply, shape, supply.catalogue.everything, None)
        if self._settings.strict and (short := shape.shortfalls(shape.usable)):
            return partial(reasons.too_few_values, short, "pool")
        inflight = InflightNodeClaim(len(self.inflight_claims), supply, shape, supply.affordable())
        if not inflight.types:
            return partial(reasons.over_limits, supply)
        if why := self._add(inflight, pending, replica, form):
            return why
        supply.charge(inflight.types)
        self.inflight_claims.append(inflight)
        self._ranks.append((1, self._tries, inflight.number))
        return None

    def _add(self, inflight: InflightNodeClaim, pending: PendingPods, replica: int, form: RelaxedPod) -> Why | None:
        """Add the pod, or leave the claim as it is and say why not."""
        if not self._tries % _TRIES_BETWEEN_CHECKS:
            self._budget.check_clock()
        self._tries += 1
        supply = inflight.supply
        if supply.pool.taints and (taints := form.untolerated(pending, supply.pool.taints)):
            return partial(reasons.tainted, taints)
        suitable = None if form.conflict else inflight.shape.narrowed(form.asked)
        if suitable is None:
            return partial(reasons.incompatible, inflight.shape, form)
        requests = _with_pod(inflight, pending)
        types = inflight.types & supply.holding(requests)
        if pending.ports:
            types &= ~supply.clashing(pending.ports)
        if any(clash(own, other) for own in pending.ports for other in inflight.ports):
            return _PORT_TAKEN
        shape = self._in_domains(inflight, pending, form, suitable, types)
        if not isinstance(shape, Shape):
            return shape
        if types & suitable.usable and not types & shape.usable:
            return partial(reasons.none_in_domain, supply, suitable, shape, inflight.types, pending)
        types &= shape.usable
        if not types:
            return partial(reasons.no_type, supply, shape, inflight.types, pending)
        if short := shape.shortfalls(types):
            if self._settings.strict or inflight.members:
                return partial(reasons.too_few_values, short, "pod")
            shape = shape.lowered(short)
        fitted: Fitted | Why = Fitted(shape, types, inflight.loads)
        if self.devices and pending.claims:
            fitted = self.devices.fit(inflight, pending, shape, types)
        if not isinstance(fitted, Fitted):
            return fitted
        inflight.requests, inflight.lowered = requests, inflight.lowered + short
        self._commit(inflight, Member(pending, replica, form, fitted.wanted, inflight.steps), fitted)
        self._topology.record(pending, _host(inflight, inflight.shape))
        return None

    def _in_domains(
        self, inflight: InflightNodeClaim, pending: PendingPods, form: RelaxedPod, shape: Shape, types: int
    ) -> Shape | Why:
        def can_launch(key: str, value: str) -> bool:
            narrower = shape.narrowed(frozenset({(key, one_of(value))}))
            return bool(narrower and narrower.usable & types)

        domains = self._topology.domains(pending, form, _host(inflight, shape), can_launch)
        if not isinstance(domains, dict):
            return domains
        asked = frozenset(domains.items())
        return shape.narrowed(asked) or partial(reasons.no_such_domain, shape.clash(asked))

    def _commit(self, inflight: InflightNodeClaim, member: Member, fitted: Fitted) -> None:
        masks = inflight.supply.catalogue.hardware
        inflight.shape, inflight.types = fitted.shape, fitted.types
        inflight.loads = {hardware: load for hardware, load in fitted.loads.items() if masks[hardware] & fitted.types}
        inflight.ports += member.pending.ports
        inflight.members.append(member)
        inflight.kinds[member.pending] = None
        if self.devices:
            self.devices.commit(inflight, member)


def _with_pod(inflight: InflightNodeClaim, pending: PendingPods) -> Amounts:
    return {**inflight.requests, **{key: inflight.requests.get(key, 0) + n for key, n in pending.requests.items()}}


def _host(inflight: InflightNodeClaim, shape: Shape) -> Host:
    return Host(inflight.holder, shape.requirements, inflight.supply.pool.taints)
