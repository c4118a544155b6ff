"""The plans for a whole cluster."""

from typing import Literal

from msgspec import field

from allocator.kube import Caveat
from allocator.report.changes import MovePods
from allocator.report.fixes import Harm, PodMove
from allocator.report.records import Record
from allocator.report.workloads import Cause


class NodeUse(Record):
    """A node's own devices that are in use, and its pods apart from those of DaemonSets."""

    devices: int
    pods: int


class FleetNode(Record):
    """A node `before` and `after` a plan. It is null where the node does not exist."""

    name: str
    devices: int
    before: NodeUse | None
    after: NodeUse | None
    mark: Literal["", "freed", "added", "drained", "unsafe", "regressed"] = ""


class _Plan(Record, kw_only=True, tag_field="plan"):
    """It is not `complete` if time ran out. With an `uncertainty`, it may not hold."""

    summary: str = ""
    complete: bool = True
    uncertainty: str | None = None
    kubernetes: str = ""
    collected_at: str | None = None
    caveats: list[Caveat] = field(default_factory=list)
    fleet: list[FleetNode] = field(default_factory=list)


class KeptNode(Record):
    """A node that cannot be freed, and why."""

    name: str
    reason: str


class DefragmentationPlan(_Plan, kw_only=True, tag="defragmentation"):
    """No moves free more nodes than `upperBound`. For a workload, none let it start with fewer than `lowerBound`."""

    device_class: str | None = None
    freed_nodes: list[str] = field(default_factory=list)
    moves: list[PodMove] = field(default_factory=list)
    upper_bound: int | None = None
    workload: str | None = None
    fits: bool | None = None
    lower_bound: int | None = None
    kept_nodes: list[KeptNode] = field(default_factory=list)
    harm: Harm = field(default_factory=Harm)
    commands: list[str] = field(default_factory=list)
    changes: list[MovePods] = field(default_factory=list)


class StuckWorkload(Record):
    """A workload that does not fit, and why."""

    kind: str
    namespace: str
    name: str
    cause: Cause


class CapacityPlan(_Plan, kw_only=True, tag="capacity"):
    """`nodes` and `lowerBound` include the `spares`. `nodes` is null if more of them help no workload."""

    like: str
    nodes: int | None = None
    lower_bound: int = 0
    spares: int = 0
    pods: int = 0
    """Those that run once the nodes are there."""
    not_helped: list[StuckWorkload] = field(default_factory=list)


class DrainedNode(Record):
    """Whether a node can be drained now, alone. `outcome` is the worst among its pods, as in a what-if."""

    name: str
    safe: bool
    outcome: str
    reason: str
    pods: int
    devices: int
    highest_priority: int | None


class DrainPlan(_Plan, kw_only=True, tag="drains"):
    """Each of the `waves` is back in service before the next is drained. There are no fewer than `lowerBound`."""

    nodes: list[DrainedNode] = field(default_factory=list)
    waves: list[list[str]] = field(default_factory=list)
    lower_bound: int = 0
    left_out: list[str] = field(default_factory=list)
    commands: list[list[str]] = field(default_factory=list)
    """For each wave, the commands that drain it."""


class UpgradePlan(_Plan, kw_only=True, tag="upgrade"):
    """The `regressions` fit now and would not afterwards. For the `undecided` that is not known."""

    target: str = ""
    checked: int = 0
    regressions: list[StuckWorkload] = field(default_factory=list)
    undecided: list[str] = field(default_factory=list)


Plan = DefragmentationPlan | CapacityPlan | DrainPlan | UpgradePlan
