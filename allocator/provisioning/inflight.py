"""A NodeClaim while pods are still being added to it."""

from dataclasses import dataclass, field
from typing import NamedTuple

from allocator.nodes.resources import Amounts, Port
from allocator.provisioning.capacity import PoolCapacity
from allocator.provisioning.placeholders import NodeAllocations
from allocator.provisioning.pods import PendingPods, RelaxedPod, WantedClaim
from allocator.provisioning.shapes import Shape, Shortfall
from allocator.provisioning.templates import Hardware


class Member(NamedTuple):
    """A pod on a NodeClaim. Its claims to allocate are `wanted`, and `step` is their place in each NodeAllocations."""

    pending: PendingPods
    replica: int
    form: RelaxedPod
    wanted: tuple[WantedClaim, ...] = ()
    step: int = 0


@dataclass(eq=False)
class InflightNodeClaim:
    """A NodeClaim that is taking pods. `types` are still possible, and BestEffort has `lowered` these minValues."""

    number: int
    supply: PoolCapacity
    shape: Shape
    types: int
    requests: Amounts = field(default_factory=dict)
    ports: tuple[Port, ...] = ()
    members: list[Member] = field(default_factory=list)
    kinds: dict[PendingPods, None] = field(default_factory=dict)
    lowered: list[Shortfall] = field(default_factory=list)
    loads: dict[Hardware, NodeAllocations] = field(default_factory=dict)

    @property
    def holder(self) -> str:
        """What holds devices on its behalf; no claim of a cluster has such a name."""
        return f"new node {self.number + 1}"

    @property
    def steps(self) -> int:
        return len(next(iter(self.loads.values())).steps) if self.loads else 0
