"""What Karpenter would launch, with the reason wherever a pod's claims fit none of its instance types."""

from __future__ import annotations

import dataclasses
from contextlib import suppress

from allocator.cluster.cluster import Cluster
from allocator.devices.budget import OutOfBudget
from allocator.devices.context import Work
from allocator.devices.holdings import Holdings
from allocator.devices.solver import Fit
from allocator.explain.causes.errors import fault_cause
from allocator.explain.funnel import Step
from allocator.explain.groups import reasons_of
from allocator.explain.node_status import Case, Survey
from allocator.kube import Caveat
from allocator.kube.core import Pod, PodResourceClaim, PodSpec
from allocator.kube.meta import ObjectMeta
from allocator.kube.resource import ResourceClaim, ResourceClaimSpec
from allocator.provisioning.devices import MissingDevices, NodeFailure
from allocator.provisioning.placeholders import UnallocatedClaims
from allocator.provisioning.pods import WorkloadKey
from allocator.provisioning.result import Launch
from allocator.report.provisioning import ProvisioningResult
from allocator.scheduler.cycle import Attempt

_ELSEWHERE = "The devices that match can be reached only from where these types cannot be launched."
NO_CATALOGUE = Caveat("NoCatalogue", "Karpenter may add a node, but that is not known without an instance catalogue.")


def provisioning_result(work: Work, launch: Launch | None, key: WorkloadKey | None) -> ProvisioningResult | None:
    """For the pods of one workload, or with no `key` for all."""
    if launch is None:
        return None
    for reason in (reason for each in launch.unplaced_of(key) for _, reason in each.reasons):
        if isinstance(reason, MissingDevices) and not reason.facts["types"]:
            with suppress(OutOfBudget):
                survey = Survey(_attempt(work, reason.unallocated, list(reason.types)))
                cases = sorted(survey.cases, key=lambda case: case.rank, reverse=True)
                reason.describe([_failure(survey, case) for case in cases])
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


def provisioning_caveats(result: ProvisioningResult) -> list[Caveat]:
    if result.missing == "catalogue":
        return [NO_CATALOGUE]
    return [] if result.only_ignores_claims else [each for each in result.notes if each.code != "LaunchEstimated"]


def _attempt(work: Work, unallocated: UnallocatedClaims, nodes: list[int]) -> Attempt:
    """A pod with nothing but these claims, on the placeholder nodes."""
    site, claims, allocations = unallocated
    made = tuple(
        ResourceClaim(metadata=ObjectMeta(name=name), spec=ResourceClaimSpec(devices=spec))
        for name, spec in claims.items()
    )
    cluster = Cluster(dataclasses.replace(site.objects, claims=made), site.profile.version, site.profile.gates)
    state = cluster.state.copy()
    state.holdings = Holdings(cluster.inventory, allocations.items())
    entries = tuple(PodResourceClaim(name=name, resource_claim_name=name) for name in claims)
    pod = Pod(metadata=ObjectMeta(name="pod"), spec=PodSpec(resource_claims=entries))
    return Attempt(work, cluster, state, pod, False, nodes)


def _failure(survey: Survey, case: Case) -> NodeFailure:
    if survey.attempt.devices(case.node).fit is Fit.ERROR:
        cause = fault_cause(survey, case.node)
        return NodeFailure(case.node, cause.code, cause.summary)
    if case.stop.step is Step.FITS:
        return NodeFailure(case.node, "ClaimUnavailableOnNode", _ELSEWHERE)
    reason = reasons_of(survey, [case])[0]
    return NodeFailure(case.node, reason.code, reason.message)
