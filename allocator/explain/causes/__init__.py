"""Finding the one cause of a failed attempt, as facts."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from allocator.devices.solver import Fit
from allocator.explain.causes.conflicts import absent_attribute, competing, unaligned
from allocator.explain.causes.errors import blocked_cause, fault_cause
from allocator.explain.causes.found import Elsewhere, FoundCause
from allocator.explain.causes.node_filters import node_refusal
from allocator.explain.causes.requests import request_fact
from allocator.explain.funnel import Step
from allocator.explain.groups import reasons_of, request_text
from allocator.explain.node_status import Case, Survey
from allocator.report.facts import AnyFact, Fact, NoNodes, RequestFact, Undecided, names


def cause_of(survey: Survey, nodes: Sequence[int] | None = None) -> FoundCause:
    """Why an attempt fails. With `nodes`, the cause is that of the one among them that gets furthest."""
    attempt = survey.attempt
    if attempt.blocked:
        return blocked_cause(attempt.blocked, attempt)
    if erring := attempt.by_fit[Fit.ERROR]:
        return fault_cause(survey, erring[0])
    if undecided := attempt.by_fit[Fit.UNKNOWN] + attempt.by_fit[Fit.YES]:
        return FoundCause("SearchIncomplete", Undecided(nodes=names([survey.name(node) for node in undecided])))
    case = survey.furthest(nodes) or survey.furthest()
    if case is None:
        return FoundCause("NoNodes", NoNodes(named=attempt.pod.spec.node_name))
    if case.stop.step is Step.UNDECIDED:
        return FoundCause(case.rejections[0].filter.code, node_refusal(survey, case))
    fact = _fact_of(survey, case)
    return FoundCause(case.code, fact, _elsewhere(survey, case, fact), tuple(_alternatives(survey, case)))


def _fact_of(survey: Survey, case: Case) -> AnyFact:
    stop = case.stop
    if stop.funnel and stop.constraint:
        return absent_attribute(survey, case.node, stop.funnel, stop.constraint)
    if stop.funnel:
        return request_fact(survey, case.node, stop.funnel)
    if stop.step is Step.COMPETE:
        return competing(survey, case.node)
    return unaligned(survey, case.node) if stop.step is Step.CONSTRAINT else node_refusal(survey, case)


def _alternatives(survey: Survey, case: Case) -> Iterator[str]:
    """A cause names one alternative of a request, although all of them fail."""
    stop, node = case.stop, case.node
    if stop.funnel and not stop.constraint:
        for other in survey.siblings(node, stop.funnel.ask):
            if other is not stop.funnel:
                yield request_text(survey.label(node, other.ask), [other])
    elif stop.step is not Step.FITS and any(len(each) > 1 for each in survey.loose(node).demand.requests):
        yield "No other choice of alternatives fits there either."


def _elsewhere(survey: Survey, case: Case, fact: Fact) -> Elsewhere | None:
    """The nodes that a reader would think of next: those that pass the step which this one fails."""
    funnel = case.stop.funnel
    if case.stop.step is Step.FITS:
        others = [each for each in survey.cases if not each.rejections and case.code == "NodeAffinity"]
    elif funnel and isinstance(fact, RequestFact) and not fact.everywhere and not case.stop.constraint:
        found = ((each, survey.funnels(each.node).get(funnel.ask)) for each in survey.cases)
        others = [each for each, theirs in found if theirs and theirs.step > funnel.step]
    else:
        others = [each for each in survey.cases if each.stop.step is Step.FITS]
    others = [each for each in others if not each.fits]
    if not others:
        return None
    best = max(others, key=lambda each: each.rank)
    alike = [each for each in others if each.code == best.code and each.stop.funnel is best.stop.funnel]
    reason = reasons_of(survey, [best])[0].message
    return Elsewhere(nodes=names([survey.name(each.node) for each in alike]), reason=reason)
