"""The passes that every expression goes through after parsing, and running the outcome."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from allocator.cel import closures
from allocator.cel.checker import check
from allocator.cel.dialect import Dialect
from allocator.cel.errors import Abort, CompileError, EvalError
from allocator.cel.literals import check_literals
from allocator.cel.runtime import STEP_BUDGET, type_of
from allocator.cel.syntax import Node
from allocator.cel.types import Type


class Runner:
    """Checks a tree and builds its closures. An input that `may_be_absent` is given as the EvalError of using it."""

    def __init__(self, tree: Node, inputs: Mapping[str, Type], dialect: Dialect, may_be_absent: bool = False) -> None:
        slots = check(tree, inputs, dialect)
        self._run = closures.build(tree, len(inputs) if may_be_absent else 0)
        check_literals(tree)
        self._locals = [None] * (slots - len(inputs))

    def decide(self, inputs: Sequence[Any]) -> bool:
        try:
            result = self._run([STEP_BUDGET, *inputs, *self._locals])
        except Abort as abort:
            raise EvalError(str(abort)) from None
        except RecursionError:
            raise EvalError("values are nested too deeply") from None
        except UnicodeError:
            raise EvalError("invalid UTF-8 in string") from None
        except OverflowError:
            raise EvalError("a number in the input is too large") from None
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
