"""The ordinary allocator, run on placeholder nodes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from allocator.devices.allocated import AllocatedState
from allocator.devices.budget import OutOfBudget
from allocator.devices.context import RunContext
from allocator.devices.inventory import PROJECTED, Inventory
from allocator.devices.results import allocations
from allocator.devices.slices import Name, by_name, split_name
from allocator.devices.solver import Fit, Solver
from allocator.kube import Caveat, Objects, Profile, resolve_profile
from allocator.kube.core import Node
from allocator.kube.meta import ObjectMeta
from allocator.kube.placement import NodeSelector
from allocator.kube.resource import (
    AllocationResult,
    Device,
    DeviceAllocationResult,
    DeviceAttribute,
    DeviceClaim,
    DeviceRequestAllocationResult,
    ResourcePool,
    ResourceSlice,
    ResourceSliceSpec,
)
from allocator.nodes.bound_pods import BoundPods
from allocator.nodes.node_pools import NEW_NODE, open_to_new_nodes
from allocator.nodes.requirements import gathered, requirements_of
from allocator.nodes.table import NodeTable
from allocator.provisioning.pods import Asked, WantedClaim
from allocator.provisioning.templates import DeviceId, Hardware

BOUND = "after-boot."
"""Constraints on a bound attribute are matched against a copy under this prefix, which no selector names."""
_Placed = TypeVar("_Placed", ResourceSliceSpec, Device)
Taken = tuple[DeviceRequestAllocationResult, ...]


def placeholder(number: int) -> str:
    return f"{NEW_NODE}-{number:06d}"


def asked_by(selector: NodeSelector | None) -> Asked | None:
    """What a device's or an allocation's selector asks of a new node; None if it names nodes that exist."""
    if selector is None:
        return frozenset()
    term = next(filter(open_to_new_nodes, selector.node_selector_terms), None)
    return frozenset(requirements_of({}, term.match_expressions).items()) if term else None


class Slices:
    """The slices that a new node would see. `needs` has the snapshot's devices, each with what it asks of that node."""

    def __init__(self, hardware: Sequence[Hardware], snapshot: Sequence[ResourceSlice]) -> None:
        self._bound = {name for each in hardware for name in each.bound}
        self._built = [each for number, kind in enumerate(hardware) for each in self._of(kind, placeholder(number))]
        self.needs: dict[DeviceId, Asked] = {}
        for spec in (each.spec for each in snapshot if not each.spec.node_name):
            for device in spec.devices:
                source = device if spec.per_device_node_selection else spec
                if not source.node_name and (asked := asked_by(source.node_selector)) is not None:
                    self.needs[spec.driver, spec.pool.name, device.name] = asked
        # A pool is judged on all its slices, whichever nodes they serve.
        pools = {each[:2] for each in self.needs}
        self._snapshot = [each for each in snapshot if (each.spec.driver, each.spec.pool.name) in pools]
        self.selectors = list(dict.fromkeys(filter(None, self.needs.values())))

    def needs_of(self, devices: Iterable[DeviceId]) -> Asked:
        return frozenset(gathered(pair for each in devices for pair in self.needs.get(each, ())).items())

    def seen_under(self, met: Collection[Asked]) -> list[ResourceSlice]:
        """All the slices, for placeholders that meet these of `selectors`."""

        def settled(source: _Placed) -> _Placed:
            if source.node_selector is None:
                return source
            seen = (asked := asked_by(source.node_selector)) is not None and (not asked or asked in met)
            return replace(source, node_selector=None, all_nodes=seen)

        found = []
        for each in self._snapshot:
            devices = tuple(self._copied(settled(device), each.spec.driver, {}) for device in each.spec.devices)
            found.append(replace(each, spec=replace(settled(each.spec), devices=devices)))
        return found + self._built

    def matchable(self, claim: DeviceClaim) -> DeviceClaim:
        """The claim with its matchAttribute constraints turned to the copies of bound attributes."""
        constraints = tuple(
            replace(each, match_attribute=BOUND + each.match_attribute)
            if split_name(each.match_attribute, "") in self._bound
            else each
            for each in claim.constraints
        )
        return replace(claim, constraints=constraints)

    def _of(self, hardware: Hardware, node: str) -> Iterator[ResourceSlice]:
        counts = Counter((spec.driver, spec.pool.name) for spec in hardware.slices)
        values = bound_values(hardware)
        for number, spec in enumerate(hardware.slices):
            id_ = spec.driver, spec.pool.name
            pool = ResourcePool(name=f"{node}/{spec.pool.name}", generation=1, resource_slice_count=counts[id_])
            devices = tuple(self._copied(each, spec.driver, values.get((*id_, each.name), {})) for each in spec.devices)
            yield ResourceSlice(
                metadata=ObjectMeta(name=f"{PROJECTED}{node}-{number:06d}"),
                spec=replace(spec, node_name=node, pool=pool, devices=devices),
            )

    def _copied(self, device: Device, driver: str, bound: Mapping[Name, DeviceAttribute]) -> Device:
        if not self._bound:
            return device
        known = {**bound, **by_name(device.attributes, driver)}
        copies = {f"{BOUND}{'/'.join(name)}": known[name] for name in self._bound if name in known}
        return replace(device, attributes=device.attributes | copies)


def bound_values(hardware: Hardware) -> dict[DeviceId, dict[Name, DeviceAttribute]]:
    """A group takes the value that one of its devices states, and otherwise one of its own."""
    stated = {
        (spec.driver, spec.pool.name, device.name): by_name(device.attributes, spec.driver)
        for spec in (hardware.slices if hardware.bound else ())
        for device in spec.devices
    }
    found: dict[DeviceId, dict[Name, DeviceAttribute]] = {}
    for name, groups in hardware.bound.items():
        known = {group: stated[member][name] for member, group in groups.items() if name in stated[member]}
        for member, group in groups.items():
            found.setdefault(member, {})[name] = known.get(group) or DeviceAttribute(string=f"binding {group}")
    return found


class RealCluster(NamedTuple):
    """The cluster to which nodes would be added. `allocations` are by claim."""

    objects: Objects
    profile: Profile
    asked_gates: Mapping[str, bool]
    allocations: Mapping[str, AllocationResult]
    table: NodeTable
    bound_pods: BoundPods
    age_of: Callable[[str], timedelta | None]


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
    """Claims that fit on none of the placeholder nodes, while these `allocations` hold devices."""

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
        """The allocations with one more pod's claims, or None if they do not fit. Raises OutOfBudget."""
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
