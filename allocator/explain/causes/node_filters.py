"""Why a node filter turns away a node whose devices would do."""

from typing import TypedDict

from msgspec.structs import replace

from allocator.devices.inventory import OPTIONAL_OPERATIONS
from allocator.explain.causes.found import Wording, few, in_words
from allocator.explain.causes.volumes import volume_refusal, wanted_and_found
from allocator.explain.funnel import Step
from allocator.explain.node_status import Diagnosis, NodeStatus
from allocator.kube.labels import requirement_text, selector_text
from allocator.kube.placement import NodeSelectorRequirement
from allocator.nodes.affinity import attracting_terms
from allocator.nodes.bound_pods import PodInfo
from allocator.nodes.rejections import Filter, Rejection
from allocator.nodes.resources import amount_text
from allocator.report import facts
from allocator.report.facts import names
from allocator.scheduler.plugins import failed_binding
from allocator.values.prose import agree, listed, plural, sentences


class _Details(TypedDict, total=False):
    wanted: str
    found: str
    shortfalls: tuple[facts.Shortfall, ...]
    holders: facts.Names


def node_refusal(diagnosis: Diagnosis, status: NodeStatus) -> facts.NodeRefusal:
    rejection = status.rejections[0]
    alike = [
        each
        for each in diagnosis.statuses
        if each.failure.step is status.failure.step and each.rejections[:1] == (rejection,)
    ]
    if rejection.filter is Filter.RESOURCES:
        free, resource = diagnosis.cycle.filters.free, rejection.subjects[0]
        status = max(alike, key=lambda each: (each.rank[:-1], free(each.node).get(resource, 0), -each.node))
    return facts.NodeRefusal(
        node=diagnosis.name(status.node),
        filter=rejection.filter.name.lower(),
        subjects=rejection.subjects,
        alike=len(alike),
        has_devices=status.failure.step is Step.FITS
        and bool(diagnosis.cycle.pending_claims(status.node).solver.compiled.requests),
        **_details(diagnosis, status.node, rejection),
    )


def _holder(pod_info: PodInfo) -> str:
    is_nominated = pod_info.pod.status.nominated_node_name and not pod_info.pod.spec.node_name
    return f"{pod_info.name} (nominated)" if is_nominated else pod_info.name


def unmet_requirements(diagnosis: Diagnosis, node: int) -> list[tuple[tuple[str | int, ...], NodeSelectorRequirement]]:
    """What a node lacks of the pod's selector and of its nearest affinity term, with the path of each in the spec."""
    spec, table = diagnosis.cycle.pod.spec, diagnosis.cluster.table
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


def _details(diagnosis: Diagnosis, node: int, rejection: Rejection) -> _Details:
    filters, table, volumes = diagnosis.cycle.filters, diagnosis.cluster.table, diagnosis.cycle.volumes
    labels = table.labels[node]
    match rejection.filter:
        case Filter.AFFINITY:
            for _, unmet in unmet_requirements(diagnosis, node):
                value = diagnosis.name(node) if unmet.key == "metadata.name" else labels.get(unmet.key)
                return {"wanted": requirement_text(unmet), "found": "" if value is None else f"{unmet.key}={value}"}
        case Filter.PORTS:
            return {"holders": names(list(map(_holder, filters.port_holders(node))))}
        case Filter.RESOURCES:
            asked = diagnosis.cycle.requests_on(node) if rejection.follows_search else filters.requests
            first, amounts = rejection.subjects[0], (asked, filters.free(node), table.allocatable[node])
            users = sorted((r for r in filters.pods_on(node) if first in r.requests), key=lambda r: -r.requests[first])
            shortfalls = (
                replace(
                    facts.Shortfall(name, *(amount_text(name, max(each.get(name, 0), 0)) for each in amounts)),
                    of_devices=amount_text(name, more) if (more := asked[name] - filters.requests.get(name, 0)) else "",
                )
                for name in rejection.subjects
            )
            return {"shortfalls": tuple(shortfalls), "holders": names([_holder(each) for each in users])}
        case Filter.SPREAD:
            with filters.with_nominated(node):
                failing = [(each, each.count(node), each.fewest) for each in filters.spreads if each.check(node)]
            spread, count, fewest = (
                failing[0] if failing else next((s, s.count(node), s.fewest) for s in filters.spreads if s.check(node))
            )
            key = spread.spec.topology_key
            found = f"{key}={labels.get(key)} has {count} of them and the emptiest has {fewest}"
            return {
                "wanted": f"maxSkew {spread.spec.max_skew} for pods with {selector_text(spread.selector)}",
                "found": found,
            }
        case Filter.POD_AFFINITY:
            return {
                "wanted": "; ".join(
                    selector_text(term.label_selector) for term in attracting_terms(diagnosis.cycle.pod)
                )
            }
        case Filter.ANTI_AFFINITY | Filter.REPELLED:
            with filters.with_nominated(node):
                return {"holders": names(list(dict.fromkeys(map(_holder, filters.neighbours.in_the_way(node)))))}
        case Filter.DISK | Filter.ONCE_POD if volumes:
            return {"holders": names(list(map(_holder, volumes.holders(rejection, node))))}
        case Filter.MAPPED_CLAIM:
            return {"holders": names(list(diagnosis.state.users[rejection.subjects[0]]))}
        case Filter.CLAIM:
            claim = diagnosis.state.claims[rejection.subjects[0]]
            selector = claim.status.allocation and claim.status.allocation.node_selector
            terms = selector.node_selector_terms if selector else ()
            wanted = ", ".join(
                requirement_text(r) for term in terms for r in term.match_fields + term.match_expressions
            )
            if any(each.skip_node_operations for each in claim.results):
                wanted = " and ".join(filter(None, [wanted, f"a node that declares {OPTIONAL_OPERATIONS}"]))
            return {"wanted": wanted.replace("metadata.name=", "node "), "found": failed_binding(claim)}
    if rejection.filter.code.startswith("Volume"):
        wanted, found = wanted_and_found(diagnosis.cycle, node, rejection)
        return {"wanted": wanted, "found": found}
    return {}


