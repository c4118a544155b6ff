"""Answers for one demand on any node, with nodes that look alike solved once."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from enum import Enum
from functools import cached_property

from allocator.devices.attributes import Name
from allocator.devices.blocks import Block
from allocator.devices.budget import Budget, OutOfBudget
from allocator.devices.candidates import value_groups
from allocator.devices.demand import Demand
from allocator.devices.expressions import Expression
from allocator.devices.faults import Aborted, Fault
from allocator.devices.holdings import Usage
from allocator.devices.inventory import Inventory
from allocator.devices.outlook import Outlook
from allocator.devices.problem import Problem, Start
from allocator.devices.selectors import chain
from allocator.devices.views import View
from allocator.devices.walk import Picks, Walk

_BEST_SCORE = 8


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
    walk: Walk | None = None


NO_FIT, UNKNOWN = Outcome(Fit.NO), Outcome(Fit.UNKNOWN)


class Solver:
    def __init__(self, demand: Demand, inventory: Inventory, budget: Budget) -> None:
        self.demand = demand
        self.inventory = inventory
        self._budget = budget
        self._lists = inventory.profile.on("DRAListTypeAttributes")
        chains = (each for ask in demand.asks for each in (ask.selectors[: ask.class_selectors], ask.selectors))
        self._chains = list(dict.fromkeys(chains))
        self._expressions = [each.expression for each in demand.constraints if each.expression]
        self._constraints = [each for each in demand.constraints if each.kind.endswith("Attribute")]
        self._names = list(dict.fromkeys(each.attribute for each in self._constraints))
        self._by_columns: dict[Hashable, Problem] = {}
        self._by_meaning: dict[Hashable, Problem] = {}
        self._by_usage: dict[tuple[Problem, Usage], Outcome] = {}
        self._by_start: dict[tuple[Problem, Hashable], Outcome] = {}
        self._compiled: dict[Problem, list[Expression]] = {}
        self.best_score = _BEST_SCORE * sum(request[0].alternative is not None for request in demand.requests)

    def problem(self, view: View) -> Problem:
        """May raise OutOfBudget while it evaluates selectors."""
        kinds = view.pick(self._kinds)
        problem = self._by_columns.get((view.layout, kinds))
        if problem is None:
            # Values that differ from node to node, such as UUIDs, matter only in how they group the devices.
            groups = {name: tuple(sorted({*value_groups(view, name, self._lists).values()})) for name in self._names}
            meaning = view.layout, *map(self._meaning, view.blocks), *groups.values()
            if meaning not in self._by_meaning:
                self._budget.check_clock()
                by_constraint = {each: groups[each.attribute] for each in self._constraints}
                self._by_meaning[meaning] = Problem(
                    self.demand, view, by_constraint, self.inventory.profile, self._budget
                )
            problem = self._by_columns[view.layout, kinds] = self._by_meaning[meaning]
        return problem

    @property
    def problems(self) -> list[Problem]:
        """One for each kind of node met so far."""
        return list(self._by_meaning.values())

    def outcome(self, view: View, usage: Usage) -> Outcome:
        try:
            key = self.problem(view), usage
        except OutOfBudget:
            return UNKNOWN
        outcome = self._by_usage.get(key)
        if outcome is None:
            outcome = self._by_usage[key] = self._solve(key[0], usage)
        return outcome

    def picks(self, outcome: Outcome) -> Picks | None:
        """The scheduler's devices for an outcome that fits, or None if the budget ends before they are found."""
        if outcome.walk:
            self._budget.begin_search()
            try:
                outcome.picks = outcome.walk.first_solution()
            except (OutOfBudget, RecursionError):
                outcome.picks = None
            outcome.walk = None
        return outcome.picks

    def score(self, outcome: Outcome) -> int:
        """The scheduler's firstAvailable score: 8 for each first alternative, down to 1 for an eighth."""
        chosen = {slot.ask for slot, _ in self.picks(outcome) or ()} if self.best_score else set()
        return sum(_BEST_SCORE - ask.alternative for ask in chosen if ask.alternative is not None)

    def plain_walk_ends(self, view: View, usage: Usage, steps: int) -> bool:
        """Whether a search with no cuts finds its answer within `steps`, on a node where the demand fits."""
        problem = self.problem(view)
        start, expressions = problem.start(usage), self._expressions_on(problem)
        self._budget.begin_search()
        return Walk(problem, start, Outlook(problem, start, ()), expressions, self._budget).ends_within(steps)

    @cached_property
    def _kinds(self) -> list[int]:
        """For each block of the cluster, a number that is equal where all that the demand reads is."""
        selectors = {selector for each in self._chains for selector in each}.union(self._expressions)
        blocks = self.inventory.blocks
        names: set[Name] = {name for selector in selectors for name in selector.attributes}.union(self._names)
        if any(selector.reads_everything for selector in selectors):
            columns: list[list[Hashable]] = [[tuple(block.columns.items()) for block in blocks]]
        else:
            columns = [[block.columns.get(name) for block in blocks] for name in names]
        numbers: dict[Hashable, int] = {}
        return [numbers.setdefault(key, len(numbers)) for key in zip(self.inventory.shapes, *columns, strict=True)]

    def _meaning(self, block: Block) -> Hashable:
        verdicts = [chain(selectors, block) for selectors in self._chains]
        return block.shape, *verdicts, *(expression.block_key(block) for expression in self._expressions)

    def _solve(self, problem: Problem, usage: Usage) -> Outcome:
        self._budget.begin_search()
        try:
            if self.inventory.fault and self.demand.claims and not self.demand.lenient:
                raise Aborted(Fault("unsupported", -1, text=self.inventory.fault))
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

    def _expressions_on(self, problem: Problem) -> list[Expression]:
        if problem not in self._compiled:
            self._compiled[problem] = [
                Expression(each, each.expression, problem, self._budget)
                for each in problem.expressions
                if each.expression
            ]
        return self._compiled[problem]

    def _search(self, problem: Problem, start: Start, usage: Usage) -> Outcome:
        expressions = self._expressions_on(problem)
        outlook = Outlook(problem, start, [each.last for each in expressions])
        if not (outlook.may_abort or expressions or outlook.feasible()):
            return NO_FIT
        walk = Walk(problem, start, outlook, expressions, self._budget)
        if outlook.exact:
            return Outcome(Fit.YES, walk=walk)
        if (
            not outlook.may_abort
            and self._expression_alone
            and self._expression_alone.outcome(problem.view, usage) is NO_FIT
        ):
            return NO_FIT
        try:
            picks = walk.first_solution()
        except Aborted as aborted:
            return Outcome(Fit.ERROR, aborted.fault)
        return NO_FIT if picks is None else Outcome(Fit.YES, picks=picks)

    @cached_property
    def _expression_alone(self) -> Solver | None:
        """If a lone matchExpression is never true for its own requests, no choice for the others can help."""
        if len(self._expressions) != 1:
            return None
        constraint = next(each for each in self.demand.constraints if each.expression)
        covered = [request for request in self.demand.requests if any(map(constraint.covers, request))]
        if len(covered) == len(self.demand.requests):
            return None
        return Solver(self.demand.part(covered, self.demand.constraints), self.inventory, self._budget)
