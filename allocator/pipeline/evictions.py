"""Running pods that a change disturbs, and whether they could be placed again."""

import dataclasses
from collections.abc import Collection, Iterator
from itertools import filterfalse
from typing import Literal

from allocator.cluster import budgets
from allocator.cluster.budgets import Budgets
from allocator.cluster.changes import ChangedCluster, Eviction
from allocator.cluster.cluster import Cluster
from allocator.cluster.replacements import Replacements, is_already_replaced
from allocator.cluster.state import ClusterState, claims_named_by
from allocator.devices.context import RunContext
from allocator.kube import Caveat, Uncertainty
from allocator.kube.core import Pod
from allocator.kube.placement import tolerated
from allocator.nodes.bound_pods import PodInfo
from allocator.nodes.filters import CORDON_TAINT
from allocator.pipeline.run import Pipeline
from allocator.scheduler.schedule import ScheduleResult, place
from allocator.scheduler.workloads import for_restart

_NO_TIME = "The time limit was reached before it was tried."


@dataclasses.dataclass(frozen=True)
class Displaced:
    """An evicted pod: with a `scheduling` if it is tried again, else with an `ending` and its `reason`."""

    pod: Pod
    evicted: bool
    scheduling: ScheduleResult | None = None
    ending: Literal["stopped", "lost", "blocked", "unknown"] | None = None
    reason: str = ""


class Evictions:
    """The pods that changes take off their nodes, placed again highest priority first, each on top of those before.

    The pods of `movePods` come after those, and leave one at a time. `are_moves_made` says that each found a node.
    """

    def __init__(self, context: RunContext, edited: ChangedCluster, pipeline: Pipeline) -> None:
        self._context, self._edited, self._pipeline = context, edited, pipeline
        self._cluster = edited.cluster
        self.state = edited.cluster.state
        self._budgets = Budgets(edited.cluster.objects, edited.before.objects.pods)
        leaving = [each for each in edited.evictions if each.by == "release" or not is_already_replaced(each.pod)]
        # Pods that cannot leave come first, so that no other is given what they still hold.
        leaving.sort(key=lambda each: (not self._refusal(each), -(each.pod.spec.priority or 0), each.pod.key))
        moves = list(self._moves())
        everyone = [*leaving, *(each for each, _ in moves)]
        failing = (each.pod for each in everyone if each.by != "release" and not self._refusal(each))
        self._replacements = Replacements(edited.cluster.objects, failing)
        self.caveats = list(dict.fromkeys(caveat for each in everyone for caveat in self._budget_caveats(each)))
        self.displaced = [self._displace(each, edited.cordoned) for each in leaving]
        moved = [self._move(*each) for each in moves]
        self.displaced += moved
        self.are_moves_made = all(each.scheduling and not each.scheduling.stuck for each in moved)

    def _moves(self) -> Iterator[tuple[Eviction, frozenset[str]]]:
        """Without the pods that another change has taken away."""
        for change in self._edited.moves:
            for pod_info in filter(None, map(self._cluster.running.get, change.pods)):
                claims = tuple(filter(None, map(self.state.claims.get, claims_named_by(pod_info.pod))))
                yield Eviction(pod_info.pod, "drain", claims), self._edited.cordoned.union(change.cordon)

    def _move(self, eviction: Eviction, cordoned: frozenset[str]) -> Displaced:
        self.state = self.state.copy()
        self.state.evict(eviction.pod)
        return self._displace(eviction, cordoned)

    def _refusal(self, eviction: Eviction) -> str:
        return self._budgets.refusal(eviction.pod) if eviction.by == "drain" else ""

    def _displace(self, eviction: Eviction, cordoned: frozenset[str]) -> Displaced:
        pod = eviction.pod
        if refusal := self._refusal(eviction):
            self._keep(eviction)
            return Displaced(pod, False, ending="blocked", reason=refusal)
        if eviction.by == "release":
            self._budgets.lose(pod)
            return Displaced(pod, True, ending="stopped", reason="It is stopped, since its claim is released.")
        replacement = self._replacements.of(pod)
        if replacement.lost:
            self._budgets.lose(pod)
            return Displaced(pod, True, ending="lost", reason=replacement.lost)
        if self._context.is_overdue():
            return Displaced(pod, True, ending="unknown", reason=_NO_TIME)
        uncertainties = tuple(filter(None, [replacement.uncertainty, self._unknown_budget(eviction)]))
        workload = dataclasses.replace(for_restart(pod), uncertainties=uncertainties)
        scheduling = place(self._context, self._cluster, self.state, workload, open_nodes(self._cluster, pod, cordoned))
        self.state = scheduling.after
        if scheduling.stuck and self._budgets.covering(pod) and not self._gets_new_node(scheduling):
            self._budgets.lose(pod)
        return Displaced(pod, True, scheduling)

    def _gets_new_node(self, scheduling: ScheduleResult) -> bool:
        launch = self._pipeline.run((), scheduling.after, evicted=[scheduling]).launch
        return bool(launch and launch.claims)

    def _keep(self, eviction: Eviction) -> None:
        """Put back a pod whose eviction is refused, unless a later change removed its node."""
        node = self._cluster.table.numbers.get(eviction.pod.spec.node_name)
        if node is None:
            return
        self.state = self.state.copy()
        self.state.bind(PodInfo.of(eviction.pod, node), [(each, each.status.allocation) for each in eviction.claims])

    def _unknown_budget(self, eviction: Eviction) -> Uncertainty | None:
        if eviction.by != "drain":
            return None
        gap = self._cluster.objects.record.gap(budgets.KIND)
        if name := self._budgets.unreadable.get(eviction.pod.namespace):
            gap = f"PodDisruptionBudget {name} cannot be read."
        message = f"{gap} So it is not known whether the eviction is allowed."
        return Uncertainty("SnapshotIncomplete", message, "SnapshotIncomplete") if gap else None

    def _budget_caveats(self, eviction: Eviction) -> Iterator[Caveat]:
        if eviction.by == "drain":
            yield from budget_caveats(self._cluster)
        if eviction.by == "nodeRemoval" and self._budgets.refusal(eviction.pod):
            name = self._budgets.covering(eviction.pod)[0].name
            message = f"Removing a node ignores PodDisruptionBudget {name}, which would block a drain."
            yield Caveat("BudgetBypassed", message)


