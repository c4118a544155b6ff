"""A quick yes or no for the many nodes of a fleet, which differ only in which devices are busy.

A constraint that ties every request splits a node into parts, one for each value, and the demand fits if it fits one
part. Within a part it matters only how many interchangeable devices are busy. So few distinct questions remain.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field, replace

from allocator.devices.holdings import Usage
from allocator.devices.outlook import Outlook
from allocator.devices.problem import Problem
from allocator.devices.search.bits import union


@dataclass(slots=True)
class _Part:
    """`alike` are sets of interchangeable devices, `unique` is all the others, and `fields` what they draw on."""

    devices: int
    unique: int
    alike: list[int]
    fields: int
    known: dict[Hashable, bool] = field(default_factory=dict)


class Screen:
    """Only for a Problem whose answer never depends on the order of the walk; see `suits`."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        slots, ledger = problem.slots, problem.accounts.ledger
        everything = union(slot.eligible for slot in slots)
        common = [i for i in range(len(problem.matches)) if all(i in slot.matches for slot in slots)]
        special = problem.traits.shareable | union(ledger.priced(slot.tariff) for slot in slots)
        cuts = {slot.eligible for slot in slots}.union(*problem.options)
        self._parts = []
        for devices in (option & everything for option in problem.options[common[0]]) if common else (everything,):
            alike = [devices & ~special]
            for cut in cuts:
                alike = [piece for each in alike for piece in (each & cut, each & ~cut) if piece]
            alike = [each for each in alike if each.bit_count() > 1]
            fields = union(ledger.reach(slot.tariff, slot.eligible & devices) for slot in slots)
            self._parts.append(_Part(devices, devices & ~union(alike), alike, fields))

    @staticmethod
    def suits(problem: Problem, usage: Usage) -> bool:
        """Raises Aborted if the scheduler would refuse the demand before it searches."""
        if (
            problem.pool_traps
            or problem.expressions
            or any(s.ask.takes_all or s.candidates.failed for s in problem.slots)
        ):
            return False
        return Outlook(problem, problem.start(usage), ()).exact

    def fits(self, usage: Usage) -> bool | None:
        """None if shares or overdrawn counters make this node a case of its own."""
        problem = self._problem
        held, shares, drawn = usage
        if drawn or any(shares):
            left, overdrawn, crowded = problem.accounts.balance(usage)
            if overdrawn or crowded:
                return None
        else:
            left = problem.accounts.ledger.full
        busy = problem.view.join(held)
        for part in self._parts:
            key = left & part.fields, busy & part.unique, *map(int.bit_count, map(busy.__and__, part.alike))
            answer = part.known.get(key)
            if answer is None:
                start = problem.unchecked_start(usage)
                within = replace(start, open=[mask & part.devices for mask in start.open])
                answer = part.known[key] = Outlook(problem, within, ()).feasible()
            if answer:
                return True
        return False
