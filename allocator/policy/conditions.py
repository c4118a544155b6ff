"""The rule `condition`."""

from collections.abc import Hashable

from allocator.cel import Condition, EvalError
from allocator.cel.paths import EVERY, PRESENCE, Path, overlap
from allocator.kube.core import REDACTED
from allocator.kube.paths import Key, render
from allocator.kube.redaction import dropped_part
from allocator.policy.admission_request import AdmissionRequest
from allocator.policy.matching import NO_REQUESTER
from allocator.policy.outcomes import FALSE, HIDDEN, TRUE, UNKNOWN, Check
from allocator.policy.requests import missing_check

NOT_KEPT = "a snapshot does not keep"
_KINDS = {"object": "Pod", "namespaceObject": "Namespace"}
_REPLACED_VALUES = (
    ("object", "metadata", "annotations", EVERY),
    ("namespaceObject", "metadata", "annotations", EVERY),
    ("claims", EVERY, "spec", "devices", "config", EVERY, "opaque", "parameters", EVERY),
)
_MOST_REMEMBERED = 1024
_LONGEST_ERROR = 200


def redacted_field(condition: Condition) -> str:
    """A field that the condition reads and that every snapshot drops, or nothing."""
    for name, *path in sorted(condition.paths):
        # A stored pod is judged as if it were new, so without its status.
        if name in _KINDS and path[:1] != ["status"] and (part := dropped_part(_KINDS[name], path)) is not None:
            return _text((name, *part))
    return ""


def _text(path: tuple[str, ...]) -> str:
    steps = [step if step.isidentifier() else Key(step) for step in path if step != PRESENCE]
    return render(tuple(steps)).removeprefix("object.")


class ConditionTest:
    """A policy's `condition`, ready to evaluate."""

    def __init__(self, condition: Condition) -> None:
        self._condition = condition
        read = sorted(condition.paths, key=lambda path: (path[0] != "object", path))
        self._field = _text(read[0]) if read else ""
        redacted = redacted_field(condition)
        self._redacted = redacted and Check(HIDDEN, redacted, f"{NOT_KEPT} this field")
        self._maybe_replaced = [path for path in read if any(overlap(path, each) for each in _REPLACED_VALUES)]
        self._known: dict[Hashable, Check] = {}
        self._results = (
            Check(FALSE, self._field, "the condition is false"),
            Check(TRUE, self._field, "the condition is true"),
        )

    def __call__(self, pod: AdmissionRequest) -> Check:
        if path := self._replaced(pod):
            listed = ", unless an admin lists the annotation" if path[0] != "claims" else ""
            return Check(HIDDEN if pod.stored else UNKNOWN, _text(path), f"{NOT_KEPT} this value{listed}")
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

    def _replaced(self, pod: AdmissionRequest) -> Path | None:
        """A path at which it would read a value that redaction has replaced. A new pod's own values are all there."""
        paths = (path for path in self._maybe_replaced if pod.stored or path[0] != "object")
        return next((path for path in paths if REDACTED in repr(pod.values_at([path]))), None)

    def _evaluate(self, pod: AdmissionRequest) -> Check:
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
