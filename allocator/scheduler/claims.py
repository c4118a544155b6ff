"""A pod's claims: those that it names, the implicit one for extended resources, and what PreFilter finds wrong."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Literal

from allocator.cluster.cluster import Cluster
from allocator.cluster.pod_groups import find_group, group_named_by
from allocator.cluster.state import ClusterState, full_name
from allocator.kube import Caveat
from allocator.kube.core import Container, Pod, PodResourceClaim, PodSpec
from allocator.kube.meta import ObjectMeta, OwnerReference
from allocator.kube.resource import DeviceClaim, DeviceRequest, ExactDeviceRequest, ResourceClaim, ResourceClaimTemplate
from allocator.nodes.resources import is_sidecar, pod_requests
from allocator.report.facts import GangShort, VolumeProblem
from allocator.values.prose import listed
from allocator.values.releases import Behaviour, Defect

RESERVATION_LIMIT = 256
Reason = Literal[
    "gated", "no-template", "no-claim", "deleted", "foreign", "no-class", "no-alternatives", "unknown-request",
    "reserved", "volume", "gang",
]  # fmt: skip
IMPLICIT_PREFIX = "deviceclass.resource.kubernetes.io/"
ENTRY = "extended-resources"
_ENTRY_ANNOTATION = "resource.kubernetes.io/pod-claim-name"


@dataclass(frozen=True, slots=True)
class PodClaim:
    """One of a pod's claims. `claim` is None if each replica gets a new one; `entry` is the pod's name for it."""

    entry: str
    spec: DeviceClaim
    claim: ResourceClaim | None = None
    template: ResourceClaimTemplate | None = None
    is_of_group: bool = False
    """Whether it is reserved once for the pod's whole PodGroup."""

    @property
    def allocated(self) -> bool:
        return bool(self.claim and self.claim.status.allocation)

    @property
    def label(self) -> str:
        """What the user calls it. A generated claim's own name is noise."""
        return self.claim.name if self.claim and not self.claim.metadata.owner_references else self.entry

    def for_pod(self, namespace: str, pod: str) -> ResourceClaim:
        return self.claim or ResourceClaim(metadata=ObjectMeta(name=f"{pod}-{self.entry}", namespace=namespace))


@dataclass(eq=False)
class PreFilterFailure(Exception):
    """Why no node is tried. `name` is the gate, template, claim or class at fault, and `text` the scheduler's.

    A volume or a gang comes with its `fact`.
    """

    reason: Reason
    name: str
    entry: str = ""
    claim: PodClaim | None = None
    request: str = ""
    text: str = ""
    fact: VolumeProblem | GangShort | None = None

    @property
    def is_before_queue(self) -> bool:
        """Whether it keeps the pod out of the scheduler's queue, so that no plugin's PreFilter runs."""
        return self.reason in ("gated", "no-template", "no-claim", "deleted", "foreign")


def resolve_claims(pod: Pod, stored: bool, cluster: Cluster, state: ClusterState) -> list[PodClaim]:
    """The pod's claims in its own order. Raises PreFilterFailure."""
    if pod.spec.scheduling_gates:
        raise PreFilterFailure("gated", ", ".join(gate.name for gate in pod.spec.scheduling_gates))
    found: dict[str, PodClaim] = {}
    for entry in pod.spec.resource_claims:
        if each := _resolve(entry, pod, stored, cluster, state):
            found.setdefault(full_name(each.claim) if each.claim else entry.name, each)
    for name, each in found.items():
        if not each.allocated:
            _check_requests(each, name, cluster)
        users = state.users.get(name, ())
        if len(users) >= RESERVATION_LIMIT and not (each.is_of_group or (stored and full_name(pod) in users)):
            raise PreFilterFailure("reserved", name, each.entry, each)
    return list(found.values())


