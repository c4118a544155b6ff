"""What is still to be picked, in a form that no longer depends on the order of picking."""

from __future__ import annotations

from typing import NamedTuple


class Need(NamedTuple):
    """`units` devices out of `mask`.

    With `repeat`, a shareable device may be taken more than once. `ties` are its matchAttribute constraints, as
    numbers that the Feasibility resolves to one set of devices for each possible common value.
    """

    mask: int
    units: int
    tariff: int
    repeat: bool
    ties: tuple[int, ...]

    def within(self, mask: int, without_tie: int = -1) -> Need:
        ties = tuple(tie for tie in self.ties if tie != without_tie) if without_tie >= 0 else self.ties
        return Need(self.mask & mask, self.units, self.tariff, self.repeat, ties)

    def times(self, units: int) -> Need:
        return Need(self.mask, units, self.tariff, self.repeat, self.ties)


Choice = tuple[Need, ...]
"""A request: any one of these needs will do."""