@in_words.register
def _refusal(fact: facts.NodeRefusal) -> Wording:
    why, more = _why(fact)
    head = f"Node {fact.node} has the devices, but" if fact.has_devices else f"Node {fact.node} is ruled out:"
    others = fact.alike - 1
    return Wording(f"{head} {why}.", sentences(more, others and f"The same stops {plural(others, 'other node')}."))


def _why(fact: facts.NodeRefusal) -> tuple[str, str]:
    subjects, holders = listed(fact.subjects), few(fact.holders)
    if of_volume := volume_refusal(fact):
        return of_volume, ""
    match Filter[fact.filter.upper()]:
        case Filter.CORDON:
            return "it is cordoned", ""
        case Filter.TAINT:
            return f"the pod does not tolerate its taint {subjects}", ""
        case Filter.PORTS:
            return f"host port {subjects} is taken by {holders}", ""
        case Filter.RESOURCES:
            use = f"It runs {holders}." if fact.subjects[0] == "pods" else f"Its {fact.subjects[0]} goes to {holders}."
            shares = listed(f"{each.of_devices} {each.resource}" for each in fact.shortfalls if each.of_devices)
            devices = shares and f"Its devices take {shares} of that, and the scheduler tries no cheaper ones."
            return "; ".join(map(_shortfall, fact.shortfalls)), sentences(devices, holders and use)
        case Filter.MAPPED_CLAIM:
            rule = "A claim whose devices stand for a node's cpu or memory serves one pod only."
            return f"claim {subjects} is in use by {holders}", rule
        case Filter.POD_LEVEL_REQUEST:
            return f"the pod-level request for {subjects} is less than its containers and devices take together", ""
        case Filter.POD_LEVEL_LIMIT:
            return f"the pod-level limit for {subjects} is less than its containers' limits with their devices", ""
        case Filter.SPREAD_LABEL:
            return f"it has no label {subjects}, over which the pod must be spread", ""
        case Filter.SPREAD:
            return (f"the pod would break its spread over {subjects}", f"It requires {fact.wanted}, but {fact.found}.")
        case Filter.POD_AFFINITY:
            return f"the pod must share its {subjects} with a pod that has {fact.wanted}, and none does", ""
        case Filter.ANTI_AFFINITY:
            return f"the pod must not share its {subjects} with {holders}", ""
        case Filter.REPELLED:
            return f"{holders} {agree(fact.holders.count, 'forbids', 'forbid')} it in the same {subjects}", ""
        case Filter.CLAIM if fact.found:
            return f"a device of claim {subjects} has failed to bind ({fact.found})", ""
        case Filter.CLAIM:
            return f"claim {subjects} is allocated already, for {fact.wanted}", ""
    if not fact.wanted:
        return "the pod's node affinity matches no node", ""
    return f"the pod requires {fact.wanted} and the node has {fact.found or 'no such label'}", ""


def _shortfall(short: facts.Shortfall) -> str:
    if short.resource == "pods":
        return f"it runs its limit of {short.allocatable} pods"
    if short.free == short.allocatable:
        offer = "none" if short.free == "0" else f"only {short.free}"
        return f"the pod needs {short.asked} {short.resource} and the node offers {offer}"
    return f"the pod needs {short.asked} {short.resource} and only {short.free} of {short.allocatable} is free"
