"""Reduces an object to the fields of the allow-list in `kept_fields`. Any other field may hold a secret."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Sequence
from functools import lru_cache
from typing import Any

from allocator.cel.paths import EVERY, PRESENCE
from allocator.kube.core import EXPLAINED_EVENTS, EXPLAINED_WAITS, REDACTED, is_rejection
from allocator.kube.kept_fields import ANNOTATIONS, kept_shapes
from allocator.kube.kinds import CONTROLLER_KINDS, KINDS, is_kept_untyped, is_known, kind_of
from allocator.kube.paths import Raw, dig, list_at, text_at
from allocator.kube.provenance import is_record
from allocator.kube.reading.entries import Entry, read_entries
from allocator.kube.reading.text import MAX_DEPTH, TOO_DEEP, Unreadable
from allocator.kube.schema.shapes import OPEN, api_shapes

Redactor = Callable[[Any], Any]
_COPIES_OF_THE_OBJECT = re.compile(r"last-?applied|kapp\.k14s\.io/original|cattle\.io/applied", re.IGNORECASE)
_KUEUE_CONFIGURATION = "config.kueue.x-k8s.io/"


def is_secret(value: Any) -> bool:
    """Whether this is a Secret, or a kubeconfig that was picked up by mistake."""
    kind = text_at(value, "kind").lower()
    return kind == "secret" or (kind == "config" and "users" in value)


def is_copy_of_object(annotation: str) -> bool:
    """Such an annotation holds every field of its object. It is dropped, even if an admin lists it."""
    return bool(_COPIES_OF_THE_OBJECT.search(annotation))


def redact(raw: Raw, annotations: Collection[str] | None = ()) -> Raw:
    """The object as a snapshot keeps it. `raw` is left as it is, and may share parts with the result.

    `annotations` are further keys whose values are kept. None keeps them all, for an object that stays in memory.
    """
    kind, header = kind_of(raw), {key: _scalar(raw[key]) for key in ("apiVersion", "kind") if key in raw}
    redactor = _redactors(None if annotations is None else frozenset(annotations))
    is_typed = kind in KINDS and KINDS[kind].model is not None and is_known(raw)
    is_used = kind in kept_shapes() and (is_typed or is_kept_untyped(raw))
    shape = "CollectionRecord" if is_record(raw) else kind if is_used else "NameOnly"
    try:
        kept: Raw = header | redactor.of(shape)(raw)
    except RecursionError:
        raise Unreadable(TOO_DEEP) from None
    if kind == "ConfigMap" and is_kept_untyped(raw):
        kept["data"] = {name: text for name, text in raw["data"].items() if _is_kueue_configuration(text, raw)}
    elif is_typed and kind == "Event" and text_at(raw, "reason") not in EXPLAINED_EVENTS:
        kept |= {key: REDACTED for key in ("message", "note") if kept.get(key)}
    elif is_typed and kind == "Pod":
        _redact_pod_messages(kept)
    elif shape in CONTROLLER_KINDS:
        _redact_conditions(kept, but="ReplicaFailure")
        if kind == "ReplicaSet" and dig(kept, "spec", "replicas") == 0:  # an old revision
            kept["spec"].pop("template", None)
    return kept


def redact_part(value: Any, shape: str) -> Any:
    """A part of an object, such as an `OpaqueDeviceConfiguration`."""
    return _redactors(frozenset()).of(shape)(value)


def _redact_pod_messages(pod: Raw) -> None:
    """Once a container has run, the kubelet's messages may quote what it or a probe printed."""
    _redact_conditions(pod, but="PodScheduled")
    message = text_at(pod, "status", "message")
    if message and not is_rejection(text_at(pod, "status", "reason"), message):
        pod["status"]["message"] = REDACTED
    for field in ("containerStatuses", "initContainerStatuses"):
        for waiting in (dig(each, "state", "waiting") for each in list_at(pod, "status", field)):
            if dig(waiting, "message") and text_at(waiting, "reason") not in EXPLAINED_WAITS:
                waiting["message"] = REDACTED


def _redact_conditions(kept: Raw, but: str) -> None:
    for each in list_at(kept, "status", "conditions"):
        if dig(each, "message") and each.get("type") != but:
            each["message"] = REDACTED


