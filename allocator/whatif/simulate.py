"""Runs a what-if, and reports on its workloads and on the running pods that its changes disturb."""

import dataclasses
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import Any

import msgspec

from allocator.cluster.changes import apply_changes, read_changes
from allocator.cluster.cluster import Cluster
from allocator.codes import VERDICTS, worst
from allocator.devices.budget import Control, OutOfBudget
from allocator.devices.context import RunContext
from allocator.explain.causes.found import UNDECIDED
from allocator.explain.explanation import explain, explain_result
from allocator.explain.fixes import reported_fix
from allocator.explain.new_nodes import provisioning_result, why_no_new_node
from allocator.explain.reporting import (
    DisplacedPods,
    add_stages,
    bare_report,
    scheduling_report,
    uncertain_cause,
    whole_report,
)
from allocator.health.next_steps import next_steps
from allocator.kube import Caveat, InputError, Source, Uncertainty
from allocator.kube.manifests import claims_named
from allocator.kube.objects import ObjectKey
from allocator.pipeline.certainty import FITS, missing_kinds, refusal_uncertainty, uncertainties_of
from allocator.pipeline.evictions import Displaced
from allocator.pipeline.options import read_options
from allocator.pipeline.rerun import WhatIfScenario
from allocator.pipeline.results import WITH_NEW_NODES, WorkloadResult
from allocator.pipeline.whatif import WhatIf
from allocator.policy import Policies
from allocator.provisioning.result import Launch
from allocator.report.whole import OUTCOMES, DisplacedCounts, DisplacedPod, Report
from allocator.report.workloads import Cause, WorkloadReport
from allocator.scheduler.schedule import ScheduleResult, place_by_preemption
from allocator.scheduler.workloads import Workload, group_of
from allocator.values.prose import listed, lower, plural, sentences
from allocator.whatif.backlog import backlog_after
from allocator.whatif.headroom import headroom as count_headroom

_MOST_ROWS = 200
_MOST_EXPLAINED = 20
_FEW_WORKLOADS = 5
_MOST_DETAILED = 100
_NO_TIME = "The time limit was reached before it was tried."


def displaced_pods(whatif: WhatIf, launch: Launch | None, with_causes: bool) -> DisplacedPods:
    """`launch` is Karpenter's answer for the evicted pods and the workloads together."""
    rows, checked, stuck_so_far = [], 0, 0
    for each in chain(whatif.evictions.displaced, whatif.restarts()):
        checked += 1
        stuck = bool(each.scheduling and each.scheduling.stuck)
        stuck_so_far += stuck
        row = _row(each, whatif.cluster, launch, with_causes and stuck and stuck_so_far <= _MOST_EXPLAINED)
        if each.evicted or row.outcome != "moved":
            rows.append(row)
    rows.sort(key=lambda row: list(OUTCOMES).index(row.outcome))
    counts, caveats = Counter(row.outcome for row in rows), list(whatif.evictions.caveats)
    if harmed := sum(OUTCOMES[row.outcome] == "unschedulable" for row in rows):
        caveats.append(Caveat("PodsDisplaced", f"The changes leave {plural(harmed, 'pod')} stranded, lost or blocked."))
    totals = DisplacedCounts(
        checked,
        sum(row.evicted for row in rows),
        counts["stranded"] + counts["lost"],
        {outcome: counts[outcome] for outcome in OUTCOMES},
    )
    return DisplacedPods(rows[:_MOST_ROWS], totals, caveats)


def _row(displaced: Displaced, cluster: Cluster, launch: Launch | None, with_cause: bool) -> DisplacedPod:
    pod, scheduling = displaced.pod, displaced.scheduling
    owners = [f"{owner.kind} {pod.namespace}/{owner.name}" for owner in pod.metadata.owner_references]
    to_node = cluster.table.names[scheduling.placements[0].node] if scheduling and scheduling.placements else None
    row = DisplacedPod("Pod", pod.namespace, pod.name, owners, displaced.evicted, pod.spec.node_name, to_node)
    if displaced.ending:
        row.outcome, row.verdict, row.summary = displaced.ending, OUTCOMES[displaced.ending], displaced.reason
    elif scheduling and (displaced.evicted or scheduling.stuck or to_node != row.from_node):
        _add_answer(row, scheduling, cluster, launch if displaced.evicted else None, with_cause)
    return row


