"""Writing CEL, and the variables through which it reads a pod. Whatever a user wrote goes through `literal`."""

from collections.abc import Iterable

from allocator.policy.model import DEFAULT_SCHEDULER, PREFERRED, REQUIRED

TRUE, FALSE = "true", "false"
_SPEC = "object.spec"
_TOLERATION = {"key": "", "operator": "Equal", "value": "", "effect": "", "tolerationSeconds": ""}


def literal(text: str) -> str:
    return f"'{''.join(map(_escaped, text))}'"


def _escaped(character: str) -> str:
    if character in "\\'":
        return f"\\{character}"
    return character if " " <= character <= "~" else f"\\U{ord(character):08x}"


def one_of(value: str, texts: Iterable[str]) -> str:
    written = [literal(each) for each in dict.fromkeys(texts)]
    if len(written) < 2:
        return f"{value} == {written[0]}" if written else FALSE
    return f"{value} in [{', '.join(written)}]"


def all_of(parts: Iterable[str]) -> str:
    """No part may have a `||` or `?:` outside brackets, and neither has the result."""
    kept = [part for part in dict.fromkeys(parts) if part != TRUE]
    return FALSE if FALSE in kept else " && ".join(kept) or TRUE


def any_of(parts: Iterable[str]) -> str:
    kept = [part for part in dict.fromkeys(parts) if part != FALSE]
    if TRUE in kept or not kept:
        return TRUE if kept else FALSE
    return kept[0] if len(kept) == 1 else f"({' || '.join(kept)})"


def negated(part: str) -> str:
    return {TRUE: FALSE, FALSE: TRUE}.get(part, f"!({part})")


def field(owner: str, path: str, otherwise: str, then: str = "") -> str:
    """The field at a dotted path, followed by `then`, or `otherwise` if any step is absent."""
    steps = path.split(".")
    present = all_of(f"has({owner}.{'.'.join(steps[:end])})" for end in range(1, len(steps) + 1))
    return f"{present} ? {owner}.{path}{then} : {otherwise}"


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
