"""The model of a canonical object."""

import json
from collections.abc import Callable
from typing import Any, TypeVar

from msgspec import convert

from allocator.cel import compile_condition
from allocator.kube.meta import LabelSelector, LabelSelectorRequirement
from allocator.kube.paths import Raw, dig, text_at
from allocator.kube.placement import Toleration
from allocator.policy.model import (
    PREFERRED,
    REQUIRED,
    RULES,
    TEAM_ANNOTATION,
    Allowed,
    Defaults,
    DeviceRule,
    Policy,
    Principal,
    Required,
    Rules,
    Sections,
    TermEntry,
    TolerationEntry,
)

T = TypeVar("T")


def policy_of(document: Raw, from_snapshot: bool = False) -> Policy:
    spec = document["spec"]
    rules = {RULES[name]: _RULES[name](rule) for name, rule in spec.get("rules", {}).items()}
    return Policy(
        name=document["metadata"]["name"],
        type=spec.get("action", "constraint"),
        priority=spec["priority"],
        enforcement=spec["enforcement"],
        rules=Rules(**rules),
        required=_required(spec.get("required", {})),
        allowed=_allowed(spec.get("allowed", {})),
        default=_defaults(spec.get("default", {})),
        team=text_at(document, "metadata", "annotations", TEAM_ANNOTATION),
        text=json.dumps(document),
        from_snapshot=from_snapshot,
    )


def _each(entries: list[Any] | None, make: Callable[[Any], T]) -> tuple[T, ...] | None:
    return tuple(make(entry) for entry in entries if entry != "") if entries else None


def _as(model: type[T]) -> Callable[[Any], T]:
    return lambda value: convert(value, model)


def _toleration(entry: Raw) -> TolerationEntry:
    value = entry.get("value")
    return convert(entry | {"values": [value] if isinstance(value, str) else value}, TolerationEntry)


def _sections(model: type[T]) -> Callable[[Raw], Sections[T]]:
    places = (REQUIRED, "match"), (PREFERRED, "match"), ("match",)
    return lambda rule: Sections(*(_each(dig(rule, *place), _as(model)) for place in places))


def _pairs(rule: Raw) -> tuple[tuple[str, str], ...] | None:
    if rule["match"] == [""]:
        return ()
    return tuple(pair for entry in rule["match"] for pair in entry.items()) or None


def _required(section: Raw) -> Required:
    return Required(
        tuple(section.get("schedulerNames", ())) or None,
        tuple(section.get("priorityClassNames", ())) or None,
        {key: tuple(values) for key, values in section.get("nodeSelectors", {}).items()},
    )


def _allowed(section: Raw) -> Allowed:
    written = section.get("nodeSelectors")
    by_key = {key: _each(values, str) for key, values in written.items()} if isinstance(written, dict) else {}
    return Allowed(
        _each(section.get("schedulerNames"), str),
        _each(section.get("priorityClassNames"), str),
        by_key if written else None,
        _each(section.get("tolerations"), _toleration),
        _each(section.get("deviceClassNames"), str),
    )


def _defaults(section: Raw) -> Defaults:
    return Defaults(
        section.get("schedulerName", ""),
        section.get("priorityClassName", ""),
        dict(section.get("nodeSelector", {})),
        _each(section.get("tolerations"), _as(Toleration)) or (),
    )


_RULES: dict[str, Callable[[Any], Any]] = {
    "namespaceSelector": _as(LabelSelector),
    "podSelector": _as(LabelSelector),
    "subjects": lambda rule: _each(rule, _as(Principal)),
    "rbacUse": bool,
    "schedulerNames": lambda rule: tuple(rule["match"]),
    "priorityClassNames": lambda rule: tuple(rule["match"]),
    "tolerations": lambda rule: _each(rule["match"], _toleration),
    "nodeSelectors": _pairs,
    "nodeAffinities": _sections(LabelSelectorRequirement),
    "podAffinities": _sections(TermEntry),
    "podAntiAffinities": _sections(TermEntry),
    "crossNamespaceAffinity": bool,
    "devices": _as(DeviceRule),
    "reachableNodes": _as(LabelSelector),
    "condition": compile_condition,
}
