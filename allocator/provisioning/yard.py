"""The ordinary allocator, run on placeholder nodes."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from allocator.devices.budget import OutOfBudget
from allocator.devices.holdings import Holdings
from allocator.devices.inventory import Inventory
from allocator.devices.results import allocations
from allocator.devices.solver import Fit, Solver
from allocator.kube import Caveat
from allocator.kube.resource import (
    AllocationResult,
    DeviceAllocationResult,
    DeviceClaim,
    DeviceRequestAllocationResult,
    ResourceSlice,
)
from allocator.provisioning.pods import Asked, Wanted
from allocator.provisioning.slices import Slices, placeholder
from allocator.provisioning.templates import DeviceId

Taken = tuple[DeviceRequestAllocationResult, ...]
Failure = tuple[int, str, str]
"""A node, a cause code and a sentence."""


class Site(Protocol):
    """A cluster of placeholder nodes. `holdings` are those of the real cluster's claims."""

    inventory: Inventory
    holdings: Holdings
    caveats: Sequence[Caveat]

    def solver(self, claims: Sequence[DeviceClaim]) -> Solver: ...

    def failures(self, claims: Mapping[str, DeviceClaim], nodes: Sequence[int], holdings: Holdings) -> list[Failure]:
        """Why the claims do not fit on these nodes, the nearest miss first."""


MakeSite = Callable[[Sequence[str], Sequence[ResourceSlice]], Site]
"""From the names of the nodes, in order, and their slices."""


@dataclass(frozen=True, eq=False)
class Load:
    """What the pods of a NodeClaim take on one kind of hardware: `steps` by pod and claim, and `taken` in all.

    `needs` is what the last pod's devices ask of the node.
    """

    steps: tuple[tuple[AllocationResult, ...], ...] = ()
    taken: Taken = ()
    needs: Asked = frozenset()


UNLOADED = Load()


def id_of(result: DeviceRequestAllocationResult) -> DeviceId:
    return result.driver, result.pool, result.device


def _whole(taken: Taken) -> AllocationResult:
    return AllocationResult(devices=DeviceAllocationResult(results=taken))


class Yard:
    """A site, and the snapshot's devices that each NodeClaim of this run holds on it."""

    def __init__(self, site: Site, slices: Slices) -> None:
        self.site, self._slices = site, slices
        self._holdings = site.holdings.copy()
        self._booked: dict[str, Taken] = {}
        self._solvers: dict[tuple[Wanted, ...], Solver] = {}
        self._known: dict[tuple[Solver, int, Load], Load | None] = {}

    def book(self, holder: str, taken: Taken) -> None:
        """These devices of the snapshot, and no others, are now the holder's."""
        self._holdings.release(holder, _whole(self._booked.get(holder, ())))
        self._holdings.take(holder, _whole(taken))
        self._booked[holder] = taken
        self._known.clear()

    def extended(self, holder: str, node: int, load: Load, wanted: tuple[Wanted, ...]) -> Load | None:
        """The load with one more pod's claims, or None if they do not fit. Raises OutOfBudget."""
        if wanted not in self._solvers:
            self._solvers[wanted] = self.site.solver([self._slices.matchable(each.spec) for each in wanted])
        solver = self._solvers[wanted]
        if self._booked.get(holder):
            return self._solve(solver, holder, node, load)
        if (key := (solver, node, load)) not in self._known:
            self._known[key] = self._solve(solver, holder, node, load)
        return self._known[key]

    def failures(self, wanted: Sequence[Wanted], nodes: Sequence[int]) -> list[Failure]:
        claims: dict[str, DeviceClaim] = {}
        for each in wanted:
            name = f"{each.label}-{len(claims)}" if each.label in claims else each.label
            claims[name] = self._slices.matchable(each.spec)
        return self.site.failures(claims, nodes, self._holdings)

    def _solve(self, solver: Solver, holder: str, node: int, load: Load) -> Load | None:
        holdings, view = self._holdings, self.site.inventory.views[node]
        if load.taken:
            holdings = holdings.copy()
            holdings.release(holder, _whole(self._booked.get(holder, ())))
            holdings.take(holder, _whole(load.taken))
        outcome = solver.outcome(view, holdings.usage(view))
        if outcome.fit in (Fit.NO, Fit.ERROR):
            return None
        picks = solver.picks(outcome)
        if picks is None:
            raise OutOfBudget
        names = [str(number) for number in range(len(solver.demand.claims))]
        step = tuple(allocations(solver.demand, picks, view, placeholder(node), names, self.site.inventory.profile))
        taken = tuple([result for each in step for result in each.devices.results])
        return Load((*load.steps, step), load.taken + taken, self._slices.needs_of(map(id_of, taken)))
