"""Fixes: proposals that a re-run has shown to work, least given up first."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from msgspec import UNSET
from msgspec.structs import asdict

from allocator.devices.budget import OutOfBudget
from allocator.explain.fixes.commands import commands_for
from allocator.explain.fixes.pod_edits import fewer_replicas
from allocator.explain.fixes.proposals import proposals
from allocator.explain.fixes.search import FixSearch
from allocator.explain.new_nodes import provisioning_result
from allocator.explain.node_status import Diagnosis
from allocator.kube import Uncertainty, dump_yaml
from allocator.kube.core import REDACTED, Pod
from allocator.kube.manifests import CLAIM_KINDS
from allocator.kube.objects import object_text
from allocator.kube.paths import Raw
from allocator.pipeline.certainty import FITS, certainty_of, uncertainties_of
from allocator.pipeline.proposals import Cost, Proposal, settings_of
from allocator.pipeline.rerun import FixTrial, Reruns, Scenario
from allocator.pipeline.results import WorkloadResult
from allocator.report.fixes import Fix, FixStep, Harm
from allocator.report.provisioning import ProvisioningResult
from allocator.scheduler.schedule import ScheduleResult
from allocator.values.prose import lower, sentences

_MOST_FIXES = 6
_MOST_FIRST_STEPS = 5
_PARTIAL = "The snapshot keeps only part of this object, so apply the patch to your own manifest, not this YAML."
_IMMUTABLE = "Its spec cannot be edited in place, so it has to be recreated."
_MOST_RERUNS = 12


@dataclass(frozen=True)
class ProvenFix:
    """One proposal, or two that work only together, and the node that the first replica then gets.

    With `provisioning`, the workload then needs the nodes that Karpenter would launch.
    With `uncertainties`, it passes the checks that are simulated, and may still not start.
    """

    steps: tuple[Proposal, ...]
    node: str
    provisioning: ProvisioningResult | None = None
    uncertainties: tuple[Uncertainty, ...] = ()

    @property
    def cost(self) -> float:
        return sum(step.cost for step in self.steps)


def find_fixes(scenario: Scenario, scheduling: ScheduleResult, diagnosis: Diagnosis) -> tuple[list[ProvenFix], bool]:
    """The fixes, and whether the search for them ran to its end."""
    reruns, found = Reruns(scenario), []
    failed: list[tuple[Proposal, ScheduleResult]] = []
    try:
        for proposal, after in _tried(FixSearch(reruns, (), scheduling, diagnosis)):
            if after.stuck:
                failed.append((proposal, after))
            else:
                found.append(_fix((proposal,), after))
        if found:
            failed.clear()  # pairs are tried only if no single change works
        for first, halfway in sorted(failed, key=lambda pair: pair[0].cost)[:_MOST_FIRST_STEPS]:
            assert halfway.stuck
            if found and first.cost >= found[0].cost - 1:
                break
            for second, after in _tried(FixSearch(reruns, (first,), halfway, Diagnosis(halfway.stuck))):
                if not after.stuck:
                    found = [min([*found, _fix((first, second), after)], key=lambda fix: fix.cost)]
    except OutOfBudget:
        reruns.undecided = True
    ranked = sorted(found, key=lambda fix: fix.cost)
    return [
        fix for rank, fix in enumerate(ranked) if rank < _MOST_FIXES or fix.steps[0].kind in ("move", "release")
    ], not reruns.undecided


def _tried(search: FixSearch) -> Iterator[tuple[Proposal, ScheduleResult]]:
    seen = set()
    for proposal in proposals(search):
        if proposal.identity not in seen:
            seen.add(proposal.identity)
            after = search.after(proposal)
            if after and search.diagnosis.cluster.table.not_ready.isdisjoint(each.node for each in after.placements):
                yield proposal, after


def _fix(steps: tuple[Proposal, ...], after: ScheduleResult) -> ProvenFix:
    return ProvenFix(steps, first_node(after), None, uncertainties_of(after))


def first_node(scheduling: ScheduleResult) -> str:
    return scheduling.cycles[0].cluster.table.names[scheduling.placements[0].node] if scheduling.placements else ""


def reported_fix(fix: ProvenFix, scenario: Scenario, pod: Pod | None = None) -> Fix:
    """`pod` is the pending pod that it is reported for, which may be another from the same template."""
    proposals = [
        dataclasses.replace(each, target=pod.key) if pod and each.target and each.target[0] == "Pod" else each
        for each in fix.steps
    ]
    steps = [_step(proposals[: index + 1], scenario, pod) for index in range(len(proposals))]
    if len(steps) == 1:
        reported = Fix(**asdict(steps[0]))
    else:
        first, _, remarks = steps[0].summary.removesuffix(".").partition(". ")
        second, _, more = steps[1].summary.removesuffix(".").partition(". ")
        told = (f"{each}." for each in dict.fromkeys((f"{first}, and {lower(second)}", remarks, more)) if each)
        reported = Fix("pair", sentences(*told), steps=steps, harm=_total([each.harm for each in proposals]))
        is_doable = all(each.commands for each in steps)
        reported.commands = [command for each in steps for command in each.commands or ()] if is_doable else []
    reported.node, reported.settings = fix.node, settings_of(proposals) or UNSET
    if fix.provisioning:
        reported.verdict, reported.provisioning = "provisionable", fix.provisioning
    if fix.uncertainties:
        reported.verdict, reported.uncertainty = "unknown", fix.uncertainties[0].message
    return reported


def _total(harms: list[Harm]) -> Harm:
    return Harm(
        sum(each.budgets_violated for each in harms),
        max(
            (each.highest_priority_stopped for each in harms if each.highest_priority_stopped is not None), default=None
        ),
        sum(each.devices_lost for each in harms),
        sum(each.pods_stopped for each in harms),
        sum(each.pods_moved for each in harms),
    )


def _step(applied: list[Proposal], scenario: Scenario, pod: Pod | None) -> FixStep:
    proposal = applied[-1]
    step = FixStep(proposal.kind, proposal.summary, settings=dict(proposal.settings) or UNSET, harm=proposal.harm)
    step.commands = [] if proposal.target in scenario.written else commands_for(proposal, scenario.base, pod)
    step.moves = list(proposal.moves) or UNSET
    if proposal.released:
        step.claims, step.pods, step.owners, step.fewest = proposal.released
    if proposal.target is None:
        step.changes = list(proposal.changes)
        return step
    document = scenario.document(proposal.target, applied)
    assert document
    step.object, step.patch = object_text(proposal.target), list(proposal.patch)
    if proposal.target in scenario.written:
        step.yaml = dump_yaml(document)
    else:
        step.yaml, step.note, step.partial = stored_yaml(document)
    return step


class StoredYaml(NamedTuple):
    """An edited object of the snapshot. It is `partial` if redaction may have changed it."""

    yaml: str
    note: str
    partial: bool


def stored_yaml(document: Raw) -> StoredYaml:
    text, kind = dump_yaml(document), document["kind"]
    immutable = _IMMUTABLE if kind in CLAIM_KINDS else ""
    if kind not in CLAIM_KINDS or REDACTED in text:
        return StoredYaml(f"# Do not apply this. {_PARTIAL}\n{text}", sentences(_PARTIAL, immutable), True)
    return StoredYaml(text, immutable, False)


def stage_fixes(scenario: Scenario, result: WorkloadResult) -> tuple[list[ProvenFix], bool]:
    """The fixes, and whether the search for them ran to its end. Pairs are tried only if no single change works."""
    found: list[ProvenFix] = []
    complete = True
    try:
        waiting: list[tuple[Proposal, ...]] = [
            (each,) for each in FixTrial(Reruns(scenario), ()).stage_proposals(result)
        ]
        for tried, steps in enumerate(waiting):
            if found and len(steps) > len(found[0].steps):
                break
            if tried == _MOST_RERUNS:
                raise OutOfBudget
            if any(_covers(steps, fix) for fix in found):
                continue
            if not all(each.settings for each in steps):  # the re-run under some settings is made only once
                scenario.context.budget.check_clock()
            after = scenario.run_again(steps)
            verdict = after.verdict if after else ""
            complete &= verdict != "unknown"
            if after and verdict in FITS:
                launch = (
                    provisioning_result(scenario.context, after.launch, after.key)
                    if verdict == "provisionable"
                    else None
                )
                # What the cluster says is about the workload without the fix.
                reasons = tuple(r for r in certainty_of(after, scenario.base).reasons if r.cause != "ClusterDisagrees")
                found.append(ProvenFix(steps, "" if launch else first_node(after.scheduling), launch, reasons))
            elif after and len(steps) == 1:
                if int(steps[0].cost) == Cost.LESS and after.scheduling.stuck:
                    # The nodes take fewer replicas still than the quota does.
                    search = FixSearch(Reruns(scenario), (), after.scheduling, Diagnosis(after.scheduling.stuck))
                    waiting[tried + 1 : tried + 1] = [(each,) for each in fewer_replicas(search)]
                further = FixTrial(Reruns(scenario), steps).stage_proposals(after)
                waiting += [(*steps, each) for each in further if each.identity != steps[0].identity]
    except OutOfBudget:
        complete = False
    return sorted(found, key=lambda fix: fix.cost), complete


def _covers(steps: tuple[Proposal, ...], fix: ProvenFix) -> bool:
    """Whether the steps only add to the settings of a fix that is known to work."""
    if any(not each.settings for each in fix.steps):
        return False
    wanted = [pair for each in steps for pair in each.settings.items()]
    return all(pair in wanted for each in fix.steps for pair in each.settings.items())
