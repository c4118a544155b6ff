"""Causes that stop a pod before any node is tried, or that the scheduler reports as errors."""

from allocator import cel
from allocator.devices.compiled import RESULT_LIMIT, SubRequest
from allocator.devices.errors import capacity_text, failing_selector
from allocator.devices.selectors import chain
from allocator.explain.causes.conflicts import absent_attribute, unaligned
from allocator.explain.causes.found import ABORTS, FoundCause, Wording, code, few, in_words, similar
from allocator.explain.causes.requests import pool_fact
from allocator.explain.node_status import Diagnosis
from allocator.explain.suggestions import Devices, closest, count_of, devices_in, look_alikes, values_of
from allocator.report import facts
from allocator.report.facts import names
from allocator.scheduler.claims import RESERVATION_LIMIT, PreFilterFailure
from allocator.scheduler.cycle import SchedulingCycle
from allocator.values.prose import agree, plural, sentences


def blocked_cause(blocked: PreFilterFailure, cycle: SchedulingCycle) -> FoundCause:
    name, cluster = blocked.name, cycle.cluster
    if isinstance(blocked.fact, facts.VolumeProblem):
        is_missing = blocked.fact.problem in ("absent", "lost", "deleted", "foreign")
        return FoundCause("VolumeNotFound" if is_missing else "VolumeUnbound", blocked.fact)
    if blocked.fact:
        return FoundCause("GangDoesNotFit", blocked.fact)
    match blocked.reason:
        case "gated":
            return FoundCause("SchedulingGated", facts.Gated(gates=name))
        case "no-class":
            meant, existing = "".join(closest(name, cluster.classes)), names(sorted(cluster.classes))
            fact = facts.ObjectMissing(
                kind="DeviceClass", name=name, user=blocked.request, meant=meant, existing=existing
            )
            return FoundCause("ClassNotFound", fact)
        case "no-template":
            meant = _meant(name, list(cluster.templates))
            fact = facts.ObjectMissing(kind="ResourceClaimTemplate", name=name, user=blocked.entry, meant=meant)
            return FoundCause("TemplateNotFound", fact)
        case "no-claim":
            meant = _meant(name, [key for key, c in cycle.state.claims.items() if not c.metadata.owner_references])
            return FoundCause(
                "ClaimNotFound", facts.ObjectMissing(kind="ResourceClaim", name=name, user=blocked.entry, meant=meant)
            )
        case "deleted" | "foreign":
            fact = facts.ObjectMissing(kind="ResourceClaim", name=name, user=blocked.entry, state=blocked.reason)
            return FoundCause("ClaimNotFound", fact)
        case "reserved":
            return FoundCause("ReservationLimit", facts.FullyReserved(claim=name, limit=RESERVATION_LIMIT))
    gate = "DRAPrioritizedList" if blocked.reason == "no-alternatives" else ""
    problem = "has subrequests" if gate else "is of an unknown type"
    text = f"request {blocked.request} {problem}"
    return FoundCause("FeatureDisabled" if gate else "UnsupportedRequest", facts.Refused(text=text, gate=gate))


def _meant(name: str, known: list[str]) -> str:
    """An object of nearly that name in the same namespace, else one of that name in another."""
    namespace, _, own = name.partition("/")
    near = closest(own, (each.partition("/")[2] for each in known if each.startswith(f"{namespace}/")))
    return f"{namespace}/{near[0]}" if near else next((each for each in known if each.endswith(f"/{own}")), "")


