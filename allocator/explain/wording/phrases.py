"""Pieces that many sentences share."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import singledispatch
from typing import NamedTuple

from allocator.explain.facts import Fact, Names, RequestFact, Tally
from allocator.values.prose import agree, listed, plural

_LONGEST_CODE = 160
_DOMAIN = re.compile(r"""device\.(?:attributes|capacity)\[(["'])[^"']*\1\]\.(?=\w)""")


class Told(NamedTuple):
    summary: str
    more: str = ""


@singledispatch
def tell(fact: Fact) -> Told:
    """One sentence for a fact, and the detail that follows it."""
    raise TypeError(f"no wording for {type(fact).__name__}")


def code(text: str, whole: bool = False) -> str:
    text = " ".join(text.replace("`", "'").split())
    return f"`{text}`" if whole or len(text) <= _LONGEST_CODE else f"`{text[:_LONGEST_CODE]}…`"


def clause(text: str) -> str:
    """A CEL clause without its `device.attributes[...]` prefixes."""
    return code(_DOMAIN.sub("", text))


def few(some: Names, most: int = 3) -> str:
    return listed(some.first, most, total=some.count)


def hold(holders: Names) -> str:
    return f"{few(holders)} {agree(holders.count, 'holds', 'hold')}"


def lower(sentence: str) -> str:
    """Names such as Kueue and DeviceClass keep their capital."""
    word = sentence.partition(" ")[0]
    named = word.startswith(("Karpenter", "Kueue")) or word[1:] != word[1:].lower()
    return sentence if named else sentence[:1].lower() + sentence[1:]


def capital(sentence: str) -> str:
    return sentence[:1].upper() + sentence[1:]


def sentences(*parts: object) -> str:
    """Those of the parts that are text, one after another."""
    return " ".join(part for part in parts if part and isinstance(part, str))


def needs(fact: RequestFact) -> str:
    if fact.takes_all:
        return f"Request {fact.request} needs all {plural(fact.need, 'matching device')} of a node"
    return f"Request {fact.request} needs {plural(fact.need, 'device')}{' on one node' * (fact.need > 1)}"


def having(tallies: Sequence[Tally], total: int = 0) -> str:
    return listed(
        (f"{each.devices:,} {agree(each.devices, 'has', 'have')} {code(each.value)}" for each in tallies),
        4,
        total=max(total, len(tallies)),
    )


def similar(names: Sequence[str]) -> str:
    return f"They have {listed(names)}, which may be what is meant." if names else ""
