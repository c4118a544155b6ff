"""The scheduler's depth-first search, and the pruning of branches that hold no solution and no error."""

from collections.abc import Collection, Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple

from allocator import cel
from allocator.devices.budget import Budget
from allocator.devices.compiled import RESULT_LIMIT, Constraint
from allocator.devices.errors import Aborted, AllocatorError
from allocator.devices.node_search import InitialState, NodeRequest, NodeSearch
from allocator.devices.pick_checks import broken_constraint, is_compatible
from allocator.devices.search.bits import mask_of, positions, union
from allocator.devices.search.needs import Choice, Need
from allocator.devices.selectors import Selector

_STEPS_PER_EVALUATION = 8
Picks = tuple[tuple[NodeRequest, int], ...]
_SPARE_STEPS = 40


class Branch(NamedTuple):
    """What the picks so far leave: `taken` by the pod, `mine` by the claim, and the values still open to each match."""

    taken: int
    mine: int
    left: int
    options: tuple[tuple[int, ...], ...]


class Lookahead:
    """The pruning of the search.

    It never rules out a branch that holds a solution or an error. `expression_ends` has the index of the last request
    of each matchExpression.
    """

    def __init__(self, problem: NodeSearch, start: InitialState, expression_ends: Collection[int]) -> None:
        self._problem = problem
        self._start = start
        self._expression_ends = expression_ends
        self.root = Branch(0, 0, start.left, problem.options)

        self.may_abort = any(start.error_devices) or bool(problem.breakable) or problem.may_fail_to_derive
        self.may_pass_limit = len(problem.slots) > len(problem.requests) and problem.may_pass_limit(start)
        is_relaxed = problem.checks_each_pick or expression_ends or len(problem.relaxations) > 1
        self.exact = not (self.may_abort or self.may_pass_limit or is_relaxed)

    def feasible(self) -> bool:
        """Whether a solution may exist, errors aside. If `exact`, whether one does."""
        match_ids = self._match_ids(self.root)
        rows = [self._choice(request, self.root, -1, match_ids, RESULT_LIMIT) for request in self._problem.requests]
        return self._hold(0, rows, self.root.left)

    def promising(self, index: int, slot: NodeRequest, units: int, mask: int, size: int, branch: Branch) -> bool:
        """For a slot of request `index` that still needs `units` out of `mask`, which takes its claim to `size`."""
        requests, match_ids = self._problem.requests, self._match_ids(branch)
        rows: list[Choice] = [
            (Need(mask, units, slot.cost_table, slot.repeat, tuple([match_ids[i] for i in slot.matches])),)
        ]
        for later in range(index + 1, len(requests)):
            if later - 1 in self._expression_ends:
                break
            if self.may_abort:
                for error_device in self._error_devices(requests[later], branch):
                    if self._hold(
                        index, [tuple(need.within(~error_device) for need in row) for row in rows], branch.left
                    ):
                        return True
            room = self._room(index, later, size) if self.may_pass_limit else RESULT_LIMIT
            rows.append(self._choice(requests[later], branch, slot.subrequest.claim, match_ids, room))
        return self._hold(index, rows, branch.left)

    def _match_ids(self, branch: Branch) -> list[int]:
        return [self._problem.feasibility.match_id(index, options) for index, options in enumerate(branch.options)]

    def _choice(
        self, request: Sequence[NodeRequest], branch: Branch, claim: int, match_ids: Sequence[int], room: int
    ) -> Choice:
        needs = []
        for slot in request:
            units, subrequest = self._start.units[slot.number], slot.subrequest
            if 0 < units <= room:
                blocked = branch.taken if not subrequest.admin else branch.mine if subrequest.claim == claim else 0
                mask = self._start.open[slot.number] & ~blocked
                needs.append(
                    Need(mask, units, slot.cost_table, slot.repeat, tuple([match_ids[i] for i in slot.matches]))
                )
        return tuple(needs)

    def _room(self, index: int, later: int, size: int) -> int:
        """How many devices request `later` may take before its claim must pass the limit."""
        requests = self._problem.requests
        claim = requests[later][0].subrequest.claim
        others = (r for i, r in enumerate(requests) if index < i != later and r[0].subrequest.claim == claim)
        fewest = sum(min(self._start.units[slot.number] for slot in request) for request in others)
        return RESULT_LIMIT - fewest - (size if requests[index][0].subrequest.claim == claim else 0)

    def _error_devices(self, request: Sequence[NodeRequest], branch: Branch) -> Iterator[int]:
        """For each way in which reaching a request can abort the search, the device that must stay unpicked, or 0."""
        for slot in request:
            error_devices = self._start.error_devices[slot.number]
            if (
                slot in self._problem.breakable
                or error_devices & self._problem.pool_error_devices
                or (error_devices and slot.subrequest.admin)
            ):
                yield 0
            else:
                yield from (
                    (1 << p) & ~self._problem.traits.shareable for p in positions(error_devices & ~branch.taken)
                )

    def _hold(self, index: int, rows: Sequence[Choice], left: int) -> bool:
        """Whether the requests from `index` on, one in each row, can be met."""
        if not all(rows):
            return False
        holds, relaxations = self._problem.feasibility.holds, self._problem.relaxations
        if len(relaxations) == 1:
            return holds(rows, left)
        return all(holds([row for i, row in enumerate(rows, index) if i in part], left) for part in relaxations)


