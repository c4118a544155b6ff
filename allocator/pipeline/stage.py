"""What a stage is: the interface, what it is given, and what it gives back."""

from __future__ import annotations

import dataclasses
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar, NamedTuple, TypeVar, cast

from allocator.cluster.cluster import Cluster
from allocator.cluster.state import ClusterState
from allocator.codes import Verdict
from allocator.devices.context import RunContext
from allocator.kube import Caveat, Objects
from allocator.kube.paths import Path, Raw
from allocator.kube.scoring import ScoringStrategy
from allocator.nodes.bound_pods import PodInfo
from allocator.pipeline.proposals import ObjectEditor, Proposal
from allocator.policy import PolicySet
from allocator.policy.identity import Identity
from allocator.provisioning.result import Launch
from allocator.report.records import Record
from allocator.report.workloads import Cause, WorkloadReport
from allocator.scheduler.schedule import ScheduleResult
from allocator.scheduler.workloads import Workload

if TYPE_CHECKING:
    from allocator.pipeline.results import WorkloadResult

T = TypeVar("T")


@dataclass(frozen=True)
class Options:
    """The policies, the requester and the settings of one call. `given` are the settings as they were written."""

    given: Mapping[str, object]
    policies: PolicySet
    requester: Identity | None
    by_type: Mapping[type, object]
    namespace: str | None = None
    replace: bool = False
    """With these two, a what-if is as `kubectl apply -n` over what is running."""

    @property
    def scoring(self) -> ScoringStrategy:
        return self.settings(ScoringStrategy)

    def settings(self, kind: type[T]) -> T:
        """Those of one stage, by the type that its `read_settings` gives."""
        return cast(T, self.by_type[kind])


@dataclass(frozen=True)
class Refusal:
    """Why a stage stops a workload. `summary` is one or two sentences, with which the cause's message begins."""

    verdict: Verdict
    cause: Cause
    summary: str
    waiting_helps: bool | None


@dataclass(frozen=True)
class StageResult:
    """What a stage makes of one workload.

    `workload` has the pods that go on, as the stage leaves them. After a refusal there are none, or only some.
    """

    workload: Workload
    refusal: Refusal | None = None
    caveats: tuple[Caveat, ...] = ()
    report: Record | None = None
    """Its part of the report, if the report has a key for it."""
    kinds: tuple[str, ...] = ()
    """The kinds that it depends on. If the collector did not get one, the verdict is `unknown`."""
    added_selectors: Mapping[str, str] = field(default_factory=dict)
    """For each key that it adds to the node selector, what added it."""
    if_pending: str = ""
    """A sentence for the summary, in case the pods then fit no node."""
    headroom_note: str = ""
    remark: str = ""
    """A sentence for the summary, whatever becomes of the pods."""
    evicts: tuple[PodInfo, ...] = ()
    """The running pods that it stops for this workload. Its refusal then has the verdict `preempting`."""
    would_refuse: bool = False
    """For a workload of the snapshot: it would be refused if it were created now."""
    key: Hashable = None
    """A diagnosis gives two workloads the same fixes only if this is equal."""


class StageOutcome(NamedTuple):
    """A stage's box on the explanation page: `passed`, `failed`, `unknown` or `skipped`, and a few words."""

    state: str
    text: str


NOT_REACHED = StageOutcome("skipped", "Not reached")
NOT_USED = StageOutcome("skipped", "Not used")
NOT_DECIDED = StageOutcome("unknown", "Not decided")


class Stage:
    """A program that acts on a workload before or after the scheduler. A subclass overrides only what it needs.

    One is made for each run, so it can remember what the workloads before took.
    """

    name: ClassVar[str]
    """As `decidedBy` has it."""
    title: ClassVar[str]
    settings: ClassVar[Sequence[str]] = ()
    follows_scheduler: ClassVar[bool] = False

    def __init__(self, context: RunContext, cluster: Cluster, options: Options) -> None:
        self.context, self.cluster, self.options = context, cluster, options

    @staticmethod
    def read_settings(given: Mapping[str, object], /) -> object:
        """Its own settings, typed. Raises InputError."""
        return None

    @staticmethod
    def validate(raw: Raw) -> Iterable[tuple[Path, str]]:
        """The errors in an object of a what-if, if it is of a kind that this stage reads."""
        return ()

    @staticmethod
    def with_objects(options: Options, applied: Objects) -> Options:
        """The options, without any that an object of the what-if replaces."""
        return options

    @staticmethod
    def own_workloads(cluster: Cluster, applied: Objects | None) -> list[Workload]:
        """Its own objects that stand for pods: those of a what-if, or with None the snapshot's that are pending."""
        return []

    def admit(self, workload: Workload, state: ClusterState) -> StageResult | None:
        """Before the scheduler. A `stored` workload is in the cluster already, and takes nothing from the next."""
        return None

    def recheck(self, workload: Workload, state: ClusterState, earlier: StageResult) -> StageResult:
        """After a later stage has changed the pods."""
        return dataclasses.replace(earlier, workload=workload)

    def provision(self, schedule_results: Sequence[ScheduleResult], one_node: bool) -> Launch | None:
        """After the scheduler, for all the workloads at once. With `one_node`, the caller asked about only one."""
        return None

    def proposals(self, result: WorkloadResult, editor: ObjectEditor) -> Iterator[Proposal]:
        """Changes that may get a workload past this stage. Each is offered only if a re-run proves it."""
        return iter(())

    @staticmethod
    def outcome(workload: WorkloadReport) -> StageOutcome | None:
        """With None, the box says only whether the workload passed."""
        return None
