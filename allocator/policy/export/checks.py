"""What an exported policy demands of the pods that its rules match."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from allocator.kube.placement import Toleration
from allocator.policy.constraints import SELECTOR, Limits
from allocator.policy.export.rules import AUTOMATIC, has_label, seconds, toleration_is
from allocator.policy.export.text import FALSE, TRUE, all_of, any_of, one_of
from allocator.policy.export.views import Views
from allocator.policy.model import Policy, TolerationEntry
from allocator.policy.wording import any_of as alternatives
from allocator.policy.wording import toleration_text
from allocator.values.prose import listed

_FIELDS = {
    "namespaceSelector": "metadata.namespace",
    "podSelector": "metadata.labels",
    "subjects": "its service account or the requester",
    "rbacUse": "its service account or the requester",
    "schedulerNames": "spec.schedulerName",
    "priorityClassNames": "spec.priorityClassName",
    "tolerations": "spec.tolerations",
    "nodeSelectors": "spec.nodeSelector",
    "nodeAffinities": "spec.affinity.nodeAffinity",
    "podAffinities": "spec.affinity.podAffinity",
    "podAntiAffinities": "spec.affinity.podAntiAffinity",
    "crossNamespaceAffinity": "spec.affinity",
}


class Validation(NamedTuple):
    """One validation of a ValidatingAdmissionPolicy. `why` is said of a pod for which the expression is false."""

    expression: str
    why: str


def demands(policy: Policy, view: Views) -> list[Validation]:
    if policy.type == "deny":
        clauses = [f"rule {name} matches {_FIELDS.get(name, 'the pod')}" for name in policy.rules.given()]
        return [Validation(FALSE, listed(clauses, 15) or "it has no rules, so it matches every pod")]
    limits = Limits(policy, view.default_class)
    found = [*_required(limits, view), *_allowed(limits, view)]
    # A constraint that restricts nothing is still unknown where its condition fails.
    return found or ([Validation(TRUE, "its condition fails")] if policy.rules.condition else [])


def _required(limits: Limits, view: Views) -> Iterator[Validation]:
    for slot, values in limits.required.items():
        own = view(slot.field)
        holds = has_label(own, slot.key, values or None) if slot.field == SELECTOR else one_of(own, values)
        wanted = alternatives(values) if values else "set"
        yield Validation(holds, f"{slot.path} violates required.{slot.field}s (it must be {wanted})")


def _allowed(limits: Limits, view: Views) -> Iterator[Validation]:
    allowed = limits.policy.allowed
    for slot, unset in limits.unset.items():
        if (names := limits.allowed[slot]) is not None:
            wanted = f"may only be {alternatives(names)}" if names else "may not be set"
            why = f"{slot.path} violates allowed.{slot.field}s (it {wanted})"
            yield Validation(one_of(view(slot.field), (*names, unset)), why)
    if allowed.node_selectors is not None:
        own = view(SELECTOR)
        keys = sorted((slot.key, values) for slot, values in limits.allowed.items() if slot.field == SELECTOR)
        fits = [all_of([one_of("k", [k]), TRUE if v is None else one_of(f"{own}[k]", v)]) for k, v in keys]
        texts = [key if values is None else f"{key}={'|'.join(values)}" for key, values in keys if values != ()]
        yield Validation(f"{own}.all(k, {any_of(fits)})", _only("spec.nodeSelector", "nodeSelectors", texts))
    if allowed.tolerations is not None:
        defaults = limits.policy.default.tolerations
        fits = [AUTOMATIC, *map(_fits, allowed.tolerations), *map(_equals, defaults)]
        texts = [*map(toleration_text, allowed.tolerations), *map(toleration_text, defaults)]
        yield Validation(
            f"{view('tolerations')}.all(t, {any_of(fits)})", _only("spec.tolerations", "tolerations", texts)
        )


def _only(path: str, rule: str, texts: list[str]) -> str:
    return f"{path} violates allowed.{rule} (it {f'may only have {listed(texts, 5)}' if texts else 'may not be set'})"


def _fits(entry: TolerationEntry) -> str:
    given = {"key": entry.key, "operator": entry.operator, "effect": entry.effect}
    named = {name: [value] for name, value in given.items() if value}
    return toleration_is(**named, value=entry.values, tolerationSeconds=seconds(entry))


def _equals(own: Toleration) -> str:
    time = "" if own.toleration_seconds is None else str(own.toleration_seconds)
    return toleration_is(
        key=[own.key], operator=[own.operator], value=[own.value], effect=[own.effect], tolerationSeconds=[time]
    )
