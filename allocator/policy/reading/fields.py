"""A place in a policy as written, and the selectors, expressions, tolerations and lists that can be read there."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

from allocator.kube.paths import Key, Path, Raw
from allocator.kube.validation.field_path import FieldPath, Syntax, quote
from allocator.kube.validation.names import dns_label, label_key, label_value
from allocator.kube.validation.placement import NODE_EFFECTS
from allocator.policy.model import NAME_LABEL
from allocator.values.prose import did_you_mean, suggest

Fault = tuple[Path, str]
_TYPES = {str: "text", bool: "true or false", int: "a number", float: "a fraction", list: "a list", dict: "a mapping"}
_GONE = "is from an early draft of the proposal and is gone from its final text"
_WITHDRAWN = {
    "bindingMode": f"{_GONE}; bind a policy with the rules `subjects`, `rbacUse` or `namespaceSelector`",
    "affinities": f"{_GONE}; use `nodeAffinities`, `podAffinities` or `podAntiAffinities` under `rules`",
    "keys": f"{_GONE}; write one entry for each `key`",
    "operators": f"{_GONE}; write one entry for each `operator`",
}
_PREFIXED = (
    "is from the first draft of the proposal, whose review withdrew the `allowed` prefix; leaving a field out "
    "forbade everything there and restricts nothing here, so write the policy anew under `spec.allowed`"
)
SET_OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist")
TOLERATION_OPERATORS = ("Equal", "Exists", "Gt", "Lt")
# The proposal's review wrote these. They load, and a lint says that no pod has them.
_REVIEW_OPERATORS = ("In", "NotIn", "Nin")
_SELECTOR_FIELDS = ("matchLabels", "matchExpressions", "matchNames")


class Field(FieldPath):
    """A field of a policy. No schema has checked it, so each way of reading it also checks its type."""

    def child(self, step: str | int, value: Any = None) -> Field:
        return Field(value, (*self.path, step), self.review)

    @property
    def empty(self) -> bool:
        return self.value is None or self.value == [] or self.value == {}

    def holds(self, wanted: type, advice: str = "") -> bool:
        """Whether the value is of this type; a fault if it is not."""
        if type(self.value) is not wanted:
            self.fail(f"must be {_TYPES[wanted]}, not {_TYPES.get(type(self.value), 'null')}{advice}")
        return type(self.value) is wanted

    def fields(
        self, names: Collection[str], spellings: Mapping[str, str] | None = None, hints: Mapping[str, str] | None = None
    ) -> dict[str, Field]:
        """A field for each of `names`, whether written or not. Any other that is written is a fault."""
        found: dict[str, Field] = {}
        if not self.empty and self.holds(dict):
            for written, value in self.value.items():
                name, child = (spellings or {}).get(written, written), self.child(written, value)
                if name in found:
                    child.fail(f"`{found[name].path[-1]}` and `{written}` are two spellings of one field; keep one")
                elif name in names:
                    found[name] = child
                else:
                    child.fail(f"unknown field {quote(written)}{_advice(written, names, hints or {})}")
        return {name: found[name] if name in found else self.child(name) for name in names}

    def items(self) -> list[Field]:
        if self.empty or not self.holds(list, "; start each item with `- `"):
            return []
        return [self.child(index, item) for index, item in enumerate(self.value)]

    def one_or_more(self) -> list[Field]:
        return self.items() if self.empty or isinstance(self.value, list) else [self]

    def pairs(self, keys: Syntax) -> Iterator[tuple[str, Field]]:
        if not self.empty and self.holds(dict):
            for key, value in self.value.items():
                child = self.child(Key(key), value)
                child.check(keys, text=key)
                yield key, child

    def string(self, syntax: Syntax | None = None) -> str:
        """The text, which may be empty. Null is no text: it would read as `""`, which has a meaning."""
        if not self.holds(str, "" if isinstance(self.value, list | dict) else "; put the value in quotes"):
            return ""
        if syntax:
            self.check_if_set(syntax)
        return self.text

    def optional_text(self, syntax: Syntax | None = None) -> str:
        return "" if self.value is None else self.string(syntax)

    def required_text(self, syntax: Syntax | None = None) -> str:
        if self.value in (None, ""):
            self.require()
        return self.optional_text(syntax)

    def texts(self, syntax: Syntax | None = None) -> list[str]:
        return list(dict.fromkeys(item.string(syntax) for item in self.one_or_more()))

    def choice(self, choices: Collection[str], hints: Mapping[str, str] | None = None) -> str:
        """One of `choices`, or empty."""
        text = self.optional_text()
        if not text or text in choices:
            return text
        if text.startswith("<"):
            self.choose(*choices, advice="; replace the placeholder with one of them")
        else:
            self.choose(*choices, advice=f"; it {_GONE}: {hints[text]}" if hints and text in hints else "")
        return ""

    def flag(self) -> bool | None:
        advice = "; write it without quotes" if isinstance(self.value, str) else ""
        return bool(self.value) if not self.empty and self.holds(bool, advice) else None

    def number(self, least: int = -(2**63)) -> int | None:
        if self.value is None or not self.holds(int):
            return None
        if not least <= self.value < 2**63:
            self.fail(f"must be at least {least}" if self.value < least else "does not fit a 64-bit number")
        return int(self.value)


def _advice(written: str, names: Collection[str], hints: Mapping[str, str]) -> str:
    if written in hints:
        return f"; {hints[written]}"
    if written in _WITHDRAWN:
        return f"; it {_WITHDRAWN[written]}"
    if written.startswith("allowed") and written[7:8].isupper():
        return f"; it {_PREFIXED}"
    return did_you_mean(written, names) or f"; the fields here are {', '.join(f'`{name}`' for name in names)}"


def present(**values: Any) -> Raw:
    """Those of the values that say something. False and 0 do."""
    return {name: value for name, value in values.items() if value not in (None, "", [], {})}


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
    return {key: value.string(label_value) for key, value in field.pairs(label_key)}


def expression(field: Field, operators: Sequence[str] = SET_OPERATORS, static: bool = False) -> Raw:
    """A `static` one is compared with a pod's own, so `In` without values fits any `In` on its key."""
    parts = field.fields(["key", "operator", "values"])
    key = parts["key"].required_text(label_key)
    operator = "Nin" if static and parts["operator"].value == "Nin" else parts["operator"].choice(operators)
    values = parts["values"].texts(label_value)
    if parts["operator"].value in (None, ""):
        parts["operator"].choose(*operators, required=True)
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
