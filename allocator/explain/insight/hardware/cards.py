"""Physical cards: partitions that draw on the same counter sets, or name the same parent."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from string import digits
from typing import Any

from allocator.devices.pools import Scope
from allocator.devices.search.bits import connected, union
from allocator.explain.insight.hardware.parts import bar, holders, item_id
from allocator.explain.stock.items import Item
from allocator.pipeline.state import State
from allocator.values import NANO
from allocator.values.prose import listed

_PARENTS = ("parentUUID", "parentDeviceID")
_SLICE_CAPACITY = re.compile(r"memorySlice([0-9]{1,2})")


@dataclass(eq=False)
class Card:
    """`slots` are its numbered slices, and `covers` has for each partition the places of those that it takes."""

    label: str
    source: str
    members: Sequence[Item]
    slots: list[dict[str, Any]]
    covers: dict[str, list[int]]
    bars: list[dict[str, Any]]


def cards(every: Sequence[Item], state: State) -> Iterator[Card]:
    by_scope: dict[Scope, list[Item]] = {}
    by_parent: dict[tuple[str, str], list[Item]] = {}
    for item in every:
        if item.scope and item.scope.uses(item.device):
            by_scope.setdefault(item.scope, []).append(item)
        elif parent := item.text(*_PARENTS):
            by_parent.setdefault((item.block.driver, parent), []).append(item)
    for scope, sharing in by_scope.items():
        yield from (_counted_card(scope, members, state) for members in _linked(scope, sharing))
    yield from (_parent_card(parent, members, state) for (_, parent), members in by_parent.items())


def _linked(scope: Scope, sharing: Sequence[Item]) -> list[list[Item]]:
    """Devices that share a counter set, directly or through others."""
    first = {name: index for index, (name, _) in enumerate(scope.names)}
    groups = connected(sharing, lambda item: union(1 << first[scope.names[i][0]] for i in scope.uses(item.device)))
    return [members for _, members in groups]


def _counted_card(scope: Scope, members: Sequence[Item], state: State) -> Card:
    uses = {item_id(item): scope.uses(item.device) for item in members}
    sets = sorted({scope.names[index][0] for each in uses.values() for index in each})
    counters = [index for index, (name, _) in enumerate(scope.names) if name in sets]
    series, drawn = _series(scope, counters), state.holdings.drawn[scope]

    def name(index: int) -> str:
        return "/".join(scope.names[index][len(sets) == 1 :])

    def held_by(index: int) -> list[str]:
        return holders(state, state.holdings.drawing_on(scope, index))

    return Card(
        listed(sets, 2),
        f"counter set {listed(sets)}",
        members,
        [_slot(name(index), held_by(index)) for index in series],
        {key: [place for place, index in enumerate(series) if each.get(index)] for key, each in uses.items()},
        [bar(name(i), scope.totals[i], drawn[i], held_by(i)) for i in counters if i not in series],
    )


def _series(scope: Scope, counters: Sequence[int]) -> list[int]:
    """The longest family of numbered counters of size 1, such as memory-slice-0 to memory-slice-7."""
    families: dict[str, list[tuple[str, int, int]]] = {}
    for index in counters:
        counter_set, name = scope.names[index]
        stem = name.rstrip(digits)
        if 0 < len(name) - len(stem) < 10 and scope.totals[index].nanos == NANO:
            families.setdefault(stem, []).append((counter_set, int(name[len(stem) :]), index))
    longest = max(families.values(), key=len, default=[])
    return [index for *_, index in sorted(longest)] if len(longest) > 1 else []


def _parent_card(parent: str, members: Sequence[Item], state: State) -> Card:
    covers = {
        item_id(item): sorted(int(found[1]) for found in map(_SLICE_CAPACITY.fullmatch, item.device.capacity) if found)
        for item in members
    }
    slots = [
        _slot(f"memorySlice{n}", holders(state, (c for i in members if n in covers[item_id(i)] for c in i.claims)))
        for n in range(max((n + 1 for each in covers.values() for n in each), default=0))
    ]
    stems = {item.device.name.partition("-mig-")[0] for item in members if "-mig-" in item.device.name}
    return Card(stems.pop() if len(stems) == 1 else f"Card {parent}", f"parent {parent}", members, slots, covers, [])


def _slot(name: str, held_by: list[str]) -> dict[str, Any]:
    return {"name": name, "holders": held_by}
