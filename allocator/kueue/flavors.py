"""How each flavor suits a pod set, what a workload is assigned, and what its flavors do to its pods."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from enum import IntEnum
from types import MappingProxyType
from typing import NamedTuple

from msgspec.structs import replace

from allocator.kube.core import PodSpec
from allocator.kube.labels import requirement_text, satisfies
from allocator.kube.placement import taint_text, tolerated
from allocator.kueue.api import PREFIX, ResourceFlavor
from allocator.kueue.preemption import Victim
from allocator.kueue.quota import Account, Balance
from allocator.kueue.topology import Placement


class FlavorFit(IntEnum):
    """How well a flavor fits, best first."""

    FITS = 0
    WAITS = 1
    EXCEEDS = 2
    INELIGIBLE = 3


class Mode(IntEnum):
    """Kueue's own measure of how a flavor fits, worst first. To `RECLAIM` is to preempt only in other queues."""

    NO_FIT = 0
    NO_CANDIDATES = 1
    PREEMPT = 2
    RECLAIM = 3
    FIT = 4


class ResourceNeed(NamedTuple):
    """One resource in one flavor. `need` adds what earlier pod sets took to the set's own `charge`."""

    resource: str
    charge: int
    need: int
    balance: Balance
    mode: Mode = Mode.NO_FIT
    borrowing_level: int = 0

    @property
    def outcome(self) -> FlavorFit:
        if self.need <= self.balance.available:
            return FlavorFit.FITS
        return FlavorFit.WAITS if self.need <= self.balance.ceiling else FlavorFit.EXCEEDS

    @property
    def borrowed(self) -> int:
        return max(0, self.balance.used + self.need - self.balance.nominal) if self.need else 0


class Option(NamedTuple):
    """A flavor for the resources of one group. `obstacle` says why the pods cannot use it at all."""

    flavor: ResourceFlavor
    lines: tuple[ResourceNeed, ...]
    obstacle: str

    @property
    def outcome(self) -> FlavorFit:
        return FlavorFit.INELIGIBLE if self.obstacle else max(line.outcome for line in self.lines)

    @property
    def mode(self) -> Mode:
        return Mode.NO_FIT if self.obstacle else min(line.mode for line in self.lines)

    @property
    def borrows(self) -> bool:
        return any(line.borrowed for line in self.lines)


class Choice(NamedTuple):
    """For one resource group: the flavor that is taken or comes nearest, if it has any, and all of them.

    If the workload is not admitted, Kueue's next attempt starts with flavor number `next_start`.
    """

    resources: list[str]
    chosen: Option | None
    options: list[Option]
    group: int = 0
    next_start: int = 0
    passed_an_unfit_flavor: bool = False

    @property
    def outcome(self) -> FlavorFit:
        return self.chosen.outcome if self.chosen else FlavorFit.INELIGIBLE

    @property
    def mode(self) -> Mode:
        return self.chosen.mode if self.chosen else Mode.NO_FIT


class TopologyFailure(NamedTuple):
    """Why a pod set finds no domains. It `is_temporary` if it would on empty nodes."""

    pod_set: int
    message: str
    is_temporary: bool


class Assignment(NamedTuple):
    """The choices of each pod set with `counts` pods, and what they take in all.

    `placements` has the domains of the pod sets that get any. With `victims`, all is as it is once they are gone.
    """

    sets: list[list[Choice]]
    usage: Counter[Account]
    counts: Sequence[int]
    placements: Mapping[int, Placement] = MappingProxyType({})
    topology_failure: TopologyFailure | None = None
    victims: Sequence[Victim] = ()

    @property
    def outcome(self) -> FlavorFit:
        outcomes = [choice.outcome for choices in self.sets for choice in choices]
        if self.topology_failure:
            outcomes.append(FlavorFit.WAITS if self.topology_failure.is_temporary else FlavorFit.EXCEEDS)
        return max(outcomes, default=FlavorFit.FITS)

    @property
    def mode(self) -> Mode:
        return min((choice.mode for choices in self.sets for choice in choices), default=Mode.FIT)

    @property
    def manner(self) -> list[tuple[str, FlavorFit, bool]]:
        chosen = (choice.chosen for choices in self.sets for choice in choices)
        return [(each.flavor.name, each.outcome, each.borrows) for each in chosen if each]


def obstacle_in(flavor: ResourceFlavor, pod: PodSpec) -> str:
    """Only the labels that the flavor defines count: the nodes may well have the others."""
    labels, tolerations = flavor.spec.node_labels, pod.tolerations + flavor.spec.tolerations
    for taint in flavor.spec.node_taints:
        if taint.effect in ("NoSchedule", "NoExecute") and not tolerated(taint, tolerations):
            return f"has the taint {taint_text(taint)}, which the pod does not tolerate"
    for key, value in pod.node_selector.items():
        if labels.get(key, value) != value:
            return f"has {key}={labels[key]}, and the pod selects {key}={value}"
    required = pod.affinity.node_affinity.required_during_scheduling_ignored_during_execution
    unmet = [
        next((e for e in term.match_expressions if e.key in labels and not satisfies(labels[e.key], e)), None)
        for term in (required.node_selector_terms if required else ())
    ]
    if all(unmet) and (first := next(iter(unmet), None)):
        return f"has {first.key}={labels[first.key]}, and the pod's node affinity needs {requirement_text(first)}"
    return ""


def flavored(pod: PodSpec, flavors: Sequence[ResourceFlavor]) -> PodSpec:
    """The pod as admission leaves it. A flavor that contradicts its selector is never chosen, so only flavors clash."""
    labels, tolerations = dict(pod.node_selector), list(pod.tolerations)
    for flavor in flavors:
        labels |= flavor.spec.node_labels
        tolerations += [each for each in flavor.spec.tolerations if each not in tolerations]
    gates = tuple(gate for gate in pod.scheduling_gates if not gate.name.startswith(PREFIX))
    return replace(pod, node_selector=labels, tolerations=tuple(tolerations), scheduling_gates=gates)


def clashes(flavors: Sequence[ResourceFlavor]) -> Iterator[str]:
    setters: dict[str, ResourceFlavor] = {}
    for flavor in flavors:
        for key, value in flavor.spec.node_labels.items():
            if key in setters and setters[key].spec.node_labels[key] != value:
                yield (
                    f"Flavors {setters[key].name} and {flavor.name} give the label {key} different values. "
                    f"Kueue puts either on the pods; {key}={value} is taken here."
                )
            setters[key] = flavor
