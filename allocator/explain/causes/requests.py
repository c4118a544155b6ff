"""Sentences for a request that finds too few devices."""

from itertools import groupby

from allocator.devices.inventory import OPTIONAL_OPERATIONS
from allocator.devices.pools import Pool
from allocator.devices.search.bits import positions
from allocator.devices.selectors import chain
from allocator.devices.taints import ruled_devices, untolerated
from allocator.explain.causes.amounts import RequestFields, capacity_short, common, counters_short
from allocator.explain.causes.found import ABORTS, Wording, clause, code, few, having, hold, in_words, needs, similar
from allocator.explain.causes.selection import failing_clause
from allocator.explain.funnel import POOL_STEPS, Funnel, Step, class_drivers
from allocator.explain.node_status import Diagnosis
from allocator.explain.suggestions import count_of, devices_in, value_text
from allocator.kube.placement import Taint, taint_text
from allocator.report import facts
from allocator.report.facts import names
from allocator.values.prose import agree, capital, listed, plural, sentences


def request_fact(diagnosis: Diagnosis, node: int, funnel: Funnel) -> facts.AnyFact:
    subrequest, step = funnel.subrequest, funnel.step
    if step in POOL_STEPS:
        pool = diagnosis.broken_pool(node, funnel)
        return pool_fact(diagnosis, node, funnel, pool, pool.status == "incomplete")
    peers = diagnosis.funnels_of(subrequest)
    whole = len(diagnosis.cycle.nodes) == len(diagnosis.cluster.table)
    everywhere = whole and all((theirs.step, theirs.have) <= (step, funnel.have) for theirs in peers.values())
    fields = common(diagnosis, node, funnel, everywhere)
    nodes = list(peers) if everywhere else [node]
    if step is Step.NO_DEVICES:
        return _no_devices(diagnosis, funnel, nodes, fields)
    if step is Step.SELECTOR:
        return _mismatch(diagnosis, funnel, nodes, fields)
    if step is Step.TOO_FEW:
        return facts.TooFew(
            **fields, total=count_of(devices_in((diagnosis.view(n), f.usable) for n, f in peers.items()))
        )
    if step is Step.GATE:
        if funnel.selected & diagnosis.start(node)[0].traits.uncountable:
            return facts.Disabled(**fields, gate="DRAPartitionableDevices", feature="shared counters")
        if funnel.selected & diagnosis.view(node).undeclared:
            on = diagnosis.cluster.profile.on(OPTIONAL_OPERATIONS)
            return facts.Disabled(**fields, gate=OPTIONAL_OPERATIONS, feature="skipNodeOperations", undeclared=on)
        on = diagnosis.cluster.profile.on("DRADeviceBindingConditions")
        gate = "DRAResourceClaimDeviceStatus" if on else "DRADeviceBindingConditions"
        return facts.Disabled(**fields, gate=gate, feature="binding conditions")
    if step is Step.TAINTED:
        taints = blocking_taints(diagnosis, node, funnel).items()
        return facts.Tainted(**fields, taints=tuple(_taint_on(diagnosis, node, *each) for each in taints))
    if step is Step.IN_USE:
        fields["everywhere"] = (subrequest.takes_all and everywhere) or (
            whole and all(theirs.free.bit_count() <= funnel.have for theirs in peers.values())
        )
        return facts.InUse(
            **fields,
            free_in_all=count_of(devices_in((diagnosis.view(n), f.free) for n, f in peers.items())),
            matching=funnel.untainted.bit_count(),
            holders=names(diagnosis.holders(diagnosis.claims_on(node, funnel.untainted & ~funnel.free))),
        )
    if step is Step.CAPACITY:
        return capacity_short(diagnosis, node, funnel, fields)
    return counters_short(diagnosis, node, funnel, fields)


def pool_fact(
    diagnosis: Diagnosis, node: int, funnel: Funnel, pool: Pool, incomplete: bool, aborts: bool = False
) -> facts.BrokenPool:
    return facts.BrokenPool(
        **common(diagnosis, node, funnel),
        pool=pool.label,
        found=pool.found,
        expected=pool.expected,
        flaw="" if incomplete else pool.flaw,
        matching=sum(
            part.bit_count()
            for indexed, part in diagnosis.view(node).split(funnel.selected)
            if indexed in pool.indexed_slices
        ),
        aborts=aborts,
        gate=pool.gate,
    )


