"""What an expression reads of a device, and the constants that it compares those with.

The tree is followed with a description in place of each value that is part of a device. A description that reaches
anything not known to look at just one key makes the expression depend on everything.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from allocator.cel.library.operators import RELATIONS
from allocator.cel.library.quantities import Amount
from allocator.cel.syntax import Node, Span
from allocator.cel.types import DEVICE, LIST, Type
from allocator.values import Quantity, Semver

Section = Literal["attribute", "capacity"]
_SECTIONS: dict[str, Section] = {"attributes": "attribute", "capacity": "capacity"}
_MIRRORED = {"==": "==", "!=": "!=", "<": ">", "<=": ">=", ">": "<", ">=": "<=", "in": "includes", "includes": "in"}
_METHODS = {"isGreaterThan": ">", "isLessThan": "<"}
_ONE_WAY = ("contains", "startsWith", "endsWith", "matches")
_OUTCOMES = (-1, 0, 1)
_BY_OUTCOMES = {tuple(holds(outcome, 0) for outcome in _OUTCOMES): name for name, holds in RELATIONS.items()}


@dataclass(frozen=True)
class Reads:
    """All that a result can depend on, besides the driver and allowMultipleAllocations. Keys are (domain, id)."""

    attributes: frozenset[tuple[str, str]] = frozenset()
    capacity: frozenset[tuple[str, str]] = frozenset()
    everything: bool = False


@dataclass(frozen=True)
class Reference:
    """One read of a named attribute or capacity. Spans of string literals include the quotes.

    `required` says that this read fails on a device without it, which `has()`, `in` and `.?` do not.
    """

    kind: Section
    domain: str
    name: str
    start: int
    end: int
    domain_span: Span | None
    name_span: Span
    required: bool = True


@dataclass(frozen=True)
class _Part:
    """A device, one of its two sections, or a domain in that; or lists of such, nested `lists` deep."""

    section: Section | None = None
    domain: Node | None = None
    lists: int = 0
    optional: bool = False

    def nested(self, change: int, optional: bool = False) -> _Part:
        return _Part(self.section, self.domain, self.lists + change, optional)


@dataclass
class ReadSites:
    """The nodes that read a name (`references`), and that stand for one or, under None, the driver (`subjects`)."""

    references: dict[Node, Reference] = field(default_factory=dict)
    subjects: dict[Node, Reference | None] = field(default_factory=dict)
    bindings: dict[int, Node] = field(default_factory=dict)
    everything: bool = False

    def reads(self) -> Reads:
        def keys(kind: Section) -> frozenset[tuple[str, str]]:
            return frozenset((found.domain, found.name) for found in self.references.values() if found.kind == kind)

        return Reads(keys("attribute"), keys("capacity"), self.everything)


def survey(tree: Node, variables: list[Type]) -> ReadSites:
    """Survey a tree whose constants are folded. `variables` are the types of its inputs."""
    surveyor = _ReadFinder()
    for slot, kind in enumerate(variables, 1):
        if kind in (DEVICE, LIST.of(DEVICE)):
            surveyor.variables[slot] = _Part(lists=len(kind.params))
    surveyor.use(surveyor.visit(tree))
    return surveyor.found


class _ReadFinder:
    def __init__(self) -> None:
        self.found = ReadSites()
        self.variables: dict[int, _Part | None] = {}

    def use(self, *parts: _Part | None) -> None:
        """Note that these values are used whole."""
        self.found.everything |= any(parts)

    def visit(self, node: Node) -> _Part | None:
        if node.kind == "ident":
            self._same_subject(node, self.found.bindings.get(node.slot))
            return self.variables.get(node.slot)
        if not node.args:
            return None
        first = self.visit(node.args[0])
        if node.variables:
            first = self._declare(node, first)
        rest = list(map(self.visit, node.args[1:]))
        if node.kind == "bind":
            return rest[0]
        if node.kind == "loop":
            return self._loop(node, first, rest)
        if node.is_call("in") and (owner := rest[0]) and owner.domain and not owner.lists and not first:
            return self._key(node, owner, node.args[0].value, node.args[0])
        self.use(*rest)
        if node.is_call("orValue", "value", "dyn"):
            self._same_subject(node, node.args[0])
            return first and first.nested(0)
        return self._member(node, first) if first else None

    def _same_subject(self, node: Node, source: Node | None) -> None:
        if source in self.found.subjects:
            self.found.subjects[node] = self.found.subjects[source]

    def _declare(self, node: Node, source: _Part | None) -> _Part | None:
        slot = node.variables[-1].slot
        if node.kind == "bind":
            self.found.bindings[slot] = node.args[0]
            self.variables[slot] = source
        elif source and node.name in ("optMap", "optFlatMap"):
            self.variables[slot] = source.nested(0)
        elif source and source.lists:
            self.variables[slot] = source.nested(-1)
        else:
            self.use(source)
            return None
        return source

    def _loop(self, node: Node, source: _Part | None, parts: list[_Part | None]) -> _Part | None:
        *conditions, body = parts
        self.use(*conditions)
        if body and node.name in ("map", "transformList"):
            return body.nested(1)
        self.use(body)
        return source if node.name in ("filter", "sortBy") else None

    def _member(self, node: Node, owner: _Part) -> _Part | None:
        """What a selection, an index or a call makes of its first operand."""
        if owner.lists:
            if node.is_call("[]", "[?]", "first", "last"):
                return owner.nested(-1, optional=node.name != "[]")
            if node.is_call("slice", "reverse"):
                return owner
            if node.is_call("size"):
                return None
        elif node.kind in ("select", "maybe", "has"):
            return self._key(node, owner, node.name, node)
        elif node.is_call("[]", "[?]"):
            return self._key(node, owner, node.args[1].value, node.args[1])
        self.use(owner)
        return None

    def _key(self, node: Node, owner: _Part, key: object, written: Node) -> _Part | None:
        """`node` looks up `key`, which is spelled out in `written`."""
        if not isinstance(key, str):
            self.use(owner)
            return None
        test = node.kind == "has" or node.is_call("in")
        optional = owner.optional or node.kind == "maybe" or node.is_call("[?]")
        if owner.section and owner.domain:
            domain, name_span = owner.domain, node.mark if written is node else written.span
            reference = self.found.references[node] = Reference(
                owner.section,
                domain.value if isinstance(domain.value, str) else domain.name,
                key,
                *node.span,
                domain.span if domain.kind == "literal" else None,
                name_span,
                not test and not optional,
            )
            if not test:
                self.found.subjects[node] = reference
        elif test:
            pass  # every field of a device is there, and has() finds any domain
        elif owner.section:
            return _Part(owner.section, written, optional=optional)
        elif key in _SECTIONS:
            return _Part(_SECTIONS[key], optional=optional)
        elif key == "driver":
            self.found.subjects[node] = None
        return None


@dataclass(frozen=True)
class Comparison:
    """A comparison as `reference operator value`, whichever way it was written. No reference means `device.driver`."""

    reference: Reference | None
    operator: str
    value: object
    start: int
    end: int
    value_span: Span


def comparisons(tree: Node, found: ReadSites) -> Iterator[Comparison]:
    for node in tree.walk():
        if node.kind != "call" or len(node.args) != 2:
            continue
        for operator, subject, constant in _readings(node):
            if subject in found.subjects and (value := _plain(constant.value)) is not None:
                while constant.kind == "ident":
                    constant = found.bindings[constant.slot]
                yield Comparison(found.subjects[subject], operator, value, *node.span, constant.span)


def _readings(node: Node) -> Iterator[tuple[str, Node, Node]]:
    """Each way to read a call as `left operator right`."""
    for operator, left, right in _both_ways(_METHODS.get(node.name, node.name), *node.args):
        if operator in RELATIONS and left.is_call("compareTo") and type(right.value) is int:
            holds = tuple(RELATIONS[operator](outcome, right.value) for outcome in _OUTCOMES)
            yield from _both_ways(_BY_OUTCOMES.get(holds, ""), *left.args)
        else:
            yield operator, left, right


def _both_ways(operator: str, left: Node, right: Node) -> Iterator[tuple[str, Node, Node]]:
    if operator in _MIRRORED or operator in _ONE_WAY:
        yield operator, left, right
    if operator in _MIRRORED:
        yield _MIRRORED[operator], right, left


def _plain(value: object, nested: bool = False) -> object:
    """A constant in the engine's terms, or None if attributes and capacities cannot have such a value."""
    if isinstance(value, tuple) and not nested:
        items = tuple(_plain(item, nested=True) for item in value)
        return None if None in items else items
    if isinstance(value, Amount):
        return Quantity(value.nanos, value.style)
    if isinstance(value, bool | str | Semver):
        return value
    return int(value) if isinstance(value, int) else None
