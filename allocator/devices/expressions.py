"""matchExpression constraints on one kind of node, evaluated once for each distinct tuple of values."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from allocator import cel
from allocator.devices.budget import Budget
from allocator.devices.demand import Constraint
from allocator.devices.faults import Aborted, Fault
from allocator.devices.problem import Problem, Slot
from allocator.devices.selectors import Selector

_STEPS_PER_EVALUATION = 8
_MOST_REMEMBERED = 500_000


class Expression:
    """`last` is the request after which the set of devices is complete; `kinds` numbers the devices by what is read."""

    def __init__(self, constraint: Constraint, selector: Selector, problem: Problem, budget: Budget) -> None:
        self.constraint = constraint
        self._selector = selector
        self._budget = budget
        self._covered = [constraint.covers(slot.ask) for slot in problem.slots]
        covering = (i for i, request in enumerate(problem.requests) if any(self._covered[s.number] for s in request))
        self.last = max(covering, default=-1)
        numbers: dict[Hashable, int] = {}
        self._values: list[cel.DeviceValue | cel.EvalError] = []
        self.kinds = []
        for block, place in problem.view.places():
            key = selector.device_key(block, place), block.unreadable >> place & 1
            self.kinds.append(numbers.setdefault(key, len(numbers)))
            if len(numbers) > len(self._values):
                try:
                    self._values.append(selector.device_value(block, place))
                except cel.EvalError as error:
                    self._values.append(error)
        self._known: dict[tuple[int, ...], bool] = {(): True}

    def holds(self, picks: Sequence[tuple[Slot, int]]) -> bool:
        """Whether the covered picks satisfy it. Raises Aborted if it fails to run."""
        kinds = tuple([self.kinds[position] for slot, position in picks if self._covered[slot.number]])
        answer = self._known.get(kinds)
        if answer is None:
            self._budget.spend(_STEPS_PER_EVALUATION)
            self._budget.check_clock()
            try:
                answer = self._evaluate(kinds)
            except cel.EvalError as error:
                fault = Fault("expression", self.constraint.claim, constraint=self.constraint, text=error.message)
                raise Aborted(fault) from None
            if len(self._known) < _MOST_REMEMBERED:
                self._known[kinds] = answer
        return answer

    def _evaluate(self, kinds: Sequence[int]) -> bool:
        if self._selector.program is None:
            raise cel.EvalError(self._selector.compile_error)
        devices = []
        for kind in kinds:
            value = self._values[kind]
            if isinstance(value, cel.EvalError):
                raise value
            devices.append(value)
        return self._selector.program.evaluate(devices)
