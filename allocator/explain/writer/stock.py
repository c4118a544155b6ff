"""Findings and inventory as documents."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from allocator.explain.writer.document import Paragraph, Part, Section, Table
from allocator.kube.meta import parse_time
from allocator.values.prose import listed, snapshot_age

_COUNTS = ("total", "held", "tainted", "unusable", "free")


def age_part(data: Mapping[str, Any]) -> Part:
    """For a report or an inventory."""
    return Paragraph(snapshot_age(parse_time(data.get("collectedAt") or "")), "age")


def finding_parts(findings: Sequence[Mapping[str, Any]]) -> list[Part]:
    parts: list[Part] = [
        Section(
            each["code"],
            [
                Paragraph(each["message"]),
                Paragraph(each["advice"], "advice"),
                *[Paragraph(_where(each), "note")] * bool(each["objects"]),
            ],
            "finding",
            each["severity"],
        )
        for each in findings
    ]
    return parts or [Paragraph("Nothing is wrong with the devices, pools, classes or claims.")]


def _where(finding: Mapping[str, Any]) -> str:
    """A finding keeps only its first objects, so how many others there are is not known."""
    objects = finding["objects"]
    return f"See {listed(objects, 5)}." if len(objects) <= 6 else f"See, among others, {listed(objects[:5], 5)}."


def inventory_parts(inventory: Mapping[str, Any]) -> list[Part]:
    uncertainty = inventory.get("uncertainty")
    parts: list[Part] = [Paragraph(note, "note") for note in inventory.get("notes", ())]
    for key, title in (("byClass", "Class"), ("byProduct", "Product"), ("byNode", "Node")):
        if rows := inventory.get(key):
            split = any(row["partitions"] for row in rows)
            head = (title, *map(str.capitalize, _COUNTS), *["Partitions that still fit"] * split, "Held by")
            table = [
                (
                    row["name"],
                    *(row[count] for count in _COUNTS[:-1]),
                    f"at most {row['free']}" if uncertainty and row["free"] else row["free"],
                    *[" or ".join(f"{p['free']} of {p['kind']}" for p in row["partitions"] if p["free"])] * split,
                    listed(row["holders"], 2, total=row["holderCount"]),
                )
                for row in rows
            ]
            parts.append(Section(f"By {title.lower()}", [Table(head, table)]))
    if rows := inventory.get("byNamespace"):
        table = [(row["name"], row["held"], row["partitions"], row["shares"], row["claims"]) for row in rows]
        parts.append(
            Section("By namespace", [Table(("Namespace", "Whole devices", "Partitions", "Shares", "Claims"), table)])
        )
    if uncertainty:
        parts.insert(0, Paragraph(uncertainty, "summary"))
    return [*(parts or [Paragraph("No devices are published.")]), age_part(inventory)]
