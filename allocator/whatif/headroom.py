"""How many more of a workload fit, and what stops the next one."""

import dataclasses

from msgspec.structs import replace

from allocator.cluster.cluster import Cluster
from allocator.explain.causes import cause_of
from allocator.explain.node_status import Diagnosis
from allocator.kube.core import PodResourceClaim
from allocator.kube.resource import ResourceClaimTemplate, ResourceClaimTemplateSpec
from allocator.kube.workloads import MAX_REPLICAS
from allocator.report.workloads import Headroom
from allocator.scheduler.schedule import ScheduleResult, place
from allocator.scheduler.workloads import PodSet
from allocator.values.prose import agree, lower, plural

_UNITS = {"Pod": "pod", "ResourceClaim": "claim", "ResourceClaimTemplate": "claim"}


def headroom(scheduling: ScheduleResult) -> Headroom:
    """For a workload that fits. One with several kinds of pod is counted in whole copies, any other in pods."""
    cycle, workload = scheduling.cycles[0], scheduling.workload
    cluster, sets, state = cycle.cluster, workload.sets, scheduling.after
    if workload.kind in ("Pod", "ResourceClaim"):
        cluster, sets = _with_own_claims(scheduling)
    single = len(sets) == 1
    more = 0
    while True:
        extra = tuple(_further(each, MAX_REPLICAS if single else each.count, more) for each in sets)
        further = place(
            cycle.context, cluster, state, dataclasses.replace(workload, sets=extra, gang=None), cycle.nodes
        )
        more += len(further.placements) if single else not further.stuck
        state = further.after
        if further.stuck or single or more * workload.wanted >= MAX_REPLICAS:
            break
    unit = _UNITS.get(workload.kind, "replica") if single else "copy"
    count = f"{plural(more, f'more {unit}', '' if single else 'more copies')} {agree(more, 'fits', 'fit')}"
    if not further.stuck or further.verdict == "unknown":
        return Headroom(more, unit, False, None, f"At least {count}.")
    cause, head = cause_of(Diagnosis(further.stuck)), count if more else f"No further {unit} fits"
    return Headroom(more, unit, True, cause.reported(), f"{head}. For the next, {lower(cause.summary)}")


def _further(replicas: PodSet, count: int, copy: int) -> PodSet:
    name = replicas.name_of(0)
    return dataclasses.replace(replicas, count=count, name_of=lambda index: f"{name}-more-{copy * count + index + 1}")


def _with_own_claims(scheduling: ScheduleResult) -> tuple[Cluster, tuple[PodSet, ...]]:
    """Another pod like this one gets its own copy of each claim that this one had allocated."""
    cycle, (replicas,) = scheduling.cycles[0], scheduling.workload.sets
    own = {each.entry: each.claim for each in cycle.claims if each.claim and not each.allocated}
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
    objects = cycle.cluster.objects
    cluster = cycle.cluster.with_objects(
        dataclasses.replace(objects, templates=(*objects.templates, *templates.values()))
    )
    pod = replace(replicas.pod, spec=replace(replicas.pod.spec, resource_claims=entries))
    return cluster, (dataclasses.replace(replicas, pod=pod),)