class Expression:
    """One constraint on one kind of node.

    `last` is the request after which its set of devices is complete, and `kinds` numbers the devices by what it reads.
    """

    def __init__(self, constraint: Constraint, selector: Selector, problem: NodeSearch, budget: Budget) -> None:
        self.constraint = constraint
        self._selector = selector
        self._budget = budget
        self._covered = {slot for slot in problem.slots if constraint.covers(slot.subrequest)}
        self.last = max((i for i, request in enumerate(problem.requests) if self._covered & {*request}), default=-1)
        self.kinds = [selector.kind_of(indexed, place) for indexed, place in problem.view.places()]

    def holds(self, picks: Sequence[tuple[NodeRequest, int]]) -> bool:
        """Whether the covered picks satisfy it. Raises Aborted if it fails to run."""
        self._budget.spend(_STEPS_PER_EVALUATION)
        kinds, covered = self.kinds, self._covered
        try:
            return self._selector.on_kinds(tuple([kinds[position] for slot, position in picks if slot in covered]))
        except cel.EvalError as error:
            fault = AllocatorError("expression", self.constraint.claim, constraint=self.constraint, text=error.message)
            raise Aborted(fault) from None


class _End(Enum):
    FOUND = auto()
    FAILED = auto()
    TOO_MANY = auto()  # The claim would pass its limit whichever devices the earlier picks take.


class _NeedsBacktracking(Exception):
    pass


