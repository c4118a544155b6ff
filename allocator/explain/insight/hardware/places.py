"""Where a device sits: its NUMA node and its PCIe roots, under whichever name its driver gives them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from allocator.devices.attributes import Name
from allocator.explain.insight.hardware.parts import values
from allocator.explain.stock.items import Item

_STANDARD = "resource.kubernetes.io"
_NUMA = ((_STANDARD, "numaNode"), ("dra.net", "numaNode"), ("dra.cpu", "numaNodeID"), ("gpu.amd.com", "numaNode"))
_NUMA_LIKE = ("numa", "numanode", "numanodeid", "numaid")
ROOT = ((_STANDARD, "pcieRoot"), ("gpu.intel.com", "pciRoot"))
SOCKET, CACHE, CORE = ((("dra.cpu", name),) for name in ("socketID", "cacheL3ID", "coreID"))


class Place(NamedTuple):
    """The values of one level, and the attribute that gave them. `inferred` says how, if none did."""

    values: tuple[str, ...] = ()
    attribute: str = ""
    inferred: str = ""


def stated(item: Item, names: Iterable[Name]) -> Place:
    """From the first of these attributes that the device has."""
    return next((Place(found, "/".join(name)) for name in names if (found := values(item, name))), Place())


class NumaNodes:
    """A device that names no NUMA node takes that of its PCIe root, if all the others under that root agree on it."""

    def __init__(self, local: Sequence[Item]) -> None:
        names = sorted({name for item in local for name in item.block.columns})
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
