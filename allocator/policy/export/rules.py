"""The rules of a policy in CEL. Each mirrors its test in `allocator.policy`, and only a condition can fail.

CEL cannot catch an error, and an admission policy has one `failurePolicy` for all its expressions. An allow whose
condition fails must be skipped whatever that is, so its reads are guarded: it is false where a field is missing.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import Any

from allocator.cel import Condition
from allocator.cel.parser import parse
from allocator.cel.syntax import Node
from allocator.kube.meta import LabelSelector, LabelSelectorRequirement
from allocator.policy.export.text import FALSE, TRUE, Views, all_of, any_of, literal, negated, one_of
from allocator.policy.lints import requirements
from allocator.policy.model import (
    DEFAULT_SCHEDULER,
    NAME_LABEL,
    Policy,
    Principal,
    Sections,
    TermEntry,
    TolerationEntry,
)

_LONGEST = 50_000  # an API server parses 100,000 characters at most
_NAMESPACE = "{'apiVersion': dyn('v1'), 'kind': dyn('Namespace'), 'metadata': dyn(namespaceObject.metadata)}"
AUTOMATIC = (
    "t.key in ['node.kubernetes.io/not-ready', 'node.kubernetes.io/unreachable'] && t.operator == 'Exists' "
    "&& t.effect == 'NoExecute' && t.tolerationSeconds != ''"
)
_POD_TERMS = [f"{name}{part}" for name in ("podAffinity", "podAntiAffinity") for part in ("Required", "Preferred")]
_CROSSES = "has(t.namespaceSelector) || has(t.namespaces) && t.namespaces.exists(n, n != request.namespace)"


def as_written(condition: Condition, view: Views) -> str:
    return _in_scope(_plain(condition), condition, view)


def without_missing_fields(condition: Condition, view: Views) -> str:
    """True exactly where the condition is. Where that fails for a missing field, key or element, this is false."""
    return _in_scope(_guarded(condition), condition, view)


def _plain(condition: Condition) -> str:
    text = f"({condition.text}\n)" if "//" in condition.text else f"({condition.text})"  # it may end in a comment
    return text if condition.typed else f"({text} ? true : false)"


def _in_scope(text: str, condition: Condition, view: Views) -> str:
    """An API server's `request` and `namespaceObject` are typed and hold more than ours, so ours shadow them."""
    if "request" in condition.variables:
        user = f"{{'username': dyn({view('requester')}), 'groups': dyn({view('requesterGroups')})}}"
        text = f"[dyn({{'userInfo': {user}}})].all(request, {text})"
    if "namespaceObject" in condition.variables:
        text = f"[dyn({_NAMESPACE})].all(namespaceObject, {text})"
    return text


@lru_cache(maxsize=1024)
def _guarded(condition: Condition) -> str:
    try:
        return _Guards(condition.text).gives(parse(condition.text), True)
    except (OverflowError, RecursionError):
        return _plain(condition)


class _Guards:
    """The writer of a condition's guards. Raises OverflowError once it has written too much."""

    def __init__(self, text: str) -> None:
        self._text, self._written = text, 0

    def gives(self, node: Node, result: bool) -> str:
        """True if the node evaluates to `result`."""
        if node.kind == "logic":
            join = all_of if (node.name == "&&") == result else any_of
            return join([self.gives(each, result) for each in node.args])
        if node.is_call("!"):
            return self.gives(node.args[0], not result)
        if node.kind == "choice":
            return any_of(all_of([taken, self.gives(branch, result)]) for taken, branch in self._branches(node))
        if _is_quantifier(node):
            name = "all" if (node.name == "all") == result else "exists"
            return all_of([self.evaluates(node.args[0]), self._loop(node, name, self.gives(node.args[1], result))])
        return all_of([self.evaluates(node), f"({self._of(node)} ? {str(result).lower()} : {str(not result).lower()})"])

    def evaluates(self, node: Node) -> str:
        """False only if the node fails."""
        if node.kind == "logic" or _is_quantifier(node):
            return any_of([self.gives(node, True), self.gives(node, False)])
        if node.kind == "choice":
            return any_of(all_of([taken, self.evaluates(branch)]) for taken, branch in self._branches(node))
        if node.kind == "loop" or node.is_call("or", "orValue"):
            return all_of([self.evaluates(node.args[0]), self._each_evaluates(node)])
        return all_of([*map(self.evaluates, node.args), self._is_there(node)])

    def _each_evaluates(self, node: Node) -> str:
        body = self.evaluates(node.args[1]) if node.name in ("filter", "map", "exists_one") else TRUE
        return TRUE if body == TRUE else self._loop(node, "all", body)

    def _is_there(self, node: Node) -> str:
        if not (node.kind == "select" or node.is_call("[]")) or not _is_input(node.args[0]):
            return TRUE
        owner = self._of(node.args[0])
        if node.kind == "select":
            return f"has({self._of(node, bare=True)})"
        key = node.args[1]
        if isinstance(key.value, str):
            return f"{self._of(key)} in {owner}"
        return f"(type(dyn({owner})) != list || size({owner}) > {key.value})" if type(key.value) is int else TRUE

    def _branches(self, node: Node) -> list[tuple[str, Node]]:
        test, then, otherwise = node.args
        return [(self.gives(test, True), then), (self.gives(test, False), otherwise)]

    def _loop(self, node: Node, name: str, body: str) -> str:
        return f"{self._of(node.args[0])}.{name}({', '.join(each.name for each in node.variables)}, {body})"

    def _of(self, node: Node, bare: bool = False) -> str:
        text = self._text[slice(*node.span)]
        self._written += len(text) + 20
        if self._written > _LONGEST:
            raise OverflowError
        return text if bare or node.kind in ("ident", "select", "literal") else f"({text})"


def _is_quantifier(node: Node) -> bool:
    return node.kind == "loop" and node.name in ("all", "exists")


def _is_input(node: Node) -> bool:
    """Whether it is a plain path from a variable. Steps from an optional value do not fail."""
    while node.kind == "select" or node.is_call("[]"):
        node = node.args[0]
    return node.kind == "ident"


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
