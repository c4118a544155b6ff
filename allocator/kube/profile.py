"""A Kubernetes version with its gates, as the table of releases describes it."""

from dataclasses import dataclass

from allocator.cel.dialect import Dialect
from allocator.kube.problems import Caveat
from allocator.values.releases import GATES_ON_FROM, Behaviour, Defect, Feature

_BEYOND_BASIC = (
    "DRAConsumableCapacity", "DRAListTypeAttributes", "DRADerivedAttributes", "DRADeviceCompatibilityGroups",
    "DRAOptionalNodeOperations",
)  # fmt: skip


@dataclass(frozen=True)
class Profile:
    """A Kubernetes minor version, its patch release when known, and the gates that are on.

    A server that emulates an older release has the defects of its `binary`, given as minor and patch.
    """

    minor: int
    enabled: frozenset[str]
    patch: int | None = None
    binary: tuple[int, int] | None = None

    @property
    def version(self) -> str:
        return f"1.{self.minor}"

    @property
    def gates(self) -> dict[str, bool]:
        return {name: name in self.enabled for name in GATES_ON_FROM}

    def on(self, name: str) -> bool:
        if name not in GATES_ON_FROM:
            raise KeyError(name)
        return name in self.enabled

    def has(self, behaviour: Behaviour) -> bool:
        return behaviour.is_in(self.minor)

    def knows(self, feature: Feature) -> bool:
        return self.minor >= feature.since

    def strips(self, feature: Feature) -> bool:
        return not self.on(feature.gate) and self.minor >= feature.stripped_since

    def defect(self, defect: Defect, *names: str) -> list[Caveat]:
        """Its caveat, if this release may have it. A patch release that is not known is taken to have it."""
        (minor, patch), (fixed_in, text) = self.binary or (self.minor, self.patch), defect.value
        if minor not in fixed_in or (fixed_in[minor] is not None and (patch or 0) >= fixed_in[minor]):
            return []
        return [Caveat("KnownSchedulerDefect", f"{text.format(*names)} This answer follows the intended rule.")]

    def dialect(self, stored: bool) -> Dialect:
        """The CEL environment for expressions already in the cluster, or for new ones."""
        return Dialect(self.minor, self.on("DRAConsumableCapacity"), self.on("DRAListTypeAttributes"), stored)

    @property
    def uses_basic_allocator(self) -> bool:
        """Upstream picks one of several allocators by the gates. The basic ones lack capacity, binding and lists."""
        status, binding = self.on("DRAResourceClaimDeviceStatus"), self.on("DRADeviceBindingConditions")
        binds = (status and binding) if self.has(Behaviour.BINDING_NEEDS_BOTH_GATES) else (status or binding)
        return not (binds or any(map(self.on, _BEYOND_BASIC)))

    @property
    def reads_lists(self) -> bool:
        """Whether the scheduler's selectors can read list-typed attributes."""
        return self.dialect(stored=True).has_lists or self.on("DRAListTypeAttributes")

    @property
    def orders_pools(self) -> bool:
        return self.has(Behaviour.ORDERS_POOLS) and not self.uses_basic_allocator


def default_profile(minor: int) -> Profile:
    return Profile(minor, frozenset(name for name, since in GATES_ON_FROM.items() if minor >= since))
