"""The running pods that a what-if disturbs, as a section of a document."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import Any

from allocator.explain.displaced import OUTCOMES
from allocator.explain.writer.document import Paragraph, Part, Section, Table
from allocator.values.prose import agree, listed, plural

Data = Mapping[str, Any]
_OUTCOMES = {
    "lost": ("is lost", "are lost"),
    "blocked": ("is blocked by a PodDisruptionBudget", "are blocked by a PodDisruptionBudget"),
    "stranded": ("is stranded", "are stranded"),
    "unknown": ("may not start again", "may not start again"),
    "stopped": ("is stopped", "are stopped"),
    "provisioned": ("gets a new node", "get new nodes"),
    "moved": ("is placed again", "are placed again"),
}


def displaced_section(report: Data) -> Section:
    pods, counts = _with_outcomes(report)
    parts: list[Part] = [Paragraph(_summary(report, counts), "summary")]
    if pods:
        rows = [(f"{each['namespace']}/{each['name']}", each["from"], _outcome(each), _reason(each)) for each in pods]
        parts.append(Table(("Pod", "Node", "Outcome", "Why, or where to"), rows))
    if (hidden := sum(counts["outcomes"].values()) - len(pods)) > 0:
        parts.append(Paragraph(f"{plural(hidden, 'more pod')} {agree(hidden, 'is', 'are')} not listed.", "note"))
    worst = next((OUTCOMES[outcome] for outcome in OUTCOMES if counts["outcomes"].get(outcome)), "")
    return Section("Running pods", parts, "displaced", "" if worst == "schedulable" else worst)


def _with_outcomes(report: Data) -> tuple[list[Data], Data]:
    """The pods and their counts. A report that release 0.1.0 stored has no outcomes, only where each pod went."""
    pods, counts = report["displaced"], report["displacedCounts"]
    if "outcomes" in counts:
        return pods, counts
    pods = [each | {"outcome": "moved" if each["to"] else "stranded"} for each in pods]
    return pods, counts | {"outcomes": Counter(each["outcome"] for each in pods)}


def _summary(report: Data, counts: Data) -> str:
    checked = counts["checked"]
    if not checked:
        if report.get("cause"):
            return "It is not known which pods the changes affect."
        if any(each["code"] == "NoPods" for each in report["caveats"]):
            return "The snapshot has no Pods, so it cannot show which ones the changes affect."
        return "The changes affect no running pod."
    told = [f"{n:,} {agree(n, *_OUTCOMES[outcome])}" for outcome in _OUTCOMES if (n := counts["outcomes"].get(outcome))]
    if fine := checked - sum(counts["outcomes"].values()):
        told.append(f"{fine:,} {agree(fine, 'keeps', 'keep')} running and could start again")
    return f"The changes affect {plural(checked, 'running pod')}: {listed(told, len(told))}."


def _outcome(pod: Data) -> str:
    if pod["evicted"] or pod["outcome"] == "blocked":
        return str(pod["outcome"])
    return f"{pod['outcome']} if it restarts"


def _reason(pod: Data) -> str:
    if pod["outcome"] != "moved":
        return str(pod["summary"])
    return f"{'Comes back' if pod['to'] == pod['from'] else 'Moves'} to {pod['to']}."
