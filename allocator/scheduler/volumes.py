"""A pod's volumes: the plugins VolumeRestrictions, NodeVolumeLimits, VolumeBinding and VolumeZone."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from msgspec.structs import replace

from allocator.cluster.cluster import Cluster
from allocator.cluster.state import ClusterState, full_name
from allocator.kube.core import Pod
from allocator.kube.labels import selects
from allocator.kube.meta import ObjectMeta
from allocator.kube.placement import NodeSelector, NodeSelectorTerm
from allocator.kube.storage import (
    BIND_COMPLETED,
    SELECTED_NODE,
    PersistentVolume,
    PersistentVolumeClaim,
    StorageClass,
    Volume,
)
from allocator.nodes.bound_pods import PodInfo
from allocator.nodes.filters import PodFilters
from allocator.nodes.rejections import Filter, Rejection
from allocator.report.facts import VolumeProblem
from allocator.scheduler.claims import PreFilterFailure
from allocator.values.prose import suggest

Attachment = tuple[str, str]
"""A CSI driver and its name for a volume."""
_ZONE_LABELS = {
    f"{domain}.kubernetes.io/{name}": f"topology.kubernetes.io/{name}"
    for domain in ("topology", "failure-domain.beta")
    for name in ("zone", "region")
}
"""Each label of a zone or a region, with the newer one that a node may have in its place."""
_FOR_MANY_NODES = frozenset({"ReadWriteMany", "ReadOnlyMany"})


class PodVolumes:
    """The volumes of the pod with this `name`. Raises PreFilterFailure.

    `passed_over` are the claims that are not checked, because the snapshot does not say enough about them.
    """

    def __init__(
        self, cluster: Cluster, state: ClusterState, filters: PodFilters, pod: Pod, name: str, stored: bool
    ) -> None:
        self._cluster, self._storage, self._state, self._filters = cluster, cluster.storage, state, filters
        self._pod, self._name, self._stored = pod, name, stored
        self._disks = [each.disk for each in pod.spec.volumes if each.disk[0]]
        self._new: set[str] = set()
        self.passed_over: list[str] = []
        with_claims = [each for each in pod.spec.volumes if each.claim_name(name)]
        found = [(volume, self._find(volume)) for volume in sorted(with_claims, key=lambda each: bool(each.ephemeral))]
        self.claims = {full_name(claim): self._usable(volume, claim) for volume, claim in found if claim}
        self._waiting = sorted((c for c in self.claims.values() if not c.is_bound), key=lambda claim: claim.size)
        for claim in self._waiting:
            self._check_waits_for_pod(claim)
        self.bound = {key: self._volume_of(claim) for key, claim in self.claims.items() if claim.is_bound}
        # Their users are found now, since preemption takes pods away and puts them back.
        self._once_pod = [key for key, c in self.claims.items() if "ReadWriteOncePod" in c.spec.access_modes]
        self._once_pod_users = {key: self.users_of(key) for key in self._once_pod}
        self._reach = {key: self._nodes_of(volume) for key, volume in self.bound.items()}

    @property
    def differ_between_replicas(self) -> bool:
        """Whether placing one replica changes what the next one finds, on other nodes too."""
        return bool(self._waiting or self._once_pod or any(each.template for each in self._pod.spec.volumes))

    @property
    def restrict_nodes(self) -> bool:
        zoned = any(_ZONE_LABELS.keys() & each.metadata.labels.keys() for each in self.bound.values())
        limited = (self._class_of(claim) for claim in self._waiting)
        return (
            zoned
            or any(each is not None for each in self._reach.values())
            or any(
                each.allowed_topologies or not _provisions(each) or each.provisioner in self._storage.tracks_capacity
                for each in limited
            )
        )

    @property
    def can_reject(self) -> bool:
        return bool(self.claims or self._disks)

    def check(self, node: int) -> Rejection | None:
        return (
            self._check_disks(node)
            or self._check_once_pod()
            or self._check_limits(node)
            or self._check_binding(node)
            or self._check_zones(node)
        )

    def bindings(self, node: int) -> Iterator[PersistentVolumeClaim]:
        """The claims that had no volume, once the pod has a node that passes `check`."""
        matched, _ = self._match(node)
        for claim in self._waiting:
            volume, marks = matched.get(full_name(claim)), {SELECTED_NODE: self._cluster.table.names[node]}
            if volume:
                claim, marks = (
                    replace(claim, spec=replace(claim.spec, volume_name=volume.name)),
                    {BIND_COMPLETED: "yes"},
                )
            elif _FOR_MANY_NODES.intersection(claim.spec.access_modes):
                marks = {}  # once it is provisioned, other nodes can use it
            yield replace(claim, metadata=replace(claim.metadata, annotations=claim.metadata.annotations | marks))

    # PreFilter

    def _known(self, key: str) -> PersistentVolumeClaim | None:
        return self._state.volume_claims.get(key) or self._storage.claims.get(key)

    def _find(self, volume: Volume) -> PersistentVolumeClaim | None:
        name, namespace = volume.claim_name(self._name), self._pod.namespace
        key = f"{namespace}/{name}"
        is_made_anew = not self._stored or (bool(volume.ephemeral) and self._pod.status.phase == "Running")
        claim = None if self._stored and is_made_anew else self._known(key)
        if claim is None and is_made_anew and volume.template:
            metadata = ObjectMeta(name=name, namespace=namespace)
            claim = self._storage.with_default_class(
                PersistentVolumeClaim(metadata=metadata, spec=volume.template.spec)
            )
            self._new.add(key)
        if claim is None:
            is_known = self._cluster.lists_volumes and not (volume.ephemeral and is_made_anew)
            is_known = is_known or ("PersistentVolumeClaim", namespace, name) in self._cluster.refused
        else:
            is_known = not claim.is_name_only and (
                self._cluster.lists_volumes or claim.class_name in self._storage.classes
            )
        if not is_known:
            self.passed_over.append(key)
            return None
        if claim is None and volume.ephemeral:
            text = f'waiting for ephemeral volume controller to create the persistentvolumeclaim "{name}"'
            raise _failure(text, claim=key, problem="not-created")
        if claim is None:
            near = (each.name for each in self._storage.claims.values() if each.namespace == namespace)
            raise _failure(
                f'persistentvolumeclaim "{name}" not found',
                claim=key,
                problem="absent",
                meant=suggest(name, near) or "",
            )
        return claim

    def _usable(self, volume: Volume, claim: PersistentVolumeClaim) -> PersistentVolumeClaim:
        key, named = full_name(claim), f'persistentvolumeclaim "{claim.name}"'
        if claim.status.phase == "Lost":
            text = f'{named} bound to non-existent persistentvolume "{claim.spec.volume_name}"'
            raise _failure(text, claim=key, problem="lost", volume=claim.spec.volume_name)
        if claim.metadata.deletion_timestamp:
            raise _failure(f"{named} is being deleted", claim=key, problem="deleted")
        if volume.ephemeral and key not in self._new and not (self._stored and self._owns(claim)):
            text = f"PVC {key} was not created for pod {claim.namespace}/{self._name} (pod is not owner)"
            raise _failure(text, claim=key, problem="foreign")
        return claim

    def _owns(self, claim: PersistentVolumeClaim) -> bool:
        """A trimmed dump may lack UIDs."""
        uid = self._pod.metadata.uid
        return any(
            each.uid == uid if uid and each.uid else each.name == self._name for each in claim.metadata.owner_references
        )

    def _check_waits_for_pod(self, claim: PersistentVolumeClaim) -> None:
        storage_class, key = self._storage.classes.get(claim.class_name), full_name(claim)
        if storage_class and storage_class.volume_binding_mode == "WaitForFirstConsumer" and not claim.spec.volume_name:
            return
        problem = (
            "unbound"
            if storage_class or claim.spec.volume_name
            else "unknown-class"
            if claim.class_name
            else "no-class"
        )
        raise _failure(
            "pod has unbound immediate PersistentVolumeClaims",
            claim=key,
            problem=problem,
            volume=claim.spec.volume_name,
            storage_class=claim.class_name,
            meant=suggest(claim.class_name, self._storage.classes) or "" if problem == "unknown-class" else "",
            is_new=key in self._new or claim.key in self._cluster.created,
        )

    def _volume_of(self, claim: PersistentVolumeClaim) -> PersistentVolume:
        name = claim.spec.volume_name
        if name not in self._storage.volumes:
            raise _failure(f'persistentvolume "{name}" not found', claim=full_name(claim), problem="lost", volume=name)
        return self._storage.volumes[name]

    def _class_of(self, waiting: PersistentVolumeClaim) -> StorageClass:
        return self._storage.classes[waiting.class_name]

    def _nodes_of(self, volume: PersistentVolume) -> frozenset[int] | None:
        """None for all. The scheduler looks at a node's labels here, and not at its name."""
        required = volume.spec.node_affinity.required
        terms = required.node_selector_terms if required else ()
        if required is None or any(each.match_fields and not each.match_expressions for each in terms):
            return None
        by_labels = tuple(NodeSelectorTerm(match_expressions=each.match_expressions) for each in terms)
        return self._cluster.table.matching(NodeSelector(node_selector_terms=by_labels))

    # VolumeRestrictions

    def holders(self, rejection: Rejection, node: int) -> list[PodInfo]:
        """The pods that use the disk or the claim of a rejection."""
        if rejection.filter is Filter.DISK:
            return [each for each in self._filters.pods_on(node) if self._clashing_disk(each)]
        users = self._once_pod_users[rejection.subjects[0]]
        return [each for each in users if any(it is each for it in self._state.bound_pods.on[each.node])]

    def users_of(self, claim: str) -> list[PodInfo]:
        return [each for each in self._state.bound_pods if each.pod.spec.volumes and claim in _claims_of(each)]

    def _check_once_pod(self) -> Rejection | None:
        rejections = (Rejection(Filter.ONCE_POD, (key,)) for key in self._once_pod)
        return next((each for each in rejections if self.holders(each, 0)), None)

    def _clashing_disk(self, other: PodInfo) -> str:
        theirs = [each.disk for each in other.pod.spec.volumes]
        clashes = (name for name, writes in self._disks for it, too in theirs if it == name and (writes or too))
        return next(clashes, "")

    def _check_disks(self, node: int) -> Rejection | None:
        disk = next(filter(None, map(self._clashing_disk, self._filters.pods_on(node))), "") if self._disks else ""
        return Rejection(Filter.DISK, (disk,)) if disk else None

    # NodeVolumeLimits

    def _attachment(self, claim: PersistentVolumeClaim) -> Attachment:
        """A claim without a volume will get one from its class's provisioner."""
        if volume := self._storage.volumes.get(claim.spec.volume_name):
            return volume.attachment
        storage_class = self._storage.classes.get(claim.class_name)
        return storage_class.provisioner if storage_class else "", f"claim {full_name(claim)}"

    def attach_counts(self, node: int) -> Iterator[tuple[str, int, int, int]]:
        """For each driver with a limit and with volumes to attach: its name, those in use, the new ones, the limit."""
        name = self._cluster.table.names[node]
        limits = self._storage.attach_limits.get(name)
        own = {each for each in map(self._attachment, self.claims.values()) if each[0] in limits} if limits else ()
        if not (limits and own):
            return
        claims = (self._known(key) for each in self._filters.pods_on(node) for key in _claims_of(each))
        mounted = {self._attachment(claim) for claim in claims if claim}
        attached = self._storage.attached.get(name, set()) if self._state.keeps_attachments else set()
        in_use = Counter(driver for driver, _ in mounted | attached)
        for driver, new in sorted(Counter(driver for driver, _ in set(own) - mounted).items()):
            yield driver, in_use[driver], new, limits[driver]

    def _check_limits(self, node: int) -> Rejection | None:
        over = (driver for driver, in_use, new, limit in self.attach_counts(node) if in_use + new > limit)
        return next((Rejection(Filter.VOLUME_LIMIT, (driver,)) for driver in over), None)

    # VolumeBinding

    def _check_binding(self, node: int) -> Rejection | None:
        unbound = self._match(node)[1] if self._waiting else None
        for key, nodes in self._reach.items():
            if nodes is not None and node not in nodes:
                return Rejection(Filter.VOLUME_AFFINITY, (key,), unbound.filter if unbound else None)
        return unbound

    def _match(self, node: int) -> tuple[dict[str, PersistentVolume], Rejection | None]:
        """The volumes that the waiting claims would take on a node. Those that find none must be provisioned."""
        matched: dict[str, PersistentVolume] = {}
        selected, unmatched = [], []
        for claim in self._waiting:
            key, chosen = full_name(claim), claim.metadata.annotations.get(SELECTED_NODE)
            if chosen and chosen != self._cluster.table.names[node]:
                return {}, Rejection(Filter.NO_VOLUME, (key,))
            if chosen:
                selected.append(claim)
            elif volume := next(
                (each for each in self._candidates[key].get(node, ()) if each not in matched.values()), None
            ):
                matched[key] = volume
            else:
                unmatched.append(claim)
        return matched, next(
            filter(None, (self._check_provisioning(each, node) for each in selected + unmatched)), None
        )

    @cached_property
    def _candidates(self) -> dict[str, dict[int, list[PersistentVolume]]]:
        """For each waiting claim and each node, the volumes that would do, smallest first."""
        taken = {each.spec.volume_name for each in self._state.volume_claims.values()}
        found: dict[str, dict[int, list[PersistentVolume]]] = {}
        for claim in self._waiting:
            volumes = [
                each for each in self._storage.volumes.values() if each.name not in taken and _could_hold(each, claim)
            ]
            reserved = [each for each in volumes if _is_reserved_for(each, claim)]
            by_node = found[full_name(claim)] = {}
            for volume in reserved[:1] or sorted((v for v in volumes if _is_available(v, claim)), key=lambda v: v.size):
                nodes = self._nodes_of(volume)
                for node in range(len(self._cluster.table)) if nodes is None else nodes:
                    by_node.setdefault(node, []).append(volume)
        return found

    def _check_provisioning(self, claim: PersistentVolumeClaim, node: int) -> Rejection | None:
        storage_class, labels = self._class_of(claim), self._cluster.table.labels[node]
        terms = [each.match_label_expressions for each in storage_class.allowed_topologies]
        allowed = not terms or any(term and all(labels.get(each.key) in each.values for each in term) for term in terms)
        if not (allowed and _provisions(storage_class)):
            return Rejection(Filter.NO_VOLUME, (full_name(claim),))
        if storage_class.provisioner in self._storage.tracks_capacity and self.largest_volume(claim, node) < claim.size:
            return Rejection(Filter.NO_STORAGE, (full_name(claim),))
        return None

    def largest_volume(self, claim: PersistentVolumeClaim, node: int) -> int:
        """The largest that the claim's class can provision for a node, by its CSIStorageCapacities."""
        capacities = self._storage.capacities_near(claim.class_name, self._cluster.table.labels[node])
        sizes = (each.capacity if each.maximum_volume_size is None else each.maximum_volume_size for each in capacities)
        return max((each.nanos for each in sizes if each), default=0)

    # VolumeZone

    def _check_zones(self, node: int) -> Rejection | None:
        labels = self._cluster.table.labels[node]
        if self.bound and _ZONE_LABELS.keys() & labels.keys():
            for key, volume in self.bound.items():
                if any(
                    labels.get(label, labels.get(_ZONE_LABELS[label])) not in values
                    for label, values in zones_of(volume)
                ):
                    return Rejection(Filter.VOLUME_ZONE, (key,))
        return None


