from dataclasses import replace

from django.conf import settings

import allocator
from dra_portal.jobs.execution import Lease, job_kind
from dra_portal.plans import services
from dra_portal.plans.models import Kind, Plan
from dra_portal.snapshots import cache, terms


@job_kind(services.PLAN)
def make_plan(lease: Lease) -> None:
    plan = Plan.objects.select_related("snapshot").get(job=lease.job_id)
    lease.step("Loading the cluster")
    cluster, manifests = cache.cluster(plan.snapshot), plan.manifests.encode() or None
    options = (
        plan.options | terms.arguments(plan) | {"control": replace(lease.control(), seconds=settings.JOB_SECONDS / 6)}
    )
    if plan.kind == Kind.DEFRAGMENTATION:
        result = allocator.plan_defragmentation(cluster, workload=manifests, **options)
    elif plan.kind == Kind.CAPACITY:
        result = allocator.plan_capacity(cluster, manifests, **options)
    elif plan.kind == Kind.DRAINS:
        result = allocator.plan_drains(cluster, **options)
    else:
        del options["policies"]
        result = allocator.plan_upgrade(cluster, objects=manifests, **options)
    with lease.finishing():
        summary = "".join(filter(str.isprintable, result["summary"]))
        Plan.objects.filter(pk=plan.pk).update(result=result, summary=summary)
