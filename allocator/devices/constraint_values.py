"""The values that a constraint compares: attributes that devices publish, or that a request derives from them."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from allocator import cel
from allocator.devices.compiled import Constraint, SubRequest
from allocator.devices.node_devices import NodeDevices
from allocator.devices.search.bits import positions, union
from allocator.devices.selectors import chain
from allocator.devices.slices import Element, Name, elements, is_list
from allocator.values import Semver

_KINDS = {bool: "bool", int: "int", str: "string", Semver: "version"}


class RequestValues(NamedTuple):
    """For each value, a request's devices that have it. A derived attribute raises an error on the `failed` ones."""

    groups: dict[Element, int]
    selected: int
    failed: int = 0


class DerivedGroups(NamedTuple):
    """A constraint's values for each request that it covers. Each entry of `by_value` has a mask for each request."""

    by_value: tuple[tuple[int, ...], ...]
    selected: tuple[int, ...]
    failed: tuple[int, ...]

    @property
    def merged(self) -> tuple[int, ...]:
        return tuple(sorted(set(map(union, self.by_value))))

    @property
    def can_be_merged(self) -> bool:
        """False if two requests could pick the same device, and give it different values."""
        return all(
            union(masks) & selected == own
            for masks in self.by_value
            for own, selected in zip(masks, self.selected, strict=True)
        )


def value_groups(view: NodeDevices, name: Name, lists: bool) -> dict[Element, int]:
    """For each value of an attribute, the devices that have it. Lists count only where their gate is on."""
    groups: dict[Element, int] = {}
    for indexed, offset in zip(view.indexed_slices, view.offsets, strict=True):
        if name in indexed.columns:
            for attribute, devices in indexed.columns[name].groups.items():
                if lists or not is_list(attribute):
                    for element in elements(attribute):
                        groups[element] = groups.get(element, 0) | devices << offset
    return groups


def request_values(view: NodeDevices, constraint: Constraint, subrequest: SubRequest, lists: bool) -> RequestValues:
    """A derived attribute of the request itself hides a published one."""
    selected = view.join([chain(subrequest.selectors, indexed).true for indexed in view.indexed_slices])
    expression = subrequest.derived.get(constraint.text)
    if expression is None:
        published = value_groups(view, constraint.attribute, lists)
        return RequestValues({value: mask & selected for value, mask in published.items()}, selected)
    groups: dict[Element, int] = {}
    failed = 0
    for position in positions(selected):
        result = expression.derived_on(*view.locate(position))
        if isinstance(result, cel.EvalError):
            failed |= 1 << position
        elif lists or not isinstance(result, tuple):
            for each in result if isinstance(result, tuple) else [result]:
                element = _KINDS[type(each)], str(each) if isinstance(each, Semver) else each
                groups[element] = groups.get(element, 0) | 1 << position
    return RequestValues(groups, selected, failed)


def derived_groups(
    view: NodeDevices, constraint: Constraint, covered: Sequence[SubRequest], lists: bool
) -> DerivedGroups:
    found = [request_values(view, constraint, each, lists) for each in covered]
    values = {value for each in found for value in each.groups}
    by_value = sorted({tuple(each.groups.get(value, 0) for each in found) for value in values})
    return DerivedGroups(tuple(by_value), tuple(each.selected for each in found), tuple(each.failed for each in found))


def covered_by(constraint: Constraint, subrequests: Iterable[SubRequest]) -> list[SubRequest]:
    return [each for each in subrequests if constraint.covers(each)]
