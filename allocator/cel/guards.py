"""Rewriting an expression so that a missing attribute or capacity gives false instead of an error.

Each condition that would fail gets a guard that makes it count against the device: false in general, but true under a
negation. So `||` keeps its other ways to succeed, and results that were not errors stay as they were.
"""

import re
from collections.abc import Iterator

from allocator.cel.device import Value
from allocator.cel.escapes import quote
from allocator.cel.reads import ReadSites
from allocator.cel.syntax import Node, Span
from allocator.values import Quantity, Semver

Scope = dict[str, int]
_KEYWORDS = ("in", "true", "false", "null")


def literal(value: Value | Quantity, like: str = "") -> str:
    """CEL source for a value, with the kind of quotes that the text `like` uses first."""
    mark = next((char for char in like if char in "\"'"), '"')
    if isinstance(value, tuple):
        return f"[{', '.join(literal(item, mark) for item in value)}]"
    if isinstance(value, Quantity | Semver):
        return f"{'quantity' if isinstance(value, Quantity) else 'semver'}({quote(str(value), mark)})"
    return quote(value, mark) if isinstance(value, str) else str(value).lower()


def add_guards(text: str, tree: Node, found: ReadSites, variable: str, key: tuple[str, str]) -> str | None:
    """The guarded text, or None if nothing needs a guard. `variable` names the input."""
    edits = list(_Guards(text, found, variable, key).edits(tree, {variable: 1}, positive=True, loose=True))
    for (start, end), replacement in reversed(edits):
        text = text[:start] + replacement + text[end:]
    return text if edits else None


def _is_compound(node: Node) -> bool:
    return node.kind in ("logic", "choice", "bind", "loop") or node.is_call("!")


class _Guards:
    def __init__(self, text: str, found: ReadSites, variable: str, key: tuple[str, str]) -> None:
        self.text = text
        self.bindings = found.bindings
        self.variable = variable
        self.reads = {node: read for node, read in found.references.items() if (read.domain, read.name) == key}
        # `.?name.value()` fails just as `.name` does.
        self.forced = {node.args[0] for node in found.subjects if node.is_call("value")}

    def edits(self, node: Node, scope: Scope, positive: bool, loose: bool) -> Iterator[tuple[Span, str]]:
        """Guards for a condition. `loose` says that && can stand here without parentheses."""
        inner = scope | {variable.name: variable.slot for variable in node.variables}
        if node.kind == "logic":
            if not any(self._tests(arg, node.name == "&&") for arg in node.args):
                for arg in node.args:
                    yield from self.edits(arg, scope, positive, node.name == "&&")
        elif node.is_call("!") and _is_compound(node.args[0]):
            yield from self.edits(node.args[0], scope, not positive, loose=False)
        elif node.kind == "bind" or (
            node.kind == "loop" and node.name in ("all", "exists") and not self._failing(node.args[0])
        ):
            yield from self.edits(node.args[1], inner, positive, loose=True)
        elif node.kind == "choice" and not self._failing(node.args[0]):
            for branch, taken in zip(node.args[1:], (True, False), strict=True):
                if not self._tests(node.args[0], taken):
                    yield from self.edits(branch, scope, positive, loose=True)
        elif reads := self._failing(node):
            yield node.outer, self._guarded(node, reads, scope, positive, loose)

    def _tests(self, node: Node, present: bool) -> bool:
        """Whether the node is a presence test, or with `present` false, the negation of one."""
        if node.is_call("!"):
            return self._tests(node.args[0], not present)
        return present and node in self.reads and (node.kind == "has" or node.is_call("in"))

    def _failing(self, node: Node) -> list[Node]:
        """The reads that make a node fail, also through bindings. None do in a node that tests for presence itself."""
        reached = list(node.walk())
        seen = set(reached)
        for part in reached:
            value = self.bindings.get(part.slot) if part.kind == "ident" else None
            if value and value not in seen:
                seen.update(fresh := list(value.walk()))
                reached += fresh
        if any(self._tests(part, True) for part in reached):
            return []
        return [part for part in reached if part in self.reads and (self.reads[part].required or part in self.forced)]

    def _guarded(self, node: Node, reads: list[Node], scope: Scope, positive: bool, loose: bool) -> str:
        tests = dict.fromkeys(self._test(read, scope) for read in reads)
        condition = self.text[slice(*node.outer)]
        if node.kind == "choice":
            condition = f"({condition})"
        if not positive:
            return f"({' || '.join([*(f'!({test})' for test in tests), condition])})"
        guarded = " && ".join([*tests, condition])
        return guarded if loose else f"({guarded})"

    def _test(self, read: Node, scope: Scope) -> str:
        """A presence test for a read, in the read's own words if its variables are in scope."""
        owner, reference = read.args[0], self.reads[read]
        visible = all(scope.get(part.name) == part.slot for part in owner.walk() if part.kind == "ident")
        several = not visible and self.variable == "devices"
        section = "attributes" if reference.kind == "attribute" else "capacity"
        spelled = f"{'d' if several else self.variable}.{section}[{literal(reference.domain, self.text)}]"
        holder = self.text[slice(*owner.outer)] if visible else spelled
        if re.fullmatch(r"[_a-zA-Z][_a-zA-Z0-9]*", reference.name) and reference.name not in _KEYWORDS:
            test = f"has({holder}.{reference.name})"
        else:
            test = f"{literal(reference.name, self.text)} in {holder}"
        return f"devices.all(d, {test})" if several else test
