"""The syntax tree. Later passes write what they learn onto its nodes."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from allocator.cel.types import DYN, Type

if TYPE_CHECKING:
    from allocator.cel.library.overload import Overload

Span = tuple[int, int]
Kind = Literal[
    "literal",
    "ident",
    "select",  # operand.name
    "maybe",  # operand.?name
    "has",  # has(operand.name)
    "call",  # a function, method or operator; a method's receiver is its first argument
    "logic",  # a whole chain of && or of ||
    "choice",  # condition ? then : otherwise
    "list",
    "map",  # keys and values in turn
    "entry",  # ?operand in a list or map
    "bind",  # cel.bind(variable, value, body)
    "loop",  # range.name(variables, [condition,] body)
]
VARIES: Any = object()
_CONVERSIONS = ("bool", "bytes", "double", "duration", "dyn", "int", "string", "timestamp", "type", "uint")


@dataclass(eq=False, slots=True)
class Node:
    """A node of the syntax tree.

    `span` is its text, `outer` adds its parentheses, and `mark` is its name or operator.
    """

    kind: Kind
    name: str
    args: list[Node]
    span: Span
    outer: Span
    mark: Span
    depth: int = 1
    is_method: bool = False
    variables: tuple[Node, ...] = ()
    value: Any = VARIES  # set on literals, and on whatever folds to a constant
    type: Type = DYN
    slot: int = 0  # where a variable lives in the frame
    overloads: tuple[Overload, ...] = ()

    def walk(self) -> Iterator[Node]:
        """This node and all below it, parents first."""
        waiting = [self]
        while waiting:
            node = waiting.pop()
            yield node
            waiting.extend(reversed(node.args))

    def is_call(self, *names: str) -> bool:
        return self.kind == "call" and self.name in names

    def is_precomputed(self) -> bool:
        """Whether cel-go works this out when it compiles: literals, and conversions, lists and maps of them."""
        plain = ("literal", "list", "map")
        return all(node.kind in plain or node.is_call(*_CONVERSIONS) for node in self.walk())

    def dotted(self) -> str | None:
        """The text of a plain `a.b.c`."""
        node, names = self, [self.name]
        while node.kind == "select":
            node = node.args[0]
            names.append(node.name)
        return ".".join(reversed(names)) if node.kind == "ident" else None
