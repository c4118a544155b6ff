"""A ValidatingAdmissionPolicy and its binding."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Sequence

from allocator.kube.paths import Raw
from allocator.kube.validation.names import dns_subdomain
from allocator.policy.export.checks import Validation, demands
from allocator.policy.export.rules import matching
from allocator.policy.export.text import FALSE, any_of
from allocator.policy.export.views import Views
from allocator.policy.model import Policy

API_VERSION = "admissionregistration.k8s.io/v1"
MANAGED = {"app.kubernetes.io/managed-by": "dra-portal"}
NO_MATCH = "dra-portal.no-match"
_ACTIONS = {"enforce": ["Deny"], "warn": ["Warn", "Audit"], "audit": ["Audit"]}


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
        # With `||`, a pod that meets the demand would hide that the rules are unknown.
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
