"""Why one request, taken alone, finds too few devices."""

from __future__ import annotations

from typing import Any

from allocator.devices.pools import Pool
from allocator.devices.search.bits import positions
from allocator.devices.selectors import chain
from allocator.devices.taints import ruled_devices, untolerated
from allocator.explain.causes.amounts import capacity_details, counter_details
from allocator.explain.causes.selection import culprit
from allocator.explain.facts import (
    BrokenPool,
    CapacityShort,
    CountersShort,
    Disabled,
    InUse,
    Mismatch,
    NoDevices,
    RequestFact,
    Tainted,
    TaintOn,
    TooFew,
    names,
)
from allocator.explain.funnel import POOL_STEPS, Funnel, Step, class_drivers
from allocator.explain.likeness import count_of, devices_in, value_text
from allocator.explain.survey import Survey
from allocator.kube.placement import Taint
from allocator.kube.taints import taint_text


def common(survey: Survey, node: int, funnel: Funnel) -> dict[str, Any]:
    """The fields of every RequestFact."""
    return {
        "request": survey.label(node, funnel.ask),
        "node": survey.name(node),
        "need": funnel.need,
        "have": funnel.have,
        "takes_all": funnel.ask.takes_all,
    }


def request_fact(survey: Survey, node: int, funnel: Funnel) -> RequestFact:
    ask, step = funnel.ask, funnel.step
    if step in POOL_STEPS:
        pool = survey.broken_pool(node, funnel)
        return pool_fact(survey, node, funnel, pool, pool.status == "incomplete")
    peers = survey.funnels_of(ask)
    whole = len(survey.attempt.nodes) == len(survey.cluster.table)
    everywhere = whole and all((theirs.step, theirs.have) <= (step, funnel.have) for theirs in peers.values())
    fields: dict[str, Any] = common(survey, node, funnel) | {"everywhere": everywhere}
    nodes = list(peers) if everywhere else [node]
    if step is Step.NO_DEVICES:
        return _no_devices(survey, funnel, nodes, fields)
    if step is Step.SELECTOR:
        return _mismatch(survey, funnel, nodes, fields)
    if step is Step.TOO_FEW:
        return TooFew(**fields, total=count_of(devices_in((survey.view(n), f.usable) for n, f in peers.items())))
    if step is Step.GATE:
        if funnel.selected & survey.start(node)[0].traits.uncountable:
            return Disabled(**fields, gate="DRAPartitionableDevices", feature="shared counters")
        on = survey.cluster.profile.on("DRADeviceBindingConditions")
        gate = "DRAResourceClaimDeviceStatus" if on else "DRADeviceBindingConditions"
        return Disabled(**fields, gate=gate, feature="binding conditions")
    if step is Step.TAINTED:
        taints = blocking_taints(survey, node, funnel).items()
        return Tainted(**fields, taints=tuple(_taint_on(survey, node, *each) for each in taints))
    if step is Step.IN_USE:
        fields["everywhere"] = (ask.takes_all and everywhere) or (
            whole and all(theirs.free.bit_count() <= funnel.have for theirs in peers.values())
        )
        return InUse(
            **fields,
            free_in_all=count_of(devices_in((survey.view(n), f.free) for n, f in peers.items())),
            matching=funnel.untainted.bit_count(),
            holders=names(survey.holders(survey.claims_on(node, funnel.untainted & ~funnel.free))),
        )
    if step is Step.CAPACITY:
        return CapacityShort(**fields, **capacity_details(survey, node, funnel))
    return CountersShort(**fields, **counter_details(survey, node, funnel))


def pool_fact(
    survey: Survey, node: int, funnel: Funnel, pool: Pool, incomplete: bool, aborts: bool = False
) -> BrokenPool:
    return BrokenPool(
        **common(survey, node, funnel),
        pool=pool.label,
        found=pool.found,
        expected=pool.expected,
        flaw="" if incomplete else pool.flaw,
        matching=sum(
            part.bit_count() for block, part in survey.view(node).split(funnel.selected) if block in pool.blocks
        ),
        aborts=aborts,
    )


def blocking_taints(survey: Survey, node: int, funnel: Funnel) -> dict[Taint, int]:
    """The taints that a request does not tolerate, each with the matching devices that carry it."""
    found: dict[Taint, int] = {}
    for position in positions(funnel.usable & ~funnel.untainted):
        block, place = survey.view(node).locate(position)
        for taint in untolerated(block.taints[place], funnel.ask.spec.tolerations):
            taint = Taint(key=taint.key, value=taint.value, effect=taint.effect)
            found[taint] = found.get(taint, 0) | 1 << position
    return found


def rule_behind(survey: Survey, node: int, taint: Taint, mask: int) -> str:
    """The DeviceTaintRule that puts a taint on some of these devices, if one does."""
    cluster = survey.cluster
    for rule in cluster.objects.taint_rules if cluster.profile.on("DRADeviceTaintRules") else ():
        if taint_text(rule.spec.taint) == taint_text(taint) and any(
            part & ruled_devices(rule, block, cluster.classes, survey.selectors, cluster.profile)
            for block, part in survey.view(node).split(mask)
        ):
            return rule.name
    return ""


def _taint_on(survey: Survey, node: int, taint: Taint, mask: int) -> TaintOn:
    return TaintOn(taint_text(taint), names(survey.view(node).names(mask)), rule_behind(survey, node, taint, mask))


def classes_with_matches(survey: Survey, funnel: Funnel, nodes: list[int]) -> list[str]:
    """The other classes under which the request's own selectors find a device on these nodes.

    With no selector of its own any class would, so then only those of the same driver count.
    """
    ask = funnel.ask
    devices = devices_in((view, view.reachable & view.usable) for view in map(survey.view, nodes))
    if not ask.spec.selectors:
        devices = {block: mask for block, mask in devices.items() if block.driver in class_drivers(ask)}
    return [
        name
        for name, other in sorted(survey.cluster.classes.items())
        if name != ask.device_class.name
        for selectors in [(*map(survey.selectors.of, other.spec.selectors), *ask.selectors[ask.class_selectors :])]
        if any(mask & chain(selectors, block).true for block, mask in devices.items())
    ]


def _no_devices(survey: Survey, funnel: Funnel, nodes: list[int], fields: dict[str, Any]) -> NoDevices:
    found = culprit(survey, funnel.ask, nodes, of_class=True)
    return NoDevices(
        **fields,
        device_class=funnel.ask.device_class.name,
        published=count_of(devices_in((view, view.reachable) for view in map(survey.view, nodes))),
        clause=found.clause.text if found else "",
        attribute=found.attribute if found else "",
        values=found.tallies if found else (),
        other_classes=tuple(classes_with_matches(survey, funnel, nodes)[:8]),
    )


def _mismatch(survey: Survey, funnel: Funnel, nodes: list[int], fields: dict[str, Any]) -> Mismatch:
    found = culprit(survey, funnel.ask, nodes)
    if found is None:  # Each clause passes alone, but together they run out of CEL's budget.
        text = " && ".join(each.text for each in funnel.ask.selectors[funnel.ask.class_selectors :])
        return Mismatch(**fields, clause=text, candidates=funnel.classed.bit_count())
    return Mismatch(
        **fields,
        clause=found.clause.text,
        candidates=count_of(found.devices),
        attribute=found.attribute,
        values=found.tallies,
        value_count=len(found.values),
        near=value_text(found.meant[0]) if found.meant else "",
        look_alikes=tuple(map("/".join, found.look_alikes)),
    )
