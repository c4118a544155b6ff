"""The capacity plan: how many more nodes of one kind the backlog or a workload needs."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection, Hashable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from allocator import provisioning
from allocator.cluster.cluster import Cluster
from allocator.cluster.state import ClusterState, full_name
from allocator.devices.budget import Control, OutOfBudget
from allocator.devices.context import RunContext
from allocator.devices.solver import Fit, NodeOutcome
from allocator.explain.causes import cause_of
from allocator.explain.node_status import Diagnosis
from allocator.inspection.arguments import whole_number
from allocator.inspection.devices import class_devices
from allocator.kube import InputError, Source
from allocator.kube.objects import ObjectKey
from allocator.pipeline.certainty import uncertainties_of
from allocator.pipeline.results import WorkloadResult
from allocator.pipeline.run import backlog
from allocator.pipeline.stage import Options
from allocator.pipeline.whatif import WhatIf
from allocator.planning.new_nodes import NewNodes
from allocator.planning.reporting import Mark, Settings, finished, fleet, start
from allocator.policy import Policies
from allocator.report.changes import MOST_NEW_NODES
from allocator.report.plans import CapacityPlan, StuckWorkload
from allocator.report.workloads import Cause
from allocator.scheduler.shapes import depends_on_other_pods, shape_of
from allocator.values.prose import agree, listed, plural, sentences

_MOST_SPARES = 1_000


def plan_capacity(
    cluster: Cluster,
    workload: Source | None = None,
    *,
    like: str,
    spares: int = 0,
    namespace: str | None = None,
    policies: Policies = None,
    settings: Settings = None,
    control: Control | None = None,
) -> dict[str, Any]:
    """How many nodes `like` a node or an instance type let a workload start, or with none the pods that wait.

    Bad arguments raise InputError.
    """
    context, options = start(control, policies, settings, namespace)
    new_nodes = NewNodes(cluster, like, options.settings(provisioning.Settings).catalogue)
    plan = CapacityPlan(like=new_nodes.like, spares=whole_number(spares, "spares", _MOST_SPARES), complete=False)
    search = _Search(context, options, new_nodes, workload)
    with suppress(OutOfBudget):
        search.run()
        plan.complete = True
    plan.not_helped, best, after = search.not_helped, search.best, cluster
    if best and (best.results or not plan.not_helped):
        plan.nodes, plan.lower_bound = best.added + spares, search.lower_bound + spares
        plan.pods, after = (
            sum(each.scheduling.workload.wanted for each in best.results),
            best.cluster.with_state(best.after),
        )
        reasons = (reason for each in best.results for reason in uncertainties_of(each.scheduling))
        plan.uncertainty = next((each.message for each in reasons), None)
    plan.summary = _summary(plan, "the workload" if workload is not None else "the backlog")
    marks: dict[str, Mark] = {name: "added" for name in after.table.names if name not in cluster.table.numbers}
    plan.fleet = fleet(cluster, after, marks)
    return finished(plan, cluster, new_nodes.caveats)


def _summary(plan: CapacityPlan, subject: str) -> str:
    stuck = plan.not_helped
    if plan.nodes is None:
        why = f"{stuck[0].kind} {stuck[0].namespace}/{stuck[0].name}: {stuck[0].cause.message}" if stuck else ""
        return f"More nodes like {plan.like} cannot help {subject}. {why}" if stuck else "No number was found."
    needed, pods = plan.nodes - plan.spares, plural(plan.pods, "pod")
    if needed:
        head = (
            f"{plural(needed, 'more node')} like {plan.like} {agree(needed, 'lets', 'let')} {pods} of {subject} start."
        )
    else:
        head = (
            f"{pods} of {subject} {agree(plan.pods, 'needs', 'need')} no new node."
            if plan.pods
            else "No pod is waiting."
        )
    is_least = plan.lower_bound == plan.nodes
    bound = "No fewer will do." if is_least else f"No packing needs fewer than {plan.lower_bound - plan.spares:,}."
    spares = plan.spares and f"With {plural(plan.spares, 'spare')}, that makes {plan.nodes:,}."
    names = listed(f"{each.namespace}/{each.name}" for each in stuck)
    rest = stuck and f"Such nodes cannot help {plural(len(stuck), 'other workload')}: {names}."
    return sentences(head, needed and bound, spares, rest)


class _Trial(NamedTuple):
    """The workloads, placed in turn on the cluster with `added` more nodes."""

    added: int
    cluster: Cluster
    before: ClusterState
    after: ClusterState
    results: list[WorkloadResult]

    @property
    def fits(self) -> bool:
        return all(each.fits for each in self.results)


class _Search:
    """First, with a node for each pod, which workloads can be helped at all. Then the fewest nodes for those."""

    def __init__(self, context: RunContext, options: Options, new_nodes: NewNodes, workload: Source | None) -> None:
        self._context, self._options, self._new_nodes = context, options, new_nodes
        first = WhatIf(context, new_nodes.added(0), [] if workload is None else workload, None, options)
        if first.manifests.errors:
            raise InputError(first.manifests.errors)
        self._written, self._old = list(first.manifests.written.values()), first.cluster
        self._backlog = backlog(first.cluster) if workload is None else None
        self._most = min(sum(each.wanted for each in self._backlog or first.workloads), MOST_NEW_NODES)
        self.not_helped: list[StuckWorkload] = []
        self.best: _Trial | None = None
        self.lower_bound = 0

    def run(self) -> None:
        ample = self._trial(self._most, None)
        self._explain([each for each in ample.results if not each.fits], ample)
        self.best = ample._replace(results=[each for each in ample.results if each.fits])
        helped = {each.key for each in self.best.results}
        self.lower_bound = _lower_bound(self.best, self._old)
        failing, step = self.lower_bound - 1, 1
        while self.best.added - failing > 1:  # upwards in growing steps, and then by halves
            count = min(failing + step, (failing + self.best.added) // 2)
            if (trial := self._trial(count, helped)).fits:
                self.best = trial
            else:
                failing, step = count, step * 2
        sets = [each for result in self.best.results for each in result.scheduling.workload.sets]
        if len(sets) == 1 and not depends_on_other_pods(sets[0].pod, ample.after):
            self.lower_bound = self.best.added  # like pods fill the nodes equally in any order

    def _trial(self, count: int, only: Collection[ObjectKey] | None) -> _Trial:
        """With `only`, it ends at the first workload that does not fit."""
        context = self._context
        context.control.report(0, 0, f"Trying {plural(count, 'more node')}")
        context.budget.check_clock()
        whatif = WhatIf(context, self._new_nodes.added(count), self._written, None, self._options)
        before = state = whatif.with_claims(whatif.evictions.state)
        results = []
        for workload in self._backlog or whatif.workloads:
            if only is None or workload.key in only:
                (result,), _ = whatif.pipeline.run([workload], state, provision=False)
                if result.scheduling.verdict == "unknown" or context.is_overdue():
                    raise OutOfBudget
                results.append(result)
                if result.fits:
                    state = result.scheduling.after
                elif only is not None:
                    break
        return _Trial(count, whatif.cluster, before, state, results)

    def _explain(self, stuck: Sequence[WorkloadResult], trial: _Trial) -> None:
        """The cause is that on the new nodes."""
        new = [node for node, name in enumerate(trial.cluster.table.names) if name not in self._old.table.numbers]
        known: dict[Hashable, Cause] = {}
        for result in stuck:
            if result.admission.refusal:
                cause = result.admission.refusal.cause
            else:
                cycle = result.scheduling.stuck
                assert cycle
                key = result.key if cycle.blocked else shape_of(cycle.pod, trial.cluster)
                cause = known[key] = known.get(key) or cause_of(Diagnosis(cycle), new or None).reported()
            self.not_helped.append(StuckWorkload(*result.key, cause))


def _lower_bound(ample: _Trial, old: Cluster) -> int:
    """By the sum of each resource and of each class's devices, against what is free on the nodes that could serve."""
    cluster, state, resources, devices = ample.cluster, ample.before, Counter[str](), Counter[str]()
    usable: set[int] = set()
    shapes, shared = set[Hashable](), set[str]()
    for scheduling in (each.scheduling for each in ample.results):
        for replicas in scheduling.workload.sets:
            cycle = next((each for each in scheduling.cycles if each.pod is replicas.pod), None)
            if cycle is None or replicas.one_on_each:
                continue
            resources.update({name: amount * replicas.count for name, amount in cycle.filters.requests.items()})
            for claim in (each for each in cycle.claims if not each.allocated):
                if claim.claim is None or full_name(claim.claim) not in shared:
                    for asked in (each.exactly for each in claim.spec.requests if each.exactly):
                        copies = 0 if asked.admin_access else 1 if claim.claim else replicas.count
                        devices[asked.device_class_name] += (asked.count or 1) * copies
                shared.update([full_name(claim.claim)] if claim.claim else [])
            if (shape := shape_of(cycle.pod, cluster)) not in shapes:
                shapes.add(shape)
                results = zip(cycle.nodes, cycle.on(state).local_results, strict=False)
                usable.update(n for n, each in results if type(each) is NodeOutcome and each.fit is not Fit.NO)
    new = next((node for node, name in enumerate(cluster.table.names) if name not in old.table.numbers), None)
    usable = {node for node in usable if cluster.table.names[node] in old.table.numbers}
    if new is None or not usable.isdisjoint(cluster.table.unmeasured):
        return 0
    free, bounds = state.bound_pods.free, [0]
    for name, amount in resources.items():
        if "/" not in name and free[new].get(name, 0) > 0:
            bounds.append(-((sum(max(free[node].get(name, 0), 0) for node in usable) - amount) // free[new][name]))
    for name, count in devices.items():
        of_class, seen_from = class_devices(cluster, name), cluster.inventory.seen_from
        unused = {each: (mask & ~state.allocated_state.in_use(each)).bit_count() for each, mask in of_class.items()}
        on_new = sum(each for indexed, each in unused.items() if list(seen_from[indexed]) == [new])
        there = sum(
            n for indexed, n in unused.items() if len(seen_from[indexed]) > 1 or usable.intersection(seen_from[indexed])
        )
        if on_new and not any(device.allow_multiple_allocations for each in of_class for device in each.devices):
            bounds.append(math.ceil((count - there) / on_new))
    return min(max(bounds), ample.added)
