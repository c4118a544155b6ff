"""How far a workload got through the stages of a what-if."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from allocator.nodes.rejections import Filter

Data = Mapping[str, Any]
_Outcome = tuple[str, str]
_TITLES = {"read": "Read", "validate": "Validate", "nodeFilters": "Node filters", "devices": "Devices"}
_NODE_CODES = frozenset(each.code for each in Filter) | {"ClaimUnavailableOnNode"}
_BEFORE_ANY_NODE = ("ClassNotFound", "ClaimNotFound", "TemplateNotFound")
_PASSED = "passed", "Passed"
_NOT_REACHED = "skipped", "Not reached"
_UNDECIDED = "unknown", "Not decided"


def stages(report: Data, workload: Data | None = None) -> list[dict[str, str]]:
    """Each stage in order, with a `state` (passed, failed, unknown or skipped) and a few words."""
    if report["errors"]:
        unread = any(not each["object"] and not each["path"] for each in report["errors"])
        outcomes = {"read": ("failed", "Cannot be read")} if unread else {"read": _PASSED}
        outcomes["validate"] = _NOT_REACHED if unread else ("failed", "Refused")
    else:
        outcomes = {"read": _PASSED, "validate": _PASSED} | (_placing(workload) if workload else {})
    rows = ((stage, title, *outcomes.get(stage, _NOT_REACHED)) for stage, title in _TITLES.items())
    return [dict(zip(("stage", "title", "state", "text"), row, strict=True)) for row in rows]


def _placing(workload: Data) -> dict[str, _Outcome]:
    if workload["verdict"] == "schedulable":
        return {"nodeFilters": _PASSED, "devices": _PASSED} if workload["placements"] else {}
    code = workload["cause"] and workload["cause"]["code"]
    if code == "SchedulingGated":
        return {}
    if workload["verdict"] == "unknown" or code in (None, "SearchIncomplete"):
        return {"nodeFilters": _UNDECIDED, "devices": _UNDECIDED}
    cause = "failed", f"Stops here: {code}"
    if code in _BEFORE_ANY_NODE:
        return {"devices": cause}
    nearest: Data = workload["nodeGroups"][0] if workload["nodeGroups"] else {"reasons": [], "nearest": ""}
    codes = {each["code"] for each in nearest["reasons"]}
    too = "failed", f"Also stops {nearest['nearest']}"
    if code in _NODE_CODES:
        found = ("passed", f"Passed on {nearest['nearest']}") if codes else _UNDECIDED
        return {"nodeFilters": cause, "devices": too if codes - _NODE_CODES else found}
    # The scheduler says this only of nodes that have passed every other filter.
    some_pass = "cannot allocate all claims" in (workload["schedulerMessage"] or "")
    if some_pass and (workload["waitingHelps"] or not codes & _NODE_CODES):
        return {"nodeFilters": ("passed", "Passed on at least one node"), "devices": cause}
    return {"nodeFilters": too if codes & _NODE_CODES else _UNDECIDED, "devices": cause}
