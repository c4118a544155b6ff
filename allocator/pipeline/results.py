"""What the stages and the scheduler make of one workload."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeVar

from allocator.codes import VERDICTS, Verdict, worst
from allocator.kube import Caveat
from allocator.pipeline.stage import Refusal, StageResult
from allocator.provisioning.result import Launch
from allocator.scheduler.schedule import ScheduleResult
from allocator.scheduler.workloads import Workload

T = TypeVar("T")
SCHEDULER = "scheduler"
WITH_NEW_NODES: dict[str, Verdict] = {"provisioned": "provisionable", "unknown": "unknown"}
"""The outcomes of provisioning that change the verdict `unschedulable`."""


@dataclass(frozen=True)
class AdmissionResult:
    """What the stages before the scheduler make of a workload.

    `stages` has the result of each that ran, by name. `admitted` has the pods that go on, as the stages leave them.
    """

    workload: Workload
    stages: Mapping[str, StageResult]
    admitted: Workload

    @property
    def refused_by(self) -> str | None:
        """The stage with the worst refusal."""
        ranks = {name: VERDICTS.index(result.refusal.verdict) for name, result in self.stages.items() if result.refusal}
        return min(ranks, key=ranks.__getitem__, default=None)

    @property
    def refusal(self) -> Refusal | None:
        return self.stages[self.refused_by].refusal if self.refused_by else None

    @property
    def caveats(self) -> list[Caveat]:
        return [caveat for result in self.stages.values() for caveat in result.caveats]

    @property
    def injected(self) -> dict[str, str]:
        """The keys of the node selector that a stage has added, now or when a stored pod was created."""
        added = {key: who for each in reversed([*self.stages.values()]) for key, who in each.added_selectors.items()}
        is_stored_pod = self.workload.stored and self.workload.kind == "Pod"
        written = () if is_stored_pod else [each.pod.spec.node_selector for each in self.workload.sets]
        return {key: who for key, who in added.items() if not (written and all(key in each for each in written))}

    def report(self, kind: type[T]) -> T | None:
        """One stage's part of the report, or None if the workload did not reach it."""
        return next((each.report for each in self.stages.values() if isinstance(each.report, kind)), None)


@dataclass(frozen=True)
class WorkloadResult:
    """The results for one workload. There is no `launch` if provisioning was not run, or no pod got that far.

    `scheduling` is as before any eviction, and `preempted` is there if the scheduler would evict pods for it.
    """

    admission: AdmissionResult
    scheduling: ScheduleResult
    launch: Launch | None = None
    preempted: ScheduleResult | None = None
    is_preemption_undecided: bool = False

    @property
    def final(self) -> ScheduleResult:
        """With the evictions, if there are any."""
        return self.preempted or self.scheduling

    @property
    def key(self) -> tuple[str, str, str]:
        return self.admission.workload.key

    @property
    def fits(self) -> bool:
        """All of it, on nodes that exist."""
        return not (self.admission.refusal or self.scheduling.stuck)

    @property
    def scheduling_verdict(self) -> Verdict:
        """That of the pods which were admitted, with any new nodes."""
        if self.preempted and (not self.preempted.stuck or self.preempted.preemptions[0].under_way):
            return "preempting"
        verdict = self.scheduling.verdict
        if verdict == "unschedulable" and self.launch:
            return WITH_NEW_NODES.get(self.launch.outcome(self.scheduling.workload.key), verdict)
        return verdict

    @property
    def verdict(self) -> Verdict:
        refusal = self.admission.refusal
        return worst([self.scheduling_verdict, refusal.verdict]) if refusal else self.scheduling_verdict

    @property
    def deciding_refusal(self) -> Refusal | None:
        """A stage's refusal, unless the pods that it did admit get a worse verdict."""
        refusal = self.admission.refusal
        return refusal if refusal and refusal.verdict == self.verdict else None

    @property
    def decided_by(self) -> str | None:
        if self.deciding_refusal:
            return self.admission.refused_by
        return SCHEDULER if self.scheduling_verdict in (self.scheduling.verdict, "preempting") else "provisioning"
