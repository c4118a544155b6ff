"""How many of a node's devices survive each test of one request, and where that request stops."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum, auto

from allocator import cel
from allocator.devices.compiled import SubRequest
from allocator.devices.node_devices import NodeDevices
from allocator.devices.node_search import InitialState, NodeRequest, NodeSearch
from allocator.devices.pools import Pool
from allocator.devices.search.needs import Need
from allocator.devices.selectors import Selector, Selectors


class Step(IntEnum):
    """The first check that a node fails. A broken pool is the cause if it holds the devices that the request needs."""

    NO_DEVICES = auto()
    POOL_UNSEEN = auto()
    SELECTOR = auto()
    POOL_SHORT = auto()
    TOO_FEW = auto()
    POOL = auto()
    GATE = auto()
    TAINTED = auto()
    IN_USE = auto()
    CAPACITY = auto()
    GROUPS = auto()
    COUNTERS = auto()
    ATTRIBUTE = auto()
    COMPETE = auto()
    CONSTRAINT = auto()
    UNDECIDED = auto()
    FITS = auto()


POOL_STEPS = (Step.POOL_UNSEEN, Step.POOL_SHORT, Step.POOL)


@dataclass(frozen=True, slots=True)
class Funnel:
    """The devices left after each check of one request. `have` is the count at the failing `step`."""

    slot: NodeRequest
    need: int
    classed: int
    selected: int
    usable: int
    untainted: int
    free: int
    roomy: int
    compatible: int
    affordable: int
    step: Step
    have: int

    @property
    def subrequest(self) -> SubRequest:
        return self.slot.subrequest


def broken_pools(subrequest: SubRequest, view: NodeDevices, classed: int) -> list[Pool]:
    """The pools that the scheduler skips and that hold, or may hold, devices of the request's class."""
    skipped = [pool for pool in view.pools if not pool.usable]
    if not skipped:
        return []
    drivers = {indexed.driver for indexed, _ in view.split(classed)} | class_drivers(subrequest)
    return [pool for pool in skipped if pool.id[0] in drivers or not subrequest.class_selectors]


def class_drivers(subrequest: SubRequest) -> set[str]:
    """The drivers that the request's class names."""
    programs = (each.program for each in subrequest.selectors[: subrequest.class_selectors] if each.program)
    compared = (c for program in programs for c in program.comparisons if c.reference is None and c.operator == "==")
    return {str(each.value) for each in compared}


def funnel_of(problem: NodeSearch, slot: NodeRequest, start: InitialState) -> Funnel:
    """`problem` is that of the claims without their constraints."""
    view, subrequest, traits, found = problem.view, slot.subrequest, problem.traits, slot.candidates
    classed = found.classed
    in_pools = found.selected & view.usable
    usable = in_pools & ~traits.unbindable & ~traits.barred
    untainted = usable & found.untainted
    free = untainted if subrequest.admin else untainted & ~start.busy
    roomy = free & found.sized & ~start.no_capacity.get(subrequest, 0)
    compatible = roomy & ~start.incompatible
    affordable = problem.accounts.ledger.affordable(start.left, slot.cost_table, compatible & ~start.overdrawn)
    members = start.members[slot.number]
    need = max(start.units[slot.number], 1)

    def count(mask: int) -> int:
        if subrequest.takes_all:
            return (mask & members if members else mask).bit_count()
        return need if slot.repeat and mask & traits.shareable else mask.bit_count()

    stages = (
        (Step.TOO_FEW, in_pools),
        (Step.GATE, usable),
        (Step.TAINTED, untainted),
        (Step.IN_USE, free),
        (Step.CAPACITY, roomy),
        (Step.GROUPS, compatible),
        (Step.COUNTERS, affordable),
    )
    step, have = next(((step, count(mask)) for step, mask in stages if count(mask) < need), (Step.FITS, need))
    if step is Step.TOO_FEW:
        step = _shortage(subrequest, view, classed, found.selected, count(found.selected) >= need)
    elif step is Step.FITS and need > 1 and affordable & problem.accounts.ledger.priced(slot.cost_table):
        while not problem.feasibility.holds([(Need(affordable, have, slot.cost_table, slot.repeat, ()),)], start.left):
            have -= 1
        if have < need:
            step = Step.COUNTERS if affordable & traits.counted else Step.CAPACITY
    return Funnel(
        slot, need, classed, found.selected, usable, untainted, free, roomy, compatible, affordable, step, have
    )


def _shortage(subrequest: SubRequest, view: NodeDevices, classed: int, selected: int, would_do: bool) -> Step:
    if would_do:
        return Step.POOL
    broken = broken_pools(subrequest, view, classed)
    unfinished = any(pool.status == "incomplete" for pool in broken)
    if selected:
        return Step.POOL_SHORT if unfinished or selected & ~view.usable else Step.TOO_FEW
    if unfinished and not classed & view.usable:
        return Step.POOL_UNSEEN
    return Step.SELECTOR if classed else Step.NO_DEVICES


@dataclass(frozen=True, slots=True)
class Clause:
    """One conjunct of selector `index` of a SubRequest, counting its class's selectors too."""

    index: int
    owner: Selector
    source: cel.Clause | None
    test: Selector

    @property
    def text(self) -> str:
        return self.source.text if self.source else self.owner.text


def clauses_of(subrequest: SubRequest, selectors: Selectors, of_class: bool = False) -> Iterator[Clause]:
    for index, owner in enumerate(subrequest.selectors):
        if (index < subrequest.class_selectors) == of_class:
            if owner.program is None:
                yield Clause(index, owner, None, owner)
            else:
                yield from (Clause(index, owner, each, selectors.clause(each)) for each in owner.program.clauses)


def passing(clause: Clause, view: NodeDevices, mask: int) -> int:
    return mask and mask & view.join([clause.test.on_block(indexed).true for indexed in view.indexed_slices])
