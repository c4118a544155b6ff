"""Why this node, or why not."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import msgspec

from allocator.devices.budget import Control, OutOfBudget
from allocator.explain.causes import cause_of
from allocator.explain.choices import choices
from allocator.explain.facts import Cause, Names, Undecided
from allocator.explain.groups import node_groups
from allocator.explain.insight.answers.marks import chosen_marks, device_marks, unmet_constraints
from allocator.explain.insight.answers.question import Question, ask
from allocator.explain.insight.arguments import node_number
from allocator.explain.insight.hardware import topology_in
from allocator.explain.survey import Survey
from allocator.explain.wording import cause_dict
from allocator.explain.wording.phrases import lower
from allocator.kube import Source
from allocator.nodes.rejections import Filter
from allocator.nodes.residents import Resident
from allocator.pipeline.caveats import workload_caveats
from allocator.pipeline.certainty import uncertainties_of
from allocator.pipeline.cluster import Cluster
from allocator.pipeline.placing import Placing
from allocator.pipeline.settings import read_terms
from allocator.pipeline.state import State, claims_named_by
from allocator.pipeline.work import Work
from allocator.policy import Policies
from allocator.values.prose import listed, plural

Marks = dict[str, dict[str, Any]]
_FILTER_CODES = frozenset(each.code for each in Filter)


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
        answer["cause"], answer["summary"] = cause_dict(Cause("SearchIncomplete", Undecided(nodes=Names())))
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
            answer.update(reasons=group["reasons"], funnels=group["funnels"])
        if alone.stuck:
            answer["cause"], answer["summary"] = _local_cause(survey)
        else:
            answer["choices"] = list(choices(survey, alone.placements[0]))
        marks = {} if attempt.blocked else device_marks(survey, node)
        if alone.verdict == "unschedulable" and answer["cause"]["code"] == "ConstraintUnsatisfied":
            answer["constraints"] = unmet_constraints(survey, node)
    return marks


def _local_cause(survey: Survey) -> tuple[dict[str, Any], str]:
    told, summary = cause_dict(cause_of(survey))
    return msgspec.json.decode(msgspec.json.encode(told)), summary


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
