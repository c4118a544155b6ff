"""Findings about nodes."""

import re
from collections import Counter
from collections.abc import Hashable, Iterator

from allocator.cluster.cluster import Cluster
from allocator.devices.selectors import Selectors, chain
from allocator.devices.slices import nodes_named_by
from allocator.health.devices import current_blocks, slice_names
from allocator.health.occurrence import Occurrence
from allocator.values import NANO
from allocator.values.prose import listed


def _unknown_nodes(cluster: Cluster) -> Iterator[Occurrence]:
    for indexed in current_blocks(cluster):
        if unknown := sorted(name for name in nodes_named_by(indexed.slice) if name not in cluster.table.numbers):
            message = f"ResourceSlice {indexed.slice.name} is for node {listed(unknown)}, which is not in the snapshot."
            yield Occurrence("SliceForUnknownNode", indexed.driver, slice_names([indexed]), message)


def _kind_of(cluster: Cluster, node: int) -> Hashable:
    """Nodes look alike if they have one instance type or, lacking that, the same size and name but for numbers."""
    if instance_type := cluster.table.labels[node].get("node.kubernetes.io/instance-type"):
        return instance_type
    room = cluster.table.allocatable[node]
    stem = re.sub(r"[-_.]?[0-9]+$", "", cluster.table.names[node])
    return stem, room.get("cpu"), round(room.get("memory", 0) / (NANO * 2**32))


def _missing_slices(cluster: Cluster) -> Iterator[Occurrence]:
    names = cluster.table.names
    drivers: list[set[str]] = [set() for _ in names]
    for indexed in cluster.inventory.indexed_slices:
        if indexed.slice.spec.node_name in cluster.table.numbers:
            drivers[cluster.table.numbers[indexed.slice.spec.node_name]].add(indexed.driver)
    kinds: dict[Hashable, list[int]] = {}
    for node in range(len(names)):
        kinds.setdefault(_kind_of(cluster, node), []).append(node)
    for alike in kinds.values():
        for driver, count in sorted(Counter(driver for node in alike for driver in drivers[node]).items()):
            if 2 * count >= len(alike) > count:
                peers = listed(names[node] for node in alike if driver in drivers[node])
                for node in alike:
                    if driver not in drivers[node]:
                        message = f"Node {names[node]} has no ResourceSlice from {driver}, unlike {peers}."
                        yield Occurrence("NodeWithoutSlices", driver, (f"Node {names[node]}",), message)


def _plugin_overlap(cluster: Cluster) -> Iterator[Occurrence]:
    selectors = Selectors(cluster.profile)
    classes = {
        each.spec.extended_resource_name: tuple(map(selectors.of, each.spec.selectors))
        for each in cluster.classes.values()
    }
    for name, room, view in zip(cluster.table.names, cluster.table.allocatable, cluster.inventory.views, strict=True):
        for resource in [resource for resource, amount in room.items() if "/" in resource and amount]:
            domain, _, kind = resource.partition("/")
            # nvidia.com/gpu and nvidia.com/mig-1g.5gb go with gpu.nvidia.com, gpu.intel.com/i915 with gpu.intel.com.
            kin = (domain, f"{kind}.{domain}", f"gpu.{domain}" if kind.startswith(("mig-", "gpu.")) else "")
            local = (indexed for indexed in view.indexed_slices if indexed.slice.spec.node_name)
            for indexed in local:
                if indexed.driver in kin or (resource in classes and chain(classes[resource], indexed).true):
                    offer = f"Node {name} offers {room[resource] // NANO} {resource} through a device plugin"
                    message = f"{offer}, and devices of {indexed.driver} through DRA."
                    yield Occurrence(
                        "DevicePluginOverlap", resource, (f"Node {name}", *slice_names([indexed])), message
                    )
                    break


def _not_ready(cluster: Cluster) -> Iterator[Occurrence]:
    for number in sorted(cluster.table.not_ready):
        name, indexed_slices = cluster.table.names[number], cluster.inventory.views[number].indexed_slices
        has_devices = any(indexed.slice.spec.node_name and indexed.devices for indexed in indexed_slices)
        message = f"Node {name} is not ready{', so no pod can use its devices' if has_devices else ''}."
        yield Occurrence("NodeNotReady", str(has_devices), (f"Node {name}",), message)


CHECKS = (_unknown_nodes, _not_ready, _missing_slices, _plugin_overlap)