def _is_kueue_configuration(text: Any, config_map: Raw) -> bool:
    """Its text is kept whole, so that errors name the right lines. Other text may only mention Kueue's API group."""
    if not isinstance(text, str) or _KUEUE_CONFIGURATION not in text:
        return False
    entries = list(read_entries(text.encode(errors="replace")))
    if all(isinstance(each, Entry) for each in entries):
        return all(isinstance(each, Entry) and text_at(each.value, "kind") == "Configuration" for each in entries)
    return "kueue" in text_at(config_map, "metadata", "name")


def _keys(value: Any, depth: int = 0) -> Any:
    if depth > MAX_DEPTH:
        raise Unreadable(TOO_DEEP)
    if isinstance(value, dict):
        return {key: _keys(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list):
        return [_keys(item, depth + 1) for item in value]
    return value if value is None or value == "" else REDACTED


def _scalar(value: Any) -> Any:
    return value if type(value) is str or not isinstance(value, dict | list) else _keys(value)


def _misfit(value: Any) -> Any:
    """A value of the wrong type stays one, so that its object is still skipped."""
    return _keys(value) if isinstance(value, dict | list | str) else value


class _Redactors:
    """A function for each type of the allow-list."""

    def __init__(self, annotations: frozenset[str] | None) -> None:
        self._listed = None if annotations is None else annotations | ANNOTATIONS
        self._known: dict[str, Redactor] = {
            "whole": lambda value: value,
            "keys": _keys,
            "annotations": self._annotations,
        }
        fields: dict[str, dict[str, Redactor]] = {name: {} for name in kept_shapes()}
        for name, shape in kept_shapes().items():
            self._known[name] = _of_shape(fields[name], OPEN in shape, is_amount=shape.get("value") == "quantity")
        for name, shape in kept_shapes().items():
            fields[name].update({field: self.of(type_) for field, type_ in shape.items() if field != OPEN})

    def of(self, type_: str) -> Redactor:
        if type_[0] not in "[{":
            return self._known.get(type_, _scalar)
        inner = self.of(type_[1:-1])
        if type_[0] == "[":
            return lambda value: [inner(item) for item in value] if isinstance(value, list) else _misfit(value)
        return lambda value: (
            {k: inner(item) for k, item in value.items()} if isinstance(value, dict) else _misfit(value)
        )

    def _annotations(self, value: Any) -> Any:
        if not isinstance(value, dict):
            return _misfit(value)
        return {
            key: _scalar(text) if self._listed is None or key in self._listed else _misfit(text)
            for key, text in value.items()
            if not is_copy_of_object(str(key))
        }


def _of_shape(fields: dict[str, Redactor], drops_unknown: bool, is_amount: bool) -> Redactor:
    def redactor(value: Any) -> Any:
        if not isinstance(value, dict):
            return _scalar(value) if is_amount else _misfit(value)  # v1alpha3 writes a capacity as a bare quantity
        if drops_unknown:
            return {
                key: item if own is _scalar and type(item) is str else own(item)  # most values, without a call
                for key, item in value.items()
                if (own := fields.get(key))
            }
        return {key: fields.get(key, _keys)(item) for key, item in value.items()}

    return redactor


_redactors = lru_cache(32)(_Redactors)


def dropped_part(kind: str, path: Sequence[str]) -> tuple[str, ...] | None:
    """Of what a condition reads at this path of an object, a part that redaction drops; None if there is none.

    The values of annotations are left out of this, since an admin may have listed them.
    """
    return _dropped(kind, kind, tuple(path))


def _dropped(kept: str, full: str, path: tuple[str, ...]) -> tuple[str, ...] | None:
    step, rest = (path[0], path[1:]) if path else (EVERY, ())
    if step == PRESENCE:
        return None
    if kept == "annotations":
        return (step,) if step == EVERY or is_copy_of_object(step) else None
    if kept == "keys":
        return ()
    if kept[0] in "[{":
        inner = _dropped(kept[1:-1], full[1:-1], rest if step == EVERY or kept[0] == "{" else ())
        return None if inner is None else (step, *inner)
    if kept not in kept_shapes():
        return None
    own, every = kept_shapes()[kept], api_shapes(False).get(full, {})
    for field in every if step == EVERY else [step]:
        if field not in own and field not in ("apiVersion", "kind"):
            return (field,)
        if field in own and (inner := _dropped(own[field], every.get(field, own[field]), rest)) is not None:
            return (field, *inner)
    return None
