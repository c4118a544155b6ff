"""Findings about ResourceClaimTemplates that no new pod could use."""

from collections.abc import Iterator
from contextlib import suppress

from msgspec.structs import replace

from allocator.cluster.cluster import Cluster
from allocator.cluster.state import ClusterState, full_name
from allocator.devices.budget import Control, OutOfBudget
from allocator.devices.context import RunContext
from allocator.devices.solver import Fit
from allocator.explain.causes import cause_of
from allocator.explain.node_status import Diagnosis
from allocator.health.occurrence import Occurrence
from allocator.kube.placement import Toleration
from allocator.kube.resource import ResourceClaimTemplate
from allocator.scheduler.cycle import SchedulingCycle
from allocator.scheduler.workloads import for_claim
from allocator.values.prose import lower

_LIMITS = Control(seconds=10, steps=100_000)
# Another finding tells of these. With no device of a class at all, its nodes may merely be scaled to zero.
_REPORTED_ELSEWHERE = ("NoDevices", "PoolIncomplete", "PoolInvalid", "DeviceTainted", "SearchIncomplete")


def unusable_templates(cluster: Cluster) -> Iterator[Occurrence]:
    """Those that get their devices on no node, even with all devices free. Node filters are left out of it."""
    if not (cluster.templates and cluster.objects.slices):
        return
    context, idle = RunContext(_LIMITS), ClusterState(cluster.table, cluster.inventory, {}, (), {})
    reasons: dict[str, str] = {}
    with suppress(OutOfBudget):
        for template in cluster.templates.values():
            spec = repr((template.spec.spec.devices.requests, template.spec.spec.devices.constraints))
            if spec not in reasons:
                context.budget.check_clock()
                reasons[spec] = _why_not(context, cluster, idle, template)
            if reasons[spec]:
                label = f"ResourceClaimTemplate {full_name(template)}"
                yield Occurrence(
                    "TemplateCannotFit",
                    spec,
                    (label,),
                    f"{label} fits no node, even an idle one: {lower(reasons[spec])}",
                )


def _why_not(context: RunContext, cluster: Cluster, idle: ClusterState, template: ResourceClaimTemplate) -> str:
    pod = for_claim(template.kind, template.namespace, template.name, entry_name=template.name).sets[0].pod
    pod = replace(pod, spec=replace(pod.spec, tolerations=(Toleration(operator="Exists"),)))
    cycle = SchedulingCycle(context, cluster, idle, pod, False, range(len(cluster.table)))
    if cycle.blocked or any(cycle.devices(node).fit in (Fit.YES, Fit.UNKNOWN) for node in cycle.nodes):
        return ""
    cause = cause_of(Diagnosis(cycle))
    return "" if cause.code in _REPORTED_ELSEWHERE else cause.summary
