"""Kueue's part of an explanation."""

from collections.abc import Iterator

from allocator.output.document import Item, Items, Paragraph, Part, Section, Table
from allocator.report.kueue import KueueFinding, KueueResult, PodSetQuota, QuotaCharge
from allocator.values.prose import listed, plural, sentences

_BADGES = {"notManaged": "", "admitted": "admitted", "waiting": "queued", "inadmissible": "inadmissible"}
_HEAD = ("Pod set", "Resource", "Charge", "Flavor", "Available", "At most", "Outcome", "Charged for")
_GAPS = (("over by", "overBy"), ("short by", "shortBy"), ("borrows", "borrowed"))
_MAX_DOMAINS = 20
_PREEMPTION_REASONS = {
    "InClusterQueue": "It is in the same queue",
    "InCohortReclamation": "Its queue borrows the quota that this one takes back",
    "InCohortFairSharing": "Its queue has more than its fair share",
    "InCohortReclaimWhileBorrowing": "Its queue borrows, and its priority is lower",
}


def section(result: KueueResult) -> Section:
    parts: list[Part] = [Paragraph(result.summary, "summary")]
    if route := _route(result):
        parts.append(Paragraph(route, "note"))
    if result.findings:
        parts.append(Items([_finding(each, len(result.findings) > 1) for each in result.findings], ordered=True))
    if rows := [_row(each, resource) for each in result.pod_sets for resource in each.resources]:
        parts.append(Table(_HEAD, rows))
    parts += [*_victims(result), *_domains(result)]
    if remarks := list(dict.fromkeys([*_flavors(result), *_said(result), *result.notes])):
        parts.append(Items([Item(each) for each in remarks]))
    badge = _BADGES[result.verdict] if result.certain else "unknown"
    return Section("Kueue", parts, "kueue", badge)


def _route(result: KueueResult) -> str:
    steps = {
        "LocalQueue": result.local_queue,
        "ClusterQueue": result.cluster_queue,
        "cohort": result.cohort,
        "Kueue profile": result.profile,
    }
    named = [f"{title} {name}" for title, name in steps.items() if name]
    return f"{', '.join(named)}." if named and result.verdict != "notManaged" else ""


def _finding(finding: KueueFinding, several: bool) -> Item:
    places = [f"`{finding.path}` in the Workload"] if finding.path else []
    if where := finding.template:
        places.append(f"`{where.path}` in ResourceClaimTemplate {where.namespace}/{where.name}")
    note = sentences(
        places and f"At {listed(places)}.",
        several and finding.shown_by_kueue and where and "Kueue reports only this one.",
        finding.retryable and "Kueue tries again when the cluster changes.",
    )
    return Item(f"{finding.code}: {finding.message}", [Paragraph(note, "note")] if note else [])


def _row(pod_set: PodSetQuota, resource: QuotaCharge) -> tuple[str, ...]:
    text = resource.text
    gaps = [f"{word} {text[key]}" for word, key in _GAPS if text[key] not in (None, "0")]
    outcome = gaps[0] if gaps else "fits" if resource.flavor else "not checked"
    figures = (resource.flavor, text["available"], text["ceiling"])
    name = f"{pod_set.name} ({pod_set.count:,})"
    return name, resource.name, text["charge"] or "-", *(each or "-" for each in figures), outcome, resource.origin


def _victims(result: KueueResult) -> Iterator[Table]:
    if result.preemption:
        rows = [
            (each.workload, each.cluster_queue, f"{each.priority:,}", _PREEMPTION_REASONS[each.reason])
            for each in result.preemption.details
        ]
        yield Table(("Preempted Workload", "ClusterQueue", "Priority", "Why it may be preempted"), rows)


def _domains(result: KueueResult) -> Iterator[Part]:
    for pod_set in result.pod_sets:
        if topology := pod_set.topology:
            domains = topology.domains
            whose = f"the pods of {pod_set.name}" if len(result.pod_sets) > 1 else "the pods"
            shown = f", of which the first {_MAX_DOMAINS} are shown" if len(domains) > _MAX_DOMAINS else ""
            yield Paragraph(f"Kueue assigns {whose} to {plural(len(domains), 'topology domain')}{shown}.")
            rows = [(*each.values, f"{each.count:,}") for each in domains[:_MAX_DOMAINS]]
            yield Table((*topology.levels, "Pods"), rows)


def _flavors(result: KueueResult) -> Iterator[str]:
    for each in result.pod_sets:
        whose = f"The pods of {each.name}" if len(result.pod_sets) > 1 else "The pods"
        whose = f"{each.count:,} of the pods" if result.replicas and len(result.pod_sets) > 1 else whose
        gains = [f"the node selector `{key}={value}`" for key, value in each.node_labels.items()]
        gains += [f"a toleration for `{toleration.get('key', 'every taint')}`" for toleration in each.tolerations]
        if gains:
            yield f"{whose} gain {listed(gains, 6)}."
        if each.verdict == "admitted":
            yield from (f"Passed over: {f.message}" for f in each.flavors if f.outcome != "fits")


def _said(result: KueueResult) -> Iterator[str]:
    for each in result.kueue_said:
        reason = f" ({each.reason})" if each.reason else ""
        yield f"Kueue said {each.type}={each.status}{reason}{': ' if each.message else ''}{each.message}"
