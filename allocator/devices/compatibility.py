"""Compatibility groups: devices can share a counter set only if one group is common to all of them."""

from collections.abc import Iterable, Iterator

from allocator.devices.node_devices import NodeDevices
from allocator.devices.search.bits import positions
from allocator.kube.resource import Device

Groups = frozenset[str]
CommonGroups = tuple[tuple[str, Groups], ...]
"""For each counter set of a scope that has allocated devices, the groups that they all have."""
UNGROUPED: Groups = frozenset({""})
"""Devices without groups go only with each other, as if that were a group."""


def groups_of(device: Device) -> Iterator[tuple[str, Groups]]:
    """For each counter set that the device consumes from."""
    return ((use.counter_set, frozenset(use.compatibility_groups) or UNGROUPED) for use in device.consumes_counters)


def common_groups(allocated: Iterable[Device]) -> CommonGroups:
    """If only some of a set's devices have groups, the first decides which kind is counted."""
    common: dict[str, Groups] = {}
    for device in allocated:
        for name, groups in groups_of(device):
            so_far = common.setdefault(name, groups)
            if (so_far == UNGROUPED) == (groups == UNGROUPED):
                common[name] = so_far & groups
    return tuple(common.items())


class Compatibility:
    """The groups of some of a node's devices. If they `differ` within a counter set, one pick can rule out another."""

    def __init__(self, view: NodeDevices, devices: int) -> None:
        self._groups: dict[int, dict[tuple[int, str], Groups]] = {}
        seen: dict[tuple[int, str], set[Groups]] = {}
        for position in positions(devices):
            if scope := view.scope_at(position):
                number = view.scopes.index(scope)
                self._groups[position] = {(number, name): each for name, each in groups_of(view.device(position))}
                for key, groups in self._groups[position].items():
                    seen.setdefault(key, set()).add(groups)
        self.differ = any(len(each) > 1 for each in seen.values())

    def conflict(self, common: tuple[CommonGroups, ...], devices: Iterable[int]) -> str:
        """A counter set on which these devices and the allocated ones have no group in common; empty if none."""
        left = {(number, name): groups for number, of_scope in enumerate(common) for name, groups in of_scope}
        for position in devices:
            for key, groups in self._groups.get(position, {}).items():
                left[key] = left.get(key, groups) & groups
                if not left[key]:
                    return key[1]
        return ""

    def ruled_out(self, common: tuple[CommonGroups, ...]) -> int:
        return sum(1 << position for position in self._groups if any(common) and self.conflict(common, [position]))
