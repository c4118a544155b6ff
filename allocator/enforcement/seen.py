"""Namespaces, claims and templates that the webhook has reviewed since the snapshot, and the pods that name them.

An object that was reviewed may never be stored: its name may be taken, or another webhook may refuse it. So a name can
have several versions, the snapshot's among them, and a pod must pass with each.
"""

import math
from collections import ChainMap
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any, NamedTuple

from allocator.enforcement.review import Review
from allocator.kube import load_objects
from allocator.kube.core import Namespace
from allocator.kube.manifests import CLAIM_KINDS
from allocator.kube.meta import KubeObject
from allocator.kube.paths import Raw
from allocator.kube.resource import ResourceClaim, ResourceClaimTemplate
from allocator.policy.cluster_info import ClusterInfo
from allocator.policy.raw import map_at, placement_of

_MOST_COMBINATIONS = 64
_FIELDS = {"Namespace": "namespaces", "ResourceClaim": "claims", "ResourceClaimTemplate": "templates"}


class Seen(NamedTuple):
    """What one review left to remember, redacted. The caller keeps it under its `key`.

    It is `before_snapshot` if it was reviewed before the snapshot was taken.
    """

    key: str
    document: Raw
    before_snapshot: bool = False


class ObjectName(NamedTuple):
    """An object that a pod depends on. `reference` is `namespace/name`, or the name of a namespace."""

    kind: str
    reference: str

    @property
    def key(self) -> str:
        return f"{self.kind} {self.reference}"

    @property
    def key_of_pods(self) -> str:
        return f"Pods of {self.key}"


def review_keys(review: Any, mode: str) -> list[str]:
    """The keys of the `Seen` entries that bear on a review. Raises InputError as `admission_review` does."""
    asked = Review(review, mode)
    if asked.stored_kind in CLAIM_KINDS:
        return [name_of_object(asked).key_of_pods, ObjectName("Namespace", asked.namespace).key]
    return [name.key for name in names_in(asked.object, asked.namespace)] if asked.policed else []


def name_of_object(asked: Review) -> ObjectName:
    kind = asked.stored_kind
    return ObjectName(kind, asked.name if kind == "Namespace" else f"{asked.namespace}/{asked.name}")


def names_in(pod: Any, namespace: str) -> list[ObjectName]:
    """The pod's namespace, then its claims and templates."""
    names = [ObjectName("Namespace", namespace)]
    for entry in placement_of({"resourceClaims": map_at(pod, "spec").get("resourceClaims") or []}).resource_claims:
        for kind, name in zip(
            CLAIM_KINDS, (entry.resource_claim_name, entry.resource_claim_template_name), strict=True
        ):
            names += [ObjectName(kind, f"{namespace}/{name}")] if name else []
    return list(dict.fromkeys(names))


def decoded(document: Raw) -> KubeObject | None:
    objects = load_objects([document])
    return next(iter((*objects.namespaces, *objects.claims, *objects.templates)), None)


def with_object(around: ClusterInfo, name: ObjectName, version: KubeObject | None) -> ClusterInfo:
    """The surroundings with this version of an object; with None, without the object."""
    field = _FIELDS[name.kind]
    changed: dict[str, Any] = {field: ChainMap({name.reference: version}, getattr(around, field))}
    return around._replace(**changed)


def possible_cluster_infos(
    around: ClusterInfo, names: Sequence[ObjectName], seen: Sequence[Seen]
) -> Iterator[ClusterInfo]:
    """One for each combination of versions, the newest first. `seen` is oldest first."""
    versions = {name: found for name in names if (found := _versions(around, name, seen))}
    if math.prod(map(len, versions.values())) > _MOST_COMBINATIONS:
        versions = {name: [None] if found[1:] else found for name, found in versions.items()}
    for combination in product(*versions.values()):
        possible = around
        for name, version in zip(versions, combination, strict=True):
            possible = with_object(possible, name, version)
        yield possible


def _versions(around: ClusterInfo, name: ObjectName, seen: Sequence[Seen]) -> list[KubeObject | None]:
    """Empty if the snapshot's is the only one. A snapshot that has the object outdates what was reviewed before."""
    stored = getattr(around, _FIELDS[name.kind]).get(name.reference)
    since = [each.document for each in seen if each.key == name.key and not (stored and each.before_snapshot)]
    if len(since) > _MOST_COMBINATIONS:
        return [None]
    found = [*map(decoded, reversed(since)), *([stored] if stored and since else [])]
    return list({_essence(each): each for each in found}.values())


def _essence(version: KubeObject | None) -> str:
    if isinstance(version, Namespace):
        return repr((sorted(version.metadata.labels.items()), sorted(version.metadata.annotations.items())))
    return repr(version.spec if isinstance(version, ResourceClaim | ResourceClaimTemplate) else None)
