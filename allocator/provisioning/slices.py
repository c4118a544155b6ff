"""The ResourceSlices that nodes which do not exist yet would see: a placeholder node for each kind of hardware."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import TypeVar

from msgspec.structs import replace

from allocator.devices.attributes import Name, by_name, split_name
from allocator.devices.inventory import PROJECTED
from allocator.kube.meta import ObjectMeta
from allocator.kube.placement import NodeSelector
from allocator.kube.resource import (
    Device,
    DeviceAttribute,
    DeviceClaim,
    ResourcePool,
    ResourceSlice,
    ResourceSliceSpec,
)
from allocator.nodes.node_pools import NEW_NODE, open_to_new_nodes
from allocator.nodes.requirements import gathered, requirements_of
from allocator.provisioning.pods import Asked
from allocator.provisioning.templates import DeviceId, Hardware

BOUND = "after-boot."
"""Constraints on a bound attribute are matched against a copy under this prefix, which no selector names."""
_Placed = TypeVar("_Placed", ResourceSliceSpec, Device)


def placeholder(number: int) -> str:
    return f"{NEW_NODE}-{number:06d}"


def asked_by(selector: NodeSelector | None) -> Asked | None:
    """What a device's or an allocation's selector asks of a new node; None if it names nodes that exist."""
    if selector is None:
        return frozenset()
    term = next(filter(open_to_new_nodes, selector.node_selector_terms), None)
    return frozenset(requirements_of({}, term.match_expressions).items()) if term else None


class Slices:
    """The slices that a new node would see. `needs` has the snapshot's devices, each with what it asks of that node."""

    def __init__(self, hardware: Sequence[Hardware], snapshot: Sequence[ResourceSlice]) -> None:
        self._bound = {name for each in hardware for name in each.bound}
        self._built = [each for number, kind in enumerate(hardware) for each in self._of(kind, placeholder(number))]
        self.needs: dict[DeviceId, Asked] = {}
        for spec in (each.spec for each in snapshot if not each.spec.node_name):
            for device in spec.devices:
                source = device if spec.per_device_node_selection else spec
                if not source.node_name and (asked := asked_by(source.node_selector)) is not None:
                    self.needs[spec.driver, spec.pool.name, device.name] = asked
        # A pool is judged on all its slices, whichever nodes they serve.
        pools = {each[:2] for each in self.needs}
        self._snapshot = [each for each in snapshot if (each.spec.driver, each.spec.pool.name) in pools]
        self.selectors = list(dict.fromkeys(filter(None, self.needs.values())))

    def needs_of(self, devices: Iterable[DeviceId]) -> Asked:
        return frozenset(gathered(pair for each in devices for pair in self.needs.get(each, ())).items())

    def seen_under(self, met: Collection[Asked]) -> list[ResourceSlice]:
        """All the slices, for placeholders that meet these of `selectors`."""

        def settled(source: _Placed) -> _Placed:
            if source.node_selector is None:
                return source
            seen = (asked := asked_by(source.node_selector)) is not None and (not asked or asked in met)
            return replace(source, node_selector=None, all_nodes=seen)

        found = []
        for each in self._snapshot:
            devices = tuple(self._copied(settled(device), each.spec.driver, {}) for device in each.spec.devices)
            found.append(replace(each, spec=replace(settled(each.spec), devices=devices)))
        return found + self._built

    def matchable(self, claim: DeviceClaim) -> DeviceClaim:
        """The claim with its matchAttribute constraints turned to the copies of bound attributes."""
        constraints = tuple(
            replace(each, match_attribute=BOUND + each.match_attribute)
            if split_name(each.match_attribute, "") in self._bound
            else each
            for each in claim.constraints
        )
        return replace(claim, constraints=constraints)

    def _of(self, hardware: Hardware, node: str) -> Iterator[ResourceSlice]:
        counts = Counter((spec.driver, spec.pool.name) for spec in hardware.slices)
        values = _bound_values(hardware)
        for number, spec in enumerate(hardware.slices):
            id_ = spec.driver, spec.pool.name
            pool = ResourcePool(name=f"{node}/{spec.pool.name}", generation=1, resource_slice_count=counts[id_])
            devices = tuple(self._copied(each, spec.driver, values.get((*id_, each.name), {})) for each in spec.devices)
            yield ResourceSlice(
                metadata=ObjectMeta(name=f"{PROJECTED}{node}-{number:06d}"),
                spec=replace(spec, node_name=node, pool=pool, devices=devices),
            )

    def _copied(self, device: Device, driver: str, bound: Mapping[Name, DeviceAttribute]) -> Device:
        if not self._bound:
            return device
        known = {**bound, **by_name(device.attributes, driver)}
        copies = {f"{BOUND}{'/'.join(name)}": known[name] for name in self._bound if name in known}
        return replace(device, attributes=device.attributes | copies)


def _bound_values(hardware: Hardware) -> dict[DeviceId, dict[Name, DeviceAttribute]]:
    """A group takes the value that one of its devices states, and otherwise one of its own."""
    stated = {
        (spec.driver, spec.pool.name, device.name): by_name(device.attributes, spec.driver)
        for spec in (hardware.slices if hardware.bound else ())
        for device in spec.devices
    }
    found: dict[DeviceId, dict[Name, DeviceAttribute]] = {}
    for name, groups in hardware.bound.items():
        known = {group: stated[member][name] for member, group in groups.items() if name in stated[member]}
        for member, group in groups.items():
            found.setdefault(member, {})[name] = known.get(group) or DeviceAttribute(string=f"binding {group}")
    return found
