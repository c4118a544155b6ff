"""Limits on a search: steps, time and cancellation."""

import time
from collections.abc import Callable
from dataclasses import dataclass

_STEPS_BETWEEN_CHECKS = 100


class Cancelled(Exception):
    """The caller asked for the work to stop."""


class OutOfBudget(Exception):
    """A search ran out of steps or time, so its answer is not known."""


@dataclass(frozen=True)
class Control:
    """How long a call may search, and how it reports to its caller.

    `steps` bounds the search on one node. `seconds` bounds a whole what-if, or one workload of a diagnosis.
    """

    seconds: float = 30.0
    steps: int = 3_000_000
    cancelled: Callable[[], bool] | None = None
    progress: Callable[[int, int, str], None] | None = None

    def report(self, done: int, total: int, text: str) -> None:
        self.stop_if_cancelled()
        if self.progress:
            self.progress(done, total, text)

    def stop_if_cancelled(self) -> None:
        if self.cancelled and self.cancelled():
            raise Cancelled


class Budget:
    """The steps and time left under a Control. A step is about the work of trying one device."""

    def __init__(self, control: Control) -> None:
        self.control = control
        self.spent = 0
        self._deadline = time.monotonic() + control.seconds
        self._search_ends = control.steps
        self._next_check = 0

    def begin_search(self) -> None:
        """Grant the steps of one node's search."""
        self._search_ends = self.spent + self.control.steps
        self._next_check = min(self._next_check, self._search_ends)

    def spend(self, steps: int = 1) -> None:
        self.spent += steps
        if self.spent >= self._next_check:
            if self.spent > self._search_ends:
                raise OutOfBudget
            self.check_clock()
            self._next_check = min(self.spent + _STEPS_BETWEEN_CHECKS, self._search_ends)

    @property
    def overdue(self) -> bool:
        return time.monotonic() > self._deadline

    @property
    def seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    def check_clock(self) -> None:
        self.control.stop_if_cancelled()
        if self.overdue:
            raise OutOfBudget
