"""A whole SchedulingPolicy in canonical form."""

from contextlib import suppress
from functools import cache
from typing import Any

import yaml

from allocator.kube.kinds import header_fault
from allocator.kube.paths import Path, Raw, dig, text_at
from allocator.kube.reading.entries import Place, plain
from allocator.kube.reading.text import Unreadable
from allocator.kube.reading.yaml_text import YamlReader, walk
from allocator.kube.validation.field_path import ValidationState, quote
from allocator.kube.validation.names import label_key
from allocator.policy.model import API_VERSION, ENFORCEMENTS, KIND, PRIORITIES, RULES, STABLE_RULES, TEAM_ANNOTATION
from allocator.policy.reading.fields import Fault, Field, labels, present
from allocator.policy.reading.rules import SECTIONS, SPELLINGS, read_inside_out, read_rules, read_section
from allocator.values.prose import did_you_mean

LEGACY_VERSION = "extensions/valpha1"
TEAM_PRIORITY = "a team's policy must have priority `default`; `cluster` and `exception` are for admins"
_VERSIONS = (API_VERSION, "policy/v1alpha1", LEGACY_VERSION)
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_LONGEST_NAME = 253
_METADATA = (
    "name", "labels", "annotations", "namespace", "generateName", "uid", "resourceVersion", "generation", "selfLink",
    "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds", "managedFields", "ownerReferences",
    "finalizers",
)  # fmt: skip
_SPEC = ("priority", "action", "enforcement", "rules", *SECTIONS)
_UNDER_SPEC = dict.fromkeys(_SPEC, "it belongs under `spec`; check the indentation")
_UNDER_RULES = dict.fromkeys((*RULES, *SPELLINGS), "it belongs under `spec.rules`; check the indentation")
_OLD_ACTIONS = {name: f"remove `action`, and list the fields under `spec.{name}`" for name in ("required", "default")}


class Repeats:
    """The keys that a file writes twice. Each file is read once more, when it is first asked about."""

    def __init__(self) -> None:
        self._in_file = cache(_repeated)

    def faults(self, place: Place) -> list[Fault]:
        """Those of the object at this place."""
        depth = len(place.path)
        paths = self._in_file(place.reader) if isinstance(place.reader, YamlReader) else ()
        return [
            (path[depth:], f"`{str(path[-1])[:80]}` is written twice, and the first would be lost; merge the two")
            for path in paths
            if path[:depth] == place.path and len(path) > depth
        ]


def _repeated(reader: YamlReader) -> list[Path]:
    seen: set[Path] = set()
    twice: dict[Path, None] = {}
    with suppress(yaml.YAMLError, Unreadable):  # The first reading reports the file's own fault.
        for path, _, _ in walk(reader.data, lambda _: True, reader.unseparated):
            if path in seen and "<<" not in path:
                twice[path] = None
            seen.add(path)
    return [path for path in twice if path[:-1] not in twice]


def canonical(raw: Any) -> tuple[Raw, list[Fault]]:
    """The canonical object, which means nothing if there are faults."""
    try:
        top = Field(plain(raw), (), ValidationState())
    except Unreadable as error:
        return {}, [((), error.message)]
    if fault := _header_fault(top.value):
        return {}, [fault]
    parts = top.fields(["apiVersion", "kind", "metadata", "spec", "status"], hints=_UNDER_SPEC)
    metadata = _metadata(parts["metadata"])
    spec = _spec(parts["spec"])
    if parts["apiVersion"].value == LEGACY_VERSION and "action" in spec:
        parts["apiVersion"].fail(f"`{LEGACY_VERSION}` is accepted for constraint policies only; use `{API_VERSION}`")
    if text_at(metadata, "annotations", TEAM_ANNOTATION) and spec["priority"] != "default":
        parts["spec"].child("priority").fail(TEAM_PRIORITY)
    return {"apiVersion": API_VERSION, "kind": KIND, "metadata": metadata, "spec": spec}, [
        *dict.fromkeys(top.review.faults)
    ]


def faults(raw: Any) -> list[tuple[Path, str]]:
    """All that is wrong with one policy."""
    return canonical(raw)[1]


def _header_fault(raw: Any) -> Fault | None:
    kind, version = text_at(raw, "kind"), text_at(raw, "apiVersion")
    if not kind:
        return header_fault(raw, stored=False, example=KIND)
    if kind != KIND:
        return ("kind",), f"expected a {KIND}, not {quote(kind)}{did_you_mean(kind, [KIND])}"
    if version not in _VERSIONS:
        found = f"{quote(version)} does not serve {KIND}" if version else "`apiVersion` is missing"
        return ("apiVersion",), f"{found}; write `apiVersion: {API_VERSION}`"
    return None


def _metadata(field: Field) -> Raw:
    parts = field.fields(_METADATA)
    annotations = {
        key: value.string()
        for key, value in parts["annotations"].pairs(lambda key: label_key(key.lower()))
        if key != _LAST_APPLIED
    }
    return present(name=parts["name"].required_text(_name), labels=labels(parts["labels"]), annotations=annotations)


def _name(text: str) -> str | None:
    """What Kubernetes asks of any object's name. That it be a DNS name is only a lint."""
    if len(text) > _LONGEST_NAME:
        return f"has {len(text)} characters; at most {_LONGEST_NAME} are allowed"
    if text in (".", "..") or not text.isprintable() or any(each in text for each in "/%"):
        return "is not a valid name; use letters, digits, `-` and `.`"
    return None


def _spec(field: Field) -> Raw:
    inside_out = dig(field.value, "nodeSelectors")
    legacy = isinstance(inside_out, dict) and bool(inside_out.keys() & SECTIONS)
    known = len(field.review.faults)
    parts = field.fields((*_SPEC, *(["nodeSelectors"] if legacy else [])), hints=_UNDER_RULES)
    misspelt = len(field.review.faults) > known
    sections = {name: read_section(name, parts[name]) for name in SECTIONS if parts[name].value is not None}
    if legacy:
        read_inside_out(parts["nodeSelectors"], sections)
    rules, written = read_rules(parts["rules"])
    decides = parts["action"].value not in (None, "")
    if decides and sections:
        parts["action"].fail(f"a policy has an `action` or constraints, not both; move `{next(iter(sections))}` out")
    elif not decides and not sections and not misspelt:
        field.fail("needs an `action` (allow or deny), or at least one of `required`, `allowed` and `default`")
    if sections.get("required") or sections.get("default"):
        for name in rules:
            if name not in STABLE_RULES:
                written[name].fail(
                    f"a policy with `required` or `default` may use only the rules {', '.join(STABLE_RULES)}, "
                    "which filling in cannot change"
                )
    head = present(
        priority=parts["priority"].choice(PRIORITIES, {"user": "use `default`"}) or "default",
        action=parts["action"].choice(("allow", "deny"), _OLD_ACTIONS),
        enforcement=parts["enforcement"].choice(ENFORCEMENTS) or "enforce",
        rules=rules,
    )
    ordered = {name: sections[name] for name in SECTIONS if name in sections}
    return head | (present(**ordered) or ordered)
