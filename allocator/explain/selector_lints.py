"""Selectors that work today and will not tomorrow, or that never do what they seem to."""

from __future__ import annotations

from collections.abc import Iterator

from allocator import cel
from allocator.devices.demand import Ask
from allocator.devices.search.bits import first
from allocator.devices.solver import Fit
from allocator.explain.causes.errors import reached_by, selector_failure
from allocator.explain.causes.found import clause, code
from allocator.explain.node_status import Survey
from allocator.explain.suggestions import values_of
from allocator.kube import Caveat
from allocator.values.prose import plural, sentences


def selector_hazards(survey: Survey) -> Iterator[Caveat]:
    attempt = survey.attempt
    if attempt.blocked:
        return
    failing: dict[Ask, tuple[int, int]] = {}
    for node in () if attempt.by_fit[Fit.ERROR] else attempt.nodes:
        view = survey.view(node)
        for slot in attempt.wants(node).solver.problem(view).slots:
            if failed := slot.candidates.failed & view.usable:
                failing.setdefault(slot.ask, (node, first(failed)))
    for ask, (node, position) in failing.items():
        fact = selector_failure(survey, node, ask, position)
        whose = f"DeviceClass {fact.device_class}" if fact.device_class else f"request {fact.request}"
        yield Caveat(
            "LatentSelectorError",
            sentences(
                f"A selector of {whose} fails on {fact.device} of {fact.node} ({fact.error}). The search does not get "
                "there today; when it does, as other devices become busy or free, the pod will fail with an error.",
                fact.rewrite and f"Guard it: {code(fact.rewrite, whole=True)}.",
            ),
        )
    for wants in attempt.variants if survey.cluster.profile.on("DRAListTypeAttributes") else ():
        for ask in wants.solver.demand.asks:
            for _, comparison, text, lists in list_comparisons(survey, ask):
                assert comparison.reference
                better = includes_form(text, comparison)
                yield Caveat(
                    "ListComparedToScalar",
                    f"Request {wants.label(ask)} tests {clause(text[comparison.start : comparison.end])}, but on "
                    f"{plural(lists, 'device')} {comparison.reference.name} is a list, which never "
                    f"equals a single value. Use {clause(better)}.",
                )


def list_comparisons(survey: Survey, ask: Ask) -> Iterator[tuple[int, cel.Comparison, str, int]]:
    """Each `==` or `!=` between a scalar and an attribute that some devices have as a list, with how many do."""
    for index, selector in enumerate(ask.selectors):
        for each in selector.program.comparisons if selector.program else ():
            if each.reference and each.operator in ("==", "!=") and not isinstance(each.value, tuple):
                values = values_of(each.reference, reached_by(survey, ask, index))
                if lists := sum(count for value, count in values.items() if isinstance(value, tuple)):
                    yield index, each, selector.text, lists


def includes_form(text: str, comparison: cel.Comparison) -> str:
    """A comparison within `text`, written with `includes`."""
    assert comparison.reference
    attribute, value = text[comparison.reference.start : comparison.reference.end], text[slice(*comparison.value_span)]
    return f"{'!' * (comparison.operator == '!=')}{attribute}.includes({value})"
