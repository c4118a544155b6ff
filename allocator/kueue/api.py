"""The kinds of kueue.x-k8s.io and Kueue's Configuration, with the fields that bear on admission."""

from collections.abc import Iterable, Iterator
from itertools import islice, repeat
from typing import Any, ClassVar

from msgspec import field

from allocator.kube.meta import ZERO, Amount, Condition, KubeObject, LabelSelector, Model
from allocator.kube.placement import Taint, Toleration
from allocator.kube.resource import DeviceSelector
from allocator.kube.workloads import MAX_REPLICAS

PREFIX = "kueue.x-k8s.io/"
QUEUE_LABEL = f"{PREFIX}queue-name"


class ResourceQuota(Model, frozen=True, kw_only=True):
    name: str = ""
    nominal_quota: Amount = ZERO
    borrowing_limit: Amount | None = None
    lending_limit: Amount | None = None


class FlavorQuotas(Model, frozen=True, kw_only=True):
    name: str = ""
    resources: tuple[ResourceQuota, ...] = ()


class ResourceGroup(Model, frozen=True, kw_only=True):
    covered_resources: tuple[str, ...] = ()
    flavors: tuple[FlavorQuotas, ...] = ()


class ResourceUsage(Model, frozen=True, kw_only=True):
    name: str = ""
    total: Amount = ZERO


class FlavorUsage(Model, frozen=True, kw_only=True):
    name: str = ""
    resources: tuple[ResourceUsage, ...] = ()


class Status(Model, frozen=True, kw_only=True):
    conditions: tuple[Condition, ...] = ()

    def condition(self, type_: str, status: str = "True") -> Condition | None:
        return next((each for each in self.conditions if (each.type, each.status) == (type_, status)), None)


class QueueStatus(Status, frozen=True, kw_only=True):
    flavors_reservation: tuple[FlavorUsage, ...] = ()
    flavors_usage: tuple[FlavorUsage, ...] = ()
    pending_workloads: int | None = None
    admitted_workloads: int | None = None


class FlavorFungibility(Model, frozen=True, kw_only=True):
    when_can_borrow: str = ""
    when_can_preempt: str = "TryNextFlavor"
    preference: str = ""


class BorrowWithinCohort(Model, frozen=True, kw_only=True):
    policy: str = "Never"
    max_priority_threshold: int | None = None


class PreemptionPolicies(Model, frozen=True, kw_only=True):
    within_cluster_queue: str = "Never"
    reclaim_within_cohort: str = "Never"
    borrow_within_cohort: BorrowWithinCohort = field(default_factory=BorrowWithinCohort)


class FairWeight(Model, frozen=True, kw_only=True):
    weight: Amount | None = None


class ClusterQueueSpec(Model, frozen=True, kw_only=True):
    resource_groups: tuple[ResourceGroup, ...] = ()
    cohort: str = ""
    cohort_name: str = ""
    namespace_selector: LabelSelector | None = None
    flavor_fungibility: FlavorFungibility = field(default_factory=FlavorFungibility)
    stop_policy: str = ""
    queueing_strategy: str = ""
    preemption: PreemptionPolicies = field(default_factory=PreemptionPolicies)
    admission_checks: tuple[str, ...] = ()
    admission_checks_strategy: Any = None
    admission_scope: Any = None
    fair_sharing: FairWeight | None = None
    concurrent_admission_policy: Any = None


class ClusterQueue(KubeObject, frozen=True, kw_only=True):
    spec: ClusterQueueSpec = field(default_factory=ClusterQueueSpec)
    status: QueueStatus = field(default_factory=QueueStatus)

    @property
    def parent(self) -> str:
        return self.spec.cohort_name or self.spec.cohort

    @property
    def covered(self) -> list[str]:
        return [name for group in self.spec.resource_groups for name in group.covered_resources]

    @property
    def flavors(self) -> list[str]:
        return [flavor.name for group in self.spec.resource_groups for flavor in group.flavors]


