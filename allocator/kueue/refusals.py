"""The findings for a workload that gets no flavor, and which of them Kueue itself shows."""

from collections.abc import Iterator, Mapping, Sequence

from allocator.kueue.api import ClusterQueue
from allocator.kueue.charges import PodRequests
from allocator.kueue.findings import RefusalReason
from allocator.kueue.flavors import Assignment, Choice, FlavorFit, Mode, Option, ResourceNeed
from allocator.kueue.integrations import JobIntegration
from allocator.kueue.quota import amount_text
from allocator.values.prose import listed

_MOST_NAMED = 4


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


class AttemptFindings:
    """The findings of one attempt: one for each pod set and resource group that does not fit, and for the topology."""

    def __init__(self, queue: ClusterQueue, taken: JobIntegration, attempt: Assignment, admitted: int) -> None:
        self._attempt = attempt
        who = f"{'The next' if admitted else 'One'} {taken.unit}" if taken.copies > 1 else "It"
        subjects = [f"Pod set {each.name}" if len(taken.sets) > 1 else who for each in taken.sets]

        def finding(index: int, code: str, message: str, is_temporary: bool = False) -> RefusalReason:
            path, facts = ("spec", "podSets", index), {"podSet": taken.sets[index].name}
            return RefusalReason(code, message, path, facts=facts, is_temporary=is_temporary)

        self._of_groups = {
            (index, choice.group): finding(index, *_explain(queue, subjects[index], choice))
            for index, choices in enumerate(attempt.sets)
            for choice in choices
            if choice.outcome
        }
        self._of_topology = None
        if failure := attempt.topology_failure:
            message = f"{subjects[failure.pod_set]} finds no domain: {failure.message}."
            self._of_topology = finding(failure.pod_set, "TopologyPlacementFailed", message, failure.is_temporary)

    def __iter__(self) -> Iterator[RefusalReason]:
        """Those that waiting cannot mend come first."""
        return iter(sorted(filter(None, [*self._of_groups.values(), self._of_topology]), key=lambda each: each.waits))

    def shown(self, uncovered: Sequence[Mapping[str, RefusalReason]], gives_reasons: bool) -> RefusalReason | None:
        """Kueue stops at the first resource that it cannot assign. `uncovered` has those of each pod set with no quota.

        A Kueue that `gives_reasons` finds none for an uncovered resource after a group that fitted at once. The API
        server then refuses its condition.
        """
        for index, choices in enumerate(self._attempt.sets):
            by_resource = {resource: choice for choice in choices for resource in choice.resources}
            earlier: list[Choice] = []
            for resource in sorted([*by_resource, *uncovered[index]], key=_kueues_order):
                if resource in uncovered[index]:
                    is_refused = gives_reasons and earlier and not any(each.passed_an_unfit_flavor for each in earlier)
                    return None if is_refused else uncovered[index][resource]
                if by_resource[resource].mode is Mode.NO_FIT:
                    return self._of_groups[index, by_resource[resource].group]
                earlier.append(by_resource[resource])
        return next(iter(self), None)


def _kueues_order(resource: str) -> int:
    """Kueue keeps a pod set's requests sorted by the FNV-1a hash of their names."""
    value = 0xCBF29CE484222325
    for byte in resource.encode(errors="replace"):
        value = (value ^ byte) * 0x100000001B3 % 2**64
    return value


def _explain(queue: ClusterQueue, who: str, choice: Choice) -> tuple[str, str]:
    chosen = choice.chosen
    others = [each for each in choice.options if (each is not chosen or each.obstacle) and each.outcome]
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
