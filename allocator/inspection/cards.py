"""A node's devices as its topology shows them, and the cards that partitions belong to."""

from __future__ import annotations

import copy
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from string import digits
from typing import Any

from allocator.cluster.cluster import Cluster
from allocator.cluster.state import ClusterState
from allocator.devices.pools import CounterScope
from allocator.devices.search.bits import connected, union
from allocator.devices.slices import Name, elements
from allocator.explain.suggestions import value_text
from allocator.inspection.devices import Item, device_id, items
from allocator.inspection.inventory import device_row
from allocator.report.records import to_json
from allocator.values import NANO, Quantity
from allocator.values.prose import listed

_KINDS = {"gpu": "GPU", "tpu": "TPU", "cpu": "CPU", "net": "NIC", "nic": "NIC"}
_PARENTS = ("parentUUID", "parentDeviceID")
_SLICE_CAPACITY = re.compile(r"memorySlice([0-9]{1,2})")


def node_items(cluster: Cluster, state: ClusterState, node: int) -> list[Item]:
    """The devices in a node's reach under this state, in the scheduler's order."""
    view = cluster.inventory.views[node]
    seen = copy.copy(cluster)
    seen.state, seen.inventory = state, copy.copy(cluster.inventory)
    seen.inventory.pools = {pool.id: pool for pool in view.pools}
    return [item for position, item in enumerate(items(seen)) if view.reachable >> position & 1]


def item_id(item: Item) -> str:
    return device_id(item.indexed, item.place)


def values(item: Item, name: Name) -> tuple[str, ...]:
    """An attribute's values as text: none, one, or those of a list."""
    attribute = item.indexed.attribute(name, item.place)
    return tuple(dict.fromkeys(value_text(value) for _, value in elements(attribute))) if attribute else ()


def holders(state: ClusterState, claims: Iterable[str]) -> list[str]:
    """The pods that use these claims; a claim that none uses stands for itself."""
    return list(dict.fromkeys(user for claim in claims for user in state.users.get(claim) or [f"claim {claim}"]))


def bar(name: str, total: Quantity, used: int, held_by: list[str]) -> dict[str, Any]:
    """How much of a capacity or counter is taken. `used` is in billionths."""
    return {
        "name": name,
        "used": str(Quantity(used, total.style)),
        "total": str(total),
        "share": min(max(used / total.nanos, 0.0), 1.0) if total.nanos > 0 else 0.0,
        "holders": held_by,
    }


def device_dict(item: Item, state: ClusterState) -> dict[str, Any]:
    row = {key: value for key, value in to_json(device_row(item)).items() if key != "node"}
    return row | {
        "id": item_id(item),
        "kind": next((_KINDS[word] for word in item.indexed.driver.split(".")[:2] if word in _KINDS), ""),
        "profile": item.text("profile", "partitionProfile"),
        "holders": holders(state, item.claims),
        "bars": _capacity_bars(item, state) if item.device.allow_multiple_allocations else [],
        "remarks": list(_remarks(item)),
        "network": not item.node,
        "slots": [],
        "inferred": "",
        "answer": None,
    }


def _remarks(item: Item) -> Iterator[str]:
    """What limits the device's use, beyond its attributes, capacities and taints."""
    for use in item.device.consumes_counters:
        if use.compatibility_groups:
            yield f"Compatibility groups on {use.counter_set}: {', '.join(use.compatibility_groups)}"
    for name, taken in item.device.node_allocatable_resources.items():
        mapping, overhead, parts = taken.mapping, taken.overhead, []
        if mapping and mapping.capacity_key:
            parts.append(f"{mapping.capacity_multiplier} for each unit of {mapping.capacity_key}")
        elif mapping:
            parts.append(str(mapping.device_multiplier))
        if overhead:
            parts.append(f"{overhead.per_pod} for the pod and {overhead.per_container} for each container")
        yield f"Takes of the node's {name}: {', and '.join(parts)}"
    if skipped := item.indexed.slice.spec.skip_node_operations:
        yield f"Skips the node operations {', '.join(skipped)}"


def _capacity_bars(item: Item, state: ClusterState) -> list[dict[str, Any]]:
    holds, bars = state.allocated_state.on(item.indexed, item.place), []
    for name, capacity in item.device.capacity.items():
        taken = [(h.claim, capacity.value.nanos if h.share is None else h.share.get(name, 0)) for h in holds]
        claims = (claim for claim, amount in taken if amount)
        bars.append(bar(name, capacity.value, sum(amount for _, amount in taken), holders(state, claims)))
    return bars


@dataclass(eq=False)
class Card:
    """A card with partitions.

    `slots` are its numbered slices, and `covers` has for each partition the places of those that it takes.
    """

    label: str
    source: str
    members: Sequence[Item]
    slots: list[dict[str, Any]]
    covers: dict[str, list[int]]
    bars: list[dict[str, Any]]


def cards(every: Sequence[Item], state: ClusterState) -> Iterator[Card]:
    by_scope: dict[CounterScope, list[Item]] = {}
    by_parent: dict[tuple[str, str], list[Item]] = {}
    for item in every:
        if item.scope and item.scope.uses(item.device):
            by_scope.setdefault(item.scope, []).append(item)
        elif parent := item.text(*_PARENTS):
            by_parent.setdefault((item.indexed.driver, parent), []).append(item)
    for scope, sharing in by_scope.items():
        yield from (_counted_card(scope, members, state) for members in _linked(scope, sharing))
    yield from (_parent_card(parent, members, state) for (_, parent), members in by_parent.items())


def _linked(scope: CounterScope, sharing: Sequence[Item]) -> list[list[Item]]:
    """Devices that share a counter set, directly or through others."""
    first = {name: index for index, (name, _) in enumerate(scope.names)}
    groups = connected(sharing, lambda item: union(1 << first[scope.names[i][0]] for i in scope.uses(item.device)))
    return [members for _, members in groups]


def _counted_card(scope: CounterScope, members: Sequence[Item], state: ClusterState) -> Card:
    uses = {item_id(item): scope.uses(item.device) for item in members}
    sets = sorted({scope.names[index][0] for each in uses.values() for index in each})
    counters = [index for index, (name, _) in enumerate(scope.names) if name in sets]
    series, drawn = _series(scope, counters), state.allocated_state.drawn[scope]

    def name(index: int) -> str:
        return "/".join(scope.names[index][len(sets) == 1 :])

    def held_by(index: int) -> list[str]:
        return holders(state, state.allocated_state.drawing_on(scope, index))

    return Card(
        listed(sets, 2),
        f"counter set {listed(sets)}",
        members,
        [_slot(name(index), held_by(index)) for index in series],
        {key: [place for place, index in enumerate(series) if each.get(index)] for key, each in uses.items()},
        [bar(name(i), scope.totals[i], drawn[i], held_by(i)) for i in counters if i not in series],
    )


def _series(scope: CounterScope, counters: Sequence[int]) -> list[int]:
    """The longest family of numbered counters of size 1, such as memory-slice-0 to memory-slice-7."""
    families: dict[str, list[tuple[str, int, int]]] = {}
    for index in counters:
        counter_set, name = scope.names[index]
        stem = name.rstrip(digits)
        if 0 < len(name) - len(stem) < 10 and scope.totals[index].nanos == NANO:
            families.setdefault(stem, []).append((counter_set, int(name[len(stem) :]), index))
    longest = max(families.values(), key=len, default=[])
    return [index for *_, index in sorted(longest)] if len(longest) > 1 else []


def _parent_card(parent: str, members: Sequence[Item], state: ClusterState) -> Card:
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
