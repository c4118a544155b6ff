"""`spec.rules` in canonical form. A rule that matches every pod for being empty is dropped."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from allocator.cel import CompileError, compile_condition
from allocator.kube.paths import Raw
from allocator.kube.validation.names import dns_label, dns_subdomain, label_key
from allocator.policy.model import PREFERRED, REQUIRED, RULES
from allocator.policy.reading.entries import (
    SET_OPERATORS,
    entries,
    expression,
    expressions,
    labels,
    listed_in,
    selector,
    toleration,
)
from allocator.policy.reading.fields import Field, present

CLASS_SPELLINGS = {"priorityClasseNames": "priorityClassNames", "priorityClasseName": "priorityClassNames"}
SPELLINGS = {"namespaces": "namespaceSelector"} | CLASS_SPELLINGS
_MISPLACED = dict.fromkeys(
    ("action", "priority", "enforcement", "required", "allowed", "default"),
    "it belongs under `spec`, beside `rules`; check the indentation",
)
_SECTIONS = (REQUIRED, PREFERRED, "match")
_Read = Callable[[Field], Any]


def read_rules(field: Field) -> tuple[Raw, dict[str, Field]]:
    """The canonical rules, and where each was written."""
    parts = field.fields(RULES, SPELLINGS, _MISPLACED)
    return present(**{name: _READERS[name](part) for name, part in parts.items() if not part.empty}), parts


def _names(rule: Field) -> Raw:
    return present(match=list(dict.fromkeys(item.text(dns_subdomain) for item in listed_in(rule))))


def _list_of(read: _Read) -> _Read:
    return lambda rule: present(match=entries(listed_in(rule), read))


def _sections_of(read: _Read) -> _Read:
    def sections(rule: Field) -> Raw:
        value = rule.value
        if isinstance(value, list) and len(value) == 1 and isinstance(value[0], dict) and value[0].keys() & _SECTIONS:
            rule = rule.items()[0]
        if not isinstance(rule.value, dict):
            return present(match=entries(listed_in(rule), read))
        parts = rule.fields(_SECTIONS)
        named = {name: _list_of(read)(parts[name]) for name in (REQUIRED, PREFERRED)}
        return present(**named, match=entries(parts["match"].one_or_more(), read))

    return sections


def _node_expression(entry: Field) -> Raw:
    return expression(entry, (*SET_OPERATORS, "Gt", "Lt"), static=True)


def _term(entry: Field) -> Raw:
    parts = entry.fields(["topologyKey", "matchExpressions"])
    return present(
        topologyKey=parts["topologyKey"].optional_text(label_key),
        matchExpressions=expressions(parts["matchExpressions"], static=True),
    )


def _subject(entry: Field) -> Raw:
    parts = entry.fields(["kind", "name", "namespace", "apiGroup"])
    kind, namespace = parts["kind"].choice(("User", "Group", "ServiceAccount")), parts["namespace"]
    if parts["kind"].value in (None, ""):
        parts["kind"].fail("`kind` is required; use User, Group or ServiceAccount")
    if kind == "ServiceAccount":
        name = parts["name"].required_text(dns_subdomain)
        return present(kind=kind, name=name, namespace=namespace.required_text(dns_label))
    if kind and namespace.value:
        namespace.fail(f"a {kind} has no namespace; add a `namespaceSelector` rule to limit the policy to one")
    return present(kind=kind, name=parts["name"].required_text())


def _devices(rule: Field) -> Raw:
    parts = rule.fields(["classNames", "adminAccess", "allocationMode", "toleratesTaintKeys", "minCount"])
    found = present(
        classNames=parts["classNames"].texts(dns_subdomain),
        adminAccess=parts["adminAccess"].flag(),
        allocationMode=parts["allocationMode"].choice(("ExactCount", "All")),
        toleratesTaintKeys=parts["toleratesTaintKeys"].texts(lambda key: None if key == "*" else label_key(key)),
        minCount=parts["minCount"].number(1),
    )
    if "" in found.get("classNames", ()) and found != {"classNames": [""]} and "" in _written(parts["classNames"]):
        parts["classNames"].fail('`""` means that the pod requests no device, so nothing else may stand beside it')
    # With only empty fields it still asks for a device, which `{}` would not.
    return found or {"minCount": 1}


def _written(field: Field) -> list[Any]:
    return field.value if isinstance(field.value, list) else [field.value]


def _condition(rule: Field) -> str:
    if not rule.holds(str, "; put the expression in quotes"):
        return ""
    text = rule.text()
    if not text.strip():
        rule.fail("is blank; write an expression, or remove the rule")
    else:
        try:
            compile_condition(text)
        except CompileError as error:
            rule.fail(f"does not compile, at character {error.offset + 1}: {error.message}")
    return text


_READERS: dict[str, _Read] = {
    "namespaceSelector": lambda rule: selector(rule, of_namespaces=True),
    "podSelector": selector,
    "subjects": lambda rule: [_subject(entry) for entry in listed_in(rule) if entry.holds(dict)],
    "rbacUse": lambda rule: rule.flag() or None,
    "schedulerNames": _names,
    "priorityClassNames": _names,
    "tolerations": _list_of(lambda entry: toleration(entry, in_rule=True)),
    "nodeSelectors": _list_of(labels),
    "nodeAffinities": _sections_of(_node_expression),
    "podAffinities": _sections_of(_term),
    "podAntiAffinities": _sections_of(_term),
    "crossNamespaceAffinity": Field.flag,
    "devices": _devices,
    "reachableNodes": selector,
    "condition": _condition,
}
