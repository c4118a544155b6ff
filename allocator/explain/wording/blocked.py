"""Sentences for what ends an attempt outright."""

from __future__ import annotations

from allocator.explain import facts
from allocator.explain.wording.phrases import Told, code, few, sentences, similar, tell
from allocator.values.prose import agree, plural

ABORTS = "The scheduler then gives up on the pod, even if another node would fit."


@tell.register
def _gated(fact: facts.Gated) -> Told:
    return Told(
        f"The pod is held back by scheduling gate {fact.gates}.",
        "The scheduler ignores it until the controller that set the gate removes it.",
    )


@tell.register
def _missing(fact: facts.ObjectMissing) -> Told:
    who = f"Request {fact.user}" if fact.kind == "DeviceClass" else f"The pod's claim {fact.user}"
    state = {"absent": "does not exist", "deleted": "is being deleted", "foreign": "was made for another pod"}[
        fact.state
    ]
    summary = f"{who} names {fact.kind} {fact.name}, which {state}"
    if fact.kind == "DeviceClass":
        known = (
            f"The cluster has {few(fact.existing, 6)}." if fact.existing.count else "The cluster has no DeviceClass."
        )
        return Told(f"{summary}; did you mean {fact.meant}?" if fact.meant else f"{summary}.", known)
    silent = "The pod never reaches the scheduler's queue, so the scheduler reports nothing."
    if fact.meant.partition("/")[0] == fact.name.partition("/")[0]:
        return Told(f"{summary}; did you mean {fact.meant}?", silent)
    elsewhere = fact.meant and f"{fact.meant} exists, but a pod can use only those of its own namespace."
    return Told(f"{summary}.", sentences(elsewhere, silent))


@tell.register
def _refused(fact: facts.Refused) -> Told:
    return Told(
        f"The scheduler refuses the claim: {fact.text}.", fact.gate and f"It needs the feature gate {fact.gate}."
    )


@tell.register
def _reserved(fact: facts.FullyReserved) -> Told:
    return Told(
        f"Claim {fact.claim} is in use by {fact.limit} pods, the most that a claim can have.",
        "A further pod passes the scheduler's filters and then fails to bind.",
    )


@tell.register
def _no_nodes(fact: facts.NoNodes) -> Told:
    if fact.named:
        return Told(f"spec.nodeName is {fact.named}, which is not among the nodes.")
    return Told("There are no nodes.", "Include Nodes in the snapshot.")


@tell.register
def _undecided(fact: facts.Undecided) -> Told:
    where = f" on {few(fact.nodes)}" if fact.nodes.count else ""
    return Told(f"The search ran out of budget{where}, so it is not known whether this fits.")


@tell.register
def _over_limit(fact: facts.OverLimit) -> Told:
    why = fact.all_on and f"With allocationMode All, that is how many match on {fact.all_on}."
    return Told(
        f"Claim {fact.claim} asks for {fact.count:,} devices, but a claim can hold at most {fact.limit}.",
        sentences(why, ABORTS, "Ask for fewer, or split the request over several claims."),
    )


@tell.register
def _selector_failure(fact: facts.SelectorFailure) -> Told:
    whose = f"DeviceClass {fact.device_class}" if fact.device_class else f"request {fact.request}"
    head = f"A selector of {whose} fails on {fact.device} of {fact.node}"
    if not fact.attribute:
        return Told(f"{head}: {fact.error}.", sentences(f"The selector is {code(fact.expression)}.", ABORTS))
    share, verb = f"{fact.having:,}" if fact.having else "None", agree(fact.having or 1, "has", "have")
    return Told(
        f"{head}, which has no {fact.attribute}.",
        sentences(
            f"{share} of the {plural(fact.reached, 'device')} that it can run on {verb} it.",
            not fact.having and similar(fact.look_alikes),
            ABORTS,
            fact.rewrite and f"With a guard it would skip such devices: {code(fact.rewrite, whole=True)}.",
        ),
    )


@tell.register
def _expression_failure(fact: facts.ExpressionFailure) -> Told:
    return Told(f"The matchExpression {code(fact.expression)} fails on {fact.node}: {fact.error}.", ABORTS)
