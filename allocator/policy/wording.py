"""Policies and their parts in plain words."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from allocator.kube.labels import requirement_text, selector_text
from allocator.kube.meta import LabelSelector
from allocator.kube.placement import Toleration
from allocator.policy.lints import requirements
from allocator.policy.model import (
    NAME_LABEL,
    Allowed,
    DeviceRule,
    Policy,
    Principal,
    Sections,
    TermEntry,
    TolerationEntry,
)
from allocator.values.prose import agree, listed, plural

_OPENINGS = {
    "deny": {"enforce": "Denies", "warn": "Warns about", "audit": "Records"},
    "allow": {"enforce": "Allows", "warn": "Would allow", "audit": "Would allow"},
}
_MODES = {
    "enforce": "",
    "warn": "; it only warns, and changes nothing",
    "audit": "; it only records, and changes nothing",
}
_LONGEST_CONDITION = 120


def summary(policy: Policy) -> str:
    """One sentence on what a policy does."""
    clauses = [_RULES[name](rule) for name, rule in policy.rules.given().items()]
    where = clauses.pop(0) if policy.rules.namespace_selector else ""
    pods = " ".join(filter(None, ["pods", where, f"that {listed(clauses, 15)}" if clauses else ""]))
    if policy.type != "constraint":
        return f"{_OPENINGS[policy.type][policy.enforcement]} {'every pod' if pods == 'pods' else pods}."
    effects = listed([*_requires(policy), *_permits(policy.allowed), *_defaults(policy)], 15) or "restricts nothing"
    return f"For {'every pod' if pods == 'pods' else pods}, {effects}{_MODES[policy.enforcement]}."


def any_of(names: Iterable[str]) -> str:
    return listed((name or "none" for name in names), 5, "or")


def toleration_text(toleration: Toleration | TolerationEntry) -> str:
    value = toleration.value if isinstance(toleration, Toleration) else ",".join(toleration.values or ())
    operator = "" if toleration.operator in ("", "Equal") else f" ({toleration.operator})"
    seconds = "" if toleration.toleration_seconds is None else f" for {toleration.toleration_seconds} s"
    effect = f":{toleration.effect}" if toleration.effect else ""
    return f"{toleration.key or 'any key'}{'=' if value else ''}{value}{effect}{operator}{seconds}"


def pair_text(pair: tuple[str, str]) -> str:
    return f"{pair[0]}={pair[1]}" if pair[1] else pair[0]


def entry_text(entry: Any) -> str:
    if not isinstance(entry, TermEntry):
        return requirement_text(entry)
    over = f" over {entry.topology_key}" if entry.topology_key else ""
    on = f" on {', '.join(map(requirement_text, entry.match_expressions))}" if entry.match_expressions else ""
    return f"a term{on}{over}" if on or over else "any term"


def principal_text(principal: Principal) -> str:
    if principal.kind == "ServiceAccount":
        return f"service account {principal.namespace}/{principal.name}"
    return f"{principal.kind.lower()} {principal.name}"


def devices_text(rule: DeviceRule) -> str:
    """What sets the devices of a rule apart, with a space in front."""
    keys = rule.tolerates_taint_keys
    parts = [
        f" of class {any_of(rule.class_names)}" if rule.class_names else "",
        "" if rule.admin_access is None else f" with{'' if rule.admin_access else 'out'} admin access",
        f" in mode {rule.allocation_mode}" if rule.allocation_mode else "",
        f" tolerating {'a taint' if '*' in keys else any_of(keys)}" if keys else "",
    ]
    return "".join(parts)


def _namespaces(selector: LabelSelector) -> str:
    each = requirements(selector)
    named = [set(one.values) for one in each if one.key == NAME_LABEL and one.operator == "In"]
    rest = ", ".join(requirement_text(one) for one in each if one.key != NAME_LABEL or one.operator != "In")
    names = sorted(set.intersection(*named)) if named else []
    if named and not names:
        return "in no namespace"
    head = f"in {agree(len(names), 'namespace', 'namespaces')} {listed(names, 5)}" if named else "in namespaces"
    return f"{head} with {rest}" if rest else head


def _affinity(noun: str) -> Callable[[Sections[Any]], str]:
    def text(rule: Sections[Any]) -> str:
        sections = ("required ", rule.required), ("preferred ", rule.preferred), ("", rule.either)
        parts = [
            f"a {kind}{noun} with {listed(map(entry_text, entries))}" if entries else f"no {kind}{noun}"
            for kind, entries in sections
            if entries is not None
        ]
        return f"have {listed(parts)}"

    return text


def _devices(rule: DeviceRule) -> str:
    if rule.wants_none:
        return "request no device"
    count = "a device" if rule.min_count == 1 else f"at least {plural(rule.min_count, 'device')}"
    return f"request {count}{devices_text(rule)}"


def _condition(text: str) -> str:
    line = " ".join(text.split())
    return f"meet the condition {line if len(line) <= _LONGEST_CONDITION else line[:_LONGEST_CONDITION] + '…'}"


def _classes(names: tuple[str, ...]) -> str:
    return "have no priority class" if names == ("",) else f"have priority class {any_of(names)}"


_RULES: dict[str, Callable[[Any], str]] = {
    "namespaceSelector": _namespaces,
    "podSelector": lambda rule: f"are labelled {selector_text(rule)}",
    "subjects": lambda rule: f"come from {any_of(map(principal_text, rule))}",
    "rbacUse": lambda _: "come from someone who may use this policy",
    "schedulerNames": lambda rule: f"use scheduler {any_of(name or 'default-scheduler' for name in rule)}",
    "priorityClassNames": _classes,
    "tolerations": lambda rule: f"tolerate {listed(map(toleration_text, rule)) or 'no taint'}",
    "nodeSelectors": lambda rule: f"select {listed(map(pair_text, rule))}" if rule else "have no node selector",
    "nodeAffinities": _affinity("node affinity"),
    "podAffinities": _affinity("pod affinity"),
    "podAntiAffinities": _affinity("pod anti-affinity"),
    "crossNamespaceAffinity": lambda rule: f"have {'an' if rule else 'no'} affinity to pods of other namespaces",
    "devices": _devices,
    "reachableNodes": lambda rule: f"could land on a node with {selector_text(rule)}",
    "condition": lambda rule: _condition(rule.text),
}


def _selected(key: str, values: tuple[str, ...] | None) -> str:
    return f"{key}={any_of(values)}" if values else key


def _requires(policy: Policy) -> Iterator[str]:
    required = policy.required
    for noun, names in ("scheduler", required.scheduler_names), ("priority class", required.priority_class_names):
        if names:
            yield f"requires {noun} {any_of(names)}"
    if required.node_selectors:
        yield f"requires node selector {listed(_selected(*each) for each in required.node_selectors.items())}"


def _permits(allowed: Allowed) -> Iterator[str]:
    selectors, tolerations = allowed.node_selectors, allowed.tolerations
    lists: dict[str, Iterable[str] | None] = {
        "scheduler": allowed.scheduler_names,
        "priority class": allowed.priority_class_names,
        "node selector": selectors and [_selected(*each) for each in selectors.items() if each[1] != ()],
        "toleration": None if tolerations is None else map(toleration_text, tolerations),
        "device class": allowed.device_class_names,
    }
    for noun, names in lists.items():
        if names is not None:
            yield f"permits only {noun} {text}" if (text := any_of(names)) else f"permits no {noun} of the pod's choice"


def _defaults(policy: Policy) -> Iterator[str]:
    default = policy.default
    values = {
        "scheduler": default.scheduler_name,
        "priority class": default.priority_class_name,
        "node selector": listed(map(pair_text, default.node_selector.items())),
        "toleration": listed(map(toleration_text, default.tolerations)),
    }
    if filled := [f"{noun} {value}" for noun, value in values.items() if value]:
        yield f"fills in {listed(filled)}"
