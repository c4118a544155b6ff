"""What a set of requirements leaves of the catalogue, worked out once for each distinct set."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache, cached_property
from typing import NamedTuple

from allocator.devices.search.bits import union
from allocator.nodes.requirements import CAPACITY_TYPE, ZONE, Requirement, Requirements, incompatible_key, intersection
from allocator.provisioning.catalogue import Catalogue
from allocator.provisioning.entries import InstanceType, Offering
from allocator.provisioning.pods import Asked

Markets = frozenset[tuple[str, str]]
"""Pairs of a zone and a capacity type."""
_ANY = Requirement(inverted=True)


class Priced(NamedTuple):
    """A type, its bit, and its cheapest offering."""

    bit: int
    type: InstanceType
    offering: Offering


class Shortfall(NamedTuple):
    key: str
    wanted: int
    found: int


class Shapes:
    """The shapes met in one run."""

    def __init__(self, catalogue: Catalogue) -> None:
        self.catalogue = catalogue
        self.meeting = cache(catalogue.meeting)
        self.count = cache(catalogue.count)
        self.by_price = cache(self._by_price)
        self._known: dict[Asked, Shape] = {}

    def of(self, requirements: Requirements) -> Shape:
        key = frozenset(requirements.items())
        if key not in self._known:
            self._known[key] = Shape(self, requirements)
        return self._known[key]

    def _by_price(self, markets: Markets) -> list[Priced]:
        found = []
        for place, each in enumerate(self.catalogue.types):
            offerings = [one for one in each.offerings if one.available and one[:2] in markets]
            if offerings:
                found.append(Priced(1 << place, each, min(offerings, key=lambda one: (one.rank, one[:2]))))
        return sorted(found, key=lambda priced: (priced.offering.rank, priced.type.name))


class Shape:
    """The requirements of a NodeClaim. `meeting` are the types that intersect them, and `offered` those on sale."""

    def __init__(self, shapes: Shapes, requirements: Requirements) -> None:
        self.shapes, self.requirements = shapes, requirements
        catalogue = shapes.catalogue
        self.meeting = catalogue.everything
        for key, requirement in requirements.items():
            self.meeting &= shapes.meeting(key, requirement)
        zones, kinds = requirements.get(ZONE, _ANY), requirements.get(CAPACITY_TYPE, _ANY)
        self.markets = frozenset(each for each in catalogue.on_offer if zones.allows(each[0]) and kinds.allows(each[1]))
        self.offered = union(catalogue.on_offer[each] for each in self.markets)
        self.usable = self.meeting & self.offered
        self._narrowed: dict[Asked, Shape | None] = {}

    def clash(self, asked: Asked) -> str | None:
        """The first key on which a node of this shape cannot serve what is asked."""
        incoming = dict(sorted(asked, key=lambda pair: pair[0]))
        return incompatible_key(self.requirements, incoming, self.shapes.catalogue.declared)

    def narrowed(self, asked: Asked) -> Shape | None:
        """None if the two are not compatible; this very object if nothing changes."""
        if asked not in self._narrowed:
            fine = self.clash(asked) is None
            self._narrowed[asked] = self.shapes.of(intersection(self.requirements, dict(asked))) if fine else None
        return self._narrowed[asked]

    def shortfalls(self, types: int) -> list[Shortfall]:
        """The keys for which these types declare fewer values than minValues."""
        counts = (Shortfall(key, wanted, self.shapes.count(key, types)) for key, wanted in self._min_values.items())
        return [each for each in counts if each.found < each.wanted]

    def lowered(self, shortfalls: list[Shortfall]) -> Shape:
        changed = {each.key: self.requirements[each.key]._replace(min_values=each.found) for each in shortfalls}
        return self.shapes.of({**self.requirements, **changed})

    def by_price(self, types: int) -> list[Priced]:
        return [each for each in self.shapes.by_price(self.markets) if each.bit & types]

    @cached_property
    def _min_values(self) -> Mapping[str, int]:
        return {key: each.min_values for key, each in sorted(self.requirements.items()) if each.min_values is not None}
