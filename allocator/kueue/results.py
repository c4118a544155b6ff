"""A decision as the stage's part of a report."""

from collections import Counter
from collections.abc import Iterator

from allocator.kube import Caveat, Uncertainty, to_api
from allocator.kueue.admission import Decision
from allocator.kueue.api import ResourceFlavor
from allocator.kueue.charges import PodRequests
from allocator.kueue.flavors import Assignment, Choice, FlavorFit, ResourceNeed, clashes
from allocator.kueue.integrations import JobIntegration
from allocator.kueue.quota import amount_text, amount_texts
from allocator.kueue.refusals import reason
from allocator.kueue.settings import EffectiveConfig
from allocator.kueue.topology import Placement
from allocator.report.kueue import (
    AdmittedReplicas,
    AssignedDomain,
    AssignedTopology,
    EvictedWorkload,
    FlavorOutcome,
    KueuePreemption,
    KueueResult,
    PodSetQuota,
    QuotaCharge,
    SmallerCount,
)
from allocator.report.records import to_json
from allocator.values.prose import agree, listed, plural, sentences

NO_CONFIGURATION = Caveat(
    "KueueConfigurationUnknown",
    "Kueue's Configuration is in neither the snapshot nor the settings. Add the ConfigMap kueue-manager-config to "
    "the snapshot, or give it as the setting kueueConfiguration.",
)
_VERDICTS = ("admitted", "waiting", "inadmissible", "inadmissible")
_OUTCOMES = ("fits", "waits", "exceeds", "ineligible")


def result_of(decision: Decision, config: EffectiveConfig) -> KueueResult:
    record, taken, queue = decision.record, decision.integration, decision.queue
    if taken is None:
        return KueueResult("notManaged", decision.why_not_managed, notes=record.notes)
    notes = [*record.input_gaps, config.release.note, *_quota_notes(decision, taken), *record.notes]
    result = KueueResult(
        decision.verdict,
        _summary(decision, taken),
        certain=decision.certain,
        profile=config.release.name,
        local_queue=taken.queue or None,
        named_at=None if taken.named_at is None else list(taken.named_at),
        cluster_queue=decision.local.spec.cluster_queue if decision.local else None,
        fits_now=SmallerCount(*decision.fits_now) if decision.fits_now else None,
        findings=[each.reported(each is decision.shown and each.certain) for each in record.findings],
        notes=list(dict.fromkeys(filter(None, notes))),
        pod_sets=list(_pod_sets(decision, taken)),
    )
    if victims := decision.victims:
        details = [EvictedWorkload(held.name, held.queue, held.priority, why) for held, why in victims]
        under_way = all(each.reservation.is_evicted for each in victims)
        result.preemption = KueuePreemption([each.workload for each in details], details, under_way)
    if taken.copies > 1:
        result.replicas = AdmittedReplicas(taken.unit, taken.copies, decision.admitted, decision.at_most)
    if queue:
        result.cohort, result.pending_workloads = queue.parent or None, queue.status.pending_workloads
        if any(each.code in ("ClassNotMapped", "ConfigurationUnknown") for each in record.findings):
            result.device_class_mappings = list(map(to_api, config.resources.device_class_mappings))
            result.covered_resources = list(queue.covered)
    return result


def caveats_of(decision: Decision, config: EffectiveConfig) -> Iterator[Caveat]:
    record = decision.record
    if decision.integration and not config.known:
        yield NO_CONFIGURATION
    if decision.integration:
        for mapping in config.resources.device_class_mappings:
            if obstacle := next(filter(None, map(config.obstacle, mapping.sources)), ""):
                message = f"Kueue would not start with the mapping {mapping.name}: {obstacle}."
                yield Caveat("KueueMappingInvalid", f"{message} Other classes are checked as if it were not there.")
    yield from (Uncertainty("KueueUncertain", gap, "SnapshotIncomplete") for gap in record.input_gaps)
    yield from (Uncertainty("NotModelled", note) for note in record.may_refuse)
    if topics := list(dict.fromkeys(record.left_out)):
        yield Caveat("NotModelled", f"Kueue's answer may differ, since this is not simulated: {listed(topics, 12)}.")
    yield from (Uncertainty("FlavorsClash", text) for text in dict.fromkeys(_clashes(decision)))


