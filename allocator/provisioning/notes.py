"""Where a real Karpenter might do otherwise than the result says."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

from allocator.devices.search.bits import union
from allocator.kube import Caveat, Objects
from allocator.kube.core import Pod
from allocator.nodes.node_pools import NodePool, alternatives
from allocator.nodes.requirements import REGION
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


def of_cluster(objects: Objects, unread: Sequence[str], unsized: Sequence[str]) -> Iterator[Caveat]:
    if unread:
        yield Caveat("DaemonSetsUnknown", f"No room is kept for {listed(unread)}, which cannot be read.")
    owners = (owner for pod in objects.pods for owner in pod.metadata.owner_references)
    if not objects.of_kind("DaemonSet") and any(owner.kind == "DaemonSet" for owner in owners):
        message = "The snapshot has pods of DaemonSets but not the DaemonSets, so new nodes keep no room for them."
        yield Caveat("DaemonSetsUnknown", message)
    if unsized:
        message = f"NodeClaims whose size is not known are not counted, and may take these pods: {listed(unsized)}."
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
    spec = pending.pod.spec
    if any(volume.scheduled_source for volume in spec.volumes):
        yield Caveat("NotEvaluated", "Volume topology is not evaluated on new nodes, so their zones may differ.")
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
        yield from _device_defects(pending, catalogue)


def _beyond_karpenter(pending: PendingPods, device_taints: bool) -> Iterator[Caveat]:
    claims = [each.spec for each in pending.claims if not each.allocation]
    requests = [request for claim in claims for request in claim.requests]
    constraints = [constraint for claim in claims for constraint in claim.constraints]
    features = {
        "does not know matchExpression": any(each.match_expression for each in constraints),
        "does not model adminAccess": any(each.exactly and each.exactly.admin_access for each in requests),
        "does not model device taints": device_taints
        or any(subrequest.tolerations for c in claims for subrequest in c.subrequests),
    }
    for text in (text for text, used in features.items() if used):
        yield Caveat("BeyondKarpenter", f"Karpenter's own simulation {text}, so its answer may differ.")


def _defect(text: str) -> Caveat:
    return Caveat("KnownKarpenterDefect", f"Karpenter v1.14 {text}. This answer follows the intended rule.")


def _device_defects(pending: PendingPods, catalogue: Catalogue) -> Iterator[Caveat]:
    if any(request.allocation_mode == "All" for each in pending.claims for request in each.spec.subrequests):
        yield _defect("takes `allocationMode: All` as met by an instance type that has no such device")
    names = Counter(
        (spec.driver, spec.pool.name, device.name)
        for hardware in catalogue.hardware
        for spec in hardware.slices
        for device in spec.devices
    )
    has_selectors = any(request.selectors for each in pending.claims for request in each.spec.subrequests)
    if has_selectors and max(names.values(), default=0) > 1:
        yield _defect("reuses a selector's result across instance types whose pools and devices have the same names")


def of_defects(daemons: Sequence[Pod], claims: Sequence[NodeClaim], unplaced: Sequence[Unplaced]) -> Iterator[Caveat]:
    kinds = Counter(pool for pool, _ in {(each.inflight.supply.pool.name, each.relaxed) for each in claims})
    if any(count > 1 for count in kinds.values()):
        yield _defect("gives all the NodeClaims of a pool the `min-values-relaxed` annotation of the last one")
    if claims and any(len(alternatives(each.spec)) > 1 for each in daemons):
        yield _defect("may keep too little room for a DaemonSet with several required node affinity terms")
    if any(each.pending.claims and reason.code == "NoInstanceType" for each in unplaced for _, reason in each.reasons):
        yield _defect("tries devices before size, so its event may name the devices where both are lacking")


def has_device_taints(objects: Objects, catalogue: Catalogue) -> bool:
    specs = [spec for hardware in catalogue.hardware for spec in hardware.slices]
    specs += [each.spec for each in objects.slices if not each.spec.node_name]
    rules = (rule.spec.device_selector for rule in objects.taint_rules)
    return any(each and not each.pool for each in rules) or any(d.taints for spec in specs for d in spec.devices)


def of_daemon_claims(daemons: int) -> Iterator[Caveat]:
    if daemons:
        message = f"No devices are kept for the claims of {plural(daemons, 'DaemonSet')}."
        yield Caveat("BeyondKarpenter", message)
