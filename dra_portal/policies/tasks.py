from dataclasses import replace
from functools import partial

from django.conf import settings

import allocator
from dra_portal.jobs import shares
from dra_portal.jobs.execution import Lease, job_kind
from dra_portal.policies import impact
from dra_portal.policies.models import Impact
from dra_portal.snapshots import cache, parts, tenants
from dra_portal.snapshots.models import Part

PODS_A_SHARE = 500


@job_kind(impact.IMPACT)
def measure(lease: Lease) -> None:
    asked = Impact.objects.select_related("snapshot").get(job=lease.job_id)
    lease.step("Loading the cluster")
    measurement, count = _prepared(asked, lease.control_without_progress())
    shares.create(lease, count)
    solver = partial(measurement.measure, parts=count)
    result = measurement.combined(shares.solve(lease, solver, "Running the policies against every pod"))
    result |= {key: tenants.readable(asked.snapshot, result[key]) for key in ("groups", "notPreviewable", "caveats")}
    summary = {"text": result["summary"]} | {key: result[key] for key in ("pods", "counts", "matches", "mayMatch")}
    with lease.finishing():
        Impact.objects.filter(pk=asked.pk).update(result=result, summary=summary)


@shares.helps_with(impact.IMPACT)
def _helper(job_id: int, control: allocator.Control) -> shares.Solver:
    measurement, count = _prepared(Impact.objects.get(job=job_id), control)
    return partial(measurement.measure, parts=count)


def _prepared(asked: Impact, control: allocator.Control) -> tuple[allocator.PolicyImpact, int]:
    """The measurement, and the number of its shares."""
    cluster, objects = cache.cluster(asked.snapshot), parts.read(asked.snapshot_id, Part.OBJECTS)
    # One limit covers the placing of all changed pods, so it is longer than that of a single what-if.
    control = replace(control, seconds=settings.JOB_SECONDS / 6)
    options = {"before": asked.inputs["before"], "settings": asked.inputs["settings"], "control": control}
    count = len(cluster.objects.pods) // PODS_A_SHARE + 1
    return allocator.PolicyImpact(cluster, objects, asked.inputs["policies"], **options), count
