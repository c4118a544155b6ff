"""The upgrade plan: what fits today, and would not under another Kubernetes version or another driver's objects."""

from __future__ import annotations

import dataclasses
from collections.abc import Hashable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from allocator.cluster.applying import cluster_with
from allocator.cluster.cluster import Cluster
from allocator.cluster.state import ClusterState, claims_named_by, full_name, is_finished
from allocator.devices.budget import Control, OutOfBudget
from allocator.devices.context import RunContext
from allocator.explain.causes import cause_of
from allocator.explain.node_status import Diagnosis
from allocator.inspection.arguments import refusal
from allocator.kube import Caveat, InputError, Source
from allocator.kube.core import Pod
from allocator.kube.kinds import CONTROLLER_KINDS
from allocator.kube.objects import ObjectKey, object_text
from allocator.kube.paths import Raw, dig, list_at
from allocator.kube.resource import ResourceClaimStatus
from allocator.pipeline.certainty import missing_kinds, uncertainties_of
from allocator.pipeline.whatif import read_whatif
from allocator.planning.reporting import Mark, Settings, finished, fleet, start
from allocator.report.plans import StuckWorkload, UpgradePlan
from allocator.report.workloads import Cause
from allocator.scheduler.caveats import workload_caveats
from allocator.scheduler.claims import uses_devices
from allocator.scheduler.idle import idle_state
from allocator.scheduler.schedule import ScheduleResult, place
from allocator.scheduler.shapes import shape_of
from allocator.scheduler.workloads import Workload, for_claim, for_restart, for_template
from allocator.values.prose import listed, sentences


def plan_upgrade(
    cluster: Cluster,
    kubernetes: str | None = None,
    objects: Source | None = None,
    *,
    feature_gates: Mapping[str, bool] | None = None,
    settings: Settings = None,
    control: Control | None = None,
) -> dict[str, Any]:
    """The pods, templates and controllers that would stop fitting. A new slice replaces the old ones of its pool.

    Bad arguments raise InputError.
    """
    context, _ = start(control, None, settings)
    if not (kubernetes or feature_gates) and objects is None:
        raise refusal("kubernetes", "give a version, feature gates, or a driver's new objects")
    after = cluster.configured(kubernetes, feature_gates)
    after = after if objects is None else _with_objects(after, objects)
    parts = [kubernetes and f"Kubernetes {after.kubernetes}", feature_gates and "these feature gates"]
    parts.append("the new objects" if objects is not None else "")
    plan = UpgradePlan(target=listed(each for each in parts if each), complete=False)
    comparison = _Comparison(context, cluster, after)
    with suppress(OutOfBudget):
        comparison.run()
        plan.complete = True
    plan.checked, plan.undecided = comparison.checked, list(map(object_text, comparison.undecided))
    plan.regressions = [StuckWorkload(*key, cause) for key, cause in comparison.regressions.items()]
    gap = missing_kinds(cluster, ("ResourceClaimTemplate", *CONTROLLER_KINDS))
    plan.uncertainty, plan.summary = gap.message if gap else None, _summary(plan)
    pods = (cluster.running.get(f"{each.namespace}/{each.name}") for each in plan.regressions if each.kind == "Pod")
    marks: dict[str, Mark] = {each.pod.spec.node_name: "regressed" for each in pods if each}
    plan.fleet = fleet(cluster, after.with_state(comparison.state), marks)
    return finished(plan, cluster, [*after.caveats, *comparison.caveats])


def _with_objects(cluster: Cluster, source: Source) -> Cluster:
    manifests = read_whatif(cluster, source)
    new, own = manifests.objects, cluster.objects
    if manifests.errors:
        raise InputError(manifests.errors)
    if new.pods or new.claims or any(each.kind in CONTROLLER_KINDS for each in manifests.workloads):
        raise refusal(
            "objects", "must hold a driver's objects, such as ResourceSlices and DeviceClasses, not workloads"
        )
    if not (new.slices or new.classes or new.templates or new.taint_rules or new.nodes):
        raise refusal("objects", "holds no ResourceSlice, DeviceClass, ResourceClaimTemplate, DeviceTaintRule or Node")
    pools = {(each.spec.driver, each.spec.pool.name) for each in new.slices}
    kept = tuple(each for each in own.slices if (each.spec.driver, each.spec.pool.name) not in pools)
    # The new objects may have fields that show a gate to be on.
    changed = cluster_with(cluster.with_objects(dataclasses.replace(own, slices=kept)) if pools else cluster, new)
    return changed.configured(changed.kubernetes)


def _summary(plan: UpgradePlan) -> str:
    count, checked = len(plan.regressions), f"{plan.checked:,} pods, templates and controllers with devices"
    names = listed(f"{each.kind} {each.namespace}/{each.name}" for each in plan.regressions)
    unknown = plan.undecided and f"It is not known for {len(plan.undecided):,}: {listed(plan.undecided)}."
    if count:
        return sentences(f"With {plan.target}, {count:,} of {checked} would stop fitting: {names}.", unknown)
    if unknown or not plan.complete:
        return sentences(unknown, f"With {plan.target}, no other of {checked} was found to stop fitting.")
    return f"With {plan.target}, none of {checked} would stop fitting."


