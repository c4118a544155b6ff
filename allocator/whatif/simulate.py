"""Runs a what-if and reports on it."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

from msgspec.structs import replace

from allocator.cluster.changes import apply_changes, read_changes
from allocator.cluster.cluster import Cluster
from allocator.devices.budget import Control, OutOfBudget
from allocator.devices.context import RunContext
from allocator.explain.causes.found import UNDECIDED
from allocator.explain.explanation import explain_result
from allocator.explain.fixes import reported_fix
from allocator.explain.new_nodes import provisioning_result
from allocator.explain.reporting import add_stages, bare_report, scheduling_report, whole_report
from allocator.kube import InputError, Source, Uncertainty
from allocator.pipeline.certainty import missing_kinds
from allocator.pipeline.options import read_options
from allocator.pipeline.rerun import WhatIfScenario
from allocator.pipeline.results import WorkloadResult
from allocator.pipeline.whatif import WhatIf
from allocator.policy import Policies
from allocator.report.whole import Report
from allocator.report.workloads import Cause, WorkloadReport
from allocator.scheduler.workloads import Workload
from allocator.whatif.displaced import displaced_pods
from allocator.whatif.headroom import headroom as count_headroom

_FEW_WORKLOADS = 5
_MOST_DETAILED = 100
_NO_TIME = "The time limit was reached before it was tried."


def simulate(
    cluster: Cluster,
    workload: Source,
    *,
    node: str | None = None,
    explain: bool = True,
    policies: Policies = None,
    settings: Mapping[str, object] | None = None,
    changes: Sequence[Mapping[str, object]] | None = None,
    requester: object = None,
    headroom: bool = False,
    control: Control | None = None,
) -> Report:
    """Take a what-if's workloads through the stages in order. Any bad input gives the verdict `invalid`."""
    context = RunContext(control or Control())
    try:
        options, wanted = read_options(policies, settings, requester), read_changes(changes)
        edited = apply_changes(cluster, wanted, context.budget)
        whatif = WhatIf(context, edited, workload, node, options)
        if whatif.manifests.errors:
            return whole_report(whatif.cluster, whatif.caveats, errors=whatif.manifests.errors)
        # Every verdict comes first, so that explaining one workload cannot use up the time of the next.
        results, launch = whatif.run()
    except InputError as error:
        return whole_report(cluster, cluster.caveats, errors=error.problems)
    except OutOfBudget:
        message = "The time limit was reached while the changes were made."
        return whole_report(
            cluster, cluster.caveats, uncertainty=Uncertainty("SearchIncomplete", message, "SearchIncomplete")
        )
    disturbs = bool(wanted) or whatif.changes_devices_or_nodes
    displaced = displaced_pods(whatif, launch, explain) if disturbs else None
    launches = [provisioning_result(context, each.launch, each.key) for each in results]
    failing = [index for index, each in enumerate(results) if not each.fits]
    detailed = {*range(_MOST_DETAILED), *failing[:_MOST_DETAILED]}
    workloads = []
    reruns: dict[str, list[WorkloadResult]] = {}
    for index, result in enumerate(results):
        context.control.report(index, len(results), f"Explaining {result.scheduling.workload.name}")
        if index in detailed and explain:
            scenario = WhatIfScenario(
                context,
                cluster,
                options,
                whatif.manifests.written,
                changes=wanted,
                edited=edited,
                node=node,
                workload=result.key,
                fitting=[each.key for each in results[:index] if each.fits],
                under_settings=reruns,
            )
            # Each re-run places all the workloads before this one again, and this one has a way to run as it is.
            mend = result.verdict != "provisionable" or len(results) <= _FEW_WORKLOADS
            explanation = explain_result(result, whatif.cluster, whatif.options, scenario, mend)
            answer = scheduling_report(result.scheduling, whatif.cluster, explanation)
            answer.fixes = [reported_fix(fix, scenario, {}) for fix in explanation.fixes]
        else:
            answer = scheduling_report(result.scheduling, whatif.cluster, None)
        if index in detailed and headroom:
            with suppress(OutOfBudget):
                answer.headroom = count_headroom(result.scheduling) if answer.placements and result.fits else None
        add_stages(answer, result, whatif.cluster, launches[index])
        workloads.append(answer if index in detailed else _brief(answer))
    workloads += map(_not_tried, whatif.workloads[len(results) :])
    unseen = missing_kinds(whatif.cluster, ("Pod", "ResourceClaim")) if disturbs else None
    report = whole_report(whatif.cluster, whatif.caveats, workloads, uncertainty=unseen, displaced=displaced)
    report.provisioning = provisioning_result(context, launch, None)
    return report


def _brief(answer: WorkloadReport) -> WorkloadReport:
    """For one of very many workloads: its verdict and placements, and nothing that grows with the cluster."""
    return replace(answer, policy=None, kueue=None, provisioning=None, feasible_nodes=[], brief=True)


def _not_tried(workload: Workload) -> WorkloadReport:
    answer = bare_report(workload, "unknown", _NO_TIME)
    answer.cause = Cause("SearchIncomplete", _NO_TIME, UNDECIDED.fact)
    return _brief(answer)
