"""All the devices that a cluster publishes, and which nodes see them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence

from allocator.devices.attributes import Name
from allocator.devices.blocks import Column, IndexedSlice, PoolId, SliceIndexer
from allocator.devices.pools import CounterScope, Pool, PoolMaker
from allocator.devices.selectors import Selectors
from allocator.devices.taints import effective_taints
from allocator.devices.views import NodeDevices
from allocator.kube import Objects, Profile
from allocator.kube.placement import NodeSelector
from allocator.kube.releases import Behaviour
from allocator.kube.resource import Device, ResourceSliceSpec

SelectNodes = Callable[[NodeSelector], Iterable[int]]
"""The numbers of the nodes that a selector matches. Raises ValueError if the scheduler could not parse it."""
PROJECTED = "~"
"""Starts the name of a slice that a node yet to be launched would publish. Such slices are offered last."""


class Inventory:
    """All the published devices, by pool and by node.

    Immutable once built. `views` has an entry for each node, and `fault` fails every allocation if it is set.
    `twin_counter_pool` and `broken_counter_pool` name a pool that triggers a defect of the scheduler, if there is one.
    """

    def __init__(self, objects: Objects, profile: Profile, nodes: Mapping[str, int], select: SelectNodes) -> None:
        self.profile = profile
        self.fault = ""
        self._nodes = nodes
        self._select = select
        self.blocks = _blocks(objects, profile)
        self.shapes = [block.shape for block in self.blocks]
        self.published: dict[PoolId, list[IndexedSlice]] = {}
        self._columns: dict[Name, dict[int, Column]] = {}
        for block in self.blocks:
            for name, column in block.columns.items():
                self._columns.setdefault(name, {})[block.number] = column
            self.published.setdefault(block.pool, []).append(block)
        self._pools = PoolMaker(self.published, profile)
        self.views = self._views()
        self.pools = {pool: self._pools.whole(pool) for pool in self.published}
        self.scopes_of: dict[IndexedSlice, list[CounterScope]] = {}
        for scope in self._pools.scopes:
            for block in scope.blocks:
                self.scopes_of.setdefault(block, []).append(scope)
        self.seen_from: dict[IndexedSlice, list[int]] = {block: [] for block in self.blocks}
        for node, view in enumerate(self.views):
            for pool in view.pools:
                for block in pool.blocks:
                    self.seen_from[block].append(node)
        self.sees_invalid_pool = frozenset(
            node for node, view in enumerate(self.views) if any(pool.status == "invalid" for pool in view.pools)
        )
        counted = {block.pool: None for block in self.blocks if block.slice.spec.shared_counters}
        names = Counter(name for _, name in counted)
        self.twin_counter_pool = next((name for name, drivers in names.items() if drivers > 1), "")
        self.broken_counter_pool = next(("/".join(id_) for id_ in counted if self.pools[id_].status != "ready"), "")

    def columns(self, name: Name) -> list[Column | None]:
        """One attribute's column in each block."""
        return list(map(self._columns.get(name, {}).get, range(len(self.blocks))))

    def nodes_affected_by(self, blocks: Iterable[IndexedSlice]) -> set[int]:
        """The nodes whose allocations may change when devices of these blocks are taken or released."""
        linked = {other for b in blocks for scope in self.scopes_of.get(b, ()) for other in scope.blocks}
        return {node for block in linked.union(blocks) for node in self.seen_from[block]}

    def _views(self) -> list[NodeDevices]:
        visible: list[dict[PoolId, list[IndexedSlice]]] = [{} for _ in self._nodes]
        reach: list[dict[IndexedSlice, int]] = [{} for _ in self._nodes]
        for block in self.blocks:
            spec = block.slice.spec
            if self._ignored(spec):
                continue
            nodes = self._served_by(spec, block)
            if spec.per_device_node_selection:
                masks: dict[int, int] = {}
                for place, device in enumerate(block.devices):
                    for node in self._served_by(device, block):
                        masks[node] = reach[node][block] = masks.get(node, 0) | 1 << place
                nodes = masks
            for node in nodes:
                visible[node].setdefault(block.pool, []).append(block)
        layouts: dict[Hashable, int] = {}
        return [NodeDevices(self._ordered(seen), masks, layouts) for seen, masks in zip(visible, reach, strict=True)]

    def _ignored(self, spec: ResourceSliceSpec) -> bool:
        if self.profile.on("DRAPartitionableDevices"):
            return False
        return spec.per_device_node_selection or (
            bool(spec.shared_counters) and self.profile.has(Behaviour.COUNTERS_PER_POOL)
        )

    def _served_by(self, source: ResourceSliceSpec | Device, block: IndexedSlice) -> Iterable[int]:
        if source.node_name:
            return (self._nodes[source.node_name],) if source.node_name in self._nodes else ()
        if source.all_nodes:
            return range(len(self._nodes))
        try:
            return self._select(source.node_selector) if source.node_selector else ()
        except ValueError as error:
            self.fault = f"failed to perform node selection for slice {block.slice.name}: {error}"
            return ()

    def _ordered(self, visible: Mapping[PoolId, Sequence[IndexedSlice]]) -> list[Pool]:
        pools = [pool for blocks in visible.values() if (pool := self._pools.seen_as(tuple(blocks)))]
        if len(pools) > 1 and not self.profile.uses_basic_allocator:
            pools.sort(key=lambda pool: any(block.binding for block in pool.blocks))
        return pools


def _blocks(objects: Objects, profile: Profile) -> list[IndexedSlice]:
    """The slices in the order of the search: by driver, pool and name."""
    maker, selectors = SliceIndexer(profile.on("DRAListTypeAttributes")), Selectors(profile)
    classes = {each.name: each for each in objects.classes}
    ordered = sorted(objects.slices, key=lambda each: (each.spec.driver, each.spec.pool.name, each.metadata.name))
    ordered.sort(key=lambda each: each.metadata.name.startswith(PROJECTED))
    blocks = [maker.start(number, published) for number, published in enumerate(ordered)]
    for block in blocks:
        maker.finish(block, effective_taints(block, objects.taint_rules, classes, selectors, profile))
    return blocks
