"""Karpenter's algebra of label requirements: what a node that does not exist yet may be labelled with."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from allocator.kube.meta import LabelSelectorRequirement
from allocator.kube.placement import NodeSelectorRequirement
from allocator.values.prose import listed

NODE_POOL = "karpenter.sh/nodepool"
CAPACITY_TYPE = "karpenter.sh/capacity-type"
ZONE = "topology.kubernetes.io/zone"
REGION = "topology.kubernetes.io/region"
INSTANCE_TYPE = "node.kubernetes.io/instance-type"
ARCH = "kubernetes.io/arch"
OS = "kubernetes.io/os"
HOSTNAME = "kubernetes.io/hostname"
WELL_KNOWN = frozenset(
    {NODE_POOL, CAPACITY_TYPE, ZONE, REGION, INSTANCE_TYPE, ARCH, OS, "node.kubernetes.io/windows-build"}
)
RENAMED = {
    "beta.kubernetes.io/arch": ARCH,
    "beta.kubernetes.io/os": OS,
    "beta.kubernetes.io/instance-type": INSTANCE_TYPE,
    "failure-domain.beta.kubernetes.io/zone": ZONE,
    "failure-domain.beta.kubernetes.io/region": REGION,
}
BOUNDS = {"Gt": 1, "Gte": 0, "Lt": -1, "Lte": 0}
"""What each operator adds to its number to make an inclusive bound."""
_INTEGER = re.compile(r"[+-]?[0-9]{1,19}")


def integer(text: str) -> int | None:
    return int(text) if _INTEGER.fullmatch(text) else None


def is_restricted(key: str) -> bool:
    """Whether Karpenter keeps a label to itself, so that neither pools nor pods may ask for it."""
    domain = key.partition("/")[0] if "/" in key else ""
    return key == HOSTNAME or (key not in WELL_KNOWN and f".{domain}".endswith(".karpenter.sh"))


class Requirement(NamedTuple):
    """The values that one label may have: `values`, or if `inverted` all others within the inclusive bounds."""

    values: frozenset[str] = frozenset()
    inverted: bool = False
    low: int | None = None
    high: int | None = None
    min_values: int | None = None

    @classmethod
    def of(cls, operator: str, values: Collection[str] = (), min_values: int | None = None) -> Requirement:
        """One that cannot be parsed allows no value."""
        if operator in ("In", "NotIn"):
            return cls(frozenset(values), operator == "NotIn", min_values=min_values)
        number = integer(next(iter(values))) if operator in BOUNDS and len(values) == 1 else None
        if number is None:
            return cls(inverted=operator == "Exists", min_values=min_values)
        bound = number + BOUNDS[operator]
        low, high = (bound, None) if operator.startswith("G") else (None, bound)
        return cls(frozenset(), True, low, high, min_values)

    @property
    def empty(self) -> bool:
        return not (self.inverted or self.values)

    @property
    def negative(self) -> bool:
        """Whether a node without the label meets it."""
        return self.inverted == bool(self.values)

    def allows(self, value: str) -> bool:
        return (value in self.values) != self.inverted and self._within(value)

    def _within(self, value: str) -> bool:
        if self.low is None and self.high is None:
            return True
        number = integer(value)
        return not (
            number is None
            or (self.low is not None and number < self.low)
            or (self.high is not None and number > self.high)
        )

    def __and__(self, other: Requirement) -> Requirement:
        min_values = max(_given(self.min_values, other.min_values), default=None)
        if not (self.inverted and other.inverted):
            finite, rest = (other, self) if self.inverted else (self, other)
            return Requirement(frozenset(filter(rest.allows, finite.values)), min_values=min_values)
        low, high = max(_given(self.low, other.low), default=None), min(_given(self.high, other.high), default=None)
        if low is not None and high is not None and low > high:
            return Requirement(min_values=min_values)
        span = Requirement(frozenset(), True, low, high, min_values)
        return span._replace(values=frozenset(filter(span.allows, self.values | other.values)))

    def overlaps(self, other: Requirement) -> bool:
        if self.negative and other.negative:
            return True
        if self.inverted and other.inverted:
            return not (self & other).empty
        finite, rest = (other, self) if self.inverted else (self, other)
        return any(map(rest.allows, finite.values))

    def expressions(self, key: str) -> Iterator[dict[str, Any]]:
        """As the entries of a NodeClaim's `spec.requirements`."""
        parts = [(name, [str(bound)]) for name, bound in (("Gte", self.low), ("Lte", self.high)) if bound is not None]
        if self.values:
            parts.append(("NotIn" if self.inverted else "In", sorted(self.values)))
        for operator, values in parts or [("Exists" if self.inverted else "DoesNotExist", [])]:
            entry: dict[str, Any] = {"key": key, "operator": operator} | ({"values": values} if values else {})
            yield entry if self.min_values is None else entry | {"minValues": self.min_values}

    def text(self, key: str) -> str:
        parts = (f"{each['operator']} {listed(each.get('values', ()), 4, 'or')}" for each in self.expressions(key))
        return f"{key} {' and '.join(part.strip() for part in parts)}"


def _given(*numbers: int | None) -> list[int]:
    return [number for number in numbers if number is not None]


Requirements = Mapping[str, Requirement]
Expression = NodeSelectorRequirement | LabelSelectorRequirement


def one_of(*values: str) -> Requirement:
    return Requirement(frozenset(values))


def gathered(pairs: Iterable[tuple[str, Requirement]]) -> dict[str, Requirement]:
    """One requirement for each key, under its current name."""
    found: dict[str, Requirement] = {}
    for written, requirement in pairs:
        key = RENAMED.get(written, written)
        found[key] = found[key] & requirement if key in found else requirement
    return found


def requirements_of(labels: Mapping[str, str], expressions: Iterable[Expression] = ()) -> dict[str, Requirement]:
    pairs = [(key, one_of(value)) for key, value in labels.items()]
    return gathered(pairs + [(each.key, Requirement.of(each.operator, each.values)) for each in expressions])


def intersection(one: Requirements, other: Requirements) -> dict[str, Requirement]:
    return {**one, **{key: one[key] & each if key in one else each for key, each in other.items()}}


def disjoint_key(one: Requirements, other: Requirements) -> str | None:
    """A key that both have and on which they do not overlap; None if the sets intersect."""
    return next((key for key, each in other.items() if key in one and not one[key].overlaps(each)), None)


def incompatible_key(node: Requirements, incoming: Requirements, well_known: Collection[str] = ()) -> str | None:
    """A key on which a node cannot serve `incoming`; None if it can. `well_known` adds to Karpenter's own keys."""
    for key, each in incoming.items():
        if not (key in node or each.negative or key in WELL_KNOWN or key in well_known):
            return key
    return disjoint_key(node, incoming)
