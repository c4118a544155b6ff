"""One node's answer for a workload, and the cause code of every node."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from allocator.cluster.changes import apply_changes, read_changes
from allocator.cluster.cluster import Cluster
from allocator.cluster.state import State, claims_named_by
from allocator.devices.budget import Control, OutOfBudget
from allocator.devices.context import Work
from allocator.devices.solver import Fit
from allocator.explain.causes import cause_of
from allocator.explain.causes.errors import fault_cause
from allocator.explain.causes.found import UNDECIDED, FoundCause
from allocator.explain.choices import choices
from allocator.explain.funnel import Step
from allocator.explain.groups import node_groups
from allocator.explain.node_status import Survey
from allocator.inspection.arguments import node_number, one_of, refusal, whole_number
from allocator.inspection.topology import topology_in
from allocator.kube import InputError, Source, Uncertainty
from allocator.nodes.rejections import Filter
from allocator.nodes.residents import Resident
from allocator.pipeline.certainty import certainty_of, uncertainties_of
from allocator.pipeline.options import read_terms
from allocator.pipeline.results import Journey
from allocator.pipeline.run import Pipeline, waiting
from allocator.pipeline.stage import Terms
from allocator.pipeline.whatif import WhatIf
from allocator.policy import Policies
from allocator.report.records import to_json
from allocator.scheduler.caveats import workload_caveats
from allocator.scheduler.schedule import Placing, place
from allocator.scheduler.workloads import Replicas, Subject, for_restart
from allocator.values.prose import listed, lower, plural
from allocator.whatif.device_status import chosen_marks, device_marks, unmet_constraints

Marks = dict[str, dict[str, Any]]
_FILTER_CODES = frozenset(each.code for each in Filter)
FITS = "Fits"


@dataclass(frozen=True)
class Question:
    """A placed workload. A pod that is `running` is placed as if it were started anew."""

    work: Work
    cluster: Cluster
    placing: Placing
    running: Resident | None = None
    uncertainties: tuple[Uncertainty, ...] = ()

    def about(self) -> dict[str, str]:
        subject = self.placing.subject
        verdict = "running" if self.running else "unknown" if self.uncertainties else self.placing.verdict
        return {"kind": subject.kind, "namespace": subject.namespace, "name": subject.name, "verdict": verdict}

    def alone_on(self, node: int, replica: int) -> Placing:
        """One replica tried on one node, on top of the replicas before it."""
        subject, earlier, left = self.placing.subject, [], replica
        for replicas in subject.sets:
            earlier.append(dataclasses.replace(replicas, count=min(left, replicas.count)))
            if left < replicas.count:
                break
            left -= replicas.count
        own = Replicas(replicas.pod, 1, lambda _: replicas.name_of(left), replicas.path)
        state = self.placing.after
        if replica < len(self.placing.placements):
            state = self._place(self.placing.before, earlier, list(self.placing.nodes)).after
        return self._place(state, [own], [node])

    def _place(self, state: State, sets: list[Replicas], nodes: list[int]) -> Placing:
        subject = dataclasses.replace(self.placing.subject, sets=tuple(sets))
        return place(self.work, self.cluster, state, subject, nodes)


def ask(
    work: Work,
    cluster: Cluster,
    workload: Source | None,
    index: int,
    changes: object,
    within: str | None,
    pod: str | None,
    claim: str | None,
    terms: Terms,
) -> Question:
    if sum(each is not None for each in (workload, pod, claim)) != 1:
        raise refusal("workload", "give exactly one of a workload, a pod and a claim")
    if workload is None:
        if changes or within:
            raise refusal("changes" if changes else "within", "goes with a workload, not with a pod or a claim")
        return _stored(work, cluster, pod, claim, terms)
    whatif = WhatIf(work, apply_changes(cluster, read_changes(changes)), workload, within, terms)
    if whatif.manifests.errors:
        raise InputError(whatif.manifests.errors)
    if not whatif.subjects:
        raise refusal("workload", "holds nothing to place")
    whole_number(index, "index", len(whatif.subjects) - 1)
    journeys = whatif.run(whatif.subjects[: index + 1], provision=False).journeys
    if len(journeys) <= index:
        raise refusal("index", "the time ended before the workloads in front of this one were placed")
    return _reached(work, whatif.cluster, journeys[index], "index")


def _reached(work: Work, cluster: Cluster, journey: Journey, path: str) -> Question:
    placing, stopped = journey.placing, journey.admission.refusal
    if not placing.subject.wanted:
        why = f"is {stopped.verdict}, so no node is asked" if stopped else "has no replicas to place"
        raise refusal(path, f"{placing.subject.name} {why}")
    return Question(work, cluster, placing, None, certainty_of(journey, cluster).reasons)


def _stored(work: Work, cluster: Cluster, pod: str | None, claim: str | None, terms: Terms) -> Question:
    state, running = cluster.state, cluster.running.get(pod) if isinstance(pod, str) else None
    if running:
        state = state.copy()
        state.evict(running.pod)
        subject = for_restart(running.pod)
    else:
        found: dict[str, Subject] = {}
        for each in waiting(cluster):
            if claim is None or each.kind != "Pod":
                found.setdefault(f"{each.namespace}/{each.name}", each)
        path, noun = ("pod", "pending or running pod") if claim is None else ("claim", "pending claim without a pod")
        subject = found[one_of(pod if claim is None else claim, found, path, noun)]
        (journey,), _ = Pipeline(work, cluster, terms).run([subject], state, provision=False)
        return _reached(work, cluster, journey, path)
    return Question(work, cluster, place(work, cluster, state, subject, range(len(cluster.table))), running)


def node_answer(
    cluster: Cluster,
    node: str,
    *,
    workload: Source | None = None,
    index: int = 0,
    changes: Sequence[Mapping[str, Any]] | None = None,
    within: str | None = None,
    pod: str | None = None,
    claim: str | None = None,
    group_by: str | None = None,
    policies: Policies = None,
    settings: Mapping[str, Any] | None = None,
    requester: object = None,
    control: Control | None = None,
) -> dict[str, Any]:
    """One node's answer for workload `index` of a what-if, or for a pod or claim of the snapshot.

    `claim` may also name a Kueue Workload without quota. `within` is the what-if's own `node` option.
    The answer is about the replica that is stuck, else the first that is
    placed on this node, else the first.
    """
    terms = read_terms(policies, settings, requester)
    question = ask(Work(control or Control()), cluster, workload, index, changes, within, pod, claim, terms)
    number = node_number(question.cluster, node)
    answer: dict[str, Any] = {"node": node, "workload": question.about(), "cause": None}
    answer |= {key: [] for key in ("placed", "reasons", "funnels", "choices", "constraints", "caveats")}
    if question.running and question.running.node == number:
        state, marks = cluster.state, _running(answer, question.running, cluster.state)
    else:
        state, marks = _tried(answer, question, number)
    picture = topology_in(question.cluster, state, number, group_by)
    for device in picture["devices"]:
        device["answer"] = marks.get(device["id"])
    picture["answer"] = {key: answer[key] for key in ("verdict", "summary", "replica", "constraints")} | {
        "cause": answer["cause"] and answer["cause"]["code"],
        "nodeReasons": [each["message"] for each in answer["reasons"] if each["code"] in _FILTER_CODES],
    }
    return answer | {"topology": picture}


def _running(answer: dict[str, Any], resident: Resident, state: State) -> Marks:
    claims = (state.claims.get(name) for name in claims_named_by(resident.pod))
    marks = chosen_marks([(resident.pod.name, [c.status.allocation for c in claims if c and c.status.allocation])])
    summary = f"It is already on {answer['node']}{_with(marks)}."
    answer.update(verdict="running", summary=summary, replica=resident.pod.name, placed=[resident.pod.name])
    return marks


def _tried(answer: dict[str, Any], question: Question, node: int) -> tuple[State, Marks]:
    """Fills in the answer, and gives the state that the replica meets."""
    whole = question.placing
    here = {replica: each for replica, each in enumerate(whole.placements) if each.node == node}
    alone = question.alone_on(node, len(whole.placements) if whole.stuck else min(here, default=0))
    placements = {each.pod: each for each in (*alone.placements, *here.values())}.values()
    chosen = chosen_marks((each.pod, [result for _, result in each.claims]) for each in placements)
    answer.update(
        verdict=alone.verdict,
        replica=alone.subject.sets[0].name_of(0),
        placed=[] if question.running else [each.pod for each in here.values()],
        caveats=[each.to_dict() for each in dict.fromkeys(workload_caveats(alone))],
    )
    marks = _surveyed(answer, alone, node)
    if not alone.stuck:
        answer["summary"] = _fit_summary(question, answer, chosen)
        if reasons := question.uncertainties or uncertainties_of(alone):
            summary = f"{reasons[0].message} Apart from that, {lower(answer['summary'])}"
            answer.update(verdict="unknown", summary=summary)
    elif not answer["cause"]:
        answer["cause"], answer["summary"] = _told(UNDECIDED)
    if alone.stuck and here:
        answer["summary"] = f"It takes {plural(len(here), 'replica')}, but not {answer['replica']}. {answer['summary']}"
    return alone.before, marks | chosen


def _surveyed(answer: dict[str, Any], alone: Placing, node: int) -> Marks:
    """Adds what the budget reaches of the cause and the funnels."""
    attempt, marks = alone.attempts[0], {}
    survey = Survey(attempt)
    if not attempt.nodes:
        answer["summary"] = message = f"The pod names another node in spec.nodeName: {attempt.pod.spec.node_name}."
        answer["cause"] = {"code": "NodeAffinity", "message": message, "facts": {}}
        return {}
    with suppress(OutOfBudget):
        for group in node_groups(survey):
            answer.update(reasons=to_json(group.reasons), funnels=to_json(group.funnels))
        if alone.stuck:
            answer["cause"], answer["summary"] = _told(cause_of(survey))
        else:
            answer["choices"] = to_json(list(choices(survey, alone.placements[0])))
        marks = {} if attempt.blocked else device_marks(survey, node)
        if alone.verdict == "unschedulable" and answer["cause"]["code"] == "ConstraintUnsatisfied":
            answer["constraints"] = unmet_constraints(survey, node)
    return marks


def _told(cause: FoundCause) -> tuple[dict[str, Any], str]:
    return to_json(cause.reported()), cause.summary


def _fit_summary(question: Question, answer: Mapping[str, Any], chosen: Marks) -> str:
    whole, names, where = question.placing, question.cluster.table.names, f"on {answer['node']}{_with(chosen)}"
    if question.running:
        return f"It runs on {names[question.running.node]}. Started anew, it would fit {where}."
    if whole.verdict == "error":
        return f"It would fit {where}, but an error on another node ends the scheduler's whole attempt."
    if len(answer["placed"]) > 1:
        return f"{len(answer['placed']):,} replicas fit {where}."
    if answer["placed"] or whole.stuck:
        return f"It fits {where}."
    return f"It would fit {where}; this answer puts it on {names[whole.placements[0].node]}."


def _with(chosen: Marks) -> str:
    return f" with {listed((device.rpartition('/')[2] for device in chosen), 4)}" if chosen else ""


def node_causes(
    cluster: Cluster,
    *,
    workload: Source | None = None,
    index: int = 0,
    changes: Sequence[Mapping[str, Any]] | None = None,
    within: str | None = None,
    pod: str | None = None,
    claim: str | None = None,
    policies: Policies = None,
    settings: Mapping[str, Any] | None = None,
    requester: object = None,
    control: Control | None = None,
) -> dict[str, Any]:
    """Where each node stops the replica that is stuck, or else the first. The arguments are those of `node_answer`."""
    terms = read_terms(policies, settings, requester)
    question = ask(Work(control or Control()), cluster, workload, index, changes, within, pod, claim, terms)
    placing, names = question.placing, question.cluster.table.names
    attempt = placing.stuck or placing.attempts[0]
    # The attempt leaves out only the nodes that the pod's spec.nodeName rules out.
    codes = dict.fromkeys(placing.nodes, "NodeAffinity") | dict.fromkeys(attempt.nodes, "SearchIncomplete")
    with suppress(OutOfBudget):
        codes.update(_codes(Survey(attempt)))
    return {
        "workload": question.about(),
        "causes": [{"code": code, "count": count} for code, count in Counter(codes.values()).most_common()],
        "nodes": {names[node]: code for node, code in codes.items()},
    }


def _codes(survey: Survey) -> Iterator[tuple[int, str]]:
    attempt = survey.attempt
    if attempt.blocked:
        yield from dict.fromkeys(attempt.nodes, cause_of(survey).code).items()
        return
    yield from ((node, FITS) for node in attempt.by_fit[Fit.YES])
    for case in survey.cases:
        undecided = case.stop.step is Step.UNDECIDED and case.rejections
        yield case.node, case.rejections[0].filter.code if undecided else case.code or FITS
    faults: dict[Hashable, str] = {}
    for node in attempt.by_fit[Fit.ERROR]:
        fault = attempt.devices(node).fault
        assert fault
        key = fault.kind if fault.kind in ("selector", "expression") else id(fault)
        if key not in faults:
            faults[key] = fault_cause(survey, node).code
        yield node, faults[key]
