"""Whether a branch of the scheduler's walk can still end in a solution or an error."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from allocator.devices.compiled import RESULT_LIMIT
from allocator.devices.node_search import InitialState, NodeRequest, NodeSearch
from allocator.devices.search.bits import positions
from allocator.devices.search.needs import Choice, Need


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

        self.may_abort = any(start.error_devices) or bool(problem.breakable)
        self.may_pass_limit = len(problem.slots) > len(problem.requests) and problem.may_pass_limit(start)
        self.exact = not (self.may_abort or self.may_pass_limit or expression_ends) and len(problem.relaxations) == 1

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
        """For each way in which reaching a request can abort the walk, the device that must stay unpicked, or 0."""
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
