"""What is probably not meant in policies that load, such as a policy that an earlier one always decides before."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from msgspec.structs import replace

from allocator.kube.labels import satisfies
from allocator.kube.meta import LabelSelector, LabelSelectorRequirement
from allocator.kube.paths import text_at
from allocator.kube.validation.names import dns_subdomain
from allocator.policy.model import Allowed, DeviceRule, Policy, Rules, Sections, TolerationEntry
from allocator.policy.reading.fields import TOLERATION_OPERATORS
from allocator.policy.reading.resource import LEGACY_VERSION
from allocator.policy.sets import PolicySet
from allocator.policy.settings import Settings

_ANY_OTHER = "\0"
_BYPASSABLE = ("tolerations", "nodeSelectors", "nodeAffinities")


def requirements(selector: LabelSelector) -> list[LabelSelectorRequirement]:
    """The selector with its `matchLabels` written as `In`."""
    pairs = selector.match_labels.items()
    as_in = (LabelSelectorRequirement(key=key, operator="In", values=(value,)) for key, value in pairs)
    return [*as_in, *selector.match_expressions]


def contradicted_key(selector: LabelSelector) -> str | None:
    """A key for which no value will do, nor its absence."""
    own = requirements(selector)
    return next((each.key for each in own if not list(_possible(own, each))), None)


def implies(narrow: LabelSelector, wide: LabelSelector) -> bool:
    own = requirements(narrow)
    return all(satisfies(value, each) for each in requirements(wide) for value in _possible(own, each))


def _possible(own: list[LabelSelectorRequirement], asked: LabelSelectorRequirement) -> Iterator[str | None]:
    """The values that `own` leaves for a key. Those that nothing names are all alike, so one stands for them."""
    same = [each for each in own if each.key == asked.key]
    values = {None, _ANY_OTHER, *asked.values, *(value for each in same for value in each.values)}
    return (value for value in values if all(satisfies(value, each) for each in same))


def shadows(policies: PolicySet, settings: Settings) -> Iterator[Policy | None]:
    """For each policy, the first before it that provably decides every pod that it matches."""
    deciding: list[tuple[Policy, dict[str, object]]] = []
    for policy in policies:
        own = policy.rules.given()
        covering = (
            earlier
            for earlier, rules in deciding
            if rules.keys() <= own.keys() and all(_implied(name, own[name], rule) for name, rule in rules.items())
        )
        yield None if any(never_matches(policy.rules)) else next(covering, None)
        if ends_walk(policy, settings):
            deciding.append((policy, own))


def ends_walk(policy: Policy, settings: Settings) -> bool:
    """Whether a pod that matches goes no further."""
    if policy.type == "allow" and policy.team and settings.no_match_action == "deny":
        return False
    return policy.enforced and policy.type != "constraint"


def _implied(name: str, narrow: Any, wide: Any) -> bool:
    if name == "rbacUse":  # Each policy has grants of its own.
        return False
    if name == "condition":
        return bool(narrow.text == wide.text)
    if isinstance(wide, LabelSelector):
        return implies(narrow, wide)
    if name in ("schedulerNames", "priorityClassNames", "subjects"):
        return set(narrow) <= set(wide)
    if isinstance(wide, Sections):
        parts = ("required", "preferred", "either")
        return all(_has_all(getattr(narrow, part), getattr(wide, part)) for part in parts)
    if isinstance(wide, DeviceRule):
        return bool(narrow.min_count >= wide.min_count and replace(narrow, min_count=wide.min_count) == wide)
    return _has_all(narrow, wide) if isinstance(wide, tuple) else bool(narrow == wide)


def _has_all(narrow: tuple[object, ...] | None, wide: tuple[object, ...] | None) -> bool:
    if wide is None or narrow == wide:
        return True
    return bool(narrow and wide and set(wide) <= set(narrow))


class Lint(NamedTuple):
    """A warning about a policy. `path` is in the canonical object."""

    code: str
    path: str
    message: str


def lints(policy: Policy, settings: Settings, written: Any = None) -> list[Lint]:
    """`written` is the object before it was made canonical, if that is at hand."""
    return [*never_matches(policy.rules), *_of_scope(policy), *_of_effect(policy, settings), *_of_form(policy, written)]


def never_matches(rules: Rules) -> Iterator[Lint]:
    for name, rule in rules.given().items():
        if why := _impossible(name, rule):
            yield Lint("NeverMatches", f"spec.rules.{name}", f"No pod can match: {why}.")


def _impossible(name: str, rule: Any) -> str | None:
    if isinstance(rule, LabelSelector) and (key := contradicted_key(rule)):
        return f"the requirements on `{key}` exclude each other"
    if name == "tolerations":
        return next(filter(None, map(_impossible_toleration, rule)), None)
    if name == "nodeSelectors":
        first: dict[str, str] = {}
        for key, value in rule:
            if value and first.setdefault(key, value) != value:
                return f"`{key}` cannot be both `{first[key]}` and `{value}`; write one policy for each"
    if isinstance(rule, Sections):
        entries = [entry for section in (rule.required, rule.preferred, rule.either) for entry in section or ()]
        if any(each.operator == "Nin" for entry in entries for each in getattr(entry, "match_expressions", [entry])):
            return "there is no operator `Nin`; write `NotIn`"
        if entries and (rule.either == () or rule.required == rule.preferred == ()):
            return "the rule asks both for a term and for there to be none"
    return None


def _impossible_toleration(entry: TolerationEntry) -> str | None:
    operator, values = entry.operator or "Equal", entry.values or ("",)
    if operator not in TOLERATION_OPERATORS:
        return f"a pod's toleration has no operator `{operator}`"
    if len(values) > 1:
        return "a pod's toleration has one value, not a list"
    if operator == "Exists" and values != ("",):
        return "a toleration with operator `Exists` has no value"
    if not entry.key and operator != "Exists":
        return "a toleration without a key has operator `Exists`, and nothing here is a wildcard"
    if entry.toleration_seconds is not None and entry.effect != "NoExecute":
        return "only a toleration with effect `NoExecute` has `tolerationSeconds`"
    return None


def _of_scope(policy: Policy) -> Iterator[Lint]:
    rules = policy.rules
    if policy.type != "constraint" and not rules.given():
        verb = "allows" if policy.type == "allow" else "denies"
        yield Lint("CatchAll", "spec.rules", f"It has no rules, so it {verb} every pod that gets as far as it.")
    scoped = rules.namespace_selector or rules.subjects or rules.rbac_use
    if policy.type == "allow" and rules.pod_selector and not scoped:
        message = "Anyone can give a pod these labels; add a `namespaceSelector`, `subjects` or `rbacUse`."
        yield Lint("SelfService", "spec.rules.podSelector", message)
    if rules.rbac_use and policy.type != "allow":
        message = "A role with wildcards grants `use` on every policy, so this also applies to cluster admins."
        yield Lint("UseOnDeny", "spec.rules.rbacUse", message)
    if policy.type == "deny":
        for name in rules.given():
            if name in _BYPASSABLE:
                message = "A pod can say the same in other words and pass; use `reachableNodes`, or `allowed`."
                yield Lint("Bypassable", f"spec.rules.{name}", message)


def _of_effect(policy: Policy, settings: Settings) -> Iterator[Lint]:
    if policy.type == "allow" and policy.priority == "default":
        if settings.no_match_action == "allow":
            message = "Every deny and constraint comes before it, and a pod that nothing decides is allowed anyway."
            yield Lint("NoEffect", "spec.action", message)
        elif policy.team:
            yield Lint("NoEffect", "spec.action", "A team's allow does not count while `noMatchAction` is deny.")
    if policy.type == "constraint" and not policy.fills and policy.allowed == Allowed():
        yield Lint("NoEffect", "spec", 'An empty list restricts nothing; write `[""]` to permit nothing.')


def _of_form(policy: Policy, written: Any) -> Iterator[Lint]:
    if fault := dns_subdomain(policy.name):
        yield Lint("NameNotDNS", "metadata.name", f"To Kubernetes, `{policy.name}` {fault}.")
    if text_at(written, "apiVersion") == LEGACY_VERSION:
        message = "This draft forbade the fields that a policy did not mention. They are no longer forbidden."
        yield Lint("LegacyDraft", "apiVersion", message)
    if text_at(written, "metadata", "namespace"):
        message = "A policy is cluster-wide, so its namespace is dropped; use a `namespaceSelector` to limit it."
        yield Lint("NamespaceIgnored", "metadata.namespace", message)
