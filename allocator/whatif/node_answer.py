"""One node's answer for a workload, and the cause code of every node."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypedDict, Unpack

from allocator.cluster.changes import apply_changes, read_changes
from allocator.cluster.cluster import Cluster
from allocator.cluster.state import ClusterState, claims_named_by
from allocator.devices.budget import Control, OutOfBudget
from allocator.devices.context import RunContext
from allocator.devices.solver import Fit
from allocator.explain.causes import cause_of
from allocator.explain.causes.errors import fault_cause
from allocator.explain.causes.found import UNDECIDED, FoundCause
from allocator.explain.choices import choices
from allocator.explain.funnel import Step
from allocator.explain.groups import node_groups
from allocator.explain.node_status import Diagnosis
from allocator.inspection.arguments import node_number, one_of, refusal, whole_number
from allocator.inspection.topology import topology_in
from allocator.kube import InputError, Source, Uncertainty
from allocator.nodes.bound_pods import PodInfo
from allocator.nodes.rejections import Filter
from allocator.pipeline.certainty import certainty_of, uncertainties_of
from allocator.pipeline.options import read_options
from allocator.pipeline.results import WorkloadResult
from allocator.pipeline.run import Pipeline, waiting
from allocator.pipeline.stage import Options
from allocator.pipeline.whatif import WhatIf
from allocator.policy import Policies
from allocator.report.records import to_json
from allocator.scheduler.caveats import workload_caveats
from allocator.scheduler.schedule import ScheduleResult, place
from allocator.scheduler.workloads import PodSet, Workload, for_restart
from allocator.values.prose import listed, lower, plural
from allocator.whatif.device_status import chosen_marks, device_marks, unmet_constraints

Marks = dict[str, dict[str, Any]]
_FILTER_CODES = frozenset(each.code for each in Filter)
FITS = "Fits"


@dataclass(frozen=True)
class PlacedWorkload:
    """A workload as the scheduler left it. A pod that is `running` is placed as if it were started anew."""

    context: RunContext
    cluster: Cluster
    scheduling: ScheduleResult
    running: PodInfo | None = None
    uncertainties: tuple[Uncertainty, ...] = ()

    def about(self) -> dict[str, str]:
        workload = self.scheduling.workload
        verdict = "running" if self.running else "unknown" if self.uncertainties else self.scheduling.verdict
        return {"kind": workload.kind, "namespace": workload.namespace, "name": workload.name, "verdict": verdict}

    def alone_on(self, node: int, replica: int) -> ScheduleResult:
        """One replica tried on one node, on top of the replicas before it."""
        workload, earlier, left = self.scheduling.workload, [], replica
        for replicas in workload.sets:
            earlier.append(dataclasses.replace(replicas, count=min(left, replicas.count)))
            if left < replicas.count:
                break
            left -= replicas.count
        own = PodSet(replicas.pod, 1, lambda _: replicas.name_of(left), replicas.path, selector=replicas.selector)
        state = self.scheduling.after
        if replica < len(self.scheduling.placements) or self.scheduling.gang_count:
            state = self._place(self.scheduling.before, earlier, list(self.scheduling.nodes)).after
        return self._place(state, [own], [node])

    def _place(self, state: ClusterState, sets: list[PodSet], nodes: list[int]) -> ScheduleResult:
        workload = dataclasses.replace(self.scheduling.workload, sets=tuple(sets), gang=None)
        return place(self.context, self.cluster, state, workload, nodes)


class WorkloadArguments(TypedDict, total=False):
    """Which workload to ask about: number `index` of the what-if `workload`, or a `pod` or `claim` of the snapshot.

    `claim` may also name a Kueue Workload without quota. `within` is the what-if's own `node` option.
    """

    workload: Source | None
    index: int
    changes: Sequence[Mapping[str, Any]] | None
    within: str | None
    pod: str | None
    claim: str | None
    policies: Policies
    settings: Mapping[str, Any] | None
    requester: object
    namespace: str | None
    replace: bool
    control: Control | None


def _place_workload(cluster: Cluster, given: WorkloadArguments) -> PlacedWorkload:
    if unknown := given.keys() - WorkloadArguments.__optional_keys__:
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    options = read_options(
        given.get("policies"),
        given.get("settings"),
        given.get("requester"),
        given.get("namespace"),
        given.get("replace", False),
    )
    workload, pod, claim, index = given.get("workload"), given.get("pod"), given.get("claim"), given.get("index", 0)
    changes, within = given.get("changes"), given.get("within")
    context = RunContext(given.get("control") or Control(), options.scoring)
    if sum(each is not None for each in (workload, pod, claim)) != 1:
        raise refusal("workload", "give exactly one of a workload, a pod and a claim")
    if workload is None:
        if changes or within:
            raise refusal("changes" if changes else "within", "goes with a workload, not with a pod or a claim")
        return _stored(context, cluster, pod, claim, options)
    whatif = WhatIf(context, apply_changes(cluster, read_changes(changes)), workload, within, options)
    if whatif.manifests.errors:
        raise InputError(whatif.manifests.errors)
    if not whatif.workloads:
        raise refusal("workload", "holds nothing to place")
    whole_number(index, "index", len(whatif.workloads) - 1)
    results = whatif.run(whatif.workloads[: index + 1], provision=False).results
    if len(results) <= index:
        raise refusal("index", "the time limit was reached before the earlier workloads were placed")
    return _reached(context, whatif.cluster, results[index], "index")


def _reached(context: RunContext, cluster: Cluster, result: WorkloadResult, path: str) -> PlacedWorkload:
    scheduling, stopped = result.scheduling, result.admission.refusal
    if not scheduling.workload.wanted:
        why = f"is {stopped.verdict}, so no node is asked" if stopped else "has no replicas to place"
        raise refusal(path, f"{scheduling.workload.name} {why}")
    return PlacedWorkload(context, cluster, scheduling, None, certainty_of(result, cluster).reasons)


def _stored(
    context: RunContext, cluster: Cluster, pod: str | None, claim: str | None, options: Options
) -> PlacedWorkload:
    state, running = cluster.state, cluster.running.get(pod) if isinstance(pod, str) else None
    if running:
        state = state.copy()
        state.evict(running.pod)
        workload = for_restart(running.pod)
    else:
        found: dict[str, Workload] = {}
        for each in waiting(cluster):
            if claim is None or each.kind != "Pod":
                found.setdefault(f"{each.namespace}/{each.name}", each)
        path, noun = ("pod", "pending or running pod") if claim is None else ("claim", "pending claim without a pod")
        workload = found[one_of(pod if claim is None else claim, found, path, noun)]
        (result,), _ = Pipeline(context, cluster, options).run([workload], state, provision=False)
        return _reached(context, cluster, result, path)
    return PlacedWorkload(
        context, cluster, place(context, cluster, state, workload, range(len(cluster.table))), running
    )


def node_answer(
    cluster: Cluster, node: str, *, group_by: str | None = None, **arguments: Unpack[WorkloadArguments]
) -> dict[str, Any]:
    """One node's answer for the replica that is stuck, else the first that is placed on this node, else the first."""
    placed_workload = _place_workload(cluster, arguments)
    number = node_number(placed_workload.cluster, node)
    answer: dict[str, Any] = {"node": node, "workload": placed_workload.about(), "cause": None}
    answer |= {key: [] for key in ("placed", "reasons", "funnels", "choices", "constraints", "caveats")}
    if placed_workload.running and placed_workload.running.node == number:
        state, marks = cluster.state, _running(answer, placed_workload.running, cluster.state)
    else:
        state, marks = _tried(answer, placed_workload, number)
    picture = topology_in(placed_workload.cluster, state, number, group_by)
    for device in picture["devices"]:
        device["answer"] = marks.get(device["id"])
    picture["answer"] = {key: answer[key] for key in ("verdict", "summary", "replica", "constraints")} | {
        "cause": answer["cause"] and answer["cause"]["code"],
        "nodeReasons": [each["message"] for each in answer["reasons"] if each["code"] in _FILTER_CODES],
    }
    return answer | {"topology": picture}


