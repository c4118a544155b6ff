"""Sentences for a request that finds too few devices."""

from __future__ import annotations

from itertools import groupby

from allocator.explain import facts
from allocator.explain.wording.blocked import ABORTS
from allocator.explain.wording.phrases import (
    Told,
    capital,
    clause,
    code,
    few,
    having,
    hold,
    needs,
    sentences,
    similar,
    tell,
)
from allocator.values.prose import agree, listed, plural


def _where(fact: facts.RequestFact) -> str:
    return "" if fact.everywhere else f" on {fact.node}"


def _only(count: int) -> str:
    return f"only {count}" if count else "none"


@tell.register
def _no_devices(fact: facts.NoDevices) -> Told:
    summary = f"Request {fact.request} needs class {fact.device_class}, but no device{_where(fact)} is in that class."
    if not fact.published:
        return Told(
            summary, f"No devices are published{_where(fact) or ' for any node'}; check that the driver is running."
        )
    values = fact.values and f" For {fact.attribute}, {having(fact.values)}."
    return Told(
        summary,
        sentences(
            fact.clause and f"None passes the class's {clause(fact.clause)}.{values or ''}",
            fact.other_classes and f"It would find devices in class {listed(fact.other_classes, word='or')}.",
        ),
    )


@tell.register
def _broken_pool(fact: facts.BrokenPool) -> Told:
    if fact.flaw:
        state, advice = f"is invalid ({fact.flaw})", "The driver has to publish it correctly."
    else:
        state = f"is incomplete ({plural(fact.found, 'ResourceSlice')} published, {fact.expected} announced)"
        advice = "The driver may be updating it, or may have stopped halfway."
    if fact.aborts:
        verb = "asks for all devices" if fact.takes_all else "reaches it"
        return Told(
            f"Pool {fact.pool} on {fact.node} {state}, and request {fact.request} {verb}.", f"{ABORTS} {advice}"
        )
    held = fact.matching and f"It has {plural(fact.matching, 'device')} that would match."
    return Told(
        f"{needs(fact)}, but pool {fact.pool} on {fact.node} {state}, so the scheduler skips it.",
        sentences(held, advice),
    )


@tell.register
def _mismatch(fact: facts.Mismatch) -> Told:
    head = f"No device{_where(fact)} has {clause(fact.clause)}, as request {fact.request} demands"
    reached = f"Of the {plural(fact.candidates, 'device')} that {agree(fact.candidates, 'gets', 'get')} that far"
    if not fact.values:
        absent = fact.attribute and f"{reached}, none has {fact.attribute} at all."
        return Told(f"{head}.", sentences(absent, similar(fact.look_alikes)))
    every = f"{reached}, {having(fact.values, fact.value_count)}."
    if fact.near or fact.value_count == 1:
        return Told(f"{head}; {having(fact.values[:1])}.", every if fact.value_count > 1 else "")
    return Told(f"{head}.", every)


@tell.register
def _too_few(fact: facts.TooFew) -> Told:
    matching = f"{fact.have} that {agree(fact.have, 'matches', 'match')}"
    most = f"no node has more than {matching} ({fact.node})" if fact.everywhere else f"{fact.node} has only {matching}"
    spread = fact.total > fact.have and f"The cluster has {fact.total:,}, but a pod gets its devices from one node."
    return Told(f"{needs(fact)}, but {most}, even counting those in use.", sentences(spread))


@tell.register
def _disabled(fact: facts.Disabled) -> Told:
    devices = f"The devices on {fact.node} that match request {fact.request}"
    return Told(f"{devices} use {fact.feature}, but the feature gate {fact.gate} is off.")


@tell.register
def _tainted(fact: facts.Tainted) -> Told:
    first, *others = sorted(fact.taints, key=lambda each: -each.devices.count)
    also = (
        f"{capital(few(each.devices))} {agree(each.devices.count, 'has', 'have')} {each.taint}." for each in others[:2]
    )
    rules = dict.fromkeys(each.rule for each in fact.taints if each.rule)
    return Told(
        f"{needs(fact)}, but {few(first.devices)} on {fact.node} {agree(first.devices.count, 'has', 'have')} "
        f"the taint {first.taint}, which it does not tolerate.",
        sentences(
            *also,
            f"That leaves {fact.have or 'none'} untainted.",
            rules and f"The taint comes from DeviceTaintRule {listed(rules)}.",
        ),
    )


