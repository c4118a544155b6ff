"""What one pool can still launch: its types, less their daemons, within its limits."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache
from typing import NamedTuple

from allocator.devices.search.bits import positions, union
from allocator.kube import Objects
from allocator.kube.core import Pod
from allocator.kube.decoding import Undecodable, decode
from allocator.kube.kinds import describe
from allocator.kube.paths import dig
from allocator.kube.placement import tolerated
from allocator.nodes.node_pools import NEW_NODE, NodePool, alternatives
from allocator.nodes.requirements import HOSTNAME, incompatible_key, one_of
from allocator.nodes.resources import Amounts, Port, clash, host_ports, pod_requests
from allocator.provisioning.catalogue import ResourceIndex
from allocator.provisioning.shapes import Shapes
from allocator.values import NANO


class DaemonOverhead(NamedTuple):
    """Instance types that run the same DaemonSet pods, and what those take."""

    types: int
    requests: Counter[str]
    ports: tuple[Port, ...]


def read_daemons(objects: Objects) -> tuple[list[Pod], list[str]]:
    """The pod of each DaemonSet, and the DaemonSets that cannot be read."""
    pods, unread = [], []
    for raw in objects.of_kind("DaemonSet"):
        try:
            pods.append(decode({"apiVersion": "v1", "kind": "Pod", "spec": dig(raw, "spec", "template", "spec")}, Pod))
        except Undecodable:
            unread.append(describe(raw))
    return pods, unread


class PoolCapacity:
    """What a NodePool can launch. `remaining` is what its limits still allow, and shrinks with each NodeClaim."""

    def __init__(self, pool: NodePool, shapes: Shapes, daemons: Sequence[Pod], nodes: Iterable[Amounts]) -> None:
        """`nodes` are the capacities of the pool's nodes, with those that are on their way."""
        self.pool, self._shapes, self.catalogue = pool, shapes, shapes.catalogue
        self.shape = shapes.of({**pool.requirements, HOSTNAME: one_of(NEW_NODE)})
        self.remaining = dict(pool.limits)
        for capacity in nodes if pool.limits else ():
            used = {**capacity, "nodes": NANO}
            self.remaining = {name: left - used.get(name, 0) for name, left in self.remaining.items()}
        self.daemon_overheads = [DaemonOverhead(self.catalogue.everything, Counter(), ())]
        for daemon in daemons:
            self._add_daemon(daemon)
        self.room, self.capacity = cache(self._room), cache(self._capacity)
        self._roomy = self.catalogue.everything
        for name in {name for overhead in self.daemon_overheads for name in overhead.requests}:
            self._roomy &= self.room(name).at_least(0)

    def holding(self, requests: Amounts) -> int:
        """The types with room for these requests beside their daemons."""
        types = self._roomy
        for name, amount in requests.items():
            types &= self.room(name).at_least(amount)
        return types

    def clashing(self, ports: Sequence[Port]) -> int:
        """The types on which a daemon has one of these host ports."""
        return union(
            overhead.types
            for overhead in self.daemon_overheads
            if any(clash(a, b) for a in overhead.ports for b in ports)
        )

    def over_limit(self, name: str) -> int:
        """The types that one limit rules out."""
        if name == "nodes":
            return self.catalogue.everything if self.remaining[name] < NANO else 0
        return self.capacity(name).at_least(self.remaining[name] + 1)

    def affordable(self) -> int:
        return self.shape.usable & ~union(map(self.over_limit, self.remaining))

    def charge(self, types: int) -> None:
        """Karpenter does not charge `nodes` within a batch, so a pool can go over that limit."""
        for name in self.remaining.keys() - {"nodes"}:
            self.remaining[name] -= self.capacity(name).most(types)

    def least_overhead(self, types: int) -> Amounts:
        first, *others = (overhead.requests for overhead in self.daemon_overheads if overhead.types & types)
        return {name: min([amount, *(each[name] for each in others)]) for name, amount in first.items()}

    def _add_daemon(self, daemon: Pod) -> None:
        spec, pool = daemon.spec, self.pool
        if not all(taint.effect == "PreferNoSchedule" or tolerated(taint, spec.tolerations) for taint in pool.taints):
            return
        fitting = (
            asked
            for asked in alternatives(spec)
            if incompatible_key(pool.requirements, asked, self.catalogue.declared) is None
        )
        runs_on = union(self._shapes.of(asked).meeting for asked in fitting)
        requests, ports = Counter(pod_requests(spec)), host_ports(spec)
        parts = (
            part
            for overhead in self.daemon_overheads
            for part in (
                DaemonOverhead(overhead.types & runs_on, overhead.requests + requests, overhead.ports + ports),
                overhead._replace(types=overhead.types & ~runs_on),
            )
        )
        self.daemon_overheads = [part for part in parts if part.types]

    def _room(self, name: str) -> ResourceIndex:
        amounts = [each.allocatable.get(name, 0) for each in self.catalogue.types]
        for overhead in self.daemon_overheads:
            if overhead.requests[name]:
                for place in positions(overhead.types):
                    amounts[place] -= overhead.requests[name]
        return ResourceIndex(amounts)

    def _capacity(self, name: str) -> ResourceIndex:
        return ResourceIndex([each.capacity.get(name, 0) for each in self.catalogue.types])
