"""The counter or capacity that runs out, how much of it is left, and who holds the rest."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from string import digits
from typing import TypedDict

from allocator.devices.candidates import rounded
from allocator.devices.pools import CounterScope
from allocator.devices.search.bits import positions
from allocator.devices.search.ledger import Account
from allocator.explain.funnel import Funnel
from allocator.explain.node_status import Diagnosis
from allocator.report.facts import CapacityShort, CounterGap, CountersShort, names
from allocator.values import NANO, Quantity

_MOST_GAPS = 12


class RequestFields(TypedDict):
    """The fields of every RequestFact."""

    request: str
    node: str
    need: int
    have: int
    takes_all: bool
    everywhere: bool


def common(diagnosis: Diagnosis, node: int, funnel: Funnel, everywhere: bool = False) -> RequestFields:
    return RequestFields(
        request=diagnosis.label(node, funnel.subrequest),
        node=diagnosis.name(node),
        need=funnel.need,
        have=funnel.have,
        takes_all=funnel.subrequest.takes_all,
        everywhere=everywhere,
    )


def capacity_short(diagnosis: Diagnosis, node: int, funnel: Funnel, fields: RequestFields) -> CapacityShort:
    """For the device that misses by least."""
    failing = funnel.free & ~funnel.roomy
    if funnel.roomy.bit_count() >= funnel.need or (funnel.have and funnel.slot.repeat and not failing):
        failing = 0
    gaps = [gap for position in positions(failing) if (gap := _capacity_gap(diagnosis, node, funnel, position, fields))]
    if gaps:
        return max(gaps, key=lambda gap: gap[0])[1]
    contested = contested_by(diagnosis, node, [funnel])[0].removeprefix("capacity ")
    return CapacityShort(
        **fields, reason="repeated", capacity=contested, device=diagnosis.view(node).names(funnel.roomy)[0]
    )


def _capacity_gap(
    diagnosis: Diagnosis, node: int, funnel: Funnel, position: int, fields: RequestFields
) -> tuple[float, CapacityShort] | None:
    """The first thing that a device lacks, if any, with a measure of how close it comes."""
    indexed, place = diagnosis.view(node).locate(position)
    device, asked = indexed.devices[place], funnel.subrequest.capacity
    fact = partial(CapacityShort, **fields, device=device.name)
    if absent := asked.keys() - device.capacity.keys():
        return -2, fact(reason="absent", capacity=min(absent), others=tuple(device.capacity))
    holds = diagnosis.state.allocated_state.on(indexed, place)
    is_fractional = diagnosis.cluster.profile.on("DRAFractionalCapacityRange")
    for name, capacity in device.capacity.items():
        amount, total = rounded(capacity, asked.get(name), is_fractional), capacity.value
        short = partial(fact, capacity=name, total=str(total), implied=name not in asked)
        left = Quantity(total.nanos - sum((hold.share or {}).get(name, 0) for hold in holds), total.style)
        if amount is None:
            policy = capacity.request_policy
            limit = policy and (policy.valid_range.max if policy.valid_range else max(policy.valid_values))
            return -1, short(reason="policy", asked=str(asked[name]), left=str(limit))
        if amount > left:
            holders = names(diagnosis.holders(hold.claim for hold in holds if (hold.share or {}).get(name)))
            found = short(
                reason="small" if amount > total else "used", asked=str(amount), left=str(left), holders=holders
            )
            return (amount <= total) + left.nanos / max(amount.nanos, 1), found
    return None


def counters_short(diagnosis: Diagnosis, node: int, funnel: Funnel, fields: RequestFields) -> CountersShort:
    fact, view = partial(CountersShort, **fields, candidates=funnel.roomy.bit_count()), diagnosis.view(node)
    by_device = []
    if funnel.affordable.bit_count() <= funnel.have:
        scopes = [(position, view.scope_at(position)) for position in positions(funnel.compatible & ~funnel.affordable)]
        by_device = [
            (list(_counter_gaps(diagnosis, node, position, scope)), scope) for position, scope in scopes if scope
        ]
        by_device = sorted((each for each in by_device if each[0]), key=lambda each: len(each[0]))
    if not by_device:
        return fact(gaps=(), contested=contested_by(diagnosis, node, [funnel])[0])
    gaps = tuple(gap for own, _ in by_device for gap in own)[:_MOST_GAPS]
    (gap, *_), scope = by_device[0]
    series = gap.counter.rstrip(digits)
    drawn = diagnosis.state.allocated_state.drawn[scope]
    slots = [
        not drawn[index]
        for index, (counter_set, name) in enumerate(scope.names)
        if counter_set == gap.counter_set
        and name != series == name.rstrip(digits)
        and scope.totals[index].nanos == NANO
    ]
    if len(slots) < 2:
        return fact(gaps=gaps)
    return fact(gaps=gaps, series=series.rstrip("-"), slots=(sum(slots), len(slots)))


def _counter_gaps(diagnosis: Diagnosis, node: int, position: int, scope: CounterScope) -> Iterator[CounterGap]:
    allocated_state, device = diagnosis.state.allocated_state, diagnosis.view(node).device(position)
    drawn, uses = allocated_state.drawn[scope], scope.uses(device)
    left = [total.nanos - amount for total, amount in zip(scope.totals, drawn, strict=True)]
    short = [index for index, amount in uses.items() if amount > left[index]]
    # One overdrawn counter stops every device of the scope, also those that do not use it.
    for index in short or [index for index, amount in enumerate(left) if amount < 0]:
        total = scope.totals[index]
        claims = allocated_state.drawing_on(scope, index)
        needed, rest = Quantity(uses.get(index, 0), total.style), Quantity(left[index], total.style)
        yield CounterGap(
            device.name, *scope.names[index], str(needed), str(rest), str(total), names(diagnosis.holders(claims))
        )


def contested_by(diagnosis: Diagnosis, node: int, funnels: Sequence[Funnel]) -> tuple[str, str]:
    """Serve these requests greedily, and name the counter or capacity that then turns most devices away.

    Also gives how much of it there was to begin with.
    """
    problem, start = diagnosis.start(node)
    ledger, left, taken = problem.accounts.ledger, start.left, 0
    refusals: Counter[Account] = Counter()
    for funnel in sorted(funnels, key=lambda each: each.affordable.bit_count() - each.need):
        wanted, cost_table = funnel.need, funnel.slot.cost_table
        for position in positions(funnel.compatible & ~taken):
            for _ in range(
                wanted if funnel.slot.repeat and problem.traits.shareable >> position & 1 else min(wanted, 1)
            ):
                balance = ledger.charged(left, cost_table, position)
                if short := [account for account in ledger.charges(cost_table, position) if account.guard & ~balance]:
                    refusals.update(short)
                    break
                left, wanted, taken = balance, wanted - 1, taken | 1 << position & ~problem.traits.shareable
    for account, _ in refusals.most_common():
        if named := problem.accounts.describe(account, diagnosis.view(node), diagnosis.usage(node)):
            return named[0], str(named[1])
    return "", ""
