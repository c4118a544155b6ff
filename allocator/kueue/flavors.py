"""Which flavor each pod set gets, and whether its quota is free."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from enum import IntEnum
from typing import NamedTuple

from msgspec.structs import replace

from allocator.kube.core import PodSpec
from allocator.kube.labels import requirement_text, satisfies
from allocator.kube.placement import taint_text, tolerated
from allocator.kueue.api import PREFIX, ClusterQueue, ResourceFlavor
from allocator.kueue.charges import PodRequests
from allocator.kueue.findings import RefusalReason
from allocator.kueue.integrations import JobIntegration
from allocator.kueue.quota import Account, Balance, QuotaUsage, amount_text
from allocator.values.prose import listed

_MOST_NAMED = 4


class FlavorFit(IntEnum):
    """How well a flavor fits, best first."""

    FITS = 0
    WAITS = 1
    EXCEEDS = 2
    INELIGIBLE = 3


class ResourceNeed(NamedTuple):
    """One resource in one flavor. `need` adds what earlier pod sets took to the set's own `charge`."""

    resource: str
    charge: int
    need: int
    balance: Balance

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
    def borrows(self) -> bool:
        return any(line.borrowed for line in self.lines)


class Choice(NamedTuple):
    """For one resource group: the flavor that is taken or comes nearest, if it has any, and all of them."""

    resources: list[str]
    chosen: Option | None
    options: list[Option]

    @property
    def outcome(self) -> FlavorFit:
        return self.chosen.outcome if self.chosen else FlavorFit.INELIGIBLE


class Assignment(NamedTuple):
    """The choices of each pod set, and what they take in all."""

    sets: list[list[Choice]]
    usage: Counter[Account]

    @property
    def outcome(self) -> FlavorFit:
        return max((choice.outcome for choices in self.sets for choice in choices), default=FlavorFit.FITS)

    @property
    def manner(self) -> list[tuple[str, FlavorFit, bool]]:
        chosen = (choice.chosen for choices in self.sets for choice in choices)
        return [(each.flavor.name, each.outcome, each.borrows) for each in chosen if each]


class Assigner:
    """Kueue's flavor assigner, for the pod sets of one workload in one ClusterQueue."""

    def __init__(
        self,
        queue: ClusterQueue,
        flavors: Mapping[str, ResourceFlavor],
        specs: Sequence[PodSpec],
        pod_set_requests: Sequence[PodRequests],
    ) -> None:
        self._queue, self._flavors, self._requests = queue, flavors, pod_set_requests
        self._obstacles = [{name: _obstacle(flavors[name], spec) for name in queue.flavors} for spec in specs]
        self._shuns_loans = queue.spec.flavor_fungibility.when_can_borrow == "TryNextFlavor"

    def assign(
        self, ledger: QuotaUsage, counts: Sequence[int], before: Mapping[Account, int] | None = None
    ) -> Assignment:
        """`before` is taken as used, beside what the ledger has."""
        usage: Counter[Account] = Counter()
        sets = []
        for index, count in enumerate(counts):
            taken = usage + Counter(before)
            sets.append(list(self._choices(ledger, index, count, taken)))
            for chosen in (each.chosen for each in sets[-1] if each.outcome <= FlavorFit.WAITS):
                assert chosen
                usage.update({(chosen.flavor.name, line.resource): line.charge for line in chosen.lines})
        return Assignment(sets, usage)

    def runs(self, ledger: QuotaUsage, counts: Sequence[int], copies: int) -> Iterator[tuple[int, Assignment]]:
        """Admit copies of the workload in turn and charge them, as runs that get the same flavors.

        The first copy that is not admitted ends them, as a run of 0.
        """
        while copies:
            first = self.assign(ledger, counts)
            if first.outcome is not FlavorFit.FITS:
                yield 0, first
                return
            # Use only grows, so a choice that is given up does not come back in the same manner.
            low, high = 1, copies
            while low < high:
                middle = (low + high + 1) // 2
                same = self.assign(ledger, counts, _times(first.usage, middle - 1)).manner == first.manner
                low, high = (middle, high) if same else (low, middle - 1)
            ledger.charge(self._queue.name, _times(first.usage, low))
            copies -= low
            yield low, first

    def _choices(self, ledger: QuotaUsage, index: int, count: int, taken: Counter[Account]) -> Iterator[Choice]:
        amounts = self._requests[index].amounts
        for group in self._queue.spec.resource_groups:
            charges = {name: amounts[name] * count for name in group.covered_resources if name in amounts}
            options = []
            if charges:
                for flavor in (each.name for each in group.flavors):
                    lines = (
                        ResourceNeed(
                            name, charge, charge + taken[flavor, name], ledger.balance(self._queue.name, (flavor, name))
                        )
                        for name, charge in charges.items()
                    )
                    options.append(Option(self._flavors[flavor], tuple(lines), self._obstacles[index][flavor]))
            if charges:
                yield Choice(list(charges), min(options, key=self._rank, default=None), options)

    def _rank(self, option: Option) -> tuple[FlavorFit, bool]:
        return option.outcome, self._shuns_loans and option.outcome is FlavorFit.FITS and option.borrows


