"""A policy's `condition` inside an admission policy.

CEL cannot catch an error, and an admission policy has one `failurePolicy` for all its expressions. An allow whose
condition fails must be skipped whatever that is, so its reads are guarded: it is false where a field is missing.
"""

from functools import lru_cache

from allocator.cel import Condition
from allocator.cel.parser import parse
from allocator.cel.syntax import Node
from allocator.policy.export.text import TRUE, Views, all_of, any_of

_LONGEST = 50_000  # an API server parses 100,000 characters at most
_NAMESPACE = "{'apiVersion': dyn('v1'), 'kind': dyn('Namespace'), 'metadata': dyn(namespaceObject.metadata)}"


def as_written(condition: Condition, view: Views) -> str:
    return _in_scope(_plain(condition), condition, view)


def without_missing_fields(condition: Condition, view: Views) -> str:
    """True exactly where the condition is. Where that fails for a missing field, key or element, this is false."""
    return _in_scope(_guarded(condition), condition, view)


def _plain(condition: Condition) -> str:
    text = f"({condition.text}\n)" if "//" in condition.text else f"({condition.text})"  # it may end in a comment
    return text if condition.typed else f"({text} ? true : false)"


def _in_scope(text: str, condition: Condition, view: Views) -> str:
    """An API server's `request` and `namespaceObject` are typed and hold more than ours, so ours shadow them."""
    if "request" in condition.variables:
        user = f"{{'username': dyn({view('requester')}), 'groups': dyn({view('requesterGroups')})}}"
        text = f"[dyn({{'userInfo': {user}}})].all(request, {text})"
    if "namespaceObject" in condition.variables:
        text = f"[dyn({_NAMESPACE})].all(namespaceObject, {text})"
    return text


@lru_cache(maxsize=1024)
def _guarded(condition: Condition) -> str:
    try:
        return _Guards(condition.text).gives(parse(condition.text), True)
    except (OverflowError, RecursionError):
        return _plain(condition)


class _Guards:
    """The writer of a condition's guards. Raises OverflowError once it has written too much."""

    def __init__(self, text: str) -> None:
        self._text, self._written = text, 0

    def gives(self, node: Node, result: bool) -> str:
        """True if the node evaluates to `result`."""
        if node.kind == "logic":
            join = all_of if (node.name == "&&") == result else any_of
            return join([self.gives(each, result) for each in node.args])
        if node.is_call("!"):
            return self.gives(node.args[0], not result)
        if node.kind == "choice":
            return any_of(all_of([taken, self.gives(branch, result)]) for taken, branch in self._branches(node))
        if _is_quantifier(node):
            name = "all" if (node.name == "all") == result else "exists"
            return all_of([self.evaluates(node.args[0]), self._loop(node, name, self.gives(node.args[1], result))])
        return all_of([self.evaluates(node), f"({self._of(node)} ? {str(result).lower()} : {str(not result).lower()})"])

    def evaluates(self, node: Node) -> str:
        """False only if the node fails."""
        if node.kind == "logic" or _is_quantifier(node):
            return any_of([self.gives(node, True), self.gives(node, False)])
        if node.kind == "choice":
            return any_of(all_of([taken, self.evaluates(branch)]) for taken, branch in self._branches(node))
        if node.kind == "loop" or node.is_call("or", "orValue"):
            return all_of([self.evaluates(node.args[0]), self._each_evaluates(node)])
        return all_of([*map(self.evaluates, node.args), self._is_there(node)])

    def _each_evaluates(self, node: Node) -> str:
        body = self.evaluates(node.args[1]) if node.name in ("filter", "map", "exists_one") else TRUE
        return TRUE if body == TRUE else self._loop(node, "all", body)

    def _is_there(self, node: Node) -> str:
        if not (node.kind == "select" or node.is_call("[]")) or not _is_input(node.args[0]):
            return TRUE
        owner = self._of(node.args[0])
        if node.kind == "select":
            return f"has({self._of(node, bare=True)})"
        key = node.args[1]
        if isinstance(key.value, str):
            return f"{self._of(key)} in {owner}"
        return f"(type(dyn({owner})) != list || size({owner}) > {key.value})" if type(key.value) is int else TRUE

    def _branches(self, node: Node) -> list[tuple[str, Node]]:
        test, then, otherwise = node.args
        return [(self.gives(test, True), then), (self.gives(test, False), otherwise)]

    def _loop(self, node: Node, name: str, body: str) -> str:
        return f"{self._of(node.args[0])}.{name}({', '.join(each.name for each in node.variables)}, {body})"

    def _of(self, node: Node, bare: bool = False) -> str:
        text = self._text[slice(*node.span)]
        self._written += len(text) + 20
        if self._written > _LONGEST:
            raise OverflowError
        return text if bare or node.kind in ("ident", "select", "literal") else f"({text})"


def _is_quantifier(node: Node) -> bool:
    return node.kind == "loop" and node.name in ("all", "exists")


def _is_input(node: Node) -> bool:
    """Whether it is a plain path from a variable. Steps from an optional value do not fail."""
    while node.kind == "select" or node.is_call("[]"):
        node = node.args[0]
    return node.kind == "ident"