@tell.register
def _in_use(fact: facts.InUse) -> Told:
    if fact.takes_all:
        summary = f"{needs(fact)}, but {hold(fact.holders)} {fact.need - fact.have} of those on {fact.node}."
        return Told(summary, "allocationMode All means every matching device, not every free one.")
    holders = f"On {fact.node}, {hold(fact.holders)} {plural(fact.matching - fact.have, 'matching device')}."
    if not fact.everywhere:
        verb = agree(fact.have or 1, "is", "are")
        return Told(
            f"{needs(fact)}, but {_only(fact.have)} of the {fact.matching} that match on {fact.node} {verb} free.",
            holders,
        )
    if not fact.free_in_all:
        return Told(f"{needs(fact)}, but every device that matches is in use.", holders)
    if fact.free_in_all == fact.have:
        verb = agree(fact.have, "matches is", "match are")
        return Told(f"{needs(fact)}, but only {fact.have} that {verb} free ({fact.node}).", holders)
    return Told(
        f"{needs(fact)}; {fact.free_in_all:,} that match are free, but at most {fact.have} on any node ({fact.node}).",
        holders,
    )


@tell.register
def _capacity(fact: facts.CapacityShort) -> Told:
    device = f"{fact.device} on {fact.node}"
    head = f"Request {fact.request} needs {fact.asked} of {fact.capacity}"
    enough = fact.need > 1 and f"It needs {plural(fact.need, 'such device')}, and {_only(fact.have)} there will do."
    if fact.reason == "absent":
        others = fact.others and f"It has {listed(fact.others, 6)}; the name must be spelt exactly as the driver does."
        summary = f"Request {fact.request} asks for capacity {fact.capacity}, which {device} does not have."
        return Told(summary, sentences(others, enough))
    if fact.reason == "policy":
        return Told(f"{head}, but {device} allows at most {fact.left} for one request.", sentences(enough))
    if fact.reason == "small":
        return Told(f"{head}, but {device} has only {fact.total}.", sentences(enough))
    if fact.reason == "repeated":
        return Told(f"{needs(fact)}, but the {fact.capacity} left on {fact.node} is enough for only {fact.have}.")
    implied = (
        fact.implied and f"The request names no amount of {fact.capacity}, so it takes the default, or else all of it."
    )
    return Told(
        f"{head}, but {device} has {fact.left} of {fact.total} left.",
        sentences(f"The rest is held by {few(fact.holders)}.", implied, enough),
    )


@tell.register
def _counters(fact: facts.CountersShort) -> Told:
    if not fact.gaps:
        over = f" for {fact.contested}" if fact.contested else ""
        some = f"{fact.have} of the {fact.candidates} unallocated on {fact.node}"
        return Told(f"{needs(fact)}, but only {some} can exist at once: they compete{over}.")
    by_device = [list(gaps) for _, gaps in groupby(fact.gaps, key=lambda gap: gap.device)]
    free, total = fact.slots
    slots = f"{free} of {total} {fact.series} counters of {fact.gaps[0].counter_set} {agree(free, 'is', 'are')} free"
    return Told(
        f"{needs(fact)}, but shared counters have run out on {fact.node}: {_gap(by_device[0])}.",
        sentences(free and f"{slots}, but not those needed.", *(f"Likewise, {_gap(gaps)}." for gaps in by_device[1:3])),
    )


def _gap(gaps: list[facts.CounterGap]) -> str:
    gap = gaps[0]
    if gap.needed == "0":
        return (
            f"{gap.counter} of {gap.counter_set} is overdrawn by {gap.left.lstrip('-')}, which blocks {gap.device} too"
        )
    if gap.needed == gap.total == "1":
        slots = [each for each in gaps if each.needed == each.total == "1"]
        holders = dict.fromkeys(name for each in slots for name in each.holders.first)
        return f"{gap.device} needs {listed(code(each.counter) for each in slots)}, held by {listed(holders)}"
    rest = f" ({hold(gap.holders)} the rest)" if gap.holders.count else ""
    left = f"only {gap.total}" if gap.left == gap.total else f"{gap.left} of {gap.total} left"
    return f"{gap.device} needs {gap.needed} of {code(gap.counter)}, and {gap.counter_set} has {left}{rest}"
