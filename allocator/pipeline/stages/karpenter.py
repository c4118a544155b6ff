"""The Karpenter stage: the nodes that would be launched for the pods that fit no existing node."""

import dataclasses
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial

from allocator import provisioning
from allocator.cluster.cluster import Cluster
from allocator.cluster.state import ClusterState, full_name
from allocator.devices.context import RunContext
from allocator.kube import Caveat
from allocator.kube.core import Pod
from allocator.nodes.node_pools import read_pools
from allocator.pipeline.proposals import ObjectEditor, Proposal, for_settings
from allocator.pipeline.results import WorkloadResult
from allocator.pipeline.stage import NOT_DECIDED, NOT_REACHED, NOT_USED, Stage, StageOutcome
from allocator.provisioning import Settings
from allocator.provisioning.placeholders import RealCluster
from allocator.provisioning.pods import PendingPods, WantedClaim, WorkloadKey
from allocator.provisioning.result import Launch
from allocator.provisioning.stage import provision
from allocator.report.workloads import WorkloadReport
from allocator.scheduler.claims import RESERVATION_LIMIT, ExtendedResources, PodClaim, PreFilterFailure, resolve_claims
from allocator.scheduler.schedule import ScheduleResult, place
from allocator.scheduler.workloads import PodSet
from allocator.values.prose import agree, listed, plural

_BLOCKED = {
    "gated": "The pod is held by the scheduling gate {}.",
    "no-template": "No node would help while ResourceClaimTemplate {} is missing.",
    "no-claim": "No node would help while ResourceClaim {} is missing.",
    "no-class": "No node would help while DeviceClass {} is missing.",
}
NOT_NEEDED = StageOutcome("skipped", "Not needed")


class KarpenterStage(Stage):
    """Provisioning by Karpenter, for all the unplaced pods at once."""

    name, title, settings, follows_scheduler = "provisioning", "Karpenter", provisioning.SETTINGS, True
    read_settings = staticmethod(provisioning.read_settings)
    validate = staticmethod(provisioning.faults)

    def provision(self, schedule_results: Sequence[ScheduleResult], one_node: bool) -> Launch:
        context, cluster, settings = self.context, self.cluster, self.options.settings(Settings)
        state = schedule_results[-1].after if schedule_results else cluster.state
        unschedulable = [each for each in schedule_results if each.verdict == "unschedulable" and each.stuck_set]
        stuck = [] if one_node else unschedulable
        pools = read_pools(cluster.objects)
        if not pools:
            wanted = Counter({each.workload.key: each.workload.wanted - len(each.placements) for each in stuck})
            return Launch(settings, wanted, ("skipped", "The cluster has no Karpenter NodePools."), "nodePools")
        if one_node and unschedulable:
            return Launch(settings, Counter(), ("skipped", "New nodes are not considered when you ask about one node."))
        parts: list[ScheduleResult] = []
        remarks: list[tuple[WorkloadKey, Caveat]] = []
        for scheduling in stuck:
            later = list(_later_sets(context, cluster, state, scheduling))
            state = later[-1].after if later else state
            parts += scheduling, *later
            remarks += ((scheduling.workload.key, note) for note in _of_later_sets(later, cluster))
        pending = [_left_over(each, each.stuck_set, cluster, state) for each in parts if each.stuck_set]
        allocations = {}
        if pending and settings.dra == "simulate":
            allocations = {
                name: each.status.allocation for name, each in state.claims.items() if each.status.allocation
            }
        real = RealCluster(
            cluster.objects,
            cluster.profile,
            cluster.asked_gates,
            allocations,
            cluster.table,
            state.bound_pods,
            cluster.age_of,
        )
        launched = provision(context, real, pools, pending, settings)
        return dataclasses.replace(launched, notes=[*launched.notes, *remarks])

    def proposals(self, result: WorkloadResult, editor: ObjectEditor) -> Iterator[Proposal]:
        """Settings under which the pods might get a node, the smaller change first."""
        if not result.launch or result.verdict != "unschedulable" or result.admission.refusal:
            return
        codes = {reason.code for each in result.launch.unplaced_of(result.key) for _, reason in each.reasons}
        relax, simulate = {"minValuesPolicy": "BestEffort"}, {"dra": "simulate"}
        relaxing = "`--min-values-policy=BestEffort`"
        simulating = "`--ignore-dra-requests=false` (v1.14 or later, with a provider that supplies slice templates)"
        strict = result.launch.settings.min_values_policy == "Strict"
        if strict and "MinValuesNotMet" in codes:
            yield for_settings(f"Run Karpenter with {relaxing}, so that it lowers minValues on the NodeClaim.", relax)
        if "DRANotSupported" in codes:
            summary = f"Run Karpenter with {simulating}, so that it launches nodes for pods with claims."
            yield for_settings(summary, simulate)
            if strict:
                yield for_settings(f"Run Karpenter with {relaxing} and {simulating}.", relax | simulate)

    @staticmethod
    def outcome(workload: WorkloadReport) -> StageOutcome:
        result = workload.provisioning
        if not result:
            return NOT_REACHED
        if result.missing:
            return NOT_USED if result.missing == "nodePools" else StageOutcome("skipped", "No catalogue")
        if result.outcome == "provisioned":
            if not result.node_claim_count:
                return StageOutcome("passed", f"Waits for {plural(len(result.starting), 'node')}")
            return StageOutcome("passed", f"Would launch {plural(result.node_claim_count, 'node')}")
        if any(each.overdue for each in result.starting):
            return StageOutcome("failed", "A new node does not start")
        failed = StageOutcome("failed", "Would launch too few" if result.provisioned else "Would launch none")
        return {"skipped": NOT_NEEDED, "unknown": NOT_DECIDED}.get(result.outcome, failed)