def _running(answer: dict[str, Any], pod_info: PodInfo, state: ClusterState) -> Marks:
    claims = (state.claims.get(name) for name in claims_named_by(pod_info.pod))
    marks = chosen_marks([(pod_info.pod.name, [c.status.allocation for c in claims if c and c.status.allocation])])
    summary = f"It is already on {answer['node']}{_with(marks)}."
    answer.update(verdict="running", summary=summary, replica=pod_info.pod.name, placed=[pod_info.pod.name])
    return marks


def _tried(answer: dict[str, Any], placed_workload: PlacedWorkload, node: int) -> tuple[ClusterState, Marks]:
    """Fills in the answer, and gives the state that the replica meets."""
    whole = placed_workload.scheduling
    here = {replica: each for replica, each in enumerate(whole.placements) if each.node == node}
    alone = placed_workload.alone_on(node, len(whole.placements) if whole.stuck else min(here, default=0))
    placements = {each.pod: each for each in (*alone.placements, *here.values())}.values()
    chosen = chosen_marks((each.pod, [result for _, result in each.claims]) for each in placements)
    answer.update(
        verdict=alone.verdict,
        replica=alone.workload.sets[0].name_of(0),
        placed=[] if placed_workload.running else [each.pod for each in here.values()],
        caveats=[each.to_dict() for each in dict.fromkeys(workload_caveats(alone))],
    )
    marks = _diagnosed(answer, alone, node)
    if not alone.stuck:
        answer["summary"] = _fit_summary(placed_workload, answer, chosen)
        if reasons := placed_workload.uncertainties or uncertainties_of(alone):
            summary = f"{reasons[0].message} Apart from that, {lower(answer['summary'])}"
            answer.update(verdict="unknown", summary=summary)
    elif not answer["cause"]:
        answer["cause"], answer["summary"] = _reported(UNDECIDED)
    if alone.stuck and here:
        answer["summary"] = f"It takes {plural(len(here), 'replica')}, but not {answer['replica']}. {answer['summary']}"
    return alone.before, marks | chosen