def _add_answer(
    row: DisplacedPod, scheduling: ScheduleResult, cluster: Cluster, launch: Launch | None, with_cause: bool
) -> None:
    answer = scheduling_report(scheduling, cluster, explain(scheduling, None) if with_cause else None)
    row.verdict, row.summary, row.cause = answer.verdict, answer.summary, answer.cause
    if scheduling.stuck and not scheduling.nodes:
        row.summary = "No node remains that it could go to."
    new = provisioning_result(scheduling.stuck.context, launch, scheduling.workload.key) if scheduling.stuck else None
    if new and row.verdict == "unschedulable":
        row.verdict = WITH_NEW_NODES.get(new.outcome, row.verdict)
        row.summary = new.summary if row.verdict == "provisionable" else sentences(row.summary, why_no_new_node(new))
    if with_cause and row.verdict == "unschedulable":
        with suppress(OutOfBudget):
            if preempted := place_by_preemption(scheduling):
                victims = listed(each.name for each in preempted.preemptions[0].candidate.victims)
                row.summary = sentences(row.summary, f"The scheduler would make room by preempting {victims}.")
    outcomes = {"schedulable": "moved", "provisionable": "provisioned", "unknown": "unknown"}
    row.outcome = outcomes.get(row.verdict, "stranded")
    if row.verdict in FITS:
        # The new pod is part of the what-if, where binding conditions are taken to be met.
        reasons = [each for each in uncertainties_of(scheduling) if each.code != "BindingConditions"]
    else:
        reasons = list(filter(None, [refusal_uncertainty(scheduling, cluster)]))
    if reasons:
        row.cause = uncertain_cause(reasons, row.verdict)
        row.summary = f"{row.cause.message} Apart from that, {lower(row.summary)}"
        row.outcome = row.verdict = "unknown"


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
    namespace: str | None = None,
    replace: bool = False,
    separately: bool = False,
    control: Control | None = None,
) -> Report:
    """Take a what-if's workloads through the stages in order. Any bad input gives the verdict `invalid`.

    With `separately`, each is judged as if the others were not in the input. The members of a gang stay together.
    """
    try:
        options, wanted = read_options(policies, settings, requester, namespace, replace), read_changes(changes)
        context = RunContext(control or Control(), options.scoring)
        edited = apply_changes(cluster, wanted, context.budget)
        whatif = WhatIf(context, edited, workload, node, options)
        if whatif.manifests.errors:
            return whole_report(whatif.cluster, whatif.caveats, errors=whatif.manifests.errors)
        if separately and len(groups := _gangs_and_others(whatif)) > 1:
            given: dict[str, Any] = {"node": node, "explain": explain, "policies": policies, "settings": settings}
            given |= {"changes": changes, "requester": requester, "headroom": headroom, "namespace": namespace}
            return _one_by_one(whatif, groups, context, partial(simulate, cluster, replace=replace, **given))
        # Every verdict comes first, so that explaining one workload cannot use up the time of the next.
        results, launch = whatif.run()
    except InputError as error:
        return whole_report(cluster, cluster.caveats, errors=error.problems)
    except OutOfBudget:
        message = "The time limit was reached while the cluster was being changed."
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
                earlier=results[:index],
                under_settings=reruns,
            )
            # Each re-run places all the workloads before this one again, and this one has a way to run as it is.
            mend = result.verdict != "provisionable" or len(results) <= _FEW_WORKLOADS
            explanation = explain_result(result, whatif.cluster, whatif.options, scenario, mend)
            answer = scheduling_report(result.scheduling, whatif.cluster, explanation)
            answer.fixes = [reported_fix(fix, scenario) for fix in explanation.fixes]
        else:
            answer = scheduling_report(result.scheduling, whatif.cluster, None)
        if index in detailed and headroom:
            with suppress(OutOfBudget):
                answer.headroom = (
                    count_headroom(result.scheduling)
                    if answer.placements and result.fits and result.key[0] != "DaemonSet"
                    else None
                )
        add_stages(answer, result, whatif.cluster, launches[index])
        if index in detailed and explain:
            answer.next_steps += next_steps(answer, result, whatif.cluster)
        workloads.append(answer if index in detailed else _brief(answer))
    workloads += map(_not_tried, whatif.workloads[len(results) :])
    unseen = missing_kinds(whatif.cluster, ("Pod", "ResourceClaim")) if disturbs else None
    report = whole_report(whatif.cluster, whatif.caveats, workloads, uncertainty=unseen, displaced=displaced)
    report.provisioning = provisioning_result(context, launch, None)
    if explain and not edited.cluster.table.numbers.keys() <= cluster.table.numbers.keys():
        report.backlog = backlog_after(context, cluster, whatif)
    return report


def _gangs_and_others(whatif: WhatIf) -> list[set[ObjectKey]]:
    groups: dict[object, set[ObjectKey]] = {}
    for each in whatif.workloads:
        groups.setdefault(group_of(each) or each.key, set()).add(each.key)
    return list(groups.values())


def _one_by_one(
    whatif: WhatIf, groups: list[set[ObjectKey]], context: RunContext, ask: Callable[..., Report]
) -> Report:
    """Each group gets its own claims, and all of the input that belongs to no workload. They share the time limit."""
    named = {each.key: claims_named(one.pod for one in each.sets) for each in whatif.workloads}
    everyone, written = set(named).union(*named.values()), whatif.manifests.written
    reports: list[Report] = []
    workloads: list[WorkloadReport] = []
    for group in groups:
        own = group.union(*(named[key] for key in group))
        objects = [raw for key, raw in written.items() if key in own or key not in everyone]
        control = dataclasses.replace(context.control, seconds=max(context.budget.seconds_left, 0))
        reports.append(ask(objects, control=control))
        workloads += (each for each in reports[-1].workloads if (each.kind, each.namespace, each.name) in group)
    report = whole_report(whatif.cluster, whatif.caveats, workloads)
    report.verdict = worst([report.verdict, *(each.verdict for each in reports)])
    report.errors = list(dict.fromkeys(error for each in reports for error in each.errors))
    report.cause = next((each.cause for each in reports if each.cause), None)
    report.backlog = reports[0].backlog
    if disturbing := [each for each in reports if each.displaced_counts]:
        harmful = min(
            disturbing, key=lambda each: VERDICTS.index(worst(OUTCOMES[p.outcome] for p in each.displaced or ()))
        )
        report.displaced, report.displaced_counts = harmful.displaced, harmful.displaced_counts
    return report


def _brief(answer: WorkloadReport) -> WorkloadReport:
    """For one of very many workloads: its verdict and placements, and nothing that grows with the cluster."""
    return msgspec.structs.replace(answer, policy=None, kueue=None, provisioning=None, feasible_nodes=[], brief=True)


def _not_tried(workload: Workload) -> WorkloadReport:
    answer = bare_report(workload, "unknown", _NO_TIME)
    answer.cause = Cause("SearchIncomplete", _NO_TIME, UNDECIDED.fact)
    return _brief(answer)
