"""Why a node filter turns away a node whose devices would do."""

from __future__ import annotations

from typing import Any

from allocator.explain.facts import NodeRefusal, Shortfall, names
from allocator.explain.funnel import Step
from allocator.explain.survey import Case, Survey
from allocator.kube.placement import NodeSelectorRequirement
from allocator.nodes.affinity import attracting_terms
from allocator.nodes.labels import requirement_text, selector_text
from allocator.nodes.rejections import Filter, Rejection
from allocator.nodes.resources import amount_text
from allocator.pipeline.attempt import failed_binding


def node_refusal(survey: Survey, case: Case) -> NodeRefusal:
    rejection = case.rejections[0]
    alike = [each for each in survey.cases if each.stop.step is case.stop.step and each.rejections[:1] == (rejection,)]
    if rejection.filter is Filter.RESOURCES:
        free, resource = survey.state.residents.free, rejection.subjects[0]
        case = max(alike, key=lambda each: (each.rank[:-1], free[each.node].get(resource, 0), -each.node))
    return NodeRefusal(
        node=survey.name(case.node),
        filter=rejection.filter.name.lower(),
        subjects=rejection.subjects,
        alike=len(alike),
        has_devices=case.stop.step is Step.FITS and bool(survey.attempt.wants(case.node).solver.demand.requests),
        **_details(survey, case.node, rejection),
    )


def unmet_requirements(survey: Survey, node: int) -> list[tuple[tuple[str | int, ...], NodeSelectorRequirement]]:
    """What a node lacks of the pod's selector and of its nearest affinity term, with the path of each in the spec."""
    spec, table = survey.attempt.pod.spec, survey.cluster.table
    unmet: list[tuple[tuple[str | int, ...], NodeSelectorRequirement]] = [
        (("nodeSelector", key), NodeSelectorRequirement(key=key, operator="In", values=(value,)))
        for key, value in spec.node_selector.items()
        if table.labels[node].get(key) != value
    ]
    required = spec.affinity.node_affinity.required_during_scheduling_ignored_during_execution
    base = ("affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution", "nodeSelectorTerms")
    by_term = [
        [
            ((*base, number, field, index), each)
            for field, requirements, test in (
                ("matchExpressions", term.match_expressions, table.meeting),
                ("matchFields", term.match_fields, table.named),
            )
            for index, each in enumerate(requirements)
            if node not in test(each)
        ]
        for number, term in enumerate(required.node_selector_terms if required else ())
        if term.match_expressions or term.match_fields
    ]
    return [*unmet, *min(by_term, key=len, default=[])]


def _details(survey: Survey, node: int, rejection: Rejection) -> dict[str, Any]:
    filters, table, residents = survey.attempt.filters, survey.cluster.table, survey.state.residents
    labels = table.labels[node]
    match rejection.filter:
        case Filter.AFFINITY:
            for _, unmet in unmet_requirements(survey, node):
                value = survey.name(node) if unmet.key == "metadata.name" else labels.get(unmet.key)
                return {"wanted": requirement_text(unmet), "found": "" if value is None else f"{unmet.key}={value}"}
        case Filter.PORTS:
            return {"holders": names([each.name for each in filters.port_holders(node)])}
        case Filter.RESOURCES:
            first, amounts = rejection.subjects[0], (filters.requests, residents.free[node], table.allocatable[node])
            users = sorted((r for r in residents.on[node] if first in r.requests), key=lambda r: -r.requests[first])
            shortfalls = (
                Shortfall(name, *(amount_text(name, max(each.get(name, 0), 0)) for each in amounts))
                for name in rejection.subjects
            )
            return {"shortfalls": tuple(shortfalls), "holders": names([each.name for each in users])}
        case Filter.SPREAD:
            spread = next(each for each in filters.spreads if each.check(node))
            key = spread.spec.topology_key
            count = spread.counts.get(labels[key], 0)
            found = f"{key}={labels[key]} has {count} of them and the emptiest has {spread.fewest}"
            return {
                "wanted": f"maxSkew {spread.spec.max_skew} for pods with {selector_text(spread.selector)}",
                "found": found,
            }
        case Filter.POD_AFFINITY:
            return {
                "wanted": "; ".join(selector_text(term.label_selector) for term in attracting_terms(survey.attempt.pod))
            }
        case Filter.ANTI_AFFINITY | Filter.REPELLED:
            return {"holders": names(list(dict.fromkeys(each.name for each in filters.neighbours.in_the_way(node))))}
        case Filter.CLAIM:
            claim = survey.state.claims[rejection.subjects[0]]
            selector = claim.status.allocation and claim.status.allocation.node_selector
            terms = selector.node_selector_terms if selector else ()
            wanted = ", ".join(
                requirement_text(r) for term in terms for r in term.match_fields + term.match_expressions
            )
            return {"wanted": wanted.replace("metadata.name=", "node "), "found": failed_binding(claim)}
    return {}