def flavors_of(choices: list[Choice]) -> list[ResourceFlavor]:
    return [each.chosen.flavor for each in choices if each.chosen]


def _clashes(decision: Decision) -> Iterator[str]:
    return (text for _, run in decision.runs for choices in run.sets for text in clashes(flavors_of(choices)))


def _summary(decision: Decision, taken: JobIntegration) -> str:
    findings, done = decision.record.findings, decision.admitted
    if not findings:
        text = _admitted(decision, taken)
    elif not findings[0].certain:
        return f"It is not known whether Kueue admits it. {findings[0].message}"
    else:
        head = "It waits in Kueue." if decision.verdict == "waiting" else "Kueue does not admit it."
        head = f"Kueue admits {done:,} of {plural(taken.copies, taken.unit)}." if done else head
        more = len(findings) - 1
        text = f"{head} {findings[0].message}"
        if more:
            text += f" There {agree(more, 'is', 'are')} {plural(more, 'more finding')}."
    return " ".join([text, *(f"This is not certain: {gap}" for gap in decision.record.input_gaps[:1])])


def _admitted(decision: Decision, taken: JobIntegration) -> str:
    assert decision.queue
    charged: dict[str, Counter[str]] = {}
    borrowed: dict[tuple[str, str], int] = {}
    for copies, run in decision.runs:
        for flavor, line in (pair for choices in run.sets for pair in _lines(choices, run, copies)):
            charged.setdefault(flavor, Counter())[line.resource] += line.charge
            borrowed[flavor, line.resource] = line.borrowed
    parts = [f"{_amounts(amounts)} in flavor {flavor}" for flavor, amounts in charged.items() if +amounts]
    loans = sum((Counter({resource: amount}) for (_, resource), amount in borrowed.items()), Counter[str]())
    whom = f"all {plural(taken.copies, taken.unit)}" if taken.copies > 1 else "it"
    text = f"ClusterQueue {decision.queue.name} admits {whom}, charging {'; '.join(parts) or 'nothing'}."
    text = sentences(preemption_text(decision), partial_text(decision), text)
    return text + (f" The queue then borrows {_amounts(loans)} from cohort {decision.queue.parent}." if loans else "")


def preemption_text(decision: Decision) -> str:
    """Empty if Kueue evicts nothing for it."""
    names = [each.reservation.name for each in decision.victims]
    if not names:
        return ""
    if all(each.reservation.is_evicted for each in decision.victims):
        evicted = f"{plural(len(names), 'Workload')} that Kueue has evicted ({listed(names)})"
        return f"It waits until {evicted} {agree(len(names), 'has', 'have')} stopped."
    return f"Kueue preempts {plural(len(names), 'Workload')} for it ({listed(names)})."


def partial_text(decision: Decision) -> str:
    """Empty unless Kueue admits it with fewer pods than it asks for."""
    wanted = sum(each.size for each in decision.integration.sets) if decision.integration else 0
    admitted = sum(decision.runs[0][1].counts) if decision.runs else wanted
    return f"Under partial admission, it starts with {admitted:,} of its {wanted:,} pods." if admitted < wanted else ""


def _amounts(amounts: Counter[str]) -> str:
    return listed((f"{amount_text(name, amount)} {name}" for name, amount in amounts.items() if amount), 5)