def blocking_taints(diagnosis: Diagnosis, node: int, funnel: Funnel) -> dict[Taint, int]:
    """The taints that a request does not tolerate, each with the matching devices that carry it."""
    found: dict[Taint, int] = {}
    for position in positions(funnel.usable & ~funnel.untainted):
        indexed, place = diagnosis.view(node).locate(position)
        for taint in untolerated(indexed.taints[place], funnel.subrequest.spec.tolerations):
            taint = Taint(key=taint.key, value=taint.value, effect=taint.effect)
            found[taint] = found.get(taint, 0) | 1 << position
    return found


def rule_behind(diagnosis: Diagnosis, node: int, taint: Taint, mask: int) -> str:
    """The DeviceTaintRule that puts a taint on some of these devices, if one does."""
    cluster = diagnosis.cluster
    if cluster.profile.on("DRADeviceTaintRules"):
        for rule in cluster.objects.taint_rules:
            if taint_text(rule.spec.taint) == taint_text(taint) and any(
                part & ruled_devices(rule, indexed, cluster.classes, diagnosis.selectors, cluster.profile)
                for indexed, part in diagnosis.view(node).split(mask)
            ):
                return rule.name
    return ""


def _taint_on(diagnosis: Diagnosis, node: int, taint: Taint, mask: int) -> facts.TaintOn:
    return facts.TaintOn(
        taint_text(taint), names(diagnosis.view(node).names(mask)), rule_behind(diagnosis, node, taint, mask)
    )


def classes_with_matches(diagnosis: Diagnosis, funnel: Funnel, nodes: list[int]) -> list[str]:
    """The other classes under which the request's own selectors find a device on these nodes.

    With no selector of its own any class would, so then only those of the same driver count.
    """
    subrequest = funnel.subrequest
    devices = devices_in((view, view.reachable & view.usable) for view in map(diagnosis.view, nodes))
    if not subrequest.spec.selectors:
        devices = {indexed: mask for indexed, mask in devices.items() if indexed.driver in class_drivers(subrequest)}
    return [
        name
        for name, other in sorted(diagnosis.cluster.classes.items())
        if name != subrequest.device_class.name
        for selectors in [
            (*map(diagnosis.selectors.of, other.spec.selectors), *subrequest.selectors[subrequest.class_selectors :])
        ]
        if any(mask & chain(selectors, indexed).true for indexed, mask in devices.items())
    ]


def _no_devices(diagnosis: Diagnosis, funnel: Funnel, nodes: list[int], fields: RequestFields) -> facts.NoDevices:
    found = failing_clause(diagnosis, funnel.subrequest, nodes, of_class=True)
    return facts.NoDevices(
        **fields,
        device_class=funnel.subrequest.device_class.name,
        published=count_of(devices_in((view, view.reachable) for view in map(diagnosis.view, nodes))),
        clause=found.clause.text if found else "",
        attribute=found.attribute if found else "",
        values=found.tallies if found else (),
        other_classes=tuple(classes_with_matches(diagnosis, funnel, nodes)[:8]),
    )


def _mismatch(diagnosis: Diagnosis, funnel: Funnel, nodes: list[int], fields: RequestFields) -> facts.Mismatch:
    found = failing_clause(diagnosis, funnel.subrequest, nodes)
    if found is None:  # Each clause passes alone, but together they run out of CEL's budget.
        text = " && ".join(each.text for each in funnel.subrequest.selectors[funnel.subrequest.class_selectors :])
        return facts.Mismatch(**fields, clause=text, candidates=funnel.classed.bit_count())
    return facts.Mismatch(
        **fields,
        clause=found.clause.text,
        candidates=count_of(found.devices),
        attribute=found.attribute,
        values=found.tallies,
        value_count=len(found.values),
        near=value_text(found.meant[0]) if found.meant else "",
        look_alikes=tuple(map("/".join, found.look_alikes)),
    )


def _where(fact: facts.RequestFact) -> str:
    return "" if fact.everywhere else f" on {fact.node}"


def _only(count: int) -> str:
    return f"only {count}" if count else "none"


