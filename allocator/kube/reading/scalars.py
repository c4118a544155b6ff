"""What an unquoted YAML scalar means to kubectl, and YAML output that keeps to those rules."""

import math
import re
from collections.abc import Callable
from enum import Enum, auto
from typing import Any

import yaml

Scalar = str | int | float | bool | None

_SPELLINGS: dict[Scalar, str] = {True: "y yes true on", False: "n no false off", None: "~ null"}
_WORDS: dict[str, Scalar] = {
    spelling: meaning
    for meaning, words in _SPELLINGS.items()
    for word in words.split()
    for spelling in (word, word.capitalize(), word.upper())
} | {"": None}
_INTEGER = re.compile(
    r"[-+]?(?:0[xX][0-9a-fA-F]{1,64}|0[bB][01]{1,64}|0[oO][0-7]{1,64}|(0[0-7]{0,64})|[1-9][0-9]{0,19})"
)
_FLOAT = re.compile(r"[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?")
_NOT_FINITE = re.compile(r"[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN)")


class Verbatim(Enum):
    """Which unquoted numbers and booleans are read as the text that was written. kubectl reads none so."""

    NONE = auto()
    KEYS = auto()
    ALL = auto()


def resolver(verbatim: Verbatim) -> Callable[[str], Scalar]:
    return _spelling if verbatim is Verbatim.ALL else resolve


def _spelling(text: str) -> Scalar:
    return None if _WORDS.get(text, text) is None else text


def resolve(text: str) -> Scalar:
    """The value of a plain scalar. Dates, times and PCI addresses stay text; whole floats become integers."""
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "+-.0123456789":
        return text
    if _NOT_FINITE.fullmatch(text):
        return math.nan
    digits = text if text.startswith("._") else text.replace("_", "")
    if match := _INTEGER.fullmatch(digits):
        whole = int(digits, 8 if match[1] else 0)
        if -(2**63) <= whole < 2**64:
            return whole
    if _FLOAT.fullmatch(digits) and math.isfinite(number := float(digits)):
        return int(number) if number.is_integer() and abs(number) < 2**63 else number
    return text


def key_text(key: Scalar) -> str:
    """A mapping key as JSON needs it."""
    return str(key).lower() if isinstance(key, bool) else str(key)


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.ScalarNode:
        style = "|" if "\n" in text else None
        if resolve(text) != text or re.search("[\x85\u2028\u2029]", text):
            style = '"'
        return self.represent_scalar("tag:yaml.org,2002:str", str(text), style)


_Dumper.add_representer(str, _Dumper.represent_text)
_Dumper.add_multi_representer(str, _Dumper.represent_text)


def dump_yaml(obj: object) -> str:
    """YAML that both this package and kubectl read back to the same values."""
    return yaml.dump(obj, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=2**20)
