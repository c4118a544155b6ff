"""A ValidatingAdmissionPolicy and its binding."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from allocator.kube.paths import Raw
from allocator.kube.placement import Toleration
from allocator.kube.validation.names import dns_subdomain
from allocator.policy.constraints import SELECTOR, Limits
from allocator.policy.export.rules import AUTOMATIC, has_label, matching, seconds, toleration_is
from allocator.policy.export.text import FALSE, TRUE, Views, all_of, any_of, one_of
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
API_VERSION = "admissionregistration.k8s.io/v1"
MANAGED = {"app.kubernetes.io/managed-by": "dra-portal"}
NO_MATCH = "dra-portal.no-match"
_ACTIONS = {"enforce": ["Deny"], "warn": ["Warn", "Audit"], "audit": ["Audit"]}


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


def object_name(policy: Policy, shared: bool) -> str:
    """The prefix keeps a policy from replacing an object that is not ours.

    A name that has to change, or that a team's policy has `shared` with another, gets a digest, and a dot in the
    prefix so that no plain name can equal it. Neither depends on the other policies' order.
    """
    plain = f"dra-portal-{policy.name}"
    if not dns_subdomain(plain) and not (shared and policy.team):
        return plain
    digest = hashlib.sha256(f"{policy.name}/{policy.team * shared}".encode(errors="replace")).hexdigest()[:16]
    words = re.sub("[^a-z0-9]+", "-", policy.name.lower())[:200].strip("-")
    return f"dra-portal.{words or 'policy'}-{digest}"


def pods(*operations: str) -> Raw:
    return {"apiGroups": [""], "apiVersions": ["v1"], "operations": list(operations), "resources": ["pods"]}


def one_line(text: str) -> str:
    return "".join(each if each.isprintable() else " " for each in text)


def for_policy(name: str, policy: Policy, allows: Sequence[Policy], view: Views, lenient: bool) -> list[Raw]:
    """`allows` exempt a pod from it. If it is `lenient`, an expression that fails admits the pod."""
    matches = view.define("matches", matching(policy, view))
    wanted, exempt = demands(policy, view), _exempt(allows, view)
    verb = "denies" if policy.enforced else "would deny"
    validations = [
        # With `||`, a pod that passes the validation would hide that the rules are unknown.
        Validation(any_of([f"!{matches}" if holds == FALSE else f"({matches} ? {holds} : true)", exempt]), why)
        for holds, why in wanted
    ]
    messages = [Validation(holds, f"Policy {policy.name} {verb} the pod: {why}.") for holds, why in validations]
    return _pair(name, messages, view, policy.enforcement, lenient, {"dra-portal.io/policy": policy.name})


def for_no_match(allows: Sequence[Policy], view: Views) -> list[Raw]:
    demand = Validation(_exempt(allows, view), "No policy allows the pod, and noMatchAction is deny.")
    return _pair(NO_MATCH, [demand], view, "enforce", False, {})


def _exempt(allows: Sequence[Policy], view: Views) -> str:
    """A variable for each allow, since each expression has a cost limit of its own."""
    names = [
        view.define(f"allow{number}_{re.sub('[^A-Za-z0-9]+', '_', allow.name)[:40].strip('_')}", matching(allow, view))
        for number, allow in enumerate(allows, 1)
    ]
    return view.define("exempt", any_of(names)) if names else FALSE


def _pair(name: str, checks: list[Validation], view: Views, enforcement: str, lenient: bool, notes: Raw) -> list[Raw]:
    def whole(kind: str, spec: Raw) -> Raw:
        metadata = {"name": name, "labels": dict(MANAGED)} | ({"annotations": dict(notes)} if notes else {})
        return {"apiVersion": API_VERSION, "kind": kind, "metadata": metadata, "spec": spec}

    variables = [{"name": key, "expression": text} for key, text in view.used.items()]
    spec = {
        "failurePolicy": "Ignore" if lenient else "Fail",
        "matchConstraints": {"resourceRules": [pods("CREATE")]},
        **({"variables": variables} if variables else {}),
        "validations": [{"expression": text, "message": one_line(why), "reason": "Forbidden"} for text, why in checks],
    }
    binding = {"policyName": name, "validationActions": list(_ACTIONS[enforcement])}
    return [whole("ValidatingAdmissionPolicy", spec), whole("ValidatingAdmissionPolicyBinding", binding)]