def fault_cause(diagnosis: Diagnosis, node: int) -> FoundCause:
    pending_claims, view = diagnosis.cycle.pending_claims(node), diagnosis.view(node)
    fault = diagnosis.cycle.devices(node).fault
    assert fault
    subrequest, constraint = fault.subrequest, fault.constraint
    if fault.kind == "selector" and subrequest:
        return FoundCause("SelectorError", selector_failure(diagnosis, node, subrequest, fault.position))
    if fault.kind == "derived" and subrequest and constraint:
        expression = subrequest.derived[constraint.text]
        failure = facts.SelectorFailure(
            request=diagnosis.label(node, subrequest),
            device_class="",
            expression=expression.text,
            device=view.device(fault.position).name,
            node=diagnosis.name(node),
            error=str(expression.derived_on(*view.locate(fault.position))),
            derived_attribute=constraint.text,
        )
        return FoundCause("SelectorError", failure)
    if fault.kind == "capacity" and subrequest:
        return FoundCause("UnsupportedRequest", facts.Refused(text=capacity_text(subrequest, view, fault.position)))
    if fault.kind == "expression" and constraint:
        fact = facts.ExpressionFailure(expression=constraint.text, node=diagnosis.name(node), error=fault.text)
        return FoundCause("SelectorError", fact)
    if fault.kind == "limit":
        open_ended = any(
            each.takes_all and each.claim == fault.claim for each in pending_claims.solver.compiled.subrequests
        )
        claim, all_on = pending_claims.claims[fault.claim].label, diagnosis.name(node) if open_ended else ""
        return FoundCause(
            "ResultLimit", facts.OverLimit(claim=claim, count=fault.count, limit=RESULT_LIMIT, all_on=all_on)
        )
    if fault.kind in ("all-pool", "invalid-pool") and subrequest:
        pool = view.pools[fault.pool] if fault.kind == "all-pool" else view.pool_at(fault.position)
        incomplete = fault.kind == "all-pool" and pool.status == "incomplete"
        broken = pool_fact(diagnosis, node, diagnosis.funnels(node)[subrequest], pool, incomplete, aborts=True)
        return FoundCause("PoolIncomplete" if incomplete else "PoolInvalid", broken)
    if fault.kind == "all-constraint" and subrequest and constraint:
        if not diagnosis.having(node, constraint, subrequest) >> fault.position & 1:
            return FoundCause(
                "AttributeMissing",
                absent_attribute(diagnosis, node, diagnosis.funnels(node)[subrequest], constraint, True),
            )
        return FoundCause("ConstraintUnsatisfied", unaligned(diagnosis, node, constraint))
    gate = subrequest.refusal.gate if subrequest and subrequest.refusal else ""
    gate = "DRAConsumableCapacity" if constraint and constraint.text else gate
    return FoundCause("FeatureDisabled" if gate else "UnsupportedRequest", facts.Refused(text=fault.text, gate=gate))


def reached_by(diagnosis: Diagnosis, subrequest: SubRequest, index: int) -> Devices:
    """The devices on which selector `index` of a request can come to run."""
    visible = devices_in((view, view.usable) for view in map(diagnosis.view, diagnosis.cycle.nodes))
    return {indexed: mask & chain(subrequest.selectors[:index], indexed).true for indexed, mask in visible.items()}


def missing_reference(subrequest: SubRequest, index: int, error: cel.EvalError) -> cel.Reference | None:
    program = subrequest.selectors[index].program
    return next((each for each in program.references if each.name == error.missing_key), None) if program else None


def selector_failure(diagnosis: Diagnosis, node: int, subrequest: SubRequest, position: int) -> facts.SelectorFailure:
    view = diagnosis.view(node)
    index, error = failing_selector(subrequest, view, position)
    selector, reference = subrequest.selectors[index], missing_reference(subrequest, index, error)
    reached = reached_by(diagnosis, subrequest, index) if reference else {}
    name = (reference.domain, reference.name) if reference else ("", "")
    alike = look_alikes(name, reached, capacity=reference.kind == "capacity") if reference else []
    return facts.SelectorFailure(
        request=diagnosis.label(node, subrequest),
        device_class=subrequest.device_class.name if index < subrequest.class_selectors else "",
        expression=selector.text,
        device=view.device(position).name,
        node=diagnosis.name(node),
        error=error.message,
        attribute="/".join(name) if reference else "",
        having=values_of(reference, reached).total(),
        reached=count_of(reached),
        look_alikes=tuple(map("/".join, alike)),
        rewrite=(reference and selector.program and selector.program.guarded(*name)) or "",
    )


@in_words.register
def _gated(fact: facts.Gated) -> Wording:
    return Wording(
        f"The pod is held back by scheduling gate {fact.gates}.",
        "The scheduler ignores it until the controller that set the gate removes it.",
    )


