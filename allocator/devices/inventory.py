"""All the devices that a cluster publishes, and which nodes see them."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence

from allocator.devices.node_devices import NodeDevices
from allocator.devices.pools import CounterScope, Pool, PoolMaker, generation_of
from allocator.devices.selectors import Selectors
from allocator.devices.slices import Column, IndexedSlice, Name, PoolId, SliceIndexer
from allocator.devices.taints import effective_taints
from allocator.kube import Objects, Profile
from allocator.kube.placement import NodeSelector
from allocator.kube.resource import Device, DeviceRequestAllocationResult, ResourceSliceSpec
from allocator.values.caches import BoundedCache
from allocator.values.releases import Behaviour

SelectNodes = Callable[[NodeSelector], Iterable[int]]
"""The numbers of the nodes that a selector matches. Raises ValueError if the scheduler could not parse it."""
OPTIONAL_OPERATIONS = "DRAOptionalNodeOperations"
"""A gate, and the feature that a node declares for it."""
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
        self.indexed_slices = _indexed_slices(objects, profile)
        self._kinds: BoundedCache[list[int]] = BoundedCache()
        self.published: dict[PoolId, list[IndexedSlice]] = {}
        self._columns: dict[Name, dict[int, Column]] = {}
        for indexed in self.indexed_slices:
            for name, column in indexed.columns.items():
                self._columns.setdefault(name, {})[indexed.number] = column
            self.published.setdefault(indexed.pool, []).append(indexed)
        self.may_skip_operations = frozenset(
            nodes[each.name]
            for each in (objects.nodes if profile.on(OPTIONAL_OPERATIONS) else ())
            if OPTIONAL_OPERATIONS in each.status.declared_features and each.name in nodes
        )
        self.has_node_allocatable = profile.on("DRANodeAllocatableResources") and any(
            device.node_allocatable_resources for indexed in self.indexed_slices for device in indexed.devices
        )
        self._pools = PoolMaker(self.published, profile)
        self.views = self._views()
        self.pools = {pool: self._pools.whole(pool) for pool in self.published}
        self.scopes_of: dict[IndexedSlice, list[CounterScope]] = {}
        for scope in self._pools.scopes:
            for indexed in scope.indexed_slices:
                self.scopes_of.setdefault(indexed, []).append(scope)
        self.seen_from: dict[IndexedSlice, list[int]] = {indexed: [] for indexed in self.indexed_slices}
        for node, view in enumerate(self.views):
            for pool in view.pools:
                for indexed in pool.indexed_slices:
                    self.seen_from[indexed].append(node)
        self.sees_invalid_pool = frozenset(
            node for node, view in enumerate(self.views) if any(pool.status == "invalid" for pool in view.pools)
        )
        counted = {indexed.pool: None for indexed in self.indexed_slices if indexed.slice.spec.shared_counters}
        names = Counter(name for _, name in counted)
        self.twin_counter_pool = next((name for name, drivers in names.items() if drivers > 1), "")
        self.broken_counter_pool = next(("/".join(id_) for id_ in counted if self.pools[id_].status != "ready"), "")

    def columns(self, name: Name) -> list[Column | None]:
        """One attribute's column in each slice."""
        return list(map(self._columns.get(name, {}).get, range(len(self.indexed_slices))))

    def kinds(self, names: frozenset[Name] | None) -> list[int]:
        """For each slice a number that is equal where its shape and these attributes are. None stands for all."""

        def find() -> list[int]:
            slices, numbers = self.indexed_slices, dict[Hashable, int]()
            rows: Iterable[Hashable] = ((each.shape, *each.columns.items()) for each in slices)
            if names is not None:
                rows = zip([each.shape for each in slices], *map(self.columns, names), strict=True)
            return [numbers.setdefault(row, len(numbers)) for row in rows]

        return self._kinds.get(names, find)

    def device(self, result: DeviceRequestAllocationResult) -> Device | None:
        """As its newest slice has it; None if it is no longer published."""
        slices = sorted(self.published.get((result.driver, result.pool), ()), key=generation_of, reverse=True)
        return next((each.devices[place] for each in slices for place in each.places.get(result.device, ())), None)

    def nodes_affected_by(self, indexed_slices: Iterable[IndexedSlice]) -> set[int]:
        """The nodes whose allocations may change when devices of these slices are taken or released."""
        linked = {
            other for b in indexed_slices for scope in self.scopes_of.get(b, ()) for other in scope.indexed_slices
        }
        return {node for indexed in linked.union(indexed_slices) for node in self.seen_from[indexed]}

    def _views(self) -> list[NodeDevices]:
        visible: list[dict[PoolId, list[IndexedSlice]]] = [{} for _ in self._nodes]
        reach: list[dict[IndexedSlice, int]] = [{} for _ in self._nodes]
        for indexed in self.indexed_slices:
            spec = indexed.slice.spec
            if self._ignored(spec):
                continue
            nodes = self._served_by(spec, indexed)
            if spec.per_device_node_selection:
                masks: dict[int, int] = {}
                for place, device in enumerate(indexed.devices):
                    for node in self._served_by(device, indexed):
                        masks[node] = reach[node][indexed] = masks.get(node, 0) | 1 << place
                nodes = masks
            for node in nodes:
                visible[node].setdefault(indexed.pool, []).append(indexed)
        layouts: dict[Hashable, int] = {}
        return [
            NodeDevices(self._ordered(seen), masks, node in self.may_skip_operations, layouts)
            for node, (seen, masks) in enumerate(zip(visible, reach, strict=True))
        ]

    def _ignored(self, spec: ResourceSliceSpec) -> bool:
        if self.profile.on("DRAPartitionableDevices"):
            return False
        return spec.per_device_node_selection or (
            bool(spec.shared_counters) and self.profile.has(Behaviour.COUNTERS_PER_POOL)
        )

    def _served_by(self, source: ResourceSliceSpec | Device, indexed: IndexedSlice) -> Iterable[int]:
        if source.node_name:
            return (self._nodes[source.node_name],) if source.node_name in self._nodes else ()
        if source.all_nodes:
            return range(len(self._nodes))
        try:
            return self._select(source.node_selector) if source.node_selector else ()
        except ValueError as error:
            self.fault = f"failed to perform node selection for slice {indexed.slice.name}: {error}"
            return ()

    def _ordered(self, visible: Mapping[PoolId, Sequence[IndexedSlice]]) -> list[Pool]:
        pools = [pool for indexed_slices in visible.values() if (pool := self._pools.seen_as(tuple(indexed_slices)))]
        if len(pools) > 1 and not self.profile.uses_basic_allocator:
            pools.sort(key=lambda pool: any(indexed.binding for indexed in pool.indexed_slices))
        return pools


def _indexed_slices(objects: Objects, profile: Profile) -> list[IndexedSlice]:
    """The slices in the order of the search: by driver, pool and name."""
    maker, selectors = SliceIndexer(profile.reads_lists), Selectors(profile)
    classes = {each.name: each for each in objects.classes}
    ordered = sorted(objects.slices, key=lambda each: (each.spec.driver, each.spec.pool.name, each.metadata.name))
    ordered.sort(key=lambda each: each.metadata.name.startswith(PROJECTED))
    indexed_slices = [maker.start(number, published) for number, published in enumerate(ordered)]
    for indexed in indexed_slices:
        maker.finish(indexed, effective_taints(indexed, objects.taint_rules, classes, selectors, profile))
    return indexed_slices
