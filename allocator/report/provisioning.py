"""The Karpenter stage's part of a report."""

from typing import Any

from allocator.kube import Caveat
from allocator.kube.paths import Raw
from allocator.report.records import Record


class Instance(Record):
    """The instance that a NodeClaim is predicted to launch. The price is for an hour."""

    instance_type: str
    zone: str
    capacity_type: str
    price: float | None


class InstanceCount(Instance):
    """The NodeClaims of one pool that are predicted to launch the same instance."""

    pool: str
    count: int
    min_values_relaxed: bool


class NewNodeDevice(Record):
    """A device that a pod would get on a new node."""

    claim: str
    request: str
    driver: str
    pool: str
    device: str


class LoweredMinValues(Record):
    """A requirement whose `minValues` Karpenter lowers from `wanted` to `found`."""

    key: str
    wanted: int
    found: int


class PlannedNodeClaim(Record):
    """A NodeClaim that Karpenter would create. `devices` are by pod."""

    name: str
    pool: str
    pods: list[str]
    pod_count: int
    shared_with: list[str]
    instance_types: list[str]
    launch: Instance
    devices: dict[str, list[NewNodeDevice]]
    relaxations: list[str]
    min_values_relaxed: bool
    lowered: list[LoweredMinValues]
    metric_labels: dict[str, str]
    manifest: Raw


class AwaitedNodeClaim(Record):
    """A NodeClaim of the snapshot on which Karpenter counts for these pods. `condition` is the first that is not true.

    One that is `overdue` has failed to launch, or has taken too long.
    """

    name: str
    node: str | None
    created: str | None
    condition: str
    message: str
    overdue: bool
    pods: list[str]
    pod_count: int


class NodeClaimMetric(Record):
    """What Karpenter would add to its counter of created NodeClaims."""

    labels: dict[str, str]
    count: int


class PoolRefusal(Record):
    """Why a NodePool, or with no `pool` any of them, cannot take a pod. The keys of `facts` depend on the code."""

    pool: str | None
    code: str
    message: str
    facts: dict[str, Any]


class UnplacedPods(Record):
    """Pods that get no new node for the same reasons. The lists hold the first few."""

    count: int
    pods: list[str]
    workloads: list[str]
    reasons: list[PoolRefusal]
    relaxations: list[str]


class ProvisioningResult(Record):
    """What Karpenter would launch. The outcome is `provisioned`, `partial`, `failed`, `skipped` or `unknown`."""

    outcome: str
    summary: str
    missing: str | None
    settings: dict[str, str | int]
    wanted: int
    provisioned: int
    node_claim_count: int
    node_claims: list[PlannedNodeClaim]
    launches: list[InstanceCount]
    hourly_price: float | None
    metrics: list[NodeClaimMetric]
    shared_with: list[str]
    unplaced: list[UnplacedPods]
    notes: list[Caveat]
    starting: list[AwaitedNodeClaim] = []

    @property
    def only_ignores_claims(self) -> bool:
        """Whether Karpenter fails only because, by default, it ignores pods with ResourceClaims."""
        codes = {reason.code for group in self.unplaced for reason in group.reasons}
        return self.outcome == "failed" and codes == {"DRANotSupported"}
