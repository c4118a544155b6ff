"""One scheduling cycle: one pod against every node."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from operator import not_

from allocator.cluster.cluster import Cluster
from allocator.cluster.state import ClusterState
from allocator.devices.compiled import SubRequest
from allocator.devices.context import RunContext
from allocator.devices.errors import AllocatorError, scheduler_text
from allocator.devices.solver import Fit, NodeOutcome, Solver
from allocator.kube.core import Pod
from allocator.nodes.bound_pods import PodInfo
from allocator.nodes.filters import PodFilters
from allocator.nodes.rejections import Rejection
from allocator.nodes.resources import Amounts
from allocator.scheduler import plugins
from allocator.scheduler.claims import ENTRY, ExtendedResources, PodClaim, PreFilterFailure, resolve_claims
from allocator.scheduler.node_allocatable import NodeAllocatable
from allocator.scheduler.volumes import PodVolumes
from allocator.values.caches import is_few
from allocator.values.releases import Behaviour

Result = Rejection | NodeOutcome


@dataclass(frozen=True, eq=False)
class PendingClaims:
    """The claims to allocate on a node. `resources` gives the extended resource behind each implicit request."""

    claims: tuple[PodClaim, ...]
    solver: Solver
    resources: dict[str, str]

    def resource_of(self, subrequest: SubRequest) -> str:
        """The extended resource that a request stands for; empty for one that the user wrote."""
        return self.resources.get(subrequest.name, "") if subrequest.claim == len(self.claims) - 1 else ""

    def label(self, subrequest: SubRequest) -> str:
        """A request as the user knows it."""
        if resource := self.resource_of(subrequest):
            alone = list(self.resources.values()).count(resource) == 1
            return resource if alone else f"{resource} of container {container_of(subrequest)}"
        twins = any(
            other.parent == subrequest.parent and other.claim != subrequest.claim
            for other in self.solver.compiled.subrequests
        )
        return f"{subrequest.name} of claim {self.claims[subrequest.claim].label}" if twins else subrequest.name


class SchedulingCycle:
    """One pod against the `nodes`: PreFilter, then Filter. If PreFilter fails, `blocked` says why.

    `name` is that of the replica, where it is not the pod's own.
    """

    def __init__(
        self,
        context: RunContext,
        cluster: Cluster,
        state: ClusterState,
        pod: Pod,
        stored: bool,
        nodes: Sequence[int],
        name: str = "",
    ) -> None:
        self.context, self.cluster, self.state = context, cluster, state
        self.pod, self.stored, self.nodes, self.name = pod, stored, nodes, name or pod.name
        self.blocked: PreFilterFailure | None = None
        self.claims: list[PodClaim] = []
        self.volumes: PodVolumes | None = None
        try:
            self.claims = resolve_claims(pod, stored, cluster, state)
        except PreFilterFailure as blocked:
            self.blocked = blocked
        self.extended = ExtendedResources(pod.spec, cluster)
        served = self.extended.on_node if self.extended.classes else None
        own = f"{pod.namespace}/{self.name}"
        self.nominated_node = (
            next((each.node for each in state.nominated if each.name == own), None) if stored else None
        )
        rivals = (each for each in state.nominated if each.name != own and self._yields_to(each.pod))
        self.filters = PodFilters(pod, cluster.table, state.bound_pods, cluster.namespaces, served, rivals)
        if any(each.scheduled_source for each in pod.spec.volumes) and not (
            self.blocked and self.blocked.is_before_queue
        ):
            try:
                self.volumes = PodVolumes(cluster, state, self.filters, pod, self.name, stored)
            except PreFilterFailure as blocked:
                self.blocked = blocked
        self._variants: dict[frozenset[str], PendingClaims] = {}
        self._only = None if served else self._pending_claims_with(frozenset())
        has_costs = cluster.inventory.has_node_allocatable and (self.claims or served)
        self.node_allocatable = NodeAllocatable(self) if has_costs else None
        of_volumes = self.volumes.check if self.volumes and self.volumes.can_reject else None
        checks = [of_volumes, *(plugin(self) for plugin in plugins.PRE_FILTER)]
        self._plugin_filters: list[plugins.NodeFilter] = [each for each in checks if each]

    def _yields_to(self, nominated: Pod) -> bool:
        """A nomination keeps room against pods of equal or lower priority. It keeps no devices."""
        own, theirs = map(self.cluster.priorities.of, (self.pod, nominated))
        return own is None or theirs is None or own <= theirs

    def on(self, state: ClusterState) -> SchedulingCycle:
        return SchedulingCycle(self.context, self.cluster, state, self.pod, self.stored, self.nodes, self.name)

    def add(self, pod_info: PodInfo) -> None:
        """Puts a pod on its node in this cycle's own copy of the state. Its claims stay as they are."""
        self.state.bound_pods.add(pod_info)
        self.filters.add(pod_info)

    def remove(self, pod_info: PodInfo) -> None:
        self.state.bound_pods.remove(pod_info)
        self.filters.remove(pod_info)

    def node_rejection(self, node: int) -> Rejection | None:
        """Any filter that a node fails now, apart from the search for devices."""
        filters = self.filters
        return (
            filters.local_rejection(node)
            or next(iter(self.plugin_rejections(node)), None)
            or filters.relation_rejection(node)
        )

    def pending_claims(self, node: int) -> PendingClaims:
        return self._only or self._pending_claims_with(self.extended.on_node(node))

    @property
    def known_claims(self) -> list[PodClaim]:
        """The pod's claims; for a blocked pod, the one at fault if it was found."""
        return [self.blocked.claim] if self.blocked and self.blocked.claim else self.claims

    @property
    def variants(self) -> list[PendingClaims]:
        return list(self._variants.values())

    def devices(self, node: int) -> NodeOutcome:
        """The search alone, whatever the other filters say."""
        view = self.cluster.inventory.views[node]
        outcome = self.pending_claims(node).solver.outcome(view, self.state.allocated_state.usage(view))
        if self.node_allocatable and (error := self.node_allocatable.costs(node, outcome).error):
            return NodeOutcome(Fit.ERROR, AllocatorError("unsupported", -1, text=error))
        return outcome

    def requests_on(self, node: int) -> Amounts:
        """What the pod takes of a node, with what its devices there take."""
        return self.node_allocatable.requests(node) if self.node_allocatable else self.filters.requests

    def rejections(self) -> list[tuple[Rejection, ...]]:
        """For each of `nodes` every filter that fails, apart from the search for devices."""
        found = self.filters.rejections(self.nodes)
        if self._plugin_filters:
            return [each + self.plugin_rejections(node) for node, each in zip(self.nodes, found, strict=True)]
        return found

    def plugin_rejections(self, node: int) -> tuple[Rejection, ...]:
        return tuple([each for check in self._plugin_filters if (each := check(node))]) if self._plugin_filters else ()

    def filter_node(self, node: int) -> Result:
        """The answer but for spread and pod affinity, which pods on other nodes can change."""
        rejection = self.filters.local_rejection(node) or next(iter(self.plugin_rejections(node)), None)
        if rejection and not rejection.is_of_dra:
            return rejection
        # The scheduler searches for devices before it reports a claim that is allocated elsewhere.
        outcome = self.devices(node)
        return rejection if rejection and outcome.fit is Fit.YES else outcome

    @cached_property
    def local_results(self) -> list[Result]:
        if self.blocked:
            return []
        rejections = self.filters.local_rejections(self.nodes)
        if self._only is None or self.node_allocatable:
            return [each or self.filter_node(node) for node, each in zip(self.nodes, rejections, strict=True)]
        passing = list(compress(self.nodes, map(not_, rejections)))
        outcomes = iter(self._only.solver.outcomes(passing, self.state.allocated_state))
        results: list[Result] = [rejection or next(outcomes) for rejection in rejections]
        for index, node in enumerate(self.nodes if self._plugin_filters else ()):
            if not rejections[index] and self.plugin_rejections(node):
                results[index] = self.filter_node(node)
        return results

    @cached_property
    def results(self) -> list[Result]:
        """For each of `nodes`, the first filter that fails, else the outcome of the search."""
        if not self.filters.relational or self.blocked:
            return self.local_results
        related = self.filters.relation_rejections(self.nodes)
        return [
            own[0] if (own := related.get(node)) and (type(local) is not Rejection or local.is_of_dra) else local
            for node, local in zip(self.nodes, self.local_results, strict=True)
        ]

    @cached_property
    def by_fit(self) -> dict[Fit, list[int]]:
        """The nodes that pass the other filters, by the outcome of their search."""
        found: dict[Fit, list[int]] = {fit: [] for fit in Fit}
        for node, result in zip(self.nodes, self.results, strict=False):
            if type(result) is NodeOutcome:
                found[result.fit].append(node)
        return found

    @cached_property
    def likenesses(self) -> Sequence[Hashable]:
        """For each node of the cluster a key that is equal where `devices` does the same search."""
        if self._only is None or self.node_allocatable or is_few(len(self.nodes), of=len(self.cluster.table)):
            return range(len(self.cluster.table))
        return self._only.solver.likenesses(self.state.allocated_state)

    @property
    def feasible(self) -> list[int]:
        return [] if self.by_fit[Fit.ERROR] else self.by_fit[Fit.YES]

    def scheduler_message(self, pod_name: str) -> str | None:
        """The first sentence of the scheduler's message for a cycle that fails; None where it says nothing."""
        head = f"0/{len(self.nodes)} nodes are available"
        if self.blocked and not self.blocked.text:
            return None
        if not self.nodes:
            return "no nodes available to schedule pods"
        if self.filters.named == set():
            return f"{head}: pod affinity terms conflict."
        if self.blocked:
            return f"{head}: {self.blocked.text}."
        if erring := self.by_fit[Fit.ERROR]:
            fault, view = self.devices(erring[0]).fault, self.cluster.inventory.views[erring[0]]
            assert fault
            pending_claims = self.pending_claims(erring[0])
            names = [each.for_pod(self.pod.namespace, pod_name).name for each in pending_claims.claims]
            if pending_claims.resources:
                names[-1] = f"<{ENTRY}>"
            text = scheduler_text(fault, view, f"{self.pod.namespace}/{names[fault.claim]}" if names else "")
            return f'running "DynamicResources" filter plugin: {text}'
        if self.by_fit[Fit.UNKNOWN] or self.by_fit[Fit.YES]:
            return None
        counts: Counter[str] = Counter()
        for rejection, times in Counter([each for each in self.results if isinstance(each, Rejection)]).items():
            counts.update(dict.fromkeys(rejection.scheduler_texts(), times))
        skips = self.cluster.profile.has(Behaviour.SKIPS_INVALID_POOLS)
        flawed = self.cluster.inventory.sees_invalid_pool if skips else frozenset()
        counts["invalid resource pools were encountered"] = invalid = len(flawed.intersection(self.by_fit[Fit.NO]))
        counts["cannot allocate all claims"] = len(self.by_fit[Fit.NO]) - invalid
        return f"{head}: {', '.join(sorted(f'{count} {text}' for text, count in counts.items() if count))}."

    def _pending_claims_with(self, resources: frozenset[str]) -> PendingClaims:
        if resources not in self._variants:
            claims = [each for each in self.claims if not each.allocated]
            spec, origins = self.extended.claim(resources)
            if origins:
                claims.append(PodClaim(ENTRY, spec))
            solver = self.context.solver(self.cluster.inventory, self.cluster.classes, [each.spec for each in claims])
            self._variants[resources] = PendingClaims(tuple(claims), solver, origins)
        return self._variants[resources]


def container_of(subrequest: SubRequest) -> int:
    """The container, counting init containers first, that an implicit request is for."""
    return int(subrequest.name.split("-")[1])
