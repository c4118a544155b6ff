"""Quota on the tree of cohorts: what each ClusterQueue has, lends and may borrow."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from allocator.kueue.api import ClusterQueue, ClusterQueueSpec, Cohort, CohortSpec, ResourceGroup
from allocator.nodes.resources import counted
from allocator.values import NANO, Quantity

_SMALLEST_WITH_SUFFIX = 10**6
Account = tuple[str, str]
"""A flavor and a resource."""


def _unit(resource: str) -> int:
    return NANO // 1000 if resource == "cpu" else NANO


def units(resource: str, nanos: int) -> int:
    return counted(resource, nanos) // _unit(resource)


def amount_text(resource: str, amount: int) -> str:
    """A quota's name does not tell whether it counts bytes, so a large amount takes whichever suffix is shorter."""
    nanos = amount * _unit(resource)
    if nanos % NANO == 0 and nanos < _SMALLEST_WITH_SUFFIX * NANO:
        return str(nanos // NANO)
    return min(str(Quantity(nanos, "binary")), str(Quantity(nanos)), key=len)


def amount_texts(resource: str, amounts: Mapping[str, int | None]) -> dict[str, str | None]:
    return {name: None if amount is None else amount_text(resource, amount) for name, amount in amounts.items()}


class Limits(NamedTuple):
    nominal: int = 0
    borrowing: int | None = None
    lending: int | None = None


class Balance(NamedTuple):
    """One account of a ClusterQueue. `ceiling` is what it could have if nothing else ran."""

    nominal: int
    used: int
    available: int
    ceiling: int


class Share(NamedTuple):
    """Fair sharing's measure of a member: the largest part that it borrows of any resource, divided by its weight."""

    is_unbounded: bool
    """It borrows with a weight of 0."""
    value: float
    borrows: bool

    @property
    def rank(self) -> tuple[bool, float]:
        return self.is_unbounded, self.value


@dataclass(eq=False)
class QuotaNode:
    """A ClusterQueue or a cohort. `total` adds what its children lend to its own quota."""

    name: str
    limits: dict[Account, Limits]
    parent: QuotaNode | None = None
    weight: float = 1.0
    total: Counter[Account] = field(default_factory=Counter)
    children: list[QuotaNode] = field(default_factory=list)
    height: int = 0
    """0 for a ClusterQueue, and 1 for a cohort that holds only those."""

    def kept(self, account: Account) -> int:
        lending = self.limits.get(account, Limits()).lending
        return 0 if lending is None else max(0, self.total[account] - lending)

    def lineage(self) -> list[QuotaNode]:
        """Itself, then each cohort above it."""
        line = [self]
        while line[-1].parent:
            line.append(line[-1].parent)
        return line


class Tree:
    """The cohorts and their ClusterQueues.

    A cohort in or below a cycle is left without a parent, and is in `cyclic`.
    """

    def __init__(self, queues: Iterable[ClusterQueue], cohorts: Mapping[str, Cohort]) -> None:
        self.queues: dict[str, QuotaNode] = {}
        self.cyclic: set[str] = set()
        self._declared = cohorts
        self._cohorts: dict[str, QuotaNode] = {}
        for name in filter(None, cohorts):
            self._cohort(name)
        for queue in queues:
            parent = self._cohort(queue.parent) if queue.parent else None
            self.queues[queue.name] = _node(queue.name, queue.spec, parent)
        # Parents are made before their children, so in reverse each total is whole before it is lent.
        for member in (*self.queues.values(), *reversed(self._cohorts.values())):
            member.total.update({account: limits.nominal for account, limits in member.limits.items()})
            if member.parent:
                member.parent.children.append(member)
                member.parent.height = max(member.parent.height, member.height + 1)
                member.parent.total.update({key: total - member.kept(key) for key, total in member.total.items()})

    def _cohort(self, name: str) -> QuotaNode:
        unmade: dict[str, Cohort] = {}
        above = name
        while above and above not in self._cohorts and above not in unmade:
            unmade[above] = self._declared.get(above) or Cohort()
            above = unmade[above].parent
        if above in unmade or above in self.cyclic:
            self.cyclic.update(unmade)
        for own, cohort in reversed(unmade.items()):
            parent = None if own in self.cyclic else self._cohorts.get(cohort.parent)
            self._cohorts[own] = _node(own, cohort.spec, parent)
        return self._cohorts[name]


class QuotaUsage:
    """What is in use on a tree."""

    def __init__(self, tree: Tree, queues: Iterable[ClusterQueue] = ()) -> None:
        self._tree = tree
        self._used: Counter[tuple[QuotaNode, Account]] = Counter()
        for queue in queues:
            self.charge(queue.name, reserved(queue))

    def __copy__(self) -> QuotaUsage:
        twin = QuotaUsage(self._tree)
        twin._used = self._used.copy()
        return twin

    def charge(self, queue: str, amounts: Mapping[Account, int]) -> None:
        line = self._tree.queues[queue].lineage()
        for account, amount in amounts.items():
            for member in line:
                before, kept = self._used[member, account], member.kept(account)
                self._used[member, account] += amount
                amount = max(0, before + amount - kept) - max(0, before - kept)

    def balance(self, queue: str, account: Account) -> Balance:
        own = self._tree.queues[queue]
        return self._balance(own, account) if account in own.limits else Balance(0, self._used[own, account], 0, 0)

    def _balance(self, own: QuotaNode, account: Account) -> Balance:
        root, *below = reversed(own.lineage())
        ceiling = root.total[account]
        free = ceiling - self._used[root, account]
        for member in below:
            total, kept, used = member.total[account], member.kept(account), self._used[member, account]
            ceiling += kept
            if (borrowing := member.limits.get(account, Limits()).borrowing) is not None:
                free = min(free, total - kept - max(0, used - kept) + borrowing)
                ceiling = min(ceiling, total + borrowing)
            free += max(0, kept - used)
        return Balance(own.limits.get(account, Limits()).nominal, self._used[own, account], max(0, free), ceiling)

    def excess(self, member: QuotaNode, account: Account) -> int:
        """How far its use is above its own quota. It borrows if this is positive."""
        return self._used[member, account] - member.total[account]

    def lowest_to_hold(self, queue: str, needs: Mapping[Account, int]) -> QuotaNode | None:
        """The queue, or the first cohort above it, within whose quota the needs would stay."""
        for member in self._tree.queues[queue].lineage():
            if all(self.excess(member, account) + need <= 0 for account, need in needs.items()):
                return member
            unlent = {account: max(0, member.kept(account) - self._used[member, account]) for account in needs}
            needs = {account: max(0, need - unlent[account]) for account, need in needs.items()}
        return None

    def borrowing_level(self, queue: str, account: Account, need: int) -> int:
        """The height of the lowest cohort that can lend what is needed; 0 if the queue need not borrow."""
        return (self.lowest_to_hold(queue, {account: need}) or self._tree.queues[queue].lineage()[-1]).height

    def share(self, member: QuotaNode) -> Share:
        borrowed: Counter[str] = Counter()
        for flavor, resource in member.total if member.parent else ():
            borrowed[resource] += max(0, self.excess(member, (flavor, resource)))
        if not (member.parent and +borrowed):
            return Share(False, 0.0, False)
        lendable: Counter[str] = Counter()
        for account in member.lineage()[-1].total:
            lendable[account[1]] += self._balance(member.parent, account).ceiling
        ratio = max(
            (amount * 1000 / lendable[name] for name, amount in borrowed.items() if lendable[name]), default=0.0
        )
        return Share(bool(ratio) and not member.weight, ratio / (member.weight or 1), True)


def reserved(queue: ClusterQueue) -> dict[Account, int]:
    """Reservations include the workloads that hold quota while they wait for admission checks; usage does not."""
    flavors = queue.status.flavors_reservation or queue.status.flavors_usage
    return {(f.name, each.name): max(0, units(each.name, each.total.nanos)) for f in flavors for each in f.resources}


def _node(name: str, spec: ClusterQueueSpec | CohortSpec, parent: QuotaNode | None) -> QuotaNode:
    weight = spec.fair_sharing.weight if spec.fair_sharing else None
    return QuotaNode(name, _limits(spec.resource_groups), parent, 1.0 if weight is None else weight.nanos / NANO)


def _limits(groups: Iterable[ResourceGroup]) -> dict[Account, Limits]:
    def limit(name: str, amount: Quantity | None) -> int | None:
        return None if amount is None else units(name, amount.nanos)

    return {
        (flavor.name, each.name): Limits(
            units(each.name, each.nominal_quota.nanos),
            limit(each.name, each.borrowing_limit),
            limit(each.name, each.lending_limit),
        )
        for group in groups
        for flavor in group.flavors
        for each in flavor.resources
    }
