"""`required`, `allowed` and `default` in canonical form."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from allocator.kube.paths import Raw
from allocator.kube.validation.names import dns_subdomain, label_key, label_value
from allocator.policy.reading.entries import entries, labels, listed_in, toleration
from allocator.policy.reading.fields import Field, present
from allocator.policy.reading.rules import CLASS_SPELLINGS

_AFFINITIES = dict.fromkeys(
    ("affinity", "nodeAffinities", "podAffinities", "podAntiAffinities"),
    "affinities cannot be constrained; deny what the pod can reach with the rule `reachableNodes`",
)


def _names(field: Field) -> list[str]:
    return list(dict.fromkeys(item.text(dns_subdomain) for item in listed_in(field)))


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
    "required": {"schedulerNames": _names, "priorityClassNames": _names, "nodeSelectors": _values_by_key},
    "allowed": {
        "schedulerNames": _names,
        "priorityClassNames": _names,
        "nodeSelectors": lambda field: [""] if field.value == [""] else _values_by_key(field),
        "tolerations": lambda field: entries(listed_in(field), toleration),
        "deviceClassNames": _names,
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
