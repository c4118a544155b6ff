"""Static types, and the inference that fits arguments to parameters."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from allocator.cel.errors import CompileError

_LARGEST_TYPE = 600


@dataclass(frozen=True, slots=True)
class Type:
    """A type under the name that CEL gives it. The name of a type variable starts with `?`."""

    name: str
    params: tuple[Type, ...] = ()
    fields: tuple[tuple[str, Type], ...] = field(default=(), compare=False)
    size: int = field(default=1, compare=False)

    def of(self, *params: Type) -> Type:
        """This type with other parameters. The size is capped, since bindings can double it at every step."""
        size = 1 + sum(param.size for param in params)
        if size > _LARGEST_TYPE:
            raise CompileError("lists and maps are nested too deeply")
        return Type(self.name, params, size=size)

    @property
    def is_variable(self) -> bool:
        return self.name[0] == "?"

    @property
    def is_open(self) -> bool:
        """Whether a value of any type may turn up at run time."""
        return self is DYN or self is ANY or self.is_variable

    def __str__(self) -> str:
        name = "dyn" if self.is_variable else _SPOKEN.get(self.name, self.name)
        return f"{name}({', '.join(map(str, self.params))})" if self.params else name


BOOL, INT, UINT, DOUBLE = Type("bool"), Type("int"), Type("uint"), Type("double")
STRING, BYTES, NULL = Type("string"), Type("bytes"), Type("null_type")
DURATION, TIMESTAMP = Type("google.protobuf.Duration"), Type("google.protobuf.Timestamp")
QUANTITY, SEMVER = Type("kubernetes.Quantity"), Type("kubernetes.Semver")
URL, FORMAT, IP, CIDR = Type("kubernetes.URL"), Type("kubernetes.NamedFormat"), Type("net.IP"), Type("net.CIDR")
LIST, MAP, OPTIONAL, TYPE = Type("list"), Type("map"), Type("optional_type"), Type("type")
# Attributes are ANY until they can be lists. It differs from DYN in a few places: a loop cannot range over it.
DYN, ANY = Type("dyn"), Type("google.protobuf.Any")
A, B = Type("?A"), Type("?B")
DEVICE = Type("kubernetes.DRADevice")

NUMBERS = (INT, UINT, DOUBLE)
ORDERED = (*NUMBERS, BOOL, DURATION, TIMESTAMP, STRING, BYTES)
# The types that an expression can name, as in `type(x) == int`.
NAMED = {
    named.name: named for named in (*ORDERED, NULL, TYPE, IP, CIDR, LIST.of(DYN), MAP.of(DYN, DYN), OPTIONAL.of(DYN))
}

_NEVER_NULL = frozenset(kind.name for kind in (*NUMBERS, BOOL, STRING, BYTES, LIST, MAP, TYPE))
_SPOKEN = {
    ANY.name: "attribute",
    DEVICE.name: "device",
    DURATION.name: "duration",
    TIMESTAMP.name: "timestamp",
    QUANTITY.name: "quantity",
    SEMVER.name: "semver",
    OPTIONAL.name: "optional",
    NULL.name: "null",
}


def _covers(wide: Type, narrow: Type) -> bool:
    if wide.is_open or narrow.is_open:
        return wide.is_open
    return wide.name == narrow.name and (wide.name == TYPE.name or all(map(_covers, wide.params, narrow.params)))


def wider(first: Type, second: Type) -> Type:
    """The less specific of two types that fit each other."""
    return first if _covers(first, second) else second


class Inference:
    """What is known so far about the type variables of one expression."""

    def __init__(self) -> None:
        self._known: dict[Type, Type] = {}
        self._trial: dict[Type, Type] = {}
        self._count = 0

    def variable(self) -> Type:
        self._count += 1
        return Type(f"?{self._count}")

    def renamed(self, generic: Type, names: dict[Type, Type]) -> Type:
        """A type from a signature, with new variables in place of its own."""
        if generic.is_variable:
            return names.get(generic) or names.setdefault(generic, self.variable())
        return generic.of(*(self.renamed(param, names) for param in generic.params)) if generic.params else generic

    def resolved(self, kind: Type, unknown: Type | None = None) -> Type:
        """The type with its variables filled in; those still free become `unknown`, if that is given."""
        while kind.is_variable:
            if kind not in self._known:
                return unknown or kind
            kind = self._known[kind]
        return kind.of(*(self.resolved(param, unknown) for param in kind.params)) if kind.params else kind

    def fit(self, given: Sequence[Type], wanted: Sequence[Type]) -> bool:
        """Whether the types fit pair by pair. What that takes of the variables is kept only if they all do."""
        fits = all(map(self._fits, given, wanted))
        if fits:
            self._known.update(self._trial)
        self._trial.clear()
        return fits

    def _value(self, variable: Type) -> Type | None:
        return self._trial.get(variable) or self._known.get(variable)

    def _fits(self, given: Type, wanted: Type) -> bool:
        if wanted.is_variable:
            if self._bind(wanted, given):
                return True
            if self._value(wanted):
                return False
        if given.is_variable:
            return self._bind(given, wanted)
        if given.is_open or wanted.is_open:
            return not wanted.is_variable
        if given is NULL or wanted is NULL:
            return given.name not in _NEVER_NULL and wanted.name not in _NEVER_NULL
        if given.name != wanted.name:
            return False
        return given.name == TYPE.name or all(map(self._fits, given.params, wanted.params))

    def _bind(self, variable: Type, kind: Type) -> bool:
        before = self._value(variable)
        if kind in (variable, before):
            return True
        if before:
            if not self._fits(kind, before):
                return False
            kind = wider(kind, before)
        if self._occurs(variable, kind):
            return before is not None
        self._trial[variable] = kind
        return True

    def _occurs(self, variable: Type, kind: Type) -> bool:
        if kind == variable:
            return True
        value = self._value(kind) if kind.is_variable else None
        return any(self._occurs(variable, part) for part in ((value,) if value else kind.params))
