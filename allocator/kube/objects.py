"""The typed objects of one input."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from allocator.kube.core import Event, Namespace, Node, Pod, RuntimeClass
from allocator.kube.paths import Raw, text_at
from allocator.kube.problems import Caveat, Problem
from allocator.kube.provenance import CollectionRecord
from allocator.kube.resource import DeviceClass, DeviceTaintRule, ResourceClaim, ResourceClaimTemplate, ResourceSlice


@dataclass(frozen=True)
class Objects:
    """Objects by kind, in input order.

    `raw` maps kind, namespace and name to the object as written, for those that a fix may patch.
    `others` holds, untyped, the objects of Kueue, Karpenter and scheduling policies, and the other kinds that are read.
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
            found.setdefault(raw["kind"], []).append(raw)
        return found


def other_key(raw: Raw) -> tuple[str, str, str]:
    return raw["kind"], text_at(raw, "metadata", "namespace"), text_at(raw, "metadata", "name")
