"""Finding a pod's claims, and what keeps a pod from being tried on any node."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from allocator.kube.core import Pod, PodResourceClaim
from allocator.kube.meta import ObjectMeta
from allocator.kube.resource import DeviceClaim, ResourceClaim, ResourceClaimTemplate
from allocator.pipeline.cluster import Cluster
from allocator.pipeline.state import State, full_name

RESERVATION_LIMIT = 256
Reason = Literal[
    "gated", "no-template", "no-claim", "deleted", "foreign", "no-class", "no-alternatives", "unknown-request",
    "reserved",
]  # fmt: skip


@dataclass(frozen=True, slots=True)
class PodClaim:
    """One of a pod's claims. `claim` is None if each replica gets a new one; `entry` is the pod's name for it."""

    entry: str
    spec: DeviceClaim
    claim: ResourceClaim | None = None
    template: ResourceClaimTemplate | None = None

    @property
    def allocated(self) -> bool:
        return bool(self.claim and self.claim.status.allocation)

    @property
    def label(self) -> str:
        """What the user calls it. A generated claim's own name is noise."""
        return self.claim.name if self.claim and not self.claim.metadata.owner_references else self.entry

    def for_pod(self, namespace: str, pod: str) -> ResourceClaim:
        return self.claim or ResourceClaim(metadata=ObjectMeta(name=f"{pod}-{self.entry}", namespace=namespace))


class Blocked(Exception):
    """`name` is the gate, template, claim or class at fault. `text` is the scheduler's, if it says anything."""

    def __init__(
        self,
        reason: Reason,
        name: str,
        entry: str = "",
        claim: PodClaim | None = None,
        request: str = "",
        text: str = "",
    ) -> None:
        self.reason, self.name, self.entry, self.claim, self.request, self.text = (
            reason,
            name,
            entry,
            claim,
            request,
            text,
        )


def resolve_claims(pod: Pod, stored: bool, cluster: Cluster, state: State) -> list[PodClaim]:
    """The pod's claims in its own order. Raises Blocked."""
    if pod.spec.scheduling_gates:
        raise Blocked("gated", ", ".join(gate.name for gate in pod.spec.scheduling_gates))
    found: dict[str, PodClaim] = {}
    for entry in pod.spec.resource_claims:
        if each := _resolve(entry, pod, stored, cluster, state):
            found.setdefault(full_name(each.claim) if each.claim else entry.name, each)
    for name, each in found.items():
        if not each.allocated:
            _check_requests(each, name, cluster)
        users = state.users.get(name, ())
        if len(users) >= RESERVATION_LIMIT and not (stored and full_name(pod) in users):
            raise Blocked("reserved", name, each.entry, each)
    return list(found.values())


def _resolve(entry: PodResourceClaim, pod: Pod, stored: bool, cluster: Cluster, state: State) -> PodClaim | None:
    name, template = entry.resource_claim_name, None
    if entry.resource_claim_template_name:
        template_name = f"{pod.namespace}/{entry.resource_claim_template_name}"
        template = cluster.templates.get(template_name)
        status = next((s for s in pod.status.resource_claim_statuses if s.name == entry.name), None) if stored else None
        if status and not status.resource_claim_name:
            return None
        # A dump with no claims at all has left them out; the template then stands in.
        if not status or (template and not cluster.objects.claims):
            if template is None:
                raise Blocked("no-template", template_name, entry.name)
            return PodClaim(entry.name, template.spec.spec.devices, None, template)
        name = status.resource_claim_name
    claim = state.claims.get(f"{pod.namespace}/{name}")
    if claim is None:
        raise Blocked("no-claim", f"{pod.namespace}/{name}", entry.name)
    if claim.metadata.deletion_timestamp:
        raise Blocked("deleted", full_name(claim), entry.name)
    if entry.resource_claim_template_name and not _controls(pod, claim):
        raise Blocked("foreign", full_name(claim), entry.name)
    return PodClaim(entry.name, claim.spec.devices, claim, template)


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
            raise Blocked("unknown-request", name, each.entry, each, request.name, f"{where}: unknown request type")
        elif not cluster.profile.on("DRAPrioritizedList"):
            text = f"{where}: has subrequests, but the DRAPrioritizedList feature is disabled"
            raise Blocked("no-alternatives", name, each.entry, each, request.name, text)
        else:
            wanted = {f"{request.name}/{sub.name}": sub.device_class_name for sub in request.first_available}
        for label, device_class in wanted.items():
            if device_class not in cluster.classes:
                text = f"request {label}: device class {device_class} does not exist"
                raise Blocked("no-class", device_class, each.entry, each, label, text)
