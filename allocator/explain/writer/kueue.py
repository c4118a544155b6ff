"""Kueue's part of an explanation."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from allocator.explain.writer.document import Item, Items, Paragraph, Part, Section, Table
from allocator.values.prose import listed

Data = Mapping[str, Any]
_BADGES = {"notManaged": "", "admitted": "admitted", "waiting": "queued", "inadmissible": "inadmissible"}
_HEAD = ("Pod set", "Resource", "Charge", "Flavor", "Available", "At most", "Outcome", "Charged for")
_GAPS = (("over by", "overBy"), ("short by", "shortBy"), ("borrows", "borrowed"))


def section(result: Data) -> Section:
    parts: list[Part] = [Paragraph(result["summary"], "summary")]
    if route := _route(result):
        parts.append(Paragraph(route, "note"))
    if result["findings"]:
        parts.append(Items([_finding(each, len(result["findings"]) > 1) for each in result["findings"]], ordered=True))
    if rows := [_row(each, resource) for each in result["podSets"] for resource in each["resources"]]:
        parts.append(Table(_HEAD, rows))
    if remarks := list(dict.fromkeys([*_flavors(result), *_said(result), *result["notes"]])):
        parts.append(Items([Item(each) for each in remarks]))
    badge = _BADGES[result["verdict"]] if result["certain"] else "unknown"
    return Section("Kueue", parts, "kueue", badge)


def _route(result: Data) -> str:
    steps = {"LocalQueue": "localQueue", "ClusterQueue": "clusterQueue", "cohort": "cohort", "Kueue profile": "profile"}
    named = [f"{title} {result[key]}" for title, key in steps.items() if result[key]]
    return f"{', '.join(named)}." if named and result["verdict"] != "notManaged" else ""


def _finding(finding: Data, several: bool) -> Item:
    where = finding["template"]
    places = [f"`{finding['path']}` in the Workload"] * bool(finding["path"])
    places += [f"`{where['path']}` in ResourceClaimTemplate {where['namespace']}/{where['name']}"] if where else []
    remarks = [f"At {listed(places)}."] * bool(places)
    remarks += ["Kueue reports only this one."] * (several and finding["shownByKueue"] and bool(where))
    remarks += ["Kueue tries again when the cluster changes."] * finding["retryable"]
    return Item(f"{finding['code']}: {finding['message']}", [Paragraph(" ".join(remarks), "note")] * bool(remarks))


def _row(pod_set: Data, resource: Data) -> tuple[str, ...]:
    text = resource["text"]
    gaps = [f"{word} {text[key]}" for word, key in _GAPS if resource[key]]
    outcome = gaps[0] if gaps else "fits" if resource["flavor"] else "not checked"
    figures = (resource["flavor"], text["available"], text["ceiling"])
    name = f"{pod_set['name']} ({pod_set['count']:,})"
    return name, resource["name"], text["charge"], *(each or "-" for each in figures), outcome, resource["origin"]


def _flavors(result: Data) -> Iterator[str]:
    for each in result["podSets"]:
        whose = f"The pods of {each['name']}" if len(result["podSets"]) > 1 else "The pods"
        whose = f"{each['count']:,} of the pods" if result["replicas"] and len(result["podSets"]) > 1 else whose
        gains = [f"the node selector `{key}={value}`" for key, value in each["nodeLabels"].items()]
        gains += [f"a toleration for `{toleration.get('key', 'every taint')}`" for toleration in each["tolerations"]]
        if gains:
            yield f"{whose} gain {listed(gains, 6)}."
        if each["verdict"] == "admitted":
            yield from (f"Passed over: {f['message']}" for f in each["flavors"] if f["outcome"] != "fits")


def _said(result: Data) -> Iterator[str]:
    for each in result["kueueSaid"]:
        reason = f" ({each['reason']})" * bool(each["reason"])
        yield f"Kueue said {each['type']}={each['status']}{reason}{': ' * bool(each['message'])}{each['message']}"
