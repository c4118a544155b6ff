from dataclasses import replace

from django.conf import settings

import allocator
from dra_portal.jobs.execution import Lease, job_kind
from dra_portal.policies import impact
from dra_portal.policies.models import Impact
from dra_portal.snapshots import cache


@job_kind(impact.IMPACT)
def measure(lease: Lease) -> None:
    asked = Impact.objects.select_related("snapshot").get(job=lease.job_id)
    lease.step("Loading the cluster")
    cluster, objects = cache.cluster(asked.snapshot), impact.stored_objects(asked.snapshot_id)
    lease.step("Running the policies against every pod")
    # One limit covers the placing of all changed pods, so it is longer than that of a single what-if.
    control = replace(lease.control(), seconds=settings.JOB_SECONDS / 6)
    options = {"before": asked.inputs["before"], "settings": asked.inputs["settings"], "control": control}
    result = allocator.policy_impact(cluster, objects, asked.inputs["policies"], **options)
    summary = {"text": result["summary"]} | {key: result[key] for key in ("pods", "counts", "matches", "mayMatch")}
    with lease.finishing():
        Impact.objects.filter(pk=asked.pk).update(result=result, summary=summary)