class CohortSpec(Model, frozen=True, kw_only=True):
    parent_name: str = ""
    fair_sharing: FairWeight | None = None
    resource_groups: tuple[ResourceGroup, ...] = ()


class Cohort(KubeObject, frozen=True, kw_only=True):
    spec: CohortSpec = field(default_factory=CohortSpec)

    @property
    def parent(self) -> str:
        return self.spec.parent_name


class LocalQueueSpec(Model, frozen=True, kw_only=True):
    cluster_queue: str = ""
    stop_policy: str = ""


class LocalQueue(KubeObject, frozen=True, kw_only=True):
    namespaced: ClassVar[bool] = True
    spec: LocalQueueSpec = field(default_factory=LocalQueueSpec)
    status: QueueStatus = field(default_factory=QueueStatus)


class ResourceFlavorSpec(Model, frozen=True, kw_only=True):
    node_labels: dict[str, str] = field(default_factory=dict)
    node_taints: tuple[Taint, ...] = ()
    tolerations: tuple[Toleration, ...] = ()
    topology_name: str = ""


class ResourceFlavor(KubeObject, frozen=True, kw_only=True):
    spec: ResourceFlavorSpec = field(default_factory=ResourceFlavorSpec)


class TopologyLevel(Model, frozen=True, kw_only=True):
    node_label: str = ""


class TopologySpec(Model, frozen=True, kw_only=True):
    levels: tuple[TopologyLevel, ...] = ()


class Topology(KubeObject, frozen=True, kw_only=True):
    spec: TopologySpec = field(default_factory=TopologySpec)

    @property
    def levels(self) -> tuple[str, ...]:
        return tuple(each.node_label for each in self.spec.levels)


class WorkloadPriorityClass(KubeObject, frozen=True, kw_only=True):
    value: int = 0


class TopologyRequest(Model, frozen=True, kw_only=True):
    """The level of which all pods need or prefer one domain, and the level of which each slice of them needs one."""

    required: str = ""
    preferred: str = ""
    unconstrained: bool | None = None
    pod_set_slice_required_topology: str = ""
    pod_set_slice_size: int = 1
    pod_set_group_name: str = ""
    podset_slice_required_topology_constraints: Any = None

    @property
    def levels(self) -> list[str]:
        return list(filter(None, (self.required or self.preferred, self.pod_set_slice_required_topology)))

    @property
    def is_explicit(self) -> bool:
        return bool(self.levels or self.podset_slice_required_topology_constraints) or self.unconstrained is not None


class WorkloadPodSet(Model, frozen=True, kw_only=True):
    """A pod set of a Workload. Its template is decoded only when the Workload is checked."""

    name: str = "main"
    count: int = 1
    min_count: int | None = None
    topology_request: TopologyRequest = field(default_factory=TopologyRequest)


class WorkloadSpec(Model, frozen=True, kw_only=True):
    pod_sets: tuple[WorkloadPodSet, ...] = ()
    queue_name: str = ""
    active: bool = True
    priority: int = 0


class AffixedValues(Model, frozen=True, kw_only=True):
    prefix: str = ""
    roots: tuple[str, ...] = ()
    suffix: str = ""


class LevelValues(Model, frozen=True, kw_only=True):
    universal: str = ""
    individual: AffixedValues | None = None


class PodCounts(Model, frozen=True, kw_only=True):
    universal: int = 0
    individual: tuple[int, ...] = ()


class DomainSlice(Model, frozen=True, kw_only=True):
    """Domains in the short form of v1beta2, which gives what they have in common only once."""

    domain_count: int = 0
    values_per_level: tuple[LevelValues, ...] = ()
    pod_counts: PodCounts = field(default_factory=PodCounts)


class DomainCount(Model, frozen=True, kw_only=True):
    values: tuple[str, ...] = ()
    count: int = 0


