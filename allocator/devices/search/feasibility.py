"""Whether a set of requests can be met at all.

The answer does not depend on the scheduler's order, so this is free to split, bound and reorder. It is exact.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from allocator.devices.budget import Budget
from allocator.devices.search.bins import pack
from allocator.devices.search.bits import connected, first, positions, union
from allocator.devices.search.ledger import Ledger
from allocator.devices.search.needs import Choice, Need

_SPARE_STEPS = 300
_STEPS_PER_REQUEST = 6
_MOST_REMEMBERED = 200_000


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


def probe(
    needs: Sequence[Need], left: int, ledger: Ledger, shareable: int, options: Sequence[tuple[int, ...]], budget: Budget
) -> bool | None:
    """Whether the needs can all be met, or None if a few steps do not tell."""
    # Tied requests stay together; of the others, the bulkiest and then the choosiest go first.
    ordered = sorted(
        needs,
        key=lambda n: (not n.match_ids, n.match_ids, -ledger.weight(n.cost_table, first(n.mask)), n.mask.bit_count()),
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
        for match_id in need.match_ids:
            mask &= union(values.get(match_id) or options[match_id])
        repeatable = shareable if need.repeat else 0
        while steps > 0 and (mask.bit_count() >= units or mask & repeatable):
            steps -= 1
            bit = mask & -mask
            if rest := ledger.after(left, need.cost_table, bit.bit_length() - 1):
                narrowed = values
                for match_id in need.match_ids:
                    narrowed = {
                        **narrowed,
                        match_id: tuple(m for m in values.get(match_id) or options[match_id] if m & bit),
                    }
                onward = mask if bit & repeatable else mask ^ bit
                if fill(index, units - 1, onward, taken | bit & ~shareable, rest, narrowed):
                    return True
            mask ^= bit
        return False

    found = fill(-1, 0, 0, 0, left, {})
    budget.spend(allowance - steps)
    return found if found or steps > 0 else None


class Feasibility:
    """The exact test of whether requests fit one layout of devices. It remembers answers across like nodes."""

    def __init__(self, size: int, shareable: int, ledger: Ledger, budget: Budget) -> None:
        self._size = size
        self._shareable = shareable
        self._ledger = ledger
        self._budget = budget
        self._options: list[tuple[int, ...]] = []
        self._match_ids: dict[tuple[int, tuple[int, ...]], int] = {}
        self._known: dict[tuple[tuple[Choice, ...], int], bool] = {}

    def match_id(self, constraint: int, options: tuple[int, ...]) -> int:
        """The number of a matchAttribute constraint whose devices must all lie within one of `options`."""
        number = self._match_ids.setdefault((constraint, options), len(self._options))
        if number == len(self._options):
            self._options.append(options)
        return number

    def holds(self, choices: Sequence[Choice], left: int) -> bool:
        self._budget.spend(_STEPS_PER_REQUEST * len(choices))
        if len(choices) == 1 == len(choices[0]):
            need = choices[0][0]
            if not (need.match_ids or need.mask & self._ledger.priced(need.cost_table)):
                return self._enough(need, need.mask)
        tightened = self._tighten(choices, left)
        if not tightened:
            return tightened is not None
        ledger = self._ledger
        if ledger.accounts:
            left &= ledger.guards | union(ledger.reach(n.cost_table, n.mask) for choice in tightened for n in choice)
        key = tightened, left
        answer = self._known.get(key)
        if answer is None:
            if len(self._known) > _MOST_REMEMBERED:
                self._known.clear()
            answer = self._known[key] = self._decide(tightened, left)
        return answer

    def _enough(self, need: Need, mask: int) -> bool:
        return mask.bit_count() >= need.units or bool(need.repeat and mask & self._shareable)

    def _tighten(self, choices: Sequence[Choice], left: int) -> tuple[Choice, ...] | None:
        """Drop the devices, values and alternatives that cannot be used. None if a request is left with nothing."""
        if self._ledger.accounts:
            affordable = self._ledger.affordable
            choices = [tuple([n.within(affordable(left, n.cost_table, n.mask)) for n in choice]) for choice in choices]
        match_ids = [match_id for choice in choices for need in choice for match_id in need.match_ids]
        for match_id in sorted(set(match_ids), key=match_ids.count, reverse=True):
            bound = [choice for choice in choices if all([match_id in need.match_ids for need in choice])]  # noqa: C419
            viable = self._viable(match_id, bound)
            if bound and not viable:
                return None
            allowed, settled = union(viable), match_id if len(viable) == 1 else -1
            choices = [
                tuple([n.within(allowed, settled) if match_id in n.match_ids else n for n in c]) for c in choices
            ]
        alike: dict[Need, int] = {}
        kept: list[Choice] = []
        for choice in choices:
            alive = [need for need in choice if self._enough(need, need.mask)]
            if not alive:
                return None
            need = alive[0]
            if len(alive) == 1 and (need.repeat or need.units == 1 or not need.mask & self._shareable):
                unit = Need(need.mask, 1, need.cost_table, True, need.match_ids)
                alike[unit] = alike.get(unit, 0) + need.units
            else:
                kept.append(tuple(sorted(set(alive))))
        kept += [(unit.times(units),) for unit, units in alike.items()]
        return tuple(sorted(kept))

    def _viable(self, match_id: int, bound: Sequence[Choice]) -> list[int]:
        """The values of a constraint under which each request that it must cover has enough devices."""
        devices = total = 0
        for choice in bound:
            if len(choice) == 1 and not choice[0].mask & self._shareable:
                devices |= choice[0].mask
                total += choice[0].units
        return [
            option
            for option in self._options[match_id]
            if (devices & option).bit_count() >= total
            and all(any(self._enough(need, need.mask & option) for need in choice) for choice in bound)
        ]

    def _decide(self, choices: tuple[Choice, ...], left: int) -> bool:
        needs = [need for choice in choices for need in choice]
        match_ids = Counter(match_id for need in needs for match_id in need.match_ids)
        widest, covered = match_ids.most_common(1)[0] if match_ids else (-1, 0)
        if covered == len(needs):
            return self._by_value(choices, widest, left)
        groups = connected(choices, self._footprint)
        if len(groups) > 1:
            return all(self.holds(group, left) for group in sorted((group for _, group in groups), key=len))
        if not can_match([self._exclusive_share(choice) for choice in choices]):
            return False
        ledger = self._ledger
        if len(needs) > len(choices):
            modest = [(min(choice, key=lambda need: (need.units, -need.mask.bit_count())),) for choice in choices]
            answer = self.holds(modest, left) or self._by_bins(choices, left)
            return self._by_alternative(choices, left) if answer is None else answer
        priced = any(need.mask & ledger.priced(need.cost_table) for need in needs)
        if not priced and not match_ids:
            return True
        answer = probe(needs, left, ledger, self._shareable, self._options, self._budget)
        if answer is not None:
            return answer
        self._budget.spend(2 * sum(need.mask.bit_count() for need in needs))
        wants = [(n.cost_table, n.mask, n.units, self._shareable if n.repeat else 0) for n in needs]
        if priced and not (ledger.could_cover(left, wants) and ledger.could_seat(left, wants, self._shareable)):
            return False
        answer = self._by_bins(choices, left)
        if answer is not None:
            return answer
        return self._by_value(choices, widest, left) if match_ids else self._by_device(needs, left)

    def _footprint(self, choice: Choice) -> int:
        """The exclusive devices, accounts and constraints through which a request can get in another's way."""
        found = 0
        for need in choice:
            shared = (
                self._ledger.reach(need.cost_table, need.mask)
                | union(1 << t for t in need.match_ids) << self._ledger.width
            )
            found |= need.mask & ~self._shareable | shared << self._size
        return found

    def _exclusive_share(self, choice: Choice) -> tuple[int, int]:
        """The exclusive devices that a request may use, and the fewest of them that it must."""
        devices, fewest = 0, choice[0].units
        for need in choice:
            devices |= need.mask
            shareable = (need.mask & self._shareable).bit_count()
            fewest = min(fewest, 0 if shareable and need.repeat else need.units - shareable)
        return devices & ~self._shareable, fewest

    def _by_bins(self, choices: Sequence[Choice], left: int) -> bool | None:
        return pack(choices, self._ledger, self._options, lambda some: self.holds(some, left), self._budget)

    def _by_value(self, choices: Sequence[Choice], match_id: int, left: int) -> bool:
        bound = [choice for choice in choices if all(match_id in need.match_ids for need in choice)]
        return any(
            self.holds(
                [tuple([n.within(option, match_id) if match_id in n.match_ids else n for n in c]) for c in choices],
                left,
            )
            for option in self._viable(match_id, bound)
        )

    def _by_alternative(self, choices: Sequence[Choice], left: int) -> bool:
        settled = [choice for choice in choices if len(choice) == 1]
        undecided: list[Choice] = []
        for choice in choices:
            if len(choice) > 1:
                undecided.append(tuple(need for need in choice if self.holds([*settled, (need,)], left)))
                if not undecided[-1]:
                    return False
        narrowest, *rest = sorted(undecided, key=len)
        return any(
            self.holds([*settled, (need,), *rest], left) for need in sorted(narrowest, key=lambda need: need.units)
        )

    def _by_device(self, needs: Sequence[Need], left: int) -> bool:
        """Try each first device of the most demanding request, but only one of those that are interchangeable."""
        ledger = self._ledger
        index = min(
            range(len(needs)),
            key=lambda i: (needs[i].mask.bit_count(), -ledger.weight(needs[i].cost_table, first(needs[i].mask))),
        )
        need, others = needs[index], [*needs[:index], *needs[index + 1 :]]
        untried, tried = need.mask, set()
        for device in positions(need.mask):
            bit = 1 << device
            shareable = bool(bit & self._shareable)
            likeness = (
                shareable,
                *(ledger.likeness(left, n.cost_table, device) if n.mask & bit else None for n in needs),
            )
            if likeness not in tried:
                tried.add(likeness)
                rest = others if shareable else [other.within(~bit) for other in others]
                if need.units > 1:
                    again = untried if shareable and need.repeat else untried ^ bit
                    rest = [*rest, need.within(again).times(need.units - 1)]
                if self.holds(_each(rest), ledger.after(left, need.cost_table, device)):
                    return True
            untried ^= bit
        return False


def _each(needs: Iterable[Need]) -> list[Choice]:
    return [(need,) for need in needs]
