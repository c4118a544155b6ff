"""Karpenter's scheduling pass: each pod joins an open NodeClaim, opens one, or gives something up and tries again."""

from __future__ import annotations

import heapq
from collections.abc import Mapping, Sequence
from functools import cache, partial
from typing import NamedTuple

from allocator.devices.budget import Budget
from allocator.kube.core import Namespace
from allocator.nodes.node_pools import NodePool
from allocator.nodes.resources import clash
from allocator.provisioning import reasons
from allocator.provisioning.devices import Devices, Fitted
from allocator.provisioning.draft import Draft, Member
from allocator.provisioning.pods import Form, Pending, forms, refusal
from allocator.provisioning.reasons import Reason, Why
from allocator.provisioning.settings import Settings
from allocator.provisioning.supply import Supply

_TRIES_BETWEEN_CHECKS = 200
_SHARES_NO_NODE = partial(Reason, "PodAffinity", "The pod cannot share a node with one that is there.", {})


class Unplaced(NamedTuple):
    """Pods of one set that failed alike. A reason that concerns no pool has None for its name."""

    pending: Pending
    replicas: Sequence[int]
    reasons: list[tuple[str | None, Reason]]
    relaxations: tuple[str, ...] = ()


class Packing:
    """`supplies` has the pools that can launch nodes, and `devices` is None unless claims are simulated."""

    def __init__(
        self,
        pools: Sequence[NodePool],
        supplies: Mapping[str, Supply],
        devices: Devices | None,
        namespaces: Mapping[str, Namespace],
        settings: Settings,
        budget: Budget,
    ) -> None:
        self._pools, self._supplies, self.devices = pools, supplies, devices
        self._settings, self._budget = settings, budget
        self._repel = cache(partial(Pending.repels, namespaces=namespaces))
        self._soft_taints = any(t.effect == "PreferNoSchedule" for s in supplies.values() for t in s.pool.taints)
        self._tries = 0
        self.drafts: list[Draft] = []
        self.unplaced: list[Unplaced] = []

    def run(self, pending: Sequence[Pending]) -> None:
        """Raises OutOfBudget."""
        for each in sorted(pending, key=lambda one: (-one.requests.get("cpu", 0), -one.requests.get("memory", 0))):
            if message := each.blocked or refusal(each):
                self._refuse(each, Reason("PodNotProvisionable", message, {}))
            elif each.pod.spec.resource_claims and self._settings.dra == "refuse":
                self._refuse(each, reasons.dra_refused())
            else:
                self._place_all(each)

    def _refuse(self, pending: Pending, reason: Reason) -> None:
        self.unplaced.append(Unplaced(pending, range(pending.count), [(None, reason)]))

    def _place_all(self, pending: Pending) -> None:
        """Claims only narrow, so one that refuses a form of the pod is not asked about that form again."""
        ladder = list(forms(pending, self._settings.preference_policy == "Respect", self._soft_taints))
        queues: dict[Form, list[tuple[int, int]]] = {}
        for replica in range(pending.count):
            refusals: list[tuple[str, Why]] = []
            for form in ladder:
                if form not in queues:
                    queues[form] = sorted((len(each.members), each.number) for each in self.drafts)
                if self._join(queues[form], pending, replica, form):
                    break
                if not (refusals := self._open(pending, replica, form)):
                    for queue in queues.values():
                        heapq.heappush(queue, (1, len(self.drafts) - 1))
                    break
            else:
                # Nothing has changed, so the replicas after this one fail in the same way.
                worded: list[tuple[str | None, Reason]] = [(pool, why()) for pool, why in refusals]
                self.unplaced.append(Unplaced(pending, range(replica, pending.count), worded, ladder[-1].relaxations))
                return

    def _join(self, queue: list[tuple[int, int]], pending: Pending, replica: int, form: Form) -> bool:
        """Try the open claims, fewest pods first. An entry whose count is out of date goes back in its place."""
        while queue:
            pods, number = queue[0]
            draft = self.drafts[number]
            if pods != len(draft.members):
                heapq.heapreplace(queue, (len(draft.members), number))
            elif self._add(draft, pending, replica, form):
                heapq.heappop(queue)
            else:
                return True
        return False

    def _open(self, pending: Pending, replica: int, form: Form) -> list[tuple[str, Why]]:
        """Open a claim in the first pool that works, or else give every pool's refusal."""
        refusals = []
        for pool in self._pools:
            why = partial(reasons.skipped, pool) if pool.code else self._open_in(pool, pending, replica, form)
            if why is None:
                return []
            refusals.append((pool.name, why))
        return refusals

    def _open_in(self, pool: NodePool, pending: Pending, replica: int, form: Form) -> Why | None:
        supply = self._supplies[pool.name]
        shape = supply.shape
        if not shape.usable:
            return partial(reasons.no_type, supply, shape, supply.catalogue.everything, None)
        if self._settings.strict and (short := shape.shortfalls(shape.usable)):
            return partial(reasons.too_few_values, short, "pool")
        draft = Draft(len(self.drafts), supply, shape, supply.affordable())
        if not draft.types:
            return partial(reasons.over_limits, supply)
        if why := self._add(draft, pending, replica, form):
            return why
        supply.charge(draft.types)
        self.drafts.append(draft)
        return None

    def _add(self, draft: Draft, pending: Pending, replica: int, form: Form) -> Why | None:
        """Add the pod, or leave the claim as it is and say why not."""
        if not self._tries % _TRIES_BETWEEN_CHECKS:
            self._budget.check_clock()
        self._tries += 1
        supply = draft.supply
        if supply.pool.taints and (taints := form.untolerated(pending, supply.pool.taints)):
            return partial(reasons.tainted, taints)
        shape = None if form.conflict else draft.shape.narrowed(form.asked)
        if shape is None:
            return partial(reasons.incompatible, draft.shape, form)
        requests = {**draft.requests, **{key: draft.requests.get(key, 0) + n for key, n in pending.requests.items()}}
        types = draft.types & shape.usable & supply.holding(requests)
        if pending.ports:
            types &= ~supply.clashing(pending.ports)
        if not types:
            return partial(reasons.no_type, supply, shape, draft.types, pending)
        if self._keeps_off(draft, pending):
            return _SHARES_NO_NODE
        if short := shape.shortfalls(types):
            if self._settings.strict or draft.members:
                return partial(reasons.too_few_values, short, "pod")
            shape = shape.lowered(short)
        fitted: Fitted | Why = Fitted(shape, types, draft.loads)
        if self.devices and pending.claims:
            fitted = self.devices.fit(draft, pending, shape, types)
        if not isinstance(fitted, Fitted):
            return fitted
        draft.requests, draft.lowered = requests, draft.lowered + short
        self._commit(draft, Member(pending, replica, form, fitted.wanted, draft.steps), fitted)
        return None

    def _keeps_off(self, draft: Draft, pending: Pending) -> bool:
        return any(clash(own, other) for own in pending.ports for other in draft.ports) or any(
            self._repel(pending, other) for other in draft.kinds
        )

    def _commit(self, draft: Draft, member: Member, fitted: Fitted) -> None:
        masks = draft.supply.catalogue.hardware
        draft.shape, draft.types = fitted.shape, fitted.types
        draft.loads = {hardware: load for hardware, load in fitted.loads.items() if masks[hardware] & fitted.types}
        draft.ports += member.pending.ports
        draft.members.append(member)
        draft.kinds[member.pending] = None
        if self.devices:
            self.devices.commit(draft, member)
