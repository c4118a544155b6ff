"""How a library declares its functions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from allocator.cel.errors import EvalError
from allocator.cel.runtime import weight
from allocator.cel.types import BYTES, LIST, STRING, Type

Run = Callable[..., Any]
Cost = Callable[..., int] | None


@dataclass(frozen=True, slots=True)
class Overload:
    """One signature of a function. `cost` gives the steps to charge before it runs, including any growth."""

    name: str
    is_method: bool
    params: tuple[Type, ...]
    result: Type
    run: Run
    cost: Cost


def function(name: str, params: Sequence[Type], result: Type, run: Run, cost: Cost = weight) -> Overload:
    """A global function. By default it pays for one pass over the strings and lists that it takes."""
    if cost is weight and not any(param.name in (STRING.name, BYTES.name, LIST.name) for param in params):
        cost = None
    return Overload(name, False, tuple(params), result, run, cost)


def method(name: str, params: Sequence[Type], result: Type, run: Run, cost: Cost = weight) -> Overload:
    """A function that is called on its first parameter."""
    return Overload(name, True, tuple(params), result, run, function(name, params, result, run, cost).cost)


def succeeds(run: Run) -> Run:
    """The test, such as isQuantity, that goes with a parser."""

    def test(*values: Any) -> bool:
        try:
            run(*values)
        except EvalError:
            return False
        return True

    return test
