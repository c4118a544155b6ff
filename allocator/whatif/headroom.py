"""How many more of a workload fit, and what stops the next one."""

from __future__ import annotations

import dataclasses

from msgspec.structs import replace

from allocator.cluster.cluster import Cluster
from allocator.explain.causes import cause_of
from allocator.explain.node_status import Survey
from allocator.kube.core import PodResourceClaim
from allocator.kube.resource import ResourceClaimTemplate, ResourceClaimTemplateSpec
from allocator.kube.workloads import MAX_REPLICAS
from allocator.report.workloads import Headroom
from allocator.scheduler.schedule import Placing, place
from allocator.scheduler.workloads import Replicas
from allocator.values.prose import agree, lower, plural

_UNITS = {"Pod": "pod", "ResourceClaim": "claim", "ResourceClaimTemplate": "claim"}


def headroom(placing: Placing) -> Headroom:
    """For a workload that fits. One with several kinds of pod is counted in whole copies, any other in pods."""
    attempt, subject = placing.attempts[0], placing.subject
    cluster, sets, state = attempt.cluster, subject.sets, placing.after
    if subject.kind in ("Pod", "ResourceClaim"):
        cluster, sets = _with_own_claims(placing)
    single = len(sets) == 1
    more = 0
    while True:
        extra = tuple(_further(each, MAX_REPLICAS if single else each.count, more) for each in sets)
        further = place(attempt.work, cluster, state, dataclasses.replace(subject, sets=extra), attempt.nodes)
        more += len(further.placements) if single else not further.stuck
        state = further.after
        if further.stuck or single or more * subject.wanted >= MAX_REPLICAS:
            break
    unit = _UNITS.get(subject.kind, "replica") if single else "copy"
    count = f"{plural(more, f'more {unit}', '' if single else 'more copies')} {agree(more, 'fits', 'fit')}"
    if not further.stuck or further.verdict == "unknown":
        return Headroom(more, unit, False, None, f"At least {count}.")
    cause, head = cause_of(Survey(further.stuck)), count if more else f"No further {unit} fits"
    return Headroom(more, unit, True, cause.reported(), f"{head}. For the next, {lower(cause.summary)}")


def _further(replicas: Replicas, count: int, copy: int) -> Replicas:
    name = replicas.name_of(0)
    return dataclasses.replace(replicas, count=count, name_of=lambda index: f"{name}-more-{copy * count + index + 1}")


def _with_own_claims(placing: Placing) -> tuple[Cluster, tuple[Replicas, ...]]:
    """Another pod like this one gets its own copy of each claim that this one had allocated."""
    attempt, (replicas,) = placing.attempts[0], placing.subject.sets
    own = {each.entry: each.claim for each in attempt.claims if each.claim and not each.allocated}
    templates = {
        entry: ResourceClaimTemplate(
            metadata=replace(claim.metadata, name=f"{claim.name}:copy"), spec=ResourceClaimTemplateSpec(spec=claim.spec)
        )
        for entry, claim in own.items()
    }
    entries = tuple(
        PodResourceClaim(name=each.name, resource_claim_template_name=templates[each.name].name)
        if each.name in own
        else each
        for each in replicas.pod.spec.resource_claims
    )
    objects = attempt.cluster.objects
    cluster = attempt.cluster.holding(dataclasses.replace(objects, templates=(*objects.templates, *templates.values())))
    pod = replace(replicas.pod, spec=replace(replicas.pod.spec, resource_claims=entries))
    return cluster, (dataclasses.replace(replicas, pod=pod),)
