"""The policy stage's result as a document."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from allocator.explain.writer.document import Code, Item, Items, Paragraph, Part, Section, Table
from allocator.kube import Problem
from allocator.values.prose import plural

Data = Mapping[str, Any]
_BADGES = {"allow": "allowed", "deny": "denied", "undetermined": "unknown"}
_OUTCOMES = {"notMatched": "not matched", "notReached": "not reached", "notPreviewable": "cannot be previewed"}
_PASSED_BY = ("notMatched", "notReached")
_MOST_UNFOLDED = 12


def section(result: Data, brief: bool = False) -> Section:
    """A stored pod is not refused, so its section has no badge. If `brief`, most of the trace is folded."""
    sets = result.get("podSets", ())
    parts: list[Part] = [Paragraph(result["summary"], "summary")]
    if sets:
        parts += [
            Section(
                f"Pod set {each['name']}", [Paragraph(each["summary"]), *_details(each, brief)], "pod-set", _badge(each)
            )
            for each in sets
        ]
    else:
        parts += _details(result, brief)
    return Section("Policy", parts, "policy", _badge(result))


def trial_parts(trial: Data) -> Iterator[Part]:
    """What `try_pod` returns."""
    if trial["errors"]:
        errors = [Item(str(Problem(**each))) for each in trial["errors"]]
        yield Section("The input is not valid", [Items(errors)], "errors")
    elif not trial["workloads"]:
        yield Paragraph("There is no pod, controller or claim to judge.")
    for each in trial["workloads"]:
        yield dataclasses.replace(section(each["policy"]), title=f"{each['kind']} {each['namespace']}/{each['name']}")
    if trial.get("caveats"):
        yield Section("Caveats", [Items([Item(each["message"]) for each in trial["caveats"]])], "caveats")


def _badge(result: Data) -> str:
    return "" if result.get("auditOnly") else _BADGES[result["decision"]]


def _details(result: Data, brief: bool) -> Iterator[Part]:
    if result["note"]:
        yield Paragraph(result["note"], "note")
    if result["patch"]:
        rows = [(f"`{each['field']}`", each["value"], each["policy"]) for each in result["filled"]]
        patch = Section("As a JSON Patch for the pod", [Code(json.dumps(result["patch"]), "json")], folded=True)
        title = "Would be filled in" if result.get("auditOnly") else "Filled in"
        yield Section(title, [Table(("Field", "Value", "Policy"), rows), patch], "patch")
    if result["warnings"]:
        yield Section("Warnings", [Items([Item(each) for each in result["warnings"]])], "warnings")
    if recorded := [each["message"] for each in result["audit"] if each["message"] not in result["warnings"]]:
        yield Section("Recorded for audit", [Items([Item(each) for each in recorded])], "audit")
    if result["trace"]:
        folded = brief and result["decision"] == "allow"
        steps = list(_trace(result["trace"], _MOST_UNFOLDED if folded or not brief else 1))
        yield Section("Trace, in evaluation order", steps, "trace", folded=folded)


def _trace(rows: Sequence[Data], most: int) -> Iterator[Part]:
    """A long trace shows the policies that bear on the pod, and has the whole of it folded."""
    if len(rows) <= most or not any(row["outcome"] in _PASSED_BY for row in rows):
        yield _steps(rows)
        return
    bearing = [row for row in rows if row["outcome"] not in _PASSED_BY]
    if bearing:
        yield _steps(bearing)
    yield Paragraph(f"{plural(len(rows) - len(bearing), 'policy', 'policies')} did not match or came too late.")
    yield Section(f"All {len(rows):,} policies", [_steps(rows)], folded=True)


def _steps(rows: Sequence[Data]) -> Items:
    return Items([Item(_heading(row), [Items(list(map(_rule, row["rules"])))] * bool(row["rules"])) for row in rows])


def _heading(row: Data) -> str:
    mode = "" if row["enforcement"] == "enforce" else f", {row['enforcement']}"
    outcome = _OUTCOMES.get(row["outcome"], row["outcome"])
    return f"`{row['policy']}` ({row['type']}, priority {row['priority']}{mode}): {outcome}. {row['note']}"


def _rule(rule: Data) -> Item:
    field = f" for `{rule['field']}`" if rule["field"] else ""
    verb = "" if rule["outcome"] == "notPreviewable" else "is "
    return Item(f"{rule['rule']} {verb}{_OUTCOMES.get(rule['outcome'], rule['outcome'])}{field}: {rule['detail']}.")
