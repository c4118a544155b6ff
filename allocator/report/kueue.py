"""The Kueue stage's part of a report."""

from typing import Any

from msgspec import UNSET, UnsetType

from allocator.kube.paths import Raw
from allocator.report.records import Record


class TemplateField(Record):
    """A field of a ResourceClaimTemplate."""

    namespace: str
    name: str
    path: str


class KueueFinding(Record):
    """One reason why Kueue does not admit a workload. The keys of `facts` depend on the code."""

    code: str
    message: str
    path: str
    template: TemplateField | None
    shown_by_kueue: bool
    retryable: bool
    accepted_since: str | None
    certain: bool
    facts: dict[str, Any]


class QuotaCharge(Record):
    """What a pod set takes of one resource, beside the queue's quota. `text` has the same figures as quantities."""

    name: str
    origin: str
    flavor: str | None
    per_pod: int
    charge: int
    need: int | None = None
    nominal: int | None = None
    used: int | None = None
    available: int | None = None
    ceiling: int | None = None
    short_by: int | None = None
    over_by: int | None = None
    borrowed: int | None = None
    text: dict[str, str | None] = {}


class FlavorOutcome(Record):
    """Whether a ResourceFlavor could serve these resources of a pod set."""

    name: str
    resources: list[str]
    chosen: bool
    outcome: str
    message: str


class AssignedDomain(Record):
    """A domain of a topology, with a value for each level, and the number of pods that Kueue assigns to it."""

    values: list[str]
    count: int


class AssignedTopology(Record):
    """Where Kueue puts a pod set, under topology-aware scheduling."""

    levels: list[str]
    domains: list[AssignedDomain]


class EvictedWorkload(Record):
    """A Workload that Kueue preempts, with the `reason` that it gives."""

    workload: str
    cluster_queue: str
    priority: int
    reason: str


class KueuePreemption(Record):
    """The Workloads that Kueue evicts to admit this one. It is `underWay` if they are all being evicted already."""

    victims: list[str]
    details: list[EvictedWorkload]
    under_way: bool


class PodSetQuota(Record):
    """A pod set's charges and flavors, and what the chosen flavors add to its pods."""

    name: str
    count: int
    verdict: str
    resources: list[QuotaCharge]
    flavors: list[FlavorOutcome]
    node_labels: dict[str, str]
    tolerations: list[Raw]
    topology: AssignedTopology | None = None


class AdmittedReplicas(Record):
    """The counts for a workload whose pods or groups Kueue admits one by one."""

    unit: str
    wanted: int
    admitted: int
    at_most: int | None


class SmallerCount(Record):
    """The largest count of a pod set that would get quota now."""

    pod_set: str
    count: int


class WorkloadCondition(Record):
    """A condition that Kueue has set on a Workload."""

    type: str
    status: str
    reason: str
    message: str


class KueueResult(Record):
    """Whether a workload gets quota. The verdict is `admitted`, `waiting`, `inadmissible` or `notManaged`."""

    verdict: str
    summary: str
    certain: bool = True
    in_use: bool | UnsetType = UNSET
    profile: str | None = None
    local_queue: str | None = None
    cluster_queue: str | None = None
    cohort: str | None = None
    pending_workloads: int | None = None
    named_at: list[str | int] | None = None
    replicas: AdmittedReplicas | None = None
    fits_now: SmallerCount | None = None
    workload: str | None = None
    preemption: KueuePreemption | None = None
    findings: list[KueueFinding] = []
    notes: list[str] = []
    pod_sets: list[PodSetQuota] = []
    kueue_said: list[WorkloadCondition] = []
    device_class_mappings: list[Raw] | UnsetType = UNSET
    covered_resources: list[str] | UnsetType = UNSET
