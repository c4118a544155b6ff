"""Removes from an object what may hold a secret and cannot bear on scheduling."""

from __future__ import annotations

import re
from typing import Any

from allocator.kube.kinds import KINDS, RESOURCE_GROUP, is_for_later_stage
from allocator.kube.paths import Raw, text_at
from allocator.kube.reading.text import MAX_DEPTH, TOO_DEEP, Unreadable

# What a container runs and is given, in its own fields and in those of its probes and hooks.
_PRIVATE = frozenset({"env", "envFrom", "command", "args", "httpHeaders"})
# Maps whose keys are the user's: a label may well be called `env`.
_FREE_KEYS = frozenset({"labels", "matchLabels", "nodeSelector", "nodeLabels"})
_DEVICE_KINDS = frozenset(name for name, kind in KINDS.items() if kind.has_group(RESOURCE_GROUP))
_COPIES_OF_THE_OBJECT = re.compile(r"last-?applied|kapp\.k14s\.io/original|cattle\.io/applied", re.IGNORECASE)


def is_secret(value: Any) -> bool:
    """Whether this is a Secret, or a kubeconfig that was picked up by mistake."""
    kind = text_at(value, "kind").lower()
    return kind == "secret" or (kind == "config" and "users" in value)


def redact(raw: Raw) -> Raw:
    """The object without environments, commands, arguments, last-applied annotations and managed fields.

    `raw` is left as it is, and may share parts with the result.
    """
    kind = text_at(raw, "kind")
    if kind not in _DEVICE_KINDS and (kind == "Workload" or not is_for_later_stage(raw)):
        redacted: Raw = _redact(raw, False, 0)
        return redacted
    # These hold no containers, and a key such as `env` in a rule or an opaque parameter is part of the answer.
    redacted = {key: value if key in ("spec", "status") else _redact(value, False, 1) for key, value in raw.items()}
    spec = raw.get("spec")
    if isinstance(spec, dict) and "metadata" in spec:
        redacted["spec"] = spec | {"metadata": _redact(spec["metadata"], False, 2)}
    return redacted


def _redact(value: Any, in_container: bool, depth: int) -> Any:
    if depth > MAX_DEPTH:
        raise Unreadable(TOO_DEEP)
    if isinstance(value, list):
        return [_redact(item, in_container, depth + 1) for item in value]
    if not isinstance(value, dict):
        return value
    in_container = in_container or "image" in value
    dropped = ("managedFields", "data", "stringData") if is_secret(value) else ("managedFields",)
    kept = {}
    for key, item in value.items():
        if key in dropped or (key in _PRIVATE and (in_container or isinstance(item, list))):
            continue
        if key == "annotations" and isinstance(item, dict):
            item = {name: text for name, text in item.items() if not _COPIES_OF_THE_OBJECT.search(name)}
        elif isinstance(item, dict | list) and key not in _FREE_KEYS:
            item = _redact(item, in_container or key.lower().endswith(("container", "containers")), depth + 1)
        kept[key] = item
    return kept
