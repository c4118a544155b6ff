"""A whole report."""

from typing import Any

import msgspec
from msgspec import UNSET, UnsetType

from allocator.codes import Verdict
from allocator.kube import Caveat, Problem
from allocator.report.kueue import KueueResult
from allocator.report.policy import PolicyResult
from allocator.report.provisioning import ProvisioningResult
from allocator.report.records import Record, to_json
from allocator.report.workloads import Cause, WorkloadReport

OUTCOMES: dict[str, Verdict] = {
    "lost": "unschedulable",
    "blocked": "unschedulable",
    "stranded": "unschedulable",
    "unknown": "unknown",
    "stopped": "schedulable",
    "provisioned": "provisionable",
    "moved": "schedulable",
}
"""What can become of a displaced pod, worst first. Each has the best verdict that its report can have."""


class DisplacedPod(Record):
    """A running pod that the changes evict, or that could not start again after them."""

    kind: str
    namespace: str
    name: str
    owners: list[str]
    evicted: bool
    from_node: str = msgspec.field(name="from")
    to_node: str | None = msgspec.field(name="to")
    outcome: str = "moved"
    verdict: Verdict = "schedulable"
    summary: str = ""
    cause: Cause | None = None


class DisplacedCounts(Record):
    """The totals of the displaced pods. `checked` also counts those that keep running and could start again."""

    checked: int
    evicted: int
    not_placed: int
    outcomes: dict[str, int]


class UnstuckWorkload(Record):
    """A workload of the snapshot that fits only after the changes. `uncertainty` says what could still stop it."""

    kind: str
    namespace: str
    name: str
    nodes: list[str]
    uncertainty: str | None


class Backlog(Record):
    """The snapshot's waiting workloads after nodes are added, placed in the order of the scheduler's queue.

    The what-if's own workloads are left out. `unstuck` holds the first few of `unstuckCount`.
    """

    unstuck: list[UnstuckWorkload]
    unstuck_count: int = 0
    still_stuck: int = 0
    not_tried: int = 0


class HealthFinding(Record):
    """Something that is wrong with the cluster. It describes the first of `count` like cases."""

    code: str
    severity: str
    message: str
    objects: list[str]
    count: int
    advice: str


class Report(Record):
    """The answer to a what-if or a diagnosis. The verdict is the worst of all that it holds.

    `cause` is about the question as a whole, as when the collector could not list the pods.
    """

    verdict: Verdict
    kubernetes: str
    feature_gates: dict[str, bool]
    errors: list[Problem]
    caveats: list[Caveat]
    workloads: list[WorkloadReport]
    cause: Cause | None = None
    collected_at: str | None = None
    policy: PolicyResult | UnsetType | None = UNSET
    kueue: KueueResult | UnsetType | None = UNSET
    provisioning: ProvisioningResult | UnsetType | None = UNSET
    findings: list[HealthFinding] | UnsetType = UNSET
    displaced: list[DisplacedPod] | UnsetType = UNSET
    displaced_counts: DisplacedCounts | UnsetType = UNSET
    backlog: Backlog | UnsetType = UNSET

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON values, which the caller is free to change."""
        plain: dict[str, Any] = to_json(self)
        return plain
