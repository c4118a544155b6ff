"""A pod's volumes and the storage kinds, with the fields that the scheduler's volume filters read."""

from typing import ClassVar

from msgspec import field

from allocator.kube.meta import Amount, KubeObject, LabelSelector, Model, ObjectMeta, ObjectReference, api_fields, fill
from allocator.kube.placement import NodeSelector

BIND_COMPLETED = "pv.kubernetes.io/bind-completed"
SELECTED_NODE = "volume.kubernetes.io/selected-node"
MIGRATED_TO = "pv.kubernetes.io/migrated-to"
DEFAULT_CLASS = ("storageclass.kubernetes.io/is-default-class", "storageclass.beta.kubernetes.io/is-default-class")
CLASS_ANNOTATION = "volume.beta.kubernetes.io/storage-class"


class VolumeResourceRequirements(Model, frozen=True, kw_only=True):
    requests: dict[str, Amount] = field(default_factory=dict)


class PersistentVolumeClaimSpec(Model, frozen=True, kw_only=True):
    access_modes: tuple[str, ...] = ()
    resources: VolumeResourceRequirements = field(default_factory=VolumeResourceRequirements)
    selector: LabelSelector | None = None
    storage_class_name: str | None = None
    volume_attributes_class_name: str = ""
    volume_mode: str = "Filesystem"
    volume_name: str = ""

    def __post_init__(self) -> None:
        fill(self, "volume_mode", "Filesystem")


class StorageStatus(Model, frozen=True, kw_only=True):
    phase: str = ""


class PersistentVolumeClaim(KubeObject, frozen=True, kw_only=True):
    namespaced: ClassVar[bool] = True
    spec: PersistentVolumeClaimSpec = field(default_factory=PersistentVolumeClaimSpec)
    status: StorageStatus = field(default_factory=StorageStatus)

    @property
    def class_name(self) -> str:
        return self.metadata.annotations.get(CLASS_ANNOTATION, self.spec.storage_class_name or "")

    @property
    def size(self) -> int:
        """In billionths of a byte."""
        wanted = self.spec.resources.requests.get("storage")
        return wanted.nanos if wanted else 0

    @property
    def is_bound(self) -> bool:
        return bool(self.spec.volume_name) and BIND_COMPLETED in self.metadata.annotations

    @property
    def is_name_only(self) -> bool:
        """Releases that did not simulate volumes kept nothing of a claim but its name."""
        return self.spec == PersistentVolumeClaimSpec()


class PersistentVolumeClaimTemplate(Model, frozen=True, kw_only=True):
    metadata: ObjectMeta = field(default_factory=ObjectMeta)
    spec: PersistentVolumeClaimSpec = field(default_factory=PersistentVolumeClaimSpec)


class CSIPersistentVolumeSource(Model, frozen=True, kw_only=True):
    driver: str = ""
    volume_handle: str = ""


class VolumeNodeAffinity(Model, frozen=True, kw_only=True):
    required: NodeSelector | None = None


class PersistentVolumeSpec(Model, frozen=True, kw_only=True):
    access_modes: tuple[str, ...] = ()
    capacity: dict[str, Amount] = field(default_factory=dict)
    claim_ref: ObjectReference | None = None
    csi: CSIPersistentVolumeSource | None = None
    node_affinity: VolumeNodeAffinity = field(default_factory=VolumeNodeAffinity)
    storage_class_name: str = ""
    volume_attributes_class_name: str = ""
    volume_mode: str = "Filesystem"

    def __post_init__(self) -> None:
        fill(self, "volume_mode", "Filesystem")


class PersistentVolume(KubeObject, frozen=True, kw_only=True):
    spec: PersistentVolumeSpec = field(default_factory=PersistentVolumeSpec)
    status: StorageStatus = field(default_factory=StorageStatus)

    @property
    def class_name(self) -> str:
        return self.metadata.annotations.get(CLASS_ANNOTATION, self.spec.storage_class_name)

    @property
    def size(self) -> int:
        capacity = self.spec.capacity.get("storage")
        return capacity.nanos if capacity else 0

    @property
    def attachment(self) -> tuple[str, str]:
        """The CSI driver that attaches it, or nothing, and what that driver calls it."""
        csi = self.spec.csi
        return (csi.driver, csi.volume_handle) if csi else (self.metadata.annotations.get(MIGRATED_TO, ""), self.name)


class TopologySelectorLabelRequirement(Model, frozen=True, kw_only=True):
    key: str = ""
    values: tuple[str, ...] = ()


class TopologySelectorTerm(Model, frozen=True, kw_only=True):
    match_label_expressions: tuple[TopologySelectorLabelRequirement, ...] = ()


class StorageClass(KubeObject, frozen=True, kw_only=True):
    provisioner: str = ""
    volume_binding_mode: str = "Immediate"
    allowed_topologies: tuple[TopologySelectorTerm, ...] = ()


class VolumeNodeResources(Model, frozen=True, kw_only=True):
    count: int | None = None


