"""The devices that one node can use, each described for a picture."""

from __future__ import annotations

import copy
from collections.abc import Iterable
from typing import Any

from allocator.devices.attributes import Name, elements, plain_value
from allocator.explain.insight.members import device_id
from allocator.explain.likeness import value_text
from allocator.explain.stock.items import Item, items
from allocator.kube.taints import taint_text
from allocator.pipeline.cluster import Cluster
from allocator.pipeline.state import State
from allocator.values import Quantity

_KINDS = {"gpu": "GPU", "tpu": "TPU", "cpu": "CPU", "net": "NIC", "nic": "NIC"}


def node_items(cluster: Cluster, state: State, node: int) -> list[Item]:
    """The devices in a node's reach under this state, in the scheduler's order."""
    view = cluster.inventory.views[node]
    seen = copy.copy(cluster)
    seen.state, seen.inventory = state, copy.copy(cluster.inventory)
    seen.inventory.pools = {pool.id: pool for pool in view.pools}
    return [item for position, item in enumerate(items(seen)) if view.reachable >> position & 1]


def item_id(item: Item) -> str:
    return device_id(item.block, item.place)


def values(item: Item, name: Name) -> tuple[str, ...]:
    """An attribute's values as text: none, one, or those of a list."""
    attribute = item.block.attribute(name, item.place)
    return tuple(dict.fromkeys(value_text(value) for _, value in elements(attribute))) if attribute else ()


def holders(state: State, claims: Iterable[str]) -> list[str]:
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


def device_dict(item: Item, state: State) -> dict[str, Any]:
    device, block = item.device, item.block
    return {
        "id": item_id(item),
        "driver": block.driver,
        "pool": block.pool[1],
        "name": device.name,
        "kind": next((_KINDS[word] for word in block.driver.split(".")[:2] if word in _KINDS), ""),
        "product": item.product,
        "profile": item.text("profile", "partitionProfile"),
        "classes": list(item.classes),
        "state": item.state,
        "reason": item.reason,
        "claims": list(item.claims),
        "holders": holders(state, item.claims),
        "attributes": {name: plain_value(value) for name, value in device.attributes.items()},
        "capacity": {name: str(each.value) for name, each in device.capacity.items()},
        "bars": _capacity_bars(item, state) if device.allow_multiple_allocations else [],
        "taints": list(map(taint_text, block.taints[item.place])),
        "network": not item.node,
        "slots": [],
        "inferred": "",
        "answer": None,
    }


def _capacity_bars(item: Item, state: State) -> list[dict[str, Any]]:
    holds, bars = state.holdings.on(item.block, item.place), []
    for name, capacity in item.device.capacity.items():
        taken = [(h.claim, capacity.value.nanos if h.share is None else h.share.get(name, 0)) for h in holds]
        claims = (claim for claim, amount in taken if amount)
        bars.append(bar(name, capacity.value, sum(amount for _, amount in taken), holders(state, claims)))
    return bars
