"""What is still to be picked, in a form that no longer depends on the order of picking."""

from __future__ import annotations

from typing import NamedTuple


class Need(NamedTuple):
    """A request as the feasibility test sees it: `units` devices out of `mask`.

    With `repeat`, a shareable device may be taken more than once. `match_ids` number its matchAttribute constraints.
    Feasibility resolves each to one set of devices for each possible common value.
    """

    mask: int
    units: int
    cost_table: int
    repeat: bool
    match_ids: tuple[int, ...]

    def within(self, mask: int, without_match: int = -1) -> Need:
        match_ids = (
            tuple(match_id for match_id in self.match_ids if match_id != without_match)
            if without_match >= 0
            else self.match_ids
        )
        return Need(self.mask & mask, self.units, self.cost_table, self.repeat, match_ids)

    def times(self, units: int) -> Need:
        return Need(self.mask, units, self.cost_table, self.repeat, self.match_ids)


Choice = tuple[Need, ...]
"""A request: any one of these needs will do."""
