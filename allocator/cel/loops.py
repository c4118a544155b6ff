"""Closures for the macros that bind variables: all, exists, map, filter and their kin."""

from collections.abc import Callable, Iterator
from typing import Any

from allocator.cel.errors import Abort, EvalError, no_overload
from allocator.cel.library.conversions import show
from allocator.cel.library.lists import sort_by
from allocator.cel.runtime import (
    LISTS,
    NONE,
    Closure,
    Frame,
    Option,
    hashed,
    keys_of,
    rewrapped,
    spend,
    truth,
    type_of,
    weight,
)
from allocator.cel.syntax import VARIES, Node

# Sets the loop's variables turn by turn, and yields the value of the first.
Turns = Callable[[Frame], Iterator[Any]]


def build(node: Node, parts: list[Closure]) -> Closure:
    if node.name in ("optMap", "optFlatMap"):
        return _optional_map(node, *parts)
    turns, body = _turns(node, parts), parts[-1]
    match node.name:
        case "all" | "exists":
            return _quantifier(turns, body, node.name == "exists")
        case "exists_one" | "existsOne":
            return lambda frame: sum(truth(body(frame)) for _ in turns(frame)) == 1
        case "filter":
            return lambda frame: tuple([item for item in turns(frame) if truth(body(frame))])
        case "transformMap":
            return lambda frame: {hashed(key): body(frame) for key in turns(frame)}
        case "transformMapEntry":
            return _merge(turns, body)
        case "sortBy":
            return _sort(turns, body)
    return lambda frame: tuple([body(frame) for _ in turns(frame)])


def _steps(nodes: list[Node]) -> int:
    """What one turn costs. Inner loops pay for their own turns."""
    steps, waiting = 1, list(nodes)
    while waiting:
        node = waiting.pop()
        if node.value is VARIES:
            steps += 1 + (len(node.args) // 8)
            waiting += node.args[:1] if node.kind == "loop" else node.args
    return steps


def _turns(node: Node, parts: list[Closure]) -> Turns:
    source, condition = parts[0], parts[1] if len(parts) == 3 else None
    first, second = node.variables[0].slot, node.variables[1].slot if node.variables[1:] else 0
    steps, lists_only = _steps(node.args[1:]), node.name == "sortBy"

    def turns(frame: Frame) -> Iterator[Any]:
        items = values = source(frame)
        if type(items) in LISTS:
            if second:
                items = range(len(values))
        elif isinstance(items, dict) and not lists_only:
            spend(frame, len(items) // 8)
            items, values = keys_of(items), list(values.values())
        else:
            raise EvalError(f"got 'types.{type_of(items).name.title()}', expected iterable type")
        seconds = iter(values)
        for frame[first] in items:
            if second:
                frame[second] = next(seconds)
            frame[0] -= steps
            if frame[0] < 0:
                raise Abort
            if condition is None or truth(condition(frame)):
                yield frame[first]

    return turns


def _quantifier(turns: Turns, body: Closure, decisive: bool) -> Closure:
    """One decisive turn settles it, whatever errors the others raise."""

    def quantify(frame: Frame) -> bool:
        failure = None
        for _ in turns(frame):
            try:
                if truth(body(frame)) is decisive:
                    return decisive
            except EvalError as error:
                failure = failure or error
        if failure:
            raise failure
        return not decisive

    return quantify


def _merge(turns: Turns, body: Closure) -> Closure:
    def merge(frame: Frame) -> dict[Any, Any]:
        merged: dict[Any, Any] = {}
        for _ in turns(frame):
            entries = body(frame)
            if not isinstance(entries, dict):
                raise no_overload()
            spend(frame, len(entries))
            if repeated := keys_of({key: None for key in entries if key in merged}):
                raise EvalError(f"insert failed: key {show(repeated[0])} already exists")
            merged.update(entries)
        return merged

    return merge


def _sort(turns: Turns, body: Closure) -> Closure:
    def sort(frame: Frame) -> tuple[Any, ...]:
        pairs = [(item, body(frame)) for item in turns(frame)]
        keys = tuple(key for _, key in pairs)
        spend(frame, weight(keys))
        return sort_by([item for item, _ in pairs], keys)

    return sort


def _optional_map(node: Node, source: Closure, body: Closure) -> Closure:
    slot, wrap = node.variables[0].slot, node.name == "optMap"

    def optional_map(frame: Frame) -> Any:
        option = source(frame)
        if type(option) is not Option:
            raise no_overload(f"hasValue({type_of(option).name})")
        if not option.items:
            return NONE
        frame[slot] = option.value()
        return rewrapped(Option((body(frame),)) if wrap else body(frame))

    return optional_map
