"""A policy's condition: an expression over JSON values, as in a ValidatingAdmissionPolicy."""

from collections.abc import Hashable, Mapping, Sequence
from functools import lru_cache
from typing import Any

from allocator.cel import advice
from allocator.cel.dialect import Dialect
from allocator.cel.errors import CompileError, EvalError
from allocator.cel.parser import parse
from allocator.cel.paths import extract, overlap, paths_read
from allocator.cel.runner import Runner, byte_length, nesting_refused
from allocator.cel.types import BOOL, DYN
from allocator.values.releases import OLDEST

LONGEST = 4096
VARIABLES = ("object", "namespaceObject", "request", "claims")
_DIALECT = Dialect(minor=OLDEST, admission=True)
_ABSENT = [(name, EvalError(f"no such attribute(s): {name}", name)) for name in VARIABLES]


class Condition:
    """A compiled condition. It does not change, so threads can share it.

    `variables` are the names that it uses, and `paths` the fields that it may read (see `allocator.cel.paths`).
    `typed` says that its type is bool whatever the input, which an API server demands; else add `? true : false`.
    `binds` says that it uses `cel.bind`, which an API server offers to device selectors but not to admission policies.
    """

    def __init__(self, text: str) -> None:
        self.text = text
        tree = parse(text)
        self._run = Runner(tree, dict.fromkeys(VARIABLES, DYN), _DIALECT, may_be_absent=True)
        if tree.type is not BOOL and not tree.type.is_open:
            raise advice.not_bool(tree, tree.type)
        self.typed = tree.type is BOOL
        self.binds = any(node.kind == "bind" for node in tree.walk())
        self.paths = paths_read(tree, VARIABLES)
        self.variables = frozenset(path[0] for path in self.paths)

    def __repr__(self) -> str:
        return f"Condition({self.text!r})"

    def evaluate(self, variables: Mapping[str, Any]) -> bool:
        """The result for these JSON values. Raises EvalError if there is none; `missing_key` names what is absent."""
        return self._run.decide([variables.get(name, absent) for name, absent in _ABSENT])

    def reads(self, field: Sequence[str]) -> bool:
        """Whether the result can depend on a field, such as ("object", "spec", "containers", "*", "env")."""
        return any(overlap(path, field) for path in self.paths)

    def key(self, variables: Mapping[str, Any]) -> Hashable:
        """All that is read of these values. Inputs with equal keys have the same result."""
        return tuple([extract(variables, path) for path in self.paths])


@lru_cache(maxsize=1024)
def compile_condition(text: str) -> Condition:
    """Compile an expression over `object`, `namespaceObject`, `request` and `claims`, or raise CompileError."""
    byte_length(text)
    if len(text) > LONGEST:
        raise CompileError(f"the expression is {len(text):,} characters long; the limit is {LONGEST:,}")
    try:
        with nesting_refused():
            return Condition(text)
    except CompileError as error:
        raise advice.for_condition(error) from None
