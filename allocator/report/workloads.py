"""One workload's part of a report."""

from msgspec import UNSET, UnsetType

from allocator.codes import Verdict
from allocator.kube import Caveat
from allocator.kube.paths import Raw
from allocator.report.facts import AnyFact, Uncertain
from allocator.report.fixes import Fix
from allocator.report.kueue import KueueResult
from allocator.report.policy import PolicyResult
from allocator.report.provisioning import ProvisioningResult
from allocator.report.records import Record


class Cause(Record):
    """Why a workload does not start, with the facts that the message was written from."""

    code: str
    message: str
    facts: AnyFact


class ReplicaCounts(Record):
    """How many pods a workload has, and how many of them fit the nodes that exist."""

    wanted: int
    placed: int


class AllocatedClaim(Record):
    """A claim with its v1 AllocationResult."""

    name: str
    allocation: Raw


class PodPlacement(Record):
    """A replica's node and devices."""

    pod: str
    node: str
    claims: list[AllocatedClaim]


class LostAlternative(Record):
    """Why an earlier entry of `firstAvailable` was not chosen."""

    request: str
    message: str


class DeviceChoice(Record):
    """The devices that a request gets, and why those."""

    request: str
    devices: list[str]
    message: str
    lost: list[LostAlternative]


class FunnelStep(Record):
    """The devices that are left after one check. `devices` holds the first few."""

    step: str
    label: str
    count: int
    devices: list[str]


class RequestFunnel(Record):
    """How many of a node's devices pass each check of one request."""

    request: str
    needed: int
    steps: list[FunnelStep]


class NodeReason(Record):
    """Why a node does not take the pod, as a cause code and a sentence."""

    code: str
    message: str


class NodeGroup(Record):
    """Nodes that fail in the same way. Those that fit have no reasons. The funnels are those of the `nearest`."""

    count: int
    nodes: list[str]
    reasons: list[NodeReason]
    nearest: str
    funnels: list[RequestFunnel]


class Headroom(Record):
    """How many more of a workload fit, and what stops the next one."""

    more: int
    unit: str
    exact: bool
    cause: Cause | None
    summary: str


class ScheduledCondition(Record):
    """A pod's PodScheduled condition."""

    status: str
    reason: str
    message: str
    time: str


class PodEvent(Record):
    """An event about a pod."""

    reason: str
    message: str
    count: int
    time: str


class SchedulerSaid(Record):
    """What the cluster has recorded about a pending pod."""

    condition: ScheduledCondition | None
    events: list[PodEvent]


class QuotaResult(Record):
    """How many of a workload's pods the API server admits with their claims, and the objects that have a say in that.

    `defaults` are the requests and limits that a LimitRange fills in, as `container: requests.cpu=1`.
    """

    admitted: int
    objects: list[str]
    defaults: list[str]


class PreemptionResult(Record):
    """The pods that the scheduler evicts for a workload, or that are terminating for it if it is `underWay`.

    `node` is the one that its first pod is nominated for. `budgetViolations` counts the victims that a
    PodDisruptionBudget should have protected.
    """

    node: str
    victims: list[str]
    under_way: bool
    budget_violations: int = 0


class GangResult(Record):
    """The group whose pods are scheduled all or nothing, and whether `minCount` of them get a node."""

    name: str
    min_count: int
    satisfied: bool


class WantedDevices(Record):
    """How many devices of a DeviceClass, or of an extended resource, a workload waits for.

    `count` is null for all that match on a node. Of a request with alternatives, the first is counted.
    """

    name: str
    count: int | None


class PendingWorkload(Record):
    """What is known of a workload that has not started before it is explained."""

    kind: str
    namespace: str
    name: str
    owner: str | None
    since: str | None


class WorkloadReport(Record):
    """The answer for one workload.

    `decidedBy` is the stage that gave the verdict: `policy`, `kueue`, `quota`, `scheduler`, `provisioning` or
    `kubelet`. If an uncertainty has made the verdict `unknown`, it is the stage that gave the simulated one. It is null
    if no stage ran. `owner` is a diagnosed pod's top-most owner, as `Kind namespace/name`.
    """

    kind: str
    namespace: str
    name: str
    verdict: Verdict
    summary: str
    replicas: ReplicaCounts
    decided_by: str | None = None
    cause: Cause | None = None
    waiting_helps: bool | None = None
    scheduler_message: str | None = None
    feasible_nodes: list[str] = []
    placements: list[PodPlacement] = []
    node_groups: list[NodeGroup] = []
    choices: list[DeviceChoice] = []
    caveats: list[Caveat] = []
    fixes: list[Fix] = []
    fixes_complete: bool = False
    next_steps: list[str] = []
    preemption: PreemptionResult | None = None
    owner: str | None = None
    since: str | None = None
    quota: QuotaResult | UnsetType = UNSET
    gang: GangResult | UnsetType = UNSET
    policy: PolicyResult | UnsetType | None = UNSET
    kueue: KueueResult | UnsetType | None = UNSET
    provisioning: ProvisioningResult | UnsetType | None = UNSET
    headroom: Headroom | UnsetType | None = UNSET
    scheduler_said: SchedulerSaid | UnsetType = UNSET
    possible_reasons: list[Caveat] | UnsetType = UNSET
    running: bool | UnsetType = UNSET
    brief: bool | UnsetType = UNSET
    wants: list[WantedDevices] | UnsetType = UNSET

    @property
    def is_uncertain(self) -> bool:
        """Whether the verdict is `unknown` because of something that the simulation cannot see."""
        return self.cause is not None and isinstance(self.cause.facts, Uncertain)

    @property
    def simulated_verdict(self) -> str | None:
        """The verdict, or the one that an uncertainty has set aside."""
        if self.cause and isinstance(self.cause.facts, Uncertain):
            return self.cause.facts.simulated_verdict
        return self.verdict

    @property
    def is_refused(self) -> bool:
        """Whether a stage before the scheduler stops it."""
        return self.decided_by not in (None, "scheduler", "provisioning", "kubelet")
