"""The Workloads that Kueue evicts to admit another, by priority and quota, or under fair sharing."""

from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import NamedTuple

from allocator.kueue.api import ClusterQueue
from allocator.kueue.profiles import WITHIN_NOMINAL
from allocator.kueue.quota import Account, QuotaNode, Tree
from allocator.kueue.reservations import Ledger, Reservation
from allocator.kueue.settings import EffectiveConfig

_STRATEGIES = ("LessThanOrEqualToFinalShare", "LessThanInitialShare")


class Victim(NamedTuple):
    """A Workload to evict, with the reason that Kueue gives in its Preempted condition."""

    reservation: Reservation
    reason: str


class Shortage(NamedTuple):
    """All that a workload `needs`, the accounts of which it is `short`, and a test of its topology."""

    needs: Mapping[Account, int]
    short: Collection[Account]
    is_placeable: Callable[[], bool] = lambda: True


class Preemptor:
    """A workload's right to preempt. `created` is empty for a new workload, and `priority` None if it is not known."""

    def __init__(
        self, queue: ClusterQueue, tree: Tree, config: EffectiveConfig, priority: int | None, created: str = ""
    ) -> None:
        self.tree, self.config, self.policies = tree, config, queue.spec.preemption
        self.own, self.priority, self._created = tree.queues[queue.name], priority, created

    @property
    def has_policy(self) -> bool:
        return {self.policies.within_cluster_queue, self.policies.reclaim_within_cohort} != {"Never"}

    def may_try(self, ledger: Ledger, account: Account, need: int) -> bool:
        """Whether Kueue looks for victims at all. By default it does not for a workload that would have to borrow."""
        lender = ledger.quota.lowest_to_hold(self.own.name, {account: need})
        if need <= self.own.total[account] or (lender and lender.parent):
            return True
        reclaims_fairly = self.config.fair_sharing and self.policies.reclaim_within_cohort != "Never"
        return bool(reclaims_fairly) or self.policies.borrow_within_cohort.policy != "Never"

    def victims(self, ledger: Ledger, shortage: Shortage) -> list[Victim]:
        """Empty if no set of them makes room. Leaves the ledger as it is."""
        if not self.has_policy or self.priority is None:
            return []
        root, queues = self.own.lineage()[-1], self.tree.queues
        candidates = [
            each
            for each in ledger.reservations
            if self._allows(each) and any(account in each.usage for account in shortage.short)
            if queues[each.queue].lineage()[-1] is root
        ]
        candidates.sort(key=lambda each: each.uid)
        candidates.sort(key=lambda each: each.reserved_at or "now", reverse=True)
        candidates.sort(key=lambda each: (not each.is_evicted, each.queue == self.own.name, each.priority))
        search = (_FairSearch if self.config.fair_sharing else _PrioritySearch)(self, ledger, shortage)
        try:
            return search.run(candidates) if candidates else []
        finally:
            search.put_all_back()

    def _allows(self, other: Reservation) -> bool:
        assert self.priority is not None
        policy = (
            self.policies.within_cluster_queue if other.queue == self.own.name else self.policies.reclaim_within_cohort
        )
        if policy == "LowerOrNewerEqualPriority" and other.priority == self.priority:
            return bool(self._created) and self._created < other.created
        return policy == "Any" or (policy.startswith("Lower") and other.priority < self.priority)


class _Search:
    """Takes Workloads out of the ledger until the preemptor fits."""

    def __init__(self, preemptor: Preemptor, ledger: Ledger, shortage: Shortage) -> None:
        self._preemptor, self._ledger, self._shortage = preemptor, ledger, shortage
        self._own, self._quota, self._queues = preemptor.own, ledger.quota, preemptor.tree.queues
        self._taken: list[Victim] = []

    def run(self, candidates: list[Reservation]) -> list[Victim]:
        raise NotImplementedError

    def put_all_back(self) -> None:
        while self._taken:
            self._ledger.restore(self._taken.pop().reservation)

    def _take(self, reservation: Reservation, reason: str) -> None:
        self._ledger.release(reservation)
        self._taken.append(Victim(reservation, reason))

    def _fits(self, may_borrow: bool = True) -> bool:
        for account, need in self._shortage.needs.items():
            balance = self._quota.balance(self._own.name, account)
            if need > balance.available or (not may_borrow and balance.used + need > balance.nominal):
                return False
        return self._shortage.is_placeable()

    def _fewest(self, may_borrow: bool = True) -> list[Victim]:
        """Puts back each that can stay, the last taken first."""
        for victim in self._taken[-2::-1]:
            self._ledger.restore(victim.reservation)
            if self._fits(may_borrow):
                self._taken.remove(victim)
            else:
                self._ledger.release(victim.reservation)
        return list(self._taken)

    def _borrows(self, member: QuotaNode) -> bool:
        return any(self._quota.excess(member, account) > 0 for account in self._shortage.short)

    def _branch(self, queue: QuotaNode, other: QuotaNode) -> list[QuotaNode]:
        """A queue and the cohorts above it that the other queue is not in."""
        shared = other.lineage()
        return [member for member in queue.lineage() if member not in shared]


