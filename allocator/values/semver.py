"""Semantic versions (semver 2.0.0), as device attributes and CEL use them."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from functools import lru_cache

_NUMBER = r"(0|[1-9][0-9]{0,19})"
_WORDS = r"([0-9A-Za-z-]+(?:\.[0-9A-Za-z-]+)*)"
_SYNTAX = re.compile(rf"{_NUMBER}\.{_NUMBER}\.{_NUMBER}(?:-{_WORDS})?(?:\+{_WORDS})?")
# A release sorts after each of its pre-releases, whose numbers sort before their words.
_RELEASE = ((2, 0, ""),)


@dataclass(frozen=True, order=True, slots=True)
class Semver:
    """Compares by precedence, so build metadata is ignored. `text` is the version as written."""

    major: int
    minor: int
    patch: int
    stage: tuple[tuple[int, int, str], ...]
    text: str = field(compare=False)

    @staticmethod
    def parse(text: str) -> Semver:
        """Read a strict version (three parts, no `v`, no leading zeros), or raise ValueError."""
        return _parse(text)

    def __str__(self) -> str:
        return self.text


def _is_number(digits: str) -> bool:
    """No leading zeros, and at most 64 bits."""
    return bool(re.fullmatch(_NUMBER, digits)) and int(digits) < 2**64


@lru_cache(maxsize=4096)
def _parse(text: str) -> Semver:
    match = _SYNTAX.fullmatch(text)
    words = match[4].split(".") if match and match[4] else []
    if not match or not all(map(_is_number, [*match.groups()[:3], *filter(str.isdigit, words)])):
        raise ValueError(f"{text[:80]!r} is not a semantic version; write three numbers, like 1.2.0")
    stage = tuple((0, int(word), "") if word.isdigit() else (1, 0, word) for word in words)
    return Semver(int(match[1]), int(match[2]), int(match[3]), stage or _RELEASE, text)
