"""Requests and constraints that cannot hold together."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Literal

from allocator.devices.compiled import Constraint, Request
from allocator.devices.search.bits import union
from allocator.devices.solver import Fit
from allocator.explain.causes.amounts import common, contested_by
from allocator.explain.causes.found import ABORTS, Wording, code, few, in_words, similar
from allocator.explain.causes.selection import MOST_VALUES
from allocator.explain.funnel import Funnel, Step
from allocator.explain.node_status import Diagnosis
from allocator.explain.suggestions import devices_in, look_alikes, value_text
from allocator.report import facts
from allocator.report.facts import names
from allocator.values.prose import agree, listed, plural, sentences

_UNPROVEN = "The search reached its limit, so a smaller set may also conflict."


@dataclasses.dataclass(frozen=True)
class Conflict:
    """Requests and constraints that cannot all hold. If `minimal`, leaving out any one of them lets the rest fit."""

    requests: list[Request]
    constraints: list[Constraint]
    minimal: bool


def conflict_on(diagnosis: Diagnosis, node: int, constrained: bool) -> Conflict:
    """Leave out each constraint and each request in turn, last first, for as long as the rest still fails."""
    compiled = diagnosis.cycle.pending_claims(node).solver.compiled
    view, usage = diagnosis.view(node), diagnosis.usage(node)
    requests, constraints = list(compiled.requests), list(compiled.constraints) if constrained else []
    fits = []

    def fails(some: Sequence[Request], rules: Sequence[Constraint]) -> bool:
        fits.append(diagnosis.part(node, some, rules).outcome(view, usage).fit)
        return fits[-1] is Fit.NO

    for constraint in reversed(constraints[:]):
        if fails(requests, rest := [each for each in constraints if each is not constraint]):
            constraints = rest
    for request in reversed(requests[:]):
        # An expression means something else over fewer devices, so its requests all stay.
        needed = any(each.expression and each.covers(subrequest) for each in constraints for subrequest in request)
        if not needed and fails(others := [each for each in requests if each is not request], constraints):
            requests = others
    covering = [
        each for each in constraints if any(each.covers(subrequest) for request in requests for subrequest in request)
    ]
    return Conflict(requests, covering, Fit.UNKNOWN not in fits)


def viable_funnel(diagnosis: Diagnosis, node: int, request: Request) -> Funnel:
    """The first alternative that fits alone."""
    funnels = [diagnosis.funnels(node)[subrequest] for subrequest in request]
    return next((funnel for funnel in funnels if funnel.step is Step.FITS), funnels[0])


def competing(diagnosis: Diagnosis, node: int) -> facts.Competing:
    conflict = conflict_on(diagnosis, node, constrained=False)
    funnels = [viable_funnel(diagnosis, node, request) for request in conflict.requests]
    devices = union(funnel.affordable for funnel in funnels)
    shareable = devices & diagnosis.start(node)[0].traits.shareable
    enough = shareable or devices.bit_count() >= sum(funnel.need for funnel in funnels)
    busy = union(funnel.untainted for funnel in funnels)
    contested, left = contested_by(diagnosis, node, funnels) if enough else ("", "")
    sides = (
        facts.Side(
            diagnosis.label(node, each.subrequest),
            each.need,
            each.affordable.bit_count(),
            capacity=listed(f"{amount} of {name}" for name, amount in each.subrequest.capacity.items()),
        )
        for each in funnels
    )
    return facts.Competing(
        node=diagnosis.name(node),
        sides=tuple(sides),
        available=devices.bit_count(),
        contested=contested,
        contested_left=left,
        minimal=conflict.minimal,
        holders=names(diagnosis.holders(diagnosis.claims_on(node, busy))),
    )


def absent_attribute(
    diagnosis: Diagnosis, node: int, funnel: Funnel, constraint: Constraint, aborts: bool = False
) -> facts.AttributeAbsent:
    view = diagnosis.view(node)
    having = diagnosis.having(node, constraint, funnel.subrequest)
    lacking = funnel.untainted & ~having
    return facts.AttributeAbsent(
        **common(diagnosis, node, dataclasses.replace(funnel, have=(funnel.untainted & having).bit_count())),
        constraint=constraint.kind,
        attribute=constraint.text,
        lacking=names(view.names(lacking)),
        look_alikes=tuple(map("/".join, look_alikes(constraint.attribute, devices_in([(view, lacking)])))),
        aborts=aborts,
    )


def unaligned(diagnosis: Diagnosis, node: int, aborting: Constraint | None = None) -> facts.Unaligned:
    """With `aborting`, for the constraint that an All request broke."""
    view, usage = diagnosis.view(node), diagnosis.usage(node)
    if aborting:
        covered = [
            r for r in diagnosis.cycle.pending_claims(node).solver.compiled.requests if any(map(aborting.covers, r))
        ]
        conflict = Conflict(covered, [aborting], False)
    else:
        conflict = conflict_on(diagnosis, node, constrained=True)
    if not conflict.constraints:  # The search for a smaller set ran further than the one without constraints did.
        conflict = Conflict(
            conflict.requests, list(diagnosis.cycle.pending_claims(node).solver.compiled.constraints), False
        )
    first = conflict.constraints[0]
    funnels = [viable_funnel(diagnosis, node, request) for request in conflict.requests]
    shown = [funnel for funnel in funnels if first.covers(funnel.subrequest)] or funnels
    groups = {funnel.subrequest: diagnosis.values(node, first, funnel.subrequest) for funnel in shown}
    solver = diagnosis.part(node, conflict.requests, conflict.constraints)
    everyone = diagnosis.claims_near(node)
    unused = diagnosis.state.allocated_state.usage_without(view, {*everyone, *diagnosis.claims_on(node, -1)})
    if_unused = solver.outcome(view, unused) if unused != usage and not aborting else None
    taken = bool(if_unused and if_unused.fit is Fit.YES)
    picks = solver.picks(if_unused) if if_unused and taken else None
    claims = diagnosis.claims_on(node, union(1 << position for _, position in picks or ()))
    meet = any(
        all(groups[funnel.subrequest].get(value, 0) & funnel.untainted for funnel in shown)
        for value in groups[shown[0].subrequest]
    )
    reason: Literal["never-meet", "too-few", "taken", "unsettled"] = "taken" if taken else "too-few"
    if not taken and first.kind == "matchAttribute" and not meet:
        reason = "never-meet"
    elif if_unused and if_unused.fit in (Fit.UNKNOWN, Fit.ERROR):
        reason = "unsettled"
    sides = []
    for funnel in shown:
        devices = funnel.affordable if taken or aborting else funnel.untainted
        tallies = [
            facts.Tally(value_text(value), n)
            for (_, value), mask in groups[funnel.subrequest].items()
            if (n := (mask & devices).bit_count())
        ]
        label = diagnosis.label(node, funnel.subrequest)
        sides.append(facts.Side(label, funnel.need, devices.bit_count(), tuple(tallies[:MOST_VALUES]), len(tallies)))
    return facts.Unaligned(
        node=diagnosis.name(node),
        reason=reason,
        constraints=tuple(
            facts.Rule(
                each.kind,
                each.text,
                tuple(diagnosis.label(node, f.subrequest) for f in funnels if each.covers(f.subrequest)),
            )
            for each in conflict.constraints
        ),
        sides=tuple(sides),
        minimal=conflict.minimal,
        holders=names(diagnosis.holders(claims or (everyone if taken else ()))),
        tainted=union(funnel.usable & ~funnel.untainted for funnel in shown).bit_count(),
        aborts=bool(aborting),
    )


@in_words.register
def _absent(fact: facts.AttributeAbsent) -> Wording:
    who = f"{few(fact.lacking)} on {fact.node} {agree(fact.lacking.count, 'does', 'do')} not have it"
    summary = (
        f"A {fact.constraint} constraint needs {fact.attribute} on the devices of request {fact.request}, but {who}."
    )
    left = (
        fact.have
        and not fact.takes_all
        and f"Only {fact.have} of the {fact.need} needed {agree(fact.have, 'does', 'do')}."
    )
    alike = (
        similar(fact.look_alikes) and f"There is {listed(fact.look_alikes)}, but a constraint compares one name only."
    )
    return Wording(summary, sentences(left, alike, fact.aborts and ABORTS))


@in_words.register
def _competing(fact: facts.Competing) -> Wording:
    who, total = listed(side.request for side in fact.sides), sum(side.need for side in fact.sides)
    head = f"Requests {who} each fit alone, but together they need {total} devices"
    if fact.contested:
        summary = f"Requests {who} each fit alone, but together they run out of {fact.contested} on {fact.node}."
    elif fact.available < total:
        summary = f"{head} and {fact.node} has only {fact.available} free for them."
    else:
        summary = f"{head}, and {fact.node} cannot give each its own."
    each = listed(map(_side_text, fact.sides), 4)
    left = fact.contested and f"{fact.contested_left} of it is left."
    held = fact.holders.count and f"Other matching devices are in use by {few(fact.holders)}."
    return Wording(summary, sentences(left, f"Request {each}.", held, not fact.minimal and _UNPROVEN))


@in_words.register
def _unaligned(fact: facts.Unaligned) -> Wording:
    rule, count = fact.constraints[0], len(fact.constraints)
    who = f"{agree(len(rule.requests), 'Request', 'Requests')} {listed(rule.requests)}"
    total, verb = sum(side.need for side in fact.sides), agree(len(rule.requests), "needs", "need")
    groups = dict.fromkeys("+".join(each.requests) for each in fact.constraints)
    if fact.reason == "unsettled":
        summary = f"No choice of the free devices on {fact.node} meets the constraints on {_subjects(fact)}."
    elif count > 1:
        head = f"The {count} constraints on {_subjects(fact)} cannot all hold on {fact.node}"
        summary = (
            f"{head} with the devices that are free."
            if fact.reason == "taken"
            else f"{head}, even with all devices free."
        )
    elif rule.kind == "matchExpression":
        free = "free " if fact.reason == "taken" else ""
        summary = f"No choice of {free}devices on {fact.node} makes {code(rule.text)} true."
    else:
        same = rule.kind == "matchAttribute"
        head = (
            f"{who} {verb} {plural(total, 'device')} with {'the same' if same else 'different values of'} {rule.text}"
        )
        why = {
            "never-meet": f"on {fact.node} their devices have no value in common",
            "taken": f"on {fact.node} the devices that {'share a value' if same else 'differ'} are in use",
            "too-few": f"no value has that many on {fact.node}" if same else f"{fact.node} has too few values",
        }[fact.reason]
        summary = f"{head}, but {why}."
    return Wording(
        summary,
        sentences(
            len(groups) > 1 and f"They apply to {listed(groups, 4)}.",
            *(_side(side, fact, rule) for side in fact.sides[:3] if rule.kind != "matchExpression"),
            fact.holders.count and f"Suitable devices are held by {few(fact.holders)}.",
            fact.tainted and f"{plural(fact.tainted, 'tainted device')} {agree(fact.tainted, 'is', 'are')} left out.",
            fact.aborts and f"With allocationMode All, that is an error. {ABORTS}",
            not (fact.minimal or fact.aborts) and _UNPROVEN,
        ),
    )


def _side_text(side: facts.Side) -> str:
    devices = f"{side.need} of {plural(side.free, 'free device')}"
    return f"{side.request} needs {f'{side.capacity} on ' if side.capacity else ''}{devices}"


def _subjects(fact: facts.Unaligned) -> str:
    return listed(dict.fromkeys(code(r.text) if r.kind == "matchExpression" else r.text for r in fact.constraints))


def _side(side: facts.Side, fact: facts.Unaligned, rule: facts.Rule) -> str:
    values = (each.value if each.devices == 1 else f"{each.value} ({each.devices})" for each in side.values)
    which = "free devices" if fact.reason == "taken" else "devices"
    name = f"{rule.text.rpartition('/')[2]} " if len(fact.constraints) > 1 else ""
    return f"The {which} for {side.request} have {name}{listed(values, 8, total=side.value_count) or 'no value'}."
