"""The variables through which exported rules read a pod. None of them can fail for an absent field."""

from __future__ import annotations

from allocator.policy.export.text import field, literal
from allocator.policy.model import DEFAULT_SCHEDULER, PREFERRED, REQUIRED

_SPEC = "object.spec"
_TOLERATION = {"key": "", "operator": "Equal", "value": "", "effect": "", "tolerationSeconds": ""}


class Views:
    """The variables that exported expressions use, each after those that it reads."""

    def __init__(self, default_class: str) -> None:
        self.default_class = default_class
        self.used: dict[str, str] = {}

    def __call__(self, name: str) -> str:
        return self.define(name, self.used.get(name) or self._expression(name))

    def define(self, name: str, expression: str) -> str:
        self.used.setdefault(name, expression)
        return f"variables.{name}"

    def _expression(self, name: str) -> str:
        if name == "priorityClassName":
            return field(_SPEC, name, literal(self.default_class))
        if name == "users":
            account = f"'system:serviceaccount:' + request.namespace + ':' + {self('account')}"
            return f"[{self('requester')}, {account}]"
        if name == "groups":
            own = "['system:serviceaccounts', 'system:serviceaccounts:' + request.namespace, 'system:authenticated']"
            return f"{self('requesterGroups')} + {own}"
        return _FIXED[name]


def _tolerations() -> str:
    """As maps of strings with every key. No `tolerationSeconds` is the empty string."""
    pairs = (f"'{name}': has(t.{name}) ? string(t.{name}) : '{unset}'" for name, unset in _TOLERATION.items())
    return field(_SPEC, "tolerations", "[]", f".map(t, {{{', '.join(pairs)}}})")


def _terms(name: str, required: str, preferred: str) -> dict[str, str]:
    return {
        f"{name}Required": field(_SPEC, f"affinity.{name}.{REQUIRED}{required}", "[]"),
        f"{name}Preferred": field(_SPEC, f"affinity.{name}.{PREFERRED}", "[]", f".map(p, p.{preferred})"),
    }


_FIXED = {
    "labels": field("object.metadata", "labels", "{}"),
    "namespaceLabels": field("namespaceObject.metadata", "labels", "{}"),
    "account": f"string({field(_SPEC, 'serviceAccountName', literal('default'))})",
    "requester": field("request.userInfo", "username", "''"),
    "requesterGroups": field("request.userInfo", "groups", "[]"),
    "schedulerName": field(_SPEC, "schedulerName", literal(DEFAULT_SCHEDULER)),
    "nodeSelector": field(_SPEC, "nodeSelector", "{}"),
    "tolerations": _tolerations(),
    **_terms("nodeAffinity", ".nodeSelectorTerms", "preference"),
    **_terms("podAffinity", "", "podAffinityTerm"),
    **_terms("podAntiAffinity", "", "podAffinityTerm"),
}
