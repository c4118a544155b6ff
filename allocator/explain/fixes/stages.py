"""Fixes for what policy, Kueue or Karpenter refuses. Each takes the workload all the way to a node, new or not."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from allocator.devices.budget import OutOfBudget
from allocator.explain.fixes import Fix, admission, first_node
from allocator.explain.fixes.bench import Bench, Editable, Reruns
from allocator.explain.fixes.pod_edits import fewer_replicas
from allocator.explain.fixes.policy_edits import fewer_devices, policy_edits
from allocator.explain.fixes.proposal import Cost, Proposal
from allocator.explain.fixes.trials import Question
from allocator.explain.survey import Survey
from allocator.pipeline import launching
from allocator.pipeline.certainty import FITS, certainty_of
from allocator.pipeline.road import Journey

_MOST_RERUNS = 12


def stage_fixes(question: Question, journey: Journey) -> tuple[list[Fix], bool]:
    """The fixes, and whether the search for them ran to its end. Pairs are tried only if no single change works."""
    found: list[Fix] = []
    complete = True
    try:
        waiting: list[tuple[Proposal, ...]] = [(each,) for each in _proposals(question, journey, ())]
        for tried, steps in enumerate(waiting):
            if found and len(steps) > len(found[0].steps):
                break
            if tried == _MOST_RERUNS:
                raise OutOfBudget
            if any(_covers(steps, fix) for fix in found):
                continue
            if not all(each.settings for each in steps):  # the re-run under some settings is made only once
                question.work.budget.check_clock()
            after = question.travel_again(steps)
            verdict = after.verdict if after else ""
            complete &= verdict != "unknown"
            if after and verdict in FITS:
                launch = after.provisioning if verdict == "provisionable" else None
                # What the cluster says is about the workload without the fix.
                reasons = tuple(r for r in certainty_of(after, question.base).reasons if r.cause != "ClusterDisagrees")
                found.append(Fix(steps, "" if launch else first_node(after.placing), launch, reasons))
            elif after and len(steps) == 1:
                if int(steps[0].cost) == Cost.LESS and after.placing.stuck:
                    # The nodes take fewer replicas still than the quota does.
                    bench = Bench(Reruns(question), (), after.placing, Survey(after.placing.stuck))
                    waiting[tried + 1 : tried + 1] = [(each,) for each in fewer_replicas(bench)]
                further = _proposals(question, after, steps)
                waiting += [(*steps, each) for each in further if each.identity != steps[0].identity]
    except OutOfBudget:
        complete = False
    return sorted(found, key=lambda fix: fix.cost), complete


def _covers(steps: tuple[Proposal, ...], fix: Fix) -> bool:
    """Whether the steps only add to the settings of a fix that is known to work."""
    if any(not each.settings for each in fix.steps):
        return False
    wanted = [pair for each in steps for pair in each.settings.items()]
    return all(pair in wanted for each in fix.steps for pair in each.settings.items())


def _proposals(question: Question, journey: Journey, applied: tuple[Proposal, ...]) -> Iterator[Proposal]:
    subject, policy, kueue = journey.admission.subject, journey.admission.policy, journey.admission.kueue
    if policy.refusal:
        if document := question.document(subject.key, applied):
            yield from policy_edits(policy.result, subject, Editable(subject.key, document))
        yield from () if applied else fewer_devices(policy.result, subject, Reruns(question))
    elif kueue and kueue.refusal:
        yield from admission.proposals(kueue.result, subject, lambda key: question.document(key, applied))
        yield from _settings(admission.setting_proposals(kueue.result, question.terms.given))
    elif journey.provisioning and journey.verdict == "unschedulable":
        yield from _settings(launching.setting_proposals(journey.provisioning))


def _settings(proposals: Iterator[tuple[str, Mapping[str, Any]]]) -> Iterator[Proposal]:
    return (Proposal("cluster", Cost.GATE, summary, settings=settings) for summary, settings in proposals)
