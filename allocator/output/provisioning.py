"""What Karpenter would launch, as a document."""

from collections.abc import Callable, Iterable, Iterator

from allocator.kube import dump_yaml
from allocator.output.document import Code, Item, Items, Paragraph, Part, Section, Table
from allocator.provisioning.node_claims import RELAXED
from allocator.provisioning.result import price_text
from allocator.report.provisioning import PlannedNodeClaim, ProvisioningResult, UnplacedPods
from allocator.values.prose import listed, plural

_NONE = "none"


def section(result: ProvisioningResult) -> Section:
    parts: list[Part] = [] if result.outcome == "failed" else [Paragraph(result.summary)]
    if awaited := [each for each in result.starting if not each.overdue]:
        rows = [
            (each.name, each.node or "-", each.condition, listed(each.pods, total=each.pod_count)) for each in awaited
        ]
        parts.append(Table(("NodeClaim on its way", "Node", "Not yet", "Has room for"), rows))
    if result.launches:
        parts.append(_launches(result))
    parts += map(_claim, result.node_claims)
    if hidden := result.node_claim_count - len(result.node_claims):
        parts.append(Paragraph(f"The table also counts {plural(hidden, 'NodeClaim')} not shown in full.", "note"))
    parts += map(_unplaced, result.unplaced)
    parts += [Paragraph(note.message, "note") for note in result.notes]
    return Section("Karpenter", parts, "provisioning", result.outcome)


def side_by_side(before: ProvisioningResult, after: ProvisioningResult) -> Table:
    """Two results for the same pods. Each column is headed by the settings in which they differ."""
    differing = [name for name, value in before.settings.items() if after.settings[name] != value]
    heads = [", ".join(f"{name}: {each.settings[name]}" for name in differing) for each in (before, after)]
    rows = [(title, cell(before) or _NONE, cell(after) or _NONE) for title, cell in _ROWS.items()]
    return Table(("Result", heads[0] or "Before", heads[1] or "After"), [r for r in rows if r[1:] != (_NONE, _NONE)])


def _launches(result: ProvisioningResult) -> Table:
    rows = [
        (each.pool, each.count, each.instance_type, each.zone, each.capacity_type, price_text(each.price))
        for each in result.launches
    ]
    return Table(("Pool", "Nodes", "Predicted type", "Zone", "Capacity type", "Hourly price of each"), rows)


def _claim(claim: PlannedNodeClaim) -> Section:
    items = [
        Item(f"Pods: {listed(claim.pods, 5, total=claim.pod_count)}"),
        Item(f"Instance types, cheapest first: {listed(claim.instance_types, 8)}"),
    ]
    if claim.shared_with:
        items.append(Item(f"Shared with {listed(claim.shared_with)}"))
    if claim.lowered:
        items.append(Item(f"minValues lowered: {listed(_lowered(claim))}"))
    if claim.relaxations:
        items.append(Item(f"To place the pods, Karpenter {listed(claim.relaxations, 5)}"))
    parts: list[Part] = [Items(items)]
    if claim.devices:
        rows = [(pod, listed((d.device for d in devices), 8)) for pod, devices in claim.devices.items()]
        parts.append(Table(("Pod", f"Devices on {claim.launch.instance_type}"), rows))
    metric = ",".join(f'{name}="{value}"' for name, value in claim.metric_labels.items())
    detail = [Code(dump_yaml(claim.manifest), "yaml"), Code(f"karpenter_nodeclaims_created_total{{{metric}}}")]
    return Section(f"NodeClaim {claim.name}", [*parts, Section("Manifest and metric", detail, folded=True)])


def _lowered(claim: PlannedNodeClaim) -> Iterator[str]:
    return (f"{each.key} from {each.wanted} to {each.found}" for each in claim.lowered)


def _unplaced(group: UnplacedPods) -> Section:
    items = []
    for reason in group.reasons:
        others = [
            Item(f"On {listed(each['instanceTypes'], total=each['count'])}: {each['message']}")
            for each in reason.facts.get("types", [])[1:]
        ]
        head = reason.code if reason.pool is None else f"Pool {reason.pool}, {reason.code}"
        items.append(Item(f"{head}: {reason.message}", [Items(others)] if others else ()))
    parts: list[Part] = [Items(items)]
    if group.relaxations:
        parts.append(Paragraph(f"Before giving up, Karpenter {listed(group.relaxations, 5)}.", "note"))
    return Section(f"No node for {listed(group.pods, total=group.count)}", parts)


def _distinct(texts: Iterable[str]) -> str:
    return listed(dict.fromkeys(texts), 4)


def _min_values(claim: PlannedNodeClaim) -> Iterator[str]:
    was = {each.key: f" (lowered from {each.wanted})" for each in claim.lowered}
    for each in claim.manifest["spec"]["requirements"]:
        if "minValues" in each:
            yield f"{each['key']}: {each['minValues']}{was.get(each['key'], '')}"


def _reasons(result: ProvisioningResult) -> str:
    reasons = (reason for group in result.unplaced for reason in group.reasons)
    texts = (each.message if each.pool is None else f"Pool {each.pool}: {each.message}" for each in reasons)
    return " ".join(list(dict.fromkeys(texts))[:3])


_ROWS: dict[str, Callable[[ProvisioningResult], str]] = {
    "Outcome": lambda result: result.outcome,
    "Pods with a node": lambda result: f"{result.provisioned:,} of {result.wanted:,}",
    "NodeClaims": lambda result: f"{result.node_claim_count:,}",
    "Pools": lambda result: _distinct(each.pool for each in result.launches),
    "Instance types": lambda result: _distinct(name for each in result.node_claims for name in each.instance_types),
    "minValues": lambda result: _distinct(text for each in result.node_claims for text in _min_values(each)),
    f"`{RELAXED}`": lambda result: _distinct(each.labels["min_values_relaxed"] for each in result.metrics),
    "Hourly price": lambda result: price_text(result.hourly_price) if result.node_claim_count else "",
    "Why not": _reasons,
}
