"""Requests and constraints that cannot hold together."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Literal

from allocator.devices.candidates import value_groups
from allocator.devices.demand import Constraint, Request
from allocator.devices.search.bits import union
from allocator.devices.solver import Fit
from allocator.explain.causes.amounts import contested_by
from allocator.explain.causes.selection import MOST_VALUES
from allocator.explain.causes.supply import common
from allocator.explain.facts import AttributeAbsent, Competing, Rule, Side, Tally, Unaligned, names
from allocator.explain.funnel import Funnel, Step
from allocator.explain.likeness import devices_in, look_alikes, value_text
from allocator.explain.survey import Survey
from allocator.values.prose import listed


@dataclasses.dataclass(frozen=True)
class Conflict:
    """If `minimal`, leaving out any one of these lets the rest fit."""

    requests: list[Request]
    constraints: list[Constraint]
    minimal: bool


def conflict_on(survey: Survey, node: int, constrained: bool) -> Conflict:
    """Leave out each constraint and each request in turn, last first, for as long as the rest still fails."""
    demand = survey.attempt.wants(node).solver.demand
    view, usage = survey.view(node), survey.usage(node)
    requests, constraints = list(demand.requests), list(demand.constraints) if constrained else []
    fits = []

    def fails(some: Sequence[Request], rules: Sequence[Constraint]) -> bool:
        fits.append(survey.part(node, some, rules).outcome(view, usage).fit)
        return fits[-1] is Fit.NO

    for constraint in reversed(constraints[:]):
        if fails(requests, rest := [each for each in constraints if each is not constraint]):
            constraints = rest
    for request in reversed(requests[:]):
        # An expression means something else over fewer devices, so its requests all stay.
        needed = any(each.expression and each.covers(ask) for each in constraints for ask in request)
        if not needed and fails(others := [each for each in requests if each is not request], constraints):
            requests = others
    covering = [each for each in constraints if any(each.covers(ask) for request in requests for ask in request)]
    return Conflict(requests, covering, Fit.UNKNOWN not in fits)


def viable_funnel(survey: Survey, node: int, request: Request) -> Funnel:
    """The first alternative that fits alone."""
    funnels = [survey.funnels(node)[ask] for ask in request]
    return next((funnel for funnel in funnels if funnel.step is Step.FITS), funnels[0])


def competing(survey: Survey, node: int) -> Competing:
    conflict = conflict_on(survey, node, constrained=False)
    funnels = [viable_funnel(survey, node, request) for request in conflict.requests]
    devices = union(funnel.affordable for funnel in funnels)
    shareable = devices & survey.start(node)[0].traits.shareable
    enough = shareable or devices.bit_count() >= sum(funnel.need for funnel in funnels)
    busy = union(funnel.untainted for funnel in funnels)
    contested, left = contested_by(survey, node, funnels) if enough else ("", "")
    sides = (
        Side(
            survey.label(node, each.ask),
            each.need,
            each.affordable.bit_count(),
            capacity=listed(f"{amount} of {name}" for name, amount in each.ask.capacity.items()),
        )
        for each in funnels
    )
    return Competing(
        node=survey.name(node),
        sides=tuple(sides),
        available=devices.bit_count(),
        contested=contested,
        contested_left=left,
        minimal=conflict.minimal,
        holders=names(survey.holders(survey.claims_on(node, busy))),
    )


def absent_attribute(
    survey: Survey, node: int, funnel: Funnel, constraint: Constraint, aborts: bool = False
) -> AttributeAbsent:
    view = survey.view(node)
    having = union(survey.attempt.wants(node).solver.problem(view).groups[constraint])
    lacking = funnel.untainted & ~having
    return AttributeAbsent(
        **common(survey, node, dataclasses.replace(funnel, have=(funnel.untainted & having).bit_count())),
        constraint=constraint.kind,
        attribute=constraint.text,
        lacking=names(view.names(lacking)),
        look_alikes=tuple(map("/".join, look_alikes(constraint.attribute, devices_in([(view, lacking)])))),
        aborts=aborts,
    )


def unaligned(survey: Survey, node: int, aborting: Constraint | None = None) -> Unaligned:
    """With `aborting`, for the constraint that an All request broke."""
    view, usage = survey.view(node), survey.usage(node)
    if aborting:
        covered = [r for r in survey.attempt.wants(node).solver.demand.requests if any(map(aborting.covers, r))]
        conflict = Conflict(covered, [aborting], False)
    else:
        conflict = conflict_on(survey, node, constrained=True)
    if not conflict.constraints:  # The search for a smaller set ran further than the one without constraints did.
        conflict = Conflict(conflict.requests, list(survey.attempt.wants(node).solver.demand.constraints), False)
    first = conflict.constraints[0]
    funnels = [viable_funnel(survey, node, request) for request in conflict.requests]
    shown = [funnel for funnel in funnels if first.covers(funnel.ask)] or funnels
    groups = value_groups(view, first.attribute, survey.cluster.profile.on("DRAListTypeAttributes"))
    solver = survey.part(node, conflict.requests, conflict.constraints)
    everyone = survey.claims_near(node)
    unused = survey.state.holdings.usage_without(view, {*everyone, *survey.claims_on(node, -1)})
    if_unused = solver.outcome(view, unused) if unused != usage and not aborting else None
    taken = bool(if_unused and if_unused.fit is Fit.YES)
    picks = solver.picks(if_unused) if if_unused and taken else None
    claims = survey.claims_on(node, union(1 << position for _, position in picks or ()))
    meet = any(all(mask & funnel.untainted for funnel in shown) for mask in groups.values())
    reason: Literal["never-meet", "too-few", "taken", "unsettled"] = "taken" if taken else "too-few"
    if not taken and first.kind == "matchAttribute" and not meet:
        reason = "never-meet"
    elif if_unused and if_unused.fit in (Fit.UNKNOWN, Fit.ERROR):
        reason = "unsettled"
    sides = []
    for funnel in shown:
        devices = funnel.affordable if taken or aborting else funnel.untainted
        tallies = [
            Tally(value_text(value), n) for (_, value), mask in groups.items() if (n := (mask & devices).bit_count())
        ]
        label = survey.label(node, funnel.ask)
        sides.append(Side(label, funnel.need, devices.bit_count(), tuple(tallies[:MOST_VALUES]), len(tallies)))
    return Unaligned(
        node=survey.name(node),
        reason=reason,
        constraints=tuple(
            Rule(each.kind, each.text, tuple(survey.label(node, f.ask) for f in funnels if each.covers(f.ask)))
            for each in conflict.constraints
        ),
        sides=tuple(sides),
        minimal=conflict.minimal,
        holders=names(survey.holders(claims or (everyone if taken else ()))),
        tainted=union(funnel.usable & ~funnel.untainted for funnel in shown).bit_count(),
        aborts=bool(aborting),
    )
