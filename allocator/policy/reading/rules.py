"""Reads a policy's rules and constraints."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from allocator.cel import CompileError, compile_condition
from allocator.kube.paths import Raw
from allocator.kube.validation.names import dns_label, dns_subdomain, label_key, label_value
from allocator.policy.model import PREFERRED, REQUIRED, RULES
from allocator.policy.reading.fields import (
    SET_OPERATORS,
    Field,
    entries,
    expression,
    expressions,
    labels,
    listed_in,
    present,
    selector,
    toleration,
)

CLASS_SPELLINGS = {"priorityClasseNames": "priorityClassNames", "priorityClasseName": "priorityClassNames"}
SPELLINGS = {"namespaces": "namespaceSelector"} | CLASS_SPELLINGS
_MISPLACED = dict.fromkeys(
    ("action", "priority", "enforcement", "required", "allowed", "default"),
    "it belongs under `spec`, beside `rules`; check the indentation",
)
_SECTIONS = (REQUIRED, PREFERRED, "match")
_Read = Callable[[Field], Any]
_AFFINITIES = dict.fromkeys(
    ("affinity", "nodeAffinities", "podAffinities", "podAntiAffinities"),
    "affinities cannot be constrained; deny what the pod can reach with the rule `reachableNodes`",
)


def read_rules(field: Field) -> tuple[Raw, dict[str, Field]]:
    """The canonical rules, and where each was written."""
    parts = field.fields(RULES, SPELLINGS, _MISPLACED)
    return present(**{name: _READERS[name](part) for name, part in parts.items() if not part.empty}), parts


def _names(rule: Field) -> Raw:
    return present(match=list(dict.fromkeys(item.string(dns_subdomain) for item in listed_in(rule))))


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
    text = rule.string()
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


def _distinct_names(field: Field) -> list[str]:
    return list(dict.fromkeys(item.string(dns_subdomain) for item in listed_in(field)))


def _name(field: Field) -> str:
    return field.optional_text(dns_subdomain)


def _values_by_key(field: Field) -> dict[str, list[str]]:
    return {key: values.texts(label_value) for key, values in field.pairs(label_key)}


def _real_toleration(entry: Field) -> Raw:
    """A default goes into pods, so the API server must accept it."""
    found = toleration(entry)
    exists = found.get("operator") == "Exists"
    if isinstance(found.get("value"), list):
        entry.child("value").fail("a pod's toleration has one value; write one entry for each")
    elif exists and found.get("value"):
        entry.child("value").fail("operator Exists takes no value; remove `value`, or use Equal")
    if "key" not in found and not exists:
        entry.fail("a toleration without a key needs `operator: Exists`")
    if "tolerationSeconds" in found and found.get("effect") != "NoExecute":
        entry.child("effect").fail("must be NoExecute when `tolerationSeconds` is set")
    return present(**found)


SECTIONS: dict[str, dict[str, Callable[[Field], Any]]] = {
    "required": {
        "schedulerNames": _distinct_names,
        "priorityClassNames": _distinct_names,
        "nodeSelectors": _values_by_key,
    },
    "allowed": {
        "schedulerNames": _distinct_names,
        "priorityClassNames": _distinct_names,
        "nodeSelectors": lambda field: [""] if field.value == [""] else _values_by_key(field),
        "tolerations": lambda field: entries(listed_in(field), toleration),
        "deviceClassNames": _distinct_names,
    },
    "default": {
        "schedulerName": _name,
        "priorityClassName": _name,
        "nodeSelector": labels,
        "tolerations": lambda field: [_real_toleration(entry) for entry in field.items() if entry.holds(dict)],
    },
}


def read_section(name: str, field: Field) -> Raw:
    spellings = {"priorityClasseName": "priorityClassName"} if name == "default" else CLASS_SPELLINGS
    parts = field.fields(SECTIONS[name], spellings, _AFFINITIES)
    return present(**{key: SECTIONS[name][key](part) for key, part in parts.items() if not part.empty})


def read_inside_out(field: Field, sections: dict[str, Raw]) -> None:
    """Add the review's `spec.nodeSelectors.{required, allowed, default}` to the sections."""
    for name, part in field.fields(SECTIONS).items():
        key = "nodeSelector" if name == "default" else "nodeSelectors"
        if part.value is None:
            continue
        if key in sections.setdefault(name, {}):
            part.fail(f"this and `spec.{name}.{key}` are two spellings of one field; keep one")
        sections[name] |= present(**{key: SECTIONS[name][key](part)})
