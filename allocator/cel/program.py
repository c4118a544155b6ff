"""Compiling an expression, and what a compiled one can do."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache

from allocator.cel import advice
from allocator.cel.device import DeviceValue, Value, device_type
from allocator.cel.dialect import Dialect
from allocator.cel.errors import CompileError, EvalError
from allocator.cel.estimate import check_cost, estimate
from allocator.cel.guards import add_guards
from allocator.cel.overrun import Overrun, overrun
from allocator.cel.parser import parse
from allocator.cel.reads import Comparison, Reference, comparisons, survey
from allocator.cel.runner import Runner, byte_length, nesting_refused
from allocator.cel.runtime import type_of
from allocator.cel.syntax import Node, Span
from allocator.cel.types import ANY, BOOL, DYN, INT, LIST, SEMVER, STRING, Type
from allocator.values import Semver

LONGEST = 10 * 1024
_DERIVED_TYPES = "a derived attribute is a bool, an int, a string or a Semver, or a list of one of these"


@dataclass(frozen=True)
class Conjunct:
    """An operand of `&&`, inside its `bindings`, outermost first.

    Removing the text `cut` drops it, unless it is alone.
    """

    node: Node
    bindings: tuple[Node, ...] = ()
    cut: Span | None = None

    def standalone(self, text: str) -> str:
        """An expression for this conjunct alone."""
        openings = (f"cel.bind({bind.variables[0].name}, {text[slice(*bind.args[0].span)]}, " for bind in self.bindings)
        return "".join(openings) + text[slice(*self.node.span)] + ")" * len(self.bindings)


def conjuncts(tree: Node) -> list[Conjunct]:
    """In the order of the text, through parentheses and the bodies of cel.bind."""
    found, waiting = [], [Conjunct(tree)]
    while waiting:
        current = waiting.pop()
        node = current.node
        if node.kind == "bind":
            waiting.append(Conjunct(node.args[1], (*current.bindings, node), current.cut))
        elif node.kind == "logic" and node.name == "&&":
            for index, arg in reversed(list(enumerate(node.args))):
                cut = (node.args[index - 1].outer[1], arg.outer[1]) if index else (arg.outer[0], node.args[1].outer[0])
                waiting.append(Conjunct(arg, current.bindings, cut))
        else:
            found.append(current)
    return found if len(found) > 1 else [Conjunct(tree)]


@dataclass(frozen=True)
class _Input:
    """The variable that a program takes. If it `derives` an attribute, it gives a value and not a decision."""

    name: str
    type: Type
    derives: bool = False


@dataclass(frozen=True)
class Clause:
    """One conjunct. `program` evaluates it alone, inside its bindings, and has offsets of its own."""

    text: str
    start: int
    end: int
    program: Program = field(compare=False)


class Program:
    """A compiled expression. It does not change, so threads can share it."""

    def __init__(self, text: str, dialect: Dialect, variable: _Input) -> None:
        self.text = text
        self._dialect = dialect
        self._variable = variable
        self._tree = parse(text)
        self._runner = Runner(self._tree, {variable.name: variable.type}, dialect)
        self._survey = survey(self._tree, [variable.type])
        self.reads = self._survey.reads()

    def __repr__(self) -> str:
        return f"Program({self.text!r})"

    def evaluate(self, value: DeviceValue | list[DeviceValue]) -> bool:
        """The result for a device, or for a constraint's devices. Raises EvalError if there is none."""
        return self._runner.decide((value if type(value) is DeviceValue else tuple(value),))

    def derive(self, device: DeviceValue) -> Value:
        """A derived attribute's value for a device. Raises EvalError if there is none."""
        result = self._runner.value((device,))
        items = result if isinstance(result, tuple | list) else [result]
        kinds = {type(each) for each in items}
        if len(kinds) > 1 or not kinds <= {bool, int, str, Semver}:
            found = " and ".join(sorted({type_of(each).name for each in items}))
            raise EvalError(f"{_DERIVED_TYPES}, and this gives {found}")
        value: Value = tuple(items) if items is result else result
        return value

    @cached_property
    def cost(self) -> float:
        """The API server's estimate of the worst case."""
        return estimate(self._tree).most

    @cached_property
    def references(self) -> tuple[Reference, ...]:
        """Every read of one named attribute or capacity, in the order of the text."""
        return tuple(sorted(self._survey.references.values(), key=lambda reference: reference.start))

    @cached_property
    def comparisons(self) -> tuple[Comparison, ...]:
        """Every comparison of one attribute, capacity or the driver with constants, at any depth."""
        return tuple(comparisons(self._tree, self._survey))

    @cached_property
    def clauses(self) -> tuple[Clause, ...]:
        """The conjuncts of the top-level && chain, through parentheses and enclosing bindings."""
        found = conjuncts(self._tree)
        return tuple(
            Clause(
                self.text[slice(*conjunct.node.span)],
                *conjunct.node.span,
                _program(conjunct.standalone(self.text), self._dialect, self._variable) if found[1:] else self,
            )
            for conjunct in found
        )

    @cached_property
    def overrun(self) -> Overrun | None:
        """Why the API server's cost estimate would refuse this as a new selector, if it would."""
        if self._variable.name != "device":
            return None
        return overrun(self.text, lambda text: _admitted(text, self._dialect, self._variable)._tree)

    def without(self, clause: Clause) -> str | None:
        """The text with a clause removed; None if it was the only one."""
        cuts: dict[Span, Span | None] = {conjunct.node.span: conjunct.cut for conjunct in conjuncts(self._tree)}
        cut = cuts.get((clause.start, clause.end))
        return self.text[: cut[0]] + self.text[cut[1] :] if cut else None

    def guarded(self, domain: str, name: str) -> str | None:
        """The text rewritten to give false, not an error, for a device without this attribute or capacity.

        None if there is nothing to guard, or no valid way to do it.
        """
        try:
            text = add_guards(self.text, self._tree, self._survey, self._variable.name, (domain, name))
            return text and _admitted(text, self._dialect, self._variable).text
        except (CompileError, RecursionError):
            return None