def budget_caveats(cluster: Cluster) -> Iterator[Caveat]:
    objects = cluster.objects
    if not (objects.of_kind(budgets.KIND) or budgets.KIND in (*objects.record.read, *objects.record.missing)):
        yield Caveat("NoBudgets", "The snapshot has no PodDisruptionBudgets, so every eviction counts as allowed.")


def restart_each(context: RunContext, edited: ChangedCluster, state: ClusterState) -> Iterator[Displaced]:
    """Each pod that the changes touch, as if it restarted while all the others kept running.

    One that could not have restarted before the changes either is left out.
    """
    names = edited.touched
    bound_pods = [pod_info for pod_info in state.bound_pods if pod_info.name in names and pod_info.pod.spec.node_name]
    for done, pod_info in enumerate(bound_pods):
        context.control.report(done, len(bound_pods), "Checking running pods")
        if context.is_overdue():
            yield Displaced(pod_info.pod, False, ending="unknown", reason=_NO_TIME)
            continue
        scheduling = _restart(context, edited.cluster, state, pod_info)
        old = edited.before.running.get(pod_info.name) if scheduling.stuck else None
        if old and _restart(context, edited.before, edited.before.state, old).verdict in ("unschedulable", "error"):
            continue
        yield Displaced(pod_info.pod, False, scheduling)


def _restart(context: RunContext, cluster: Cluster, state: ClusterState, pod_info: PodInfo) -> ScheduleResult:
    without = state.copy()
    without.evict(pod_info.pod)
    workload = for_restart(pod_info.pod)
    scheduling = place(context, cluster, without, workload, [pod_info.node])
    return place(context, cluster, without, workload, range(len(cluster.table))) if scheduling.stuck else scheduling


def open_nodes(cluster: Cluster, pod: Pod, cordoned: Collection[str]) -> list[int]:
    """Leaving out the nodes that the changes cordon keeps them out of the reason, too."""
    closed = () if tolerated(CORDON_TAINT, pod.spec.tolerations) else cordoned
    numbers = cluster.table.numbers
    return list(filterfalse({numbers.get(name) for name in closed}.__contains__, numbers.values()))
