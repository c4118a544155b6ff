"""The allocator's answer for one pod's claims on any node. Nodes that look alike are solved once."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from enum import Enum
from functools import cached_property

from allocator.devices.allocated import AllocatedState, Usage
from allocator.devices.backtracker import Backtracker, Expression, Lookahead, Picks
from allocator.devices.budget import Budget, OutOfBudget
from allocator.devices.compiled import CompiledClaims
from allocator.devices.constraint_values import covered_by, derived_groups, value_groups
from allocator.devices.errors import Aborted, AllocatorError
from allocator.devices.inventory import Inventory
from allocator.devices.node_devices import NodeDevices
from allocator.devices.node_search import InitialState, NodeSearch
from allocator.devices.search.bits import union
from allocator.devices.selectors import chain
from allocator.devices.slices import IndexedSlice, Name
from allocator.values.caches import is_few

_BEST_SCORE = 8


class NodeSearches:
    """One NodeSearch for each group of like nodes.

    Nodes are alike if they have the same values in all that the claims read. Failing that, they are if their selectors
    give the same results and their constraints' values group the devices in the same way. Values that differ from node
    to node, such as UUIDs, matter no further.
    """

    def __init__(self, compiled: CompiledClaims, inventory: Inventory, budget: Budget) -> None:
        self._compiled, self._inventory, self._budget = compiled, inventory, budget
        self._lists = inventory.profile.on("DRAListTypeAttributes")
        chains = (
            each
            for subrequest in compiled.subrequests
            for each in (subrequest.selectors[: subrequest.class_selectors], subrequest.selectors)
        )
        self._chains = list(dict.fromkeys(chains))
        self._expressions = [each.expression for each in compiled.constraints if each.expression]
        self._constraints = [each for each in compiled.constraints if each.kind.endswith("Attribute")]
        self._names = list(dict.fromkeys(each.attribute for each in self._constraints))
        covered = ((each, covered_by(each, compiled.subrequests)) for each in self._constraints)
        self._derived = {each: own for each, own in covered if any(each.text in ask.derived for ask in own)}
        self._by_values: dict[Hashable, NodeSearch] = {}
        self._by_meaning: dict[Hashable, NodeSearch] = {}
        self._results: dict[int, Hashable] = {}

    @property
    def met(self) -> list[NodeSearch]:
        return list(self._by_meaning.values())

    def of(self, view: NodeDevices) -> NodeSearch:
        key = view.layout, view.pick(self._kinds)
        problem = self._by_values.get(key)
        if problem is None:
            problem = self._by_values[key] = self._by_its_meaning(view)
        return problem

    def _by_its_meaning(self, view: NodeDevices) -> NodeSearch:
        groups = {name: tuple(sorted({*value_groups(view, name, self._lists).values()})) for name in self._names}
        derived = {each: derived_groups(view, each, own, self._lists) for each, own in self._derived.items()}
        meaning = view.layout, *map(self._results_on, view.indexed_slices), *groups.values(), *derived.values()
        problem = self._by_meaning.get(meaning)
        if problem is None:
            self._budget.check_clock()
            by_constraint = {
                each: derived[each].merged if each in derived else groups[each.attribute] for each in self._constraints
            }
            problem = NodeSearch(self._compiled, view, by_constraint, derived, self._inventory.profile, self._budget)
            self._by_meaning[meaning] = problem
        return problem

    def _results_on(self, indexed: IndexedSlice) -> Hashable:
        kind = self._selector_kinds[indexed.number]
        if kind not in self._results:
            verdicts = [chain(selectors, indexed) for selectors in self._chains]
            self._results[kind] = indexed.shape, *verdicts, *(each.block_key(indexed) for each in self._expressions)
        return self._results[kind]

    @cached_property
    def _read_by_cel(self) -> frozenset[Name] | None:
        selectors = {selector for each in self._chains for selector in each}.union(self._expressions)
        selectors.update(each for subrequest in self._compiled.subrequests for each in subrequest.derived.values())
        if any(selector.reads_everything for selector in selectors):
            return None
        return frozenset(name for selector in selectors for name in selector.attributes)

    @cached_property
    def attributes(self) -> frozenset[Name] | None:
        """Those that CEL or a constraint reads. None stands for all."""
        return None if self._read_by_cel is None else self._read_by_cel.union(self._names)

    @cached_property
    def _selector_kinds(self) -> Sequence[int]:
        return self._inventory.kinds(self._read_by_cel)

    @cached_property
    def _kinds(self) -> Sequence[int]:
        return self._inventory.kinds(self.attributes)


@dataclass(slots=True)
class _Part:
    """`alike` are sets of interchangeable devices, `unique` is all the others, and `fields` what they draw on."""

    devices: int
    unique: int
    alike: list[int]
    fields: int
    known: dict[Hashable, bool] = field(default_factory=dict)


class FastFilter:
    """A quick test for a NodeSearch whose answer never depends on the order of the search; see `suits`.

    A constraint on every request splits a node into parts, one for each value, and the claims fit if they fit one part.
    Within a part it matters only how many interchangeable devices are busy, so few distinct questions remain.
    """

    def __init__(self, problem: NodeSearch) -> None:
        self._problem = problem
        slots, ledger = problem.slots, problem.accounts.ledger
        everything = union(slot.eligible for slot in slots)
        common = [i for i in range(len(problem.matches)) if all(i in slot.matches for slot in slots)]
        special = problem.traits.shareable | union(ledger.priced(slot.cost_table) for slot in slots)
        cuts = {slot.eligible for slot in slots}.union(*problem.options)
        self._parts = []
        for devices in (option & everything for option in problem.options[common[0]]) if common else (everything,):
            alike = [devices & ~special]
            for cut in cuts:
                alike = [piece for each in alike for piece in (each & cut, each & ~cut) if piece]
            alike = [each for each in alike if each.bit_count() > 1]
            fields = union(ledger.reach(slot.cost_table, slot.eligible & devices) for slot in slots)
            self._parts.append(_Part(devices, devices & ~union(alike), alike, fields))

    @staticmethod
    def suits(problem: NodeSearch, usage: Usage) -> bool:
        """Raises Aborted if the scheduler would refuse the claims before it searches."""
        if (
            problem.pool_error_devices
            or problem.expressions
            or problem.compatibility
            or any(s.subrequest.takes_all or s.candidates.failed or s.candidates.miscounted for s in problem.slots)
        ):
            return False
        return Lookahead(problem, problem.start(usage), ()).exact

    def fits(self, usage: Usage) -> bool | None:
        """None if shares or overdrawn counters make this node a case of its own."""
        problem = self._problem
        held, shares, drawn, _ = usage
        if drawn or any(shares):
            left, overdrawn, no_capacity = problem.accounts.balance(usage)
            if overdrawn or no_capacity:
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
                answer = part.known[key] = Lookahead(problem, within, ()).feasible()
            if answer:
                return True
        return False


class Fit(Enum):
    """Whether claims fit a node."""

    YES = "yes"
    NO = "no"
    ERROR = "error"
    UNKNOWN = "unknown"

    __hash__ = object.__hash__  # that of Enum is slow


@dataclass(eq=False, slots=True)
class NodeOutcome:
    """The answer on one node. Finding the first solution costs more than proving that there is one, so it can wait."""

    fit: Fit
    fault: AllocatorError | None = None
    picks: Picks | None = None
    unwalked: tuple[NodeSearch, Usage] | None = None


NO_FIT, UNKNOWN = NodeOutcome(Fit.NO), NodeOutcome(Fit.UNKNOWN)


class Solver:
    """The allocator for one pod's claims, on any node. `problem` may raise OutOfBudget while it evaluates selectors."""

    def __init__(self, compiled: CompiledClaims, inventory: Inventory, budget: Budget) -> None:
        self.compiled = compiled
        self.inventory = inventory
        self.best_score = _BEST_SCORE * sum(request[0].alternative is not None for request in compiled.requests)
        self._budget = budget
        self._problems = NodeSearches(compiled, inventory, budget)
        self.problem = self._problems.of
        self._by_usage: dict[tuple[NodeSearch, Usage], NodeOutcome] = {}
        self._by_likeness: dict[Hashable, NodeOutcome] = {}
        self._by_start: dict[tuple[NodeSearch, Hashable], NodeOutcome] = {}
        self._screens: dict[NodeSearch, FastFilter | None] = {}
        self._expressions: dict[NodeSearch, list[Expression]] = {}

    @property
    def problems(self) -> list[NodeSearch]:
        """One for each kind of node met so far."""
        return self._problems.met

    def outcome(self, view: NodeDevices, usage: Usage) -> NodeOutcome:
        try:
            key = self.problem(view), usage
        except OutOfBudget:
            return UNKNOWN
        outcome = self._by_usage.get(key)
        if outcome is None:
            outcome = self._by_usage[key] = self._solve(*key)
        return outcome

    def likenesses(self, allocated_state: AllocatedState) -> Sequence[Hashable]:
        """For each node of the cluster a key that is equal where the search for these claims is the same."""
        return allocated_state.likenesses(self._problems.attributes)

    def outcomes(self, nodes: Sequence[int], allocated_state: AllocatedState) -> list[NodeOutcome]:
        """`outcome` for many nodes, at the cost of one look-up for each that is like an earlier one."""
        views, usage, known = self.inventory.views, allocated_state.usage, self._by_likeness
        if is_few(len(nodes), of=len(views)):
            return [self.outcome(views[node], usage(views[node])) for node in nodes]
        keys = self.likenesses(allocated_state)
        return [
            known.get(keys[node]) or known.setdefault(keys[node], self.outcome(views[node], usage(views[node])))
            for node in nodes
        ]

    def picks(self, outcome: NodeOutcome) -> Picks | None:
        """The scheduler's devices for an outcome that fits, or None if the budget ends before they are found."""
        if outcome.unwalked:
            with suppress(OutOfBudget, RecursionError):
                outcome.picks = self._fresh_walk(*outcome.unwalked).first_solution()
            outcome.unwalked = None
        return outcome.picks

    def score(self, outcome: NodeOutcome) -> int:
        """The scheduler's firstAvailable score: 8 for each first alternative, down to 1 for an eighth."""
        chosen = {slot.subrequest for slot, _ in self.picks(outcome) or ()} if self.best_score else set()
        return sum(_BEST_SCORE - subrequest.alternative for subrequest in chosen if subrequest.alternative is not None)

    def plain_walk_ends(self, view: NodeDevices, usage: Usage, steps: int) -> bool:
        """Whether a search with no cuts finds its answer within `steps`, on a node where the claims fit."""
        return self._fresh_walk(self.problem(view), usage).ends_within(steps)

    def _solve(self, problem: NodeSearch, usage: Usage) -> NodeOutcome:
        self._budget.begin_search()
        try:
            if self.inventory.fault and self.compiled.claims and not self.compiled.lenient:
                raise Aborted(AllocatorError("unsupported", -1, text=self.inventory.fault))
            if problem not in self._screens:
                self._screens[problem] = FastFilter(problem) if FastFilter.suits(problem, usage) else None
            screen = self._screens[problem]
            fits = screen.fits(usage) if screen else None
            if fits is not None:
                return NodeOutcome(Fit.YES, None, None, (problem, usage)) if fits else NO_FIT
            start = problem.start(usage)
            key = problem, start.key()
            if key not in self._by_start:
                self._by_start[key] = UNKNOWN
                self._by_start[key] = self._search(problem, start, usage)
            return self._by_start[key]
        except Aborted as aborted:
            return NodeOutcome(Fit.ERROR, aborted.fault)
        except (OutOfBudget, RecursionError):
            return UNKNOWN

    def _search(self, problem: NodeSearch, start: InitialState, usage: Usage) -> NodeOutcome:
        expressions = self._expressions_on(problem)
        lookahead = Lookahead(problem, start, [each.last for each in expressions])
        if not (lookahead.may_abort or expressions or lookahead.feasible()):
            return NO_FIT
        if lookahead.exact:
            return NodeOutcome(Fit.YES, unwalked=(problem, usage))
        alone = None if lookahead.may_abort else self._expression_alone
        if alone and alone.outcome(problem.view, usage) is NO_FIT:
            return NO_FIT
        try:
            picks = Backtracker(problem, start, lookahead, expressions, self._budget).first_solution()
        except Aborted as aborted:
            return NodeOutcome(Fit.ERROR, aborted.fault)
        return NO_FIT if picks is None else NodeOutcome(Fit.YES, picks=picks)

    def _fresh_walk(self, problem: NodeSearch, usage: Usage) -> Backtracker:
        self._budget.begin_search()
        start, expressions = problem.start(usage), self._expressions_on(problem)
        lookahead = Lookahead(problem, start, [each.last for each in expressions])
        return Backtracker(problem, start, lookahead, expressions, self._budget)

    def _expressions_on(self, problem: NodeSearch) -> list[Expression]:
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
        expressions = [each for each in self.compiled.constraints if each.expression]
        if len(expressions) != 1:
            return None
        covered = [request for request in self.compiled.requests if any(map(expressions[0].covers, request))]
        if len(covered) == len(self.compiled.requests):
            return None
        return Solver(self.compiled.part(covered, self.compiled.constraints), self.inventory, self._budget)
