"""Judges `apiVersion` and `kind`: a slip in either must not make an object vanish."""

from __future__ import annotations

from difflib import SequenceMatcher
from typing import Any

from allocator.kube.kinds import KINDS, RESOURCE_GROUP, group_of
from allocator.kube.paths import Path, text_at
from allocator.kube.releases import NEWEST, OLDEST
from allocator.values.prose import did_you_mean, suggest

# The other kinds of the built-in groups that hold workloads, so that a kind outside this list is a slip.
_OTHER_KINDS = {
    "": "Binding ComponentStatus Config ConfigMap Endpoints LimitRange List PersistentVolume PersistentVolumeClaim "
    "PodTemplate ReplicationController ResourceQuota Secret Service ServiceAccount Status",
    "apps": "ControllerRevision DaemonSet",
    "batch": "",
    RESOURCE_GROUP: "ResourcePoolStatusRequest",
}
_REMOVED = {
    "v1alpha1": "belongs to the first design of DRA, which Kubernetes 1.27 removed",
    "v1alpha2": "belongs to an earlier design of DRA, which Kubernetes 1.31 removed",
    "v1alpha3": "has not been served for this kind since Kubernetes 1.34",
}


def is_known(raw: Any) -> bool:
    """Whether the object is of a known kind, or meant to be. Volcano's Job and Longhorn's Node are not."""
    known = KINDS.get(text_at(raw, "kind"))
    if not known:
        return False
    group = group_of(text_at(raw, "apiVersion"))
    if known.has_group(group) or "." not in group or group == RESOURCE_GROUP:
        return True
    return SequenceMatcher(None, group[:100].lower(), group_of(known.versions[0])).ratio() > 0.8


def header_fault(raw: Any, stored: bool) -> tuple[Path, str] | None:
    """What is wrong with the header, if anything. A stored object may be of an older version, or name none."""
    if not isinstance(raw, dict):
        found = "a list" if isinstance(raw, list) else "plain text"
        if isinstance(raw, str) and "\N{NO-BREAK SPACE}" in raw:
            found += " with no-break spaces, as text pasted from a web page may have; use plain spaces"
        return (), f"expected a Kubernetes object with `apiVersion` and `kind`, but found {found}"
    kind, version = text_at(raw, "kind"), text_at(raw, "apiVersion")
    if not kind:
        return _missing(raw, "kind", "add one, such as `kind: Pod`")
    if not version and not (stored and raw.get("apiVersion") is None):
        advice = f"add `apiVersion: {KINDS[kind].versions[0]}`" if kind in KINDS else "add one"
        return _missing(raw, "apiVersion", advice)
    if kind.endswith("List") and not isinstance(raw.get("items", []), list):
        return ("items",), "must be a list of objects"
    if not is_known(raw):
        return _kind_fault(kind, version, stored)
    known = KINDS[kind]
    if not version or version in known.versions or (stored and version in known.stored_versions):
        return None
    reason = f"does not serve {kind}"
    if group_of(version) == RESOURCE_GROUP and known.has_group(RESOURCE_GROUP):
        reason = _REMOVED.get(
            version.rpartition("/")[2], f"does not serve this kind in Kubernetes 1.{OLDEST} to 1.{NEWEST}"
        )
    return ("apiVersion",), f"`{version[:100]}` {reason}; write the {kind} for `{known.versions[0]}`"


def _missing(raw: dict[str, Any], field: str, advice: str) -> tuple[Path, str]:
    if raw.get(field) not in (None, ""):
        return (field,), f"`{field}` must be text"
    written = suggest(field, (key for key in raw if isinstance(key, str) and key != field))
    if written:
        return (written,), f"unknown field `{written}`; did you mean `{field}`?"
    return (field,), f"`{field}` is missing; {advice}"


def _kind_fault(kind: str, version: str, stored: bool) -> tuple[Path, str] | None:
    group = group_of(version)
    own = [name for name, known in KINDS.items() if known.has_group(group)]
    others = _OTHER_KINDS.get(group, "").split()
    if kind in others or not own:
        return None
    if group == RESOURCE_GROUP or (group in _OTHER_KINDS and not stored):
        hint = did_you_mean(kind, own + others)
        removed = _REMOVED.get(version.rpartition("/")[2]) if group == RESOURCE_GROUP else None
        if removed and not version.endswith("3"):
            return (
                "kind",
            ), f"{kind[:100]} of `{version}` {removed}; use DeviceClass and ResourceClaim of `{group}/v1`"
        return ("kind",), f"`{version[:100]}` has no kind `{kind[:100]}`{hint}"
    # Elsewhere other kinds exist that are not listed here, so only a near miss is a slip.
    for name in own:
        if SequenceMatcher(None, kind[:100].lower(), name.lower()).ratio() > 0.85:
            return ("kind",), f"`{version[:100]}` has no kind `{kind[:100]}`; did you mean `{name}`?"
    return None
