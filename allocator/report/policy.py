"""The policy stage's part of a report."""

from __future__ import annotations

from msgspec import UNSET, UnsetType

from allocator.kube import Caveat, Problem
from allocator.kube.paths import Raw
from allocator.report.records import Record


class FilledField(Record):
    """A default that a policy writes into the pod."""

    policy: str
    field: str
    value: str


class AuditRecord(Record):
    """What a `warn` or `audit` policy would have decided."""

    policy: str
    enforcement: str
    would: str
    reason: str
    message: str


class RuleTrace(Record):
    """The outcome of one rule or constraint. `witnesses` are the nodes that make it match."""

    rule: str
    outcome: str
    field: str
    detail: str
    witnesses: list[str] | UnsetType = UNSET


class PolicyTrace(Record):
    """The outcome of one policy for the pod."""

    policy: str
    type: str
    priority: str
    enforcement: str
    outcome: str
    note: str
    rules: list[RuleTrace]


class PolicyResult(Record):
    """Whether the policies allow a workload. If it has several pod sets, `podSets` has a named result for each."""

    decision: str
    reason: str
    summary: str
    deciding_policy: str | None = None
    rule: str | None = None
    field: str | None = None
    note: str | None = None
    patch: list[Raw] = []
    filled: list[FilledField] = []
    warnings: list[str] = []
    audit: list[AuditRecord] = []
    trace: list[PolicyTrace] = []
    name: str | UnsetType = UNSET
    pod_sets: list[PolicyResult] | UnsetType = UNSET
    second_walk: bool | UnsetType = UNSET
    audit_only: bool | UnsetType = UNSET


class PolicyCheckedWorkload(Record):
    """A workload with the result of the policy stage alone."""

    kind: str
    namespace: str
    name: str
    policy: PolicyResult


class PolicyTrial(Record):
    """What `try_pod` gives. With errors, there are no workloads."""

    errors: list[Problem] = []
    caveats: list[Caveat] = []
    workloads: list[PolicyCheckedWorkload] = []
