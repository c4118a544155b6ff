"""Findings about flavors and quota."""

from __future__ import annotations

from collections.abc import Iterator

from allocator.kueue.amounts import amount_text
from allocator.kueue.api import ClusterQueue
from allocator.kueue.charges import PodRequests
from allocator.kueue.findings import RefusalReason
from allocator.kueue.flavors import Assignment, Choice, FlavorFit, Option, ResourceNeed
from allocator.kueue.integrations import JobIntegration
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


def findings(queue: ClusterQueue, taken: JobIntegration, refused: Assignment) -> Iterator[RefusalReason]:
    """One for each pod set and resource group that does not fit; those that never will come first."""
    unfit = [(index, each) for index, choices in enumerate(refused.sets) for each in choices if each.outcome]
    for index, choice in sorted(unfit, key=lambda pair: pair[1].outcome is FlavorFit.WAITS):
        who = f"Pod set {taken.sets[index].name}" if len(taken.sets) > 1 else ""
        who = who or (f"One {taken.unit}" if taken.copies > 1 else "It")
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
