"""What the policies decide, and its JSON form."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from allocator.policy.defaulting import Defaulting
from allocator.policy.model import RULES, Policy
from allocator.policy.outcomes import FALSE, UNKNOWN, DecidingRule
from allocator.policy.rule_results import RuleResults
from allocator.report.policy import AuditRecord, FilledField, PolicyResult, PolicyTrace, RuleTrace
from allocator.values.prose import listed, plural

Place = Callable[[str], str]
"""Turns the path of a pod's field into the path in whatever object the user wrote."""
_CLAUSES = {
    "PolicyAllowed": "rule {rule} matches {field} ({detail})",
    "PolicyDenied": "rule {rule} matches {field} ({detail})",
    "ConstraintViolated": "{field} violates {rule} ({detail})",
    "Indeterminate": "rule {rule} cannot be decided for {field} ({detail})",
    "NotPreviewable": "rule {rule} reads {field} ({detail})",
}
_NO_POLICIES = "There are no policies, so the pod is allowed."
_OPENINGS = {
    "PolicyAllowed": "Policy {} allows the pod",
    "NotPreviewable": "Whether the pod would be admitted depends on policy {}",
}


class PolicyOutcome(NamedTuple):
    """What one policy makes of a pod: the outcome of its row in the trace, and the decision that follows if any."""

    policy: Policy
    outcome: str
    reason: str = ""
    grounds: Sequence[DecidingRule] = ()
    note: str = ""

    @property
    def decision(self) -> str:
        return {"PolicyAllowed": "allow", "NotPreviewable": "undetermined"}.get(self.reason, "deny")

    def why(self, place: Place = str) -> str:
        clause = _CLAUSES[self.reason or "Indeterminate"]
        clauses = [
            clause.format(rule=rule, field=place(field) if field else "the pod", detail=detail)
            for rule, field, detail in self.grounds
        ]
        return listed(clauses, 4) or "it has no rules, so it matches every pod"

    def remark(self, place: Place = str) -> str:
        """For a policy that did not get to decide."""
        return f"{self.policy.name}: {f'would {self.decision}' if self.reason else 'skipped'}: {self.why(place)}"


@dataclass
class Decision:
    """What the policies make of one pod.

    `findings` are by the policy's number, for those that were evaluated and not ruled out. `recorded` are those of warn
    and audit policies that would have decided, and `skipped` those that are unknown.
    """

    policies: Sequence[Policy]
    rule_results: RuleResults
    defaulting: Defaulting
    decision: str
    deciding: PolicyOutcome | None = None
    reached: int = 0
    findings: dict[int, PolicyOutcome] = field(default_factory=dict)
    recorded: list[PolicyOutcome] = field(default_factory=list)
    skipped: list[PolicyOutcome] = field(default_factory=list)

    @property
    def reason(self) -> str:
        return self.deciding.reason if self.deciding else "NoMatch"

    def remarks(self, enforcement: str) -> list[PolicyOutcome]:
        """Those of `warn` or of `audit` policies that would have denied. A skipped policy is worth a warning too."""
        found = [each for each in self.recorded if each.policy.enforcement == enforcement and each.decision == "deny"]
        return found + self.skipped if enforcement == "warn" else found

    def warnings(self, place: Place = str) -> list[str]:
        return [*self.defaulting.warnings, *(each.remark(place) for each in self.remarks("warn"))]

    def message(self, place: Place = str) -> str:
        """One sentence that names the policy, the rule and the pod's field."""
        if self.deciding:
            opening = _OPENINGS.get(self.reason, "Policy {} denies the pod").format(self.deciding.policy.name)
            return f"{opening}: {self.deciding.why(place)}."
        if self.decision == "deny":
            return "No policy allows the pod, and noMatchAction is deny."
        if not self.policies:
            return _NO_POLICIES
        return f"No policy denies the pod ({plural(len(self.policies), 'policy', 'policies')} checked)."

    def read_requester(self) -> Iterator[str]:
        """The policies that were reached and matched, or may have, for who the requester is."""
        for number, finding in self.findings.items():
            condition = finding.policy.rules.condition
            fields = (check.field for _, check in self.rule_results.checks(number))
            if (condition and "request" in condition.variables) or "request.userInfo" in fields:
                yield finding.policy.name

    def result(self, place: Place = str) -> PolicyResult:
        """The patch and the trace speak of the pod; the rest, of the object that `place` leads to."""
        grounds = self.deciding.grounds if self.deciding else ()
        # The rules that only give a policy its scope come first.
        ground = grounds[0 if self.reason == "ConstraintViolated" else -1] if grounds else None
        return PolicyResult(
            self.decision,
            self.reason,
            self.message(place),
            deciding_policy=self.deciding.policy.name if self.deciding else None,
            rule=ground.rule if ground else None,
            field=place(ground.field) if ground and ground.field else None,
            patch=self.defaulting.patch,
            filled=[FilledField(each.policy, place(each.slot.path), each.text) for each in self.defaulting.taken],
            warnings=self.warnings(place),
            audit=[
                AuditRecord(each.policy.name, each.policy.enforcement, each.decision, each.reason, each.remark(place))
                for each in self.recorded
            ],
            trace=self._trace(),
        )

    def _trace(self) -> list[PolicyTrace]:
        rows = [
            PolicyTrace(policy.name, policy.type, policy.priority, policy.enforcement, "notMatched", "", rules)
            for policy, rules in zip(self.policies, self.rule_results.rule_rows(), strict=True)
        ]
        for row in rows[self.reached :]:
            row.outcome = "notReached"
        for number, finding in self.findings.items():
            row, outcome = rows[number], FALSE if finding.outcome == "violated" else UNKNOWN
            row.outcome, row.note = finding.outcome, finding.note
            row.rules += [
                RuleTrace(rule, outcome, field, why) for rule, field, why in finding.grounds if rule not in RULES
            ]
        return rows


def no_policies() -> PolicyResult:
    """The result where there are no policies and pods are allowed by default."""
    return PolicyResult(
        "allow", "NoMatch", _NO_POLICIES, note="No SchedulingPolicy was given, and the snapshot has none."
    )
