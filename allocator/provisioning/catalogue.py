"""The instance types that can be launched, indexed so that a set of them is a bit mask."""

from __future__ import annotations

import hashlib
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from operator import or_
from typing import Any

import msgspec

from allocator.devices.search.bits import positions, union
from allocator.kube import InputError, Problem, Source
from allocator.kube.paths import text_at
from allocator.kube.reading.entries import Entry, Place, UnlocatedProblem, locate, plain, read_entries
from allocator.kube.reading.text import Unreadable
from allocator.nodes.requirements import Requirement
from allocator.provisioning.entries import EntryReader, InstanceType
from allocator.provisioning.templates import Faults, Hardware

_MOST_PROBLEMS = 200
_MOST_CACHED = 8
_TWICE = "is used twice for one architecture and operating system; each must be unique"
_cached: dict[bytes, Catalogue] = {}


class ResourceIndex:
    """One amount for each type, sorted so that those with enough are found at once."""

    def __init__(self, amounts: Sequence[int]) -> None:
        by_amount: dict[int, int] = {}
        for place, amount in enumerate(amounts):
            by_amount[amount] = by_amount.get(amount, 0) | 1 << place
        self._steps = sorted(by_amount)
        self._from: list[int] = [*accumulate(map(by_amount.__getitem__, reversed(self._steps)), or_, initial=0)][::-1]

    def at_least(self, amount: int) -> int:
        return self._from[bisect_left(self._steps, amount)]

    def most(self, types: int) -> int:
        """The largest amount among some types, of which there is at least one."""
        return self._steps[bisect_left(self._from, True, key=lambda mask: not mask & types) - 1]


class Catalogue:
    """The instance types, indexed. `on_offer` has those that are available in each zone and capacity type."""

    def __init__(self, types: Sequence[InstanceType], warnings: Sequence[Problem] = ()) -> None:
        self.types, self.warnings = types, warnings
        self.everything = (1 << len(types)) - 1
        self.declared: dict[str, dict[str, int]] = {}
        self.on_offer: dict[tuple[str, str], int] = {}
        self.hardware: dict[Hardware, int] = {}
        for place, each in enumerate(types):
            bit = 1 << place
            for key, values in each.declared.items():
                by_value = self.declared.setdefault(key, {})
                for value in values:
                    by_value[value] = by_value.get(value, 0) | bit
            for offering in each.offerings:
                if offering.available:
                    self.on_offer[offering[:2]] = self.on_offer.get(offering[:2], 0) | bit
            self.hardware[each.hardware] = self.hardware.get(each.hardware, 0) | bit

    def meeting(self, key: str, requirement: Requirement) -> int:
        """The types that overlap a requirement. A key that no type declares rules none out."""
        if key not in self.declared:
            return self.everything
        by_value = self.declared[key]
        values = filter(requirement.allows, by_value) if requirement.inverted else requirement.values
        without = self.everything & ~union(by_value.values()) if requirement.negative else 0
        return union(by_value.get(value, 0) for value in values) | without

    def count(self, key: str, types: int) -> int:
        """How many values these types declare for a key."""
        return sum(1 for mask in self.declared.get(key, {}).values() if mask & types)

    def among(self, types: int) -> Iterator[InstanceType]:
        return (self.types[place] for place in positions(types))


def catalogue_of(value: str | bytes | Sequence[Any]) -> Catalogue:
    """From a list of entries or its text, which is never taken for a path. Raises InputError."""
    source = value.encode(errors="replace") if isinstance(value, str) else value
    try:
        key = hashlib.sha256(b"text" + source if isinstance(source, bytes) else msgspec.json.encode(source)).digest()
    except (TypeError, ValueError, OverflowError, RecursionError):
        return from_list(source)
    found = _cached.get(key)
    if found is None:
        found = from_file(source) if isinstance(source, bytes) else from_list(source)
        for old in list(_cached)[: 1 - _MOST_CACHED]:
            _cached.pop(old, None)
        _cached[key] = found
    return found


def from_list(entries: Iterable[Any]) -> Catalogue:
    return _read(Entry(value, Place()) for value in entries)


def from_file(source: Source) -> Catalogue:
    catalogue = _read(read_entries(source))
    if not catalogue.types:
        raise InputError("the catalogue holds no instance types")
    return catalogue


def _read(entries: Iterable[Entry | Problem]) -> Catalogue:
    reader, taken, types = EntryReader(), set[tuple[str, str, str]](), []
    errors: list[UnlocatedProblem | Problem] = []
    warnings: list[UnlocatedProblem | Problem] = []
    for index, entry in enumerate(entries):
        if isinstance(entry, Problem):
            errors.append(entry)
            continue
        name = text_at(entry.value, "name")
        found, faults, remarks = _read_entry(reader, entry.value)
        if found:
            # kwok's list of AWS types has an entry for each operating system, under one name.
            keys = {(name, found.fields["architecture"], system) for system in found.fields["operatingSystems"]}
            faults += [(("name",), _TWICE)] if keys & taken else []
            taken |= keys
            types.append(found)
        title = f"Instance type {name[:100]}" if name else f"Catalogue entry {index + 1}"
        for findings, listed in ((errors, faults), (warnings, remarks)):
            findings += [UnlocatedProblem(title, path, message, entry.place.inside(*path)) for path, message in listed]
    if errors:
        raise InputError(locate(errors[:_MOST_PROBLEMS]))
    return Catalogue(types, locate(warnings[:_MOST_PROBLEMS]))


def _read_entry(reader: EntryReader, value: Any) -> tuple[InstanceType | None, Faults, Faults]:
    try:
        written = plain(value)
    except Unreadable as error:
        return None, [((), error.message)], []
    if isinstance(written, dict):
        return reader.read(written)
    return None, [((), "must be a mapping with `name`, `resources`, `offerings` and so on")], []
