"""Findings about nodes."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator

from allocator.cluster.cluster import Cluster, per_cluster
from allocator.devices.selectors import Selectors
from allocator.devices.slices import IndexedSlice, nodes_named_by
from allocator.health.devices import current_blocks, parent_of, slice_names
from allocator.health.occurrence import Occurrence
from allocator.scheduler.device_plugins import offered_twice
from allocator.values import NANO
from allocator.values.prose import agree, listed, plural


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


@per_cluster
def alike_nodes(cluster: Cluster) -> list[list[int]]:
    kinds: dict[Hashable, list[int]] = {}
    for node in range(len(cluster.table)):
        kinds.setdefault(_kind_of(cluster, node), []).append(node)
    return list(kinds.values())


def _missing_devices(cluster: Cluster) -> Iterator[Occurrence]:
    """A node has fewer cards than most of those like it. A card counts once, however it is partitioned."""
    names, cards = cluster.table.names, defaultdict[str, dict[str, set[Hashable]]](dict)
    for pool in cluster.inventory.pools.values():
        for indexed in pool.indexed_slices if pool.status == "ready" else ():
            own = cards[indexed.slice.spec.node_name].setdefault(indexed.driver, set())
            own.update(_card_of(indexed, place) for place in range(len(indexed.devices)))
    for alike in alike_nodes(cluster):
        for driver in sorted({driver for node in alike for driver in cards[names[node]]}):
            counts = {names[node]: count for node in alike if (count := len(cards[names[node]].get(driver, ())))}
            usual, times = max(Counter(counts.values()).items(), key=lambda pair: pair[::-1], default=(0, 0))
            peers = listed(name for name, count in counts.items() if count == usual)
            for name, count in counts.items():
                if usual / 2 < count < usual and 2 * times >= len(counts):
                    others = f"{peers} {agree(times, 'has', 'have')} {usual}"
                    message = f"Node {name} has {plural(count, 'device')} of {driver}, where {others}."
                    yield Occurrence("DevicesMissing", driver, (f"Node {name}",), message)


def _card_of(indexed: IndexedSlice, place: int) -> Hashable:
    device = indexed.devices[place]
    if device.consumes_counters:
        return indexed.pool, device.consumes_counters[0].counter_set
    return parent_of(indexed, place) or (indexed.pool, device.name)


def _missing_slices(cluster: Cluster) -> Iterator[Occurrence]:
    names = cluster.table.names
    drivers: list[set[str]] = [set() for _ in names]
    for indexed in cluster.inventory.indexed_slices:
        if indexed.slice.spec.node_name in cluster.table.numbers:
            drivers[cluster.table.numbers[indexed.slice.spec.node_name]].add(indexed.driver)
    for alike in alike_nodes(cluster):
        for driver, count in sorted(Counter(driver for node in alike for driver in drivers[node]).items()):
            if 2 * count >= len(alike) > count:
                peers = listed(names[node] for node in alike if driver in drivers[node])
                for node in alike:
                    if driver not in drivers[node]:
                        message = f"Node {names[node]} has no ResourceSlice from {driver}, unlike {peers}."
                        yield Occurrence("NodeWithoutSlices", driver, (f"Node {names[node]}",), message)


def _plugin_overlap(cluster: Cluster) -> Iterator[Occurrence]:
    selectors = Selectors(cluster.profile)
    for node, name in enumerate(cluster.table.names):
        for resource, indexed in offered_twice(cluster, selectors, node):
            count = cluster.table.allocatable[node][resource] // NANO
            offer = f"Node {name} offers {count} {resource} through a device plugin"
            message = f"{offer}, and devices of {indexed.driver} through DRA."
            yield Occurrence("DevicePluginOverlap", resource, (f"Node {name}", *slice_names([indexed])), message)


def _not_ready(cluster: Cluster) -> Iterator[Occurrence]:
    for number in sorted(cluster.table.not_ready):
        name, indexed_slices = cluster.table.names[number], cluster.inventory.views[number].indexed_slices
        has_devices = any(indexed.slice.spec.node_name and indexed.devices for indexed in indexed_slices)
        message = f"Node {name} is not ready{', so no pod can use its devices' if has_devices else ''}."
        yield Occurrence("NodeNotReady", str(has_devices), (f"Node {name}",), message)


CHECKS = (_unknown_nodes, _not_ready, _missing_slices, _missing_devices, _plugin_overlap)
