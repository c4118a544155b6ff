"""Which fields of its JSON inputs an expression may read.

A path stands for all that is below it. `EVERY` is any element or key, and a last step of `PRESENCE` narrows a path to
whether the field is there, and of what type. So `containers, EVERY, PRESENCE` is the length of that list. Where a path
goes on past a scalar, or names a key of a list, that value counts whole.
"""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

from allocator.cel.syntax import Node

Path = tuple[str, ...]
EVERY, PRESENCE = "*", ""
# What a value may be: the input at a path, inside so many lists or maps that the expression built. Optionals are
# seen through.
_Sources = frozenset[tuple[Path, int]]
_NOTHING: _Sources = frozenset()
_MOST_SOURCES = 32  # bindings can double them at every step
_PASSING = ("dyn", "value", "or", "orValue", "optional.of")


def paths_read(tree: Node, names: Sequence[str]) -> frozenset[Path]:
    """The paths for a tree whose constants are folded. `names` are its inputs, in the order of their slots."""
    tracer = _Tracer(names)
    tracer.use(tracer.visit(tree))
    whole = {path for path in tracer.whole if not _below(path[:-1], tracer.whole)}
    passed = {path[:length] for path in whole | tracer.seen for length in range(len(path))}
    return frozenset(whole | {(*path, PRESENCE) for path in tracer.seen - passed if not _below(path, whole)})


def overlap(read: Path, field: Sequence[str]) -> bool:
    """Whether changing or removing `field` can change what is read."""
    if read[-1] == PRESENCE and len(field) >= len(read):
        return False
    return all(one == other or EVERY in (one, other) for one, other in zip(read, field, strict=False))


def extract(value: Any, path: Path) -> Hashable:
    """What a path reads of a JSON value, in a form that is equal only if that is."""
    step, rest = (path[0], path[1:]) if path else (EVERY, ())
    if step == PRESENCE:
        return type(value).__name__
    if isinstance(value, Mapping):
        keys: Iterable[str] = value if step == EVERY else [step] if step in value else []
        return dict, tuple([(key, extract(value[key], rest)) for key in keys])
    if isinstance(value, list | tuple):
        return list, tuple([extract(item, rest if step == EVERY else ()) for item in value])
    return value if type(value) is str else (repr(value),)  # 1, 1.0 and True differ, as do 0.0 and -0.0


def _below(path: Path, others: set[Path]) -> bool:
    return any(path[:length] in others for length in range(1, len(path) + 1))


def _wrapped(*values: _Sources) -> _Sources:
    return frozenset((path, depth + 1) for sources in values for path, depth in sources)


def _step(key: object) -> str:
    return key if isinstance(key, str) and key != PRESENCE else EVERY


class _Tracer:
    def __init__(self, names: Sequence[str]) -> None:
        self.whole: set[Path] = set()
        self.seen: set[Path] = set()
        self._variables: dict[int, _Sources] = {slot: frozenset({((name,), 0)}) for slot, name in enumerate(names, 1)}

    def use(self, *values: _Sources) -> None:
        self.whole.update(path for sources in values for path, _ in sources)

    def visit(self, node: Node) -> _Sources:
        if node.kind == "ident":
            sources = self._variables.get(node.slot, _NOTHING)
            self.seen.update(path for path, _ in sources)
        elif node.variables:
            sources = self._macro(node)
        else:
            sources = self._result(node, list(map(self.visit, node.args)))
        if len(sources) <= _MOST_SOURCES:
            return sources
        self.use(sources)
        return _NOTHING

    def _member(self, owner: _Sources, step: str = EVERY) -> _Sources:
        found = frozenset((path, depth - 1) if depth else ((*path, step), 0) for path, depth in owner)
        self.seen.update(path for path, _ in found)
        return found

    def _result(self, node: Node, args: list[_Sources]) -> _Sources:
        match node.kind:
            case "select" | "maybe" | "has":
                found = self._member(args[0], node.name)
                return _NOTHING if node.kind == "has" else found
            case "choice":
                self.use(args[0])
                return args[1] | args[2]
            case "entry":
                return args[0]
            case "list":
                return _wrapped(*args)
            case "map":
                self.use(*args[::2])
                return _wrapped(*args[1::2])
            case "call":
                return self._call(node, args)
        self.use(*args)
        return _NOTHING

    def _call(self, node: Node, args: list[_Sources]) -> _Sources:
        if node.name in _PASSING:
            return _NOTHING.union(*args)
        if node.name == "+":
            return _wrapped(*map(self._member, args))
        if node.name in ("[]", "[?]", "first", "last", "slice", "reverse"):
            self.use(*args[1:])
            found = self._member(args[0], _step(node.args[-1].value) if "[" in node.name else EVERY)
            return _wrapped(found) if node.name in ("slice", "reverse") else found
        if node.name == "size":
            self._member(args[0])
        elif node.name == "in" and isinstance(node.args[0].value, str) and _step(node.args[0].value) != EVERY:
            self._member(args[1], node.args[0].value)
            self.use(frozenset(source for source in args[1] if source[1]))
        elif node.name != "hasValue":
            self.use(*args)
        return _NOTHING

    def _macro(self, node: Node) -> _Sources:
        source = self.visit(node.args[0])
        single = node.kind == "bind" or node.name in ("optMap", "optFlatMap")
        item = self._variables[node.variables[-1].slot] = source if single else self._member(source)
        *conditions, body = map(self.visit, node.args[1:])
        self.use(*conditions)
        if single or node.name == "transformMapEntry":
            return body
        if node.name in ("map", "transformList", "transformMap"):
            return _wrapped(body)
        self.use(body)
        return _wrapped(item) if node.name in ("filter", "sortBy") else _NOTHING