class CSINodeDriver(Model, frozen=True, kw_only=True):
    name: str = ""
    allocatable: VolumeNodeResources = field(default_factory=VolumeNodeResources)


class CSINodeSpec(Model, frozen=True, kw_only=True):
    drivers: tuple[CSINodeDriver, ...] = ()


class CSINode(KubeObject, frozen=True, kw_only=True):
    spec: CSINodeSpec = field(default_factory=CSINodeSpec)


class CSIDriverSpec(Model, frozen=True, kw_only=True):
    storage_capacity: bool = False


class CSIDriver(KubeObject, frozen=True, kw_only=True):
    spec: CSIDriverSpec = field(default_factory=CSIDriverSpec)


class CSIStorageCapacity(KubeObject, frozen=True, kw_only=True):
    namespaced: ClassVar[bool] = True
    storage_class_name: str = ""
    node_topology: LabelSelector | None = None
    capacity: Amount | None = None
    maximum_volume_size: Amount | None = None


class VolumeAttachmentSource(Model, frozen=True, kw_only=True):
    persistent_volume_name: str = ""


class VolumeAttachmentSpec(Model, frozen=True, kw_only=True):
    attacher: str = ""
    node_name: str = ""
    source: VolumeAttachmentSource = field(default_factory=VolumeAttachmentSource)


class VolumeAttachment(KubeObject, frozen=True, kw_only=True):
    spec: VolumeAttachmentSpec = field(default_factory=VolumeAttachmentSpec)


class VolumeSource(Model, frozen=True, kw_only=True):
    """A volume's source, of which only the presence is kept."""


class PersistentVolumeClaimSource(Model, frozen=True, kw_only=True):
    claim_name: str = ""
    read_only: bool = False


class EphemeralSource(Model, frozen=True, kw_only=True):
    volume_claim_template: PersistentVolumeClaimTemplate | None = None


class AWSElasticBlockStoreSource(Model, frozen=True, kw_only=True):
    volume_id: str = field(default="", name="volumeID")


class GCEPersistentDiskSource(Model, frozen=True, kw_only=True):
    pd_name: str = ""
    read_only: bool = False


class ISCSISource(Model, frozen=True, kw_only=True):
    iqn: str = ""
    read_only: bool = False


class RBDSource(Model, frozen=True, kw_only=True):
    image: str = ""
    pool: str = "rbd"
    read_only: bool = False


class Volume(Model, frozen=True, kw_only=True):
    """A volume, with the sources that the scheduler's volume filters look at.

    `per_replica` is no field of the API. It is the entry of `volumeClaimTemplates` that the volume comes from.
    """

    name: str = ""
    persistent_volume_claim: PersistentVolumeClaimSource | None = None
    ephemeral: EphemeralSource | None = None
    aws_elastic_block_store: AWSElasticBlockStoreSource | None = None
    azure_disk: VolumeSource | None = None
    azure_file: VolumeSource | None = None
    cinder: VolumeSource | None = None
    gce_persistent_disk: GCEPersistentDiskSource | None = None
    iscsi: ISCSISource | None = None
    portworx_volume: VolumeSource | None = None
    rbd: RBDSource | None = None
    vsphere_volume: VolumeSource | None = None
    per_replica: PersistentVolumeClaimTemplate | None = field(default=None, name="$perReplica")

    @property
    def scheduled_source(self) -> str:
        """The API name of a source that can rule nodes out, such as `persistentVolumeClaim`; else empty."""
        sources = api_fields(Volume)[1:]
        return next((name for attribute, name, _ in sources if getattr(self, attribute) is not None), "")

    @property
    def template(self) -> PersistentVolumeClaimTemplate | None:
        """What each pod's own claim is made from, if it has one."""
        return self.ephemeral.volume_claim_template if self.ephemeral else self.per_replica

    def claim_name(self, pod_name: str) -> str:
        """The PersistentVolumeClaim that it stands for in this pod; empty if there is none."""
        if self.ephemeral:
            return f"{pod_name}-{self.name}"
        if self.per_replica:
            return f"{self.name}-{pod_name}"
        return self.persistent_volume_claim.claim_name if self.persistent_volume_claim else ""

    @property
    def disk(self) -> tuple[str, bool]:
        """The name of an inline disk that two pods on a node cannot both write to, and whether this one may write."""
        if self.iscsi and self.iscsi.iqn:
            return f"iSCSI disk {self.iscsi.iqn}", not self.iscsi.read_only
        if self.gce_persistent_disk and self.gce_persistent_disk.pd_name:
            return f"GCE disk {self.gce_persistent_disk.pd_name}", not self.gce_persistent_disk.read_only
        if self.rbd and self.rbd.image:
            return f"RBD image {self.rbd.pool}/{self.rbd.image}", not self.rbd.read_only
        if self.aws_elastic_block_store and self.aws_elastic_block_store.volume_id:
            return f"EBS volume {self.aws_elastic_block_store.volume_id}", True
        return "", False
