"""A snapshot's controllers, and the pods that each of them owns."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Iterator
from functools import cached_property

import msgspec

from allocator.kube import Objects
from allocator.kube.core import Pod
from allocator.kube.kinds import CONTROLLER_KINDS, kind_of, qualified_kind
from allocator.kube.meta import LabelSelector
from allocator.kube.objects import ObjectKey, namespaced_key
from allocator.kube.paths import Raw, dig, list_at, text_at

_MEMBER_LABELS = {"jobset.sigs.k8s.io/jobset-name": "JobSet", "leaderworkerset.sigs.k8s.io/name": "LeaderWorkerSet"}
_SPREAD_BY = ("ReplicaSet", "StatefulSet", "ReplicationController")


def owner_of(pod: Pod) -> ObjectKey | None:
    """Its controller. A trimmed dump may lack the `controller` field."""
    owners = pod.metadata.owner_references
    owner = next((each for each in owners if each.controller), owners[0]) if owners else None
    if owner is None or owner.kind == "Node":
        return None
    return qualified_kind(owner.api_version, owner.kind), pod.metadata.namespace, owner.name


def selector_at(raw: Raw) -> LabelSelector | None:
    """The `spec.selector` of a controller or a Service; None if it has none that can be read."""
    written = dig(raw, "spec", "selector")
    try:
        is_plain = raw["kind"] in ("Service", "ReplicationController")
        return msgspec.convert({"matchLabels": written} if is_plain else written, LabelSelector)
    except msgspec.ValidationError:
        return None


class Controllers:
    """Who owns what. A controller that the snapshot lacks is still known by name from its pods."""

    def __init__(self, objects: Objects) -> None:
        self._objects = objects
        self._origin: Controllers | None = None
        self._gone: frozenset[int] = frozenset()

    def without(self, pods: Iterable[Pod]) -> Controllers:
        """The same controllers, once these pods are deleted."""
        twin = copy.copy(self)
        twin._origin, twin._gone = self._origin or self, self._gone.union(map(id, pods))
        return twin

    @cached_property
    def pods_by_owner(self) -> dict[ObjectKey, list[Pod]]:
        found: dict[ObjectKey, list[Pod]] = {}
        for pod in self._objects.pods:
            for key in _named_by(pod):
                found.setdefault(key, []).append(pod)
        return found

    @cached_property
    def by_key(self) -> dict[ObjectKey, Raw]:
        kinds = (*CONTROLLER_KINDS, "ReplicationController")
        return {namespaced_key(raw): raw for kind in kinds for raw in self._objects.of_kind(kind)}

    @cached_property
    def _parents(self) -> dict[ObjectKey, ObjectKey]:
        return {
            key: (kind_of(owner), key[1], text_at(owner, "name"))
            for key, raw in self.by_key.items()
            for owner in list_at(raw, "metadata", "ownerReferences")
            if dig(owner, "controller")
        }

    @cached_property
    def children(self) -> dict[ObjectKey, list[ObjectKey]]:
        """The controllers that each one has made."""
        found: dict[ObjectKey, list[ObjectKey]] = {}
        for child, parent in self._parents.items():
            found.setdefault(parent, []).append(child)
        return found

    def top_owner(self, key: ObjectKey) -> ObjectKey:
        """The controller itself, if nothing owns it."""
        seen = {key}
        while key in self._parents and self._parents[key] not in seen:
            key = self._parents[key]
            seen.add(key)
        return key

    def top_owner_of(self, pod: Pod) -> ObjectKey | None:
        owner = owner_of(pod)
        top = owner and self.top_owner(owner)
        if top is None or top in self.by_key:
            return top
        return self.top_owner([*_named_by(pod)][-1]) if top == owner or top[0] == "Pod" else top

    def pods_of(self, key: ObjectKey) -> list[Pod]:
        """Those of a controller and of the controllers below it, finished ones included. A pod's is itself."""
        found: dict[ObjectKey, Pod] = {}
        keys, by_owner = [key], (self._origin or self).pods_by_owner
        for each in keys:
            found |= {pod.key: pod for pod in by_owner.get(each, ()) if id(pod) not in self._gone}
            keys += (child for child in self.children.get(each, ()) if child not in keys)
        return list(found.values())

    def spread_selectors(self, pod: Pod) -> Iterator[LabelSelector]:
        """Those of the Services that select a pod and of its controller, by which the scheduler spreads it."""
        for service in self._objects.in_namespace("Service", pod.namespace):
            selector = selector_at(service)
            if selector and selector.match_labels.items() <= pod.metadata.labels.items():
                yield selector
        owner = owner_of(pod)
        if owner and owner[0] in _SPREAD_BY and owner in self.by_key and (selector := selector_at(self.by_key[owner])):
            yield selector


def _named_by(pod: Pod) -> Iterator[ObjectKey]:
    """The keys of a pod and of the workloads that it belongs to, from the bottom up, as far as the pod itself tells."""
    namespace, labels = pod.metadata.namespace, pod.metadata.labels
    yield "Pod", namespace, pod.metadata.name
    if pod.metadata.owner_references and (owner := owner_of(pod)):
        yield owner
        if owner[0] == "ReplicaSet" and ("pod-template-hash" in labels or not labels):  # a trimmed dump has none
            yield "Deployment", namespace, owner[2].rpartition("-")[0]
    if labels:
        yield from ((kind, namespace, labels[label]) for label, kind in _MEMBER_LABELS.items() if label in labels)