def _resolve(entry: PodResourceClaim, pod: Pod, stored: bool, cluster: Cluster, state: ClusterState) -> PodClaim | None:
    name, template, group = entry.resource_claim_name, None, claiming_group(entry, pod, cluster)
    if entry.resource_claim_template_name:
        template_name = f"{pod.namespace}/{entry.resource_claim_template_name}"
        template = cluster.templates.get(template_name)
        status = next((s for s in pod.status.resource_claim_statuses if s.name == entry.name), None) if stored else None
        if status and not status.resource_claim_name:
            return None
        # A dump with no claims at all has left them out; the template then stands in.
        if not status or (template and not cluster.objects.claims):
            if template is None:
                raise PreFilterFailure("no-template", template_name, entry.name)
            if group:
                shared = claim_of_group(group, entry.name, template, state)
                return PodClaim(entry.name, shared.spec.devices, shared, template, is_of_group=True)
            return PodClaim(entry.name, template.spec.spec.devices, None, template)
        name = status.resource_claim_name
    claim = state.claims.get(f"{pod.namespace}/{name}")
    if claim is None:
        raise PreFilterFailure("no-claim", f"{pod.namespace}/{name}", entry.name)
    if claim.metadata.deletion_timestamp:
        raise PreFilterFailure("deleted", full_name(claim), entry.name)
    if entry.resource_claim_template_name and not (_controls(pod, claim) or _is_owned_by(group, claim)):
        raise PreFilterFailure("foreign", full_name(claim), entry.name)
    return PodClaim(entry.name, claim.spec.devices, claim, template, bool(group))


def claiming_group(entry: PodResourceClaim, pod: Pod, cluster: Cluster) -> str:
    """The pod's PodGroup, if that lists the same entry."""
    name = (
        group_named_by(pod) if pod.spec.scheduling_group and cluster.profile.on("DRAWorkloadResourceClaims") else None
    )
    group = name and find_group(cluster.objects, name)
    return name.name if name and group and entry in group.claims else ""


def claim_of_group(group: str, entry: str, template: ResourceClaimTemplate, state: ClusterState) -> ResourceClaim:
    """The one claim that is made from a template for a PodGroup: the one that exists, or else a new one."""
    owner, annotations = OwnerReference(kind="PodGroup", name=group), {_ENTRY_ANNOTATION: entry}
    metadata = ObjectMeta(
        name=f"{group}-{entry}", namespace=template.namespace, owner_references=(owner,), annotations=annotations
    )
    existing = (
        each
        for each in state.claims.values()
        if _is_owned_by(group, each)
        and each.namespace == template.namespace
        and annotations.items() <= each.metadata.annotations.items()
    )
    return next(existing, None) or state.unused_name(ResourceClaim(metadata=metadata, spec=template.spec.spec))


def _is_owned_by(group: str, claim: ResourceClaim) -> bool:
    return any((owner.kind, owner.name) == ("PodGroup", group) for owner in claim.metadata.owner_references)


def _controls(pod: Pod, claim: ResourceClaim) -> bool:
    """Trimmed dumps lack UIDs, or owners altogether; the name has to do then."""
    owners = claim.metadata.owner_references
    if not owners:
        return not (pod.metadata.uid and claim.metadata.uid)
    return any(o.uid == pod.metadata.uid if o.uid and pod.metadata.uid else o.name == pod.name for o in owners)


def _check_requests(each: PodClaim, name: str, cluster: Cluster) -> None:
    for request in each.spec.requests:
        where = f"resource claim {name}, request {request.name}"
        if request.exactly:
            wanted = {request.name: request.exactly.device_class_name}
        elif not request.first_available:
            raise PreFilterFailure(
                "unknown-request", name, each.entry, each, request.name, f"{where}: unknown request type"
            )
        elif not cluster.profile.on("DRAPrioritizedList"):
            text = f"{where}: has subrequests, but the DRAPrioritizedList feature is disabled"
            raise PreFilterFailure("no-alternatives", name, each.entry, each, request.name, text)
        else:
            wanted = {f"{request.name}/{sub.name}": sub.device_class_name for sub in request.first_available}
        for label, device_class in wanted.items():
            if device_class not in cluster.classes:
                text = f"request {label}: device class {device_class} does not exist"
                raise PreFilterFailure("no-class", device_class, each.entry, each, label, text)


