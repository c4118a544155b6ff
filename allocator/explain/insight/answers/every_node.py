"""The cause code of every node."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from allocator.devices.budget import Control, OutOfBudget
from allocator.devices.solver import Fit
from allocator.explain.causes import cause_of
from allocator.explain.causes.faults import fault_cause
from allocator.explain.funnel import Step
from allocator.explain.insight.answers.question import ask
from allocator.explain.survey import Survey
from allocator.kube import Source
from allocator.pipeline.cluster import Cluster
from allocator.pipeline.settings import read_terms
from allocator.pipeline.work import Work
from allocator.policy import Policies

FITS = "Fits"


def node_causes(
    cluster: Cluster,
    *,
    workload: Source | None = None,
    index: int = 0,
    changes: Sequence[Mapping[str, Any]] | None = None,
    within: str | None = None,
    pod: str | None = None,
    claim: str | None = None,
    policies: Policies = None,
    settings: Mapping[str, Any] | None = None,
    requester: object = None,
    control: Control | None = None,
) -> dict[str, Any]:
    """Where each node stops the replica that is stuck, or else the first. The arguments are those of `node_answer`."""
    terms = read_terms(policies, settings, requester)
    question = ask(Work(control or Control()), cluster, workload, index, changes, within, pod, claim, terms)
    placing, names = question.placing, question.cluster.table.names
    attempt = placing.stuck or placing.attempts[0]
    # The attempt leaves out only the nodes that the pod's spec.nodeName rules out.
    codes = dict.fromkeys(placing.nodes, "NodeAffinity") | dict.fromkeys(attempt.nodes, "SearchIncomplete")
    with suppress(OutOfBudget):
        codes.update(_codes(Survey(attempt)))
    return {
        "workload": question.about(),
        "causes": [{"code": code, "count": count} for code, count in Counter(codes.values()).most_common()],
        "nodes": {names[node]: code for node, code in codes.items()},
    }


def _codes(survey: Survey) -> Iterator[tuple[int, str]]:
    attempt = survey.attempt
    if attempt.blocked:
        yield from dict.fromkeys(attempt.nodes, cause_of(survey).code).items()
        return
    yield from ((node, FITS) for node in attempt.by_fit[Fit.YES])
    for case in survey.cases:
        undecided = case.stop.step is Step.UNDECIDED and case.rejections
        yield case.node, case.rejections[0].filter.code if undecided else case.code or FITS
    faults: dict[Hashable, str] = {}
    for node in attempt.by_fit[Fit.ERROR]:
        fault = attempt.devices(node).fault
        assert fault
        key = fault.kind if fault.kind in ("selector", "expression") else id(fault)
        if key not in faults:
            faults[key] = fault_cause(survey, node).code
        yield node, faults[key]