class _PrioritySearch(_Search):
    """Without fair sharing. Another queue's Workload counts only while its whole branch of the tree borrows."""

    def run(self, candidates: list[Reservation]) -> list[Victim]:
        holder = self._quota.lowest_to_hold(self._own.name, self._shortage.needs)
        ours = [each for each in candidates if each.queue == self._own.name]
        others = [each for each in candidates if each.queue != self._own.name and self._is_on_loan(each)]
        # If the preemptor stays within the quota of a part of the tree, it may reclaim from all that is outside.
        owed = {each for each in others if holder and holder not in self._queues[each.queue].lineage()}
        ordered = sorted([*others, *ours], key=lambda each: (not each.is_evicted, each not in owed))
        never_borrowing = self._preemptor.policies.borrow_within_cohort.policy == "Never"
        is_full = any(self._quota.excess(self._own, account) >= 0 for account in self._shortage.short)
        if not others or (never_borrowing and is_full):
            tries = [True]
        else:
            tries = [False, True] if never_borrowing and not owed else [True, False]
        for may_borrow in tries:
            for each in ordered:
                reason = self._reason(each, each in owed, may_borrow)
                if reason:
                    self._take(each, reason)
                    if self._fits(may_borrow):
                        return self._fewest(may_borrow)
            self.put_all_back()
        return []

    def _is_on_loan(self, other: Reservation) -> bool:
        return all(map(self._borrows, self._branch(self._queues[other.queue], self._own)))

    def _reason(self, other: Reservation, is_owed: bool, may_borrow: bool) -> str:
        """Empty if the Workload cannot be taken now."""
        if other.queue == self._own.name:
            return "InClusterQueue"
        if not self._is_on_loan(other):
            return ""
        rule, priority = self._preemptor.policies.borrow_within_cohort, self._preemptor.priority or 0
        highest = (
            priority - 1 if rule.max_priority_threshold is None else min(priority - 1, rule.max_priority_threshold)
        )
        if not is_owed and rule.policy != "Never" and other.priority <= highest:
            return "InCohortReclaimWhileBorrowing"
        return "InCohortReclamation" if is_owed or not may_borrow else ""


class _FairSearch(_Search):
    """Under fair sharing: from the queue with the highest share, as long as that leaves the shares more even."""

    def run(self, candidates: list[Reservation]) -> list[Victim]:
        fair_sharing, needs = self._preemptor.config.fair_sharing, self._shortage.needs
        first, *more = (fair_sharing and fair_sharing.preemption_strategies) or _STRATEGIES
        candidates = [
            each for each in candidates if each.queue == self._own.name or self._borrows(self._queues[each.queue])
        ]
        self._order = {each: index for index, each in enumerate(candidates)}
        passed_over: list[Reservation] = []
        # Shares are compared as they would be with the preemptor admitted.
        self._charge(needs, 1)
        try:
            found = self._first_pass(candidates, first, passed_over) or (bool(more) and self._second_pass(passed_over))
        finally:
            self._charge(needs, -1)
        return self._fewest() if found else []

    def _charge(self, amounts: Mapping[Account, int], times: int) -> None:
        self._quota.charge(self._own.name, {account: amount * times for account, amount in amounts.items()})

    def _makes_room(self, reservation: Reservation, reason: str) -> bool:
        self._take(reservation, reason)
        self._charge(self._shortage.needs, -1)
        fits = self._fits()
        self._charge(self._shortage.needs, 1)
        return fits

    def _first_pass(self, candidates: list[Reservation], strategy: str, passed_over: list[Reservation]) -> bool:
        is_within_quota = WITHIN_NOMINAL in self._preemptor.config.gates and not self._borrows(self._own)
        for queue, left in self._by_share(candidates):
            if queue is self._own or is_within_quota:
                if self._makes_room(left.popleft(), "InClusterQueue" if queue is self._own else "InCohortReclamation"):
                    return True
                continue
            while left and not self._is_fair(left[0], strategy):
                passed_over.append(left.popleft())
            if left and self._makes_room(left.popleft(), "InCohortFairSharing"):
                return True
        return False

    def _second_pass(self, candidates: list[Reservation]) -> bool:
        """It takes at most one Workload from each queue."""
        for _, left in self._by_share(candidates):
            if self._is_fair(left[0], "LessThanInitialShare") and self._makes_room(left[0], "InCohortFairSharing"):
                return True
            left.clear()
        return False

    def _is_fair(self, other: Reservation, strategy: str) -> bool:
        """Compares the two branches just below the cohort in which they meet."""
        queue = self._queues[other.queue]
        ours, theirs = self._quota.share(self._branch(self._own, queue)[-1]), self._branch(queue, self._own)[-1]
        if strategy == "LessThanInitialShare":
            return ours.rank < self._quota.share(theirs).rank
        self._ledger.release(other)
        final = self._quota.share(theirs)
        self._ledger.restore(other)
        return ours.rank <= final.rank

    def _by_share(self, candidates: list[Reservation]) -> Iterator[tuple[QuotaNode, deque[Reservation]]]:
        """Again and again the queue that now has the highest share, with its candidates. The caller removes them."""
        left: dict[QuotaNode, deque[Reservation]] = {}
        for each in candidates:
            left.setdefault(self._queues[each.queue], deque()).append(each)
        while queue := self._highest(self._own.lineage()[-1], left):
            yield queue, left[queue]

    def _highest(self, member: QuotaNode, left: Mapping[QuotaNode, deque[Reservation]]) -> QuotaNode | None:
        if not member.children:
            return member if left.get(member) else None
        ranked, own_line = [], self._own.lineage()
        for child in member.children:
            queue = self._highest(child, left)
            if queue and ((share := self._quota.share(child)).borrows or child in own_line):
                ranked.append(((share.rank, bool(child.children), -self._order[left[queue][0]]), queue))
        return max(ranked, key=lambda pair: pair[0])[1] if ranked else None
