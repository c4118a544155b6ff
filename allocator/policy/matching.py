"""The rules that compare what a pod says with what a policy says.

Each function here takes a rule and gives its test. A test sees only the part of the pod that its rule is about.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

from allocator.kube.labels import satisfies, selector_text, selects
from allocator.kube.meta import LabelSelector, LabelSelectorRequirement
from allocator.kube.placement import (
    Affinity,
    NodeAffinity,
    NodeSelectorRequirement,
    PodAffinity,
    PodAffinityTerm,
    Toleration,
)
from allocator.policy.admission_request import Origin
from allocator.policy.cluster_info import ClusterInfo
from allocator.policy.identity import Grant
from allocator.policy.lints import requirements
from allocator.policy.model import NAME_LABEL, PREFERRED, REQUIRED, Principal, Sections, TermEntry, TolerationEntry
from allocator.policy.outcomes import FALSE, HIDDEN, TRUE, UNKNOWN, Check, Test
from allocator.policy.wording import entry_text, pair_text, principal_text, toleration_text
from allocator.values.prose import listed

_ACCOUNT = "spec.serviceAccountName"
NO_REQUESTER = Check(HIDDEN, "request.userInfo", "a snapshot does not say who created the pod")
T = TypeVar("T")
_AUTOMATIC = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")


def subjects_test(principals: Sequence[Principal]) -> Test:
    no = Check(FALSE, _ACCOUNT, "neither its service account nor the requester is listed")
    return lambda origin: _comes_from(origin, principals, "is listed") or _unseen(origin, principals) or no


def use_test(policy: str, around: ClusterInfo) -> Test:
    if around.grants is None:
        return lambda _: Check(UNKNOWN, _ACCOUNT, "the snapshot has no RBAC objects")
    grants = [grant for grant in around.grants if grant.policies is None or policy in grant.policies]
    grants.sort(key=lambda grant: not grant.certain)

    def check(origin: Origin) -> Check:
        here = [grant for grant in grants if grant.namespace in ("", origin.namespace)]
        found = next(filter(None, (_granted(origin, grant) for grant in here)), None)
        unseen = _unseen(origin, [principal for grant in here for principal in grant.principals])
        return found or unseen or Check(FALSE, _ACCOUNT, "neither its service account nor the requester may use it")

    return check


def _granted(origin: Origin, grant: Grant) -> Check | None:
    found = _comes_from(origin, grant.principals, f"may use it through {grant.binding}")
    if found and not grant.certain:
        return Check(UNKNOWN, found.field, f"the role of {grant.binding} is not in the snapshot")
    return found


def _comes_from(origin: Origin, principals: Sequence[Principal], ending: str) -> Check | None:
    for field, identity in (_ACCOUNT, origin.account), ("request.userInfo", origin.requester):
        if identity:
            for principal in filter(identity.is_, principals):
                return Check(TRUE, field, f"{principal_text(principal)} {ending}")
    return None


def _unseen(origin: Origin, principals: Sequence[Principal]) -> Check | None:
    if origin.unseen is None:
        return NO_REQUESTER if principals else None
    return NO_REQUESTER if any(each.is_(principal) for each in origin.unseen for principal in principals) else None


def is_automatic(toleration: Toleration) -> bool:
    return (
        toleration.key in _AUTOMATIC
        and (toleration.operator, toleration.effect) == ("Exists", "NoExecute")
        and toleration.toleration_seconds is not None
    )


def namespace_test(selector: LabelSelector) -> Test:
    field, text, each = "metadata.namespace", selector_text(selector), requirements(selector)

    def check(namespace: tuple[str, Iterable[tuple[str, str]] | None]) -> Check:
        name, labels = namespace
        if labels is not None:
            holds = selects(selector, dict(labels))
        else:
            holds = all(satisfies(name, one) for one in each if one.key == NAME_LABEL)
            if holds and any(one.key != NAME_LABEL for one in each):
                return Check(UNKNOWN, field, f"namespace {name} is not in the snapshot")
        return Check(TRUE, field, f"namespace {name} is selected") if holds else outside

    outside = Check(FALSE, field, f"its namespace is not selected by {text}")
    return check


def labels_test(selector: LabelSelector) -> Test:
    text = selector_text(selector)
    yes, no = Check(TRUE, "metadata.labels", f"it has {text}"), Check(FALSE, "metadata.labels", f"it lacks {text}")
    return lambda labels: yes if selects(selector, labels) else no


def names_test(names: Collection[str], field: str, unset: str) -> Test:
    """`unset` is what the API server puts in the field when it is empty."""
    listed_names = {name or unset for name in names}
    return lambda name: Check(
        TRUE if (name or unset) in listed_names else FALSE, field, f"it is {name or unset or 'unset'}"
    )


def priority_class_test(names: Collection[str], around: ClusterInfo) -> Test:
    field = "spec.priorityClassName"
    test = names_test(names, field, around.default_class)
    if "" not in names or "PriorityClass" not in around.missing_kinds:
        return test
    unknown = Check(UNKNOWN, field, "the default PriorityClass is not in the snapshot")
    return lambda name: test(name) if name in names else unknown


def every(
    entries: Sequence[T],
    found: Callable[[T, Any], bool],
    unset: Callable[[Any], bool],
    field: str,
    text: Callable[[T], str],
) -> Test:
    """Every entry must be found. With no entries, which is `[""]`, the field must be unset."""
    if not entries:
        empty, used = Check(TRUE, field, "it is unset"), Check(FALSE, field, "it is set")
        return lambda part: empty if unset(part) else used
    yes = Check(TRUE, field, f"it has {listed(map(text, entries))}")
    lacking = [(entry, Check(FALSE, field, f"it lacks {text(entry)}")) for entry in entries]

    def check(part: Any) -> Check:
        for entry, no in lacking:
            if not found(entry, part):
                return no
        return yes

    return check


def tolerations_test(entries: Sequence[TolerationEntry]) -> Test:
    return every(entries, _tolerates, lambda own: all(map(is_automatic, own)), "spec.tolerations", toleration_text)


def _tolerates(entry: TolerationEntry, tolerations: Iterable[Toleration]) -> bool:
    return any(
        entry.key == own.key
        and (entry.operator or "Equal", entry.values or ("",), entry.effect) == (own.operator, (own.value,), own.effect)
        and entry.toleration_seconds in (None, own.toleration_seconds)
        for own in tolerations
    )


def selectors_test(pairs: Sequence[tuple[str, str]]) -> Test:
    def found(pair: tuple[str, str], own: dict[str, str]) -> bool:
        return own.get(pair[0]) == pair[1] if pair[1] else pair[0] in own

    return every(pairs, found, lambda own: not own, "spec.nodeSelector", pair_text)


class Term(NamedTuple):
    """A term of any of the three affinities."""

    topology_key: str
    expressions: tuple[LabelSelectorRequirement | NodeSelectorRequirement, ...]


class AffinityTerms(NamedTuple):
    required: tuple[Term, ...]
    preferred: tuple[Term, ...]


def node_terms(affinity: NodeAffinity) -> AffinityTerms:
    required = affinity.required_during_scheduling_ignored_during_execution
    preferred = affinity.preferred_during_scheduling_ignored_during_execution
    return AffinityTerms(
        tuple([Term("", term.match_expressions) for term in required.node_selector_terms]) if required else (),
        tuple([Term("", each.preference.match_expressions) for each in preferred]),
    )


def pod_terms(affinity: PodAffinity) -> AffinityTerms:
    return AffinityTerms(
        tuple(map(_term, affinity.required_during_scheduling_ignored_during_execution)),
        tuple([_term(e.pod_affinity_term) for e in affinity.preferred_during_scheduling_ignored_during_execution]),
    )


def _term(term: PodAffinityTerm) -> Term:
    return Term(term.topology_key, tuple(requirements(term.label_selector)) if term.label_selector else ())


def affinity_test(rule: Sections[Any], name: str) -> Test:
    field = f"spec.affinity.{name}"
    sections = (rule.required, f"{field}.{REQUIRED}"), (rule.preferred, f"{field}.{PREFERRED}"), (rule.either, field)
    tests = [
        (index, every(entries, _has_term, lambda terms: not terms, path, entry_text))
        for index, (entries, path) in enumerate(sections)
        if entries is not None
    ]

    def check(terms: AffinityTerms) -> Check:
        parts = terms.required, terms.preferred, terms.required + terms.preferred
        checks = [test(parts[index]) for index, test in tests]
        return next((each for each in checks if each.outcome == FALSE), checks[0])

    return check


def _has_term(entry: TermEntry | LabelSelectorRequirement, terms: Sequence[Term]) -> bool:
    if not isinstance(entry, TermEntry):
        return any(_has_expression(entry, term) for term in terms)
    return any(
        entry.topology_key in ("", term.topology_key)
        and all(_has_expression(each, term) for each in entry.match_expressions)
        for term in terms
    )


def _has_expression(wanted: LabelSelectorRequirement, term: Term) -> bool:
    return any(
        own.key == wanted.key and own.operator == wanted.operator and set(wanted.values).issubset(own.values)
        for own in term.expressions
    )


def crossing(affinity: Affinity, namespace: str) -> str:
    """The field of the first term that looks beyond the pod's namespace, or nothing."""
    for name, rules in ("podAffinity", affinity.pod_affinity), ("podAntiAffinity", affinity.pod_anti_affinity):
        required = enumerate(rules.required_during_scheduling_ignored_during_execution)
        preferred = enumerate(rules.preferred_during_scheduling_ignored_during_execution)
        terms = [(f"{REQUIRED}[{index}]", term) for index, term in required]
        terms += [(f"{PREFERRED}[{index}].podAffinityTerm", each.pod_affinity_term) for index, each in preferred]
        for place, term in terms:
            if term.namespace_selector is not None:
                return f"spec.affinity.{name}.{place}.namespaceSelector"
            if any(other != namespace for other in term.namespaces):
                return f"spec.affinity.{name}.{place}.namespaces"
    return ""


def crossing_test(wanted: bool) -> Test:
    within = Check(FALSE if wanted else TRUE, "spec.affinity", "no term looks at other namespaces")
    return lambda field: (
        Check(TRUE if wanted else FALSE, field, "a term looks at other namespaces") if field else within
    )
