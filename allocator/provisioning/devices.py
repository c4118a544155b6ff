"""Devices for pods on NodeClaims: each instance type is tried apart, and the snapshot's devices are shared by all."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple

from allocator.devices.context import RunContext
from allocator.devices.search.bits import union
from allocator.kube import Caveat
from allocator.kube.resource import AllocationResult
from allocator.provisioning.catalogue import Catalogue
from allocator.provisioning.inflight import InflightNodeClaim, Member
from allocator.provisioning.placeholders import (
    BOUND,
    UNLOADED,
    NewNodeAllocator,
    NodeAllocations,
    PlaceholderCluster,
    RealCluster,
    Slices,
    Taken,
    UnallocatedClaims,
    asked_by,
    id_of,
    placeholder,
)
from allocator.provisioning.pods import Asked, PendingPods, WantedClaim
from allocator.provisioning.reasons import Reason, Why
from allocator.provisioning.shapes import Shape
from allocator.provisioning.templates import DeviceId, Hardware
from allocator.values.prose import listed

_MOST_GROUPS = 8
_MOST_NAMED = 5


class Fitted(NamedTuple):
    """What a NodeClaim becomes if it takes a pod. `wanted` are the claims that this allocates."""

    shape: Shape
    types: int
    loads: dict[Hardware, NodeAllocations]
    wanted: tuple[WantedClaim, ...] = ()


class SharedAllocation(NamedTuple):
    """A shared ResourceClaim that this run allocated. Another node can use it if it meets `needs`, unless None."""

    inflight: InflightNodeClaim
    step: int
    place: int
    needs: Asked | None


class NodeFailure(NamedTuple):
    """Why claims do not fit on one placeholder node, as a cause code and a sentence."""

    node: int
    code: str
    message: str


@dataclass
class MissingDevices(Reason):
    """No instance type has the devices. Finding out why is left to `explain`, which gives the answer to `describe`.

    `types` has the instance types behind each placeholder node that was tried.
    """

    unallocated: UnallocatedClaims
    shape: Shape
    types: dict[int, int]
    has_templates: bool

    def describe(self, failures: Sequence[NodeFailure]) -> None:
        """The failures are in order, the nearest miss first."""
        by_text: dict[tuple[str, str], int] = {}
        for node, code, text in failures:
            key = code, text.replace(BOUND, "").replace(placeholder(node), "new-node")
            by_text[key] = by_text.get(key, 0) | self.types[node]
        for (code, text), mask in list(by_text.items())[:_MOST_GROUPS]:
            names, count = [each.type.name for each in self.shape.by_price(mask)[:_MOST_NAMED]], mask.bit_count()
            if not self.facts["types"]:
                self.message += f" On {listed(names, total=count)}: {text}"
            self.facts["types"].append({"instanceTypes": names, "count": count, "code": code, "message": text})
        if not self.has_templates:
            self.message += " The catalogue gives these types no slice templates."


class Devices:
    """The allocator of pods' claims on NodeClaims. `served` has the shared claims allocated so far."""

    def __init__(self, context: RunContext, catalogue: Catalogue, real: RealCluster) -> None:
        self._context, self._catalogue, self._real = context, catalogue, real
        self._nodes = {hardware: node for node, hardware in enumerate(catalogue.hardware)}
        self._slices = Slices(list(self._nodes), real.objects.slices)
        self._allocators: dict[frozenset[Asked], NewNodeAllocator] = {}
        self._node_allocator = cache(self._allocator_for)
        self._booked: dict[str, Taken] = {}
        self._users: Counter[str] = Counter()
        self.served: dict[str, SharedAllocation] = {}

    @property
    def caveats(self) -> list[Caveat]:
        return list(
            dict.fromkeys(
                each for node_allocator in self._allocators.values() for each in node_allocator.placeholders.caveats
            )
        )

    def is_own(self, device: DeviceId) -> bool:
        """Whether a device that was taken comes from a template."""
        return device not in self._slices.needs

    def fit(self, inflight: InflightNodeClaim, pending: PendingPods, shape: Shape, types: int) -> Fitted | Why:
        """Changes nothing. Raises OutOfBudget."""
        for each in pending.claims:
            if each.shared and self._users[each.shared] >= each.free_reservations:
                return partial(_unusable, each, "is reserved for as many pods as a claim can be")
            if each.allocation or each.shared in self.served:
                needs = self._needs(each, inflight)
                narrower = None if needs is None else shape.narrowed(needs)
                if narrower is None or not types & narrower.usable:
                    return partial(_unusable, each, "is allocated already, to devices that a new node could not reach")
                shape, types = narrower, types & narrower.usable
        wanted = tuple([each for each in pending.claims if not (each.allocation or each.shared in self.served)])
        if not wanted:
            return Fitted(shape, types, inflight.loads)
        for each in wanted:
            if any(request.first_available for request in each.spec.requests):
                return partial(_unsupported, each, "firstAvailable")
            if any(constraint.distinct_attribute for constraint in each.spec.constraints):
                return partial(_unsupported, each, "distinctAttribute")
        # The first devices that fit may lie where no type is on offer, or in two zones; then try each place alone.
        for start in dict.fromkeys([shape, *map(shape.narrowed, self._slices.selectors)]):
            if start and (fitted := self._allocate(inflight, wanted, start, types & start.usable)):
                return fitted
        return partial(self._no_devices, wanted, shape, types)

    def commit(self, inflight: InflightNodeClaim, member: Member) -> None:
        """Record a pod that `inflight` has just taken."""
        self._users.update(each.shared for each in member.pending.claims if each.shared)
        for place, each in enumerate(member.wanted):
            if each.shared:
                choices = [load.steps[member.step][place] for load in inflight.loads.values()]
                self.served[each.shared] = SharedAllocation(inflight, member.step, place, self._reach(choices))
        taken = self._held_by(inflight) if self._slices.needs else ()
        if taken != self._booked.get(inflight.holder, ()):
            self._booked[inflight.holder] = taken
            for node_allocator in self._allocators.values():
                node_allocator.book(inflight.holder, taken)

    def _needs(self, claim: WantedClaim, inflight: InflightNodeClaim) -> Asked | None:
        if claim.allocation:
            return asked_by(claim.allocation.node_selector)
        served = self.served[claim.shared]
        return frozenset() if served.inflight is inflight else served.needs

    def _reach(self, choices: Sequence[AllocationResult]) -> Asked | None:
        """A claim is free of its node only if every type would give it the same devices of the snapshot."""
        first, *others = ([id_of(result) for result in each.devices.results] for each in choices)
        if any(each.node_selector for each in choices) or any(each != first for each in others):
            return None
        return self._slices.needs_of(first)

    def _held_by(self, inflight: InflightNodeClaim) -> Taken:
        """For each device of the snapshot, the most that any of the claim's types takes of it."""
        most: dict[DeviceId, Taken] = {}
        for load in inflight.loads.values():
            own: dict[DeviceId, Taken] = {}
            for result in load.taken:
                if not self.is_own(device := id_of(result)):
                    own[device] = (*own.get(device, ()), result)
            most |= {device: taken for device, taken in own.items() if len(taken) > len(most.get(device, ()))}
        return tuple([result for taken in most.values() for result in taken])

    def _allocator_for(self, shape: Shape) -> NewNodeAllocator:
        met = frozenset(filter(shape.narrowed, self._slices.selectors))
        if met not in self._allocators:
            placeholders = PlaceholderCluster(
                self._real, [placeholder(node) for node in self._nodes.values()], self._slices.seen_under(met)
            )
            self._allocators[met] = node_allocator = NewNodeAllocator(self._context, placeholders, self._slices)
            for holder, taken in self._booked.items():
                node_allocator.book(holder, taken)
        return self._allocators[met]

    def _allocate(
        self, inflight: InflightNodeClaim, wanted: tuple[WantedClaim, ...], shape: Shape, types: int
    ) -> Fitted | None:
        node_allocator, masks = self._node_allocator(shape), self._catalogue.hardware
        loads = {
            hardware: load
            for hardware in inflight.loads or masks
            if masks[hardware] & types
            and (
                load := node_allocator.extended(
                    inflight.holder, self._nodes[hardware], inflight.loads.get(hardware, UNLOADED), wanted
                )
            )
        }
        settled = {hardware: load for hardware, load in loads.items() if shape.narrowed(load.needs) is shape}
        # Where devices ask more of the node, the choice of the cheapest type that can live with its own stands.
        if len(settled) < len(loads):
            for priced in shape.by_price(types):
                if priced.type.hardware in settled:
                    break
                load = loads.get(priced.type.hardware)
                if load and (narrower := shape.narrowed(load.needs)) and narrower.usable & priced.bit:
                    return self._allocate(inflight, wanted, narrower, types & narrower.usable)
        return Fitted(shape, types & union(masks[each] for each in settled), settled, wanted) if settled else None

    def _no_devices(self, wanted: tuple[WantedClaim, ...], shape: Shape, types: int) -> Reason:
        masks = {hardware: mask & types for hardware, mask in self._catalogue.hardware.items() if mask & types}
        return MissingDevices(
            "NoDevices",
            "No suitable instance type has the devices.",
            {"tried": types.bit_count(), "types": []},
            self._node_allocator(shape).unallocated(wanted),
            shape,
            {self._nodes[hardware]: mask for hardware, mask in masks.items()},
            any(hardware.slices for hardware in masks),
        )


def _unsupported(claim: WantedClaim, feature: str) -> Reason:
    message = f"Claim {claim.label} uses {feature}, for which the allocator of Karpenter v1.14 fails the pod."
    return Reason("NoDevices", message, {"claim": claim.label, "feature": feature, "types": []})


def _unusable(claim: WantedClaim, why: str) -> Reason:
    return Reason("NoDevices", f"Claim {claim.shared} {why}.", {"claim": claim.shared, "types": []})