def _times(usage: Counter[Account], factor: int) -> dict[Account, int]:
    return {account: amount * factor for account, amount in usage.items()}


def _obstacle(flavor: ResourceFlavor, pod: PodSpec) -> str:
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


def not_covered(queue: ClusterQueue, index: int, resource: str, requests: PodRequests, certain: bool) -> RefusalReason:
    origins = [each for each in requests.origins[resource] if each != "requests"]
    message = (
        f"ClusterQueue {queue.name} has no quota for {resource}{f' ({listed(origins)})' if origins else ''}. "
        f"It covers {listed(queue.covered, 8) or 'nothing'}."
    )
    if not certain:
        message += " Kueue's Configuration, which is not known, may map or exclude that resource."
    path = "spec", "podSets", index
    return RefusalReason("ResourceNotCovered", message, path, certain=certain, facts={"resource": resource})


def findings(queue: ClusterQueue, taken: JobIntegration, refused: Assignment, admitted: int) -> Iterator[RefusalReason]:
    """One for each pod set and resource group that does not fit; those that never will come first."""
    unfit = [(index, each) for index, choices in enumerate(refused.sets) for each in choices if each.outcome]
    for index, choice in sorted(unfit, key=lambda pair: pair[1].outcome is FlavorFit.WAITS):
        who = f"{'The next' if admitted else 'One'} {taken.unit}" if taken.copies > 1 else "It"
        if len(taken.sets) > 1:
            who = f"Pod set {taken.sets[index].name}"
        code, message = _explain(queue, who, choice)
        yield RefusalReason(code, message, ("spec", "podSets", index), facts={"podSet": taken.sets[index].name})


def _explain(queue: ClusterQueue, who: str, choice: Choice) -> tuple[str, str]:
    chosen = choice.chosen
    others = [each for each in choice.options if each is not chosen or each.obstacle]
    rest = "".join(f" Flavor {each.flavor.name} {reason(each)}." for each in others[:_MOST_NAMED])
    if chosen is None or chosen.obstacle:
        head = f"{who} can use none of the flavors in which ClusterQueue {queue.name} has {listed(choice.resources)}."
        return "NoMatchingFlavor", head + rest
    lines, where = _worst(chosen), f"flavor {chosen.flavor.name} of ClusterQueue {queue.name}"
    needs = listed(_need(line) for line in lines)
    if chosen.outcome is FlavorFit.WAITS:
        free = listed(amount_text(line.resource, line.balance.available) for line in lines)
        return "WaitingForQuota", f"{who} needs {needs}, and {where} has {free} available: {_gap(chosen)}.{rest}"
    most = listed(amount_text(line.resource, line.balance.ceiling) for line in lines)
    loans = ", even by borrowing" if queue.parent else ""
    return (
        "ExceedsMaxQuota",
        f"{who} needs {needs}, and {where} never has more than {most}{loans}: {_gap(chosen)}.{rest}",
    )


def reason(option: Option) -> str:
    """How a flavor stands, going on from its name."""
    if option.outcome is FlavorFit.FITS:
        return "fits by borrowing" if option.borrows else "fits"
    return option.obstacle or f"is {_gap(option)}"


def _worst(option: Option) -> list[ResourceNeed]:
    return [line for line in option.lines if line.outcome is option.outcome]


def _need(line: ResourceNeed) -> str:
    earlier = (
        f" ({amount_text(line.resource, line.need)} with the pod sets before it)" if line.need > line.charge else ""
    )
    return f"{amount_text(line.resource, line.charge)} {line.resource}{earlier}"


def _gap(option: Option) -> str:
    waits = option.outcome is FlavorFit.WAITS
    gaps = {
        line.resource: line.need - (line.balance.available if waits else line.balance.ceiling)
        for line in _worst(option)
    }
    return (
        f"{'short' if waits else 'over'} by {listed(f'{amount_text(name, gap)} {name}' for name, gap in gaps.items())}"
    )
