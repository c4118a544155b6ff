"""What Karpenter would launch, with the reason wherever a pod's claims fit none of its instance types."""

import dataclasses
from contextlib import suppress

from allocator.cluster.cluster import Cluster
from allocator.devices.allocated import AllocatedState
from allocator.devices.budget import OutOfBudget
from allocator.devices.context import RunContext
from allocator.devices.solver import Fit
from allocator.explain.causes.errors import fault_cause
from allocator.explain.funnel import Step
from allocator.explain.groups import reasons_of
from allocator.explain.node_status import Diagnosis, NodeStatus
from allocator.kube import Caveat
from allocator.kube.core import Pod, PodResourceClaim, PodSpec
from allocator.kube.meta import ObjectMeta
from allocator.kube.resource import ResourceClaim, ResourceClaimSpec
from allocator.provisioning.devices import MissingDevices, NodeFailure
from allocator.provisioning.placeholders import UnallocatedClaims
from allocator.provisioning.pods import WorkloadKey
from allocator.provisioning.result import Launch
from allocator.report.facts import NodeClaimOverdue
from allocator.report.provisioning import ProvisioningResult
from allocator.report.workloads import Cause
from allocator.scheduler.cycle import SchedulingCycle

_ELSEWHERE = "The devices that match can be reached only from where these types cannot be launched."
NO_CATALOGUE = Caveat("NoCatalogue", "Karpenter may add a node, but that is not known without an instance catalogue.")


def provisioning_result(
    context: RunContext, launch: Launch | None, key: WorkloadKey | None
) -> ProvisioningResult | None:
    """For the pods of one workload, or with no `key` for all."""
    if launch is None:
        return None
    for reason in (reason for each in launch.unplaced_of(key) for _, reason in each.reasons):
        if isinstance(reason, MissingDevices) and not reason.facts["types"]:
            with suppress(OutOfBudget):
                diagnosis = Diagnosis(_cycle(context, reason.unallocated, list(reason.types)))
                statuses = sorted(diagnosis.statuses, key=lambda status: status.rank, reverse=True)
                reason.describe([_failure(diagnosis, status) for status in statuses])
    return launch.result(key)


def why_no_new_node(result: ProvisioningResult | None) -> str:
    """A sentence for pods that fit on no node; empty if the cluster does not use Karpenter."""
    if result and result.missing == "catalogue":
        return NO_CATALOGUE.message
    if not result or result.outcome == "skipped":
        return ""
    if result.only_ignores_claims:
        return "By default, Karpenter does not launch nodes for pods with ResourceClaims."
    return result.summary


def overdue_node_cause(result: ProvisioningResult | None) -> Cause | None:
    """The cause for pods that Karpenter would give a node, but for one that does not start."""
    for each in result.starting if result else ():
        if each.overdue:
            facts = NodeClaimOverdue(node_claim=each.name, node=each.node, condition=each.condition)
            return Cause("NodeNotInitialized", each.message, facts)
    return None


def provisioning_caveats(result: ProvisioningResult) -> list[Caveat]:
    if result.missing == "catalogue":
        return [NO_CATALOGUE]
    return [] if result.only_ignores_claims else [each for each in result.notes if each.code != "LaunchEstimated"]


def _cycle(context: RunContext, unallocated: UnallocatedClaims, nodes: list[int]) -> SchedulingCycle:
    """A pod with nothing but these claims, on the placeholder nodes."""
    placeholders, claims, allocations = unallocated
    made = tuple(
        ResourceClaim(metadata=ObjectMeta(name=name), spec=ResourceClaimSpec(devices=spec))
        for name, spec in claims.items()
    )
    cluster = Cluster(
        dataclasses.replace(placeholders.objects, claims=made), placeholders.profile.version, placeholders.profile.gates
    )
    state = cluster.state.copy()
    state.allocated_state = AllocatedState(cluster.inventory, allocations.items())
    entries = tuple(PodResourceClaim(name=name, resource_claim_name=name) for name in claims)
    pod = Pod(metadata=ObjectMeta(name="pod"), spec=PodSpec(resource_claims=entries))
    return SchedulingCycle(context, cluster, state, pod, False, nodes)


def _failure(diagnosis: Diagnosis, status: NodeStatus) -> NodeFailure:
    if diagnosis.cycle.devices(status.node).fit is Fit.ERROR:
        cause = fault_cause(diagnosis, status.node)
        return NodeFailure(status.node, cause.code, cause.summary)
    if status.failure.step is Step.FITS:
        return NodeFailure(status.node, "ClaimUnavailableOnNode", _ELSEWHERE)
    reason = reasons_of(diagnosis, [status])[0]
    return NodeFailure(status.node, reason.code, reason.message)