class Backtracker:
    """The scheduler's depth-first search, on one node."""

    def __init__(
        self,
        problem: NodeSearch,
        start: InitialState,
        lookahead: Lookahead,
        expressions: Sequence[Expression],
        budget: Budget,
    ) -> None:
        self._problem = problem
        self._start = start
        self._lookahead = lookahead
        self._expressions = expressions
        self._budget = budget
        self._shareable = problem.traits.shareable
        self._picks: list[tuple[NodeRequest, int]] = []
        self._guided = False
        self._twins = 0
        self._give_up_at: float = budget.spent + _SPARE_STEPS + 2 * problem.view.size

    def first_solution(self) -> Picks | None:
        """Raises Aborted if the scheduler would meet an error first. Most searches are short, so it tries unguided."""
        try:
            end = self._request(0, 0, self._lookahead.root)
        except _NeedsBacktracking:
            self._picks, self._give_up_at = [], float("inf")
            # Where TOO_MANY cuts the search short, which errors it reaches depends on every step before.
            lookahead, problem = self._lookahead, self._problem
            errs_anywhere = lookahead.may_abort and (lookahead.may_pass_limit or problem.checked_in_order)
            self._guided = not errs_anywhere
            self._twins = self._find_twins() if not problem.checks_each_pick else 0
            end = self._request(0, 0, self._lookahead.root)
        return tuple(self._picks) if end is _End.FOUND else None

    def ends_within(self, steps: int) -> bool:
        """Whether the search, skipping nothing as the scheduler does, is over after this many steps."""
        self._give_up_at = self._budget.spent + steps
        try:
            self._request(0, 0, self._lookahead.root)
        except _NeedsBacktracking:
            return False
        return True

    def _request(self, index: int, size: int, branch: Branch) -> _End:
        """Go on with request `index`. The claim of the request before has `size` devices."""
        requests = self._problem.requests
        if index == len(requests):
            return _End.FOUND
        new_claim = index > 0 and requests[index][0].subrequest.claim != requests[index - 1][0].subrequest.claim
        if new_claim:
            size, branch = 0, branch._replace(mine=0)
        always_too_many = not new_claim
        for slot in requests[index]:
            units = self._start.units[slot.number]
            if units <= 0:
                end = _End.FAILED
            elif size + units > RESULT_LIMIT:
                end = _End.TOO_MANY
            elif slot.subrequest.takes_all:
                end = self._take_all(index, slot, size + units, branch)
            else:
                end = self._take(index, slot, units, -1, size + units, branch)
            if end is _End.FOUND:
                return end
            always_too_many &= end is _End.TOO_MANY
        return _End.TOO_MANY if always_too_many else _End.FAILED

    def _take(self, index: int, slot: NodeRequest, units: int, ahead: int, size: int, branch: Branch) -> _End:
        """Pick `units` more devices for a slot, from among the positions in `ahead`."""
        free = ahead & ~(branch.mine if slot.subrequest.admin else branch.taken)
        error_devices = self._start.error_devices[slot.number] & (free | ahead & self._problem.pool_error_devices)
        mask = self._start.open[slot.number] & free
        for match in slot.matches:
            mask &= union(branch.options[match])
        if self._guided and not error_devices and not self._lookahead.promising(index, slot, units, mask, size, branch):
            return _End.FAILED
        mask |= error_devices
        ledger, budget, picks = self._problem.accounts.ledger, self._budget, self._picks
        failed, priced = 0, ledger.priced(slot.cost_table)
        while mask:
            bit = mask & -mask
            mask ^= bit
            position = bit.bit_length() - 1
            if bit & error_devices:
                raise Aborted(self._problem.error_at(slot, position))
            if bit & self._twins and failed == bit >> 1:
                failed = bit
                continue
            budget.spend()
            if budget.spent > self._give_up_at:
                raise _NeedsBacktracking
            left = ledger.after(branch.left, slot.cost_table, position) if bit & priced else branch.left
            if not left or (self._problem.checks_each_pick and not self._passes_checks(slot, position)):
                continue
            picks.append((slot, position))
            if units > 1:
                onward = -bit if slot.repeat and bit & self._shareable else -bit << 1
                end = self._take(index, slot, units - 1, onward, size, self._with(branch, slot, bit, left))
            elif self._expressions_hold(index):
                end = self._request(index + 1, size, self._with(branch, slot, bit, left))
            else:
                end = _End.FAILED
            if end is _End.FOUND:
                return end
            picks.pop()
            if end is _End.TOO_MANY:
                return end
            failed = bit
        return _End.FAILED

    def _passes_checks(self, slot: NodeRequest, position: int) -> bool:
        problem, picks = self._problem, self._picks
        return is_compatible(problem, self._start, picks, position) and not broken_constraint(
            problem, picks, slot, position
        )

    def _take_all(self, index: int, slot: NodeRequest, size: int, branch: Branch) -> _End:
        before = len(self._picks)
        for position in positions(self._start.members[slot.number]):
            self._budget.spend()
            left = self._admit(slot, position, branch)
            if not left:
                end = _End.FAILED
                break
            self._picks.append((slot, position))
            branch = self._with(branch, slot, 1 << position, left)
        else:
            end = self._request(index + 1, size, branch) if self._expressions_hold(index) else _End.FAILED
        if end is not _End.FOUND:
            del self._picks[before:]
        return end

    def _expressions_hold(self, filled: int) -> bool:
        """Those whose last request has just been filled."""
        for expression in self._expressions:
            if expression.last == filled and not expression.holds(self._picks):
                return False
        return True

    def _admit(self, slot: NodeRequest, position: int, branch: Branch) -> int:
        """The balance after adding a member of an All request, or 0. Breaking a constraint aborts the search."""
        problem, bit = self._problem, 1 << position
        accounts = problem.accounts
        blocked = branch.mine if slot.subrequest.admin else branch.taken | self._start.busy
        left = accounts.ledger.charged(branch.left, slot.cost_table, position)
        short = ~left & accounts.ledger.guards
        if bit & (blocked | ~slot.candidates.untainted | problem.traits.barred | self._start.overdrawn):
            return 0
        if bit & self._start.incompatible or not is_compatible(problem, self._start, self._picks, position):
            return 0
        if short & accounts.counter_guards:
            return 0
        broken = next((each for each in problem.masked if self._breaks(each, slot, bit, short, branch)), None)
        broken = broken or broken_constraint(problem, self._picks, slot, position)
        if broken and not problem.compiled.lenient:
            raise Aborted(AllocatorError("all-constraint", slot.subrequest.claim, slot.subrequest, broken, position))
        return 0 if broken or short or bit & self._start.no_capacity.get(slot.subrequest, 0) else left

    def _breaks(self, constraint: Constraint, slot: NodeRequest, bit: int, short: int, branch: Branch) -> bool:
        problem = self._problem
        if not constraint.covers(slot.subrequest):
            return False
        if constraint.kind == "matchAttribute":
            return not bit & union(branch.options[problem.matches.index(constraint)])
        return not bit & union(problem.groups[constraint]) or bool(short & problem.accounts.distinct_guards[constraint])

    def _with(self, branch: Branch, slot: NodeRequest, bit: int, left: int) -> Branch:
        options = branch.options
        for match in slot.matches:
            narrowed = tuple([option for option in options[match] if option & bit])
            options = (*options[:match], narrowed, *options[match + 1 :])
        exclusive = bit & ~self._shareable
        return Branch(branch.taken | exclusive, branch.mine | exclusive, left, options)

    def _find_twins(self) -> int:
        """The devices that no request can tell from the device just before them: if that one fails, so will they."""
        start, ledger = self._start, self._problem.accounts.ledger
        special = self._shareable | self._problem.pool_error_devices | union(start.members)
        special |= union(ledger.priced(slot.cost_table) for slot in self._problem.slots)
        sets = [*start.open, *start.error_devices, *(option for options in self._problem.options for option in options)]
        differs = special | special << 1 | union(mask ^ mask << 1 for mask in sets)
        for expression in self._expressions:
            differs |= mask_of(map(int.__ne__, expression.kinds, [-1, *expression.kinds]))
        return ~(differs | 1)
