"""An explanation as separate pieces of HTML, for a page that arranges them and adds its own controls."""

from collections.abc import Iterable, Mapping
from typing import Any

from msgspec.structs import replace

from allocator.kube import Caveat
from allocator.output import reports
from allocator.output.document import FORMATS, Item, Items, Paragraph, Part, Section
from allocator.output.stages import telling_stages
from allocator.report.records import from_json
from allocator.report.whole import Report
from allocator.report.workloads import RequestFunnel, WorkloadReport


def render_parts(report: Mapping[str, Any], workload: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """`opening` and `closing` are about the whole report; the rest is about one of its workloads."""
    whole = from_json(report, Report)
    parts: dict[str, Any] = {
        "opening": _html(reports.opening_parts(whole)),
        "closing": _html(reports.closing_parts(whole, details=False)),
    }
    if workload is None:
        return parts
    own = from_json(workload, WorkloadReport)
    head = reports.workload_section(replace(own, next_steps=[]), details=False)
    sections = {each.role: each for each in reports.detail_sections(own) if isinstance(each, Section)}
    why = sections.pop("cause").parts if "cause" in sections else ()
    parts |= {"title": head.title, "badge": head.badge, "head": _html([head.parts[0], *why, *head.parts[1:]])}
    if own.running is False:
        parts["badge"] = "ended"
    parts["stages"] = _html(sections.pop(role) for role in telling_stages(own) if role in sections)
    parts["stages"] += _html([sections.pop("next-steps")]) if "next-steps" in sections else ""
    if fixes := sections.pop("fixes", None):
        items = [item for part in fixes.parts if isinstance(part, Items) for item in part.items]
        notes = _html(part for part in fixes.parts if not isinstance(part, Items))
        parts["fixes"] = {"title": fixes.title, "entries": list(map(_item, items)), "notes": notes}
        parts["fixes"]["forAnAdmin"] = [index for index, each in enumerate(own.fixes) if each.for_an_admin]
    if groups := sections.pop("node-groups", None):
        entries = [(each.nearest, _item(reports.group_item(each, False))) for each in own.node_groups]
        parts["groups"] = {"title": groups.title, "entries": entries}
    return parts | {"details": _html(sections.values())}


def render_node_answer(answer: Mapping[str, Any]) -> dict[str, str]:
    """The `head` and the `funnels` of what `node_answer` returns."""
    head: list[Part] = [Paragraph(answer["summary"], "summary")]
    notes = [each["message"] for each in answer["reasons"][1:] + answer["choices"]]
    notes += [lost["message"] for each in answer["choices"] for lost in each["lost"]]
    if notes:
        head.append(Items([Item(each) for each in notes]))
    if caveats := from_json(answer["caveats"], list[Caveat]):
        head.append(Section("Caveats", reports.caveat_section(caveats, "").parts, folded=True))
    funnels = (reports.funnel_table(each, answer["node"]) for each in from_json(answer["funnels"], list[RequestFunnel]))
    return {"head": _html(head), "funnels": _html(funnels)}


def _item(item: Item) -> str:
    return _html([Paragraph(item.text), *item.parts])


def _html(parts: Iterable[Part]) -> str:
    return FORMATS["html"](list(parts)).strip()
