"""The Karpenter stage: the nodes that would be launched for the pods that fit no existing node."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial

from allocator import provisioning
from allocator.cluster.cluster import Cluster
from allocator.cluster.state import State, full_name
from allocator.devices.context import Work
from allocator.kube import Caveat
from allocator.kube.core import Pod
from allocator.nodes.node_pools import read_pools
from allocator.pipeline.proposals import Editor, Proposal, for_settings
from allocator.pipeline.results import Journey
from allocator.pipeline.stage import NOT_DECIDED, NOT_REACHED, NOT_USED, Stage, StageOutcome
from allocator.provisioning import Settings
from allocator.provisioning.placeholders import RealCluster
from allocator.provisioning.pods import Pending, Wanted, WorkloadKey
from allocator.provisioning.result import Launch
from allocator.provisioning.stage import provision
from allocator.report.workloads import WorkloadReport
from allocator.scheduler.claims import RESERVATION_LIMIT, Blocked, ExtendedResources, PodClaim, resolve_claims
from allocator.scheduler.schedule import Placing, place
from allocator.scheduler.workloads import Replicas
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

    def provision(self, placings: Sequence[Placing], one_node: bool) -> Launch:
        work, cluster, settings = self.work, self.cluster, self.terms.settings(Settings)
        state = placings[-1].after if placings else cluster.state
        unschedulable = [each for each in placings if each.verdict == "unschedulable"]
        stuck = [] if one_node else unschedulable
        pools = read_pools(cluster.objects)
        if not pools:
            wanted = Counter({each.subject.key: each.subject.wanted - len(each.placements) for each in stuck})
            return Launch(settings, wanted, ("skipped", "The cluster has no Karpenter NodePools."), "nodePools")
        if one_node and unschedulable:
            return Launch(settings, Counter(), ("skipped", "New nodes are not considered when you ask about one node."))
        parts: list[Placing] = []
        remarks: list[tuple[WorkloadKey, Caveat]] = []
        for placing in stuck:
            later = list(_later_sets(work, cluster, state, placing))
            state = later[-1].after if later else state
            parts += placing, *later
            remarks += ((placing.subject.key, note) for note in _of_later_sets(later, cluster))
        pending = [_left_over(each, each.stuck_set, cluster, state) for each in parts if each.stuck_set]
        allocations = {}
        if pending and settings.dra == "simulate":
            allocations = {
                name: each.status.allocation for name, each in state.claims.items() if each.status.allocation
            }
        real = RealCluster(cluster.objects, cluster.profile, cluster.asked_gates, allocations)
        launched = provision(work, real, pools, pending, settings)
        return dataclasses.replace(launched, notes=[*launched.notes, *remarks])

    def proposals(self, journey: Journey, editor: Editor) -> Iterator[Proposal]:
        """Settings under which the pods might get a node, the smaller change first."""
        if not journey.launch or journey.verdict != "unschedulable" or journey.admission.refusal:
            return
        codes = {reason.code for each in journey.launch.unplaced_of(journey.key) for _, reason in each.reasons}
        relax, simulate = {"minValuesPolicy": "BestEffort"}, {"dra": "simulate"}
        relaxing = "`--min-values-policy=BestEffort`"
        simulating = "`--ignore-dra-requests=false` (v1.14 or later, with a provider that supplies slice templates)"
        strict = journey.launch.settings.min_values_policy == "Strict"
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
            return StageOutcome("passed", f"Would launch {plural(result.node_claim_count, 'node')}")
        failed = StageOutcome("failed", "Would launch too few" if result.provisioned else "Would launch none")
        return {"skipped": NOT_NEEDED, "unknown": NOT_DECIDED}.get(result.outcome, failed)


def _later_sets(work: Work, cluster: Cluster, state: State, placing: Placing) -> Iterator[Placing]:
    """Placing stops at the first pod that fits no node, but the scheduler goes on to those of the other sets."""
    for replicas in placing.subject.sets[_place_of_stuck(placing) + 1 :]:
        alone = place(work, cluster, state, dataclasses.replace(placing.subject, sets=(replicas,)), placing.nodes)
        state = alone.after
        yield alone


def _place_of_stuck(placing: Placing) -> int:
    return next(index for index, each in enumerate(placing.subject.sets) if each is placing.stuck_set)


def _of_later_sets(later: Sequence[Placing], cluster: Cluster) -> Iterator[Caveat]:
    if hosts := [cluster.table.names[each.node] for placing in later for each in placing.placements]:
        fit = f"{plural(len(hosts), 'pod')} after it {agree(len(hosts), 'fits', 'fit')}"
        yield Caveat(
            "LaterPodsFit",
            f"The count of replicas that fit stops at the first that does not. {fit} on {listed(dict.fromkeys(hosts))}"
            f" and {agree(len(hosts), 'needs', 'need')} no new node.",
        )
    if any(each.verdict == "unknown" for each in later):
        yield Caveat("PodsNotTried", "The budget ended before all pods were tried on the nodes that exist.")


def _left_over(placing: Placing, replicas: Replicas, cluster: Cluster, state: State) -> Pending:
    """The unplaced pods of the set at which a placing stopped."""
    done = len(placing.placements) - sum(each.count for each in placing.subject.sets[: _place_of_stuck(placing)])
    claims, blocked = _claims(placing, replicas, cluster, state)
    return Pending(
        placing.subject.key,
        replicas.pod,
        replicas.count - done,
        partial(_name_after, replicas, done),
        tuple(_wanted(each, replicas.pod, state) for each in claims),
        blocked,
        served=tuple(sorted(ExtendedResources(replicas.pod.spec, cluster).classes)),
    )


def _name_after(replicas: Replicas, done: int, index: int) -> str:
    return replicas.name_of(done + index)


def _claims(placing: Placing, replicas: Replicas, cluster: Cluster, state: State) -> tuple[list[PodClaim], str]:
    """The pods' claims, or else why no node would be launched for them."""
    if replicas.path is None:
        return [], "Nodes are launched for pods, and no pod uses this claim."
    if placing.verdict == "error":
        return [], "The scheduler fails on the pod with an error, so it never marks it as unschedulable."
    try:
        return resolve_claims(replicas.pod, placing.subject.stored, cluster, state), ""
    except Blocked as blocked:
        return [], _BLOCKED.get(blocked.reason, "No node would help while claim {} cannot be used.").format(
            blocked.name
        )


def _wanted(each: PodClaim, pod: Pod, state: State) -> Wanted:
    if each.claim is None:
        return Wanted(each.label, each.spec)
    name = full_name(each.claim)
    seats = RESERVATION_LIMIT - sum(user != full_name(pod) for user in state.users.get(name, ()))
    return Wanted(each.label, each.spec, name, each.claim.status.allocation, seats)
