"""The one writer: a report becomes a document, and a document becomes text, Markdown or HTML."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any

from allocator.explain.writer import reports, stock
from allocator.explain.writer.document import Part
from allocator.explain.writer.formats import FORMATS


def render(report: Mapping[str, Any], format: str = "text", details: bool = True) -> str:
    """A report's dict as `text`, `markdown`, `html` or `json`. Without `details`, a few lines for each workload."""
    return _write(report, reports.report_parts(report, details), format)


def render_workload(workload: Mapping[str, Any], format: str = "text", details: bool = True) -> str:
    return _write(workload, [reports.workload_section(workload, details)], format)


def render_findings(findings: Sequence[Mapping[str, Any]], format: str = "text") -> str:
    return _write(findings, stock.finding_parts(findings), format)


def render_inventory(inventory: Mapping[str, Any], format: str = "text") -> str:
    return _write(inventory, stock.inventory_parts(inventory), format)


def _write(data: object, parts: Sequence[Part], format: str) -> str:
    if format == "json":
        return json.dumps(data, indent=2) + "\n"
    if format not in FORMATS:
        raise ValueError(f"unknown format {format!r}; use json, {', '.join(FORMATS)}")
    return FORMATS[format](parts)
