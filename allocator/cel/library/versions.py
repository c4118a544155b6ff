"""Kubernetes' semantic version library."""

import re

from allocator.cel.errors import EvalError
from allocator.cel.escapes import quote
from allocator.cel.library.overload import Overload, function, method, succeeds
from allocator.cel.library.quantities import ordering
from allocator.cel.runtime import MIN_INT
from allocator.cel.types import BOOL, INT, SEMVER, STRING
from allocator.values import Semver


def _normalised(text: str) -> str:
    """Without a `v` or leading zeros, and with three parts."""
    parts = [re.sub(r"\A0+(?=[0-9])", "", part) for part in text.removeprefix("v").split(".", 2)]
    parts = [f"0{part}" if len(part) > 1 and not part[0].isdigit() else part for part in parts]
    if len(parts) < 3 and re.search(r"[+-]", parts[-1]):
        raise EvalError("short version cannot contain PreRelease/Build meta data")
    return ".".join([*parts, "0", "0"][:3])


def _parse(text: str, normalise: bool = False) -> Semver:
    text = _normalised(text) if normalise else text
    try:
        return Semver.parse(text)
    except ValueError:
        raise EvalError(_problem(text)) from None


def _problem(text: str) -> str:
    """What is wrong with a version, in the words of the Go library for the usual mistakes."""
    parts = text.split(".", 2)
    if len(parts) < 3:
        return "No Major.Minor.Patch elements found" if text else "Version string empty"
    parts[2] = re.split(r"[+-]", parts[2])[0]
    for name, part in zip(("major", "minor", "patch"), parts, strict=True):
        if part.strip("0123456789"):
            return f"Invalid character(s) found in {name} number {quote(part)}"
        if len(part) > 1 and part[0] == "0":
            return f"{name.title()} number must not contain leading zeroes {quote(part)}"
    return f"Invalid semantic version {quote(text)}"


def _part(name: str) -> Overload:
    """Go wraps a part beyond the range of an int round."""
    return method(name, [SEMVER], INT, lambda version: (getattr(version, name) - MIN_INT) % 2**64 + MIN_INT)


OVERLOADS = [
    *(function("semver", params, SEMVER, _parse) for params in ([STRING], [STRING, BOOL])),
    *(function("isSemver", params, BOOL, succeeds(_parse)) for params in ([STRING], [STRING, BOOL])),
    *ordering(SEMVER, lambda left, right: 0 if left == right else -1 if left < right else 1),
    *map(_part, ("major", "minor", "patch")),
]
