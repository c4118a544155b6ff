"""What an export adds to a team's policy, and how an import takes it off again."""

import copy
from typing import Any

from dra_portal.policies.active import Document

TEAM = "dra-portal.io/team"
NARROWED_TO = "dra-portal.io/narrowed-to"
_NAME = "kubernetes.io/metadata.name"


def _annotations(document: Document) -> dict[str, str]:
    return document["metadata"].get("annotations") or {}


def team_of(document: Document) -> str | None:
    return _annotations(document).get(TEAM) or None


def narrowed_to(document: Document) -> list[str] | None:
    """The team's namespaces at the time of the export. None if this is not an export of a team's policy."""
    listed = _annotations(document).get(NARROWED_TO)
    return None if listed is None or not team_of(document) else [name for name in listed.split(",") if name]


def _requirement(namespaces: list[str]) -> dict[str, Any]:
    """Every namespace has the label, so the one for a team without namespaces matches no pod."""
    if not namespaces:
        return {"key": _NAME, "operator": "DoesNotExist"}
    return {"key": _NAME, "operator": "In", "values": sorted(namespaces)}


def marked(document: Document, team: str, namespaces: list[str]) -> Document:
    """`allocator.narrow_policy` cannot be undone: it merges its requirement with an equal one of the author's."""
    result = copy.deepcopy(document)
    selector = result["spec"].setdefault("rules", {}).setdefault("namespaceSelector", {})
    selector.setdefault("matchExpressions", []).append(_requirement(namespaces))
    result["metadata"]["annotations"] = _annotations(result) | {TEAM: team, NARROWED_TO: ",".join(namespaces)}
    return result


def unmarked(document: Document) -> Document:
    result = copy.deepcopy(document)
    if (namespaces := narrowed_to(document)) is not None:
        _widen(result["spec"], _requirement(namespaces))
    for key in (TEAM, NARROWED_TO):
        _annotations(result).pop(key, None)
    _drop_if_empty(result["metadata"], "annotations")
    return result


def _widen(spec: dict[str, Any], requirement: dict[str, Any]) -> None:
    """A requirement that has been edited since the export is the author's own, and stays."""
    expressions = spec.get("rules", {}).get("namespaceSelector", {}).get("matchExpressions", [])
    if places := [index for index, each in enumerate(expressions) if each == requirement]:
        del expressions[places[-1]]
        _drop_if_empty(spec["rules"]["namespaceSelector"], "matchExpressions")
        _drop_if_empty(spec["rules"], "namespaceSelector")
        _drop_if_empty(spec, "rules")


def _drop_if_empty(mapping: dict[str, Any], key: str) -> None:
    if not mapping.get(key):
        mapping.pop(key, None)
