"""Sets of devices: all that are current, and those of each class."""

from __future__ import annotations

from allocator.devices.blocks import Block
from allocator.devices.selectors import Selectors, Verdicts, chain
from allocator.explain.insight.memo import per_cluster
from allocator.explain.likeness import Devices
from allocator.pipeline.cluster import Cluster


def device_id(block: Block, place: int) -> str:
    return "/".join((*block.pool, block.devices[place].name))


def node_of(block: Block, place: int) -> str | None:
    """None for a device that serves several nodes."""
    return block.slice.spec.node_name or block.devices[place].node_name or None


@per_cluster
def current_devices(cluster: Cluster) -> Devices:
    blocks = (block for pool in cluster.inventory.pools.values() for block in pool.blocks)
    return {block: (1 << len(block.devices)) - 1 for block in blocks if block.devices}


@per_cluster
def class_verdicts(cluster: Cluster) -> dict[str, dict[Block, Verdicts]]:
    """For each class, the blocks in which it selects a device or fails on one."""
    compiled, found = Selectors(cluster.profile), {}
    for name, device_class in sorted(cluster.classes.items()):
        selectors = tuple(map(compiled.of, device_class.spec.selectors))
        found[name] = {block: each for block in current_devices(cluster) if any(each := chain(selectors, block))}
    return found


def class_devices(cluster: Cluster, name: str | None) -> Devices:
    """The devices of a class, or all of them."""
    if name is None:
        return current_devices(cluster)
    return {block: each.true for block, each in class_verdicts(cluster)[name].items() if each.true}
