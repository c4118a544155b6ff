"""Sentences for the node filters."""

from __future__ import annotations

from allocator.explain import facts
from allocator.explain.wording.phrases import Told, few, sentences, tell
from allocator.nodes.rejections import Filter, Rejection
from allocator.values.prose import agree, listed, plural


def rejection_text(rejection: Rejection) -> str:
    """A sentence that holds for every node with this rejection."""
    subjects = listed(rejection.subjects)
    return {
        Filter.CORDON: "The node is cordoned.",
        Filter.TAINT: f"The pod does not tolerate the node taint {subjects}.",
        Filter.PORTS: f"Host port {subjects} is taken.",
        Filter.RESOURCES: "The node is at its limit of pods."
        if subjects == "pods"
        else f"The node is short of {subjects}.",
        Filter.SPREAD_LABEL: f"The node has no label {subjects} to spread over.",
        Filter.SPREAD: f"The pod would be spread too unevenly over {subjects}.",
        Filter.POD_AFFINITY: f"No pod that it must be near is in the same {subjects}.",
        Filter.ANTI_AFFINITY: f"A pod that it must avoid is in the same {subjects}.",
        Filter.REPELLED: f"A pod in the same {subjects} forbids it as a neighbour.",
        Filter.CLAIM: f"Claim {subjects} is allocated already, and cannot be used from here.",
    }.get(rejection.filter, "The pod's node selector or affinity rules the node out.")


@tell.register
def _refusal(fact: facts.NodeRefusal) -> Told:
    why, more = _why(fact)
    head = f"Node {fact.node} has the devices, but" if fact.has_devices else f"Node {fact.node} is ruled out:"
    others = fact.alike - 1
    return Told(f"{head} {why}.", sentences(more, others and f"The same stops {plural(others, 'other node')}."))


def _why(fact: facts.NodeRefusal) -> tuple[str, str]:
    subjects, holders = listed(fact.subjects), few(fact.holders)
    match Filter[fact.filter.upper()]:
        case Filter.CORDON:
            return "it is cordoned", ""
        case Filter.TAINT:
            return f"the pod does not tolerate its taint {subjects}", ""
        case Filter.PORTS:
            return f"host port {subjects} is taken by {holders}", ""
        case Filter.RESOURCES:
            use = f"It runs {holders}." if fact.subjects[0] == "pods" else f"Its {fact.subjects[0]} goes to {holders}."
            return "; ".join(map(_shortfall, fact.shortfalls)), use if holders else ""
        case Filter.SPREAD_LABEL:
            return f"it has no label {subjects}, over which the pod must be spread", ""
        case Filter.SPREAD:
            return (
                f"the pod would break its spread over {subjects}",
                f"It demands {fact.wanted}, but {fact.found}.",
            )
        case Filter.POD_AFFINITY:
            return f"the pod must share its {subjects} with a pod that has {fact.wanted}, and none does", ""
        case Filter.ANTI_AFFINITY:
            return f"the pod must not share its {subjects} with {holders}", ""
        case Filter.REPELLED:
            return f"{holders} {agree(fact.holders.count, 'forbids', 'forbid')} it in the same {subjects}", ""
        case Filter.CLAIM if fact.found:
            return f"a device of claim {subjects} has failed to bind ({fact.found})", ""
        case Filter.CLAIM:
            return f"claim {subjects} is allocated already, for {fact.wanted}", ""
    if not fact.wanted:
        return "the pod's node affinity matches no node", ""
    return f"the pod demands {fact.wanted} and the node has {fact.found or 'no such label'}", ""


def _shortfall(short: facts.Shortfall) -> str:
    if short.resource == "pods":
        return f"it runs its limit of {short.allocatable} pods"
    if short.free == short.allocatable:
        offer = "none" if short.free == "0" else f"only {short.free}"
        return f"the pod needs {short.asked} {short.resource} and the node offers {offer}"
    return f"the pod needs {short.asked} {short.resource} and only {short.free} of {short.allocatable} is free"
