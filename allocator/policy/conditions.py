"""The rule `condition`."""

from __future__ import annotations

from collections.abc import Hashable

from allocator.cel import Condition, EvalError
from allocator.cel.paths import EVERY, PRESENCE
from allocator.kube.paths import Key, render
from allocator.kube.redaction import redact
from allocator.policy.applicant import Applicant
from allocator.policy.outcomes import FALSE, HIDDEN, TRUE, UNKNOWN, Check
from allocator.policy.requests import missing_check
from allocator.policy.subjects import NO_REQUESTER

_HANDLERS = (
    ("livenessProbe",), ("readinessProbe",), ("startupProbe",), ("lifecycle", "postStart"), ("lifecycle", "preStop"),
)  # fmt: skip
_IN_A_CONTAINER = (
    *((name,) for name in ("env", "envFrom", "command", "args")),
    *((*handler, *rest) for handler in _HANDLERS for rest in (("exec", "command"), ("httpGet", "httpHeaders"))),
)
_GROUPS = ("containers", "initContainers", "ephemeralContainers")
_IN_METADATA = (("managedFields",), ("annotations", "kubectl.kubernetes.io/last-applied-configuration"))
_REDACTED = (
    *(("object", "spec", group, EVERY, *rest) for group in _GROUPS for rest in _IN_A_CONTAINER),
    *((name, "metadata", *rest) for name in ("object", "namespaceObject") for rest in _IN_METADATA),
)
_MOST_REMEMBERED = 1024
_LONGEST_ERROR = 200


def redacted_field(condition: Condition) -> str:
    """A field that the condition reads and that a snapshot drops, or nothing."""
    annotations = [
        (name, "metadata", "annotations", key)
        for name, *rest in sorted(condition.paths)
        if rest[:2] == ["metadata", "annotations"]
        for key in rest[2:3]
        if not redact({"annotations": {key: ""}})["annotations"]
    ]
    return next((_text(field) for field in (*_REDACTED, *annotations) if condition.reads(field)), "")


def _text(path: tuple[str, ...]) -> str:
    steps = [step if step.isidentifier() else Key(step) for step in path if step != PRESENCE]
    return render(tuple(steps)).removeprefix("object.")


class ConditionTest:
    def __init__(self, condition: Condition) -> None:
        self._condition = condition
        read = sorted(condition.paths, key=lambda path: (path[0] != "object", path))
        self._field = _text(read[0]) if read else ""
        redacted = redacted_field(condition)
        self._redacted = redacted and Check(HIDDEN, redacted, "a snapshot does not keep this field")
        self._known: dict[Hashable, Check] = {}
        self._results = (
            Check(FALSE, self._field, "the condition is false"),
            Check(TRUE, self._field, "the condition is true"),
        )

    def __call__(self, pod: Applicant) -> Check:
        if not pod.stored:
            return self._evaluate(pod)
        if self._redacted:
            return self._redacted
        # An audit sees the same values again and again. Those of live pods may be private, so they are not kept.
        key = pod.values_at(self._condition.paths)
        check = self._known.get(key) or self._evaluate(pod)
        if check in self._results:
            if len(self._known) >= _MOST_REMEMBERED:
                self._known.clear()
            self._known[key] = check
        return check

    def _evaluate(self, pod: Applicant) -> Check:
        variables = pod.variables(self._condition.variables)
        try:
            return self._results[self._condition.evaluate(variables)]
        except EvalError as error:
            absent = self._condition.variables - variables.keys()
            if "request" in absent:
                return NO_REQUESTER
            if error.missing_key == "namespaceObject" and error.missing_key in absent:
                return Check(UNKNOWN, "metadata.namespace", f"namespace {pod.namespace} is not in the snapshot")
            if error.missing_key == "claims" and error.missing_key in absent:
                return missing_check(pod.requests().missing[0])
            return Check(UNKNOWN, self._field, f"the condition fails: {error.message[:_LONGEST_ERROR]}")
