"""Why a real scheduler's node filters might answer differently for one pod."""

from collections.abc import Iterable, Iterator, Mapping

from allocator.kube import Caveat, Profile, Uncertainty
from allocator.kube.core import Namespace, Pod
from allocator.kube.labels import selector_text, selects
from allocator.kube.meta import LabelSelector
from allocator.kube.placement import PodAffinityTerm
from allocator.nodes.affinity import NAME_LABEL, attracting_terms, repelling_terms
from allocator.nodes.bound_pods import BoundPods
from allocator.nodes.resources import Amounts
from allocator.nodes.table import NodeTable
from allocator.values.prose import listed
from allocator.values.releases import Defect

_ALWAYS_CHECKED = frozenset({"cpu", "memory", "ephemeral-storage", "pods"})


def of_resources(requests: Amounts, table: NodeTable, profile: Profile) -> Iterator[Caveat]:
    """Huge pages and resources under kubernetes.io slip through 1.34's filter, unless the pod also asks for others."""
    names = sorted(requests.keys() - _ALWAYS_CHECKED)
    native = all("/" not in name or "kubernetes.io/" in name for name in names)
    unlisted = [name for name in names if native and any(name not in room for room in table.allocatable)]
    if unlisted and profile.on("DRAExtendedResource"):
        yield from profile.defect(Defect.UNLISTED_RESOURCE, listed(unlisted))


def of_namespaces(
    pod: Pod, bound_pods: BoundPods, namespaces: Mapping[str, Namespace], profile: Profile
) -> Iterator[Caveat]:
    own = _namespace_selectors(attracting_terms(pod) + repelling_terms(pod))
    for selector in own:
        if _keys(selector) and selects(selector, {}):
            yield from profile.defect(Defect.NAMESPACE_SELECTOR, selector_text(selector))
    if not namespaces:
        others = _namespace_selectors(term for each in bound_pods.with_affinity for term in repelling_terms(each.pod))
        if keys := sorted({key for selector in own + others for key in _keys(selector)} - {NAME_LABEL}):
            message = f"The snapshot has no Namespaces, so pod affinity takes none to have the label {listed(keys)}."
            yield Uncertainty("NoNamespaces", message, "SnapshotIncomplete")


def _namespace_selectors(terms: Iterable[PodAffinityTerm]) -> list[LabelSelector]:
    return [term.namespace_selector for term in terms if term.namespace_selector]


def _keys(selector: LabelSelector) -> list[str]:
    return [*selector.match_labels, *(each.key for each in selector.match_expressions)]
