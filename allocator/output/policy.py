"""The policy stage's result as a document."""

import dataclasses
import json
from collections.abc import Iterator, Sequence

from allocator.output.document import Code, Item, Items, Paragraph, Part, Section, Table
from allocator.report.policy import PolicyResult, PolicyTrace, PolicyTrial, RuleTrace
from allocator.values.prose import plural

_BADGES = {"allow": "allowed", "deny": "denied", "undetermined": "unknown"}
_OUTCOMES = {"notMatched": "not matched", "notReached": "not reached", "notPreviewable": "cannot be previewed"}
_PASSED_BY = ("notMatched", "notReached")
_MOST_UNFOLDED = 12


def section(result: PolicyResult, brief: bool = False) -> Section:
    """A stored pod is not refused, so its section has no badge. If `brief`, most of the trace is folded."""
    sets = result.pod_sets
    parts: list[Part] = [Paragraph(result.summary, "summary")]
    if sets:
        parts += [
            Section(f"Pod set {each.name}", [Paragraph(each.summary), *_details(each, brief)], "pod-set", _badge(each))
            for each in sets
        ]
    else:
        parts += _details(result, brief)
    return Section("Policy", parts, "policy", _badge(result))


def trial_parts(trial: PolicyTrial) -> Iterator[Part]:
    """What `try_pod` returns."""
    if trial.errors:
        errors = [Item(str(each)) for each in trial.errors]
        yield Section("The input is not valid", [Items(errors)], "errors")
    elif not trial.workloads:
        yield Paragraph("There is no pod, controller or claim to check.")
    for each in trial.workloads:
        yield dataclasses.replace(section(each.policy), title=f"{each.kind} {each.namespace}/{each.name}")
    if trial.caveats:
        yield Section("Caveats", [Items([Item(each.message) for each in trial.caveats])], "caveats")


def _badge(result: PolicyResult) -> str:
    return "" if result.audit_only else _BADGES[result.decision]


def _details(result: PolicyResult, brief: bool) -> Iterator[Part]:
    if result.note:
        yield Paragraph(result.note, "note")
    if result.patch:
        rows = [(f"`{each.field}`", each.value, each.policy) for each in result.filled]
        patch = Section("As a JSON Patch for the pod", [Code(json.dumps(result.patch), "json")], folded=True)
        title = "Would be filled in" if result.audit_only else "Filled in"
        yield Section(title, [Table(("Field", "Value", "Policy"), rows), patch], "patch")
    if result.warnings:
        yield Section("Warnings", [Items([Item(each) for each in result.warnings])], "warnings")
    if recorded := [each.message for each in result.audit if each.message not in result.warnings]:
        yield Section("Recorded for audit", [Items([Item(each) for each in recorded])], "audit")
    if result.trace:
        folded = brief and result.decision == "allow"
        steps = list(_trace(result.trace, _MOST_UNFOLDED if folded or not brief else 1))
        yield Section("Trace, in evaluation order", steps, "trace", folded=folded)


def _trace(rows: Sequence[PolicyTrace], most: int) -> Iterator[Part]:
    """A long trace shows the policies that bear on the pod, and has the whole of it folded."""
    if len(rows) <= most or not any(row.outcome in _PASSED_BY for row in rows):
        yield _steps(rows)
        return
    bearing = [row for row in rows if row.outcome not in _PASSED_BY]
    if bearing:
        yield _steps(bearing)
    yield Paragraph(
        f"{plural(len(rows) - len(bearing), 'policy', 'policies')} did not match, or came after the deciding policy."
    )
    yield Section(f"All {len(rows):,} policies", [_steps(rows)], folded=True)


def _steps(rows: Sequence[PolicyTrace]) -> Items:
    return Items([Item(_heading(row), ([Items(list(map(_rule, row.rules)))] if row.rules else [])) for row in rows])


def _heading(row: PolicyTrace) -> str:
    mode = "" if row.enforcement == "enforce" else f", {row.enforcement}"
    outcome = _OUTCOMES.get(row.outcome, row.outcome)
    return f"`{row.policy}` ({row.type}, priority {row.priority}{mode}): {outcome}. {row.note}"


def _rule(rule: RuleTrace) -> Item:
    field = f" for `{rule.field}`" if rule.field else ""
    verb = "" if rule.outcome == "notPreviewable" else "is "
    return Item(f"{rule.rule} {verb}{_OUTCOMES.get(rule.outcome, rule.outcome)}{field}: {rule.detail}.")