def compile_selector(text: str, dialect: Dialect) -> Program:
    """Compile an expression over `device`, or raise CompileError."""
    return _admitted(text, dialect, _input("device", dialect))


def compile_derived(text: str, dialect: Dialect) -> Program:
    """Compile a derived attribute's expression over `device`, or raise CompileError."""
    return _admitted(text, dialect, replace(_input("device", dialect), derives=True))


def compile_constraint(text: str, dialect: Dialect) -> Program:
    """Compile a matchExpression over the list `devices`, or raise CompileError."""
    return _admitted(text, dialect, _input("devices", dialect))


@lru_cache(maxsize=64)
def _input(name: str, dialect: Dialect) -> _Input:
    device = device_type(dialect)
    return _Input(name, LIST.of(device) if name == "devices" else device)


def _program(text: str, dialect: Dialect, variable: _Input) -> Program:
    with nesting_refused():
        return Program(text, dialect, variable)


@lru_cache(maxsize=1024)
def _admitted(text: str, dialect: Dialect, variable: _Input) -> Program:
    """A program that also meets Kubernetes' conditions on a whole expression."""
    size = byte_length(text)
    if size > LONGEST:
        raise CompileError(f"the expression is {size:,} bytes long; the limit is {LONGEST:,}")
    program = _program(text, dialect, variable)
    tree = program._tree
    if variable.derives:
        kind = tree.type.params[0] if tree.type.name == LIST.name and dialect.has_lists else tree.type
        if not (kind.is_open or kind in (BOOL, INT, STRING, SEMVER)):
            raise CompileError(f"{_DERIVED_TYPES} under DRAListTypeAttributes, and this gives {tree.type}", 0)
    elif tree.type not in (BOOL, ANY) and not (tree.type is DYN and dialect.has_lists):
        raise advice.not_bool(tree, tree.type)
    # No API server estimates a constraint, and the most devices that one could cover is far from the usual number.
    if not dialect.stored and variable.name == "device":
        check_cost(tree)
    return program
