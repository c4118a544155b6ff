"""Sentences for requests and constraints that cannot hold together."""

from __future__ import annotations

from allocator.explain import facts
from allocator.explain.wording.blocked import ABORTS
from allocator.explain.wording.phrases import Told, code, few, sentences, similar, tell
from allocator.values.prose import agree, listed, plural

_UNPROVEN = "The budget ended before this set could be narrowed further."


@tell.register
def _absent(fact: facts.AttributeAbsent) -> Told:
    who = f"{few(fact.lacking)} on {fact.node} {agree(fact.lacking.count, 'does', 'do')} not have it"
    summary = (
        f"A {fact.constraint} constraint needs {fact.attribute} on the devices of request {fact.request}, but {who}."
    )
    left = (
        fact.have
        and not fact.takes_all
        and f"Only {fact.have} of the {fact.need} needed {agree(fact.have, 'does', 'do')}."
    )
    alike = (
        similar(fact.look_alikes) and f"There is {listed(fact.look_alikes)}, but a constraint compares one name only."
    )
    return Told(summary, sentences(left, alike, fact.aborts and ABORTS))


@tell.register
def _competing(fact: facts.Competing) -> Told:
    who, total = listed(side.request for side in fact.sides), sum(side.need for side in fact.sides)
    head = f"Requests {who} each fit alone, but together they need {total} devices"
    if fact.contested:
        summary = f"Requests {who} each fit alone, but together they run out of {fact.contested} on {fact.node}."
    elif fact.available < total:
        summary = f"{head} and {fact.node} has only {fact.available} free for them."
    else:
        summary = f"{head}, and {fact.node} cannot give each its own."
    each = listed(map(_wants, fact.sides), 4)
    left = fact.contested and f"{fact.contested_left} of it is left."
    held = fact.holders.count and f"Other matching devices are in use by {few(fact.holders)}."
    return Told(summary, sentences(left, f"Request {each}.", held, not fact.minimal and _UNPROVEN))


@tell.register
def _unaligned(fact: facts.Unaligned) -> Told:
    rule, count = fact.constraints[0], len(fact.constraints)
    who = f"{agree(len(rule.requests), 'Request', 'Requests')} {listed(rule.requests)}"
    total, verb = sum(side.need for side in fact.sides), agree(len(rule.requests), "needs", "need")
    ties = dict.fromkeys("+".join(each.requests) for each in fact.constraints)
    if fact.reason == "unsettled":
        summary = f"No choice of the free devices on {fact.node} meets the constraints on {_subjects(fact)}."
    elif count > 1:
        demand = f"The {count} constraints on {_subjects(fact)} cannot all hold on {fact.node}"
        summary = (
            f"{demand} with the devices that are free."
            if fact.reason == "taken"
            else f"{demand}, even with all devices free."
        )
    elif rule.kind == "matchExpression":
        free = "free " * (fact.reason == "taken")
        summary = f"No choice of {free}devices on {fact.node} makes {code(rule.text)} true."
    else:
        same = rule.kind == "matchAttribute"
        demand = (
            f"{who} {verb} {plural(total, 'device')} with {'the same' if same else 'different values of'} {rule.text}"
        )
        why = {
            "never-meet": f"on {fact.node} their values never meet",
            "taken": f"on {fact.node} the devices that {'line up' if same else 'would do'} are taken",
            "too-few": f"no value has that many on {fact.node}" if same else f"{fact.node} has too few values",
        }[fact.reason]
        summary = f"{demand}, but {why}."
    return Told(
        summary,
        sentences(
            len(ties) > 1 and f"They tie {listed(ties, 4)}.",
            *(_side(side, fact, rule) for side in fact.sides[:3] if rule.kind != "matchExpression"),
            fact.holders.count and f"Devices that would do are held by {few(fact.holders)}.",
            fact.tainted and f"{plural(fact.tainted, 'tainted device')} {agree(fact.tainted, 'is', 'are')} left out.",
            fact.aborts and f"With allocationMode All, that is an error. {ABORTS}",
            not (fact.minimal or fact.aborts) and _UNPROVEN,
        ),
    )


def _wants(side: facts.Side) -> str:
    devices = f"{side.need} of {plural(side.free, 'free device')}"
    return f"{side.request} needs {f'{side.capacity} on ' if side.capacity else ''}{devices}"


def _subjects(fact: facts.Unaligned) -> str:
    return listed(dict.fromkeys(code(r.text) if r.kind == "matchExpression" else r.text for r in fact.constraints))


def _side(side: facts.Side, fact: facts.Unaligned, rule: facts.Rule) -> str:
    values = (each.value if each.devices == 1 else f"{each.value} ({each.devices})" for each in side.values)
    which = "free devices" if fact.reason == "taken" else "devices"
    name = f"{rule.text.rpartition('/')[2]} " * (len(fact.constraints) > 1)
    return f"The {which} for {side.request} have {name}{listed(values, 8, total=side.value_count) or 'no value'}."
