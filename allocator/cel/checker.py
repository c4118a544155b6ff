"""The static type checker. It also resolves names and gives each variable its slot."""

from collections.abc import Mapping

from allocator.cel import advice
from allocator.cel.dialect import Dialect
from allocator.cel.errors import CompileError
from allocator.cel.library import FUNCTIONS
from allocator.cel.runtime import MAX_INT, MAX_UINT, MIN_INT, TypeValue, type_of
from allocator.cel.syntax import Node
from allocator.cel.types import BOOL, DYN, INT, LIST, MAP, NAMED, OPTIONAL, ORDERED, TYPE, UINT, Inference, Type, wider

Scope = Mapping[str, tuple[int, Type]]


def check(tree: Node, variables: Mapping[str, Type], dialect: Dialect) -> int:
    """Type every node, or raise CompileError. Returns the number of slots; `variables` take the first, from 1."""
    checker = _Checker(dialect, len(variables))
    checker.visit(tree, {name: (slot, kind) for slot, (name, kind) in enumerate(variables.items(), 1)})
    for node in tree.walk():
        node.type = checker.inference.resolved(node.type, DYN)
    return checker.slots


class _Checker:
    def __init__(self, dialect: Dialect, slots: int) -> None:
        self.dialect = dialect
        self.slots = slots
        self.inference = Inference()

    def visit(self, node: Node, scope: Scope) -> Type:
        node.type = self.inference.resolved(_RULES[node.kind](self, node, scope))
        return node.type

    def literal(self, node: Node, scope: Scope) -> Type:
        kind = type_of(node.value)
        if (kind is INT and not MIN_INT <= node.value <= MAX_INT) or (kind is UINT and node.value > MAX_UINT):
            raise CompileError(f"this number does not fit in a 64-bit {kind}", node.span[0])
        return kind

    def ident(self, node: Node, scope: Scope) -> Type:
        if node.name in scope:
            node.slot, kind = scope[node.name]
            return kind
        if node.name not in NAMED:
            raise advice.unknown_name(node, list(scope))
        node.kind, node.value = "literal", TypeValue(node.name)
        return TYPE.of(NAMED[node.name])

    def select(self, node: Node, scope: Scope) -> Type:
        if (name := node.dotted()) in NAMED:
            node.name, node.args = name, []
            return self.ident(node, scope)
        owner = self.visit(node.args[0], scope)
        optional = owner.name == OPTIONAL.name
        found = self._field(node, owner.params[0] if optional else owner)
        if node.kind == "has":
            return BOOL
        return OPTIONAL.of(found) if optional or node.kind == "maybe" else found

    def _field(self, node: Node, owner: Type) -> Type:
        if owner.name == MAP.name:
            return owner.params[1]
        if owner.is_open:
            self.inference.fit([DYN], [owner])
            return DYN
        fields = dict(owner.fields)
        if node.name not in fields:
            raise advice.unknown_field(node, owner)
        self._require(node)
        return fields[node.name]

    def _require(self, node: Node) -> None:
        if need := self.dialect.lacks(node.name):
            raise CompileError(f"`{node.name}` needs {need}", node.mark[0])

    def call(self, node: Node, scope: Scope) -> Type:
        if node.is_method and (name := f"{node.args[0].dotted()}.{node.name}") in FUNCTIONS:
            node.name, node.args, node.is_method = name, node.args[1:], False
        if node.name not in FUNCTIONS:
            if node.is_method and node.args[0].dotted() in ("math", "base64"):
                self.visit(node.args[0], scope)
            raise advice.unknown_function(node, FUNCTIONS)
        for arg in node.args:
            self.visit(arg, scope)
        self._require(node)
        return self._resolve(node, [arg.type for arg in node.args])

    def _resolve(self, node: Node, given: list[Type]) -> Type:
        """Keep every overload that the arguments could fit. If their results differ, the call's type is dyn."""
        inference, result = self.inference, None
        for overload in FUNCTIONS[node.name]:
            if overload.is_method != node.is_method or len(overload.params) != len(given):
                continue
            names: dict[Type, Type] = {}
            if inference.fit(given, [inference.renamed(param, names) for param in overload.params]):
                node.overloads += (overload,)
                returned = inference.resolved(inference.renamed(overload.result, names))
                if result is None:
                    result = returned
                elif result != returned and (result.is_variable or not result.is_open):
                    result = DYN
        if result is None:
            forms = [(overload.is_method, overload.params) for overload in FUNCTIONS[node.name]]
            raise advice.wrong_arguments(node, [inference.resolved(kind) for kind in given], forms)
        return result

    def _condition(self, node: Node) -> None:
        if not self.inference.fit([node.type], [BOOL]):
            raise advice.not_bool(node, node.type)

    def logic(self, node: Node, scope: Scope) -> Type:
        for arg in node.args:
            self.visit(arg, scope)
            self._condition(arg)
        return BOOL

    def choice(self, node: Node, scope: Scope) -> Type:
        for arg in node.args:
            self.visit(arg, scope)
        condition, then, otherwise = node.args
        self._condition(condition)
        result = self.inference.variable()
        if not self.inference.fit([then.type, otherwise.type], [result, result]):
            message = f"both results of `? :` must have the same type, not {then.type} and {otherwise.type}"
            raise CompileError(message, otherwise.span[0])
        return result

    def aggregate(self, node: Node, scope: Scope) -> Type:
        for arg in node.args:
            self.visit(arg, scope)
        if node.kind == "list":
            return LIST.of(self._joined(node.args))
        return MAP.of(self._joined(node.args[::2]), self._joined(node.args[1::2]))

    def _joined(self, items: list[Node]) -> Type:
        kind = items[0].type if items else self.inference.variable()
        for item in items[1:]:
            kind = wider(kind, item.type) if self.inference.fit([kind], [item.type]) else DYN
        return kind

    def entry(self, node: Node, scope: Scope) -> Type:
        self.visit(node.args[0], scope)
        return self._inside(OPTIONAL, node.args[0], "after `?`")[0]

    def _inside(self, container: Type, node: Node, where: str) -> tuple[Type, ...]:
        """The parameters of a node's type, which must be of the kind `container`."""
        if node.type.name == container.name:
            return node.type.params
        if not node.type.is_open:
            raise CompileError(f"the type {where} must be {container}, not {node.type}", node.span[0])
        return DYN, DYN

    def _declare(self, node: Node, kinds: tuple[Type, ...], scope: Scope) -> Scope:
        inner = dict(scope)
        for variable, kind in zip(node.variables, kinds, strict=False):
            self.slots += 1
            variable.slot = self.slots
            inner[variable.name] = (self.slots, kind)
        return inner

    def bind(self, node: Node, scope: Scope) -> Type:
        value = self.visit(node.args[0], scope)
        return self.visit(node.args[1], self._declare(node, (value,), scope))

    def loop(self, node: Node, scope: Scope) -> Type:
        self._require(node)
        self.visit(node.args[0], scope)
        kinds = self._loop_variables(node)
        inner = self._declare(node, kinds, scope)
        for arg in node.args[1:]:
            self.visit(arg, inner)
        if len(node.args) == 3:
            self._condition(node.args[1])
        return self._loop_result(node, kinds[0], node.args[-1])

    def _loop_variables(self, node: Node) -> tuple[Type, ...]:
        source = node.args[0].type
        if node.name in ("optMap", "optFlatMap"):
            return self._inside(OPTIONAL, node.args[0], f"before {node.name}()")
        if source.name == LIST.name:
            return (INT, *source.params)[-len(node.variables) :]
        if source.name == MAP.name and node.name != "sortBy":
            return source.params
        if source is not DYN and not source.is_variable:
            raise advice.not_iterable(node, source)
        self.inference.fit([DYN], [source])
        return DYN, DYN

    def _loop_result(self, node: Node, first: Type, body: Node) -> Type:
        match node.name:
            case "map" | "transformList":
                return LIST.of(body.type)
            case "transformMap":
                return MAP.of(first, body.type)
            case "transformMapEntry":
                return MAP.of(*self._inside(MAP, body, "of an entry"))
            case "optMap":
                return OPTIONAL.of(body.type)
            case "optFlatMap":
                self._inside(OPTIONAL, body, "of optFlatMap()'s result")
                return body.type
            case "sortBy":
                if not body.type.is_open and body.type not in ORDERED:
                    raise CompileError(f"sortBy() cannot order values of type {body.type}", body.span[0])
                return LIST.of(first)
        self._condition(body)
        return LIST.of(first) if node.name == "filter" else BOOL


_RULES = {
    "literal": _Checker.literal,
    "ident": _Checker.ident,
    "select": _Checker.select,
    "maybe": _Checker.select,
    "has": _Checker.select,
    "call": _Checker.call,
    "logic": _Checker.logic,
    "choice": _Checker.choice,
    "list": _Checker.aggregate,
    "map": _Checker.aggregate,
    "entry": _Checker.entry,
    "bind": _Checker.bind,
    "loop": _Checker.loop,
}
