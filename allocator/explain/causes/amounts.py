"""The counter or capacity that runs out, how much of it is left, and who holds the rest."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from string import digits
from typing import Any

from allocator.devices.capacity import rounded
from allocator.devices.pools import Scope
from allocator.devices.search.bits import positions
from allocator.devices.search.ledger import Account
from allocator.explain.facts import CounterGap, names
from allocator.explain.funnel import Funnel
from allocator.explain.survey import Survey
from allocator.values import NANO, Quantity

_MOST_GAPS = 12


def capacity_details(survey: Survey, node: int, funnel: Funnel) -> dict[str, Any]:
    """The fields of a CapacityShort, for the device that misses by least."""
    failing = funnel.free & ~funnel.roomy
    if funnel.roomy.bit_count() >= funnel.need or (funnel.have and funnel.slot.repeat and not failing):
        failing = 0
    gaps = [gap for position in positions(failing) for gap in _capacity_gaps(survey, node, funnel, position)]
    if gaps:
        return max(gaps, key=lambda gap: gap[0])[1]
    contested = contested_by(survey, node, [funnel])[0].removeprefix("capacity ")
    return {"reason": "repeated", "capacity": contested, "device": survey.view(node).names(funnel.roomy)[0]}


def _capacity_gaps(survey: Survey, node: int, funnel: Funnel, position: int) -> Iterator[tuple[float, dict[str, Any]]]:
    """The first thing that a device lacks, if any, with a measure of how close it comes."""
    block, place = survey.view(node).locate(position)
    device, asked = block.devices[place], funnel.ask.capacity
    for name in sorted(asked.keys() - device.capacity.keys()):
        yield -2, {"reason": "absent", "capacity": name, "device": device.name, "others": tuple(device.capacity)}
        return
    holds = survey.state.holdings.on(block, place)
    for name, capacity in device.capacity.items():
        amount, total = rounded(capacity, asked.get(name)), capacity.value
        fields = {"capacity": name, "device": device.name, "total": str(total), "implied": name not in asked}
        left = Quantity(total.nanos - sum((hold.share or {}).get(name, 0) for hold in holds), total.style)
        if amount is None:
            policy = capacity.request_policy
            limit = policy and (policy.valid_range.max if policy.valid_range else max(policy.valid_values))
            yield -1, fields | {"reason": "policy", "asked": str(asked[name]), "left": str(limit)}
            return
        if amount > left:
            holders = names(survey.holders(hold.claim for hold in holds if (hold.share or {}).get(name)))
            fields |= {"reason": "small" if amount > total else "used", "asked": str(amount), "left": str(left)}
            yield (amount <= total) + left.nanos / max(amount.nanos, 1), fields | {"holders": holders}
            return


def counter_details(survey: Survey, node: int, funnel: Funnel) -> dict[str, Any]:
    """The fields of a CountersShort."""
    candidates = funnel.roomy.bit_count()
    if funnel.affordable.bit_count() > funnel.have:
        return {"candidates": candidates, "gaps": (), "contested": contested_by(survey, node, [funnel])[0]}
    view = survey.view(node)
    scopes = [(position, view.scope_at(position)) for position in positions(funnel.roomy & ~funnel.affordable)]
    by_device = [(list(_counter_gaps(survey, node, position, scope)), scope) for position, scope in scopes if scope]
    by_device = sorted((each for each in by_device if each[0]), key=lambda each: len(each[0]))
    details = {"candidates": candidates, "gaps": tuple(gap for gaps, _ in by_device for gap in gaps)[:_MOST_GAPS]}
    if not by_device:
        return details | {"contested": contested_by(survey, node, [funnel])[0]}
    (gap, *_), scope = by_device[0]
    series = gap.counter.rstrip(digits)
    drawn = survey.state.holdings.drawn[scope]
    slots = [
        not drawn[index]
        for index, (counter_set, name) in enumerate(scope.names)
        if counter_set == gap.counter_set
        and name != series == name.rstrip(digits)
        and scope.totals[index].nanos == NANO
    ]
    return details | ({"series": series.rstrip("-"), "slots": (sum(slots), len(slots))} if len(slots) > 1 else {})


def _counter_gaps(survey: Survey, node: int, position: int, scope: Scope) -> Iterator[CounterGap]:
    holdings, device = survey.state.holdings, survey.view(node).device(position)
    drawn, uses = holdings.drawn[scope], scope.uses(device)
    left = [total.nanos - amount for total, amount in zip(scope.totals, drawn, strict=True)]
    short = [index for index, amount in uses.items() if amount > left[index]]
    # One overdrawn counter stops every device of the scope, also those that do not use it.
    for index in short or [index for index, amount in enumerate(left) if amount < 0]:
        total = scope.totals[index]
        claims = holdings.drawing_on(scope, index)
        needed, rest = Quantity(uses.get(index, 0), total.style), Quantity(left[index], total.style)
        yield CounterGap(
            device.name, *scope.names[index], str(needed), str(rest), str(total), names(survey.holders(claims))
        )


def contested_by(survey: Survey, node: int, funnels: Sequence[Funnel]) -> tuple[str, str]:
    """Serve these requests greedily, and name the counter or capacity that then turns most devices away.

    Also gives how much of it there was to begin with.
    """
    problem, start = survey.start(node)
    ledger, left, taken = problem.accounts.ledger, start.left, 0
    refusals: Counter[Account] = Counter()
    for funnel in sorted(funnels, key=lambda each: each.affordable.bit_count() - each.need):
        wanted, tariff = funnel.need, funnel.slot.tariff
        for position in positions(funnel.roomy & ~taken):
            for _ in range(
                wanted if funnel.slot.repeat and problem.traits.shareable >> position & 1 else min(wanted, 1)
            ):
                balance = ledger.charged(left, tariff, position)
                if short := [account for account in ledger.charges(tariff, position) if account.guard & ~balance]:
                    refusals.update(short)
                    break
                left, wanted, taken = balance, wanted - 1, taken | 1 << position & ~problem.traits.shareable
    for account, _ in refusals.most_common():
        if named := problem.accounts.describe(account, survey.view(node), survey.usage(node)):
            return named[0], str(named[1])
    return "", ""
