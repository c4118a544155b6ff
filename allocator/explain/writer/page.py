"""An explanation as separate pieces of HTML, for a page that arranges them and adds its own controls."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from allocator.explain.writer import reports
from allocator.explain.writer.document import Item, Items, Paragraph, Part, Section
from allocator.explain.writer.formats import FORMATS
from allocator.explain.writer.reports import Data
from allocator.explain.writer.stages import telling_stages


def render_parts(report: Data, workload: Data | None = None) -> dict[str, Any]:
    """`opening` and `closing` are about the whole report; the rest is about one of its workloads."""
    parts: dict[str, Any] = {
        "opening": _html(reports.opening_parts(report)),
        "closing": _html(reports.closing_parts(report, details=False)),
    }
    if workload is None:
        return parts
    head = reports.workload_section(workload, details=False)
    sections = {each.role: each for each in reports.detail_sections(workload) if isinstance(each, Section)}
    why = sections.pop("cause").parts if "cause" in sections else ()
    parts |= {"title": head.title, "badge": head.badge, "head": _html([head.parts[0], *why, *head.parts[1:]])}
    if workload.get("running") is False:
        parts["badge"] = "ended"
    parts["stages"] = _html(sections.pop(role) for role in telling_stages(workload) if role in sections)
    if fixes := sections.pop("fixes", None):
        items = [item for part in fixes.parts if isinstance(part, Items) for item in part.items]
        notes = _html(part for part in fixes.parts if not isinstance(part, Items))
        parts["fixes"] = {"title": fixes.title, "entries": list(map(_item, items)), "notes": notes}
    if groups := sections.pop("node-groups", None):
        entries = [(each["nearest"], _item(reports.group_item(each, False))) for each in workload["nodeGroups"]]
        parts["groups"] = {"title": groups.title, "entries": entries}
    return parts | {"details": _html(sections.values())}


def render_node_answer(answer: Data) -> dict[str, str]:
    """The `head` and the `funnels` of what `node_answer` returns."""
    head: list[Part] = [Paragraph(answer["summary"], "summary")]
    notes = [each["message"] for each in answer["reasons"][1:] + answer["choices"]]
    notes += [lost["message"] for each in answer["choices"] for lost in each["lost"]]
    if notes:
        head.append(Items([Item(each) for each in notes]))
    if answer["caveats"]:
        head.append(Section("Caveats", reports.caveat_section(answer["caveats"], "").parts, folded=True))
    funnels = (reports.funnel_table(each, answer["node"]) for each in answer["funnels"])
    return {"head": _html(head), "funnels": _html(funnels)}


def _item(item: Item) -> str:
    return _html([Paragraph(item.text), *item.parts])


def _html(parts: Iterable[Part]) -> str:
    return FORMATS["html"](list(parts)).strip()
