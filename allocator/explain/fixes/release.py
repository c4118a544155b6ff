"""The claims to release that do the least harm."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache

from allocator.cluster.cluster import Cluster, per_cluster
from allocator.cluster.state import is_daemon_or_static
from allocator.cluster.stopping import NO_PRIORITY, Stop, Stopping
from allocator.explain.fixes.room import Holder, Holders, NodeRoom, RoomSearch, SetCost, make_room
from allocator.explain.fixes.search import FixSearch
from allocator.explain.node_status import Diagnosis
from allocator.kube.objects import object_text
from allocator.pipeline.proposals import Cost, Proposal, ReleasedClaims
from allocator.report.changes import ReleaseClaims
from allocator.report.fixes import Harm
from allocator.values.prose import agree, listed, plural, sentences


def releases(search: FixSearch) -> Iterator[Proposal]:
    """At most one proposal."""
    stopper = _Stopper(search)
    found = make_room(
        search.scheduling,
        search.diagnosis,
        lambda diagnosis, taken: _LeastHarm(diagnosis, stopper, taken),
        lambda holders: search.after(Proposal("release", Cost.RELEASE, "", _changes(holders))),
    )
    if found:
        yield stopper.proposal(found[0])


def _changes(holders: Holders) -> tuple[ReleaseClaims]:
    return (ReleaseClaims(tuple(each.name for each in holders)),)


@per_cluster
def _lowest_priority(cluster: Cluster) -> int:
    """Of the pods that hold claims. It is below all others if a claim is allocated to none of them."""
    state, stopping = cluster.state, Stopping(cluster)
    claims = {hold.claim for holds in state.allocated_state.holds for hold in holds}
    users = [cluster.running.get(name) for claim in claims for name in state.users.get(claim) or ("",)]
    return min((stopping.priority(each.pod) if each else NO_PRIORITY for each in users), default=NO_PRIORITY)


class _Stopper:
    """What the searches for one workload's replicas share."""

    def __init__(self, search: FixSearch) -> None:
        self.search, self._cluster = search, search.diagnosis.cluster
        self.stopping, self.lowest_priority = Stopping(self._cluster), _lowest_priority(self._cluster)
        self.harm = cache(self.stopping.harm)
        self._holders: dict[str, Holder | None] = {}
        self._pod = search.diagnosis.cycle.pod
        self._own_owner = self._cluster.controllers.top_owner_of(self._pod)

    def holder(self, claim: str) -> Holder | None:
        """Only a claim of the snapshot, and none of a DaemonSet, a static pod or the pod's own controller."""
        if claim not in self._holders:
            self._holders[claim] = self._holder(claim)
        return self._holders[claim]

    def _holder(self, claim: str) -> Holder | None:
        cluster, users = self._cluster, self.search.diagnosis.state.users.get(claim, ())
        stored, pods = cluster.state.claims.get(claim), [cluster.running[u].pod for u in users if u in cluster.running]
        is_own = self._own_owner and any(cluster.controllers.top_owner_of(pod) == self._own_owner for pod in pods)
        if stored and stored.status.allocation and not (is_own or any(map(is_daemon_or_static, pods))):
            return Holder(claim, frozenset(users), (claim,))
        return None

    def stopped(self, holders: Holders) -> frozenset[str]:
        return frozenset().union(*[self.stopping.stopped_with(pod) for each in holders for pod in each.pods])

    def proposal(self, holders: Holders) -> Proposal:
        claims, users, running = (
            [each.name for each in holders],
            self.search.diagnosis.state.users,
            self._cluster.running,
        )
        pods = list(dict.fromkeys(pod for claim in claims for pod in users.get(claim, ())))
        owners = dict.fromkeys(
            f"{owner.kind} {running[pod].pod.namespace}/{owner.name}"
            for pod in pods
            if pod in running
            for owner in running[pod].pod.metadata.owner_references
        )
        stopped, fewest = self.stopped(holders), self._is_fewest(holders)
        harm, violated = self.stopping.harm(stopped), self.stopping.violated_budgets(stopped)
        is_higher = harm.priority > self.stopping.priority(self._pod)
        what = f"claim {claims[0]}" if len(claims) == 1 else f"{plural(len(claims), 'claim')} ({listed(claims)})"
        stops = f", which stops {agree(len(pods), 'pod', 'pods')} {listed(pods)}" if pods else ""
        summary = sentences(
            f"Release {what}{stops}{f' of {listed(owners)}' if owners else ''}.",
            fewest and len(claims) > 1 and "No fewer will do.",
            _of_owners(self.stopping.stops(pods), len(stopped.difference(pods))),
            violated and f"That violates PodDisruptionBudget {listed(violated)}.",
            is_higher and f"It stops a pod of higher priority ({harm.priority:,}) than this one.",
        )
        kind = Cost.STOP_HIGHER_PRIORITY if is_higher else Cost.VIOLATE_BUDGET if violated else Cost.RELEASE
        return Proposal(
            "release",
            (kind if pods else Cost.ADJUSTMENT) + 1 - 1 / len(claims),
            summary,
            _changes(holders),
            released=ReleasedClaims(claims, pods, list(owners), fewest),
            harm=Harm(harm.budgets, harm.priority if harm.pods else None, harm.devices, harm.pods),
        )

    def _is_fewest(self, holders: Holders) -> bool:
        scheduling, cycle = self.search.scheduling, self.search.diagnosis.cycle
        if len(holders) == 1:
            return True
        # Releasing a share can add a member to an All request, and spread depends on pods far away.
        unruly = cycle.filters.spreads or any(
            slot.subrequest.takes_all and problem.traits.shareable
            for pending_claims in cycle.variants
            for problem in pending_claims.solver.problems
            for slot in problem.slots
        )
        if unruly or scheduling.workload.wanted > 1 or scheduling.gang_count:
            return False
        fewer = _FewestClaims(self.search.diagnosis, self, ())
        return next(fewer.cheapest((len(holders),)), None) is None and fewer.is_complete


