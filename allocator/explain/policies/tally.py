"""Counting the pods of an impact report, by what happens to them and by their owner."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from allocator.kube.paths import Raw, dig, text_at
from allocator.policy import PolicySet
from allocator.policy.outcomes import members
from allocator.policy.raw import items_at
from allocator.policy.standing import Standing

_MOST_GROUPS = 200
_MOST_PODS = 5


@dataclass
class _Group:
    message: str
    count: int = 0
    pods: list[str] = field(default_factory=list)


class Tally:
    def __init__(self, effects: Iterable[str]) -> None:
        self._groups: dict[str, dict[tuple[str, ...], _Group]] = {effect: {} for effect in effects}

    def add(self, effect: str, pod: Raw, policy: str, reason: str, message: Callable[[], str]) -> None:
        """A group's message is that of its first pod."""
        groups, key = self._groups[effect], (*owner_of(pod), policy, reason)
        if key not in groups:
            groups[key] = _Group(message())
        group = groups[key]
        group.count += 1
        if group.count <= _MOST_PODS:
            group.pods.append(text_at(pod, "metadata", "name"))

    def to_dict(self) -> dict[str, Any]:
        return {
            "counts": {effect: sum(each.count for each in groups.values()) for effect, groups in self._groups.items()},
            "groups": {effect: _largest(groups) for effect, groups in self._groups.items()},
            "groupsLeftOut": {effect: max(len(groups) - _MOST_GROUPS, 0) for effect, groups in self._groups.items()},
        }


def _largest(groups: dict[tuple[str, ...], _Group]) -> list[Raw]:
    ordered = sorted(groups.items(), key=lambda item: (-item[1].count, item[0]))
    return [
        {"kind": kind, "namespace": namespace, "name": name, "count": group.count, "pods": group.pods}
        | {"policy": policy or None, "reason": reason, "message": group.message}
        for (namespace, kind, name, policy, reason), group in ordered[:_MOST_GROUPS]
    ]


def owner_of(pod: Raw) -> tuple[str, str, str]:
    """The namespace, kind and name of the pod's controller, or its own. A Deployment stands for its ReplicaSets."""
    metadata = pod.get("metadata")
    namespace, owners = text_at(metadata, "namespace") or "default", items_at(metadata, "ownerReferences")
    if not owners:
        return namespace, "Pod", text_at(metadata, "name")
    owner = next((each for each in owners if dig(each, "controller")), owners[0])
    kind, name, revision = (
        text_at(owner, "kind"),
        text_at(owner, "name"),
        text_at(metadata, "labels", "pod-template-hash"),
    )
    if kind == "ReplicaSet" and revision and name.endswith(f"-{revision}"):
        return namespace, "Deployment", name.removesuffix(f"-{revision}")
    return namespace, kind, name


class Matches:
    """How many pods each policy matches, and for how many that is not known."""

    def __init__(self, policies: PolicySet) -> None:
        self._policies = policies.policies
        self._sure: Counter[int] = Counter()
        self._unsure: Counter[int] = Counter()

    def add(self, standing: Standing) -> None:
        standing.settle()
        unsure = standing.live & (standing.unknown | standing.hidden)
        self._sure[standing.live & ~unsure] += 1
        self._unsure[unsure] += 1

    def to_dict(self) -> dict[str, dict[str, int]]:
        return {"matches": self._by_name(self._sure), "mayMatch": self._by_name(self._unsure)}

    def _by_name(self, masks: Counter[int]) -> dict[str, int]:
        counts = [0] * len(self._policies)
        for mask, times in masks.items():
            for number in members(mask):
                counts[number] += times
        # Where a team's policy has the name of one in the snapshot, the count is the team's.
        pairs = sorted(zip(self._policies, counts, strict=True), key=lambda pair: not pair[0].from_snapshot)
        return {policy.name: count for policy, count in pairs}
