"""Topology-aware scheduling: the domains, such as racks or nodes, to which Kueue assigns a pod set.

Kueue counts the nodes' resources here, and not their DRA devices.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from allocator.kube.core import Pod
from allocator.kueue.api import PREFIX, ResourceFlavor, Topology, TopologyRequest
from allocator.kueue.reservations import HOSTNAME, Leaf, PodsInDomain, leaf_of
from allocator.nodes.bound_pods import BoundPods, PodInfo, left_by
from allocator.nodes.filters import PodFilters
from allocator.nodes.resources import Amounts, pod_requests
from allocator.nodes.table import NodeTable
from allocator.values.prose import listed, plural

ASSIGNED_MARK = f"{PREFIX}podset-unconstrained-topology"
"""Kueue puts this annotation on the pods that it assigns, unless they have one that asks for a level."""
Values = tuple[str, ...]


def request_in(annotations: Mapping[str, str]) -> TopologyRequest:
    def written(name: str) -> str:
        return annotations.get(f"{PREFIX}podset-{name}", "")

    size, unconstrained = written("slice-size"), written("unconstrained-topology")
    return TopologyRequest(
        required=written("required-topology"),
        preferred=written("preferred-topology"),
        unconstrained=unconstrained == "true" if unconstrained else None,
        pod_set_slice_required_topology=written("slice-required-topology"),
        pod_set_slice_size=int(size) if size.isdecimal() and len(size) < 10 else 1,
        pod_set_group_name=written("group-name"),
        podset_slice_required_topology_constraints=written("slice-required-topology-constraints") or None,
    )


class Placement(NamedTuple):
    """A pod set's domains, each with the values of all `levels`. If there are none, `failure` says why."""

    flavor: str
    levels: Values
    counts: Mapping[Values, int]
    requests: Amounts
    failure: str = ""

    @property
    def domains(self) -> list[PodsInDomain]:
        return [
            PodsInDomain(leaf_of(self.flavor, self.levels, at), pods, self.requests) for at, pods in self.counts.items()
        ]

    def selector(self, values: Values) -> dict[str, str]:
        """What Kueue adds to the node selector of a pod in this domain."""
        return {HOSTNAME: values[-1]} if self.levels[-1] == HOSTNAME else dict(zip(self.levels, values, strict=True))


@dataclass(eq=False)
class _Domain:
    """A domain with the pods, and the whole slices of pods, for which it has room."""

    values: Values
    children: list[_Domain] = field(default_factory=list)
    pods: int = 0
    slices: int = 0