class TopologyAssignment(Model, frozen=True, kw_only=True):
    levels: tuple[str, ...] = ()
    domains: tuple[DomainCount, ...] = ()
    slices: tuple[DomainSlice, ...] = ()

    def counts(self) -> Iterator[tuple[tuple[str, ...], int]]:
        """Each domain's values with its number of pods, in either API version."""
        yield from ((each.values, each.count) for each in self.domains)
        for each in self.slices:
            columns: list[Iterable[str]] = [
                [f"{own.prefix}{root}{own.suffix}" for root in own.roots]
                if (own := level.individual)
                else repeat(level.universal)
                for level in each.values_per_level
            ]
            counts = each.pod_counts.individual or repeat(each.pod_counts.universal)
            yield from islice(
                zip(zip(*columns, strict=False), counts, strict=False), max(0, min(each.domain_count, MAX_REPLICAS))
            )


class PodSetAssignment(Model, frozen=True, kw_only=True):
    name: str = "main"
    count: int | None = None
    flavors: dict[str, str] = field(default_factory=dict)
    resource_usage: dict[str, Amount] = field(default_factory=dict)
    topology_assignment: TopologyAssignment | None = None


class ReclaimablePods(Model, frozen=True, kw_only=True):
    name: str = ""
    count: int = 0


class Admission(Model, frozen=True, kw_only=True):
    cluster_queue: str = ""
    pod_set_assignments: tuple[PodSetAssignment, ...] = ()


class AdmissionCheckState(Model, frozen=True, kw_only=True):
    name: str = ""
    state: str = ""
    message: str = ""
    last_transition_time: str = ""


class WorkloadStatus(Status, frozen=True, kw_only=True):
    admission: Admission | None = None
    admission_checks: tuple[AdmissionCheckState, ...] = ()
    reclaimable_pods: tuple[ReclaimablePods, ...] = ()


class Workload(KubeObject, frozen=True, kw_only=True):
    namespaced: ClassVar[bool] = True
    spec: WorkloadSpec = field(default_factory=WorkloadSpec)
    status: WorkloadStatus = field(default_factory=WorkloadStatus)

    @property
    def holds_quota(self) -> bool:
        said = self.status.condition
        return bool(said("QuotaReserved") or (self.status.admission and not said("QuotaReserved", "False")))


class Meter(Model, frozen=True, kw_only=True):
    """A counter or a capacity whose amount is charged in place of the number of devices."""

    name: str = ""
    driver: str = ""
    device_selector: DeviceSelector = field(default_factory=DeviceSelector)


class Source(Model, frozen=True, kw_only=True):
    counter: Meter | None = None
    capacity: Meter | None = None


class DeviceClassMapping(Model, frozen=True, kw_only=True):
    name: str = ""
    device_class_names: tuple[str, ...] = ()
    sources: tuple[Source, ...] = ()


class Transformation(Model, frozen=True, kw_only=True):
    input: str = ""
    strategy: str = "Retain"
    multiply_by: str = ""
    outputs: dict[str, Amount] = field(default_factory=dict)


class FairSharing(Model, frozen=True, kw_only=True):
    """In v1beta1 it has `enable`. In v1beta2 its presence says so."""

    enable: bool = True
    preemption_strategies: tuple[str, ...] = ()


class Resources(Model, frozen=True, kw_only=True):
    device_class_mappings: tuple[DeviceClassMapping, ...] = ()
    exclude_resource_prefixes: tuple[str, ...] = ()
    quota_check_strategy: str = ""
    transformations: tuple[Transformation, ...] = ()


class Configuration(Model, frozen=True, kw_only=True):
    namespace: str = "kueue-system"
    resources: Resources = field(default_factory=Resources)
    feature_gates: dict[str, bool] = field(default_factory=dict)
    manage_jobs_without_queue_name: bool = False
    managed_jobs_namespace_selector: LabelSelector | None = None
    integrations: Any = None
    fair_sharing: FairSharing | None = None
    admission_fair_sharing: Any = None
    wait_for_pods_ready: Any = None
    multi_kueue: Any = None
