"""The one writer: a report becomes a document, and a document becomes text, Markdown or HTML."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from allocator.output import policy, reports
from allocator.output.document import FORMATS, Part
from allocator.output.gate import gate_parts, sarif
from allocator.output.inventory import finding_parts, inventory_parts
from allocator.output.plans import plan_parts
from allocator.report.gate import Preflight
from allocator.report.plans import Plan
from allocator.report.policy import PolicyResult, PolicyTrial
from allocator.report.records import from_json
from allocator.report.whole import HealthFinding, Report
from allocator.report.workloads import WorkloadReport


def render(report: Mapping[str, Any], format: str = "text", details: bool = True) -> str:
    """A report's dict as `text`, `markdown`, `html` or `json`. Without `details`, a few lines for each workload."""
    return _write(report, reports.report_parts(from_json(report, Report), details), format)


def render_workload(workload: Mapping[str, Any], format: str = "text", details: bool = True) -> str:
    return _write(workload, [reports.workload_section(from_json(workload, WorkloadReport), details)], format)


def render_plan(plan: Mapping[str, Any], format: str = "text", summary: bool = True) -> str:
    """What one of the `plan_` functions returns. A page that shows the `summary` itself leaves it out."""
    return _write(plan, plan_parts(from_json(plan, Plan), summary), format)  # type: ignore[arg-type]


def render_why(report: Mapping[str, Any], format: str = "text") -> str:
    """What `why` returns, in about one screen. The format `ansi` is text in colour."""
    return _write(report, reports.one_screen_parts(from_json(report, Report)), format)


def render_preflight(gate: Mapping[str, Any], format: str = "text") -> str:
    """What `preflight` returns. It takes the format `sarif` too."""
    typed = from_json(gate, Preflight)
    return _write(sarif(typed), [], "json") if format == "sarif" else _write(gate, gate_parts(typed), format)


def render_findings(findings: Sequence[Mapping[str, Any]], format: str = "text") -> str:
    return _write(findings, finding_parts(from_json(findings, list[HealthFinding])), format)


def render_inventory(inventory: Mapping[str, Any], format: str = "text") -> str:
    return _write(inventory, inventory_parts(inventory), format)


def render_policy(result: Mapping[str, Any], format: str = "html") -> str:
    """One workload's `policy`, or all that `try_pod` returns, as `html`, `text`, `markdown` or `json`."""
    if "workloads" in result:
        return _write(result, list(policy.trial_parts(from_json(result, PolicyTrial))), format)
    return _write(result, [policy.section(from_json(result, PolicyResult))], format)


def _write(data: object, parts: Sequence[Part], format: str) -> str:
    if format == "json":
        return json.dumps(data, indent=2) + "\n"
    if format not in FORMATS:
        raise ValueError(f"unknown format {format!r}; use json, {', '.join(FORMATS)}")
    return FORMATS[format](parts)
