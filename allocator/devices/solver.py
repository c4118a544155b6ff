"""Answers for one demand on any node, with nodes that look alike solved once."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from enum import Enum
from functools import cached_property

from allocator.devices.budget import Budget, OutOfBudget
from allocator.devices.demand import Demand
from allocator.devices.faults import Aborted, Fault
from allocator.devices.holdings import Holdings, Usage
from allocator.devices.inventory import Inventory
from allocator.devices.likeness import Problems
from allocator.devices.outlook import Outlook
from allocator.devices.problem import Problem, Start
from allocator.devices.search.bits import union
from allocator.devices.views import View
from allocator.devices.walk import Expression, Picks, Walk

_BEST_SCORE = 8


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


class Fit(Enum):
    YES = "yes"
    NO = "no"
    ERROR = "error"
    UNKNOWN = "unknown"


@dataclass(eq=False, slots=True)
class Outcome:
    """The answer on one node. Finding the first solution costs more than proving that there is one, so it can wait."""

    fit: Fit
    fault: Fault | None = None
    picks: Picks | None = None
    unwalked: tuple[Problem, Usage] | None = None


NO_FIT, UNKNOWN = Outcome(Fit.NO), Outcome(Fit.UNKNOWN)


class Solver:
    """`problem` gives the Problem of a view, and may raise OutOfBudget while it evaluates selectors."""

    def __init__(self, demand: Demand, inventory: Inventory, budget: Budget) -> None:
        self.demand = demand
        self.inventory = inventory
        self.best_score = _BEST_SCORE * sum(request[0].alternative is not None for request in demand.requests)
        self._budget = budget
        self._problems = Problems(demand, inventory, budget)
        self.problem = self._problems.of
        self._by_usage: dict[tuple[Problem, Usage], Outcome] = {}
        self._by_start: dict[tuple[Problem, Hashable], Outcome] = {}
        self._screens: dict[Problem, Screen | None] = {}
        self._expressions: dict[Problem, list[Expression]] = {}

    @property
    def problems(self) -> list[Problem]:
        """One for each kind of node met so far."""
        return self._problems.met

    def outcome(self, view: View, usage: Usage) -> Outcome:
        try:
            key = self.problem(view), usage
        except OutOfBudget:
            return UNKNOWN
        outcome = self._by_usage.get(key)
        if outcome is None:
            outcome = self._by_usage[key] = self._solve(*key)
        return outcome

    def outcomes(self, views: Sequence[View], holdings: Holdings) -> list[Outcome]:
        """`outcome` for many nodes, at the cost of one look-up for each that is like an earlier one."""
        if len(views) < len(self.inventory.views) // 2 or holdings.drawn:
            return [self.outcome(view, holdings.usage(view)) for view in views]
        marks = list(zip(self._problems.kinds, holdings.held, holdings.shares, strict=True))
        known: dict[Hashable, Outcome] = {}
        return [
            known.get(key := (view.layout, view.pick(marks)))
            or known.setdefault(key, self.outcome(view, holdings.usage(view)))
            for view in views
        ]

    def picks(self, outcome: Outcome) -> Picks | None:
        """The scheduler's devices for an outcome that fits, or None if the budget ends before they are found."""
        if outcome.unwalked:
            with suppress(OutOfBudget, RecursionError):
                outcome.picks = self._fresh_walk(*outcome.unwalked).first_solution()
            outcome.unwalked = None
        return outcome.picks

    def score(self, outcome: Outcome) -> int:
        """The scheduler's firstAvailable score: 8 for each first alternative, down to 1 for an eighth."""
        chosen = {slot.ask for slot, _ in self.picks(outcome) or ()} if self.best_score else set()
        return sum(_BEST_SCORE - ask.alternative for ask in chosen if ask.alternative is not None)

    def plain_walk_ends(self, view: View, usage: Usage, steps: int) -> bool:
        """Whether a search with no cuts finds its answer within `steps`, on a node where the demand fits."""
        return self._fresh_walk(self.problem(view), usage).ends_within(steps)

    def _solve(self, problem: Problem, usage: Usage) -> Outcome:
        self._budget.begin_search()
        try:
            if self.inventory.fault and self.demand.claims and not self.demand.lenient:
                raise Aborted(Fault("unsupported", -1, text=self.inventory.fault))
            if problem not in self._screens:
                self._screens[problem] = Screen(problem) if Screen.suits(problem, usage) else None
            screen = self._screens[problem]
            fits = screen.fits(usage) if screen else None
            if fits is not None:
                return Outcome(Fit.YES, None, None, (problem, usage)) if fits else NO_FIT
            start = problem.start(usage)
            key = problem, start.key()
            if key not in self._by_start:
                self._by_start[key] = UNKNOWN
                self._by_start[key] = self._search(problem, start, usage)
            return self._by_start[key]
        except Aborted as aborted:
            return Outcome(Fit.ERROR, aborted.fault)
        except (OutOfBudget, RecursionError):
            return UNKNOWN

    def _search(self, problem: Problem, start: Start, usage: Usage) -> Outcome:
        expressions = self._expressions_on(problem)
        outlook = Outlook(problem, start, [each.last for each in expressions])
        if not (outlook.may_abort or expressions or outlook.feasible()):
            return NO_FIT
        if outlook.exact:
            return Outcome(Fit.YES, unwalked=(problem, usage))
        alone = None if outlook.may_abort else self._expression_alone
        if alone and alone.outcome(problem.view, usage) is NO_FIT:
            return NO_FIT
        try:
            picks = Walk(problem, start, outlook, expressions, self._budget).first_solution()
        except Aborted as aborted:
            return Outcome(Fit.ERROR, aborted.fault)
        return NO_FIT if picks is None else Outcome(Fit.YES, picks=picks)

    def _fresh_walk(self, problem: Problem, usage: Usage) -> Walk:
        self._budget.begin_search()
        start, expressions = problem.start(usage), self._expressions_on(problem)
        outlook = Outlook(problem, start, [each.last for each in expressions])
        return Walk(problem, start, outlook, expressions, self._budget)

    def _expressions_on(self, problem: Problem) -> list[Expression]:
        if problem not in self._expressions:
            self._expressions[problem] = [
                Expression(each, each.expression, problem, self._budget)
                for each in problem.expressions
                if each.expression
            ]
        return self._expressions[problem]

    @cached_property
    def _expression_alone(self) -> Solver | None:
        """If a lone matchExpression is never true for its own requests, no choice for the others can help."""
        expressions = [each for each in self.demand.constraints if each.expression]
        if len(expressions) != 1:
            return None
        covered = [request for request in self.demand.requests if any(map(expressions[0].covers, request))]
        if len(covered) == len(self.demand.requests):
            return None
        return Solver(self.demand.part(covered, self.demand.constraints), self.inventory, self._budget)