@in_words.register
def _no_devices_in_words(fact: facts.NoDevices) -> Wording:
    summary = f"Request {fact.request} needs class {fact.device_class}, but no device{_where(fact)} is in that class."
    if not fact.published:
        return Wording(
            summary, f"No devices are published{_where(fact) or ' for any node'}; check that the driver is running."
        )
    values = fact.values and f" For {fact.attribute}, {having(fact.values)}."
    return Wording(
        summary,
        sentences(
            fact.clause and f"None passes the class's {clause(fact.clause)}.{values or ''}",
            fact.other_classes and f"It would find devices in class {listed(fact.other_classes, word='or')}.",
        ),
    )


@in_words.register
def _broken_pool(fact: facts.BrokenPool) -> Wording:
    if fact.flaw:
        state, advice = f"is invalid ({fact.flaw})", "The driver has to publish it correctly."
    elif fact.gate:
        state = f"has compatibility groups while the feature gate {fact.gate} is off"
        advice = "The scheduler ignores such slices, which leaves their pool incomplete."
    else:
        state = f"is incomplete ({plural(fact.found, 'ResourceSlice')} published, {fact.expected} announced)"
        advice = "The driver may be updating it, or may have stopped halfway."
    if fact.aborts:
        verb = "asks for all devices" if fact.takes_all else "reaches it"
        return Wording(
            f"Pool {fact.pool} on {fact.node} {state}, and request {fact.request} {verb}.", f"{ABORTS} {advice}"
        )
    held = fact.matching and f"It has {plural(fact.matching, 'device')} that would match."
    return Wording(
        f"{needs(fact)}, but pool {fact.pool} on {fact.node} {state}, so the scheduler skips it.",
        sentences(held, advice),
    )


@in_words.register
def _mismatch_in_words(fact: facts.Mismatch) -> Wording:
    head = f"No device{_where(fact)} has {clause(fact.clause)}, as request {fact.request} requires"
    reached = f"Of the {plural(fact.candidates, 'device')} that {agree(fact.candidates, 'gets', 'get')} that far"
    if not fact.values:
        absent = fact.attribute and f"{reached}, none has {fact.attribute} at all."
        return Wording(f"{head}.", sentences(absent, similar(fact.look_alikes)))
    every = f"{reached}, {having(fact.values, fact.value_count)}."
    if fact.near or fact.value_count == 1:
        return Wording(f"{head}; {having(fact.values[:1])}.", every if fact.value_count > 1 else "")
    return Wording(f"{head}.", every)


@in_words.register
def _too_few(fact: facts.TooFew) -> Wording:
    matching = f"{fact.have} that {agree(fact.have, 'matches', 'match')}"
    most = f"no node has more than {matching} ({fact.node})" if fact.everywhere else f"{fact.node} has only {matching}"
    spread = fact.total > fact.have and f"The cluster has {fact.total:,}, but a pod gets its devices from one node."
    return Wording(f"{needs(fact)}, but {most}, even counting those in use.", sentences(spread))


@in_words.register
def _disabled(fact: facts.Disabled) -> Wording:
    devices = f"The devices on {fact.node} that match request {fact.request}"
    if fact.undeclared:
        advice = "Turn that gate on for its kubelet."
        return Wording(f"{devices} use {fact.feature}, but the node does not declare {fact.gate}.", advice)
    return Wording(f"{devices} use {fact.feature}, but the feature gate {fact.gate} is off.")


@in_words.register
def _tainted(fact: facts.Tainted) -> Wording:
    first, *others = sorted(fact.taints, key=lambda each: -each.devices.count)
    also = (
        f"{capital(few(each.devices))} {agree(each.devices.count, 'has', 'have')} {each.taint}." for each in others[:2]
    )
    rules = dict.fromkeys(each.rule for each in fact.taints if each.rule)
    return Wording(
        f"{needs(fact)}, but {few(first.devices)} on {fact.node} {agree(first.devices.count, 'has', 'have')} "
        f"the taint {first.taint}, which it does not tolerate.",
        sentences(
            *also,
            f"That leaves {fact.have or 'none'} untainted.",
            rules and f"The taint comes from DeviceTaintRule {listed(rules)}.",
        ),
    )


