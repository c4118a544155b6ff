"""A snapshot's storage objects, indexed."""

from collections.abc import Mapping
from functools import cached_property

from msgspec.structs import replace

from allocator.cluster.state import full_name
from allocator.kube import Objects
from allocator.kube.labels import selects
from allocator.kube.storage import CLASS_ANNOTATION, DEFAULT_CLASS, CSIStorageCapacity, PersistentVolumeClaim


class Storage:
    """Claims are by `namespace/name`, and all else by name."""

    def __init__(self, objects: Objects) -> None:
        self._objects = objects
        self.claims = {full_name(each): each for each in objects.volume_claims}
        self.volumes = {each.name: each for each in objects.volumes}
        self.classes = {each.name: each for each in objects.storage_classes}
        self.tracks_capacity = {each.name for each in objects.csi_drivers if each.spec.storage_capacity}

    @cached_property
    def attach_limits(self) -> dict[str, dict[str, int]]:
        """For each node, the most volumes that each driver can attach."""
        return {
            node.name: {
                each.name: each.allocatable.count for each in node.spec.drivers if each.allocatable.count is not None
            }
            for node in self._objects.csi_nodes
        }

    @cached_property
    def attached(self) -> dict[str, set[tuple[str, str]]]:
        """For each node, the volumes that have a VolumeAttachment there."""
        found: dict[str, set[tuple[str, str]]] = {}
        for each in self._objects.attachments:
            volume = self.volumes.get(each.spec.source.persistent_volume_name)
            if volume and volume.spec.csi:
                found.setdefault(each.spec.node_name, set()).add((each.spec.attacher, volume.spec.csi.volume_handle))
        return found

    @cached_property
    def _capacities(self) -> dict[tuple[str, tuple[str, str] | None], list[CSIStorageCapacity]]:
        """By class and by one label that they ask of a node, since a local driver publishes one for each node."""
        found: dict[tuple[str, tuple[str, str] | None], list[CSIStorageCapacity]] = {}
        for each in self._objects.storage_capacities:
            label = next(iter(each.node_topology.match_labels.items()), None) if each.node_topology else None
            found.setdefault((each.storage_class_name, label), []).append(each)
        return found

    def capacities_near(self, class_name: str, labels: Mapping[str, str]) -> list[CSIStorageCapacity]:
        """Those of a class that select a node with these labels."""
        possible = (each for label in (None, *labels.items()) for each in self._capacities.get((class_name, label), ()))
        return [each for each in possible if selects(each.node_topology, labels)]

    def with_default_class(self, claim: PersistentVolumeClaim) -> PersistentVolumeClaim:
        """A new claim as the API server stores it. Of several default classes the newest wins, then the first."""
        if claim.spec.storage_class_name is not None or CLASS_ANNOTATION in claim.metadata.annotations:
            return claim
        by_name = (self.classes[name] for name in sorted(self.classes))
        defaults = [each for each in by_name if "true" in map(each.metadata.annotations.get, DEFAULT_CLASS)]
        newest = max(defaults, key=lambda each: each.metadata.creation_timestamp, default=None)
        return replace(claim, spec=replace(claim.spec, storage_class_name=newest.name)) if newest else claim
