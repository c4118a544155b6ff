"""A digest of a collection that stays the same while the cluster only ticks over."""

import hashlib
from collections.abc import Iterable
from typing import Any

import msgspec

from dra_portal.collector.dump import RECORD

_encode = msgspec.json.Encoder(order="sorted").encode


def is_record(raw: Any) -> bool:
    return bool(_at(raw, "kind") == "ConfigMap" and _at(raw, "metadata", "name") == RECORD)


def fingerprint(objects: Iterable[dict[str, Any]]) -> str:
    """Blind to order, resource versions, heartbeats, repeats of an event and the time of collection."""
    digests = {hashlib.sha256(_encode(_steady(each))).digest() for each in objects}
    return hashlib.sha256(b"".join(sorted(digests))).hexdigest()


def _steady(raw: dict[str, Any]) -> Any:
    if raw.get("kind") == "Event":  # one that has expired comes back under another name
        about = _without(raw.get("involvedObject") or raw.get("regarding"), "resourceVersion")
        return [about, raw.get("reason"), raw.get("message") or raw.get("note")]
    if is_record(raw):
        return _without(raw.get("data"), "collectedAt")
    steady = raw | {"metadata": _without(raw.get("metadata"), "resourceVersion")}
    if isinstance(conditions := _at(raw, "status", "conditions"), list):
        beatless = [_without(each, "lastHeartbeatTime", "lastProbeTime") for each in conditions]
        steady["status"] = raw["status"] | {"conditions": beatless}
    return steady


def _at(value: Any, *path: str) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _without(value: Any, *keys: str) -> Any:
    return {key: each for key, each in value.items() if key not in keys} if isinstance(value, dict) else value