@in_words.register
def _in_use(fact: facts.InUse) -> Wording:
    if fact.takes_all:
        summary = f"{needs(fact)}, but {hold(fact.holders)} {fact.need - fact.have} of those on {fact.node}."
        return Wording(summary, "allocationMode All means every matching device, not every free one.")
    holders = f"On {fact.node}, {hold(fact.holders)} {plural(fact.matching - fact.have, 'matching device')}."
    if not fact.everywhere:
        verb = agree(fact.have or 1, "is", "are")
        return Wording(
            f"{needs(fact)}, but {_only(fact.have)} of the {fact.matching} that match on {fact.node} {verb} free.",
            holders,
        )
    if not fact.free_in_all:
        return Wording(f"{needs(fact)}, but every device that matches is in use.", holders)
    if fact.free_in_all == fact.have:
        verb = agree(fact.have, "matches is", "match are")
        return Wording(f"{needs(fact)}, but only {fact.have} that {verb} free ({fact.node}).", holders)
    return Wording(
        f"{needs(fact)}; {fact.free_in_all:,} that match are free, but at most {fact.have} on any node ({fact.node}).",
        holders,
    )


@in_words.register
def _capacity(fact: facts.CapacityShort) -> Wording:
    device = f"{fact.device} on {fact.node}"
    head = f"Request {fact.request} needs {fact.asked} of {fact.capacity}"
    enough = fact.need > 1 and f"It needs {plural(fact.need, 'such device')}, and {_only(fact.have)} there will do."
    if fact.reason == "absent":
        others = fact.others and f"It has {listed(fact.others, 6)}; the name must be spelt exactly as the driver does."
        summary = f"Request {fact.request} asks for capacity {fact.capacity}, which {device} does not have."
        return Wording(summary, sentences(others, enough))
    if fact.reason == "policy":
        return Wording(f"{head}, but {device} allows at most {fact.left} for one request.", sentences(enough))
    if fact.reason == "small":
        return Wording(f"{head}, but {device} has only {fact.total}.", sentences(enough))
    if fact.reason == "repeated":
        return Wording(f"{needs(fact)}, but the {fact.capacity} left on {fact.node} is enough for only {fact.have}.")
    implied = (
        fact.implied and f"The request names no amount of {fact.capacity}, so it takes the default, or else all of it."
    )
    return Wording(
        f"{head}, but {device} has {fact.left} of {fact.total} left.",
        sentences(f"The rest is held by {few(fact.holders)}.", implied, enough),
    )


@in_words.register
def _counters(fact: facts.CountersShort) -> Wording:
    if not fact.gaps:
        over = f" for {fact.contested}" if fact.contested else ""
        some = f"{fact.have} of the {fact.candidates} unallocated on {fact.node}"
        return Wording(f"{needs(fact)}, but only {some} can exist at once: they compete{over}.")
    by_device = [list(gaps) for _, gaps in groupby(fact.gaps, key=lambda gap: gap.device)]
    free, total = fact.slots
    slots = f"{free} of {total} {fact.series} counters of {fact.gaps[0].counter_set} {agree(free, 'is', 'are')} free"
    return Wording(
        f"{needs(fact)}, but shared counters have run out on {fact.node}: {_gap(by_device[0])}.",
        sentences(free and f"{slots}, but not those needed.", *(f"Likewise, {_gap(gaps)}." for gaps in by_device[1:3])),
    )


def _gap(gaps: list[facts.CounterGap]) -> str:
    gap = gaps[0]
    if gap.needed == "0":
        return (
            f"{gap.counter} of {gap.counter_set} is overdrawn by {gap.left.lstrip('-')}, which blocks {gap.device} too"
        )
    if gap.needed == gap.total == "1":
        slots = [each for each in gaps if each.needed == each.total == "1"]
        holders = dict.fromkeys(name for each in slots for name in each.holders.first)
        return f"{gap.device} needs {listed(code(each.counter) for each in slots)}, held by {listed(holders)}"
    rest = f" ({hold(gap.holders)} the rest)" if gap.holders.count else ""
    left = f"only {gap.total}" if gap.left == gap.total else f"{gap.left} of {gap.total} left"
    return f"{gap.device} needs {gap.needed} of {code(gap.counter)}, and {gap.counter_set} has {left}{rest}"
