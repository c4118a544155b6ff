"""Findings and inventory as documents."""

from collections.abc import Mapping, Sequence
from typing import Any

from allocator.kube.meta import parse_time
from allocator.output.document import Paragraph, Part, Section, Table
from allocator.report.whole import HealthFinding
from allocator.values.prose import listed, snapshot_age

_COUNTS = ("total", "held", "tainted", "unusable", "free")


def age_part(collected_at: str | None) -> Part:
    return Paragraph(snapshot_age(parse_time(collected_at or "")), "age")


def finding_parts(findings: Sequence[HealthFinding]) -> list[Part]:
    return list(map(_finding, findings)) or [Paragraph("Nothing is wrong with the devices, pools, classes or claims.")]


def _finding(finding: HealthFinding) -> Part:
    parts, objects = [Paragraph(finding.message), Paragraph(finding.advice, "advice")], finding.objects
    if len(objects) > 6:  # a finding keeps only its first objects, so how many others there are is not known
        parts.append(Paragraph(f"See, among others, {listed(objects[:5], 5)}.", "note"))
    elif objects:
        parts.append(Paragraph(f"See {listed(objects, 5)}.", "note"))
    return Section(finding.code, parts, "finding", finding.severity)


def inventory_parts(inventory: Mapping[str, Any]) -> list[Part]:
    uncertainty = inventory.get("uncertainty")
    parts: list[Part] = [Paragraph(note, "note") for note in inventory.get("notes", ())]
    for key, title in (("byClass", "Class"), ("byProduct", "Product"), ("byNode", "Node")):
        if rows := inventory.get(key):
            head = [title, *map(str.capitalize, _COUNTS), "Held by"]
            table = [_totals_row(row, is_certain=not uncertainty) for row in rows]
            if any(row["partitions"] for row in rows):
                head.insert(-1, "Partitions that still fit")
                for cells, row in zip(table, rows, strict=True):
                    cells.insert(-1, " or ".join(f"{p['free']} of {p['kind']}" for p in row["partitions"] if p["free"]))
            parts.append(Section(f"By {title.lower()}", [Table(head, table)]))
    if rows := inventory.get("byNamespace"):
        table = [[row["name"], row["held"], row["partitions"], row["shares"], row["claims"]] for row in rows]
        parts.append(
            Section("By namespace", [Table(("Namespace", "Whole devices", "Partitions", "Shares", "Claims"), table)])
        )
    if uncertainty:
        parts.insert(0, Paragraph(uncertainty, "summary"))
    return [*(parts or [Paragraph("No devices are published.")]), age_part(inventory.get("collectedAt"))]


def _totals_row(row: Mapping[str, Any], is_certain: bool) -> list[Any]:
    free = row["free"] if is_certain or not row["free"] else f"at most {row['free']}"
    holders = listed(row["holders"], 2, total=row["holderCount"])
    return [row["name"], *(row[count] for count in _COUNTS[:-1]), free, holders]
