"""Sets of devices as integers."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")


def positions(mask: int) -> Iterator[int]:
    """The members of a set, lowest first."""
    while mask:
        low = mask & -mask
        yield low.bit_length() - 1
        mask ^= low


def first(mask: int) -> int:
    return (mask & -mask).bit_length() - 1


def mask_of(flags: Iterable[object]) -> int:
    """The set of the places at which `flags` is true."""
    return sum(1 << place for place, flag in enumerate(flags) if flag)


def union(masks: Iterable[int]) -> int:
    found = 0
    for mask in masks:
        found |= mask
    return found


def connected(items: Iterable[T], footprint: Callable[[T], int]) -> list[tuple[int, list[T]]]:
    """Group items whose footprints overlap, directly or through others. Gives each group's whole footprint too."""
    groups: list[tuple[int, list[T]]] = []
    for item in items:
        own = joined = footprint(item)
        members: list[T] = []
        apart = []
        for group in groups:
            if group[0] & own:
                joined |= group[0]
                members += group[1]
            else:
                apart.append(group)
        groups = [*apart, (joined, [*members, item])]
    return groups
