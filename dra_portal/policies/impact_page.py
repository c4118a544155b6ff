"""How the result of an audit or a preview is laid out."""

from typing import Any

from dra_portal.policies.models import Impact

# The effects in the order in which they are shown, with their titles. True marks those that do harm.
_EFFECTS = {
    "denied": ("Would be denied", True),
    "newlyDenied": ("Newly denied", True),
    "unschedulable": ("Would no longer schedule", True),
    "unknown": ("May no longer schedule", True),
    "newlyAllowed": ("Newly allowed", False),
    "changed": ("Changed", False),
    "warned": ("Warned", False),
    "newlyWarned": ("Newly warned", False),
    "audited": ("Recorded for audit", False),
    "newlyAudited": ("Newly recorded for audit", False),
    "undetermined": ("Cannot be previewed", False),
}
_SHOWN_WHEN_NONE = ("denied", "warned", "newlyDenied", "unschedulable", "newlyAllowed", "changed")


def context(impact: Impact) -> dict[str, Any]:
    result = impact.result
    effects = [
        {"name": name, "title": title, "harms": harms, "count": count}
        | {"groups": result["groups"][name], "left_out": result["groupsLeftOut"][name]}
        for name, (title, harms) in _EFFECTS.items()
        if (count := result["counts"].get(name)) or (count == 0 and name in _SHOWN_WHEN_NONE)
    ]
    saved = {each["name"]: each for each in impact.inputs["revisions"]}
    matches = [
        {"name": name, "count": count, "maybe": result["mayMatch"][name], "saved": saved.get(name)}
        for name, count in result["matches"].items()
        if impact.is_audit or name == impact.name
    ]
    return {"result": result, "effects": effects, "matches": matches}