def _diagnosed(answer: dict[str, Any], alone: ScheduleResult, node: int) -> Marks:
    """Adds what the budget reaches of the cause and the funnels."""
    cycle, marks = alone.cycles[0], {}
    diagnosis = Diagnosis(cycle)
    if not cycle.nodes:
        answer["summary"] = message = f"The pod names another node in spec.nodeName: {cycle.pod.spec.node_name}."
        answer["cause"] = {"code": "NodeAffinity", "message": message, "facts": {}}
        return {}
    with suppress(OutOfBudget):
        for group in node_groups(diagnosis):
            answer.update(reasons=to_json(group.reasons), funnels=to_json(group.funnels))
        if alone.stuck:
            answer["cause"], answer["summary"] = _reported(cause_of(diagnosis))
        else:
            answer["choices"] = to_json(list(choices(diagnosis, alone.placements[0])))
        marks = {} if cycle.blocked else device_marks(diagnosis, node)
        if alone.verdict == "unschedulable" and answer["cause"]["code"] == "ConstraintUnsatisfied":
            answer["constraints"] = unmet_constraints(diagnosis, node)
    return marks


def _reported(cause: FoundCause) -> tuple[dict[str, Any], str]:
    return to_json(cause.reported()), cause.summary


def _fit_summary(placed_workload: PlacedWorkload, answer: Mapping[str, Any], chosen: Marks) -> str:
    whole, names, where = (
        placed_workload.scheduling,
        placed_workload.cluster.table.names,
        f"on {answer['node']}{_with(chosen)}",
    )
    if placed_workload.running:
        return f"It runs on {names[placed_workload.running.node]}. If it were restarted, it would fit {where}."
    if whole.verdict == "error":
        return f"It would fit {where}, but an error on another node ends the scheduler's whole attempt."
    if len(answer["placed"]) > 1:
        return f"{len(answer['placed']):,} replicas fit {where}."
    if answer["placed"] or whole.stuck:
        return f"It fits {where}."
    return f"It would fit {where}; this answer puts it on {names[whole.placements[0].node]}."


def _with(chosen: Marks) -> str:
    return f" with {listed((device.rpartition('/')[2] for device in chosen), 4)}" if chosen else ""


def node_causes(cluster: Cluster, **arguments: Unpack[WorkloadArguments]) -> dict[str, Any]:
    """Where each node stops the replica that is stuck, or else the first."""
    placed_workload = _place_workload(cluster, arguments)
    scheduling, names = placed_workload.scheduling, placed_workload.cluster.table.names
    cycle = scheduling.stuck or scheduling.cycles[0]
    # The cycle leaves out only the nodes that the pod's spec.nodeName rules out.
    codes = dict.fromkeys(scheduling.nodes, "NodeAffinity") | dict.fromkeys(cycle.nodes, "SearchIncomplete")
    with suppress(OutOfBudget):
        codes.update(_codes(Diagnosis(cycle)))
    return {
        "workload": placed_workload.about(),
        "causes": [{"code": code, "count": count} for code, count in Counter(codes.values()).most_common()],
        "nodes": {names[node]: code for node, code in codes.items()},
    }


def _codes(diagnosis: Diagnosis) -> Iterator[tuple[int, str]]:
    cycle = diagnosis.cycle
    if cycle.blocked:
        yield from dict.fromkeys(cycle.nodes, cause_of(diagnosis).code).items()
        return
    yield from ((node, FITS) for node in cycle.by_fit[Fit.YES])
    for status in diagnosis.statuses:
        undecided = status.failure.step is Step.UNDECIDED and status.rejections
        yield status.node, status.rejections[0].filter.code if undecided else status.code or FITS
    faults: dict[Hashable, str] = {}
    for node in cycle.by_fit[Fit.ERROR]:
        fault = cycle.devices(node).fault
        assert fault
        key = fault.kind if fault.kind in ("selector", "expression") else id(fault)
        if key not in faults:
            faults[key] = fault_cause(diagnosis, node).code
        yield node, faults[key]
