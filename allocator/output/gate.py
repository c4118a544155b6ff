"""A preflight check as a document, and as SARIF for code scanning."""

from typing import Any
from urllib.parse import quote

from allocator.output.document import Item, Items, Paragraph, Part, Section
from allocator.output.inventory import age_part
from allocator.output.reports import closing_parts
from allocator.report.gate import RESULTS, Check, Preflight

_REQUIRED = {"ever": "Each workload must fit, now or after waiting.", "now": "Each workload must fit now."}
_LEVELS = {"invalid": "error", "failed": "error", "undecided": "warning"}


def gate_parts(gate: Preflight) -> list[Part]:
    checks = Items([_item(each) for each in sorted(gate.checks, key=lambda each: RESULTS.index(each.result))])
    section = Section("Preflight", [Paragraph(f"{_REQUIRED[gate.require]} {gate.summary}"), checks], badge=gate.result)
    return [section, *closing_parts(gate.report, details=False), age_part(gate.report.collected_at)]


def _item(check: Check) -> Item:
    place = f" ({check.file}{f':{check.line}' if check.line else ''})" if check.file else ""
    details = [Paragraph(check.message), *([Paragraph(f"Fix: {check.fix}")] if check.fix else [])]
    cause = "" if check.result == "passed" else f", {check.code}"
    return Item(f"{check.subject}{place}: {check.result}{cause}", details)


def sarif(gate: Preflight) -> dict[str, Any]:
    faults = [each for each in gate.checks if each.result != "passed"]
    rules = [{"id": code} for code in dict.fromkeys(each.code for each in faults)]
    # Code scanning refuses a result that has no location, so one about the cluster takes the first that there is.
    anywhere = next((each.file for each in gate.checks if each.file), "manifests")
    results = [
        {
            "ruleId": each.code,
            "level": _LEVELS[each.result],
            "message": {"text": f"{each.subject}: {each.message}" + (f" Fix: {each.fix}" if each.fix else "")},
            "locations": [
                {
                    "physicalLocation": {
                        "artifactLocation": {"uri": quote(each.file or anywhere)},
                        "region": {"startLine": each.line or 1},
                    }
                }
            ],
        }
        for each in faults
    ]
    return {
        "version": "2.1.0",
        "runs": [{"tool": {"driver": {"name": "dra-portal", "rules": rules}}, "results": results}],
    }
