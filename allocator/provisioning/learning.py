"""Catalogue entries learned from the nodes of a snapshot."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import TypeVar

from msgspec.structs import replace

from allocator.kube import Objects, to_api
from allocator.kube.core import Node
from allocator.kube.paths import Raw
from allocator.kube.reading.entries import plain
from allocator.kube.resource import Device, DeviceAttribute, ResourceSlice, ResourceSliceSpec
from allocator.kube.validation.names import label_value
from allocator.nodes.node_pools import read_pools
from allocator.nodes.requirements import ARCH, CAPACITY_TYPE, INSTANCE_TYPE, OS, REGION, RENAMED, ZONE
from allocator.nodes.resources import amount_text
from allocator.provisioning.entries import CAPACITY_TYPES, EntryReader, InstanceType, Offering, huge_pages, label_fault

_IDENTITY = re.compile(
    r"(uuid|guid|serial|serialnumber)$|(^|/)(mac|macaddress|ipv4|ipv6|parentdeviceid)$"
    r"|^(gce|azure|oke)\.dra\.net/(block|subblock|host|.*id)$",
    re.IGNORECASE,
)
_LONG_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|^[0-9]{16,}$", re.IGNORECASE)
_MOST_DEVICES, _MOST_COUNTER_SETS = 64, 8
UNKNOWN_ZONE = "unknown"
_RESERVED = ("cpu", "memory", "ephemeral-storage")
# Labels that tell where a node is, who made it or what has happened to it, and not what it is.
_OF_THE_NODE = re.compile(
    r"^(topology\.|node-role\.|eks\.amazonaws\.com/|k8s\.io/cloud-provider|alpha\.eksctl\.io/|kubernetes\.azure\.com/)"
    r"|hostname|zone|node-?(pool|group|class)|agentpool|instance-?id|capacity-?(type|reservation)|spot|preemptible"
    r"|provisioning|clique|timestamp|uuid|serial|\brack\b|topology-(block|subblock|host)|\.state$|upgrade",
    re.IGNORECASE,
)
_SPOT_LABELS = {
    "eks.amazonaws.com/capacityType": "SPOT",
    "cloud.google.com/gke-spot": "true",
    "kubernetes.azure.com/scalesetpriority": "spot",
}
T = TypeVar("T")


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


def is_providers(key: str) -> bool:
    """Whether a label is one that a Karpenter provider sets from the instance type, as under karpenter.k8s.aws."""
    return key.startswith("karpenter.") and "/" in key and not key.startswith("karpenter.sh/")


def learned_entries(objects: Objects, known: Iterable[InstanceType] = ()) -> list[Raw]:
    """By name, in the long form. A type whose nodes do not make a valid entry stays as it was known, if it was."""
    types = {each.name: each for each in known}
    by_type: dict[str, list[Node]] = {}
    for node in sorted(objects.nodes, key=lambda node: node.name):
        if (name := _labels(node).get(INSTANCE_TYPE)) and {"cpu", "memory"} <= _capacity(node).keys():
            by_type.setdefault(name, []).append(node)
    of_pools = {
        key for pool in read_pools(objects) for key in pool.requirements if key in pool.labels or not is_providers(key)
    }
    slices, reader = NodeSlices(objects.slices if by_type else ()), EntryReader()
    for name, nodes in by_type.items():
        entry = _entry(name, nodes, of_pools - {REGION}, slices.templates(nodes), types.get(name))
        if found := reader.read(entry)[0]:
            types[name] = found
    return [plain(types[name].long_form()) for name in sorted(types)]


def _entry(
    name: str, nodes: Sequence[Node], of_pools: Collection[str], templates: list[Raw], known: InstanceType | None
) -> Raw:
    labels = [_labels(node) for node in nodes]
    # A node whose device plugin has not started yet lacks a resource, so the fullest stand for the type.
    fullest = max(len(_capacity(node)) for node in nodes)
    typical = dict(_commonest(tuple(_capacity(node).items()) for node in nodes if len(_capacity(node)) == fullest))
    model = next(node for node in nodes if _capacity(node) == typical)
    offerings = {each[:2]: each for each in (*map(_offering, labels), *(known.offerings if known else ()))}
    earlier = known.fields if known else {}
    drivers = {each["driver"] for each in templates}
    kept = earlier.get("dynamicResources", {}).get("resourceSliceTemplates", ())
    templates = [*templates, *(each for each in kept if each["driver"] not in drivers)]
    return {
        "name": name,
        "learned": True,
        "architecture": _commonest(each.get(ARCH, "amd64") for each in labels),
        "operatingSystems": sorted(
            {each.get(OS, "linux") for each in labels}.union(earlier.get("operatingSystems", ()))
        ),
        "resources": earlier.get("resources", {}) | {key: amount_text(key, nanos) for key, nanos in typical.items()},
        "overhead": _overhead(model),
        "labels": {
            key: value
            for key, value in sorted(labels[0].items())
            if all(each.get(key) == value for each in labels) and key not in of_pools
            if _is_of_type(key, value, nodes[0])
        },
        "offerings": [offerings[key].long_form() for key in sorted(offerings)],
    } | ({"dynamicResources": {"resourceSliceTemplates": templates}} if templates else {})


def _commonest(values: Iterable[T]) -> T:
    return Counter(values).most_common(1)[0][0]


def _labels(node: Node) -> dict[str, str]:
    labels = node.metadata.labels
    return {new: labels[old] for old, new in RENAMED.items() if old in labels} | {
        key: value for key, value in labels.items() if key not in RENAMED
    }


def _capacity(node: Node) -> dict[str, int]:
    amounts = node.status.capacity or node.status.allocatable
    return {name: amounts[name].nanos for name in sorted(amounts) if amounts[name].nanos > 0}


def _overhead(node: Node) -> dict[str, str]:
    capacity, allocatable = _capacity(node), node.status.allocatable
    kept = {
        name: capacity[name] - allocatable[name].nanos for name in _RESERVED if name in capacity.keys() & allocatable
    }
    if "memory" in kept:
        kept["memory"] -= huge_pages(capacity)
    return {name: amount_text(name, max(nanos, 0)) for name, nanos in kept.items()}


def _offering(labels: dict[str, str]) -> Offering:
    kind = labels.get(CAPACITY_TYPE, "")
    if kind not in CAPACITY_TYPES:
        kind = "spot" if _SPOT_LABELS.items() & labels.items() else "on-demand"
    return Offering(labels.get(ZONE) or UNKNOWN_ZONE, kind)


def _is_of_type(key: str, value: str, node: Node) -> bool:
    if label_fault(key) or label_value(value) or value == node.name:
        return False
    return key == REGION or not _OF_THE_NODE.search(key)
