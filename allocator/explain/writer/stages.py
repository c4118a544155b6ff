"""How far a workload got through the stages of a what-if."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

from allocator.explain.story import is_stock
from allocator.explain.uncertain import is_uncertain
from allocator.explain.writer import kueue, policy, provisioning
from allocator.explain.writer.document import Paragraph, Section
from allocator.nodes.rejections import Filter
from allocator.values.prose import plural

Data = Mapping[str, Any]
_Outcome = tuple[str, str]
_TITLES = {
    "read": "Read", "validate": "Validate", "policy": "Policy", "kueue": "Kueue", "nodeFilters": "Node filters",
    "devices": "Devices", "provisioning": "Karpenter",
}  # fmt: skip
_NODE_CODES = frozenset(each.code for each in Filter) | {"ClaimUnavailableOnNode"}
_BEFORE_ANY_NODE = ("ClassNotFound", "ClaimNotFound", "TemplateNotFound")
_PASSED = "passed", "Passed"
_NOT_REACHED = "skipped", "Not reached"
_NOT_USED = "skipped", "Not used"
_NOT_MANAGED = "skipped", "Not managed"
_NOT_NEEDED = "skipped", "Not needed"
_UNDECIDED = "unknown", "Not decided"
_PASSED_IN_PART = "unknown", "Passed the simulated checks"


def stages(report: Data, workload: Data | None = None) -> list[dict[str, str]]:
    """Each stage in order, with a `state` (passed, failed, unknown or skipped) and a few words."""
    if report["errors"]:
        unread = any(not each["object"] and not each["path"] for each in report["errors"])
        outcomes = {"read": ("failed", "Cannot be read")} if unread else {"read": _PASSED}
        outcomes["validate"] = _NOT_REACHED if unread else ("failed", "Refused")
    else:
        outcomes = {"read": _PASSED, "validate": _PASSED} | (_outcomes(workload) if workload else {})
    # A running pod is taken through none of the stages around the nodes.
    shown = (stage for stage in _TITLES if not (workload and stage in _AROUND and stage not in workload))
    rows = ((stage, _TITLES[stage], *outcomes.get(stage, _NOT_REACHED)) for stage in shown)
    return [dict(zip(("stage", "title", "state", "text"), row, strict=True)) for row in rows]


def refused(workload: Data) -> bool:
    """Whether the workload's cause is that policy or Kueue stops it."""
    verdict = _simulated_verdict(workload)
    if verdict == "unknown":
        return bool(workload.get("kueue")) and not workload["kueue"]["certain"]
    return verdict in ("denied", "inadmissible", "queued")


def _simulated_verdict(workload: Data) -> str:
    """The verdict, or the one that an uncertainty has set aside."""
    if is_uncertain(workload):
        return str(workload["cause"]["facts"]["simulatedVerdict"] or "")
    return str(workload["verdict"])


def stage_sections(workload: Data) -> Iterator[Section]:
    """One for each stage around the nodes that has something to say, without what summary and caveats say already."""
    said = " ".join([workload["summary"], *(each["message"] for each in workload["caveats"])])
    for stage, (outcome, section) in _AROUND.items():
        result = workload.get(stage)
        state = outcome(result) if result else _NOT_USED
        if result and state not in (_NOT_USED, _NOT_NEEDED) and (state != _NOT_MANAGED or result["notes"]):
            whole = section(result)
            parts = [p for p in whole.parts if not (isinstance(p, Paragraph) and p.text in said)]
            if parts:
                yield dataclasses.replace(whole, parts=parts)


def telling_stages(workload: Data) -> list[str]:
    """Those that bear on the answer. A page gives the sections of the others with the details."""
    judged, launch = workload.get("policy"), workload.get("provisioning")
    telling = {
        "policy": judged and (judged["decision"] != "allow" or judged["patch"] or judged["warnings"]),
        "kueue": True,
        "provisioning": launch and not is_stock(launch),
    }
    return [stage for stage, tells in telling.items() if tells]


def _outcomes(workload: Data) -> dict[str, _Outcome]:
    around = {stage: outcome(workload[stage]) for stage, (outcome, _) in _AROUND.items() if workload.get(stage)}
    return around | _placing(workload)


def _policy(result: Data) -> _Outcome:
    name = result["decidingPolicy"]
    if result["decision"] == "undetermined":
        return _UNDECIDED
    if result["decision"] == "deny":
        by = f" by {name}" if name else ""
        return ("unknown", f"Would now be denied{by}") if result.get("auditOnly") else ("failed", f"Denied{by}")
    if not result["trace"]:
        return _NOT_USED
    filled = "with defaults" * bool(result["patch"] and not result.get("auditOnly"))
    warned = plural(len(result["warnings"]), "warning") * bool(result["warnings"])
    return "passed", ", ".join(filter(None, ["Allowed", filled, warned]))


def _kueue(result: Data) -> _Outcome:
    if result["verdict"] == "notManaged":
        return _NOT_MANAGED if result.get("inUse") else _NOT_USED
    if not result["certain"]:
        return _UNDECIDED
    if result["verdict"] == "admitted":
        return "passed", "Admitted"
    return "failed", f"Stops here: {result['findings'][0]['code'] if result['findings'] else 'waiting'}"


def _provisioning(result: Data) -> _Outcome:
    if result["outcome"] == "skipped":
        if result["missing"] == "nodePools":
            return _NOT_USED
        return ("skipped", "No catalogue") if result["missing"] else _NOT_NEEDED
    if result["outcome"] == "provisioned":
        return "passed", f"Would launch {plural(result['nodeClaimCount'], 'node')}"
    if result["outcome"] == "unknown":
        return _UNDECIDED
    return "failed", "Would launch too few" if result["provisioned"] else "Would launch none"


_AROUND: dict[str, tuple[Callable[[Data], _Outcome], Callable[[Data], Section]]] = {
    "policy": (_policy, partial(policy.section, brief=True)),
    "kueue": (_kueue, kueue.section),
    "provisioning": (_provisioning, provisioning.section),
}


def _placing(workload: Data) -> dict[str, _Outcome]:
    if is_uncertain(workload):
        fits = _simulated_verdict(workload) == "schedulable"
        return dict.fromkeys(("nodeFilters", "devices"), _PASSED_IN_PART if fits else _UNDECIDED)
    if workload["verdict"] == "schedulable" or refused(workload):
        if workload["schedulerMessage"]:  # some were admitted, and need a new node
            return {"nodeFilters": _UNDECIDED, "devices": _UNDECIDED}
        return {"nodeFilters": _PASSED, "devices": _PASSED} if workload["placements"] else {}
    code = workload["cause"] and workload["cause"]["code"]
    if code == "SchedulingGated":
        return {}
    undecided = workload["verdict"] == "unknown" and not workload["schedulerMessage"]
    if undecided or code in (None, "SearchIncomplete"):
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
    some_pass = any(_NODE_CODES.isdisjoint(r["code"] for r in group["reasons"]) for group in workload["nodeGroups"])
    if some_pass and (workload["waitingHelps"] or not codes & _NODE_CODES):
        return {"nodeFilters": ("passed", "Passed on at least one node"), "devices": cause}
    return {"nodeFilters": too if codes & _NODE_CODES else _UNDECIDED, "devices": cause}
