"""Whether requests can each have their own devices, counting nothing else."""

from __future__ import annotations

from collections.abc import Sequence


def can_match(wants: Sequence[tuple[int, int]]) -> bool:
    """Can every (candidates, count) get that many devices, with none given twice? Uses augmenting paths."""
    owned = [0] * len(wants)
    free = -1

    def gain(who: int, asked: set[int]) -> bool:
        nonlocal free
        asked.add(who)
        candidates = wants[who][0]
        if spare := candidates & free:
            owned[who] |= spare & -spare
            free ^= spare & -spare
            return True
        for other in range(len(wants)):
            if other not in asked and owned[other] & candidates and gain(other, asked):
                offered = owned[other] & candidates
                owned[other] ^= offered & -offered
                owned[who] |= offered & -offered
                return True
        return False

    return all(gain(who, set()) for who, (_, count) in enumerate(wants) for _ in range(count))
