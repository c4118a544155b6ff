"""The part of a report about running pods that the changes disturb: the outcome for each, and the reason."""

from collections import Counter
from itertools import chain

from allocator.cluster.cluster import Cluster
from allocator.explain.explanation import explain
from allocator.explain.new_nodes import provisioning_result, why_no_new_node
from allocator.explain.reporting import DisplacedPods, scheduling_report, uncertain_cause
from allocator.kube import Caveat
from allocator.pipeline.certainty import FITS, refusal_uncertainty, uncertainties_of
from allocator.pipeline.evictions import Displaced
from allocator.pipeline.results import WITH_NEW_NODES
from allocator.pipeline.whatif import WhatIf
from allocator.provisioning.result import Launch
from allocator.report.whole import OUTCOMES, DisplacedCounts, DisplacedPod
from allocator.scheduler.schedule import ScheduleResult
from allocator.values.prose import lower, plural, sentences

_MOST_ROWS = 200
_MOST_EXPLAINED = 20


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
