"""matchExpression constraints, evaluated once for each distinct tuple of the values that they read."""

from __future__ import annotations

from collections.abc import Sequence

from allocator import cel
from allocator.devices.budget import Budget
from allocator.devices.demand import Constraint
from allocator.devices.faults import Aborted, Fault
from allocator.devices.problem import Problem, Slot
from allocator.devices.selectors import Selector

_STEPS_PER_EVALUATION = 8


class Expression:
    """One constraint on one kind of node.

    `last` is the request after which its set of devices is complete, and `kinds` numbers the devices by what it reads.
    """

    def __init__(self, constraint: Constraint, selector: Selector, problem: Problem, budget: Budget) -> None:
        self.constraint = constraint
        self._selector = selector
        self._budget = budget
        self._covered = {slot for slot in problem.slots if constraint.covers(slot.ask)}
        self.last = max((i for i, request in enumerate(problem.requests) if self._covered & {*request}), default=-1)
        self.kinds = [selector.kind_of(block, place) for block, place in problem.view.places()]

    def holds(self, picks: Sequence[tuple[Slot, int]]) -> bool:
        """Whether the covered picks satisfy it. Raises Aborted if it fails to run."""
        self._budget.spend(_STEPS_PER_EVALUATION)
        kinds, covered = self.kinds, self._covered
        try:
            return self._selector.on_kinds(tuple([kinds[position] for slot, position in picks if slot in covered]))
        except cel.EvalError as error:
            fault = Fault("expression", self.constraint.claim, constraint=self.constraint, text=error.message)
            raise Aborted(fault) from None
