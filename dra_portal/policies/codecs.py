"""How the editor's form writes a part of a policy on one line.

`show` takes the part as `splicing.plain` reads it, and raises `ValueError` if the line could not hold all of it.
`read` takes a line that is not blank, and raises `ValueError` with advice.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

_W = r"""[^\s,=:()|!"']+"""
_WORD = re.compile(_W)
_UNSET = '""'
_COMMA = re.compile(r",(?![^(]*\))")
_REQUIREMENT = re.compile(
    rf"(?P<not>!)\s*(?P<absent>{_W})|(?P<key>{_W})(?:\s*(?P<sign>!=|==?)\s*(?P<value>{_W})?"
    r"|\s+(?P<operator>(?i:in|notin))\s*\((?P<values>[^()]*)\))?"
)
_TOLERATION = re.compile(rf"(?P<key>{_W})(?:=(?P<value>{_W}))?(?::(?P<effect>{_W}))?")
_SUBJECT = re.compile(r"(?P<kind>User|Group):(?P<name>[^\s,]+)|ServiceAccount:(?P<namespace>[^\s,/]+)/([^\s,]+)")
MAX_LINE = 5000


@dataclass(frozen=True)
class Codec:
    show: Callable[[Any], str]
    read: Callable[[str], Any]


def _of_type(value: Any, kind: type) -> Any:
    if not isinstance(value, kind):
        raise ValueError(value)
    return value


def _word(value: Any) -> str:
    if not _WORD.fullmatch(_of_type(value, str)):
        raise ValueError(value)
    return str(value)


def _parts(line: str) -> list[str]:
    return [part.strip() for part in _COMMA.split(line) if part.strip()]


def _match(pattern: re.Pattern[str], part: str, example: str) -> re.Match[str]:
    if found := pattern.fullmatch(part):
        return found
    raise ValueError(f"{part} is not written like {example}.")


def _entries(value: Any) -> list[Any]:
    """A list rule, in the canonical spelling or the bare one."""
    return list(_of_type(value["match"] if isinstance(value, dict) and list(value) == ["match"] else value, list))


def _listed(show: Callable[[Any], str], read: Callable[[str], Any]) -> Codec:
    return Codec(
        lambda value: ", ".join(_UNSET if each == "" else show(each) for each in _entries(value)),
        lambda line: ["" if part == _UNSET else read(part) for part in _parts(line)],
    )


def _read_name(part: str) -> str:
    return _match(_WORD, part, "a name. Put commas between names")[0]


def _show_line(value: Any) -> str:
    if not _of_type(value, str).isprintable():
        raise ValueError(value)
    return str(value)


def _read_count(line: str) -> int:
    return int(_match(re.compile("[0-9]{1,9}"), line, "a whole number")[0])


def _show_requirement(expression: Any) -> str:
    key, operator = _word(_of_type(expression, dict).get("key")), expression.get("operator")
    values = ", ".join(map(_word, _of_type(expression.get("values") or [], list)))
    if expression.keys() <= {"key", "operator", "values"}:
        if operator in ("In", "NotIn") and values:
            return f"{key} {operator.lower()} ({values})"
        if operator in ("Exists", "DoesNotExist") and not values:
            return key if operator == "Exists" else f"!{key}"
    raise ValueError(expression)


def _show_labels(labels: Any) -> str:
    return ", ".join(f"{_word(k)}={'' if v == '' else _word(v)}" for k, v in _of_type(labels, dict).items())


def _show_selector(selector: Any) -> str:
    if isinstance(selector, list):
        selector = {"matchExpressions": selector}
    if not _of_type(selector, dict).keys() <= {"matchLabels", "matchExpressions"}:
        selector = {"matchLabels": selector}
    expressions = map(_show_requirement, _of_type(selector.get("matchExpressions") or [], list))
    return ", ".join(filter(None, [_show_labels(selector.get("matchLabels") or {}), *expressions]))


def _read_selector(line: str) -> dict[str, Any]:
    labels: dict[str, str] = {}
    expressions = []
    for part in _parts(line):
        found = _match(_REQUIREMENT, part, "key=value, key in (a, b), key notin (a), key or !key")
        key, value = found["key"] or found["absent"], found["value"] or ""
        if found["operator"]:
            operator = "In" if found["operator"].lower() == "in" else "NotIn"
            expressions.append({"key": key, "operator": operator, "values": NAMES.read(found["values"])})
        elif found["sign"] == "!=" or (found["sign"] and key in labels):
            expressions.append({"key": key, "operator": "NotIn" if found["sign"] == "!=" else "In", "values": [value]})
        elif found["sign"]:
            labels[key] = value
        else:
            expressions.append({"key": key, "operator": "DoesNotExist" if found["not"] else "Exists"})
    return {key: part for key, part in (("matchLabels", labels), ("matchExpressions", expressions)) if part}


def _read_labels(line: str) -> dict[str, str]:
    selector = _read_selector(line)
    if "matchExpressions" in selector:
        raise ValueError("Write each key once, as key=value.")
    return dict(selector.get("matchLabels", {}))


def _show_choices(choices: Any) -> str:
    """Selector keys, each with the values that it may have."""
    operators = ((key, "In" if _of_type(v, list) else "Exists", v) for key, v in _of_type(choices, dict).items())
    return ", ".join(
        _show_labels({key: values[0]})
        if len(values) == 1
        else _show_requirement({"key": key, "operator": operator, "values": values})
        for key, operator, values in operators
    )


def _read_choices(line: str) -> dict[str, list[str]]:
    selector = _read_selector(line)
    choices = {key: [value] for key, value in selector.get("matchLabels", {}).items()}
    for each in selector.get("matchExpressions", []):
        if each["operator"] not in ("In", "Exists") or each["key"] in choices:
            raise ValueError("Write each key once, as key=value, key in (a, b), or key for any value.")
        choices[each["key"]] = each.get("values", [])
    return choices


def _show_pair(entry: Any) -> str:
    if len(_of_type(entry, dict)) != 1:
        raise ValueError(entry)
    return _show_labels(entry)


def _exactly(show: Callable[[dict[str, Any]], str], read: Callable[[str], Any]) -> Codec:
    """A list of mappings, each shown only if reading that gives it back."""

    def checked(entry: Any) -> str:
        if read(shown := show(_of_type(entry, dict))) != entry:
            raise ValueError(entry)
        return shown

    return _listed(checked, read)


def _show_toleration(entry: dict[str, Any]) -> str:
    signs = (("", "key"), ("=", "value"), (":", "effect"))
    return "".join(f"{sign}{entry[field]}" for sign, field in signs if field in entry)


def _read_pattern(part: str) -> dict[str, str]:
    found = _match(_TOLERATION, part, "key, key=value or key=value:NoSchedule")
    return {field: value for field, value in found.groupdict().items() if value}


def _read_toleration(part: str) -> dict[str, str]:
    entry = _read_pattern(part)
    return entry if "value" in entry else {"key": entry["key"], "operator": "Exists"} | entry


def _show_subject(entry: dict[str, Any]) -> str:
    namespace = f"{entry['namespace']}/" if "namespace" in entry else ""
    return f"{entry.get('kind')}:{namespace}{entry.get('name')}"


def _read_subject(part: str) -> dict[str, str]:
    found = _match(_SUBJECT, part, "User:name, Group:name or ServiceAccount:namespace/name")
    if found["kind"]:
        return {"kind": found["kind"], "name": found["name"]}
    return {"kind": "ServiceAccount", "namespace": found["namespace"], "name": found[4]}


LINE = Codec(_show_line, str)
TEXT = Codec(lambda value: _of_type(value, str).strip(), str)
COUNT = Codec(_word, _read_count)
FLAG = Codec(_word, lambda line: line == "true")
NAMES = _listed(_word, _read_name)
SELECTOR = Codec(_show_selector, _read_selector)
LABELS = Codec(_show_labels, _read_labels)
PAIRS = _listed(_show_pair, _read_labels)
CHOICES = Codec(_show_choices, _read_choices)
TOLERATIONS = _exactly(_show_toleration, _read_toleration)
TOLERATION_PATTERNS = _exactly(_show_toleration, _read_pattern)
SUBJECTS = _exactly(_show_subject, _read_subject)
