"""A short plain search, which settles the easy cases before any analysis is paid for."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from allocator.devices.budget import Budget
from allocator.devices.search.bits import first, union
from allocator.devices.search.ledger import Ledger
from allocator.devices.search.needs import Need

_SPARE_STEPS = 300


def probe(
    needs: Sequence[Need],
    left: int,
    ledger: Ledger,
    shareable: int,
    options: Sequence[tuple[int, ...]],
    budget: Budget,
) -> bool | None:
    """Whether the needs can all be met, or None if a few steps do not tell."""
    # Tied requests stay together; of the others, the bulkiest and then the choosiest go first.
    ordered = sorted(
        needs, key=lambda n: (not n.ties, n.ties, -ledger.weight(n.tariff, first(n.mask)), n.mask.bit_count())
    )
    allowance = steps = _SPARE_STEPS + sum(need.mask.bit_count() + need.units for need in needs)

    def fill(index: int, units: int, mask: int, taken: int, left: int, values: Mapping[int, tuple[int, ...]]) -> bool:
        nonlocal steps
        if not units:
            index += 1
            if index == len(ordered):
                return True
            units, mask = ordered[index].units, ordered[index].mask & ~taken
        need = ordered[index]
        for tie in need.ties:
            mask &= union(values.get(tie) or options[tie])
        repeatable = shareable if need.repeat else 0
        while steps > 0 and (mask.bit_count() >= units or mask & repeatable):
            steps -= 1
            bit = mask & -mask
            if rest := ledger.after(left, need.tariff, bit.bit_length() - 1):
                narrowed = values
                for tie in need.ties:
                    narrowed = {**narrowed, tie: tuple(m for m in values.get(tie) or options[tie] if m & bit)}
                onward = mask if bit & repeatable else mask ^ bit
                if fill(index, units - 1, onward, taken | bit & ~shareable, rest, narrowed):
                    return True
            mask ^= bit
        return False

    found = fill(-1, 0, 0, 0, left, {})
    budget.spend(allowance - steps)
    return found if found or steps > 0 else None
