"""Every device of a current pool, with its state."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from allocator.devices.attributes import plain_value
from allocator.devices.blocks import Block
from allocator.devices.pools import Pool, Scope
from allocator.devices.selectors import Selectors, chain
from allocator.kube.resource import Device
from allocator.kube.taints import taint_text
from allocator.pipeline.cluster import Cluster

State = Literal["free", "held", "shared", "blocked", "tainted", "unusable"]
_PRODUCT_ATTRIBUTES = ("productName", "model", "pciDevice", "tpuGen", "family")


@dataclass(frozen=True, slots=True)
class Item:
    """A device is `blocked` when its counters are used up. `node` is empty for one that serves several nodes."""

    block: Block
    place: int
    scope: Scope | None
    node: str
    product: str
    classes: tuple[str, ...]
    state: State
    reason: str
    claims: tuple[str, ...]

    @property
    def device(self) -> Device:
        return self.block.devices[self.place]

    def text(self, *names: str) -> str:
        return attribute_text(self.block, self.place, names)


def attribute_text(block: Block, place: int, names: tuple[str, ...]) -> str:
    """The first of these attributes of the driver's own that the device has."""
    for name in names:
        if attribute := block.attribute((block.driver, name), place):
            return str(plain_value(attribute))
    return ""


def items(cluster: Cluster) -> Iterator[Item]:
    compiled = Selectors(cluster.profile)
    classes = {name: tuple(map(compiled.of, each.spec.selectors)) for name, each in sorted(cluster.classes.items())}
    for pool in cluster.inventory.pools.values():
        for block in pool.blocks:
            members = {name: mask for name, selectors in classes.items() if (mask := chain(selectors, block).true)}
            for place, device in enumerate(block.devices):
                holds = cluster.state.holdings.on(block, place)
                node = block.slice.spec.node_name or device.node_name
                state: tuple[State, str]
                if holds:
                    state = "held" if any(hold.share is None for hold in holds) else "shared", ""
                else:
                    state = _unallocated(cluster, pool, block, place, node)
                yield Item(
                    block,
                    place,
                    pool.scopes.get(block) if device.consumes_counters else None,
                    node,
                    attribute_text(block, place, _PRODUCT_ATTRIBUTES) or block.driver,
                    tuple([name for name, mask in members.items() if mask >> place & 1]),
                    *state,
                    tuple(dict.fromkeys(hold.claim for hold in holds)),
                )


def _unallocated(cluster: Cluster, pool: Pool, block: Block, place: int, node: str) -> tuple[State, str]:
    device, profile, table = block.devices[place], cluster.profile, cluster.table
    if not pool.usable:
        return "unusable", f"its pool is {pool.status}"
    seen_from = cluster.inventory.seen_from[block]
    if not seen_from or (node and node not in table.numbers):
        return "unusable", "no node of the snapshot can use it"
    if table.not_ready and table.not_ready.issuperset([table.numbers[node]] if node else seen_from):
        return "unusable", "its node is not ready" if node else "no node that can use it is ready"
    if node and table.nodes[table.numbers[node]].spec.unschedulable:
        return "unusable", "its node is cordoned"
    if block.unreadable >> place & 1:
        return "unusable", "selectors fail on one of its attributes"
    if device.consumes_counters and not profile.on("DRAPartitionableDevices"):
        return "unusable", "DRAPartitionableDevices is off"
    if device.binding_conditions and not profile.on("DRADeviceBindingConditions"):
        return "unusable", "DRADeviceBindingConditions is off"
    if block.taints[place]:
        return "tainted", ", ".join(map(taint_text, block.taints[place]))
    if device.consumes_counters and (scope := pool.scopes.get(block)):
        uses = scope.uses(device)
        for index, (total, drawn) in enumerate(zip(scope.totals, cluster.state.holdings.drawn[scope], strict=True)):
            if drawn + uses.get(index, 0) > total.nanos:
                return "blocked", "counter {1} of {0} is used up".format(*scope.names[index])
    return "free", ""
