"""Closures for calls. The overload is picked by the types of the values, and remembered."""

from collections.abc import Callable
from typing import Any

from allocator.cel.errors import no_overload
from allocator.cel.library import FUNCTIONS
from allocator.cel.library.access import KEY_CLASSES
from allocator.cel.library.overload import Overload
from allocator.cel.runtime import Closure, Frame, Option, hashed, spend, type_of
from allocator.cel.syntax import VARIES, Node

# For these, cel-go's error does not list the types.
_TERSE = ("contains", "startsWith", "endsWith", "matches", "find", "findAll", "in", "!")


def build(node: Node, parts: list[Closure]) -> Closure:
    if node.name in ("or", "orValue"):
        return _fallback(node.overloads[0], *parts)
    if node.name in ("[]", "[?]"):
        # An index is tried on whatever turns up; its overloads differ only in their types.
        index, (container, key) = node.overloads[0].run, parts
        return lambda frame: index(container(frame), key(frame))
    site = _Site(node)
    if len(parts) == 1:
        return _unary(site, parts[0])
    if len(parts) != 2:
        return lambda frame: site.call(frame, *[part(frame) for part in parts])
    constant = node.args[1].value
    if node.name in ("==", "!=") and type(constant) in (str, int, bool):
        return _equals_constant(site, parts[0], constant, node.name == "==")
    if searches_literal_list(node) and all(type(item) in KEY_CLASSES for item in constant):
        return _hashed_search(site, parts[0], constant)
    if node.name == "in" and node.args[1].kind == "map" and constant is not VARIES and constant:
        return _hashed_search(site, parts[0], constant)
    return _binary(site, parts[0], parts[1], constant)


def searches_literal_list(node: Node) -> bool:
    """Whether this is an `in` that cel-go's optimiser takes over."""
    if not node.is_call("in") or len(node.overloads) > 1:
        return False
    return type(node.args[1].value) is tuple and node.args[1].is_precomputed()


class _Site:
    """One call site. `chosen` maps the classes of the arguments to the overload that takes them."""

    __slots__ = ("chosen", "name", "overloads")

    def __init__(self, node: Node) -> None:
        self.name = node.name
        self.overloads = node.overloads
        self.chosen: dict[object, Overload] = {}

    def choose(self, key: object, *values: Any) -> Overload:
        names = [type_of(value).name for value in values]
        for overload in self.overloads:
            if all(param.is_open or param.name == name for param, name in zip(overload.params, names, strict=True)):
                self.chosen[key] = overload
                return overload
        raise no_overload(_description(self.name, names))

    def call(self, frame: Frame, *values: Any) -> Any:
        key = tuple(map(type, values))
        overload = self.chosen.get(key) or self.choose(key, *values)
        if overload.cost:
            spend(frame, overload.cost(*values))
        return overload.run(*values)


def _description(name: str, types: list[str]) -> str:
    """How cel-go names a call that no overload takes. An operator is named only if its left side never has it."""
    if name in _TERSE:
        return ""
    if name.isidentifier() or "." in name:
        return name if name == "size" else f"{name}({', '.join(types)})"
    known = len(types) == 1 or any(overload.params[0].name == types[0] for overload in FUNCTIONS[name])
    return "" if known else f"_{name}_"


def _unary(site: _Site, operand: Closure) -> Closure:
    known: Callable[[object], Overload | None] = site.chosen.get

    def unary(frame: Frame) -> Any:
        value = operand(frame)
        overload = known(type(value)) or site.choose(type(value), value)
        if overload.cost:
            spend(frame, overload.cost(value))
        return overload.run(value)

    return unary


def _binary(site: _Site, first: Closure, second: Closure, constant: Any) -> Closure:
    known: Callable[[object], Overload | None] = site.chosen.get

    def binary(frame: Frame) -> Any:
        left = first(frame)
        right = second(frame) if constant is VARIES else constant
        key = (type(left), type(right))
        overload = known(key) or site.choose(key, left, right)
        if overload.cost:
            spend(frame, overload.cost(left, right))
        return overload.run(left, right)

    return binary


def _equals_constant(site: _Site, operand: Closure, constant: object, wanted: bool) -> Closure:
    kind = type(constant)

    def equals(frame: Frame) -> Any:
        value = operand(frame)
        return (value == constant) is wanted if type(value) is kind else site.call(frame, value, constant)

    return equals


def _hashed_search(site: _Site, operand: Closure, container: Any) -> Closure:
    """`in` on a literal. Go hashes the left side, so a version there ends the evaluation."""
    texts = frozenset(item for item in container if type(item) is str)

    def search(frame: Frame) -> Any:
        value = operand(frame)
        if type(value) is str:
            return value in texts
        hashed(value)
        return site.call(frame, value, container)

    return search


def _fallback(overload: Overload, first: Closure, second: Closure) -> Closure:
    """`or` and `orValue`, which evaluate their argument only if they need it, and let a plain value pass."""

    def fallback(frame: Frame) -> Any:
        option = first(frame)
        return overload.run(option, lambda: second(frame)) if type(option) is Option else option

    return fallback
