"""Karpenter's scheduling pass: each pod joins an open NodeClaim, opens one, or gives something up and tries again."""

import heapq
from collections.abc import Mapping, Sequence
from functools import cache, partial
from typing import NamedTuple

from allocator.devices.budget import Budget
from allocator.kube.core import Namespace
from allocator.nodes.node_pools import NodePool
from allocator.nodes.resources import clash
from allocator.provisioning import reasons
from allocator.provisioning.capacity import PoolCapacity
from allocator.provisioning.devices import Devices, Fitted
from allocator.provisioning.inflight import InflightNodeClaim, Member
from allocator.provisioning.pods import PendingPods, RelaxedPod, forms, refusal
from allocator.provisioning.reasons import Reason, Why
from allocator.provisioning.settings import Settings

_TRIES_BETWEEN_CHECKS = 200
_SHARES_NO_NODE = partial(Reason, "PodAffinity", "The pod cannot share a node with one that is there.", {})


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
        devices: Devices | None,
        namespaces: Mapping[str, Namespace],
        settings: Settings,
        budget: Budget,
    ) -> None:
        self._pools, self._supplies, self.devices = pools, supplies, devices
        self._settings, self._budget = settings, budget
        self._repel = cache(partial(PendingPods.repels, namespaces=namespaces))
        self._soft_taints = any(t.effect == "PreferNoSchedule" for s in supplies.values() for t in s.pool.taints)
        self._tries = 0
        self.inflight_claims: list[InflightNodeClaim] = []
        self.unplaced: list[Unplaced] = []

    def run(self, pending: Sequence[PendingPods]) -> None:
        """Raises OutOfBudget."""
        for each in sorted(pending, key=lambda one: (-one.requests.get("cpu", 0), -one.requests.get("memory", 0))):
            if message := each.blocked or refusal(each):
                self._refuse(each, Reason("PodNotProvisionable", message, {}))
            elif each.pod.spec.resource_claims and self._settings.dra == "refuse":
                self._refuse(each, reasons.dra_refused())
            else:
                self._place_all(each)

    def _refuse(self, pending: PendingPods, reason: Reason) -> None:
        self.unplaced.append(Unplaced(pending, range(pending.count), [(None, reason)]))

    def _place_all(self, pending: PendingPods) -> None:
        """Claims only narrow, so one that refuses a form of the pod is not asked about that form again."""
        index = list(forms(pending, self._settings.preference_policy == "Respect", self._soft_taints))
        queues: dict[RelaxedPod, list[tuple[int, int]]] = {}
        for replica in range(pending.count):
            refusals: list[tuple[str, Why]] = []
            for form in index:
                if form not in queues:
                    queues[form] = sorted((len(each.members), each.number) for each in self.inflight_claims)
                if self._join(queues[form], pending, replica, form):
                    break
                if not (refusals := self._open(pending, replica, form)):
                    for queue in queues.values():
                        heapq.heappush(queue, (1, len(self.inflight_claims) - 1))
                    break
            else:
                # Nothing has changed, so the replicas after this one fail in the same way.
                worded: list[tuple[str | None, Reason]] = [(pool, why()) for pool, why in refusals]
                self.unplaced.append(Unplaced(pending, range(replica, pending.count), worded, index[-1].relaxations))
                return

    def _join(self, queue: list[tuple[int, int]], pending: PendingPods, replica: int, form: RelaxedPod) -> bool:
        """Try the open claims, fewest pods first. An entry whose count is out of date goes back in its place."""
        while queue:
            pods, number = queue[0]
            inflight = self.inflight_claims[number]
            if pods != len(inflight.members):
                heapq.heapreplace(queue, (len(inflight.members), number))
            elif self._add(inflight, pending, replica, form):
                heapq.heappop(queue)
            else:
                return True
        return False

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
        return None

    def _add(self, inflight: InflightNodeClaim, pending: PendingPods, replica: int, form: RelaxedPod) -> Why | None:
        """Add the pod, or leave the claim as it is and say why not."""
        if not self._tries % _TRIES_BETWEEN_CHECKS:
            self._budget.check_clock()
        self._tries += 1
        supply = inflight.supply
        if supply.pool.taints and (taints := form.untolerated(pending, supply.pool.taints)):
            return partial(reasons.tainted, taints)
        shape = None if form.conflict else inflight.shape.narrowed(form.asked)
        if shape is None:
            return partial(reasons.incompatible, inflight.shape, form)
        requests = {
            **inflight.requests,
            **{key: inflight.requests.get(key, 0) + n for key, n in pending.requests.items()},
        }
        types = inflight.types & shape.usable & supply.holding(requests)
        if pending.ports:
            types &= ~supply.clashing(pending.ports)
        if not types:
            return partial(reasons.no_type, supply, shape, inflight.types, pending)
        if self._keeps_off(inflight, pending):
            return _SHARES_NO_NODE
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
        return None

    def _keeps_off(self, inflight: InflightNodeClaim, pending: PendingPods) -> bool:
        return any(clash(own, other) for own in pending.ports for other in inflight.ports) or any(
            self._repel(pending, other) for other in inflight.kinds
        )

    def _commit(self, inflight: InflightNodeClaim, member: Member, fitted: Fitted) -> None:
        masks = inflight.supply.catalogue.hardware
        inflight.shape, inflight.types = fitted.shape, fitted.types
        inflight.loads = {hardware: load for hardware, load in fitted.loads.items() if masks[hardware] & fitted.types}
        inflight.ports += member.pending.ports
        inflight.members.append(member)
        inflight.kinds[member.pending] = None
        if self.devices:
            self.devices.commit(inflight, member)
