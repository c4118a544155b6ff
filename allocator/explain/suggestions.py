"""What someone probably meant, and what devices really have."""

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from difflib import SequenceMatcher

from allocator import cel
from allocator.devices.node_devices import NodeDevices
from allocator.devices.search.bits import positions
from allocator.devices.slices import IndexedSlice, Name, by_name, cel_value
from allocator.values import Quantity

Devices = Mapping[IndexedSlice, int]
_CLOSE = 0.7
_MOST_COMPARED = 2000


def devices_in(masks: Iterable[tuple[NodeDevices, int]]) -> dict[IndexedSlice, int]:
    """The union of sets of devices from several nodes, with those that nodes share counted once."""
    found: dict[IndexedSlice, int] = {}
    for view, mask in masks:
        for indexed, part in view.split(mask):
            found[indexed] = found.get(indexed, 0) | part
    return found


def count_of(devices: Devices) -> int:
    return sum(mask.bit_count() for mask in devices.values())


def similarity(word: str, other: str) -> float:
    """From 0 to 1. Case and the order of words count for little, and a name that only lacks a suffix is close."""
    word, other = word[:100].lower(), other[:100].lower()
    words, others = (set(re.findall(r"[a-z0-9]+", each)) for each in (word, other))
    if words and words <= others:
        return 0.9 + 0.1 * len(words) / len(others)
    return 0.9 * SequenceMatcher(None, word, other).ratio()


def closest(word: str, choices: Iterable[str], most: int = 1) -> list[str]:
    scored = sorted((-similarity(word, each), each) for each in sorted(set(choices) - {word})[:_MOST_COMPARED])
    return [each for score, each in scored[:most] if -score >= _CLOSE]


def values_of(reference: cel.Reference | None, devices: Devices) -> Counter[cel.Value | Quantity]:
    """How many devices have each value of an attribute, a capacity or, for None, the driver."""
    found: Counter[cel.Value | Quantity] = Counter()
    name = (reference.domain, reference.name) if reference else ("", "")
    alike: dict[Hashable, list[IndexedSlice]] = {}
    for indexed, mask in devices.items():
        alike.setdefault((indexed.shape, indexed.columns.get(name), mask & ~indexed.unreadable), []).append(indexed)
    for indexed, *others in alike.values():
        for place in positions(devices[indexed] & ~indexed.unreadable):
            if reference is None:
                found[indexed.driver] += 1 + len(others)
            elif reference.kind == "attribute":
                if attribute := indexed.attribute(name, place):
                    found[cel_value(attribute)] += 1 + len(others)
            elif size := by_name(indexed.devices[place].capacity, indexed.driver).get(name):
                found[size.value] += 1 + len(others)
    return found


def value_text(value: object) -> str:
    if isinstance(value, tuple | list):
        return f"[{', '.join(map(value_text, value))}]"
    return str(value).lower() if isinstance(value, bool) else str(value) or '""'


def look_alikes(name: Name, devices: Devices, capacity: bool = False) -> list[Name]:
    """Attributes or capacities of these devices that have the same name in another domain, or nearly the same."""
    known: set[Name] = set()
    for indexed, mask in devices.items():
        if capacity:
            known.update(
                n for place in positions(mask) for n in by_name(indexed.devices[place].capacity, indexed.driver)
            )
        else:
            unseen = ((each, column) for each, column in indexed.columns.items() if each not in known)
            known.update([each for each, column in unseen if any(column.values[p] for p in positions(mask))])
    scored = sorted((-similarity(name[1], each[1]), each[0] != name[0], each) for each in known - {name})
    return [each for score, _, each in scored[:3] if -score >= _CLOSE]
