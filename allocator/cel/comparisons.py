"""The places where an expression compares one attribute, capacity or the driver with constants."""

from collections.abc import Iterator
from dataclasses import dataclass

from allocator.cel.library.operators import RELATIONS
from allocator.cel.library.quantities import Amount
from allocator.cel.reads import ReadSites, Reference
from allocator.cel.syntax import Node, Span
from allocator.values import Quantity, Semver

_MIRRORED = {"==": "==", "!=": "!=", "<": ">", "<=": ">=", ">": "<", ">=": "<=", "in": "includes", "includes": "in"}
_METHODS = {"isGreaterThan": ">", "isLessThan": "<"}
_ONE_WAY = ("contains", "startsWith", "endsWith", "matches")
_OUTCOMES = (-1, 0, 1)
_BY_OUTCOMES = {tuple(holds(outcome, 0) for outcome in _OUTCOMES): name for name, holds in RELATIONS.items()}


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