class _Comparison:
    """Two tests, each made before and after: every shape on the idle cluster, and all running pods at once."""

    def __init__(self, context: RunContext, before: Cluster, after: Cluster) -> None:
        self._context, self._before, self._after = context, before, after
        self.regressions: dict[ObjectKey, Cause] = {}
        self.undecided: list[ObjectKey] = []
        self.caveats: list[Caveat] = []
        self.checked, self.state = 0, after.state
        self._idle = {each: idle_state(each, each.state, Workload("", "", "", ())) for each in (before, after)}
        self._by_shape: dict[Hashable, Cause | bool] = {}

    def run(self) -> None:
        subjects = list(self._subjects())
        for self.checked, workload in enumerate(subjects, 1):
            self._context.control.report(self.checked, len(subjects), "Trying each shape")
            for replicas in workload.sets:
                self._note(workload.key, self._on_idle_cluster(dataclasses.replace(workload, sets=(replicas,))))
        self.state, stuck = self._restart_all(self._after)
        stuck = {key: each for key, each in stuck.items() if key not in self.regressions}
        already = self._restart_all(self._before)[1] if stuck else {}
        causes: dict[Hashable, Cause] = {}
        for key in (each for each in stuck if each not in already):
            cycle = stuck[key].stuck
            assert cycle
            shape = shape_of(cycle.pod, self._before)
            causes[shape] = causes.get(shape) or cause_of(Diagnosis(cycle)).reported()
            self._note(key, stuck[key].verdict == "unknown" or causes[shape])

    def _note(self, key: ObjectKey, found: Cause | bool) -> None:
        """A cause is a regression, and True means that it is not known."""
        if isinstance(found, Cause):
            self.regressions.setdefault(key, found)
        elif found and key not in self.undecided:
            self.undecided.append(key)

    def _subjects(self) -> Iterator[Workload]:
        cluster, controllers = self._before, self._before.controllers
        pods = (each for each in cluster.objects.pods if not is_finished(each) and self._uses_devices(each))
        yield from map(for_restart, pods)
        yield from (for_claim(*each.key) for each in cluster.objects.templates)
        for key, raw in controllers.by_key.items():
            if key[0] in CONTROLLER_KINDS and controllers.top_owner(key) == key and not _has_ended(raw):
                workload = for_template(raw, cluster)
                if workload is None:
                    self._note(key, True)
                elif sets := tuple(each for each in workload.sets if self._uses_devices(each.pod)):
                    yield dataclasses.replace(workload, sets=sets)

    def _uses_devices(self, pod: Pod) -> bool:
        return uses_devices(pod, self._before) or uses_devices(pod, self._after)

    def _on_idle_cluster(self, workload: Workload) -> Cause | bool:
        shape = shape_of(workload.sets[0].pod, self._before)
        if shape not in self._by_shape:
            self._context.budget.check_clock()
            new = self._alone(self._after, workload)
            self.caveats += (each for each in workload_caveats(new) if each.code == "KnownSchedulerDefect")
            if new.stuck is None:
                doubts = set(uncertainties_of(new))
                self._by_shape[shape] = bool(
                    doubts and doubts - set(uncertainties_of(self._alone(self._before, workload)))
                )
            elif (old := self._alone(self._before, workload)).verdict in ("unschedulable", "error"):
                self._by_shape[shape] = False
            else:
                is_known = "unknown" not in (old.verdict, new.verdict)
                self._by_shape[shape] = cause_of(Diagnosis(new.stuck)).reported() if is_known else True
        return self._by_shape[shape]

    def _alone(self, cluster: Cluster, workload: Workload) -> ScheduleResult:
        state, pod = self._idle[cluster].copy(), workload.sets[0].pod
        if pod_info := cluster.running.get(full_name(pod)):
            state.evict(pod_info.pod)
        for name in filter(cluster.state.claims.__contains__, claims_named_by(pod)):
            state.release(name)
            state.claims[name] = replace(cluster.state.claims[name], status=ResourceClaimStatus())
        return place(self._context, cluster, state, workload, range(len(cluster.table)))

    def _restart_all(self, cluster: Cluster) -> tuple[ClusterState, dict[ObjectKey, ScheduleResult]]:
        """Each pod with devices gets them anew on its own node, largest first, or else on any other."""
        state, claims = cluster.state.copy(), cluster.state.claims
        pods = [each for each in cluster.running.values() if self._uses_devices(each.pod)]
        pods.sort(key=lambda each: -sum(len(claims[c].results) for c in claims_named_by(each.pod) if c in claims))
        for each in pods:
            state.evict(each.pod)
        stuck: dict[ObjectKey, ScheduleResult] = {}
        for is_last_try in (False, True):
            for done, each in enumerate(pods):
                self._context.control.report(done, len(pods), "Restarting the running pods")
                self._context.budget.check_clock()
                nodes = range(len(cluster.table)) if is_last_try else [each.node]
                scheduling = place(self._context, cluster, state, for_restart(each.pod), nodes)
                state = scheduling.after
                stuck.pop(each.pod.key, None)
                stuck |= {each.pod.key: scheduling} if scheduling.stuck else {}
            pods = [each for each in pods if each.pod.key in stuck and each.pod.key not in self.regressions]
        return state, stuck


def _has_ended(controller: Raw) -> bool:
    conditions = list_at(controller, "status", "conditions")
    return any(dig(each, "type") in ("Complete", "Failed") and dig(each, "status") == "True" for each in conditions)
