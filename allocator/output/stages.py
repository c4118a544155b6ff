"""How far a workload got through the stages."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

from msgspec import UNSET

from allocator.kube import Problem
from allocator.nodes.rejections import Filter
from allocator.output import kueue, policy, provisioning
from allocator.output.document import Item, Items, Paragraph, Part, Section
from allocator.pipeline.stage import NOT_DECIDED, NOT_REACHED, NOT_USED, Stage, StageOutcome
from allocator.pipeline.stages import STAGES
from allocator.pipeline.stages.karpenter import NOT_NEEDED, KarpenterStage
from allocator.pipeline.stages.policy import PolicyStage
from allocator.report.facts import GangShort, NodeRefusal, VolumeProblem
from allocator.report.records import from_json
from allocator.report.workloads import NodeGroup, WorkloadReport
from allocator.values.prose import listed, plural

_NODE_CODES = frozenset(each.code for each in Filter) | {"ClaimUnavailableOnNode"}
_BEFORE_ANY_NODE = ("ClassNotFound", "ClaimNotFound", "TemplateNotFound")
_PASSED = StageOutcome("passed", "Passed")
_NO_PART = StageOutcome("skipped", "Played no part")
_IN_SCHEDULER = {"volumes": "Volumes", "preemption": "Preemption", "gang": "Gang", "rollout": "Rolling update"}
_AFTER_SCHEDULER = {"binding": "Binding", "kubelet": "Kubelet"}


def stages(report: Mapping[str, Any], workload: Mapping[str, Any] | None = None) -> list[dict[str, str]]:
    """Each stage from creation to running, with a `state` (passed, failed, unknown or skipped) and a few words."""
    errors = from_json(report["errors"], list[Problem])
    read = validate = _PASSED
    if any(not each.object and not each.path for each in errors):
        read, validate = StageOutcome("failed", "Cannot be read"), NOT_REACHED
    elif errors:
        validate = StageOutcome("failed", "Refused")
    own = from_json(workload, WorkloadReport) if workload and not errors else None
    nodes, devices = _scheduler_outcomes(own) if own else (NOT_REACHED, NOT_REACHED)
    further = dict(_further_outcomes(own)) if own else {}
    rows = [
        ("read", "Read", read),
        ("validate", "Validate", validate),
        *((each.name, each.title, _outcome(each, own)) for each in STAGES if not each.follows_scheduler),
        ("nodeFilters", "Node filters", nodes),
        ("devices", "Devices", devices),
        *((name, title, further.get(name, _NO_PART if own else NOT_REACHED)) for name, title in _IN_SCHEDULER.items()),
        *((each.name, each.title, _outcome(each, own)) for each in STAGES if each.follows_scheduler),
        *((name, title, further.get(name, NOT_REACHED)) for name, title in _AFTER_SCHEDULER.items()),
    ]
    return [{"stage": stage, "title": title, **outcome._asdict()} for stage, title, outcome in rows]


def _further_outcomes(workload: WorkloadReport) -> Iterator[tuple[str, StageOutcome]]:
    """Those of the steps in and after the scheduler that play a part."""
    code, gang, preemption = workload.cause.code if workload.cause else "", workload.gang, workload.preemption
    stops = StageOutcome("failed", f"Stops here: {code}")
    if code.startswith("Volume") and not preemption:
        yield "volumes", stops
    if preemption:
        state = "passed" if workload.simulated_verdict == "preempting" else "failed"
        yield "preemption", StageOutcome(state, f"Evicts {plural(len(preemption.victims), 'pod')}")
    if gang:
        short = stops if code == "GangDoesNotFit" else StageOutcome("failed", f"Fewer than {gang.min_count:,} fit")
        yield "gang", StageOutcome("passed", f"At least {gang.min_count:,} fit") if gang.satisfied else short
    if code == "RolloutDeadlock":
        yield "rollout", stops
    if workload.running or workload.decided_by == "kubelet":
        yield "binding", _PASSED
        yield "kubelet", StageOutcome("passed", "Reports no failure") if workload.running else stops
    elif workload.verdict == "notStarted":
        yield "binding", stops


def _outcome(stage: type[Stage], workload: WorkloadReport | None) -> StageOutcome:
    if workload is None:
        return NOT_REACHED
    if workload.policy is UNSET:  # a pod that has a node is taken through none of these stages
        return StageOutcome("skipped", "Not checked again")
    if outcome := stage.outcome(workload):
        return outcome
    if workload.decided_by == stage.name and workload.cause:
        return StageOutcome("failed", f"Stops here: {workload.cause.code}")
    earlier = [each.name for each in STAGES[: STAGES.index(stage)]]
    return NOT_REACHED if workload.decided_by in earlier else _PASSED


def stage_sections(workload: WorkloadReport) -> Iterator[Section]:
    """One for each stage that has something to say, without what the summary and the caveats say already."""
    sections = []
    if workload.policy and PolicyStage.outcome(workload) != NOT_USED:
        sections.append(policy.section(workload.policy, brief=True))
    if workload.kueue and (workload.kueue.verdict != "notManaged" or (workload.kueue.in_use and workload.kueue.notes)):
        sections.append(kueue.section(workload.kueue))
    if workload.quota and workload.quota.defaults:
        filled: list[Part] = [Paragraph("A LimitRange fills in:"), Items(list(map(Item, workload.quota.defaults)))]
        sections.append(Section("Quota", filled, "quota"))
    if workload.preemption and len(workload.preemption.victims) > 4:  # the summary names fewer
        sections.append(Section("Preempted pods", [Paragraph(listed(workload.preemption.victims, 200))], "preemption"))
    if workload.provisioning and KarpenterStage.outcome(workload) not in (NOT_USED, NOT_NEEDED):
        sections.append(provisioning.section(workload.provisioning))
    said = " ".join([workload.summary, *(each.message for each in workload.caveats)])
    for section in sections:
        if parts := [each for each in section.parts if not (isinstance(each, Paragraph) and each.text in said)]:
            yield dataclasses.replace(section, parts=parts)


def telling_stages(workload: WorkloadReport) -> list[str]:
    """Those that bear on the answer. A page gives the sections of the others with the details."""
    judged, launch = workload.policy, workload.provisioning
    telling = {
        "policy": judged and (judged.decision != "allow" or judged.patch or judged.warnings),
        "kueue": True,
        "preemption": True,
        "provisioning": launch and not launch.only_ignores_claims,
    }
    return [stage for stage, tells in telling.items() if tells]


def _without_a_cause(workload: WorkloadReport) -> tuple[StageOutcome, StageOutcome]:
    """The node filters and the devices of the nearest node, where the cause has a box of its own."""
    if not workload.node_groups:
        return NOT_DECIDED, NOT_DECIDED
    nearest = workload.node_groups[0]
    codes = {each.code for each in nearest.reasons if not each.code.startswith("Volume")}
    passed, failed = (
        StageOutcome("passed", f"Passed on {nearest.nearest}"),
        StageOutcome("failed", f"Stops {nearest.nearest}"),
    )
    return failed if codes & _NODE_CODES else passed, failed if codes - _NODE_CODES else passed


def _scheduler_outcomes(workload: WorkloadReport) -> tuple[StageOutcome, StageOutcome]:
    """Those of the node filters and of the devices."""
    if workload.is_uncertain:
        partly = StageOutcome("unknown", "Passed the simulated checks")
        return (partly, partly) if workload.simulated_verdict == "schedulable" else (NOT_DECIDED, NOT_DECIDED)
    if workload.verdict == "notStarted":
        skipped = workload.cause and workload.cause.code.startswith("Claim")
        return _PASSED, StageOutcome("failed", "Skipped by its scheduler") if skipped else _PASSED
    if workload.verdict == "preempting":
        return StageOutcome("passed", "Passes after the eviction"), _PASSED
    if workload.verdict == "schedulable" or workload.is_refused:
        if workload.scheduler_message:  # some were admitted, and need a new node
            return NOT_DECIDED, NOT_DECIDED
        return (_PASSED, _PASSED) if workload.placements else (NOT_REACHED, NOT_REACHED)
    code = workload.cause and workload.cause.code
    facts = workload.cause and workload.cause.facts
    if (
        code == "SchedulingGated"
        or isinstance(facts, VolumeProblem)
        or (isinstance(facts, GangShort) and not facts.fit)
    ):
        return NOT_REACHED, NOT_REACHED
    if code in ("GangDoesNotFit", "RolloutDeadlock") or (
        isinstance(facts, NodeRefusal) and str(code).startswith("Volume")
    ):
        return _without_a_cause(workload)
    if code in (None, "SearchIncomplete") or (workload.verdict == "unknown" and not workload.scheduler_message):
        return NOT_DECIDED, NOT_DECIDED
    cause = StageOutcome("failed", f"Stops here: {code}")
    if code in _BEFORE_ANY_NODE:
        return NOT_REACHED, cause
    nearest = workload.node_groups[0] if workload.node_groups else NodeGroup(0, [], [], "", [])
    codes, too = {each.code for each in nearest.reasons}, StageOutcome("failed", f"Also stops {nearest.nearest}")
    if code in _NODE_CODES:
        found = StageOutcome("passed", f"Passed on {nearest.nearest}") if codes else NOT_DECIDED
        return cause, too if codes - _NODE_CODES else found
    some_pass = any(_NODE_CODES.isdisjoint(each.code for each in group.reasons) for group in workload.node_groups)
    if some_pass and (workload.waiting_helps or not codes & _NODE_CODES):
        return StageOutcome("passed", "Passed on at least one node"), cause
    return too if codes & _NODE_CODES else NOT_DECIDED, cause
