"""A cause before it is put into words, and the phrases that causes share. Backticks mark text from a manifest."""

import re
from collections.abc import Sequence
from functools import singledispatch
from typing import NamedTuple

from allocator.report.facts import AnyFact, Fact, Names, RequestFact, Tally, Undecided
from allocator.report.workloads import Cause
from allocator.values.prose import agree, listed, lower, plural, sentences

ABORTS = "The scheduler then stops trying the pod, even if another node would fit."
_LONGEST_CODE = 160
_DOMAIN = re.compile(r"""device\.(?:attributes|capacity)\[(["'])[^"']*\1\]\.(?=\w)""")


class Wording(NamedTuple):
    """A fact in words: one sentence, and the detail that follows it."""

    summary: str
    more: str = ""


@singledispatch
def in_words(fact: Fact) -> Wording:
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


def needs(fact: RequestFact) -> str:
    if fact.takes_all:
        return f"Request {fact.request} needs all {plural(fact.need, 'matching device')} of a node"
    return f"Request {fact.request} needs {plural(fact.need, 'device')}{' on one node' if fact.need > 1 else ''}"


def having(tallies: Sequence[Tally], total: int = 0) -> str:
    return listed(
        (f"{each.devices:,} {agree(each.devices, 'has', 'have')} {code(each.value)}" for each in tallies),
        4,
        total=max(total, len(tallies)),
    )


def similar(names: Sequence[str]) -> str:
    return f"They have {listed(names)}, which may be what is meant." if names else ""


class Elsewhere(NamedTuple):
    """Other nodes pass the check that the cause is about, and fail for `reason`."""

    nodes: Names
    reason: str


class FoundCause(NamedTuple):
    """A cause before it is put into words. `alternatives` says why the request's other alternatives fail too."""

    code: str
    fact: AnyFact
    elsewhere: Elsewhere | None = None
    alternatives: tuple[str, ...] = ()

    @property
    def summary(self) -> str:
        """The first sentence of the message."""
        return in_words(self.fact).summary

    def reported(self) -> Cause:
        aside = self.elsewhere and f"Elsewhere, on {few(self.elsewhere.nodes)}, {lower(self.elsewhere.reason)}"
        return Cause(self.code, sentences(*in_words(self.fact), *self.alternatives, aside), self.fact)


UNDECIDED = FoundCause("SearchIncomplete", Undecided(nodes=Names()))
