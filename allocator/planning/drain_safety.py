"""Whether nodes can be drained: every pod is evicted, is recreated, and finds another node."""

from collections.abc import Collection, Hashable, Sequence
from typing import NamedTuple

from allocator.cluster.budgets import KIND, Budgets
from allocator.cluster.changes import drained
from allocator.cluster.cluster import Cluster
from allocator.cluster.controllers import owner_of
from allocator.cluster.replacements import Replacements, is_already_replaced
from allocator.cluster.state import ClusterState, is_daemon_or_static
from allocator.devices.budget import OutOfBudget
from allocator.devices.context import RunContext
from allocator.kube.placement import tolerated
from allocator.nodes.affinity import attracting_terms, repelling_terms
from allocator.nodes.bound_pods import PodInfo
from allocator.nodes.filters import CORDON_TAINT
from allocator.nodes.spread import hard_constraints
from allocator.pipeline.certainty import uncertainties_of
from allocator.pipeline.moves import Mover
from allocator.pipeline.stage import Options
from allocator.pipeline.whatif import WhatIf
from allocator.report.whole import OUTCOMES
from allocator.scheduler.claims import uses_devices
from allocator.scheduler.cycle import SchedulingCycle
from allocator.scheduler.schedule import place
from allocator.scheduler.workloads import for_restart
from allocator.whatif.simulate import displaced_pods


class DrainOutcome(NamedTuple):
    """The worst outcome among the pods, with its reason. `state` is the cluster afterwards, if it was worked out."""

    outcome: str = "moved"
    reason: str = ""
    state: ClusterState | None = None

    @property
    def is_safe(self) -> bool:
        return self.outcome in ("moved", "provisioned")


def replay_drain(context: RunContext, cluster: Cluster, options: Options, nodes: Collection[str]) -> DrainOutcome:
    """As a what-if does it. Raises OutOfBudget."""
    context.budget.check_clock()
    whatif = WhatIf(context, drained(cluster, nodes), [], None, options)
    rows = displaced_pods(whatif, whatif.run().launch, with_causes=False).rows
    if context.is_overdue():
        raise OutOfBudget
    worst = DrainOutcome(state=whatif.evictions.state)
    if rows and rows[0].outcome != "moved":
        reason = f"Pod {rows[0].namespace}/{rows[0].name}: {rows[0].summary}"
        worst = worst._replace(outcome=rows[0].outcome, reason=reason)
    for each in whatif.evictions.displaced if worst.is_safe else ():
        if each.scheduling and any(cluster.table.names[it.node] in nodes for it in each.scheduling.placements):
            reason = f"Pod {each.pod.namespace}/{each.pod.name}: It tolerates the cordon, and comes back."
            return DrainOutcome("stranded", reason)
    return worst


def leaving(cluster: Cluster, node: int) -> list[PodInfo]:
    """The pods that a drain evicts and that need a new node, in the order in which they get one."""
    pods = (each for each in cluster.state.bound_pods.on[node] if not is_daemon_or_static(each.pod))
    kept = (each for each in pods if not is_already_replaced(each.pod))
    return sorted(kept, key=lambda each: (-(each.pod.spec.priority or 0), each.pod.key))


