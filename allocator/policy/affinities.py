"""The rules on a pod's affinities, which compare what it says and never what that implies."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from allocator.kube.meta import LabelSelectorRequirement
from allocator.kube.placement import (
    Affinity,
    NodeAffinity,
    NodeSelectorRequirement,
    PodAffinity,
    PodAffinityTerm,
)
from allocator.policy.matching import every
from allocator.policy.model import PREFERRED, REQUIRED, Sections, TermEntry
from allocator.policy.outcomes import FALSE, TRUE, Check, Test
from allocator.policy.selectors import requirements
from allocator.policy.wording import entry_text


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
