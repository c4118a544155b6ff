"""The running pods that a what-if disturbs, as a section of a document."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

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
    pods, counts = report["displaced"], report["displacedCounts"]
    parts: list[Part] = [Paragraph(_summary(report), "summary")]
    if pods:
        rows = [(f"{each['namespace']}/{each['name']}", each["from"], _outcome(each), _reason(each)) for each in pods]
        parts.append(Table(("Pod", "Node", "Outcome", "Why, or where to"), rows))
    if (hidden := sum(counts["outcomes"].values()) - len(pods)) > 0:
        parts.append(Paragraph(f"{plural(hidden, 'more pod')} {agree(hidden, 'is', 'are')} not listed.", "note"))
    return Section("Running pods", parts, "displaced")


def _summary(report: Data) -> str:
    counts = report["displacedCounts"]
    checked = counts["checked"]
    if not checked:
        if any(each["code"] == "NoPods" for each in report["caveats"]):
            return "The snapshot has no Pods, so it cannot show which ones the changes affect."
        return "The changes affect no running pod."
    told = [f"{n:,} {agree(n, *_OUTCOMES[outcome])}" for outcome, n in counts["outcomes"].items() if n]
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
