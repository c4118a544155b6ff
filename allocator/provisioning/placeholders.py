"""The ordinary allocator, run on placeholder nodes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from allocator.devices.allocated import AllocatedState
from allocator.devices.budget import OutOfBudget
from allocator.devices.context import RunContext
from allocator.devices.inventory import Inventory
from allocator.devices.results import allocations
from allocator.devices.solver import Fit, Solver
from allocator.kube import Caveat, Objects, Profile, resolve_profile
from allocator.kube.core import Node
from allocator.kube.meta import ObjectMeta
from allocator.kube.resource import (
    AllocationResult,
    DeviceAllocationResult,
    DeviceClaim,
    DeviceRequestAllocationResult,
    ResourceSlice,
)
from allocator.nodes.table import NodeTable
from allocator.provisioning.pods import Asked, WantedClaim
from allocator.provisioning.slices import Slices, placeholder
from allocator.provisioning.templates import DeviceId

Taken = tuple[DeviceRequestAllocationResult, ...]


class RealCluster(NamedTuple):
    """What placeholder nodes take over from the real cluster. `allocations` are by claim."""

    objects: Objects
    profile: Profile
    asked_gates: Mapping[str, bool]
    allocations: Mapping[str, AllocationResult]


class PlaceholderCluster:
    """Placeholder nodes as a cluster of their own, with the real one's classes, taint rules, version and gates.

    A gate that is merely off by default is taken as on if the slices use its fields, as for any snapshot.
    """

    def __init__(self, real: RealCluster, names: Sequence[str], slices: Sequence[ResourceSlice]) -> None:
        self.objects = Objects(
            nodes=tuple(Node(metadata=ObjectMeta(name=name)) for name in names),
            slices=tuple(slices),
            classes=real.objects.classes,
            taint_rules=real.objects.taint_rules,
        )
        gates = {**real.asked_gates, **dict.fromkeys(real.profile.enabled, True)}
        self.profile, _ = resolve_profile(self.objects, real.profile.version, gates)
        table = NodeTable(self.objects.nodes)
        self.inventory = Inventory(self.objects, self.profile, table.numbers, table.strictly_matching)
        self.allocations = real.allocations if any(not each.spec.node_name for each in slices) else {}
        self.caveats = [
            Caveat("GateAssumed", f"The catalogue's devices need {gate}, so it is taken as on for new nodes.")
            for gate in sorted(self.profile.enabled - real.profile.enabled)
        ]


class UnallocatedClaims(NamedTuple):
    """Claims that fit on none of a site's nodes, while these `allocations` hold devices."""

    placeholders: PlaceholderCluster
    claims: Mapping[str, DeviceClaim]
    allocations: Mapping[str, AllocationResult]


@dataclass(frozen=True, eq=False)
class NodeAllocations:
    """What the pods of a NodeClaim take on one kind of hardware: `steps` by pod and claim, and `taken` in all.

    `needs` is what the last pod's devices ask of the node.
    """

    steps: tuple[tuple[AllocationResult, ...], ...] = ()
    taken: Taken = ()
    needs: Asked = frozenset()


UNLOADED = NodeAllocations()


def id_of(result: DeviceRequestAllocationResult) -> DeviceId:
    return result.driver, result.pool, result.device


def _whole(taken: Taken) -> AllocationResult:
    return AllocationResult(devices=DeviceAllocationResult(results=taken))


class NewNodeAllocator:
    """The allocator of devices on nodes that Karpenter would create. It tracks the snapshot's devices too."""

    def __init__(self, context: RunContext, placeholders: PlaceholderCluster, slices: Slices) -> None:
        self._context, self.placeholders, self._slices = context, placeholders, slices
        self._classes = {each.name: each for each in placeholders.objects.classes}
        self._allocated_state = AllocatedState(placeholders.inventory, placeholders.allocations.items())
        self._booked: dict[str, Taken] = {}
        self._solvers: dict[tuple[WantedClaim, ...], Solver] = {}
        self._known: dict[tuple[Solver, int, NodeAllocations], NodeAllocations | None] = {}

    def book(self, holder: str, taken: Taken) -> None:
        """These devices of the snapshot, and no others, are now the holder's."""
        self._allocated_state.release(holder, _whole(self._booked.get(holder, ())))
        self._allocated_state.take(holder, _whole(taken))
        self._booked[holder] = taken
        self._known.clear()

    def extended(
        self, holder: str, node: int, load: NodeAllocations, wanted: tuple[WantedClaim, ...]
    ) -> NodeAllocations | None:
        """The load with one more pod's claims, or None if they do not fit. Raises OutOfBudget."""
        if wanted not in self._solvers:
            claims = [self._slices.matchable(each.spec) for each in wanted]
            self._solvers[wanted] = self._context.solver(self.placeholders.inventory, self._classes, claims)
        solver = self._solvers[wanted]
        if self._booked.get(holder):
            return self._solve(solver, holder, node, load)
        if (key := (solver, node, load)) not in self._known:
            self._known[key] = self._solve(solver, holder, node, load)
        return self._known[key]

    def unallocated(self, wanted: Sequence[WantedClaim]) -> UnallocatedClaims:
        claims: dict[str, DeviceClaim] = {}
        for each in wanted:
            name = f"{each.label}-{len(claims)}" if each.label in claims else each.label
            claims[name] = self._slices.matchable(each.spec)
        booked = {holder: _whole(taken) for holder, taken in self._booked.items()}
        return UnallocatedClaims(self.placeholders, claims, {**self.placeholders.allocations, **booked})

    def _solve(self, solver: Solver, holder: str, node: int, load: NodeAllocations) -> NodeAllocations | None:
        allocated_state, view = self._allocated_state, self.placeholders.inventory.views[node]
        if load.taken:
            allocated_state = allocated_state.copy()
            allocated_state.release(holder, _whole(self._booked.get(holder, ())))
            allocated_state.take(holder, _whole(load.taken))
        outcome = solver.outcome(view, allocated_state.usage(view))
        if outcome.fit in (Fit.NO, Fit.ERROR):
            return None
        picks = solver.picks(outcome)
        if picks is None:
            raise OutOfBudget
        names = [str(number) for number in range(len(solver.compiled.claims))]
        step = tuple(
            allocations(solver.compiled, picks, view, placeholder(node), names, self.placeholders.inventory.profile)
        )
        taken = tuple([result for each in step for result in each.devices.results])
        return NodeAllocations((*load.steps, step), load.taken + taken, self._slices.needs_of(map(id_of, taken)))
