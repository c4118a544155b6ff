"""The passes that every expression goes through after parsing, and running the outcome."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from allocator.cel import closures
from allocator.cel.checker import check
from allocator.cel.dialect import Dialect
from allocator.cel.errors import Abort, CompileError, EvalError
from allocator.cel.library import formatting, regex
from allocator.cel.library.access import KEY_CLASSES
from allocator.cel.runtime import STEP_BUDGET, type_of
from allocator.cel.syntax import Node
from allocator.cel.types import DYN, Type


def check_literals(tree: Node) -> None:
    """Raise CompileError for a mixed list or map, a bad key or pattern, or a format that its arguments do not fit."""
    exempt: set[Node] = set()
    for node in tree.walk():
        if node in exempt or node.is_call("format"):
            exempt.update(node.args)
        if node.kind == "list" and node not in exempt:
            _same_type(node.args, "items of a list")
        elif node.kind == "map" and node not in exempt:
            _same_type(node.args[::2], "keys of a map")
            _same_type(node.args[1::2], "values of a map")
        elif node.is_call("[]", "[?]"):
            _index(node.args[1])
        elif node.is_call("matches", "find", "findAll"):
            # In the global form of matches(), cel-go takes the text for a pattern too.
            for arg in node.args[1 if node.is_method else 0 : 2]:
                _pattern(arg)
        elif node.is_call("format") and node.args[0].kind == "literal" and node.args[1].kind == "list":
            _format(node.args[0], node.args[1].args)


def _same_type(items: list[Node], what: str) -> None:
    for item in items[1:]:
        first = items[0].type
        if item.type != first:
            remedy = "; wrap each in dyn()" if first.is_open or item.type.is_open else ""
            raise CompileError(f"all {what} must have the same type, not {first} and {item.type}{remedy}", item.span[0])


def _index(node: Node) -> None:
    if type(node.value) not in KEY_CLASSES and node.is_precomputed():
        raise CompileError(f"a key is a string, a number or a bool, not a value of type {node.type}", node.span[0])


def _pattern(node: Node) -> None:
    if type(node.value) is str and node.is_precomputed():
        try:
            regex.compiled(node.value)
        except EvalError as error:
            remedy = "patterns are RE2, without look-around or back-references, and .* stands for any text"
            raise CompileError(f"{error.message}; {remedy}", node.span[0]) from None


def _format(template: Node, args: list[Node]) -> None:
    try:
        verbs = [verb for _, _, verb in formatting.clauses(template.value) if verb]
    except EvalError as error:
        raise CompileError(error.message, template.span[0]) from None
    if len(verbs) != len(args):
        raise CompileError(f"this format takes {len(verbs)} value(s), but is given {len(args)}", template.span[0])
    for verb, arg in zip(verbs, args, strict=True):
        waiting = [arg]
        while waiting:
            part = waiting.pop()
            kind = part.args[0].type if part.kind == "entry" else part.type
            if kind is not DYN and not formatting.accepts(verb, kind):
                remedy = "; wrap it in dyn()" if kind.is_open else ""
                raise CompileError(f"%{verb} cannot format a value of type {kind}{remedy}", part.span[0])
            if part.kind in ("list", "map"):
                waiting += part.args


class Runner:
    """A checked and built expression. An input that `may_be_absent` is given as the EvalError of using it."""

    def __init__(self, tree: Node, inputs: Mapping[str, Type], dialect: Dialect, may_be_absent: bool = False) -> None:
        slots = check(tree, inputs, dialect)
        self._run = closures.build(tree, len(inputs) if may_be_absent else 0)
        check_literals(tree)
        self._locals = [None] * (slots - len(inputs))

    def value(self, inputs: Sequence[Any]) -> Any:
        try:
            return self._run([STEP_BUDGET, *inputs, *self._locals])
        except Abort as abort:
            raise EvalError(str(abort)) from None
        except RecursionError:
            raise EvalError("values are nested too deeply") from None
        except UnicodeError:
            raise EvalError("invalid UTF-8 in string") from None
        except OverflowError:
            raise EvalError("a number in the input is too large") from None

    def decide(self, inputs: Sequence[Any]) -> bool:
        result = self.value(inputs)
        if result is True or result is False:
            return result
        name = type_of(result).name
        cause = (
            "native conversion from string to 'bool'" if name == "string" else f"type conversion from '{name}' to bool"
        )
        raise EvalError(f"CEL result of type {name} could not be converted to bool: unsupported {cause}")


def byte_length(text: str) -> int:
    """The size of an expression in UTF-8, or CompileError if it has none."""
    try:
        return len(text.encode())
    except UnicodeEncodeError as error:
        raise CompileError("this character is not valid Unicode; retype it", error.start) from None


@contextmanager
def nesting_refused() -> Iterator[None]:
    try:
        yield
    except RecursionError:
        raise CompileError("the expression is nested too deeply") from None
