"""Kueue's scheduler for one workload: it tries flavors, topology, preemption, fewer pods, and the next flavors."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cache

from allocator.kueue.api import ClusterQueue, ResourceFlavor, ResourceGroup
from allocator.kueue.charges import PodRequests
from allocator.kueue.flavors import (
    Assignment,
    Choice,
    FlavorFit,
    Mode,
    Option,
    ResourceNeed,
    TopologyFailure,
    obstacle_in,
)
from allocator.kueue.integrations import QueuedPodSet
from allocator.kueue.preemption import Preemptor, Shortage
from allocator.kueue.profiles import LEAST_FREE_FIRST, PARTIAL, TOPOLOGY
from allocator.kueue.quota import Account
from allocator.kueue.reservations import Ledger
from allocator.kueue.topology import FlavorTopology, Placement
from allocator.nodes.resources import pod_requests
from allocator.values.prose import listed

Starts = Mapping[tuple[int, int], int]
"""For a pod set and a resource group, the number of the first flavor to try."""
_MOST_ATTEMPTS = 64


class Assigner:
    """For the pod sets of one workload in one ClusterQueue. `topologies` has the flavors whose domains are checked."""

    def __init__(
        self,
        queue: ClusterQueue,
        flavors: Mapping[str, ResourceFlavor],
        topologies: Mapping[str, FlavorTopology],
        sets: Sequence[QueuedPodSet],
        pod_set_requests: Sequence[PodRequests],
        preemptor: Preemptor,
    ) -> None:
        self._queue, self._flavors, self._topologies = queue, flavors, topologies
        self._sets, self._requests, self._preemptor = sets, pod_set_requests, preemptor
        self._fungibility, self._gates = queue.spec.flavor_fungibility, preemptor.config.gates
        self._obstacles = [
            {
                flavor.name: self._topology_obstacle(each, flavors[flavor.name], group)
                or obstacle_in(flavors[flavor.name], each.pod.spec)
                for group in queue.spec.resource_groups
                for flavor in group.flavors
            }
            for each in sets
        ]

    def attempts(self, ledger: Ledger, counts: Sequence[int]) -> list[Assignment]:
        """Kueue's attempts in turn. Only the last can be one that admits the workload."""
        made: list[Assignment] = []
        starts: Starts = {}
        while len(made) < _MOST_ATTEMPTS:
            whole = self._attempt(ledger, counts, starts)
            made.append(whole if whole.outcome is FlavorFit.FITS else self._with_fewer(ledger, counts, starts) or whole)
            if made[-1].outcome is FlavorFit.FITS or whole.mode is Mode.NO_FIT:
                break
            starts = {(index, each.group): each.next_start for index, own in enumerate(whole.sets) for each in own}
            if not any(starts.values()):
                break
        return made

    def runs(self, ledger: Ledger, counts: Sequence[int], copies: int) -> Iterator[tuple[int, list[Assignment]]]:
        """Admit copies of the workload in turn and charge them, as runs that get the same assignment.

        The first copy that is not admitted ends them, as a run of 0 with all its attempts.
        """
        while copies:
            *_, last = made = self.attempts(ledger, counts)
            if last.outcome is not FlavorFit.FITS:
                yield 0, made
                return
            alike = 1 if len(made) > 1 or last.victims or last.placements else self._alike(ledger, last, copies)
            for victim in last.victims:
                ledger.release(victim.reservation)
            ledger.quota.charge(self._queue.name, _times(last.usage, alike))
            ledger.assign(domain for each in last.placements.values() for domain in each.domains)
            copies -= alike
            yield alike, [last]

    def _alike(self, ledger: Ledger, first: Assignment, copies: int) -> int:
        """Use only grows, so a choice that is given up does not come back in the same manner."""

        def differs(before: int) -> bool:
            return self._by_quota(ledger, first.counts, {}, _times(first.usage, before)).manner != first.manner

        return bisect_left(range(copies), True, 1, key=differs)

    def _attempt(self, ledger: Ledger, counts: Sequence[int], starts: Starts) -> Assignment:
        assignment = self._by_quota(ledger, counts, starts)
        if assignment.outcome is FlavorFit.INELIGIBLE:
            return assignment
        placements, failure = self._place(assignment, None)
        if failure:
            return assignment._replace(topology_failure=failure)
        if placements and assignment.mode is Mode.FIT:
            placements, failure = self._place(assignment, ledger)
        if assignment.mode is Mode.FIT and not failure:
            return assignment._replace(placements=placements)
        assignment = assignment._replace(topology_failure=failure)
        return (
            assignment if assignment.mode is Mode.NO_FIT else self._with_victims(ledger, assignment, list(placements))
        )

    def _with_victims(self, ledger: Ledger, assignment: Assignment, placed: Sequence[int]) -> Assignment:
        """For a pod set that needs domains, any of its resources may be what is short."""
        placed = [*placed, *([assignment.topology_failure.pod_set] if assignment.topology_failure else ())]
        short = {
            (choice.chosen.flavor.name, line.resource)
            for index, choices in enumerate(assignment.sets)
            for choice in choices
            if choice.chosen
            for line in choice.chosen.lines
            if line.mode is not Mode.FIT or index in placed
        }
        shortage = Shortage(+assignment.usage, short, lambda: not (placed and self._place(assignment, ledger)[1]))
        victims = self._preemptor.victims(ledger, shortage)
        if not victims:
            return assignment
        after = ledger.copy()
        for each in victims:
            after.release(each.reservation)
        sets = [[self._rebalanced(after, choice) for choice in choices] for choices in assignment.sets]
        return Assignment(sets, assignment.usage, assignment.counts, self._place(assignment, after)[0], None, victims)

    def _rebalanced(self, ledger: Ledger, choice: Choice) -> Choice:
        assert choice.chosen
        flavor, balance = choice.chosen.flavor.name, ledger.quota.balance
        lines = tuple(
            each._replace(balance=balance(self._queue.name, (flavor, each.resource))) for each in choice.chosen.lines
        )
        chosen = choice.chosen._replace(lines=lines)
        return choice._replace(
            chosen=chosen, options=[chosen if each is choice.chosen else each for each in choice.options]
        )

    def _with_fewer(self, ledger: Ledger, counts: Sequence[int], starts: Starts) -> Assignment | None:
        """Partial admission. Each pod set gives up the same part of what it can spare."""
        spare = [max(0, count - (each.min_size or count)) for count, each in zip(counts, self._sets, strict=True)]
        total = sum(spare)
        if not total or PARTIAL not in self._gates:
            return None

        @cache
        def without(pods: int) -> Assignment:
            return self._attempt(
                ledger, [count - own * pods // total for count, own in zip(counts, spare, strict=True)], starts
            )

        fewer = bisect_left(range(total + 1), True, key=lambda pods: without(pods).outcome is FlavorFit.FITS)
        return without(fewer) if fewer <= total else None

    def _by_quota(
        self, ledger: Ledger, counts: Sequence[int], starts: Starts, before: Mapping[Account, int] | None = None
    ) -> Assignment:
        """`before` is taken as used, beside what the ledger has."""
        usage: Counter[Account] = Counter()
        sets: list[list[Choice]] = []
        for index, count in enumerate(counts):
            amounts, taken = self._requests[index].amounts, usage + Counter(before)
            sets.append([])
            for number, group in enumerate(self._queue.spec.resource_groups):
                if charges := {name: amounts[name] * count for name in group.covered_resources if name in amounts}:
                    options = [self._option(ledger, index, each.name, charges, taken) for each in group.flavors]
                    sets[-1].append(
                        self._choose(Choice(list(charges), None, options, number), starts.get((index, number), 0))
                    )
            for chosen in (each.chosen for each in sets[-1] if each.outcome <= FlavorFit.WAITS):
                assert chosen
                usage.update({(chosen.flavor.name, line.resource): line.charge for line in chosen.lines})
        return Assignment(sets, usage, counts)

    def _option(
        self, ledger: Ledger, index: int, flavor: str, charges: Mapping[str, int], taken: Counter[Account]
    ) -> Option:
        lines, obstacle = [], self._obstacles[index][flavor]
        for resource, charge in charges.items():
            account = flavor, resource
            line = ResourceNeed(
                resource, charge, charge + taken[account], ledger.quota.balance(self._queue.name, account)
            )
            mode, level = (Mode.NO_FIT, 0) if obstacle else self._mode(ledger, account, line)
            lines.append(line._replace(mode=mode, borrowing_level=level))
        return Option(self._flavors[flavor], tuple(lines), obstacle)

    def _mode(self, ledger: Ledger, account: Account, line: ResourceNeed) -> tuple[Mode, int]:
        """For one resource taken alone, with the level at which it then borrows."""
        queue, need = self._queue.name, line.need
        if line.outcome is FlavorFit.FITS:
            return Mode.FIT, ledger.quota.borrowing_level(queue, account, need)
        if line.outcome is FlavorFit.EXCEEDS or not self._preemptor.may_try(ledger, account, need):
            return Mode.NO_FIT, 0
        victims = [each.reservation for each in self._preemptor.victims(ledger, Shortage({account: need}, [account]))]
        for each in victims:
            ledger.release(each)
        level = ledger.quota.borrowing_level(queue, account, need)
        for each in victims:
            ledger.restore(each)
        if not victims:
            return Mode.NO_CANDIDATES, level
        return Mode.PREEMPT if any(each.queue == queue for each in victims) else Mode.RECLAIM, level

    def _choose(self, choice: Choice, start: int) -> Choice:
        """The first flavor that is good enough for `flavorFungibility`, or else the best of them."""
        tried: list[Option] = []
        for option in choice.options[start:]:
            tried.append(option)
            if self._is_good_enough(option):
                chosen: Option | None = option
                break
        else:
            usable = (each for each in tried if each.mode)
            chosen = max(usable, key=lambda each: self._preference(self._worst(each)), default=None)
            chosen = chosen or min(tried, key=lambda each: each.outcome, default=None)
        next_start = (start + len(tried)) % len(choice.options) if tried else 0
        return choice._replace(
            chosen=chosen, next_start=next_start, passed_an_unfit_flavor=not all(each.mode for each in tried)
        )

    def _is_good_enough(self, option: Option) -> bool:
        worst = self._worst(option)
        if option.mode <= Mode.NO_CANDIDATES or (
            worst.mode < Mode.FIT and self._fungibility.when_can_preempt == "TryNextFlavor"
        ):
            return False
        return not (worst.borrowing_level and self._fungibility.when_can_borrow == "TryNextFlavor")

    def _worst(self, option: Option) -> ResourceNeed:
        return min(option.lines, key=self._preference)

    def _preference(self, line: ResourceNeed) -> tuple[int, int, int]:
        """Greater for what Kueue would rather have."""
        is_possible = min(line.mode, Mode.PREEMPT)
        if self._fungibility.preference == "PreemptionOverBorrowing":
            return is_possible, -line.borrowing_level, line.mode
        return is_possible, line.mode, -line.borrowing_level

    def _topology_obstacle(self, pod_set: QueuedPodSet, flavor: ResourceFlavor, group: ResourceGroup) -> str:
        """In a queue whose flavors all have a topology, every pod set gets domains without asking."""
        name = flavor.spec.topology_name
        if TOPOLOGY not in self._gates:
            return ""
        if not pod_set.topology.is_explicit:
            is_optional = not all(self._flavors[each].spec.topology_name for each in self._queue.flavors)
            return f"has Topology {name}, and takes only pods that ask for a topology" if name and is_optional else ""
        if not name:
            is_for_nodes = not (pod_requests(pod_set.pod.spec).keys() - {"pods"}).isdisjoint(group.covered_resources)
            return "has no Topology, and the pods ask for one" if is_for_nodes else ""
        levels = self._topologies[flavor.name].levels if flavor.name in self._topologies else pod_set.topology.levels
        lacking = [each for each in pod_set.topology.levels if each not in levels]
        return f"has no level {lacking[0]} in its Topology {name}, only {listed(levels, 8)}" if lacking else ""

    def _place(
        self, assignment: Assignment, ledger: Ledger | None
    ) -> tuple[dict[int, Placement], TopologyFailure | None]:
        """The pod sets in turn, as far as they find domains. With no ledger, on empty nodes."""
        placements: dict[int, Placement] = {}
        own = Ledger(ledger.quota) if ledger else None
        if own and ledger:
            own.assigned = dict(ledger.assigned)
        for index, (pod_set, choices) in enumerate(zip(self._sets, assignment.sets, strict=True)):
            flavors = list(
                dict.fromkeys(
                    each.chosen.flavor.name for each in choices if each.chosen and each.chosen.flavor.spec.topology_name
                )
            )
            if (
                not assignment.counts[index]
                or TOPOLOGY not in self._gates
                or not (flavors or pod_set.topology.is_explicit)
            ):
                continue
            if len(flavors) != 1:
                message = f"it needs one flavor with a Topology, and gets {listed(flavors) or 'none'}"
                return placements, TopologyFailure(index, message, False)
            if topology := self._topologies.get(flavors[0]):
                count, assigned = assignment.counts[index], own.assigned if own else None
                placement = topology.place(
                    pod_set.pod, count, pod_set.topology, assigned, LEAST_FREE_FIRST in self._gates
                )
                if placement.failure:
                    idle = "" if ledger else "even with nothing running, "
                    message = f"{idle}Topology {topology.name} of flavor {flavors[0]} {placement.failure}"
                    return placements, TopologyFailure(index, message, ledger is not None)
                placements[index] = placement
                if own:
                    own.assign(placement.domains)
        return placements, None


def _times(usage: Counter[Account], factor: int) -> dict[Account, int]:
    return {account: amount * factor for account, amount in usage.items()}
