"""Closures for calls. The overload is picked by the types of the values, and remembered."""

from collections.abc import Callable
from typing import Any

from allocator.cel.errors import no_overload
from allocator.cel.library.overload import Overload
from allocator.cel.runtime import Closure, Frame, Option, spend, type_of
from allocator.cel.syntax import VARIES, Node

# For these, cel-go's error does not list the types.
_TERSE = frozenset({"contains", "startsWith", "endsWith", "matches", "size", "in"})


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
    if node.name == "in" and type(constant) is tuple and {type(item) for item in constant} == {str}:
        left, members = parts[0], frozenset(constant)
        return lambda frame: type(value := left(frame)) is str and value in members
    return _binary(site, parts[0], parts[1], constant)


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
        terse = self.name in _TERSE or not self.name[0].isalpha()
        raise no_overload("" if terse else f"{self.name}({', '.join(names)})")

    def call(self, frame: Frame, *values: Any) -> Any:
        key = tuple(map(type, values))
        overload = self.chosen.get(key) or self.choose(key, *values)
        if overload.cost:
            spend(frame, overload.cost(*values))
        return overload.run(*values)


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


def _fallback(overload: Overload, first: Closure, second: Closure) -> Closure:
    """`or` and `orValue`, which evaluate their argument only if they need it."""

    def fallback(frame: Frame) -> Any:
        option = first(frame)
        if type(option) is not Option:
            raise no_overload()
        return overload.run(option, lambda: second(frame))

    return fallback
