"""The fixes of a report."""

from typing import Any, Literal

from msgspec import UNSET, UnsetType, field

from allocator.codes import Verdict
from allocator.kube.paths import Raw
from allocator.report.changes import Change
from allocator.report.provisioning import ProvisioningResult
from allocator.report.records import Record


class PodMove(Record):
    """An eviction, and the node that the scheduler's scoring gives the replacement."""

    pod: str
    from_node: str = field(name="from")
    to: str


class Harm(Record):
    """What carrying out a fix or a plan costs the pods that are running."""

    budgets_violated: int = 0
    highest_priority_stopped: int | None = None
    devices_lost: int = 0
    pods_stopped: int = 0
    pods_moved: int = 0


class FixStep(Record):
    """One change. An `edit` has an `object` with its `patch` and `yaml`. The others have `changes` or `settings`.

    A `release` also names the claims, the pods that stop and their owners. It is the `fewest` if no smaller set works.
    A `move` has its `moves`, in order. `commands` is empty if kubectl cannot carry the step out.
    An edit of an object of the snapshot has a `note`, and is `partial` if its YAML is not the whole object.
    """

    kind: Literal["move", "release", "edit", "cluster", "pair"]
    summary: str
    changes: list[Change] | UnsetType = UNSET
    settings: dict[str, Any] | UnsetType = UNSET
    object: str | UnsetType = UNSET
    patch: list[Raw] | UnsetType = UNSET
    yaml: str | UnsetType = UNSET
    note: str | UnsetType = UNSET
    partial: bool | UnsetType = UNSET
    claims: list[str] | UnsetType = UNSET
    pods: list[str] | UnsetType = UNSET
    owners: list[str] | UnsetType = UNSET
    fewest: bool | UnsetType = UNSET
    moves: list[PodMove] | UnsetType = UNSET
    commands: list[str] | UnsetType = UNSET
    harm: Harm | UnsetType = UNSET

    @property
    def target(self) -> tuple[str, str, str] | None:
        """The kind, namespace and name of the object that an edit changes."""
        if not self.object:
            return None
        kind, _, reference = self.object.partition(" ")
        namespace, _, name = reference.partition("/")
        return kind, namespace, name


class Fix(FixStep):
    """A change that a re-run has proven, or a `pair` of `steps`, with the verdict that it leads to.

    `node` is the one that the first replica then gets. With an `uncertainty`, the workload may still not start.
    In a tenant's answer, one that is `forAnAdmin` stands for the fixes that touch other tenants, and has no steps.
    """

    verdict: Verdict = "schedulable"
    node: str = ""
    steps: list[FixStep] | UnsetType = UNSET
    provisioning: ProvisioningResult | UnsetType = UNSET
    uncertainty: str | UnsetType = UNSET
    for_an_admin: bool | UnsetType = UNSET

    @property
    def evicts(self) -> bool:
        return any(step.kind in ("move", "release") for step in self.all_steps)

    @property
    def all_steps(self) -> list[FixStep]:
        return self.steps or [self]
