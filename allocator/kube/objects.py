"""The typed objects of one input."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from allocator.kube import storage
from allocator.kube.core import Event, Namespace, Node, Pod, RuntimeClass
from allocator.kube.kinds import KINDS, describe, kind_of
from allocator.kube.meta import KubeObject
from allocator.kube.paths import Raw, text_at
from allocator.kube.problems import Caveat, Problem
from allocator.kube.provenance import CollectionRecord
from allocator.kube.quotas import LimitRange, ResourceQuota
from allocator.kube.resource import DeviceClass, DeviceTaintRule, ResourceClaim, ResourceClaimTemplate, ResourceSlice

ObjectKey = tuple[str, str, str]
_MOST_NAMED = 5


@dataclass(frozen=True)
class Objects:
    """Objects by kind, in input order.

    `raw` maps kind, namespace and name to the object as written, for those that a fix may patch.
    `others` holds, untyped, controllers, the objects of Kueue, Karpenter and policies, and other kinds that are read.
    """

    nodes: tuple[Node, ...] = ()
    pods: tuple[Pod, ...] = ()
    namespaces: tuple[Namespace, ...] = ()
    events: tuple[Event, ...] = ()
    slices: tuple[ResourceSlice, ...] = ()
    classes: tuple[DeviceClass, ...] = ()
    claims: tuple[ResourceClaim, ...] = ()
    templates: tuple[ResourceClaimTemplate, ...] = ()
    taint_rules: tuple[DeviceTaintRule, ...] = ()
    runtime_classes: tuple[RuntimeClass, ...] = ()
    quotas: tuple[ResourceQuota, ...] = ()
    limit_ranges: tuple[LimitRange, ...] = ()
    volume_claims: tuple[storage.PersistentVolumeClaim, ...] = ()
    volumes: tuple[storage.PersistentVolume, ...] = ()
    storage_classes: tuple[storage.StorageClass, ...] = ()
    csi_nodes: tuple[storage.CSINode, ...] = ()
    csi_drivers: tuple[storage.CSIDriver, ...] = ()
    storage_capacities: tuple[storage.CSIStorageCapacity, ...] = ()
    attachments: tuple[storage.VolumeAttachment, ...] = ()
    raw: dict[tuple[str, str, str], dict[str, Any]] = field(default_factory=dict)
    others: tuple[dict[str, Any], ...] = ()
    skipped: tuple[Problem, ...] = ()
    caveats: tuple[Caveat, ...] = ()
    record: CollectionRecord = field(default_factory=CollectionRecord)

    def of_kind(self, kind: str) -> list[Raw]:
        """Those of `others` with this kind."""
        return self._by_kind.get(kind, [])

    def in_namespace(self, kind: str, namespace: str) -> list[Raw]:
        return [raw for raw in self.of_kind(kind) if (text_at(raw, "metadata", "namespace") or "default") == namespace]

    @cached_property
    def _by_kind(self) -> dict[str, list[Raw]]:
        found: dict[str, list[Raw]] = {}
        for raw in self.others:
            found.setdefault(kind_of(raw), []).append(raw)
        return found


def other_key(raw: Raw) -> tuple[str, str, str]:
    return kind_of(raw), text_at(raw, "metadata", "namespace"), text_at(raw, "metadata", "name")


def object_text(key: ObjectKey) -> str:
    return "{} {}/{}".format(*key)


def namespaced_key(raw: Raw) -> ObjectKey:
    kind, namespace, name = other_key(raw)
    return kind, namespace or "default", name


class Collector:
    """The objects read so far: the last of each kind, namespace and name, at the position of the first."""

    def __init__(self) -> None:
        self.typed: dict[ObjectKey, KubeObject] = {}
        self.raw: dict[ObjectKey, Raw] = {}
        self._others: dict[object, Raw] = {}
        self._conflicts: dict[str, None] = {}

    def add(self, typed: KubeObject, raw: Raw | None) -> None:
        key = typed.key
        earlier = self.typed.setdefault(key, typed)
        if earlier is not typed:
            self.typed[key] = typed
            # The two Event APIs show the same events, and repeats only raise their counts.
            if earlier != typed and typed.kind != "Event":
                self._conflict({"kind": key[0], "metadata": {"namespace": key[1], "name": key[2]}})
            self.raw.pop(key, None)
        if raw is not None:
            self.raw[key] = raw

    def add_raw(self, key: ObjectKey, raw: Raw) -> None:
        """Add an object that has no model, such as a controller."""
        self._replace(self.raw, key, raw)

    def add_other(self, raw: Raw) -> None:
        named = text_at(raw, "metadata", "name")
        self._replace(self._others, other_key(raw) if named else len(self._others), raw)

    def _replace(self, store: dict[Any, Raw], key: object, raw: Raw) -> None:
        if store.get(key, raw) != raw:
            self._conflict(raw)
        store[key] = raw

    def _conflict(self, raw: Raw) -> None:
        self._conflicts[describe(raw)] = None

    def objects(self, skipped: Iterable[Problem] = ()) -> Objects:
        by_field: dict[str, list[KubeObject]] = {}
        for (kind, _, _), typed in self.typed.items():
            by_field.setdefault(KINDS[kind].field, []).append(typed)
        fields: dict[str, Any] = {name: tuple(found) for name, found in by_field.items()}
        caveats: tuple[Caveat, ...] = ()
        if self._conflicts:
            message = f"Given more than once with different content, so the last is used: {some(self._conflicts)}."
            caveats = (Caveat("DuplicateObject", message),)
        return Objects(
            **fields, raw=self.raw, others=tuple(self._others.values()), skipped=tuple(skipped), caveats=caveats
        )


def some(names: Iterable[str]) -> str:
    """The first few names, and how many more there are."""
    listed = list(names)
    rest = len(listed) - _MOST_NAMED
    return ", ".join(listed[:_MOST_NAMED]) + (f" and {rest} more" if rest > 0 else "")
