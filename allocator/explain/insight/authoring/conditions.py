"""One condition of a form, written as CEL."""

from __future__ import annotations

import re

from allocator import cel
from allocator.explain.insight.authoring.census import Term
from allocator.values import Quantity, Semver


def condition_source(term: Term, operator: str, value: object, dialect: cel.Dialect) -> str:
    """A selector that is false, not an error, on a device without the attribute. Raises ValueError for a bad value.

    On a list, `==` and `in` ask whether it has the value, and `!=` whether it lacks it.
    """
    present = f"{cel.literal(term.name[1])} in {term.holder}"
    if operator == "exists":
        return present
    try:
        test = _test(term, operator, value)
        return cel.compile_selector(test, dialect).guarded(*term.name) or f"{present} && {test}"
    except cel.CompileError as error:
        raise ValueError(error.message) from None


def _test(term: Term, operator: str, value: object) -> str:
    subject = term.spelling
    if operator == "in":
        given = value if isinstance(value, list) else [each.strip() for each in _text(value).split(",")]
        literals = [_literal(term.type, each) for each in given if each != ""]
        if not literals:
            raise ValueError("needs at least one value")
        if term.is_list:
            return f"({' || '.join(f'{subject}.includes({each})' for each in literals)})"
        return f"{subject} in [{', '.join(literals)}]"
    literal = _literal(term.type, value)
    if term.is_list:
        return f"{'!' * (operator == '!=')}{subject}.includes({literal})"
    if operator.isalpha():
        return f"{subject}.{operator}({literal})"
    if term.type in ("version", "quantity"):
        return f"{subject}.compareTo({literal}) {operator} 0"
    return f"{subject} {operator} {literal}"


def _text(value: object) -> str:
    if not isinstance(value, str | int | float):
        raise ValueError("needs a single value")
    return str(value).lower() if isinstance(value, bool) else str(value)


def _literal(kind: str, value: object) -> str:
    text = _text(value)
    if kind == "string":
        return cel.literal(text)
    text = text.strip()
    if kind in ("version", "quantity"):
        return cel.literal(Semver.parse(text) if kind == "version" else Quantity.parse(text))
    if kind == "bool":
        if text.lower() not in ("true", "false"):
            raise ValueError("must be true or false")
        return text.lower()
    if not re.fullmatch(r"-?[0-9]{1,19}", text):
        raise ValueError("must be a whole number")
    return str(int(text))