@in_words.register
def _missing(fact: facts.ObjectMissing) -> Wording:
    who = f"Request {fact.user}" if fact.kind == "DeviceClass" else f"The pod's claim {fact.user}"
    state = {"absent": "does not exist", "deleted": "is being deleted", "foreign": "was made for another pod"}[
        fact.state
    ]
    summary = f"{who} names {fact.kind} {fact.name}, which {state}"
    if fact.kind == "DeviceClass":
        known = (
            f"The cluster has {few(fact.existing, 6)}." if fact.existing.count else "The cluster has no DeviceClass."
        )
        return Wording(f"{summary}; did you mean {fact.meant}?" if fact.meant else f"{summary}.", known)
    silent = "The pod never reaches the scheduler's queue, so the scheduler reports nothing."
    if fact.meant.partition("/")[0] == fact.name.partition("/")[0]:
        return Wording(f"{summary}; did you mean {fact.meant}?", silent)
    elsewhere = fact.meant and f"{fact.meant} exists, but a pod can use only those of its own namespace."
    return Wording(f"{summary}.", sentences(elsewhere, silent))


@in_words.register
def _refused(fact: facts.Refused) -> Wording:
    return Wording(
        f"The scheduler refuses the claim: {fact.text}.", fact.gate and f"It needs the feature gate {fact.gate}."
    )


@in_words.register
def _reserved(fact: facts.FullyReserved) -> Wording:
    return Wording(
        f"Claim {fact.claim} is in use by {fact.limit} pods, the most that a claim can have.",
        "A further pod passes the scheduler's filters and then fails to bind.",
    )


@in_words.register
def _no_nodes(fact: facts.NoNodes) -> Wording:
    if fact.named:
        return Wording(f"spec.nodeName is {fact.named}, which is not among the nodes.")
    return Wording("There are no nodes.", "Include Nodes in the snapshot.")


@in_words.register
def _undecided(fact: facts.Undecided) -> Wording:
    where = f" on {few(fact.nodes)}" if fact.nodes.count else ""
    return Wording(f"The search reached its limit{where}, so it is not known whether this fits.")


@in_words.register
def _over_limit(fact: facts.OverLimit) -> Wording:
    why = fact.all_on and f"With allocationMode All, that is how many match on {fact.all_on}."
    return Wording(
        f"Claim {fact.claim} asks for {fact.count:,} devices, but a claim can hold at most {fact.limit}.",
        sentences(why, ABORTS, "Ask for fewer, or split the request over several claims."),
    )


@in_words.register
def _selector_failure(fact: facts.SelectorFailure) -> Wording:
    whose = f"DeviceClass {fact.device_class}" if fact.device_class else f"request {fact.request}"
    if fact.derived_attribute:
        advice = "It cannot answer that a value is absent, so leave such devices out with a selector."
        return Wording(
            f"Derived attribute {fact.derived_attribute} of {whose} fails on {fact.device} of {fact.node}: "
            f"{fact.error}.",
            sentences(f"Its expression is {code(fact.expression)}.", ABORTS, advice),
        )
    head = f"A selector of {whose} fails on {fact.device} of {fact.node}"
    if not fact.attribute:
        return Wording(f"{head}: {fact.error}.", sentences(f"The selector is {code(fact.expression)}.", ABORTS))
    share, verb = f"{fact.having:,}" if fact.having else "None", agree(fact.having or 1, "has", "have")
    return Wording(
        f"{head}, which has no {fact.attribute}.",
        sentences(
            f"{share} of the {plural(fact.reached, 'device')} that it can run on {verb} it.",
            not fact.having and similar(fact.look_alikes),
            ABORTS,
            fact.rewrite and f"With a guard it would skip such devices: {code(fact.rewrite, whole=True)}.",
        ),
    )


@in_words.register
def _expression_failure(fact: facts.ExpressionFailure) -> Wording:
    return Wording(f"The matchExpression {code(fact.expression)} fails on {fact.node}: {fact.error}.", ABORTS)