def serving_classes(cluster: Cluster) -> dict[str, str]:
    """The class that answers to each resource name. Of several, the newest wins, then the first by name.

    A class answers to its implicit name only from 1.35.
    """
    by_name = sorted(cluster.classes.values(), key=lambda each: each.name, reverse=True)
    ranked = sorted(by_name, key=lambda each: each.metadata.creation_timestamp or "~")
    named = {each.spec.extended_resource_name: each.name for each in ranked if each.spec.extended_resource_name}
    return named | {
        IMPLICIT_PREFIX + name: name
        for name in cluster.classes
        if cluster.profile.has(Behaviour.IMPLICIT_EXTENDED_RESOURCES)
    }


class ExtendedResources:
    """Those of one pod's resources that DRA can serve. Whether it does is decided node by node."""

    def __init__(self, spec: PodSpec, cluster: Cluster) -> None:
        self._containers = spec.init_containers + spec.containers
        self._inits = len(spec.init_containers)
        self._cluster = cluster
        asked = {name for each in self._containers for name, amount in each.resources.requests.items() if amount.nanos}
        on = cluster.profile.on("DRAExtendedResource") and any("/" in name for name in asked)
        self.classes = (
            {name: served for name, served in serving_classes(cluster).items() if name in asked} if on else {}
        )

    def on_node(self, node: int) -> frozenset[str]:
        allocatable = self._cluster.table.allocatable[node]
        if not self._cluster.profile.has(Behaviour.ZERO_ALLOCATABLE_IS_ABSENT):
            return frozenset(self.classes.keys() - allocatable.keys())
        return frozenset(name for name in self.classes if not allocatable.get(name))

    def claim(self, resources: Collection[str]) -> tuple[DeviceClaim, dict[str, str]]:
        """The implicit claim for these resources, and the resource behind each of its requests."""
        requests, origins = [], {}
        for resource in sorted(resources):
            for index, count in self._counts(resource).items():
                name = f"container-{index}-request-{sorted(self._containers[index].resources.requests).index(resource)}"
                exactly = ExactDeviceRequest(device_class_name=self.classes[resource], count=count)
                requests.append(DeviceRequest(name=name, exactly=exactly))
                origins[name] = resource
        if self._cluster.profile.has(Behaviour.REUSES_INIT_DEVICES):
            requests.sort(key=lambda request: request.name)
        return DeviceClaim(requests=tuple(requests)), origins

    def caveats(self, has_claims: bool) -> Iterator[Caveat]:
        """Where the 1.34 scheduler strays from the rule for these resources."""
        cluster = self._cluster
        for resource, chosen in sorted(self.classes.items()):
            rivals = sorted(name for name, c in cluster.classes.items() if c.spec.extended_resource_name == resource)
            if len(rivals) > 1:
                yield from cluster.profile.defect(Defect.CLASSES_SHARE_RESOURCE, resource, listed(rivals), chosen)
            if (has_claims or len(self.classes) > 1) and any(resource in room for room in cluster.table.allocatable):
                yield from cluster.profile.defect(Defect.PLUGIN_RESOURCE_TOO, chosen, resource)

    def _counts(self, resource: str) -> dict[int, int]:
        counts = {index: count for index, each in enumerate(self._containers) if (count := _wanted(each, resource))}
        if not self._cluster.profile.has(Behaviour.REUSES_INIT_DEVICES):
            return counts
        # An init container that ends borrows the devices of the containers that start after it.
        lasting = {i: count for i, count in counts.items() if i >= self._inits or is_sidecar(self._containers[i])}
        short = {i: n - sum(m for j, m in lasting.items() if j > i) for i, n in counts.items() if i not in lasting}
        neediest = max(short, key=lambda index: short[index], default=None)
        return lasting if neediest is None or short[neediest] <= 0 else lasting | {neediest: short[neediest]}


def _wanted(container: Container, resource: str) -> int:
    amount = container.resources.requests.get(resource)
    return amount.whole if amount else 0


def uses_devices(pod: Pod, cluster: Cluster) -> bool:
    extended = cluster.profile.on("DRAExtendedResource") and any("/" in name for name in pod_requests(pod.spec))
    return bool(pod.spec.resource_claims or extended)