class SingleDrains:
    """The outcome of draining each node alone. Most are decided without placing any pod.

    A pod that has more feasible nodes than there are pods before it finds one, wherever those go.
    """

    def __init__(self, context: RunContext, cluster: Cluster, options: Options) -> None:
        self._context, self._cluster, self._options = context, cluster, options
        self._mover, self._replacements = Mover(context, cluster, options), Replacements(cluster.objects, ())
        self._budgets = Budgets(cluster.objects, cluster.objects.pods)
        inventory = cluster.inventory
        self._shares_devices = any(len(inventory.seen_from[each]) > 1 for each in inventory.indexed_slices)
        self._may_launch = bool(cluster.objects.of_kind("NodePool"))
        self._is_certain: dict[Hashable, bool] = {}
        self._promising: list[int] = []
        """The nodes that took the last pod. Trying them first saves time, and changes no answer."""

    def of(self, node: int) -> DrainOutcome:
        """Raises OutOfBudget."""
        self._context.budget.check_clock()
        pods, cluster = leaving(self._cluster, node), self._cluster
        if found := self._by_rules(pods):
            return found
        if self._has_plenty_of_room(node, pods):
            return DrainOutcome()
        return replay_drain(self._context, cluster, self._options, [cluster.table.names[node]])._replace(state=None)

    def _by_rules(self, pods: Sequence[PodInfo]) -> DrainOutcome | None:
        """What stops a drain, whichever nodes the other pods take."""
        found, objects = [], self._cluster.objects
        replacements = self._replacements.after(each.pod for each in pods if not self._budgets.refusal(each.pod))
        for each in pods:
            refusal, replacement = self._budgets.refusal(each.pod), replacements.of(each.pod)
            unreadable = self._budgets.unreadable.get(each.pod.namespace)
            if refusal or replacement.lost:
                found.append(("blocked" if refusal else "lost", each, refusal or replacement.lost))
            elif gap := f"PodDisruptionBudget {unreadable} cannot be read." if unreadable else objects.record.gap(KIND):
                found.append(("unknown", each, gap))
            elif replacement.uncertainty:
                found.append(("unknown", each, replacement.uncertainty.message))
        if not self._may_launch and all(outcome == "unknown" for outcome, _, _ in found):
            simple = (each for each in pods if self._mover.shape(each) != each.pod.key and not _ignores_cordon(each))
            if stranded := next((each for each in simple if not self._mover.other_nodes(each)), None):
                found.append(("stranded", stranded, "It fits on no other node."))
        if not found:
            return None
        outcome, pod, reason = min(found, key=lambda each: list(OUTCOMES).index(each[0]))
        return DrainOutcome(outcome, f"Pod {pod.name}: {reason}")

    def _has_plenty_of_room(self, node: int, pods: Sequence[PodInfo]) -> bool:
        cluster, state = self._cluster, self._cluster.state.copy()
        for each in pods:
            state.evict(each.pod)
        for index, each in enumerate(pods):
            if self._bears_on_others(each, pods):
                return False
            if self._mover.shape(each) != each.pod.key or uses_devices(each.pod, cluster):
                feasible: Collection[int] = self._mover.other_nodes(each) - cluster.table.not_ready
            else:
                feasible = self._some_feasible(state, each, node, index + 1)
            if len(feasible) <= index or not self._starts(state, each, min(feasible)):
                return False
        return True

    def _bears_on_others(self, pod_info: PodInfo, pods: Sequence[PodInfo]) -> bool:
        """Whether placing it can spoil more than one node for another of the pods, or the other way round."""
        pod, cluster = pod_info.pod, self._cluster
        if _ignores_cordon(pod_info) or any(each.ephemeral for each in pod.spec.volumes):
            return True
        if any(each.resource_claim_name for each in pod.spec.resource_claims):
            return True
        if self._shares_devices and uses_devices(pod, cluster):
            return True
        rules = [each.label_selector for each in (*attracting_terms(pod), *repelling_terms(pod))]
        rules += (each.label_selector for each in hard_constraints(pod))
        names = {each.name for each in pods} - {pod_info.name} if rules else set()
        return bool(rules) and any(each.name in names for each in cluster.state.bound_pods.maybe_selected_by(rules))

    def _some_feasible(self, state: ClusterState, pod_info: PodInfo, own: int, enough: int) -> list[int]:
        """For a pod without devices. It stops once there are `enough`."""
        cluster, pod, found = self._cluster, for_restart(pod_info.pod).sets[0].pod, list[int]()
        cycle = SchedulingCycle(self._context, cluster, state, pod, True, ())
        for nodes in () if cycle.blocked else (self._promising, range(len(cluster.table))):
            found = []
            for node in nodes:
                if node != own and node not in cluster.table.not_ready and not cycle.node_rejection(node):
                    found.append(node)
                    if len(found) == enough:
                        return found
            self._promising = [n for n in range(len(cluster.table)) if not cycle.filters.local_rejection(n)]
        return found

    def _starts(self, state: ClusterState, pod_info: PodInfo, node: int) -> bool:
        """Whether nothing that is not simulated could stop it. The pods of one owner are alike in that."""
        key = owner_of(pod_info.pod), len(pod_info.pod.unmodelled)
        if key not in self._is_certain or self._cluster.unmodelled_slices:
            scheduling = place(self._context, self._cluster, state, for_restart(pod_info.pod), [node])
            self._is_certain[key] = not (scheduling.stuck or uncertainties_of(scheduling))
        return self._is_certain[key]


def _ignores_cordon(pod_info: PodInfo) -> bool:
    return tolerated(CORDON_TAINT, pod_info.pod.spec.tolerations)
