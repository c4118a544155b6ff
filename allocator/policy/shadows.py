"""Policies that the walk can never get to with a pod that they match."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from allocator.kube.meta import LabelSelector
from allocator.policy.lints import never_matches
from allocator.policy.model import DeviceRule, Policy, Sections
from allocator.policy.selectors import implies
from allocator.policy.sets import PolicySet
from allocator.policy.settings import Settings


def shadows(policies: PolicySet, settings: Settings) -> Iterator[Policy | None]:
    """For each policy, the first before it that provably ends the walk for every pod that it matches."""
    deciding: list[tuple[Policy, dict[str, object]]] = []
    for policy in policies:
        own = policy.rules.given()
        covering = (
            earlier
            for earlier, rules in deciding
            if rules.keys() <= own.keys() and all(_implied(name, own[name], rule) for name, rule in rules.items())
        )
        yield None if any(never_matches(policy.rules)) else next(covering, None)
        if ends_walk(policy, settings):
            deciding.append((policy, own))


def ends_walk(policy: Policy, settings: Settings) -> bool:
    """Whether a pod that matches goes no further."""
    if policy.type == "allow" and policy.team and settings.no_match_action == "deny":
        return False
    return policy.enforced and policy.type != "constraint"


def _implied(name: str, narrow: Any, wide: Any) -> bool:
    if name == "rbacUse":  # Each policy has grants of its own.
        return False
    if name == "condition":
        return bool(narrow.text == wide.text)
    if isinstance(wide, LabelSelector):
        return implies(narrow, wide)
    if name in ("schedulerNames", "priorityClassNames", "subjects"):
        return set(narrow) <= set(wide)
    if isinstance(wide, Sections):
        parts = ("required", "preferred", "either")
        return all(_has_all(getattr(narrow, part), getattr(wide, part)) for part in parts)
    if isinstance(wide, DeviceRule):
        return bool(narrow.min_count >= wide.min_count and replace(narrow, min_count=wide.min_count) == wide)
    return _has_all(narrow, wide) if isinstance(wide, tuple) else bool(narrow == wide)


def _has_all(narrow: tuple[object, ...] | None, wide: tuple[object, ...] | None) -> bool:
    if wide is None or narrow == wide:
        return True
    return bool(narrow and wide and set(wide) <= set(narrow))