def _of_owners(stops: list[Stop], more: int) -> str:
    verbs = {"scale": "scale down", "suspend": "suspend", "deactivate": "deactivate", "unknown": "stop"}
    targets = {verb: [object_text(each.target) for each in stops if each.how == how] for how, verb in verbs.items()}
    actions = [f"{verb} {listed(names)}" for verb, names in targets.items() if names]
    others = f", which stops {plural(more, 'more pod')}" if more else ""
    return f"A deleted pod would come back, so {listed(actions)}{others}." if actions else ""


class _LeastHarm(RoomSearch):
    """The cost is the harm that a set adds to that of those `taken` already, and then its number of claims."""

    def __init__(self, diagnosis: Diagnosis, stopper: _Stopper, taken: Holders) -> None:
        super().__init__(diagnosis, stopper.search.reruns.check_clock)
        self._stopper, self._stopped = stopper, stopper.stopped(taken)
        self._so_far = stopper.stopping.harm(self._stopped)
        self._has_spare = len(self._stopped) > len(frozenset().union(*(each.pods for each in taken)))
        """Whether pods that are stopped anyway may still free devices at no further harm."""

    def holders(self, room: NodeRoom) -> list[Holder]:
        own = {each.claim.key for each in self.diagnosis.cycle.claims if each.claim}
        claims = (c for c in (*room.claims, *room.claims_of_pods) if ("ResourceClaim", *c.split("/", 1)) not in own)
        return list(filter(None, map(self._stopper.holder, dict.fromkeys(claims))))

    def cost(self, holders: Holders) -> SetCost:
        stopping, new = self._stopper.stopping, self._stopper.stopped(holders) - self._stopped
        harm = self._stopper.harm(new)
        budgets = len(stopping.violated_budgets(new | self._stopped)) if self._stopped else harm.budgets
        return budgets, max(harm.priority, self._so_far.priority), harm.devices, harm.pods, len(holders)

    def least_cost(self, devices: int) -> SetCost:
        priority = max(self._stopper.lowest_priority, self._so_far.priority)
        is_free = self._has_spare or self._stopper.lowest_priority == NO_PRIORITY
        return (self._so_far.budgets, priority, 0, 0, 1) if is_free else (self._so_far.budgets, priority, devices, 1, 1)


class _FewestClaims(_LeastHarm):
    def cost(self, holders: Holders) -> SetCost:
        return (len(holders),)

    def least_cost(self, devices: int) -> SetCost:
        return (1,)
