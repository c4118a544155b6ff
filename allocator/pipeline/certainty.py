"""The one place that decides whether an answer is certain. One that is not has the verdict `unknown`.

Three things take certainty away: a reason from the cluster that cannot be reproduced, a kind that the collector did
not get, and something in the input that is not simulated. The last can only stop a workload, so it leaves a refusal
standing. A missing kind overturns a refusal too, if its objects might have let the workload in.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from allocator.cluster.cluster import Cluster
from allocator.kube import Uncertainty
from allocator.kube.kinds import CSI_KINDS, VOLUME_KINDS
from allocator.nodes.affinity import attracting_terms, repelling_terms
from allocator.nodes.spread import hard_constraints
from allocator.pipeline.cluster_reasons import disagreement
from allocator.pipeline.results import WorkloadResult
from allocator.scheduler.caveats import workload_caveats
from allocator.scheduler.claims import uses_devices
from allocator.scheduler.schedule import ScheduleResult

_CAUSES = ("ClusterDisagrees", "SnapshotIncomplete", "KindNotSimulated", "SearchIncomplete")
"""Those of an answer that is not certain, in the order in which they lead it."""
WORKLOAD_KINDS = ("Pod", "ResourceClaim", "Workload")
"""The kinds without which a diagnosis, or a change, cannot see all the workloads."""
FITS = ("schedulable", "provisionable")
_NO_TIME_TO_PREEMPT = Uncertainty(
    "SearchIncomplete", "The time limit was reached while looking for pods to preempt.", "SearchIncomplete"
)
_ABSENT = {"no-claim": "ResourceClaim", "no-template": "ResourceClaimTemplate"}


@dataclass(frozen=True)
class Certainty:
    """Whether a verdict can be trusted.

    With any `reasons`, the verdict is `unknown`. `disagreement` is set whenever the cluster gives a reason that cannot
    be reproduced, even if a refusal stands.
    """

    reasons: tuple[Uncertainty, ...] = ()
    disagreement: Uncertainty | None = None


def certainty_of(result: WorkloadResult, cluster: Cluster) -> Certainty:
    workload, said = result.admission.workload, None
    if workload.stored and workload.key != cluster.fixed_workload:
        said = disagreement(cluster, workload, result.scheduling, result.verdict)
    missing = missing_kinds(cluster, _kinds_behind(result, cluster))
    if result.verdict in (*FITS, "preempting"):
        return Certainty(_ordered([said, missing, *_unsimulated(result.final), _volumes_on_new_nodes(result)]), said)
    undecided = _NO_TIME_TO_PREEMPT if result.is_preemption_undecided else None
    return Certainty(_ordered([missing, undecided, *_may_create_missing_claim(result.scheduling)]), said)


def _volumes_on_new_nodes(result: WorkloadResult) -> Uncertainty | None:
    stuck = result.final.stuck
    if result.verdict == "provisionable" and stuck and stuck.volumes and stuck.volumes.restrict_nodes:
        return Uncertainty(
            "NotModelled", "Its volumes can be used from only some nodes, which is not checked for new ones."
        )
    return None


def uncertainties_of(scheduling: ScheduleResult) -> tuple[Uncertainty, ...]:
    """What could stop pods that fit, as far as the nodes go. For a fix, or a pod that is placed again."""
    if scheduling.first is None:
        return scheduling.workload.uncertainties
    cluster = scheduling.first.cluster
    return _ordered(
        [missing_kinds(cluster, _kinds_for_nodes(scheduling, cluster, fits=True)), *_unsimulated(scheduling)]
    )


def refusal_uncertainty(scheduling: ScheduleResult, cluster: Cluster) -> Uncertainty | None:
    """What could let in pods that fit on no node."""
    return missing_kinds(cluster, _kinds_for_nodes(scheduling, cluster, fits=False))


def missing_kinds(cluster: Cluster, kinds: Iterable[str]) -> Uncertainty | None:
    """The uncertainty of an answer that depends on these kinds, if the collector did not get them all."""
    record = cluster.objects.record
    if gap := record.missing and record.gap(*dict.fromkeys(kinds)):
        return Uncertainty("SnapshotIncomplete", f"{gap} This answer depends on them.", "SnapshotIncomplete")
    return None


def free_count_uncertainty(cluster: Cluster) -> str:
    """Why fewer devices may be free than the snapshot shows; empty if the counts are facts."""
    objects = cluster.objects
    if gap := objects.record.gap("ResourceClaim", "ResourceSlice", "DeviceClass", "DeviceTaintRule", "Node"):
        return f"{gap} So it is not known how many devices are free."
    if objects.slices and not objects.claims and "ResourceClaim" not in objects.record.read:
        return "The snapshot has no ResourceClaims. If they were left out, devices that look free may be in use."
    return ""


def _ordered(found: Iterable[Uncertainty | None]) -> tuple[Uncertainty, ...]:
    return tuple(sorted(dict.fromkeys(filter(None, found)), key=lambda each: _CAUSES.index(each.cause)))


def _unsimulated(scheduling: ScheduleResult) -> Iterator[Uncertainty]:
    return (each for each in workload_caveats(scheduling) if isinstance(each, Uncertainty))


def _may_create_missing_claim(scheduling: ScheduleResult) -> Iterator[Uncertainty]:
    blocked = scheduling.stuck and scheduling.stuck.blocked
    if blocked and blocked.reason in _ABSENT:
        yield from (each for each in scheduling.workload.uncertainties if blocked.name in each.may_create)


def _kinds_behind(workload_result: WorkloadResult, cluster: Cluster) -> Iterator[str]:
    """The kinds whose objects could change the verdict."""
    verdict, stuck = workload_result.verdict, workload_result.scheduling.stuck
    for result in workload_result.admission.stages.values():
        yield from result.kinds
    if workload_result.scheduling.first:
        yield from _kinds_for_nodes(workload_result.scheduling, cluster, verdict in (*FITS, "preempting"))
    if workload_result.scheduling_verdict == "preempting":
        yield from ("PriorityClass", "PodDisruptionBudget")
    elif verdict == "provisionable":
        yield from ("NodeClaim", "DaemonSet")
    elif verdict == "unschedulable" and workload_result.launch and stuck and not stuck.blocked:
        karpenter_considers_it = not stuck.claims or workload_result.launch.settings.dra == "simulate"
        if karpenter_considers_it:
            yield "NodePool"


def _kinds_for_nodes(scheduling: ScheduleResult, cluster: Cluster, fits: bool) -> Iterator[str]:
    """Pods, claims and taint rules take room away, so a refusal stands without them unless the pod needs one."""
    blocked = scheduling.stuck and scheduling.stuck.blocked
    if blocked:
        if blocked.reason == "no-class":
            yield "DeviceClass"
        elif blocked.reason in _ABSENT:
            yield _ABSENT[blocked.reason]
        elif blocked.reason == "volume":
            yield from VOLUME_KINDS
        elif blocked.reason == "gang":
            yield "Pod"
        return
    yield "Node"
    for pod in (each.pod for each in scheduling.workload.sets):
        if fits or attracting_terms(pod) or hard_constraints(pod):
            yield "Pod"
        if any(term.namespace_selector for term in (*attracting_terms(pod), *repelling_terms(pod))):
            yield "Namespace"
        if any(each.claim_name(pod.name) for each in pod.spec.volumes):
            yield from (*VOLUME_KINDS, *CSI_KINDS)
        if uses_devices(pod, cluster):
            yield from ("ResourceSlice", "DeviceClass")
            if fits:
                yield from ("ResourceClaim", "DeviceTaintRule")
