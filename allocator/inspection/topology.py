"""Devices in groups: NUMA node, PCIe root and card, or the values of any one attribute."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from allocator.cluster.cluster import Cluster
from allocator.cluster.state import ClusterState
from allocator.devices.slices import Name, split_name
from allocator.inspection.arguments import node_number, one_of
from allocator.inspection.cards import Card, cards, device_dict, item_id, node_items, values
from allocator.inspection.devices import Item, units
from allocator.values.prose import listed, natural_key, plural

_STANDARD = "resource.kubernetes.io"
_NUMA = ((_STANDARD, "numaNode"), ("dra.net", "numaNode"), ("dra.cpu", "numaNodeID"), ("gpu.amd.com", "numaNode"))
_NUMA_LIKE = ("numa", "numanode", "numanodeid", "numaid")
ROOT = ((_STANDARD, "pcieRoot"), ("gpu.intel.com", "pciRoot"))
SOCKET, CACHE, CORE = ((("dra.cpu", name),) for name in ("socketID", "cacheL3ID", "coreID"))
_ORDER = ("socket", "numa", "value", "cache", "core", "root", "card", "driver", "unplaced", "pool")
_TITLES = {"socket": "Socket", "numa": "NUMA node", "root": "PCIe root", "cache": "L3 cache", "core": "Core"}
_FABRIC_LABELS = ("topology.kubernetes.io/zone", "nvidia.com/gpu.clique")
_FABRIC_DOMAINS = ("gce.dra.net", "azure.dra.net", "oke.dra.net")


class Place(NamedTuple):
    """The values of one level, and the attribute that gave them. `inferred` says how, if none did."""

    values: tuple[str, ...] = ()
    attribute: str = ""
    inferred: str = ""


def stated(item: Item, names: Iterable[Name]) -> Place:
    """From the first of these attributes that the device has."""
    return next((Place(found, "/".join(name)) for name in names if (found := values(item, name))), Place())


class NumaNodes:
    """The NUMA node of each device. One that names none takes that of its PCIe root, if the others there agree."""

    def __init__(self, local: Sequence[Item]) -> None:
        names = sorted({name for item in local for name in item.indexed.columns})
        alike = [name for name in names if name[1].lower() in _NUMA_LIKE and name not in _NUMA]
        self._names = (*_NUMA, *alike)
        self.guessed = ["/".join(name) for name in alike]
        self._witnesses: dict[str, dict[str, str]] = {}
        for item in local:
            for root in stated(item, ROOT).values:
                for numa in self._stated(item).values:
                    self._witnesses.setdefault(root, {}).setdefault(numa, item.device.name)

    def of(self, item: Item) -> Place:
        place, roots = self._stated(item), stated(item, ROOT).values
        witnesses = self._witnesses.get(roots[0], {}) if len(roots) == 1 else {}
        if place.values or len(witnesses) != 1:
            return place
        ((numa, witness),) = witnesses.items()
        return Place((numa,), "", f"NUMA node {numa} is inferred from {witness}, which has the same PCIe root.")

    def _stated(self, item: Item) -> Place:
        """Linux reports -1 where it does not know."""
        place = stated(item, self._names)
        return Place() if place.values == ("-1",) else place


@dataclass(eq=False)
class _Group:
    """A group in the tree. `linked` are devices further up, whose attribute lists this group among others."""

    kind: str
    value: str
    label: str
    card: Card | None = None
    attributes: set[str] = field(default_factory=set)
    details: set[str] = field(default_factory=set)
    groups: dict[object, _Group] = field(default_factory=dict)
    devices: list[str] = field(default_factory=list)
    linked: list[str] = field(default_factory=list)

    def child(self, kind: str, value: str, label: str = "", card: Card | None = None) -> _Group:
        title = label or f"{_TITLES.get(kind, '')} {value}".lstrip()
        return self.groups.setdefault((kind, value, card), _Group(kind, value, title, card))

    def walk(self) -> Iterator[_Group]:
        for group in self.groups.values():
            yield group
            yield from group.walk()

    def to_dict(self) -> dict[str, Any]:
        ordered = sorted(self.groups.values(), key=lambda each: (_ORDER.index(each.kind), _sort_key(each.value)))
        return {
            "kind": self.kind,
            "value": self.value,
            "label": self.label,
            "detail": listed(sorted(self.details)),
            "attributes": sorted(self.attributes),
            "source": self.card.source if self.card else listed(sorted(self.attributes)),
            "slots": [dict(each) for each in self.card.slots] if self.card else [],
            "bars": [dict(each) for each in self.card.bars] if self.card else [],
            "groups": [each.to_dict() for each in ordered],
            "devices": self.devices,
            "linked": self.linked,
        }


class _Tree:
    def __init__(self, every: Sequence[Item], group_by: str | None) -> None:
        self.top = _Group("node", "", "")
        self.numa = NumaNodes([item for item in every if item.node])
        self._group_by = group_by
        self._placed = any(self.numa.of(item).values for item in every if item.node)
        self._links: list[tuple[_Group, str, Place, str]] = []

    def add(self, item: Item, card: Card | None) -> None:
        if self._group_by:
            place = stated(item, [split_name(self._group_by, "")])
            group = self._enter(self.top, "value", place, item)
            group = group if place.values else self.top.child("unplaced", "", f"Without {self._group_by}")
        elif item.node:
            group = self._by_hardware(item)
        else:
            label = "/".join(item.indexed.pool)
            group = self.top.child("pool", label, f"Network pool {label}")
        if card:
            group = group.child("card", card.label, card=card)
            group.details.add(item.product)
        group.devices.append(item_id(item))

    def link(self) -> None:
        """Enter each device with a list in the groups of all its values, wherever in the tree those are."""
        known: dict[tuple[str, str], list[_Group]] = {}
        for group in self.top.walk():
            known.setdefault((group.kind, group.value), []).append(group)
        for parent, kind, place, device in self._links:
            for value in place.values:
                for group in known.get((kind, value)) or [parent.child(kind, value)]:
                    group.attributes.add(place.attribute)
                    group.linked.append(device)

    def _by_hardware(self, item: Item) -> _Group:
        numa, socket, root = self.numa.of(item), stated(item, SOCKET), stated(item, ROOT)
        if numa.values:
            group = self._enter(self.top, "numa", numa, item)
            group.details.update(f"socket {each}" for each in socket.values if group is not self.top)
        elif socket.values:
            group = self._enter(self.top, "socket", socket, item)
        elif not root.values:
            return self.top.child("driver", item.indexed.driver)
        else:
            group = self.top.child("unplaced", "", "NUMA node not published") if self._placed else self.top
        group = self._enter(group, "root", root, item)
        group = self._enter(group, "cache", stated(item, CACHE), item)
        return self._enter(group, "core", stated(item, CORE), item)

    def _enter(self, parent: _Group, kind: str, place: Place, item: Item) -> _Group:
        """The group of a single value. With none or several, the device stays in the parent."""
        if len(place.values) != 1:
            self._links.append((parent, kind, place, item_id(item)))
            return parent
        group = parent.child(kind, place.values[0])
        group.attributes.update(filter(None, [place.attribute]))
        return group


def topology(cluster: Cluster, node: str, group_by: str | None = None) -> dict[str, Any]:
    """The devices that a node can use, by hardware or by the values of the qualified attribute `group_by`."""
    return topology_in(cluster, cluster.state, node_number(cluster, node), group_by)


def topology_in(cluster: Cluster, state: ClusterState, node: int, group_by: str | None) -> dict[str, Any]:
    every = node_items(cluster, state, node)
    attributes = _groupable(every)
    if group_by:
        one_of(group_by, [each["name"] for each in attributes], "groupBy", "attribute on this node called")
    card_of = {item_id(item): card for card in cards(every, state) for item in card.members}
    tree, devices = _Tree(every, group_by), {}
    for item in every:
        key = item_id(item)
        if key not in devices:
            card = card_of.get(key)
            tree.add(item, card)
            devices[key] = device_dict(item, state) | {
                "slots": card.covers[key] if card else [],
                "inferred": tree.numa.of(item).inferred if item.node and not group_by else "",
            }
    tree.link()
    return {
        "node": cluster.table.names[node],
        "groupBy": group_by or None,
        "attributes": attributes,
        "fabric": _fabric(cluster, node, every),
        "devices": list(devices.values()),
        "tree": tree.top.to_dict(),
        "notes": [*_pool_notes(cluster, node), *_numa_notes(tree), *_overlap_notes(every)],
        "answer": None,
    }


def _groupable(every: Sequence[Item]) -> list[dict[str, Any]]:
    """Every attribute. Those that put some devices together and others apart come first."""
    rows = []
    for name in sorted({name for item in every for name in item.indexed.columns}):
        if having := [found for item in every if (found := values(item, name))]:
            counts = Counter(value for found in having for value in found)
            useful = len(counts) > 1 and max(counts.values()) > 1
            rows.append({"name": "/".join(name), "values": len(counts), "devices": len(having), "useful": useful})
    return sorted(rows, key=lambda row: not row["useful"])


def _fabric(cluster: Cluster, node: int, every: Sequence[Item]) -> list[dict[str, str]]:
    labels = cluster.table.labels[node]
    found = {(key, labels[key]): None for key in _FABRIC_LABELS if key in labels}
    for item in every:
        if item.node:
            for name in item.indexed.columns:
                if name[0] in _FABRIC_DOMAINS or name == ("tpu.google.com", "topology"):
                    found.update({("/".join(name), value): None for value in values(item, name)})
    return [{"name": name, "value": value} for name, value in found]


def _pool_notes(cluster: Cluster, node: int) -> Iterator[str]:
    for pool in cluster.inventory.views[node].pools:
        if pool.status != "ready":
            why = pool.flaw or f"{plural(pool.found, 'ResourceSlice')} published, {pool.expected} announced"
            yield f"Pool {pool.label} is {pool.status} ({why})."


def _numa_notes(tree: _Tree) -> Iterator[str]:
    names = sorted({name for group in tree.top.walk() if group.kind == "numa" for name in group.attributes})
    if guessed := [name for name in names if name in tree.numa.guessed]:
        yield f"That {listed(guessed)} is the NUMA node is inferred from its name."
    if len(names) > 1:
        yield f"NUMA nodes are drawn from {listed(names)}. A matchAttribute takes these for different attributes."


def _overlap_notes(every: Sequence[Item]) -> Iterator[str]:
    if any(len(unit) > 1 for unit in units(every)):
        yield "Partitions of one card overlap, so not all that are free can be allocated together."


def _sort_key(text: str) -> str:
    """PCI addresses are hexadecimal, and sort as text."""
    return text if ":" in text else natural_key(text)
