"""Causes that end an attempt before or during the search, whatever other nodes have."""

from __future__ import annotations

from allocator import cel
from allocator.devices.demand import RESULT_LIMIT, Ask
from allocator.devices.faults import failing_selector
from allocator.devices.search.bits import union
from allocator.devices.selectors import chain
from allocator.explain.causes.conflicts import absent_attribute, unaligned
from allocator.explain.causes.supply import pool_fact
from allocator.explain.facts import (
    Cause,
    ExpressionFailure,
    FullyReserved,
    Gated,
    ObjectMissing,
    OverLimit,
    Refused,
    SelectorFailure,
    names,
)
from allocator.explain.likeness import Devices, closest, count_of, devices_in, look_alikes, values_of
from allocator.explain.survey import Survey
from allocator.pipeline.attempt import Attempt
from allocator.pipeline.claims import RESERVATION_LIMIT, Blocked

_GATES = {"admin access": "DRAAdminAccess", "DRAConsumableCapacity": "DRAConsumableCapacity"}


def blocked_cause(blocked: Blocked, attempt: Attempt) -> Cause:
    name, cluster = blocked.name, attempt.cluster
    match blocked.reason:
        case "gated":
            return Cause("SchedulingGated", Gated(gates=name))
        case "no-class":
            meant, existing = "".join(closest(name, cluster.classes)), names(sorted(cluster.classes))
            fact = ObjectMissing(kind="DeviceClass", name=name, user=blocked.request, meant=meant, existing=existing)
            return Cause("ClassNotFound", fact)
        case "no-template":
            meant = _meant(name, list(cluster.templates))
            fact = ObjectMissing(kind="ResourceClaimTemplate", name=name, user=blocked.entry, meant=meant)
            return Cause("TemplateNotFound", fact)
        case "no-claim":
            meant = _meant(name, [key for key, c in attempt.state.claims.items() if not c.metadata.owner_references])
            return Cause(
                "ClaimNotFound", ObjectMissing(kind="ResourceClaim", name=name, user=blocked.entry, meant=meant)
            )
        case "deleted" | "foreign":
            fact = ObjectMissing(kind="ResourceClaim", name=name, user=blocked.entry, state=blocked.reason)
            return Cause("ClaimNotFound", fact)
        case "reserved":
            return Cause("ReservationLimit", FullyReserved(claim=name, limit=RESERVATION_LIMIT))
    gate = "DRAPrioritizedList" if blocked.reason == "no-alternatives" else ""
    text = blocked.text.removeprefix(f"resource claim {name}, ")
    return Cause("FeatureDisabled" if gate else "UnsupportedRequest", Refused(text=text, gate=gate))


def _meant(name: str, known: list[str]) -> str:
    """An object of nearly that name in the same namespace, else one of that name in another."""
    namespace, _, own = name.partition("/")
    near = closest(own, (each.partition("/")[2] for each in known if each.startswith(f"{namespace}/")))
    return f"{namespace}/{near[0]}" if near else next((each for each in known if each.endswith(f"/{own}")), "")


def fault_cause(survey: Survey, node: int) -> Cause:
    wants, view = survey.attempt.wants(node), survey.view(node)
    fault = survey.attempt.devices(node).fault
    assert fault
    ask, constraint = fault.ask, fault.constraint
    if fault.kind == "selector" and ask:
        return Cause("SelectorError", selector_failure(survey, node, ask, fault.position))
    if fault.kind == "expression" and constraint:
        fact = ExpressionFailure(expression=constraint.text, node=survey.name(node), error=fault.text)
        return Cause("SelectorError", fact)
    if fault.kind == "limit":
        open_ended = any(each.takes_all and each.claim == fault.claim for each in wants.solver.demand.asks)
        claim, all_on = wants.claims[fault.claim].label, survey.name(node) if open_ended else ""
        return Cause("ResultLimit", OverLimit(claim=claim, count=fault.count, limit=RESULT_LIMIT, all_on=all_on))
    if fault.kind in ("all-pool", "invalid-pool") and ask:
        pool = view.pools[fault.pool] if fault.kind == "all-pool" else view.pool_at(fault.position)
        incomplete = fault.kind == "all-pool" and pool.status == "incomplete"
        broken = pool_fact(survey, node, survey.funnels(node)[ask], pool, incomplete, aborts=True)
        return Cause("PoolIncomplete" if incomplete else "PoolInvalid", broken)
    if fault.kind == "all-constraint" and ask and constraint:
        if not union(wants.solver.problem(view).groups[constraint]) >> fault.position & 1:
            return Cause(
                "AttributeMissing", absent_attribute(survey, node, survey.funnels(node)[ask], constraint, True)
            )
        return Cause("ConstraintUnsatisfied", unaligned(survey, node, constraint))
    gate = next((gate for words, gate in _GATES.items() if words in fault.text), "")
    gate = "DRAConsumableCapacity" if constraint and constraint.text else gate
    return Cause("FeatureDisabled" if gate else "UnsupportedRequest", Refused(text=fault.text, gate=gate))


def reached_by(survey: Survey, ask: Ask, index: int) -> Devices:
    """The devices on which selector `index` of a request can come to run."""
    visible = devices_in((view, view.usable) for view in map(survey.view, survey.attempt.nodes))
    return {block: mask & chain(ask.selectors[:index], block).true for block, mask in visible.items()}


def missing_reference(ask: Ask, index: int, error: cel.EvalError) -> cel.Reference | None:
    program = ask.selectors[index].program
    return next((each for each in program.references if each.name == error.missing_key), None) if program else None


def selector_failure(survey: Survey, node: int, ask: Ask, position: int) -> SelectorFailure:
    view = survey.view(node)
    index, error = failing_selector(ask, view, position)
    selector, reference = ask.selectors[index], missing_reference(ask, index, error)
    reached = reached_by(survey, ask, index) if reference else {}
    name = (reference.domain, reference.name) if reference else ("", "")
    alike = look_alikes(name, reached, capacity=reference.kind == "capacity") if reference else []
    return SelectorFailure(
        request=survey.label(node, ask),
        device_class=ask.device_class.name if index < ask.class_selectors else "",
        expression=selector.text,
        device=view.device(position).name,
        node=survey.name(node),
        error=error.message,
        attribute="/".join(name) if reference else "",
        having=values_of(reference, reached).total(),
        reached=count_of(reached),
        look_alikes=tuple(map("/".join, alike)),
        rewrite=(reference and selector.program and selector.program.guarded(*name)) or "",
    )
