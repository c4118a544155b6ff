"""Where a real Karpenter might do otherwise than the result says."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from allocator.devices.search.bits import union
from allocator.kube import Caveat, Objects
from allocator.kube.paths import dig, text_at
from allocator.nodes.affinity import attracting_terms, repelling_terms
from allocator.nodes.node_pools import NodePool
from allocator.nodes.requirements import HOSTNAME, REGION
from allocator.provisioning.capacity import PoolCapacity
from allocator.provisioning.catalogue import Catalogue
from allocator.provisioning.learning import is_providers
from allocator.provisioning.node_claims import NodeClaim
from allocator.provisioning.packing import Unplaced
from allocator.provisioning.pods import PendingPods, WorkloadKey
from allocator.provisioning.reasons import rests_on_types
from allocator.provisioning.settings import Settings
from allocator.values.prose import agree, listed, plural

LEARNED = "CatalogueLearned"
ESTIMATE = Caveat(
    "LaunchEstimated",
    "The predicted launch is the cheapest offering. A real provider chooses among the types by its own strategy.",
)
_SIMULATED = Caveat(
    "DRASimulated",
    "By default, Karpenter launches no node for a pod with claims. It needs v1.14 or later, "
    "`--ignore-dra-requests=false`, and a provider that supplies slice templates.",
)


def of_learning(
    catalogue: Catalogue,
    given: bool,
    supplies: Mapping[str, PoolCapacity],
    claims: Sequence[NodeClaim],
    unplaced: Sequence[Unplaced],
) -> Iterator[tuple[WorkloadKey, Caveat]]:
    """For the workloads whose nodes may be of a learned type, or that a pool refuses for want of a better one."""
    learned = union(1 << place for place, each in enumerate(catalogue.types) if each.learned)
    if not learned:
        return
    pools = {name for name, each in supplies.items() if learned == catalogue.everything or each.shape.meeting & learned}
    owners = [each.workload for claim in claims if claim.inflight.types & learned for each in claim.inflight.kinds]
    owners += [
        each.pending.workload
        for each in unplaced
        if any(pool in pools and rests_on_types(reason.code, reason.facts) for pool, reason in each.reasons)
    ]
    count = learned.bit_count()
    head = f"{plural(count, 'instance type')} {agree(count, 'was', 'were')} learned from"
    source = f"{head} nodes" if given else f"No catalogue is set, so {head} this snapshot's nodes"
    message = f"{source}, without prices. Karpenter may have types, zones and capacity types that no node has shown."
    yield from ((owner, Caveat(LEARNED, message)) for owner in dict.fromkeys(owners))


def of_catalogue(catalogue: Catalogue) -> Iterator[Caveat]:
    if warnings := catalogue.warnings:
        more = f" ({plural(len(warnings), 'warning')} in all)" if len(warnings) > 1 else ""
        yield Caveat("CatalogueWarning", f"{warnings[0]}{more}")


def of_cluster(objects: Objects, unread: Sequence[str]) -> Iterator[Caveat]:
    if unread:
        yield Caveat("DaemonSetsUnknown", f"No room is kept for {listed(unread)}, which cannot be read.")
    owners = (owner for pod in objects.pods for owner in pod.metadata.owner_references)
    if not objects.of_kind("DaemonSet") and any(owner.kind == "DaemonSet" for owner in owners):
        message = "The snapshot has pods of DaemonSets but not the DaemonSets, so new nodes keep no room for them."
        yield Caveat("DaemonSetsUnknown", message)
    starting = [
        text_at(raw, "metadata", "name")
        for raw in objects.of_kind("NodeClaim")
        if not dig(raw, "status", "nodeName") and not dig(raw, "metadata", "deletionTimestamp")
    ]
    if starting:
        message = f"NodeClaims that have no node yet are not counted, and may take these pods: {listed(starting)}."
        yield Caveat("NodeClaimsStarting", message)


def of_keys(pools: Iterable[NodePool], catalogue: Catalogue) -> Iterator[Caveat]:
    for pool in pools:
        keys = (key for key in sorted(pool.requirements) if is_providers(key) and key not in pool.labels)
        if unknown := [key for key in keys if key not in catalogue.declared]:
            yield Caveat(
                "LabelNotInCatalogue",
                f"Pool {pool.name} has requirements on {listed(unknown)}, which no instance type in the catalogue "
                "declares. They rule out no type here and count 0 toward minValues; add them under `labels`.",
            )


def of_pods(pending: PendingPods, catalogue: Catalogue, settings: Settings, device_taints: bool) -> Iterator[Caveat]:
    pod, spec = pending.pod, pending.pod.spec
    preferred = (spec.affinity.pod_affinity, spec.affinity.pod_anti_affinity)
    rules = {
        "pod affinity": attracting_terms(pod),
        "pod anti-affinity": [term for term in repelling_terms(pod) if term.topology_key != HOSTNAME],
        "pod affinity preferences": settings.preference_policy == "Respect"
        and any(each.preferred_during_scheduling_ignored_during_execution for each in preferred),
        "topology spread": spec.topology_spread_constraints,
        "volume topology": any(volume.scheduled_source for volume in spec.volumes),
    }
    if names := [name for name, used in rules.items() if used]:
        message = f"Not evaluated on new nodes: {listed(names, 5)}. The number of nodes or their zones may differ."
        yield Caveat("NotEvaluated", message)
    asked = [*spec.node_selector, *(each.key for term in pending.terms for each in term.match_expressions)]
    if unknown := sorted({key for key in asked if key == REGION or is_providers(key)} - catalogue.declared.keys()):
        message = f"The pod selects by {listed(unknown)}, which no instance type in the catalogue declares."
        yield Caveat("LabelNotInCatalogue", f"{message} A real provider knows which types have it.")
    if pending.served:
        message = (
            f"On a new node, {listed(pending.served)} is met only from a type's `resources`, not from its devices."
        )
        yield Caveat("ExtendedResource", message)
    if spec.resource_claims and settings.dra == "simulate":
        yield _SIMULATED
        yield from _beyond_karpenter(pending, device_taints)


def _beyond_karpenter(pending: PendingPods, device_taints: bool) -> Iterator[Caveat]:
    claims = [each.spec for each in pending.claims if not each.allocation]
    requests = [request for claim in claims for request in claim.requests]
    constraints = [constraint for claim in claims for constraint in claim.constraints]
    features = {
        "takes distinctAttribute for an error": any(each.distinct_attribute for each in constraints),
        "does not know matchExpression": any(each.match_expression for each in constraints),
        "knows firstAvailable only after v1.14.1": any(each.first_available for each in requests),
        "does not model adminAccess": any(each.exactly and each.exactly.admin_access for each in requests),
        "does not model device taints": device_taints
        or any(subrequest.tolerations for c in claims for subrequest in c.subrequests),
    }
    for text in (text for text, used in features.items() if used):
        yield Caveat("BeyondKarpenter", f"Karpenter's own simulation {text}, so its answer may differ.")


def has_device_taints(objects: Objects, catalogue: Catalogue) -> bool:
    specs = [spec for hardware in catalogue.hardware for spec in hardware.slices]
    specs += [each.spec for each in objects.slices if not each.spec.node_name]
    rules = (rule.spec.device_selector for rule in objects.taint_rules)
    return any(each and not each.pool for each in rules) or any(d.taints for spec in specs for d in spec.devices)


def of_daemon_claims(daemons: int) -> Iterator[Caveat]:
    if daemons:
        message = f"No devices are kept for the claims of {plural(daemons, 'DaemonSet')}."
        yield Caveat("BeyondKarpenter", message)
