"""The typed objects of one input."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from allocator.kube.core import Event, Namespace, Node, Pod, RuntimeClass
from allocator.kube.problems import Caveat, Problem
from allocator.kube.resource import DeviceClass, DeviceTaintRule, ResourceClaim, ResourceClaimTemplate, ResourceSlice


@dataclass(frozen=True)
class Objects:
    """Objects by kind, in input order.

    `raw` maps kind, namespace and name to the object as written, for those that a fix may patch.
    `others` holds the untyped objects of Kueue, Karpenter and scheduling policies.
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