def _quota_notes(decision: Decision, taken: JobIntegration) -> Iterator[str]:
    queue, first = decision.queue, decision.runs[0][1] if decision.runs else decision.refused
    if taken.queue and not taken.named_at:
        yield "It names no queue, so it goes to the namespace's LocalQueue default."
    if queue is None or first is None:
        return
    if not queue.status.flavors_reservation:
        fallback = "its flavorsUsage is taken instead" if queue.status.flavors_usage else "it is taken to use nothing"
        yield f"ClusterQueue {queue.name} reports no reservations, so {fallback}."
    for flavor, line in (pair for choices in first.sets for pair in _lines(choices, first, 1)):
        if (over := line.balance.used - line.balance.ceiling) > 0:
            excess = f"{amount_text(line.resource, over)} {line.resource}"
            yield f"ClusterQueue {queue.name} is {excess} over its quota in flavor {flavor}, which must be freed too."
    if decision.at_most is not None and 0 < decision.at_most < taken.copies:
        yield f"Even with nothing else running, the quota has room for only {plural(decision.at_most, taken.unit)}."
    if pending := queue.status.pending_workloads:
        yield f"ClusterQueue {queue.name} has {plural(pending, 'pending workload')}; this one counts as first."


def _lines(choices: list[Choice], run: Assignment, copies: int) -> Iterator[tuple[str, ResourceNeed]]:
    """What a pod set takes from its flavors, in all the copies of a run together."""
    for chosen in (each.chosen for each in choices if each.chosen and not each.chosen.obstacle):
        for line in chosen.lines:
            others = run.usage[chosen.flavor.name, line.resource] * (copies - 1)
            yield chosen.flavor.name, line._replace(charge=line.charge * copies, need=line.need + others)


def _pod_sets(decision: Decision, taken: JobIntegration) -> Iterator[PodSetQuota]:
    """Each run of copies, and then the first copy that is refused."""
    judged: list[tuple[int, Assignment | None]] = [*decision.runs]
    if decision.record.findings and decision.pod_set_requests:
        judged.append((1, decision.refused))
    for copies, run in judged:
        for index, (each, requests) in enumerate(zip(taken.sets, decision.pod_set_requests, strict=True)):
            choices = run.sets[index] if run else []
            worst = max((choice.outcome for choice in choices), default=FlavorFit.FITS)
            lines = {line.resource: (flavor, line) for flavor, line in _lines(choices, run, copies)} if run else {}
            given = flavors_of(choices) if run and run is not decision.refused else []
            count = (run.counts[index] if run else each.size) * copies
            is_own_fault = run and (worst or run is not decision.refused or (run.outcome and not run.topology_failure))
            yield PodSetQuota(
                name=each.name,
                count=count,
                verdict=_VERDICTS[worst] if is_own_fault else decision.verdict,
                resources=[_charge(name, requests, count, lines.get(name)) for name in requests.amounts],
                topology=_topology(run.placements[index]) if run and given and index in run.placements else None,
                flavors=[entry for choice in choices for entry in _flavors(choice)],
                node_labels={key: value for flavor in given for key, value in flavor.spec.node_labels.items()},
                tolerations=[to_api(toleration) for flavor in given for toleration in flavor.spec.tolerations],
            )


def _topology(placement: Placement) -> AssignedTopology:
    domains = [AssignedDomain(list(values), count) for values, count in placement.counts.items()]
    return AssignedTopology(list(placement.levels), domains)


def _flavors(choice: Choice) -> Iterator[FlavorOutcome]:
    for each in choice.options:
        name, chosen = each.flavor.name, each is choice.chosen and not each.obstacle
        yield FlavorOutcome(name, choice.resources, chosen, _OUTCOMES[each.outcome], f"Flavor {name} {reason(each)}.")


def _charge(name: str, requests: PodRequests, count: int, assigned: tuple[str, ResourceNeed] | None) -> QuotaCharge:
    charge = QuotaCharge(
        name, "; ".join(requests.origins[name]), None, requests.amounts[name], requests.amounts[name] * count
    )
    if assigned:
        charge.flavor, line = assigned
        charge.nominal, charge.used, charge.available, charge.ceiling = line.balance
        charge.need, charge.over_by = line.need, max(0, line.need - line.balance.ceiling)
        charge.short_by = line.need - line.balance.available if line.outcome is FlavorFit.WAITS else 0
        charge.borrowed = line.borrowed if line.outcome is FlavorFit.FITS else 0
    figures = {key: value for key, value in to_json(charge).items() if not isinstance(value, str | dict)}
    figures.pop("flavor", None)
    charge.text = amount_texts(name, figures)
    return charge
