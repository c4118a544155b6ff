"""What rules need to know of a cluster."""

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from allocator.kube import Objects
from allocator.kube.core import Namespace
from allocator.kube.paths import text_at
from allocator.kube.resource import ResourceClaim, ResourceClaimTemplate
from allocator.policy.identity import Grant
from allocator.policy.reach import Reach


class PriorityClass(NamedTuple):
    value: int
    name: str
    preemption_policy: str
    global_default: bool


class ClusterInfo(NamedTuple):
    """What policies read of a cluster.

    Claims and templates are by `namespace/name`. `serving` gives the DeviceClass behind an extended resource.
    `missing_kinds` are those that the cluster may have and the snapshot lacks.
    """

    namespaces: Mapping[str, Namespace]
    claims: Mapping[str, ResourceClaim]
    templates: Mapping[str, ResourceClaimTemplate]
    serving: Mapping[str, str]
    priority_classes: Mapping[str, PriorityClass]
    default_class: str
    grants: list[Grant] | None
    reach: Reach
    missing_kinds: Collection[str] = ()


def priority_classes(objects: Objects) -> dict[str, PriorityClass]:
    return {each.name: each for each in _priority_classes(objects)}


def default_class(objects: Objects) -> str:
    """The `globalDefault` class, or nothing. Of several, the API server takes the lowest."""
    return next((each.name for each in sorted(_priority_classes(objects)) if each.global_default), "")


def _priority_classes(objects: Objects) -> Iterator[PriorityClass]:
    for raw in objects.of_kind("PriorityClass"):
        value = raw.get("value") or 0
        if type(value) is int:
            preemption = text_at(raw, "preemptionPolicy") or "PreemptLowerPriority"
            yield PriorityClass(value, text_at(raw, "metadata", "name"), preemption, raw.get("globalDefault") is True)
