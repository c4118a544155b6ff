"""A checked tree to closures, with constants folded on the way."""

from collections.abc import Callable
from typing import Any

from allocator.cel import calls, loops
from allocator.cel.errors import Abort, CompileError, EvalError, no_key, no_overload
from allocator.cel.library import access
from allocator.cel.runtime import Closure, Frame, Option, hashed, rewrapped, truth, type_of
from allocator.cel.syntax import VARIES, Node
from allocator.cel.types import DEVICE, OPTIONAL

_FOLDING_BUDGET = 50_000


def build(tree: Node, fallible: int = 0) -> Closure:
    """The function that evaluates a tree. Nodes that turn out constant get their `value`.

    The first `fallible` inputs may hold an error in place of a value, as a binding may.
    """
    return _Builder(fallible).visit(tree)


class _Builder:
    def __init__(self, fallible: int) -> None:
        self._bound: dict[int, Node | None] = dict.fromkeys(range(1, fallible + 1))
        self._folding: Frame = [_FOLDING_BUDGET]

    def visit(self, node: Node) -> Closure:
        if node.kind == "bind":
            self._bound[node.variables[0].slot] = node.args[0]
        parts = list(map(self.visit, node.args))
        if node.kind == "ident":
            return _as_attribute(node, self._variable(node))
        if calls.searches_literal_list(node) and not node.args[1].value:
            node.value = False  # cel-go's optimiser never evaluates the left side
        if node.value is not VARIES:
            return _constant(node.value)
        closure = self._device_read(node) or _SHAPES[node.kind](node, parts)
        if node.kind not in ("loop", "bind") and all(arg.value is not VARIES for arg in node.args):
            return self._folded(node, closure)
        return closure

    def _folded(self, node: Node, closure: Closure) -> Closure:
        try:
            node.value = closure(self._folding)
        except Abort:
            return closure
        except EvalError as error:
            # cel-go converts literals when it compiles. Any other failure waits until evaluation gets there.
            if node.kind == "call" and node.is_precomputed():
                raise CompileError(f"{node.name}() cannot convert this: {error.message}", node.span[0]) from None
            return closure
        return _constant(node.value)

    def _variable(self, node: Node) -> Closure:
        slot = node.slot
        if slot not in self._bound:
            return lambda frame: frame[slot]
        if source := self._bound[slot]:
            node.value = rewrapped(source.value)

        def bound(frame: Frame) -> Any:
            value = frame[slot]
            if type(value) is EvalError:
                raise EvalError(value.message, value.missing_key, value.plain)
            return value

        return bound if node.value is VARIES else _constant(node.value)

    def _device_read(self, node: Node) -> Closure | None:
        """A single closure for `device.field` or `device.field["domain"].name`, the bulk of most expressions."""
        keys: list[str] = []
        while node.kind == "select" or (node.is_call("[]") and type(node.args[1].value) is str):
            keys.insert(0, node.name if node.kind == "select" else node.args[1].value)
            node = node.args[0]
        if node.kind != "ident" or node.type != DEVICE or node.slot in self._bound or len(keys) not in (1, 3):
            return None
        slot, field, (domain, name) = node.slot, keys[0], keys[1:] or ("", "")

        def read(frame: Frame) -> Any:
            try:
                return frame[slot][field][domain][name] if name else frame[slot][field]
            except (KeyError, TypeError):  # also when dyn() has passed something else off as a device
                value = frame[slot]
            for key in keys:
                value = access.lookup(value, key)
            return value

        return read if all(keys) else None


def _constant(value: Any) -> Closure:
    return lambda frame: value


def _as_attribute(node: Node, closure: Closure) -> Closure:
    """What cel-go calls an attribute, such as a variable, may hold an optional that it has to pack again."""
    if node.type.is_open or node.type.name == OPTIONAL.name:
        return lambda frame: rewrapped(closure(frame))
    return closure


def _select(node: Node, parts: list[Closure]) -> Closure:
    operand, name = parts[0], node.name

    def select(frame: Frame) -> Any:
        owner = operand(frame)
        if type(owner) is not dict:
            return access.lookup(owner, name)
        if name in owner:
            return owner[name]
        raise no_key(name)

    return select


def _maybe(node: Node, parts: list[Closure]) -> Closure:
    operand, name = parts[0], node.name
    return lambda frame: access.find(operand(frame), name)


def _has(node: Node, parts: list[Closure]) -> Closure:
    operand, name = parts[0], node.name

    def has(frame: Frame) -> bool:
        owner = operand(frame)
        return name in owner if type(owner) is dict else bool(access.find(owner, name).items)

    return has


def _logic(node: Node, parts: list[Closure]) -> Closure:
    decisive = node.name == "||"
    neutral = not decisive

    def logic(frame: Frame) -> Any:
        failure = None
        for part in parts:
            try:
                value = part(frame)
            except EvalError as error:
                failure = failure or error
                continue
            if value is not neutral:
                if value is decisive:
                    return decisive
                failure = failure or no_overload()
        if failure:
            raise failure
        return neutral

    return logic


def _choice(node: Node, parts: list[Closure]) -> Closure:
    condition, then, otherwise = (
        part if arg.kind in ("select", "maybe") or arg.is_call("[]", "[?]") else _as_attribute(arg, part)
        for part, arg in zip(parts, node.args, strict=True)
    )
    return lambda frame: then(frame) if truth(condition(frame)) else otherwise(frame)


def _entry(node: Node, parts: list[Closure]) -> Closure:
    """An optional entry yields the values to add: one or none."""

    def entry(frame: Frame) -> tuple[Any, ...]:
        value = parts[0](frame)
        if type(value) is not Option:
            raise EvalError(f"cannot initialize optional entry from non-optional value of type {type_of(value).name}")
        return value.items

    return entry


def _list(node: Node, parts: list[Closure]) -> Closure:
    items = [(part, arg.kind == "entry") for part, arg in zip(parts, node.args, strict=True)]

    def build_list(frame: Frame) -> tuple[Any, ...]:
        values: list[Any] = []
        for part, optional in items:
            values += part(frame) if optional else (part(frame),)
        return tuple(values)

    return build_list


def _map(node: Node, parts: list[Closure]) -> Closure:
    pairs = list(zip(parts[::2], parts[1::2], (arg.kind == "entry" for arg in node.args[1::2]), strict=True))

    def build_map(frame: Frame) -> dict[Any, Any]:
        entries = {}
        for key_part, part, optional in pairs:
            key, values = hashed(key_part(frame)), part(frame) if optional else (part(frame),)
            if values:
                entries[key] = values[0]
            else:
                entries.pop(key, None)
        return entries

    return build_map


def _bind(node: Node, parts: list[Closure]) -> Closure:
    """An error in the value counts only where the variable is used."""
    slot, (value, body) = node.variables[0].slot, parts

    def bind(frame: Frame) -> Any:
        try:
            frame[slot] = value(frame)
        except EvalError as error:
            frame[slot] = error.with_traceback(None)
        return body(frame)

    return bind


_SHAPES: dict[str, Callable[[Node, list[Closure]], Closure]] = {
    "select": _select,
    "maybe": _maybe,
    "has": _has,
    "call": calls.build,
    "logic": _logic,
    "choice": _choice,
    "entry": _entry,
    "list": _list,
    "map": _map,
    "bind": _bind,
    "loop": loops.build,
}
