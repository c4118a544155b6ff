"""A what-if's report as a CI gate: does each workload fit now, or will it ever?"""

from collections import Counter
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, timedelta
from typing import Any

from allocator.kube import InputError
from allocator.kube.meta import parse_time
from allocator.kube.objects import object_text
from allocator.kube.rendered import ManifestText
from allocator.report.gate import RESULTS, Check, Preflight, Result
from allocator.report.records import from_json, to_json
from allocator.report.whole import OUTCOMES, Report
from allocator.report.workloads import WorkloadReport
from allocator.values.prose import duration, listed

REQUIREMENTS = ("ever", "now")


def preflight(
    report: Mapping[str, Any], manifests: ManifestText, require: str = "ever", max_age: timedelta | None = None
) -> dict[str, Any]:
    """Judge the report of a what-if on `manifests.text`. With `ever`, what only has to wait passes too."""
    if require not in REQUIREMENTS:
        raise InputError(f"require must be {' or '.join(REQUIREMENTS)}")
    typed = from_json(report, Report)
    checks = [*_of_errors(typed, manifests), *(_of_workload(each, manifests, require) for each in typed.workloads)]
    checks += _of_the_cluster(typed)
    result: Result = min((each.result for each in checks), key=RESULTS.index, default="passed")
    if result != "invalid" and max_age is not None and (too_old := _too_old(typed, max_age)):
        result = "undecided"  # even a failure may no longer hold
        checks.insert(0, Check(result, "The snapshot", "SnapshotTooOld", too_old))
    counts = Counter(each.result for each in checks)
    told = listed((f"{counts[each]:,} {each}" for each in RESULTS if counts[each]), len(RESULTS))
    summary = f"Checks: {told}." if checks else "The manifests hold no workload."
    return dict(to_json(Preflight(result, require, summary, checks, typed)))


def _of_errors(report: Report, manifests: ManifestText) -> Iterator[Check]:
    for error in report.errors:
        message = f"{error.path}: {error.message}" if error.path else error.message
        yield Check("invalid", error.object or "The input", "InvalidInput", message, *manifests.place(error.line))


def _of_workload(workload: WorkloadReport, manifests: ManifestText, require: str) -> Check:
    key, result = (workload.kind, workload.namespace, workload.name), _result(workload, require)
    message = workload.summary
    if result == "passed" and workload.verdict != "schedulable":
        message = f"It would have to wait. {message}"
    elif result == "undecided" and workload.verdict != "unknown":
        message = f"{message} It is not known whether waiting helps."
    code = workload.cause.code if workload.cause else workload.verdict
    fix = workload.fixes[0].summary if workload.fixes and result != "passed" else ""
    return Check(result, object_text(key), code, message, *manifests.place_of(*key), fix)


def _result(workload: WorkloadReport, require: str) -> Result:
    verdict = workload.verdict
    if verdict in ("schedulable", "unknown"):
        return "passed" if verdict == "schedulable" else "undecided"
    if require == "now":
        return "failed"
    if verdict in ("provisionable", "preempting") or workload.waiting_helps:
        return "passed"
    return "undecided" if workload.waiting_helps is None and verdict in ("unschedulable", "queued") else "failed"


def _of_the_cluster(report: Report) -> Iterator[Check]:
    if report.cause:
        yield Check("undecided", "The snapshot", report.cause.code, report.cause.message)
    for pod in report.displaced or ():
        if (verdict := OUTCOMES[pod.outcome]) in ("unschedulable", "unknown"):
            result: Result = "failed" if verdict == "unschedulable" else "undecided"
            yield Check(result, f"Running pod {pod.namespace}/{pod.name}", "RunningPodHarmed", pod.summary)


def _too_old(report: Report, max_age: timedelta) -> str:
    collected = parse_time(report.collected_at or "")
    if collected is None:
        return "It does not say when it was collected, so it may be too old."
    age = datetime.now(UTC) - collected
    return f"It is {duration(age)} old, and the limit is {duration(max_age)}." if age > max_age else ""
