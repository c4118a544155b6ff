"""Slice templates learned from what a node publishes."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from allocator.kube import to_api
from allocator.kube.core import Node
from allocator.kube.paths import Raw
from allocator.kube.resource import Device, DeviceAttribute, ResourceSlice, ResourceSliceSpec

_IDENTITY = re.compile(
    r"(uuid|guid|serial|serialnumber)$|(^|/)(mac|macaddress|ipv4|ipv6|parentdeviceid)$"
    r"|^(gce|azure|oke)\.dra\.net/(block|subblock|host|.*id)$",
    re.IGNORECASE,
)
_LONG_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|^[0-9]{16,}$", re.IGNORECASE)
_MOST_DEVICES, _MOST_COUNTER_SETS = 64, 8


class NodeSlices:
    """The complete pools that lie wholly on one node, in the order of the search."""

    def __init__(self, slices: Sequence[ResourceSlice]) -> None:
        pools: dict[tuple[str, str], list[ResourceSliceSpec]] = {}
        for each in sorted(slices, key=lambda each: (each.spec.driver, each.spec.pool.name, each.name)):
            pools.setdefault((each.spec.driver, each.spec.pool.name), []).append(each.spec)
        self._on: dict[str, list[list[ResourceSliceSpec]]] = {}
        for specs in pools.values():
            newest = max(each.pool.generation for each in specs)
            current = [each for each in specs if each.pool.generation == newest]
            names = [device.name for each in current for device in each.devices]
            whole = len(current) == current[0].pool.resource_slice_count and len(set(names)) == len(names)
            if whole and names and len({each.node_name for each in current}) == 1:
                self._on.setdefault(current[0].node_name, []).append(current)

    def templates(self, nodes: Sequence[Node]) -> list[Raw]:
        """Those of a typical node: of the ones with most drivers, the commonest layout, then the most devices."""
        layouts = {node.name: self._layout(node.name) for node in nodes}
        seen = Counter(layouts.values())

        def rank(name: str) -> tuple[int, int, int]:
            layout = layouts[name]
            return len({driver for driver, _ in layout}), seen[layout], sum(count for _, count in layout)

        pools = self._on.get(max(layouts, key=rank), [])
        stand_ins: dict[str, str] = {}
        numbers: Counter[str] = Counter()
        found: list[Raw] = []
        for specs in pools:
            driver = specs[0].driver
            alone = sum(each[0].driver == driver for each in pools) == 1
            head = {"driver": driver, "pool": "default" if alone else f"pool-{numbers[driver]:03d}"}
            numbers[driver] += 1
            found += [head | body for body in _bodies(specs, stand_ins)]
        return found

    def _layout(self, node: str) -> tuple[tuple[str, int], ...]:
        return tuple((specs[0].driver, sum(len(each.devices) for each in specs)) for specs in self._on.get(node, ()))


def _bodies(specs: Sequence[ResourceSliceSpec], stand_ins: dict[str, str]) -> Iterator[Raw]:
    """Counters and devices apart, as a template must have them, whatever the cluster's version."""
    lists = {
        "sharedCounters": ([to_api(each) for spec in specs for each in spec.shared_counters], _MOST_COUNTER_SETS),
        "devices": ([to_api(_anonymous(each, stand_ins)) for spec in specs for each in spec.devices], _MOST_DEVICES),
    }
    for name, (items, most) in lists.items():
        yield from ({name: items[start : start + most]} for start in range(0, len(items), most))


def _anonymous(device: Device, stand_ins: dict[str, str]) -> Device:
    """Identities give way to stand-ins that are equal where they were, so constraints on them work as before."""
    attributes = {
        name: DeviceAttribute(string=stand_ins.setdefault(each.string, f"unknown-{len(stand_ins)}"))
        if each.string and (_IDENTITY.search(name) or _LONG_ID.search(each.string))
        else each
        for name, each in sorted(device.attributes.items())
    }
    return replace(device, attributes=attributes, taints=())