class FlavorTopology:
    """The nodes of a flavor that are ready, uncordoned and labelled for each level, by their lowest domain.

    `others` gives the pods of a node that Kueue has not assigned to it.
    """

    def __init__(
        self, flavor: ResourceFlavor, topology: Topology, table: NodeTable, others: Callable[[int], Sequence[PodInfo]]
    ) -> None:
        self.flavor, self.name, self.levels, self._table = flavor, topology.name, topology.levels, table
        self.nodes: dict[Values, list[int]] = {}
        self._left_out: Counter[str] = Counter()
        for node in sorted(table.labelled(flavor.spec.node_labels)):
            labels = table.labels[node]
            if lacking := [level for level in self.levels if level not in labels]:
                self._left_out[f"without the label {lacking[0]}"] += 1
            elif node in table.not_ready or table.nodes[node].spec.unschedulable:
                self._left_out["cordoned or not ready"] += 1
            else:
                self.nodes.setdefault(tuple(labels[level] for level in self.levels), []).append(node)
        self._whole = {at: _total(table.allocatable[node] for node in nodes) for at, nodes in self.nodes.items()}
        self._free = {
            at: left_by(self._whole[at], tuple(each for node in nodes for each in others(node)))
            for at, nodes in self.nodes.items()
        }
        self._last: tuple[Pod, dict[Values, str]] | None = None

    def place(
        self,
        pod: Pod,
        count: int,
        request: TopologyRequest,
        assigned: Mapping[Leaf, Amounts] | None,
        least_free_first: bool,
    ) -> Placement:
        """With no `assigned`, the nodes are taken as empty. `least_free_first` is for pods that ask for no level."""
        requests, excluded = pod_requests(pod.spec), Counter(self._left_out)
        slice_key = request.pod_set_slice_required_topology
        size = max(request.pod_set_slice_size, 1) if slice_key else 1
        slice_level = self.levels.index(slice_key or self.levels[-1])
        by_level = self._domains(self._room(pod, requests, assigned, excluded), size, slice_level)
        named = request.required or request.preferred
        level = self.levels.index(named) if named else 0 if slice_key else len(self.levels) - 1
        order = _Order(least_free_first and not named)
        wanted = count // size
        while (
            not (whole := [each for each in by_level[level] if each.slices >= wanted]) and request.preferred and level
        ):
            level -= 1
        if whole:
            chosen = [min(whole, key=lambda each: (each.slices, each.pods, each.values))]
        elif not request.required and sum(each.slices for each in by_level[level]) >= wanted:
            chosen = by_level[level]
        else:
            return Placement(
                self.flavor.name,
                self.levels,
                {},
                requests,
                self._failure(request, by_level[level], size, count, excluded),
            )
        taken = dict(order.take(chosen, wanted, size))
        for _ in range(level, slice_level):
            taken = dict(order.take([child for each in taken for child in each.children], wanted, size))
        for _ in range(max(level, slice_level), len(self.levels) - 1):
            taken = {
                child: pods for each, total in taken.items() for child, pods in order.take(each.children, total, 0)
            }
        return Placement(
            self.flavor.name, self.levels, dict(sorted((each.values, pods) for each, pods in taken.items())), requests
        )

    def _room(
        self, pod: Pod, requests: Amounts, assigned: Mapping[Leaf, Amounts] | None, excluded: Counter[str]
    ) -> Iterator[tuple[Values, int]]:
        unsuitable = self._unsuitable_for(pod)
        excluded.update(unsuitable.values())
        for at, free in (self._whole if assigned is None else self._free).items():
            if at not in unsuitable:
                used = assigned.get(leaf_of(self.flavor.name, self.levels, at), {}) if assigned else {}
                pods, scarcest = min(
                    ((free.get(name, 0) - used.get(name, 0)) // each, name) for name, each in requests.items()
                )
                if pods > 0:
                    yield at, pods
                else:
                    excluded[f"short of {scarcest}"] += len(self.nodes[at])

    def _unsuitable_for(self, pod: Pod) -> dict[Values, str]:
        """Kueue looks at a node's labels and taints only if the lowest level is the node itself."""
        last = self._last
        if not (last and last[0] is pod):
            spec = replace(pod.spec, tolerations=pod.spec.tolerations + self.flavor.spec.tolerations)
            filters = PodFilters(replace(pod, spec=spec), self._table, BoundPods(self._table, ()), {})
            found = {}
            for at, (node, *_) in self.nodes.items() if self.levels[-1] == HOSTNAME else ():
                if filters.taints(node) or not filters.affine(node):
                    found[at] = (
                        "with a taint that the pod does not tolerate"
                        if filters.taints(node)
                        else "that the pod does not select"
                    )
            last = self._last = pod, found
        return last[1]

    def _domains(self, room: Iterator[tuple[Values, int]], size: int, slice_level: int) -> list[list[_Domain]]:
        """Those with any room, for each level from the top."""
        by_level = [[_Domain(at, pods=pods) for at, pods in room]]
        for level in reversed(range(len(self.levels))):
            parents: dict[Values, _Domain] = {}
            for each in by_level[0]:
                if level == slice_level:
                    each.slices = each.pods // size
                parent = parents.setdefault(each.values[:level], _Domain(each.values[:level]))
                parent.children.append(each)
                parent.pods, parent.slices = parent.pods + each.pods, parent.slices + each.slices
            by_level.insert(0, list(parents.values()))
        return by_level[1:]

    def _failure(
        self, request: TopologyRequest, domains: list[_Domain], size: int, count: int, excluded: Counter[str]
    ) -> str:
        room = [each.slices * size for each in domains]
        where = f" in any one {request.required}" if request.required else ""
        where += f", in slices of {size} in one {request.pod_set_slice_required_topology}" if size > 1 else ""
        most = max(room, default=0) if request.required else sum(room)
        why = listed((f"{plural(nodes, 'node')} {reason}" for reason, nodes in excluded.most_common()), 5)
        if not (self.nodes or excluded):
            return "has no node, since none has the flavor's labels"
        return f"has room for {most:,} of its {plural(count, 'pod')}{where}" + (
            f". That leaves out {why}" if why else ""
        )


class _Order(NamedTuple):
    """The order in which domains are filled: the fullest first, or the emptiest first and a close fit for the rest."""

    least_free_first: bool

    def take(self, domains: Sequence[_Domain], wanted: int, slice_size: int) -> Iterator[tuple[_Domain, int]]:
        """Each domain that is used, with its pods. `wanted` counts slices, or pods if `slice_size` is 0."""

        def room(domain: _Domain) -> int:
            return domain.slices if slice_size else domain.pods

        left = sorted(domains, key=lambda it: (it.slices if self.least_free_first else -it.slices, it.pods, it.values))
        for index, domain in enumerate(left):
            if room(domain) >= wanted and not self.least_free_first:
                domain = min((each for each in left[index:] if room(each) >= wanted), key=room)
            if part := min(room(domain), wanted):
                yield domain, part * (slice_size or 1)
            if not (wanted := wanted - part):
                return


def _total(rooms: Iterator[Amounts]) -> Amounts:
    total: Counter[str] = Counter()
    for each in rooms:
        total.update(each)
    return total
