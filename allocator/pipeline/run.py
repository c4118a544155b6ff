"""The one place that takes workloads through the stages and the scheduler."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from allocator.cluster.cluster import Cluster
from allocator.cluster.state import State
from allocator.devices.context import Work
from allocator.kube import Uncertainty
from allocator.pipeline.results import Admission, Journey
from allocator.pipeline.stage import StageResult, Terms
from allocator.pipeline.stages import STAGES
from allocator.provisioning.result import Launch
from allocator.scheduler.schedule import Placing, place
from allocator.scheduler.workloads import Subject, pending


class RunResult(NamedTuple):
    """Each workload's results, in order, and the nodes that would be launched for them all."""

    journeys: list[Journey]
    launch: Launch | None


class Pipeline:
    """The stages, set up for one cluster. Use a new one for each question, since Kueue's quota adds up in it.

    With `nodes`, only those are considered.
    """

    def __init__(self, work: Work, cluster: Cluster, terms: Terms, nodes: Sequence[int] | None = None) -> None:
        self._work, self._cluster, self._one_node = work, cluster, nodes is not None
        self._nodes = range(len(cluster.table)) if nodes is None else nodes
        self.stages = {stage.name: stage(work, cluster, terms) for stage in STAGES}

    def run(
        self, subjects: Iterable[Subject], state: State, *, evicted: Sequence[Placing] = (), provision: bool = True
    ) -> RunResult:
        """Admit and schedule each workload on top of those before, and then launch nodes for the pods that are left.

        The `evicted` pods were scheduled first, and share the NodePools. Once time is up, no further workload is tried.
        """
        journeys: list[Journey] = []
        for subject in subjects:
            admission = self.admit(subject, state)
            found = [each for each in admission.caveats if isinstance(each, Uncertainty)]
            admitted = dataclasses.replace(admission.admitted, uncertainties=(*subject.uncertainties, *found))
            placing = place(self._work, self._cluster, state, admitted, self._nodes)
            journeys.append(Journey(admission, placing))
            state = placing.after
            if self._work.is_overdue():
                break
        if not provision:
            return RunResult(journeys, None)
        placings = [*evicted, *(each.placing for each in journeys)]
        launch = next(filter(None, (stage.provision(placings, self._one_node) for stage in self.stages.values())), None)
        for index, each in enumerate(journeys):
            if each.placing.subject.sets or not each.admission.refusal:
                journeys[index] = dataclasses.replace(each, launch=launch)
        return RunResult(journeys, launch)

    def admit(self, subject: Subject, state: State) -> Admission:
        """The stages before the scheduler. When one changes the pods, those before it check them again."""
        results: dict[str, StageResult] = {}
        current = subject
        for name, stage in self.stages.items():
            result = stage.admit(current, state)
            if result is None:
                continue
            is_changed, current = _changed(current, result.subject), result.subject
            if is_changed:
                for earlier in results:
                    results[earlier] = self.stages[earlier].recheck(current, state, results[earlier])
                    current = results[earlier].subject
            results[name] = result
            if not current.sets and any(each.refusal for each in results.values()):
                break
        return Admission(subject, results, current)


def waiting(cluster: Cluster) -> list[Subject]:
    """What a diagnosis is about: pending pods, unused claims, and Kueue's Workloads without quota."""
    return [*pending(cluster), *(each for stage in STAGES for each in stage.own_workloads(cluster, None))]


def _changed(before: Subject, after: Subject) -> bool:
    if after is before:
        return False
    specs = {each.name: each.pod.spec for each in before.sets}
    return any(each.pod.spec != specs.get(each.name) for each in after.sets)