def zones_of(volume: PersistentVolume) -> list[tuple[str, list[str]]]:
    """Its labels for a zone or a region, each with the values that it allows."""
    return [(label, value.split("__")) for label, value in volume.metadata.labels.items() if label in _ZONE_LABELS]


def _failure(text: str, **fields: Any) -> PreFilterFailure:
    fact = VolumeProblem(**fields)
    return PreFilterFailure("volume", fact.claim, text=text, fact=fact)


def _claims_of(pod_info: PodInfo) -> list[str]:
    namespace, _, name = pod_info.name.partition("/")
    return [f"{namespace}/{claim}" for volume in pod_info.pod.spec.volumes if (claim := volume.claim_name(name))]


def _provisions(storage_class: StorageClass) -> bool:
    return storage_class.provisioner not in ("", "kubernetes.io/no-provisioner")


def _could_hold(volume: PersistentVolume, claim: PersistentVolumeClaim) -> bool:
    return (
        volume.class_name == claim.class_name
        and volume.size >= claim.size
        and volume.spec.volume_mode == claim.spec.volume_mode
        and volume.spec.volume_attributes_class_name == claim.spec.volume_attributes_class_name
        and not volume.metadata.deletion_timestamp
    )


def _is_reserved_for(volume: PersistentVolume, claim: PersistentVolumeClaim) -> bool:
    holder = volume.spec.claim_ref
    return bool(
        holder
        and (holder.namespace, holder.name) == (claim.namespace, claim.name)
        and holder.uid in ("", claim.metadata.uid)
    )


def _is_available(volume: PersistentVolume, claim: PersistentVolumeClaim) -> bool:
    """One that a what-if creates has no phase yet."""
    return (
        volume.spec.claim_ref is None
        and volume.status.phase in ("Available", "")
        and (claim.spec.selector is None or selects(claim.spec.selector, volume.metadata.labels))
        and set(claim.spec.access_modes) <= set(volume.spec.access_modes)
    )
