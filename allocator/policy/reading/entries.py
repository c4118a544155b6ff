"""The parts that rules and constraints are made of: selectors, expressions, tolerations and lists."""

from collections.abc import Callable, Sequence
from typing import Any

from allocator.kube.paths import Raw
from allocator.kube.validation.names import dns_label, label_key, label_value
from allocator.kube.validation.placement import NODE_EFFECTS
from allocator.policy.model import NAME_LABEL
from allocator.policy.reading.fields import Field, present
from allocator.values.prose import suggest

SET_OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist")
TOLERATION_OPERATORS = ("Equal", "Exists", "Gt", "Lt")
# The proposal's review wrote these. They load, and a lint says that no pod has them.
_REVIEW_OPERATORS = ("In", "NotIn", "Nin")
_SELECTOR_FIELDS = ("matchLabels", "matchExpressions", "matchNames")


def listed_in(rule: Field) -> list[Field]:
    """The entries of `{match: [...]}`, of a list that holds only that, or of a bare list."""
    value = rule.value
    if isinstance(value, list) and len(value) == 1 and isinstance(value[0], dict) and "match" in value[0]:
        rule = rule.items()[0]
    if isinstance(rule.value, dict):
        rule = rule.fields(["match"])["match"]
    return rule.one_or_more()


def entries(items: Sequence[Field], read: Callable[[Field], Any]) -> list[Any]:
    """Each item read, or `[""]`."""
    if [item.value for item in items] == [""]:
        return [""]
    for item in items:
        if item.value == "":
            item.fail('`""` means that the pod leaves the field unset, so it must be the only entry')
    return [read(item) for item in items if item.value != "" and item.holds(dict)]


def labels(field: Field) -> dict[str, str]:
    return {key: value.text(label_value) for key, value in field.pairs(label_key)}


def expression(field: Field, operators: Sequence[str] = SET_OPERATORS, static: bool = False) -> Raw:
    """A `static` one is compared with a pod's own, so `In` without values fits any `In` on its key."""
    parts = field.fields(["key", "operator", "values"])
    key = parts["key"].required_text(label_key)
    operator = "Nin" if static and parts["operator"].value == "Nin" else parts["operator"].choice(operators)
    values = parts["values"].texts(label_value)
    if parts["operator"].value in (None, ""):
        parts["operator"].fail(f"`operator` is required; use one of {', '.join(operators)}")
    elif operator in ("In", "NotIn") and not values and not static:
        parts["values"].fail(f"{operator} needs at least one value")
    elif operator in ("Exists", "DoesNotExist") and values:
        parts["values"].fail(f"{operator} takes no values; remove them, or use In or NotIn")
    return present(key=key, operator=operator, values=values)


def expressions(field: Field, static: bool = False) -> list[Raw]:
    return [expression(item, static=static) for item in field.items() if item.holds(dict)]


def selector(field: Field, of_namespaces: bool = False) -> Raw:
    """A standard label selector, a list of expressions, or a plain map of labels."""
    if isinstance(field.value, list):
        return present(matchExpressions=expressions(field))
    if isinstance(field.value, dict) and not any(map(_is_selector_field, field.value)):
        return present(matchLabels=labels(field))
    hint = {"matchNames": "only a `namespaceSelector` takes names; select by a label here"}
    parts = field.fields(_SELECTOR_FIELDS[: 2 + of_namespaces], hints=hint)
    found = expressions(parts["matchExpressions"])
    if of_namespaces and (names := parts["matchNames"].texts(dns_label)):
        found.append({"key": NAME_LABEL, "operator": "In", "values": names})
    return present(matchLabels=labels(parts["matchLabels"]), matchExpressions=found)


def _is_selector_field(key: str) -> bool:
    """A misspelt one must not pass for a label."""
    return key == "match" or (key[:1] in "mM" and suggest(key, _SELECTOR_FIELDS) is not None and "/" not in key)


def toleration(field: Field, in_rule: bool = False) -> Raw:
    parts = field.fields(["key", "operator", "value", "effect", "tolerationSeconds"], {"effects": "effect"})
    written = parts["operator"].value
    operator = written if in_rule and written in _REVIEW_OPERATORS else parts["operator"].choice(TOLERATION_OPERATORS)
    effects = parts["effect"].one_or_more()
    if len(effects) > 1:
        parts["effect"].fail("takes one effect; write one entry for each")
    values = sorted(parts["value"].texts(label_value))
    found = present(key=parts["key"].optional_text(label_key), operator=operator)
    if values:
        found["value"] = values[0] if len(values) == 1 else values
    effect = effects[0].choice(NODE_EFFECTS) if effects else ""
    return found | present(effect=effect, tolerationSeconds=parts["tolerationSeconds"].number())
