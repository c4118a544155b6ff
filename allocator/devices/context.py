"""What the steps of one call share: its budget, and what has been worked out so far."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from allocator.devices.budget import Budget, Control
from allocator.devices.compiled import Constraint, Request, compile_claims
from allocator.devices.inventory import Inventory
from allocator.devices.selectors import Selectors
from allocator.devices.solver import Solver
from allocator.kube import Profile
from allocator.kube.resource import DeviceClaim, DeviceClass
from allocator.kube.scoring import DEFAULT_STRATEGY, ScoringStrategy


class RunContext:
    """The budget and the caches of one call, and how its scheduler scores nodes."""

    def __init__(self, control: Control, scoring: ScoringStrategy = DEFAULT_STRATEGY) -> None:
        self.control, self.scoring = control, scoring
        self.budget = Budget(control)
        self._selectors: dict[Profile, Selectors] = {}
        self._solvers: dict[Hashable, Solver] = {}
        self.memo: dict[Hashable, Any] = {}
        """For the scheduler's plugins."""

    def is_overdue(self) -> bool:
        """Raises Cancelled if the caller has asked for that."""
        self.control.stop_if_cancelled()
        return self.budget.overdue

    def selectors(self, profile: Profile) -> Selectors:
        if profile not in self._selectors:
            self._selectors[profile] = Selectors(profile, self.budget)
        return self._selectors[profile]

    def solver(self, inventory: Inventory, classes: Mapping[str, DeviceClass], claims: Sequence[DeviceClaim]) -> Solver:
        """The same solver for claims with equal specs, so that replicas and re-runs reuse its answers."""
        subrequests = [subrequest for claim in claims for subrequest in claim.subrequests]
        key = inventory, repr(claims), *(id(classes[subrequest.device_class_name]) for subrequest in subrequests)
        if key not in self._solvers:
            compiled = compile_claims(claims, classes, inventory.profile, self.selectors(inventory.profile))
            self._solvers[key] = Solver(compiled, inventory, self.budget)
        return self._solvers[key]

    def part(self, solver: Solver, requests: Sequence[Request], constraints: Sequence[Constraint]) -> Solver:
        """A lenient solver for some of another's requests and constraints."""
        key = solver.inventory, tuple(requests), tuple(constraints)
        if key not in self._solvers:
            self._solvers[key] = Solver(solver.compiled.part(requests, constraints), solver.inventory, self.budget)
        return self._solvers[key]
