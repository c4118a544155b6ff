"""Why a pod's claims do not fit on nodes that Karpenter could launch."""

from __future__ import annotations

from allocator.devices.solver import Fit
from allocator.explain.causes.faults import fault_cause
from allocator.explain.funnel import Step
from allocator.explain.groups import reasons_of
from allocator.explain.survey import Case, Survey
from allocator.explain.wording import cause_dict
from allocator.pipeline.attempt import Attempt
from allocator.provisioning.yard import Failure

_ELSEWHERE = "The devices that match can be reached only from where these types cannot be launched."


def device_failures(attempt: Attempt) -> list[Failure]:
    """The `wording` of `launch`: each placeholder node's reason, the nearest miss first. May raise OutOfBudget."""
    survey = Survey(attempt)
    return [(case.node, *_reason(survey, case)) for case in sorted(survey.cases, key=lambda c: c.rank, reverse=True)]


def _reason(survey: Survey, case: Case) -> tuple[str, str]:
    if survey.attempt.devices(case.node).fit is Fit.ERROR:
        cause, summary = cause_dict(fault_cause(survey, case.node))
        return cause["code"], summary
    if case.stop.step is Step.FITS:
        return "ClaimUnavailableOnNode", _ELSEWHERE
    reason = reasons_of(survey, [case])[0]
    return reason["code"], reason["message"]
