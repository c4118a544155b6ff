"""The kinds of kueue.x-k8s.io and Kueue's Configuration, with the fields that bear on admission."""

from typing import Any, ClassVar

from msgspec import field

from allocator.kube.meta import ZERO, Amount, Condition, KubeObject, LabelSelector, Model
from allocator.kube.placement import Taint, Toleration
from allocator.kube.resource import DeviceSelector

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


class ClusterQueueSpec(Model, frozen=True, kw_only=True):
    resource_groups: tuple[ResourceGroup, ...] = ()
    cohort: str = ""
    cohort_name: str = ""
    namespace_selector: LabelSelector | None = None
    flavor_fungibility: FlavorFungibility = field(default_factory=FlavorFungibility)
    stop_policy: str = ""
    queueing_strategy: str = ""
    preemption: Any = None
    admission_checks: tuple[str, ...] = ()
    admission_checks_strategy: Any = None
    admission_scope: Any = None
    fair_sharing: Any = None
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


class WorkloadPodSet(Model, frozen=True, kw_only=True):
    """A pod set of a Workload. Its template is decoded only when the Workload is checked."""

    name: str = "main"
    count: int = 1


class WorkloadSpec(Model, frozen=True, kw_only=True):
    pod_sets: tuple[WorkloadPodSet, ...] = ()
    queue_name: str = ""
    active: bool = True


class PodSetAssignment(Model, frozen=True, kw_only=True):
    flavors: dict[str, str] = field(default_factory=dict)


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


class Resources(Model, frozen=True, kw_only=True):
    device_class_mappings: tuple[DeviceClassMapping, ...] = ()
    exclude_resource_prefixes: tuple[str, ...] = ()
    quota_check_strategy: str = ""
    transformations: Any = None


class Configuration(Model, frozen=True, kw_only=True):
    namespace: str = "kueue-system"
    resources: Resources = field(default_factory=Resources)
    feature_gates: dict[str, bool] = field(default_factory=dict)
    manage_jobs_without_queue_name: bool = False
    managed_jobs_namespace_selector: LabelSelector | None = None
    integrations: Any = None
    fair_sharing: Any = None
    admission_fair_sharing: Any = None
    wait_for_pods_ready: Any = None
    multi_kueue: Any = None
