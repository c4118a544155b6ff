"""The one place that takes workloads through the stages and the scheduler."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

from allocator.cluster.cluster import Cluster
from allocator.cluster.state import ClusterState
from allocator.devices.budget import OutOfBudget
from allocator.devices.context import RunContext
from allocator.kube import Uncertainty
from allocator.kube.manifests import CLAIM_KINDS
from allocator.pipeline.results import AdmissionResult, WorkloadResult
from allocator.pipeline.stage import Options, StageResult
from allocator.pipeline.stages import STAGES
from allocator.provisioning.result import Launch
from allocator.scheduler.schedule import ScheduleResult, place, place_by_preemption
from allocator.scheduler.workloads import Workload, pending


class RunResult(NamedTuple):
    """Each workload's results, in order, and the nodes that would be launched for them all."""

    results: list[WorkloadResult]
    launch: Launch | None


class Pipeline:
    """The stages, set up for one cluster. Use a new one for each question, since Kueue's quota adds up in it.

    With `nodes`, only those are considered.
    """

    def __init__(
        self, context: RunContext, cluster: Cluster, options: Options, nodes: Sequence[int] | None = None
    ) -> None:
        self._context, self._cluster, self._one_node = context, cluster, nodes is not None
        self._nodes = range(len(cluster.table)) if nodes is None else nodes
        self.stages = {stage.name: stage(context, cluster, options) for stage in STAGES}

    def run(
        self,
        workloads: Sequence[Workload],
        state: ClusterState,
        *,
        evicted: Sequence[ScheduleResult] = (),
        provision: bool = True,
    ) -> RunResult:
        """Admit and schedule each workload on top of those before, and then launch nodes for the pods that are left.

        The `evicted` pods were scheduled first, and share the NodePools. Once time is up, no further workload is tried.
        Without `provision`, the last workload gets only the room that is free now: no new node, and no preemption.
        """
        results: list[WorkloadResult] = []
        for workload in workloads:
            admission = self.admit(workload, state)
            found = [each for each in admission.caveats if isinstance(each, Uncertainty)]
            admitted = dataclasses.replace(
                admission.admitted, uncertainties=(*workload.uncertainties, *found), injected=admission.injected
            )
            if evicted_here := [pod for each in admission.stages.values() for pod in each.evicts]:
                state = state.copy()
                for pod in evicted_here:
                    state.evict(pod)
            scheduling = place(self._context, self._cluster, state, admitted, self._nodes)
            result = WorkloadResult(admission, scheduling)
            results.append(_with_preemption(result) if provision or workload is not workloads[-1] else result)
            state = results[-1].final.after
            if self._context.is_overdue():
                break
        if not provision:
            return RunResult(results, None)
        schedule_results = [*evicted, *(each.final for each in results if each.scheduling_verdict != "preempting")]
        launch = next(
            filter(None, (stage.provision(schedule_results, self._one_node) for stage in self.stages.values())), None
        )
        for index, each in enumerate(results):
            if each.scheduling.workload.sets or not each.admission.refusal:
                results[index] = dataclasses.replace(each, launch=launch)
        return RunResult(results, launch)

    def admit(self, workload: Workload, state: ClusterState) -> AdmissionResult:
        """The stages before the scheduler. When one changes the pods, those before it check them again."""
        results: dict[str, StageResult] = {}
        current = workload
        for name, stage in self.stages.items():
            result = stage.admit(current, state)
            if result is None:
                continue
            is_changed, current = _changed(current, result.workload), result.workload
            if is_changed:
                for earlier in results:
                    results[earlier] = self.stages[earlier].recheck(current, state, results[earlier])
                    current = results[earlier].workload
            results[name] = result
            if not current.sets and any(each.refusal for each in results.values()):
                break
        return AdmissionResult(workload, results, current)


def _with_preemption(result: WorkloadResult) -> WorkloadResult:
    try:
        return dataclasses.replace(result, preempted=place_by_preemption(result.scheduling))
    except OutOfBudget:
        return dataclasses.replace(result, is_preemption_undecided=True)


def waiting(cluster: Cluster) -> list[Workload]:
    """Pending pods, unused claims, Workloads without quota, and controllers that lack pods."""
    return [*pending(cluster), *(each for stage in STAGES for each in stage.own_workloads(cluster, None))]


def backlog(cluster: Cluster) -> list[Workload]:
    """The waiting workloads that have pods, in the order of the scheduler's queue: by priority, and then by age."""

    def position(workload: Workload) -> tuple[int, str]:
        pod = workload.sets[0].pod
        return -(cluster.priorities.of(pod) or 0), pod.metadata.creation_timestamp

    return sorted((each for each in waiting(cluster) if each.sets and each.kind not in CLAIM_KINDS), key=position)


def _changed(before: Workload, after: Workload) -> bool:
    if after is before:
        return False
    specs = {each.name: each.pod.spec for each in before.sets}
    return any(each.pod.spec != specs.get(each.name) for each in after.sets)