def _later_sets(
    context: RunContext, cluster: Cluster, state: ClusterState, scheduling: ScheduleResult
) -> Iterator[ScheduleResult]:
    """Placing stops at the first pod that fits no node, but the scheduler goes on to those of the other sets."""
    for replicas in scheduling.workload.sets[_place_of_stuck(scheduling) + 1 :]:
        alone = place(
            context,
            cluster,
            state,
            dataclasses.replace(scheduling.workload, sets=(replicas,), gang=None),
            scheduling.nodes,
        )
        state = alone.after
        yield alone


def _place_of_stuck(scheduling: ScheduleResult) -> int:
    return next(index for index, each in enumerate(scheduling.workload.sets) if each is scheduling.stuck_set)


def _of_later_sets(later: Sequence[ScheduleResult], cluster: Cluster) -> Iterator[Caveat]:
    if hosts := [cluster.table.names[each.node] for scheduling in later for each in scheduling.placements]:
        fit = f"{plural(len(hosts), 'pod')} after it {agree(len(hosts), 'fits', 'fit')}"
        yield Caveat(
            "LaterPodsFit",
            f"The count of replicas that fit stops at the first that does not. {fit} on {listed(dict.fromkeys(hosts))}"
            f" and {agree(len(hosts), 'needs', 'need')} no new node.",
        )
    if any(each.verdict == "unknown" for each in later):
        yield Caveat("PodsNotTried", "The search reached its limit before all pods were tried on the nodes that exist.")


def _left_over(scheduling: ScheduleResult, replicas: PodSet, cluster: Cluster, state: ClusterState) -> PendingPods:
    """The unplaced pods of the set at which scheduling stopped."""
    done = len(scheduling.placements) - sum(
        each.count for each in scheduling.workload.sets[: _place_of_stuck(scheduling)]
    )
    claims, blocked = _claims(scheduling, replicas, cluster, state)
    return PendingPods(
        scheduling.workload.key,
        replicas.pod,
        replicas.count - done,
        partial(_name_after, replicas, done),
        tuple(_wanted(each, replicas.pod, state) for each in claims),
        blocked,
        served=tuple(sorted(ExtendedResources(replicas.pod.spec, cluster).classes)),
    )


def _name_after(replicas: PodSet, done: int, index: int) -> str:
    return replicas.name_of(done + index)


def _claims(
    scheduling: ScheduleResult, replicas: PodSet, cluster: Cluster, state: ClusterState
) -> tuple[list[PodClaim], str]:
    """The pods' claims, or else why no node would be launched for them."""
    if replicas.path is None:
        return [], "Nodes are launched for pods, and no pod uses this claim."
    if replicas.one_on_each:
        return [], "No node is launched for the pod of a DaemonSet."
    if scheduling.stuck and scheduling.stuck.blocked and scheduling.stuck.blocked.fact:
        return [], f"No node would help while the scheduler waits for {scheduling.stuck.blocked.name}."
    if scheduling.verdict == "error":
        return [], "The scheduler fails on the pod with an error, so it never marks it as unschedulable."
    try:
        return resolve_claims(replicas.pod, scheduling.workload.stored, cluster, state), ""
    except PreFilterFailure as blocked:
        return [], _BLOCKED.get(blocked.reason, "No node would help while claim {} cannot be used.").format(
            blocked.name
        )


def _wanted(each: PodClaim, pod: Pod, state: ClusterState) -> WantedClaim:
    if each.claim is None:
        return WantedClaim(each.label, each.spec)
    name = full_name(each.claim)
    free_reservations = RESERVATION_LIMIT - sum(user != full_name(pod) for user in state.users.get(name, ()))
    return WantedClaim(each.label, each.spec, name, each.claim.status.allocation, free_reservations)
