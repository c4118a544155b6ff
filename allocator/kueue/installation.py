"""Kueue as a cluster has it."""

from collections.abc import Iterator, Mapping
from functools import cached_property

from allocator.kube import Caveat, Objects, Problem
from allocator.kueue.api import ClusterQueue
from allocator.kueue.queues import Queues
from allocator.kueue.quota import reserved
from allocator.kueue.reservations import Ledger
from allocator.kueue.settings import EffectiveConfig, Settings, read_settings
from allocator.kueue.topology import FlavorTopology
from allocator.kueue.workloads import Workloads
from allocator.nodes.bound_pods import BoundPods, PodInfo
from allocator.nodes.table import NodeTable

AnySettings = Settings | Mapping[str, object] | None
_MOST_SKIPPED = 20


class Installation:
    """The Kueue objects of a cluster, each kind read when it is first needed."""

    def __init__(self, objects: Objects) -> None:
        self._objects = objects
        self._topologies: dict[str, tuple[BoundPods, FlavorTopology]] = {}

    @cached_property
    def queues(self) -> Queues:
        return Queues(self._objects)

    @cached_property
    def workloads(self) -> Workloads:
        return Workloads(self._objects.of_kind("Workload"))

    @cached_property
    def ledger(self) -> Ledger:
        """Take a `copy` before changing it."""
        known = (each for each in self.workloads.reservations if each.queue in self.queues.cluster_queues)
        return Ledger(self.queues.ledger(), known)

    @cached_property
    def lists_all_reservations(self) -> bool:
        """Whether the snapshot has Workloads for each queue that reports any use."""
        holding = {each.queue for each in self.workloads.reservations}
        return all(
            name in holding or not any(reserved(queue).values()) for name, queue in self.queues.cluster_queues.items()
        )

    def topologies(self, queue: ClusterQueue, table: NodeTable, bound_pods: BoundPods) -> Iterator[FlavorTopology]:
        """Those of the queue's flavors, as far as the snapshot has them."""

        def others(node: int) -> list[PodInfo]:
            return [each for each in bound_pods.on[node] if not self.workloads.is_assigned(each.pod)]

        for flavor in filter(None, map(self.queues.flavors.get, queue.flavors)):
            if topology := self.queues.topologies.get(flavor.spec.topology_name):
                known = self._topologies.get(flavor.name)
                if not (known and known[0] is bound_pods):
                    known = self._topologies[flavor.name] = bound_pods, FlavorTopology(flavor, topology, table, others)
                yield known[1]

    def config(self, settings: AnySettings) -> EffectiveConfig:
        """Raises InputError for bad settings."""
        return EffectiveConfig(
            settings if isinstance(settings, Settings) else read_settings(settings), self.queues.configuration
        )


def skipped_caveats(problems: list[Problem]) -> Iterator[Caveat]:
    for problem in problems[:_MOST_SKIPPED]:
        yield Caveat("ObjectSkipped", f"Left out because it cannot be read: {problem}")
