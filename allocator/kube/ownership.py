"""Finds the objects of a what-if that a controller made from another object of it, as in an export of a namespace."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from allocator.kube.collecting import ObjectKey
from allocator.kube.headers import is_known
from allocator.kube.paths import dig, text_at
from allocator.kube.workloads import WORKLOAD_KINDS

# A claim that merely has a pod as its owner may be one that the pod names.
_MADE_FOR_A_POD = ("resource.kubernetes.io/pod-claim-name", "resource.kubernetes.io/extended-resource-claim")


class Owners:
    """The workloads of an input."""

    def __init__(self, objects: Iterable[Any]) -> None:
        self._keys = {
            _key(raw, text_at(raw, "kind"), text_at(raw, "metadata", "name")) for raw in objects if _runs(raw)
        }

    def made(self, raw: Any) -> bool:
        """Whether this pod, controller or claim comes from one of them, and so would count twice."""
        references = dig(raw, "metadata", "ownerReferences")
        if not isinstance(references, list) or not (_runs(raw) or _is_generated_claim(raw)):
            return False
        return any(
            dig(owner, "controller") is True
            and text_at(owner, "kind") != raw["kind"]
            and _key(raw, text_at(owner, "kind"), text_at(owner, "name")) in self._keys
            for owner in references
        )


def _key(raw: Any, kind: str, name: str) -> ObjectKey:
    return kind, text_at(raw, "metadata", "namespace") or "default", name


def _runs(raw: Any) -> bool:
    return text_at(raw, "kind") in WORKLOAD_KINDS and is_known(raw)


def _is_generated_claim(raw: Any) -> bool:
    marks = (dig(raw, "metadata", "annotations", name) for name in _MADE_FOR_A_POD)
    return text_at(raw, "kind") == "ResourceClaim" and any(marks)
