"""Selectors that work today and will not tomorrow, or that never do what they seem to."""

from collections.abc import Iterator

from allocator import cel
from allocator.devices.compiled import SubRequest
from allocator.devices.search.bits import first
from allocator.devices.solver import Fit
from allocator.explain.causes.errors import reached_by, selector_failure
from allocator.explain.causes.found import clause, code
from allocator.explain.node_status import Diagnosis
from allocator.explain.suggestions import values_of
from allocator.kube import Caveat
from allocator.values.prose import plural, sentences


def selector_warnings(diagnosis: Diagnosis) -> Iterator[Caveat]:
    cycle = diagnosis.cycle
    if cycle.blocked:
        return
    failing: dict[SubRequest, tuple[int, int]] = {}
    if not cycle.by_fit[Fit.ERROR]:
        for node in diagnosis.unlike_nodes.values():
            view = diagnosis.view(node)
            for slot in cycle.pending_claims(node).solver.problem(view).slots:
                if failed := slot.candidates.failed & view.usable:
                    failing.setdefault(slot.subrequest, (node, first(failed)))
    for subrequest, (node, position) in failing.items():
        fact = selector_failure(diagnosis, node, subrequest, position)
        whose = f"DeviceClass {fact.device_class}" if fact.device_class else f"request {fact.request}"
        yield Caveat(
            "LatentSelectorError",
            sentences(
                f"A selector of {whose} fails on {fact.device} of {fact.node} ({fact.error}). The search does not get "
                "there today; when it does, as other devices become busy or free, the pod will fail with an error.",
                fact.rewrite and f"Guard it: {code(fact.rewrite, whole=True)}.",
            ),
        )
    if not diagnosis.cluster.profile.on("DRAListTypeAttributes"):
        return
    for claims in cycle.variants:
        for subrequest in claims.solver.compiled.subrequests:
            for _, comparison, text, lists in list_comparisons(diagnosis, subrequest):
                assert comparison.reference
                yield Caveat(
                    "ListComparedToScalar",
                    f"Request {claims.label(subrequest)} tests {clause(text[comparison.start : comparison.end])}, "
                    f"but on {plural(lists, 'device')} {comparison.reference.name} is a list, which never "
                    f"equals a single value. Use {clause(includes_form(text, comparison))}.",
                )


def list_comparisons(diagnosis: Diagnosis, subrequest: SubRequest) -> Iterator[tuple[int, cel.Comparison, str, int]]:
    """Each `==` or `!=` between a scalar and an attribute that some devices have as a list, with how many do."""
    for index, selector in enumerate(subrequest.selectors):
        if selector.program:
            for each in selector.program.comparisons:
                if each.reference and each.operator in ("==", "!=") and not isinstance(each.value, tuple):
                    values = values_of(each.reference, reached_by(diagnosis, subrequest, index))
                    if lists := sum(count for value, count in values.items() if isinstance(value, tuple)):
                        yield index, each, selector.text, lists


def includes_form(text: str, comparison: cel.Comparison) -> str:
    """A comparison within `text`, written with `includes`."""
    assert comparison.reference
    attribute, value = text[comparison.reference.start : comparison.reference.end], text[slice(*comparison.value_span)]
    return f"{'!' if comparison.operator == '!=' else ''}{attribute}.includes({value})"
