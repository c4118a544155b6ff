"""What became of each device of a node, and which groups of them a constraint could not join."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from allocator.devices.compiled import Constraint
from allocator.devices.errors import failing_selector
from allocator.devices.search.bits import positions
from allocator.devices.slices import Element
from allocator.explain.causes.conflicts import conflict_on, viable_funnel
from allocator.explain.causes.found import clause
from allocator.explain.funnel import Funnel, clauses_of, passing
from allocator.explain.node_status import Diagnosis
from allocator.explain.suggestions import value_text
from allocator.kube.resource import AllocationResult
from allocator.values.prose import listed

_STEPS = (
    "class",
    "selector",
    "usable",
    "untainted",
    "free",
    "capacity",
    "compatible",
    "counters",
    "constraint",
    "",
    "error",
)
"""In the funnel's order. The empty step is that of a device which passes them all; an error outweighs even that."""


class _Test(NamedTuple):
    """A check on devices. `passed` are those that get through it, and `reason` is for the others."""

    step: str
    reason: str
    passed: int


def chosen_marks(pods: Iterable[tuple[str, Iterable[AllocationResult]]]) -> dict[str, dict[str, Any]]:
    """For each device in these pods' allocations, the requests that got it."""
    takers: dict[str, list[tuple[str, str]]] = {}
    for pod, allocations in pods:
        for result in (each for allocation in allocations for each in allocation.devices.results):
            takers.setdefault(f"{result.driver}/{result.pool}/{result.device}", []).append((result.request, pod))
    return {
        device: _mark(
            "chosen",
            "",
            listed(dict.fromkeys(request for request, _ in own)),
            [_reported(request, "", f"chosen for {pod}") for request, pod in dict.fromkeys(own)],
        )
        for device, own in takers.items()
    }


def device_marks(diagnosis: Diagnosis, node: int) -> dict[str, dict[str, Any]]:
    """For each device, the test at which each request drops it. The request that takes it furthest sets the mark."""
    view = diagnosis.view(node)
    stops: dict[int, list[dict[str, str]]] = {position: [] for position in positions(view.reachable)}
    for funnel in diagnosis.funnels(node).values():
        label, left = diagnosis.label(node, funnel.subrequest), view.reachable
        for position in positions(left & funnel.slot.candidates.failed):
            error = failing_selector(funnel.subrequest, view, position)[1].message
            stops[position].append(_reported(label, "error", f"selector error: {error}"))
            left ^= 1 << position
        for test in (*_tests(diagnosis, node, funnel), _Test("", "passes every test", 0)):
            for position in positions(left & ~test.passed):
                stops[position].append(_reported(label, test.step, test.reason))
            left &= test.passed
    return {view.device_id(position): _furthest(own) for position, own in stops.items() if own}


def _tests(diagnosis: Diagnosis, node: int, funnel: Funnel) -> Iterator[_Test]:
    view, subrequest = diagnosis.view(node), funnel.subrequest
    yield _Test("class", f"not in class {subrequest.device_class.name}", funnel.classed)
    for each in clauses_of(subrequest, diagnosis.selectors):
        yield _Test("selector", f"fails {clause(each.text)}", passing(each, view, funnel.classed))
    yield _Test("usable", "its pool is skipped", view.usable)
    yield _Test("usable", "needs a feature gate", funnel.usable)
    yield _Test("untainted", "taint not tolerated", funnel.untainted)
    yield _Test("free", "in use", funnel.free)
    yield _Test("capacity", "too little capacity", funnel.roomy)
    yield _Test("compatible", "no common compatibility group", funnel.compatible)
    yield _Test("counters", "counters used up", funnel.affordable)
    for constraint in diagnosis.cycle.pending_claims(node).solver.problem(view).groups:
        if constraint.covers(subrequest):
            yield _Test("constraint", f"has no {constraint.text}", diagnosis.having(node, constraint, subrequest))


def _furthest(told: list[dict[str, str]]) -> dict[str, Any]:
    best = max(told, key=lambda each: _STEPS.index(each["step"]))
    if not best["step"]:
        return _mark("candidate", "", listed(each["request"] for each in told if not each["step"]), told)
    reasons = dict.fromkeys(each["reason"] for each in told if each["step"] == best["step"])
    return _mark("ignored" if best["step"] == "class" else "rejected", best["step"], "; ".join(reasons), told)


def _mark(outcome: str, step: str, label: str, requests: list[dict[str, str]]) -> dict[str, Any]:
    return {"outcome": outcome, "step": step, "label": label, "requests": requests}


def _reported(request: str, step: str, reason: str) -> dict[str, str]:
    return {"request": request, "step": step, "reason": reason}


def unmet_constraints(diagnosis: Diagnosis, node: int) -> list[dict[str, Any]]:
    """The constraints that cannot all hold, each with the devices that its requests have under each value."""
    conflict = conflict_on(diagnosis, node, constrained=True)
    funnels = [viable_funnel(diagnosis, node, request) for request in conflict.requests]
    return [
        _constraint(diagnosis, node, each, [funnel for funnel in funnels if each.covers(funnel.subrequest)])
        for each in conflict.constraints
    ]


def _constraint(diagnosis: Diagnosis, node: int, constraint: Constraint, funnels: list[Funnel]) -> dict[str, Any]:
    view, shareable = diagnosis.view(node), diagnosis.start(node)[0].traits.shareable
    by_value: dict[Element, int] = {}
    for funnel in () if constraint.expression else funnels:
        for value, mask in diagnosis.values(node, constraint, funnel.subrequest).items():
            by_value[value] = by_value.get(value, 0) | mask
    requests = diagnosis.cycle.pending_claims(node).solver.compiled.requests
    # A request with alternatives is short only where all of them are.
    options = {
        f.subrequest: [diagnosis.funnels(node)[a] for r in requests if f.subrequest in r for a in r] for f in funnels
    }

    def lacks(funnel: Funnel, group: int) -> bool:
        devices = funnel.affordable & group
        enough = devices.bit_count() >= funnel.need or (funnel.slot.repeat and devices & shareable)
        return constraint.kind == "matchAttribute" and constraint.covers(funnel.subrequest) and not enough

    def side(funnel: Funnel, group: int) -> dict[str, Any]:
        return {
            "request": diagnosis.label(node, funnel.subrequest),
            "needed": funnel.need,
            "devices": [view.device_id(position) for position in positions(funnel.affordable & group)],
            "short": all(lacks(each, group) for each in options[funnel.subrequest]),
        }

    return {
        "kind": constraint.kind,
        "text": constraint.text,
        "requests": [diagnosis.label(node, funnel.subrequest) for funnel in funnels],
        "groups": [
            {"value": value_text(value), "sides": [side(funnel, group) for funnel in funnels]}
            for (_, value), group in sorted(by_value.items())
            if any(group & funnel.selected for funnel in funnels)
        ],
    }
