"""The rules of a policy in CEL. Each mirrors its test in `allocator.policy`, and only a condition can fail."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from allocator.kube.meta import LabelSelector, LabelSelectorRequirement
from allocator.policy.export.conditions import as_written, without_missing_fields
from allocator.policy.export.text import FALSE, TRUE, Views, all_of, any_of, literal, negated, one_of
from allocator.policy.model import (
    DEFAULT_SCHEDULER,
    NAME_LABEL,
    Policy,
    Principal,
    Sections,
    TermEntry,
    TolerationEntry,
)
from allocator.policy.selectors import requirements

AUTOMATIC = (
    "t.key in ['node.kubernetes.io/not-ready', 'node.kubernetes.io/unreachable'] && t.operator == 'Exists' "
    "&& t.effect == 'NoExecute' && t.tolerationSeconds != ''"
)
_POD_TERMS = [f"{name}{part}" for name in ("podAffinity", "podAntiAffinity") for part in ("Required", "Preferred")]
_CROSSES = "has(t.namespaceSelector) || has(t.namespaces) && t.namespaces.exists(n, n != request.namespace)"


def matching(policy: Policy, view: Views) -> str:
    """True if every rule is. The dear ones come last, so that they are seldom reached."""
    rules = policy.rules
    parts = [_RULES[name](rule, view) for name, rule in rules.given().items() if name in _RULES]
    if rules.condition:
        parts.append((without_missing_fields if policy.type == "allow" else as_written)(rules.condition, view))
    if rules.rbac_use:
        parts.append(_may_use(policy.name, view))
    return all_of(parts)


def has_label(labels: str, key: str, values: Sequence[str] | None = None) -> str:
    """With None, any value will do."""
    value = TRUE if values is None else one_of(f"{labels}[{literal(key)}]", values)
    return all_of([f"{literal(key)} in {labels}", value])


def toleration_is(**fields: Iterable[str] | None) -> str:
    """Each field of `t` is one of its values. None is any."""
    return all_of(one_of(f"t.{name}", values) for name, values in fields.items() if values is not None)


def seconds(entry: TolerationEntry) -> list[str] | None:
    return None if entry.toleration_seconds is None else [str(entry.toleration_seconds)]


def _selects(selector: LabelSelector, labels: str, view: Views) -> str:
    parts = []
    for each in requirements(selector):
        values = each.values if each.operator in ("In", "NotIn") else None
        if (labels, each.key) == ("namespaceLabels", NAME_LABEL):
            holds = TRUE if values is None else one_of("request.namespace", values)
        else:
            holds = has_label(view(labels), each.key, values)
        parts.append(holds if each.operator in ("In", "Exists") else negated(holds))
    return all_of(parts)


def _subject(principal: Principal, view: Views) -> str:
    prefix = f"system:serviceaccount:{principal.namespace}:" if principal.kind == "ServiceAccount" else ""
    return f"{literal(prefix + principal.name)} in {view('groups' if principal.kind == 'Group' else 'users')}"


def _may_use(name: str, view: Views) -> str:
    check = (
        ".group('policy.k8s.io').resource('schedulingpolicies')"
        f".namespace(request.namespace).name({literal(name)}).check('use').allowed()"
    )
    return any_of([f"authorizer{check}", f"authorizer.serviceAccount(request.namespace, {view('account')}){check}"])


def _tolerations(entries: Sequence[TolerationEntry], view: Views) -> str:
    own = view("tolerations")
    return all_of(_tolerates(entry, own) for entry in entries) if entries else f"{own}.all(t, {AUTOMATIC})"


def _tolerates(entry: TolerationEntry, own: str) -> str:
    values = entry.values or ("",)
    same = toleration_is(
        key=[entry.key],
        operator=[entry.operator or "Equal"],
        value=values,
        effect=[entry.effect],
        tolerationSeconds=seconds(entry),
    )
    return f"{own}.exists(t, {same})" if len(values) == 1 else FALSE


def _node_selectors(pairs: Sequence[tuple[str, str]], view: Views) -> str:
    own = view("nodeSelector")
    return all_of(has_label(own, key, [value] if value else None) for key, value in pairs) if pairs else _empty(own)


def _empty(collection: str) -> str:
    return f"size({collection}) == 0"


def _affinity(name: str, fits: Callable[[Any], str]) -> Callable[[Sections[Any], Views], str]:
    def translate(rule: Sections[Any], view: Views) -> str:
        parts: list[str] = []
        sections = (rule.required, ["Required"]), (rule.preferred, ["Preferred"])
        for entries, places in (*sections, (rule.either, ["Required", "Preferred"])):
            if entries is not None:
                lists = [view(name + place) for place in places]
                found = [any_of(f"{terms}.exists(t, {fits(entry)})" for terms in lists) for entry in entries]
                parts += found or map(_empty, lists)
        return all_of(parts)

    return translate


def _has_expression(wanted: LabelSelectorRequirement, owner: str = "t") -> str:
    values = [part for value in wanted.values for part in ("has(e.values)", f"{literal(value)} in e.values")]
    same = all_of([one_of("e.key", [wanted.key]), one_of("e.operator", [wanted.operator]), *values])
    return f"has({owner}.matchExpressions) && {owner}.matchExpressions.exists(e, {same})"


def _fits_term(entry: TermEntry) -> str:
    parts = [one_of("t.topologyKey", [entry.topology_key])] if entry.topology_key else []
    for wanted in entry.match_expressions:
        ways = [_has_expression(wanted, "t.labelSelector")]
        if wanted.operator == "In" and len(set(wanted.values)) < 2:
            labels = "t.labelSelector.matchLabels"
            ways.append(f"has({labels}) && {has_label(labels, wanted.key, wanted.values or None)}")
        parts += ["has(t.labelSelector)", any_of(ways)]
    return all_of(parts)


def _crossing(wanted: bool, view: Views) -> str:
    crosses = any_of(f"{view(name)}.exists(t, {_CROSSES})" for name in _POD_TERMS)
    return crosses if wanted else negated(crosses)


_RULES: dict[str, Callable[[Any, Views], str]] = {
    "namespaceSelector": lambda rule, view: _selects(rule, "namespaceLabels", view),
    "podSelector": lambda rule, view: _selects(rule, "labels", view),
    "subjects": lambda rule, view: any_of(_subject(each, view) for each in rule),
    "schedulerNames": lambda rule, view: one_of(view("schedulerName"), (name or DEFAULT_SCHEDULER for name in rule)),
    "priorityClassNames": lambda rule, view: one_of(
        view("priorityClassName"), (name or view.default_class for name in rule)
    ),
    "tolerations": _tolerations,
    "nodeSelectors": _node_selectors,
    "nodeAffinities": _affinity("nodeAffinity", _has_expression),
    "podAffinities": _affinity("podAffinity", _fits_term),
    "podAntiAffinities": _affinity("podAntiAffinity", _fits_term),
    "crossNamespaceAffinity": _crossing,
}
TRANSLATED = (*_RULES, "condition", "rbacUse")
