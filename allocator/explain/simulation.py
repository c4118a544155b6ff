"""Answering a what-if."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from allocator.devices.budget import Control, OutOfBudget
from allocator.explain.displaced import displaced_pods, unseen_pods
from allocator.explain.fixes.proposal import Key
from allocator.explain.fixes.trials import WhatIfQuestion
from allocator.explain.headroom import headroom as count_headroom
from allocator.explain.new_nodes import device_failures
from allocator.explain.report import Report
from allocator.explain.story import STAGES, deciding, with_stages
from allocator.explain.workload import explain_journey, workload_dict
from allocator.kube import InputError, Source, Uncertainty
from allocator.pipeline.changes import read_changes
from allocator.pipeline.cluster import Cluster
from allocator.pipeline.editing import apply_changes
from allocator.pipeline.placing import Placing
from allocator.pipeline.road import Journey
from allocator.pipeline.settings import Terms
from allocator.pipeline.subjects import Subject
from allocator.pipeline.whatif import WhatIf
from allocator.pipeline.work import Work

_FEW_WORKLOADS = 5
_MOST_DETAILED = 100
_NO_TIME = "The time limit ended before it was tried."
_NO_TIME_FOR_CHANGES = Uncertainty(
    "SearchIncomplete", "The time limit ended while the changes were made.", "SearchIncomplete"
)


def run_whatif(
    base: Cluster,
    workload: Source,
    terms: Terms,
    *,
    node: str | None,
    explain: bool,
    changes: object,
    headroom: bool,
    control: Control,
) -> Report:
    work = Work(control)
    try:
        wanted = read_changes(changes)
        edited = apply_changes(base, wanted, work.budget)
        whatif = WhatIf(work, edited, workload, node, terms)
        if whatif.manifests.errors:
            return Report(whatif.cluster, caveats=whatif.caveats, errors=whatif.manifests.errors)
        placed = list(whatif.journeys())
    except InputError as error:
        return Report(base, caveats=base.caveats, errors=error.problems)
    except OutOfBudget:
        return Report(base, caveats=base.caveats, uncertainty=_NO_TIME_FOR_CHANGES)
    # Every verdict comes first, so that explaining one workload cannot use up the time of the next.
    journeys, launch = whatif.provide(placed, device_failures)
    displaced = displaced_pods(whatif, launch, explain) if wanted or whatif.changes_devices_or_nodes else None
    written, workloads = whatif.manifests.written, []
    fitting: list[Key] = []
    reruns: dict[str, list[Journey]] = {}
    detailed = {*range(_MOST_DETAILED), *[n for n, each in enumerate(journeys) if not each.fits][:_MOST_DETAILED]}
    for done, journey in enumerate(journeys):
        key, placing = journey.admission.subject.key, journey.placing
        control.report(done, len(journeys), f"Explaining {placing.subject.name}")
        if done not in detailed:
            workloads.append(_brief(journey, whatif.cluster))
            fitting += [key] * journey.fits
            continue
        question = WhatIfQuestion(
            work,
            base,
            terms,
            written,
            changes=wanted,
            edited=edited,
            node=node,
            subject=key,
            fitting=fitting,
            under_settings=reruns,
        )
        # A workload that gets a new node needs no fix, and each re-run places all the workloads before it again.
        mend = journey.verdict != "provisionable" or len(journeys) <= _FEW_WORKLOADS
        explanation = explain_journey(journey, whatif.cluster, whatif.terms, question, mend) if explain else None
        answer = workload_dict(placing, whatif.cluster, explanation, question)
        if headroom:
            answer["headroom"] = None
            with suppress(OutOfBudget):
                answer["headroom"] = count_headroom(placing) if placing.placements and journey.fits else None
        workloads.append(with_stages(answer, journey, whatif.cluster))
        fitting += [key] * journey.fits
    workloads += (_not_tried(each, whatif.cluster) for each in whatif.subjects[len(journeys) :])
    stages: dict[str, Any] = deciding(workloads) | {"provisioning": launch.result}
    if displaced is None:
        return Report(whatif.cluster, workloads, whatif.caveats, **stages)
    unseen = unseen_pods(whatif.cluster)
    return Report(whatif.cluster, workloads, whatif.caveats, uncertainty=unseen, displaced=displaced, **stages)


def _brief(journey: Journey, cluster: Cluster) -> dict[str, Any]:
    """For one of very many workloads: its verdict and placements, and nothing that grows with the cluster."""
    answer = with_stages(workload_dict(journey.placing, cluster, None), journey, cluster)
    return answer | dict.fromkeys(STAGES) | {"feasibleNodes": [], "brief": True}


def _not_tried(subject: Subject, cluster: Cluster) -> dict[str, Any]:
    answer = workload_dict(Placing(subject, cluster.state, cluster.state, ()), cluster, None)
    cause = {"code": "SearchIncomplete", "message": _NO_TIME, "facts": {"type": "Undecided", "nodes": []}}
    return answer | dict.fromkeys(STAGES) | {"verdict": "unknown", "summary": _NO_TIME, "cause": cause, "brief": True}
