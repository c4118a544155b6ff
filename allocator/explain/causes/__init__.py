"""Finding the one cause of a failed cycle, as facts."""

from collections.abc import Iterator, Sequence

from allocator.devices.solver import Fit
from allocator.explain.causes.compatibility import incompatible
from allocator.explain.causes.conflicts import absent_attribute, competing, unaligned
from allocator.explain.causes.errors import blocked_cause, fault_cause
from allocator.explain.causes.found import Elsewhere, FoundCause
from allocator.explain.causes.node_filters import node_refusal
from allocator.explain.causes.requests import request_fact
from allocator.explain.funnel import Step
from allocator.explain.groups import reasons_of, request_text
from allocator.explain.node_status import Diagnosis, NodeStatus, nearest_first
from allocator.report.facts import AnyFact, Fact, NoNodes, RequestFact, Undecided, names


def cause_of(diagnosis: Diagnosis, nodes: Sequence[int] | None = None) -> FoundCause:
    """Why a cycle fails. With `nodes`, the cause is that of the one among them that gets furthest."""
    cycle = diagnosis.cycle
    if cycle.blocked:
        return blocked_cause(cycle.blocked, cycle)
    if erring := cycle.by_fit[Fit.ERROR]:
        return fault_cause(diagnosis, erring[0])
    if undecided := cycle.by_fit[Fit.UNKNOWN] + cycle.by_fit[Fit.YES]:
        return FoundCause("SearchIncomplete", Undecided(nodes=names([diagnosis.name(node) for node in undecided])))
    status = diagnosis.furthest(nodes) or diagnosis.furthest()
    if status is None:
        return FoundCause("NoNodes", NoNodes(named=cycle.pod.spec.node_name))
    if status.failure.step is Step.UNDECIDED:
        return FoundCause(status.rejections[0].filter.code, node_refusal(diagnosis, status))
    fact = _fact_of(diagnosis, status)
    return FoundCause(status.code, fact, _elsewhere(diagnosis, status, fact), tuple(_alternatives(diagnosis, status)))


def _fact_of(diagnosis: Diagnosis, status: NodeStatus) -> AnyFact:
    failure = status.failure
    if failure.step is Step.GROUPS:
        return incompatible(diagnosis, status.node, failure.funnel)
    if failure.funnel and failure.constraint:
        return absent_attribute(diagnosis, status.node, failure.funnel, failure.constraint)
    if failure.funnel:
        return request_fact(diagnosis, status.node, failure.funnel)
    if failure.step is Step.COMPETE:
        return competing(diagnosis, status.node)
    return unaligned(diagnosis, status.node) if failure.step is Step.CONSTRAINT else node_refusal(diagnosis, status)


def _alternatives(diagnosis: Diagnosis, status: NodeStatus) -> Iterator[str]:
    """A cause names one alternative of a request, although all of them fail."""
    failure, node = status.failure, status.node
    if failure.funnel and not failure.constraint:
        for other in diagnosis.siblings(node, failure.funnel.subrequest):
            if other is not failure.funnel:
                yield request_text(diagnosis.label(node, other.subrequest), [other])
    elif failure.step is not Step.FITS and any(len(each) > 1 for each in diagnosis.loose(node).compiled.requests):
        yield "No other choice of alternatives fits there either."


def _elsewhere(diagnosis: Diagnosis, status: NodeStatus, fact: Fact) -> Elsewhere | None:
    """The nodes that a reader would think of next: those that pass the step which this one fails."""
    funnel = status.failure.funnel
    if status.failure.step is Step.FITS:
        others = [each for each in diagnosis.statuses if not each.rejections and status.code == "NodeAffinity"]
    elif funnel and isinstance(fact, RequestFact) and not fact.everywhere and not status.failure.constraint:
        further = {
            node for node, theirs in diagnosis.funnels_of(funnel.subrequest).items() if theirs.step > funnel.step
        }
        others = [each for each in diagnosis.statuses if each.node in further]
    else:
        others = [each for each in diagnosis.statuses if each.failure.step is Step.FITS]
    others = [each for each in others if not each.fits]
    if not others:
        return None
    best = nearest_first(others)[0]
    alike = [each for each in others if each.code == best.code and each.failure.funnel is best.failure.funnel]
    reason = reasons_of(diagnosis, [best])[0].message
    return Elsewhere(nodes=names([diagnosis.name(each.node) for each in alike]), reason=reason)
