"""Causes as typed data. Each says what was seen; `wording` turns it into sentences.

`everywhere` marks a fact that holds on every node, not only on `node`. `holders` are pods, or claims where there is
no single pod.
"""

from __future__ import annotations

from typing import Literal

import msgspec


class Fact(msgspec.Struct, frozen=True, kw_only=True, rename="camel", tag_field="type", tag=True):
    pass


class Part(msgspec.Struct, frozen=True, rename="camel"):
    pass


class Names(Part, frozen=True):
    """The first few of `count` names."""

    first: tuple[str, ...] = ()
    count: int = 0


class Tally(Part, frozen=True):
    value: str
    devices: int


class Gated(Fact, frozen=True, kw_only=True):
    gates: str


class ObjectMissing(Fact, frozen=True, kw_only=True):
    """`state` is why an object that exists cannot be used. `user` is the request or claim entry that names it."""

    kind: str
    name: str
    user: str
    state: Literal["absent", "deleted", "foreign"] = "absent"
    meant: str = ""
    existing: Names = Names()


class Refused(Fact, frozen=True, kw_only=True):
    """The scheduler does not understand a stored claim. `gate` would make it."""

    text: str
    gate: str = ""


class FullyReserved(Fact, frozen=True, kw_only=True):
    claim: str
    limit: int


class NoNodes(Fact, frozen=True, kw_only=True):
    named: str = ""


class Undecided(Fact, frozen=True, kw_only=True):
    nodes: Names


class OverLimit(Fact, frozen=True, kw_only=True):
    claim: str
    count: int
    limit: int
    all_on: str = ""


class SelectorFailure(Fact, frozen=True, kw_only=True):
    """`having` of the `reached` devices have the attribute. `rewrite` is the expression with a guard."""

    request: str
    device_class: str
    expression: str
    device: str
    node: str
    error: str
    attribute: str = ""
    having: int = 0
    reached: int = 0
    look_alikes: tuple[str, ...] = ()
    rewrite: str = ""


class ExpressionFailure(Fact, frozen=True, kw_only=True):
    expression: str
    node: str
    error: str


class RequestFact(Fact, frozen=True, kw_only=True):
    request: str
    node: str
    need: int = 1
    have: int = 0
    takes_all: bool = False
    everywhere: bool = False


class NoDevices(RequestFact, frozen=True, kw_only=True):
    """`clause` of the class removed the last of the `published` devices, which had these `values`."""

    device_class: str
    published: int
    clause: str = ""
    attribute: str = ""
    values: tuple[Tally, ...] = ()
    other_classes: tuple[str, ...] = ()


class BrokenPool(RequestFact, frozen=True, kw_only=True):
    pool: str
    found: int
    expected: int
    flaw: str
    matching: int = 0
    aborts: bool = False


class Mismatch(RequestFact, frozen=True, kw_only=True):
    """`clause` removed the last `candidates`. `values` are theirs, nearest first; `near` is the one likely meant."""

    clause: str
    candidates: int
    attribute: str = ""
    values: tuple[Tally, ...] = ()
    value_count: int = 0
    near: str = ""
    look_alikes: tuple[str, ...] = ()


class TooFew(RequestFact, frozen=True, kw_only=True):
    total: int


class Disabled(RequestFact, frozen=True, kw_only=True):
    gate: str
    feature: str


class TaintOn(Part, frozen=True):
    taint: str
    devices: Names
    rule: str


class Tainted(RequestFact, frozen=True, kw_only=True):
    taints: tuple[TaintOn, ...]


class InUse(RequestFact, frozen=True, kw_only=True):
    free_in_all: int
    matching: int
    holders: Names


class CapacityShort(RequestFact, frozen=True, kw_only=True):
    """About the `device` that comes closest. `asked` is after rounding; `implied` if the request named none."""

    reason: Literal["absent", "policy", "small", "used", "repeated"]
    capacity: str
    device: str
    asked: str = ""
    implied: bool = False
    left: str = ""
    total: str = ""
    others: tuple[str, ...] = ()
    holders: Names = Names()


class CounterGap(Part, frozen=True):
    """A counter that keeps `device` from being allocated."""

    device: str
    counter_set: str
    counter: str
    needed: str
    left: str
    total: str
    holders: Names


class CountersShort(RequestFact, frozen=True, kw_only=True):
    """`gaps` is empty if the devices only exclude each other, over `contested`. `slots` counts a numbered series."""

    candidates: int
    gaps: tuple[CounterGap, ...]
    contested: str = ""
    series: str = ""
    slots: tuple[int, int] = (0, 0)


class AttributeAbsent(RequestFact, frozen=True, kw_only=True):
    constraint: str
    attribute: str
    lacking: Names
    look_alikes: tuple[str, ...] = ()
    aborts: bool = False


class Side(Part, frozen=True):
    """A request in a conflict, and the values of the attribute at issue among its free devices."""

    request: str
    need: int
    free: int
    values: tuple[Tally, ...] = ()
    value_count: int = 0
    capacity: str = ""


class Competing(Fact, frozen=True, kw_only=True):
    """Requests that each fit alone. They have `available` devices between them, or run out of `contested`."""

    node: str
    sides: tuple[Side, ...]
    available: int
    contested: str
    contested_left: str
    minimal: bool
    holders: Names


class Rule(Part, frozen=True):
    kind: str
    text: str
    requests: tuple[str, ...]


class Unaligned(Fact, frozen=True, kw_only=True):
    """Constraints that cannot hold together with these requests. `sides` has the values for the first of them."""

    node: str
    reason: Literal["never-meet", "too-few", "taken", "unsettled"]
    constraints: tuple[Rule, ...]
    sides: tuple[Side, ...]
    minimal: bool
    holders: Names = Names()
    tainted: int = 0
    aborts: bool = False


class Shortfall(Part, frozen=True):
    resource: str
    asked: str
    free: str
    allocatable: str


class NodeRefusal(Fact, frozen=True, kw_only=True):
    """A node filter. `wanted` and `found` are the rule that failed and what the node has instead."""

    node: str
    filter: str
    subjects: tuple[str, ...]
    alike: int
    has_devices: bool
    wanted: str = ""
    found: str = ""
    shortfalls: tuple[Shortfall, ...] = ()
    holders: Names = Names()


class Elsewhere(Fact, frozen=True, kw_only=True):
    """Other nodes pass the step that the cause is about, and stop for `reason`."""

    nodes: Names
    reason: str


class Cause(msgspec.Struct, frozen=True):
    """`alternatives` says why the other alternatives of the request at fault are no use on that node."""

    code: str
    fact: Fact
    elsewhere: Elsewhere | None = None
    alternatives: tuple[str, ...] = ()


def names(every: list[str], most: int = 8) -> Names:
    return Names(tuple(every[:most]), len(every))
